"""Simulating follow-ups of several sizes under several scenarios."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import SettingError, require_choice, require_count
from mnarimpute.followup.checks import amount
from mnarimpute.followup.influence import influences
from mnarimpute.followup.measures import Answers
from mnarimpute.followup.plan import Plan
from mnarimpute.followup.simulation import (
    FollowupOutcome,
    Repeat,
    Simulation,
    estimates_of,
    surplus_variance,
)
from mnarimpute.followup.waves import PerStratum, Strata, neyman_shares, quantile_edges
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis, analyse, combine
from mnarimpute.notices import warn
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.baseline import sample_of
from mnarimpute.sensitivity.comparing import named
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, one_term, warnings_under
from mnarimpute.streams import Seed

MOST_REPEATS, MOST_SIZES = 1_000, 100
ROWS_REFITTED = 60_000  # for each scenario and size, by default
STEP = 8  # stopping needs no refit, so its error is measured on this many times as many samples


def plan_followup(
    fit: Fit,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios],
    estimand: Analysis,
    *,
    sizes: Iterable[int],
    tolerance: float,
    unit_cost: PerStratum,
    fixed_cost: float = 0,
    budget: float | None = None,
    response_rate: PerStratum = 1,
    strata: Hashable | None = None,
    allocation: str | Mapping[Hashable, float] = "proportional",
    term: Hashable | None = None,
    repeats: int | None = None,
    progress: bool | None = None,
    rng: Seed = None,
) -> Plan:
    """Decide whether to stop and impute, or to follow up a random sample of the nonrespondents.

    Each scenario gives hypothetical complete samples. Some of their unit nonrespondents are
    revealed, the model is refitted, and the rest are imputed without knowing the scenario.

    Args:
        fit: The fit to the answers so far.
        scenarios: What the nonrespondents may be like: a dict by name, or a list.
        estimand: What must be known well. Of several terms the worst counts.
        sizes: How many nonrespondents to contact. 0, for stopping, is always tried.
        tolerance: The root mean square error from nonresponse that is acceptable.
        unit_cost: The cost of contacting one, whether or not it answers; or a dict by stratum.
        fixed_cost: The cost of having a follow-up at all.
        budget: The most that may be spent.
        response_rate: The chance that a contacted unit answers; or a dict by stratum.
        strata: A column, known for all and used by the model, to stratify the follow-up by.
        allocation: Over those strata: "proportional", "optimal" (Neyman's) or a dict of shares.
        term: The one term of the estimand to plan for.
        repeats: Simulated follow-ups for each scenario and size. By default 40, falling to 12
            for large tables.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
        rng: A seed or generator. `Plan.seed` replays the run.
    """
    shared, scenarios = SharedDraws.of(fit, STEP, rng), named(scenarios)
    repeats = min(max(ROWS_REFITTED // len(fit.data), 12), 40) if repeats is None else repeats
    require_count("repeats", repeats, 4, MOST_REPEATS)
    shared = replace(shared, m=STEP * repeats)
    frame, tolerance = Strata.of(fit, strata), amount("tolerance", tolerance)
    tried, fixed_cost = _sizes(sizes, len(frame.rows)), amount("fixed_cost", fixed_cost)
    budget = None if budget is None else amount("budget", budget)
    costs = frame.each("unit_cost", unit_cost)
    rates = frame.each("response_rate", response_rate, positive=True, most=1)

    mar, truths = shared.impute(MAR()), [shared.impute(each) for each in scenarios.values()]
    for name, own in zip(scenarios, truths, strict=True):
        warn(*warnings_under(name, own.warnings))
    analysed = analyse(mar, estimand, mar.design)
    pooled = combine(analysed).dropna(subset="estimate")
    terms = pooled.index if term is None else [one_term(pooled, term)]
    now = pd.DataFrame(analysed.values, columns=analysed.index)[terms]
    targets = [estimates_of(own, estimand).reindex(columns=now.columns) for own in truths]
    worst = ((now.mean() - pd.concat(targets)) ** 2).mean().idxmax()
    parts = influences([mar, *truths], estimand, worst, STEP)
    residuals = np.zeros((len(truths), repeats, len(frame.rows)))
    if parts is not None:
        residuals = (parts[1:] - parts[0].mean(axis=0))[
            ..., fit.incomplete.rows.searchsorted(frame.rows)
        ]

    shares = _shares(allocation, frame, None if parts is None else residuals, costs, rates)
    contacted = np.array([frame.allocate(shares, size) for size in tried])
    answers, weights = Answers(fit), sample_of(mar).weights
    simulation = Simulation(
        estimand, now.columns, answers, weights, frame, contacted, rates, repeats, shared.seed
    )
    tasks = (
        Repeat(r, own.table(STEP * r, fit.items), residuals[s, r])
        for s, own in enumerate(truths)
        for r in range(repeats)
    )
    runs = simulation.run_all(fit, tasks, len(truths) * repeats, progress)

    waves = [{"cost": fixed_cost * n.any() + n @ costs, "answers": n @ rates} for n in contacted]
    rows = [
        wave
        | _summary(target, [run[k] for run in runs[s * repeats :][:repeats]], None if k else now)
        for s, target in enumerate(targets)
        for k, wave in enumerate(waves)
    ]
    names = pd.Index(list(scenarios), tupleize_cols=False)
    index = pd.MultiIndex.from_product([names, tried], names=["scenario", "size"])
    spread = pd.DataFrame(contacted, pd.Index(tried, name="size"), frame.labels)
    return Plan(pd.DataFrame(rows, index), spread, tolerance, budget, shared.seed)


def _sizes(sizes: Iterable[int], nonrespondents: int) -> list[int]:
    listed = list(sizes) if np.iterable(sizes) else []
    if not 0 < len(listed) <= MOST_SIZES:
        raise SettingError(
            f"sizes takes 1 to {MOST_SIZES} numbers of nonrespondents to contact, such as "
            f"[25, 50, 100]; got {sizes!r:.80}."
        )
    for size in listed:
        name = f"With {nonrespondents:,} unit nonrespondents, each of the sizes"
        require_count(name, size, 0, nonrespondents)
    return sorted({0, *map(int, listed)})


def _shares(
    allocation: str | Mapping[Hashable, float],
    strata: Strata,
    residuals: Floats | None,
    costs: Floats,
    rates: Floats,
) -> Floats:
    if isinstance(allocation, Mapping | pd.Series):
        return strata.each("allocation", allocation, positive=True)
    require_choice("allocation", allocation, ["proportional", "optimal"])
    if allocation == "proportional":
        return strata.counts.astype(float)
    if strata.labels.name is None or residuals is None:
        raise SettingError("allocation='optimal' needs strata= and one estimand, not a function.")
    return neyman_shares(strata, residuals.reshape(-1, len(strata.rows)), costs, rates)


def _summary(
    target: pd.DataFrame, outcomes: list[FollowupOutcome], stopped: pd.DataFrame | None
) -> dict[str, object]:
    """One row of the table. `stopped` has the estimates with no follow-up, for that row alone."""
    chances = np.diff(quantile_edges(len(outcomes)))
    if stopped is None:
        errors = pd.DataFrame(np.array([o.estimates for o in outcomes]) - target.iloc[::STEP])
        squares = errors**2 - np.array([o.surplus for o in outcomes])
    else:
        errors, chances = stopped.mean() - target, np.ones(len(outcomes))
        squares = errors**2 - surplus_variance(stopped)
    weights = chances.repeat(len(errors) // len(chances))
    term = squares.mul(weights, axis=0).sum().idxmax()
    square, square_mc = _average(squares[term].to_numpy(), weights)
    # Even a chain that stands still only doubles the square, so a larger surplus is chance.
    error = max(square, _average(errors[term].to_numpy() ** 2, weights)[0] / 2) ** 0.5
    row = {"term": term, "error": error, "error_mc": square_mc / (2 * error or 1)}
    row["bias"], row["bias_mc"] = _average(errors[term].to_numpy(), weights)
    for name, values in pd.DataFrame(outcomes).drop(columns=["estimates", "surplus"]).items():
        row[str(name)], row[f"{name}_mc"] = _average(values.to_numpy(), chances)
    return row


def _average(values: Floats, weights: Floats) -> tuple[float, float]:
    """A weighted mean over the repeats that have a value, and its Monte Carlo error.

    The repeats are in order of their quantiles, so second differences leave only their noise.
    """
    values, weights = values[~np.isnan(values)], weights[~np.isnan(values)]
    if len(values) < 3:
        return np.nan, np.nan
    noise = np.pad(np.diff(values, 2) ** 2 / 6, 1, mode="edge")
    weights = weights / weights.sum()
    return float(weights @ values), float(np.sqrt(weights**2 @ noise))
