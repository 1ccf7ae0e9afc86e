"""Each fast kernel against a slow, obvious twin, or against the formula that it implements."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from mnarimpute.addressed import waiting_times
from mnarimpute.arrays import distinct_rows
from mnarimpute.mixture import (
    cells,
    components,
    hyperprior,
    intervals,
    labels,
    nominal,
    triangular,
    variates,
    weights,
)
from mnarimpute.mixture.chain import Chain
from mnarimpute.mixture.draws import log_density, memberships, snapshot
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Prior, lay_out
from mnarimpute.mixture.regression import Regressors
from mnarimpute.mixture.state import blank_state, with_components
from tests.mixture.normals import (
    assert_mean,
    conditional,
    links_of,
    mean_and_covariance,
    precisions,
    random_mixture,
    whitening_of,
)

quick = settings(max_examples=25, deadline=None, derandomize=True)


def chain_with(mixture, matrix, common=1):
    """A chain whose parameters are the mixture's, with no variance floor."""
    matrix, layout = arrange(matrix, common)
    constants = lay_out(Prior.published(), matrix)
    state = blank_state(np.random.default_rng(0), matrix, constants)
    state = with_components(state, len(mixture.log_weights))._replace(
        whitening=mixture.whitening,
        log_weights=mixture.log_weights,
        log_shares=mixture.log_shares,
        effects=mixture.effects.copy(),
    )
    return matrix, layout, constants._replace(floor=0 * constants.floor), state


@quick
@given(st.integers(1, 12), st.integers(0, 99))
def test_reordering_gives_the_same_normal(columns, seed):
    rng = np.random.default_rng(seed)
    whitening, order = random_mixture(rng, 1, columns).whitening[0], rng.permutation(columns)
    mean, covariance = mean_and_covariance(whitening)
    out = np.empty_like(whitening)
    triangular.reorder(whitening, np.append(0, order + 1), out)
    assert_allclose(out, whitening_of(mean[order], covariance[np.ix_(order, order)]), atol=1e-9)


@quick
@given(st.integers(1, 9), st.integers(1, 700), st.integers(0, 99))
def test_moments_are_the_sums_by_component(columns, rows, seed):
    rng = np.random.default_rng(seed)
    values, label = rng.normal(size=(rows, columns)), rng.integers(3, size=rows)
    moments = np.ones((4, columns, columns))
    components.update_moments(values, label, moments)
    expected = [np.tril(values[label == k].T @ values[label == k]) for k in range(4)]
    assert_allclose(moments, expected, atol=1e-9)


@quick
@given(st.integers(1, 13), st.booleans(), st.booleans(), st.integers(0, 99))
def test_labels_equal_the_naive_draw_from_the_same_uniforms(columns, collapsed, named, seed):
    rng = np.random.default_rng(seed)
    mixture, values = random_mixture(rng, 5, columns, 3 * named), rng.normal(size=(600, columns))
    values[:, :2][rng.random(values[:, :2].shape) < 0.3] = np.nan
    matrix = Matrix.of(values)
    if named:
        matrix = matrix._replace(levels=rng.integers(3, size=(600, 1)), sizes=np.array([3]))
    matrix, layout, constants, state = chain_with(mixture, matrix, 1 if collapsed else 10**6)
    offered, old = rng.permutation(5) >= seed % 4, rng.permutation(5)
    state.labels[:] = old[before := rng.integers(5, size=600)]
    labels.update_labels(np.random.default_rng(seed), layout, constants, state, offered, old)

    scores = mixture.log_weights + mixture.log_shares[:, matrix.levels].sum(axis=2).T
    known = ~(matrix.blank & collapsed)
    for k, (mean, covariance) in enumerate(map(mean_and_covariance, mixture.whitening)):
        for seen in (pattern for pattern in np.unique(known, axis=0) if pattern.any()):
            rows = (known == seen).all(axis=1)
            normal = stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            scores[rows, k] += normal.logpdf(state.values[rows, 1:][:, seen])
    cumulative = special.softmax(np.where(offered, scores, -np.inf), axis=1).cumsum(axis=1)
    distance = cumulative - np.random.default_rng(seed).random((600, 1))
    clear = np.abs(distance).min(axis=1) > 1e-4  # single precision may settle a near tie otherwise
    expected = np.where(offered[before], (distance < 0).sum(axis=1), before)
    assert np.array_equal(state.labels[clear], expected[clear])


def test_the_floor_costs_what_jitter_would():
    mixture = random_mixture(np.random.default_rng(0), 2, 3)
    constants = lay_out(Prior.published(), Matrix.of(np.zeros((2, 3))), np.array([0.1, 0.2, 0.3]))
    expected = [
        0.5 * np.trace(np.linalg.solve(mean_and_covariance(w)[1], np.diag(constants.floor[1:])))
        for w in mixture.whitening
    ]
    assert_allclose(labels.floor_penalty(constants, mixture.whitening), expected)


def test_components_have_their_normal_inverse_wishart_posterior():
    rng, h, f, phi = np.random.default_rng(1), 0.5, 5, np.array([0.5, 2.0])
    y = rng.normal(2, 1, size=(7, 2)) @ [[1, 0.6], [0, 1]]
    constants = lay_out(Prior(h=h, extra_df=f - 2), Matrix.of(y))._replace(floor=np.zeros(3))
    rows = np.column_stack([np.ones(7), y])
    moments, whitening = np.tile(rows.T @ rows, (20_000, 1, 1)), np.tile(np.eye(3), (20_000, 1, 1))
    root = np.diag(np.sqrt([h, *phi]))[None]
    chosen = np.ones(20_000, bool)
    components.update_components(
        rng, constants, constants.extra_dfs, root, moments, whitening, chosen
    )

    mean, covariance = mean_and_covariance(whitening)
    scatter = 6 * np.cov(y.T) + h * 7 / (h + 7) * np.outer(y.mean(axis=0), y.mean(axis=0))
    expected = stats.invwishart(f + 7, np.diag(phi) + scatter).mean()
    deviation = mean - y.sum(axis=0) / (h + 7)
    assert_mean(covariance, expected)
    assert_mean(deviation, 0)
    assert_mean(deviation[:, :, None] * deviation[:, None], expected / (h + 7))


def test_centres_under_a_fixed_covariance_have_their_normal_posterior():
    moments, whitening = np.tile([[3.0, 0], [6, 0]], (9000, 1, 1)), np.tile(np.eye(2), (9000, 1, 1))
    components.update_centres(np.random.default_rng(2), 1.0, 0.3, moments, whitening)
    mean, covariance = mean_and_covariance(whitening)
    assert_allclose(covariance, 0.3)
    assert_mean(np.column_stack([mean, (mean - 1.5) ** 2]), [1.5, 0.3 / 4])


def test_phi_has_its_gamma_posterior_given_the_occupied_components():
    rng, mixture = np.random.default_rng(3), random_mixture(np.random.default_rng(3), 3, 2)
    *_, constants, state = chain_with(mixture, Matrix.of(np.zeros((2, 2))))
    state.moments[:2, 0, 0] = 1
    draws = []
    for _ in range(4000):
        hyperprior.update_prior(
            rng, constants, state.moments, state.whitening, state.extra_df, state.prior_root
        )
        draws.append(state.prior_root[0].diagonal()[1:] ** 2)
    precision = np.linalg.inv(mean_and_covariance(mixture.whitening[:2])[1]).sum(axis=0)
    assert_mean(draws, (0.25 + 2 * 3 / 2) / (0.25 + precision.diagonal() / 2))


def test_f_has_the_posterior_that_integrating_phi_out_by_quadrature_gives():
    rng, variances, choices = np.random.default_rng(3), [0.5, 0.8, 2.0], np.array([2.0, 5, 20])
    constants = lay_out(Prior(h=1.0, phi_shape=2.0, phi_rate=0.5), Matrix.of(np.zeros((2, 1))))
    constants, moments = constants._replace(extra_dfs=choices), np.ones((3, 2, 2))
    whitening = np.array([np.diag([1, variance**-0.5]) for variance in variances])
    drawn, root = np.zeros((4000, 1)), np.eye(2)[None].copy()
    for extra in drawn:
        hyperprior.update_prior(rng, constants, moments, whitening, extra, root)

    phi = np.linspace(0.01, 80, 8000)[:, None, None]
    likelihoods = (
        stats.invgamma((choices[:, None] + 1) / 2, scale=phi / 2).pdf(variances).prod(axis=2)
    )
    posterior = stats.gamma(2, scale=2).pdf(phi.ravel()) @ likelihoods
    assert_mean(drawn == choices, posterior / posterior.sum())


def test_the_full_root_is_that_of_a_wishart():
    rng, rate = np.random.default_rng(4), np.array([[2, 0.5, -0.4], [0.5, 1, 0.2], [-0.4, 0.2, 3]])
    roots = np.zeros((6000, 3, 3))
    for root in roots:
        hyperprior.draw_full_root(
            rng, (7 - np.arange(3)) / 2, hyperprior.flipped_factor(rate, 3), root
        )
    assert_mean(roots @ roots.transpose(0, 2, 1), stats.wishart(7, np.linalg.inv(2 * rate)).mean())


def test_sticks_and_alpha_have_their_beta_and_gamma_means():
    rng, moments = np.random.default_rng(5), np.array([3.0, 5, 2]).reshape(3, 1, 1)
    alphas, log_weights = np.full((6000, 1), 2.0), np.empty((6000, 3))
    for alpha, own in zip(alphas, log_weights, strict=True):
        weights.update_weights(rng, 0.25, 0.5, moments, alpha, own)
    assert_allclose(np.exp(log_weights).sum(axis=1), 1)
    assert_mean(np.exp(log_weights[:, :2]), [4 / 13, 9 / 13 * 6 / 10])
    assert_mean(alphas[:, 0] * (0.5 - log_weights[:, -1]), 0.25 + 2)


def test_a_tiny_alpha_leaves_the_weights_finite():
    log_weights, moments = np.empty(30), np.eye(30, 1).reshape(30, 1, 1) * 1e6
    alpha = np.array([1e-6])
    weights.update_weights(np.random.default_rng(6), 0.25, 0.25, moments, alpha, log_weights)
    assert np.isfinite(log_weights).all()
    assert alpha[0] > 0


def test_swaps_visit_each_order_as_often_as_its_probability():
    rng, alpha = np.random.default_rng(7), 1.5
    moments, counts = np.array([6.0, 2, 1]).reshape(3, 1, 1), np.array([[6.0], [2], [1]])
    orders, visits, old = list(permutations([6, 2, 1])), [], np.arange(3)
    for _ in range(4000):
        for _ in range(5):  # enough for the visits to be all but independent
            weights.swap_neighbours(rng, alpha, moments, counts, old)
        visits.append(orders.index(tuple(moments.ravel())))
    assert np.array_equal(counts.ravel(), moments.ravel())
    assert np.array_equal(np.array([6, 2, 1])[old], moments.ravel())
    odds = [
        special.beta(1 + a, alpha + b + c) * special.beta(1 + b, alpha + c) for a, b, c in orders
    ]
    assert_mean(np.eye(6)[visits], odds / np.sum(odds))


def test_gaps_have_their_conditional_normal():
    rng, mixture = np.random.default_rng(8), random_mixture(np.random.default_rng(8), 1, 4)
    row = np.array([np.nan, 0.5, np.nan, -1.0])
    _, layout, _, state = chain_with(mixture, Matrix.of(np.tile(row, (20_000, 1))))
    cells.update_gaps(rng, layout, precisions(mixture.whitening), state)
    mean, covariance = conditional(mixture.whitening[0], row)
    deviation = state.values[:, [1, 3]] - mean
    assert (state.values[:, [2, 4]] == [0.5, -1.0]).all()
    assert_mean(deviation, 0)
    assert_mean(deviation[:, :, None] * deviation[:, None], covariance)


def test_censored_cells_have_their_truncated_normal():
    rng, mixture = np.random.default_rng(9), random_mixture(np.random.default_rng(9), 1, 2, 2)
    matrix = Matrix.of(np.tile([0.3, 1.0], (5000, 1)))
    matrix = matrix._replace(levels=np.ones((5000, 1), int), sizes=np.array([2]))
    matrix.upper[:, 1] = 2.5
    _, layout, _, state = chain_with(mixture, matrix)
    precision, state.shift[:] = precisions(mixture.whitening), mixture.effects[1]
    intervals.update_censored(
        rng, layout, precision, links_of(layout.regressors, np.empty(0), mixture.whitening), state
    )
    mean, variance = conditional(mixture.whitening[0], np.array([0.3, np.nan]))
    mean, sd = mean[0] + mixture.effects[1, 1], np.sqrt(variance[0, 0])
    expected = stats.truncnorm((1 - mean) / sd, (2.5 - mean) / sd, mean, sd)
    assert stats.kstest(state.values[:, 2] + mixture.effects[1, 1], expected.cdf).pvalue > 0.001


@pytest.mark.parametrize(("size", "sweeps"), [(3, 1), (30, 40)])
def test_blank_levels_follow_bayes_rule(size, sweeps):
    rng, mixture = np.random.default_rng(10), random_mixture(np.random.default_rng(10), 1, 2, size)
    y = np.array([0.4, -0.2])
    matrix = Matrix.of(np.tile(y, (9000, 1)))
    matrix = matrix._replace(levels=np.full((9000, 1), -1), sizes=np.array([size]))
    _, layout, _, state = chain_with(mixture, matrix)
    state.values[:, 1:] -= mixture.effects[state.levels[0]]
    for _ in range(sweeps):
        nominal.update_blank_levels(rng, layout, precisions(mixture.whitening), state)
    normal = stats.multivariate_normal(*mean_and_covariance(mixture.whitening[0]))
    expected = special.softmax(mixture.log_shares[0] + normal.logpdf(y - mixture.effects))
    assert_mean(np.eye(3)[state.levels[0] % 3], np.bincount(np.arange(size) % 3, expected))
    assert_allclose(state.values[:, 1:] + mixture.effects[state.levels[0]], matrix.lower)


def test_level_shares_have_their_dirichlet_mean():
    counts, log_shares = np.tile([4.0, 0, 1, 2], (5000, 1)), np.empty((5000, 4))
    rng, edges = np.random.default_rng(11), np.array([0, 2, 4])
    nominal.update_shares(rng, edges, np.full(4, 0.5), counts, np.ones(5000, bool), log_shares)
    assert_mean(np.exp(log_shares), [0.9, 0.1, 1.5 / 4, 2.5 / 4])


def test_the_log_density_is_likelihood_times_the_prior_of_occupied_components():
    rng, y = np.random.default_rng(13), np.random.default_rng(13).normal(size=(9, 2))
    differences = []
    for occupied in (1, 2, 3):
        mixture = random_mixture(rng, 3, 2)
        *_, constants, state = chain_with(mixture, Matrix.of(y))
        state.labels[:] = np.arange(9) % occupied
        components.update_moments(state.values, state.labels, state.moments)
        expected = mixture.log_weights[state.labels].sum()
        for k, (mean, covariance) in enumerate(
            map(mean_and_covariance, mixture.whitening[:occupied])
        ):
            expected += (
                stats.multivariate_normal(mean, covariance).logpdf(y[state.labels == k]).sum()
            )
            expected += stats.multivariate_normal([0, 0], covariance).logpdf(mean)
            expected += stats.invwishart(3, np.eye(2)).logpdf(covariance)
        differences.append(log_density(constants, state) - expected)
        assert len(snapshot(constants, state).log_weights) == occupied
    assert_allclose(differences, 9 * np.log(2 * np.pi))


def test_memberships_follow_bayes_rule():
    rng = np.random.default_rng(14)
    mixture, y = random_mixture(rng, 4, 3, 2, covariates=1), rng.normal(size=(6, 3))
    level = rng.integers(2, size=6)
    plain = y - np.pad(mixture.effects[level], ((0, 0), (1, 0)))
    normals = [stats.multivariate_normal(*mean_and_covariance(w)) for w in mixture.whitening]
    scores = np.array([normal.logpdf(plain) for normal in normals]) + mixture.log_shares[:, level]
    latent = y[:, None, 1:].copy(), level[:, None, None].copy()
    found = memberships(mixture, Regressors.none(6, 2), y[:, :1].copy(), np.arange(6), *latent)
    assert_allclose(found[:, 0], special.softmax(scores.T + mixture.log_weights, axis=1), atol=1e-5)


@pytest.mark.parametrize("p", [1e-200, 1e-9, 0.01, 0.03, 0.4, 0.5, 0.9, 0.99, 1 - 1e-9])
def test_normal_quantile_equals_scipy(p):
    assert variates.normal_quantile(p) == pytest.approx(special.ndtri(p), rel=2e-9)


@pytest.mark.parametrize("limits", [(-np.inf, 0), (-1, 2), (8, np.inf), (-30, -29), (0.5, 0.5001)])
def test_truncated_normal_equals_scipy(limits):
    value, log_mass = variates.truncated_normal(0.3, *map(float, limits))
    assert value == pytest.approx(stats.truncnorm(*limits).ppf(0.3), rel=1e-7)
    assert np.exp(log_mass) == pytest.approx(
        stats.norm.pdf(value) / stats.truncnorm(*limits).pdf(value)
    )


def test_the_vector_functions_equal_the_library_s():
    x = np.linspace(-36, 8, 501)
    assert_allclose([variates.normal_probability(v) for v in x], special.ndtr(x), rtol=2e-9)
    assert_allclose([variates.vector_exp(-v * v / 2) for v in x], np.exp(-x * x / 2), rtol=1e-10)
    assert_allclose([variates.vector_log(v) for v in np.exp(19 * x)], 19 * x, atol=1e-10)


def test_precisions_are_those_of_the_used_components():
    whitening, used = random_mixture(np.random.default_rng(0), 3, 4).whitening, np.arange(3) != 1
    assert_allclose(cells.precisions(whitening, used), precisions(whitening) * used[:, None, None])


def test_warm_up_joins_the_parts_of_one_normal_and_keeps_two_apart():
    rng = np.random.default_rng(0)
    matrix, layout = arrange(
        Matrix.of(rng.normal(rng.choice([-1, 1], (20_000, 1)), 0.4, (20_000, 3)))
    )
    chain = Chain(rng, matrix, layout, lay_out(Prior(), matrix), None)
    list(chain.warm_up(200))
    assert_allclose(np.sort(np.bincount(chain.state.labels))[-2:], 10_000, rtol=0.03)


def test_addressed_waiting_times_are_independent_exponentials():
    times = waiting_times(5, np.arange(3000), np.arange(3))
    assert stats.kstest(times.ravel(), "expon").pvalue > 0.001
    assert_mean((times[1:] - 1) * (times[:-1] - 1), 0)
    assert_mean((times[:, 1:] - 1) * (times[:, :-1] - 1), 0)
    assert np.array_equal(waiting_times(5, np.array([7]), np.array([2])), times[7:8, 2:])


@quick
@given(st.integers(0, 140), st.integers(0, 99))
def test_distinct_rows_rebuild_the_table(columns, seed):
    rng = np.random.default_rng(seed)
    flags = (rng.random((5, columns)) < 0.5)[rng.integers(5, size=40)]
    examples, kinds = distinct_rows(flags)
    assert np.array_equal(flags[examples][kinds], flags)
    assert len(examples) == len({tuple(row) for row in flags})
