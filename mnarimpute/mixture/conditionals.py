"""Draws of a row's blank cells from one mixture, given the rest of the row.

Given its exact cells, a row's blanks are a mixture of conditional normals, a term for each
component. Censored cells and blank levels have no closed form, so a component's term is then
split into particles, each with a draw of those cells and its importance weight (the GHK method).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.addressed import scramble, uniform_at
from mnarimpute.arrays import Floats, Ints, distinct_rows
from mnarimpute.compiled import inlined, kernel, leaf_kernel
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.regression import Regressors, shared_part
from mnarimpute.mixture.triangular import reorder
from mnarimpute.mixture.variates import LANES, normal_quantile, truncate_each

PARTICLES = 16
PARTICLES_PER_LEVEL, MOST_EXTRA = 8, 100  # with many levels, about one each
NO_SLOPES = np.empty((0, 0))


class IncompleteRows(NamedTuple):
    """Rows to impute. Coordinate 0 is the constant 1, so column j is coordinate j + 1."""

    lower: Floats  # (rows, columns)
    upper: Floats  # (rows, columns)
    levels: Ints  # (rows, nominal columns) numbered in one run, -1 where blank
    level_edges: Ints
    particles: Ints  # (rows,) 0 when the closed form serves
    pattern: Ints  # (rows,)
    orders: Ints  # (patterns, coordinates) the exact coordinates, the censored, then the blank
    exact: Ints  # (patterns,) where the exact ones end
    known: Ints  # (patterns,) where the censored ones end
    regressors: Regressors
    guess: Floats  # (rows, responses) at which products are first evaluated

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        blank, censored, unnamed = matrix.blank, matrix.censored, matrix.levels < 0
        examples, pattern = distinct_rows(np.hstack([blank, censored]))
        status = np.pad(censored[examples] + 2 * blank[examples], ((0, 0), (1, 0)))
        widest = (unnamed * matrix.sizes).max(axis=1, initial=0)
        return cls(
            lower=np.ascontiguousarray(matrix.lower),
            upper=np.ascontiguousarray(matrix.upper),
            levels=np.ascontiguousarray(
                np.where(unnamed, -1, matrix.levels + matrix.level_edges[:-1])
            ),
            level_edges=matrix.level_edges,
            particles=np.maximum(
                PARTICLES * censored.any(axis=1),
                np.minimum(PARTICLES_PER_LEVEL * widest, widest + MOST_EXTRA),
            ),
            pattern=pattern,
            orders=np.argsort(status, axis=1, kind="stable"),
            exact=(status == 0).sum(axis=1),
            known=(status < 2).sum(axis=1),
            regressors=matrix.regressors,
            guess=matrix.middles,
        )


class Completions(NamedTuple):
    """Several completions of each row, on the model's scale."""

    responses: Floats  # (rows, candidates, responses)
    levels: Ints  # (rows, candidates, nominal columns) numbered in one run
    component: Ints  # (rows, candidates)
    spread: Floats  # (rows, candidates, responses) conditional SD of each cell in its component
    membership: Floats  # (rows, K) the probability with which each component was picked


@leaf_kernel
def conditional_loadings(ordered: Floats, known: int, loadings: Floats) -> None:
    """Write the inverse of W's blank block: blanks = their mean + loadings · normal noise."""
    for j in range(known, len(ordered)):
        for c in range(known, j + 1):
            rest = 1.0 if c == j else 0.0
            for b in range(c, j):
                rest -= ordered[j, b] * loadings[b, c]
            loadings[j, c] = rest / ordered[j, j]


@inlined
def regress(ordered: Floats, k: int | np.uint64, j: int, values: Floats, particle: int) -> float:
    """The mean of coordinate j in component k, given the earlier coordinates."""
    total = 0.0
    for b in range(j):
        total -= ordered[k, j, b] * values[particle, b]
    return float(total / ordered[k, j, j])


@inlined
def pick(cumulative: Floats, uniform: float) -> int:
    """Invert a distribution given by its running sums, by bisection."""
    target, index, left = uniform * cumulative[-1], 0, len(cumulative)
    while left > 1:
        index += left // 2 * (cumulative[index + left // 2 - 1] < target)
        left -= left // 2
    return index


@kernel
def running_shares(log_shares: Floats, edges: Ints) -> Floats:
    """Running sums of each component's shares, within each nominal column."""
    sums = np.exp(log_shares)
    for k in range(len(sums)):
        for c in range(edges.size - 1):
            for level in range(edges[c] + 1, edges[c + 1]):
                sums[k, level] += sums[k, level - 1]
    return sums


class Particles(NamedTuple):
    """The terms of one row's conditional. Coordinates are in the order of the row's pattern."""

    component: Ints  # (particles,)
    strata: Floats  # (particles, 2) start and width of the uniform for the first uncertain cell
    log_weight: Floats  # (particles,)
    values: Floats  # (particles, coordinates) without the offsets; blanks are not filled
    offsets: Floats  # (particles, coordinates) the level effects and the shared regression
    levels: Ints  # (particles, nominal columns)
    draws: Floats  # (3, particles) for `truncate_each`
    running_shares: Floats  # (K, levels)


@inlined
def weigh_exact_cells(
    key: int,
    mixture: Mixture,
    ordered: Floats,
    rows: IncompleteRows,
    i: int,
    shared: Floats,
    particles: Particles,
    p: int,
) -> None:
    """Draw a particle's blank levels, and add the log density of what is known exactly."""
    order, values, offsets = rows.orders[rows.pattern[i]], particles.values, particles.offsets
    size, nominal, k = values.shape[1], rows.levels.shape[1], particles.component[p]
    first, log_density = size - mixture.effects.shape[1], 0.0
    for j in range(first, size):
        offsets[p, j] = shared[np.uint64(order[j] - first)]
    for c in range(nominal):
        level = rows.levels[i, c]
        if level < 0:
            uniform = stratified(particles, p, uniform_at(key, p * (size + nominal) + size + c))
            edges = rows.level_edges
            level = edges[c] + pick(particles.running_shares[k, edges[c] : edges[c + 1]], uniform)
        else:
            log_density += mixture.log_shares[k, level]
        particles.levels[p, c] = level
        for j in range(first, size):
            offsets[p, j] += mixture.effects[level, np.uint64(order[j] - first)]
    for j in range(1, rows.exact[rows.pattern[i]]):
        values[p, j] = rows.lower[i, np.uint64(order[j] - 1)] - offsets[p, j]
        z = 0.0
        for b in range(j + 1):
            z += ordered[k, j, b] * values[p, b]
        log_density -= 0.5 * z * z
    particles.log_weight[p] += log_density


@inlined
def stratified(particles: Particles, p: int, uniform: float) -> float:
    """The uniform for a particle's next uncertain cell. Only the first is held to its stratum."""
    own = particles.strata[p, 0] + particles.strata[p, 1] * uniform
    particles.strata[p, 0], particles.strata[p, 1] = 0.0, 1.0
    return float(own)


@inlined
def weigh_censored_cells(
    key: int, ordered: Floats, rows: IncompleteRows, i: int, particles: Particles, count: int
) -> None:
    """Draw each censored cell in every particle, and add the log probability of its interval."""
    pattern, values, draws = rows.pattern[i], particles.values, particles.draws
    stride = values.shape[1] + rows.levels.shape[1]
    for j in range(np.uint64(rows.exact[pattern]), np.uint64(rows.known[pattern])):
        column = rows.orders[pattern, j] - 1
        lower, upper = rows.lower[i, column], rows.upper[i, column]
        for p in range(count):
            k = np.uint64(particles.component[p])
            values[p, j] = regress(ordered, k, j, values, p)
            mean, scale = values[p, j] + particles.offsets[p, j], ordered[k, j, j]
            draws[0, p] = stratified(particles, p, uniform_at(key, p * stride + np.int64(j)))
            draws[1, p], draws[2, p] = (lower - mean) * scale, (upper - mean) * scale
        truncate_each(draws, count)
        for p in range(count):
            values[p, j] += draws[0, p] / ordered[np.uint64(particles.component[p]), j, j]
            particles.log_weight[p] += draws[1, p]


@inlined
def share_out(base: Floats, membership: Floats, budget: int, particles: Particles) -> int:
    """Give each component one particle, and more in proportion to its membership."""
    count = 0
    for k in range(base.size):
        own = 1 + int(budget * membership[k]) if budget else 1
        for r in range(own):
            particles.component[count] = k
            particles.strata[count, 0], particles.strata[count, 1] = r / own, 1 / own
            particles.log_weight[count] = base[k] - math.log(own) if own > 1 else base[k]
            count += 1
    return count


@inlined
def accumulate(particles: Particles, count: int, cumulative: Floats, membership: Floats) -> None:
    """Turn log weights into running sums, and into the share of each component."""
    top, total = -np.inf, 0.0
    for p in range(count):
        top = max(top, particles.log_weight[p])
    for k in range(membership.size):
        membership[k] = 0.0
    for p in range(count):
        weight = math.exp(particles.log_weight[p] - top)
        total += weight
        cumulative[p] = total
        membership[particles.component[p]] += weight
    for k in range(membership.size):
        membership[k] /= total


@kernel
def draw_completions(
    key: int,
    mixture: Mixture,
    rows: IncompleteRows,
    subset: Ints,
    numbers: Ints,
    log_boost: Floats,
    slopes: Floats,
) -> Completions:
    """Draw the candidates with the given `numbers` for each row of `subset`.

    The draws are from f(y | row) · exp(log_boost[component] + slopes · y), which is closed form:
    a normal's mean moves by Σ · slopes and its weight grows by its moment generating function.
    `slopes` has a line for each row of `subset`, or none. Each random number is fixed by `key`,
    the row and the candidate's number. It is quickest with `subset` sorted by pattern.
    """
    components, size = mixture.whitening.shape[:2]
    responses, nominal = mixture.effects.shape[1], rows.levels.shape[1]
    most = components
    for i in subset:
        most = max(most, components + rows.particles[i])
    particles = Particles(
        np.empty(most, np.int64),
        np.empty((most, 2)),
        np.empty(most),
        np.ones((most, size)),
        np.zeros((most, size)),
        np.empty((most, nominal), np.int64),
        np.zeros((3, most + LANES)),
        running_shares(mixture.log_shares, rows.level_edges),
    )
    out = Completions(
        np.empty((subset.size, numbers.size, responses)),
        np.empty((subset.size, numbers.size, nominal), np.int64),
        np.empty((subset.size, numbers.size), np.int64),
        np.zeros((subset.size, numbers.size, responses)),
        np.zeros((subset.size, components)),
    )
    room = (
        np.empty((2, components, size, size)),
        np.empty((2, components)),
        np.empty(most),
        np.zeros((components, size)),
        np.empty(responses),
    )
    _complete_rows(key, mixture, rows, subset, numbers, log_boost, slopes, particles, room, out)
    return out


@leaf_kernel
def _complete_rows(
    key: int,
    mixture: Mixture,
    rows: IncompleteRows,
    subset: Ints,
    numbers: Ints,
    log_boost: Floats,
    slopes: Floats,
    particles: Particles,
    room: tuple[Floats, ...],
    out: Completions,
) -> None:
    matrices, weights, cumulative, pushes, shared = room
    ordered, loadings, base, membership = matrices[0], matrices[1], weights[0], weights[1]
    (components, size), values = pushes.shape, particles.values
    first, nominal, pattern, known = size - shared.size, rows.levels.shape[1], -1, 0
    for r in range(subset.size):
        i = subset[r]
        if rows.pattern[i] != pattern:
            pattern = rows.pattern[i]
            known = rows.known[pattern]
            for k in range(components):
                reorder(mixture.whitening[k], rows.orders[pattern], ordered[k])
                conditional_loadings(ordered[k], known, loadings[k])
                base[k] = mixture.log_weights[k] + log_boost[k]
                for j in range(1, rows.exact[pattern]):
                    base[k] += math.log(ordered[k, j, j])
        row_key, count = scramble(key, i), 0
        shared_part(
            rows.regressors, mixture.coefficients, mixture.group_effects, i, rows.guess[i], shared
        )
        for stage in range(2 if rows.particles[i] else 1):  # the first pass guides the second
            count = share_out(base, membership, stage * rows.particles[i], particles)
            particle_key = scramble(row_key, -2 - stage - 2 * numbers[0])
            for p in range(count):
                weigh_exact_cells(particle_key, mixture, ordered, rows, i, shared, particles, p)
            weigh_censored_cells(particle_key, ordered, rows, i, particles, count)
            for p in range(count if len(slopes) else 0):
                k = particles.component[p]
                for j in range(known, size):
                    push = 0.0
                    for b in range(j, size):
                        push += slopes[r, rows.orders[pattern, b] - first] * loadings[k, b, j]
                    pushes[k, j], values[p, j] = push, regress(ordered, k, j, values, p)
                    slope = slopes[r, rows.orders[pattern, j] - first]
                    particles.log_weight[p] += (
                        slope * (values[p, j] + particles.offsets[p, j]) + push**2 / 2
                    )
            accumulate(particles, count, cumulative, membership)
        for k in range(components):
            out.membership[r, k] = membership[k]
        for s in range(numbers.size):
            address = numbers[s] * size
            p = pick(cumulative[:count], uniform_at(row_key, address))
            k = out.component[r, s] = particles.component[p]
            for c in range(nominal):
                out.levels[r, s, c] = particles.levels[p, c]
            for j in range(first, size):
                a = rows.orders[pattern, j] - first
                if j >= known:
                    z = pushes[k, j] + normal_quantile(uniform_at(row_key, address + j))
                    values[p, j] = regress(ordered, k, j, values, p) + z / ordered[k, j, j]
                    variance = 0.0
                    for b in range(known, j + 1):
                        variance += loadings[k, j, b] ** 2
                    out.spread[r, s, a] = math.sqrt(variance)
                elif j >= rows.exact[pattern]:
                    out.spread[r, s, a] = 1 / ordered[k, j, j]
                out.responses[r, s, a] = values[p, j] + particles.offsets[p, j]


def draw_plainly(
    key: int, mixture: Mixture, rows: IncompleteRows, subset: Ints, count: int = 1
) -> Completions:
    """The first `count` candidates of each row, from f(y | row) itself."""
    flat = np.zeros(len(mixture.log_weights))
    return draw_completions(key, mixture, rows, subset, np.arange(count), flat, NO_SLOPES)
