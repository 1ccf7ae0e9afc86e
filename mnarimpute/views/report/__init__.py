"""One offline HTML file to hand over, with the results that the caller did not bring."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Floats
from mnarimpute.errors import FileError, SettingError, require_choice, require_type
from mnarimpute.errors import ScenarioError as ScenarioError
from mnarimpute.followup import Plan
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis
from mnarimpute.inference import Mean as Mean
from mnarimpute.inference import Total as Total
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.inference.terms import Term
from mnarimpute.notices import Notice, recording
from mnarimpute.scenarios.findings import facts_of
from mnarimpute.scenarios.kinds import MAR, as_list
from mnarimpute.scenarios.kinds import Scale as Scale
from mnarimpute.scenarios.kinds import describe as describe
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import Sweep, TippingGrid, TippingPoint, compare, sweep
from mnarimpute.sensitivity import tipping_point as tipping_point
from mnarimpute.sensitivity.comparing import BASELINE as BASELINE
from mnarimpute.sensitivity.comparing import named
from mnarimpute.sensitivity.ladder import ladder as ladder
from mnarimpute.sensitivity.reach import OutOfPlayError
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, terms_in
from mnarimpute.sensitivity.sweeping import default_estimands, joined
from mnarimpute.streams import Seed
from mnarimpute.table.files import atomic_file
from mnarimpute.views.assumptions import scenario_in_words as scenario_in_words
from mnarimpute.views.binning import MIN_ROWS, WeightedRows
from mnarimpute.views.disclosure import withheld
from mnarimpute.views.messages import error_in_words
from mnarimpute.views.report.findings import Family, Findings, Tipping
from mnarimpute.views.report.findings import by_scenario as by_scenario
from mnarimpute.views.report.lead import default_tipping, items_by_risk, most_at_risk

SWEPT_ITEMS, MOST_TERMS = 6, 200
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
    source: str | None = None,
    warnings: Sequence[Notice] = (),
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
        headline: The term that the report opens with. By default that of the first tipping point,
            or else the one that the scenarios move by most standard errors.
        title: The report's heading.
        source: The name of the survey's file, if the fit does not know it.
        warnings: Those given while the `results` were computed, to be told with the others.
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
    usual, tips = default_estimands(fit, fit.items, rows.weighted), _tipping_results(tipping)
    estimand = usual if estimand is None else estimand
    with atomic_file(path) as draft:
        with recording() as notes:
            if results is None and scenarios is None:
                swept = items_by_risk(shared, rows)[:SWEPT_ITEMS] if estimand == usual else None
                with suppress(OutOfPlayError):  # the page then says that no scenario can move it
                    results = sweep(fit, estimand, items=swept, m=m, rng=shared.seed)
            if results is None:
                results = compare(fit, stated, estimand, m=m, rng=shared.seed)
            parts: list[Any] = (
                [*results] if isinstance(results, Sequence) and results else [results]
            )
            table = _estimated_under_mar(joined(parts), shared, estimand)
            unreached: dict[Hashable, str] = {}
            for part in parts:
                if isinstance(part, Sweep):
                    stated |= part.ladder["scenario"].to_dict()
                    notes += part.warnings + part.effects
                    for name, why in part.unreached.items():
                        unreached[name] = error_in_words(why, as_list(stated[name]))
                else:
                    notes += [*part.attrs.get("warnings", []), *part.attrs.get("findings", [])]
            require_choice("headline", headline, [None, *terms_in(table)])
            hidden, notes[:] = _controlled(
                _estimates(table, tips, headline), notes, shared, min_rows
            )
            table = table[~table.index.isin(list(hidden), "term")]
            tips = [tip for tip in tips if tip.result.term not in hidden]
            shown = {term: term for term in terms_in(table)}  # a label finds its Term
            wished = [headline, *(tip.result.term for tip in tips)]
            lead = next((shown[t] for t in wished if t in shown), most_at_risk(shared, table))
            if tipping is None and isinstance(lead, Term):
                tips = default_tipping(shared, rows, table, lead)
        notes += [*warnings, *(note for tip in tips for note in tip.result.warnings)]
        chosen = lead in wished
        findings = Findings(
            shared, rows, table, stated, lead, chosen, hidden, unreached, tips, notes
        )
        source = source or (fit.data.attrs.get("input") or {}).get("name")
        draft.write_text(render(findings, title, source, plan, screening), encoding="utf-8")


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
    terms = table.attrs["terms"]
    if not terms and estimands_in(estimand):  # as when read back from a file
        with recording():
            terms = table.attrs["terms"] = shared.impute(MAR()).pool(estimand).attrs["terms"]
    # Results that were brought along do not keep the warnings about their standard errors.
    used = (terms[label].estimand for label in table.index.unique("term") if label in terms)
    for own in {id(own): own for own in used if own}.values():
        shared.impute(MAR()).pool(own)
    return table[table.index.isin(known.unique("term"), "term")]


def _controlled(
    estimates: dict[Hashable, Floats], notes: list[Notice], shared: SharedDraws, min_rows: int
) -> tuple[dict[Hashable, str], list[Notice]]:
    """The terms to withhold, and the notes without the findings that tell of unsafe terms.

    A known value counts as shown, since a reader can take the other figures off it.
    """
    found = [facts for facts in map(facts_of, notes) if facts]
    told = {own["term"]: np.array([own["known"]], float) for own in found}
    known = {own["term"]: told[own["term"]] for own in found if own["known"] is not None}
    most = MOST_TERMS + len(known.keys() - estimates.keys())
    hidden = withheld(known | estimates, shared, min_rows, most)
    unsafe = {*hidden, *(withheld(told, shared, min_rows, len(told)) if told else ())}

    def safe(facts: Mapping[str, Any]) -> bool:
        return not facts or (facts["term"] not in unsafe and facts["sentence"].shown(min_rows))

    hidden = {term: why for term, why in hidden.items() if term in estimates}
    return hidden, [own for own in notes if safe(facts_of(own))]


def _estimates(
    table: pd.DataFrame, tips: list[Tipping], headline: Hashable
) -> dict[Hashable, Floats]:
    """All the values of each term that the page may show, with those asked for first."""
    values: dict[Hashable, list[float]] = {tip.result.term: [] for tip in tips}
    for term in sorted(terms_in(table), key=lambda term: term != headline):
        values.setdefault(term, [])
    for label, estimates in table["estimate"].dropna().groupby("term"):
        values[label] += estimates.tolist()
    for result in (tip.result for tip in tips):
        tried = result.table if isinstance(result, TippingGrid) else result.curve
        values[result.term] += tried["estimate"].dropna().tolist()
    return {term: np.array(own) for term, own in values.items()}
