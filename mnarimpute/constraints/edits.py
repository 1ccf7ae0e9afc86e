"""Edit rules as a matrix: which rows keep them, and the last step onto an identity."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.rules import Rule
from mnarimpute.table.codebook.support import Support
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import CATEGORICAL_KINDS

PRECISION = 1e-11


class Edits(NamedTuple):
    """Rules and bounds over the columns of a matrix of numbers in the user's units."""

    coefficients: Floats  # (rules, columns)
    constants: Floats  # (rules,)
    identity: Flags  # (rules,)
    strict: Flags  # (rules,)
    totals: Ints  # (rules,) the column that an identity defines, or -1
    slack: Floats  # (rules,)
    supports: Sequence[Support]  # (columns,)
    smallest: Floats  # (columns,) the least size observed, zeros aside
    clause: Ints  # (rules,) the clause in which a rule is one alternative, or -1
    texts: np.ndarray  # (rules,)
    whole: Flags  # (columns,) those that hold only whole numbers
    levelled: Flags  # (columns,) those that hold only their atoms

    @classmethod
    def of(
        cls, rules: Sequence[Rule], variables: Sequence[Variable], integers: Sequence[bool]
    ) -> Self:
        names, supports = [own.name for own in variables], [own.support for own in variables]
        levelled = np.array([own.kind in CATEGORICAL_KINDS for own in variables], bool)
        counted = np.array([own.kind == "count" for own in variables], bool)
        terms = [[rule.terms.get(name, 0.0) for name in names] for rule in rules]
        smallest = {name: size for rule in rules for name, size in rule.smallest.items()}
        return cls(
            coefficients=np.array(terms).reshape(len(rules), len(names)),
            constants=np.array([rule.constant for rule in rules]),
            identity=np.array([rule.relation == "=" for rule in rules], bool),
            strict=np.array([rule.relation == "<" for rule in rules], bool),
            totals=np.array([-1 if r.total is None else names.index(r.total) for r in rules], int),
            slack=np.array([rule.slack for rule in rules]),
            supports=supports,
            smallest=np.array([smallest.get(name, np.inf) for name in names]),
            clause=np.array([rule.clause for rule in rules], int),
            texts=np.array([rule.text for rule in rules], object),
            whole=(levelled | counted | np.array(integers, bool))
            & [own.decimals == 0 for own in supports],
            levelled=levelled,
        )

    @property
    def lower(self) -> Floats:
        return np.array([support.lower for support in self.supports])

    @property
    def upper(self) -> Floats:
        return np.array([support.upper for support in self.supports])

    @property
    def ruled(self) -> Flags:
        """The columns that some rule reads."""
        return np.asarray(self.coefficients.any(axis=0))

    @property
    def balanced(self) -> Flags:
        """The columns that some identity reads."""
        return np.asarray(self.coefficients[self.identity].any(axis=0))

    @property
    def conditional(self) -> Flags:
        """The columns that some conditional edit reads."""
        return np.asarray(self.coefficients[self.clause >= 0].any(axis=0))

    @property
    def is_total(self) -> Flags:
        """The columns that an identity defines."""
        return np.isin(np.arange(len(self.supports)), self.totals)

    def sides(self, values: Floats) -> tuple[Floats, Floats]:
        """Each rule's left side in each row, with blanks as 0, and the float error to allow."""
        values = np.nan_to_num(values)
        error = PRECISION * (np.abs(values) @ np.abs(self.coefficients).T + np.abs(self.constants))
        return values @ self.coefficients.T + self.constants, error

    def touching(self, cells: Flags) -> Flags:
        """Which rules involve a marked cell of each row."""
        return np.asarray(cells[:, self.ruled] @ np.abs(self.coefficients[:, self.ruled]).T > 0)

    def lifted(self, absent: Flags) -> Flags:
        """The rules that cells which do not apply set aside. As parts of an identity they add 0."""
        no_total = absent[:, self.totals] & (self.totals >= 0)
        return np.where(self.identity & (self.clause < 0), no_total, self.touching(absent))

    def broken(self, values: Floats) -> Flags:
        """(rows, rules), with NaN for a cell that does not apply."""
        sides, error = self.sides(values)
        over = np.where(self.strict, sides >= -error, sides > error)
        return np.where(self.identity, np.abs(sides) > error, over) & ~self.lifted(np.isnan(values))

    def in_clause(self, marked: Flags) -> Floats:
        """For each row and rule, how many rules of its clause are marked; itself, if in none."""
        counts, own = marked.astype(float), np.flatnonzero(self.clause >= 0)
        counts[:, own] = counts[:, own] @ (self.clause[own, None] == self.clause[own])
        return counts

    def failing(self, values: Floats) -> Flags:
        """As `broken`, but a rule in a clause only when all its alternatives are broken too."""
        return np.asarray(self.in_clause(~self.broken(values)) == 0)

    def sole(self, possible: Flags) -> Flags:
        """The rules in clauses whose alternatives are not `possible`."""
        return np.asarray((self.in_clause(possible) == possible) & (self.clause >= 0))

    def off_levels(self, row: Floats) -> Flags:
        """The categories of one row that hold none of their levels."""
        cells = zip(row, self.supports, self.levelled, strict=True)
        return np.array([levelled and y not in own.atoms for y, own, levelled in cells])

    def refuse(self, values: Floats, free: Flags, active: Flags) -> Flags:
        """The rows that break an `active` rule, or have a `free` cell that is not possible."""
        outside = free & ((values < self.lower) | (values > self.upper))
        if (whole := self.whole & self.balanced).any():
            outside[:, whole] |= free[:, whole] & (
                np.abs(values[:, whole] - np.rint(values[:, whole])) > 1e-6
            )
        return np.asarray((self.broken(values) & active).any(axis=1) | outside.any(axis=1))


def settle(edits: Edits, values: Floats, free: Flags, active: Flags) -> None:
    """Give what rounding leaves of each identity to one free cell, in place."""
    used = np.zeros(values.shape[1], bool)
    for r in np.flatnonzero(edits.identity):
        coefficients = edits.coefficients[r]
        columns = np.flatnonzero(coefficients)
        eligible = free[:, columns] & ~np.isnan(values[:, columns])
        rows = np.flatnonzero(active[:, r] & eligible.any(axis=1))
        sizes = np.abs(np.nan_to_num(values[np.ix_(rows, columns)]))
        preferences = np.broadcast_arrays(  # the last counts most
            sizes,
            columns == edits.totals[r],
            [-edits.supports[j].step for j in columns.tolist()],  # a count cannot take a fraction
            ~used[columns] & (sizes > 0),  # earlier identities and zeros must stay
            eligible[rows],
        )
        pivot = columns[np.lexsort(preferences)[:, -1]]
        values[rows, pivot] = 0.0
        values[rows, pivot] -= edits.sides(values[rows])[0][:, r] / coefficients[pivot]
        used[columns] = True
