"""Plain regressions on what is known of respondents and nonrespondents alike."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.table.incomplete import IncompleteTable

MOSTLY = 0.9  # of the rows to predict must have a column, for it to count
FEW_VALUES = 12  # a number with no more values is taken as a category
MOST_LEVELS = 50
RIDGE = 0.25  # on standardised columns; it keeps a probit finite where a level has only one answer


def known_columns(table: IncompleteTable, wanted: Flags, without: Collection[Hashable]) -> Floats:
    """(rows, p) the constant 1, and the model's columns that the `wanted` rows have.

    They are standardised. A category gives an indicator for each level, and a blank is the mean.
    """
    codebook, columns = table.codebook, [np.ones(len(table.data))]
    for name in dict.fromkeys([*codebook.numeric, *codebook.nominals]):
        values = table.column(name)
        blank = np.isnan(values)
        if name in without or name == codebook.followup or blank[wanted].mean() > 1 - MOSTLY:
            continue
        levels, counts = np.unique(values[~blank], return_counts=True)
        parts = [values]
        if name not in codebook.numeric or len(levels) <= min(FEW_VALUES, len(values) // 20):
            common = levels[np.argsort(-counts, kind="stable")[1:MOST_LEVELS]]
            parts = [np.where(blank, np.nan, values == level) for level in common]
        spreads = (np.nanstd(own) if len(levels) > 1 else 0 for own in parts)
        columns += [
            np.nan_to_num((own - np.nanmean(own)) / sd)
            for own, sd in zip(parts, spreads, strict=True)
            if sd > 0
        ]
    return np.column_stack(columns)


class Coefficients(NamedTuple):
    values: Floats
    root: Floats  # (p, rank) of their covariance

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.values + self.root @ rng.standard_normal(self.root.shape[1])


def _inverse_root(information: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(information)
    kept = sizes > 1e-10 * sizes[-1]
    return np.asarray(directions[:, kept] / np.sqrt(sizes[kept]))


def effective_rows(weights: Floats) -> Floats:
    """The weights, scaled to add up to Kish's effective sample size."""
    return np.asarray(weights * weights.sum() / (weights @ weights))


def least_squares(x: Floats, y: Floats, weights: Floats) -> Coefficients:
    weights = effective_rows(weights)
    root = _inverse_root((x.T * weights) @ x)
    values = root @ (root.T @ (x.T @ (weights * y)))
    variance = weights @ (y - x @ values) ** 2 / max(weights.sum() - root.shape[1], 1)
    return Coefficients(values, root * np.sqrt(variance))


def probit(x: Floats, y: Floats, weights: Floats) -> Coefficients:
    """By Newton's method. The first column is the constant."""
    from scipy.special import log_ndtr

    weights, signs, values = effective_rows(weights), 2 * y - 1, np.zeros(x.shape[1])
    ridge = np.append(1e-3, np.full(x.shape[1] - 1, RIDGE))
    for _ in range(50):
        z = signs * (x @ values)
        ratio = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        information = (x.T * (weights * ratio * (ratio + z))) @ x + np.diag(ridge)
        step = np.linalg.solve(information, x.T @ (weights * signs * ratio) - ridge * values)
        values = values + step
        if np.abs(step).max() < 1e-7:
            break
    return Coefficients(values, _inverse_root(information))


def moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean and variance."""
    mean = np.average(values, weights=weights)
    return float(mean), float(np.average((values - mean) ** 2, weights=weights))
