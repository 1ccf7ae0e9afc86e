"""Putting moved cells back on values that their columns can hold."""

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.edits import settle
from mnarimpute.table.blanks import Blanks


class Rounding:
    """Counts stay whole and ordinal values stay on their scale. Other cells are left exact."""

    def __init__(self, blanks: Blanks) -> None:
        self.blanks = blanks
        self.allowed: dict[int, Floats | None] = {}  # None stands for the whole numbers
        for j, variable in enumerate(blanks.variables):
            if variable.kind in ("ordinal", "constant"):
                self.allowed[j] = variable.support.atoms
            elif variable.kind == "count" or blanks.whole_dtype(j):
                self.allowed[j] = None

    def restore(self, values: Floats, start: Floats, key: int) -> None:
        """Round in place, keeping each column's sum.

        A row in which that breaks a rule is rounded toward its `start`, or failing that put back.
        """
        edits, moved = self.blanks.edits, (values != start) & ~np.isnan(values)
        np.clip(values, edits.lower, edits.upper, out=values, where=moved)  # float error alone
        columns = [j for j in self.allowed if moved[:, j].any()]
        if not columns and not self.blanks.conditions:
            return
        exact, rng = values.copy(), np.random.default_rng(key)
        for j in columns:
            rows = rng.permutation(np.flatnonzero(moved[:, j]))  # so that no domain is favoured
            below, fraction = np.divmod(self._places(j, exact[rows, j]), 1)
            ups = np.diff(np.floor(np.cumsum(fraction) + rng.random()), prepend=0)
            values[rows, j] = self._at(j, below + ups)
        if (spoilt := self._settle(values, start, moved)).any():
            for j in columns:
                rows = np.flatnonzero(spoilt & moved[:, j])
                places, rose = self._places(j, exact[rows, j]), exact[rows, j] > start[rows, j]
                values[rows, j] = self._at(j, np.where(rose, np.floor(places), np.ceil(places)))
            spoilt = self._settle(values, start, moved)
            values[spoilt] = start[spoilt]

    def _places(self, j: int, cells: Floats) -> Floats:
        allowed = self.allowed[j]
        return cells if allowed is None else np.interp(cells, allowed, np.arange(len(allowed)))

    def _at(self, j: int, places: Floats) -> Floats:
        allowed = self.allowed[j]
        return places if allowed is None else allowed[places.astype(int)]

    def _settle(self, values: Floats, start: Floats, moved: Flags) -> Flags:
        """Close the identities, and return the rows that break a rule, a bound or a skip."""
        edits = self.blanks.edits
        active = self.blanks.implied.active & edits.touching(moved)
        settle(edits, values, moved, active)
        outside = moved & ((values < edits.lower) | (values > edits.upper))
        broken = (edits.broken(values) & active).any(axis=1) | outside.any(axis=1)
        return np.asarray(broken | changes_skips(self.blanks, start, values))


def changes_skips(blanks: Blanks, before: Floats, after: Floats) -> Flags:
    """The rows in which a move would change which questions apply."""
    rows, changed = np.arange(len(before)), np.zeros(len(before), bool)
    for condition in blanks.conditions.values():
        changed |= blanks.holds(condition, rows, before) != blanks.holds(condition, rows, after)
    return changed
