"""Truncation bounds: the range outside which a draw is reflected, or refused and drawn again.

A sparse component can be very wide, and one draw from its tail, taken back to the user's units,
would swamp a total.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.mixture.matrix import Matrix

FOLLOW = 2.0  # SDs of extra margin for each SD that a known cell lies outside the observed range
REFLECTED = 1.5  # conditional SDs by which a draw may pass a bound and still be reflected
SAMPLE = 5_000


class TruncationBounds(NamedTuple):
    """The respondents' range, and how far a row that lies outside it may take its draws along."""

    least: Floats  # (columns,) the least finite limit of any cell
    greatest: Floats
    lower: Floats  # (responses,) with the margin; infinite where a zero or top code ends the range
    upper: Floats
    margin: Floats  # (responses,)
    closeness: Floats  # (columns, responses) from 0 to 1

    @classmethod
    def of(cls, respondents: Matrix, margin: Floats) -> Self:
        """`margin` is how far beyond its observed range each response may be drawn."""
        lower, upper, first = respondents.lower, respondents.upper, respondents.covariates
        least = np.where(np.isfinite(lower), lower, upper).min(axis=0, initial=np.inf)
        greatest = np.where(np.isfinite(upper), upper, lower).max(axis=0, initial=-np.inf)
        unseen, known = least > greatest, ~respondents.blank
        least[unseen] = greatest[unseen] = 0.0
        open_below = unseen | np.any(known & np.isinf(lower), axis=0)
        open_above = unseen | np.any(known & np.isinf(upper), axis=0)
        return cls(
            least=least,
            greatest=greatest,
            lower=np.where(open_below, -np.inf, least)[first:] - margin,
            upper=np.where(open_above, np.inf, greatest)[first:] + margin,
            margin=margin,
            closeness=_closeness(respondents.take(slice(None, None, len(lower) // SAMPLE + 1))),
        )

    def reaching(self, reaches: Mapping[int, tuple[float, float]]) -> Self:
        """The bounds when some responses span these ranges, which their intervals do not show."""
        least, greatest, lower, upper = (own.copy() for own in self[:4])
        for j, (low, high) in reaches.items():
            lower[j], upper[j], place = low - self.margin[j], high + self.margin[j], j - len(lower)
            least[place] = low if np.isfinite(low) else least[place]
            greatest[place] = high if np.isfinite(high) else greatest[place]
        return self._replace(least=least, greatest=greatest, lower=lower, upper=upper)

    def with_covariates(self, margin: Floats) -> Self:
        """The bounds when the last covariates are drawn too, as leading responses."""
        first = len(self.least) - len(self.lower)
        moved = slice(first - len(margin), first)
        return self._replace(
            lower=np.concatenate([self.least[moved] - margin, self.lower]),
            upper=np.concatenate([self.greatest[moved] + margin, self.upper]),
            margin=np.concatenate([margin, self.margin]),
            closeness=np.pad(self.closeness, ((0, 0), (len(margin), 0))),
        )

    def excess(self, rows: Matrix) -> Floats:
        """How far each known cell lies outside the respondents' range, in SDs."""
        return np.asarray(np.maximum(rows.lower - self.greatest, self.least - rows.upper).clip(0))

    def widening(self, rows: Matrix) -> Floats:
        """How far the bounds move out for each row and response.

        A tight relation is followed outward in full. A loose one hardly is: the largest units
        on one measure are seldom as extreme on another.
        """
        excess, extra = self.excess(rows), np.zeros((len(rows.lower), len(self.lower)))
        outside = np.flatnonzero(excess.any(axis=1))
        extra[outside] = FOLLOW * (excess[outside, :, None] * self.closeness).max(axis=1, initial=0)
        return extra

    def reflect(
        self, draws: Floats, spread: Floats, extra: Floats, bounded: Flags
    ) -> tuple[Floats, Flags]:
        """Reflect the draws that just pass a bound, and say which candidates are then inside.

        To refuse them all would take weight from the outermost component, and so from a total.
        `draws` and `spread` have shape (rows, candidates, responses).
        """
        lower = np.where(bounded, self.lower - extra, -np.inf)[:, None]
        upper = np.where(bounded, self.upper + extra, np.inf)[:, None]
        outside, inside = (draws < lower) | (draws > upper), np.ones(draws.shape[:2], bool)
        if not outside.any():
            return draws, inside
        rows, candidates, j = cells = np.nonzero(outside)
        low, high, reflected = lower[rows, 0, j], upper[rows, 0, j], draws.copy()
        over = draws[cells] - np.clip(draws[cells], low, high)
        reflected[cells] -= 2 * over
        far = np.abs(over) > np.minimum(REFLECTED * spread[cells], high - low)
        inside[rows[far], candidates[far]] = False
        return reflected, inside

    def confine(self, rows: Matrix, free: Flags) -> Matrix:
        """Cut the `free` responses to twice the margin, for rows that keep falling outside.

        Limits that a cell already has are kept if they lie beyond even that.
        """
        extra = self.widening(rows) + self.margin
        lower, upper, responses = rows.lower.copy(), rows.upper.copy(), np.s_[:, rows.covariates :]
        low = np.maximum(lower[responses], self.lower - extra)
        high = np.minimum(upper[responses], self.upper + extra)
        np.copyto(lower[responses], low, where=free & (low < high))
        np.copyto(upper[responses], high, where=free & (low < high))
        return rows._replace(lower=lower, upper=upper)


def _closeness(matrix: Matrix) -> Floats:
    """R⁸ between each column and each response. Covariates count by their joint R."""
    exact, first = matrix.lower == matrix.upper, matrix.covariates
    values, both = np.where(exact, matrix.lower, 0.0), exact.astype(float)
    counts = np.maximum(both.T @ both, 1)
    means = values.T @ both / counts  # of the row's column, where the column's is known too
    variances = np.maximum((values**2).T @ both / counts - means**2, 1e-12)
    covariances = values.T @ values / counts - means * means.T
    squares = (covariances**2 / (variances * variances.T))[:, first:]
    for j in range(squares.shape[1] if first > 1 else 0):
        own = values[exact[:, first + j]]
        if len(own) > 2 * first and np.ptp(target := own[:, first + j]):
            design = np.column_stack([np.ones(len(own)), own[:, :first]])
            residuals = target - design @ np.linalg.lstsq(design, target)[0]
            squares[:first, j] = 1 - residuals.var() / target.var()
    return np.asarray(squares.clip(0, 1) ** 4)
