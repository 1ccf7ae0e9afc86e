"""Replicate weights, and the covariance of estimates over them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mnarimpute.arrays import Floats, Ints

_FEW_ROWS = 4  # for each replicate: if so many already have full rank, the rest cannot add to it


@dataclass(frozen=True, eq=False)
class Replicates:
    """V = Σ_r factor_r (θ_r − centre)(θ_r − centre)′."""

    weights: Floats  # (rows, R)
    factors: Floats  # (R,) scale × rscales
    on_mean: bool  # the centre is the replicates' mean, and not the full-sample estimate
    given: bool  # read from columns, and not made from strata and clusters
    before: "Replicates | None" = field(default=None, repr=False)  # calibration

    @property
    def uncalibrated(self) -> "Replicates":
        return self.before or self

    @cached_property
    def _ranks(self) -> dict[int, int]:
        return {}

    def rank(self, rows: Ints) -> int:
        """The rank of some rows' weights. Calibration would raise it, and adds no information."""
        own, key = self.uncalibrated, hash(rows.tobytes())
        if key not in own._ranks:
            count = own.factors.size
            rank = _rank(own.weights[rows[:: max(rows.size // (_FEW_ROWS * count), 1)]])
            settled = rank == count or rows.size < 2 * _FEW_ROWS * count
            own._ranks[key] = rank if settled else _rank(own.weights[rows])
        return own._ranks[key]

    def covariance(self, changes: Floats) -> Floats:
        """`changes` is (R, k): θ_r − θ. A replicate without an estimate adds nothing to it."""
        known = np.isfinite(changes) & (self.factors > 0)[:, None]
        changes = np.where(known, changes, 0)
        if self.on_mean:
            changes = known * (changes - changes.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
        return np.asarray((changes.T * self.factors) @ changes)


def _rank(weights: Floats) -> int:
    """With the tolerance of R's survey package, 1e-5, which is squared here."""
    from scipy.linalg.lapack import dpstrf

    if not weights.size:
        return 0
    side = weights if len(weights) >= weights.shape[1] else weights.T
    gram = side.T @ side
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    return int(dpstrf(gram / np.outer(norms, norms), tol=1e-10)[2])
