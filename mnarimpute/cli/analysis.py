"""What a run computes, and the files that it writes."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from mnarimpute.cli import results, terminal
from mnarimpute.errors import ScenarioWarning
from mnarimpute.imputation.fitted import Fit
from mnarimpute.sensitivity import BASELINE, Sweep, TippingPoint, compare, sweep, tipping_point
from mnarimpute.study import Study
from mnarimpute.table.files import write_completed, write_table
from mnarimpute.views.report import write_report

POOLED = ["estimate", "std_error", "df", "lower", "upper", "p_value", "fmi", "mc_error"]


@dataclass(frozen=True)
class Analysis:
    """A study carried out on a fit."""

    fit: Fit
    study: Study
    compared: pd.DataFrame
    swept: Sweep | None
    tipped: list[TippingPoint]

    @classmethod
    def of(cls, fit: Fit, study: Study) -> Self:
        estimands, m, rng = study.estimands_for(fit), study.m, study.rng(fit)
        compared = compare(fit, study.scenarios_for(fit), estimands, m=m, rng=rng)
        tipped = [tipping_point(fit, **own, m=m, rng=rng) for own in study.tipping_points_for(fit)]
        swept = sweep(fit, estimands, m=m, rng=rng) if study.sweep else None
        return cls(fit, study, compared, swept, tipped)

    @property
    def estimates(self) -> pd.DataFrame:
        """MAR, the study's scenarios, the sweep, and the respondents alone."""
        table = self.compared
        if self.swept:
            stated, rungs = table.index.get_level_values("scenario"), self.swept.table
            rungs = rungs[~rungs.index.get_level_values("scenario").isin(stated)]
            table = pd.concat([table[stated != BASELINE], rungs, table[stated == BASELINE]])
        return table.reindex(columns=POOLED)

    def write(self, folder: Path, completed: str | None) -> dict[str, str]:
        """Write the run's files, and say what each holds."""
        fit, study = self.fit, self.study
        written = {"report.html": "The findings, to read first"}
        self._write_report(folder / "report.html")
        written["estimates.csv"] = "Every scenario and term"
        write_table(folder / "estimates.csv", self.estimates, index=True)
        if self.tipped:
            written["tipping_points.csv"] = "Where each conclusion changes"
            keys = ("term", "on", "threshold", "value", "mc_error")
            points = pd.DataFrame([{key: getattr(p, key) for key in keys} for p in self.tipped])
            write_table(folder / "tipping_points.csv", points)
        if completed:
            written |= self._write_completed(folder, completed)
        if len(violations := fit.violations()):
            written["violations.csv"] = "Observed rows that break a rule"
            write_table(folder / "violations.csv", results.by_row(violations, fit), index=True)
        written["fit.mnar"] = "The fit with its data, for explore, plan and run"
        fit.save(folder / "fit.mnar")
        written["study.toml"] = f"The study that repeats this run (seed {fit.seed})"
        (folder / "study.toml").write_text(study.text(), encoding="utf-8")
        return written

    def _write_report(self, path: Path) -> None:
        fit, study = self.fit, self.study
        varied = [point["make_scenario"] for point in study.tipping_points_for(fit)]
        write_report(
            fit,
            path,
            scenarios=study.scenarios_for(fit),
            estimand=study.estimands_for(fit),
            results=[self.compared, self.swept] if self.swept else self.compared,
            tipping=list(zip(self.tipped, varied, strict=True)) or None,
            m=study.m,
            rng=study.rng(fit),
        )

    def _write_completed(self, folder: Path, suffix: str) -> dict[str, str]:
        fit, study, written = self.fit, self.study, {}
        for number, (name, scenario) in enumerate(study.scenarios_for(fit).items()):
            with warnings.catch_warnings(action="ignore", category=ScenarioWarning):  # given above
                imputations = fit.impute(scenario, m=study.m, rng=study.rng(fit))
            file = f"completed-{number}.{suffix}" if number else f"completed.{suffix}"
            tables = (imputations.table(index) for index in range(study.m))
            layout = "stata" if suffix == "dta" else "mice"
            write_completed(folder / file, fit.data, tables, layout=layout)
            written[file] = f"The data and {study.m} imputations under {name}"
            written |= {f"{file}.R": "A script that reads it into R"} if suffix == "csv" else {}
        return written

    def show(self) -> None:
        results.show_fit(self.fit)
        results.show_estimates(self.compared)
        if self.swept and len(self.swept.ladder):
            results.show_sweep(self.swept)
        if self.tipped:
            terminal.heading("Tipping points")
        for point in self.tipped:
            terminal.say(point.headline)
