"""Full conditionals for nominal columns.

A level acts twice. Each component has its own shares of the levels, and each level adds a random
effect to the responses, so that 500 industries need not mean 500 components.
"""

import math

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import kernel
from mnarimpute.mixture.components import draw_whitening
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.triangular import add_precision, draw_from_precision, factorise
from mnarimpute.mixture.variates import draw_log_gamma


@kernel
def update_level_counts(levels: Ints, labels: Ints, counts: Floats) -> None:
    counts[:] = 0.0
    for c in range(len(levels)):
        for i in range(labels.size):
            counts[labels[i], levels[c, i]] += 1.0


@kernel
def update_shares(
    rng: np.random.Generator, edges: Ints, prior_counts: Floats, counts: Floats, log_shares: Floats
) -> None:
    """Draw each component's level shares from Dirichlet(prior counts + counts)."""
    for k in range(len(counts)):
        for c in range(edges.size - 1):
            total = 0.0
            for level in range(edges[c], edges[c + 1]):
                log_shares[k, level] = draw_log_gamma(rng, prior_counts[level] + counts[k, level])
                total += math.exp(log_shares[k, level])
            for level in range(edges[c], edges[c + 1]):
                log_shares[k, level] -= math.log(total)


@kernel
def update_blank_levels(
    rng: np.random.Generator, layout: Layout, precision: Floats, state: ChainState
) -> None:
    """Draw each blank level ∝ its share in the row's component × N(y − its effect; μ_k, Σ_k)."""
    values, effects, first = state.values, state.effects, layout.first_response
    responses = effects.shape[1]
    pull = np.empty(responses)
    for cell in range(len(layout.blank_levels)):
        i, c = layout.blank_levels[cell, 0], layout.blank_levels[cell, 1]
        k, old = state.labels[i], state.levels[c, i]
        for a in range(responses):
            pull[a] = 0.0
            for b in range(values.shape[1]):
                pull[a] += precision[k, first + a, b] * values[i, b]
        best, new = -np.inf, old
        for level in range(layout.level_edges[c], layout.level_edges[c + 1]):
            score = state.log_shares[k, level] - math.log(rng.standard_exponential())  # Gumbel
            for a in range(responses):
                bend = 0.0
                for b in range(responses):
                    bend += precision[k, first + a, first + b] * (
                        effects[old, b] - effects[level, b]
                    )
                score -= (effects[old, a] - effects[level, a]) * (pull[a] + 0.5 * bend)
            if score > best:
                best, new = score, level
        state.levels[c, i] = new
        for a in range(responses):
            values[i, first + a] += effects[old, a] - effects[new, a]


@kernel
def draw_effect_precision(
    rng: np.random.Generator, effects: Floats, rate: Floats, scales: Floats
) -> Floats:
    """Draw T⁻¹ and then its scales ψ, for effects ~ N(0, T), T ~ IW(q + 1, diag ψ).

    With ψ_j ~ Gamma(½, rate_j) each SD is half-t (Huang & Wand 2013), so it can reach zero.
    """
    size = scales.size
    root, whitening = np.zeros((size, size)), np.zeros((size, size))
    for a in range(size):
        root[a, a] = scales[a]
        for b in range(a + 1):
            for level in range(len(effects)):
                root[a, b] += effects[level, a] * effects[level, b]
    factorise(root, size)
    draw_whitening(rng, root, 1.0 + len(effects), 0, size, whitening)
    precision = np.zeros((size, size))
    add_precision(whitening, 0, size, precision)
    for a in range(size):
        scales[a] = rng.standard_gamma(0.5 * (size + 2)) / (rate[a] + 0.5 * precision[a, a])
    return precision


@kernel
def update_effects(
    rng: np.random.Generator, layout: Layout, rate: Floats, precision: Floats, state: ChainState
) -> None:
    """Draw each level's effect, a normal with precision T⁻¹ + Σ_{rows of the level} Λ_{z_i}."""
    values, levels, labels, effects = state.values, state.levels, state.labels, state.effects
    first, responses, size = layout.first_response, effects.shape[1], values.shape[1]
    root, vector = np.empty((responses, responses)), np.empty(responses)
    for c in range(len(levels)):
        start, stop = layout.level_edges[c], layout.level_edges[c + 1]
        own = effects[start:stop]
        prior = draw_effect_precision(rng, own, rate[c], state.effect_scales[c])
        sums, change = np.zeros((len(own), len(precision), size)), np.empty(own.shape)
        for i in range(labels.size):
            level, k = np.uint64(levels[c, i] - start), np.uint64(labels[i])
            for b in range(size):
                sums[level, k, b] += values[i, b]
        for row in range(len(own)):
            for a in range(responses):  # the draw is of the change from the present effect
                vector[a] = 0.0
                for b in range(responses):
                    root[a, b] = prior[a, b]
                    vector[a] -= prior[a, b] * own[row, b]
                for g in range(len(precision)):
                    if sums[row, g, 0] > 0:
                        for b in range(size):
                            vector[a] += precision[g, first + a, b] * sums[row, g, b]
                        for b in range(a + 1):
                            root[a, b] += sums[row, g, 0] * precision[g, first + a, first + b]
            factorise(root, responses)
            draw_from_precision(rng, root, vector, responses)
            for a in range(responses):
                change[row, a] = vector[a]
                own[row, a] += vector[a]
        for i in range(labels.size):
            level = np.uint64(levels[c, i] - start)
            for a in range(responses):
                values[i, np.uint64(first + a)] -= change[level, a]
