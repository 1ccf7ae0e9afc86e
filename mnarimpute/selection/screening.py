"""Screening covariates by distance correlation with a created response (Shao & Wang 2024)."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mnarimpute.arguments import Names, column_names
from mnarimpute.arrays import Flags, Floats
from mnarimpute.display import MOST_ROWS, Shown
from mnarimpute.errors import DataError, SettingError, require_choice, require_count
from mnarimpute.notices import notice, warn
from mnarimpute.selection.columns import read_column, read_columns, require_table
from mnarimpute.selection.distance import Association, Response, associate
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.codebook.signs import dates_give_response_away, gives_response_away
from mnarimpute.table.dates import as_days

FALSE_DISCOVERY_RATE = 0.1
_ROLE_LEVEL = 0.01  # a column bears on both if both its tests are this clear
# The skewness that the longest tail counts for. Bias correction discounts lone extremes, so their
# ordinary skewness would cost far more power than the level needs.
_LONG_TAIL = 3.0
_SUSPECT = 6.0  # a response flag's statistic is well above this; 1% of chance ones are
_LEAST_ROWS = 4  # for the bias-corrected statistic


@dataclass(frozen=True, eq=False, repr=False)
class Screening(Shown):
    """The covariates worth keeping, and the evidence.

    Attributes:
        selected: Their names, strongest first.
        ranking: A row for every column screened, strongest first. `dcor` is its distance
            correlation with the created response. `p_created`, `p_answer` and `p_nonresponse` are
            the three tests, and `p_adjusted` allows for those and for the number of columns.
            `bears_on` is "answer", "nonresponse", "both" or "neither". `response` is the response
            it goes with most, `rows` counts its filled cells, and `note` says why it was not used.
    """

    selected: list[Hashable]
    ranking: pd.DataFrame

    @property
    def headline(self) -> str:
        return f"Screening: {len(self.selected)} of {len(self.ranking)} columns, {self.selected}"

    def _brief(self) -> pd.DataFrame:
        return self.ranking.head(MOST_ROWS)


def screen(
    data: pd.DataFrame,
    y: Names,
    *,
    covariates: Names = None,
    response: str = "rank",
    rule: str = "tests",
    d_max: int | None = None,
    threads: int | None = None,
) -> Screening:
    """Find the covariates that bear on an answer or on whether it is given.

    Args:
        data: The table, blank where `y` was not answered.
        y: The response, or a list of them; a covariate is kept if it bears on any.
        covariates: The columns to screen; by default all the others.
        response: The created response, with δ = 1 for respondents and 0 for the rest: "rank" for
            δ·rank(Y), or as published "identity" for δ·Y and "exp" for δ·exp(Y).
        rule: "tests" tests each covariate against the created response, δ, and the respondents'
            answers, at a false discovery rate of 0.1. "ratio", as published, cuts the ranking
            where it falls most steeply.
        d_max: The most that the ratio rule keeps for a response; by default ⌈ln n⌉.
        threads: By default one for each processor. The result does not depend on it.

    >>> rng = np.random.default_rng(1)
    >>> table = pd.DataFrame(rng.normal(size=(300, 4)), columns=["a", "b", "c", "d"])
    >>> table["y"] = (table.a**2).mask(rng.logistic(size=300) < table.b - 1)
    >>> screen(table, "y").ranking.bears_on[:2].to_dict()
    {'a': 'answer', 'b': 'nonresponse'}
    """
    require_choice("response", response, ["rank", "identity", "exp"])
    require_choice("rule", rule, ["tests", "ratio"])
    if d_max is not None:
        require_count("d_max", d_max, 1, 10**9)
        if rule != "ratio":
            raise SettingError("d_max goes with rule='ratio'; the tests set their own number.")
    items, table = _split_table(data, y, covariates)
    responses = [created_response(data[item], response) for item in items]
    values, nominal, notes = read_columns(table, named=covariates is not None)
    found = associate(values, nominal, responses, threads)
    if covariates is None:
        _set_aside_flags(found, notes, table, data[items])

    p = p_values(found, responses)
    if rule == "tests":
        strength = np.fmax(found.created, np.fmax(found.answer, found.nonresponse))
        keep = p["p_adjusted"] <= FALSE_DISCOVERY_RATE
    else:
        # Chance correlations grow as 1/rows; this keeps a mostly blank column from the top.
        strength = found.squared * found.rows / len(data)
        most = d_max or math.ceil(math.log(len(data)))
        keep = np.logical_or.reduce([ratio_rule(each, len(data), most) for each in strength])

    strength = np.where(np.isnan(strength), -np.inf, strength)
    nearest = strength.argmax(axis=0)
    squared = found.squared[nearest, np.arange(nearest.size)]
    squared[np.isnan(squared) & np.isin(notes, ("", "constant"))] = 0.0  # by definition
    answer, nonresponse = np.nan_to_num([p["p_answer"], p["p_nonresponse"]], nan=2.0)
    roles = [~keep, np.maximum(answer, nonresponse) <= _ROLE_LEVEL, answer <= nonresponse]
    ranking = pd.DataFrame(
        {
            "selected": keep,
            "bears_on": np.select(roles, ["neither", "both", "answer"], "nonresponse"),
            "dcor": np.sqrt(squared.clip(0, 1)),
            **p,
            "response": [items[j] for j in nearest],
            "rows": found.rows[0].astype(int),
            "note": notes,
        },
        index=table.columns.to_flat_index().rename("column"),
    ).take(np.lexsort((-strength.max(axis=0), ~keep)))
    return Screening(ranking.index[: keep.sum()].tolist(), ranking)


def distance_correlation(x: ArrayLike, y: ArrayLike, *, threads: int | None = None) -> Floats:
    """The distance correlation of `y`, shape (n,), with each column of `x`, shape (n, p).

    >>> distance_correlation([[1, 5], [2, 5], [4, 5]], [10, 20, 40]).round(9).tolist()
    [1.0, 0.0]
    """
    try:
        columns, values = np.atleast_2d(np.asarray(x, float).T), np.asarray(y, float)
    except (TypeError, ValueError):
        raise DataError("x and y must be numbers. For categories, use screen().") from None
    if columns.ndim != 2 or columns.shape[1:] != values.shape or not columns.size:
        raise DataError(f"x must be (n, p) and y (n,); got {np.shape(x)} and {values.shape}.")
    if not (np.isfinite(columns).all() and np.isfinite(values).all()):
        raise DataError("x and y must be finite. For a table with blanks, use screen().")
    responses = [_transformed(values, 0.0, False, "identity")]
    found = associate(columns, np.zeros(len(columns), dtype=bool), responses, threads)
    return np.asarray(np.sqrt(np.nan_to_num(found.squared[0]).clip(0, 1)))


def created_response(column: pd.Series, response: str) -> Response:
    """δ·rank(Y), δ·Y or δ·exp(Y). Among categories, no answer is one category more."""
    values, origin, kind, nominal = read_column(column)
    if kind == "empty":
        raise DataError(f"Column {column.name!r} has no observed values, so it cannot be screened.")
    if response == "identity" and not nominal and column.hasnans and (values == -origin).any():
        warn(notice("zero answers", column=column.name))
    return _transformed(values, origin, nominal, response)


def _transformed(values: Floats, origin: float, nominal: bool, response: str) -> Response:
    given = ~np.isnan(values)
    codes = np.full(values.size, -1)
    levels, codes[given], counts = np.unique(values[given], return_inverse=True, return_counts=True)
    if nominal:
        return Response(codes, levels, np.ones(levels.size), True)
    if response == "rank":
        levels, origin = counts.cumsum() - (counts - 1) / 2, 0.0
    elif response == "exp":  # correlation ignores scale, so dividing by the largest is free
        levels, origin = np.exp(levels - levels[-1]), 0.0
    to_blank = np.abs(levels + origin)
    scale = to_blank.max() or 1.0
    return Response(codes, (levels - levels[levels.size // 2]) / scale, to_blank / scale, False)


def _split_table(
    data: pd.DataFrame, y: Names, covariates: Names
) -> tuple[list[Hashable], pd.DataFrame]:
    """The responses' names, and the columns to screen."""
    require_table(data)
    items = column_names(y, data.columns, "y")
    if covariates is None:
        table = data.drop(columns=items)
    else:
        table = data[column_names(covariates, data.columns, "covariates")]
    if both := [item for item in items if item in table.columns]:
        raise SettingError(f"Column {both[0]!r} is both a response and a covariate. Choose one.")
    if not items or table.columns.empty:
        raise DataError("Screening needs a response and at least one other column.")
    if len(data) < _LEAST_ROWS:
        raise DataError(f"Screening needs at least {_LEAST_ROWS} rows; the table has {len(data)}.")
    return items, table


def _set_aside_flags(
    found: Association, notes: list[str], table: pd.DataFrame, answers: pd.DataFrame
) -> None:
    """Blank the statistics of columns that record the outcome of fieldwork, such as its mode."""
    for statistics, (item, answer) in zip(found.nonresponse, answers.items(), strict=True):
        for j in np.flatnonzero(statistics > _SUSPECT).tolist():
            column, blank = table.iloc[:, j], answer.isna().to_numpy()
            days = as_days(column) if infer_kind(column) == "date" else None
            closing = days is not None and dates_give_response_away(days, blank)
            if closing or gives_response_away(column, blank):
                for statistic in (found.squared, found.created, found.answer, found.nonresponse):
                    statistic[:, j] = np.nan
                notes[j] = "gives response away"
                warn(notice("response flag", column=table.columns[j], item=item))


def p_values(found: Association, responses: list[Response]) -> dict[str, Floats]:
    """Test each column against the created response, the answer and the response indicator.

    Each p allows for the number of responses, and is NaN where there is no test. `p_adjusted` is
    the smallest of the three, adjusted by Benjamini and Hochberg's procedure.
    """
    from scipy.stats import false_discovery_control

    # For each response, the rows with its commonest answer, with any answer, and with none.
    counts = [np.bincount(each.codes + 1) for each in responses]
    mode, given, blank = np.array([[c[1:].max(), c[1:].sum(), c[0]] for c in counts]).T[..., None]
    n = given + blank
    skew = np.maximum(_skewness(found.tied), _LONG_TAIL * found.median_skew**2)
    skew /= np.sqrt(np.maximum(found.rows, 1))
    created = _p_value(found.created, skew * _skewness(np.maximum(mode, blank) / n))
    answer = _p_value(found.answer, skew * _skewness(mode / given) * np.sqrt(n / given))
    nonresponse = _p_value(found.nonresponse, skew * _skewness(np.maximum(given, blank) / n))

    # With no blanks the created response is the answer, and with one answer it is the indicator.
    repeats = np.isnan(answer) != np.isnan(nonresponse)
    adjusted = _bonferroni(np.vstack([np.where(repeats, np.nan, created), answer, nonresponse]))
    tested = ~np.isnan(adjusted)
    if tested.any():
        adjusted[tested] = false_discovery_control(adjusted[tested])
    tests = {"p_created": created, "p_answer": answer, "p_nonresponse": nonresponse}
    return {name: _bonferroni(p) for name, p in tests.items()} | {"p_adjusted": adjusted}


def _skewness(tied: Floats) -> Floats:
    """The skewness of a yes/no variable whose commoner value has this share; 0 below a half."""
    share = tied.clip(0.5, 1 - 1e-12)
    return np.asarray((2 * share - 1) / np.sqrt(share * (1 - share)))


def _p_value(statistic: Floats, skew: Floats) -> Floats:
    """P(Z² > statistic + 1), for a standardised gamma variable Z with this skewness.

    With no skew that is the χ²₁ test. A rare trait that meets a rare outcome has a longer tail,
    which χ²₁ would take for a discovery. The cube root is Wilson and Hilferty's, to normality.
    """
    from scipy.special import ndtr

    def normal_score(z: Floats) -> Floats:
        root = np.cbrt(1 + skew * z / 2)
        return np.asarray(3 * z / (root**2 + root + 1) + skew / 6)

    z = np.sqrt(np.maximum(statistic + 1, 0))
    return np.asarray(ndtr(-normal_score(z)) + ndtr(normal_score(-z)))


def _bonferroni(p: Floats) -> Floats:
    """The smallest p along the first axis, times the number of tests there."""
    return np.asarray(np.minimum(np.fmin.reduce(p) * np.isfinite(p).sum(axis=0), 1))


def ratio_rule(squared: Floats, rows: int, d_max: int) -> Flags:
    """Keep the top k ≤ d_max that maximises (ω_k + ω_k+1 + ω_k+2) / (ω_k+1 + ω_k+2 + ω_k+3).

    >>> ratio_rule(np.array([0.01, 0.3, 0.012, 0.2, 0.009, 0.011]), 300, 3).tolist()
    [False, True, False, True, False, False]
    """
    usable = np.flatnonzero(squared > 0)
    order = usable[np.argsort(-squared[usable], kind="stable")]
    keep = np.zeros(squared.size, dtype=bool)
    if order.size:
        # The rule looks three places ahead. Past the last column stand unrelated ones.
        chance = min(3 / rows, squared[order[-1]])
        threes = np.convolve(np.append(squared[order], [chance] * 3), np.ones(3), "valid")
        keep[order[: 1 + (threes[:-1] / threes[1:])[:d_max].argmax()]] = True
    return keep
