"""The scales on which terms are pooled: the logarithm for ratios, Fisher's for correlations."""

from collections.abc import Hashable, Sequence

import numpy as np

from mnarimpute.arrays import Floats

_ALMOST_ONE = 1 - 1e-15  # a perfect correlation stays finite on Fisher's scale


class Scales:
    """Each method takes values whose last axis runs over the terms."""

    def __init__(self, terms: Sequence[Hashable]) -> None:
        self.names = [getattr(term, "scale", "identity") for term in terms]
        self._masks = [np.array([own == s for own in self.names], bool) for s in ("log", "fisher")]
        self.any = bool(np.any(self._masks))

    def forward(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._each(np.log(values), np.arctanh(_within_one(values)), values)

    def back(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._each(np.exp(values), np.tanh(values), values)

    def slopes(self, values: Floats) -> Floats:
        """Of `forward`, at values on their own scale."""
        with np.errstate(all="ignore"):
            return self._each(1 / values, 1 / (1 - _within_one(values) ** 2), np.ones(values.shape))

    def _each(self, log: Floats, fisher: Floats, identity: Floats) -> Floats:
        return np.where(self._masks[0], log, np.where(self._masks[1], fisher, identity))


def _within_one(values: Floats) -> Floats:
    return np.where(np.abs(values) > 1, np.nan, np.clip(values, -_ALMOST_ONE, _ALMOST_ONE))
