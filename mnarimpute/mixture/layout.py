"""Rows sorted by their pattern of gaps, as the sweep reads them."""

from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints, distinct_rows
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.regression import Regressors

# Integrating the gaps out costs a factorisation for each pattern and component. It pays once
# this many rows, and this share of them, have it; rarer patterns draw their label given their fill.
COMMON, COMMON_SHARE = 24, 0.002
RUN = 256  # rows whose censored cells are drawn column by column, while they are in the cache


class Layout(NamedTuple):
    """What is unknown in each row. Coordinate 0 is the constant 1."""

    first_response: int
    starts: Ints  # (patterns + 1,) the first row of each pattern; the commonest comes first
    common: int  # how many patterns have their gaps integrated out of the label step
    orders: Ints  # (patterns, coordinates) the coordinates that are not blank, then the gaps
    known: Ints  # (patterns,) how many are not blank
    censored: Ints  # (cells, 2) row and coordinate of each cell known to lie in an interval
    limits: Floats  # (cells, 2) that interval
    runs: Ints  # where the cells of each column start, in each set of `RUN` rows
    blank_levels: Ints  # (cells, 2) row and nominal column of each blank level
    level_edges: Ints  # (nominal columns + 1,)
    regressors: Regressors
    cluster_means: Floats
    unseen: Flags  # (clusters, responses) whether it is a gap in all the cluster's rows


def arrange(matrix: Matrix, common: int = COMMON) -> tuple[Matrix, Layout]:
    """Sort the rows by pattern and list their unknown cells.

    A gap in a factor of some product cannot be integrated out, so it counts as an interval.
    """
    integrable = np.pad(~matrix.regressors.in_products, (matrix.covariates, 0))
    blank = matrix.blank & integrable
    examples, kinds = distinct_rows(blank)
    counts = np.bincount(kinds)
    by_count = np.argsort(-counts, kind="stable")
    matrix = matrix.take(np.argsort(np.argsort(by_count)[kinds], kind="stable"))
    gaps = np.pad(blank[examples[by_count]], ((0, 0), (1, 0)))
    rows, columns = np.nonzero(matrix.censored | (matrix.blank & ~integrable))
    runs = rows // RUN * blank.shape[1] + columns
    by_run = np.argsort(runs, kind="stable")
    censored = rows[by_run], columns[by_run]
    clusters, known = (
        matrix.regressors.clusters,
        ~(matrix.blank & integrable)[:, matrix.covariates :],
    )
    unseen = np.ones((clusters.edges[-1], known.shape[1]), bool)
    for a in range(known.shape[1]):
        unseen[clusters.levels[:, known[:, a]], a] = False
    return matrix, Layout(
        first_response=matrix.covariates + 1,
        starts=np.concatenate([[0], np.cumsum(counts[by_count])]),
        common=int((counts >= max(common, COMMON_SHARE * len(blank))).sum()),
        orders=np.argsort(gaps, axis=1, kind="stable"),
        known=(~gaps).sum(axis=1),
        censored=np.column_stack([censored[0], censored[1] + 1]),
        limits=np.column_stack([matrix.lower[censored], matrix.upper[censored]]),
        runs=np.flatnonzero(np.diff(runs[by_run], prepend=-1, append=-1)),
        blank_levels=np.ascontiguousarray(np.argwhere(matrix.levels < 0)),
        level_edges=matrix.level_edges,
        regressors=matrix.regressors,
        cluster_means=clusters.means_by_level,
        unseen=unseen,
    )
