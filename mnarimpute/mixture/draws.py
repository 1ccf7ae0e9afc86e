"""One posterior draw of the mixture: its occupied components, and what follows from them."""

import math
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import kernel
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.regression import Regressors, shared_part
from mnarimpute.mixture.state import ChainState


class Mixture(NamedTuple):
    """Empty components are left out: they are mere prior draws and would impute absurd values."""

    log_weights: Floats  # (K,) summing to 1 over the occupied components
    whitening: Floats  # (K, coordinates, coordinates)
    log_shares: Floats  # (K, levels)
    effects: Floats  # (levels, responses)
    concentration: float
    log_density: float
    coefficients: Floats  # (terms,)
    group_effects: Floats  # (clusters, responses)
    shifts: Floats  # (K, responses) what terms and clusters add to its rows, on average

    def centres(self) -> Floats:
        """μ_k with all that is added to its rows on average, shape (K, columns)."""
        centres = np.linalg.inv(self.whitening)[:, 1:, 0].astype(float)
        centres[:, centres.shape[1] - self.effects.shape[1] :] += (
            np.exp(self.log_shares) @ self.effects + self.shifts
        )
        return centres

    def take(self, components: Ints) -> "Mixture":
        return self._replace(
            log_weights=self.log_weights[components],
            whitening=self.whitening[components],
            log_shares=self.log_shares[components],
            shifts=self.shifts[components],
        )


def snapshot(constants: Constants, state: ChainState) -> Mixture:
    """Copy the parameters of the occupied components out of a chain.

    The large arrays are rounded, far within their posterior SDs, so that a saved fit is small.
    """
    occupied = state.moments[:, 0, 0] > 0
    log_weights = state.log_weights[occupied]
    return Mixture(
        log_weights=log_weights - np.logaddexp.reduce(log_weights),
        whitening=_rounded(state.whitening[occupied], np.float32),
        log_shares=_rounded(state.log_shares[occupied].clip(-1e4), np.float16),
        effects=_rounded(state.effects, np.float32),
        concentration=float(state.concentration[0]),
        log_density=log_density(constants, state),
        coefficients=state.coefficients.copy(),
        group_effects=_rounded(state.group_effects, np.float32),
        shifts=mean_shifts(state)[occupied],
    )


def _rounded(array: Floats, precision: type) -> Floats:
    return array.astype(precision).astype(float)


@kernel
def mean_shifts(state: ChainState) -> Floats:
    """Each component's mean of `state.shift`, less the effects of levels."""
    sums, counts = (
        np.zeros((len(state.moments), state.shift.shape[1])),
        np.zeros(len(state.moments)),
    )
    for i, k in enumerate(state.labels):
        counts[k] += 1.0
        for a in range(sums.shape[1]):
            sums[k, a] += state.shift[i, a]
            for c in range(len(state.levels)):
                sums[k, a] -= state.effects[state.levels[c, i], a]
    return sums / np.maximum(counts, 1.0).reshape(-1, 1)


@kernel
def log_density(constants: Constants, state: ChainState) -> float:
    """The log density of the rows, their labels and the occupied components, up to a constant.

    A learned prior has a density without bound, which would favour draws with many like
    components. Each is then charged as in BIC, so that of two equal fits the plainer wins.
    """
    total, size = 0.0, state.values.shape[1]
    charge = 0.25 * size * (size + 1) * math.log(state.labels.size)
    for k in range(len(state.moments)):
        moments, whitening = state.moments[k], state.whitening[k]
        if moments[0, 0] == 0:
            continue
        total += moments[0, 0] * state.log_weights[k]
        for level in range(state.log_shares.shape[1]):
            total += state.level_counts[k, level] * state.log_shares[k, level]
        for j in range(1, len(moments)):
            total += moments[0, 0] * math.log(whitening[j, j])
            for a in range(j + 1):
                for b in range(j + 1):
                    total -= 0.5 * whitening[j, a] * moments[max(a, b), min(a, b)] * whitening[j, b]
        total += -charge if constants.learned else log_published_prior(constants, state, whitening)
    return total


@kernel
def log_published_prior(constants: Constants, state: ChainState, whitening: Floats) -> float:
    """The Normal-inverse-Wishart log density of (μ, Σ), written in terms of W."""
    root, columns, total = state.prior_root[0], len(whitening) - 1, 0.0
    for j in range(1, columns + 1):
        if constants.variance > 0:  # μ_j ~ N(0, variance/h) is all that is random
            total += 0.5 * math.log(constants.h / (2 * math.pi * constants.variance))
            total -= 0.5 * constants.h * whitening[j, 0] ** 2
            continue
        df = state.extra_df[0] + j
        for b in range(j + 1):
            total += (df if b == j else 1.0) * math.log(root[b, b])
            total -= 0.5 * (whitening[j, b] * root[b, b]) ** 2
        total += (df + 2 * columns + 2 - j) * math.log(whitening[j, j])
        total -= 0.5 * (j * math.log(2 * math.pi) + df * math.log(2.0)) + math.lgamma(0.5 * df)
    return total


@kernel
def memberships(
    mixture: Mixture,
    regressors: Regressors,
    covariates: Floats,
    rows: Ints,
    responses: Floats,
    levels: Ints,
) -> Floats:
    """r_k(y) = P(z = k | y) for several completions of each row: shape (rows, completions, K)."""
    whitening, effects, log_shares = mixture.whitening, mixture.effects, mixture.log_shares
    count, size = whitening.shape[:2]
    first = covariates.shape[1] + 1
    result = np.empty((responses.shape[0], responses.shape[1], count))
    base, row, shared = mixture.log_weights.copy(), np.ones(size), np.empty(size - first)
    for k in range(count):
        for j in range(1, size):
            base[k] += math.log(whitening[k, j, j])
    for i in range(len(responses)):
        for j in range(1, first):
            row[j] = covariates[rows[i], j - 1]
        for s in range(responses.shape[1]):
            shared_part(
                regressors,
                mixture.coefficients,
                mixture.group_effects,
                rows[i],
                responses[i, s],
                shared,
            )
            for a in range(size - first):
                row[first + a] = responses[i, s, a] - shared[a]
                for c in range(levels.shape[2]):
                    row[first + a] -= effects[levels[i, s, c], a]
            top, total = -np.inf, 0.0
            for k in range(count):
                score = base[k]
                for c in range(levels.shape[2]):
                    score += log_shares[k, levels[i, s, c]]
                for j in range(1, size):
                    z = 0.0
                    for b in range(j + 1):
                        z += whitening[k, j, b] * row[b]
                    score -= 0.5 * z * z
                result[i, s, k], top = score, max(top, score)
            for k in range(count):
                result[i, s, k] = math.exp(result[i, s, k] - top)
                total += result[i, s, k]
            for k in range(count):
                result[i, s, k] /= total
    return result
