"""One sweep of the blocked Gibbs sampler (Ishwaran & James 2001)."""

import numpy as np

from mnarimpute.compiled import slow_kernel
from mnarimpute.mixture.cells import precisions, update_gaps
from mnarimpute.mixture.components import update_centres, update_components, update_moments
from mnarimpute.mixture.effects import Effects, update_effects
from mnarimpute.mixture.hyperprior import update_prior
from mnarimpute.mixture.intervals import update_censored
from mnarimpute.mixture.labels import update_labels
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.nominal import (
    update_blank_levels,
    update_level_counts,
    update_shares,
)
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.regression import link, update_coefficients
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.weights import draw_offered, swap_neighbours, update_weights

# Of drawing the terms in a sweep: they are costly, and mix faster than the rest.
TERM_CHANCE = 1 / 3


@slow_kernel
def run_sweeps(
    rng: np.random.Generator, layout: Layout, constants: Constants, state: ChainState, count: int
) -> None:
    """Advance a chain: the parameters given the rows, then the rows given the parameters."""
    moments, whitening, df, root = state.moments, state.whitening, state.extra_df, state.prior_root
    shared, clusters = layout.regressors, layout.regressors.clusters
    levels = Effects(
        state.levels,
        layout.level_edges,
        np.ones(len(state.levels), np.int64),
        np.empty((0, 0)),
        state.effects,
        state.effect_scales,
        constants.effect_rate,
        layout.unseen[:0],
    )
    groups = Effects(
        clusters.levels,
        clusters.edges,
        clusters.waves,
        layout.cluster_means,
        state.group_effects,
        state.group_scales,
        constants.group_rate,
        layout.unseen,
    )
    for _ in range(count):
        update_moments(state.values, state.labels, moments)
        update_level_counts(state.levels, state.labels, state.level_counts)
        old = np.arange(len(moments))
        swap_neighbours(rng, state.concentration[0], moments, state.level_counts, old)
        update_weights(
            rng,
            constants.alpha_shape,
            constants.alpha_rate,
            moments,
            state.concentration,
            state.log_weights,
        )
        offered = draw_offered(rng, state.log_weights, state.labels.size)
        occupied = moments[:, 0, 0] > 0
        if constants.variance > 0:
            update_centres(rng, constants.h, constants.variance, moments, whitening)
        else:
            update_components(rng, constants, df, root, moments, whitening, occupied)
            update_prior(rng, constants, moments, whitening, df, root)
            update_components(rng, constants, df, root, moments, whitening, offered & ~occupied)
        used = offered | occupied
        update_shares(
            rng,
            layout.level_edges,
            constants.level_counts,
            state.level_counts,
            used,
            state.log_shares,
        )

        update_labels(rng, layout, constants, state, offered, old)
        precision = precisions(whitening, used)
        update_gaps(rng, layout, precision, state)
        links = link(shared, state.coefficients, precision, used)
        update_censored(rng, layout, precision, links, state)
        update_blank_levels(rng, layout, precision, state)
        update_effects(rng, levels, precision, state)
        update_effects(rng, groups, precision, state)
        if state.coefficients.size and rng.random() < TERM_CHANCE:
            update_coefficients(
                rng, shared, links, state.labels, state.values, state.shift, state.coefficients
            )
