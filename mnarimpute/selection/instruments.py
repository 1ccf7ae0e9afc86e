"""Splitting the covariates into those in the propensity, U, and the nonresponse instrument, Z."""

import itertools
import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.selection import moments
from mnarimpute.selection.moments import GmmSolution, ResponseData
from mnarimpute.selection.terms import StandardisedColumn

LEAST_F = 10.0  # below this first-stage F, weighting does no better than the respondents' mean
_ALL_SPLITS_UP_TO = 6  # covariates; 63 splits
_CDF_POINTS = 500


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
        if (solution := moments.solve(self.sample, g_terms, h_terms)) is None:
            return CovariateSplit(instrument, f, "no root")
        chi_square, p = moments.balance_test(solution, self._balanced_terms)
        n, size = int(np.count_nonzero(self.sample.weights)), solution.theta.size
        score = self._pvc(solution, n) if self.pvc else chi_square + size * math.log(n)
        return CovariateSplit(instrument, f, "", solution, p, score)

    def _basis(self, columns: list[Floats]) -> Floats:
        """An orthonormal basis for the columns, once each is centred."""
        weights = self.sample.weights
        terms = np.hstack([np.empty((weights.size, 0)), *columns])
        return moments.orthonormal(terms - weights @ terms / weights.sum(), weights)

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
