"""One sweep of the blocked Gibbs sampler (Ishwaran & James 2001)."""

import numpy as np

from mnarimpute.compiled import slow_kernel
from mnarimpute.mixture.cells import precisions, update_censored, update_gaps
from mnarimpute.mixture.components import update_centres, update_components, update_moments
from mnarimpute.mixture.effects import Effects, update_effects
from mnarimpute.mixture.hyperprior import update_prior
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
from mnarimpute.mixture.weights import swap_neighbours, update_weights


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
        swap_neighbours(rng, state.concentration[0], moments, state.level_counts)
        update_weights(
            rng,
            constants.alpha_shape,
            constants.alpha_rate,
            moments,
            state.concentration,
            state.log_weights,
        )
        if constants.variance > 0:
            update_centres(rng, constants.h, constants.variance, moments, whitening)
        else:
            counts = moments[:, 0, 0]
            update_components(rng, constants, df, root, moments, whitening, counts > 0)
            update_prior(rng, constants, moments, whitening, df, root)
            update_components(rng, constants, df, root, moments, whitening, counts == 0)
        update_shares(
            rng, layout.level_edges, constants.level_counts, state.level_counts, state.log_shares
        )

        update_labels(rng, layout, constants, state)
        precision = precisions(whitening)
        update_gaps(rng, layout, precision, state)
        links = link(shared, state.coefficients, precision)
        update_censored(rng, layout, precision, links, state)
        update_blank_levels(rng, layout, precision, state)
        update_effects(rng, levels, precision, state)
        update_effects(rng, groups, precision, state)
        if state.coefficients.size:
            update_coefficients(
                rng, shared, links, state.labels, state.values, state.shift, state.coefficients
            )
