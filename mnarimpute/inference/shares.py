"""Intervals for shares, which stay within 0 and 1: those of Korn and Graubard (1998)."""

from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.inference.domains import DomainRows


class ShareBasis(NamedTuple):
    """What each share rests on. A term that is not a share has NaN."""

    rows: Floats
    nominal_size: Floats  # stands in for the effective size where the variance is zero
    imputed: Floats  # the part of the weight that is in rows with an imputed cell


def share_basis(split: DomainRows, weights: Floats, imputed: Flags) -> Floats:
    """A `ShareBasis` for each domain, as (domains, 3).

    The nominal size is Kish's (Σw)²/Σw² of the rows that answered. Rows that were sure to be
    sampled leave doubt only through nonresponse, so a complete census has an infinite size.
    """
    answered = weights * ~imputed
    with np.errstate(divide="ignore", invalid="ignore"):
        response = split.sum(answered) / split.sum(weights)
        doubt = 1 - (split.sample.fraction == 1) * split.per_row(response)
        size = split.sum(answered) ** 2 / split.sum(answered**2 * doubt)
    return np.column_stack(
        [split.sum((weights != 0).astype(float)), np.fmax(size, 1), 1 - response]
    )


def has_no_variance(share: Floats, variance: Floats, basis: ShareBasis) -> Flags:
    """Whether all that is left of a share's variance is rounding, as at 0 and 1."""
    return (variance * basis.rows <= 1e-12 * share * (1 - share)) | (share <= 0) | (share >= 1)


def effective_size(
    share: Floats, variance: Floats, df: Floats, basis: ShareBasis, level: float
) -> Floats:
    """p(1 − p)/variance, times (t_{n−1}/t_df)² for the degrees of freedom of that variance."""
    from scipy.special import stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        size = share * (1 - share) / variance
    size = np.where(has_no_variance(share, variance, basis), basis.nominal_size, size)
    tail = (1 + level) / 2
    return np.asarray(
        size * (stdtrit(np.maximum(basis.rows - 1, 1), tail) / stdtrit(df, tail)) ** 2
    )


def clopper_pearson(share: Floats, size: Floats, level: float) -> tuple[Floats, Floats]:
    """The exact binomial interval for `share` × `size` cases, neither of which need be whole.

    >>> np.round(clopper_pearson(np.array(0.0), np.array(50.0), 0.95), 3).tolist()
    [0.0, 0.071]
    """
    from scipy.special import betaincinv

    exact, tail = np.isinf(size), (1 - level) / 2
    cases, others = (np.where(exact, 1, size) * part for part in (share, 1 - share))
    lower = np.where(exact | (share <= 0), share, betaincinv(cases, others + 1, tail))
    upper = np.where(exact | (share >= 1), share, betaincinv(cases + 1, others, 1 - tail))
    return lower, upper
