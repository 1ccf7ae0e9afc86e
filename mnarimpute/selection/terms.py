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


class StandardisedColumn(NamedTuple):
    """A column's part in the log odds. In the user's units it is centres + scales × terms."""

    values: Floats  # (n,) numbers or category codes
    labels: list[str]  # of its numbers, or of an indicator for each category but the first
    terms: Floats  # (n, k)
    centres: Floats
    scales: Floats
    curved: bool  # it has an order and over two values, so a square or a spline adds something


def _standardise(raw: Floats, origin: float, weights: Floats) -> tuple[Floats, Floats, Floats]:
    centred = raw - (centres := np.average(raw, 0, weights))
    reach = np.abs(centred).max(axis=0)  # so that the squares cannot overflow
    scales = reach * np.average((centred / reach) ** 2, 0, weights) ** 0.5
    return centred / scales, origin + centres, scales


def read_response(
    column: pd.Series, weights: Floats, log: bool
) -> tuple[ResponseData, Floats, StandardisedColumn]:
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
    parts = _standardise(scaled[:, None], 0.0 if log else origin, weights * answered)
    sample = ResponseData(parts[0][:, 0] * answered, answered, weights / weights.mean())
    return sample, np.nan_to_num(answers), StandardisedColumn(values, [label], *parts, False)


def read_covariate(column: pd.Series, sample: ResponseData) -> StandardisedColumn:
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
    labels, raw = [str(name)], values[:, None]
    if nominal:
        require_respondents(name, sample, levels.size - 1)
        labels = [f"{name}[{label}]" for label in column[sample.weights > 0].iloc[first[1:]]]
        raw = 1.0 * (raw == levels[1:])
    parts = _standardise(raw, origin, sample.weights)
    return StandardisedColumn(values, labels, *parts, not nominal and levels.size > 2)


def require_respondents(name: Hashable, sample: ResponseData, terms: int) -> None:
    respondents = int(np.count_nonzero(sample.weights * sample.answered))
    if terms + 1 > (most := min(respondents // _ROWS_PER_TERM, _MOST_TERMS)):
        raise DataError(
            f"With {name!r} the propensity has {terms + 1:,} terms, and {respondents:,} "
            f"respondents allow at most {most}. Cut the covariates down with screen(), or merge "
            "categories."
        )


def in_user_units(solution: GmmSolution, columns: list[StandardisedColumn]) -> Floats:
    """The matrix that takes θ to an intercept and the coefficients of U's columns and of y."""
    _, _, terms, centres, scales, _ = zip(*columns, strict=True)
    linear = np.column_stack([solution.terms[:, 0], *terms[:-1]])
    mapping = np.pad(np.linalg.lstsq(linear, solution.terms[:, :-1])[0], (0, 1))
    mapping[-1, -1] = 1.0
    mapping[1:] /= np.concatenate(scales)[:, None]
    mapping[0] -= np.concatenate(centres) @ mapping[1:]
    return np.asarray(mapping, float)
