"""The length of a run of Markov chains, and whether they agree."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import require_count

MOST_COMPONENTS = 200
R_HAT, ESS = 1.05, 80  # chains agree on a quantity that is within these

Traces = Mapping[str, Floats]  # (chains, draws) of each quantity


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
