"""Completed tables, and their columns as arrays."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError
from mnarimpute.inference.terms import require_few_terms
from mnarimpute.numeric import as_numbers, converts_to_numbers

Kept = TypeVar("Kept")


class Tables(Protocol):
    """Completed copies of one table, which differ only in their `varying` columns."""

    def __len__(self) -> int: ...
    @property
    def columns(self) -> Sequence[Hashable]: ...
    @property
    def varying(self) -> Collection[Hashable]: ...
    def table(self, index: int, columns: Sequence[Hashable] | None = None) -> pd.DataFrame: ...
    def numbers(self, index: int, column: Hashable) -> Floats: ...
    def gaps(self, column: Hashable) -> Flags: ...


class Frames(list[pd.DataFrame]):
    """Plain DataFrames with the same rows and columns, as `Tables`."""

    def __init__(self, frames: Iterable[pd.DataFrame]) -> None:
        super().__init__(frames)
        self.columns: list[Hashable] = list(self[0].columns)
        self.varying = {n for n in self.columns for f in self[1:] if not f[n].equals(self[0][n])}

    def table(self, index: int, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
        return self[index].copy() if columns is None else self[index].loc[:, list(columns)]

    def numbers(self, index: int, column: Hashable) -> Floats:
        return as_numbers(self[index][column])

    def gaps(self, column: Hashable) -> Flags:
        """The rows in which the tables differ."""
        if column not in self.varying:
            return np.zeros(len(self[0]), bool)
        codes = pd.factorize(pd.concat([frame[column] for frame in self]))[0]
        return np.asarray(np.ptp(codes.reshape(len(self), -1), axis=0) > 0)


def one_column(data: pd.DataFrame, name: Hashable) -> pd.Series:
    """The column of that name, of which there must not be two."""
    if isinstance(column := data[name], pd.DataFrame):
        raise DataError(f"Several columns are named {name!r}. Give each its own name.")
    return column


def _kept(read: Callable[[Any, Hashable, int], Kept]) -> Callable[..., Kept]:
    """Keep a column's last reading, which serves every imputation if nothing in it was imputed."""

    def kept(self: "ColumnReader", name: Hashable, index: int = 0) -> Any:
        index = index if name in self.varying else 0
        if self.kept.get((read, name), (None,))[0] != index:
            self.kept[read, name] = index, read(self, name, index)
        return self.kept[read, name][1]

    return kept


class ColumnReader:
    """Reads numbers and category codes, with the same levels in every imputation."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.varying = tables, set(tables.varying)
        self.kept: dict[Hashable, tuple[int, Any]] = {}

    def distinct(self, names: Iterable[Hashable]) -> range:
        """The imputations that must be read to see every value of these columns."""
        return range(1 if self.varying.isdisjoint(names) else len(self.tables))

    def series(self, name: Hashable, index: int) -> pd.Series:
        return one_column(self.tables.table(index, [name]), name)

    @_kept
    def is_numeric(self, name: Hashable, index: int) -> bool:
        return converts_to_numbers(self.series(name, index))

    @_kept
    def is_boolean(self, name: Hashable, index: int) -> bool:
        return pd.api.types.infer_dtype(self.series(name, index)) == "boolean"

    def is_indicator(self, name: Hashable) -> bool:
        """Whether the column holds only 0 and 1, in every imputation."""
        columns = (self.numbers(name, index) for index in self.distinct([name]))
        return all(((y == 0) | (y == 1) | np.isnan(y)).all() for y in columns)

    def imputed_rows(self, names: Iterable[Hashable]) -> Flags:
        """The rows with an imputed cell in any of these columns."""
        return np.asarray(np.any([self.tables.gaps(name) for name in names], axis=0))

    @_kept
    def numbers(self, name: Hashable, index: int) -> Floats:
        """The column's values, NaN where blank."""
        if not self.is_numeric(name):
            raise DataError(
                f"Column {name!r} is not numeric. Use Proportion({name!r}) for the shares of its "
                "categories, or convert it to numbers."
            )
        if np.isinf(values := self.tables.numbers(index, name)).any():
            raise DataError(
                f"Column {name!r} is infinite in {np.isinf(values).sum():,} row(s). "
                "Correct those cells or leave them blank."
            )
        return values

    @_kept
    def levels(self, name: Hashable, _: int) -> pd.Index:
        """The declared categories, or else the sorted values met in any imputation."""
        seen = []
        for index in self.distinct([name]):
            seen.append(self.series(name, index).drop_duplicates())
            require_few_terms(seen[-1].count(), f"Column {name!r}, taken as categories,")
        return pd.Categorical(pd.concat(seen)).categories

    @_kept
    def codes(self, name: Hashable, index: int) -> Ints:
        """Each row's place in `levels`, −1 where blank."""
        codes, values = pd.factorize(self.series(name, index))
        return np.append(self.levels(name).get_indexer(values), -1)[codes].astype(np.int64)
