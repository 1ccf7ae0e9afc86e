"""Columns as numbers."""

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats

MOST_DECIMALS = 4
_NUMBERS = {"integer", "integer-na", "floating", "mixed-integer-float", "decimal"}


def holds_numbers(column: pd.Series) -> bool:
    """Whether the values are numbers, also when the dtype is object. Booleans are not."""
    return column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) in _NUMBERS


def converts_to_numbers(column: pd.Series) -> bool:
    """Whether `as_numbers` can read the column: it holds numbers, booleans or nothing."""
    return holds_numbers(column) or pd.api.types.infer_dtype(column) in ("boolean", "empty")


def as_numbers(column: pd.Series) -> Floats:
    """The values as floats, with NaN for blanks. They may be a view, so do not write to them."""
    if column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) == 4:
        return _as_typed(column.to_numpy(dtype=np.float32, na_value=np.nan))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return column.to_numpy(dtype=float)
    if column.dtype.kind == "O":
        column = column.astype(object).where(column.notna(), np.nan)
    return column.to_numpy(dtype=float, na_value=np.nan)


def decimals_of(values: Floats) -> int | None:
    """The decimals to which values are rounded, or None if they are not."""
    for decimals in range(MOST_DECIMALS + 1):
        if np.array_equal(np.round(values[:50], decimals), values[:50]) and np.array_equal(
            np.round(values, decimals), values
        ):
            return decimals
    return None


def _as_typed(singles: np.ndarray) -> Floats:
    """Single precision as the rounded numbers that it stands for: 99.9, and not 99.90000153."""
    values = singles.astype(float)
    for decimals in range(5):
        parts = ((np.round(values[:end], decimals), singles[:end]) for end in (100, None))
        if all(np.array_equal(own.astype(np.float32), given, True) for own, given in parts):
            return np.round(values, decimals)
    return values
