"""The prior as the user states it, and as the kernels read it."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import SettingError
from mnarimpute.mixture.matrix import Matrix

# A variance that every row adds, so that ties and exact identities cannot collapse a component.
FLOOR = 3e-5
COVARIATE_FLOOR = 0.1  # that of a covariate with an R² of one half
EXTRA_DFS = np.geomspace(3, 100, 24)  # the values of a learned f − p, equally likely a priori
# Of the hyperprior on a learned h. Many like components would otherwise raise h, and a component of
# a few far rows, such as giants or a new kind in a follow-up, would be pulled in toward μ₀.
H_RATE = 30.0
PROBIT_RATE = 0.5  # for Φ_jj. No data fix a probit's scale, and if it grew the terms would shrink
SLOPE_ROWS = 30  # the shared slopes count in a component as about this many rows per covariate
# Where a cluster's rows are this alike, components that differed in their means would stand in for
# the cluster effects, and a blank row could be drawn from another kind of cluster's. So they share
# one regression, as if each had this many rows on it, and differ only in spread.
ALIKE, TIED_ROWS, TIED_DF = 0.7, 100, 400
LEVEL_ROWS = 0.3  # prior rows a level, on average, in each component's shares
COVARIATE_LEVEL_WEIGHT = 30  # times that for a complete column, whose levels so hardly move labels
EFFECT_RATE = 4.0  # level effects have an SD of the order of 1/(2√rate)
GROUP_RATE = 1.0  # the same for clusters
FEW_LEVELS, ROWS_PER_LEVEL = 12, 30  # the effects of so few levels, of so many rows, are not shrunk
# A follow-up exists to overrule the respondents, so its marker is hardly shrunk: a component of
# follow-up rows alone keeps its weight, and their shift may be several SDs.
FOLLOWUP_COUNTS, FOLLOWUP_RATE = (0.02, 0.1), 0.002


@dataclass(frozen=True, slots=True, kw_only=True)
class Prior:
    """μ_k | Σ_k ~ N(μ₀, Σ_k/h), Σ_k ~ IW(f, Φ) and v_k ~ Beta(1, α), on standardised data.

    In the "learned" `form`, μ₀, h, f and the whole matrix Φ are learned, and the components
    share a regression with smooth terms, products and cluster effects. In the "published" form h
    is given, μ₀ = 0, Φ is diagonal, and the components share only the effects of levels.
    """

    h: float | None = None
    extra_df: float | None = None  # f − p
    phi_shape: float = 0.5
    phi_rate: float = 0.01
    alpha_shape: float = 2.0
    alpha_rate: float = 1.0
    variance: float | None = None  # fixes Σ_k = variance · I

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None and field.name in ("h", "extra_df", "variance"):
                continue
            if not (isinstance(value, int | float) and 0 < value < math.inf):
                raise SettingError(f"The prior's {field.name} must be above 0; got {value!r}.")
        if self.variance is not None and self.h is None:
            raise SettingError("A fixed variance needs h too. Use Prior.fixed_covariance().")

    @property
    def form(self) -> str:
        return "learned" if self.h is None else "published"

    @classmethod
    def published(cls) -> Self:
        """The constants of Paiva & Reiter (2014)."""
        return cls.fixed_covariance(None)

    @classmethod
    def fixed_covariance(cls, variance: float | None = 0.3) -> Self:
        """The published prior with Σ_k = variance · I, which makes many tight clusters."""
        gammas = dict.fromkeys(["phi_shape", "phi_rate", "alpha_shape", "alpha_rate"], 0.25)
        return cls(h=1.0, extra_df=1.0, variance=variance, **gammas)


class Constants(NamedTuple):
    """A prior laid out for one matrix. Coordinate 0 is the constant 1.

    The coordinates fall into blocks. Each block has its own prior moments, the matrix
    [[h, hμ₀′], [hμ₀, Φ + hμ₀μ₀′]], over the coordinates up to its end.
    """

    edges: Ints  # (blocks + 1,) where each block starts
    extra_dfs: Floats  # the values that each block's f − p may take
    floor: Floats  # (coordinates,) variance that every row adds, so that ties cannot collapse Σ_k
    shape: Floats  # (blocks, coordinates) of the hyperprior on the prior moments
    rate: Floats  # (blocks, coordinates, coordinates)
    learned: bool  # the form
    h: float  # of the published form; else where its chain starts
    variance: float  # 0 unless Σ_k is fixed
    alpha_shape: float
    alpha_rate: float
    level_counts: Floats  # (levels,) Dirichlet prior of a component's level shares
    effect_rate: Floats  # (nominal columns,) of the hyperprior on their effects' scale
    group_rate: Floats  # (groupings,) the same for clusters


def lay_out(
    prior: Prior,
    matrix: Matrix,
    ties: Floats | float = 0.0,
    followup: bool = False,
    unshrunk: Flags | bool = False,
) -> Constants:
    """Scale the prior to a matrix. `ties` is the variance that rounding took from each column.

    With `followup`, the last nominal column marks the rows won in a follow-up.
    """
    size, first = matrix.lower.shape[1] + 1, matrix.covariates + 1
    split = prior.form == "learned" and 1 < first < size
    edges = np.array([1, first, size] if split else [1, size])
    blocks = len(edges) - 1
    shape = np.full((blocks, size), prior.phi_shape)
    rate = np.tile(prior.phi_rate * np.eye(size), (blocks, 1, 1))
    rate[:, 0, 0] = H_RATE
    floor = np.full(size, FLOOR)
    floor[1:] += ties
    if prior.form == "learned":  # a covariate's floor only blurs which component a row is given
        floor[1:first] = floor[1:first] / 4 + _covariate_floors(matrix)
        probits = 1 + np.flatnonzero(~np.isfinite(matrix.upper - matrix.lower).any(axis=0))
        rate[-1, probits, probits] = PROBIT_RATE
    if split:
        slopes = _slope_hyperprior(matrix.lower[:, : first - 1])
        shape[1, 1:first], rate[1, 1:first, 1:first] = slopes
    if prior.form == "learned" and _intraclass_correlations(matrix).max(initial=0) > ALIKE:
        shape[-1, :first], rate[-1, :first, :first] = _tied_hyperprior(matrix.lower[:, : first - 1])
    level_counts = _level_counts(matrix)
    effect_rate = np.full(len(matrix.sizes), EFFECT_RATE)
    if prior.form == "learned":
        few = (matrix.sizes <= FEW_LEVELS) & (matrix.sizes * ROWS_PER_LEVEL <= len(matrix.levels))
        effect_rate[few | unshrunk] = 0.0
        complete = (matrix.levels < 0).mean(axis=0) < 0.03
        level_counts *= np.where(complete, COVARIATE_LEVEL_WEIGHT, 1).repeat(matrix.sizes)
    if followup:
        level_counts[-2:], effect_rate[-1] = FOLLOWUP_COUNTS, FOLLOWUP_RATE
    return Constants(
        edges=edges,
        extra_dfs=EXTRA_DFS if prior.extra_df is None else np.array([float(prior.extra_df)]),
        floor=floor,
        shape=shape,
        rate=rate,
        learned=prior.form == "learned",
        h=float(prior.h or 0.1),
        variance=float(prior.variance or 0),
        alpha_shape=float(prior.alpha_shape),
        alpha_rate=float(prior.alpha_rate),
        level_counts=level_counts,
        effect_rate=effect_rate,
        group_rate=np.full(len(matrix.regressors.clusters.levels), GROUP_RATE),
    )


def _covariate_floors(matrix: Matrix) -> Floats:
    """A covariate has a say in the labels only as far as it predicts some response.

    Otherwise the components would be spent on the shape of the covariates.
    """
    sample = matrix.take(slice(None, None, len(matrix.lower) // 5000 + 1))
    x, best = sample.lower[:, : matrix.covariates], np.zeros(matrix.covariates)
    for y, seen in zip(sample.middles.T, ~sample.blank[:, matrix.covariates :].T, strict=True):
        a, b = (own[seen] - own[seen].sum(axis=0) / max(seen.sum(), 1) for own in (x, y))
        best = np.maximum(best, (b @ a) ** 2 / ((b @ b) * (a * a).sum(axis=0) + 1e-9))
    return np.clip(COVARIATE_FLOOR * (1 - best) / (best + 1e-9), 3e-3, 4)


def _slope_hyperprior(covariates: Floats) -> tuple[Floats, Floats]:
    """A Wishart under which the shared slopes count as a few rows per covariate."""
    rows, count = covariates.shape
    moments = covariates.T @ covariates / rows + 0.05 * np.eye(count)
    return (count - np.arange(count)) / 2, np.linalg.inv(2 * SLOPE_ROWS * moments)


def _tied_hyperprior(covariates: Floats) -> tuple[Floats, Floats]:
    """A Wishart that holds h, and the weight of the shared slopes, near `TIED_ROWS`."""
    x = np.column_stack([np.ones(len(covariates)), covariates])
    moments = x.T @ x / len(x) + 0.05 * np.eye(x.shape[1])
    return (TIED_DF - np.arange(x.shape[1])) / 2, np.linalg.inv(2 * TIED_ROWS * moments / TIED_DF)


def _intraclass_correlations(matrix: Matrix) -> Floats:
    """Of each response's exact values, in each grouping with enough pairs of them."""
    clusters, found = matrix.regressors.clusters, []
    exact = (matrix.lower == matrix.upper)[:, matrix.covariates :].T
    for levels, start, waves in zip(clusters.levels, clusters.edges, clusters.waves, strict=False):
        for y, seen in zip(matrix.lower[:, matrix.covariates :].T, exact, strict=True):
            _, codes, sizes = np.unique(
                (levels[seen] - start) // waves, return_inverse=True, return_counts=True
            )
            if (df := len(codes) - len(sizes)) >= ROWS_PER_LEVEL:
                within = y[seen] - (np.bincount(codes, y[seen]) / sizes)[codes]
                found.append(1 - within @ within / df / (y[seen].var() + 1e-12))
    return np.array(found)


def _level_counts(matrix: Matrix) -> Floats:
    """Prior rows, shared out like the observed levels."""
    counts = [
        np.bincount(column[column >= 0], minlength=size) + 1.0
        for column, size in zip(matrix.levels.T, matrix.sizes, strict=True)
    ]
    return np.concatenate([np.empty(0), *(LEVEL_ROWS * len(n) * n / n.sum() for n in counts)])
