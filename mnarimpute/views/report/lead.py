"""The term that a report opens with, and how far it is from tipping."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.inference.terms import Term
from mnarimpute.scenarios.kinds import Scale
from mnarimpute.sensitivity import BASELINE, tipping_point
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.sensitivity.shared import SharedDraws, terms_in
from mnarimpute.views.binning import WeightedRows
from mnarimpute.views.report.findings import Tipping, by_scenario
from mnarimpute.views.wording import coefficient_name

NEARLY = 0.5  # of the greatest risk, which is enough for the total of other items to lead


def items_by_risk(shared: SharedDraws, rows: WeightedRows) -> list[Hashable]:
    """The items with gaps: any total of other items, and then the most imputed."""
    totals = {rule.total for rule in shared.fit.constraints.rules}
    return sorted(rows.items_with_gaps, key=lambda n: (n not in totals, -rows.imputed_share(n)))


def risks(table: pd.DataFrame) -> pd.Series:
    """How far the scenarios move each term, in standard errors under MAR."""
    mar, others = table.xs("MAR"), table.drop(BASELINE, level="scenario", errors="ignore")
    moves = others["estimate"].sub(mar["estimate"], level="term").abs().groupby("term").max()
    return (moves / mar["std_error"].where(mar["std_error"] > 0)).fillna(0)


def most_at_risk(shared: SharedDraws, table: pd.DataFrame) -> Hashable | None:
    """The term that the scenarios move most, or else the one with most missing information."""
    if not (terms := terms_in(table)):
        return None
    risk, missing = risks(table).to_dict(), table.xs("MAR")["fmi"].fillna(0).to_dict()
    terms = [term for term in terms if not is_intercept(term)] or terms
    lead = max(terms, key=lambda term: (risk[term], missing[term]))
    totals = {rule.total for rule in shared.fit.constraints.rules}
    sums = [t for t in terms if isinstance(t, Term) and t.statistic in ("mean", "total")]
    wholes = [t for t in sums if t.columns[0] in totals and risk[t] > NEARLY * risk[lead]]
    lead = max((t for t in wholes if not t.domain), key=risk.__getitem__, default=lead)
    if not isinstance(lead, Term) or lead not in sums or not risk[lead]:
        return lead
    # A mean and its total move alike. Of money the total matters, and of a height the mean.
    name = lead.columns[0]
    amount = name in shared.fit.items and isinstance(_steps(shared, name)[0], Scale)
    twin = "total" if amount else "mean", lead.columns, lead.domain
    return next((t for t in sums if (t.statistic, t.columns, t.domain) == twin), lead)


def default_tipping(
    shared: SharedDraws, rows: WeightedRows, table: pd.DataFrame, term: Term
) -> list[Tipping]:
    """How far a mean's or total's item must move for the estimate to leave its MAR interval."""
    name: Any = term.columns[0]
    movable = name in rows.items_with_gaps and rows.is_numeric(name)
    if term.statistic not in ("mean", "total", "sum") or not movable:
        return []
    low, *_, high = _steps(shared, name)

    def family(k: float) -> Any:
        return replace(high, **{high.parameter: k})

    with suppress(ScenarioError, SettingError):  # out of reach, or an interval without end
        point = tipping_point(
            shared.fit,
            family,
            term.estimand,
            term=term,
            threshold=by_scenario(table, term)["upper"]["MAR"],
            within=(low.amount, 2 * high.amount - low.amount),
            points=5,
            m=shared.m,
            rng=shared.seed,
        )
        return [Tipping(point, family, asked=False)]
    return []


def _steps(shared: SharedDraws, item: Hashable) -> list[Any]:
    return [rung.scenario for rung in ladder(shared.fit.incomplete, item)]


def is_intercept(term: Hashable) -> bool:
    return (coefficient_name(term) if isinstance(term, Term) else term) == "Intercept"
