"""New rows, such as a late wave, made to fit the schema of an earlier table."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.errors import DataError
from mnarimpute.numeric import holds_numbers
from mnarimpute.table.codebook.codes import boundless, misread
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.conditions import applicable, read_conditions
from mnarimpute.table.intake import blankable, take_in
from mnarimpute.table.schema import Schema


def take_in_wave(new: pd.DataFrame, schema: Schema, fitted: pd.DataFrame) -> pd.DataFrame:
    """A copy with the declared codes blank, in dtypes that can hold what will be imputed."""
    table = take_in(new, {name: codes for name, codes in schema.codes.items() if name in new})
    filters = (c.columns for c in read_conditions(schema.applies, fitted).values())
    needed = [*schema.variables, *schema.applies, *(name for own in filters for name in own)]
    if absent := [name for name in needed if name not in table]:
        raise DataError(
            f"The new rows have no column {absent[0]!r}, which the fit uses. Add it, blank if it "
            "is not known."
        )
    for name, variable in schema.variables.items():
        if (column := _conformed(table[name], variable, fitted[name])) is not None:
            table[name] = column
    return table


def wave_schema(table: pd.DataFrame, schema: Schema) -> Schema:
    """The schema for these rows. If any predictor has a gap, the predictors are all responses."""
    kinds = {name: schema.kinds.get(name) or infer_kind(table[name]) for name in table}
    asked = applicable(table, read_conditions(schema.applies, table))
    if not any(asked[name].hasnans for name in schema.predictors):
        return replace(schema, kinds=kinds)
    return replace(
        schema, kinds=kinds, predictors=(), responses=schema.predictors + schema.responses
    )


def novelties(table: pd.DataFrame, schema: Schema, fitted: pd.DataFrame) -> Iterator[str]:
    """Warnings about levels, and likely missing codes, that the fitted table did not have."""
    for name, variable in schema.variables.items():
        column = table[name]
        if variable.labels is None:
            if (fault := misread(column, variable.kind)) and not misread(
                fitted[name], variable.kind
            ):
                yield f"{fault} Meanwhile it is taken as a real value."
        elif (unseen := np.isnan(variable.numbers(column)) & column.notna().to_numpy()).any():
            yield (
                f"{unseen.sum():,} new row(s) have a level of {name!r} that the fit has not seen, "
                f"such as {column[unseen].tolist()[0]!r}. They keep it, and are imputed as if it "
                "were not known."
            )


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
