"""Large tables, each in a process of its own so that its peak memory is its own.

A minute stands for "practical". A run that is stopped at its limit shows as infinite.
"""

import math
import warnings
from typing import NamedTuple

import pandas as pd

import mnarimpute as mi
from tests.benchmarks.imputing import M, complete, warm_up
from tests.benchmarks.measuring import Line, apart, peak_memory, timed
from tests.benchmarks.surveys import amounts, with_levels

PRACTICAL, LONGEST = 60, 210  # seconds


class Cost(NamedTuple):
    seconds: float = math.inf
    peak: float = math.inf
    added: float = math.inf  # to the memory of the loaded libraries
    unsettled: float = math.inf  # warnings that the chains disagree
    sweeps: str = "stopped"


def measured(rows, columns, m, levels):
    warm_up()
    idle = peak_memory()
    table = with_levels(rows, columns, levels) if levels else amounts(rows, columns)
    with warnings.catch_warnings(record=True, action="always") as caught:
        elapsed, (fit, _) = timed(complete, table, 1, m)
    assert len(fit.items) + len(fit.covariates) == table.shape[1], "a column was left out"
    peak, run = peak_memory(), fit.model.run.schedule
    unsettled = sum(note.category is mi.ConvergenceWarning for note in caught)
    return Cost(elapsed, peak, peak - idle, unsettled, f"{run.warmup + run.sweeps:,} sweeps")


def cost(rows, columns, m=M, levels=0, limit=PRACTICAL + 5):
    return apart(measured, rows, columns, m, levels, limit=limit) or Cost()


def million(shrink):
    """A million rows by 10 with 30% gaps and m = 20, beside a tenth of them."""
    rows = 1_000_000 // shrink
    small, large = cost(rows // 10, 10), cost(rows, 10, limit=LONGEST)
    for name, own in {f"{rows // 10:,} × 10": small, f"{rows:,} × 10": large}.items():
        yield Line(f"{name}: time, {own.sweeps}", own.seconds)
        yield Line(f"{name}: peak memory", own.peak, "GB", most=3)
        yield Line(f"{name}: convergence warnings", own.unsettled, "", most=0)
    yield Line("Ten times the rows: time", large.seconds / small.seconds, "×", most=12)
    yield Line("Ten times the rows: added memory", large.added / small.added, "×", most=10)


def shapes(shrink):
    """A covariate of 500 levels, 50 columns, and 1,000 imputations."""
    rows, levels = 6_609 // shrink, 500 // shrink
    for name, settings in {
        f"{rows:,} × 3 and {levels} levels": {"columns": 3, "levels": levels},
        f"{rows:,} × {max(50 // shrink, 5)}": {"columns": max(50 // shrink, 5)},
        f"{rows:,} × 3, m = 1,000": {"columns": 3, "m": 1000},
    }.items():
        own = cost(rows, **settings)
        yield Line(f"{name}: time, {own.sweeps}", own.seconds, most=PRACTICAL)
        yield Line(f"{name}: peak memory", own.peak, "GB")


def threads(shrink):
    """Two threads beside one, which must give the same tables."""
    warm_up()
    rows = 30_000 // shrink
    table = amounts(rows, 5)
    (one, (_, first)), (two, (_, second)) = (timed(complete, table, 1, M, n) for n in (1, 2))
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    yield Line(f"Two threads, {rows:,} × 5", two, "s", "one thread", one, 1.7)
