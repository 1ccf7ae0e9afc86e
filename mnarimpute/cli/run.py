"""`mnarimpute run`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from mnarimpute.cli import terminal
from mnarimpute.cli.options import FITTING, FLAG, IMPUTATIONS, STUDY, File, Force, Threads, sharing

# The first arrives last, and so marks a finished run.
OUTPUTS = [
    *("estimates.csv", "report.html", "fit.mnar", "study.toml"),
    *("tipping_points.csv", "violations.csv"),
]
_COMPLETED = re.compile(r"completed(-\d{1,3})?\.(csv|csv\.R|parquet|dta)")


class Format(StrEnum):
    csv = "csv"
    parquet = "parquet"
    dta = "dta"
    none = "none"


@sharing(IMPUTATIONS, STUDY, *FITTING)
def run(
    file: File,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    completed: Annotated[
        Format,
        typer.Option(metavar="FORMAT", help="Of the completed data: csv, parquet, dta or none."),
    ] = Format.csv,
    no_sweep: Annotated[
        bool, typer.Option("--no-sweep", metavar=FLAG, help="Skip the standard MNAR scenarios.")
    ] = False,
    force: Force = False,
    threads: Threads = None,
    **shared: Any,
) -> None:
    """Impute a survey, pool estimates under MAR and MNAR, and write a report.

    \b
    Examples:
      mnarimpute run survey.csv --out results
      mnarimpute run firms.xlsx --out results --items revenue,costs \\
          --weights w --strata industry --missing -99 --seed 1
      mnarimpute run results/fit.mnar --study what-if.toml --out what-if
    """
    from mnarimpute.cli.analysis import Analysis
    from mnarimpute.cli.inputs import Inputs

    inputs = Inputs(file, shared)
    if no_sweep:
        inputs.study = inputs.study.updated({"sweep": False})
    earlier = [p.name for p in out.expanduser().glob("completed*") if _COMPLETED.fullmatch(p.name)]
    with inputs.output(out, OUTPUTS + earlier, force) as folder:
        fit = inputs.fit(threads)
        with terminal.working("Imputing and pooling"):
            analysis = Analysis.of(fit, inputs.study)
        with terminal.working("Writing the report and the completed data"):
            written = analysis.write(folder, None if completed == "none" else completed.value)
    analysis.show()
    terminal.heading(f"Wrote {out}")
    terminal.table(["File", "Holds"], written.items(), words=2)
