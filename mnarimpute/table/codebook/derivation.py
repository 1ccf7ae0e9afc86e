"""A column that is computed from others."""

import ast
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.expressions.measures import Measure
from mnarimpute.table.codebook.variable import Variable

Numbers = Mapping[Hashable, Floats]
Variables = Mapping[Hashable, Variable]
STORED_DIGITS = 1e-6  # values that passed through single precision still agree to this


@dataclass(frozen=True)
class Derivation:
    """The formula gives a number, 0 or 1, a band's place, or the place of a category's level."""

    text: str
    inputs: tuple[Hashable, ...]
    levels: Mapping[float, float] | None = None  # the column's number for each result, if discrete
    decimals: int | None = None  # to which the column is rounded
    found: bool = False  # in the data, rather than stated

    @cached_property
    def formula(self) -> Measure:
        return Measure(self.text, self.inputs)

    @property
    def is_lookup(self) -> bool:
        return self.levels is not None and self.is_bare

    @property
    def is_bare(self) -> bool:
        return isinstance(self.formula.tree, ast.Name) and not self.formula.edges

    @property
    def step(self) -> float:
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    def result(self, numbers: Numbers, variables: Variables) -> Floats:
        """The formula's own value, with NaN where a blank leaves it open."""
        if self.is_bare:
            return numbers[self.inputs[0]]
        columns = {
            name: numbers[name]
            if variables[name].labels is None
            else pd.Series(variables[name].values(numbers[name]), name=name)
            for name in self.inputs
        }
        values, edges = self.formula.evaluate(columns), self.formula.edges
        if edges:
            return np.where(np.isnan(values), np.nan, np.searchsorted(edges, values, "right"))
        return values

    def cells(self, result: Floats, *, rounded: bool = True) -> Floats:
        """The column's numbers for these results. What has no finite value or no level is NaN."""
        if self.levels is not None:
            keys, values = np.array(sorted(self.levels.items())).reshape(-1, 2).T
            places = np.minimum(keys.searchsorted(result), len(keys) - 1)
            return np.where(keys[places] == result, values[places], np.nan)
        result = np.where(np.isinf(result), np.nan, result)
        return result if self.decimals is None or not rounded else result.round(self.decimals) + 0.0

    def results_for(self, cells: Floats) -> tuple[Floats, Floats]:
        """The least and greatest result that would give each of the column's numbers."""
        if self.levels is None:
            room = self.step / 2 * (1 - 1e-6) + 1e-12 * np.abs(cells)
            return cells - room, cells + room
        ends = pd.Series(list(self.levels)).groupby(np.array([*self.levels.values()]))
        low, high = (np.asarray(own.reindex(cells), float) for own in (ends.min(), ends.max()))
        return low, high

    def allowance(self, numbers: Numbers, variables: Variables, step: float) -> Floats:
        """By how much rounding of the inputs, and a `step` in the column, can part the two."""
        result = self.result(numbers, variables)
        total = step * (1 + 1e-9) + STORED_DIGITS * np.abs(result)
        for name in self.inputs:
            if variables[name].kind in ("continuous", "amount", "bounded"):
                moved = {**numbers, name: numbers[name] + variables[name].support.step / 2}
                with np.errstate(invalid="ignore"):
                    total += np.abs(self.result(moved, variables) - result)
        return np.asarray(total)

    def misses(self, name: Hashable, numbers: Numbers, variables: Variables) -> Floats:
        """1 in the rows that break the formula, 0 in those that keep it, and else NaN."""
        miss = np.abs(self.cells(self.result(numbers, variables), rounded=False) - numbers[name])
        allowed = (
            0.0 if self.levels else self.allowance(numbers, variables, variables[name].support.step)
        )
        return np.where(np.isnan(miss), np.nan, miss > allowed)
