"""A short run without terms, on whose residuals the terms are judged."""

from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.mixture.chain import Chain
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.state import ChainState

SETTLING, AVERAGED = 30, 30  # sweeps
# From this many rows, the pilot is a mixture. Against one normal, the differences between
# components would pass for dozens of products. With fewer rows, components would hide real ones.
MIXTURE_ROWS = 10_000


class PilotRun(NamedTuple):
    """For one normal these are averages over the run, so they hold expected latent values."""

    responses: Floats  # (rows, responses)
    residuals: Floats  # (rows, responses) given the covariates and the component
    covariances: Floats  # (K, responses, responses) of the residuals
    labels: Ints  # (rows,)
    seen: Floats  # (responses,) the share of rows in which each is not blank
    features: Floats  # (features, rows)

    @property
    def covariance(self) -> Floats:
        return np.asarray(np.average(self.covariances, 0, np.bincount(self.labels)))

    def given_others(self) -> Floats:
        """Each response's standardised residual, given all the other responses."""
        precisions = np.linalg.inv(self.covariances)
        return self._times(precisions / np.sqrt(np.einsum("kaa->ka", precisions))[:, :, None])

    def innovations(self, order: Ints) -> Floats:
        """The same given only the earlier responses, in this order."""
        roots = np.linalg.cholesky(self.covariances[:, order][:, :, order])
        return self._times(np.linalg.inv(roots)[:, :, np.argsort(order)])

    def _times(self, matrices: Floats) -> Floats:
        lines = np.empty(self.residuals.shape[::-1])
        for k, own in enumerate(matrices):
            lines[:, self.labels == k] = own @ self.residuals[self.labels == k].T
        return lines


def pilot_run(rng: np.random.Generator, matrix: Matrix, constants: Constants) -> PilotRun:
    matrix, layout = arrange(matrix)
    mixed, first = len(matrix.lower) >= MIXTURE_ROWS, layout.first_response
    chain = Chain(rng, matrix, layout, constants, None if mixed else 1)
    for _ in chain.warm_up(3 * SETTLING) if mixed else chain.sweep(SETTLING):
        pass
    total, count = list[Floats](), 1 if mixed else AVERAGED
    for _ in range(count):
        next(chain.sweep(1))
        own = [chain.state.values[:, first:] + chain.state.shift, *_residuals(chain.state, first)]
        total = [a + b for a, b in zip(total, own, strict=True)] if total else own
    labels = np.unique(chain.state.labels, return_inverse=True)[1]
    seen, features = (~matrix.blank).mean(axis=0)[first - 1 :], matrix.regressors.features
    return PilotRun._make([*(own / count for own in total), labels, seen, features])


def _residuals(state: ChainState, first: int) -> tuple[Floats, Floats]:
    residuals, covariances = np.empty(state.shift.shape), []
    for k in np.flatnonzero(np.bincount(state.labels)):
        rows, root = state.labels == k, np.linalg.inv(state.whitening[k, first:, first:])
        residuals[rows] = state.values[rows] @ (root @ state.whitening[k, first:]).T
        covariances.append(root @ root.T)
    return residuals, np.array(covariances)
