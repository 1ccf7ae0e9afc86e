"""Values that are known from outside the survey, and what other estimates gain from them."""

import math
import numbers
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.errors import ScenarioError
from mnarimpute.inference.estimands import Estimand, Quantile
from mnarimpute.inference.results import Estimates
from mnarimpute.inference.scales import Scales
from mnarimpute.inference.terms import Term
from mnarimpute.phrases import level_label, suggestion

SPARE_DF = 2  # times the number of known values, for a regression on them to be stable


class KnownValue(NamedTuple):
    term: Term
    value: float
    error: float  # its standard error


def stated_values(given: Any, key: tuple[str, ...] = ()) -> Iterator[tuple[str, float, float]]:
    """Each value with its key and its standard error. Crossed levels are joined by colons.

    >>> list(stated_values({("N", 1): 5, "S": {2: (6, 0.5)}}))
    [('N:1', 5.0, 0.0), ('S:2', 6.0, 0.5)]
    """
    if isinstance(given, Mapping | pd.Series) and len(given):
        for name, inner in given.items():
            levels = map(level_label, name if isinstance(name, tuple) else (name,))
            yield from stated_values(inner, (*key, *levels))
        return
    pair = list(given) if isinstance(given, tuple | list) else [given, 0]
    finite = all(isinstance(own, numbers.Real) and math.isfinite(own) for own in pair)
    if len(pair) != 2 or not finite or pair[1] < 0:
        raise ScenarioError(
            "A known value is a number, a pair of a number and its standard error, or a dict of "
            f"those by level; got {given!r:.80}."
        )
    yield ":".join(key), float(pair[0]), float(pair[1])


def quantile_share(term: Term) -> float:
    return float(term.subject.rpartition(", ")[2])


def known_values(estimand: Estimand, terms: Sequence[Term], given: Any) -> Iterator[KnownValue]:
    """The stated values with the terms that they are of, by levels or by the terms' labels."""
    several_shares = isinstance(estimand, Quantile) and np.ndim(estimand.q) > 0

    def key(term: Term) -> str:
        levels: list[Hashable] = [level for _, level in (*term.by, *term.levels)]
        levels += [quantile_share(term)] if several_shares else []
        return ":".join(map(level_label, levels))

    by_key = {key(term): term for term in terms}
    for name, value, error in stated_values(given):
        if (term := (by_key | {str(own): own for own in terms}).get(name)) is not None:
            yield KnownValue(term, value, error)
        elif name and "" not in by_key:
            raise ScenarioError(f"{estimand!r} has no term {name!r}. {suggestion(name, by_key)}")
        elif name:
            raise ScenarioError(f"{terms[0]} has one value. Give a number, and not a dict.")
        else:
            raise ScenarioError(
                f"Say which of the terms of {estimand!r} is known, as in "
                f"{{{next(iter(by_key))!r}: {value:g}}}."
            )


def inverse_of(covariance: Floats) -> Floats:
    """A generalised inverse that does not depend on the units. Shares add up, for example."""
    scales = np.sqrt(covariance.diagonal())
    scales = np.outer(*[np.where(scales > 0, scales, np.inf)] * 2)
    return np.asarray(np.linalg.pinv(covariance / scales, 1e-9, hermitian=True) / scales)


def given_known(
    result: Estimates, count: int, known: Sequence[KnownValue], places: Ints, df: float
) -> Estimates:
    """One table's first `count` terms, regressed on the errors of the terms at `places`.

    θ − C (V + Σ)⁻¹ (estimate − known) is the optimal regression estimator. V is the design's
    covariance of the known terms, C theirs with θ, and Σ that of the known values themselves.
    """
    own = result.transformed()
    values, covariance = own.values[0], np.nan_to_num(own.covariance)
    gaps = np.nan_to_num(values[places] - [entry.value for entry in known])
    outside = np.diag([entry.error**2 for entry in known])
    sampling = covariance[np.ix_(places, places)]
    inverse = inverse_of(sampling + outside)
    used = float(np.trace(inverse @ sampling))  # degrees of freedom that the regression takes
    stable = df > SPARE_DF * used
    gains = covariance[:count, places] @ inverse * stable
    same = np.array([[term == entry.term for entry in known] for term in own.terms[:count]])
    alone = 1 - outside.diagonal() / (sampling + outside + 1e-300).diagonal()
    direct = same & ((outside.diagonal() == 0) | (not stable))
    gains = np.where(direct.any(axis=1, keepdims=True), direct * alone, gains)

    across = gains @ covariance[places, :count]
    left = covariance[:count, :count] - across - across.T + gains @ sampling @ gains.T
    if stable:  # the slopes are estimates too
        scaled = (df + gaps @ inverse @ gaps * used / len(known)) / (df - used)
        factors = np.where(same.any(axis=1), 1, math.sqrt(scaled))
        left *= np.outer(factors, factors)
    left += gains @ outside @ gains.T
    settled = left.diagonal() <= 1e-10 * covariance.diagonal()[:count]  # all but rounding
    left[settled] = left[:, settled] = 0
    left[np.isnan(own.covariance[:count, :count])] = np.nan
    adjusted = values[:count] - gains @ gaps
    # What follows from exact values, as the rest of a share does, is the same in every table.
    fixed = settled & gains.any(axis=1)
    adjusted[fixed] = [float(f"{value:.11g}") for value in adjusted[fixed]]
    exact = direct & (outside.diagonal() == 0)
    adjusted = np.where(exact.any(axis=1), exact @ [entry.value for entry in known], adjusted)
    return _back(result, adjusted, left, used * stable, fixed)


def _back(
    result: Estimates, values: Floats, covariance: Floats, used: float, fixed: Any
) -> Estimates:
    """From the scale of pooling. A share that is `fixed` has an interval of no width."""
    count = len(values)
    terms, scales = result.terms[:count], Scales(result.terms[:count])
    variances = covariance.diagonal()
    if scales.any:
        values = scales.back(values)
        variances = variances / scales.slopes(values) ** 2
    basis = None if result.basis is None else result.basis[:count].copy()
    if basis is not None:
        shares = ~np.isnan(basis[:, 0])
        values = np.where(shares, values.clip(0, 1), values)
        basis[shares & fixed, 1:] = np.inf, 0
    df = np.maximum(result.df_complete[:count] * (1 - used / result.df_complete.max()), 1)
    return Estimates(terms, values[None], variances[None], covariance, df, basis)
