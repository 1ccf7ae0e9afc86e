"""Predictive draws against closed forms, and against rejection from the joint distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from mnarimpute.mixture.conditionals import IncompleteRows, draw_completions
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.regression import Regressors
from tests.mixture.normals import assert_mean, conditional, mean_and_covariance, random_mixture

COUNT = 20_000


def draw(mixture, matrix, boost=0.0, slopes=None):
    rows = IncompleteRows.of(matrix.take(np.zeros(COUNT, int)))
    slopes = np.empty((0, 0)) if slopes is None else np.tile(slopes, (COUNT, 1))
    boost = boost + np.zeros(len(mixture.log_weights))
    return draw_completions(3, mixture, rows, np.arange(COUNT), np.arange(1), boost, slopes)


@pytest.mark.parametrize("gamma", [0.0, 0.8])
def test_blanks_are_a_mixture_of_conditional_normals_tilted_in_closed_form(gamma):
    mixture = random_mixture(np.random.default_rng(1), 3, 4, covariates=1)
    row, slope = np.array([0.3, np.nan, -0.5, np.nan]), np.array([gamma, -gamma / 2])
    boost = gamma * np.array([1, 0, -1])
    drawn = draw(mixture, Matrix.of(row[None], 1), boost, [slope[0], 0, slope[1]])

    scores = mixture.log_weights + boost
    for k, whitening in enumerate(mixture.whitening):
        centre, spread = mean_and_covariance(whitening)
        mean, covariance = conditional(whitening, row)
        scores[k] += stats.multivariate_normal(centre[::2], spread[::2, ::2]).logpdf(row[::2])
        scores[k] += slope @ mean + slope @ covariance @ slope / 2
        own = drawn.component[:, 0] == k
        deviation = drawn.responses[own, 0, ::2] - mean - covariance @ slope
        assert_mean(deviation, 0)
        assert_mean(deviation[:, :, None] * deviation[:, None], covariance)
        assert_allclose(drawn.spread[own, 0, ::2][0], np.sqrt(covariance.diagonal()))
    assert_allclose(drawn.membership[0], special.softmax(scores))
    assert_mean(np.eye(3)[drawn.component[:, 0]], special.softmax(scores))
    assert (drawn.responses[:, 0, 1] == -0.5).all()


@pytest.mark.parametrize("level", [-1, 1])
def test_intervals_and_levels_match_rejection_from_the_joint(level):
    rng = np.random.default_rng(2)
    mixture, lower, upper = random_mixture(rng, 3, 3, 3), [0.5, -np.inf, -1], [np.inf, np.inf, 0]
    plain = Regressors.none(1, 3)
    matrix = Matrix(*np.array([[lower], [upper]]), 0, np.array([[level]]), np.array([3]), plain)
    drawn = draw(mixture, matrix)

    k = rng.choice(3, 400_000, p=np.exp(mixture.log_weights))
    levels = (np.exp(mixture.log_shares).cumsum(axis=1)[k] < rng.random((len(k), 1))).sum(axis=1)
    noise = np.column_stack([np.ones(len(k)), rng.standard_normal((len(k), 3))])
    y = np.einsum("ijk,ik->ij", np.linalg.inv(mixture.whitening)[k], noise)[:, 1:]
    y += mixture.effects[levels]
    kept = ((y > lower) & (y < upper)).all(axis=1) & ((levels == level) | (level < 0))
    for ours, exact in [
        (drawn.responses[:, 0], y[kept]),
        (np.eye(3)[drawn.levels[:, 0, 0]], np.eye(3)[levels[kept]]),
        (np.eye(3)[drawn.component[:, 0]], np.eye(3)[k[kept]]),
    ]:
        error = np.hypot(stats.sem(ours), stats.sem(exact))
        assert (np.abs(ours.mean(axis=0) - exact.mean(axis=0)) <= 4 * error).all()


def test_a_row_gets_the_same_draw_whatever_else_is_drawn():
    rng = np.random.default_rng(3)
    mixture, values = random_mixture(rng, 3, 3), rng.normal(size=(50, 3))
    rows = IncompleteRows.of(Matrix.of(np.where(rng.random((50, 3)) < 0.5, np.nan, values)))
    flat, none = np.zeros(3), np.empty((0, 0))
    everything = draw_completions(9, mixture, rows, np.arange(50), np.arange(4), flat, none)
    some = draw_completions(9, mixture, rows, np.array([31, 7]), np.arange(2, 4), flat, none)
    assert np.array_equal(some.responses, everything.responses[[31, 7], 2:])
