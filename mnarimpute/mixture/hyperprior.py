"""Full conditionals of the components' prior: μ₀, h, f and Φ."""

import math

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.compiled import kernel, leaf_kernel
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.triangular import add_precision, factorise, solve_transposed


@kernel
def flipped_factor(rate: Floats, size: int) -> Floats:
    """The Cholesky factor of twice the rate's leading block, with coordinates last to first."""
    flipped = np.empty((size, size))
    for a in range(size):
        for b in range(size):
            flipped[a, b] = 2.0 * rate[size - 1 - a, size - 1 - b]
    factorise(flipped, size)
    return flipped


@kernel
def draw_full_root(rng: np.random.Generator, shape: Floats, flipped: Floats, root: Floats) -> None:
    """Draw a Cholesky factor L with density ∝ Π L_jj^(2 shape_j − 1) exp(−tr L′ rate L).

    That is Bartlett's decomposition, on the rate's `flipped_factor`.
    """
    size = shape.size
    column = np.empty(size)
    for j in range(size):
        below = size - 1 - j
        for i in range(below):
            column[i] = rng.standard_normal()
        column[below] = math.sqrt(2.0 * rng.standard_gamma(shape[j]))
        solve_transposed(flipped, column, below + 1)
        for i in range(below + 1):
            root[size - 1 - i, j] = column[i]


@leaf_kernel
def draw_extra_df(
    rng: np.random.Generator, choices: Floats, shape: Floats, count: int, likeness: float
) -> float:
    """Draw ν = f − p given `count` components, with Φ integrated out, since the two move together.

    p(ν) ∝ exp(ν · likeness) Π_j Γ(shape_j + count · f/2) / Γ((ν + j)/2)^count, for j = 1 … p.
    `likeness` is ½ Σ_k log(|Σ_k⁻¹| / |2 rate|), which is greatest when the Σ_k are equal.
    """
    best, drawn = -np.inf, choices[0]
    if choices.size == 1:
        return float(drawn)
    for extra in choices:
        score = extra * likeness - math.log(rng.standard_exponential())  # Gumbel
        for j in range(shape.size):
            score += math.lgamma(shape[j] + 0.5 * count * (extra + shape.size))
            score -= count * math.lgamma(0.5 * (extra + 1 + j))
        if score > best:
            best, drawn = score, extra
    return float(drawn)


@kernel
def update_prior(
    rng: np.random.Generator,
    constants: Constants,
    moments: Floats,
    whitening: Floats,
    extra_df: Floats,
    prior_root: Floats,
) -> None:
    """Draw f, then the prior moments. As published, φ_j ~ Gamma(a + Kf/2, b + ½ Σ_k [Σ_k⁻¹]_jj).

    Empty components are integrated out: as mere echoes of the prior they would hold it still.
    """
    edges, size = constants.edges, constants.floor.size
    for block in range(edges.size - 1):
        start, stop = edges[block], edges[block + 1]
        shape, rate = constants.shape[block, :stop].copy(), np.zeros((size, size))
        occupied, likeness = 0, 0.0
        for k in range(len(moments)):
            if moments[k, 0, 0] > 0:
                add_precision(whitening[k], start, stop, rate)
                occupied += 1
                for j in range(start, stop):
                    likeness += math.log(whitening[k, j, j])
        for j in range(stop):
            for i in range(stop):
                share = 0.5 if i == j or constants.learned else 0.0  # the published Φ is diagonal
                rate[j, i] = constants.rate[block, j, i] + share * rate[j, i]
        flipped = flipped_factor(rate, stop)
        for j in range(stop - start):
            likeness -= occupied * math.log(flipped[j, j])
        extra_df[block] = draw_extra_df(rng, constants.extra_dfs, shape[start:], occupied, likeness)
        for j in range(stop):
            shape[j] += 0.5 * occupied * (stop - start + (extra_df[block] if j >= start else 0.0))
        if constants.learned:
            draw_full_root(rng, shape, flipped, prior_root[block])
        else:
            for j in range(1, stop):
                prior_root[block, j, j] = math.sqrt(rng.standard_gamma(shape[j]) / rate[j, j])
