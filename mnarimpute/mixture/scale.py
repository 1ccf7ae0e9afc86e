"""One numeric or ordered column on the model's standardised scale, and the way back."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.mixture.transforms import Transform

RARE = 0.025  # an end atom with a smaller share would be swamped by the normal's tail beyond it


@dataclass(frozen=True)
class LatentScale:
    """u = transform(y)/spread + offset, except that each atom stands for an interval of u.

    An atom's interval is as wide as its share of a standard normal, and a common one at the end
    of the range is open. So one mechanism gives a probit for yes/no, an ordered probit for a
    scale, and a Tobit for zeros and top codes.
    """

    transform: Transform
    spread: float
    atoms: Floats  # (A,)
    cuts: Floats  # (2A,) in the user's units: the values that each atom takes in
    edges: Floats  # (2A,) the interval of u that each atom stands for
    offsets: Floats  # (A + 1,) of the stretches between atoms
    reach: tuple[float, float]  # the range of u that was observed, infinite at an open end
    tie_variance: float  # of the rounding in the exact values

    @classmethod
    def of(cls, observed: Floats, transform: Transform, atoms: Floats) -> Self:
        values, counts = np.unique(observed, return_counts=True)
        t = transform.forward(values)
        if not len(atoms):
            centre, spread = _moments(t, counts)
            u, offsets = (t - centre) / spread, np.array([-centre / spread])
            reach = float(u[0]), float(u[-1])
            return cls(transform, spread, atoms, atoms, atoms, offsets, reach, _ties(u, counts))

        exact = ~np.isin(values, atoms)
        borders, border_scores, scores = _borders(values, counts, bool(exact.any()))
        stretch = np.searchsorted(atoms, values[exact])
        spread = (
            _normal_slope(t[exact], scores[exact], counts[exact], stretch)
            or float(np.ptp(t))
            or 1.0
        )
        sides = np.repeat(np.searchsorted(values, atoms), 2) + np.tile([0, 1], len(atoms))
        cut_u = transform.forward(borders[sides]) / spread
        offsets = _widening(cut_u, border_scores[sides])
        edges = cut_u + np.repeat(offsets, 2)[1:-1]
        u = t[exact] / spread + offsets[stretch]
        if exact.any():  # the exact values get the mean of their normal scores
            shift = _moments(scores[exact] - u, counts[exact])[0]
        else:
            shift = border_scores[1] - edges[1] if len(atoms) > 1 else 0.0
        ends = np.concatenate([edges, u]) + shift
        return cls(
            transform,
            spread,
            atoms,
            cuts=borders[sides],
            edges=edges + shift,
            offsets=offsets + shift,
            reach=(float(ends.min()), float(ends.max())),
            tie_variance=_ties(u, counts[exact]),
        )

    @property
    def margin(self) -> float:
        """How far past the observed range of u a draw may lie.

        It is less where a transform magnifies the tail: on a log scale, a factor of 2.25 at most.
        """
        if self.transform.power == 1:
            return 1.5
        return 0.5 if self.transform.power else min(1.5, math.log(2.25) / self.spread)

    def encode(self, values: Floats) -> tuple[Floats, Floats]:
        """The interval of u for each value: a point, an atom's interval, or all of it for NaN."""
        lower = self.transform.forward(values) / self.spread
        zone = np.searchsorted(self.cuts, values)
        lower += self.offsets[zone // 2]
        upper, atom = lower.copy(), zone % 2 == 1
        lower[atom], upper[atom] = self.edges[zone[atom] - 1], self.edges[zone[atom]]
        blank = np.isnan(values)
        lower[blank], upper[blank] = -np.inf, np.inf
        return lower, upper

    def between(self, low: Floats, high: Floats, step: float) -> tuple[Floats, Floats]:
        """The interval of u for the values from `low` to `high`, which are rounded to a `step`."""
        ends = []
        for sign, end in ((-1, low), (1, high)):
            outer = end + 0.49 * sign * step
            zone = np.searchsorted(self.cuts, outer) // 2
            outside = sign * (np.append(self.atoms, 0.0)[zone] - end) > 0  # the atom there, if any
            below, above = self.encode(outer)
            ends.append(np.where(np.isinf(end), end, np.where(outside == (sign < 0), above, below)))
        possible = (ends[0] < ends[1]) | ((ends[0] == ends[1]) & np.isfinite(ends[0]))
        return np.where(possible, ends[0], self.encode(low)[0]), np.where(
            possible, ends[1], self.encode(high)[1]
        )

    def decode(self, u: Floats) -> Floats:
        if not len(self.atoms):
            return self.transform.backward((u - self.offsets[0]) * self.spread)
        zone = np.searchsorted(self.edges, u)
        between = self.transform.backward((u - self.offsets[zone // 2]) * self.spread)
        return np.where(zone % 2, self.atoms.take(zone // 2, mode="clip"), between)

    def slope(self, values: Floats) -> Floats:
        """dy/du, atoms aside."""
        return self.spread / self.transform.derivative(values)


def _borders(values: Floats, counts: Ints, closable: bool) -> tuple[Floats, Floats, Floats]:
    """The points halfway between distinct values, their normal scores, and those of the values."""
    from scipy.special import ndtri

    shares = np.concatenate([[0], counts.cumsum()]) / counts.sum()
    borders = np.concatenate([[-np.inf], values[:-1] / 2 + values[1:] / 2, [np.inf]])
    scores = ndtri((shares[1:] + shares[:-1]) / 2)
    border_scores = ndtri(shares)
    for end, inner in ((0, 1), (-1, -2)):
        if closable and counts[end] < RARE * counts.sum():
            borders[end], border_scores[end] = 2 * values[end] - borders[inner], scores[end]
    return borders, border_scores, scores


def _normal_slope(t: Floats, scores: Floats, counts: Ints, stretch: Ints) -> float:
    """How fast t grows with its normal score, within the stretches between atoms; 0 if unknown."""
    sizes = np.maximum(np.bincount(stretch, counts), 1)
    squares = [
        counts @ (v - (np.bincount(stretch, counts * v) / sizes)[stretch]) ** 2 for v in (t, scores)
    ]
    return float(np.sqrt(squares[0] / squares[1])) if squares[1] > 1e-12 else 0.0


def _widening(cut_u: Floats, cut_scores: Floats) -> Floats:
    """The offset of each stretch that gives every closed atom the width of its normal scores."""
    closed = np.isfinite(cut_u[::2]) & np.isfinite(cut_u[1::2])
    growth = np.zeros(len(closed))
    growth[closed] = np.diff(cut_scores.reshape(-1, 2)[closed] - cut_u.reshape(-1, 2)[closed])[:, 0]
    return np.concatenate([[0], growth.cumsum()])


def _moments(values: Floats, weights: Ints) -> tuple[float, float]:
    """The mean and the SD, or 1 if there is no spread."""
    if not len(values):
        return 0.0, 1.0
    mean = float(values @ weights / weights.sum())
    return mean, float(np.sqrt((values - mean) ** 2 @ weights / weights.sum())) or 1.0


def _ties(u: Floats, counts: Ints) -> float:
    """The variance of spreading each tied value evenly over the step to its nearest neighbour."""
    if len(u) < 2:
        return 0.0
    steps = np.diff(u)
    nearest = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    return float(np.sum(nearest**2 / 12 * (counts - 1)) / counts.sum())
