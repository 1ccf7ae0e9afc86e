"""Expressions that are linear in their columns, or a ratio of two that are."""

import ast
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from mnarimpute.expressions.expression import Expression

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
