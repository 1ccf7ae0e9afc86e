"""Conditional edits, written as clauses: sets of linear rules of which at least one must hold.

A category enters by the place of its level, so a set of levels is some ranges of places.
"""

import ast
import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pandas as pd

from mnarimpute.constraints.rules import MOST_RULES, Rule, comparison, require_numbers
from mnarimpute.errors import RuleError
from mnarimpute.expressions import Condition
from mnarimpute.expressions.operations import numbers, truth
from mnarimpute.expressions.parsing import BACKTICKED, TEXT, parse
from mnarimpute.phrases import suggestion
from mnarimpute.table.codebook.derivation import Variables

Clauses = list[list[Rule]]
_OPPOSITE = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Eq: ast.NotEq, ast.In: ast.NotIn}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}


class Edit(Condition):
    """A condition that every row must keep, which may be written "if … then …"."""

    @property
    def quantities(self) -> list[Hashable]:
        """The columns whose size it reads, and not merely whether they have some value."""
        sized = (n for n in ast.walk(self.tree) if isinstance(n, ast.Compare) and not _matches(n))
        return [self.column(name) for node in sized for name in _names(node)]

    def _read(self) -> ast.expr:
        if not (start := re.match(r"\s*if\b", self.text)):
            return parse(self.text)
        tokens = re.finditer(rf"{BACKTICKED}|{TEXT}|(?<![\w.])then(?![\w.])", self.text)
        if not (then := next((token for token in tokens if token[0] == "then"), None)):
            raise self.refusal("`if` needs a `then`, as in 'if staff > 0 then wages >= 200'")
        premise = parse(self.text[start.end() : then.start()])
        return ast.BinOp(
            ast.UnaryOp(ast.Not(), premise), ast.BitOr(), parse(self.text[then.end() :])
        )


def is_conditional(edit: Edit) -> bool:
    """Whether it is more than a chain of linear comparisons."""
    if not isinstance(edit.tree, ast.Compare):
        return isinstance(
            getattr(edit.tree, "op", None), ast.BitAnd | ast.BitOr | ast.Not | ast.Invert
        )
    worded = any(isinstance(getattr(node, "value", None), str) for node in ast.walk(edit.tree))
    return worded or any(isinstance(op, ast.NotEq | ast.In | ast.NotIn) for op in edit.tree.ops)


def clause_rules(edits: list[Edit], variables: Variables, data: pd.DataFrame) -> list[Rule]:
    """The rules of all the clauses, each with its clause's number."""
    clauses: Clauses = []
    for edit in edits:
        for name, level in edit.compared_levels():
            if (labels := variables[name].labels) is not None and level not in labels:
                raise edit.refusal(
                    f"{name!r} has no level {level!r}. {suggestion(level, labels)[:-1]}"
                )
        clauses += _clauses(edit, edit.tree, True, variables)
    rules = [replace(r, clause=k, total=None) for k, own in enumerate(clauses) for r in own]
    if len(rules) > 4 * MOST_RULES:
        raise RuleError(f"The conditional edits come to over {4 * MOST_RULES:,} comparisons.")
    for rule in (r for r in rules if all(variables[name].labels is None for name in r.terms)):
        require_numbers(rule, data)
    return rules


def _clauses(edit: Edit, node: ast.expr, wanted: bool, variables: Variables) -> Clauses:
    """The conjunctive normal form of a part, or of its negation unless it is `wanted`."""
    names = list({edit.column(own): None for own in _names(node)})
    if len(names) == 1 and variables[names[0]].labels is not None:
        return _levels(edit, node, wanted, names[0], variables)
    match node:
        case ast.UnaryOp(ast.Not() | ast.Invert(), inner):
            return _clauses(edit, inner, not wanted, variables)
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
            parts = [_clauses(edit, own, wanted, variables) for own in (left, right)]
            return _joined(edit, parts, every=isinstance(op, ast.BitAnd) == wanted)
        case ast.Name():
            return _compared(edit, ast.NotEq if wanted else ast.Eq, node, ast.Constant(0))
        case ast.Compare(left, ops, others) if all(variables[n].labels is None for n in names):
            kinds = (type(op) if wanted else _OPPOSITE[type(op)] for op in ops)
            pairs = zip(kinds, pairwise([left, *others]), strict=True)
            return _joined(edit, [_compared(edit, op, *pair) for op, pair in pairs], every=wanted)
    raise edit.refusal("each part must compare numbers, or one category with its levels")


def _matches(node: ast.Compare) -> bool:
    matching = all(isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn) for op in node.ops)
    return matching and len(list(_names(node))) == 1


def _names(node: ast.expr) -> Iterator[ast.Name]:
    called = {id(own.func) for own in ast.walk(node) if isinstance(own, ast.Call)}
    return (own for own in ast.walk(node) if isinstance(own, ast.Name) and id(own) not in called)


def _compared(edit: Edit, op: type[ast.cmpop], left: ast.expr, right: ast.expr) -> Clauses:
    if op in (ast.In, ast.NotIn):
        each = ast.Eq if op is ast.In else ast.NotEq
        parts = [_compared(edit, each, left, member) for member in getattr(right, "elts", [])]
        return _joined(edit, parts, every=op is ast.NotIn)
    if any(isinstance(getattr(side, "value", None), str) for side in (left, right)):
        raise edit.refusal("it compares numbers with text")
    if op is ast.NotEq:
        return [[comparison(edit, own(), left, right) for own in (ast.Lt, ast.Gt)]]
    if len((rule := comparison(edit, op(), left, right)).terms) == 1 and op is ast.Eq:
        # One value has a probability of its own, so it is drawn, and not balanced like a sum.
        return [[comparison(edit, own(), left, right)] for own in (ast.LtE, ast.GtE)]
    return [[rule]]


def _levels(
    edit: Edit, node: ast.expr, wanted: bool, name: Hashable, variables: Variables
) -> Clauses:
    """A clause for each run of levels that is ruled out: the place is before it, or after it."""
    variable = variables[name]
    column = pd.Series(variable.values(variable.support.atoms), name=name)
    try:
        allowed = truth(numbers(edit.interpret(node)({name: column}))) == wanted
    except (TypeError, ValueError) as error:
        raise edit.refusal(str(error)) from None
    runs = np.flatnonzero(np.diff(~allowed, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [
        [Rule(edit.text, {name: 1.0}, 1.0 - start, "<=")] * (start > 0 or stop == len(allowed))
        + [Rule(edit.text, {name: -1.0}, float(stop), "<=")] * (stop < len(allowed))
        for start, stop in runs
    ]


def _joined(edit: Edit, parts: list[Clauses], *, every: bool) -> Clauses:
    if every:
        return [clause for part in parts for clause in part]
    if np.prod([float(len(part)) for part in parts]) > MOST_RULES:
        raise edit.refusal("it has too many alternatives. Split it into several rules")
    return [[rule for clause in chosen for rule in clause] for chosen in product(*parts)]
