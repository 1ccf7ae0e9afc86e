"""Full conditionals of the numeric cells that are blank or known only to lie in an interval."""

import numpy as np

from mnarimpute.arrays import Floats, Places
from mnarimpute.compiled import kernel
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.regression import Links, redraw_cell
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.triangular import add_precision, factorise


@kernel
def precisions(whitening: Floats) -> Floats:
    """Λ_k = W_k′W_k, so that log N(v) = −½ v′Λv + constant."""
    result = np.zeros(whitening.shape)
    for k in range(len(whitening)):
        add_precision(whitening[k], 1, whitening.shape[1], result[k])
    return result


@kernel
def factorise_gaps(precision: Floats, gaps: Places, root: Floats) -> None:
    """Write the Cholesky factor of Λ_gg, mirrored, with its diagonal inverted to save divisions."""
    for a in range(gaps.size):
        for b in range(a + 1):
            root[a, b] = precision[gaps[a], gaps[b]]
    factorise(root, gaps.size)
    for a in range(gaps.size):
        root[a, a] = 1 / root[a, a]
        for b in range(a):
            root[b, a] = root[a, b]


@kernel
def update_gaps(
    rng: np.random.Generator, layout: Layout, precision: Floats, state: ChainState
) -> None:
    """Draw each row's gaps g from N(−Λ_gg⁻¹ Λ_go v_o, Λ_gg⁻¹), given its other coordinates o.

    The two triangular solves are written out, as slicing for a call would cost more than they do.
    """
    values, labels, starts = state.values, state.labels, layout.starts.astype(np.uint64)
    size, orders = values.shape[1], layout.orders.astype(np.uint64)
    roots, solved = np.empty(precision.shape), np.empty(size)
    factored_for = np.full(len(precision), -1)
    for pattern in range(len(orders)):
        gaps = orders[pattern, layout.known[pattern] :]
        for i in range(starts[pattern], starts[pattern + (gaps.size > 0)]):
            k = np.uint64(labels[i])
            if factored_for[k] != pattern:
                factorise_gaps(precision[k], gaps, roots[k])
                factored_for[k] = pattern
            for a in range(gaps.size):
                values[i, gaps[a]] = 0.0
            for a in range(gaps.size):
                rest, j = 0.0, gaps[a]
                for b in range(size):
                    rest -= precision[k, j, b] * values[i, b]
                for b in range(a):
                    rest -= roots[k, a, b] * solved[b]
                solved[a] = rest * roots[k, a, a]
            for back in range(gaps.size):
                g = np.uint64(gaps.size - 1 - back)
                rest = solved[g] + rng.standard_normal()
                for later in range(g + np.uint64(1), np.uint64(gaps.size)):
                    rest -= roots[k, g, later] * solved[later]
                solved[g] = values[i, gaps[g]] = rest * roots[k, g, g]


@kernel
def update_censored(
    rng: np.random.Generator, layout: Layout, precision: Floats, links: Links, state: ChainState
) -> None:
    """Draw each censored cell from its normal given the rest of the row, cut to its interval."""
    values, shift, labels, censored, limits = (
        state.values,
        state.shift,
        state.labels,
        layout.censored,
        layout.limits,
    )
    loadings, features = layout.regressors.terms.loadings, layout.regressors.features
    for cell in range(len(censored)):
        i, ends = censored[cell, 0], (limits[cell, 0], limits[cell, 1], 0.0)
        place = labels[i], censored[cell, 1] - layout.first_response, i, i
        redraw_cell(rng.random(), ends, place, precision, links, loadings, features, values, shift)
