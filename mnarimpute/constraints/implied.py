"""What the rules and a row's known cells say about its gaps, before anything is drawn."""

from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.edits import PRECISION, Edits

MOST_PASSES = 4  # each carries a limit through one more rule


class Implied(NamedTuple):
    """The range left to each cell, and the rules that still bind."""

    lower: Floats  # (rows, columns); equal to `upper` when the cell is known or settled
    upper: Floats
    active: Flags  # (rows, rules) the rules that a draw must still keep
    impossible: Flags  # (rows, rules) the known cells already break the rule


def imply(edits: Edits, values: Floats, gaps: Flags) -> Implied:
    """Narrow each gap's range by each rule in turn. Cells that are NaN but no gap do not apply."""
    blank = np.isnan(values)
    known = np.where(blank, 0.0, values)
    lower, upper = np.where(gaps, edits.lower, known), np.where(gaps, edits.upper, known)
    active = edits.touching(gaps) & ~edits.lifted(blank & ~gaps)
    implied = Implied(lower, upper, active, np.zeros_like(active))
    count = len(edits.constants)
    for r in np.tile(np.arange(count), min(count + 1, MOST_PASSES)):
        _apply(edits, r, implied)
    return implied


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
