"""The commands `demo`, `run`, `screen` and `explore`."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import mnarimpute as mi
from mnarimpute.cli import options, terminal
from mnarimpute.cli.options import (
    FITTING,
    FLAG,
    IMPUTATIONS,
    STUDY,
    File,
    Force,
    Threads,
    sharing,
    takes,
)

MNAR = "MNAR: bigger spenders answer less"
RUNNERS_UP = 5
Format = Literal["csv", "parquet", "dta", "none"]


def demo(
    save: Annotated[
        Path | None, takes("FILE.csv", "Also write the survey, to try `run` on.")
    ] = None,
    seed: Annotated[int, takes("S", "Of the fit and the draws.")] = 1,
) -> None:
    """Show MAR beside MNAR on real health data with simulated nonresponse."""
    from mnarimpute.cli.inputs import announce_compiling
    from mnarimpute.cli.results import with_interval
    from mnarimpute.examples import ITEMS, ODDS_PER_DOUBLING
    from mnarimpute.sensitivity import BASELINE
    from mnarimpute.table.files import write_table

    survey, means = mi.demo_survey(), [mi.Mean(item) for item in ITEMS]
    if save:
        if save.exists():
            raise mi.FileError(f"{save} exists already. Choose another name.")
        write_table(save, survey)
    terminal.say(
        f"The data are real: {len(survey):,} people in the RAND Health Insurance Experiment. The "
        f"nonresponse is simulated: we hid the answers of {survey['spending'].isna().sum():,} of "
        "them, more often of those who spent more."
    )
    announce_compiling()
    fit = mi.fit(survey, ITEMS, rng=seed)
    with terminal.working("Imputing"):
        tilt = mi.Tilt("spending", math.log2(ODDS_PER_DOUBLING), log=True)
        pooled = mi.compare(fit, {"MAR": mi.MAR(), MNAR: tilt}, means, rng=seed)
    labels = {BASELINE: "Respondents only", "MAR": "MAR: like similar respondents", MNAR: MNAR}
    pooled["std_error"] = pooled.groupby("term")["std_error"].transform("max")  # sets the digits
    rows = [
        [label, *(with_interval(row) for _, row in pooled.xs(name).iterrows())]
        for name, label in labels.items()
    ]
    truth = mi.estimate(mi.demo_survey(complete=True), means)
    rows.append(["Truth, with nothing hidden", *(f"{v:.3g}" for v in truth["estimate"])])
    terminal.heading("Means per person and year, with 95% intervals")
    terminal.table(["", "Doctor visits", "Spending ($)"], rows)
    terminal.say()
    terminal.say(
        "MAR (missing at random) imputes nonrespondents like respondents of the same age, sex, "
        "health and insurance. MNAR (missing not at random) also assumes that each doubling of "
        f"spending multiplies the odds of not answering by {ODDS_PER_DOUBLING}, which is how the "
        "answers were hidden. A real survey cannot tell you that number, so try several."
    )
    terminal.say()
    terminal.say(f"Next: mnarimpute run {save or 'YOUR_FILE.csv'} --out results")


@sharing(IMPUTATIONS, STUDY, *FITTING)
def run(
    file: File,
    out: Annotated[Path, takes("DIR", "The folder to write.")],
    completed: Annotated[
        Format, takes("FORMAT", "Of the completed data: csv, parquet, dta or none.")
    ] = "csv",
    no_sweep: Annotated[
        bool, takes(FLAG, "Skip the standard MNAR scenarios.", "--no-sweep")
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
    from mnarimpute.cli.analysis import run_study
    from mnarimpute.cli.inputs import Inputs

    inputs = Inputs(file, shared)
    if no_sweep:
        inputs.study = inputs.study.updated({"sweep": False})
    run_study(inputs, out, completed, force, threads)


@sharing(options.COLUMNS, options.READING)
def screen(
    file: File,
    out: Annotated[Path | None, takes("FILE.csv", "Write the whole ranking here.")] = None,
    response: Annotated[str, takes("FORM", "rank; or, as published, identity or exp.")] = "rank",
    rule: Annotated[str, takes("RULE", "tests; or, as published, ratio.")] = "tests",
    force: Force = False,
    threads: Threads = None,
    **shared: Any,
) -> None:
    """Rank the covariates that bear on an answer, or on whether it is given.

    \b
    Example:
      mnarimpute screen survey.csv --items income --out ranking.csv
    """
    from mnarimpute.cli.inputs import Inputs
    from mnarimpute.table.files import atomic_file, write_table

    if out and out.exists() and not force:
        raise mi.FileError(f"{out} exists already. Choose another name, or give --force.")
    inputs = Inputs(file, shared)
    table, named = inputs.table(), inputs.study.covariates
    gappy = [n for n in table if 0 < table[n].count() < len(table) and n not in (named or ())]
    if not (items := inputs.study.items or gappy):
        raise mi.DataError("No column has gaps. Name the answer to screen for with --items.")
    with terminal.working("Screening (the first run also compiles)"):
        found = mi.screen(
            table, items, covariates=named, response=response, rule=rule, threads=threads
        )
    if out:
        with atomic_file(out, protect=inputs.paths) as draft:
            write_table(draft, found.ranking, index=True)
    kept, ranking = found.selected, found.ranking
    terminal.say(f"Screened {len(ranking):,} columns for {terminal.names(items)}.")
    terminal.say(f"Selected: {terminal.names(kept, 50)}")
    terminal.say()
    terminal.table(
        ["Column", "Selected", "Bears on", "Distance correlation", "Adjusted p"],
        (
            [
                name,
                "yes" if row["selected"] else "no",
                row["note"] or row["bears_on"],
                "–" if math.isnan(row["dcor"]) else f"{row['dcor']:.3f}",
                "–" if math.isnan(row["p_adjusted"]) else f"{row['p_adjusted']:.2g}",
            ]
            for name, row in ranking.head(len(kept) + RUNNERS_UP).iterrows()
        ),
        words=3,
    )


@sharing(IMPUTATIONS, STUDY, *FITTING)
def explore(
    file: File,
    port: Annotated[int, takes("N", "On 127.0.0.1; 0 takes a free one.")] = 0,
    no_browser: Annotated[bool, takes(FLAG, "Only print the address.", "--no-browser")] = False,
    threads: Threads = None,
    **shared: Any,
) -> None:
    """Move sliders in the browser, and watch the estimates follow.

    \b
    Examples:
      mnarimpute explore results/fit.mnar
      mnarimpute explore survey.csv --items income --weights w
    """
    from mnarimpute.cli.inputs import Inputs
    from mnarimpute.cli.results import show_fit
    from mnarimpute.views import explorer

    explorer.require_shiny()
    inputs = Inputs(file, shared)
    fit, study = inputs.fit(threads), inputs.study
    show_fit(fit)
    explorer.explore(
        fit,
        scenarios=study.scenarios_for(fit),
        estimand=study.estimands_for(fit),
        m=study.m,
        rng=study.rng(fit),
        port=port,
        browser=not no_browser,
    )
