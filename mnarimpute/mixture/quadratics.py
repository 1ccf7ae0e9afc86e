"""The square of a covariate. Fits of format 1 may hold some as columns of the mixture."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Floats

# As a variance floor, this keeps a term from deciding which component a row belongs to.
QUADRATIC_FLOOR = 100.0


@dataclass(frozen=True, slots=True)
class Quadratic:
    """The standardised square of u, continued in a straight line beyond the bulk of the data."""

    low: float
    high: float
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, u: Floats) -> Self:
        low, high = np.quantile(u, [0.005, 0.995]).tolist()
        squares = cls(low, high)(u)
        return cls(low, high, float(squares.mean()), float(squares.std()) or 1.0)

    def __call__(self, u: Floats) -> Floats:
        """A blank u gives the average."""
        inner = np.clip(u, self.low, self.high)
        return np.where(np.isfinite(u), (inner * (2 * u - inner) - self.centre) / self.spread, 0.0)
