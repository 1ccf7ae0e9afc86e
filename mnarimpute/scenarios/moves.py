"""Shift and Scale: moving imputed values in the user's units, within the rules."""

from functools import partial

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.formulas import DerivedColumn, bisect
from mnarimpute.constraints.linking import LinkedColumns
from mnarimpute.constraints.propagation import depths, direction, imputed_parts
from mnarimpute.constraints.rounding import Rounding
from mnarimpute.errors import ScenarioError
from mnarimpute.phrases import listing
from mnarimpute.scenarios.effects import Effects, effect_of
from mnarimpute.scenarios.kinds import OnItems, Scale, Shift
from mnarimpute.scenarios.targets import Target, position

INSIDE = 1 - 1e-9  # a cell stops just short of an inequality, which float error could break
FARTHEST = 10  # times its step, up to which a row is checked against the formulas


class Move:
    """A `Shift` or a `Scale`, made ready for the imputations of one table."""

    def __init__(self, scenario: Shift | Scale, whole: Constraints) -> None:
        for name in scenario.columns:
            position(scenario, name, whole.table)
        self.whole, self.linked = whole, LinkedColumns.of(whole, scenario.columns)
        self.constraints = constraints = self.linked.constraints
        self.scenario, self.scales, table = scenario, isinstance(scenario, Scale), constraints.table
        columns = [table.names.index(name) for name in scenario.columns]
        for variable in (table.variables[j] for j in columns):
            if variable.labels is not None or variable.kind == "binary":
                raise ScenarioError(
                    f"{variable.name!r} is a category, so it cannot be shifted or scaled. "
                    f"Use Tilt({variable.name!r}, gamma, level=...) to change its odds."
                )
        self.formulas = {own.column: own for own in constraints.formulas if own.column in columns}
        for own in self.formulas.values():
            _require_movable(scenario, own)
        depth = depths(constraints.edits).tolist()
        self.columns = sorted(columns, key=lambda j: (j in self.formulas, depth[j]))
        self.movable = constraints.free.copy()
        for own, goals in zip(constraints.formulas, constraints.goals, strict=True):
            if own.derivation.levels is None:  # a known value fixes its inputs
                self.movable[:, own.inputs] &= np.isnan(goals)[:, None]
        self.target, self.rounding = Target(scenario, whole), Rounding(constraints)
        # A shift stops short of zero in a column that has none; a scaling never gets there.
        least = np.array([support.least for support in constraints.edits.supports])
        self.floor = np.maximum(constraints.ranges.lower, -np.inf if self.scales else least)

    def apply(self, drawn: OnItems, cells: Floats, key: int, reached: Flags) -> Effects:
        """Move one imputation in place by the `drawn` amounts, and mark the cells `reached`."""
        whole, values = self.whole, self.linked.values(cells)
        groups = self.target.groups(whole.given if self.target.fixed else whole.values(cells))
        start = values.copy()
        derive = partial(self.constraints.table.derive, np.arange(len(values)), rounded=False)
        derive(values)
        exact = values.copy()
        steps, marked = self._steps(drawn.amounts[groups], values)
        # All items go together as far as they can, so that ratios between them are kept.
        together = np.add.reduce(steps)
        taken = np.minimum(self._limits(values, together), 1)
        values += together * taken[:, None]
        for j, step in zip(self.columns, steps, strict=True):
            for group in np.unique(groups[(taken < 1) & (step[:, j] != 0)]):
                own = step * (groups == group)[:, None]
                limits = taken + self._limits(values, own)
                cut = self.scenario.at_bound == "cut"
                fractions = np.minimum(limits, 1) if cut else self._make_up(limits, abs(own[:, j]))
                values += own * (fractions - taken)[:, None]
        derive(values)
        effects = self._effects(drawn.amounts, groups, exact, values)
        self.rounding.restore(values, start, key)
        self.linked.store(values, cells)
        rows, columns = np.nonzero(marked)
        reached[rows, self.linked.columns[columns]] = True  # safe among threads, unlike |=
        return effects

    def _effects(self, amounts: Floats, groups: Ints, start: Floats, values: Floats) -> Effects:
        table, effects = self.constraints.table, {}
        for j in self.columns:
            typed = (amounts[groups] - 1) * start[:, j] if self.scales else amounts[groups]
            asked = table.gaps[:, j] & (abs(typed) > 0) & ~np.isnan(start[:, j])
            made = values[:, j] - start[:, j]
            for group in np.unique(groups[asked]).tolist():
                rows = asked & (groups == group)
                effects[table.names[j], group] = effect_of(typed[rows], made[rows])
        return effects

    def _steps(self, amounts: Floats, values: Floats) -> tuple[list[Floats], Flags]:
        """Each item's step from the MAR values. Parts go first and a total does what is left."""
        edits, active = self.constraints.edits, self.constraints.implied.active
        free = self.movable & ~np.isnan(values) & ~np.isnan(amounts)[:, None]
        steps: list[Floats] = []
        reached = np.zeros_like(free)
        for j in self.columns:
            parts = imputed_parts(edits, values, free)
            if j in self.formulas:
                goal = values[:, j] * amounts if self.scales else values[:, j] + amounts
                steps.append(self._through_inputs(j, goal, values + sum(steps), parts, free))
                reached |= steps[-1] != 0
                movable = (reached | free)[:, self.formulas[j].inputs].any(axis=1)
                reached[:, j] |= free[:, j] & movable
                continue
            unit = direction(edits, parts, free, active, j, signed=self.scales)
            done = sum(step[:, j] for step in steps)
            change = (amounts - 1) * parts[:, j] if self.scales else amounts - done
            steps.append(unit * np.nan_to_num(change)[:, None])
            reached |= unit != 0
            free[:, j] &= unit[:, j] == 0
        for own in self.constraints.formulas:
            follows = reached[:, own.inputs].any(axis=1)
            reached[:, own.column] |= self.constraints.free[:, own.column] & follows
        return steps, reached

    def _through_inputs(
        self, j: int, goal: Floats, values: Floats, parts: Floats, free: Flags
    ) -> Floats:
        """The step that takes a derived column to its goal, by moving its first imputed input."""
        constraints, formula, step = self.constraints, self.formulas[j], np.zeros_like(values)
        pivots = np.where(
            free[:, j], formula.pivots(free & formula.divisible, constraints.ranged), -1
        )
        for k in (k for k in formula.inputs if (pivots == k).any()):
            rows = np.flatnonzero(pivots == k)
            now = formula.result(rows, values[rows], rounded=False)
            change = formula.solve(rows, values[rows], k, goal[rows]) - values[rows, k]
            unit = direction(
                constraints.edits, parts, free, constraints.implied.active, k, signed=self.scales
            )
            step[rows] = unit[rows] * (change * ~np.isclose(now, goal[rows], 1e-12, 0))[:, None]
            step[rows, j] = (goal[rows] - now) * (step[rows, k] != 0)
        return step

    def _limits(self, values: Floats, step: Floats) -> Floats:
        """The largest multiple of its step that each row can take within bounds and rules."""
        edits, limits = self.constraints.edits, np.full(len(values), np.inf)
        ceiling = self.constraints.ranges.upper
        for j in np.flatnonzero(step.any(axis=0)):
            cells, own = values[:, j], step[:, j]
            room = np.where(own > 0, ceiling[:, j], np.minimum(self.floor[:, j], cells)) - cells
            limits = np.minimum(limits, _ratio(room, own, own != 0))
        if (edits.clause >= 0).any() or not edits.identity.all():
            growth, error = step @ edits.coefficients.T, abs(step) @ abs(edits.coefficients).T
            kept = (
                self.constraints.implied.active
                & ~edits.identity
                & ~edits.touching(np.isnan(values))
            )
            slack = -edits.sides(values)[0] * INSIDE
            limits = np.minimum(
                limits, _ratio(slack, growth, kept & (growth > 1e-12 * error)).min(1)
            )
            if (edits.clause >= 0).any():
                strained = np.where(edits.identity, abs(growth), growth) > 1e-12 * error
                rooms = _ratio(slack, growth, strained)
                limits = np.minimum(limits, self._within_clauses(values, rooms))
        if self.constraints.formulas:
            limits = self._within_formulas(values, step, limits)
        moved = values + step
        self.constraints.table.derive(np.arange(len(moved)), moved)
        skips = self.constraints.routing.changes_skips(values, moved)
        return np.where(skips, 0, np.maximum(limits, 0))

    def _within_clauses(self, values: Floats, rooms: Floats) -> Floats:
        """Each clause allows as much as the roomiest of its alternatives that holds now."""
        edits, limits = self.constraints.edits, np.full(len(values), np.inf)
        rooms = np.where(edits.broken(values), 0, rooms)
        rooms[edits.lifted(np.isnan(values)) | ~self.constraints.implied.clauses] = np.inf
        for clause in np.unique(edits.clause[edits.clause >= 0]):
            limits = np.minimum(limits, rooms[:, edits.clause == clause].max(axis=1))
        return limits

    def _within_formulas(self, values: Floats, step: Floats, limits: Floats) -> Floats:
        """The limits, cut where a derived column would leave its band, its bounds or a rule."""
        constraints, reach = self.constraints, np.clip(limits, 0, FARTHEST)

        def breaks(rows: Ints, multiples: Floats) -> Flags:
            constraints.table.derive(rows, moved := values[rows] + step[rows] * multiples[:, None])
            active = constraints.implied.active[rows] & ~constraints.edits.identity
            return constraints.refuse(
                rows, moved, constraints.free[rows] & constraints.is_derived, active
            )

        rows = np.flatnonzero(step.any(axis=1))
        if len(rows := rows[breaks(rows, reach[rows])]):
            limits[rows] = bisect(partial(breaks, rows), reach[rows], np.zeros(len(rows)))
        return limits

    def _make_up(self, limits: Floats, sizes: Floats) -> Floats:
        """min(t, limit) for each row, with t such that the rows together move as far as asked."""
        order = np.flatnonzero(sizes)[np.argsort(limits[sizes > 0])]
        ends, weights = limits[order], sizes[order] / sizes.sum()
        stopped, rest = np.cumsum(ends * weights), np.cumsum(weights[::-1])[::-1]
        trials = (1 - np.append(0, stopped[:-1])) / rest  # t if all the earlier rows have stopped
        enough = np.flatnonzero(trials <= ends * (1 + 1e-9))
        if not len(enough):
            raise ScenarioError(
                f"{self.scenario!r} cannot be reached: bounds and rules allow only about "
                f"{stopped[-1]:.0%} of that change. Ask for less, give at_bound='cut', or widen "
                "Column(bounds=...) (in a study file, columns.NAME.bounds)."
            )
        return np.asarray(np.minimum(limits, trials[enough[0]]))


def _require_movable(scenario: Shift | Scale, formula: DerivedColumn) -> None:
    if formula.derivation.levels is not None or not formula.divisible[formula.inputs].any():
        inputs = [formula.table.names[j] for j in formula.inputs]
        raise ScenarioError(
            f"{scenario!r} cannot be carried out: {formula.name!r} is derived from "
            f"{formula.derivation.text}, so it changes in steps. Move {listing(inputs)} instead, "
            f"or use Tilt({formula.name!r}, gamma)."
        )


def _ratio(room: Floats, step: Floats, binding: Flags) -> Floats:
    with np.errstate(over="ignore"):  # a vanishing step has no limit
        return np.asarray(np.divide(room, step, out=np.full(step.shape, np.inf), where=binding))
