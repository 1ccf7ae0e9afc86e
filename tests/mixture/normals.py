"""Textbook normal algebra, for checking the kernels."""

import numpy as np
from scipy import stats

from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.regression import link


def whitening_of(mean, covariance):
    root = np.eye(len(mean) + 1)
    root[1:, 0], root[1:, 1:] = mean, np.linalg.cholesky(covariance)
    return np.tril(np.linalg.inv(root))


def mean_and_covariance(whitening):
    root = np.linalg.inv(whitening)
    return root[..., 1:, 0], root[..., 1:, 1:] @ np.swapaxes(root[..., 1:, 1:], -1, -2)


def conditional(whitening, row):
    """The mean and covariance of a row's NaN cells given the others."""
    (mean, covariance), gap = mean_and_covariance(whitening), np.isnan(row)
    slopes = np.linalg.solve(covariance[np.ix_(~gap, ~gap)], covariance[np.ix_(~gap, gap)]).T
    rest = covariance[np.ix_(gap, gap)] - slopes @ covariance[np.ix_(~gap, gap)]
    return mean[gap] + slopes @ (row - mean)[~gap], rest


def random_mixture(rng, count, columns, levels=0, covariates=0):
    df = 2 * columns + 4
    covariances = stats.wishart.rvs(df, np.eye(columns) / df, count, rng).reshape(
        -1, columns, columns
    )
    whitening = [whitening_of(rng.normal(0, 0.7, columns), own) for own in covariances]
    return Mixture(
        log_weights=np.log(rng.dirichlet(np.full(count, 3))),
        whitening=np.array(whitening),
        log_shares=np.log(rng.dirichlet(np.full(levels, 3), count)),
        effects=rng.normal(size=(levels, columns - covariates)),
        concentration=1.0,
        log_density=0.0,
        coefficients=np.empty(0),
        group_effects=np.empty((0, columns - covariates)),
        shifts=np.zeros((count, columns - covariates)),
    )


def assert_mean(draws, expected):
    """The mean of independent draws is within 4 Monte Carlo standard errors of its expectation."""
    draws = np.asarray(draws, float)
    error = draws.std(axis=0, ddof=1) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0) - expected) <= 4 * error + 1e-12).all()


def precisions(whitening):
    return whitening[:, 1:].transpose(0, 2, 1) @ whitening[:, 1:]


def links_of(regressors, coefficients, whitening):
    return link(regressors, coefficients, precisions(whitening), np.ones(len(whitening), bool))
