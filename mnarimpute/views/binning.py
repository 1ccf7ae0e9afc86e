"""Weighted summaries of rows for drawing, in which no mark stands for fewer than `min_rows`."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, distinct_rows
from mnarimpute.errors import SettingError, require_columns, require_count
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Design
from mnarimpute.table.column import NUMERIC_KINDS
from mnarimpute.views.rulers import Ruler

MIN_ROWS = 5
MOST_CELLS = 400_000  # further imputations would not change the picture
SHAPE = 6  # a distribution shows its shape once it has this many times `min_rows`
GRID = 48


class Cloud(NamedTuple):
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


class Rows:
    """A fit's table as the plots read it."""

    def __init__(self, source: Fit | Imputations, min_rows: int = MIN_ROWS) -> None:
        if not isinstance(source, Fit | Imputations):
            raise SettingError(f"Give a Fit or its Imputations; got {source!r:.80}.")
        require_count("min_rows", min_rows, 1, 10**6)
        self.incomplete, self.codebook, self.min_rows = (
            source.incomplete,
            source.incomplete.codebook,
            min_rows,
        )
        sample = (source.design or Design()).resolve(self.incomplete.data)
        self.weights, self.weighted = sample.weights, sample.weighted
        self._numbers: dict[Hashable, Floats] = {}

    def chosen(self, names: Sequence[Hashable] | Hashable) -> list[Hashable]:
        """One name or several, all of them the model's columns."""
        listed: list[Hashable] = list(names) if isinstance(names, list | tuple) else [names]
        require_columns(listed, self.codebook.variables, "the plot")
        return listed

    def is_numeric(self, name: Hashable) -> bool:
        return self.codebook.variables[name].kind in NUMERIC_KINDS and name in self.codebook.numeric

    def numbers(self, name: Hashable) -> Floats:
        if name not in self._numbers:
            self._numbers[name] = self.codebook.variables[name].numbers(self.incomplete.data[name])
        return self._numbers[name]

    def gaps(self, name: Hashable) -> Flags:
        """Which rows of the table have this column imputed."""
        flags = np.zeros(len(self.weights), bool)
        if name in self.incomplete.names:
            flags[self.incomplete.rows] = self.incomplete.gaps[:, self.incomplete.names.index(name)]
        return flags

    def by_gaps(self) -> list[Hashable]:
        """The items, with those that have too few gaps to draw put last."""
        return sorted(self.codebook.items, key=lambda name: self.gaps(name).sum() < self.min_rows)

    def observed(self, *names: Hashable) -> Cloud:
        values = np.array([self.numbers(name) for name in names])
        kept = ~np.isnan(values).any(axis=0) & (self.weights > 0)
        return Cloud(values[:, None, kept], self.weights[kept])

    def imputed(self, imputations: Imputations, *names: Hashable) -> Cloud:
        """The completed rows in which any of the columns is imputed."""
        kept = np.any([self.gaps(name) for name in names], axis=0) & (self.weights > 0)
        draws = min(len(imputations), MOST_CELLS // max(int(kept.sum()), 1) + 1)
        values = np.array([self.numbers(name)[None, kept].repeat(draws, 0) for name in names])
        for completed, name in zip(values, names, strict=True):
            if name in imputations.varying:
                rows, cells = imputations.imputed(name)
                completed[:, self.gaps(name)[kept]] = cells[:draws, kept[rows]]
        return Cloud(values, self.weights[kept])

    def enough(self, cloud: Cloud, times: int = 2) -> bool:
        """Whether there are so many `times` `min_rows` rows."""
        return bool(cloud.known.sum(axis=1).mean() >= times * self.min_rows)

    def patterns(self) -> pd.DataFrame:
        """Each pattern of gaps among the items, commonest first, with its rows and their share."""
        gaps = np.column_stack([self.gaps(name) for name in self.codebook.items])
        examples, kinds = distinct_rows(gaps)
        shares = np.bincount(kinds, self.weights) / self.weights.sum()
        table = pd.DataFrame({"rows": np.bincount(kinds), "share": shares})
        return table.assign(gaps=list(gaps[examples])).sort_values("share", ascending=False)


def histogram(cloud: Cloud, ruler: Ruler, bins: int, min_rows: int) -> Floats:
    """The weighted share in each bin. Sparse bins are merged, and share their weight evenly."""
    rows, shares = cloud.tally(ruler.bins(np.nan_to_num(cloud.values[0]), bins), bins)
    runs, run, held = np.zeros(bins, int), 0, 0.0
    for place, count in enumerate(rows):
        runs[place], held = run, held + count
        if held >= min_rows:
            run, held = run + 1, 0.0
    runs = np.minimum(runs, max(run - 1, 0))  # what is left over joins the last full run
    return np.asarray((np.bincount(runs, shares) / np.bincount(runs))[runs])


def density(cloud: Cloud, across: Ruler, up: Ruler, min_rows: int) -> Floats:
    """A smoothed (up, across) grid of weighted shares, without the rows that stand alone."""
    x, y = np.nan_to_num(cloud.values)
    cells = up.bins(y, GRID) * GRID + across.bins(x, GRID)
    rows, shares = (side.reshape(GRID, GRID) for side in cloud.tally(cells, GRID**2))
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


def enclosing(grid: Floats, shares: Sequence[float]) -> Floats:
    """The rising heights whose contours enclose these shares of a density."""
    heights = np.sort(grid, axis=None)[::-1]
    levels = heights[np.searchsorted(heights.cumsum(), np.multiply(shares, heights.sum()))]
    return np.unique(levels[(levels > 0) & (levels < heights[0])])
