"""Quadratic terms, for covariates whose relation to an answer is curved.

A mixture can follow any curve, but needs a component for each straight piece, and the last piece
runs on straight into the rows that few respondents resemble. So a covariate with clear curvature
also enters the components' regressions as its square.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Floats

MOST_QUADRATICS = 6
SAMPLE = 5_000
FEWEST_VALUES = 8  # distinct ones, in a covariate
LEAST_GAIN, LEAST_F = 0.02, 12.0  # the share of residual variance removed, and its F statistic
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


def find_quadratics(
    covariates: Mapping[Hashable, Floats], answers: Floats
) -> dict[Hashable, Quadratic]:
    """Add terms one by one, while the best of them clearly improves some answer's regression.

    All are on the model's scale, and `answers` has a row for each item, with NaN to leave out.
    """
    rows = np.flatnonzero(~np.isnan(answers).all(axis=0))
    rows = rows[:: len(rows) // SAMPLE + 1]
    sample = {name: u[rows] for name, u in covariates.items()}
    offered = {n: Quadratic.of(u) for n, u in sample.items() if len(np.unique(u)) >= FEWEST_VALUES}
    terms, chosen = [np.ones(len(rows)), *sample.values()], dict[Hashable, Quadratic]()
    while offered and len(chosen) < MOST_QUADRATICS:
        squares = np.column_stack([term(sample[name]) for name, term in offered.items()])
        gains = np.max([_gains(np.column_stack(terms), squares, y[rows]) for y in answers], axis=0)
        if not gains.any():
            break
        name = list(offered)[gains.argmax()]
        chosen[name] = offered.pop(name)
        terms.append(squares[:, gains.argmax()])
    return chosen


def _gains(terms: Floats, squares: Floats, answer: Floats) -> Floats:
    """The partial R² of each square, or 0 where it is slight or may be chance."""
    seen = ~np.isnan(answer)
    df = seen.sum() - terms.shape[1] - 1
    if df < 4 * terms.shape[1]:
        return np.zeros(squares.shape[1])
    targets, terms = np.column_stack([answer[seen], squares[seen]]), terms[seen]
    rest = targets - terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ targets)[0]
    sums = (rest**2).sum(axis=0) + 1e-9 * df
    gains = (rest[:, 0] @ rest[:, 1:]) ** 2 / (sums[0] * sums[1:])
    return np.where((gains > LEAST_GAIN) & (gains * df > LEAST_F * (1 - gains)), gains, 0.0)
