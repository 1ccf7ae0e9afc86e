"""`mnarimpute plan`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import mnarimpute as mi
from mnarimpute.cli import terminal
from mnarimpute.cli.options import FITTING, STUDY, File, Force, Threads, sharing, split, takes
from mnarimpute.errors import SettingError

OUTPUTS = ["plan.csv", "plan.png", "call_list.csv"]
CONNECTING_SECONDS = 10
_option = partial(takes, panel="The follow-up")


@sharing(STUDY, *FITTING)
def plan(
    file: File,
    sizes: Annotated[list[str], _option("N,N", "How many nonrespondents to contact.")],
    tolerance: Annotated[float, _option("ERROR", "The error to accept, in the estimate's units.")],
    unit_cost: Annotated[float, _option("COST", "Of contacting one.")],
    mean: Annotated[str | None, _option("ITEM", "Plan for this item's mean.")] = None,
    total: Annotated[str | None, _option("ITEM", "Plan for this item's total.")] = None,
    term: Annotated[str | None, _option("NAME", "One term of an estimand with several.")] = None,
    fixed_cost: Annotated[float, _option("COST", "Of having a follow-up at all.")] = 0,
    budget: Annotated[float | None, _option("COST", "The most to spend.")] = None,
    response_rate: Annotated[float, _option("SHARE", "Of those contacted.")] = 1,
    repeats: Annotated[int | None, _option("N", "Simulated follow-ups for each scenario.")] = None,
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
        raise SettingError(f"--sizes takes whole numbers, as in 25,50,100; got {','.join(sizes)}.")
    if mean and total:
        raise SettingError("Give --mean or --total, not both: the tolerance has one unit.")
    inputs = Inputs(file, shared)
    if item := mean or total:
        entry = {"kind": "mean" if mean else "total", "y": item}
        inputs.study = inputs.study.updated({"estimands": [entry]})
    with ExitStack() as stack:
        if out:
            draft = atomic_folder(out, force=force, names=OUTPUTS, protect=inputs.paths)
            folder = stack.enter_context(draft)
        stack.enter_context(_workers(scheduler))
        fit = inputs.fit(threads)
        estimands, rng = inputs.study.estimands_for(fit), inputs.study.rng(fit)
        if len(estimands) > 1 and term is None:
            raise SettingError("Say what to plan for, with --mean ITEM, --total ITEM or --term.")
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
    terminal.say(f"Seed {rng}." + (f" Wrote {', '.join(OUTPUTS)} in {out}." if out else ""))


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
        raise SettingError("--scheduler needs Dask: pip install 'mnarimpute[dask]'") from None
    try:
        client = Client(scheduler, timeout=CONNECTING_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise SettingError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client, parallel_config(backend="dask"):
        yield
