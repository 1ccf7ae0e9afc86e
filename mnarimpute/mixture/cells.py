"""The full conditional of a row's gaps."""

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints, Places
from mnarimpute.compiled import kernel, leaf_kernel
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.triangular import add_precision, factorise


@kernel
def precisions(whitening: Floats, used: Flags) -> Floats:
    """Λ_k = W_k′W_k of the used components, so that log N(v) = −½ v′Λv + constant."""
    result = np.zeros(whitening.shape)
    for k in range(len(whitening)):
        add_precision(whitening[k], 1, whitening.shape[1] if used[k] else 0, result[k])
    return result


@leaf_kernel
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
    """Draw each row's gaps g from N(−Λ_gg⁻¹ Λ_go v_o, Λ_gg⁻¹), given its other coordinates o."""
    room = np.empty(precision.shape), np.empty(precision.shape[1]), np.full(len(precision), -1)
    _draw_gaps(rng, layout, precision, state.values, state.labels, room)


@leaf_kernel
def _draw_gaps(
    rng: np.random.Generator,
    layout: Layout,
    precision: Floats,
    values: Floats,
    labels: Ints,
    room: tuple[Floats, Floats, Ints],
) -> None:
    """The two triangular solves are written out, as a call would cost more than they do."""
    size, (roots, solved, factored_for) = values.shape[1], room
    starts, orders = layout.starts.view(np.uint64), layout.orders.view(np.uint64)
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
