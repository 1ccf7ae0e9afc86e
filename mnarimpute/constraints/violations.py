"""The rows whose observed cells break a rule, a bound, a range or a formula."""

from collections.abc import Iterator

import numpy as np

from mnarimpute.arrays import Flags
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.identities import within_rounding
from mnarimpute.expressions import quoted

Breaks = Iterator[tuple[str, Flags]]


def violations(constraints: Constraints) -> dict[str, Flags]:
    """For each that is broken, the rows. A row with no solution is under every rule in conflict."""
    found: dict[str, Flags] = {}
    for find in (_rules, _bounds, _ranges, _formulas):
        for text, rows in find(constraints):
            found[text] = found.get(text, False) | (rows & constraints.table.in_scope)
    return {text: rows for text, rows in found.items() if rows.any()}


def conflicts(constraints: Constraints) -> dict[tuple[str, ...], list[int]]:
    """Each set of several rules that cannot hold together in some rows, with their positions."""
    table, impossible = constraints.table, constraints.implied.impossible
    found: dict[tuple[str, ...], list[int]] = {}
    for i in np.flatnonzero(impossible.any(axis=1) & table.in_scope[table.rows]):
        if len(texts := tuple(dict.fromkeys(constraints.edits.texts[impossible[i]]))) > 1:
            found.setdefault(texts, []).append(int(table.rows[i]))
    return found


def _rules(constraints: Constraints) -> Breaks:
    if not constraints.rules:
        return
    table, edits, numbers = constraints.table, constraints.edits, constraints.table.numbers()
    columns = dict(zip(table.names, np.nan_to_num(numbers).T, strict=True))
    steps = {variable.name: variable.support.step for variable in table.variables}
    broken = edits.failing(numbers)
    broken[table.rows] &= ~edits.touching(table.gaps & np.isnan(numbers[table.rows]))
    for r, rule in enumerate(constraints.rules):
        if rule.relation == "=":
            broken[:, r] &= ~within_rounding(rule, columns, steps)
        broken[table.rows, r] |= constraints.implied.impossible[:, r]
        yield rule.text, broken[:, r]


def _bounds(constraints: Constraints) -> Breaks:
    table = constraints.table
    for variable in (variable for variable in table.variables if variable.labels is None):
        values, support = table.column(variable.name), variable.support
        yield support.describe(variable.name), (values < support.lower) | (values > support.upper)


def _ranges(constraints: Constraints) -> Breaks:
    """A limit that most exact values pass, as a detection limit, is meant for the gaps alone."""
    table = constraints.table
    for limit in (limit for limit in table.codebook.limits if limit.column in table.ranges):
        values, ends = table.column(limit.column), limit.values(table.data)
        outside = values > ends if limit.upper else values < ends
        few = outside.sum() < np.sum(np.isfinite(values + ends)) / 2
        broken = outside & (few and limit.source is not None)
        empty = constraints.ranges.unmet[:, table.names.index(limit.column)]
        broken[table.rows] |= empty & np.isfinite(ends[table.rows])
        yield limit.text, broken


def _formulas(constraints: Constraints) -> Breaks:
    table = constraints.table
    for formula in constraints.formulas:
        name, own = formula.name, formula.derivation
        numbers = {n: table.column(n) for n in (name, *own.inputs)}
        broken = own.misses(name, numbers, table.codebook.variables) == 1
        broken[table.rows] |= constraints.ranges.unmet[:, formula.column]
        yield f"{quoted(name)} is derived from {own.text}", broken
