"""The part of a table that a change in some columns can reach."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.implied import Implied
from mnarimpute.constraints.known import KnownRanges


@dataclass(frozen=True, eq=False)
class LinkedColumns:
    """Some columns, with all that rules, formulas and skips tie to them.

    Work on these alone costs the same however many other columns the table has.
    """

    constraints: Constraints  # of the same rows, and of these columns
    columns: Ints  # their places in the whole table's `values`
    places: Ints  # of their gaps among the whole table's `cells`

    @classmethod
    def of(cls, whole: Constraints, names: Iterable[Hashable]) -> Self:
        table, linked = whole.table, _closure(set(names), list(_ties(whole)))
        columns = np.flatnonzero([name in linked for name in table.names])
        kept = np.array([not linked.isdisjoint(rule.terms) for rule in whole.rules], bool)
        rules = tuple(rule for rule, own in zip(whole.rules, kept, strict=True) if own)
        part, implied = Constraints(table.only(columns), rules), whole.implied
        limits = implied.lower[:, columns], implied.upper[:, columns]
        vars(part).update(
            ranges=KnownRanges._make(own[:, columns] for own in whole.ranges),
            implied=Implied._make([*limits, *(own[:, kept] for own in implied[2:])]),
            free=whole.free[:, columns],
            given=whole.given[:, columns],
        )
        spans = (table.spans.get(name, slice(0, 0)) for name in part.table.names)
        return cls(part, columns, np.concatenate([np.arange(s.start, s.stop) for s in spans]))

    def values(self, cells: Floats) -> Floats:
        """The columns' `values` in one imputation of the whole table."""
        return self.constraints.values(cells[self.places])

    def store(self, values: Floats, cells: Floats) -> None:
        cells[self.places] = values.T[self.constraints.table.gaps.T]


def _ties(constraints: Constraints) -> Iterator[Collection[Hashable]]:
    """The sets of columns that must be read together."""
    table, clauses = constraints.table, dict[int, set[Hashable]]()
    for rule in constraints.rules:
        if rule.clause >= 0:
            clauses.setdefault(rule.clause, set()).update(rule.terms)
        yield clauses.get(rule.clause, rule.terms)
    for name, own in table.codebook.derived.items():
        yield name, *own.inputs
    for name, condition in table.conditions.items():
        yield *condition.columns, *[name] * (name in table.codebook.derived)


def _closure(names: set[Hashable], ties: list[Collection[Hashable]]) -> set[Hashable]:
    grown = names.union(*(tie for tie in ties if not names.isdisjoint(tie)))
    return names if grown == names else _closure(grown, ties)
