"""The conditions under which questions apply."""

from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from mnarimpute.errors import RuleError
from mnarimpute.expressions import Condition
from mnarimpute.notices import Quote
from mnarimpute.phrases import declaration, listing
from mnarimpute.table.codebook.kinds import FEW_LEVELS
from mnarimpute.table.intake import blanked

Conditions = Mapping[Hashable, Condition]


def read_conditions(texts: Mapping[Hashable, str], data: pd.DataFrame) -> Conditions:
    """Each column's condition, with a filter before the questions that depend on it."""
    conditions = {name: Condition(text, data.columns) for name, text in texts.items()}
    try:
        order = list(
            TopologicalSorter({n: c.columns for n, c in conditions.items()}).static_order()
        )
    except CycleError as cycle:
        raise RuleError(
            f"Whether {cycle.args[1][0]!r} applies depends on that column itself. Give the "
            "condition in terms of earlier questions, or declare "
            f"{declaration(cycle.args[1][0], 'applies', 'always')}."
        ) from None
    return {name: conditions[name] for name in order if name in conditions}


def applicable(data: pd.DataFrame, conditions: Conditions) -> pd.DataFrame:
    """The table with cells blank where their question is known not to apply."""
    asked = data.copy(deep=False) if conditions else data
    for name, condition in conditions.items():
        if np.any(ruled_out := condition.fails(data) & data[name].notna().to_numpy()):
            asked[name] = blanked(data[name], ruled_out)
    return asked


def condition_quote(data: pd.DataFrame, text: str, filters: Sequence[Hashable]) -> Quote:
    """A condition may name any level of its filters. A limit on a measure is no row's own value."""
    counts = (data[name].value_counts() for name in filters)
    levels = (
        own[own > 0]
        for own in counts
        if len(own) <= FEW_LEVELS or own.index.dtype.kind not in "iuf"
    )
    rows = min((int(own.min()) for own in levels if len(own)), default=len(data))
    return Quote(text, rows, f"{listing(filters)} has certain values")
