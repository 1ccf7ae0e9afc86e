"""How far one completed table is from another."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference.glm import fit_glm
from mnarimpute.table.codebook.variable import Variable

MOST_LEVELS = 20  # of one item; rarer levels are not compared


class Answers:
    """The items as numeric columns: a number as it is, a category as an indicator of each level."""

    def __init__(self, fit: Fit) -> None:
        self.labels: list[Hashable] = []
        self._items: list[tuple[Variable, Ints | None]] = []
        for variable in (fit.codebook.variables[name] for name in fit.items):
            name, levels = variable.name, None
            if variable.labels is None:
                self.labels.append(name)
            else:
                counts = pd.Series(variable.numbers(fit.data[name])).value_counts()
                levels = np.sort(counts.index[:MOST_LEVELS].astype(int))[int(len(counts) == 2) :]
                self.labels += [f"{name} = {variable.labels[level]}" for level in levels]
            self._items.append((variable, levels))

    def read(self, table: pd.DataFrame) -> Floats:
        """Shape (columns, rows), with NaN for blanks."""
        rows = []
        for variable, levels in self._items:
            y = variable.numbers(table[variable.name])
            rows.append(y if levels is None else np.where(np.isnan(y), y, y == levels[:, None]))
        return np.vstack(rows)


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean and SD along the last axis, blanks aside; NaN if all are blank."""
    known = np.where(np.isnan(values), 0, weights)
    totals = known.sum(axis=-1)
    totals = np.where(totals > 0, totals, np.nan)
    means = np.nansum(known * values, axis=-1) / totals
    return means, np.sqrt(np.nansum(known * (values - means[..., None]) ** 2, axis=-1) / totals)


def standardised_difference(truth: Floats, imputed: Floats, weights: Floats) -> float:
    """The average over columns of |difference of means|/SD, with the SD taken from `truth`."""
    means, spread = moments(truth, weights)
    gaps = np.abs(moments(imputed, weights)[0] - means) / np.where(spread > 0, spread, np.inf)
    return float(np.nanmean(gaps))


def propensity_measure(truth: Floats, imputed: Floats, weights: Floats) -> float:
    """ρ = mean (e − ½)², with e the fitted chance that a row of the two tables is from `imputed`.

    The model is logistic in each column's rank and its square, so no outlier decides it.
    """
    values, mass = np.hstack([truth, imputed]), np.tile(weights, 2)
    side = np.repeat([1e-6, 1 - 1e-6], len(weights))  # short of 0 and 1, so that nothing separates
    ranks = np.nan_to_num(pd.DataFrame(values.T).rank(pct=True).to_numpy().T - 0.5)
    x = np.vstack([np.ones(len(mass)), ranks, ranks**2, np.isnan(values)])
    sizes, directions = np.linalg.eigh((x * mass) @ x.T)
    x = directions[:, sizes > 1e-9 * sizes.max()].T @ x  # independent rows of the same span
    fitted = fit_glm("binomial", x, side, mass, np.zeros(len(mass)), ["an item"] * len(x))
    return float(np.average((side - fitted.residuals - 0.5) ** 2, weights=mass))
