"""Columns as numbers."""

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats

_NUMBERS = {"integer", "integer-na", "floating", "mixed-integer-float", "decimal"}


def holds_numbers(column: pd.Series) -> bool:
    """Whether the values are numbers, also when the dtype is object. Booleans are not."""
    return column.dtype.kind in "iuf" or pd.api.types.infer_dtype(column) in _NUMBERS


def converts_to_numbers(column: pd.Series) -> bool:
    """Whether `as_numbers` can read the column: it holds numbers, booleans or nothing."""
    return holds_numbers(column) or pd.api.types.infer_dtype(column) in ("boolean", "empty")


def as_numbers(column: pd.Series) -> Floats:
    """The values as floats, with NaN for blanks. They may be a view, so do not write to them."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return column.to_numpy(dtype=float)
    if column.dtype.kind == "O":
        column = column.astype(object).where(column.notna(), np.nan)
    return column.to_numpy(dtype=float, na_value=np.nan)
