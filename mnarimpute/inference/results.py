"""The results of the completed tables, from whatever form they come in, matched by term."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError, SettingError
from mnarimpute.inference.mixed import is_mixed_model, with_variances
from mnarimpute.inference.scales import Scales
from mnarimpute.inference.terms import Term, TermsByLabel, require_few_terms


@dataclass(frozen=True, eq=False)
class Estimates:
    """The analyses of m completed tables, or of one, ready to combine."""

    terms: tuple[Hashable, ...]  # each a `Term`, unless the user's function named it
    values: Floats  # (m, k), NaN where an imputation lacks the term
    variances: Floats  # (m, k)
    covariance: Floats  # (k, k) their mean on the scale of pooling; NaN where it is not known
    df_complete: Floats  # (k,) degrees of freedom had nothing been missing
    basis: Floats | None = None  # (k, 3) the mean `ShareBasis`, if any term is a share

    @classmethod
    def of_one(cls, terms: Sequence[Hashable], values: Floats, covariance: Floats, df: Any) -> Self:
        variances, degrees = covariance.diagonal()[None], np.full(len(terms), df, float)
        if (scales := Scales(terms)).any:
            slopes = scales.slopes(values)
            covariance = covariance * np.outer(slopes, slopes)
        return cls(tuple(terms), values[None], variances, covariance, degrees)

    def transformed(self) -> Self:
        """The values and variances on the scale on which each term is pooled."""
        if not (scales := Scales(self.terms)).any:
            return self
        variances = self.variances * scales.slopes(self.values) ** 2
        return replace(self, values=scales.forward(self.values), variances=variances)

    def only(self, term: Hashable) -> Self:
        j = [self.terms.index(term)]
        parts = self.values[:, j], self.variances[:, j], self.covariance[np.ix_(j, j)]
        basis = None if self.basis is None else self.basis[j]
        return type(self)((term,), *parts, self.df_complete[j], basis)

    @property
    def index(self) -> pd.Index:
        labels = [str(term) if isinstance(term, Term) else term for term in self.terms]
        return pd.Index(labels, name="term", tupleize_cols=False)


def stack(results: Iterable[Estimates], m: int) -> Estimates:
    """Line up m results by the names of their terms, holding one covariance matrix at a time."""
    places: dict[Hashable, int] = {}
    terms: tuple[Hashable, ...] = ()
    rows, total = np.empty((6, m, 0)), np.empty((0, 0))
    for index, result in enumerate(results):
        where: Any = slice(None)
        if result.terms != terms:
            where = [places.setdefault(term, len(places)) for term in result.terms]
            _require_distinct(result.terms)
            require_few_terms(len(places), "The analysis")
            terms, new = tuple(places), len(places) - len(terms)
            rows, total = np.dstack([rows, np.full((6, m, new), np.nan)]), np.pad(total, (0, new))
        rows[:3, index, where] = result.values[0], result.variances[0], result.df_complete
        if result.basis is not None:
            rows[3:, index, where] = result.basis.T
        total[np.ix_(where, where) if isinstance(where, list) else where] += result.covariance
    basis = None if np.isnan(rows[3]).all() else rows[3:].mean(axis=1).T
    return Estimates(terms, rows[0], rows[1], total / m, rows[2].mean(axis=0), basis)


def _require_distinct(terms: Sequence[Hashable]) -> None:
    if len(set(terms)) < len(terms):
        twice = next(term for term in terms if terms.count(term) > 1)
        raise SettingError(f"The term {twice!r} appears twice. Ask for each estimate once.")


def read_result(returned: Any) -> Estimates:
    """Read what the user's function of one completed table returned."""
    if isinstance(returned, pd.DataFrame) and {"estimate", "std_error"} <= set(returned.columns):
        return _read_table(returned)
    if hasattr(returned, "params") and hasattr(returned, "cov_params"):
        return _read_model(returned)
    if isinstance(returned, tuple | list) and len(returned) in (2, 3):
        return read_pair(*returned)
    raise SettingError(
        "The function must return (estimate, variance), a Series of estimates with their variances "
        "or covariance matrix, a fitted statsmodels result, or a table from estimate(); "
        f"got a {type(returned).__name__}."
    )


def _read_table(table: pd.DataFrame) -> Estimates:
    """A table from `estimate` keeps its shares, and the standard errors that it left blank."""
    errors, known = table["std_error"], table.attrs.get("terms")
    if not isinstance(known, TermsByLabel):
        return read_pair(table["estimate"], errors**2, table.get("df", np.inf))
    df = table["df"].fillna(1) if "df" in table else np.inf
    own = read_pair(table["estimate"], errors.fillna(0) ** 2, df)
    basis = np.array([known.bases.get(label, [np.nan] * 3) for label in table.index])
    variances = np.where(errors.isna(), np.nan, own.variances)
    scaled = {label: term for label, term in known.items() if term.scale != "identity"}
    terms = [scaled.get(str(label), label) for label in own.terms]
    own = Estimates.of_one(terms, own.values[0], own.covariance, own.df_complete)
    return replace(own, variances=variances, basis=basis)


def _read_model(fitted: Any) -> Estimates:
    params = fitted.params
    if isinstance(params, pd.DataFrame):  # a multinomial model has a column for each equation
        params = pd.Series(params.to_numpy().ravel("F"), fitted.cov_params().index)
    elif not isinstance(params, pd.Series):
        names = getattr(getattr(fitted, "model", None), "exog_names", None) or ()
        params = pd.Series(np.ravel(params, "F"), names if len(names) == params.size else None)
    df = getattr(fitted, "df_resid_inference", None) or getattr(fitted, "df_resid", np.inf)
    if is_mixed_model(fitted):
        values, covariance = with_variances(fitted)
        return read_pair(pd.Series(values, params.index), covariance, df)
    return read_pair(params, np.asarray(fitted.cov_params()), df)


def read_pair(estimate: Any, variance: Any, df: Any = np.inf) -> Estimates:
    """Read estimates with their variances or covariance matrix, by name where they have names."""
    estimate, variance, df = (
        pd.Series(dict(given)) if isinstance(given, Mapping) else given
        for given in (estimate, variance, df)
    )
    values = _floats(estimate, "estimates")
    if values.ndim > 1 or not values.size:
        raise SettingError(f"An imputation's estimates cannot have the shape {values.shape}.")
    terms: tuple[Hashable, ...] = tuple(range(values.size)) if values.ndim else ("estimate",)
    if isinstance(estimate, pd.Series):
        terms = tuple(estimate.index)
        _require_distinct(terms)
        variance, df = _by_name(variance, terms, "variance"), _by_name(df, terms, "df_complete")
    values, spread, k = values.ravel(), _floats(variance, "variances"), len(terms)
    require_few_terms(k, "The analysis")
    if spread.ndim < 2 and spread.size == k:
        spread = np.where(np.eye(k, dtype=bool), spread, np.nan)
    if spread.shape != (k, k):
        raise SettingError(
            f"{k} estimate(s) need {k} variance(s) or a {k} × {k} covariance matrix in each "
            f"imputation; got the shape {spread.shape}."
        )
    variances = spread.diagonal()
    usable = np.isnan(values) | (np.isfinite(values) & np.isfinite(variances) & (variances >= 0))
    if not usable.all():
        j = int(usable.argmin())
        raise DataError(
            f"The term {terms[j]!r} has the estimate {values[j]:g} and the variance "
            f"{variances[j]:g}. Both must be finite, and a variance cannot be negative."
        )
    degrees = _floats(df, "df_complete")
    if degrees.shape not in ((), (k,)) or not ((degrees > 0) | np.isnan(values)).all():
        raise SettingError(f"df_complete must be above 0, for all terms or for each; got {df}.")
    return Estimates.of_one(terms, values, spread, degrees)


def _by_name(given: Any, terms: tuple[Hashable, ...], what: str) -> Any:
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    for axis in given.axes:
        _require_distinct(list(axis))
        if absent := [term for term in terms if term not in axis]:
            raise SettingError(
                f"The term {absent[0]!r} has an estimate but no {what} of that name."
            )
    names: list[Any] = list(terms)
    return given.loc[names] if isinstance(given, pd.Series) else given.loc[names, names]


def _floats(given: Any, what: str) -> Floats:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError):
        raise SettingError(f"The {what} must be numbers; got {given!r:.80}.") from None
