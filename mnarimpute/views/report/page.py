"""Laying the evidence out as a page."""

import platform
from collections.abc import Hashable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mnarimpute.errors import FileError
from mnarimpute.followup import Plan
from mnarimpute.imputation.fitted import Fit
from mnarimpute.mcmc import ESS, R_HAT
from mnarimpute.scenarios.kinds import as_list
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import BASELINE, TippingGrid
from mnarimpute.views import plots
from mnarimpute.views.binning import SHAPE, Rows
from mnarimpute.views.pages import fill
from mnarimpute.views.plots.canvas import Plot
from mnarimpute.views.plots.pairs import common_ranks, numeric_columns
from mnarimpute.views.report import discretion, findings
from mnarimpute.views.report.evidence import Evidence, Tip
from mnarimpute.views.wording import number, plain, scenario_in_words

FIRST_SCREEN_SCENARIOS, MOST_ITEMS = 12, 9
MOST_TERMS, MOST_COLUMNS, MOST_CENTRES = 200, 300, 4


def require_html(path: str | Path) -> None:
    """The suffix also keeps a slip of the hand from replacing the survey."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise FileError(f"Cannot write the report to {path}: its name must end in .html.")


def render(evidence: Evidence, title: str, plan: Plan | None, screening: Screening | None) -> str:
    fit, rows = evidence.trials.fit, evidence.rows
    terms = list(evidence.table.index.unique("term"))
    notes = [discretion.discreet(note, rows, terms) for note in evidence.warnings]
    summary, diagnostics = discretion.column_summary(fit.summary(), rows), fit.diagnostics()
    used = summary["role"] != "passed through"
    tried = evidence.table.index.unique("scenario")
    return fill(
        "report.html",
        title=title,
        fit=fit,
        most_scenarios=FIRST_SCREEN_SCENARIOS,
        most_items=MOST_ITEMS,
        evidence=evidence,
        findings=findings.findings(evidence),
        response=_response(rows),
        estimates=[findings.estimate_line(t, evidence.under(t)) for t in terms[:MOST_TERMS]],
        more_terms=len(terms) - MOST_TERMS,
        scenarios={n: scenario_in_words(s) for n, s in evidence.scenarios.items() if n in tried},
        uncertain=any(p.uncertain for s in evidence.scenarios.values() for p in as_list(s)),
        tips=[(findings.tipping_finding(tip), _tipping_plot(tip)) for tip in evidence.tips],
        plan=plan and (plan.reason, plots.error_against_cost(plan)),
        components=_component_table(fit, rows),
        notes=[*dict.fromkeys(notes), *findings.cautions(evidence)],
        r_hat=diagnostics["r_hat"].max(),
        ess=diagnostics["ess"].min(),
        limits=(R_HAT, ESS),
        agreed=fit.model.run.unconverged().empty,
        columns=summary[used | (np.cumsum(~used) <= MOST_COLUMNS)],
        more_columns=(~used).sum() - MOST_COLUMNS,
        versions={name: version(name) for name in ("mnarimpute", "numpy", "pandas", "numba")}
        | {"Python": platform.python_version()},
        plots=_plots(evidence, list(diagnostics.sort_values("ess").index[:3]), screening),
    )


def _plots(evidence: Evidence, slowest: list[str], screening: Screening | None) -> dict[str, Plot]:
    fit, rows, least = evidence.trials.fit, evidence.rows, evidence.rows.min_rows
    read = [name for name in rows.by_gaps() if f"({name})" in str(evidence.headline)]
    items = list(dict.fromkeys([*read, *rows.by_gaps()]))
    drawn = {
        "gaps": plots.gaps(fit, min_rows=least),
        "distributions": plots.distributions(evidence.pictured, items[:MOST_ITEMS], min_rows=least),
    }
    numeric = sorted(numeric_columns(rows), key=lambda name: name not in read)
    if evidence.headline is not None:
        drawn["forest"] = _forest(evidence)
    if len(numeric) > 1 and rows.enough(rows.observed(*numeric[:2]), SHAPE):
        drawn["contours"] = plots.contours(evidence.pictured, *numeric[:2], min_rows=least)
        drawn["components"] = plots.components(fit, numeric[:3], min_rows=least)
    # The mean of a few imputed cells could be one row's answer.
    few = [name for name in fit.codebook.variables if 0 < rows.gaps(name).sum() < least]
    if slowest := [q for q in slowest if not any(q.endswith(f"({name})") for name in few)]:
        drawn["traces"] = plots.traces(fit, slowest)
    return drawn | ({"screening": plots.screening(screening)} if screening else {})


def _forest(evidence: Evidence) -> Plot:
    """The headline term from its lowest estimate up; of many scenarios, those that move it most."""
    estimates = evidence.under(evidence.headline)["estimate"]
    distance = (estimates - estimates["MAR"]).abs().drop("MAR")
    shown = [*distance.nlargest(FIRST_SCREEN_SCENARIOS).index, "MAR"]
    order = [*estimates[estimates.index.isin(shown)].sort_values(kind="stable").index, BASELINE]
    rows = [(name, evidence.headline) for name in order]
    table = evidence.table.loc[[row for row in rows if row in evidence.table.index]]
    return plots.forest(table, [evidence.headline])


def _tipping_plot(tip: Tip) -> Plot:
    names = findings.parameter_names(tip)
    if isinstance(tip.result, TippingGrid):
        return plots.tipping_map(tip.result, *names)
    return plots.tipping_curve(tip.result, *names)


def _response(rows: Rows) -> dict[str, Any]:
    """Counts of rows, and their weighted shares, for the units and for each item."""

    def tally(flags: np.ndarray, among: np.ndarray) -> tuple[int, float, float]:
        weights = rows.weights[among]
        share = flags[among] @ weights / weights.sum() if weights.any() else np.nan
        return int(flags.sum()), float(flags.sum() / max(among.sum(), 1)), float(share)

    items: dict[Hashable, Any] = {}
    for name in rows.codebook.items:
        answered, gaps = ~np.isnan(rows.numbers(name)), rows.gaps(name)
        items[name] = (int(gaps.sum()), *tally(answered, answered | gaps))
    everyone = np.ones(len(rows.weights), bool)
    return {"units": tally(rows.incomplete.answered, everyone), "items": items}


def _component_table(fit: Fit, rows: Rows) -> dict[str, Any]:
    table = fit.components()
    ranks = common_ranks(fit, table["weight"].to_numpy(), rows.min_rows)
    # The centres follow weight and norm in the items' order, whatever the items are called.
    places = [j for j, name in enumerate(fit.items) if rows.is_numeric(name)][:MOST_CENTRES]
    lines = [
        (rank, table["weight"][rank], [number(table.iat[rank - 1, 2 + j]) for j in places])  # type: ignore[arg-type]
        for rank in ranks
    ]
    return {"names": [plain(fit.items[j]) for j in places], "lines": lines, "count": len(table)}
