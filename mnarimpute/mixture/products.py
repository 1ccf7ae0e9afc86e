"""Completions under a model with products of responses, whose conditional has no closed form.

They are drawn with each product at a guess. The gaps then take on what the products really add,
and a few Gibbs steps let the later responses inform the earlier ones.
"""

import math

import numpy as np

from mnarimpute.addressed import scramble, uniform_at
from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import inlined, kernel
from mnarimpute.mixture.cells import precisions
from mnarimpute.mixture.conditionals import Completions, IncompleteRows
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.regression import link, redraw_cell, shared_part, term_value

SCANS = 6


@inlined
def redraw_component(key: int, mixture: Mixture, base: Floats, values: Floats, levels: Ints) -> int:
    best, drawn = -np.inf, 0
    for k in range(base.size):
        score = base[k] - math.log(-math.log(uniform_at(key, k)))  # Gumbel
        for level in levels:
            score += mixture.log_shares[k, level]
        for j in range(1, values.shape[1]):
            z = 0.0
            for b in range(j + 1):
                z += mixture.whitening[k, j, b] * values[0, b]
            score -= 0.5 * z * z
        if score > best:
            best, drawn = score, k
    return drawn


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
    shared, coefficients, size = rows.regressors, mixture.coefficients, mixture.whitening.shape[1]
    terms, features, responses = shared.terms, shared.features, mixture.effects.shape[1]
    precision, first, base = (
        precisions(mixture.whitening),
        size - responses,
        mixture.log_weights + log_boost,
    )
    links, values, shift = (
        link(shared, coefficients, precision),
        np.ones((1, size)),
        np.empty((1, responses)),
    )
    for k in range(base.size):
        for j in range(1, size):
            base[k] += math.log(mixture.whitening[k, j, j])
    for r in range(subset.size):
        i = subset[r]
        lower, upper, guess = rows.lower[i, first - 1 :], rows.upper[i, first - 1 :], rows.guess[i]
        unsure = False
        for a in range(responses):
            unsure |= lower[a] < upper[a] and links.starts[a] < links.starts[a + 1]
        informed = rows.known[rows.pattern[i]] > first or len(slopes) > 0
        for j in range(1, first):
            values[0, j] = rows.lower[i, j - 1]
        for s in range(numbers.size if unsure else 0):
            u, levels, k = drawn.responses[r, s], drawn.levels[r, s], drawn.component[r, s]
            for t in range(coefficients.size):
                if coefficients[t] != 0.0 and terms.factors[t, 1] >= len(features):
                    added = term_value(terms, t, features, i, u) - term_value(
                        terms, t, features, i, guess
                    )
                    for a in range(responses):
                        if math.isinf(lower[a]) and math.isinf(upper[a]):
                            u[a] += coefficients[t] * added * terms.loadings[terms.target[t], a]
            if not informed:
                continue
            shared_part(shared, coefficients, mixture.group_effects, i, u, shift[0])
            for a in range(responses):
                for level in levels:
                    shift[0, a] += mixture.effects[level, a]
                values[0, first + a] = u[a] - shift[0, a]
            own_key = scramble(scramble(scramble(key, -3), i), numbers[s])
            for scan in range(SCANS):
                if scan == SCANS // 2:
                    k = drawn.component[r, s] = redraw_component(
                        own_key, mixture, base, values, levels
                    )
                for a in range(responses):
                    if lower[a] < upper[a]:
                        uniform = uniform_at(own_key, base.size + scan * responses + a)
                        limits = lower[a], upper[a], slopes[r, a] if len(slopes) else 0.0
                        redraw_cell(
                            uniform,
                            limits,
                            (k, a, 0, i),
                            precision,
                            links,
                            terms.loadings,
                            features,
                            values,
                            shift,
                        )
            for a in range(responses):
                u[a] = values[0, first + a] + shift[0, a]
