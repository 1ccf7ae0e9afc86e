"""From the design's stages and a panel's waves to the sets of rows that share a random effect."""

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.mixture.clusters import Clusters
from mnarimpute.table.incomplete import IncompleteTable

SPARE = 32  # effects that no fitted row has, which the clusters of new rows take in turn
MOST_WIDTH, UNITS_PER_WIDTH = 48, 3  # waves times responses, for a free covariance across waves
FREE_SLOPES = 8  # with more covariates than this, their slopes between clusters are shrunk


def has_few_waves(table: IncompleteTable, responses: int) -> bool:
    """Whether a panel's units are enough for a free covariance across its waves."""
    count, units = _waves(table, len(table.data)).max() + 1, table.cluster_codes[-1].max() + 1
    return bool(count * responses <= min(MOST_WIDTH, units / UNITS_PER_WIDTH))


def clusters_of(table: IncompleteTable, covariates: Floats, few_waves: bool) -> Clusters:
    """`covariates` has a line for each, over the fitted rows and then any new ones.

    In a panel too long for a free covariance, runs of 2 and 4 waves share an effect, so that near
    waves are more alike than far ones.
    """
    known, stages = len(table.as_fitted.data), table.cluster_codes
    wave = _waves(table, known)
    count, units = wave[:known].max() + 1, stages[-1]
    keys, waves = list(stages), np.ones(len(stages), np.int64)
    if few_waves:
        waves[-1] = count
    else:
        runs = [(n, start) for n in (2, 4) for start in (0, n // 2) if n < count]
        keys += [pd.factorize(units * (count + 4) + (wave + start) // n)[0] for n, start in runs]
        waves = np.pad(waves, (0, len(runs)), constant_values=1)
    scaled = covariates * np.sqrt(FREE_SLOPES / max(len(covariates), FREE_SLOPES))
    lines = np.vstack([np.ones(len(units)), scaled])
    means = [_means(lines * (c < len(stages)), own, known) for c, own in enumerate(keys)]

    codes = np.array(keys)[:, -len(table.data) :]
    fitted = np.array([own[:known].max() + 1 for own in keys])[:, None]
    edges = np.append(0, np.cumsum((len(lines) + fitted[:, 0] + SPARE) * waves))
    blocks = len(lines) + np.where(codes < fitted, codes, fitted + codes % SPARE)
    levels = edges[:-1, None] + blocks * waves[:, None] + wave[-len(table.data) :] % waves[:, None]
    members = codes + np.cumsum([0, *map(len, means[:-1])])[:, None]
    return Clusters(levels, edges, waves, members, np.vstack(means))


def _waves(table: IncompleteTable, known: int) -> Ints:
    """Each row's wave. A new time counts as the next fitted one, or the last.

    Where units are seen at times of their own, a wave is a unit's first, second or later visit.
    """
    units = table.cluster_codes[-1]
    if table.codebook.time is None:
        return np.zeros(len(units), np.int64)
    time = pd.factorize(table.with_fitted(table.codebook.time), sort=True)[0]
    if len(np.unique(time[:known])) > 2 * np.bincount(units[:known]).max():
        time = pd.Series(time).groupby(units).rank(method="first").to_numpy(np.int64)
    fitted = np.unique(time[:known])
    return np.minimum(fitted.searchsorted(time), len(fitted) - 1)


def _means(lines: Floats, codes: Ints, known: int) -> Floats:
    """Each cluster's means. New rows leave those of a fitted cluster as they were."""
    counted = (np.arange(len(codes)) < known) | (codes > codes[:known].max())
    sums = np.column_stack([np.bincount(codes, own * counted) for own in lines])
    return np.asarray(sums / np.bincount(codes, counted)[:, None])
