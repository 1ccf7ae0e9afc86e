"""Completed tables, and their columns as arrays."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, require_choice
from mnarimpute.expressions.measures import Measure, columns_of, measure_of
from mnarimpute.expressions.operations import truth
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
    def series(self, index: int, column: Hashable) -> pd.Series: ...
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

    def series(self, index: int, column: Hashable) -> pd.Series:
        return one_column(self[index], column)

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
        index = index if self.varies(name) else 0
        if self.kept.get((read, name), (None,))[0] != index:
            self.kept[read, name] = index, read(self, name, index)
        return self.kept[read, name][1]

    return kept


class ColumnReader:
    """Reads numbers and category codes, with the same levels in every imputation.

    A name is a column or an expression. An expression is blank outside the rows of `where`, so
    it need not be defined there.
    """

    def __init__(self, tables: Tables, where: str | None = None, *, strict: bool = True) -> None:
        """If `strict`, a text that is compared with a column must be one of its levels."""
        self._strict = strict
        self.tables, self.varying, self.where = tables, set(tables.varying), where
        self.kept: dict[Hashable, tuple[int, Any]] = {}
        self._columns = tuple(tables.columns)
        self._measures: dict[Hashable, Measure | None] = {}

    def measure(self, name: Hashable) -> Measure | None:
        if name not in self._measures:
            self._measures[name] = own = measure_of(name, self._columns, "the estimand")
            for column, level in own.compared_levels() if own and self._strict else ():
                if not self.is_numeric(column) and self.series(column, 0).dtype.kind not in "mM":
                    require_choice("The level in a comparison", level, self.levels(column))
        return self._measures[name]

    def sources(self, names: Iterable[Hashable]) -> list[Hashable]:
        """The columns behind these names."""
        each = (columns_of(name, self._columns, "the estimand") for name in names)
        return list(dict.fromkeys(column for own in each for column in own))

    def varies(self, name: Hashable) -> bool:
        if (measure := self.measure(name)) is None:
            return name in self.varying
        limited = self.where not in (None, name) and self.varies(self.where)
        return limited or not self.varying.isdisjoint(measure.columns)

    def distinct(self, names: Iterable[Hashable]) -> range:
        """The imputations that must be read to see every value of these columns."""
        return range(len(self.tables) if any(map(self.varies, names)) else 1)

    def series(self, name: Hashable, index: int) -> pd.Series:
        if self.measure(name) is None:
            return self.tables.series(index, name)
        computed: pd.Series = self._computed(name, index)
        return computed

    def outside(self, index: int) -> Flags | bool:
        """The rows in which `where` is false, or left open by a blank."""
        if self.where is None:
            return False
        try:
            return np.asarray(truth(self.numbers(self.where, index)) != 1)
        except ValueError as error:
            if isinstance(error, DataError) and self.is_numeric(self.where):
                raise
            raise DataError(
                f"where={self.where!r} is not true or false in each row. Write a comparison, "
                "such as 'age >= 20'."
            ) from None

    def blank(self, name: Hashable, index: int) -> Flags:
        return np.asarray(pd.isna(self.series(name, index).array))

    @_kept
    def _computed(self, name: Hashable, index: int) -> pd.Series:
        measure = self.measure(name)
        assert measure is not None
        parts = {column: self.series(column, index) for column in measure.columns}
        values = measure.series(parts)
        outside = np.broadcast_to(name != self.where and self.outside(index), len(values))
        known = np.all([part.notna() for part in parts.values()], axis=0) & ~outside
        undefined = values.isna().to_numpy() & known
        if values.dtype.kind == "f":
            undefined |= np.isinf(values.to_numpy()) & ~outside
        if undefined.any():
            example = ", ".join(f"{n} = {own.iloc[undefined.argmax()]}" for n, own in parts.items())
            raise DataError(
                f"{name!r} is infinite or undefined in {undefined.sum():,} row(s), as where "
                f"{example}. Leave those rows out with where=, or change the expression."
            )
        return values.mask(outside) if outside.any() else values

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
        """The rows with an imputed cell in any of these columns, or in those of `where`."""
        read = self.sources([*names, *([] if self.where is None else [self.where])])
        return np.asarray(np.any([self.tables.gaps(name) for name in read], axis=0))

    @_kept
    def numbers(self, name: Hashable, index: int) -> Floats:
        """The column's values, NaN where blank."""
        if not self.is_numeric(name):
            raise DataError(
                f"Column {name!r} is not numeric. Use Proportion({name!r}) for the shares of its "
                "categories, or convert it to numbers."
            )
        if self.measure(name) is not None:
            return as_numbers(self.series(name, index))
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

    def has(self, name: Hashable, level: Hashable, index: int) -> Flags:
        """The rows at one level."""
        return np.asarray(self.codes(name, index) == self._places(name).get(level, np.nan))

    @_kept
    def _places(self, name: Hashable, _: int) -> dict[Hashable, int]:
        return {level: place for place, level in enumerate(self.levels(name))}
