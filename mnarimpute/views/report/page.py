"""Laying a report out as a page."""

import platform
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.errors import ScenarioError
from mnarimpute.followup import Plan
from mnarimpute.imputation.findings import column_summary, skips, unweighted
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.mcmc import ESS, R_HAT
from mnarimpute.notices import Notice
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.scenarios.kinds import as_list
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import BASELINE, TippingGrid, flags
from mnarimpute.sensitivity.comparing import untouched
from mnarimpute.sensitivity.shared import terms_in
from mnarimpute.views import plots
from mnarimpute.views.binning import SHAPE, WeightedRows
from mnarimpute.views.pages import fill
from mnarimpute.views.plots.canvas import Plot
from mnarimpute.views.report import findings
from mnarimpute.views.report.disclosure import disclosed
from mnarimpute.views.report.findings import Findings, Tipping, by_scenario, estimate_line
from mnarimpute.views.wording import scenario_in_words

FIRST_SCREEN_SCENARIOS, MOST_ITEMS = 12, 9
MOST_TERMS, MOST_COLUMNS, MOST_CENTRES = 200, 300, 4
PLOTTED_ROWS = 10_000  # imputed rows enough for a smooth plot, over all imputations
_FLAGS = {
    "dominates total": "A single imputed value makes up over a tenth of the total of {}.",
    "outside range": "Some nonrespondents lie beyond every respondent in {}, so their values are "
    "extrapolated.",
    "unseen level": "Some nonrespondents have a level of {} at which no one answered.",
}


def render(found: Findings, title: str, plan: Plan | None, screening: Screening | None) -> str:
    fit, rows, terms = found.shared.fit, found.rows, terms_in(found.table)
    under, tried = by_scenario(found.table, found.headline), found.table.index.unique("scenario")
    plotted, shown = _extreme_scenarios(found, under["estimate"]), set(terms)
    scenarios, others = _assumptions(found)
    notes = [disclosed(note, rows.min_rows, shown) for note in (*fit.warnings, *others)]
    idle = untouched(found.table)
    summary = column_summary(
        fit.constraints, fit.arguments["columns"], fit.model.describe, rows.min_rows
    )
    unused, diagnostics = summary["role"] == "passed through", fit.diagnostics()
    drawn = _plots_of_rows(found, plotted)
    if terms:
        drawn["forest"] = _forest(found, under["estimate"])
    if screening:
        drawn["screening"] = plots.screening(screening)
    return fill(
        "report.html",
        title=title,
        fit=fit,
        most_scenarios=FIRST_SCREEN_SCENARIOS,
        most_items=MOST_ITEMS,
        found=found,
        under=under,
        plotted=list(plotted),
        cards=terms
        and list(
            findings.headline_cards(
                found.headline, under, found.tips, idle.get(found.headline, ""), rows.min_rows
            )
        ),
        response=_response(rows),
        estimates={
            t: estimate_line(t, by_scenario(found.table, t), idle.get(t, ""))
            for t in terms[:MOST_TERMS]
        },
        unweighted=unweighted(fit.incomplete, fit.design),
        skips=skips(fit.incomplete, rows.min_rows),
        more_terms=len(terms) - MOST_TERMS,
        scenarios={name: words for name, words in scenarios.items() if name in tried},
        uncertain=any(p.uncertain for s in found.scenarios.values() for p in as_list(s)),
        tips=[
            (findings.tipping_card(tip, rows.min_rows), _tipping_plot(tip)) for tip in found.tips
        ],
        plan=plan and (plan.reason, plots.error_against_cost(plan)),
        components=_component_table(fit, rows),
        notes=[*dict.fromkeys(notes), *_flagged_columns(plotted["MAR"])],
        r_hat=diagnostics["r_hat"].max(),
        ess=diagnostics["ess"].min(),
        limits=(R_HAT, ESS),
        agreed=fit.model.run.unconverged().empty,
        columns=summary[~unused | (unused.cumsum() <= MOST_COLUMNS)],
        more_columns=unused.sum() - MOST_COLUMNS,
        versions={name: version(name) for name in ("mnarimpute", "numpy", "pandas", "numba")}
        | {"Python": platform.python_version()},
        plots=drawn,
    )


def _assumptions(found: Findings) -> tuple[dict[Hashable, str], list[Notice]]:
    """Each scenario in words, with what it really did; and the warnings that are left."""
    words = {name: scenario_in_words(own) for name, own in found.scenarios.items()}
    names = {str(name): name for name in words}
    points = (tip.result for tip in found.tips if not isinstance(tip.result, TippingGrid))
    said = {own for point in points for own in effects_among(point.warnings)}
    for own in dict.fromkeys(effects_among(found.warnings)):
        if (subject := own.facts.get("subject")) in names:
            words[names[subject]] += " " + disclosed(own.facts["notice"], found.rows.min_rows, ())
            said.add(own)
    return words, [own for own in found.warnings if own not in said]


def _extreme_scenarios(found: Findings, estimates: pd.Series) -> dict[Hashable, Imputations]:
    """Imputations under MAR, and under the scenarios with the lowest and highest estimates."""
    enough = PLOTTED_ROWS // max(len(found.rows.incomplete.rows), 1) + 2
    few, imputed = replace(found.shared, m=min(found.shared.m, enough)), {}
    estimates = estimates[estimates.index.isin(list(found.scenarios))]
    ends = [estimates.idxmin(), estimates.idxmax()] if len(estimates) else []
    for name in dict.fromkeys(["MAR", *ends]):
        with suppress(ScenarioError):  # other draws than the table's may fall short of it
            imputed[name] = few.impute(found.scenarios[name])
    return imputed


def _flagged_columns(imputations: Imputations) -> Iterator[str]:
    """The flags on single imputations, told by column so that no row is named."""
    for flag, columns in flags(imputations).groupby("flag")["column"]:
        if text := _FLAGS.get(str(flag)):
            yield text.format(", ".join(map(repr, columns.unique()))) + " flags() lists the rows."


def _plots_of_rows(found: Findings, imputed: dict[Hashable, Imputations]) -> dict[str, Plot]:
    fit, rows, least = found.shared.fit, found.rows, found.rows.min_rows
    read = getattr(found.headline, "columns", ())[:1]
    items = sorted(rows.items, key=lambda name: name not in read)[:MOST_ITEMS]
    drawn = {
        "gaps": plots.gaps(fit, min_rows=least),
        "distributions": plots.distributions(imputed, items, min_rows=least),
    }
    numeric = rows.numeric_columns(*read)
    if len(numeric) > 1 and rows.enough(rows.observed(*numeric[:2]), SHAPE):
        drawn["contours"] = plots.contours(imputed, *numeric[:2], min_rows=least)
        drawn["components"] = plots.components(fit, numeric[:3], min_rows=least)
    # The mean of a few imputed cells could be one row's answer.
    safe = {q for q in fit.model.run.traces if not 0 < rows.gaps(q.columns[0]).sum() < least}
    if slowest := [q for q in fit.diagnostics().sort_values("ess").index[:3] if q in safe]:
        drawn["traces"] = plots.traces(fit, slowest)
    return drawn


def _forest(found: Findings, estimates: pd.Series) -> Plot:
    """The headline term from its lowest estimate up; of many scenarios, those that move it most."""
    distance = (estimates - estimates["MAR"]).abs().drop("MAR")
    shown = [*distance.nlargest(FIRST_SCREEN_SCENARIOS).index, "MAR"]
    order = [*estimates[estimates.index.isin(shown)].sort_values(kind="stable").index, BASELINE]
    rows = [(name, found.headline) for name in order]
    return plots.forest(found.table.loc[[row for row in rows if row in found.table.index]])


def _tipping_plot(tip: Tipping) -> Plot:
    names = findings.parameter_names(tip)
    if isinstance(tip.result, TippingGrid):
        return plots.tipping_map(tip.result, *names)
    return plots.tipping_curve(tip.result, *names)


def _response(rows: WeightedRows) -> dict[str, Any]:
    """Counts of rows, and their weighted shares, for the units and for each item."""

    def tally(answered: Flags, gaps: Flags) -> tuple[int, int, float, float]:
        asked = answered | gaps
        by_weight = rows.weights @ answered / (rows.weights @ asked or np.nan)
        return answered.sum(), gaps.sum(), answered.sum() / max(asked.sum(), 1), float(by_weight)

    items = {n: tally(~np.isnan(rows.numbers(n)), rows.gaps(n)) for n in rows.codebook.items}
    return {"units": tally(rows.incomplete.answered, ~rows.incomplete.answered), "items": items}


def _component_table(fit: Fit, rows: WeightedRows) -> dict[str, Any]:
    # The columns are weight, norm and each item's centre, whatever the items are called.
    table = fit.components()
    places = [j for j, name in enumerate(fit.items) if rows.is_numeric(name)][:MOST_CENTRES]
    cells = table.iloc[:, [0, *(2 + j for j in places)]].to_numpy(float)
    lines = [(rank, cells[rank - 1]) for rank in rows.common_ranks(cells[:, 0])]
    return {"names": [fit.items[j] for j in places], "lines": lines, "count": len(table)}
