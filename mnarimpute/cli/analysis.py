"""What a run computes, writes and prints."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas as pd

from mnarimpute.cli import results, terminal
from mnarimpute.cli.inputs import Inputs
from mnarimpute.errors import MnarImputeError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.notices import recording, warn
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.sensitivity import TippingPoint, sweep, tipping_point
from mnarimpute.sensitivity.comparing import compare_imputed
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.sensitivity.sweeping import joined
from mnarimpute.sensitivity.tabulating import tabulate
from mnarimpute.study import Study, read_study
from mnarimpute.table.files import atomic_folder, write_completed, write_table
from mnarimpute.table.files.published import write_tabulation
from mnarimpute.views.report import write_report

POOLED = ["estimate", "std_error", "df", "lower", "upper", "p_value", "fmi", "mc_error"]
TIPPED = ["term", "on", "threshold", "value", "mc_error"]
# The first arrives last, and so marks a finished run.
OUTPUTS = ["estimates.csv", "report.html", "table.csv", "table.xlsx", "fit.mnar", "study.toml"]
OPTIONAL = ["tipping_points.csv", "violations.csv"]
_SUFFIXES = ("csv", "csv.R", "parquet", "dta")
_NUMBERED = re.compile(r"completed-\d{1,3}")  # as earlier versions named them


def completed_names(scenarios: Iterable[str]) -> dict[str, str]:
    """A file's name for each scenario, which is safe and distinct on every system.

    >>> list(completed_names(["MAR", "Sales -10%", "sales +10%", "../x", "x"]).values())[1:]
    ['completed-Sales-minus-10', 'completed-sales-plus-10', 'completed-x', 'completed-x-2']
    """
    names = {"MAR": "completed"}
    for scenario in (name for name in scenarios if name != "MAR"):
        signed = re.sub(r"(?<!\w)[-−](?=[\d.])", " minus ", scenario).replace("+", " plus ")
        words = "-".join(re.findall(r"\w+(?:\.\d+)?", signed)).encode()[:80].decode(errors="ignore")
        stem, taken = f"completed-{words or 'scenario'}", {own.casefold() for own in names.values()}
        tried = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        names[scenario] = next(own for own in tried if own.casefold() not in taken)
    return names


def _completed_files(out: Path, study: Study) -> list[str]:
    """Those that exist, of this study or of the folder's earlier run. Others are the user's."""
    stems = {*completed_names(study.scenarios).values()}
    with suppress(MnarImputeError):
        stems |= {*completed_names(read_study(out / "study.toml").scenarios).values()}
    found = ((p.name, own) for own in _SUFFIXES for p in out.expanduser().glob(f"completed*.{own}"))
    named = ((name, name.removesuffix(f".{own}")) for name, own in found)
    return [name for name, stem in named if stem in stems or _NUMBERED.fullmatch(stem)]


def run_study(inputs: Inputs, out: Path, completed: str, force: bool, threads: int | None) -> None:
    names = [*OUTPUTS, *OPTIONAL, *_completed_files(out, inputs.study)]
    with atomic_folder(out, force=force, names=names, protect=inputs.paths) as folder:
        fit, study = inputs.fit(threads), inputs.study
        scenarios, estimands = study.scenarios_for(fit), study.estimands_for(fit)
        searches, m, rng = study.tipping_points_for(fit), study.m, study.rng(fit)
        with terminal.working("Imputing and pooling"), recording() as notes:
            shared = SharedDraws.of(fit, m, rng)
            imputed = {name: shared.impute(own) for name, own in scenarios.items()}
            compared = compare_imputed(shared, imputed.items(), estimands)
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
            holds |= _write_table(folder, tabulate(imputed, estimands))
            holds |= _write_data(folder, fit, study, imputed, completed)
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


def _write_table(folder: Path, table: pd.DataFrame) -> dict[str, str]:
    for name in ("table.csv", "table.xlsx"):
        write_tabulation(folder / name, table)
    return {
        "table.xlsx": "The table to publish, with quality flags",
        "table.csv": "The same as text",
    }


def _write_data(
    folder: Path, fit: Fit, study: Study, imputed: dict[str, Imputations], suffix: str
) -> dict[str, str]:
    """Write the survey's rows and the study, and say what each file holds."""
    holds = {}
    for name, stem in completed_names(imputed).items() if suffix != "none" else ():
        file, tables = f"{stem}.{suffix}", map(imputed[name].table, range(study.m))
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
