"""The shared regression, against the model written out row by row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from mnarimpute.mixture import intervals, regression
from mnarimpute.mixture.conditionals import IncompleteRows, draw_completions
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.products import allow_for_products
from mnarimpute.mixture.regression import SLAB_CHANCES, SLAB_SDS, Regressors, Terms
from mnarimpute.mixture.splits import Splits
from tests.mixture.normals import (
    assert_mean,
    links_of,
    mean_and_covariance,
    precisions,
    random_mixture,
)

# Factors: 0 is the constant, 1 a feature x, and 2 to 4 the responses.
TERMS = Terms(
    factors=np.array([[0, 1], [1, 2], [1, 2], [2, 3]]),
    target=np.array([0, 1, 2, 2]),
    centre=np.array([0.1, -0.2, 0.0, 0.3]),
    spread=np.array([1.0, 0.8, 1.2, 1.5]),
    kept=np.array([False, True, False, False]),
    loadings=np.array([[1.0, 0.4, -0.3], [0, 0.9, 0.5], [0, 0, 0.7]]),
)
GAMMA = np.array([0.5, -0.6, 0.4, 0.5])


def regressors(x):
    return Regressors.none(len(x), 3)._replace(terms=TERMS, features=np.array([x**0, x]))


def shared(gamma, x, u):
    """Σ γ_t φ_t L_t for rows of responses u."""
    factors = np.column_stack([np.ones(len(u)), np.broadcast_to(x, len(u)), u])
    terms = (factors[:, TERMS.factors].prod(axis=2) - TERMS.centre) / TERMS.spread
    return (terms * gamma) @ TERMS.loadings[TERMS.target]


def responses(gamma, x, r):
    """Solve u = r + shared(u). Each response depends only on earlier ones."""
    u = r
    for _ in range(3):
        u = r + shared(gamma, x, u)
    return u


def normal(whitening):
    return stats.multivariate_normal(*mean_and_covariance(whitening))


def with_constant(r):
    return np.column_stack([np.ones(len(r)), r])


@pytest.mark.parametrize("a", range(3))
@pytest.mark.parametrize("limits", [(-np.inf, np.inf, 0.0), (0.2, 1.5, 0.0), (-1.0, np.inf, 0.7)])
def test_a_cell_is_the_quantile_of_its_conditional_found_by_quadrature(a, limits):
    rng, x = np.random.default_rng(a), np.array([0.8])
    mixture, u = random_mixture(rng, 1, 3), rng.normal(size=(1, 3))
    grid = np.linspace(max(limits[0], -12), min(limits[1], 12), 40_001)
    rows = np.where(np.arange(3) == a, grid[:, None], u)
    density = normal(mixture.whitening[0]).logpdf(rows - shared(GAMMA, x, rows)) + limits[2] * grid
    expected = np.interp(0.3, special.softmax(density).cumsum(), grid)

    precision, own, shift = precisions(mixture.whitening), regressors(x), shared(GAMMA, x, u)
    values, links = with_constant(u - shift), links_of(own, GAMMA, mixture.whitening)
    cells, rows = (
        intervals.empty_cells(links),
        intervals.Rows(values, shift, np.array([0]), own.features),
    )
    cells.rows[0], cells.draws[:, 0] = 0, [0.3, *limits]
    intervals.redraw_cells(a, 1, cells, rows, precision, links, TERMS.loadings)
    drawn = values[:, 1:] + shift
    assert_allclose(drawn, np.where(np.arange(3) == a, expected, u), atol=2e-3)
    assert_allclose(shift, shared(GAMMA, x, drawn))


@pytest.mark.parametrize(
    ("score", "kept"), [(0.0, False), (9.0, False), (30.0, False), (4.0, True)]
)
def test_a_coefficient_has_the_posterior_found_by_quadrature(score, kept):
    rng, weight, grid = np.random.default_rng(1), 40.0, np.linspace(-3, 3, 6000)
    chances = np.array([0, 0, 1]) if kept else SLAB_CHANCES
    mass = stats.norm(0, SLAB_SDS[1:]).pdf(grid[:, None]) @ chances[1:] * (grid[1] - grid[0])
    mass *= np.exp(score * grid - weight * grid**2 / 2)
    drawn = np.array([regression.draw_coefficient(rng, score, weight, kept) for _ in range(60_000)])
    expected = np.array([mass @ grid, mass @ grid**2]) / (mass.sum() + chances[0])
    assert_mean(np.column_stack([drawn, drawn**2]), expected)


def test_coefficients_equal_the_naive_draws_from_the_same_numbers():
    rng = np.random.default_rng(2)
    mixture, x, labels = random_mixture(rng, 2, 3), rng.normal(size=60), rng.integers(2, size=60)
    u, twin, expected = (
        responses(GAMMA, x, rng.normal(size=(60, 3))),
        np.random.default_rng(3),
        GAMMA / 2,
    )

    def log_likelihood(t, value):
        r = u - shared(np.where(np.arange(4) == t, value, expected), x, u)
        return sum(normal(w).logpdf(r[labels == k]).sum() for k, w in enumerate(mixture.whitening))

    own, found, shift = regressors(x), expected.copy(), shared(expected, x, u)
    values, links = (
        with_constant(u - shift),
        links_of(own, found, mixture.whitening),
    )
    regression.update_coefficients(
        np.random.default_rng(3), own, links, labels, values, shift, found
    )
    for t in range(4):
        below, at, above = (log_likelihood(t, value) for value in (-1, 0, 1))
        score, weight = (above - below) / 2, 2 * at - above - below
        expected[t] = regression.draw_coefficient(twin, score, weight, TERMS.kept[t])
    assert_allclose(found, expected)
    assert_allclose(values[:, 1:], u - shared(found, x, u))


@pytest.mark.parametrize("last", [np.nan, 1.0])
def test_completions_under_products_match_rejection_from_the_joint(last):
    rng, count = np.random.default_rng(6), 4000
    mixture = random_mixture(rng, 2, 3)._replace(coefficients=GAMMA / 2)
    k = rng.choice(2, 600_000, p=np.exp(mixture.log_weights))
    noise = with_constant(rng.standard_normal((len(k), 3)))
    r = np.einsum("ijk,ik->ij", np.linalg.inv(mixture.whitening)[k], noise)[:, 1:]
    u = responses(GAMMA / 2, 0.8, r)
    exact = u[~(np.abs(u[:, 2] - last) > 0.02)]

    matrix = Matrix.of(np.tile([np.nan, np.nan, last], (count, 1)))
    rows = IncompleteRows.of(matrix._replace(regressors=regressors(np.full(count, 0.8))))
    given = 3, mixture, rows, np.arange(count), np.arange(1), np.zeros(2), np.empty((0, 0))
    allow_for_products(*given, drawn := draw_completions(*given))
    ours, exact = (
        np.column_stack([own[:, :2], own[:, :2] * own[:, 1:]])
        for own in (drawn.responses[:, 0], exact)
    )
    error = np.hypot(stats.sem(ours), stats.sem(exact))
    assert (np.abs(ours.mean(axis=0) - exact.mean(axis=0)) < 4 * error).all()


def test_latents_within_a_level_s_limits_decode_to_it_and_plain_ones_to_its_share():
    rng, shares = np.random.default_rng(7), [0.5, 0.1, 0.15, 0.25]
    codes = rng.choice(4, 50_000, p=shares)
    splits, latents = (
        Splits.of(1.0 * codes, 4, np.ones((len(codes), 1))),
        rng.standard_normal((len(codes), 3)),
    )
    lower, upper = splits.encode(1.0 * codes)
    assert np.array_equal(splits.decode(latents.clip(lower + 1e-9, upper - 1e-9)), codes)
    assert_mean(np.eye(4)[splits.decode(latents)] - np.eye(4)[codes], 0)
