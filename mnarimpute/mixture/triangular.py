"""Linear algebra on small triangular matrices, where a LAPACK call costs more than the work.

A component is held as its whitening matrix W. It is lower triangular, and for a row v = (1, y),
W v = (1, z) with z standard normal. Row j of W is thus the regression of coordinate j on the
earlier ones, divided by its residual SD, and W⁻¹ holds μ and the Cholesky factor of Σ.
"""

import math

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import inlined, leaf_kernel


@leaf_kernel
def factorise(matrix: Floats, size: int) -> None:
    """Overwrite the lower triangle of the leading block with its Cholesky factor."""
    for j in range(size):
        for i in range(j + 1):
            rest = matrix[j, i]
            for g in range(i):
                rest -= matrix[j, g] * matrix[i, g]
            if i < j:
                matrix[j, i] = rest / matrix[i, i]
            else:  # rounding must not turn a tiny pivot negative
                matrix[j, j] = math.sqrt(max(rest, 1e-14 * matrix[j, j]))


@inlined
def solve_lower(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite the vector with L⁻¹ vector."""
    for j in range(size):
        rest = vector[j]
        for i in range(j):
            rest -= factor[j, i] * vector[i]
        vector[j] = rest / factor[j, j]


@inlined
def solve_transposed(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite the vector with L⁻ᵀ vector."""
    for j in range(size - 1, -1, -1):
        solved = vector[j] / factor[j, j]
        vector[j] = solved
        for i in range(j):
            vector[i] -= factor[j, i] * solved


@inlined
def draw_from_precision(
    rng: np.random.Generator, factor: Floats, vector: Floats, size: int
) -> None:
    """Overwrite the vector b with a draw from N(Λ⁻¹b, Λ⁻¹), given the Cholesky factor of Λ."""
    solve_lower(factor, vector, size)
    for j in range(size):
        vector[j] += rng.standard_normal()
    solve_transposed(factor, vector, size)


@leaf_kernel
def add_precision(whitening: Floats, start: int, stop: int, total: Floats) -> None:
    """Add WᵀW, over the rows of W from `start` to `stop`, to the total."""
    for j in range(start, stop):
        for a in range(j + 1):
            entry = whitening[j, a]
            for b in range(j + 1):
                total[a, b] += entry * whitening[j, b]


@leaf_kernel
def reorder(whitening: Floats, order: Ints, out: Floats) -> None:
    """Write the whitening matrix of the same normal with its coordinates in another order.

    Its leading rows are then the marginal of the leading coordinates, and the others are their
    conditional. Rotating pairs of rows restores the triangle and leaves WᵀW as it was.
    """
    size = order.size
    for j in range(size):
        for c in range(size):
            out[j, c] = whitening[j, order[c]]
    for c in range(size - 1, 0, -1):
        for j in range(1, c):
            if out[j, c] != 0.0:
                length = math.sqrt(out[j, c] ** 2 + out[j + 1, c] ** 2)
                sine, cosine = out[j, c] / length, out[j + 1, c] / length
                for i in range(c + 1):
                    above, below = out[j, i], out[j + 1, i]
                    out[j, i] = cosine * above - sine * below
                    out[j + 1, i] = sine * above + cosine * below
                out[j, c] = 0.0
        if out[c, c] < 0.0:
            for i in range(c + 1):
                out[c, i] = -out[c, i]
