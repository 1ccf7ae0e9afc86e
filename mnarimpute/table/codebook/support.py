"""The values that a numeric column can hold."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.numeric import decimals_of
from mnarimpute.table.codebook.kinds import natural_ceiling, piled_up, stands_out
from mnarimpute.table.column import NUMERIC_KINDS

COMMON_SHARE = 0.10  # any value this common is an atom
LONGEST_RUN = 12
HEAP_SHARE = 0.015  # and so is one this common that stands well above its neighbours


@dataclass(frozen=True)
class Support:
    """Bounds, the grid that values lie on, and the atoms: values with a probability of their own.

    Zeros, top codes, heaps and every level of an ordinal scale are atoms.
    """

    lower: float
    upper: float
    least: float  # just above `lower` when that is 0 and no zero was seen
    decimals: int | None  # None when values are not rounded
    atoms: Floats

    @classmethod
    def of(cls, observed: Floats, kind: str, bounds: tuple[float, float] | None) -> Self:
        values, counts = np.unique(observed, return_counts=True)
        decimals = 0 if kind == "count" else decimals_of(values)
        if kind not in NUMERIC_KINDS:
            lower, upper = bounds or (values[0], values[-1])
            return cls(lower, upper, lower, decimals, values)
        lower, upper = _inferred_bounds(values, counts, kind)
        if bounds:  # an open end that was declared still keeps what the values show
            lower = bounds[0] if bounds[0] > -np.inf else lower
            upper = bounds[1] if bounds[1] < np.inf else upper
        least = lower
        if lower == 0 < values[0] and kind != "count":
            least = values[0] / 1000 if decimals is None else 10.0**-decimals
        atoms = _heaps(counts) | (values == lower) | (values == upper)
        if kind in ("amount", "count"):
            atoms |= values == 0
        atoms |= _hemmed_in(atoms, counts)
        return cls(float(lower), float(upper), float(least), decimals, values[atoms])

    @property
    def step(self) -> float:
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    def round(self, values: Floats) -> Floats:
        """Onto the grid; adding zero turns −0 into 0."""
        return values if self.decimals is None else np.round(values, self.decimals) + 0.0

    def reflect(self, values: Floats) -> Floats:
        """Reflect what spills over a bound, and round.

        The model was fitted without knowing of the bound, so what it puts just outside belongs
        just inside. To draw those cells afresh would push the mean away from the bound.
        """
        values = self.round(values)
        inside = np.clip(values, self.lower, self.upper)
        return self.round(2 * inside - values) if (inside != values).any() else values

    def within(self, lower: float, upper: float) -> Self:
        """The same, no wider than the limits of a dtype."""
        lower = max(self.lower, lower)
        return type(self)(
            lower, min(self.upper, upper), max(self.least, lower), self.decimals, self.atoms
        )

    def describe(self, name: Hashable) -> str:
        lower = f"{self.lower:g} ≤ " if self.lower > -np.inf else ""
        upper = f" ≤ {self.upper:g}" if self.upper < np.inf else ""
        return f"{lower}{name}{upper}" if lower or upper else ""


def _inferred_bounds(values: Floats, counts: np.ndarray, kind: str) -> tuple[float, float]:
    lower = 0.0 if values[0] >= 0 else -np.inf
    upper = 0.0 if values[-1] <= 0 else np.inf
    if kind == "bounded":
        lower = values[0] if piled_up(counts[::-1]) else lower
        upper = values[-1] if piled_up(counts) else min(upper, natural_ceiling(values, counts))
    return lower, upper


def _heaps(counts: np.ndarray) -> Flags:
    shares = np.where(counts >= 4, counts / counts.sum(), 0.0)
    heaps: Flags = shares >= COMMON_SHARE
    for i in np.flatnonzero(shares >= HEAP_SHARE):
        heaps[i] |= stands_out(counts, i)
    return heaps


def _hemmed_in(atoms: Flags, counts: np.ndarray) -> Flags:
    """Short runs of tied values between atoms, which would distort the scale if left exact."""
    inside = np.zeros_like(atoms)
    for below, above in pairwise(np.flatnonzero(atoms)):
        run = counts[below + 1 : above]
        inside[below + 1 : above] = len(run) <= LONGEST_RUN and run.sum() >= 2 * len(run)
    return inside
