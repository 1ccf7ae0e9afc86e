"""What an estimand reads: a column, an expression in columns, or bands cut from one."""

import ast
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.errors import DataError, SettingError, require_columns
from mnarimpute.expressions.expression import Expression
from mnarimpute.expressions.parsing import parse
from mnarimpute.phrases import level_label, suggestion


class Measure(Expression):
    """An expression that stands where a column's name could.

    >>> list(Measure("cut(age, [20, 65])", ["age"]).series({"age": np.array([7, 20, 65.0])}))
    ['under 20', '20 to <65', '65+']
    """

    edges: tuple[float, ...] = ()

    def refusal(self, reason: str) -> SettingError:
        return SettingError(
            f"Cannot use {self.text!r:.300}: {reason}. Give a column, or an expression such as "
            "'bmi >= 30' or 'cut(age, [20, 40, 60])'. Put odd column names in `backticks`."
        )

    def failure(self, reason: str) -> DataError:
        return DataError(f"{self.text!r:.300} cannot be computed: {reason}.")

    @property
    def heading(self) -> str:
        """What a table calls it. Bands are named after what was cut."""
        return ast.unparse(self.tree).strip("`") if self.edges else self.text

    def series(self, table: pd.DataFrame | Mapping[Hashable, Any]) -> pd.Series:
        """Its value in each row: a number, true or false, or a band."""
        values = self.evaluate(table)
        if self.edges:
            codes = np.where(np.isnan(values), -1, np.searchsorted(self.edges, values, "right"))
            ends = list(map(level_label, self.edges))
            bands = [
                f"under {ends[0]}",
                *(f"{a} to <{b}" for a, b in pairwise(ends)),
                f"{ends[-1]}+",
            ]
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(bands), ordered=True))
        if self.is_logical(lambda name: False):
            return pd.Series(pd.arrays.BooleanArray(values == 1, np.isnan(values)))
        return pd.Series(values)

    def _read(self) -> ast.expr:
        match tree := parse(self.text):
            case ast.Call(ast.Name("cut"), [inner, edges], []):
                self.edges = self._edges(self._setting(edges))
                return inner
        if any(isinstance(n, ast.Call) and ast.unparse(n.func) == "cut" for n in ast.walk(tree)):
            raise self.refusal("cut takes a number and a list of edges, and stands alone")
        return tree

    def _edges(self, given: Any) -> tuple[float, ...]:
        edges = given if isinstance(given, list | tuple) else [given]
        numeric = edges and all(isinstance(edge, int | float) for edge in edges)
        if not numeric or any(a >= b for a, b in pairwise(edges)):
            raise self.refusal("the edges of cut must be numbers in rising order")
        return tuple(map(float, edges))


def measure_of(variable: Hashable, available: Iterable[Hashable], role: str) -> Measure | None:
    """None if the variable is a column. A text that is no expression is an unknown column."""
    known = tuple(available)
    if variable in known:
        return None
    if not isinstance(variable, str) or variable.isidentifier():
        require_columns([variable], known, role)
    try:
        return _measure(variable, known)
    except SettingError as error:
        raise DataError(
            f"There is no column {variable!r:.300} for {role}. {suggestion(variable, known)} "
            f"Nor is it an expression. {error}"
        ) from None


def columns_of(variable: Hashable, available: Iterable[Hashable], role: str) -> list[Hashable]:
    """The columns that a column's name or an expression reads."""
    measure = measure_of(variable, available, role)
    return [variable] if measure is None else measure.columns


_measure = lru_cache(maxsize=256)(Measure)
