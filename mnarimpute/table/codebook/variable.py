"""One column of the user's table as numbers: values as they are, or labels by position."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.phrases import declaration
from mnarimpute.table.codebook.kinds import ends_abruptly
from mnarimpute.table.codebook.misreading import boundless
from mnarimpute.table.codebook.support import Support
from mnarimpute.table.column import NUMERIC_KINDS, Column
from mnarimpute.table.dates import as_days

MOST_LEVELS = 5_000


@dataclass(frozen=True)
class Variable:
    """How a column's cells become floats and return."""

    name: Hashable
    kind: str
    labels: pd.Index | None  # None when the values are used as numbers
    support: Support

    @classmethod
    def of(cls, column: pd.Series, kind: str, declared: Column) -> Self:
        if kind == "date":  # only ever a covariate
            return cls(
                column.name, kind, None, Support(-np.inf, np.inf, -np.inf, None, np.empty(0))
            )
        if kind in NUMERIC_KINDS or (kind != "nominal" and holds_numbers(column)):
            values = _checked_numbers(column, kind, declared)
            bounds = declared.limits or (_walls(values) if kind == "bounded" else None)
            labels, support = None, _within_dtype(Support.of(values, kind, bounds), column)
        elif declared.limits or declared.transform:
            raise DataError(
                f"Column {column.name!r} is a category, so it takes no bounds or transform. "
                "Convert it to numbers, or leave them out."
            )
        else:
            labels = _ordered_labels(column)
            support = Support.of(np.arange(len(labels), dtype=float), kind, None)
        if kind == "binary" and len(support.atoms) > 2:
            raise DataError(
                f"Column {column.name!r} has {len(support.atoms)} distinct values, so it is not "
                "binary. Declare it 'ordinal' or 'nominal'."
            )
        return cls(column.name, kind, labels, support)

    def numbers(self, column: pd.Series) -> Floats:
        """The column as floats, with NaN for blanks and for labels never seen."""
        if self.kind == "date":
            days = as_days(column)
            return np.full(len(column), np.nan) if days is None else days
        if self.labels is None:
            return as_numbers(column)
        codes, distinct = pd.factorize(column)
        places = {label: place for place, label in enumerate(self.labels.tolist())}
        return np.array([places.get(v, np.nan) for v in distinct.tolist()] + [np.nan]).take(codes)

    def values(self, numbers: Floats) -> Any:
        """The user's values for these floats, as an array."""
        if self.labels is None:
            return numbers
        return self.labels.array.take(np.nan_to_num(numbers, nan=-1).astype(int), allow_fill=True)


def _ordered_labels(column: pd.Series) -> pd.Index:
    try:
        distinct = column.dropna().drop_duplicates()
        set(distinct.iloc[:MOST_LEVELS])  # lists and the like are not hashable
    except (TypeError, NotImplementedError):
        raise DataError(
            f"Column {column.name!r} holds neither numbers nor labels. Leave it out of the model."
        ) from None
    if len(distinct) > MOST_LEVELS:
        raise DataError(
            f"Column {column.name!r} has {len(distinct):,} levels; the limit is {MOST_LEVELS:,}. "
            "Group its levels, or leave it out of `items` and `covariates`."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.CategoricalIndex(distinct.sort_values())
    values = distinct.tolist()
    try:
        values = sorted(values)
    except TypeError:  # numbers among text
        values = sorted(values, key=str)
    return pd.Index(values, dtype=object, tupleize_cols=False)


def _checked_numbers(column: pd.Series, kind: str, declared: Column) -> Floats:
    if not holds_numbers(column):
        example = column.dropna().tolist()[0]
        raise DataError(
            f"Column {column.name!r} holds {example!r}, which is not a number, so "
            f"it cannot be {kind}. Convert it to numbers, or declare it 'nominal' or 'ordinal'."
        )
    if fault := boundless(column):
        raise DataError(fault)
    values = as_numbers(column)
    values = values[~np.isnan(values)]
    if values.min() < 0 and (kind == "count" or declared.transform == "log"):
        raise DataError(
            f"Column {column.name!r} holds {values.min():g}, so it cannot be a count or have a "
            "logarithm. Use transform='asinh', or declare a code with "
            f"{declaration(column.name, 'missing', [float(values.min())])}."
        )
    return values


def _walls(observed: Floats) -> tuple[float, float]:
    """The ends at which whole numbers stop abruptly, or else infinity."""
    values, counts = np.unique(observed, return_counts=True)
    lower = values[0] if ends_abruptly(values[::-1], counts[::-1]) else -np.inf
    return lower, values[-1] if ends_abruptly(values, counts) else np.inf


def _within_dtype(support: Support, column: pd.Series) -> Support:
    """No wider than the column's dtype can hold, where the observed values come near that."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iuf" or dtype == "float64":
        return support
    limits = np.iinfo(dtype.name) if dtype.kind in "iu" else np.finfo(dtype.name)
    # The ends of a 64-bit integer round outwards as floats.
    least, greatest = (
        float(end) * (1 - 1e-15 * (limits.bits == 64)) for end in (limits.min, limits.max)
    )
    near = np.nanmax(np.abs(as_numbers(column))) > greatest / 1e4
    return support.within(least, greatest) if near else support
