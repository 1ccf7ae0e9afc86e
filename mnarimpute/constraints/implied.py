"""What the rules and a row's known cells say about its gaps, before anything is drawn."""

from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.edits import PRECISION, Edits

MOST_PASSES = 4  # each carries a limit through one more rule


class Implied(NamedTuple):
    """The range left to each cell, and the rules that still bind."""

    lower: Floats  # (rows, columns); equal to `upper` when the cell is known or settled
    upper: Floats
    active: Flags  # (rows, rules) the rules that a draw must still keep
    clauses: Flags  # (rows, rules) those of the clauses that a draw must keep
    impossible: Flags  # (rows, rules) the known cells leave no way to keep these together

    @classmethod
    def stated(
        cls, edits: Edits, values: Floats, gaps: Flags, lower: Floats, upper: Floats
    ) -> Self:
        """Before any rule is used. Cells that are NaN but no gap do not apply."""
        known, lifted = np.nan_to_num(values), edits.lifted(np.isnan(values) & ~gaps)
        binding = (edits.in_clause(edits.touching(gaps)) > 0) & (edits.in_clause(lifted) == 0)
        limits = np.where(gaps, lower, known), np.where(gaps, upper, known)
        plain = edits.clause < 0
        return cls(*limits, binding & plain, binding & ~plain, np.zeros_like(binding))

    def take(self, rows: Ints) -> "Implied":
        return Implied._make(own[rows] for own in self)


def imply(edits: Edits, stated: Implied) -> Implied:
    """Narrow each gap's range by each rule in turn, and by a clause's last possible alternative."""
    implied, count = stated.take(np.arange(len(stated.lower))), len(edits.constants)
    for _ in range(min(count + 1, MOST_PASSES)):
        if implied.clauses.any():
            implied.active[...] |= implied.clauses & edits.sole(_possible(edits, implied))
        for r in range(count):
            _apply(edits, r, implied)
    return implied


def _possible(edits: Edits, implied: Implied) -> Flags:
    """The rules that some values within the limits keep."""
    lower, upper = (np.clip(end, -1e200, 1e200) for end in (implied.lower, implied.upper))
    rising, falling = edits.coefficients.clip(min=0).T, edits.coefficients.clip(max=0).T
    least = lower @ rising + upper @ falling + edits.constants
    greatest = upper @ rising + lower @ falling + edits.constants
    error = edits.sides(np.where(lower == upper, lower, 0.0))[1]
    below = np.where(edits.strict, least < -error, least <= error)
    return np.asarray(below & (~edits.identity | (greatest >= -error)))


def _apply(edits: Edits, r: int, implied: Implied) -> None:
    """Narrow the ranges by one rule, in the rows where it is active."""
    rows, columns = np.flatnonzero(implied.active[:, r]), np.flatnonzero(edits.coefficients[r])
    cells, a, constant = np.ix_(rows, columns), edits.coefficients[r, columns], edits.constants[r]
    lower, upper = implied.lower[cells], implied.upper[cells]
    known = np.where(lower == upper, lower, 0.0)
    error = PRECISION * (np.abs(known) @ np.abs(a) + abs(constant))
    allowed, miss = edits.slack[r] + error, np.zeros(len(rows))
    if edits.identity[r]:
        zeroable = np.array([0 in edits.supports[j].atoms for j in columns.tolist()])
        left = -(known @ a + constant)
        # What is left is rounding, unless it is a value that one of the gaps is seen to take.
        seen = (lower < upper) & (left[:, None] / a + error[:, None] >= edits.smallest[columns])
        _settle_zeros(lower, upper, a, zeroable, (np.abs(left) <= allowed) & ~seen.any(axis=1))
        miss = _narrow(lower, upper, -a, -constant)
    miss = np.maximum(miss, _narrow(lower, upper, a, constant))
    for k, j in enumerate(columns.tolist() if edits.identity[r] else ()):
        # With one gap left, its two limits differ by float error alone.
        met = (upper[:, k] - lower[:, k] <= 10 * error) & (known[:, k] == 0)
        value = np.where(upper[met, k] == 0, 0.0, lower[met, k])
        tidy = edits.supports[j].round(value)
        lower[met, k] = upper[met, k] = np.where(np.abs(tidy - value) <= error[met], tidy, value)
    implied.lower[cells], implied.upper[cells] = lower, upper
    implied.impossible[rows, r] |= miss > allowed
    implied.active[rows, r] = (lower < upper).any(axis=1)


def _settle_zeros(
    lower: Floats, upper: Floats, a: Floats, zeroable: Flags, balanced: Flags
) -> None:
    """Where the known cells already balance, to rounding, parts that are often zero are zero.

    Gaps on both sides of the identity, such as a total and its part, can be anything.
    """
    free = lower < upper
    one_side = np.abs(free @ np.sign(a)) == free.sum(axis=1)
    may_be_zero = (~free | (zeroable & (lower <= 0) & (upper >= 0))).all(axis=1)
    emptied = free & (balanced & one_side & may_be_zero)[:, None]
    lower[emptied] = upper[emptied] = 0.0


def _narrow(lower: Floats, upper: Floats, a: Floats, constant: float) -> Floats:
    """Tighten the limits in place by a·y + constant ≤ 0, and return how far a row must miss it.

    A row that must miss it has its gaps held at the limits that miss it least.
    """
    least = a * np.where(a > 0, lower, upper)
    for j in range(len(a)):
        limit = -(np.delete(least, j, axis=1).sum(axis=1) + constant) / a[j]
        (upper if a[j] > 0 else lower)[:, j] = np.clip(limit, lower[:, j], upper[:, j])
    return np.asarray(np.maximum(least.sum(axis=1) + constant, 0))
