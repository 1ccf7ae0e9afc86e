"""Reading rules and conditions. They are parsed and interpreted, never run as code."""

import ast
import keyword
import operator
import re
from collections.abc import Hashable, Iterable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.errors import RuleError, require_columns
from mnarimpute.numeric import OPERATORS, as_numbers, holds_numbers

LONGEST, DEEPEST = 2_000, 250  # characters, and operations within one another
_TOKENS = re.compile(r"""`([^`]*)`|('[^']*'|"[^"]*")|(?<![<>=!])(=)(?!=)|([&|≤≥−])""")
_SPELLINGS = {"=": "==", "&": " and ", "|": " or ", "≤": "<=", "≥": ">=", "−": "-"}


def quoted(name: Hashable) -> str:
    """A column's name as a rule or condition writes it."""
    plain = all(w.isidentifier() and not keyword.iskeyword(w) for w in str(name).split("."))
    return str(name) if plain else f"`{name}`"


class Expression:
    """A parsed text whose names are columns. Odd names go in backticks; `=` means `==`."""

    def __init__(self, text: str, available: Iterable[Hashable]) -> None:
        if not isinstance(text, str) or len(text) > LONGEST:
            raise RuleError(f"A rule or condition is text of up to {LONGEST:,} characters.")
        self.text = text
        self._quoted: dict[str, str] = {}
        self._available = {str(name): name for name in available}
        self.columns: list[Hashable] = []
        if "\0" in text or "#" in _TOKENS.sub("", text):
            raise self.refusal("it is not a well-formed expression")
        try:
            parsed = ast.parse(_TOKENS.sub(self._respell, text).strip(), mode="eval")
            self.tree = self._resolve(parsed.body)
        except (SyntaxError, RecursionError, MemoryError, UnicodeError):
            raise self.refusal("it is not a well-formed expression") from None

    def refusal(self, reason: str) -> RuleError:
        return RuleError(
            f"Cannot use {self.text!r}: {reason}. Rules look like 'total = a + b' or "
            "'0.1 <= wages / staff <= 90', and conditions like \"region == 'N' and size > 10\". "
            "Put odd column names in `backticks`."
        )

    def column(self, node: ast.Name) -> Hashable:
        return self._available[node.id]

    def _respell(self, match: re.Match[str]) -> str:
        if match[1] is not None:
            stand_in = f"_quoted_{len(self._quoted)}"
            self._quoted[stand_in] = match[1]
            return stand_in
        return match[2] or _SPELLINGS[match[0]]

    def _resolve(self, node: Any, depth: int = 0) -> Any:
        """Replace each name, dotted or quoted, with the column's own."""
        if depth > DEEPEST:
            raise self.refusal(f"it has over {DEEPEST} operations in a row")
        if isinstance(node, ast.Call):
            raise self.refusal("functions are not allowed")
        if isinstance(node, ast.Name | ast.Attribute):
            name = self._quoted.get(ast.unparse(node), ast.unparse(node))
            require_columns([name], self._available, repr(self.text))
            if self._available[name] not in self.columns:
                self.columns.append(self._available[name])
            return ast.Name(name)
        for field, child in ast.iter_fields(node):
            if isinstance(child, list):
                setattr(node, field, [self._resolve(entry, depth + 1) for entry in child])
            elif isinstance(child, ast.expr):
                setattr(node, field, self._resolve(child, depth + 1))
        return node


class Condition(Expression):
    """A yes/no question about each row, such as ``region in ['N', 'S'] and staff > 10``.

    A comparison with a blank is undecided, and so is the whole unless the rest settles it.
    """

    def holds(self, table: pd.DataFrame) -> Flags:
        """Where it is known to be true."""
        return self._answers(table).to_numpy(bool, na_value=False)

    def fails(self, table: pd.DataFrame) -> Flags:
        """Where it is known to be false."""
        return ~self._answers(table).to_numpy(bool, na_value=True)

    def known(self, table: pd.DataFrame) -> Flags:
        """Where it is decided."""
        return self._answers(table).notna().to_numpy()

    def _answers(self, table: pd.DataFrame) -> pd.Series:
        try:
            with np.errstate(all="ignore"):
                return self._truth(self._evaluate(self.tree, table))
        except RuleError:
            raise
        except (TypeError, ValueError, ArithmeticError, NotImplementedError):
            raise self.refusal("it compares things that do not compare") from None

    def _truth(self, result: Any) -> pd.Series:
        if not isinstance(result, pd.Series):
            raise self.refusal("it names no column")
        if result.dtype.kind != "b" and not result.dropna().isin([True, False]).all():
            raise self.refusal("it is not true or false in each row")
        return result.astype("boolean")

    def _evaluate(self, node: ast.expr, table: pd.DataFrame) -> Any:
        match node:
            case ast.Name():
                return _comparable(table[self.column(node)])
            case ast.Constant(value=str() | int() | float() as value):
                return value
            case ast.List(elts=entries) | ast.Tuple(elts=entries):
                return [self._evaluate(entry, table) for entry in entries]
            case ast.UnaryOp(op=ast.USub()):
                return -self._evaluate(node.operand, table)
            case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return ~self._truth(self._evaluate(node.operand, table))
            case ast.BoolOp():
                join = operator.and_ if isinstance(node.op, ast.And) else operator.or_
                return reduce(join, (self._truth(self._evaluate(v, table)) for v in node.values))
            case ast.BinOp() if type(node.op) in OPERATORS:
                left, right = (_floats(self._evaluate(s, table)) for s in (node.left, node.right))
                return OPERATORS[type(node.op)](left, right)
            case ast.Compare() if not any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
                sides = [self._evaluate(side, table) for side in (node.left, *node.comparators)]
                return reduce(operator.and_, map(self._compare, node.ops, sides, sides[1:]))
        raise self.refusal("only comparisons, arithmetic, `in`, `and`, `or` and `not` are allowed")

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> pd.Series:
        columns = [side for side in (left, right) if isinstance(side, pd.Series)]
        if not columns or isinstance(right, list) != isinstance(op, ast.In | ast.NotIn):
            raise self.refusal("a comparison needs a column, and `in` needs a list")
        constants = right if isinstance(right, list) else [left, right]
        if columns[0].dtype.kind == "f" and any(isinstance(c, str) for c in constants):
            raise self.refusal("it compares numbers with text")
        if isinstance(right, list):
            result = left.isin(right) ^ isinstance(op, ast.NotIn)
        else:
            result = OPERATORS[type(op)](left, right)
        blank = np.any([column.isna() for column in columns], axis=0)
        return self._truth(result).mask(blank)


def _comparable(column: pd.Series) -> pd.Series:
    """Plain floats or objects, so that every dtype compares alike. Dates and orders are kept."""
    if holds_numbers(column):
        return pd.Series(as_numbers(column))
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.reset_index(drop=True)
    return pd.Series(column.to_numpy(object, na_value=np.nan), dtype=object)


def _floats(operand: Any) -> Any:
    return operand.astype(float) if isinstance(operand, pd.Series) else np.float64(float(operand))
