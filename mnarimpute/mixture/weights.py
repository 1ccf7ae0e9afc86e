"""Full conditionals of the stick-breaking weights and their concentration α."""

import math

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.compiled import kernel, leaf_kernel
from mnarimpute.mixture.variates import draw_log_gamma


@leaf_kernel
def draw_log_stick(rng: np.random.Generator, a: float, b: float) -> tuple[float, float]:
    """log v and log(1 − v) for v ~ Beta(a, b); 1 − v itself underflows when b is small."""
    taken, left = draw_log_gamma(rng, a), draw_log_gamma(rng, b)
    total = max(taken, left) + math.log1p(math.exp(-abs(taken - left)))
    return taken - total, left - total


@leaf_kernel
def update_weights(
    rng: np.random.Generator,
    alpha_shape: float,
    alpha_rate: float,
    moments: Floats,
    concentration: Floats,
    log_weights: Floats,
) -> None:
    """Draw v_k ~ Beta(1 + n_k, α + Σ_{g>k} n_g), then α ~ Gamma(a + J, b − Σ_{k≤J} log(1 − v_k)).

    J is the last occupied stick. The later ones are integrated out of α's draw, which they
    would only slow, and are then drawn from their prior.
    """
    last = log_weights.size - 1
    later, log_left, k = 0.0, 0.0, 0
    for g in range(last + 1):
        later += moments[g, 0, 0]
    while later > 0 and k < last:
        later -= moments[k, 0, 0]
        taken, left = draw_log_stick(rng, 1.0 + moments[k, 0, 0], concentration[0] + later)
        log_weights[k] = log_left + taken
        log_left += left
        k += 1
    concentration[0] = rng.standard_gamma(alpha_shape + k) / (alpha_rate - log_left)
    for g in range(k, last):
        left = -rng.standard_exponential() / concentration[0]
        log_weights[g] = log_left + math.log(-math.expm1(left))
        log_left += left
    log_weights[last] = log_left


@leaf_kernel
def swap_neighbours(
    rng: np.random.Generator, concentration: float, moments: Floats, level_counts: Floats, old: Ints
) -> None:
    """Metropolis swaps of neighbouring labels, with the sticks integrated out.

    Gibbs steps alone never move a large component past a small one, which inflates α. Only
    the tallies and each one's `old` label are swapped, because all else is drawn afresh.
    """
    size, later = moments.shape[1], 0.0
    for k in range(len(moments) - 2, -1, -1):
        first, second = moments[k, 0, 0], moments[k + 1, 0, 0]
        ratio = (concentration + later + second) / (concentration + later + first)
        if k == len(moments) - 2:  # the last stick is 1, so only one Beta integral is involved
            log_ratio = math.lgamma(1 + second) + math.lgamma(concentration + first)
            ratio = math.exp(
                log_ratio - math.lgamma(1 + first) - math.lgamma(concentration + second)
            )
        if first != second and rng.random() < ratio:
            old[k], old[k + 1] = old[k + 1], old[k]
            for a in range(size):
                for b in range(a + 1):
                    moments[k, a, b], moments[k + 1, a, b] = moments[k + 1, a, b], moments[k, a, b]
            for a in range(level_counts.shape[1]):
                held = level_counts[k, a]
                level_counts[k, a], level_counts[k + 1, a] = level_counts[k + 1, a], held
        later += moments[k + 1, 0, 0]


@kernel
def draw_offered(rng: np.random.Generator, log_weights: Floats, rows: int) -> Flags:
    """The components among which rows may move in this sweep: those with n π_k over a uniform.

    The choice does not look at the labels, so the posterior is kept. It leaves out most empty
    components, which would cost as much as the others and hardly ever get a row.
    """
    return log_weights >= min(math.log(rng.random() / rows), log_weights.max())
