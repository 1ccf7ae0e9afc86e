"""The length of a run of Markov chains, and whether they agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import require_count
from mnarimpute.notices import Notice, notice
from mnarimpute.phrases import option

MOST_COMPONENTS = 200
R_HAT, ESS = 1.05, 80  # chains agree on a quantity that is within these
# Mixtures have many modes, and chains can differ for ever over a few odd rows. A difference of
# under this many standard errors widens an interval by under 5%.
IMPACT = 0.3

Traces = Mapping[Any, Floats]  # (chains, draws) of each quantity


@dataclass(frozen=True)
class Schedule:
    """The length and size of a run. None leaves a number to the sampler."""

    components: int | None = None
    chains: int = 4
    warmup: int | None = None
    sweeps: int | None = None

    def __post_init__(self) -> None:
        require_count("chains", self.chains, 1, 64)
        for name, least, most in [
            ("components", 1, MOST_COMPONENTS),
            ("warmup", 0, 10**8),
            ("sweeps", 1, 10**8),
        ]:
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least, most)


def diagnose(traces: Traces) -> pd.DataFrame:
    """ArviZ's rank-normalised split R-hat and bulk effective sample size of each quantity."""
    from arviz_stats.base import array_stats

    draws = np.array(list(traces.values()))
    if draws.shape[1] == 1:  # R-hat needs two chains, so one chain stands as its two halves
        draws = draws[:, 0, : draws.shape[2] // 2 * 2].reshape(len(draws), 2, -1)
    table = pd.DataFrame(np.nan, pd.Index(traces, name="quantity"), ["r_hat", "ess"])
    if draws.shape[2] >= 4:
        moving = np.ptp(draws, axis=(1, 2)) > 0
        table[:] = 1.0, draws[0].size
        with np.errstate(all="ignore"):
            for name, measure in (("r_hat", array_stats.rhat), ("ess", array_stats.ess)):
                table.loc[moving, name] = measure(draws[moving]) if moving.any() else []
    return table


@dataclass(frozen=True, eq=False)
class Run:
    """How long the chains ran, and how well they agree on each monitored quantity."""

    schedule: Schedule  # as it turned out
    traces: Traces  # by `Term`
    impacts: Mapping[Any, float]  # of the chains' differences, in standard errors

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        return diagnose(self.traces).assign(impact=pd.Series(self.impacts, dtype=float))

    def unconverged(self) -> pd.DataFrame:
        """The quantities on which the chains disagree enough to matter, worst first."""
        table = self.diagnostics
        disagree = (table["r_hat"] > R_HAT) | ~(table["ess"] >= ESS)
        if next(iter(self.traces.values())).size >= ESS:
            disagree &= table["impact"] > IMPACT
        return table[disagree].sort_values("impact", ascending=False)

    def warnings(self) -> Iterator[Notice]:
        sweeps = self.schedule.sweeps or 0
        for quantity, worst in self.unconverged()[:1].iterrows():
            facts = {"quantity": str(quantity), "longer": option("sweeps", 4 * sweeps)}
            yield notice(
                "unconverged", sweeps=sweeps, r_hat=worst["r_hat"], ess=worst["ess"], **facts
            )
