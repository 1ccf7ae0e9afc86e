"""Putting moved cells back on values that their columns can hold."""

import numpy as np
from pandas.api.types import is_integer_dtype

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.edits import settle
from mnarimpute.constraints.enforcing import Constraints


class Rounding:
    """Counts stay whole and ordinal values stay on their scale. Other cells are left exact."""

    def __init__(self, constraints: Constraints) -> None:
        self.constraints, table = constraints, constraints.table
        self.allowed: dict[int, Floats | None] = {}  # None stands for the whole numbers
        for j, variable in enumerate(table.variables):
            if constraints.is_derived[j]:
                continue
            if variable.kind in ("ordinal", "constant"):
                self.allowed[j] = variable.support.atoms
            elif variable.kind == "count" or is_integer_dtype(table.data[variable.name].dtype):
                self.allowed[j] = None

    def restore(self, values: Floats, start: Floats, key: int) -> None:
        """Round in place, keeping each column's sum.

        A row in which that breaks a rule is rounded toward its `start`, or failing that put back.
        """
        moved = (values != start) & ~np.isnan(values)
        np.clip(values, *self.constraints.ranges[:2], out=values, where=moved)  # float error alone
        columns = [j for j in self.allowed if moved[:, j].any()]
        if not (columns or self.constraints.table.conditions or self.constraints.formulas):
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
        constraints, edits, rows = self.constraints, self.constraints.edits, np.arange(len(values))
        active = constraints.implied.active & edits.touching(moved)
        settle(edits, values, moved & ~constraints.is_derived, active)
        constraints.table.derive(rows, values)
        broken = constraints.refuse(rows, values, moved, active)
        return broken | constraints.routing.changes_skips(start, values)
