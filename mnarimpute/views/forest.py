"""A forest plot as a table of a page, so that its names wrap and its text never shrinks."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.sensitivity import BASELINE
from mnarimpute.views.binning import round_step
from mnarimpute.views.wording import compact, is_share, value_of


class Line(NamedTuple):
    name: Hashable
    kind: str
    value: str
    places: list[float]  # of the estimate and, if it has them, its limits; in percent of the axis


class Forest(NamedTuple):
    lines: list[Line]
    ticks: list[tuple[float, str]]
    mar: float


def forest(term: Hashable, under: pd.DataFrame) -> Forest:
    """Lay out one term's pooled rows, which are by scenario and include "MAR"."""
    under = under.dropna(subset="estimate")
    values = under[["estimate", "lower", "upper"]].to_numpy(float)
    low, high = np.quantile(values[np.isfinite(values)], [0, 1])
    room = 0.06 * (high - low) or abs(low) / 10 or 1
    low, high = low - room, high + room

    def place(value: float) -> float:
        return round(100 * float((value - low) / (high - low)), 2)

    step, error = round_step((high - low) / 4.5), under["std_error"].median()
    marks = np.arange(np.ceil((low + room / 2) / step), np.floor((high - room / 2) / step) + 1)
    size, unit = max(abs(low), abs(high)), "%" * is_share(term)
    ticks = [(place(v), compact(v * (100 if unit else 1), size) + unit) for v in marks * step]
    kinds: dict[Hashable, str] = {"MAR": "mar", BASELINE: "bare"}
    lines = [
        Line(
            name,
            kinds.get(name, "scenario"),
            value_of(term, row[0], error=error),
            [place(value) for value in (row if np.isfinite(row).all() else row[:1])],
        )
        for name, row in zip(under.index, values, strict=True)
    ]
    return Forest(lines, ticks, place(under["estimate"]["MAR"]))
