"""The design-based variance of the user's function of a table and weights."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataError, SettingError
from mnarimpute.inference.domains import DomainRows
from mnarimpute.inference.results import Estimates, read_pair
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.notices import notice, warn


def takes_weights(function: Callable[..., Any]) -> bool:
    """Whether it needs a second argument."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return False
    positional = (own for own in arguments if own.kind <= own.POSITIONAL_OR_KEYWORD)
    return sum(own.default is own.empty for own in positional) == 2


def replicated_result(
    function: Callable[..., Any],
    table: pd.DataFrame,
    sample: ResolvedDesign,
    rows: Flags | slice = slice(None),
) -> Estimates:
    """Call the function with the weights, and again with each replicate's, on some `rows`."""
    table = table.iloc[rows]

    def call(weights: Floats) -> Any:
        return _numbers(
            function(table.copy(deep=False), pd.Series(weights[rows], table.index, copy=True))
        )

    assert sample.replicates is not None
    estimate = call(sample.weights)
    each = map(call, sample.replicates.weights.T)
    if isinstance(estimate, pd.Series):
        each = (
            own if own.index.equals(estimate.index) else own.reindex(estimate.index) for own in each
        )  # type: ignore[assignment]
    changes = np.array([np.ravel(own - estimate) for own in each])
    lacking = (~np.isfinite(changes)).mean(axis=0) * np.isfinite(np.ravel(estimate))
    covariance, df = sample.replicates.covariance(changes), DomainRows.everyone(sample).df[0]
    result = read_pair(estimate, covariance, df)
    if (lacking > 0.5).any():
        term = result.terms[lacking.argmax()]
        raise DataError(f"Most replicates give no value of {term!r}, so it has no variance.")
    if lacking.any():
        warn(notice("empty replicates", terms=[result.terms[j] for j in np.flatnonzero(lacking)]))
    return result


def _numbers(returned: Any) -> Any:
    given = getattr(returned, "params", returned)
    try:
        if isinstance(given, tuple | None):
            raise TypeError
        if isinstance(given, Mapping | pd.Series):
            return pd.Series(dict(given) if isinstance(given, Mapping) else given, dtype=float)
        return np.asarray(given, float)
    except (TypeError, ValueError):
        raise SettingError(
            "A function of a table and weights returns its estimates alone: a number, an array, a "
            f"dict, a Series or a fitted statsmodels result; got {returned!r:.80}."
        ) from None
