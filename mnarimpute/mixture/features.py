"""Functions of the covariates, from which the terms of the shared regression are made."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.mixture.quadratics import Quadratic

WAVES = 4  # cosines of a covariate's rank
FEWEST_ROWS = 8  # at a level that gets slopes of its own
_SHARES = np.linspace(0, 1, 17)


class Feature(NamedTuple):
    """A centred function of one column on the model's scale, which is 0 where that is blank."""

    column: Hashable
    kind: str  # "linear", "level" or "smooth"
    constants: list[float]

    def __call__(self, x: Floats) -> Floats:
        if self.kind == "level":
            values = (x == self.constants[0]) - self.constants[1]
        elif self.kind == "linear":  # held near the range, so that no product is extrapolated
            values = np.clip(x, self.constants[0], self.constants[1]) - self.constants[2]
        else:
            values = (
                _basis(x, self.constants[: 4 + len(_SHARES)]) @ self.constants[4 + len(_SHARES) :]
            )
        return np.where(np.isnan(x), 0.0, values)


def numeric_features(name: Hashable, x: Floats) -> Iterator[Feature]:
    """The column itself, then smooth functions of it, all orthogonal."""
    yield Feature(name, "linear", [float(x.min()) - 1, float(x.max()) + 1, float(x.mean())])
    square, knots = Quadratic.of(x), np.quantile(x, _SHARES)
    constants = [square.low, square.high, square.centre, square.spread, *knots.tolist()]
    basis = _basis(x, constants)
    gram, weights = basis.T @ basis / len(x), list[Floats]()
    for own in np.eye(len(gram)):
        rest = own - sum((other @ gram @ own) * other for other in weights)
        if (variance := rest @ gram @ rest) > 1e-3 * (own @ gram @ own):
            weights.append(rest / np.sqrt(variance))
    yield from (Feature(name, "smooth", constants + own.tolist()) for own in weights[2:])


def level_features(name: Hashable, codes: Floats) -> Iterator[Feature]:
    levels, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    for level, count in list(zip(levels.tolist(), counts.tolist(), strict=True))[
        len(levels) <= 2 :
    ]:
        if max(FEWEST_ROWS, 0.02 * len(codes)) <= count <= len(codes) - FEWEST_ROWS:
            yield Feature(name, "level", [level, count / counts.sum()])


def _basis(x: Floats, constants: list[float]) -> Floats:
    """1, x, its square, and cosines of its rank. Beyond the data, each is a straight line."""
    knots, tied = np.unique(constants[4:], return_inverse=True)
    rank = np.interp(x, knots, np.bincount(tied, _SHARES) / np.bincount(tied))
    waves = np.cos(np.pi * np.outer(rank, np.arange(1, WAVES + 1)))
    return np.column_stack([np.ones(len(x)), x, Quadratic(*constants[:4])(x), waves])
