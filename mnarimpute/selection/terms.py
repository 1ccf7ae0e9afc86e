"""From the user's columns to the standardised terms of the propensity, and back."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError
from mnarimpute.numeric import holds_numbers
from mnarimpute.selection.columns import read_column
from mnarimpute.selection.moments import GmmSolution, ResponseData
from mnarimpute.table.codebook.signs import gives_response_away

_MOST_TERMS = 300
_ROWS_PER_TERM = 5


class StandardisedTerm(NamedTuple):
    """A column of the log odds: in the user's units it is centre + scale × values."""

    label: str
    values: Floats
    centre: float
    scale: float


class Covariate(NamedTuple):
    """One covariate as the terms that models use."""

    values: Floats  # (n,) standardised numbers, or category codes
    terms: list[StandardisedTerm]  # the numbers, or an indicator for each category but the first
    nominal: bool


def _standardise(label: str, values: Floats, origin: float, weights: Floats) -> StandardisedTerm:
    centre = float(np.average(values, weights=weights))
    reach = float(np.abs(values - centre).max())  # so that the squares cannot overflow
    scale = reach * float(np.average(((values - centre) / reach) ** 2, weights=weights)) ** 0.5
    return StandardisedTerm(label, (values - centre) / scale, origin + centre, scale)


def read_response(
    column: pd.Series, weights: Floats, log: bool
) -> tuple[ResponseData, Floats, StandardisedTerm]:
    """The sample, the answers in the user's units, and y as it enters the log odds."""
    name = column.name
    values, origin, kind, _ = read_column(column)
    if kind != "empty" and not (holds_numbers(column) or set(column.dropna()) <= {True, False}):
        raise DataError(f"Column {name!r} is not numeric. Code it as numbers, or as 0 and 1.")
    answered = ~np.isnan(values)
    if np.unique(values[answered & (weights > 0)]).size < 2:
        raise DataError(f"Column {name!r} needs at least two different answers to estimate γ.")
    if not weights[~answered].any():
        raise DataError(
            f"Column {name!r} has no blanks, so there is no nonresponse to model. Use estimate()."
        )
    answers = values + origin
    if log and (answers <= 0).any():
        raise DataError(f"log=True needs positive answers, but {name!r} has some of 0 or less.")
    label, scaled = (f"log({name})", np.log(answers)) if log else (str(name), values)
    scaled = np.where(answered, scaled, np.nanmean(scaled))
    term = _standardise(label, scaled, 0.0 if log else origin, weights * answered)
    sample = ResponseData(term.values * answered, answered, weights / weights.mean())
    return sample, np.nan_to_num(answers), term


def read_covariate(column: pd.Series, sample: ResponseData) -> Covariate:
    name = column.name
    values, origin, _, nominal = read_column(column)
    if blanks := int(np.isnan(values).sum()):
        raise DataError(
            f"Covariate {name!r} is blank in {blanks:,} row(s), and the propensity needs it for "
            "everyone. Fill it, give the blanks a category of their own, or leave it out."
        )
    levels, first = np.unique(values[sample.weights > 0], return_index=True)
    if levels.size < 2:
        raise DataError(f"Covariate {name!r} is constant. Leave it out.")
    if gives_response_away(column, ~sample.answered):
        raise DataError(
            f"Covariate {name!r} tells who answered: most nonrespondents have values of it that no "
            "respondent has, so no weighting can stand in for them. Leave it out."
        )
    labels = column[sample.weights > 0].iloc[first[1:]]
    if nominal:
        require_respondents(name, sample, levels.size - 1)
        terms = [
            _standardise(f"{name}[{label}]", 1.0 * (values == level), 0.0, sample.weights)
            for level, label in zip(levels[1:], labels, strict=True)
        ]
    else:
        terms = [_standardise(str(name), values, origin, sample.weights)]
        values = terms[0].values
    return Covariate(values, terms, nominal or levels.size == 2)


def require_respondents(name: Hashable, sample: ResponseData, terms: int) -> None:
    respondents = int(np.count_nonzero(sample.weights * sample.answered))
    if terms + 1 > (most := min(respondents // _ROWS_PER_TERM, _MOST_TERMS)):
        raise DataError(
            f"With {name!r} the propensity has {terms + 1:,} terms, and {respondents:,} "
            f"respondents allow at most {most}. Cut the covariates down with screen(), or merge "
            "categories."
        )


def in_user_units(
    solution: GmmSolution, terms: list[StandardisedTerm], free: bool
) -> tuple[list[str], Floats]:
    """The coefficients' names, and the matrix that takes θ to them."""
    if free:
        return [terms[-1].label], np.eye(solution.theta.size)[-1:] / terms[-1].scale
    columns = np.column_stack([solution.terms[:, 0], *(term.values for term in terms[:-1])])
    mapping = np.zeros((len(terms) + 1, solution.theta.size))
    mapping[:-1, :-1], mapping[-1, -1] = np.linalg.lstsq(columns, solution.terms[:, :-1])[0], 1.0
    mapping[1:] /= np.array([[term.scale] for term in terms])
    mapping[0] -= np.array([term.centre for term in terms]) @ mapping[1:]
    return ["Intercept", *(term.label for term in terms)], mapping
