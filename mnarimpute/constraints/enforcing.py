"""What one table's rules, ranges, formulas and skips leave open, and which candidates keep them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pandas.api.types import is_integer_dtype

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.balancing import reconcile
from mnarimpute.constraints.edits import Edits
from mnarimpute.constraints.feasibility import decided, nearest_valid
from mnarimpute.constraints.formulas import DerivedColumn
from mnarimpute.constraints.implied import Implied, imply
from mnarimpute.constraints.known import KnownRanges, known_ranges
from mnarimpute.constraints.routing import Routing
from mnarimpute.constraints.rules import Rule
from mnarimpute.table.incomplete import IncompleteTable

# How many SDs a draw may lie from the identities, by the rounds gone without a valid candidate.
TOLERANCE = np.array([3, 3, 3, 4, 4, 8, 30, np.inf, np.inf])
OVERRULE_FROM = 7  # the round from which an answer overrules the model's draw of its filter
# How many of a derived column's SDs a draw may lie from its known value, by the same rounds.
NEAR = np.array([0.05, 0.05, 0.05, 0.05, 0.05, 0.05, 0.2, 1, np.inf])


@dataclass(frozen=True, eq=False)
class Constraints:
    """The arrays have a line for each incomplete row, and a column for each of `table.names`."""

    table: IncompleteTable
    rules: tuple[Rule, ...]

    @cached_property
    def edits(self) -> Edits:
        table = self.table
        integers = [is_integer_dtype(table.data[name].dtype) for name in table.names]
        return Edits.of(self.rules, table.variables, integers)

    @cached_property
    def routing(self) -> Routing:
        return Routing(self.table)

    @cached_property
    def formulas(self) -> list[DerivedColumn]:
        return [DerivedColumn(self.table, name) for name in self.table.codebook.derived]

    @cached_property
    def ranges(self) -> KnownRanges:
        return known_ranges(self.table, self.formulas, self._numbers, self._unknown)

    @cached_property
    def implied(self) -> Implied:
        stated = Implied.stated(self.edits, self._numbers, self._unknown, *self.ranges[:2])
        if not self.rules:
            return stated
        seen = [self.table.observed(name) for name in self.table.names]
        return decided(self.edits, stated, imply(self.edits, stated), seen)

    @cached_property
    def free(self) -> Flags:
        """The gaps that are left to be drawn, or to be computed from those."""
        codebook, free = self.table.codebook, self._open.copy()
        for formula in self.formulas:
            drawn = formula.derivation.is_lookup and formula.name not in codebook.computed
            free[:, formula.column] &= np.isnan(self.given[:, formula.column]) & (
                free[:, formula.inputs].any(axis=1) | drawn
            )
        return free

    @cached_property
    def given(self) -> Floats:
        """The observed cells and the gaps that rules and formulas settle, with NaN elsewhere."""
        settled = np.where(self._unknown & ~self._open, self.implied.lower, self._numbers)
        self.table.derive(np.arange(len(settled)), computed := settled.copy())
        return np.where(np.isnan(settled), computed, settled)

    @cached_property
    def limited(self) -> Flags:
        """The gaps that a range or an inequality holds to less than their column's bounds."""
        edits, implied = self.edits, self.implied
        tighter = (implied.lower > edits.lower) | (implied.upper < edits.upper)
        return np.asarray(self.free & (self.ranges.ranged | (tighter & ~edits.balanced)))

    @cached_property
    def ranged(self) -> Flags:
        """Those whose range is an answer, as it is if a conditional edit rules out most values."""
        ranged, implied = self.ranges.ranged & self.free, self.implied
        for j in np.flatnonzero(self.edits.conditional).tolist():
            seen = np.sort(self.table.observed(self.table.names[j]))
            low, high = implied.lower[:, j], implied.upper[:, j]
            kept = seen.searchsorted(high, "right") - seen.searchsorted(low)
            ranged[:, j] |= self.limited[:, j] & (kept < len(seen) / 2)
        return ranged

    @cached_property
    def fitted_rows(self) -> Ints:
        """The rows of the table that inform the fit."""
        table, informative = self.table, self.table.answered.copy()
        informative[table.rows] |= (self.ranged | self.ranges.ranged).any(axis=1)
        return np.flatnonzero(informative & table.in_scope)

    def values(self, cells: Floats) -> Floats:
        """The incomplete rows, with one imputation's `cells` in their gaps."""
        values = self.given.copy()
        values.T[self.table.gaps.T] = cells
        return values

    def known(self, name: Hashable) -> Floats:
        """A column of the whole table, with the cells that a rule or a range gives away.

        Only a row's one gap among the ruled columns counts. Several gaps are settled only when
        they are all zero, and to show the model those alone would teach it too many zeros.
        """
        column, j = self.table.column(name).copy(), self.table.names.index(name)
        alone = np.sum(self.table.gaps[:, self.edits.ruled], axis=1) == 1
        alone |= self.ranges.ranged[:, j]
        column[self.table.rows[alone]] = self.given[alone, j]
        return column

    def least(self, rows: Ints, j: int) -> Floats | float:
        """A column that was never zero stays above it, unless a rule or range leaves no room."""
        support = self.edits.supports[j]
        if not self.edits.ruled[j] and not self._has_ranges:
            return support.least
        return np.where(self.implied.upper[rows, j] >= support.least, support.least, support.lower)

    def enforce(
        self, rows: Ints, values: Floats, rounds: np.ndarray, sd: Callable[[Ints], Floats]
    ) -> Flags:
        """Bring candidates onto formulas, identities and skips, in place, and say which are valid.

        `rows` may repeat. `sd` gives the uncertainty of each cell in some lines of `values`.
        """
        edits, free, valid = self.edits, self.free[rows], np.ones(len(rows), bool)
        self._follow_formulas(rows, values, NEAR.take(rounds, mode="clip"))
        for j in range(len(self.table.codebook.responses)):
            inside = (values[:, j] >= self.least(rows, j)) & (values[:, j] <= edits.upper[j])
            valid &= inside | ~free[:, j]
        valid &= self.routing.skip(rows, values, free, rounds >= OVERRULE_FROM)
        active = self.implied.active[rows]
        if (edits.identity & (edits.clause >= 0)).any():
            active |= self.implied.clauses[rows] & edits.sole(~edits.broken(values))
        if len(tied := np.flatnonzero(valid & active[:, edits.identity].any(axis=1))):
            movable = free[tied] & ~self.is_derived
            values[tied], moved = reconcile(edits, values[tied], sd(tied), movable, active[tied])
            valid[tied] = moved <= TOLERANCE.take(rounds[tied], mode="clip")
        self.table.derive(rows, values)
        if not (self.rules or self.formulas or self._has_ranges):
            return valid
        return valid & ~self.refuse(rows, values, free, self.implied.active[rows])

    def refuse(self, rows: Ints, values: Floats, free: Flags, active: Flags) -> Flags:
        """The lines that break an `active` rule, a clause or a formula, or leave a `free` range."""
        bad = self.edits.refuse(values, free, active) | self.disagree(rows, values)
        if self._has_ranges:
            outside = (values < self.ranges.lower[rows]) | (values > self.ranges.upper[rows])
            bad |= (outside & free).any(axis=1)
        if (self.edits.clause >= 0).any():
            bad |= (self.edits.failing(values) & self.implied.clauses[rows]).any(axis=1)
        return np.asarray(bad)

    def disagree(self, rows: Ints, values: Floats) -> Flags:
        """The lines whose inputs do not give a known derived value, or give a result no label."""
        bad = np.zeros(len(rows), bool)
        for formula, goals in zip(self.formulas, self.goals, strict=True):
            result, goal = formula.result(rows, values), goals[rows]
            bad |= ~np.isnan(goal) & (np.abs(formula.side(result, goal)) == 1)
            if formula.derivation.levels and formula.name in self.table.codebook.computed:
                unnamed = np.isnan(formula.derivation.cells(result)) & ~np.isnan(result)
                bad |= unnamed & self.free[rows, formula.column]
        return bad

    def repair(self, row: int, drawn: Floats) -> bool:
        """Move a draw, in place, to the nearest values that are valid, and say if there are any."""
        rows, values, free = np.array([row]), drawn[None], self.free[[row]]
        limits = self.implied.lower[row], self.implied.upper[row]
        np.copyto(drawn, np.clip(drawn, *limits), where=free[0])
        if (nearest := nearest_valid(self.edits, self.implied, row, drawn)) is not None:
            np.copyto(drawn, nearest, where=free[0])
        asked = values.copy()
        for formula in self.formulas:  # a rule may have moved a derived value
            goal = np.where(free[:, formula.column], asked[:, formula.column], np.nan)
            pivots = formula.pivots(free, self.ranges.ranged[rows])
            formula.agree(rows, values, goal, pivots, np.array([np.inf]))
        self._follow_formulas(rows, values, np.array([np.inf]))
        self.routing.skip(rows, values, free, np.ones(1, bool))
        return not self.refuse(rows, values, free, self.implied.active[rows])[0]

    @cached_property
    def is_derived(self) -> Flags:
        return np.array([name in self.table.codebook.derived for name in self.table.names])

    @cached_property
    def goals(self) -> list[Floats]:
        """For each formula, the known values that drawn inputs must give, with NaN elsewhere."""
        return [
            np.where(
                self.free[:, own.inputs].any(axis=1) & ~self.ranges.unmet[:, own.column],
                self.given[:, own.column],
                np.nan,
            )
            for own in self.formulas
        ]

    def _follow_formulas(self, rows: Ints, values: Floats, near: Floats) -> None:
        if not self.formulas:
            return
        spoken_for = self.ranges.ranged[rows] | self.edits.balanced
        for formula, goals in zip(self.formulas, self.goals, strict=True):
            if (known := ~np.isnan(goals[rows])).any():
                formula.agree(
                    rows, values, goals[rows], formula.pivots(self.free[rows], spoken_for), near
                )
                spoken_for[:, formula.inputs] |= known[:, None]
        self.table.derive(rows, values)

    @cached_property
    def _numbers(self) -> Floats:
        table, numbers = self.table, self.table.numbers(self.table.rows)
        for name, speakers in table.representatives.items():  # a cluster mate's value is the row's
            j = table.names.index(name)
            np.copyto(
                numbers[:, j], table.column(name)[speakers[table.rows]], where=table.gaps[:, j]
            )
        return numbers

    @cached_property
    def _unknown(self) -> Flags:
        return np.asarray(self.table.gaps & np.isnan(self._numbers))

    @cached_property
    def _open(self) -> Flags:
        """A level that the rules settle is drawn all the same, for the other draws to follow."""
        table = self.table
        nominal = [name in table.codebook.nominals for name in table.names] & self.edits.conditional
        return np.asarray((self.implied.lower < self.implied.upper) | (self._unknown & nominal))

    @cached_property
    def _has_ranges(self) -> bool:
        return bool(self.ranges.ranged.any())
