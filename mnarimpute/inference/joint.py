"""The pooled Wald test, D1, of several linear constraints at once."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError, SettingError
from mnarimpute.expressions.linear import ONE, Hypothesis
from mnarimpute.inference.pooling import barnard_rubin, variance_components
from mnarimpute.inference.results import Estimates
from mnarimpute.inference.scales import Scales
from mnarimpute.inference.terms import by_label


def joint_test(
    estimates: Estimates, hypothesis: str | Sequence[Hashable], *, nests: int | None = None
) -> pd.Series:
    """Test that all the listed terms are zero, or that constraints such as "x1 = x2" all hold.

    Returns the F `statistic`, its `df1` and `df2`, the `p_value`, and `riv`, the mean relative
    increase in variance due to nonresponse. Give `nests` for nested imputations.
    """
    from scipy.special import fdtrc

    constraints = _on_pooling_scale(_constraints(hypothesis, estimates.terms), estimates.terms)
    estimates = estimates.transformed()
    used = np.flatnonzero(constraints[:, :-1].any(axis=0))
    values, within = _tested_terms(estimates, used.tolist())
    matrix, k = constraints[:, used], len(constraints)
    gaps = values @ matrix.T + constraints[:, -1]
    parts = variance_components(gaps, "rubin" if nests is None else "nested", nests)
    precision = _invert(matrix @ within @ matrix.T, np.abs(matrix) @ np.sqrt(within.diagonal()))

    increases = np.array([p.factor * np.trace(p.covariance() @ precision) / k for p in parts])
    riv, gap = increases.sum(), gaps.mean(axis=0)
    statistic = gap @ precision @ gap / (k * (1 + riv))
    df_complete = estimates.df_complete[used].min()
    with np.errstate(divide="ignore", over="ignore"):
        if nests is None:
            df = _d1_df(k, len(gaps), riv, df_complete)
        else:
            large = k / np.sum((increases / (1 + riv)) ** 2 / [part.df for part in parts])
            df = float(barnard_rubin(large, 1 / (1 + riv), df_complete))
    p_value = fdtrc(k, min(df, 1e12), statistic)  # scipy's F has no infinite df
    result = {"statistic": statistic, "df1": k, "df2": df, "p_value": p_value, "riv": riv}
    return pd.Series(result, dtype=float)


def _d1_df(k: int, m: int, riv: np.float64, df_complete: np.float64) -> float:
    """Reiter's df where it is defined; elsewhere the large-sample df, held down as for t."""
    t = k * (m - 1)
    if t <= 4:
        large = t * (1 + 1 / k) * (1 + 1 / riv) ** 2 / 2
    elif np.isfinite(df_complete) and (df := _reiter_df(t, riv, df_complete)):
        return df
    else:
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
    return float(barnard_rubin(*map(np.asarray, (large, 1 / (1 + riv), df_complete))))


def _reiter_df(t: int, riv: np.float64, df_complete: np.float64) -> float | None:
    """Reiter's small-sample df of 2007, for t = k(m − 1); None if the sample is too small."""
    a = riv * t / (t - 2)
    adjusted = df_complete * (df_complete + 1) / (df_complete + 3)
    c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
    if not c2 > 0:
        return None
    series = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
    series = series + 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
    return float(4 + 1 / (1 / c2 + a**2 * series / (t - 4)))


def _tested_terms(estimates: Estimates, used: list[int]) -> tuple[Floats, Floats]:
    values = estimates.values[:, used]
    within = estimates.covariance[np.ix_(used, used)]
    if np.isnan(values).any():
        term = estimates.terms[used[np.isnan(values).any(axis=0).argmax()]]
        raise DataError(f"Some imputations have no estimate of {term!r}, so it cannot be tested.")
    if (blank := np.isnan(within.diagonal())).any():
        term = estimates.terms[used[blank.argmax()]]
        raise DataError(f"{term!r} has no standard error, so it cannot be tested.")
    if np.isnan(within).any():
        first, second = (estimates.terms[used[j]] for j in np.argwhere(np.isnan(within))[0])
        raise DataError(
            f"The covariance of {first!r} and {second!r} is not known. Estimate them in one model, "
            "or return a covariance matrix instead of variances."
        )
    return values, within


def _invert(covariance: Floats, scale: Floats) -> Floats:
    """Invert in the terms' own standard errors, so that their units do not decide the rank."""
    units = np.outer(scale, scale)
    if not scale.all() or np.linalg.eigvalsh(covariance / units)[0] < 1e-12:
        raise DataError(
            "The constraints cannot be tested together: one follows from the others, has no "
            "sampling variance, or there are more of them than the design's degrees of freedom. "
            "Test fewer."
        )
    return np.asarray(np.linalg.inv(covariance / units) / units)


def _constraints(hypothesis: str | Sequence[Hashable], terms: Sequence[Hashable]) -> Floats:
    """A row (a, c) for each constraint a′θ + c = 0."""
    if not (listed := several(hypothesis)):
        raise SettingError("The hypothesis is empty. Name terms, or a constraint like 'x1 = x2'.")
    labels, rows = by_label(terms), []
    for text in listed:
        for form in Hypothesis(str(text), list(labels)).constraints():
            rows.append(np.zeros(len(terms) + 1))
            for label, factor in form.items():
                rows[-1][-1 if label is ONE else labels[str(label)]] += factor
    return np.array(rows)


def _on_pooling_scale(constraints: Floats, terms: Sequence[Hashable]) -> Floats:
    """Ratios and correlations can be tested against a number, or against one of their own kind."""
    for row in constraints:
        used = np.flatnonzero(row[:-1]).tolist()
        if not (scales := Scales([terms[j] for j in used])).any:
            continue
        if len(used) == 1:
            value = np.array([-row[-1] / row[used[0]]])
            # A ratio cannot be 0, so one that is named alone is tested for no effect.
            row[used], row[-1] = 1, -scales.forward(value)[0] if value else 0
        alike = len(used) == 2 and len(set(scales.names)) == 1 and not (row[used].sum() or row[-1])
        if not (alike or (len(used) == 1 and np.isfinite(row[-1]))):
            raise SettingError(
                f"{terms[used[0]]!r} can be tested only against a value that it can take, or "
                "for equality with a term of its kind. Test anything else as a Contrast."
            )
    return constraints
