"""Bringing a drawn row onto the identities."""

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.edits import Edits, settle

MOST_STEPS = 30
NEAR = 0.2  # a move by this share of the parts counts as one SD
HOLLOW = 5.0  # SDs, for a total drawn above zero with parts that are all zero
STOP_SHORT = 0.8  # of the way to a bound, in one step


def reconcile(
    edits: Edits, values: Floats, sd: Floats, free: Flags, active: Flags
) -> tuple[Floats, Floats]:
    """The rows on the identities and on each column's grid, and how many SDs each had to move.

    Zeros stay zeros, unless they are totals. A cell that does not apply counts as 0.
    """
    absent = np.isnan(values)
    start = np.where(absent, 0.0, values)
    hollow = _follow_zero_totals(edits, start, free, active)
    sd = np.where(start == 0, edits.is_total * 1e3 * sd.max(axis=1, keepdims=True), sd)
    sd *= free & ~absent
    values = balance(edits, start, sd, active)
    moved = np.divide(values - start, sd, out=np.zeros_like(sd), where=sd > 0)
    for j in np.flatnonzero(edits.ruled).tolist():
        values[:, j] = np.where(free[:, j], edits.supports[j].round(values[:, j]), values[:, j])
    values[absent] = np.nan
    settle(edits, values, free, active)
    share = _share_moved(edits, start, values, free)
    return values, np.max([np.linalg.norm(moved, axis=1), share / NEAR, HOLLOW * hollow], axis=0)


def _follow_zero_totals(edits: Edits, start: Floats, free: Flags, active: Flags) -> Flags:
    """Let a drawn total of amounts say whether it is zero, as its parts seldom are all at once.

    Its drawn parts are emptied in place. Returns the rows whose parts are empty against its say.
    """
    hollow = np.zeros(len(start), bool)
    zeroable = np.array([support.lower == 0 and 0 in support.atoms for support in edits.supports])
    for r in np.flatnonzero(edits.identity & (edits.totals >= 0) & (edits.constants == 0)):
        total = edits.totals[r]
        signs = edits.coefficients[r] * edits.coefficients[r, total]
        parts = signs < 0
        if np.sum(signs > 0) == 1 and zeroable[signs != 0].all():
            drawn, filled = active[:, r] & free[:, total], start[:, parts] != 0
            emptied = drawn & (start[:, total] == 0) & ~(filled & ~free[:, parts]).any(axis=1)
            start[np.ix_(emptied, parts)] = 0.0
            hollow |= drawn & (start[:, total] != 0) & ~filled.any(axis=1)
    return hollow


def _share_moved(edits: Edits, start: Floats, values: Floats, free: Flags) -> Floats:
    """How far the free parts moved, as a share of their size, in rows whose totals are known.

    Judged in SDs alone, a draw with a wild part would pass more easily than one with a zero.
    """
    cells = (
        free & edits.ruled & ~np.isnan(values) & ~(free & edits.is_total).any(axis=1, keepdims=True)
    )
    moved, size = (np.sum(np.abs(v), axis=1, where=cells) for v in (values - start, values))
    return np.asarray(moved / (size + 1e-9 * moved + 1e-300))


def balance(edits: Edits, start: Floats, sd: Floats, active: Flags) -> Floats:
    """Condition draws on the identities, so that the least certain cells move most.

    A step stops short of a bound, and a cell's SD shrinks with the room that it has left, so
    that nothing is clipped. A total is held in by its parts.
    """
    columns = np.flatnonzero(edits.balanced)
    matrix = edits.coefficients[edits.identity][:, columns] * active[:, edits.identity, None]
    lower = np.where(edits.is_total, -np.inf, edits.lower)[columns]
    upper = np.where(edits.is_total, np.inf, edits.upper)[columns]
    values, rows = start.copy(), np.arange(len(start))
    first_room = np.minimum(start[:, columns] - lower, upper - start[:, columns])
    for _ in range(MOST_STEPS):
        now = values[np.ix_(rows, columns)]
        shrunk = sd[np.ix_(rows, columns)] * _room_left(now, lower, upper, first_room[rows])
        step = conditioning_step(
            matrix[rows], shrunk**2, _misses(edits, values[rows], active[rows])
        )
        values[np.ix_(rows, columns)] = now + step * _safe_share(now, step, lower, upper)
        if not len(rows := rows[step.any(axis=1)]):
            break
    return values


def conditioning_step(matrix: Floats, variance: Floats, misses: Floats) -> Floats:
    """−VA′(AVA′)⁻¹e for each row, with V = diag(variance) and e = Ay + c.

    Added to a draw y from N(μ, V), it gives exactly a draw given Ay + c = 0.
    """
    pull = matrix * variance[:, None]
    gram = pull @ matrix.transpose(0, 2, 1)
    diagonal = np.einsum("ijj->ij", gram)
    diagonal += 1e-13 * diagonal + (diagonal == 0)  # identities may repeat, or have no free cell
    return np.asarray(
        -np.einsum("irj,ir->ij", pull, np.linalg.solve(gram, misses[..., None])[..., 0])
    )


def _misses(edits: Edits, values: Floats, active: Flags) -> Floats:
    """How far each row is from each identity, or 0 within float error."""
    sides, error = edits.sides(values)
    return np.where(active & (np.abs(sides) > error), sides, 0.0)[:, edits.identity]


def _room_left(now: Floats, lower: Floats, upper: Floats, first_room: Floats) -> Floats:
    """The share that each cell still has of its first distance from a bound."""
    room, bounded = np.minimum(now - lower, upper - now), np.isfinite(first_room)
    share = np.divide(room, first_room, out=1.0 * ~bounded, where=bounded & (first_room > 0))
    return np.asarray(np.clip(share, 0, 1))


def _safe_share(now: Floats, step: Floats, lower: Floats, upper: Floats) -> Floats:
    """How much of its step each row can take and stop short of every bound."""
    room = STOP_SHORT * np.where(step < 0, now - lower, upper - now)
    strain = np.divide(np.abs(step), room, out=np.zeros_like(step), where=room > 0)
    return np.asarray(1 / np.maximum(strain.max(axis=1, keepdims=True), 1))
