"""The random effects of clusters, as the kernels read them.

A cluster's effect is b + Γ′x̄, with b ~ N(0, T) and x̄ its means of the covariates. A panel's unit
has an effect for each wave, and T covers all the waves, as it would in a wide table.
"""

from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.compiled import inlined


class Clusters(NamedTuple):
    """All effects are numbered in one run. A grouping has the rows of Γ, then those of b."""

    levels: Ints  # (groupings, rows) each row's b
    edges: Ints  # (groupings + 1,)
    waves: Ints  # (groupings,) how many effects in a row belong to one cluster, or one covariate
    members: Ints  # (groupings, rows) each row's x̄
    means: Floats  # (clusters, covariates) scaled so that each entry of Γ is N(0, 1) a priori

    @classmethod
    def none(cls, rows: int) -> Self:
        levels, edges = np.empty((0, rows), np.int64), np.zeros(1, np.int64)
        return cls(levels, edges, edges[:0], levels, np.empty((0, 0)))

    def take(self, rows: Ints | Flags | slice) -> Self:
        return self._replace(
            levels=self.levels[:, rows].copy(), members=self.members[:, rows].copy()
        )

    @property
    def means_by_level(self) -> Floats:
        """x̄ at the first effect of each cluster that has rows, and 0 elsewhere."""
        means = np.zeros((self.edges[-1], self.means.shape[1]))
        waves = (self.levels - self.edges[:-1, None]) % self.waves[:, None]
        means[self.levels - waves] = self.means[self.members]
        return means


@inlined
def cluster_effect(clusters: Clusters, effects: Floats, row: int, out: Floats) -> None:
    """Write what the clusters of one row add to its responses."""
    for a in range(out.size):
        out[a] = 0.0
    for c in range(len(clusters.levels)):
        level, waves = clusters.levels[c, row], clusters.waves[c]
        slopes = clusters.edges[c] + (level - clusters.edges[c]) % waves
        for a in range(out.size):
            out[a] += effects[level, a]
        for j in range(clusters.means.shape[1]):
            mean = clusters.means[clusters.members[c, row], j]
            for a in range(out.size):
                out[a] += mean * effects[slopes + j * waves, a]
