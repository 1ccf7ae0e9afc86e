"""The commands: their options, and the calls that they make."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from shlex import join
from typing import Annotated, Any, Literal

import mnarimpute as mi
from mnarimpute.cli import options, terminal
from mnarimpute.cli.options import FLAG, File, Force, Threads, sharing, split, takes

MNAR = "MNAR: bigger spenders answer less"
RUNNERS_UP = 5
PLAN_FILES = ["plan.csv", "plan.png", "call_list.csv"]
CONNECTING_SECONDS = 10
Format = Literal["csv", "parquet", "dta", "none"]
_planning = partial(takes, panel="The follow-up")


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


@sharing(options.STUDY, options.MODEL, options.DECLARING, options.DESIGN, options.READING)
def inspect(
    file: File,
    out: Annotated[
        Path | None, takes("STUDY.toml", "The study to write; by default NAME.study.toml, here.")
    ] = None,
    force: Force = False,
    **shared: Any,
) -> None:
    """Show how each column is read and what is in doubt, and write that as a study to edit.

    \b
    Example:
      mnarimpute inspect survey.csv --weights w
      mnarimpute run survey.csv --study survey.study.toml --out results
    """
    from mnarimpute.cli.inputs import Inputs
    from mnarimpute.cli.results import show_inspection
    from mnarimpute.table.files import atomic_file

    if out and out.expanduser().exists() and not force:
        raise mi.FileError(f"{out} exists already. Choose another name, or give --force.")
    inputs, out = Inputs(file, shared), out or Path(f"{file.stem}.study.toml")
    found = inputs.inspect()
    show_inspection(found, inputs.study.fit_arguments().get("design"))
    if out.exists() and not force:  # looking again is no error, and the file may hold edits
        terminal.remark("Note", f"{out} exists already, and is kept. --force replaces it.")
        return
    with atomic_file(out, protect=inputs.paths) as draft:
        draft.write_text(inputs.study.text(found.doubts), encoding="utf-8")
    task = "Uncomment one line for each doubt" if found.doubts else "Edit it if you wish"
    terminal.say()
    terminal.say(f"Wrote {out}. {task}, and then:")
    terminal.say(f"  mnarimpute run {join([str(file), '--study', str(out)])} --out results")


@sharing(options.IMPUTATIONS, options.STUDY, options.GROUPS, *options.FITTING)
def run(
    file: File,
    out: Annotated[Path, takes("DIR", "The folder to write.")],
    completed: Annotated[
        Format, takes("FORMAT", "Of the completed data: csv, parquet, dta or none.")
    ] = "csv",
    no_sweep: Annotated[
        bool, takes(FLAG, "Skip the standard MNAR scenarios.", "--no-sweep")
    ] = False,
    scheduler: Annotated[
        str | None, takes("ADDRESS", "Fit the groups of --by on this Dask cluster.")
    ] = None,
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
    if scheduler and (inputs.saved or not inputs.study.by):
        raise mi.SettingError(
            "--scheduler shares out the fits of groups, so it needs a survey and --by."
        )
    with _workers(scheduler):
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


@sharing(options.IMPUTATIONS, options.STUDY, *options.FITTING)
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
    fit, study = inputs.single_fit(threads), inputs.study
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


@sharing(options.STUDY, *options.FITTING)
def plan(
    file: File,
    sizes: Annotated[list[str], _planning("N,N", "How many nonrespondents to contact.")],
    tolerance: Annotated[
        float, _planning("ERROR", "The error to accept, in the estimate's units.")
    ],
    unit_cost: Annotated[float, _planning("COST", "Of contacting one.")],
    mean: Annotated[str | None, _planning("ITEM", "Plan for this item's mean.")] = None,
    total: Annotated[str | None, _planning("ITEM", "Plan for this item's total.")] = None,
    term: Annotated[str | None, _planning("NAME", "One term of an estimand with several.")] = None,
    fixed_cost: Annotated[float, _planning("COST", "Of having a follow-up at all.")] = 0,
    budget: Annotated[float | None, _planning("COST", "The most to spend.")] = None,
    response_rate: Annotated[float, _planning("SHARE", "Of those contacted.")] = 1,
    repeats: Annotated[
        int | None, _planning("N", "Simulated follow-ups for each scenario.")
    ] = None,
    out: Annotated[Path | None, takes("DIR", "Write the table, a plot and a call list.")] = None,
    scheduler: Annotated[
        str | None, takes("ADDRESS", "Run the refits on this Dask cluster.")
    ] = None,
    force: Force = False,
    threads: Threads = None,
    **shared: Any,
) -> None:
    """Decide whether to stop and impute, or to pay for a follow-up.

    The scenarios are the study's, or else MAR and a moderate departure each way.

    \b
    Example:
      mnarimpute plan firms.csv --weights w --total revenue \\
          --sizes 25,50,100 --tolerance 500000 --unit-cost 80
    """
    from mnarimpute.cli.inputs import Inputs
    from mnarimpute.cli.results import show_fit, show_plan, with_identifiers
    from mnarimpute.table.files import atomic_folder, write_table

    if not all(size.isdecimal() for size in split(sizes)):
        raise mi.SettingError(
            f"--sizes takes whole numbers, as in 25,50,100; got {','.join(sizes)}."
        )
    if mean and total:
        raise mi.SettingError("Give --mean or --total, not both: the tolerance has one unit.")
    inputs = Inputs(file, shared)
    if item := mean or total:
        entry = {"kind": "mean" if mean else "total", "y": item}
        inputs.study = inputs.study.updated({"estimands": [entry]})
    with ExitStack() as stack:
        if out:
            draft = atomic_folder(out, force=force, names=PLAN_FILES, protect=inputs.paths)
            folder = stack.enter_context(draft)
        stack.enter_context(_workers(scheduler))
        fit = inputs.single_fit(threads)
        estimands, rng = inputs.study.estimands_for(fit), inputs.study.rng(fit)
        if len(estimands) > 1 and term is None:
            raise mi.SettingError("Say what to plan for, with --mean ITEM, --total ITEM or --term.")
        scenarios = inputs.study.scenarios_for(fit)
        if not inputs.study.scenarios:
            scenarios |= _moderate_departures(fit, estimands)
        result = mi.plan_followup(
            fit,
            scenarios,
            estimands,
            sizes=[int(size) for size in split(sizes)],
            tolerance=tolerance,
            unit_cost=unit_cost,
            fixed_cost=fixed_cost,
            budget=budget,
            response_rate=response_rate,
            term=term,
            repeats=repeats,
            rng=rng,
        )
        if out:
            followed = result.worst["term"].iloc[0]
            calls = mi.call_list(
                fit, scenarios, estimands, unit_cost=unit_cost, term=followed, rng=rng
            )
            write_table(folder / "call_list.csv", with_identifiers(calls, fit))
            write_table(folder / "plan.csv", result.table, index=True)
            mi.plots.error_against_cost(result).savefig(folder / "plan.png")
    show_fit(fit)
    terminal.say(f"Scenarios: {terminal.names(scenarios)}")
    show_plan(result)
    terminal.say(f"Seed {rng}." + (f" Wrote {', '.join(PLAN_FILES)} in {out}." if out else ""))


def _moderate_departures(fit: Any, estimands: list[Any]) -> dict[str, Any]:
    """The middle rung of the sweep's ladder, each way, for each item that an estimand reads."""
    from mnarimpute.sensitivity.ladder import ladder

    read = {name for estimand in estimands for name in estimand.columns(fit.data.columns)}
    rungs = (rung for item in fit.items if item in read for rung in ladder(fit.incomplete, item))
    return {rung.name: rung.scenario for rung in rungs if abs(rung.rung) == 2}


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    """Send joblib's work to a Dask cluster, if one is named."""
    if scheduler is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise mi.SettingError("--scheduler needs Dask: pip install 'mnarimpute[dask]'") from None
    try:
        client = Client(scheduler, timeout=CONNECTING_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise mi.SettingError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client, parallel_config(backend="dask"):
        yield
