"""Tilting a category with no new draws: a row's candidates are its own MAR imputations.

It is the importance resampling of `scenarios.resampling`, for all imputations at once. New
candidates cost as much as whole rows do, which a sweep over many items cannot afford.
"""

from collections.abc import Collection, Hashable
from dataclasses import replace

import numpy as np

from mnarimpute.addressed import waiting_times
from mnarimpute.arrays import Floats, Ints
from mnarimpute.candidates import Predictive
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.scenarios.kinds import Tilt
from mnarimpute.scenarios.tilting import Statistic
from mnarimpute.streams import stream
from mnarimpute.table.column import CATEGORICAL_KINDS

MOST_CANDIDATES = 50
MOST_IMPUTED = 0.25  # of the rows; with more, the parameters' part of the variance is understated
UNSETTLED = 0.05  # the share of the cells that a further candidate could still change


def tilted_by_reuse(
    under_mar: Imputations,
    predictive: Predictive,
    scenario: object,
    columns: Collection[Hashable] | None = None,
) -> Imputations | None:
    """Imputations under a plain `Tilt` of one category, in these `columns` or in all.

    None for any other scenario, if much of the item is imputed, or if there are too few
    imputations for so strong a tilt.
    """
    table = under_mar.incomplete
    if not isinstance(scenario, Tilt) or not isinstance(scenario.gamma, float):
        return None
    item = scenario.columns[0]
    plain = scenario.where is None and scenario == Tilt(item, scenario.gamma, level=scenario.level)
    if not plain or item not in table.spans or table.codebook.kinds[item] not in CATEGORICAL_KINDS:
        return None
    rows, values = under_mar.imputed(item)
    if len(rows) > MOST_IMPUTED * len(table.data):
        return None
    statistics = Statistic.of(scenario, table.names.index(item), predictive)(values)
    key = int(stream(under_mar.seed, f"reuse {item}").integers(2**62))
    if (sources := _winners(scenario.gamma * statistics, _nearest(statistics), key)) is None:
        return None
    cells, reached = under_mar.cells.copy(), under_mar.reached.copy()
    for name in set(table.spans if columns is None else columns).intersection(table.spans):
        _, among, places = np.intersect1d(rows, table.gap_rows(name), True, return_indices=True)
        places += table.spans[name].start
        cells[:, places], reached[places] = cells[sources[:, among], places], True
    cells = table.shared_in_clusters(cells)
    return replace(under_mar, scenarios=[scenario], cells=cells, reached=reached)


def _nearest(statistics: Floats) -> Ints:
    """(2, m, candidates): for even and odd gaps, each imputation and then those most like it.

    Like imputations come from like parameters, so the variance between imputations is kept.
    Likeness is judged on the other half of the gaps, so that a row's candidates stay independent.
    """
    sums = np.array([statistics[:, half::2].sum(axis=1) for half in (1, 0)])
    m = len(statistics)
    later = (np.arange(m) - np.arange(m)[:, None]) % m
    distances = abs(sums[:, :, None] - sums[:, None]) + 1e-6 * later / m
    return np.asarray(distances.argsort(axis=2)[..., :MOST_CANDIDATES])


def _winners(log_weights: Floats, order: Ints, key: int) -> Ints | None:
    """(m, gaps) the imputation from which each takes its row."""
    weights, size = np.exp(log_weights - log_weights.max()), log_weights.size
    clock, best, sources = np.zeros(size), np.full(size, np.inf), np.zeros(size, np.int64)
    pending = np.arange(size)
    for number in range(order.shape[2]):
        clock[pending] += waiting_times(key, pending, np.array([number]))[:, 0]
        pending = pending[clock[pending] < best[pending]]
        t, gap = np.divmod(pending, weights.shape[1])
        source = order[gap % 2, t, number]
        scores = clock[pending] / np.maximum(weights[source, gap], 1e-200)
        better = scores < best[pending]
        best[pending[better]], sources[pending[better]] = scores[better], source[better]
    return sources.reshape(weights.shape) if len(pending) <= UNSETTLED * size else None
