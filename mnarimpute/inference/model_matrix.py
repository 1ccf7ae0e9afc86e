"""A formula's response and predictors as arrays, with the same columns in every imputation."""

import itertools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, require_choice
from mnarimpute.expressions.formulas import Factor, Formula, choose_coding
from mnarimpute.inference.columns import Columns, require_few_terms
from mnarimpute.inference.domains import Domains, Split
from mnarimpute.inference.terms import Levels, Term
from mnarimpute.phrases import level_label


class ModelData(NamedTuple):
    """The arrays of one imputation, over the rows that are inside some domain."""

    split: Split
    predictors: Floats  # (p, rows inside)
    response: Floats
    offset: Floats


class ModelMatrix:
    """Fixes the levels and the column names once, then builds each imputation's arrays."""

    def __init__(self, formula: Formula, columns: Columns, domains: Domains) -> None:
        self._formula, self._columns, self._domains = formula, columns, domains
        self._reads, self._factors = formula.reads, formula.factors
        for name, level in (pair for f in self._factors for pair in f.compared_levels()):
            if not columns.is_numeric(name):
                require_choice("The level in a comparison", level, columns.levels(name))
        self._levels = self._levels_met(
            [f for f in self._factors if f.categorical or (f.bare and not self._numeric(f))]
        )
        self._blocks = choose_coding(tuple(formula.terms), frozenset(self._levels))
        self._fixed: tuple[Split, dict[Factor, Floats]] | None = None
        self._steady = {f for f in self._factors if len(columns.distinct(f.columns)) == 1}

        first = self._evaluate(0)[1]
        labels = [[self._labels(*part, first) for part in block] for block in self._blocks]
        widths = [math.prod(map(len, block)) for block in labels]
        require_few_terms(sum(widths), "The formula")
        self.names = [
            self._term(parts[::-1])
            for block in labels
            for parts in itertools.product(*reversed(block))
        ]
        has_levels = [any(factor in self._levels for factor, _ in block) for block in self._blocks]
        self.indicators: Flags = np.repeat(has_levels, widths)

    def response_levels(self) -> int | None:
        """How many levels the response has, if it is a category."""
        levels = self._levels.get(self._formula.response)
        return None if levels is None else levels.size

    def build(self, index: int) -> ModelData:
        split, values = self._evaluate(index)
        response = values[self._formula.response][-1]  # of two levels, the second is the event
        predictors, start = np.empty((len(self.names), response.size)), 0
        for block in self._blocks:
            parts = [values[factor][int(reduced) :] for factor, reduced in block]
            product = parts[0] if parts else np.ones((1, 1))
            for part in parts[1:]:
                product = (part[:, None] * product).reshape(-1, response.size)
            predictors[start : start + len(product)] = product
            start += len(product)
        offset = np.zeros(response.size)
        for factor in self._formula.offsets:
            offset += values[factor][0]
        return ModelData(split, predictors, response, offset)

    def _numeric(self, factor: Factor) -> bool:
        return self._columns.is_numeric(factor.columns[0])

    def _split(self, index: int) -> Split:
        columns = self._columns
        blanks = [
            np.isnan(columns.numbers(index, name))
            if columns.is_numeric(name)
            else columns.codes(index, name) < 0
            for name in self._reads
        ]
        split = self._domains.split(index, np.logical_or.reduce(blanks))
        if not split.inside.any():
            raise DataError(f"No row with a weight has a value for all of {self._reads}.")
        return split

    def _levels_met(self, factors: list[Factor]) -> dict[Factor, Ints]:
        """The codes that each category takes in the rows used, its reference level first."""
        met = {f: np.zeros(len(self._columns.levels(f.columns[0])), bool) for f in factors}
        for index in self._columns.distinct(self._columns.names):
            inside = self._split(index).inside
            for factor, flags in met.items():
                flags[self._columns.codes(index, factor.columns[0])[inside]] = True
            if all(flags.all() for flags in met.values()):
                break
        levels = {}
        for factor, flags in met.items():
            codes = np.flatnonzero(flags)
            values = list(self._columns.levels(factor.columns[0])[codes])
            if len(values) == 1:
                raise DataError(
                    f"{factor.label} is {values[0]!r} in every row used. Take it out of the model."
                )
            first = 0
            if factor.reference is not None:
                require_choice(
                    f"The reference level of {factor.columns[0]}", factor.reference, values
                )
                first = values.index(factor.reference)
            levels[factor] = np.append(codes[first], np.delete(codes, first))
        return levels

    def _labels(
        self, factor: Factor, reduced: bool, values: dict[Factor, Floats]
    ) -> list[tuple[str, Levels]]:
        """The name of each of a factor's columns, with the level that it stands for."""
        label, name, width = factor.label, factor.columns[0], len(values[factor])
        if factor in self._levels:
            levels = self._columns.levels(name)[self._levels[factor]][int(reduced) :]
            return [(f"{label}[{'T.' * reduced}{level_label(v)}]", ((name, v),)) for v in levels]
        return [
            (f"{label}[{j + 1}]" if width > 1 else label, factor.indicated_levels())
            for j in range(width)
        ]

    def _term(self, parts: tuple[tuple[str, Levels], ...]) -> Term:
        name = ":".join(label for label, _ in parts) or "Intercept"
        levels = [pair for _, own in parts for pair in own]
        return Term.of("coefficient", name, self._reads, levels=levels)

    def _evaluate(self, index: int) -> tuple[Split, dict[Factor, Floats]]:
        split = self._split(index)
        rows = slice(None) if split.inside.all() else split.inside
        known = self._fixed[1] if self._fixed and self._fixed[0] is split else {}
        values = {
            f: known[f] if f in known else self._values(f, index, rows) for f in self._factors
        }
        self._fixed = split, {factor: values[factor] for factor in self._steady}
        return split, values

    def _values(self, factor: Factor, index: int, rows: slice | Flags) -> Floats:
        """A row for each column of the factor, with every level if it is a category."""
        if factor in self._levels:
            codes = self._columns.codes(index, factor.columns[0])[rows]
            return np.asarray(codes == self._levels[factor][:, None])
        row = {name: self._column(index, name)[rows] for name in factor.columns}
        values = np.atleast_2d(factor.evaluate(row))
        if factor.bare:
            return values
        bad = ~(np.abs(values) < 1e150).all(axis=0)  # beyond that, a square overflows
        if bad.any():
            example = ", ".join(
                f"{name} = {np.asarray(column)[bad][0]}" for name, column in row.items()
            )
            raise DataError(
                f"{factor.label} is infinite or undefined in {bad.sum():,} row(s), as where "
                f"{example}. Use a transform that suits every value, such as log1p for zeros."
            )
        single = factor.offset or factor is self._formula.response
        if values.ndim > 2 or (single and len(values) > 1):
            raise DataError(f"{factor.label} gives several columns where one is needed.")
        return values

    def _column(self, index: int, name: Hashable) -> Any:
        if self._columns.is_numeric(name):
            return self._columns.numbers(index, name)
        return self._columns.series(index, name)
