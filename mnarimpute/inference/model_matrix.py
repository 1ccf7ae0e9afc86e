"""A formula's response and predictors as arrays, with the same columns in every imputation."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, require_choice
from mnarimpute.expressions.formulas import Factor, Formula, choose_coding
from mnarimpute.inference.columns import ColumnReader, require_few_terms
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.terms import Levels, Term
from mnarimpute.phrases import level_label


class ModelData(NamedTuple):
    """The arrays of one imputation, over the rows that are inside some domain."""

    split: DomainRows
    predictors: Floats  # (p, rows inside)
    response: Floats
    offset: Floats


class ModelMatrix:
    """Fixes the levels and the column names once, then builds each imputation's arrays."""

    def __init__(self, formula: Formula, columns: ColumnReader, domains: Domains) -> None:
        self._formula, self._columns, self._domains = formula, columns, domains
        self._reads, self._factors = formula.columns, formula.factors
        text = {name for name in self._reads if not columns.is_numeric(name)}
        for name, level in (pair for f in self._factors for pair in f.compared_levels()):
            if name in text:
                require_choice("The level in a comparison", level, columns.levels(name))
        self._levels = self._levels_met(
            [f for f in self._factors if f.categorical or (f.bare and f.columns[0] in text)]
        )
        self._blocks = choose_coding(tuple(formula.terms), frozenset(self._levels))
        self._fixed: tuple[DomainRows, dict[Factor, Floats]] | None = None
        self._complete = {f for f in self._factors if len(columns.distinct(f.columns)) == 1}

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
        self.response_levels = len(self._levels.get(formula.response, ()))  # 0 unless a category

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

    def _split(self, index: int) -> DomainRows:
        blanks = [self._columns.blank(index, name) for name in self._reads]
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
            name, codes, reference = factor.columns[0], np.flatnonzero(flags), factor.reference
            values = list(self._columns.levels(name)[codes])
            if len(values) == 1:
                raise DataError(
                    f"{factor.label} is {values[0]!r} in every row used. Take it out of the model."
                )
            reference = values[0] if reference is None else reference
            require_choice(f"The reference level of {name}", reference, values)
            first = values.index(reference)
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
        if width > 1:
            return [(f"{label}[{j + 1}]", ()) for j in range(width)]
        return [(label, factor.indicated_levels())]

    def _term(self, parts: tuple[tuple[str, Levels], ...]) -> Term:
        name = ":".join(label for label, _ in parts) or "Intercept"
        levels = [pair for _, own in parts for pair in own]
        return Term.of("coefficient", name, self._reads, levels=levels)

    def _evaluate(self, index: int) -> tuple[DomainRows, dict[Factor, Floats]]:
        split = self._split(index)
        rows = slice(None) if split.inside.all() else split.inside
        known = self._fixed[1] if self._fixed and self._fixed[0] is split else {}
        values = {
            f: known[f] if f in known else self._values(f, index, rows) for f in self._factors
        }
        self._fixed = split, {factor: values[factor] for factor in self._complete}
        return split, values

    def _values(self, factor: Factor, index: int, rows: slice | Flags) -> Floats:
        """A row for each column of the factor, with every level if it is a category."""
        if factor in self._levels:
            codes = self._columns.codes(index, factor.columns[0])[rows]
            return np.asarray(codes == self._levels[factor][:, None])
        row = {name: self._columns.values(index, name)[rows] for name in factor.columns}
        values = np.atleast_2d(factor.evaluate(row))
        if factor.bare:
            return values
        bad = ~(np.abs(values) < 1e150).all(axis=0)  # beyond that, a square overflows
        if bad.any():
            example = ", ".join(f"{n} = {np.asarray(own)[bad][0]}" for n, own in row.items())
            raise DataError(
                f"{factor.label} is infinite or undefined in {bad.sum():,} row(s), as where "
                f"{example}. Use a transform that suits every value, such as log1p for zeros."
            )
        single = factor.offset or factor is self._formula.response
        if values.ndim > 2 or (single and len(values) > 1):
            raise DataError(f"{factor.label} gives several columns where one is needed.")
        return values
