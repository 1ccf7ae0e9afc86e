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
from mnarimpute.compiled import inlined, kernel
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.regression import Regressors, shared_part
from mnarimpute.mixture.triangular import reorder
from mnarimpute.mixture.variates import normal_quantile, truncated_normal

PARTICLES = 16
PARTICLES_PER_LEVEL = 8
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
            particles=np.maximum(PARTICLES * censored.any(axis=1), PARTICLES_PER_LEVEL * widest),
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


@kernel
def conditional_loadings(ordered: Floats, known: int, loadings: Floats) -> None:
    """Write the inverse of W's blank block: blanks = their mean + loadings · normal noise."""
    for j in range(known, len(ordered)):
        for c in range(known, j + 1):
            rest = 1.0 if c == j else 0.0
            for b in range(c, j):
                rest -= ordered[j, b] * loadings[b, c]
            loadings[j, c] = rest / ordered[j, j]


@inlined
def regress(ordered: Floats, k: int, j: int, values: Floats, particle: int) -> float:
    """The mean of coordinate j in component k, given the earlier coordinates."""
    total = 0.0
    for b in range(j):
        total -= ordered[k, j, b] * values[particle, b]
    return float(total / ordered[k, j, j])


@inlined
def pick(cumulative: Floats, count: int, uniform: float) -> int:
    """Invert a distribution given by its running sums."""
    target, index = uniform * cumulative[count - 1], 0
    while index < count - 1 and cumulative[index] < target:
        index += 1
    return index


@inlined
def pick_level(log_shares: Floats, k: int, start: int, stop: int, uniform: float) -> int:
    for level in range(start, stop - 1):
        uniform -= math.exp(log_shares[k, level])
        if uniform < 0:
            return level
    return stop - 1


class Particles(NamedTuple):
    """The terms of one row's conditional. Coordinates are in the order of the row's pattern."""

    component: Ints  # (particles,)
    strata: Floats  # (particles, 2) start and width of the uniform for the first uncertain cell
    log_weight: Floats  # (particles,)
    values: Floats  # (particles, coordinates) without the offsets; blanks are not filled
    offsets: Floats  # (particles, coordinates) the level effects and the shared regression
    levels: Ints  # (particles, nominal columns)


@inlined
def weigh_particles(
    key: int,
    mixture: Mixture,
    ordered: Floats,
    rows: IncompleteRows,
    i: int,
    shared: Floats,
    particles: Particles,
    count: int,
) -> None:
    """Draw each particle's uncertain cells, and add the log density of what is known."""
    pattern, values, offsets = rows.pattern[i], particles.values, particles.offsets
    size, nominal = values.shape[1], rows.levels.shape[1]
    first, exact = size - mixture.effects.shape[1], rows.exact[pattern]
    for p in range(count):
        k, log_weight, address = particles.component[p], 0.0, p * (size + nominal)
        start, width = particles.strata[p, 0], particles.strata[p, 1]
        for j in range(first, size):
            offsets[p, j] = shared[rows.orders[pattern, j] - first]
        for c in range(nominal):
            level = rows.levels[i, c]
            if level < 0:
                uniform = start + width * uniform_at(key, address + size + c)
                start, width = 0.0, 1.0
                edges = rows.level_edges
                level = pick_level(mixture.log_shares, k, edges[c], edges[c + 1], uniform)
            else:
                log_weight += mixture.log_shares[k, level]
            particles.levels[p, c] = level
            for j in range(first, size):
                offsets[p, j] += mixture.effects[level, rows.orders[pattern, j] - first]
        for j in range(1, exact):
            values[p, j] = rows.lower[i, rows.orders[pattern, j] - 1] - offsets[p, j]
            z = 0.0
            for b in range(j + 1):
                z += ordered[k, j, b] * values[p, b]
            log_weight -= 0.5 * z * z
        for j in range(exact, rows.known[pattern]):
            column, scale = rows.orders[pattern, j] - 1, ordered[k, j, j]
            mean = regress(ordered, k, j, values, p) + offsets[p, j]
            z, mass = truncated_normal(
                start + width * uniform_at(key, address + j),
                (rows.lower[i, column] - mean) * scale,
                (rows.upper[i, column] - mean) * scale,
            )
            start, width = 0.0, 1.0
            values[p, j] = mean + z / scale - offsets[p, j]
            log_weight += math.log(mass) if mass > 1e-290 else -0.5 * z * z
        particles.log_weight[p] += log_weight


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
    first, most = size - responses, components
    for i in subset:
        most = max(most, components + rows.particles[i])
    particles = Particles(
        np.empty(most, np.int64),
        np.empty((most, 2)),
        np.empty(most),
        np.ones((most, size)),
        np.zeros((most, size)),
        np.empty((most, nominal), np.int64),
    )
    out = Completions(
        np.empty((subset.size, numbers.size, responses)),
        np.empty((subset.size, numbers.size, nominal), np.int64),
        np.empty((subset.size, numbers.size), np.int64),
        np.zeros((subset.size, numbers.size, responses)),
        np.zeros((subset.size, components)),
    )
    ordered, loadings = np.empty(mixture.whitening.shape), np.empty(mixture.whitening.shape)
    base, cumulative, membership = np.empty(components), np.empty(most), np.empty(components)
    pushes, values = np.zeros((components, size)), particles.values
    pattern, known, shared = -1, 0, np.empty(responses)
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
            weigh_particles(particle_key, mixture, ordered, rows, i, shared, particles, count)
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
            p = pick(cumulative, count, uniform_at(row_key, address))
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
    return out


def draw_plainly(
    key: int, mixture: Mixture, rows: IncompleteRows, subset: Ints, count: int = 1
) -> Completions:
    """The first `count` candidates of each row, from f(y | row) itself."""
    flat = np.zeros(len(mixture.log_weights))
    return draw_completions(key, mixture, rows, subset, np.arange(count), flat, NO_SLOPES)
