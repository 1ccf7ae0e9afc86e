"""Completions under a model with products of responses, whose conditional has no closed form.

They are drawn with each product at a guess. The gaps then take on what the products really add,
and a few Gibbs steps let the later responses inform the earlier ones.
"""

import math

import numpy as np

from mnarimpute.addressed import scramble, uniform_at
from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import inlined, kernel, leaf_kernel
from mnarimpute.mixture.cells import precisions
from mnarimpute.mixture.conditionals import Completions, IncompleteRows
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.intervals import CellBatch, Rows, empty_cells, redraw_cells
from mnarimpute.mixture.layout import RUN
from mnarimpute.mixture.regression import Links, link, shared_part, term_value

SCANS = 6


@inlined
def redraw_component(key: int, mixture: Mixture, base: Floats, values: Floats, levels: Ints) -> int:
    best, drawn = -np.inf, 0
    for k in range(base.size):
        score = base[k] - math.log(-math.log(uniform_at(key, k)))  # Gumbel
        for level in levels:
            score += mixture.log_shares[k, level]
        for j in range(1, values.size):
            z = 0.0
            for b in range(j + 1):
                z += mixture.whitening[k, j, b] * values[b]
            score -= 0.5 * z * z
        if score > best:
            best, drawn = score, k
    return drawn


@inlined
def add_products(mixture: Mixture, rows: IncompleteRows, i: int, u: Floats) -> None:
    """Add to the gaps among the responses `u` what the products add beyond their guess."""
    terms, features = rows.regressors.terms, rows.regressors.features
    first = rows.lower.shape[1] - u.size
    for t in range(mixture.coefficients.size):
        if mixture.coefficients[t] != 0.0 and terms.factors[t, 1] >= len(features):
            added = term_value(terms, t, features, i, u)
            added -= term_value(terms, t, features, i, rows.guess[i])
            for a in range(u.size):
                if math.isinf(rows.lower[i, first + a]) and math.isinf(rows.upper[i, first + a]):
                    u[a] += mixture.coefficients[t] * added * terms.loadings[terms.target[t], a]


@inlined
def hold(
    mixture: Mixture, rows: IncompleteRows, i: int, u: Floats, levels: Ints, held: Rows, c: int
) -> None:
    """Write a completion of row i into line c of `held`, as the sampler would hold it."""
    shared, first = rows.regressors, held.values.shape[1] - u.size
    shared_part(shared, mixture.coefficients, mixture.group_effects, i, u, held.shift[c])
    for f in range(len(shared.features)):
        held.features[f, c] = shared.features[f, i]
    for j in range(1, first):
        held.values[c, j] = rows.lower[i, j - 1]
    for a in range(u.size):
        for level in levels:
            held.shift[c, a] += mixture.effects[level, a]
        held.values[c, first + a] = u[a] - held.shift[c, a]


@kernel
def allow_for_products(
    key: int,
    mixture: Mixture,
    rows: IncompleteRows,
    subset: Ints,
    numbers: Ints,
    log_boost: Floats,
    slopes: Floats,
    drawn: Completions,
) -> None:
    """Correct in place what `draw_completions` gave for the same arguments."""
    size, responses = mixture.whitening.shape[1], mixture.effects.shape[1]
    base, every = mixture.log_weights + log_boost, np.ones(log_boost.size, np.bool_)
    for k in range(base.size):
        for j in range(1, size):
            base[k] += math.log(mixture.whitening[k, j, j])
    precision = precisions(mixture.whitening, every)
    links = link(rows.regressors, mixture.coefficients, precision, every)
    features = np.empty((len(rows.regressors.features), RUN))
    held = Rows(np.ones((RUN, size)), np.empty((RUN, responses)), np.empty(RUN, np.int64), features)
    places, cells = np.empty((RUN, 4), np.int64), empty_cells(links)
    for start in range(0, subset.size * numbers.size, RUN):
        count = _take_up(
            key, start, mixture, rows, subset, numbers, len(slopes) > 0, links, drawn, held, places
        )
        _scan(mixture, rows, base, slopes, precision, links, drawn, held, places[:count], cells)


@leaf_kernel
def _take_up(
    key: int,
    start: int,
    mixture: Mixture,
    rows: IncompleteRows,
    subset: Ints,
    numbers: Ints,
    tilted: bool,
    links: Links,
    drawn: Completions,
    held: Rows,
    places: Ints,
) -> int:
    """Add the products to `RUN` completions, and hold those that need Gibbs steps.

    Each gets a line of `places`: its two indices in `drawn`, its row, and its key.
    """
    count, first = 0, rows.lower.shape[1] - held.shift.shape[1]
    for completion in range(start, min(start + RUN, subset.size * numbers.size)):
        r, s = divmod(completion, numbers.size)
        i, u, unsure = subset[r], drawn.responses[r, s], False
        for a in range(u.size):
            factor = links.starts[a] < links.starts[a + 1]
            unsure |= factor and rows.lower[i, first + a] < rows.upper[i, first + a]
        if unsure:
            add_products(mixture, rows, i, u)
        if unsure and (tilted or rows.known[rows.pattern[i]] > first + 1):
            hold(mixture, rows, i, u, drawn.levels[r, s], held, count)
            held.labels[count] = drawn.component[r, s]
            places[count, 0], places[count, 1], places[count, 2] = r, s, i
            places[count, 3] = scramble(scramble(scramble(key, -3), i), numbers[s])
            count += 1
    return count


@leaf_kernel
def _scan(
    mixture: Mixture,
    rows: IncompleteRows,
    base: Floats,
    slopes: Floats,
    precision: Floats,
    links: Links,
    drawn: Completions,
    held: Rows,
    places: Ints,
    cells: CellBatch,
) -> None:
    responses, draws, loadings = held.shift.shape[1], cells.draws, rows.regressors.terms.loadings
    first = rows.lower.shape[1] - responses
    for scan in range(SCANS):
        for c in range(len(places) if scan == SCANS // 2 else 0):
            levels = drawn.levels[places[c, 0], places[c, 1]]
            held.labels[c] = redraw_component(places[c, 3], mixture, base, held.values[c], levels)
        for a in range(responses):
            count = len(places[:0])  # for a literal 0, numba would compile the draw twice
            for c in range(len(places)):
                lower, upper = (
                    rows.lower[places[c, 2], first + a],
                    rows.upper[places[c, 2], first + a],
                )
                if lower < upper:
                    cells.rows[count], draws[1, count], draws[2, count] = c, lower, upper
                    draws[0, count] = uniform_at(places[c, 3], base.size + scan * responses + a)
                    draws[3, count] = slopes[places[c, 0], a] if len(slopes) else 0.0
                    count += 1
            redraw_cells(a, count, cells, held, precision, links, loadings)
    for c in range(len(places)):
        r, s = places[c, 0], places[c, 1]
        drawn.component[r, s] = held.labels[c]
        for a in range(responses):
            drawn.responses[r, s, a] = held.values[c, first + 1 + a] + held.shift[c, a]
