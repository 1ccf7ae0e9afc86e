"""The design-based covariance of estimated totals, to which every estimand is linearised."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.inference.replicates import Replicates


class Scores(NamedTuple):
    """Each row's part in `cells × p` totals. A row adds only to the p totals of its own cell."""

    values: Floats  # (p, rows), already weighted
    cell: Ints  # (rows,)
    cells: int
    inflation: Floats  # (stages, domains); each domain is an equal run of cells

    def matrix(self) -> Any:
        """The same as a sparse (totals, rows) matrix."""
        from scipy import sparse

        p, rows = self.values.shape
        places = (self.cell[:, None] * p + np.arange(p)).ravel()
        parts = self.values.T.ravel(), places, np.arange(rows + 1) * p
        return sparse.csc_array(parts, shape=(self.cells * p, rows))


class Stage(NamedTuple):
    """Units drawn within groups: clusters or rows within strata, or within the units above."""

    unit: Ints | slice  # (rows,); the whole slice where each row is a unit
    group: Ints  # (units,)
    drawn: Ints  # (groups,) units in the sample
    scale: Floats  # (groups,) multiplies the sum of squares about the group's mean
    lonely_scale: Floats  # (groups,) multiplies a lone unit's square about the grand mean
    averaged: Flags  # (groups,) lone units that are given the mean variance of the other groups

    @property
    def inflation(self) -> float:
        """What makes up for the `averaged` groups, in an estimate on all rows."""
        return self.averaged.size / max(int(np.sum(~self.averaged)), 1)


class Calibrated(NamedTuple):
    """What calibration did, for the variance to allow for it."""

    x: Any  # sparse (rows, totals)
    before: Floats  # the weights
    factors: Floats

    def slopes(self, scores: Any) -> Floats:
        """(k, totals): the regression on x of the values behind (k, rows) weighted scores."""
        gram = (self.x.T @ (self.x * self.before[:, None])).toarray()
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        inverse = np.linalg.pinv(gram / np.outer(norms, norms), 1e-12, hermitian=True)
        products = scores @ (self.x * _reciprocal(self.factors)[:, None])
        products = products if isinstance(products, np.ndarray) else products.toarray()
        return np.asarray((products / norms) @ inverse / norms)

    def residuals(self, scores: Floats) -> Floats:
        """One row of weighted scores, less the part that the known totals fix."""
        fitted = self.x @ self.slopes(scores[None])[0]
        return np.asarray(scores - self.before * self.factors * fitted)


def _reciprocal(values: Floats) -> Floats:
    return 1 / np.where(values == 0, np.inf, values)


class ResolvedDesign(NamedTuple):
    """A design resolved on the rows of one table."""

    weights: Floats
    stages: tuple[Stage, ...]
    certain: Flags  # (rows,) in a take-all stratum
    weighted: bool  # weights were given or implied, so that a sum is a population total
    simple: bool  # no design at all
    fraction: Floats  # (rows,) the sampling fraction over all stages; 0 if it is not known
    replicates: Replicates | None = None
    calibrated: Calibrated | None = None

    @property
    def strata(self) -> Ints:
        """The number of each row's stratum."""
        return self.stages[0].group[self.stages[0].unit]

    def covariance(self, scores: Sequence[Scores]) -> Floats:
        """The covariance of all the totals, in the order given and cell by cell."""
        if self.replicates is not None:
            return self.replicates.covariance(np.hstack([*map(self.changes, scores)]))
        if self.calibrated is not None:
            return self._residual_covariance(scores, self.calibrated)
        return self._by_stages(scores)

    def changes(self, scores: Scores) -> Floats:
        """(R, totals): how far each replicate moves the totals."""
        assert self.replicates is not None
        unweighted = scores._replace(values=scores.values * _reciprocal(self.weights)).matrix()
        return np.asarray((unweighted @ self.replicates.weights).T - unweighted @ self.weights)

    def _residual_covariance(self, scores: Sequence[Scores], calibrated: Calibrated) -> Floats:
        """That of z − B x, from the joint covariance of z and x, both of which are sparse."""
        from scipy import sparse

        # Residuals are not zero outside a domain, so every stratum counts for every estimate.
        matrix = sparse.vstack([part.matrix() for part in scores], "csr")
        joint = sparse.vstack([matrix, (calibrated.x * self.weights[:, None]).T], "csr")
        whole: Any = sum(
            stage.inflation * _matrix_covariance(stage, joint) for stage in self.stages
        )
        k, slopes = matrix.shape[0], calibrated.slopes(matrix)
        across = slopes @ whole[k:, :k]
        covariance = whole[:k, :k] - across - across.T + slopes @ whole[k:, k:] @ slopes.T
        return _without_rounding(covariance, np.diag(whole)[:k] * 10)

    def _by_stages(self, scores: Sequence[Scores]) -> Floats:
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

    split = sparse.vstack([part.matrix() for part in scores if part.cells > 1], "csr")
    scaled, sums, covariance = _uncentred(stage, split)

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


def _uncentred(stage: Stage, matrix: Any) -> tuple[Any, Any, Floats]:
    """Of sparse (k, rows) scores: the units' scaled totals, the groups' totals, and V."""
    totals = matrix if isinstance(stage.unit, slice) else matrix @ _summing(stage.unit)
    sums, scaled = totals @ _summing(stage.group), totals * np.sqrt(stage.scale)[stage.group]
    squares = (scaled @ scaled.T).toarray()
    covariance = squares - ((sums * (stage.scale / stage.drawn)) @ sums.T).toarray()
    return scaled, sums, _without_rounding(covariance, np.diag(squares))


def _matrix_covariance(stage: Stage, matrix: Any) -> Any:
    _, sums, covariance = _uncentred(stage, matrix)
    lonely = stage.lonely_scale.any()
    return covariance + _lonely_covariance(stage, sums.toarray()) if lonely else covariance


def _summing(codes: Ints) -> Any:
    from scipy import sparse

    return sparse.csr_array((np.ones(codes.size), codes, np.arange(codes.size + 1)))


def _without_rounding(covariance: Floats, squares: Floats) -> Floats:
    """Zero where all that is left of a difference of squares is rounding."""
    constant = np.diag(covariance) <= 1e-13 * squares
    covariance[constant] = covariance[:, constant] = 0
    return covariance


def _lonely_covariance(stage: Stage, group_totals: Floats) -> Floats:
    lonely = stage.lonely_scale > 0
    grand_mean = group_totals.sum(axis=1, keepdims=True) / stage.group.size
    deviations = (group_totals[:, lonely] - grand_mean) * np.sqrt(stage.lonely_scale[lonely])
    return np.asarray(deviations @ deviations.T)
