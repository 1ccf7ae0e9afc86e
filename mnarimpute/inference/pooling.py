"""The combining rules: Rubin's with Barnard–Rubin, Reiter's of 2003, and the nested rule."""

import numbers
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError, SettingError, require_choice, require_count
from mnarimpute.inference.results import Estimates, read_pair, stack
from mnarimpute.inference.scales import Scales
from mnarimpute.inference.shares import ShareBasis, clopper_pearson, effective_size, has_no_variance
from mnarimpute.inference.terms import Term, TermsByLabel
from mnarimpute.notices import notice, warn

_COLUMNS = pd.Index(["estimate", "std_error", "df", "lower", "upper", "p_value", "fmi", "mc_error"])


class VarianceComponent(NamedTuple):
    """One source of variation between imputations, which adds `factor` × its covariance."""

    deviations: Floats  # (draws, k)
    df: int
    factor: float

    def variance(self) -> Floats:
        return np.asarray(np.square(self.deviations).sum(axis=0) / self.df)

    def covariance(self) -> Floats:
        return self.deviations.T @ self.deviations / self.df


def variance_components(values: Floats, rule: str, nests: int | None) -> list[VarianceComponent]:
    """What a rule adds to the mean variance: between imputations, or between and within nests."""
    require_choice("rule", rule, ["rubin", "reiter", "nested"])
    m = len(values)
    if m < 2:
        raise SettingError(
            f"Pooling needs at least 2 imputations to see how they differ; got {m}. "
            "Impute with a larger m, or use estimate() for one complete table."
        )
    values = values - values[0]  # equal estimates then have a variance of exactly 0
    if rule != "nested":
        if nests is not None:
            raise SettingError(f"nests goes with rule='nested', not with rule={rule!r}.")
        return [VarianceComponent(values - values.mean(axis=0), m - 1, (rule == "rubin") + 1 / m)]
    require_count("nests, the number of mechanisms drawn,", nests, 2, m)
    assert nests is not None
    if m % nests:
        raise SettingError(f"{m} imputations do not make {nests} nests of equal size.")
    nested = values.reshape(nests, m // nests, -1)
    means = nested.mean(axis=1)
    between = VarianceComponent(means - means.mean(axis=0), nests - 1, 1 + 1 / nests)
    within = VarianceComponent((nested - means[:, None]).reshape(m, -1), m - nests, 1 - nests / m)
    return [between, within] if m > nests else [between]


def require_level(level: float) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise SettingError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")


def barnard_rubin(df_large: Floats, observed_share: Floats, df_complete: Floats) -> Floats:
    """Hold the large-sample degrees of freedom below those of the complete data.

    With no sampling variance, as in a census, the complete data's degrees of freedom play no
    part. Close to that the formula tends to 0 and the interval to infinity, so it stops at 1.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        df_observed = observed_share * df_complete * (1 - 2 / (df_complete + 3))
        df = np.maximum(1 / (1 / df_large + 1 / df_observed), 1)
    return np.where(observed_share < 1e-12, df_large, df)


def combine(
    estimates: Estimates, *, rule: str = "rubin", nests: int | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Pool the analyses into one table. Under the nested rule they are ordered nest by nest."""
    estimates = estimates.transformed()
    parts = variance_components(estimates.values, rule, nests)
    report_absent(estimates)
    total = estimates.variances.mean(axis=0) + sum(p.factor * p.variance() for p in parts)
    shares = [part.factor * part.variance() / np.where(total > 0, total, 1) for part in parts]
    missing = np.add.reduce(shares)
    with np.errstate(divide="ignore", over="ignore"):
        df = 1 / np.add.reduce([s**2 / part.df for s, part in zip(shares, parts, strict=True)])
    if rule != "reiter":
        df = barnard_rubin(df, 1 - missing, estimates.df_complete)
    fmi = missing + (1 - missing) * 2 / (df + 3)
    # For an estimand that no imputation changes, the df would pass for missing information.
    fmi[(missing == 0) & np.array([isinstance(term, Term) for term in estimates.terms])] = 0
    mc_error = np.sqrt(parts[0].variance() / len(parts[0].deviations))
    return results_table(estimates, total, df, level, fmi, mc_error)


def results_table(
    estimates: Estimates, total: Floats, df: Floats, level: float, fmi: Any = 0, mc_error: Any = 0
) -> pd.DataFrame:
    """Add the interval and the two-sided test of zero. Only a share's are not Student's.

    The estimates are given on the scale of pooling, and are brought back from it.
    """
    from scipy.special import stdtr, stdtrit

    require_level(level)
    first = estimates.values[0]
    value, error = first + (estimates.values - first).mean(axis=0), np.sqrt(total)
    margin = stdtrit(df, (1 + level) / 2) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(df, -np.abs(np.where(value == 0, 0, value / error)))
    lower, upper, index = value - margin, value + margin, estimates.index
    terms = TermsByLabel({str(term): term for term in estimates.terms if isinstance(term, Term)})
    if estimates.basis is not None:
        basis, share = ShareBasis(*estimates.basis.T), np.clip(value, 0, 1)
        shares = ~np.isnan(basis.rows)
        ends = clopper_pearson(share, effective_size(share, total, df, basis, level), level)
        lower, upper = np.where(shares, ends, (lower, upper))
        # One case refutes a share of zero, so doubt is left only where a table has none.
        p_value = np.where(shares, (estimates.values == 0).mean(axis=0), p_value)
        fmi = np.where(shares & has_no_variance(share, total, basis), basis.imputed, fmi)
        terms.bases = dict(zip(index[shares], estimates.basis[shares].tolist(), strict=True))
    if (scales := Scales(estimates.terms)).any:
        value, lower, upper = map(scales.back, (value, lower, upper))
        error, mc_error = error / scales.slopes(value), mc_error / scales.slopes(value)
    columns = value, error, df, lower, upper, p_value, fmi, mc_error
    table = np.array(np.broadcast_arrays(*columns)).T
    table[np.isnan(total), 1:-1] = table[np.isnan(value)] = np.nan
    pooled = pd.DataFrame(table, index, _COLUMNS.copy())
    pooled.attrs["terms"] = terms
    return pooled


def unpooled_table(estimates: Estimates, level: float = 0.95) -> pd.DataFrame:
    """The results of one table."""
    own = estimates.transformed()
    return results_table(own, own.variances[0], own.df_complete, level)


def report_absent(estimates: Estimates) -> None:
    """Name the terms that some imputation lacks; to pool the rest of them would bias them."""
    m, lacking = len(estimates.values), np.isnan(estimates.values).sum(axis=0)
    if not lacking.any():
        return
    up_to = "up to " if np.ptp(lacking[lacking > 0]) else ""
    where = f" (in {up_to}{lacking.max()} of {m} imputations)" if m > 1 else ""
    absent = notice("no estimate", terms=list(compress(estimates.terms, lacking)), where=where)
    if lacking.all():
        raise DataError(absent)
    warn(notice("left blank", notice=absent))


def pooled_covariance(
    estimates: Estimates, *, rule: str = "rubin", nests: int | None = None
) -> pd.DataFrame:
    """The total covariance matrix of the pooled estimates; NaN where none was supplied."""
    estimates, scales = estimates.transformed(), Scales(estimates.terms)
    parts = variance_components(estimates.values, rule, nests)
    report_absent(estimates)
    total = estimates.covariance + sum(p.factor * p.covariance() for p in parts)
    slopes = scales.slopes(scales.back(estimates.values.mean(axis=0)))
    return pd.DataFrame(total / np.outer(slopes, slopes), estimates.index, estimates.index)


def mechanism_share(estimates: Estimates, nests: int) -> pd.Series:
    """The share of each nested variance that comes from doubt about the mechanism.

    Nest means differ by W/N even under one mechanism, so the share is (1 + 1/M)(B − W/N)/T.
    """
    parts = variance_components(estimates.values, "nested", nests)
    between, within = parts  # so a nest must have 2 imputations or more
    total = estimates.variances.mean(axis=0) + sum(p.factor * p.variance() for p in parts)
    mechanism = between.variance() - within.variance() * nests / len(estimates.values)
    share = between.factor * np.maximum(mechanism, 0) / np.where(total > 0, total, 1)
    return pd.Series(share, estimates.index, name="mechanism_share")


def pool(
    estimates: Any,
    variances: Any,
    *,
    rule: str = "rubin",
    df_complete: Any = np.inf,
    level: float = 0.95,
    nests: int | None = None,
) -> pd.DataFrame:
    """Combine m estimates and their variances.

    `estimates` is (m,) or (m, k), and `variances` is the same or (m, k, k). Series, dicts and the
    columns of DataFrames are matched by name. For `rule="nested"` give `nests`, with the
    imputations ordered nest by nest, or else arrays whose first two axes are (M, N).

    >>> pool([1, 2, 3], [1, 1, 1])[["estimate", "df"]].round(3)  # doctest: +ELLIPSIS
              estimate     df
    term...
    estimate       2.0  6.125
    """
    values, spread = _rows(estimates, "estimates"), _rows(variances, "variances")
    if rule == "nested" and nests is None and not hasattr(values[0], "keys"):
        nests = len(values)
        values, spread = _unnest(values, "estimates"), _unnest(spread, "variances")
    if len(values) != len(spread):
        raise SettingError(
            f"There are estimates for {len(values)} imputations but variances for {len(spread)}."
        )
    if len({np.asarray(row, object).size for row in values if not hasattr(row, "keys")}) > 1:
        raise SettingError(
            "The imputations have different numbers of estimates. Give each as a Series or a dict, "
            "so that the terms can be matched by name."
        )
    results = (read_pair(q, u, df_complete) for q, u in zip(values, spread, strict=True))
    return combine(stack(results, len(values)), rule=rule, nests=nests, level=level)


def _rows(given: Any, what: str) -> list[Any]:
    if isinstance(given, dict):
        given = pd.DataFrame({term: pd.Series(column) for term, column in given.items()})
    if isinstance(given, pd.DataFrame):
        given = [row for _, row in given.iterrows()]
    if not np.iterable(given) or not (rows := list(given)):
        raise SettingError(f"{what} must have an entry for each imputation; got {given!r}.")
    return rows


def _unnest(nests: list[Any], what: str) -> list[Any]:
    if not all(map(np.iterable, nests)) or len({len(nest) for nest in nests}) > 1:
        raise SettingError(
            f"rule='nested' needs {what} with a row of equal length for each nest, "
            "or else nests=, the number of nests."
        )
    return [entry for nest in nests for entry in nest]
