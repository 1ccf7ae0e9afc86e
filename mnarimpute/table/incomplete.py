"""A table with gaps: which cells they are, and how numbers for them complete it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.expressions import Condition
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.clusters import nested_codes
from mnarimpute.table.codebook.conditions import Conditions, applicable, read_conditions
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.containers import Container
from mnarimpute.table.intake import assemble, filled, followed_up, has_weight


@dataclass(frozen=True, eq=False)
class IncompleteTable:
    """Imputed values travel in two shapes, both as numbers in the user's units.

    `values` has a line for each of the incomplete `rows` and a column for each of the `names`.
    `cells` has the gaps alone, column after column.
    """

    codebook: Codebook
    data: pd.DataFrame  # with declared codes blank and added nonrespondents
    dtypes: Mapping[Hashable, Any]  # as the user gave them
    container: Container = field(default_factory=Container)
    fitted: pd.DataFrame | None = None  # the table that the model saw, if these are new rows
    hidden: bool = False  # whether rows with no answer are respondents whose answers were hidden

    @cached_property
    def names(self) -> list[Hashable]:
        return list(dict.fromkeys([*self.codebook.imputable, *self.codebook.ruled]))

    @cached_property
    def variables(self) -> list[Variable]:
        return [self.codebook.variables[name] for name in self.names]

    @cached_property
    def conditions(self) -> Conditions:
        return read_conditions(self.codebook.applies, self.data)

    @cached_property
    def asked(self) -> pd.DataFrame:
        """The table with cells blank where their question is known not to apply."""
        return applicable(self.data, self.conditions)

    @cached_property
    def answered(self) -> Flags:
        """For each row of the table, whether any item has a value."""
        answers = [self.asked[name].notna() for name in self.codebook.items]
        return np.asarray(np.any(answers, axis=0) | self.hidden)

    @cached_property
    def in_scope(self) -> Flags:
        """The rows of the table that have a weight. The others are imputed, but not fitted."""
        return has_weight(self.data, self.codebook.design)

    @cached_property
    def followed_up(self) -> Flags:
        """For each row of the table, whether it is marked as part of a follow-up."""
        marker = self.codebook.followup
        marked = marker is not None and marker in self.data
        return followed_up(self.data[marker]) if marked else np.zeros(len(self.data), bool)

    @cached_property
    def rows(self) -> Ints:
        """The positions of the rows with gaps."""
        return np.flatnonzero(self._missing.any(axis=0))

    @cached_property
    def gaps(self) -> Flags:
        """The missingness pattern of those rows, in the shape of `values`."""
        return np.ascontiguousarray(self._missing[:, self.rows].T)

    @cached_property
    def spans(self) -> dict[Hashable, slice]:
        """Where each column that has gaps lies among the `cells`, in the table's order."""
        ends = np.cumsum(self.gaps.sum(axis=0)).tolist()
        spans = {n: slice(a, b) for n, a, b in zip(self.names, [0, *ends], ends, strict=False)}
        return {n: spans[n] for n in self.data if n in spans and spans[n].start < spans[n].stop}

    @property
    def as_fitted(self) -> "IncompleteTable":
        """The table that the model was fitted to."""
        return self if self.fitted is None else replace(self, data=self.fitted, fitted=None)

    @cached_property
    def cluster_codes(self) -> list[Ints]:
        """For each stage, the cluster of every row: of the fitted rows first, if these are new."""
        strata = [name for name, part in self.codebook.design.items() if part == "strata"]
        columns = [self.with_fitted(name) for name in (*strata, *self.codebook.clusters)]
        return nested_codes(columns)[len(strata) :]

    @cached_property
    def representatives(self) -> dict[Hashable, Ints]:
        """For each cluster-level column, the row that speaks for each row's cluster.

        It is the first that has a value, or else the first with a gap, respondents before others.
        """
        found = {}
        for name, stage in self.codebook.cluster_level.items():
            codes = pd.factorize(self.cluster_codes[stage][-len(self.data) :])[0]
            gap = np.isin(np.arange(len(codes)), self.gap_rows(name))
            order = np.lexsort(
                [~self.answered, ~self.in_scope, ~gap, np.isnan(self.column(name)), codes]
            )
            found[name] = order[np.searchsorted(codes[order], codes)]
        return found

    def supposing(self, data: pd.DataFrame) -> "IncompleteTable":
        """The same gaps in a table with other values. A gap that has a value there is settled."""
        table = replace(self, data=data)
        vars(table).update(_missing=self._missing, answered=self.answered, in_scope=self.in_scope)
        return table

    def with_fitted(self, name: Hashable) -> pd.Series:
        """A column, after that of the fitted table if these rows are new."""
        own = self.data[name] if name in self.data else pd.Series(np.nan, self.data.index)
        return own if self.fitted is None else pd.concat([self.fitted[name], own])

    def shared_in_clusters(self, cells: Floats) -> Floats:
        """The (m, gaps) imputations, with one value of a cluster-level column in each cluster."""
        source = np.arange(cells.shape[1])
        for name, span in ((n, self.spans[n]) for n in self.representatives if n in self.spans):
            rows = self.gap_rows(name)
            speaker = self.representatives[name][rows]
            source[span] = np.where(
                np.isin(speaker, rows), rows.searchsorted(speaker) + span.start, source[span]
            )
        return cells[:, source] if self.representatives else cells

    def gap_rows(self, name: Hashable) -> Ints:
        """The positions in the table of a column's gaps."""
        return np.flatnonzero(self._missing[self.names.index(name)] if name in self.names else ())

    def column(self, name: Hashable) -> Floats:
        """A column as numbers, with NaN for gaps and for cells that do not apply."""
        return self.codebook.variables[name].numbers(self.asked[name])

    def numbers(self, positions: Ints | slice = slice(None)) -> Floats:
        """Rows of the table, as `column` gives their cells."""
        return np.column_stack([self.column(name)[positions] for name in self.names])

    def observed(self, name: Hashable) -> Floats:
        """The values of a column that the model was fitted to."""
        fitted = self.data if self.fitted is None else self.fitted
        column = fitted[name][has_weight(fitted, self.codebook.design)]
        return self.codebook.variables[name].numbers(column.dropna())

    def filled(self, name: Hashable, cells: Floats) -> Any:
        """A new array of a column, with one imputation's `cells` in its gaps."""
        column = self._with_gaps[name] if name in self.spans else self.data[name]
        if name not in self.spans:
            plain = isinstance(column.dtype, np.dtype)
            return column.to_numpy(copy=True) if plain else column.array.copy()
        values = self.codebook.variables[name].values(cells[self.spans[name]])
        return filled(column, self.gap_rows(name), values, self.dtypes[name])

    def completed(self, columns: Sequence[Hashable], rows: Ints, values: Floats) -> pd.DataFrame:
        """Some columns of some incomplete rows, given their `values`, with the user's labels."""
        arrays = (self._completed(name, rows, values) for name in columns)
        return assemble(arrays, pd.RangeIndex(len(rows)), pd.Index(columns, tupleize_cols=False))

    def holds(self, condition: Condition, rows: Ints, values: Floats) -> Flags:
        """Evaluate a condition on completed rows."""
        return condition.holds(self.completed(condition.columns, rows, values))

    @cached_property
    def _with_gaps(self) -> dict[Hashable, pd.Series]:
        """Taking a column out of a DataFrame is slower than filling it."""
        return {name: self.data[name] for name in self.spans}

    @cached_property
    def _missing(self) -> Flags:
        """(names, table rows). A blank whose filter is a gap too may turn out to apply."""
        nowhere = np.zeros(len(self.data), bool)
        filled_in = (n for n in self.codebook.imputable if self.codebook.kinds[n] != "date")
        gaps = {name: self.data[name].isna().to_numpy() for name in filled_in}
        for name, condition in self.conditions.items():
            if name in gaps:
                pending = np.any([gaps.get(other, nowhere) for other in condition.columns], axis=0)
                may_apply = condition.holds(self.data) | (pending & ~condition.fails(self.data))
                gaps[name] = gaps[name] & may_apply
        return np.array([gaps.get(name, nowhere) for name in self.names])

    def _completed(self, name: Hashable, rows: Ints, values: Floats) -> object:
        given = self.data[name].array.take(self.rows[rows])
        if name not in self.spans:
            return given
        j = self.names.index(name)
        drawn = self.variables[j].values(values[:, j])
        if self.variables[j].labels is None or isinstance(drawn, pd.Categorical):
            return drawn
        return np.where(self.gaps[rows, j], np.asarray(drawn), np.asarray(given, object))
