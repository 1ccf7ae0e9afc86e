"""What one chain carries from sweep to sweep."""

from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Constants

WAVE_SHARE = 0.7  # of a row's distance from its unit's mean, with which its wave's effect starts


class ChainState(NamedTuple):
    """The kernels write into these arrays. Coordinate 0 is the constant 1."""

    values: Floats  # (rows, coordinates) with gaps filled, and the `shift` taken off
    shift: Floats  # (rows, responses) the level effects and the shared regression
    levels: Ints  # (nominal columns, rows) with gaps filled, numbered in one run
    labels: Ints  # (rows,)
    moments: Floats  # (K, coordinates, coordinates) Σ v v′ by component, lower triangle
    level_counts: Floats  # (K, levels)
    whitening: Floats  # (K, coordinates, coordinates) holds μ_k and Σ_k
    log_weights: Floats  # (K,)
    log_shares: Floats  # (K, levels) of each level within a component
    concentration: Floats  # (1,) α
    prior_root: Floats  # (blocks, coordinates, coordinates) Cholesky factor of the prior moments
    extra_df: Floats  # (blocks,) f − p
    effects: Floats  # (levels, responses) what a level adds to the responses
    effect_scales: Floats  # (nominal columns, responses)
    coefficients: Floats  # (terms,)
    group_effects: Floats  # (clusters, responses)
    group_scales: Floats  # (groupings, most waves × responses)


def blank_state(rng: np.random.Generator, matrix: Matrix, constants: Constants) -> ChainState:
    """A one-component state with noise in the gaps."""
    rows, size = len(matrix.lower), len(constants.floor)
    responses, edges, shared = size - 1 - matrix.covariates, matrix.level_edges, matrix.regressors
    values = np.ones((rows, size))
    values[:, 1:] = np.clip(rng.standard_normal((rows, size - 1)), matrix.lower, matrix.upper)
    clusters, group_effects = shared.clusters, _first_effects(rng, matrix)
    shift = group_effects[clusters.levels].sum(axis=0)
    gaps = matrix.blank[:, matrix.covariates :]
    values[:, size - responses :] -= shift * ~gaps
    guesses = rng.integers(matrix.sizes, size=matrix.levels.shape)
    levels = np.where(matrix.levels < 0, guesses, matrix.levels) + edges[:-1]
    prior_root = np.tile(np.eye(size), (len(constants.shape), 1, 1))
    prior_root[:, 0, 0] = np.sqrt(constants.h)
    return ChainState(
        values=values,
        shift=shift,
        levels=np.ascontiguousarray(levels.T),
        labels=np.zeros(rows, np.int64),
        moments=np.zeros((1, size, size)),
        level_counts=np.zeros((1, edges[-1])),
        whitening=np.eye(size)[None].copy(),
        log_weights=np.zeros(1),
        log_shares=np.zeros((1, edges[-1])),
        concentration=np.ones(1),
        prior_root=prior_root,
        extra_df=np.full(len(prior_root), np.quantile(constants.extra_dfs, 0.25)),
        effects=np.zeros((edges[-1], responses)),
        effect_scales=np.full((len(matrix.sizes), responses), 0.1),
        coefficients=np.zeros(len(shared.terms.target)),
        group_effects=group_effects,
        group_scales=np.full((len(clusters.waves), clusters.waves.max(initial=0) * responses), 0.1),
    )


def _first_effects(rng: np.random.Generator, matrix: Matrix) -> Floats:
    """Each cluster's shrunken mean. From 0, wide components could take the effects' place."""
    clusters, seen = matrix.regressors.clusters, ~matrix.blank[:, matrix.covariates :]
    effects = np.zeros((clusters.edges[-1], seen.shape[1]))
    rest = matrix.middles if len(effects) else seen
    for c, (start, waves) in enumerate(zip(clusters.edges, clusters.waves, strict=False)):
        codes = (clusters.levels[c] - start) // waves
        sums, counts = np.zeros((2, (clusters.edges[c + 1] - start) // waves, seen.shape[1]))
        np.add.at(sums, codes, rest * seen)
        np.add.at(counts, codes, seen)
        means = sums / (counts + 1) + 0.1 * rng.standard_normal(sums.shape) * (counts > 0)
        effects[start : clusters.edges[c + 1]], rest = (
            means.repeat(waves, axis=0),
            rest - means[codes],
        )
        if waves > 1:  # from equal effects, T would need hundreds of sweeps to tell waves apart
            np.add.at(effects, clusters.levels[c], WAVE_SHARE * rest * seen)
    return effects


def with_components(state: ChainState, count: int) -> ChainState:
    """Set the truncation. Only empty components may be cut, and the next sweep draws new ones."""
    extra = max(count - len(state.log_weights), 0)

    def padded(array: Floats) -> Floats:
        return np.concatenate([array[:count], np.zeros((extra, *array.shape[1:]))])

    return state._replace(
        moments=padded(state.moments),
        level_counts=padded(state.level_counts),
        whitening=np.concatenate([state.whitening[:count], state.whitening[[0] * extra]]),
        log_weights=padded(state.log_weights),
        log_shares=padded(state.log_shares),
    )


def scatter_labels(rng: np.random.Generator, state: ChainState, clusters: int) -> None:
    """Put each row with the nearest of some random rows, chosen as in k-means++.

    Sweeps merge components far more easily than they split them, so outlying groups need
    a seed of their own. Chains still start apart.
    """
    values = state.values
    lengths, nearest = np.einsum("ij,ij->i", values, values), np.full(len(values), np.inf)
    for k in range(clusters):
        chances = np.cumsum(nearest) if k else np.arange(1.0, len(values) + 1)
        seed = np.searchsorted(chances, rng.random() * chances[-1])
        distances = np.maximum(
            lengths - 2 * np.einsum("ij,j", values, values[seed]) + lengths[seed], 0
        )
        state.labels[distances < nearest] = k
        nearest = np.minimum(nearest, distances)


def split_off(rng: np.random.Generator, state: ChainState, empty: int, size: int) -> None:
    """Give an empty component a random row and its nearest fellows, by their own component's Σ."""
    seed = rng.integers(len(state.labels))
    fellows = np.flatnonzero(state.labels == state.labels[seed])
    steps = (state.values[fellows] - state.values[seed]) @ state.whitening[state.labels[seed]].T
    distances = np.einsum("ij,ij->i", steps, steps)
    distances += np.sum(state.levels[:, fellows] != state.levels[:, [seed]], axis=0)
    size = min(size, len(fellows) // 2)
    state.labels[fellows[np.argpartition(distances, size)[:size]]] = empty
