"""Noticing when a weighting leans on a tail that few respondents stand in."""

from collections.abc import Iterator

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.notices import Notice, notice
from mnarimpute.table.incomplete import IncompleteTable

FEW = 5  # respondents, or a twentieth of them if that is fewer
# What a scenario may add to the share of the imputed values there, and beyond that to the share of
# their sum, which a few giants can carry.
COUNT_GAIN, SIZE_GAIN = 0.15, 0.10


def thin_tails(table: IncompleteTable, cells: Floats, under_mar: Floats) -> Iterator[Notice]:
    """A warning for each item whose imputations have moved in among its most extreme answers."""
    for name, span in table.spans.items():
        variable = table.codebook.variables[name]
        if variable.labels is not None or name not in table.codebook.items:
            continue
        observed = np.sort(table.observed(name))
        now, before = cells[:, span], under_mar[:, span]
        few = int(np.clip(len(observed) // 20, 1, FEW))
        for side, sign in (("largest", 1), ("smallest", -1)):
            edge = sign * observed[::-sign][few - 1]
            count, size = _beyond(sign * now, edge)
            mar_count, mar_size = _beyond(sign * before, edge)
            gain = count - mar_count
            if gain > COUNT_GAIN or size - mar_size > max(gain, 0) + SIZE_GAIN:
                yield notice("thin tail", count=count, size=size, column=name, few=few, side=side)


def _beyond(cells: np.ndarray, edge: float) -> tuple[float, float]:
    """The share of the cells past the edge, by number and by size."""
    past, sizes = cells > edge, np.abs(np.nan_to_num(cells))
    return float(past.mean()), float(sizes[past].sum() / (sizes.sum() + 1e-300))
