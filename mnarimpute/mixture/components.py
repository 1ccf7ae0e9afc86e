"""Full conditionals of the components (μ_k, Σ_k)."""

import math

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.compiled import kernel, leaf_kernel
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.triangular import factorise, solve_transposed

BATCH = 64


@leaf_kernel
def add_batch(batch: Floats, moments: Floats) -> None:
    for a in range(len(batch)):
        for b in range(a + 1):
            total = 0.0
            for i in range(BATCH):
                total += batch[a, i] * batch[b, i]
            moments[a, b] += total


@kernel
def update_moments(values: Floats, labels: Ints, moments: Floats) -> None:
    """Sum v v′ over each component's rows: n_k, n_k ȳ_k and the raw scatter in one matrix.

    Rows wait in a batch for their component, so that the sums run along rows and vectorise.
    """
    count, size = moments.shape[:2]
    batches, waiting = np.empty((count, size, BATCH + 8)), np.zeros(count, np.uint64)
    moments.fill(0.0)
    for i in range(labels.size):
        k = np.uint64(labels[i])  # unsigned, so that indexing need not look for negatives
        slot = waiting[k]
        for a in range(size):
            batches[k, a, slot] = values[i, a]
        waiting[k] = (slot + np.uint64(1)) % np.uint64(BATCH)
        if waiting[k] == 0:
            add_batch(batches[k], moments[k])
    for g in range(count):
        if waiting[g]:
            batches[g, :, waiting[g] :] = 0.0
            add_batch(batches[g], moments[g])


@leaf_kernel
def draw_whitening(
    rng: np.random.Generator,
    root: Floats,
    df: float,
    start: int,
    stop: int,
    whitening: Floats,
) -> None:
    """Draw rows of W = A L⁻¹, where L L′ is the posterior moments and A is Bartlett's triangle.

    Together the rows are Σ ~ IW(f + n, Φ + S + hn/(h + n) (ȳ − μ₀)(ȳ − μ₀)′) and
    μ | Σ ~ N((hμ₀ + nȳ)/(h + n), Σ/(h + n)), where `df` is f + n − p.
    """
    for j in range(start, stop):
        row = whitening[j]
        for i in range(j):
            row[i] = rng.standard_normal()
        row[j] = math.sqrt(2.0 * rng.standard_gamma(0.5 * (df + 1 + j - start)))
        solve_transposed(root, row, j + 1)


@kernel
def update_components(
    rng: np.random.Generator,
    constants: Constants,
    extra_df: Floats,
    prior_root: Floats,
    moments: Floats,
    whitening: Floats,
    chosen: Flags,
) -> None:
    """Draw the chosen components, which are all occupied or all empty."""
    floor, edges = constants.floor, constants.edges
    prior, root = np.zeros(moments.shape[1:]), np.zeros(moments.shape[1:])
    for block in range(edges.size - 1):
        start, stop = edges[block], edges[block + 1]
        for a in range(stop):
            for b in range(a + 1):
                root[a, b], prior[a, b] = prior_root[block, a, b], 0.0
                for c in range(b + 1):
                    prior[a, b] += prior_root[block, a, c] * prior_root[block, b, c]
        for k in range(len(moments)):
            count = moments[k, 0, 0]
            if not chosen[k]:
                continue
            if count > 0:
                for a in range(stop):
                    for b in range(a + 1):
                        root[a, b] = prior[a, b] + moments[k, a, b]
                    if a >= start:
                        root[a, a] += count * floor[a]
                factorise(root, stop)
            draw_whitening(rng, root, extra_df[block] + count, start, stop, whitening[k])


@kernel
def update_centres(
    rng: np.random.Generator, h: float, variance: float, moments: Floats, whitening: Floats
) -> None:
    """With Σ_k = variance · I, draw μ_k ~ N(n_k ȳ_k/(h + n_k), Σ_k/(h + n_k))."""
    sd = math.sqrt(variance)
    for k in range(len(moments)):
        weight = h + moments[k, 0, 0]
        for j in range(1, moments.shape[1]):
            centre = moments[k, j, 0] / weight + sd / math.sqrt(weight) * rng.standard_normal()
            whitening[k, j, 0], whitening[k, j, j] = -centre / sd, 1.0 / sd
