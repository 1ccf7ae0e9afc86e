"""What the data say of the risk from nonresponse, without any scenario."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import column_names
from mnarimpute.errors import DataError, ScenarioError, SettingError, require_columns, require_type
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Mean, Proportion
from mnarimpute.inference.analysis import estimands_in, prepare
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Term
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.scenarios.covariates import known_columns, moments, probit
from mnarimpute.scenarios.margins import read_cells
from mnarimpute.scenarios.proxy import STRONG, ItemProxy, has_proxy
from mnarimpute.sensitivity.baseline import sample_of


def _as_known(fit: Fit) -> Imputations:
    """The table with the gaps that rules settle, and the others blank: no indicator reads them.

    They are imputed only if the weights depend on them, or if a column has no value to show.
    """
    require_type(fit, Fit, "Give the result of mnarimpute.fit")
    table, design = fit.incomplete, fit.design
    calibrated = design.calibration_columns(fit.data.columns) if design else []
    if any(name in calibrated or not fit.data[name].count() for name in table.spans):
        return fit.impute(m=2, rng=fit.seed)
    cells = fit.constraints.given.T[table.gaps.T][None]
    made: Any = cells, cells, np.zeros(cells.size, bool), [], fit.model.encoding.distance
    return Imputations(table, design, [], fit.seed, *made)


def proxies(
    fit: Fit, sample: ResolvedDesign, items: Iterable[Hashable]
) -> Iterator[tuple[Hashable, ItemProxy]]:
    """Those of the items that have gaps, enough answers, and numbers or two levels."""
    for name in items:
        if name in fit.incomplete.spans and has_proxy(name, fit.codebook):
            with suppress(ScenarioError):
                yield name, ItemProxy(fit.constraints, name, sample)


def strong_proxies(fit: Fit, sample: ResolvedDesign, items: Iterable[Hashable]) -> list[Hashable]:
    return [name for name, own in proxies(fit, sample, items) if own.pattern.r >= STRONG]


def proxy_index(fit: Fit, items: Hashable | Iterable[Hashable] | None = None) -> pd.DataFrame:
    """The bias of the respondents' mean in SDs, at φ = 0, 0.5 and 1 (Little et al. 2020).

    A row for each number or yes/no item with gaps: `r`, its correlation with its proxy; the three
    indices; and whether the proxy is `strong` enough to trust.
    """
    sample, phis = sample_of(_as_known(fit)), (0, 0.5, 1)
    rows = {
        name: (own.pattern.r, *map(own.index, phis), own.pattern.r >= STRONG)
        for name, own in proxies(fit, sample, column_names(items, fit.data, "items") or fit.items)
    }
    index = pd.Index(list(rows), name="item", tupleize_cols=False)
    return pd.DataFrame(list(rows.values()), index, ["r", *(f"phi={p}" for p in phis), "strong"])


def r_indicator(fit: Fit, item: Hashable | None = None) -> pd.Series:
    """How alike the chances of response are across the covariates: 1 − 2 SD (Schouten et al. 2009).

    It is of unit response, or of the response to one `item`. Beside it are the `response_rate`,
    and the `greatest_bias`, in SDs, that such chances can give a respondents' mean.
    """
    return r_indicator_of(_as_known(fit), item)


def r_indicator_of(under_mar: Imputations, item: Hashable | None) -> pd.Series:
    from scipy.special import ndtr

    table, weights = under_mar.incomplete, sample_of(under_mar).weights
    answered, missing = table.answered, ~table.answered
    if item is not None:
        require_columns([item], table.codebook.items, "the items")
        answered, missing = ~np.isnan(table.column(item)), under_mar.gaps(item)
    asked = (answered | missing) & (weights > 0)
    if not (missing & asked).any():
        raise DataError("Every row answered, so there is no R-indicator. Name an item with gaps.")
    x, weights = known_columns(table, missing, table.codebook.items)[asked], weights[asked]
    slopes = probit(x, answered[asked].astype(float), weights)
    scores = x @ slopes.values
    variance = moments(ndtr(scores), weights)[1]
    # Estimated chances vary even where the true ones do not.
    gradients = (x * np.exp(-(scores**2) / 2)[:, None]) @ slopes.root / np.sqrt(2 * np.pi)
    sd = np.sqrt(max(variance - sum(moments(own, weights)[1] for own in gradients.T), 0))
    rate = np.average(answered[asked], weights=weights)
    return pd.Series({"r_indicator": 1 - 2 * sd, "response_rate": rate, "greatest_bias": sd / rate})


def worst_case(fit: Fit, estimand: Analysis) -> pd.DataFrame:
    """The `lowest` and `highest` that shares and means can be, whatever the gaps hold (Manski).

    They are of this sample, without sampling error. A column without a bound gives an infinite end.
    """
    known, asked = _as_known(fit), estimands_in(estimand)
    if not asked or not all(isinstance(own, Mean | Proportion) for own in asked):
        raise SettingError(f"worst_case takes Mean and Proportion; got {estimand!r:.80}.")
    estimators = prepare(known, asked, sample_of(known))
    return bounds_of(fit, known, [term for own in estimators for term in own.terms()])


def bounds_of(fit: Fit, under_mar: Imputations, terms: list[Term]) -> pd.DataFrame:
    """A row that may be in the domain, and has a gap in what the term reads, goes to each end."""
    table, weights, rows = fit.incomplete, sample_of(under_mar).weights, []
    frame = under_mar.table(0, list(dict.fromkeys(name for t in terms for name in t.reads)))
    read = ColumnReader(under_mar)

    def drawn(names: Iterable[Hashable]) -> np.ndarray:
        found = np.zeros(len(frame), bool)
        for name in set(read.sources(names)).intersection(table.spans):
            found[table.rows] |= fit.constraints.free[:, table.names.index(name)]
        return found

    for term, cells in zip(terms, read_cells(terms, frame), strict=True):
        possible = np.ones(len(frame), bool)
        for name, level in term.domain:
            possible &= drawn([name]) | read.has(name, level, 0)
        for name in term.columns:
            possible &= drawn([name]) | ~read.blank(name, 0)
        open_ = possible & drawn(term.reads)
        known, unknown = weights * (cells.inside & ~open_), weights @ open_
        ends = (unknown * end if unknown else 0 for end in limits_of(fit, read, term))
        size = known.sum() + unknown or np.nan
        rows.append([(known @ cells.y + end) / size for end in ends])
    index = pd.Index(list(map(str, terms)), name="term")
    return pd.DataFrame(rows, index, ["lowest", "highest"], float)


def limits_of(fit: Fit, read: ColumnReader, term: Term) -> tuple[float, float]:
    """The least and the greatest that one row can have."""
    name = term.columns[0]
    if term.statistic == "proportion" or read.is_boolean(name) or read.is_indicator(name):
        return 0, 1
    if (variable := fit.codebook.variables.get(name)) is None or variable.labels is not None:
        return -np.inf, np.inf
    return variable.support.lower, variable.support.upper
