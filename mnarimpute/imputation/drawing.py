"""Filling the gaps from one posterior draw: candidates are drawn until one is valid.

A valid candidate passes the tail guard and keeps the rules. The first one is the MAR draw.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import RuleError
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.guard import Guard
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.predictive import (
    NO_SLOPES,
    Candidates,
    Incomplete,
    draw_candidates,
    draw_plainly,
)
from mnarimpute.table.blanks import Blanks

ROUNDS = [np.arange(*ends) for ends in pairwise([0, 1, 3, 8, 24, 64, 192, 768, 3072, 12288])]
CELLS_AT_ONCE = 400_000

# How many SDs a draw may lie from the identities, by the rounds gone without a valid candidate.
STRETCH = np.array([3, 3, 3, 4, 4, 8, 30, np.inf, np.inf])
NARROW_FROM = 5  # from then on its gaps are drawn within what the rules and a wider guard allow

# For some responses, shape (2, edges): the edges of their atoms on the model's scale, and from how
# many conditional SDs below each a draw is taken across it; from above, if that is negative.
Nudges = Mapping[Hashable, Floats]


class Draw(NamedTuple):
    """What one imputation is made from."""

    mixture: Mixture
    key: int  # fixes every random number
    rounds: np.ndarray  # (incomplete rows,) in which MAR settles each row


class Batch(NamedTuple):
    """Several candidates for each of some rows."""

    rows: Ints
    drawn: Candidates  # on the model's scale
    values: Floats  # (rows, candidates, columns) in the user's units
    valid: Flags  # (rows, candidates)
    log_excess: Floats  # (rows, candidates) how much likelier than under MAR each was made


class Drawer:
    """Draws completed rows, as numbers in the user's units, for the incomplete rows of a table."""

    def __init__(self, blanks: Blanks, guard: Guard, nudges: Nudges) -> None:
        self.blanks, self.matrix = blanks, Matrix(*blanks.for_imputing())
        self.incomplete = Incomplete.of(self.matrix)
        self.guard, self.room, self.nudges = guard, guard.room(self.matrix), nudges
        self._order = np.argsort(self.incomplete.pattern, kind="stable")

    def in_order(self, chosen: Flags, most: int | None = None) -> Ints:
        """The chosen rows, or an even sample of them, in the order that is quickest to draw."""
        rows = self._order[chosen[self._order]]
        if most is None or len(rows) <= most:
            return rows
        return rows.take(np.linspace(0, len(rows) - 1, most).astype(int))

    def at_random(self, mixture: Mixture, key: int) -> tuple[Floats, np.ndarray]:
        """The MAR rows, and the round in which each was settled."""
        values = self.blanks.given.copy()
        draw = Draw(mixture, key, np.zeros(len(values), np.int8))
        pending = self.in_order(np.asarray(self.blanks.free.any(axis=1)))
        for number, candidates in enumerate(ROUNDS):
            draw.rounds[pending], failed = number, [pending[:0]]
            for rows, _, drawn, valid, _ in self.batches(draw, pending, candidates):
                values[rows] = drawn[np.arange(len(rows)), valid.argmax(axis=1)]
                failed.append(rows[~valid.any(axis=1)])
            if not len(pending := np.concatenate(failed)):
                return values, draw.rounds
        rules, active = self.blanks.schema.rules, self.blanks.implied.active[pending[0]]
        texts = dict.fromkeys(rules[r].text for r in np.flatnonzero(active))
        raise RuleError(
            f"No values for row {self.blanks.data.index[self.blanks.rows[pending[0]]]} were found "
            f"that keep its bounds, conditions and rules {list(texts)}. Check that they do not "
            "contradict each other or the row's observed cells."
        )

    def membership(self, mixture: Mixture, rows: Ints) -> Floats:
        """P(component | what is known of the row), shape (rows, K)."""
        return draw_plainly(0, mixture, self.incomplete, rows).membership

    def batches(
        self,
        draw: Draw,
        pending: Ints,
        numbers: Ints,
        log_boost: Floats | None = None,
        slopes: Floats | None = None,
    ) -> Iterator[Batch]:
        """Each row's numbered candidates, from f(y) · exp(log_boost[component] + slopes · u)."""
        boost = np.zeros(len(draw.mixture.log_weights)) if log_boost is None else log_boost
        size = max(CELLS_AT_ONCE // (len(numbers) * len(self.blanks.names)), 1)
        for narrowed in (False, True):
            group = pending[(draw.rounds[pending] >= NARROW_FROM) == narrowed]
            for rows in (group[start : start + size] for start in range(0, len(group), size)):
                source = self._narrowed if narrowed else self.incomplete
                own = NO_SLOPES if narrowed or slopes is None else slopes[rows]
                drawn = draw_candidates(draw.key, draw.mixture, source, rows, numbers, boost, own)
                excess = boost[drawn.component]
                if len(own):
                    excess += np.einsum("isj,ij->is", drawn.responses, own)
                values, valid = self.complete(rows, draw.rounds[rows], drawn, self.nudges)
                yield Batch(rows, drawn, values, valid, excess)

    @cached_property
    def _narrowed(self) -> Incomplete:
        matrix = Matrix(*self.blanks.for_imputing(narrowed=True))
        free = self.blanks.free[:, : len(self.guard.lower)]
        return Incomplete.of(self.guard.confine(matrix, free))

    def complete(
        self, rows: Ints, rounds: np.ndarray, drawn: Candidates, nudges: Nudges
    ) -> tuple[Floats, Flags]:
        """The candidates in the user's units, and which of them are valid."""
        count, flat = drawn.component.shape[1], drawn.component.size
        guarded = (rounds < NARROW_FROM)[:, None] & self.blanks.free[rows, : len(self.guard.lower)]
        responses = self._nudged(drawn, guarded, nudges)
        responses, inside = self.guard.fold(responses, drawn.spread, self.room[rows], guarded)
        values, valid = self.blanks.complete(
            rows.repeat(count),
            responses.reshape(flat, -1),
            drawn.spread.reshape(flat, -1),
            drawn.levels.reshape(flat, -1) - self.incomplete.level_edges[:-1],
            STRETCH[rounds].repeat(count),
        )
        return values.reshape(len(rows), count, -1), valid.reshape(-1, count) & inside

    def _nudged(self, drawn: Candidates, movable: Flags, nudges: Nudges) -> Floats:
        responses = drawn.responses.copy() if nudges else drawn.responses
        for name, (edges, moves) in nudges.items():
            j = self.blanks.schema.responses.index(name)
            u, sd = responses[:, :, j], drawn.spread[:, :, j]
            moved = u + np.interp(u, edges, moves) * sd * movable[:, j, None]
            np.copyto(u, moved, where=edges.searchsorted(u) != edges.searchsorted(moved))
        return responses
