"""Filters for rows that answered a question which the model holds they were not asked.

A question is answered on one side of its filter only, so the data say little about how the two
are related, and the model can be sure of the wrong side.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.table.incomplete import IncompleteTable

MOST_TRIED = 200  # of a filter's observed values


def has_answer(table: IncompleteTable, name: Hashable, rows: Ints, values: Floats) -> Flags:
    """Whether each row shows that it was asked. An amount of 0 also goes with a "no"."""
    j = table.names.index(name)
    answered = ~table.gaps[rows, j] & ~np.isnan(values[:, j])
    return np.asarray(answered & ((values[:, j] != 0) | (table.variables[j].labels is not None)))


def fit_filters(
    table: IncompleteTable, questions: Sequence[Hashable], rows: Ints, values: Floats, free: Flags
) -> Floats:
    """Move `free` filters to the nearest observed values that deny the fewest of the answers."""
    for name in dict.fromkeys(own for q in questions for own in table.conditions[q].columns):
        if name in table.spans:
            j = table.names.index(name)
            lines = np.flatnonzero(free[:, j] & (_denials(table, questions, rows, values) > 0))
            values[lines, j] = _best_value(table, questions, rows[lines], values[lines], j)
    return values


def _best_value(
    table: IncompleteTable, questions: Sequence[Hashable], rows: Ints, values: Floats, j: int
) -> Floats:
    drawn, best, trial = values[:, j], values[:, j].copy(), values.copy()
    fewest, seen = (
        _denials(table, questions, rows, values),
        np.unique(table.observed(table.names[j])),
    )
    for value in seen[:: len(seen) // MOST_TRIED + 1] if len(rows) else ():
        trial[:, j] = value
        count = _denials(table, questions, rows, trial)
        better = (count < fewest) | ((count == fewest) & (abs(value - drawn) < abs(best - drawn)))
        best[better], fewest[better] = value, count[better]
    return best


def _denials(
    table: IncompleteTable, questions: Sequence[Hashable], rows: Ints, values: Floats
) -> Ints:
    """How many of the questions each row has answered, though its filters say it was not asked."""
    denied = [
        has_answer(table, name, rows, values) & ~table.holds(table.conditions[name], rows, values)
        for name in questions
    ]
    return np.asarray(np.sum(denied, axis=0))
