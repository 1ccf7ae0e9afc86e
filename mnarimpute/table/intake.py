"""Taking the user's table in, with codes made blank and rows added, and handing it back."""

from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Flags, Ints
from mnarimpute.errors import DataError, require_columns, require_count
from mnarimpute.numeric import as_numbers
from mnarimpute.table.column import IN_CELLS, Column, end_columns
from mnarimpute.table.ranges import with_written_ranges

MOST_ROWS = 10_000_000
MOST_TABLE_COLUMNS = 50_000
MOST_TABLE_CELLS = 1_000_000_000
_YES, _NO = {"true", "yes", "y", "1", "1.0"}, {"false", "no", "n", "0", "0.0", ""}


def take_in(data: pd.DataFrame, columns: Mapping[Hashable, Column], added: int = 0) -> pd.DataFrame:
    """A copy with missing codes made blank and `added` blank rows at the end."""
    _require_shape(data, added)
    table, codes = data.copy(), {name: column.codes for name, column in columns.items()}
    for name, dtype in data.dtypes.items():
        if codes.get(name) or (dtype.kind == "f" and not isinstance(dtype, np.dtype)):
            _blank_out(table, name, codes.get(name, ()))
    for name in (name for name, own in columns.items() if own.between == IN_CELLS and name in data):
        with_written_ranges(table, name)
    for name in (name for name, column in columns.items() if column.blank_with and name in data):
        require_columns(sources := several(columns[name].blank_with), data.columns, "blank_with=")
        table[name] = blanked(table[name], table[sources].isna().any(axis=1).to_numpy())
    if not added:
        return table
    index = table.index.append(_added_index(table.index, added))
    positions = np.append(np.arange(len(table)), np.full(added, -1))
    arrays = (blankable(table[name]).array.take(positions, allow_fill=True) for name in table)
    longer = assemble(arrays, index, table.columns)
    longer.attrs = table.attrs
    return longer


def dtypes_to_restore(given: pd.DataFrame, table: pd.DataFrame) -> dict[Hashable, Any]:
    """The user's dtypes, but for text that was read as numbers and ranges."""
    added = [name for name in table if name not in given]
    read = [name for name in given if added and end_columns(name)[0] in added]
    return dict(given.dtypes.items()) | {name: table[name].dtype for name in read + added}


def followed_up(column: pd.Series) -> Flags:
    """Read a yes/no column, in which a blank is a no."""
    codes, values = pd.factorize(column)
    words = [str(value).strip().lower() for value in values]
    if strays := [word for word in words if word not in _YES | _NO]:
        raise DataError(
            f"The follow-up column {column.name!r} holds {strays[0]!r}. Mark the rows won in the "
            "follow-up with True, 1 or 'yes', and the others with False, 0, 'no' or a blank."
        )
    return np.array([*(word in _YES for word in words), False]).take(codes)


def has_weight(data: pd.DataFrame, design: Mapping[Hashable, str]) -> Flags:
    """Which rows have a weight other than 0, given the part that each design column plays."""
    weights = [name for name, part in design.items() if part == "weights" and name in data]
    return as_numbers(data[weights[0]]) != 0 if weights else np.ones(len(data), bool)


def assemble(arrays: Iterable[Any], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    """A table of these arrays with no copying, and no guessing at the dtype of objects."""
    series = (pd.Series(a, dtype=object, copy=False) if a.dtype == object else a for a in arrays)
    table = pd.DataFrame(dict(enumerate(series)), copy=False)
    table.index, table.columns = index, columns
    return table


def filled(column: pd.Series, rows: Ints, values: Any, dtype: Any) -> Any:
    """The column's array with `values` at `rows`, back in its first dtype if that can hold it."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        values = _like_observed(values, column)
    if isinstance(column.dtype, np.dtype):
        result = column.to_numpy(copy=True)
        result[rows] = np.asarray(values)
        return result
    fresh = pd.Series(values).astype(column.dtype)
    if _lacks_assignment(column.dtype):
        positions = np.arange(len(column))
        positions[rows] = len(column) + np.arange(len(rows))
        return pd.concat([column, fresh], ignore_index=True).array.take(positions)
    array = column.array.copy()
    array[rows] = fresh.array
    return array if dtype == column.dtype or array.isna().any() else array.to_numpy(dtype)


def blankable(column: pd.Series) -> pd.Series:
    """Whole numbers and booleans in their nullable dtype, which keeps every digit."""
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub"
    return column.convert_dtypes() if plain else column


def blanked(column: pd.Series, rows: Flags) -> pd.Series:
    """The column with the marked rows blank."""
    column = blankable(column)
    array = column.array.take(np.where(rows, -1, np.arange(len(rows))), allow_fill=True)
    return pd.Series(array, column.index, column.dtype)


def _require_shape(data: pd.DataFrame, added: int) -> None:
    require_count("nonrespondents", added, 0, MOST_ROWS)
    rows, columns = len(data) + added, data.shape[1]
    wide = columns > MOST_TABLE_COLUMNS
    if data.empty or wide or rows > MOST_ROWS or rows * columns > MOST_TABLE_CELLS:
        raise DataError(
            f"The table has {rows:,} rows and {columns:,} columns. It needs at least one of each, "
            f"and the limits are {MOST_ROWS:,} rows, {MOST_TABLE_COLUMNS:,} columns and "
            f"{MOST_TABLE_CELLS:,} cells. Split a large table, or pass fewer columns."
        )
    if data.columns.has_duplicates:
        twice = data.columns[data.columns.duplicated()][0]
        raise DataError(f"Two columns are both called {twice!r}. Rename or drop one of them.")
    if data.columns.to_flat_index().hasnans:
        raise DataError("A column has no name. Name it or drop it.")


def _blank_out(table: pd.DataFrame, name: Hashable, codes: tuple[Hashable, ...]) -> None:
    """Nullable floats can hold NaN beside their own blank, and it is a gap all the same."""
    column = table[name]
    if column.dtype.kind in "iuf":  # a code read as text, or in single precision, still matches
        numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").to_numpy(float)
        values = as_numbers(column)
        coded = np.isin(values, [*numbers, *_in_precision(numbers, column)]) | np.isnan(values)
    else:
        coded = column.astype(object).isin(codes).to_numpy()
    if (coded & column.notna().to_numpy()).any():
        table[name] = blanked(column, coded)


def _in_precision(numbers: np.ndarray, column: pd.Series) -> np.ndarray:
    single = column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) == 4
    return numbers[np.abs(numbers) < 1e38].astype(np.float32) if single else numbers


def _like_observed(values: np.ndarray, column: pd.Series) -> np.ndarray:
    """Floats as the whole numbers or decimals that the column holds."""
    if column.dtype.kind == "f":
        return values
    held = pd.api.types.infer_dtype(column)
    if held == "decimal":
        places = getattr(getattr(column.dtype, "pyarrow_dtype", None), "scale", "")
        texts = [f"{v:.{places}f}" if places != "" else f"{v:.15g}" for v in values.tolist()]
        return np.array([None if text == "nan" else Decimal(text) for text in texts], object)
    if held in ("integer", "integer-na") and column.dtype == object:
        return np.array([int(v) if v.is_integer() else v for v in values.tolist()], object)
    return np.rint(values) if column.dtype.kind in "iu" else values


def _lacks_assignment(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) or str(dtype).startswith("dictionary")


def _added_index(index: pd.Index, added: int) -> pd.Index:
    if pd.api.types.is_integer_dtype(index):
        first = int(index.max()) + 1
        return pd.RangeIndex(first, first + added, name=index.name)
    labels = [f"nonrespondent {number}" for number in range(1, added + 1)]
    if isinstance(index, pd.MultiIndex):
        return pd.MultiIndex.from_arrays([labels] * index.nlevels, names=index.names)
    return pd.Index(labels, name=index.name)
