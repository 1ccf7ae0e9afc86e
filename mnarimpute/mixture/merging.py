"""Joining components that cover the same rows, during warm-up.

Sweeps move only about √n rows between two such components, so on a large table they would stay
for thousands of sweeps, slow each one, and drift. This step does not keep the posterior.
"""

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.mixture.components import update_components, update_moments
from mnarimpute.mixture.labels import floor_penalty
from mnarimpute.mixture.nominal import update_level_counts
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.state import ChainState

LARGE = 100  # rows; smaller components merge by themselves


def merge_duplicates(rng: np.random.Generator, constants: Constants, state: ChainState) -> None:
    """Join pairs of large components if one normal fits their rows as well, within chance."""
    update_moments(state.values, state.labels, state.moments)
    update_level_counts(state.levels, state.labels, state.level_counts)
    large = np.flatnonzero(state.moments[:, 0, 0] >= LARGE)
    if len(large) < 2:
        return
    a, b = np.triu_indices(len(large), 1)
    apart = _likelihoods_apart(constants, state, large)
    gains = (
        apart[a, b] + apart[b, a] - _likelihoods_joined(rng, constants, state, large[a], large[b])
    )
    chance, target = state.values.shape[1], np.arange(len(state.moments))
    free = set(large.tolist())
    for pair in np.argsort(gains)[: np.sum(gains < chance)]:
        if (both := {large[a[pair]], large[b[pair]]}) <= free:
            target[max(both)] = min(both)
            free -= both
    state.labels[:] = target[state.labels]


def _log_heights(constants: Constants, whitening: Floats) -> Floats:
    diagonal = np.einsum("kjj->kj", whitening)[:, 1:]
    return np.asarray(np.log(diagonal).sum(axis=1) - floor_penalty(constants, whitening))


def _likelihoods_apart(constants: Constants, state: ChainState, large: Ints) -> Floats:
    """[a, b] is Σ log(π_a f_a + π_b f_b) over the rows of a."""
    whitening, shares, sums = state.whitening[large], state.log_shares[large], []
    heights = state.log_weights[large] + _log_heights(constants, whitening)
    for a, k in enumerate(large):
        rows = np.flatnonzero(state.labels == k)
        values, scores = state.values[rows].T, np.empty((len(large), len(rows)))
        for b, own in enumerate(whitening):
            scores[b] = heights[b] - 0.5 * np.square(own[1:] @ values).sum(axis=0)
        for levels in state.levels:
            scores += shares[:, levels[rows]]
        sums.append(np.logaddexp(scores[a], scores).sum(axis=1))
    return np.array(sums)


def _likelihoods_joined(
    rng: np.random.Generator, constants: Constants, state: ChainState, a: Ints, b: Ints
) -> Floats:
    """The same over the rows of each pair, under one component drawn from its posterior."""
    moments, whitening = state.moments[a] + state.moments[b], state.whitening[a]
    every = np.ones(len(a), bool)
    update_components(rng, constants, state.extra_df, state.prior_root, moments, whitening, every)
    moments += np.tril(moments, -1).transpose(0, 2, 1)
    squares = np.sum(whitening[:, 1:] @ moments * whitening[:, 1:], axis=(1, 2))
    weights = np.logaddexp(state.log_weights[a], state.log_weights[b])
    weighted = state.log_weights[:, None] + state.log_shares
    shares = np.logaddexp(weighted[a], weighted[b]) - weights[:, None]
    levels = np.sum((state.level_counts[a] + state.level_counts[b]) * shares, axis=1)
    heights = weights + _log_heights(constants, whitening)
    return np.asarray(moments[:, 0, 0] * heights - squares / 2 + levels)
