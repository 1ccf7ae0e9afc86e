"""Estimates without imputation: the respondents, weighted up within their strata."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.inference.analysis import flatten, joint_covariance, prefix_of, prepare
from mnarimpute.inference.design import as_names
from mnarimpute.inference.estimands import Estimand, Linearised
from mnarimpute.inference.pooling import unpooled_table
from mnarimpute.inference.tables import ColumnReader, Frames
from mnarimpute.inference.variance import ResolvedDesign, Scores


class WeightingClasses:
    """Respondents take on the weight of their class. A class without any keeps its weights."""

    def __init__(self, classes: Ints, weights: Floats, answered: Flags) -> None:
        self.classes, self.before = classes, weights
        answered = answered & (weights != 0)
        rows, respondents = self._sum(weights != 0), self._sum(answered)
        self.covered = respondents > 0
        self._weight = np.where(self.covered, self._sum(weights), 1)
        self.rate = np.where(self.covered, self._sum(weights * answered) / self._weight, 1)
        self.after = np.where(self.covered, weights * answered / self.rate, weights)
        # Squares about the respondents' mean have r − 1 degrees of freedom, and not n − 1.
        self.row_factor = _bessel(rows)
        self._stretch = np.sqrt(_bessel(respondents) / self.row_factor)

    def split(self, scores: Floats) -> tuple[Floats, Floats]:
        """Scores as each row's part in its class's mean, and each respondent's residual."""
        own = scores * (self.before != 0)  # calibration gives the other rows scores too
        mean = self.covered * self._sum(own) / self._weight
        return self.before * mean + scores - own, (own - self.after * mean) * self._stretch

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
    calibrate: Callable[[ResolvedDesign], ResolvedDesign] = lambda sample: sample,
) -> Iterator[pd.DataFrame]:
    """A table for each estimand. All its domains use the same weights, so their totals add up."""
    for estimand, response in zip(estimands, responses, strict=True):
        classes = [sample.strata, _domains(data, estimand, response.eligible)]
        adjusted, steps = adjusted_design(sample, classes, response)
        used = sample if sample.simple and estimand.classical else calibrate(adjusted)
        (estimator,) = prepare(Frames([data]), [estimand], used)
        part = estimator.compute(0)
        if part.covariance is not None or used.replicates is not None:
            variances = joint_covariance([part], used).diagonal()
        else:
            variances = np.array(
                [_variance(*own, steps, used, sample) for own in _term_scores(part)]
            )
        terms = estimator.terms(prefix_of(estimand, estimands))
        yield unpooled_table(flatten(terms, [part], np.diag(variances)))


def adjusted_design(
    sample: ResolvedDesign, classes: list[Ints], response: ResponseStatus
) -> tuple[ResolvedDesign, list[WeightingClasses]]:
    """The design with respondents weighted up, in each replicate too, and the steps that did so."""
    eligible, answered = response

    def adjust(weights: Floats) -> tuple[Floats, list[WeightingClasses]]:
        steps = _steps(classes, weights * eligible, answered)
        # Rows that the estimand is not about keep their weights, which calibration needs.
        return steps[-1].after * answered + weights * ~eligible, steps

    (weights, steps), replicates = adjust(sample.weights), sample.replicates
    if replicates is not None:
        each = np.column_stack([adjust(own)[0] for own in replicates.weights.T])
        replicates = replace(replicates, weights=each, before=replicates)
    certain, fraction = sample.certain & (steps[0].rate == 1), sample.fraction * steps[0].rate
    changed = sample._replace(weights=weights, certain=certain, fraction=fraction)
    return changed._replace(replicates=replicates), steps


def _steps(classes: list[Ints], weights: Floats, answered: Flags) -> list[WeightingClasses]:
    """Within strata; and then, for strata with no respondent, within domains."""
    strata = WeightingClasses(classes[0], weights, answered)
    if not (strata.after * ~answered).any():
        return [strata]
    return [strata, WeightingClasses(classes[1], strata.after, answered)]


def _domains(data: pd.DataFrame, estimand: Estimand, eligible: Flags) -> Ints:
    """The rows numbered by those `by` columns that are known for all of them."""
    read, names = (
        ColumnReader(Frames([data]), estimand.where, strict=False),
        as_names(estimand.by, "by"),
    )
    by = [read.codes(name, 0) for name in names if not read.blank(name, 0)[eligible].any()]
    if not by:
        return np.zeros(len(data), np.int64)
    return np.unique(by, axis=1, return_inverse=True)[1].ravel()


def _term_scores(part: Linearised) -> Iterator[tuple[Floats, Floats]]:
    """Each term's linearised value in every row, with its domain's `inflation`."""
    assert part.scores is not None
    influence, p = part.influence().tocsr(), part.values.shape[1]
    for term in range(part.values.size):
        yield influence[[term]].toarray()[0], part.scores.inflation[:, [term // p]]


def _variance(
    scores: Floats,
    inflation: Floats,
    steps: list[WeightingClasses],
    used: ResolvedDesign,
    sample: ResolvedDesign,
) -> float:
    """The design's variance, allowing for the estimated weights.

    The finite-population correction does not apply to nonresponse, so that part is added back.
    """
    nonresponse = 0.0
    if used.calibrated is not None:
        scores = used.calibrated.residuals(scores)
    for step in reversed(steps):
        means, residuals = step.split(scores)
        scores = means + residuals
        nonresponse += (sample.fraction * (1 - step.rate) * step.row_factor) @ residuals**2
    whole = Scores(scores[None], np.zeros(scores.size, np.int64), 1, inflation)
    return float(sample.covariance([whole]).item() + nonresponse)
