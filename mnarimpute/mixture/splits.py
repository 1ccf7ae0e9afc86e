"""A nominal column as latent normals: one level or not, if not the next or not, and so on.

Each answer is then a set of intervals, so the column regresses on everything as a number does.
"""

from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Floats, Ints

SAMPLE, CLEAR = 3000, 4.0  # rows; standard errors


class Splits(NamedTuple):
    order: Ints  # the levels
    thresholds: Floats  # (levels − 1,) a latent above its threshold stops at that level

    @classmethod
    def of(cls, codes: Floats, size: int, others: Floats) -> Self:
        """Levels that clearly follow the `others` come first, as their probits are the straightest.

        The rest go from the rarest, so that each latent is known in most rows.
        """
        from scipy.special import ndtri

        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=size) + 0.5
        order = np.lexsort([counts, -_dependence(codes, size, others)])
        return cls(order, -ndtri(counts[order] / counts[order][::-1].cumsum()[::-1])[:-1])

    def encode(self, codes: Floats) -> tuple[Floats, Floats]:
        """The limits of each latent, shape (rows, levels − 1). Those past the answer are blank."""
        place = np.append(np.argsort(self.order), -1)[
            np.nan_to_num(codes, nan=-1).astype(int), None
        ]
        steps = np.arange(len(self.thresholds))
        lower = np.where(steps == place, self.thresholds, -np.inf)
        return lower, np.where(steps < place, self.thresholds, np.inf)

    def decode(self, latents: Floats) -> Ints:
        above = latents > self.thresholds
        return np.asarray(self.order[np.where(above.any(axis=-1), above.argmax(axis=-1), -1)])


def _dependence(codes: Floats, size: int, others: Floats) -> Floats:
    """n R² of each level's indicator on the other columns, or 0 where chance could give it."""
    rows = np.flatnonzero(~np.isnan(codes))
    rows = rows[:: len(rows) // SAMPLE + 1]
    y, x = (own - own.mean(axis=0) for own in (np.eye(size)[codes[rows].astype(int)], others[rows]))
    slopes, _, rank, _ = np.linalg.lstsq(x, y)
    squares = np.sum((x @ slopes) ** 2, axis=0) / (y.var(axis=0) + 1e-12)
    return np.where(squares > rank + CLEAR * np.sqrt(2 * rank), squares, 0.0)
