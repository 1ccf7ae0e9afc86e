"""Full conditionals for the levels of nominal columns.

A level acts twice. Each component has its own shares of the levels, and each level adds a random
effect to the responses, so that 500 industries need not mean 500 components.
"""

import math

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.compiled import kernel, leaf_kernel
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.variates import vector_log

WINDOW = 24


@leaf_kernel
def update_level_counts(levels: Ints, labels: Ints, counts: Floats) -> None:
    counts[:] = 0.0
    for c in range(len(levels)):
        for i in range(labels.size):
            counts[labels[i], levels[c, i]] += 1.0


@leaf_kernel
def update_shares(
    rng: np.random.Generator,
    edges: Ints,
    prior_counts: Floats,
    counts: Floats,
    used: Flags,
    log_shares: Floats,
) -> None:
    """Draw each used component's level shares from Dirichlet(prior counts + counts)."""
    for k in range(len(counts)):
        for c in range(edges.size - 1 if used[k] else 0):
            total = 1e-300
            for level in range(edges[c], edges[c + 1]):
                log_shares[k, level] = rng.standard_gamma(prior_counts[level] + counts[k, level])
                total += log_shares[k, level]
            shares = log_shares[k, edges[c] : edges[c + 1]]
            for level in range(len(shares)):
                shares[level] = vector_log(max(shares[level] / total, 1e-300))


@kernel
def update_blank_levels(
    rng: np.random.Generator, layout: Layout, precision: Floats, state: ChainState
) -> None:
    """Draw each blank level ∝ its share in the row's component × N(y − its effect; μ_k, Σ_k).

    Of many levels, a random run of `WINDOW` around the present one is weighed.
    """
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
        start, size = layout.level_edges[c], layout.level_edges[c + 1] - layout.level_edges[c]
        least = old - start - int(rng.random() * WINDOW) if size > WINDOW else 0
        for place in range(least, least + min(size, WINDOW)):
            level = start + place % size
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
            state.shift[i, a] -= effects[old, a] - effects[new, a]
