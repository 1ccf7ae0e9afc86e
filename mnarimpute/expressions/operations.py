"""What the operators and functions do. Numbers are floats, true is 1, and a blank is NaN.

Text, categories and dates stay in a Series. What cannot be computed is a `ValueError`.
"""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import require_count
from mnarimpute.numeric import as_numbers, holds_numbers

Function = Callable[..., Any]


def operand(column: pd.Series | Floats) -> pd.Series | Floats:
    """Plain floats or objects, so that every dtype compares alike. Dates and orders are kept."""
    if not isinstance(column, pd.Series):
        return column
    if holds_numbers(column):
        return as_numbers(column)
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.reset_index(drop=True)
    return pd.Series(column.to_numpy(object, na_value=np.nan), dtype=object, name=column.name)


def numbers(value: Any) -> Any:
    """Constants become floats, so that 9**9**9 overflows at once. Complex ones carry a slope."""
    if not isinstance(value, pd.Series):
        return value if np.iscomplexobj(value) else np.asarray(value, float)[()]
    try:
        return value.astype(float).to_numpy()
    except (TypeError, ValueError):
        raise ValueError(f"column {value.name!r} is not numeric") from None


def truth(values: Floats) -> Floats:
    """Refuse other numbers than 0 and 1: `x = 2 or 1` and a yes/no coded 1/2 would mislead."""
    if not np.ndim(values) or not ((values == 0) | (values == 1) | np.isnan(values)).all():
        raise ValueError("it is not true or false in each row")
    return values


def both(left: Floats, right: Floats) -> Floats:
    return np.where((truth(left) == 0) | (truth(right) == 0), 0, left * right)


def either(left: Floats, right: Floats) -> Floats:
    return np.where((truth(left) == 1) | (truth(right) == 1), 1, left + right)


def compare(op: ast.cmpop, left: Any, right: Any) -> Floats:
    """1 where the comparison holds, 0 where it fails, and NaN where a side is blank."""
    sides = [left, *right] if isinstance(right, list) else [left, right]
    if isinstance(left, list) or (isinstance(right, list) and any(map(np.ndim, right))):
        raise ValueError("a list holds only numbers and text, and ends a comparison")
    if {np.ndarray, str} <= set(map(type, sides)):
        raise ValueError("it compares numbers with text")
    try:
        result = COMPARISONS[type(op)](left, right)
    except (TypeError, ValueError, NotImplementedError):
        raise ValueError("it compares things that do not compare") from None
    blank = pd.isna(left) | (not isinstance(right, list) and pd.isna(right))
    return np.where(blank, np.nan, numbers(result))


def _center(x: Floats) -> Floats:
    return np.asarray(x - x.mean(axis=-1, keepdims=True))


def _scale(x: Floats) -> Floats:
    return np.asarray(_center(x) / x.std(axis=-1, ddof=1, keepdims=True))


def _poly(x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    from formulaic.transforms import poly

    require_count("The degree of poly()", degree, 1, 20)
    return np.asarray(poly(x, degree=degree, raw=raw)).T


def _bs(x: Floats, df: int | None = None, knots: list[float] | None = None, degree: int = 3) -> Any:
    from formulaic.transforms import basis_spline

    require_count("The degree of bs()", degree, 1, 20)
    if df is not None:
        require_count("The df of bs()", df, degree, 100)
    return np.array(list(basis_spline(x, df=df, knots=knots, degree=degree).values()))


OPERATORS: dict[type, Function] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.BitAnd: both,
    ast.BitOr: either,
    ast.Not: lambda values: 1 - truth(values),
    ast.Invert: lambda values: 1 - truth(values),
}
COMPARISONS: dict[type, Function] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda left, right: pd.Series(left).isin(right),
    ast.NotIn: lambda left, right: ~pd.Series(left).isin(right),
}
FUNCTIONS: dict[str, Function] = {"I": operator.pos} | {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
}
# A row's value depends on the other rows, and only a formula is sure to be given them all.
SHAPES: dict[str, Function] = {"center": _center, "scale": _scale, "poly": _poly, "bs": _bs}
