"""The completed tables of one scenario, kept as their imputed cells alone."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.candidates import Distance
from mnarimpute.display import as_html
from mnarimpute.errors import DataError, DataWarning, SettingError, require_columns, require_type
from mnarimpute.imputation.caveats import Lacks, influential_rows, lost_relations
from mnarimpute.imputation.departures import nest_count
from mnarimpute.inference import Analysis, Design, Estimates, Regression, analyse, combine
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.inference.joint import joint_test
from mnarimpute.inference.known import KnownValue
from mnarimpute.inference.pooling import mechanism_share, pooled_covariance
from mnarimpute.inference.samples import Samples
from mnarimpute.notices import Notice, warn
from mnarimpute.numeric import as_numbers
from mnarimpute.scenarios.kinds import Scenario, describe
from mnarimpute.table.codebook.replicates import replicate_families, replicates_notice
from mnarimpute.table.completed import gaps_and_cells
from mnarimpute.table.containers import unwrap
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import assemble


@dataclass(frozen=True, eq=False, repr=False)
class Imputations(Sequence[pd.DataFrame]):
    """A sequence of m completed DataFrames, each built when it is asked for."""

    incomplete: IncompleteTable
    design: Design | None
    scenarios: list[Scenario]
    seed: int
    cells: Floats  # (m, gaps) column by column
    under_mar: Floats
    reached: Flags  # (gaps,)
    warnings: list[Notice]
    distance: Distance
    lacks: Lacks | None = None  # what the model cannot keep, where that is known
    findings: Sequence[Notice] = ()  # what a scenario that was solved for says of nonrespondents
    known: Sequence[KnownValue] = ()

    @classmethod
    def from_tables(
        cls, tables: Iterable[Any], *, design: Design | None = None, original: Any = None
    ) -> Self:
        """Completed tables that were made elsewhere, such as implicates, to be pooled here.

        A cell counts as imputed if the tables differ in it, or if it is blank in `original`.
        """
        single = hasattr(tables, "shape") and len(tables.shape) == 2
        read = [] if single else [unwrap(table) for table in tables]
        if len(read) < 2:
            raise SettingError(
                "Give a list of 2 or more completed tables. For one table in long form, use "
                "read_completed."
            )
        with_gaps = None if original is None else unwrap(original)[0]
        table, cells = gaps_and_cells([frame for frame, _ in read], with_gaps, read[0][1])
        made = cls(table, design, [], 0, cells, cells, np.zeros(cells.shape[1], bool), [], _apart)
        require_type(design, Design | None, "design must be a Design such as Design(weights='w')")
        stated = design or Design()
        Samples(made, stated.without_replicates())  # so that a faulty design shows now
        if not stated.replicate_columns(made.columns):
            found = replicate_families(
                table.data, [*stated.columns, *made.varying], several(stated.weights)
            )
            made.warnings.extend(map(replicates_notice, found))
        if made.warnings and stated.clusters is None and stated.replication is None:
            raise DataError(f"{made.warnings[0]} If they are something else, leave them out.")
        warn(*made.warnings)
        return made

    def __len__(self) -> int:
        return len(self.cells)

    @overload
    def __getitem__(self, index: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, index: slice) -> list[pd.DataFrame]: ...
    def __getitem__(self, index: int | slice) -> pd.DataFrame | list[pd.DataFrame]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.incomplete.container.wrap(self.table(chosen))  # type: ignore[no-any-return]
        return [self[i] for i in chosen]

    def __repr__(self) -> str:
        return (
            f"<{len(self)} imputations of {self.cells.shape[1]:,} cells in "
            f"{len(self.incomplete.data):,} rows, under {describe(self.scenarios)}>"
        ) + "".join(f"\n{own}" for own in self.findings)

    def _repr_html_(self) -> str:
        return as_html(
            repr(self).partition("\n")[0], self.achieved(), [*self.findings, *self.warnings]
        )

    @property
    def nests(self) -> int | None:
        """How many mechanisms were drawn, if the scenario is uncertain."""
        return nest_count(self.scenarios, len(self))

    def pool(
        self, estimand: Analysis, *, rule: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Estimate on every completed table and combine the results, a row for each term.

        `estimand` is an estimand, a list of them, or a function of one table. A function of a table
        and weights gets a design-based variance. `rule` is "rubin",
        "reiter" or "nested"; it is Rubin's unless the scenario is uncertain, when it is nested
        and `attrs["mechanism_share"]` tells how much of each variance that doubt adds.
        """
        table = self.combined(estimand, rule, level)
        warn(*self.caveats(estimand, table))
        return table

    def estimates(self, estimand: Analysis, *, jointly: bool = True) -> Estimates:
        # Those of each completed table.
        return analyse(self, estimand, self.design, self.known, jointly=jointly)

    def combined(
        self, estimand: Analysis, rule: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        # `pool` without its caveats, which many scenarios on one fit need only once.
        estimates, rule = self.estimates(estimand, jointly=False), rule or self._rule
        table = self.combine_estimates(estimates, rule=rule, level=level)
        if self.nests and rule == "nested":
            shares = self._mechanism_variance(estimand, estimates) / table["std_error"] ** 2
            table.attrs["mechanism_share"] = shares.clip(upper=1).to_dict()
        return table

    def combine_estimates(
        self, estimates: Estimates, *, rule: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        # The second half of `combined`, for callers that need each table's estimates too.
        rule = rule or self._rule
        return combine(estimates, rule=rule, nests=self._nests(rule), level=level)

    def covariance(self, estimand: Analysis) -> pd.DataFrame:
        """The covariance matrix of the pooled estimates."""
        estimates = self.estimates(estimand)
        return pooled_covariance(estimates, rule=self._rule, nests=self.nests)

    def test(self, estimand: Analysis, hypothesis: str | Sequence[Hashable]) -> pd.Series:
        """The joint test D1 that some terms are all zero, or of constraints like "x1 = x2"."""
        return joint_test(self.estimates(estimand), hypothesis, nests=self.nests)

    def achieved(self) -> pd.DataFrame:
        """What the scenario did to each imputed column, in its units and without design weights.

        A row for each column, or for each level of a category: the cells `imputed`, those that
        the scenario `touched`, their mean under `mar` and under the `scenario`, and the `change`.
        The means are of the cells touched, or of all the imputed cells if none was.
        """
        rows = {}
        for name, span in self.incomplete.spans.items():
            variable = self.incomplete.codebook.variables[name]
            shown = self.reached[span] if self.reached[span].any() else slice(None)
            pair = self.under_mar[:, span][:, shown], self.cells[:, span][:, shown]
            terms: dict[Hashable, tuple[Any, ...]] = {name: pair}
            if variable.labels is not None:
                levels = enumerate(variable.labels)
                terms = {f"{name} = {label}": (pair[0] == k, pair[1] == k) for k, label in levels}
            for term, cells in terms.items():
                before, after = (pd.Series(side.ravel()).mean() for side in cells)
                touched = int(self.reached[span].sum())
                rows[term] = (span.stop - span.start, touched, before, after, after - before)
        columns = ["imputed", "touched", "mar", "scenario", "change"]
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="column"), columns)
        return table.assign(ratio=table["scenario"] / table["mar"].where(table["mar"] != 0))

    @property
    def original(self) -> pd.DataFrame:
        """The table with its gaps: declared codes are blank, and added nonrespondents are there."""
        return self.incomplete.data.copy()

    @property
    def columns(self) -> list[Hashable]:
        return list(self._columns)

    @cached_property
    def _columns(self) -> list[Hashable]:
        return list(self.incomplete.data.columns.tolist())

    @property
    def varying(self) -> list[Hashable]:
        """The columns with imputed cells."""
        return list(self.incomplete.spans)

    def imputed(self, column: Hashable, *, mar: bool = False) -> tuple[Ints, Floats]:
        """The positions of a column's gaps, and their (m, gaps) numbers; labels are by position.

        With `mar`, the numbers are the MAR draws that the scenario started from.
        """
        require_columns([column], self.incomplete.spans, "imputed cells")
        cells = self.under_mar if mar else self.cells
        return self.incomplete.gap_rows(column), cells[:, self.incomplete.spans[column]]

    def gaps(self, column: Hashable) -> Flags:
        """For each row of the table, whether its cell in a column is imputed."""
        rows = np.zeros(len(self.incomplete.data), bool)
        if column in self.incomplete.spans:
            rows[self.incomplete.gap_rows(column)] = True
        return rows

    def table(self, index: int, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
        """One completed table, or some of its columns."""
        data = self.incomplete.data
        names = data.columns if columns is None else pd.Index(list(columns), tupleize_cols=False)
        arrays = (self.incomplete.filled(name, self.cells[index]) for name in names)
        table = assemble(arrays, data.index, names)
        table.attrs = data.attrs
        return table

    def series(self, index: int, column: Hashable) -> pd.Series:
        """One completed column."""
        array, rows = self.incomplete.filled(column, self.cells[index]), self.incomplete.data.index
        return pd.Series(array, rows, array.dtype, column, copy=False)

    def numbers(self, index: int, column: Hashable) -> Floats:
        """One completed numeric column as floats."""
        array = self.incomplete.filled(column, self.cells[index])
        plain = isinstance(array, np.ndarray) and array.dtype == float
        return np.asarray(array) if plain else as_numbers(pd.Series(array, copy=False))

    def caveats(self, estimand: Analysis, pooled: pd.DataFrame) -> Iterator[Notice]:
        def pool(cells: Floats, changed: Hashable) -> pd.DataFrame:
            """Only the estimands that can move, and the regressions, whose names go together."""
            calibrated = self.design and changed in self.design.calibration_columns(self.columns)
            moving = [
                own
                for own in estimands
                if changed in own.columns(self.columns) or isinstance(own, Regression)
            ]
            return replace(self, cells=cells).combined(
                estimand if calibrated or self.known else moving
            )

        estimands = estimands_in(estimand)
        if self.lacks:
            yield from lost_relations(self.incomplete, estimands, self.lacks)
        names = list(dict.fromkeys(name for own in estimands for name in own.columns(self.columns)))
        yield from influential_rows(
            self.incomplete, names, self.cells, self.under_mar, pooled, pool
        )

    def _mechanism_variance(self, estimand: Analysis, estimates: Estimates) -> pd.Series:
        """What doubt about the mechanism adds; unknown if each nest has only one imputation.

        It is measured on the changes from the shared MAR draws, which carry far less noise.
        """
        if self.nests is None or self.nests == len(self):
            return pd.Series(np.nan, estimates.index)
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # given just before
            start = replace(self, cells=self.under_mar).estimates(estimand)
            before = pd.DataFrame(start.values, columns=start.index).reindex(
                columns=estimates.index
            )
            moved = estimates.values - before.fillna(0).to_numpy()
            changes = replace(estimates, terms=tuple(estimates.index), values=moved)
            total = combine(changes, rule="nested", nests=self.nests)["std_error"] ** 2
        return mechanism_share(changes, self.nests) * total

    @property
    def _rule(self) -> str:
        return "nested" if self.nests else "rubin"

    def _nests(self, rule: str) -> int | None:
        return (self.nests or len(self)) if rule == "nested" else None


def _apart(column: Hashable, first: Floats, second: Floats) -> Floats:
    """The distance between values where there is no model to give them a scale."""
    return np.abs(first - second)
