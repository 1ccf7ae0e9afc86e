"""The conditions under which questions apply."""

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from mnarimpute.errors import RuleError
from mnarimpute.expressions import Condition
from mnarimpute.phrases import declaration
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
