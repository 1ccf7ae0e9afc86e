"""Means, totals, ratios, proportions and quantiles, each with its linearisation."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataError, SettingError, require_type
from mnarimpute.expressions.measures import columns_of
from mnarimpute.inference.design import ColumnNames, as_names
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.shares import share_basis
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Term, heading, level_pair, require_few_terms
from mnarimpute.inference.variance import Scores


class Linearised(NamedTuple):
    """An estimand on one table: values that move, to first order, as `jacobian` × totals."""

    values: Floats  # (domains, p); NaN for a term that the table cannot estimate
    df: Floats  # (domains,), or (domains, p)
    split: DomainRows
    scores: Scores | None  # None where the model, not the design, gives the covariance
    jacobian: Floats | None = None  # (domains, p, p); None stands for the identity
    covariance: Floats | None = None  # (domains, p, p), from the model
    lone: Flags | bool = False  # (domains,) or (domains, p): those that lie in one sampling unit
    largest: Flags | bool = False  # (domains, p) quantiles that are the sample's largest value
    basis: Floats | None = None  # (domains, 3) a `ShareBasis`, if the values are shares
    changes: Floats | None = None  # (R, domains, p) θ_r − θ, where the design has replicates

    def remarks(self) -> dict[str, Flags]:
        """The terms whose variance stands, but with a notice."""
        if self.changes is None:
            return {}
        return {
            "empty replicates": (np.isnan(self.changes).any(axis=0) > np.isnan(self.values)).ravel()
        }

    def influence(self) -> Any:
        """Sparse (terms, rows): each row's weighted part in each term."""
        from scipy import sparse

        assert self.scores is not None
        if self.jacobian is None:
            return self.scores.matrix().tocsr()
        return (
            sparse.csr_array(sparse.block_diag(list(self.jacobian), "csr")) @ self.scores.matrix()
        )

    def replicated(self, estimates: Callable[[], Floats]) -> "Linearised":
        """With `changes`, if there are replicates. The function gives their (R, …) estimates."""
        if self.split.sample.replicates is None:
            return self
        with np.errstate(divide="ignore", invalid="ignore"):
            each = estimates().reshape(-1, *self.values.shape)
        changes = np.where(np.isfinite(each), each, np.nan) - self.values
        # A calibrated total is the same in every replicate, but for rounding.
        constant = ~(np.abs(changes) > 1e-11 * np.abs(self.values)).any(axis=0)
        return self._replace(changes=changes * ~constant)

    def each_df(self) -> Floats:
        return np.broadcast_to(self.df.reshape(len(self.values), -1), self.values.shape).ravel()

    def doubts(self) -> dict[str, Flags]:
        """The terms whose variance the sample cannot show, by the notice that says why."""
        lone = self.lone if np.ndim(self.lone) == 2 else np.reshape(self.lone, (-1, 1))
        kinds = {"largest value": self.largest, "one sampling unit": lone}
        if self.changes is not None:
            kinds["no replicates"] = (np.isnan(self.changes).mean(axis=0) > 0.5) > np.isnan(
                self.values
            )
        return {k: np.broadcast_to(own, self.values.shape).ravel() for k, own in kinds.items()}


class Estimator(NamedTuple):
    """An estimand made ready for a set of tables."""

    domains: Domains
    names: Sequence[Term]  # the p terms of each domain
    compute: Callable[[int], Linearised]  # of the imputation's index
    parts: Sequence[tuple[Term, ...]] = ()  # for each term of a contrast, those that it reads

    def terms(self, prefix: str = "") -> list[Term]:
        """Every name in every domain, domain by domain."""
        require_few_terms(len(self.names) * len(self.domains.labels), "The estimand")
        read, labels = self.domains.columns, self.domains.labels
        terms = [name.within(own, prefix, read.where) for own in labels for name in self.names]
        sources = cache(read.sources)
        for term, parts in zip_longest(terms, self.parts, fillvalue=()):
            assert isinstance(term, Term)
            term.parts, term.reads = (
                parts,
                tuple(sources(sum((p.reads for p in parts), ()) or term.reads)),
            )
        return terms


@dataclass(frozen=True)
class Estimand(ABC):
    """A population quantity, for everyone or within each combination of the `by` columns.

    `where` limits it to a subpopulation. An expression can stand for any column.
    """

    by: ColumnNames = field(default=None, kw_only=True)
    where: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.by, str):
            object.__setattr__(self, "by", as_names(self.by, "by") or None)
        require_type(self.where, str | None, "where must be a condition such as 'age >= 20'")
        as_names(Estimand.variables(self, ()), type(self).__name__)  # refuses all but names

    def columns(self, available: Iterable[Hashable]) -> list[Hashable]:
        """The names of the columns that the estimand reads; a `DataError` if one is absent."""
        known = list(available)
        roles = {
            type(self).__name__: self.variables(known),
            "by=": as_names(self.by, "by"),
            "where=": as_names(self.where, "where"),
        }
        read = (columns_of(v, known, role) for role, own in roles.items() for v in own)
        return list(dict.fromkeys(name for own in read for name in own))

    def variables(self, available: Sequence[Hashable]) -> Sequence[Hashable]:
        """The columns or expressions that it is of, besides those of `by` and `where`."""
        return [getattr(self, role) for role in ("y", "x") if hasattr(self, role)]

    def usable(self, read: ColumnReader, index: int) -> Flags:
        """The rows of a completed table that have a value for all its `variables`."""
        names = self.variables(read.tables.columns)
        return np.asarray(~np.any([read.blank(name, index) for name in names], axis=0))

    @property
    def classical(self) -> bool:
        """Whether a model gives its covariance where there is no design."""
        return False

    @abstractmethod
    def estimator(self, domains: Domains) -> Estimator:
        """Do the work that all imputations share."""


@dataclass(frozen=True)
class Total(Estimand):
    """Σ w y. Without weights it is the sum over the rows given, and its term is `sum(y)`."""

    y: str

    def estimator(self, domains: Domains) -> Estimator:
        def compute(index: int) -> Linearised:
            y = domains.columns.numbers(self.y, index)
            split = domains.split(index, np.isnan(y))
            weighted = split.weigh(y)
            totals = split.sum(weighted) if split.inside.any() else split.sizes
            linear = Linearised(totals[:, None], split.df, split, split.scores(weighted))
            return linear.replicated(lambda: split.replicate_sums(y))

        statistic = "total" if domains.sample.weighted else "sum"
        return Estimator(domains, [Term.of(statistic, str(self.y), [self.y])], compute)


@dataclass(frozen=True)
class Mean(Estimand):
    """Σ w y / Σ w. The mean of a 0/1 or boolean column is a share, and has a share's interval."""

    y: str

    def estimator(self, domains: Domains) -> Estimator:
        is_share = domains.columns.is_indicator(self.y)
        imputed = domains.columns.imputed_rows([self.y, *domains.by]) if is_share else None

        def compute(index: int) -> Linearised:
            y = domains.columns.numbers(self.y, index)
            split = domains.split(index, np.isnan(y))
            linear = _ratio(split, split.weigh(y), split.weights, split.sizes, imputed)
            return linear.replicated(lambda: split.replicate_sums(y) / split.replicate_sizes)

        return Estimator(domains, [Term.of("mean", str(self.y), [self.y])], compute)


@dataclass(frozen=True)
class Ratio(Estimand):
    """Σ w y / Σ w x, over the rows that have both."""

    y: str
    x: str

    def _is_share(self, read: ColumnReader) -> bool:
        """Whether y marks some of the rows that x marks."""
        names = self.y, self.x
        beyond = (read.numbers(self.y, t) > read.numbers(self.x, t) for t in read.distinct(names))
        return all(map(read.is_indicator, names)) and not any(rows.any() for rows in beyond)

    def estimator(self, domains: Domains) -> Estimator:
        is_share = self._is_share(domains.columns)
        imputed = domains.columns.imputed_rows([self.y, self.x, *domains.by]) if is_share else None

        def compute(index: int) -> Linearised:
            y, x = domains.columns.numbers(self.y, index), domains.columns.numbers(self.x, index)
            split = domains.split(index, np.isnan(y) | np.isnan(x))
            below = split.weigh(x)
            totals = split.sum(below)
            if split.inside.any() and not totals.any():
                raise DataError(f"The total of {self.x!r} is zero, so nothing has a ratio to it.")
            totals[totals == 0] = np.nan
            linear = _ratio(split, split.weigh(y), below, totals, imputed)
            return linear.replicated(lambda: split.replicate_sums(y) / split.replicate_sums(x))

        sides = (f"({n})" if domains.columns.measure(n) else str(n) for n in (self.y, self.x))
        term = Term.of("ratio", "/".join(sides), [self.y, self.x])
        return Estimator(domains, [term], compute)


def _ratio(
    split: DomainRows, above: Floats, below: Floats, denominators: Floats, imputed: Flags | None
) -> Linearised:
    """The `imputed` rows are given only if the ratio is a share."""
    ratios = split.sum(above) / denominators
    scores = split.scores((above - split.per_row(ratios) * below) * split.per_row(1 / denominators))
    basis = None if imputed is None else share_basis(split, below, imputed)
    return Linearised(ratios[:, None], split.df, split, scores, lone=split.lone, basis=basis)


@dataclass(frozen=True)
class Proportion(Estimand):
    """The weighted share of each level of `y`."""

    y: str

    def estimator(self, domains: Domains) -> Estimator:
        levels = domains.columns.levels(self.y)
        if not (p := len(levels)):
            raise DataError(f"Column {self.y!r} is blank in every row, so it has no proportions.")
        imputed = domains.columns.imputed_rows([self.y, *domains.by])

        def compute(index: int) -> Linearised:
            codes = domains.columns.codes(self.y, index)
            split = domains.split(index, codes < 0)
            cell = split.domain * p + np.maximum(codes, 0)
            counts = np.bincount(cell, split.weights, split.count * p).reshape(-1, p)
            sizes = np.where(np.isnan(split.sizes), np.nan, counts.sum(axis=1))[:, None]
            shares = counts / sizes
            jacobian = np.nan_to_num((np.eye(p) - shares[:, :, None]) / sizes[:, :, None])
            scores = Scores(split.weights[None], cell, counts.size, split.inflation)
            basis = share_basis(split, split.weights, imputed)
            linear = Linearised(
                shares, split.df, split, scores, jacobian, lone=split.lone, basis=basis
            )
            return linear.replicated(
                lambda: (
                    split.replicate_sums(np.ones(cell.size), cell, counts.size)
                    / split.replicate_sizes.repeat(p, axis=1)
                )
            )

        terms = [Term.of("proportion", level_pair(heading(self.y), v), [self.y], v) for v in levels]
        return Estimator(domains, terms, compute)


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

    def estimator(self, domains: Domains) -> Estimator:
        shares = np.array(self.q, float, ndmin=1)

        def compute(index: int) -> Linearised:
            y = domains.columns.numbers(self.y, index)
            return _woodruff(domains.split(index, np.isnan(y)), y, shares)

        terms = [Term.of("quantile", f"{self.y}, {q:.10g}", [self.y]) for q in shares]
        return Estimator(domains, terms, compute)


def _ecdf(y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The values in order, and the weighted share up to each; a lone NaN if there are none."""
    order = np.argsort(y)
    if not y.size:
        return np.full(1, np.nan), np.full(1, np.nan)
    cumulative = weights[order].cumsum()
    # Linear calibration can give negative weights, under which the share would fall back.
    return y[order], np.maximum.accumulate(cumulative / cumulative[-1]).clip(max=1)


def _woodruff(split: DomainRows, y: Floats, q: Floats) -> Linearised:
    from scipy.special import stdtrit

    def quantiles_at(shares: Floats) -> Floats:
        lowered = zip(ecdfs, shares * (1 - 1e-12), strict=True)  # as sums round
        return np.array([values[cdf.searchsorted(own)] for (values, cdf), own in lowered])

    ecdfs = [_ecdf(y[rows], split.weights[rows]) for rows in split.members]
    quantiles = quantiles_at(np.tile(q, (split.count, 1)))
    shares, largest = np.empty(quantiles.shape), np.zeros(quantiles.shape, bool)
    for domain, (values, cdf) in enumerate(ecdfs):
        shares[domain] = cdf[values.searchsorted(quantiles[domain], side="right") - 1]
        if not split.sample.certain[split.members[domain]].all():
            largest[domain] = values.searchsorted(quantiles[domain]) == values.size - 1
    below = np.subtract(y <= split.per_row(quantiles).T, split.per_row(shares).T, order="C")
    below *= split.weights * split.per_row(1 / split.sizes)
    scores, moves = split.scores(below), None
    if (replicates := split.sample.replicates) is None:
        variances = split.variances(below)
    else:
        sizes = split.replicate_sizes
        moves = np.stack([split.replicate_sums(own) for own in y <= split.per_row(quantiles).T], -1)
        moves = moves / np.where(sizes == 0, np.nan, sizes)[..., None] - shares
        variances = replicates.covariance(moves.reshape(len(moves), -1)).diagonal()
    errors = np.sqrt(variances).reshape(shares.shape)
    margin = stdtrit(split.df, 0.975)[:, None] * errors
    lower, upper = np.maximum(shares - margin, 0), np.minimum(shares + margin, 1)
    rise, run = quantiles_at(upper) - quantiles_at(lower), upper - lower
    jacobian = -np.nan_to_num(rise / np.where(run > 0, run, np.inf))[..., None] * np.eye(q.size)
    linear = Linearised(
        quantiles, split.df, split, scores, jacobian, lone=split.lone, largest=largest
    )
    if moves is None:
        return linear
    return linear._replace(changes=moves * jacobian.diagonal(axis1=1, axis2=2))
