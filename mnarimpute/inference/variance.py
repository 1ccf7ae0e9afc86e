"""The design-based covariance of estimated totals, to which every estimand is linearised."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints


class Scores(NamedTuple):
    """Each row's part in `cells × p` totals. A row adds only to the p totals of its own cell."""

    values: Floats  # (p, rows), already weighted
    cell: Ints  # (rows,)
    cells: int
    inflation: Floats  # (stages, domains); each domain is an equal run of cells


class Stage(NamedTuple):
    """Units drawn within groups: clusters or rows within strata, or within the units above."""

    unit: Ints | slice  # (rows,); the whole slice where each row is a unit
    group: Ints  # (units,)
    drawn: Ints  # (groups,) units in the sample
    scale: Floats  # (groups,) multiplies the sum of squares about the group's mean
    lonely_scale: Floats  # (groups,) multiplies a lone unit's square about the grand mean
    averaged: Flags  # (groups,) lone units that are given the mean variance of the other groups


class ResolvedDesign(NamedTuple):
    """A design resolved on the rows of one table."""

    weights: Floats
    stages: tuple[Stage, ...]
    certain: Flags  # (rows,) in a take-all stratum
    weighted: bool  # weights were given or implied, so that a sum is a population total
    simple: bool  # no design at all
    fraction: Floats  # (rows,) the sampling fraction over all stages; 0 if it is not known

    @property
    def strata(self) -> Ints:
        """The number of each row's stratum."""
        return self.stages[0].group[self.stages[0].unit]

    def covariance(self, scores: Sequence[Scores]) -> Floats:
        """The covariance of all the totals, in the order given and cell by cell."""
        total: Any = 0
        for depth, stage in enumerate(self.stages):
            if all(part.cells == 1 for part in scores):
                totals, deviations = _centred_totals(stage, scores)
                covariance = deviations @ deviations.T
                if stage.lonely_scale.any():
                    covariance += _lonely_covariance(stage, _sum_by(stage.group, totals))
            else:
                covariance = _sparse_covariance(stage, scores)
            if stage.averaged.any():
                runs = [(s.inflation[depth], s.cells * len(s.values)) for s in scores]
                roots = np.sqrt(np.concatenate([f.repeat(size // f.size) for f, size in runs]))
                covariance *= np.outer(roots, roots)
            total = total + covariance if depth else covariance
        return np.asarray(total)


def _sum_by(codes: Ints, values: Floats) -> Floats:
    return np.array([np.bincount(codes, weights=row) for row in values])


def _centred_totals(stage: Stage, scores: Sequence[Scores]) -> tuple[Floats, Floats]:
    """The units' totals t_hi, and √scale_h (t_hi − t̄_h), whose cross-products are V."""
    values = np.concatenate([part.values for part in scores])
    totals = values if isinstance(stage.unit, slice) else _sum_by(stage.unit, values)
    if stage.drawn.size == 1:
        return totals, (totals - totals.mean(axis=1, keepdims=True)) * np.sqrt(stage.scale)
    deviations = totals - (_sum_by(stage.group, totals) / stage.drawn).take(stage.group, axis=1)
    deviations *= np.sqrt(stage.scale)[stage.group]
    return totals, deviations


def _sparse_covariance(stage: Stage, scores: Sequence[Scores]) -> Floats:
    """Σ_h scale_h (Σ_i t_hi t_hi′ − t_h t_h′ / n_h), in time linear in the rows however many cells.

    Totals over all rows are centred instead, since their squares can cancel to nothing.
    """
    from scipy import sparse

    def cell_totals(part: Scores) -> sparse.csr_array:
        p = len(part.values)
        places = (part.cell[:, None] * p + np.arange(p)).ravel(), unit.repeat(p)
        return sparse.csr_array((part.values.T.ravel(), places), shape=(part.cells * p, units))

    units = stage.group.size
    unit = np.arange(units)[stage.unit]
    split = sparse.vstack([cell_totals(part) for part in scores if part.cells > 1], "csr")
    sums = split @ sparse.csr_array((np.ones(units), stage.group, np.arange(units + 1)))
    scaled = split * np.sqrt(stage.scale)[stage.group]
    squares = (scaled @ scaled.T).toarray()
    covariance = squares - ((sums * (stage.scale / stage.drawn)) @ sums.T).toarray()
    constant = np.diag(covariance) <= 1e-13 * np.diag(squares)  # all that is left is rounding
    covariance[constant] = covariance[:, constant] = 0

    if whole := [part for part in scores if part.cells == 1]:
        totals, deviations = _centred_totals(stage, whole)
        across = scaled @ deviations.T
        covariance = np.block([[deviations @ deviations.T, across.T], [across, covariance]])
        sums = sparse.vstack([sparse.csr_array(_sum_by(stage.group, totals)), sums], "csr")
    if stage.lonely_scale.any():
        covariance += _lonely_covariance(stage, sums.toarray())

    is_split = np.concatenate([np.full(s.cells * len(s.values), s.cells > 1) for s in scores])
    place = np.argsort(np.argsort(is_split, kind="stable"))
    return np.asarray(covariance[np.ix_(place, place)] if whole else covariance)


def _lonely_covariance(stage: Stage, group_totals: Floats) -> Floats:
    lonely = stage.lonely_scale > 0
    grand_mean = group_totals.sum(axis=1, keepdims=True) / stage.group.size
    deviations = (group_totals[:, lonely] - grand_mean) * np.sqrt(stage.lonely_scale[lonely])
    return np.asarray(deviations @ deviations.T)
