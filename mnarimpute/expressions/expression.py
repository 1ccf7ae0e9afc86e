"""Expressions in the columns of a table: what they may hold, and their value in each row."""

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import MnarImputeError, RuleError, require_columns
from mnarimpute.expressions.operations import (
    COMPARISONS,
    FUNCTIONS,
    OPERATORS,
    SHAPES,
    both,
    compare,
    numbers,
    operand,
    truth,
)
from mnarimpute.expressions.parsing import parse

LONGEST, DEEPEST = 10_000, 250  # characters, and operations within one another
Evaluator = Callable[[Any], Any]  # of a table
_MATCHING = ast.Eq | ast.NotEq | ast.In | ast.NotIn
_LOGICAL = ast.BitAnd | ast.BitOr | ast.Not | ast.Invert


class Expression:
    """A checked text whose names are columns. If `available` is None, any name will do.

    A subclass may have more `functions`, read a larger form in `_read`, and word its own errors.

    >>> Expression("a^2 * (b = 'x')", "ab").evaluate(pd.DataFrame({"a": [3, 4], "b": ["x", None]}))
    array([ 9., nan])
    """

    functions: ClassVar = FUNCTIONS

    def __init__(self, text: str, available: Iterable[Hashable] | None) -> None:
        self.text = text
        if not isinstance(text, str) or len(text) > LONGEST:
            raise self.refusal(f"it must be text of up to {LONGEST:,} characters")
        self._available = None if available is None else {str(name): name for name in available}
        self.columns: list[Hashable] = []
        try:
            self.tree = self._read()
            self._evaluator = self.interpret(self.tree)
        except (SyntaxError, UnicodeError):
            raise self.refusal("it is not a well-formed expression") from None
        except (RecursionError, MemoryError):
            raise self.refusal(f"it has over {DEEPEST} operations in a row") from None
        if not self.columns:
            raise self.refusal("it names no column")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self.columns)

    def refusal(self, reason: str) -> MnarImputeError:
        """The error for a text that cannot be read."""
        return RuleError(
            f"Cannot use {self.text!r:.300}: {reason}. Rules look like 'total = a + b' or "
            "'0.1 <= wages / staff <= 90', and conditions like \"region == 'N' and size > 10\". "
            "Put odd column names in `backticks`."
        )

    def failure(self, reason: str) -> MnarImputeError:
        """The error for a text that does not suit the values of its columns."""
        return self.refusal(reason)

    def column(self, node: ast.Name) -> Hashable:
        name = node.id[1:-1] if node.id.startswith("`") else node.id
        if self._available is None:
            return name
        if name not in self._available:
            self._unknown(name, self._available)
        return self._available[name]

    def evaluate(self, table: pd.DataFrame | Mapping[Hashable, Any]) -> Floats:
        """The value in each row: 1 for true, 0 for false, and NaN where a blank leaves it open."""
        try:
            with np.errstate(all="ignore"):
                return self._value(table)
        except MnarImputeError:
            raise
        except (TypeError, ValueError, ArithmeticError) as error:
            raise self.failure(str(error).rstrip(".")) from None

    def compared_levels(self) -> Iterator[tuple[Hashable, str]]:
        """Each text that a column is tested to equal, or not to."""
        for node in ast.walk(self.tree):
            match node:
                case ast.Compare(ast.Name() as name, [op], [right]) if isinstance(op, _MATCHING):
                    for member in getattr(right, "elts", [right]):
                        if isinstance(level := getattr(member, "value", None), str):
                            yield self.column(name), level

    def is_logical(self, is_boolean: Callable[[Hashable], bool]) -> bool:
        """Whether R would hold it as true or false, given which columns are boolean."""
        match self.tree:
            case ast.Call(ast.Name("I"), [inner]) | inner:
                if isinstance(inner, ast.Name):
                    return is_boolean(self.column(inner))
        return isinstance(inner, ast.Compare) or isinstance(getattr(inner, "op", None), _LOGICAL)

    def interpret(self, node: ast.expr, depth: int = 0) -> Evaluator:
        """A part of the tree as a function of a table. These cases are the whole language."""
        if depth > DEEPEST:
            raise RecursionError
        match node:
            case ast.Name():
                if (name := self.column(node)) not in self.columns:
                    self.columns.append(name)
                return lambda table: operand(table[name])
            case ast.Constant(int() | float() as value):
                return lambda table: value
            case ast.UnaryOp(op, inner):
                only = self.interpret(inner, depth + 1)
                return lambda table: OPERATORS[type(op)](numbers(only(table)))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                a, b = self.interpret(left, depth + 1), self.interpret(right, depth + 1)
                return lambda table: OPERATORS[type(op)](numbers(a(table)), numbers(b(table)))
            case ast.Compare(left, ops, others) if all(type(op) in COMPARISONS for op in ops):
                return self._comparison(ops, [left, *others], depth + 1)
            case ast.Call(ast.Name(called), [first, *others], keywords):
                function = self.functions.get(called.removeprefix("np."))
                if function and (called in SHAPES or not (others or keywords)):
                    only, given = self.interpret(first, depth + 1), [*map(self._setting, others)]
                    named = {str(k.arg): self._setting(k.value) for k in keywords}
                    return lambda table: function(numbers(only(table)), *given, **named)
        raise self.refusal(
            f"{ast.unparse(node):.80} is not allowed. Use columns, numbers, arithmetic, "
            f"comparisons, `in`, `and`, `or`, `not` and the functions {', '.join(self.functions)}"
        )

    def _comparison(self, ops: list[ast.cmpop], nodes: list[ast.expr], depth: int) -> Evaluator:
        def side(op: ast.cmpop | None, node: ast.expr) -> Evaluator:
            if isinstance(op, ast.In | ast.NotIn):
                if not isinstance(node, ast.List | ast.Tuple):
                    raise self.refusal("`in` needs a list")
                members = [side(None, member) for member in node.elts]
                return lambda table: [member(table) for member in members]
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                return lambda table: node.value
            return self.interpret(node, depth)

        def chain(table: Any) -> Any:
            values = [evaluator(table) for evaluator in sides]
            return reduce(both, map(compare, ops, values, values[1:]))

        sides = list(map(side, [None, *ops], nodes))
        return chain

    def _setting(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in ("TRUE", "FALSE"):
            return node.id == "TRUE"
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise self.refusal(
                f"{ast.unparse(node):.80} is not allowed as a setting. Give a number, quoted text "
                "or a list of numbers"
            ) from None

    def _value(self, table: Any) -> Floats:
        return np.asarray(numbers(self._evaluator(table)))

    def _read(self) -> ast.expr:
        return parse(self.text)

    def _unknown(self, name: str, known: Iterable[str]) -> None:
        require_columns([name], known, repr(self.text))


class Condition(Expression):
    """A yes/no question about each row, such as ``region in ['N', 'S'] and staff > 10``.

    A comparison with a blank is undecided, and so is the whole unless the rest settles it.
    """

    def holds(self, table: pd.DataFrame) -> Flags:
        """Where it is known to be true."""
        return np.asarray(self.evaluate(table) == 1)

    def fails(self, table: pd.DataFrame) -> Flags:
        """Where it is known to be false."""
        return np.asarray(self.evaluate(table) == 0)

    def known(self, table: pd.DataFrame) -> Flags:
        """Where it is decided."""
        return ~np.isnan(self.evaluate(table))

    def _value(self, table: Any) -> Floats:
        return truth(super()._value(table))
