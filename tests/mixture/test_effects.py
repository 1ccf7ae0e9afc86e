"""Cluster effects against textbook formulas, and Geweke's test with terms and a panel."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from mnarimpute.mixture import effects, sweep
from mnarimpute.mixture.clusters import Clusters, cluster_effect
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Prior, lay_out
from mnarimpute.mixture.regression import SLAB_CHANCES, SLAB_SDS
from mnarimpute.mixture.state import blank_state, with_components
from tests.mixture.normals import mean_and_covariance, precisions, random_mixture
from tests.mixture.test_regression import TERMS, regressors, responses

# Four units at two waves, with two covariate means. Effects 0 to 3 are Γ, and 4 to 11 are b.
MEANS, K, VARIANCE = np.array([[1, -0.8], [1, 0.1], [1, 0.5], [1, 1.2]]), 3, 0.6
PANEL = Clusters(
    np.arange(4, 12)[None], np.array([0, 12]), np.array([2]), np.arange(8)[None] // 2, MEANS
)
GAPS = np.zeros((8, 3))
GAPS[[0, 4], 0] = GAPS[[1, 6, 7], 2] = GAPS[3, 1] = np.nan  # the first is a factor of products


def chain(rng, y, components):
    shared = regressors(np.linspace(-1, 1.5, len(y)))._replace(clusters=PANEL)
    matrix, layout = arrange(Matrix.of(y)._replace(regressors=shared), common=2)
    prior = Prior(h=1.0, extra_df=4.0, variance=VARIANCE, alpha_shape=3.0, alpha_rate=2.0)
    constants = lay_out(prior, matrix)._replace(floor=np.zeros(4))
    return layout, constants, with_components(blank_state(rng, matrix, constants), components)


def totals(own):
    """b + Γ′x̄ for each unit and wave."""
    return own[4:] + (MEANS @ own[:4].reshape(2, 6)).reshape(8, 3)


def normal_from(precision, vector, rng):
    noise = np.linalg.solve(np.linalg.cholesky(precision).T, rng.standard_normal(len(vector)))
    return np.linalg.solve(precision, vector) + noise


def test_a_row_gets_its_wave_s_effect_and_slopes():
    own, found = np.random.default_rng(0).normal(size=(12, 3)), np.empty((8, 3))
    for row in range(8):
        cluster_effect(PANEL, own, row, found[row])
    assert_allclose(found, totals(own))


@pytest.mark.parametrize("levels", [np.arange(8) % 2, np.arange(8)])
def test_the_evidence_is_the_sum_over_a_level_s_rows(levels):
    rng = np.random.default_rng(1)
    whitening, state = (
        random_mixture(rng, 2, 3).whitening,
        chain(rng, rng.normal(size=(8, 3)), 2)[2],
    )
    state.labels[:3] = 1
    found = effects.gather(levels + 5, 5, levels.max() + 6, precisions(whitening), state)
    means, covariances = mean_and_covariance(whitening[state.labels])
    inverse, member = np.linalg.inv(covariances), np.eye(levels.max() + 1)[levels]
    assert_allclose(
        found.score, np.einsum("il,iab,ib->la", member, inverse, state.values[:, 1:] - means)
    )
    assert_allclose(found.weight, np.einsum("il,iab->lab", member, inverse))


def evidence_and_prior(rng):
    weight = stats.wishart.rvs(5, np.eye(3) / 5, 8, rng)
    return effects.Evidence(rng.normal(size=(8, 3)), weight), stats.wishart.rvs(
        9, np.eye(6) / 9, 1, rng
    )


def test_a_unit_s_effects_have_their_joint_normal_posterior():
    rng, twin = np.random.default_rng(2), np.random.default_rng(0)
    (evidence, prior), start = evidence_and_prior(rng), rng.normal(size=(4, 6))
    effects.redraw_effects(np.random.default_rng(0), drawn := start.copy(), prior, evidence)
    for unit in range(4):
        weight = linalg.block_diag(*evidence.weight[2 * unit : 2 * unit + 2])
        vector = evidence.score.reshape(4, 6)[unit] + weight @ start[unit]
        assert_allclose(drawn[unit], normal_from(prior + weight, vector, twin))


def test_slopes_are_a_ridge_regression_of_the_totals_which_stay():
    rng, twin = np.random.default_rng(3), np.random.default_rng(0)
    prior, own = evidence_and_prior(rng)[1], rng.normal(size=(12, 3))
    total, expected = totals(own).reshape(4, 6), own[:4].reshape(2, 6).copy()
    effects.redraw_slopes(
        np.random.default_rng(0), own[4:].reshape(4, 6), prior, MEANS, own[:4].reshape(2, 6)
    )
    for j, x in enumerate(MEANS.T):
        rest = total - np.outer(MEANS[:, 1 - j], expected[1 - j])
        expected[j] = normal_from(x @ x * prior + np.eye(6), prior @ (x @ rest), twin)
    assert_allclose(own[:4].reshape(2, 6), expected)
    assert_allclose(totals(own).reshape(4, 6), total)


def test_an_unseen_effect_has_its_conditional_under_t():
    rng = np.random.default_rng(4)
    prior, own = evidence_and_prior(rng)[1], rng.normal(size=(1, 6))
    t, start = np.linalg.inv(prior), own[0, 1:].copy()
    effects.redraw_unseen(np.random.default_rng(0), own, prior, np.arange(6)[None] == 0)
    slopes = np.linalg.solve(t[1:, 1:], t[0, 1:])
    noise = np.sqrt(t[0, 0] - slopes @ t[0, 1:]) * np.random.default_rng(0).normal()
    assert_allclose(own[0], [slopes @ start + noise, *start])


def test_each_rescaling_has_the_normal_that_the_likelihood_and_the_scale_prior_give():
    rng, twin = np.random.default_rng(5), np.random.default_rng(0)
    (score, weight), start, scales = (
        evidence_and_prior(rng)[0],
        rng.normal(size=(8, 3)),
        rng.random(6),
    )
    factors = np.ones(6)

    def log_density(j, value):  # √ψ is normal with precision 2 · rate
        change = start * np.tile(np.where(np.arange(6) == j, value, factors) - 1, 4).reshape(8, 3)
        bend = np.einsum("la,lab,lb", change, weight, change)
        return np.sum(score * change) - bend / 2 - 0.8 * scales[j] * value**2

    for j in range(6):
        below, at, above = (log_density(j, value) for value in (-1, 0, 1))
        total = 2 * at - above - below
        factors[j] = (above - below) / 2 / total + twin.normal() / np.sqrt(total)
    own, found = start.copy(), scales.copy()
    effects.rescale(
        np.random.default_rng(0), own, 0.8, found, effects.Evidence(score.copy(), weight)
    )
    assert_allclose(own.reshape(4, 6), start.reshape(4, 6) * factors)
    assert_allclose(found, scales * factors**2)


def summaries(gamma, own, scales, r, centres, cells):
    b = np.tanh(own)
    found = [*(gamma != 0), *np.tanh(gamma) ** 2, *np.log(scales), *(b**2).ravel()]
    found += [*((r - centres) ** 2).ravel(), *(b[4::2] * b[5::2]).mean(axis=0) ** 2]
    return [*found, *(np.tanh(r) * np.tanh(totals(own))[cells]).mean(axis=0), *(b[0] * b[4])]


@cache
def from_the_model():
    rng, found = np.random.default_rng(8), []
    cells = chain(rng, GAPS, K)[0].regressors.clusters.levels[0] - 4
    for _ in range(8000):
        sticks = np.append(rng.beta(1, rng.gamma(3, 0.5), K - 1), 1)
        labels = rng.choice(K, 8, p=sticks * np.append(1, np.cumprod(1 - sticks[:-1])))
        centres, scales = rng.normal(0, VARIANCE**0.5, (K, 3))[labels], rng.gamma(0.5, 1, 6)
        spread = np.linalg.cholesky(stats.invwishart.rvs(7, np.diag(scales), random_state=rng))
        own = np.vstack([rng.normal(size=(2, 6)), rng.normal(size=(4, 6)) @ spread.T]).reshape(
            12, 3
        )
        sds = np.where(TERMS.kept, SLAB_SDS[2], rng.choice(SLAB_SDS, 4, p=SLAB_CHANCES))
        r = rng.normal(centres, VARIANCE**0.5)
        found.append(summaries(rng.normal(0, sds), own, scales, r, centres, cells))
    return np.array(found)


def largest_z(run_sweeps, sweeps):
    rng, found = np.random.default_rng(9), []
    layout, constants, state = chain(rng, GAPS, K)
    x, cells = layout.regressors.features[1], layout.regressors.clusters.levels[0] - 4
    gamma, own, r = state.coefficients, state.group_effects, state.values[:, 1:]
    for _ in range(sweeps + 300):
        run_sweeps(rng, layout, constants, state, 1)
        centres = mean_and_covariance(state.whitening)[0][state.labels]
        found.append(summaries(gamma, own, state.group_scales[0], r, centres, cells))
        r[:] = rng.normal(centres, VARIANCE**0.5)
        state.shift[:] = responses(gamma, x, r + totals(own)[cells]) - r
    batches, direct = (
        np.array(found)[300:].reshape(30, sweeps // 30, -1).mean(axis=1),
        from_the_model(),
    )
    error = np.sqrt(batches.var(axis=0, ddof=1) / 30 + direct.var(axis=0) / len(direct))
    return np.abs((batches.mean(axis=0) - direct.mean(axis=0)) / (error + 1e-9)).max()


def test_the_sampler_keeps_the_joint_distribution():
    assert largest_z(sweep.run_sweeps, 90_000) < 4


def without_products(kernel):
    return lambda rng, layout, precision, links, state: kernel(
        rng, layout, precision, links._replace(pulls=0 * links.pulls), state
    )


def overconfident(kernel):
    return lambda rng, own, precision, state: kernel(rng, own, 4 * precision, state)


def all_kept(kernel):
    terms = TERMS._replace(kept=np.ones(4, bool))
    return lambda rng, own, *rest: kernel(rng, own._replace(terms=terms), *rest)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("update_censored", without_products),
        ("update_effects", overconfident),
        ("update_coefficients", all_kept),
    ],
)
def test_a_broken_full_conditional_is_caught(monkeypatch, name, fault):
    monkeypatch.setattr(sweep, name, fault(getattr(sweep, name)))
    assert largest_z(sweep.run_sweeps.py_func, 6000) > 4
