"""One offline HTML file to hand over, with the results that the caller did not bring."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.errors import FileError, ScenarioError, SettingError, require_choice, require_type
from mnarimpute.followup import Plan
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis, Mean, Total
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.inference.terms import Term
from mnarimpute.notices import recording
from mnarimpute.scenarios.kinds import MAR, Scale, as_list
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import Sweep, TippingGrid, TippingPoint, compare, sweep, tipping_point
from mnarimpute.sensitivity.comparing import BASELINE, named
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.sensitivity.reach import OutOfPlayError
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, terms_in
from mnarimpute.sensitivity.sweeping import default_estimands, joined
from mnarimpute.streams import Seed
from mnarimpute.table.files import atomic_file
from mnarimpute.views.binning import MIN_ROWS, WeightedRows
from mnarimpute.views.report.disclosure import rare_terms
from mnarimpute.views.report.findings import Family, Findings, Tipping, by_scenario

SWEPT_ITEMS = 6
Tipped = TippingPoint | TippingGrid


def write_report(
    fit: Fit,
    path: str | Path,
    *,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios] | None = None,
    estimand: Analysis | None = None,
    results: pd.DataFrame | Sweep | Sequence[pd.DataFrame | Sweep] | None = None,
    tipping: Sequence[Tipped | tuple[Tipped, Family]] | None = None,
    plan: Plan | None = None,
    screening: Screening | None = None,
    headline: Hashable | None = None,
    title: str = "Nonresponse report",
    min_rows: int = MIN_ROWS,
    m: int = 20,
    rng: Seed = None,
) -> None:
    """Write the findings, plots, checks and methods to one file that needs no network.

    Args:
        fit: The fitted survey.
        path: Where to write. The name must end in .html.
        scenarios: As for `compare`; MAR is added. By default the ladder of `sweep`.
        estimand: By default each item's mean and, with weights, total, or its proportions.
        results: What `compare` or `sweep` gave, or a list of both, so as not to compute it again.
            Pass the `scenarios`, `m` and `rng` that made it too, for the words and the plots.
        tipping: Results of `tipping_point` and `tipping_grid`. Pair one with its `make_scenario`,
            and the report says what was varied. By default it finds how far nonrespondents must
            differ to take the headline estimate out of its MAR interval.
        plan: A result of `plan_followup` to include.
        screening: A result of `screen` to include.
        headline: The term that the report opens with.
        title: The report's heading.
        min_rows: Nothing drawn or quoted stands for fewer rows. 1 holds nothing back.
        m: As for `Fit.impute`.
        rng: As for `Fit.impute`, but the seed is the fit's by default.
    """
    from mnarimpute.views.report.page import render

    if Path(path).suffix.lower() not in (".html", ".htm"):  # so a slip cannot replace the survey
        raise FileError(f"Cannot write the report to {path}: its name must end in .html.")
    rows = WeightedRows(fit, min_rows)
    shared = SharedDraws.of(fit, m, fit.seed if rng is None else rng)
    stated = {} if scenarios is None else named(scenarios)
    if as_list(stated.get("MAR", [])):
        raise SettingError("The name 'MAR' is kept for missing at random. Choose another.")
    stated = {"MAR": MAR()} | {name: s for name, s in stated.items() if as_list(s)}
    totals = {rule.total for rule in fit.constraints.rules}
    items = sorted(rows.items_with_gaps, key=lambda name: name not in totals)
    usual, tips = default_estimands(fit, fit.items, rows.weighted), _tipping_results(tipping)
    estimand = usual if estimand is None else estimand
    with atomic_file(path) as draft:
        with recording() as notes:
            if results is None and scenarios is None:
                swept = items[:SWEPT_ITEMS] if estimand == usual else None
                with suppress(OutOfPlayError):  # the page then says that no scenario can move it
                    results = sweep(fit, estimand, items=swept, m=m, rng=shared.seed)
            if results is None:
                results = compare(fit, stated, estimand, m=m, rng=shared.seed)
            parts: list[Any] = (
                [*results] if isinstance(results, Sequence) and results else [results]
            )
            table = _estimated_under_mar(joined(parts), shared, estimand)
            for part in parts:
                stated |= part.ladder["scenario"].to_dict() if isinstance(part, Sweep) else {}
                notes += (
                    part.warnings + part.effects
                    if isinstance(part, Sweep)
                    else part.attrs.get("warnings", [])
                )
            require_choice("headline", headline, [None, *terms_in(table)])
            withheld = rare_terms(terms_in(table), fit.data, min_rows)
            table = table[~table.index.isin(withheld, "term")]
            tips = [tip for tip in tips if not rare_terms([tip.result.term], fit.data, min_rows)]
            wished = [tip.result.term for tip in tips] + _usual_terms(fit, items) * (
                estimand == usual
            )
            headline = _headline(table, headline, wished)
            if tipping is None and isinstance(headline, Term):
                tips = _default_tipping(shared, rows, table, headline)
        notes += [note for tip in tips for note in tip.result.warnings]
        findings = Findings(shared, rows, table, stated, headline, len(withheld), tips, notes)
        draft.write_text(render(findings, title, plan, screening), encoding="utf-8")


def _tipping_results(given: Any) -> list[Tipping]:
    paired = isinstance(given, tuple) and len(given) == 2 and callable(given[1])
    entries = [given] if paired else several(given)
    tips = [Tipping(*entry) if isinstance(entry, tuple) else Tipping(entry) for entry in entries]
    for tip in tips:
        require_type(tip.result, Tipped, "tipping takes results of tipping_point and tipping_grid")
    return tips


def _estimated_under_mar(
    table: pd.DataFrame, shared: SharedDraws, estimand: Analysis
) -> pd.DataFrame:
    """The rows of the terms that have an estimate under MAR."""
    known = table.index[table.index.isin(["MAR"], "scenario") & table["estimate"].notna()]
    if known.empty:
        raise SettingError("The results need a scenario named 'MAR', which the report opens with.")
    if not table.attrs["terms"] and estimands_in(estimand):  # as when read back from a file
        with recording():
            table.attrs["terms"] = shared.impute(MAR()).pool(estimand).attrs["terms"]
    return table[table.index.isin(known.unique("term"), "term")]


def _usual_terms(fit: Fit, items: list[Hashable]) -> list[Hashable]:
    """Each item's mean, after its total if it is an amount, such as money and unlike a height."""
    amounts = [n for n in items if isinstance(next(ladder(fit.incomplete, n)).scenario, Scale)]
    terms = (Term.of(kind, str(name), [name]) for name in items for kind in ("total", "mean"))
    return [term for term in terms if term.statistic == "mean" or term.columns[0] in amounts]


def _headline(table: pd.DataFrame, asked: Hashable, wished: list[Hashable]) -> Hashable:
    """The term asked for; or else, of those that some scenario moves, the first wished for."""
    estimates = table.drop(BASELINE, level="scenario", errors="ignore")["estimate"]
    moved = (estimates.groupby(level="term", sort=False).nunique() > 1).to_dict()
    places = {term: place for place, term in enumerate(dict.fromkeys(wished))}
    order = sorted(terms_in(table), key=lambda term: places.get(term, len(places)))
    return max(order, key=lambda term: (term == asked, moved[term]), default=None)


def _default_tipping(
    shared: SharedDraws, rows: WeightedRows, table: pd.DataFrame, term: Term
) -> list[Tipping]:
    """How far a mean's or total's item must move for the estimate to leave its MAR interval."""
    name: Any = term.columns[0]
    movable = name in rows.items_with_gaps and rows.is_numeric(name)
    if term.statistic not in ("mean", "total", "sum") or term.domain or not movable:
        return []
    steps: list[Any] = [rung.scenario for rung in ladder(rows.incomplete, name)]
    low, high = steps[0], steps[-1]

    def family(k: float) -> Any:
        return replace(high, **{high.parameter: k})

    with suppress(ScenarioError, SettingError):  # out of reach, or an interval without end
        point = tipping_point(
            shared.fit,
            family,
            Mean(name) if term.statistic == "mean" else Total(name),
            threshold=by_scenario(table, term)["upper"]["MAR"],
            within=(low.amount, 2 * high.amount - low.amount),
            points=5,
            m=shared.m,
            rng=shared.seed,
        )
        return [Tipping(point, family, asked=False)]
    return []
