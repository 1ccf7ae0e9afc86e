"""The full conditional of a cell that is known only to lie in an interval.

Moving a response by δ moves its row's residuals by δ d, with d = e − Σ_t γ_t (other factor) L_t.
The cells of one response are independent, so they are drawn together, in vector instructions.
"""

import math
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import inlined, kernel, leaf_kernel
from mnarimpute.mixture.layout import RUN, Layout
from mnarimpute.mixture.regression import Links
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.variates import truncate_each


class Rows(NamedTuple):
    """Rows as a `ChainState` holds them."""

    values: Floats
    shift: Floats
    labels: Ints
    features: Floats  # (features, rows)


class CellBatch(NamedTuple):
    """At most `RUN` cells of one response, in different rows."""

    rows: Ints
    draws: Floats  # (4, RUN) uniforms, lower and upper limits, and the slopes of a tilt
    normals: Floats  # (2, RUN) how far each conditional mean is from the cell, and 1/SD
    slopes: Floats  # (RUN, links) γ_t times the other factor


@kernel
def empty_cells(links: Links) -> CellBatch:
    slopes = np.empty((RUN, len(links.slope)))
    return CellBatch(np.empty(RUN, np.int64), np.zeros((4, RUN)), np.empty((2, RUN)), slopes)


@inlined
def conditional_normal(
    a: int, c: int, cells: CellBatch, rows: Rows, precision: Floats, links: Links
) -> tuple[float, float]:
    """d′Λr and d′Λd for cell c: δ is normal, with mean −d′Λr/d′Λd and precision d′Λd."""
    values, i = rows.values, np.uint64(cells.rows[c])
    k, size = np.uint64(rows.labels[i]), values.shape[1]
    first = size - rows.shift.shape[1]
    j = np.uint64(first + a)
    pull, weight = -cells.draws[3, c], precision[k, j, j]
    for b in range(size):
        pull += precision[k, j, b] * values[i, b]
    for t in range(links.starts[a], links.starts[a + 1]):
        g, o, along = links.target[t], links.other[t] - len(rows.features), 0.0
        other = rows.features[o, i] if o < 0 else values[i, first + o] + rows.shift[i, o]
        slope = cells.slopes[c, t] = links.slope[t] * other
        for b in range(size):
            along += links.pulls[k, g, b] * values[i, b]
        pull -= slope * along
        weight += slope * (slope * links.cross[k, g, g] - 2.0 * links.pulls[k, g, j])
        for s in range(links.starts[a], t):
            weight += 2.0 * slope * cells.slopes[c, s] * links.cross[k, g, links.target[s]]
    return pull, weight


@leaf_kernel
def redraw_cells(
    a: int,
    count: int,
    cells: CellBatch,
    rows: Rows,
    precision: Floats,
    links: Links,
    loadings: Floats,
) -> None:
    """Draw response a in `count` rows, given the rest of each row, within limits and tilted."""
    values, shift, draws, normals = rows.values, rows.shift, cells.draws, cells.normals
    first = values.shape[1] - shift.shape[1]
    j, own = np.uint64(first + a), np.uint64(a)
    for c in range(count):
        pull, weight = conditional_normal(a, c, cells, rows, precision, links)
        i, step, scale = np.uint64(cells.rows[c]), -pull / weight, math.sqrt(weight)
        mean, normals[0, c], normals[1, c] = values[i, j] + shift[i, own] + step, step, scale
        draws[1, c], draws[2, c] = (draws[1, c] - mean) * scale, (draws[2, c] - mean) * scale
    truncate_each(draws, count)
    for c in range(count):
        i, step = np.uint64(cells.rows[c]), normals[0, c] + draws[0, c] / normals[1, c]
        values[i, j] += step
        for t in range(links.starts[a], links.starts[a + 1]):
            g, moved = links.target[t], step * cells.slopes[c, t]
            for b in range(shift.shape[1]):
                values[i, np.uint64(first + b)] -= moved * loadings[g, b]
                shift[i, b] += moved * loadings[g, b]


@kernel
def update_censored(
    rng: np.random.Generator, layout: Layout, precision: Floats, links: Links, state: ChainState
) -> None:
    censored, limits, cells = layout.censored, layout.limits, empty_cells(links)
    shared, where, draws = layout.regressors, cells.rows, cells.draws
    rows = Rows(state.values, state.shift, state.labels, shared.features)
    for run in range(len(layout.runs) - 1):
        start, count = np.uint64(layout.runs[run]), layout.runs[run + 1] - layout.runs[run]
        for c in range(count):
            cell = start + np.uint64(c)
            where[c], draws[0, c] = censored[cell, 0], rng.random()
            draws[1, c], draws[2, c] = limits[cell, 0], limits[cell, 1]
        a = censored[start, 1] - layout.first_response
        redraw_cells(a, count, cells, rows, precision, links, shared.terms.loadings)
