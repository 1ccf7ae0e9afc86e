"""New rows, such as a late wave, made to fit the codebook of an earlier table."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.errors import DataError
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.numeric import holds_numbers
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.conditions import applicable, read_conditions
from mnarimpute.table.codebook.declarations import Declarations
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.codebook.misreading import boundless, misread
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import Column
from mnarimpute.table.containers import unwrap
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import blankable, take_in


def new_rows(
    data: Any, first: IncompleteTable, columns: Mapping[Hashable, Column]
) -> IncompleteTable:
    """A copy with the declared codes blank, in dtypes that can hold what will be imputed."""
    (frame, container), codebook = unwrap(data), first.codebook
    table = take_in(frame, columns)
    filters = (name for condition in first.conditions.values() for name in condition.columns)
    ends = (limit.source for limit in codebook.limits if limit.source is not None)
    used = (*codebook.variables, *codebook.applies, *filters, *ends)
    if absent := [name for name in used if name not in table]:
        raise DataError(
            f"The new rows have no column {absent[0]!r}, which the fit uses. Add it, blank if it "
            "is not known."
        )
    for name, variable in codebook.variables.items():
        if (
            variable.kind != "date"
            and (column := _conformed(table[name], variable, first.data[name])) is not None
        ):
            table[name] = column
    # A dtype is restored only if making codes blank was all that changed it.
    dtypes = {
        name: frame[name].dtype
        if name in frame and blankable(frame[name]).dtype == dtype
        else dtype
        for name, dtype in table.dtypes.items()
    }
    return IncompleteTable(codebook_for(table, codebook), table, dtypes, container, first.data)


def novelties(
    new: IncompleteTable, fitted: pd.DataFrame, declared: Declarations
) -> Iterator[Notice]:
    """Warnings about levels that the fitted table did not have. A new missing code is refused."""
    for name, variable in new.codebook.variables.items():
        column, kind = new.data[name], variable.kind
        if variable.labels is None:
            both, stated = (
                pd.concat([fitted[name], column], ignore_index=True),
                declared.column(name),
            )
            doubt = kind != "date" and misread(both, kind, stated)
            if doubt and not misread(fitted[name], kind, stated):
                raise DataError(
                    f"With the new rows: {doubt.notice} Make those cells blank or, if it is a real "
                    "answer, fit again with Column(real=...)."
                )
        elif (unseen := np.isnan(variable.numbers(column)) & column.notna().to_numpy()).any():
            example = Quote(repr(column[unseen].tolist()[0]), 1)
            yield notice("unseen level", rows=int(unseen.sum()), column=name, example=example)


def codebook_for(table: pd.DataFrame, first: Codebook) -> Codebook:
    """If any predictor has a gap in these rows, the predictors are all responses."""
    kinds = {name: first.kinds.get(name) or infer_kind(table[name]) for name in table}
    asked = applicable(table, read_conditions(first.applies, table))
    if any(np.isnan(first.variables[n].numbers(asked[n])).any() for n in first.predictors):
        return replace(first, kinds=kinds, predictors=(), responses=first.numeric)
    return replace(first, kinds=kinds)


def _conformed(column: pd.Series, variable: Variable, fitted: pd.Series) -> pd.Series | None:
    """The column in a dtype that can take the fit's values, or None if its own can."""
    name: Hashable = column.name
    if not column.count():
        if variable.labels is None and column.dtype.kind == "f":
            return None
        blank = blankable(fitted).array.take(np.full(len(column), -1), allow_fill=True)
        return pd.Series(blank, column.index, blankable(fitted).dtype)
    if _holds_quantities(column) != _holds_quantities(fitted) or (
        variable.labels is None and not holds_numbers(column)
    ):
        raise DataError(
            f"Column {name!r} holds {column.dropna().tolist()[0]!r} as {column.dtype} in the new "
            f"rows, but {fitted.dropna().tolist()[0]!r} as {fitted.dtype} in the fitted table. "
            "Convert it to match."
        )
    if fault := boundless(column):
        raise DataError(fault)
    if not column.hasnans:
        return None
    if variable.labels is not None and isinstance(column.dtype, pd.CategoricalDtype):
        lacking = [label for label in variable.labels if label not in column.cat.categories]
        return column.cat.add_categories(lacking) if lacking else None
    whole = column.dtype.kind in "iu"
    narrower = whole and getattr(column.dtype, "itemsize", 8) < getattr(fitted.dtype, "itemsize", 8)
    fractions = whole and variable.labels is None and variable.support.decimals != 0
    return column.astype("Float64" if fractions else "Int64") if fractions or narrower else None


def _holds_quantities(column: pd.Series) -> bool:
    """Whether the values are numbers, also as the labels of a category."""
    return holds_numbers(pd.Series(column.dropna().iloc[:100].tolist()))
