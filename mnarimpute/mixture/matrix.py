"""The data as the model sees it."""

from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.mixture.regression import Regressors


class Matrix(NamedTuple):
    """Standardised rows: covariates first, then responses, with nominal columns apart.

    A numeric cell lies between `lower` and `upper`. They are equal when it is known exactly and
    infinite when it is blank; a zero, count or category on a latent scale is an interval.
    """

    lower: Floats  # (rows, columns)
    upper: Floats  # (rows, columns)
    covariates: int  # how many leading columns are known exactly in every row
    levels: Ints  # (rows, nominal columns), -1 where blank
    sizes: Ints  # (nominal columns,) how many levels each has
    regressors: Regressors

    @classmethod
    def of(cls, values: Floats, covariates: int = 0) -> Self:
        """Wrap exact numbers, with NaN for blanks."""
        blank = np.isnan(values)
        lower, upper = np.where(blank, -np.inf, values), np.where(blank, np.inf, values)
        nominal = np.empty((len(values), 0), np.int64)
        regressors = Regressors.none(len(values), values.shape[1] - covariates)
        return cls(lower, upper, covariates, nominal, np.empty(0, np.int64), regressors)

    @property
    def blank(self) -> Flags:
        return np.isneginf(self.lower) & np.isposinf(self.upper)

    @property
    def censored(self) -> Flags:
        return (self.lower < self.upper) & ~self.blank

    @property
    def middles(self) -> Floats:
        """A typical value of each response, given what is known of it."""
        inward = np.minimum((self.upper - self.lower) / 2, 0.6)
        middles: Floats = np.clip(0, self.lower + inward, self.upper - inward)
        return middles[:, self.covariates :].copy()

    @property
    def level_edges(self) -> Ints:
        """Where each nominal column starts when all levels are numbered in one run."""
        return np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)

    def take(self, rows: Ints | Flags | slice) -> Self:
        return self._replace(
            lower=self.lower[rows],
            upper=self.upper[rows],
            levels=self.levels[rows],
            regressors=self.regressors.take(rows),
        )
