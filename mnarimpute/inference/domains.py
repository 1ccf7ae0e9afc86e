"""Which rows an estimate is about. Rows outside a domain stay in the design with weight zero."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError
from mnarimpute.inference.columns import ColumnReader, require_few_terms
from mnarimpute.inference.terms import Levels, Term
from mnarimpute.inference.variance import ResolvedDesign, Scores


@dataclass(frozen=True)
class DomainRows:
    """The rows of one completed table, shared out among the domains."""

    sample: ResolvedDesign
    inside: Flags  # (rows,)
    domain: Ints  # (rows,), 0 for rows outside all domains
    count: int

    @cached_property
    def weights(self) -> Floats:
        return self.sample.weights * self.inside

    @cached_property
    def sizes(self) -> Floats:
        """The sum of the weights in each domain, NaN for an empty one."""
        sizes = self.sum(self.weights)
        return np.where(sizes > 0, sizes, np.nan)

    @cached_property
    def members(self) -> list[Ints]:
        """The row numbers of each domain."""
        rows = np.flatnonzero(self.inside)
        domain = self.domain[rows].astype(np.int16)  # short keys sort in linear time
        ends = np.bincount(domain, minlength=self.count).cumsum()
        return np.split(rows[np.argsort(domain, kind="stable")], ends[:-1])

    @cached_property
    def df(self) -> Floats:
        """First-stage units less strata, counting those with rows in the domain; at least 1."""
        units, strata = self._units
        return np.asarray(np.maximum(units - strata, 1), float)

    @cached_property
    def lone(self) -> Flags:
        """The domains that lie in one sampled unit, and so show no variation between units."""
        sampled = self.sum(self.weights * ~self.sample.certain) > 0
        return np.asarray((self._units[0] == 1) & sampled)

    @cached_property
    def inflation(self) -> Floats:
        return self.sample.inflation(self.inside, self.domain, self.count)

    @cached_property
    def _units(self) -> tuple[Ints, Ints]:
        return self.sample.count_units(self.inside, self.domain, self.count)

    def sum(self, values: Floats) -> Floats:
        """The sum in each domain of values that are zero outside all domains."""
        if self.count == 1:
            return np.array([values.sum()])
        return np.asarray(np.bincount(self.domain, values, self.count), float)

    def per_row(self, values: Floats) -> Floats:
        """Each row's copy of its domain's value, 0 in place of an empty domain's NaN."""
        known = np.where(np.isnan(values), 0, values)
        return known if self.count == 1 else known[self.domain]

    def weigh(self, values: Floats) -> Floats:
        """w y, and zero outside all domains even where y is blank."""
        return np.where(self.inside, self.weights * values, 0)

    def scores(self, values: Floats) -> Scores:
        return Scores(np.atleast_2d(values), self.domain, self.count, self.inflation)


class Domains:
    """The combinations of the `by` columns that occur in any imputation."""

    def __init__(
        self, columns: ColumnReader, sample: ResolvedDesign, by: Sequence[Hashable]
    ) -> None:
        self.sample, self._columns, self._by = sample, columns, by
        self._weighed = sample.weights > 0
        self._fixed = len(columns.distinct(by)) == 1
        self._last: tuple[Flags, DomainRows] | None = None
        self.labels: list[Levels] = [()]
        if by:
            levels = [columns.levels(name) for name in by]
            self._shape = [max(len(values), 1) for values in levels]
            if math.prod(self._shape) >= 2**62:
                raise DataError(f"by={list(by)} has too many combinations. Name fewer columns.")
            met = [pd.unique(self._combinations(index)) for index in columns.distinct(by)]
            self._keys = np.setdiff1d(np.concatenate(met), [-1])
            if not self._keys.size:
                raise DataError(f"No row with a weight has a value for by={list(by)}.")
            require_few_terms(self._keys.size, f"by={list(by)}")
            codes = np.unravel_index(self._keys, self._shape)
            rows = zip(*(own[code] for own, code in zip(levels, codes, strict=True)), strict=True)
            self.labels = [tuple(zip(by, row, strict=True)) for row in rows]

    def terms(self, names: Sequence[Term], prefix: str = "") -> tuple[Term, ...]:
        """Every name in every domain, domain by domain."""
        require_few_terms(len(names) * len(self.labels), "The estimand")
        return tuple(name.within(domain, prefix) for domain in self.labels for name in names)

    def split(self, index: int, blank: Flags) -> DomainRows:
        """The domains of one imputation, without the rows that are `blank`."""
        if self._fixed and self._last and np.array_equal(blank, self._last[0]):
            return self._last[1]
        inside, domain = self._weighed & ~blank, np.zeros(blank.size, np.int64)
        if self._by:
            keys = self._combinations(index)
            inside &= keys >= 0
            domain = np.searchsorted(self._keys, keys) * inside
        self._last = blank, DomainRows(self.sample, inside, domain, len(self.labels))
        return self._last[1]

    def _combinations(self, index: int) -> Ints:
        codes = [self._columns.codes(index, name) for name in self._by]
        keys = np.ravel_multi_index(codes, self._shape, mode="clip")
        return np.where(self._weighed & (np.min(codes, axis=0) >= 0), keys, -1)
