"""How far one completed table is from another."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference.glm import fit_glm
from mnarimpute.table.codebook.variable import Variable

MOST_LEVELS = 20  # of one item; rarer levels are not compared


@dataclass(frozen=True)
class Answers:
    """The items as numeric columns: a number as it is, a category as an indicator of each level."""

    columns: dict[Hashable, tuple[Variable, int | None]]

    @classmethod
    def of(cls, fit: Fit) -> Self:
        columns: dict[Hashable, tuple[Variable, int | None]] = {}
        for name in fit.items:
            variable = fit.codebook.variables[name]
            if variable.labels is None:
                columns[name] = variable, None
                continue
            common = pd.Series(variable.numbers(fit.data[name])).value_counts().index[:MOST_LEVELS]
            levels = sorted(common.astype(int))
            for level in levels[len(levels) == 2 :]:
                columns[f"{name} = {variable.labels[level]}"] = variable, level
        return cls(columns)

    def read(self, table: pd.DataFrame) -> Floats:
        """Shape (columns, rows), with NaN for blanks."""
        variables = {variable.name: variable for variable, _ in self.columns.values()}
        numbers = {name: variable.numbers(table[name]) for name, variable in variables.items()}
        return np.array(
            [
                y if level is None else np.where(np.isnan(y), np.nan, y == level)
                for variable, level in self.columns.values()
                for y in [numbers[variable.name]]
            ]
        )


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
    x = _basis(np.vstack([np.ones(len(mass)), ranks, ranks**2, np.isnan(values)]), mass)
    fitted = fit_glm("binomial", x, side, mass, np.zeros(len(mass)), ["an item"] * len(x))
    return float(np.average((side - fitted.residuals - 0.5) ** 2, weights=mass))


def _basis(x: Floats, weights: Floats) -> Floats:
    """Independent rows that span those of `x`."""
    sizes, directions = np.linalg.eigh((x * weights) @ x.T)
    return np.asarray(directions[:, sizes > 1e-9 * sizes.max()].T @ x)
