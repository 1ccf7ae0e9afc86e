"""Expressions that are linear in their columns, or a ratio of two that are."""

import ast
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from mnarimpute.errors import SettingError
from mnarimpute.expressions.expression import Expression
from mnarimpute.expressions.parsing import parse
from mnarimpute.phrases import listing

ONE = object()  # the key of a linear form's constant term
LinearForm = dict[Hashable, float]


def fraction(expression: Expression, node: ast.expr) -> tuple[LinearForm, LinearForm]:
    """A part of an expression as a numerator and a denominator."""
    match node:
        case ast.Name():
            return {expression.column(node): 1.0}, {ONE: 1.0}
        case ast.UnaryOp(ast.USub() | ast.UAdd() as op, inner):
            a, b = fraction(expression, inner)
            return add({}, a, -1.0 if isinstance(op, ast.USub) else 1.0), b
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
            (a, b), (c, d) = fraction(expression, left), fraction(expression, right)
            if isinstance(op, ast.Div):
                if set(c) == {ONE} and not c[ONE]:
                    raise expression.refusal("it divides by zero")
                c, d = (add({}, d, 1 / c[ONE]), {ONE: 1.0}) if set(c) == {ONE} else (d, c)
            if isinstance(op, ast.Mult | ast.Div):
                return multiply(expression, a, c), multiply(expression, b, d)
            sign = 1.0 if isinstance(op, ast.Add) else -1.0
            numerator = add(multiply(expression, a, d), multiply(expression, c, b), sign)
            return numerator, multiply(expression, b, d)
    # Any other part, such as 10^6, must have a value without a table.
    with suppress(KeyError, ValueError, ArithmeticError), np.errstate(all="ignore"):
        if abs(value := float(expression.interpret(node)({}))) < 1e300:
            return {ONE: value}, {ONE: 1.0}
    raise expression.refusal("it may only join columns and finite numbers with + − * /")


def add(first: LinearForm, second: LinearForm, factor: float) -> LinearForm:
    """first + factor × second."""
    return {key: first.get(key, 0.0) + factor * second.get(key, 0.0) for key in first | second}


def multiply(expression: Expression, first: LinearForm, second: LinearForm) -> LinearForm:
    if set(second) == {ONE}:
        first, second = second, first
    if set(first) != {ONE}:
        raise expression.refusal("it multiplies columns, and only linear and ratio edits are kept")
    return add({}, second, first[ONE])


class Hypothesis(Expression):
    """Linear constraints on the terms of a pooled table, such as "x1 = 2 * x2, x3".

    Terms hold brackets, commas and equals signs, so they are found by their whole text.
    """

    def __init__(self, text: str, labels: Sequence[str]) -> None:
        self._labels, self._named = labels, [label for label in labels if label in text]
        super().__init__(text, self._named)

    def constraints(self) -> Iterator[LinearForm]:
        """The forms that are zero under the hypothesis. A part without `=` is itself one."""
        for part in self._parts:
            differences = [part]
            if isinstance(part, ast.Compare) and all(isinstance(op, ast.Eq) for op in part.ops):
                sides = pairwise([part.left, *part.comparators])
                differences = [ast.BinOp(left, ast.Sub(), right) for left, right in sides]
            for form, denominator in (fraction(self, node) for node in differences):
                if set(denominator) != {ONE} or not all(map(math.isfinite, form.values())):
                    raise self.refusal("it divides by a term, or overflows")
                if not any(value for label, value in form.items() if label is not ONE):
                    raise self.refusal("no term is left in it")
                yield form

    def refusal(self, reason: str) -> SettingError:
        return SettingError(
            f"{self.text!r:.300} is neither a term nor a linear constraint on terms, such as "
            f"'x1 = 2 * x2': {reason}. The terms are {listing(self._labels, 20)}."
        )

    def _read(self) -> ast.expr:
        tree = parse(self.text, self._named)
        self._parts = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        # Checked as one chain, which however long is no deeper than its parts.
        return ast.Compare(ast.Constant(0), [ast.Eq() for _ in self._parts], self._parts)

    def _unknown(self, name: str, known: Iterable[str]) -> None:
        raise self.refusal(f"there is no term {name!r}")
