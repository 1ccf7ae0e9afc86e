"""Weighted summaries of rows for drawing, in which no mark stands for fewer than `min_rows`."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import require_count, require_type
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Design
from mnarimpute.table.column import NUMERIC_KINDS

MIN_ROWS = 5
MOST_CELLS = 400_000  # further imputations would not change the picture
SHAPE = 6  # a distribution shows its shape once it has this many times `min_rows`
GRID = 48
TRIMMED = 0.002  # of the rows, at each end
PADDING = 0.05  # of the range, and more in a small sample, where the ends hide more
STRAY = 0.1  # of a full bin; a bin with less holds only the odd imputed value
ALIKE = 3  # a sparse bin joins a run whose bins are at most so many times as full
SKEWED = 8  # a range of this many interquartile ranges calls for a logarithmic axis


class Points(NamedTuple):
    """Some rows' values of one or two columns. Observed rows are a single draw."""

    values: Floats  # (columns, draws, rows)
    weights: Floats  # (rows,)

    @property
    def known(self) -> Flags:
        """(draws, rows); a cell is blank where an imputed filter rules its question out."""
        return np.asarray(~np.isnan(self.values).any(axis=0))

    def tally(self, cells: np.ndarray, size: int) -> tuple[Floats, Floats]:
        """The rows in each cell, on average over the draws, and their share of the weight."""
        known = self.known
        cells, weights = cells[known], np.broadcast_to(self.weights, known.shape)[known]
        mass = np.bincount(cells, weights, size)
        return np.bincount(cells, minlength=size) / len(known), mass / (mass.sum() or 1)


class WeightedRows:
    """A fit's table as the plots read it."""

    def __init__(self, source: Fit | Imputations, min_rows: int = MIN_ROWS) -> None:
        require_type(source, Fit | Imputations, "Give a Fit or its Imputations")
        require_count("min_rows", min_rows, 1, 10**6)
        self.incomplete, self.min_rows = source.incomplete, min_rows
        self.codebook = codebook = source.incomplete.codebook
        sample = (source.design or Design()).resolve(self.incomplete.data)
        self.weights, self.weighted = sample.weights, sample.weighted
        self.items = sorted(codebook.items, key=lambda name: self.gaps(name).sum() < min_rows)
        self.items_with_gaps = [name for name in self.items if name in self.incomplete.spans]

    def is_numeric(self, name: Hashable) -> bool:
        return self.codebook.variables[name].kind in NUMERIC_KINDS and name in (
            *self.codebook.numeric,
            *self.codebook.computed,
        )

    def numeric_columns(self, *first: Hashable) -> list[Hashable]:
        """The columns worth an axis: these `first`, then the items, and then the covariates."""
        names = dict.fromkeys([*self.items, *self.codebook.responses, *self.codebook.predictors])
        outside = (*self.codebook.design, *self.codebook.computed)
        numeric = (n for n in names if self.is_numeric(n) and n not in outside)
        return sorted(numeric, key=lambda name: name not in first)

    def numbers(self, name: Hashable) -> Floats:
        return self.codebook.variables[name].numbers(self.incomplete.data[name])

    def gaps(self, name: Hashable) -> Flags:
        """Which rows of the table have this column imputed."""
        return np.bincount(self.incomplete.gap_rows(name), minlength=len(self.weights)) > 0

    def imputed_share(self, name: Hashable) -> float:
        """Of the weight of the rows that have the item or a gap in it."""
        gaps = self.gaps(name)
        return float(self.weights @ gaps / (self.weights @ (gaps | ~np.isnan(self.numbers(name)))))

    def observed(self, *names: Hashable) -> Points:
        values = np.array([self.numbers(name) for name in names])
        kept = ~np.isnan(values).any(axis=0) & (self.weights > 0)
        return Points(values[:, None, kept], self.weights[kept])

    def imputed(self, imputations: Imputations, *names: Hashable) -> Points:
        """The completed rows in which any of the columns is imputed."""
        kept = np.any([self.gaps(name) for name in names], axis=0) & (self.weights > 0)
        draws = min(len(imputations), MOST_CELLS // max(int(kept.sum()), 1) + 1)
        values = np.array([self.numbers(name)[None, kept].repeat(draws, 0) for name in names])
        for completed, name in zip(values, names, strict=True):
            if name in imputations.varying:
                rows, cells = imputations.imputed(name)
                completed[:, self.gaps(name)[kept]] = cells[:draws, kept[rows]]
        return Points(values, self.weights[kept])

    def enough(self, points: Points, times: int = 2) -> bool:
        """Whether there are so many `times` `min_rows` rows."""
        return bool(points.known.sum(axis=1).mean() >= times * self.min_rows)

    def drawable(self, name: Hashable) -> bool:
        """Whether an item has enough answers for its distribution to be drawn."""
        return self.enough(self.observed(name), SHAPE if self.is_numeric(name) else 2)

    def common_ranks(self, weights: Floats) -> list[int]:
        """The components to show. A weight is a draw, so it must stand for twice `min_rows`."""
        least = 0 if self.min_rows == 1 else 2 * self.min_rows / self.incomplete.answered.sum()
        return (np.flatnonzero(weights >= least) + 1).tolist()


@dataclass(frozen=True)
class AxisScale:
    """A linear axis, or with a `unit` an asinh one. Its round ends tell nothing of the extremes."""

    low: float
    high: float
    unit: float | None

    @classmethod
    def of(cls, samples: Sequence[Floats], min_rows: int, *, linear: bool = False) -> Self:
        """Span (draws, rows) samples, bar `min_rows` rows at each end. The first sets the scale."""
        ends = np.array([_inner_range(sample, min_rows) for sample in samples])
        low, high = np.nanmin(ends[:, 0]), np.nanmax(ends[:, 1])
        unit = None if linear else _unit(samples[0].ravel(), *ends[0])
        bare = cls(low, high, unit)
        start, stop = bare.forward(np.array([low, high]))
        padding = (PADDING + 2 * min_rows / samples[0].size) * (stop - start)
        # Nothing lies past a zero or a top code, so such an end needs no room.
        beyond = [any((s < low).any() for s in samples), any((s > high).any() for s in samples)]
        room = padding * np.array(beyond) if padding else np.full(2, abs(start) / 2 or 1)
        first, last = np.where(
            room, bare.backward(np.array([start, stop]) + room * [-1, 1]), [low, high]
        )
        first = max(first, 0) if low >= 0 else first
        if unit:
            marks = _marks(unit, max(-first, last) * 10, [1, 2, 5])
            return cls(marks[marks <= first].max(), marks[marks >= last].min(), unit)
        step = round_step((last - first) / 20)
        return cls(math.floor(first / step) * step, math.ceil(last / step) * step, None)

    def forward(self, values: Floats) -> Floats:
        return np.arcsinh(values / self.unit) if self.unit else values

    def backward(self, places: Floats) -> Floats:
        return np.sinh(places) * self.unit if self.unit else places

    def edges(self, bins: int) -> Floats:
        """Edges evenly spaced along the axis, in the user's units."""
        start, stop = self.forward(np.array([self.low, self.high]))
        return self.backward(np.linspace(start, stop, bins + 1))

    def fractions(self, values: Floats) -> Floats:
        """How far along the axis each value lies."""
        start, stop = self.forward(np.array([self.low, self.high]))
        return np.asarray((self.forward(values) - start) / (stop - start))

    def bins(self, values: Floats, count: int) -> np.ndarray:
        """The bin of each value. The end bins take in all that lies beyond them."""
        return np.clip(self.fractions(values) * count + 1e-9, 0, count - 1).astype(np.intp)

    def ticks(self, most: int) -> Floats:
        """Round values for a logarithmic axis, as many as there is room for."""
        assert self.unit
        for leading, every in ([1, 2, 5], 1), ([1, 3], 1), *(([1], n) for n in range(1, 99)):
            marks = _marks(self.unit, max(-self.low, self.high), leading, every)
            marks = marks[(marks >= self.low) & (marks <= self.high)]
            if 0 in marks:  # the axis is linear around zero, where marks crowd
                apart = np.abs(self.fractions(marks) - self.fractions(np.zeros(1)))
                marks = marks[(marks == 0) | (apart >= 1 / most)]
            if np.diff(self.fractions(marks)).min(initial=1) >= 1 / most:
                break
        return marks


def round_step(least: float) -> float:
    """The first of …, 1, 2, 5, 10, … that is at least this large."""
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * lead for lead in (1, 2, 5, 10) if decade * lead >= least * (1 - 1e-9))


def _inner_range(sample: Floats, min_rows: int) -> tuple[float, float]:
    values = sample[~np.isnan(sample)]
    outside = max((min_rows - 1) * len(sample), int(TRIMMED * len(values)))
    if not len(values):
        return np.nan, np.nan
    outside = min(outside, (len(values) - 1) // 2)
    low, high = np.partition(values, [outside, -1 - outside])[[outside, -1 - outside]]
    return low, high


def _unit(values: Floats, low: float, high: float) -> float | None:
    """A power of ten below most of the values, if they are too skewed for a linear axis."""
    values = values[:: len(values) // 50_000 + 1]
    values = np.clip(values[~np.isnan(values)], low, high)
    if not values.any():
        return None
    first, third = np.quantile(values, [0.25, 0.75])
    small, typical = np.quantile(np.abs(values[values != 0]), [0.02, 0.5])
    lopsided = high - np.median(values) > SKEWED * (np.median(values) - low)
    if max(-low, high) < 6 * typical or not (lopsided or high - low > SKEWED * (third - first)):
        return None
    return float(10.0 ** (math.floor(math.log10(small if low >= 0 else typical / 3)) - (low > 0)))


def _marks(unit: float, reach: float, leading: list[int], every: int = 1) -> Floats:
    decades = np.arange(round(math.log10(unit)), math.log10(max(reach, unit)) + 1)
    positive = np.outer(10.0 ** decades[decades % every == 0], leading).ravel()
    return np.concatenate([-positive[::-1], [0], positive])


def histogram(points: Points, scale: AxisScale, bins: int, min_rows: int) -> Floats:
    """The weighted share in each bin, with none where there are no values.

    Sparse bins that adjoin are merged, and share their weight evenly. What is still too sparse
    goes to the nearest bin that is drawn. If none can be, all shares are zero.
    """
    rows, shares = points.tally(scale.bins(np.nan_to_num(points.values[0]), bins), bins)
    if min_rows == 1:
        return shares
    runs = _full_runs(rows, min_rows)
    if not (drawn := np.flatnonzero(runs >= 0)).size:
        return np.zeros(bins)
    nearest = drawn[np.abs(np.arange(bins)[:, None] - drawn).argmin(axis=1)]
    mass, widths = np.bincount(runs[nearest], shares), np.bincount(runs[drawn])
    return np.where(runs >= 0, mass[runs] / np.maximum(widths[runs], 1), 0)


def _full_runs(rows: Floats, min_rows: int) -> Ints:
    """For each bin, the number of its run of bins that holds `min_rows` rows; −1 for none."""
    runs, start = np.full(len(rows), -1), 0
    for place, count in enumerate(rows):
        if count < STRAY * min(rows.max(), min_rows):
            start = place + 1
        elif rows[start : place + 1].sum() >= min_rows:
            start = place if count >= min_rows else start  # a full bin keeps its own weight
            runs[start : place + 1], start = start, place + 1
    rising = [(place + 1, place) for place in range(len(rows) - 1)]
    for place, beside in [*rising, *(pair[::-1] for pair in rising[::-1])]:
        height = rows[runs == runs[beside]].mean()
        if runs[place] < 0 <= runs[beside] and ALIKE * rows[place] >= height:
            runs[place] = runs[beside]
    return runs


def density(points: Points, across: AxisScale, up: AxisScale, min_rows: int) -> Floats:
    """A smoothed (up, across) grid of weighted shares, without the rows that stand alone."""
    x, y = np.nan_to_num(points.values)
    cells = up.bins(y, GRID) * GRID + across.bins(x, GRID)
    rows, shares = (side.reshape(GRID, GRID) for side in points.tally(cells, GRID**2))
    apart = np.abs(np.subtract.outer(np.arange(GRID), np.arange(GRID)))
    width = max(GRID / 9 * max(rows.sum(), 1) ** (-1 / 6), 1.2)  # Scott's rule, in cells
    while True:  # sparse rows need a wider view, or most of them would stand alone
        near = (apart <= 2 * width).astype(float)
        together = near @ rows @ near >= min_rows
        if rows[together].sum() >= 0.9 * rows.sum() or width > GRID:
            break
        width *= 1.25
    kernel = np.exp(-0.5 * (apart / width) ** 2)
    return np.asarray(kernel @ (shares * together) @ kernel)
