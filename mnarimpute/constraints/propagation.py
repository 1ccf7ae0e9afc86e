"""How the change in one cell passes to the other cells of its identities."""

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.edits import Edits


def depths(edits: Edits) -> Ints:
    """For each column: 0 for a part, 1 for a total of parts, 2 for a total of those, and so on."""
    depth = np.zeros(len(edits.supports), np.int64)
    defining = np.flatnonzero(edits.totals >= 0)
    for r in np.tile(defining, len(defining)):
        parts = (edits.coefficients[r] != 0) & (np.arange(len(depth)) != edits.totals[r])
        depth[edits.totals[r]] = max(depth[edits.totals[r]], depth[parts].max(initial=0) + 1)
    return depth


def imputed_parts(edits: Edits, values: Floats, free: Flags) -> Floats:
    """What a scaling scales: each free cell, or in a total the sum of its free parts."""
    parts, depth = np.where(free, values, 0.0), depths(edits)
    for r in sorted(np.flatnonzero(edits.totals >= 0), key=lambda r: depth[edits.totals[r]]):
        total, coefficients = edits.totals[r], edits.coefficients[r]
        parts[:, total] -= free[:, total] * (parts @ coefficients) / coefficients[total]
    return parts


def direction(
    edits: Edits, parts: Floats, free: Flags, active: Flags, j: int, *, signed: bool
) -> Floats:
    """How each cell moves when column j moves by 1; all zero in a row where it cannot.

    A part's change goes to its free total. A total's change, or a share's, is spread over the
    free `parts` in proportion to their size. If `signed`, those of either sign all grow together,
    as a scaling needs; otherwise each moves the total the same way.
    """
    result, moved = np.zeros(free.shape), np.zeros(free.shape, bool)
    result[:, j] = moved[:, j] = free[:, j]
    identities = np.flatnonzero(edits.identity)
    for r in np.tile(identities, len(identities)):
        coefficients, total = edits.coefficients[r], edits.totals[r]
        gap = result @ coefficients * active[:, r]
        takers = free & ~moved & (coefficients != 0) & (np.abs(gap) > 1e-12)[:, None]
        if total >= 0:
            takers &= moved[:, [total]] | (np.arange(len(coefficients)) == total)
        if takers.any():
            terms = parts * coefficients
            shares = _shares(terms if signed else np.abs(terms), takers)
            result -= gap[:, None] * shares / np.where(coefficients == 0, 1, coefficients)
            moved |= takers
    unbalanced = (np.abs(result @ edits.coefficients.T) > 1e-9) & active & edits.identity
    return np.asarray(result * ~unbalanced.any(axis=1, keepdims=True))


def _shares(terms: Floats, takers: Flags) -> Floats:
    """In proportion to the terms, or equal where those are zero or cancel out."""
    terms = terms * takers
    usable = np.abs(terms.sum(axis=1)) > 1e-9 * np.abs(terms).sum(axis=1)
    terms = np.where(usable[:, None], terms, takers)
    sums = terms.sum(axis=1, keepdims=True)
    return np.asarray(terms / np.where(sums == 0, 1, sums))
