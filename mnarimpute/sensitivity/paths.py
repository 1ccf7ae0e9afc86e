"""Following one term as a scenario's parameter changes."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from mnarimpute.errors import DataError, ScenarioError
from mnarimpute.inference import Analysis, Estimates, combine
from mnarimpute.inference.terms import Term
from mnarimpute.notices import Notice
from mnarimpute.sensitivity.reach import enters, no_changed_cell, no_imputed_cell
from mnarimpute.sensitivity.shared import CRITERIA, Scenarios, SharedDraws

JACKKNIFE_GROUPS = 20

Value = TypeVar("Value", bound=Hashable)


@dataclass(frozen=True)
class Point:
    """One term under one scenario."""

    estimates: Estimates
    nests: int | None
    level: float
    warnings: list[Notice]

    @cached_property
    def row(self) -> pd.Series:
        rule = "nested" if self.nests else "rubin"
        return combine(self.estimates, rule=rule, nests=self.nests, level=self.level).iloc[0]

    def jackknife(self) -> list["Point"]:
        """The same without each group of imputations in turn; nests stay whole."""
        own, units = self.estimates, self.nests or len(self.estimates.values)
        unit = np.arange(len(own.values)) * units // len(own.values)
        groups = min(units, JACKKNIFE_GROUPS)
        return [
            replace(
                self,
                estimates=replace(own, values=own.values[kept], variances=own.variances[kept]),
                nests=self.nests and len(set(unit[kept])),
            )
            for kept in (unit % groups != group for group in range(groups if units > 2 else 0))
        ]


class ScenarioPath:
    """One term along a family of scenarios, each worked out once."""

    def __init__(
        self,
        shared: SharedDraws,
        make_scenario: Callable[..., Scenarios],
        estimand: Analysis,
        term: Hashable,
        level: float,
    ) -> None:
        self.shared, self.make_scenario, self.estimand = shared, make_scenario, estimand
        self.term, self.level = term, level
        self._points: dict[Hashable, Point] = {}
        self._entered = False

    def require_moved(self, on: str) -> None:
        """Refuse a traced path that is flat by construction, or that has nothing to follow."""
        rows = pd.DataFrame([point.row for point in self._points.values()])
        if isinstance(self.term, Term) and not self._entered:
            raise no_changed_cell([self.term])
        if not self._entered and (rows[["estimate", "std_error"]].nunique() <= 1).all():
            raise (no_changed_cell if rows["mc_error"].any() else no_imputed_cell)([self.term])
        if rows[on].isna().all():
            raise DataError(
                f"{CRITERIA[on].capitalize()} of {self.term} cannot be estimated, so it has no "
                "tipping point. Use a larger domain."
            )

    def at(self, k: Hashable) -> Point:
        if k not in self._points:
            imputations = self.shared.impute(self.make_scenario(k))
            every = imputations.estimates(self.estimand)
            if self.term not in every.terms:
                raise ScenarioError(f"At {k}, no row is left to give the term {self.term!r}.")
            own = every.only(self.term)
            if isinstance(self.term, Term) and imputations.scenarios and not self._entered:
                self._entered = enters(imputations, [self.term])[0]
            self._points[k] = Point(own, imputations.nests, self.level, imputations.warnings)
        return self._points[k]

    def trace(self, grid: list[Value]) -> tuple[list[Value], dict[Value, str]]:
        """The values that can be reached, and why each of the others cannot."""
        unreached = {}
        for k in grid:
            try:
                self.at(k)
            except ScenarioError as error:
                unreached[k] = str(error)
        if unreached and len(grid) - len(unreached) < 2:
            raise ScenarioError(next(iter(unreached.values())))
        return [k for k in grid if k not in unreached], unreached

    def gap(self, on: str, threshold: float, k: float) -> float:
        return straightened(on, self.at(k).row[on]) - straightened(on, threshold)

    def mc_error(self, on: str, k: float) -> float:
        """The jackknife standard error of `gap`."""
        values = [straightened(on, point.row[on]) for point in self.at(k).jackknife()]
        return float(np.sqrt((len(values) - 1) * np.var(values))) if values else np.nan


def straightened(on: str, value: float) -> float:
    """A p-value as its normal score, which is close to linear in a scenario's parameter."""
    from scipy.special import ndtri

    return float(ndtri(max(value, 1e-300) / 2) if on == "p_value" else value)


def roots(gap: Callable[[float], float], grid: list[float]) -> list[float]:
    """A zero for each step of the grid over which `gap` changes sign."""
    from scipy.optimize import brentq

    return sorted(
        {
            float(brentq(gap, a, b, xtol=1e-5 * (b - a)))
            for a, b in pairwise(grid)
            if gap(a) * gap(b) <= 0 and gap(a) != gap(b)
        }
    )
