"""What a pooled table owes to the model, and not to the answers."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import MnarImputeWarning
from mnarimpute.inference import Estimand
from mnarimpute.inference.relations import Relation, relations
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.table.incomplete import IncompleteTable

FEW_IMPUTED = 0.05  # a share of the rows, by which a relation is weakened at most
MOST_TRIED = 3  # rows in each column

Lacks = Callable[[Relation], str | None]


def lost_relations(
    table: IncompleteTable, estimands: list[Estimand], lacks: Lacks
) -> Iterator[Notice]:
    """A notice for each relation that the estimands ask about and the imputations weaken."""
    said: set[object] = set()
    for relation in relations(estimands, table.data.columns):
        outcome, columns, _ = relation
        if (kind := lacks(relation)) and (kind, outcome) not in said:
            imputed = [table.names.index(n) for n in (outcome, *columns) if n in table.spans]
            if table.gaps[:, imputed].any(axis=1).sum() > FEW_IMPUTED * len(table.data):
                said.add((kind, outcome))
                yield notice(kind, outcome=outcome, columns=list(columns))


class FarCell(NamedTuple):
    column: Hashable
    row: Hashable
    place: int  # among the cells
    typical: float


def influential_rows(
    table: IncompleteTable,
    names: list[Hashable],
    cells: Floats,
    under_mar: Floats,
    pooled: pd.DataFrame,
    pool: Callable[[Floats, Hashable], pd.DataFrame],
) -> Iterator[Notice]:
    """Rows that alone move an estimate by a standard error, against a typical value for them."""
    for name, row, place, typical in (own for n in names for own in _far(table, n, under_mar)):
        tamed = cells.copy()
        tamed[:, place] = typical
        with warnings.catch_warnings(action="ignore", category=MnarImputeWarning):
            without = pool(tamed, name)
        errors = without["std_error"].where(without["std_error"] > 0)
        if ((moved := (pooled["estimate"] - without["estimate"]).abs() / errors) >= 1).any():
            label = Quote(str(row), 1)
            facts = {"term": moved.idxmax(), "errors": moved.max()}
            yield notice("influential row", column=name, row=label, **facts)


def _far(table: IncompleteTable, name: Hashable, cells: Floats) -> Iterator[FarCell]:
    """The gaps whose average imputed value lies farthest outside the answers."""
    if name not in table.spans or table.codebook.variables[name].labels is not None:
        return
    seen, means = table.observed(name), cells[:, table.spans[name]].mean(axis=0)
    if not seen.size:  # plausible values
        return
    beyond = np.nan_to_num(np.maximum(means - seen.max(), seen.min() - means))
    far = np.flatnonzero(beyond > 0)
    for gap in far[np.argsort(-beyond[far])[:MOST_TRIED]].tolist():
        row, typical = table.data.index[table.gap_rows(name)[gap]], np.sort(seen)[len(seen) // 2]
        yield FarCell(name, row, table.spans[name].start + gap, typical)
