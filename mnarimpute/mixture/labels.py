"""The full conditional of the labels: P(z_i = k) ∝ π_k N(y_i; μ_k, Σ_k).

This is most of a sweep's work. Rows go through in tiles, stored by column in single precision,
and every inner loop runs along the rows so that it compiles to vector instructions.
"""

import math

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints, Singles
from mnarimpute.compiled import finite_kernel, inlined, kernel
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.triangular import reorder

TILE = 256
LANES = 64  # a short tile is padded to this many rows, to stay clear of scalar loop ends
single = np.float32


@inlined
def quick_exp(x: np.float32) -> np.float32:
    """exp(x) for x ≤ 0, within 1e-5 of the largest term, as the 32nd power of a polynomial."""
    t = max(x, single(-32.0)) * single(1 / 32)
    y = single(1 / 24) + t * single(1 / 120)
    y = single(1.0) + t * (single(1.0) + t * (single(0.5) + t * (single(1 / 6) + t * y)))
    for _ in range(5):
        y *= y
    return y


@kernel
def aligned_zeros(rows: int) -> Singles:
    """Rows of a tile that start on a cache line, which doubles the speed of vector loads."""
    spare = np.zeros(rows * TILE + 16, single)
    skip = (64 - np.int64(spare.ctypes.data) % 64) // 4
    return spare[skip : skip + rows * TILE].reshape(rows, TILE)


@finite_kernel
def score_tile(
    tile: Singles, rows: int, columns: int, factors: Singles, offsets: Singles, scores: Singles
) -> None:
    """scores[k, i] = offsets[k] − ‖F_k v_i‖², over the tile's first `columns`.

    Columns go four at a time, for which both arrays are padded. The tile's last row is scratch.
    """
    partial = tile[-1]
    for k in range(len(offsets)):
        offset = offsets[k]
        for j in range(max(columns, 1)):
            constant = factors[k, j, 0]
            for c in range(0, j + 1, 4):
                f1, f2 = factors[k, j, c + 1], factors[k, j, c + 2]
                f3, f4 = factors[k, j, c + 3], factors[k, j, c + 4]
                finished = c + 4 > j
                for i in range(rows):
                    z = f1 * tile[c, i] + f2 * tile[c + 1, i]
                    z += f3 * tile[c + 2, i] + f4 * tile[c + 3, i] + (partial[i] if c else constant)
                    if finished:
                        scores[k, i] = (scores[k, i] if j else offset) - z * z
                    else:
                        partial[i] = z


@finite_kernel
def pick_labels(scores: Singles, rows: int, work: Singles) -> None:
    """Turn the uniforms in work[0] into labels, by inverting each row's distribution."""
    drawn, top, total = work[0], work[1], work[2]
    for i in range(rows):
        top[i], total[i] = scores[0, i], 0
    for k in range(1, len(scores)):
        for i in range(rows):
            top[i] = max(top[i], scores[k, i])
    for k in range(len(scores)):
        for i in range(rows):
            total[i] += quick_exp(scores[k, i] - top[i])
            scores[k, i] = total[i]
    for i in range(rows):
        total[i], drawn[i] = total[i] * drawn[i], 0
    for k in range(len(scores) - 1):
        for i in range(rows):
            drawn[i] += single(1.0) if scores[k, i] < total[i] else single(0.0)


@kernel
def floor_penalty(constants: Constants, whitening: Floats) -> Floats:
    """½ tr(Σ_k⁻¹ D): what the variance floor D takes off each row's log density."""
    penalty, edges, floor = np.zeros(len(whitening)), constants.edges, constants.floor
    for k in range(len(whitening)):
        for block in range(edges.size - 1):
            for j in range(edges[block], edges[block + 1]):
                for i in range(edges[block], j + 1):
                    penalty[k] += 0.5 * floor[i] * whitening[k, j, i] ** 2
    return penalty


@kernel
def marginalise(
    whitening: Floats, order: Ints, known: int, base: Floats, factors: Singles, offsets: Singles
) -> None:
    """Each component's marginal over the known coordinates, in the form `score_tile` reads."""
    ordered = np.empty(whitening.shape[1:])
    for k in range(len(whitening)):
        reorder(whitening[k], order, ordered)
        offset = base[k]
        factors[k, 0, 0] = factors[k, 0, 1] = 0.0  # scored even when no number is known
        for j in range(1, known):
            offset += math.log(ordered[j, j])
            for i in range(j + 1):
                factors[k, j - 1, i] = ordered[j, i] * math.sqrt(0.5)
        offsets[k] = max(offset, -1e30)


@kernel
def update_labels(
    rng: np.random.Generator,
    layout: Layout,
    constants: Constants,
    state: ChainState,
    offered: Flags,
    old: Ints,
) -> None:
    """Move the rows of the `offered` components among them. Each component has an `old` label.

    A row is scored on its known coordinates if its pattern is common, and else on all.
    """
    values, levels, labels, starts = state.values, state.levels, state.labels, layout.starts
    places, stays = np.flatnonzero(offered), np.empty(len(old), np.int64)
    for k in range(len(old)):
        stays[old[k]] = -1 if offered[k] else k
    whitening, count, size = state.whitening[places], len(places), values.shape[1]
    factors, offsets = np.zeros((count, size, size + 3), single), np.empty(count, single)
    tile, scores, work = aligned_zeros(size + 3), aligned_zeros(count), aligned_zeros(3)
    log_shares = state.log_shares[places].astype(single)
    base = floor_penalty(constants, whitening)
    for k in range(count):
        base[k] = state.log_weights[places[k]] - base[k]
    for pattern in range(min(layout.common + 1, len(layout.known))):
        rare = pattern == layout.common
        order = layout.orders[pattern]
        known = size if rare else layout.known[pattern]
        if rare:
            order = np.arange(size)
        stop = starts[-1] if rare else starts[pattern + 1]
        marginalise(whitening, order, known, base, factors, offsets)
        for start in range(starts[pattern], stop, TILE):
            rows = min(TILE, stop - start)
            lanes = (rows + LANES - 1) // LANES * LANES
            block = values[start : start + rows]
            for j in range(1, known):
                column = np.uint64(order[j])
                for i in range(rows):
                    tile[j - 1, i] = block[i, column]
            score_tile(tile, lanes, known - 1, factors, offsets, scores)
            for c in range(len(levels)):
                held = levels[c, start : start + rows]
                for k in range(count):
                    for i in range(rows):
                        scores[k, i] += log_shares[k, np.uint64(held[i])]
            for i in range(rows):
                work[0, i] = rng.random()
            pick_labels(scores, lanes, work)
            drawn = labels[start : start + rows]
            for i in range(rows):
                stay = stays[np.uint64(drawn[i])]
                drawn[i] = places[np.uint64(work[0, i])] if stay < 0 else stay
