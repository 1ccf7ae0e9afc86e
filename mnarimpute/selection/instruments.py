"""The propensity's terms, and their split into those inside it, U, and the instrument, Z."""

import itertools
import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataError
from mnarimpute.numeric import holds_numbers
from mnarimpute.selection.columns import read_column
from mnarimpute.selection.moments import GmmSolution, ResponseData, balance_test, orthonormal, solve
from mnarimpute.table.codebook.signs import gives_response_away

_MOST_TERMS = 300
_ROWS_PER_TERM = 5
LEAST_F = 10.0  # below this first-stage F, weighting does no better than the respondents' mean
_ALL_SPLITS_UP_TO = 6  # covariates; 63 splits
_CDF_POINTS = 500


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


class CovariateSplit(NamedTuple):
    """One choice of the instrument, and what came of it."""

    instrument: tuple[Hashable, ...]
    first_stage_f: float
    note: str = ""  # why there is no solution
    solution: GmmSolution | None = None
    p_balance: float = math.nan
    score: float = math.inf  # the criterion; lowest wins


@dataclass(frozen=True)
class PropensityModel:
    """The data and settings that all splits share."""

    sample: ResponseData
    covariates: dict[Hashable, StandardisedColumn]
    free: bool  # g is a spline series and not linear
    fitted: bool  # the instrument enters h through Ŷ and not as it is
    pvc: bool  # splits are scored by PVC and not by balance

    def fit(self, chosen: Collection[Hashable]) -> CovariateSplit:
        """Fit and score the propensity that leaves these covariates out as the instrument."""
        instrument = tuple(name for name in self.covariates if name in chosen)
        u = [each for name, each in self.covariates.items() if name not in chosen]
        z = [self.covariates[name] for name in instrument]
        splines = _spline_series(u, self.sample.answered) if self.free else []
        basis = self._basis([each.terms for each in u] + splines)
        g_terms, linear = np.insert(basis, 0, 1.0, axis=1), [each.terms for each in z]
        f, predicted = first_stage(self.sample, [g_terms, *_squares(u)], linear + _squares(z))
        if not f >= LEAST_F:
            return CovariateSplit(instrument, f, "weak")
        h_terms = predicted if self.fitted else np.column_stack(linear)
        if (solution := solve(self.sample, g_terms, h_terms)) is None:
            return CovariateSplit(instrument, f, "no root")
        chi_square, p = balance_test(solution, self._balanced_terms)
        n, size = int(np.count_nonzero(self.sample.weights)), solution.theta.size
        score = self._pvc(solution, n) if self.pvc else chi_square + size * math.log(n)
        return CovariateSplit(instrument, f, "", solution, p, score)

    def _basis(self, columns: list[Floats]) -> Floats:
        """An orthonormal basis for the columns, once each is centred."""
        weights = self.sample.weights
        terms = np.hstack([np.empty((weights.size, 0)), *columns])
        return orthonormal(terms - weights @ terms / weights.sum(), weights)

    def _pvc(self, solution: GmmSolution, n: int) -> float:
        """The mean gap between the covariates' CDF and its weighted version, plus a penalty."""
        below, shares = self._cdf
        gaps = np.abs(below @ (self.sample.weights * solution.residual)) / self.sample.y.size
        penalty = 0.1 * math.sqrt(math.log(math.log(n)) / n) * math.log(solution.theta.size)
        return float(np.average(gaps, weights=shares)) + penalty

    @cached_property
    def _balanced_terms(self) -> Floats:
        return self._basis([each.terms for each in self.covariates.values()])

    @cached_property
    def _cdf(self) -> tuple[Flags, Floats]:
        """Which rows lie below each point, and the points' weights; few points keep it O(n)."""
        x = np.array([each.values for each in self.covariates.values()])
        rows = np.flatnonzero(self.sample.weights)
        rows = rows[np.lexsort(x[:, rows])][:: math.ceil(rows.size / _CDF_POINTS)]
        below = np.ones((rows.size, x.shape[1]), dtype=bool)
        for values in x:
            below &= values <= values[rows, None]
        return below, self.sample.weights[rows]


def search(model: PropensityModel) -> list[CovariateSplit]:
    """The splits tried, best first: all of them, or for many covariates a stepwise path."""
    names, score = frozenset(model.covariates), attrgetter("score")
    if len(names) <= _ALL_SPLITS_UP_TO:
        sizes = (itertools.combinations(model.covariates, size) for size in range(len(names)))
        return sorted((model.fit(names - set(u)) for u in itertools.chain(*sizes)), key=score)
    tried, current = {names: model.fit(names)}, None
    while (best := min(tried.values(), key=score)) is not current:
        current = best
        for moved in model.covariates:
            instrument = frozenset(current.instrument) ^ {moved}
            if instrument and instrument not in tried:
                tried[instrument] = model.fit(instrument)
    return sorted(tried.values(), key=score)


def first_stage(
    sample: ResponseData, without: list[Floats], added: list[Floats]
) -> tuple[float, Floats]:
    """Regress the respondents' y on both sets of terms; return the F of `added`, and Ŷ for all."""
    weights = sample.weights[sample.answered]
    root = np.sqrt(weights)
    y = root * sample.y[sample.answered]

    def regress(terms: Floats) -> tuple[Floats, float, int]:
        given = root[:, None] * terms[sample.answered]
        coefficients, _, rank, _ = np.linalg.lstsq(given, y, rcond=1e-9)
        return terms @ coefficients, float(np.sum((y - given @ coefficients) ** 2)), int(rank)

    _, before, few = regress(np.column_stack(without))
    predicted, after, many = regress(np.column_stack(without + added))
    spare = weights.sum() ** 2 / (weights @ weights) - many  # from Kish's effective sample size
    if many == few or spare <= 0:
        return 0.0, predicted
    rounding = 1e-12 * float(y @ y)
    return float(max(before - after, 0) / (many - few) * spare / max(after, rounding)), predicted


def _squares(covariates: list[StandardisedColumn]) -> list[Floats]:
    return [each.terms**2 for each in covariates if each.curved]


def _spline_series(covariates: list[StandardisedColumn], answered: Flags) -> list[Floats]:
    """The series for a free g: a natural spline in each covariate, and products of all pairs."""
    from scipy.interpolate import CubicSpline

    # The rarer outcome limits what can be learnt; n^(1/5) is the usual rate for a smooth curve.
    count = 2 + int(min(answered.sum(), (~answered).sum()) ** 0.2)
    terms = []
    for x in (each.terms[:, 0] for each in covariates if each.curved):
        knots = np.quantile(np.unique(x), np.linspace(0, 1, count))
        terms.append(CubicSpline(knots, np.eye(count), bc_type="natural")(x))
    pairs = itertools.combinations([each.terms for each in covariates], 2)
    return terms + [column[:, None] * second for first, second in pairs for column in first.T]
