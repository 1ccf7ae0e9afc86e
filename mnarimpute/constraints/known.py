"""The range in which each gap is known to lie, from limits and from observed derived values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.formulas import DerivedColumn
from mnarimpute.table.codebook.support import Support
from mnarimpute.table.incomplete import IncompleteTable


class KnownRanges(NamedTuple):
    """Arrays in the shape of `values`."""

    lower: Floats  # the column's bounds where nothing more is known
    upper: Floats
    ranged: Flags  # the gaps of which more is known
    unmet: Flags  # ranges that are empty, and derived values that no input can give


def known_ranges(
    table: IncompleteTable, formulas: Sequence[DerivedColumn], values: Floats, gaps: Flags
) -> KnownRanges:
    supports = [variable.support for variable in table.variables]
    lower, upper = (
        np.tile([getattr(own, end) for own in supports], (len(values), 1)).astype(float)
        for end in ("lower", "upper")
    )
    known = KnownRanges(lower, upper, np.zeros_like(gaps), np.zeros_like(gaps))

    def narrow(rows: np.ndarray, j: int, low: Floats, high: Floats, source: int) -> None:
        low, high = np.maximum(low, lower[rows, j]), np.minimum(high, upper[rows, j])
        known.unmet[rows[low > high], source] = True
        tighter = (low <= high) & ((low > lower[rows, j]) | (high < upper[rows, j]))
        rows = rows[tighter]
        lower[rows, j], upper[rows, j] = _on_grid(supports[j], low[tighter], high[tighter])
        known.ranged[rows, j] = True

    for name, ends in table.ranges.items():
        rows = np.flatnonzero(gaps[:, (j := table.names.index(name))])
        narrow(rows, j, ends[0][table.rows[rows]], ends[1][table.rows[rows]], j)
    for formula in formulas:
        goal, blank = values[:, formula.column], np.isnan(values[:, formula.inputs]).sum(axis=1)
        if levels := formula.derivation.levels:
            known.unmet[:, formula.column] = ~np.isnan(goal) & ~np.isin(goal, [*levels.values()])
        for j in formula.inputs:
            rows = np.flatnonzero(gaps[:, j] & (blank == 1) & ~np.isnan(goal))
            if len(rows) and table.variables[j].labels is None:
                narrow(rows, j, *formula.limits(rows, values[rows], j), formula.column)
    return known


def _on_grid(support: Support, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The outermost values of the grid within each range, or its middle if it holds none."""
    first, last = support.round(low), support.round(high)
    first = support.round(first + support.step * (first < low))
    last = support.round(last - support.step * (last > high))
    with np.errstate(invalid="ignore"):  # for a range that is open at both ends
        middle = low / 2 + high / 2
    none = ((first > last) | (high - low < 1e-9 * np.abs(middle))) & np.isfinite(middle)
    return np.where(none, middle, first), np.where(none, middle, last)
