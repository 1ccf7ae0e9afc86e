"""Which rows an estimate is about. Rows outside a domain stay in the design with weight zero."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Levels, require_few_terms
from mnarimpute.inference.variance import ResolvedDesign, Scores


class DomainRows:
    """The rows of one completed table, shared out among the domains."""

    def __init__(self, sample: ResolvedDesign, listed: Flags, domain: Ints, count: int) -> None:
        """`domain` numbers each row's domain, and is 0 for a row that is not `listed` in any."""
        self.sample, self.listed, self.domain, self.count = sample, listed, domain, count
        self.inside = listed & (sample.weights != 0)
        self.weights = sample.weights * listed
        sizes = self.sum(self.weights)
        self.sizes = np.where(sizes > 0, sizes, np.nan)
        units, strata = self._count_units()
        df = (units - strata).astype(float)
        if (replicates := sample.replicates) is not None and replicates.given:
            ranks = np.array([replicates.rank(rows) for rows in self.members])
            named = not isinstance(sample.stages[0].unit, slice)  # the clusters are known too
            df, units = np.minimum(ranks - 1, df if named else np.inf), np.minimum(units, ranks)
        elif replicates is not None:
            df = np.minimum(df, replicates.factors.size)
        self.df: Floats = np.maximum(df, 1.0)
        # A domain that lies in one sampled unit shows no variation between units.
        self.lone: Flags = (units == 1) & (self.sum(np.abs(self.weights) * ~sample.certain) > 0)

    @classmethod
    def everyone(cls, sample: ResolvedDesign) -> "DomainRows":
        return cls(
            sample, np.ones(sample.weights.size, bool), np.zeros(sample.weights.size, np.int64), 1
        )

    @cached_property
    def members(self) -> list[Ints]:
        """The row numbers of each domain."""
        rows = np.flatnonzero(self.inside)
        domain = self.domain[rows].astype(np.int16)  # short keys sort in linear time
        ends = np.bincount(domain, minlength=self.count).cumsum()
        return np.split(rows[np.argsort(domain, kind="stable")], ends[:-1])

    @cached_property
    def inflation(self) -> Floats:
        """Gives each `averaged` group the mean variance of the others that a domain has rows in.

        A group whose rows all have weight 0 counts among them, as it does in R's survey package.
        """
        factors = np.ones((len(self.sample.stages), self.count))
        for stage, factor in zip(self.sample.stages, factors, strict=True):
            if stage.averaged.any():
                group = stage.group[stage.unit][self.listed]
                group, met = self._pairs(group, self.domain[self.listed])
                others = np.bincount(met, ~stage.averaged[group], self.count)
                factor[:] = np.bincount(met, minlength=self.count) / np.maximum(others, 1)
        return factors

    def _count_units(self) -> list[Ints]:
        """How many first-stage units, and how many strata, have rows in each domain."""
        first = self.sample.stages[0]
        unit, domain = np.flatnonzero(self.inside), self.domain[self.inside]
        if not isinstance(first.unit, slice):
            unit, domain = self._pairs(first.unit[unit], domain)
        of_strata = self._pairs(first.group[unit], domain)[1]
        return [np.bincount(own, minlength=self.count) for own in (domain, of_strata)]

    def _pairs(self, codes: Ints, domain: Ints) -> tuple[Ints, Ints]:
        """The distinct pairs of a code and a domain."""
        return np.divmod(pd.unique(codes * self.count + domain), self.count)

    def sum(self, values: Floats) -> Floats:
        """The sum in each domain of values that are zero outside all domains."""
        if self.count == 1:
            return np.array([values.sum()])
        return np.asarray(np.bincount(self.domain, values, self.count), float)

    def replicate_sums(self, values: Floats, cell: Ints | None = None, cells: int = 0) -> Floats:
        """(R, domains): Σ w_r y in each replicate; or by `cell`, where domains are divided."""
        assert self.sample.replicates is not None
        places = (self.domain, self.count) if cell is None else (cell, cells)
        summing = Scores(np.where(self.listed, values, 0)[None], *places, self.inflation).matrix()
        return np.asarray(summing @ self.sample.replicates.weights).T

    @cached_property
    def replicate_sizes(self) -> Floats:
        return self.replicate_sums(np.ones(self.domain.size))

    def per_row(self, values: Floats) -> Floats:
        """Each row's copy of its domain's value, 0 in place of an empty domain's NaN."""
        known = np.where(np.isnan(values), 0, values)
        return known if self.count == 1 else known[self.domain]

    def weigh(self, values: Floats) -> Floats:
        """w y, and zero outside all domains even where y is blank."""
        return np.where(self.inside, self.weights * values, 0)

    def scores(self, values: Floats) -> Scores:
        return Scores(np.atleast_2d(values), self.domain, self.count, self.inflation)

    def variances(self, values: Floats) -> Floats:
        """The variances of the totals of (p, rows) weighted values, domain by domain."""
        return self.sample.covariance([self.scores(values)]).diagonal()


class Domains:
    """The combinations of `by` that occur in any imputation, within the reader's `where`."""

    def __init__(
        self,
        columns: ColumnReader,
        samples: Callable[[int], ResolvedDesign],
        by: tuple[Hashable, ...],
    ) -> None:
        self.columns, self.samples, self.by, self.sample = columns, samples, by, samples(0)
        distinct = columns.distinct(by if columns.where is None else [*by, columns.where])
        self._fixed, weighed = len(distinct) == 1, self.sample.weights != 0
        self._last: tuple[Flags, DomainRows] | None = None
        if not any((weighed > columns.outside(index)).any() for index in distinct):
            raise DataError(f"No row with a weight meets where={columns.where!r}.")
        self.labels: list[Levels] = [()]
        if by:
            levels = [columns.levels(name) for name in by]
            self._shape = [max(len(values), 1) for values in levels]
            if math.prod(self._shape) >= 2**62:
                raise DataError(f"by={list(by)} has too many combinations. Name fewer columns.")
            met = [pd.unique(self._combinations(i)[weighed > columns.outside(i)]) for i in distinct]
            self._keys = np.setdiff1d(np.concatenate(met), [-1])
            if not self._keys.size:
                raise DataError(f"No row with a weight has a value for by={list(by)}.")
            require_few_terms(self._keys.size, f"by={list(by)}")
            codes = np.unravel_index(self._keys, self._shape)
            rows = zip(*(own[code] for own, code in zip(levels, codes, strict=True)), strict=True)
            self.labels = [tuple(zip(by, row, strict=True)) for row in rows]

    def designed(self) -> "Domains":
        """The same, with the sandwich covariance for a model even if there is no design."""
        if not self.sample.simple:
            return self
        sample = self.sample._replace(simple=False)
        return Domains(self.columns, lambda _: sample, self.by)

    def split(self, index: int, blank: Flags) -> DomainRows:
        """The domains of one imputation, without the rows that are `blank`."""
        sample, last = self.samples(index), self._last
        if self._fixed and last and last[1].sample is sample and np.array_equal(blank, last[0]):
            return last[1]
        self._last = None
        listed, domain = ~(blank | self.columns.outside(index)), np.zeros(blank.size, np.int64)
        if self.by:
            keys = self._combinations(index)
            domain = np.searchsorted(self._keys, keys)
            listed &= self._keys.take(domain, mode="clip") == keys
            domain *= listed
        self._last = blank, DomainRows(sample, listed, domain, len(self.labels))
        return self._last[1]

    def _combinations(self, index: int) -> Ints:
        codes = [self.columns.codes(name, index) for name in self.by]
        keys = np.ravel_multi_index(codes, self._shape, mode="clip")
        return np.where(np.min(codes, axis=0) >= 0, keys, -1)
