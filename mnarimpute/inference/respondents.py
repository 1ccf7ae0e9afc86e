"""Estimates without imputation: the respondents, weighted up within their strata."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.inference.analysis import flatten, prefix_of, prepare
from mnarimpute.inference.design import as_names
from mnarimpute.inference.estimands import Estimand, Linearised
from mnarimpute.inference.pooling import results_table
from mnarimpute.inference.regression import Regression
from mnarimpute.inference.tables import Frames
from mnarimpute.inference.variance import ResolvedDesign, Scores


class WeightingClasses:
    """Respondents take on the weight of their class. A class without any keeps its weights."""

    def __init__(self, classes: Ints, weights: Floats, answered: Flags) -> None:
        self.classes, self.before = classes, weights
        answered = answered & (weights > 0)
        rows, respondents = self._sum(weights > 0), self._sum(answered)
        self.covered = respondents > 0
        self._weight = np.where(self.covered, self._sum(weights), 1)
        self.rate = np.where(self.covered, self._sum(weights * answered) / self._weight, 1)
        self.after = np.where(self.covered, weights * answered / self.rate, weights)
        # Squares about the respondents' mean have r − 1 degrees of freedom, and not n − 1.
        self.row_factor = _bessel(rows)
        self._stretch = np.sqrt(_bessel(respondents) / self.row_factor)

    def split(self, scores: Floats) -> tuple[Floats, Floats]:
        """Scores as each row's part in its class's mean, and each respondent's residual."""
        mean = self.covered * self._sum(scores) / self._weight
        return self.before * mean, (scores - self.after * mean) * self._stretch

    def _sum(self, values: Floats | Flags) -> Floats:
        return np.asarray(np.bincount(self.classes, values)[self.classes], float)


def _bessel(count: Floats) -> Floats:
    return np.maximum(count, 1) / np.maximum(count - 1, 1)


class ResponseStatus(NamedTuple):
    """For each row and one estimand."""

    eligible: Flags  # its questions apply
    answered: Flags  # it has all of them


def estimate_respondents(
    data: pd.DataFrame,
    estimands: Sequence[Estimand],
    responses: Sequence[ResponseStatus],
    sample: ResolvedDesign,
) -> Iterator[pd.DataFrame]:
    """A table for each estimand. All its domains use the same weights, so their totals add up."""
    for estimand, (eligible, answered) in zip(estimands, responses, strict=True):
        strata = WeightingClasses(sample.strata, sample.weights * eligible, answered)
        steps = [strata]
        if (strata.after * ~answered).any():  # strata with no respondent
            steps.append(
                WeightingClasses(_domains(data, estimand, eligible), strata.after, answered)
            )
        weights, whole = steps[-1].after * answered, strata.rate == 1
        adjusted = sample._replace(
            weights=weights, certain=sample.certain & whole, fraction=sample.fraction * strata.rate
        )
        classical = sample.simple and isinstance(estimand, Regression)
        (estimator,) = prepare(Frames([data]), [estimand], sample if classical else adjusted)
        part = estimator.compute(0)
        if part.covariance is None:
            variances = np.array([_variance(*own, steps, sample) for own in _term_scores(part)])
        else:
            variances = part.covariance.diagonal(axis1=1, axis2=2).ravel()
        terms = estimator.terms(prefix_of(estimand, estimands))
        estimates = flatten(terms, [part], np.diag(variances))
        yield results_table(estimates, estimates.variances[0], estimates.df_complete, 0.95)


def _domains(data: pd.DataFrame, estimand: Estimand, eligible: Flags) -> Ints:
    """The rows numbered by those `by` columns that are known for all of them."""
    by = [name for name in as_names(estimand.by, "by") if data[name][eligible].notna().all()]
    if not by:
        return np.zeros(len(data), np.int64)
    groups = data[by].reset_index(drop=True).groupby(by, observed=True, dropna=False)
    return np.asarray(groups.ngroup(), np.int64)


def _term_scores(part: Linearised) -> Iterator[tuple[Floats, Floats]]:
    """Each term's linearised value in every row, with its domain's `inflation`."""
    assert part.scores is not None
    (count, p), (values, cell, cells, inflation) = part.values.shape, part.scores
    jacobian = np.ones((count, 1, 1)) if part.jacobian is None else part.jacobian
    domain, place = np.divmod(cell, cells // count)
    for d in range(count):
        rows = np.flatnonzero(domain == d)
        for j in range(p):
            slopes, scores = jacobian[d, j].reshape(-1, len(values)), np.zeros(cell.size)
            scores[rows] = (slopes[place[rows]].T * values[:, rows]).sum(axis=0)
            yield scores, inflation[:, [d]]


def _variance(
    scores: Floats, inflation: Floats, steps: list[WeightingClasses], sample: ResolvedDesign
) -> float:
    """The design's variance, allowing for the estimated weights.

    The finite-population correction does not apply to nonresponse, so that part is added back.
    """
    nonresponse = 0.0
    for step in reversed(steps):
        means, residuals = step.split(scores)
        scores = means + residuals
        nonresponse += (sample.fraction * (1 - step.rate) * step.row_factor) @ residuals**2
    whole = Scores(scores[None], np.zeros(scores.size, np.int64), 1, inflation)
    return float(sample.covariance([whole]).item() + nonresponse)
