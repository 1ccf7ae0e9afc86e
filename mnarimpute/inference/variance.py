"""The design-based covariance of estimated totals, to which every estimand is linearised."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Scores(NamedTuple):
    """Each row's part in `cells × p` totals. A row adds only to the p totals of its own cell."""

    values: Floats  # (p, rows), already weighted
    cell: Ints  # (rows,)
    cells: int
    inflation: Floats  # (stages, domains); each domain is an equal run of cells

    @property
    def size(self) -> int:
        return self.cells * len(self.values)


class Stage(NamedTuple):
    """Units drawn within groups: clusters or rows within strata, or within the units above."""

    unit: Ints | None  # (rows,); None where each row is a unit
    group: Ints  # (units,)
    drawn: Ints  # (groups,) units in the sample
    scale: Floats  # (groups,) multiplies the sum of squares about the group's mean
    lonely_scale: Floats  # (groups,) multiplies a lone unit's square about the grand mean
    averaged: Flags  # (groups,) lone units that are given the mean variance of the other groups


@dataclass(frozen=True)
class ResolvedDesign:
    """A design resolved on the rows of one table."""

    weights: Floats
    stages: tuple[Stage, ...]
    certain: Flags  # (rows,) in a take-all stratum
    weighted: bool  # weights were given or implied, so that a sum is a population total
    simple: bool  # no design at all

    def covariance(self, scores: Sequence[Scores]) -> Floats:
        """The covariance of all the totals, in the order given and cell by cell."""
        covariances = []
        for depth, stage in enumerate(self.stages):
            if all(part.cells == 1 for part in scores):
                covariance = _dense_covariance(stage, np.concatenate([s.values for s in scores]))
            else:
                covariance = _sparse_covariance(stage, scores)
            if stage.averaged.any():
                factors = [
                    s.inflation[depth].repeat(s.size // s.inflation.shape[1]) for s in scores
                ]
                roots = np.sqrt(np.concatenate(factors))
                covariance *= np.outer(roots, roots)
            covariances.append(covariance)
        return sum(covariances[1:], covariances[0])

    def inflation(self, inside: Flags, domain: Ints, domains: int) -> Floats:
        """Gives each `averaged` group the mean variance of the others that a domain has rows in."""
        factors = np.ones((len(self.stages), domains))
        for stage, factor in zip(self.stages, factors, strict=True):
            if stage.averaged.any():
                group = stage.group if stage.unit is None else stage.group[stage.unit]
                group, met = _pairs(group[inside], domain[inside], domains)
                others = np.bincount(met, ~stage.averaged[group], domains)
                factor[:] = np.bincount(met, minlength=domains) / np.maximum(others, 1)
        return factors

    def count_units(self, inside: Flags, cell: Ints, cells: int) -> tuple[Ints, Ints]:
        """How many first-stage units, and how many strata, have rows inside each cell."""
        first = self.stages[0]
        unit, cell = np.flatnonzero(inside), cell[inside]
        if first.unit is not None:
            unit, cell = _pairs(first.unit[unit], cell, cells)
        stratum_cell = _pairs(first.group[unit], cell, cells)[1]
        return np.bincount(cell, minlength=cells), np.bincount(stratum_cell, minlength=cells)


def _pairs(codes: Ints, cell: Ints, cells: int) -> tuple[Ints, Ints]:
    """The distinct pairs of a code and a cell."""
    return np.divmod(pd.unique(codes * cells + cell), cells)


def _sum_by(codes: Ints, values: Floats) -> Floats:
    return np.array([np.bincount(codes, weights=row) for row in values])


def _unit_totals(stage: Stage, values: Floats) -> Floats:
    return values if stage.unit is None else _sum_by(stage.unit, values)


def _deviations(stage: Stage, totals: Floats) -> Floats:
    """√scale_h (t_hi − t̄_h), whose cross-products are the stage's covariance."""
    if stage.drawn.size == 1:
        deviations = totals - totals.mean(axis=1, keepdims=True)
        deviations *= np.sqrt(stage.scale)
    else:
        deviations = (_sum_by(stage.group, totals) / stage.drawn).take(stage.group, axis=1)
        np.subtract(totals, deviations, out=deviations)
        deviations *= np.sqrt(stage.scale)[stage.group]
    return np.asarray(deviations)


def _dense_covariance(stage: Stage, values: Floats) -> Floats:
    totals = _unit_totals(stage, values)
    deviations = _deviations(stage, totals)
    covariance: Floats = deviations @ deviations.T
    if stage.lonely_scale.any():
        covariance += _lonely_covariance(stage, _sum_by(stage.group, totals))
    return covariance


def _sparse_covariance(stage: Stage, scores: Sequence[Scores]) -> Floats:
    """Σ_h scale_h (Σ_i t_hi t_hi′ − t_h t_h′ / n_h), in time linear in the rows however many cells.

    Totals over all rows are centred instead, since their squares can cancel to nothing.
    """
    from scipy import sparse

    units = stage.group.size
    membership = sparse.csr_array((np.ones(units), stage.group, np.arange(units + 1)))
    split = sparse.vstack([_cell_totals(stage, part) for part in scores if part.cells > 1], "csr")
    sums = split @ membership
    scaled = split * np.sqrt(stage.scale)[stage.group]
    squares = (scaled @ scaled.T).toarray()
    covariance = squares - ((sums * (stage.scale / stage.drawn)) @ sums.T).toarray()
    constant = np.diag(covariance) <= 1e-13 * np.diag(squares)  # all that is left is rounding
    covariance[constant] = covariance[:, constant] = 0

    if whole := [part.values for part in scores if part.cells == 1]:
        totals = _unit_totals(stage, np.concatenate(whole))
        deviations = _deviations(stage, totals)
        across = scaled @ deviations.T
        covariance = np.block([[deviations @ deviations.T, across.T], [across, covariance]])
        sums = sparse.vstack([sparse.csr_array(_sum_by(stage.group, totals)), sums], "csr")
    if stage.lonely_scale.any():
        covariance += _lonely_covariance(stage, sums.toarray())

    is_split = np.repeat([part.cells > 1 for part in scores], [part.size for part in scores])
    place = np.argsort(np.argsort(is_split, kind="stable"))
    return np.asarray(covariance[np.ix_(place, place)] if whole else covariance)


def _cell_totals(stage: Stage, scores: Scores) -> "csr_array":
    from scipy import sparse

    p, rows = scores.values.shape
    total = (scores.cell[:, None] * p + np.arange(p)).ravel()
    unit = np.repeat(np.arange(rows) if stage.unit is None else stage.unit, p)
    shape = (scores.size, stage.group.size)
    return sparse.csr_array((scores.values.T.ravel(), (total, unit)), shape=shape)


def _lonely_covariance(stage: Stage, group_totals: Floats) -> Floats:
    lonely = stage.lonely_scale > 0
    grand_mean = group_totals.sum(axis=1, keepdims=True) / stage.group.size
    deviations = (group_totals[:, lonely] - grand_mean) * np.sqrt(stage.lonely_scale[lonely])
    return np.asarray(deviations @ deviations.T)
