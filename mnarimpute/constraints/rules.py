"""Reading linear and ratio edits."""

import ast
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import pandas as pd

from mnarimpute.errors import RuleError
from mnarimpute.expressions import Expression
from mnarimpute.expressions.linear import ONE, add, fraction, multiply
from mnarimpute.numeric import as_numbers, holds_numbers

MOST_RULES = 500
_RELATIONS = {ast.Eq: "=", ast.LtE: "<=", ast.Lt: "<", ast.GtE: "<=", ast.Gt: "<"}


@dataclass(frozen=True)
class Rule:
    """Σ coefficient · column + constant, which is "=", "<=" or "<" zero."""

    text: str
    terms: Mapping[Hashable, float]
    constant: float
    relation: str
    total: Hashable | None = None  # the column that an identity defines
    slack: float = 0.0  # how far observed rows miss it by rounding
    found: bool = False  # in the data, rather than stated
    denominator: tuple[Hashable, ...] = ()  # of a ratio edit, which must not be negative
    smallest: Mapping[Hashable, float] = field(default_factory=dict)  # each term's, zeros aside
    clause: int = -1  # of the rules with one such number, at least one must hold


def read_rules(texts: Iterable[str], data: pd.DataFrame) -> list[Rule]:
    """The linear rules in some texts."""
    rules = [rule for text in texts for rule in parse_rule(text, data.columns)]
    if len(rules) > MOST_RULES:
        raise RuleError(f"There are {len(rules):,} rules; the limit is {MOST_RULES:,}.")
    return rules


def parse_rule(text: str, available: Iterable[Hashable]) -> list[Rule]:
    """One rule for each comparison in the text. A ratio is multiplied out.

    >>> [dict(rule.terms) for rule in parse_rule("2 <= a / b <= 5", ["a", "b"])]
    [{'b': 2.0, 'a': -1.0}, {'a': 1.0, 'b': -5.0}]
    """
    expression = Expression(text, available)
    tree = expression.tree
    if not isinstance(tree, ast.Compare) or not all(type(op) in _RELATIONS for op in tree.ops):
        raise expression.refusal("a rule compares columns with =, <=, <, >= or >")
    sides = pairwise([tree.left, *tree.comparators])
    return [comparison(expression, op, *pair) for op, pair in zip(tree.ops, sides, strict=True)]


def require_numbers(rule: Rule, data: pd.DataFrame) -> None:
    for name in rule.terms:
        if not holds_numbers(data[name]) or not data[name].count():
            raise RuleError(f"Rule {rule.text!r} needs numbers, and {name!r} holds none.")
        if name in rule.denominator and (as_numbers(data[name]) < 0).any():
            raise RuleError(
                f"Rule {rule.text!r} divides by {name!r}, which has negative values. "
                "Multiply the ratio out, so that its direction is clear."
            )


def comparison(expression: Expression, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Rule:
    if isinstance(op, ast.GtE | ast.Gt):
        left, right = right, left
    (a, b), (c, d) = fraction(expression, left), fraction(expression, right)
    form = add(multiply(expression, a, d), multiply(expression, c, b), -1.0)
    constant = form.pop(ONE, 0.0)
    terms = {name: value for name, value in form.items() if value}
    if not terms:
        raise expression.refusal("its columns cancel out")
    alone = [expression.column(side) for side in (left, right) if isinstance(side, ast.Name)]
    total = alone[0] if alone and isinstance(op, ast.Eq) and alone[0] in terms else None
    if any(min(below.values()) < 0 for below in (b, d)) and not isinstance(op, ast.Eq):
        raise expression.refusal("it divides by a difference, whose sign is not known")
    denominator = tuple(name for name in (*b, *d) if name is not ONE)
    return Rule(
        expression.text, terms, constant, _RELATIONS[type(op)], total, 0, False, denominator
    )
