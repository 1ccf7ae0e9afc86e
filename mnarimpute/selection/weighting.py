"""Estimates from a fitted propensity, with sandwich variances under the survey's design."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.inference import Estimates, variance
from mnarimpute.inference.pooling import results_table
from mnarimpute.selection.moments import GmmSolution, estimation_correction


class LinearisedEstimates(NamedTuple):
    """k estimates whose errors are about Σ w (δ/π × slope + offset) / n."""

    values: Floats  # (k,)
    slope: Floats  # (n, k)
    offset: Floats  # (n, k)


def weighted_mean(solution: GmmSolution, y: Floats, normalised: bool) -> LinearisedEstimates:
    """Σ w δ y/π, over Σ w δ/π if `normalised` and else over Σ w, which is equation (5)."""
    weights, inverse = solution.sample.weights, 1 + solution.residual
    size = weights @ inverse if normalised else weights.sum()
    mean = weights @ (inverse * y) / size
    summed = (y - mean if normalised else y)[:, None]
    through_theta = estimation_correction(solution, summed)
    offset = -through_theta if normalised else -through_theta - mean
    return LinearisedEstimates(
        np.array([mean]), (summed + through_theta) * y.size / size, offset * y.size / size
    )


def coefficients(solution: GmmSolution, mapping: Floats) -> LinearisedEstimates:
    """The linear functions `mapping` @ θ."""
    slope = solution.influence @ mapping.T * solution.odds.size
    return LinearisedEstimates(mapping @ solution.theta, slope, -slope)


def sandwich(
    linear: LinearisedEstimates, solution: GmmSolution, design: variance.ResolvedDesign
) -> tuple[Floats, Floats]:
    """The estimates' variances, and the part of each that is due to who responded."""
    weights = solution.sample.weights
    share = weights[:, None] / weights.size
    parts = share * ((1 + solution.residual)[:, None] * linear.slope + linear.offset)
    one_cell = np.zeros(weights.size, np.int64)
    inflation = design.inflation(weights > 0, one_cell, 1)
    total = design.covariance([variance.Scores(parts.T, one_cell, 1, inflation)]).diagonal()
    # A finite-population correction also shrinks the variance due to who responds, which even a
    # census has. Put that part back.
    by_response = (solution.odds * (1 + solution.odds))[:, None] * (share * linear.slope) ** 2
    return total + _removed_by_fpc(design) @ by_response, by_response.sum(axis=0)


def widened(own: float, estimates: Floats, weights: Floats) -> float:
    """The variance at which the first estimate's 95% interval holds 95% of them all.

    Each estimate stands for a normal law of variance `own`, and counts by its weight. Unlike the
    variance of that mixture, this is not blown up by one wild estimate of little weight.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    gaps, z = np.abs(estimates - estimates[0]) / np.sqrt(own), ndtri(0.975)
    reach = brentq(lambda r: weights @ (ndtr(r - gaps) - ndtr(-r - gaps)) - 0.95, 0, gaps.max() + 3)
    return float(own * (reach / z) ** 2)


def pooled_table(
    terms: list[str],
    values: Floats,
    total: Floats,
    missing: Floats,
    design: variance.ResolvedDesign,
) -> pd.DataFrame:
    """Intervals on the design's degrees of freedom; `missing` is the variance from nonresponse."""
    units, strata = design.count_units(design.weights > 0, np.zeros(design.weights.size, int), 1)
    df = np.full(len(terms), max(units[0] - strata[0], 1.0))
    estimates = Estimates(tuple(terms), values[None], np.diag(total)[None], df)
    fmi = np.minimum(missing / total, 1)
    return results_table(estimates, total, df, fmi, np.zeros(len(terms)), level=0.95)


def _removed_by_fpc(design: variance.ResolvedDesign) -> Floats:
    """The share of each row's own noise that the design's variance leaves out."""
    kept = np.zeros(design.weights.size)
    for stage in design.stages:
        by_unit = (stage.scale * (1 - 1 / stage.drawn) + stage.lonely_scale)[stage.group]
        kept += by_unit if stage.unit is None else by_unit[stage.unit]
    return np.maximum(1 - kept, 0)
