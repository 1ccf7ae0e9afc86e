"""What a run computes, writes and prints."""

import re
from pathlib import Path

import pandas as pd

from mnarimpute.cli import results, terminal
from mnarimpute.cli.inputs import Inputs
from mnarimpute.imputation.fitted import Fit
from mnarimpute.notices import recording, warn
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.sensitivity import TippingPoint, compare, sweep, tipping_point
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.sensitivity.sweeping import joined
from mnarimpute.study import Study
from mnarimpute.table.files import atomic_folder, write_completed, write_table
from mnarimpute.views.report import write_report

POOLED = ["estimate", "std_error", "df", "lower", "upper", "p_value", "fmi", "mc_error"]
TIPPED = ["term", "on", "threshold", "value", "mc_error"]
# The first arrives last, and so marks a finished run.
OUTPUTS = ["estimates.csv", "report.html", "fit.mnar", "study.toml"]
OPTIONAL = ["tipping_points.csv", "violations.csv"]
_COMPLETED = re.compile(r"completed(-\d{1,3})?\.(csv|csv\.R|parquet|dta)")


def run_study(inputs: Inputs, out: Path, completed: str, force: bool, threads: int | None) -> None:
    earlier = [p.name for p in out.expanduser().glob("completed*") if _COMPLETED.fullmatch(p.name)]
    names = [*OUTPUTS, *OPTIONAL, *earlier]
    with atomic_folder(out, force=force, names=names, protect=inputs.paths) as folder:
        fit, study = inputs.fit(threads), inputs.study
        scenarios, estimands = study.scenarios_for(fit), study.estimands_for(fit)
        searches, m, rng = study.tipping_points_for(fit), study.m, study.rng(fit)
        with terminal.working("Imputing and pooling"), recording() as notes:
            compared = compare(fit, scenarios, estimands, m=m, rng=rng)
            tips = [(tipping_point(fit, **s, m=m, rng=rng), s["make_scenario"]) for s in searches]
            swept = (
                [sweep(fit, estimands if study.estimands else None, m=m, rng=rng)]
                if study.sweep
                else []
            )
        warn(*notes)
        with terminal.working("Writing the report and the completed data"):
            write_report(
                fit,
                folder / "report.html",
                scenarios=scenarios,
                estimand=estimands,
                results=[compared, *swept],
                tipping=tips or None,
                headline=study.headline,
                warnings=notes,
                m=m,
                rng=rng,
            )
            holds = _write_results(folder, joined([compared, *swept]), [point for point, _ in tips])
            holds |= _write_data(folder, fit, study, completed)
    results.show_fit(fit)
    results.show_estimates(compared)
    if swept and len(swept[0].ladder):
        results.show_sweep(swept[0])
    if tips:
        terminal.heading("Tipping points")
    for point, _ in tips:
        terminal.say(" ".join([point.headline, *effects_among(point.warnings)]))
    terminal.heading(f"Wrote {out}")
    terminal.table(["File", "Holds"], holds.items(), words=2)
    terminal.say("Only report.html is checked for disclosure. Keep the others with the data.")


def _write_results(folder: Path, pooled: pd.DataFrame, tips: list[TippingPoint]) -> dict[str, str]:
    """Write the tables beside the report, and say what each file holds."""
    write_table(folder / "estimates.csv", pooled[POOLED], index=True)
    holds = {
        "report.html": "The findings, to read first",
        "estimates.csv": "Every scenario and term",
    }
    if tips:
        write_table(folder / "tipping_points.csv", pd.DataFrame(map(vars, tips))[TIPPED])
        holds["tipping_points.csv"] = "Where each conclusion changes"
    return holds


def _write_data(folder: Path, fit: Fit, study: Study, suffix: str) -> dict[str, str]:
    """Write the survey's rows and the study, and say what each file holds."""
    shared, holds = SharedDraws.of(fit, study.m, study.rng(fit)), {}
    scenarios = {} if suffix == "none" else study.scenarios_for(fit)
    for number, (name, scenario) in enumerate(scenarios.items()):
        file = f"completed-{number}.{suffix}" if number else f"completed.{suffix}"
        tables = map(shared.impute(scenario).table, range(study.m))
        layout = "stata" if suffix == "dta" else "mice"
        write_completed(folder / file, fit.data, tables, layout=layout)
        holds[file] = f"The data and {study.m} imputations under {name}"
        holds |= {f"{file}.R": "A script that reads it into R"} if suffix == "csv" else {}
    if len(violations := fit.violations()):
        if fit.data.index.equals(pd.RangeIndex(len(fit.data))):  # from 1, as in the completed data
            violations.index = pd.Index(violations.index + 1, name=".id")
        write_table(folder / "violations.csv", violations, index=True)
        holds["violations.csv"] = "Observed rows that break a rule"
    fit.save(folder / "fit.mnar")
    holds["fit.mnar"] = "The fit with its data, for explore, plan and run"
    (folder / "study.toml").write_text(study.text(), encoding="utf-8")
    return holds | {"study.toml": f"The study that repeats this run (seed {fit.seed})"}
