"""A table with gaps: which cells they are, and how numbers for them complete it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.expressions import Condition
from mnarimpute.table.censoring import typical
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.clusters import nested_codes
from mnarimpute.table.codebook.conditions import Conditions, applicable, read_conditions
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.containers import Container
from mnarimpute.table.intake import assemble, filled, followed_up, has_weight
from mnarimpute.table.ranges import ranges_of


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
    withheld: Mapping[Hashable, Flags] = field(default_factory=dict)  # answers, so with no range

    @cached_property
    def names(self) -> list[Hashable]:
        codebook = self.codebook
        derived = (n for name, own in codebook.derived.items() for n in (*own.inputs, name))
        return list(dict.fromkeys([*codebook.imputable, *codebook.ruled, *derived]))

    @cached_property
    def variables(self) -> list[Variable]:
        return [self.codebook.variables[name] for name in self.names]

    @cached_property
    def conditions(self) -> Conditions:
        return read_conditions(self.codebook.applies, self.data)

    @cached_property
    def asked(self) -> pd.DataFrame:
        """The table with cells blank where their question is known not to apply.

        The gaps of a derived column are filled where its inputs are known.
        """
        asked, variables = applicable(self.data, self.conditions), self.codebook.variables
        for name, own in ((n, own) for n, own in self.codebook.derived.items() if n in self.spans):
            rows = self.gap_rows(name)
            inputs = {n: variables[n].numbers(asked[n])[rows] for n in own.inputs}
            cells = own.cells(own.result(inputs, variables))
            known = ~np.isnan(cells)
            if name in self.conditions:
                known &= self.conditions[name].holds(self.data)[rows]
            if known.any():
                asked, dtype = asked.copy(deep=False), asked[name].dtype
                array = filled(
                    asked[name], rows[known], variables[name].values(cells[known]), dtype
                )
                asked[name] = pd.Series(array, asked.index, dtype)
        return asked

    @cached_property
    def ranges(self) -> dict[Hashable, Floats]:
        """For each column with limits, the (2, table rows) ends of its gaps' ranges."""
        found, limits = {}, self.codebook.limits
        for name in (n for n in self.names if any(limit.column == n for limit in limits)):
            ends = ranges_of(name, limits, self.data, self.codebook.variables[name].support.step)
            stated = self._missing[self.names.index(name)] & ~self.withheld.get(name, np.False_)
            found[name] = np.where(stated, ends, [[-np.inf], [np.inf]])
        return found

    @cached_property
    def answered(self) -> Flags:
        """For each row of the table, whether any item has a value or a range."""
        items = self.codebook.items
        answers = [self.asked[name].notna() & self.data[name].notna() for name in items]
        for name in (name for name in self.ranges if name in items):
            (lower, upper), support = self.ranges[name], self.codebook.variables[name].support
            answers.append((lower > support.lower) | (upper < support.upper))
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

    def only(self, columns: Ints) -> "IncompleteTable":
        """The same rows with fewer `names`, among which are the inputs of each derived one."""
        names = [self.names[j] for j in columns]
        derived = {name: own for name, own in self.codebook.derived.items() if name in names}
        table = replace(self, codebook=replace(self.codebook, derived=derived))
        conditions = {
            name: own
            for name, own in self.conditions.items()
            if name in derived or not set(own.columns).isdisjoint(names)
        }
        vars(table).update(names=names, _missing=self._missing[columns], conditions=conditions)
        vars(table).update(rows=self.rows, asked=self.asked)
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
        if not self.representatives:
            return cells
        shared, values = cells[:, source], self.numbers(self.rows)
        for own in shared if self.codebook.derived else ():
            values.T[self.gaps.T] = own
            self.derive(np.arange(len(values)), values)
            own[:] = values.T[self.gaps.T]
        return shared

    def derive(self, rows: Ints, values: Floats, *, rounded: bool = True) -> None:
        """Compute the gaps of the derived columns in some completed rows, in place."""
        codebook = self.codebook
        for name, own in ((n, own) for n, own in codebook.derived.items() if n in self.spans):
            j = self.names.index(name)
            inputs = {n: values[:, self.names.index(n)] for n in own.inputs}
            cells = own.cells(own.result(inputs, codebook.variables), rounded=rounded)
            if own.is_lookup and name not in codebook.computed:  # for levels never seen with one
                cells = np.where(np.isnan(cells), values[:, j], cells)
            if name in self.conditions:
                cells = np.where(self.holds(self.conditions[name], rows, values), cells, np.nan)
            np.copyto(values[:, j], cells, where=self.gaps[rows, j])

    def gap_rows(self, name: Hashable) -> Ints:
        """The positions in the table of a column's gaps."""
        return self._gap_rows.get(name, np.empty(0, np.int64))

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
        values = self.codebook.variables[name].numbers(column.dropna())
        return values if len(values) else self._stand_ins(name)

    def _stand_ins(self, name: Hashable) -> Floats:
        """For a column with no observed value, those of its formula or typical of its ranges."""
        table = self.as_fitted
        if name in table.ranges:
            values = typical(*table.ranges[name])
        else:
            values = table.column(name) if name in self.codebook.derived else np.empty(0)
        return values[~np.isnan(values)]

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
    def _gap_rows(self) -> dict[Hashable, Ints]:
        found = dict(zip(self.names, map(np.flatnonzero, self._missing), strict=True))
        for rows in found.values():
            rows.flags.writeable = False
        return found

    @cached_property
    def _with_gaps(self) -> dict[Hashable, pd.Series]:
        """Taking a column out of a DataFrame is slower than filling it."""
        return {name: self.data[name] for name in self.spans}

    @cached_property
    def _missing(self) -> Flags:
        """(names, table rows). A blank whose filter is a gap too may turn out to apply."""
        nowhere, codebook = np.zeros(len(self.data), bool), self.codebook
        filled_in = (
            n for n in (*codebook.imputable, *codebook.derived) if codebook.kinds[n] != "date"
        )
        gaps = {name: self.data[name].isna().to_numpy() for name in filled_in}
        for name, condition in self.conditions.items():
            if name in gaps:
                pending = np.any([gaps.get(other, nowhere) for other in condition.columns], axis=0)
                may_apply = condition.holds(self.data) | (pending & ~condition.fails(self.data))
                gaps[name] = gaps[name] & may_apply
        for name in codebook.computed:  # it stays blank with inputs that all do
            gaps[name] = gaps[name] & np.any(
                [
                    gaps.get(n, nowhere) | self.data[n].notna().to_numpy()
                    for n in codebook.derived[name].inputs
                ],
                axis=0,
            )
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
