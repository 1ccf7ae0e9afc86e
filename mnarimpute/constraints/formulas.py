"""Working formulas backwards: the inputs under which a derived column has a given value."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.table.codebook.derivation import Derivation
from mnarimpute.table.codebook.deriving import roots
from mnarimpute.table.column import NUMERIC_KINDS
from mnarimpute.table.incomplete import IncompleteTable

HALVINGS, PROBES = 64, 17
BEYOND = 100  # times the observed range, to either side, within which an input is sought


@dataclass(frozen=True, eq=False)
class DerivedColumn:
    """A derived column as a function of the columns that it is computed from in the end.

    `rows` are among the incomplete ones and may repeat, with a line of `values` for each.
    """

    table: IncompleteTable
    name: Hashable

    @property
    def derivation(self) -> Derivation:
        return self.table.codebook.derived[self.name]

    @cached_property
    def column(self) -> int:
        return self.table.names.index(self.name)

    @cached_property
    def inputs(self) -> list[int]:
        return [self.table.names.index(n) for n in roots(self.name, self.table.codebook.derived)]

    @cached_property
    def divisible(self) -> Flags:
        """The table's columns that are quantities, and not categories."""
        return np.array([own.kind in NUMERIC_KINDS for own in self.table.variables])

    @cached_property
    def spread(self) -> float:
        return float(np.std(self.table.observed(self.name)))

    def result(self, rows: Ints, values: Floats, *, rounded: bool = True) -> Floats:
        table, inputs = self.table, self.derivation.inputs
        if any(name in table.codebook.derived for name in inputs):
            table.derive(rows, values := values.copy(), rounded=rounded)
        numbers = {name: values[:, table.names.index(name)] for name in inputs}
        return self.derivation.result(numbers, table.codebook.variables)

    def side(self, result: Floats, goal: Floats) -> Floats:
        """0 where a result gives the goal, −1 where it is too low, 1 if too high, NaN if blank."""
        low, high = self.derivation.results_for(goal)
        side = np.where(np.isnan(result), np.nan, 1.0 * (result > high) - (result < low))
        if self.derivation.levels is None:
            return side
        return np.where((side == 0) & (self.derivation.cells(result) != goal), 1.0, side)

    def limits(self, rows: Ints, values: Floats, j: int) -> tuple[Floats, Floats]:
        """The range of input j that gives the observed value, the other inputs being known.

        It is everything where the formula is not monotone, and reversed where nothing gives it.
        """
        goal, probes, at = values[:, self.column], self._probes(j), self._varying(rows, values, j)
        sides = np.array([self.side(at(np.full(len(rows), x)), goal) for x in probes])
        rising = np.where(sides[-1] >= sides[0], 1, -1)
        monotone = (np.diff(sides, axis=0) * rising >= 0).all(axis=0)
        if self.derivation.levels is not None:  # a level may have several bands
            low, high = self.derivation.results_for(goal)
            count = sum(goal == own for own in self.derivation.levels.values())
            monotone &= (high - low + 1 == count) & (not self.derivation.is_lookup)
        ends, support = [], self.table.variables[j].support
        for sign, outer, inner in ((-1, 0, -1), (1, -1, 0)):

            def outside(x: Floats, sign: int = sign) -> Flags:
                return np.asarray(self.side(at(x), goal) * rising == sign)

            edge = bisect(
                outside, np.full(len(rows), probes[outer]), np.full(len(rows), probes[inner])
            )
            tidy = support.round(edge) if support.step else np.round(edge, 9)
            edge = np.where(
                (self.side(at(tidy), goal) == 0) & (sign * (tidy - edge) > 0), tidy, edge
            )
            ends.append(np.where(monotone & (sides[outer] * rising == sign), edge, sign * np.inf))
        never = monotone & (sides[0] * sides[-1] > 0)
        return np.where(never, np.inf, ends[0]), np.where(never, -np.inf, ends[1])

    def solve(self, rows: Ints, values: Floats, j: int, goal: Floats) -> Floats:
        """The value of input j that gives the goal and is nearest to its own; else its own."""
        smooth, own = self.derivation.levels is None, values[:, j]
        probes, at = self._probes(j), self._varying(rows, values, j, rounded=not smooth)

        def side(x: Floats) -> Floats:
            return np.sign(at(x) - goal) if smooth else self.side(at(x), goal)

        sides = np.array([side(np.full(len(rows), x)) for x in probes])
        usable = sides == 0
        if divisible := self.divisible[j]:
            usable[:-1] |= sides[:-1] * sides[1:] < 0
        k = np.where(usable, np.abs(probes[:, None] - own), np.inf).argmin(axis=0)
        found, first = probes[k], sides[k, np.arange(len(k))]
        if divisible:
            later = np.where(first == 0, found, probes.take(k + 1, mode="clip"))
            found = bisect(lambda x: np.asarray(side(x) == first), found, later)
        return np.where(usable.any(axis=0), found, own)

    def agree(self, rows: Ints, values: Floats, goal: Floats, pivots: Ints, near: Floats) -> None:
        """Solve for each line's pivot, in place, where the result is `near` the goal, in SDs.

        As only near draws are taken, the other inputs follow their law given the goal.
        """
        result = self.result(rows, values)
        close = np.isinf(near)
        if self.derivation.levels is None:
            close |= np.abs(result - goal) <= np.minimum(near, 1e6) * self.spread
        close &= (np.abs(self.side(result, goal)) == 1) & ~np.isnan(goal)
        for j in (j for j in self.inputs if (close & (pivots == j)).any()):
            lines = np.flatnonzero(close & (pivots == j))
            exact = self.solve(rows[lines], values[lines], j, goal[lines])
            tidy = self.table.variables[j].support.round(exact)
            kept = self.side(self._varying(rows[lines], values[lines], j)(tidy), goal[lines]) == 0
            values[lines, j] = np.where(kept, tidy, exact)

    def pivots(self, free: Flags, spoken_for: Flags) -> Ints:
        """For each row the first `free` input, if possible a number that nothing else fixes."""
        merit = (free * (1 + 2 * self.divisible + ~spoken_for))[:, self.inputs]
        return np.where(merit.any(axis=1), np.take(self.inputs, merit.argmax(axis=1)), -1)

    def _varying(
        self, rows: Ints, values: Floats, j: int, *, rounded: bool = True
    ) -> Callable[[Floats], Floats]:
        trial = values.copy()

        def at(x: Floats) -> Floats:
            trial[:, j] = x
            return self.result(rows, trial, rounded=rounded).copy()

        return at

    def _probes(self, j: int) -> Floats:
        variable = self.table.variables[j]
        if variable.kind not in NUMERIC_KINDS:
            return variable.support.atoms
        inner = np.quantile(self.table.observed(variable.name), np.linspace(0, 1, PROBES))
        reach = BEYOND * (np.ptp(inner) or 1.0)
        probes = np.r_[inner[0] - reach, inner, inner[-1] + reach]
        return np.unique(np.clip(probes, variable.support.least, variable.support.upper))


def bisect(holds: Callable[[Floats], Flags], start: Floats, stop: Floats) -> Floats:
    """The first point from `start` toward `stop` at which something no longer holds."""
    for _ in range(HALVINGS):
        still = holds(middle := start / 2 + stop / 2)
        start, stop = np.where(still, middle, start), np.where(still, stop, middle)
    return stop
