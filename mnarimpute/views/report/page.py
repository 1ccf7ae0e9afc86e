"""Laying a report out as a page."""

import platform
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.errors import ScenarioError
from mnarimpute.followup import Plan
from mnarimpute.imputation.findings import column_summary, skips, unweighted
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference.terms import Term
from mnarimpute.mcmc import ESS, R_HAT
from mnarimpute.notices import Notice
from mnarimpute.phrases import counted, listing
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.scenarios.kinds import MAR, as_list
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import BASELINE, TippingGrid, flags
from mnarimpute.sensitivity.comparing import untouched
from mnarimpute.sensitivity.reusing import tilted_by_reuse
from mnarimpute.sensitivity.shared import terms_in
from mnarimpute.views import disclosure, plots
from mnarimpute.views.assumptions import scenario_in_words
from mnarimpute.views.binning import SHAPE, WeightedRows
from mnarimpute.views.components import Components
from mnarimpute.views.forest import Forest, forest
from mnarimpute.views.pages import fill
from mnarimpute.views.plots.canvas import NARROW, Plot
from mnarimpute.views.report import checks, findings, response
from mnarimpute.views.report.findings import Findings, Tipping, by_scenario, estimate_line
from mnarimpute.views.report.lead import items_by_risk
from mnarimpute.views.wording import condition_in_words, model_in_words, term_in_words

FIRST_SCREEN_SCENARIOS, MOST_ITEMS, MOST_COLUMNS = 12, 8, 300
PLOTTED_ROWS = 10_000  # imputed rows enough for a smooth plot, over all imputations
_REASONS = {
    disclosure.FEW: "for resting on fewer than {} answers",
    disclosure.DOMINATED: "because one or two units make up nearly all of the sum",
    disclosure.UNIFORM: "because all the answers are the same",
    disclosure.DERIVED: "because a few units' answers would follow from the figures together",
    disclosure.UNKNOWN: "because the report cannot tell which answers are behind them",
}
_FLAGS = {
    "dominates total": "A single imputed value makes up over a tenth of the total of {}.",
    "outside range": "Some nonrespondents lie beyond every respondent in {}, so their values are "
    "extrapolated.",
    "unseen level": "Some nonrespondents have a level of {} at which no one answered.",
}


def render(
    found: Findings, title: str, source: str | None, plan: Plan | None, screening: Screening | None
) -> str:
    fit, rows, terms = found.shared.fit, found.rows, terms_in(found.table)
    under, idle = by_scenario(found.table, found.headline), untouched(found.table)
    plotted, (scenarios, others) = _extreme_scenarios(found, under["estimate"]), _assumptions(found)
    notes = dict.fromkeys(map(found.told, (*fit.warnings, *others)))
    read = [name for name in getattr(found.headline, "reads", ()) if name in rows.items]
    items = list(dict.fromkeys([*read, *items_by_risk(found.shared, rows)]))
    focus, diagnostics = (items or rows.items)[0], fit.diagnostics()
    by_term = {term: by_scenario(found.table, term) for term in terms}
    return fill(
        "report.html",
        title=title,
        source=source,
        today=date.today(),
        fit=fit,
        found=found,
        cards=terms and list(findings.headline_cards(found, idle.get(found.headline, ""))),
        model=model_in_words(found.headline),
        forest=terms and _forest(found, under["estimate"]),
        more_scenarios=len(under) > FIRST_SCREEN_SCENARIOS + 1,
        estimates={t: estimate_line(t, own, idle.get(t, "")) for t, own in by_term.items()},
        at_risk=[t for t, own in by_term.items() if len(findings.outside_interval(own))],
        models=list(filter(None, dict.fromkeys(map(model_in_words, terms)))),
        left_out=list(_left_out(found)),
        scenarios=scenarios,
        uncertain=any(p.uncertain for s in found.scenarios.values() for p in as_list(s)),
        kinds={type(p).__name__ for s in found.scenarios.values() for p in as_list(s)},
        tips=[(findings.tipping_card(t, rows.min_rows), _tipping_plot(t)) for t in found.tips],
        plan=plan and _plan(found, plan),
        focus=focus,
        components=Components(fit, rows).described(focus),
        component_count=len(fit.ranked().weights),
        notes=[*notes, *_flagged_columns(plotted["MAR"])],
        worst_cases=terms and checks.worst_cases(found),
        r_indicator=checks.representativeness(found, focus),
        r_hat=diagnostics["r_hat"].max(),
        ess=diagnostics["ess"].min(),
        limits=(R_HAT, ESS),
        agreed=fit.model.run.unconverged().empty,
        versions={name: version(name) for name in ("mnarimpute", "numpy", "pandas", "numba")}
        | {"Python": platform.python_version()},
        plots=_plots_of_rows(found, plotted, items or rows.items),
        screening=screening and plots.screening(screening, width=NARROW),
        **_response(fit, rows, focus),
        **_reading(fit, rows.min_rows),
    )


def _response(fit: Fit, rows: WeightedRows, focus: Hashable) -> dict[str, Any]:
    answered, given = rows.incomplete.answered, ~np.isnan(rows.numbers(focus))
    return {
        "units": response.tally(rows, answered, ~answered),
        "design_size": response.design_size(fit),
        "by_item": response.by_item(rows),
        "by_stratum": response.by_stratum(fit, rows, given, rows.gaps(focus)),
    }


def _reading(fit: Fit, min_rows: int) -> dict[str, Any]:
    """How the table was read."""
    columns = fit.arguments["columns"]
    summary = column_summary(fit.constraints, columns, fit.model.describe, min_rows)
    summary["notes"] = summary["notes"].str.replace("==", "=").str.replace("`", "")
    unused, weights = summary["role"] == "passed through", unweighted(fit.incomplete, fit.design)
    return {
        "unweighted": weights and re.sub(r"give weights=.*", "the study should say so.", weights),
        "skips": list(map(condition_in_words, skips(fit.incomplete, min_rows))),
        "columns": summary[~unused | (unused.cumsum() <= MOST_COLUMNS)],
        "more_columns": unused.sum() - MOST_COLUMNS,
    }


def _left_out(found: Findings) -> Iterator[str]:
    """Terms are named only if that names no level."""
    for reason in dict.fromkeys(found.withheld.values()):
        terms = [term for term, own in found.withheld.items() if own == reason]
        if reason == disclosure.UNLISTED:
            yield f"{counted(len(terms), 'further estimate')} not listed."
            continue
        plain = all(isinstance(t, Term) and not (t.domain or t.levels) for t in terms)
        names = f" ({listing(terms, 3, term_in_words)})" * (plain and reason != disclosure.UNKNOWN)
        why = _REASONS[reason].format(found.rows.min_rows)
        yield f"{counted(len(terms), 'estimate')}{names} withheld {why}."


def _plan(found: Findings, plan: Plan) -> tuple[str, Plot]:
    """A plan holds labels, which are put into words here."""
    terms = {term: term_in_words(term) for term in terms_in(found.table)}
    terms |= dict.fromkeys(found.withheld, "an estimate not shown here")
    table = plan.table.rename(index=found.name, level="scenario")
    plan = replace(plan, table=table.assign(term=table["term"].map(lambda t: terms.get(t, t))))
    return plan.reason, plots.error_against_cost(plan, width=NARROW)


def _assumptions(found: Findings) -> tuple[dict[Hashable, str], list[Notice]]:
    """Each scenario in words, with what it really did; and the warnings that are left."""
    tried = {*found.table.index.unique("scenario"), *found.unreached}
    words = {name: scenario_in_words(s) for name, s in found.scenarios.items() if name in tried}
    for name, why in found.unreached.items():
        words[name] += f" Not run. {why}"
    names = {str(name): name for name in words}
    points = (tip.result for tip in found.tips if not isinstance(tip.result, TippingGrid))
    said = {own for point in points for own in effects_among(point.warnings)}
    for own in dict.fromkeys(effects_among(found.warnings)):
        if (subject := own.facts.get("subject")) in names:
            words[names[subject]] += " " + found.told(own.facts["notice"])
            said.add(own)
    return words, [own for own in found.warnings if own not in said]


def _extreme_scenarios(found: Findings, estimates: pd.Series) -> dict[Hashable, Imputations]:
    """Imputations under MAR, and under the scenarios with the lowest and highest estimates."""
    enough = PLOTTED_ROWS // max(len(found.rows.incomplete.rows), 1) + 2
    # All m imputations are at hand, and fewer must be drawn anew.
    few = replace(found.shared, m=enough) if found.shared.m > 5 * enough else found.shared
    under_mar, predictive = few.impute(MAR()), few.fit.predictive
    imputed: dict[Hashable, Imputations] = {}
    estimates = estimates[estimates.index.isin(list(found.scenarios))]
    ends = [estimates.idxmin(), estimates.idxmax()] if len(estimates) else []
    for name in dict.fromkeys(["MAR", *ends]):
        with suppress(ScenarioError):  # other draws than the table's may fall short of it
            own = found.scenarios[name]
            reused = tilted_by_reuse(under_mar, predictive, own)
            imputed[found.name(name)] = reused or few.impute(own)
    return imputed


def _flagged_columns(imputations: Imputations) -> Iterator[str]:
    """The flags on single imputations, told by column so that no row is named."""
    for flag, columns in flags(imputations).groupby("flag")["column"]:
        if text := _FLAGS.get(str(flag)):
            yield text.format(", ".join(map(repr, columns.unique())))


def _plots_of_rows(
    found: Findings, imputed: dict[Hashable, Imputations], items: list[Hashable]
) -> dict[str, Any]:
    """Each plot is one panel, so that a narrow page can stack them. None is drawn empty."""
    fit, rows, least = found.shared.fit, found.rows, found.rows.min_rows
    filled = [n for n in items if rows.drawable(n) and rows.gaps(n).sum() >= 2 * least]
    drawn: dict[str, Any] = {
        "gaps": len(fit.items) > 1 and plots.gaps(fit, min_rows=least, width=NARROW),
        "distributions": [
            plots.distributions(imputed, [name], min_rows=least, width=NARROW)
            for name in filled[:MOST_ITEMS]
        ],
        "undrawn": len(filled[MOST_ITEMS:]),
        "sparse": [name for name in items if name not in filled and rows.gaps(name).any()],
        "contours": None,
        "components": None,
    }
    pair = rows.numeric_columns(*items[:1])[:2]
    if len(pair) > 1 and rows.enough(rows.observed(*pair), SHAPE):
        drawn["components"] = plots.components(fit, pair, min_rows=least)
        if rows.enough(rows.imputed(imputed["MAR"], *pair), SHAPE):
            ends = dict(list(imputed.items())[:: max(len(imputed) - 1, 1)])
            drawn["contours"] = plots.contours(ends, *pair, min_rows=least, together=True)
    # The mean of a few imputed cells could be one row's answer.
    safe = {q for q in fit.model.run.traces if not 0 < rows.gaps(q.columns[0]).sum() < least}
    slowest = [q for q in fit.diagnostics().sort_values("ess").index[:2] if q in safe]
    return drawn | {"traces": [plots.traces(fit, [quantity]) for quantity in slowest]}


def _forest(found: Findings, estimates: pd.Series) -> Forest:
    """The headline term from its lowest estimate up; of many scenarios, those that move it most."""
    distance = (estimates - estimates["MAR"]).abs().drop("MAR")
    shown = [*distance.nlargest(FIRST_SCREEN_SCENARIOS).index, "MAR"]
    order = [*estimates[estimates.index.isin(shown)].sort_values(kind="stable").index, BASELINE]
    rows = [row for name in order if (row := (name, found.headline)) in found.table.index]
    return forest(found.headline, found.table.loc[rows].droplevel("term").rename(found.name))


def _tipping_plot(tip: Tipping) -> Plot:
    names = findings.parameter_names(tip)
    if isinstance(tip.result, TippingGrid):
        return plots.tipping_map(tip.result, *names, width=NARROW)
    return plots.tipping_curve(tip.result, *names, width=NARROW)
