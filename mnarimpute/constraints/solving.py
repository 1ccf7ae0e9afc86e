"""One row's rules as a linear program: whether they have a solution, and the nearest one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.edits import Edits

MOST_NODES = 20_000
MARGIN = 1e-5  # by which a strict inequality is kept, well above the solver's tolerance


@dataclass(frozen=True)
class System:
    """Known cells have equal limits, which are 0 for cells that do not apply."""

    edits: Edits
    lower: Floats  # (columns,)
    upper: Floats
    required: Flags  # (rules,) that must hold
    clauses: Flags  # (rules,) those of the clauses that must hold
    lenient: bool = False  # whether an identity may be missed by its rounding
    roomy: bool = False  # whether inequalities must leave room to round, and levels be ones seen

    def solve(self, target: Floats | None = None) -> Floats | None:
        """Any solution, or one near the `target`. Clauses are branched on once they are broken."""
        if (values := self._program(target)) is None:
            return None
        edits = self.edits
        settled = np.isin(edits.clause, edits.clause[self.required])
        if (broken := edits.failing(values[None])[0] & self.clauses & ~settled).any():
            branches = self._alternatives(edits.clause == edits.clause[broken.argmax()], values)
        elif self.roomy and (holes := edits.off_levels(values) & (self.lower < self.upper)).any():
            branches = self._around(int(holes.argmax()), values)
        else:
            return values
        return next((own for b in branches if (own := b.solve(target)) is not None), None)

    def only(self, rules: Flags) -> Self:
        return replace(self, required=self.required & rules, clauses=self.clauses & rules)

    def conflict(self) -> Flags:
        """Rules that have no solution together, but have one without any of them."""
        texts, needed = self.edits.texts, self.required | self.clauses
        for text in dict.fromkeys(texts[needed].tolist()):
            if self.only(rest := needed & (texts != text)).solve() is None:
                needed = rest
        return needed

    def _alternatives(self, clause: Flags, values: Floats) -> Iterator[Self]:
        misses = np.abs(self.edits.sides(values[None])[0][0])
        for r in sorted(np.flatnonzero(clause), key=misses.__getitem__):
            yield replace(self, required=self.required | (np.arange(len(clause)) == r))

    def _around(self, j: int, values: Floats) -> Iterator[Self]:
        atoms, own = self.edits.supports[j].atoms, np.arange(len(values)) == j
        below, above = atoms[atoms < values[j]], atoms[atoms > values[j]]
        if len(below) and below[-1] >= self.lower[j]:
            yield replace(self, upper=np.where(own, below[-1], self.upper))
        if len(above) and above[0] <= self.upper[j]:
            yield replace(self, lower=np.where(own, above[0], self.lower))

    def _program(self, target: Floats | None) -> Floats | None:
        """Minimise Σ |y − target| / size, with y = target + up − down."""
        from scipy.optimize import Bounds, milp

        edits, free = self.edits, self.lower < self.upper
        start = np.clip(np.zeros(len(free)) if target is None else target, self.lower, self.upper)
        sides, error = (
            own[0, self.required] for own in edits.sides(np.where(free, 0, start)[None])
        )
        a = edits.coefficients[self.required][:, free]
        identity, size = edits.identity[self.required], np.abs(a).max(axis=1, initial=0)
        room = self.lenient * (edits.slack[self.required] + error) + error * (size == 0)
        margin = edits.strict[self.required] * (MARGIN * size + 10 * error + 1e-300)
        if self.roomy:
            steps = np.array([max(own.step, MARGIN) for own in edits.supports])[free]
            loose = ~identity & (np.count_nonzero(a, axis=1) > 1)
            margin = (2 * margin + np.abs(a) @ steps * 0.51) * (loose | edits.strict[self.required])
        low, high = np.where(identity, -sides - room, -np.inf), -sides + room - margin
        if ((low > 0) | (high < 0))[size == 0].any():
            return None
        if not (count := int(free.sum())):
            return start
        low, high, a = ((own[size > 0].T / size[size > 0]).T for own in (low, high, a))
        unit, sizes = np.eye(count), np.abs(start[free]) + np.abs(start[free]).mean() / 10 + 1e-9
        # The solver can miss a solution if a whole number's limits are fractions.
        lower = np.where(edits.whole, np.ceil(self.lower - 1e-9), self.lower)
        upper = np.where(edits.whole, np.floor(self.upper + 1e-9), self.upper)
        found = milp(
            np.r_[np.zeros(count), np.tile(sizes.min() / sizes * (target is not None), 2)],
            integrality=np.r_[edits.whole[free], np.zeros(2 * count)],
            bounds=Bounds(
                np.r_[lower[free], np.zeros(2 * count)],
                np.r_[upper[free], np.full(2 * count, np.inf)],
            ),
            constraints=(
                np.vstack([np.pad(a, ((0, 0), (0, 2 * count))), np.hstack([unit, -unit, unit])]),
                np.r_[low, start[free]],
                np.r_[high, start[free]],
            ),
            options={"node_limit": MOST_NODES, "mip_rel_gap": 0.05},
        )
        if found.x is None:
            return None
        start[free], whole = found.x[:count], edits.whole & free
        start[whole] = np.rint(start[whole])
        start = start.clip(self.lower, self.upper) + 0.0
        if target is None or not whole.any():
            return np.asarray(start)
        # Whole numbers are so only to the solver's tolerance, so the rest is solved given them.
        lower, upper = (np.where(edits.whole, start, end) for end in (self.lower, self.upper))
        return replace(self, lower=lower, upper=upper)._program(target)
