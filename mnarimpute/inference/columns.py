"""Columns of the completed tables as arrays, read only once where nothing in them was imputed."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError
from mnarimpute.inference.tables import Tables, one_column
from mnarimpute.numeric import as_numbers, converts_to_numbers

MOST_TERMS = 5_000  # their covariance matrix takes 200 MB

Kept = TypeVar("Kept")


def require_few_terms(count: int, what: str) -> None:
    """Refuse, before any work is done, a result too large to have a covariance matrix."""
    if count > MOST_TERMS:
        raise DataError(
            f"{what} gives {count:,} terms or more, and the limit is {MOST_TERMS:,}. "
            "Group the values into fewer classes, or estimate in several calls."
        )


class ColumnReader:
    """Reads numbers and category codes, with the same levels in every imputation."""

    def __init__(self, tables: Tables) -> None:
        self.names = list(tables.columns)
        self._tables = tables
        self._varying = set(tables.varying)
        self._kept: dict[tuple[str, Hashable], tuple[int, Any]] = {}

    def distinct(self, names: Iterable[Hashable]) -> range:
        """The imputations that must be read to see every value of these columns."""
        return range(1 if self._varying.isdisjoint(names) else len(self._tables))

    def is_numeric(self, name: Hashable) -> bool:
        return self._keep("numeric", name, 0, lambda: converts_to_numbers(self._series(0, name)))

    def values(self, index: int, name: Hashable) -> Floats | pd.Series:
        return self.numbers(index, name) if self.is_numeric(name) else self._series(index, name)

    def blank(self, index: int, name: Hashable) -> Flags:
        numeric = self.is_numeric(name)
        return np.isnan(self.numbers(index, name)) if numeric else self.codes(index, name) < 0

    def numbers(self, index: int, name: Hashable) -> Floats:
        """The column's values, NaN where blank."""
        return self._keep("numbers", name, index, lambda: self._read_numbers(index, name))

    def levels(self, name: Hashable) -> pd.Index:
        """The declared categories, or else the sorted values met in any imputation."""
        return self._keep("levels", name, 0, lambda: self._read_levels(name))

    def codes(self, index: int, name: Hashable) -> Ints:
        """Each row's place in `levels`, −1 where blank."""
        return self._keep("codes", name, index, lambda: self._read_codes(index, name))

    def _keep(self, kind: str, name: Hashable, index: int, read: Callable[[], Kept]) -> Kept:
        index = index if name in self._varying else 0
        if self._kept.get((kind, name), (None,))[0] != index:
            self._kept[kind, name] = index, read()
        value: Kept = self._kept[kind, name][1]
        return value

    def _series(self, index: int, name: Hashable) -> pd.Series:
        return one_column(self._tables.table(index, [name]), name)

    def _read_numbers(self, index: int, name: Hashable) -> Floats:
        if not self.is_numeric(name):
            raise DataError(
                f"Column {name!r} is not numeric. Use Proportion({name!r}) for the shares of its "
                "categories, or convert it to numbers."
            )
        if self._keep("boxed", name, 0, lambda: self._series(0, name).dtype == object):
            values = as_numbers(self._series(index, name))
        else:
            values = self._tables.numbers(index, name)
        if np.isinf(values).any():
            raise DataError(
                f"Column {name!r} is infinite in {np.isinf(values).sum():,} row(s). "
                "Correct those cells or leave them blank."
            )
        return values

    def _read_levels(self, name: Hashable) -> pd.Index:
        seen = []
        for index in self.distinct([name]):
            seen.append(self._series(index, name).drop_duplicates())
            require_few_terms(seen[-1].count(), f"Column {name!r}, taken as categories,")
        return pd.Categorical(pd.concat(seen)).categories

    def _read_codes(self, index: int, name: Hashable) -> Ints:
        codes, values = pd.factorize(self._series(index, name))
        return np.append(self.levels(name).get_indexer(values), -1)[codes].astype(np.int64)
