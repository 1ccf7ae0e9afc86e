"""The logistic propensity by the generalised method of moments, and the mean that it weights.

The odds of nonresponse are exp(g(u) + γy), so 1/π = 1 + odds. The residual δ/π − 1 has mean zero
given the covariates, and θ = (the coefficients of g, γ) solves Σ w (δ/π − 1) h(x) = 0.
"""

from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.inference.domains import DomainRows

_LARGEST_LOG_ODDS = 50.0  # keeps a wild trial step of the solver finite
_SOLVED = 1e-7  # on moments of unit scale
_NEGLIGIBLE = 1e-9  # a squared length, relative to the largest


class ResponseData(NamedTuple):
    """The rows that the equations sum over."""

    y: Floats  # (n,) standardised, 0 where blank
    answered: Flags  # (n,)
    weights: Floats  # (n,) with mean 1


class GmmSolution(NamedTuple):
    """A fitted propensity."""

    sample: ResponseData
    theta: Floats  # (k,) with γ last
    terms: Floats  # (n, k) what θ multiplies
    odds: Floats  # (n,) of nonresponse; 0 for nonrespondents, whose odds are unknown
    residual: Floats  # (n,) δ/π − 1
    influence: Floats  # (n, k) θ's error is about Σ w × residual × influence


def orthonormal(columns: Floats, weights: Floats) -> Floats:
    """A basis of the same span whose weighted mean squares are 1 and mean products 0."""
    lengths, directions = np.linalg.eigh((columns.T * weights) @ columns / weights.sum())
    kept = lengths > _NEGLIGIBLE * lengths.max(initial=0)
    return np.asarray(columns @ (directions[:, kept] / np.sqrt(lengths[kept])))


def solve(sample: ResponseData, g_terms: Floats, instruments: Floats) -> GmmSolution | None:
    """Fit the propensity with h = (g_terms, instruments), or return None if there is no root.

    `g_terms` starts with a column of ones. With more moments than parameters this is two-step GMM.
    """
    terms = np.column_stack([g_terms, sample.y])
    h = orthonormal(np.column_stack([g_terms, instruments]), sample.weights)
    spare = h.shape[1] - terms.shape[1]
    if spare < 0:
        return None
    # Starting from γ = 0 finds the root nearest to missing at random.
    theta = np.zeros(terms.shape[1])
    theta[0] = np.log(sample.weights @ ~sample.answered / (sample.weights @ sample.answered))
    theta, gap = _minimise(sample, terms, h, theta)
    if spare:
        residual = _odds(sample, terms, theta) - ~sample.answered
        spread = sample.weights**2 * (residual**2 + 1e-6)  # not 0 where everyone responded
        h = orthonormal(h, spread)  # in this basis the efficient weight matrix is the identity
        theta, gap = _minimise(sample, terms, h, theta)
    elif gap > _SOLVED:
        return None
    odds = _odds(sample, terms, theta)
    slope = (h.T * (sample.weights * odds)) @ terms
    # γ must move the moments in a way that g cannot, which it does not once it has run away.
    own = slope[:, -1] - slope[:, :-1] @ np.linalg.lstsq(slope[:, :-1], slope[:, -1])[0]
    if not np.linalg.norm(own) > 1e-4 * sample.y.size:
        return None
    influence = -h @ np.linalg.pinv(slope, _SOLVED).T
    return GmmSolution(sample, theta, terms, odds, odds - ~sample.answered, influence)


def _odds(sample: ResponseData, terms: Floats, theta: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(terms @ theta, _LARGEST_LOG_ODDS)) * sample.answered)


def _minimise(
    sample: ResponseData, terms: Floats, h: Floats, start: Floats
) -> tuple[Floats, float]:
    """The θ that brings the mean moments nearest to zero, and the largest that remains."""
    from scipy.optimize import root

    weighted = h.T * (sample.weights / sample.y.size)
    target = weighted @ ~sample.answered

    def moments(theta: Floats) -> Floats:
        return np.asarray(weighted @ _odds(sample, terms, theta) - target)

    def slope(theta: Floats) -> Floats:
        return np.asarray((weighted * _odds(sample, terms, theta)) @ terms)

    # Levenberg–Marquardt with a short first step, as exp is far from linear.
    options: Any = {"maxiter": 100, "factor": 1.0, "diag": np.ones(start.size)}
    found = root(moments, start, jac=slope, method="lm", options=options)
    return found.x, float(np.abs(found.fun).max())


def correction(solution: GmmSolution, values: Floats) -> Floats:
    """What a row's residual adds to Σ w (δ/π) × each column of values by moving θ."""
    slope = (solution.terms.T * (solution.sample.weights * solution.odds)) @ values
    return np.asarray(solution.influence @ slope)


def balance_test(solution: GmmSolution, covariates: Floats) -> tuple[float, float]:
    """Test that weighting gives the covariates the full sample's means: χ² and its p-value."""
    from scipy.special import chdtrc

    residual = solution.sample.weights * solution.residual
    parts = residual[:, None] * (covariates + correction(solution, covariates))
    variances, directions = np.linalg.eigh(parts.T @ parts)
    free = variances > 1e-7 * (residual @ residual)  # the equations balance the rest exactly
    gaps = residual @ covariates @ directions[:, free]
    statistic = float((gaps**2 / variances[free]).sum())
    return statistic, float(chdtrc(free.sum() or np.nan, statistic))


def weighted_mean(solution: GmmSolution, y: Floats, normalised: bool) -> tuple[float, float]:
    """Σ w δ y/π over Σ w δ/π if `normalised`, or over Σ w as in equation (5); and that divisor."""
    inverse = solution.sample.weights * (1 + solution.residual)
    size = float((inverse if normalised else solution.sample.weights).sum())
    return float(inverse @ y) / size, size


def sandwich(
    solution: GmmSolution, mapping: Floats, y: Floats, normalised: bool, everyone: DomainRows
) -> tuple[Floats, Floats]:
    """The variances of `mapping` @ θ and of the mean, and their parts due to who responded."""
    mean, size = weighted_mean(solution, y, normalised)
    summed, weights = (y - mean if normalised else y) / size, solution.sample.weights
    # An estimate's error is about Σ w × residual × slope, and the mean's has Σ w (y − mean) too.
    slope = np.vstack([mapping @ solution.influence.T, summed + correction(solution, summed)])
    parts = slope * solution.residual
    parts[-1] += (y - mean) / size
    by_response = solution.odds * (1 + solution.odds) * (weights * slope) ** 2
    # A finite-population correction also shrinks the variance due to who responds, which even a
    # census has. Put that part back.
    stages = everyone.sample.stages
    kept = sum((s.scale * (1 - 1 / s.drawn) + s.lonely_scale)[s.group][s.unit] for s in stages)
    removed = by_response @ np.maximum(1 - kept, 0)
    return everyone.variances(weights * parts) + removed, by_response.sum(axis=1)
