"""The user's columns as numbers and category codes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataError, require_type
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.column import UNUSABLE_KINDS
from mnarimpute.table.dates import as_days

_EXACT_UP_TO = 2.0**53  # floats skip whole numbers from here on


class CodedColumn(NamedTuple):
    """One column."""

    values: Floats  # (n_rows,) numbers less `origin`, or category codes; NaN where blank
    origin: float
    kind: str
    nominal: bool  # the codes have no order


class CodedColumns(NamedTuple):
    """Many columns."""

    values: Floats  # (n_columns, n_rows), all NaN for a column that is set aside
    nominal: Flags  # (n_columns,)
    notes: list[str]  # why a column cannot be used, or ""


def require_table(data: pd.DataFrame) -> None:
    require_type(data, pd.DataFrame, "data must be a pandas DataFrame")
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()][0]
        raise DataError(f"Several columns are named {twice!r}. Give each its own name.")


def read_column(column: pd.Series, *, named: bool = True) -> CodedColumn:
    """Read one column. Unless it was `named`, one of an unusable kind comes back blank."""
    origin = 0.0
    if holds_numbers(column):
        column, origin = _within_precision(column)
    kind = infer_kind(column, named=named)
    if kind == "date" and (days := as_days(column)) is not None:
        return read_column(pd.Series(days, name=column.name))
    if kind == "empty" or (kind in UNUSABLE_KINDS and not named):
        return CodedColumn(np.full(len(column), np.nan), origin, kind, False)
    if kind == "date":
        raise DataError(
            f"Column {column.name!r} holds dates that cannot be read for sure. Write them as "
            "2024-01-31, or leave it out."
        )
    if holds_numbers(column):
        return CodedColumn(as_numbers(column), origin, kind, False)
    try:
        codes = pd.factorize(column, sort=pd.api.types.infer_dtype(column) != "mixed")[0]
    except (TypeError, NotImplementedError):
        raise DataError(
            f"Column {column.name!r} holds neither numbers nor categories. Leave it out."
        ) from None
    ordered = kind == "ordinal"  # its levels count from 1
    return CodedColumn(np.where(codes < 0, np.nan, codes), float(ordered), kind, not ordered)


def _within_precision(column: pd.Series) -> tuple[pd.Series, float]:
    """Measure huge whole numbers from their least, exactly, before a float can merge them."""
    try:
        values = as_numbers(column)
    except OverflowError:
        values = np.array([np.inf])
    if np.isinf(values).any():
        raise DataError(
            f"Column {column.name!r} has infinite values. Correct those cells or leave them blank."
        )
    if column.dtype.kind == "f" or not (np.abs(values) >= _EXACT_UP_TO).any():
        return column, 0.0
    given = ~np.isnan(values)
    exact = [x.item() if isinstance(x, np.generic) else x for x in column[given].tolist()]
    least, shifted = min(exact), np.full(len(column), np.nan)
    shifted[given] = [float(x - least) for x in exact]
    return pd.Series(shifted, name=column.name), float(least)


def read_columns(table: pd.DataFrame, *, named: bool) -> CodedColumns:
    """Read every column of a table, the plainly numeric ones in bulk."""
    rows, count = table.shape
    numeric = np.array([dtype.kind in "fiub" for dtype in table.dtypes], dtype=bool)
    values = np.full((count, rows), np.nan)
    bulk = table if numeric.all() else table.loc[:, numeric]
    values[numeric] = bulk.to_numpy(dtype=float, na_value=np.nan).T
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    plain = (low < high) & (low > -_EXACT_UP_TO) & (high < _EXACT_UP_TO)
    if not named:  # only whole numbers with room to be mostly distinct can be identifiers
        plain &= (low != np.rint(low)) | (high != np.rint(high)) | (high < low + rows / 4)

    nominal, notes = np.zeros(count, dtype=bool), [""] * count
    for j in np.flatnonzero(~plain).tolist():
        variable = read_column(table[table.columns[j]], named=named)
        values[j], nominal[j] = variable.values, variable.nominal
        if variable.kind in (("constant", "empty") if named else UNUSABLE_KINDS):
            notes[j] = variable.kind
    return CodedColumns(values, nominal, notes)
