"""Tables that were completed elsewhere: from one long or wide table, and down to their gaps."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import column_names, matching, several
from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataError
from mnarimpute.numeric import holds_numbers
from mnarimpute.phrases import option
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.support import Support
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.containers import Container
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import blanked

# The table's number and the row's, as mice, Stata, SPSS and SAS name them.
_NUMBERINGS = (".imp", "mi_m", "_mi_m", "imputation_", "_imputation_", "implicate", "imputation")
_ROW_NAMES = (".id", "mi_id", "_mi_id")


@dataclass(frozen=True, eq=False)
class MarkedTable(IncompleteTable):
    """Its gaps are given, so a cell that every table leaves blank is not one."""

    marked: Flags = field(kw_only=True)  # (names, rows)

    @cached_property
    def _missing(self) -> Flags:
        return self.marked


def gaps_and_cells(
    tables: Sequence[pd.DataFrame], original: pd.DataFrame | None, container: Container
) -> tuple[IncompleteTable, Floats]:
    """A gap is a cell in which the tables differ, or that they fill and the `original` lacks."""
    first, m = tables[0], len(tables)
    if first.columns.has_duplicates:
        raise DataError(
            f"Two columns are both called {first.columns[first.columns.duplicated()][0]!r}."
        )
    tables = [_aligned(own, first, f"Table {number}") for number, own in enumerate(tables, 1)]
    original = None if original is None else _aligned(original, first, "The original table")
    data, variables, marks, cells = first.copy(), {}, {}, {}
    for name in first:
        blank = np.zeros(len(first), bool) if original is None else original[name].isna().to_numpy()
        if not blank.any() and all(own[name].array.equals(first[name].array) for own in tables):
            continue
        column = pd.concat([own[name] for own in tables], ignore_index=True)
        codes = pd.factorize(column)[0].reshape(m, -1)
        if (gaps := (np.ptp(codes, axis=0) > 0) | (blank & (codes[0] >= 0))).any():
            variables[name], marks[name] = _variable(column), gaps
            cells[name] = variables[name].numbers(column).reshape(m, -1)[:, gaps]
            data[name] = blanked(column.iloc[: len(first)].set_axis(first.index), gaps)
    nominals = {name: own for name, own in variables.items() if own.labels is not None}
    responses = tuple(name for name in variables if name not in nominals)
    kinds = {name: variables[name].kind if name in variables else "identifier" for name in first}
    codebook = Codebook(tuple(variables), (), responses, nominals, (), variables, {}, {}, kinds, {})
    marked = np.array([marks[name] for name in codebook.imputable], bool).reshape(-1, len(first))
    dtypes = {
        name: _common([own[name].dtype for own in tables], data[name].dtype) for name in first
    }
    table = MarkedTable(codebook, data, dtypes, container, marked=marked)
    return table, np.hstack([np.empty((m, 0)), *(cells[name] for name in codebook.imputable)])


def _common(dtypes: list[Any], otherwise: Any) -> Any:
    return (
        np.result_type(*dtypes) if all(isinstance(own, np.dtype) for own in dtypes) else otherwise
    )


def _variable(column: pd.Series) -> Variable:
    if holds_numbers(column):
        return Variable(
            column.name, "continuous", None, Support(-np.inf, np.inf, -np.inf, None, np.empty(0))
        )
    labels = pd.Index(column.dropna().drop_duplicates().array)
    atoms = np.arange(len(labels), dtype=float)
    return Variable(column.name, "nominal", labels, Support.of(atoms, "nominal", None))


def _aligned(table: pd.DataFrame, first: pd.DataFrame, which: str) -> pd.DataFrame:
    """Rows are matched by their labels if those are the same ones, and otherwise by position."""
    if len(table) != len(first) or set(table.columns) != set(first.columns):
        odd = sorted(map(str, set(table.columns) ^ set(first.columns)))
        fact = (
            f"differs in the column {odd[0]!r}"
            if odd
            else f"has {len(table):,} rows for {len(first):,}"
        )
        raise DataError(f"{which} {fact}. All must have the same rows and columns as the first.")
    if table.index.equals(first.index):
        return table
    labelled = (
        table.index.is_unique and first.index.is_unique and table.index.isin(first.index).all()
    )
    return table.reindex(first.index) if labelled else table.set_axis(first.index)


def from_long(
    long: pd.DataFrame, imputation: Hashable | None, row: Hashable | None
) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    """The completed tables, and the one with gaps if it is there as number 0."""
    names = {str(name).lower(): name for name in long}
    if imputation is None and not (
        imputation := next((names[n] for n in _NUMBERINGS if n in names), None)
    ):
        raise DataError(
            "No column numbers the imputations, as .imp or mi_m would. Name it with "
            f"{option('imputation', 'COLUMN')}, or name columns of plausible values with "
            "plausible= (--plausible)."
        )
    row = next((names[n] for n in _ROW_NAMES if n in names), None) if row is None else row
    keys = column_names([imputation, *several(row)], long.columns, "imputation= or id=")
    if long[keys].isna().any(axis=None):
        raise DataError(f"Every row needs a value in {' and '.join(map(repr, keys))}.")
    # The flags that `write_completed` adds are read from the original table instead.
    flags = [
        n for n in long if str(n).endswith("_imputed") and str(n).removesuffix("_imputed") in long
    ]
    tables: dict[Any, pd.DataFrame] = {}
    for number, own in long.groupby(long[imputation], observed=True):
        own = own.drop(columns=[imputation])
        if row is None:
            tables[number] = own.reset_index(drop=True)
            continue
        tables[number] = own = own.set_index(row, drop=row in _ROW_NAMES)
        if own.index.has_duplicates or not own.index.isin(next(iter(tables.values())).index).all():
            raise DataError(
                f"{row!r} must name the same rows, each once, in every imputation; it does not in "
                f"{number}."
            )
    original = tables.pop(0, tables.pop("0", None))
    if original is None:
        return list(tables.values()), None
    blanks = [int(own.isna().to_numpy().sum()) for own in (original, *tables.values())]
    if blanks[0] <= max(blanks[1:], default=0):  # the numbering starts at 0
        return [original, *tables.values()], None
    return [own.drop(columns=flags) for own in tables.values()], original.drop(columns=flags)


def from_wide(
    wide: pd.DataFrame, plausible: Mapping[Hashable, Any]
) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """Table t has the t-th plausible value of each name; in the original they are all blank."""
    columns = {name: _matching(given, wide) for name, given in plausible.items()}
    counts = {name: len(own) for name, own in columns.items()}
    if len(set(counts.values())) != 1:
        raise DataError(f"Each name needs as many plausible values as the others; got {counts}.")
    rest = wide.drop(columns=[column for own in columns.values() for column in own])
    if taken := [name for name in columns if name in rest]:
        raise DataError(
            f"There is a column {taken[0]!r} already. Give its plausible values another name."
        )
    tables = [
        pd.concat([rest, wide[list(own)].set_axis(pd.Index(list(columns)), axis=1)], axis=1)
        for own in zip(*columns.values(), strict=True)
    ]
    return tables, rest.reindex(columns=tables[0].columns)


def _matching(given: Any, wide: pd.DataFrame) -> list[Hashable]:
    if not isinstance(given, str):
        return column_names(given, wide.columns, "plausible=")
    return matching(given, list(wide.columns), "plausible=")
