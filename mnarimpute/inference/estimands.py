"""Means, totals, ratios, proportions and quantiles, each with its linearisation."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataError, SettingError, require_columns
from mnarimpute.inference.columns import ColumnReader
from mnarimpute.inference.design import ColumnNames, as_names, require_name
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.terms import Term
from mnarimpute.inference.variance import Scores
from mnarimpute.phrases import level_label


class Linearised(NamedTuple):
    """An estimand on one table: values that move, to first order, as `jacobian` × totals."""

    values: Floats  # (domains, p); NaN for a term that the table cannot estimate
    df: Floats  # (domains,)
    scores: Scores | None  # None where the model, not the design, gives the covariance
    jacobian: Floats | None = None  # (domains, p, p); None for the identity
    covariance: Floats | None = None  # (domains, p, p), from the model
    lone: Flags | bool = False  # (domains,) those that lie in one sampling unit
    largest: Flags | bool = False  # (domains, p) quantiles that are the sample's largest value


class Estimator(NamedTuple):
    """An estimand made ready for a set of tables."""

    names: Sequence[Term]  # the p terms of each domain
    compute: Callable[[int], Linearised]  # of the imputation's index


@dataclass(frozen=True)
class Estimand(ABC):
    """A population quantity, for everyone or within each combination of the `by` columns."""

    by: ColumnNames = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.by, str):
            object.__setattr__(self, "by", as_names(self.by, "by") or None)
        for role in ("y", "x"):
            if hasattr(self, role):
                require_name(getattr(self, role), f"{type(self).__name__}'s {role}")

    def columns(self, available: Iterable[Hashable]) -> list[Hashable]:
        """The names of the columns that the estimand reads; a `DataError` if one is absent."""
        known, by = list(available), as_names(self.by, "by")
        require_columns(by, known, "by=")
        names = self._variables(known)
        require_columns(names, known, type(self).__name__)
        return list(dict.fromkeys([*names, *by]))

    def _variables(self, available: Sequence[Hashable]) -> Sequence[Hashable]:
        return [getattr(self, role) for role in ("y", "x") if hasattr(self, role)]

    @abstractmethod
    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        """Do the work that all imputations share."""


@dataclass(frozen=True)
class Total(Estimand):
    """Σ w y. Without weights it is the sum over the rows given, and its term is `sum(y)`."""

    y: str

    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        def compute(index: int) -> Linearised:
            y = columns.numbers(index, self.y)
            split = domains.split(index, np.isnan(y))
            weighted = split.weigh(y)
            totals = split.sum(weighted) if split.inside.any() else split.sizes
            return Linearised(totals[:, None], split.df, split.scores(weighted))

        statistic = "total" if domains.sample.weighted else "sum"
        return Estimator([Term.of(statistic, str(self.y), [self.y])], compute)


@dataclass(frozen=True)
class Mean(Estimand):
    """Σ w y / Σ w."""

    y: str

    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        def compute(index: int) -> Linearised:
            y = columns.numbers(index, self.y)
            split = domains.split(index, np.isnan(y))
            return _ratio(split, split.weigh(y), split.weights, split.sizes)

        return Estimator([Term.of("mean", str(self.y), [self.y])], compute)


@dataclass(frozen=True)
class Ratio(Estimand):
    """Σ w y / Σ w x, over the rows that have both."""

    y: str
    x: str

    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        def compute(index: int) -> Linearised:
            y, x = columns.numbers(index, self.y), columns.numbers(index, self.x)
            split = domains.split(index, np.isnan(y) | np.isnan(x))
            below = split.weigh(x)
            totals = split.sum(below)
            if split.inside.any() and not totals.any():
                raise DataError(f"The total of {self.x!r} is zero, so nothing has a ratio to it.")
            return _ratio(split, split.weigh(y), below, np.where(totals == 0, np.nan, totals))

        return Estimator([Term.of("ratio", f"{self.y}/{self.x}", [self.y, self.x])], compute)


def _ratio(split: DomainRows, above: Floats, below: Floats, denominators: Floats) -> Linearised:
    ratios = split.sum(above) / denominators
    scores = split.scores((above - split.per_row(ratios) * below) * split.per_row(1 / denominators))
    return Linearised(ratios[:, None], split.df, scores, lone=split.lone)


@dataclass(frozen=True)
class Proportion(Estimand):
    """The weighted share of each level of `y`."""

    y: str

    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        levels = columns.levels(self.y)
        if not (p := len(levels)):
            raise DataError(f"Column {self.y!r} is blank in every row, so it has no proportions.")

        def compute(index: int) -> Linearised:
            codes = columns.codes(index, self.y)
            split = domains.split(index, codes < 0)
            cell = split.domain * p + np.maximum(codes, 0)
            counts = np.bincount(cell, split.weights, split.count * p).reshape(-1, p)
            sizes = np.where(np.isnan(split.sizes), np.nan, counts.sum(axis=1))[:, None]
            shares = counts / sizes
            jacobian = np.nan_to_num((np.eye(p) - shares[:, :, None]) / sizes[:, :, None])
            scores = Scores(split.weights[None], cell, counts.size, split.inflation)
            return Linearised(shares, split.df, scores, jacobian, lone=split.lone)

        terms = [Term.of("proportion", f"{self.y}={level_label(v)}", [self.y], v) for v in levels]
        return Estimator(terms, compute)


@dataclass(frozen=True)
class Quantile(Estimand):
    """The least value with a weighted share `q` at or below it; `q` may be a list.

    The standard error is Woodruff's: the 95% interval for that share, carried to the scale of `y`.
    """

    y: str
    q: float | Sequence[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        shares = np.ravel(np.asarray(self.q, object)).tolist()
        if not shares or not all(isinstance(q, numbers.Real) and 0 < float(q) < 1 for q in shares):
            raise SettingError(f"q must lie between 0 and 1 (the median is 0.5); got {self.q!r}.")
        object.__setattr__(self, "q", tuple(shares) if np.ndim(self.q) else shares[0])

    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        shares = np.array(self.q, float, ndmin=1)

        def compute(index: int) -> Linearised:
            y = columns.numbers(index, self.y)
            return _woodruff(domains.split(index, np.isnan(y)), y, shares)

        terms = [Term.of("quantile", f"{self.y}, {q:.10g}", [self.y]) for q in shares]
        return Estimator(terms, compute)


class _WeightedEcdf:
    """A weighted empirical distribution function."""

    def __init__(self, y: Floats, weights: Floats) -> None:
        order = np.argsort(y)
        self.values, cumulative = y[order], weights[order].cumsum()
        self.shares = cumulative / cumulative[-1]

    def quantile(self, shares: Floats) -> Floats:
        return self.values[np.searchsorted(self.shares, shares * (1 - 1e-12))]  # sums round

    def share(self, values: Floats) -> Floats:
        return np.asarray(self.shares[np.searchsorted(self.values, values, side="right") - 1])


def _woodruff(split: DomainRows, y: Floats, q: Floats) -> Linearised:
    from scipy.special import stdtrit

    ecdfs = {
        domain: _WeightedEcdf(y[rows], split.weights[rows])
        for domain, rows in enumerate(split.members)
        if rows.size
    }
    quantiles, shares = np.full((2, split.count, q.size), np.nan)
    for domain, ecdf in ecdfs.items():
        quantiles[domain] = ecdf.quantile(q)
        shares[domain] = ecdf.share(quantiles[domain])
    below = [
        (y <= split.per_row(quantiles[:, j])) - split.per_row(shares[:, j]) for j in range(q.size)
    ]
    scores = split.scores(np.array(below) * (split.weights * split.per_row(1 / split.sizes)))
    errors = np.sqrt(np.diag(split.sample.covariance([scores]))).reshape(shares.shape)
    margin = stdtrit(split.df, 0.975)[:, None] * errors
    lower, upper = np.maximum(shares - margin, 0), np.minimum(shares + margin, 1)

    jacobian, largest = np.zeros((split.count, q.size, q.size)), np.zeros(shares.shape, bool)
    for domain, ecdf in ecdfs.items():
        rise = ecdf.quantile(upper[domain]) - ecdf.quantile(lower[domain])
        run = upper[domain] - lower[domain]
        jacobian[domain] = -np.diag(rise / np.where(run > 0, run, np.inf))
        if not split.sample.certain[split.members[domain]].all():
            largest[domain] = ecdf.values.searchsorted(quantiles[domain]) == ecdf.values.size - 1
    return Linearised(quantiles, split.df, scores, jacobian, lone=split.lone, largest=largest)
