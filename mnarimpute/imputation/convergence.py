"""Running the chains until they agree on what they impute."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from mnarimpute.imputation.drawing import Nudges
from mnarimpute.imputation.monitor import Measures, Monitor
from mnarimpute.jobs import Report, run_jobs
from mnarimpute.mcmc import ESS, R_HAT, Schedule, Traces, diagnose
from mnarimpute.mixture.chain import EXPLORING_SWEEPS, FIRST_TRUNCATION, Chain
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.guard import Guard
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Prior, lay_out
from mnarimpute.streams import stream
from mnarimpute.table.blanks import Blanks
from mnarimpute.table.curves import NO_SAY, Curve

WARMUP, FIRST_SWEEPS, DOUBLINGS = 150, 250, 4
KEPT = 200  # draws, over all chains
# Mixtures have many modes, and chains can differ for ever over a few odd rows. A difference of
# under this many standard errors widens an interval by under 5%, and earns one doubling at most.
IMPACT = 0.3
# In sweeps times cells: past the first, a minor difference earns no doubling; past the second, no
# run is doubled more than once. That one allows for sweeps costing more as K grows.
CHEAP, DEAR = 50_000_000, 200_000_000


@dataclass(frozen=True)
class Posterior:
    """The kept draws, chain after chain, and the run that gave them."""

    draws: tuple[Mixture, ...]
    guard: Guard
    traces: Traces
    impacts: dict[str, float]
    schedule: Schedule  # as it turned out
    nudges: Nudges = field(default_factory=dict)

    @property
    def best(self) -> Mixture:
        """The draw of highest `log_density`."""
        return max(self.draws, key=lambda draw: draw.log_density)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        return diagnose(self.traces).assign(impact=pd.Series(self.impacts, dtype=float))

    def laggards(self, *, minor: bool = False) -> pd.DataFrame:
        """The quantities on which the chains disagree enough to matter, or at all, worst first."""
        table = self.diagnostics
        lagging = (table["r_hat"] > R_HAT) | ~(table["ess"] >= ESS)
        if not minor and len(self.draws) >= ESS:
            lagging &= table["impact"] > IMPACT
        return table[lagging].sort_values("impact", ascending=False)


def sample(
    blanks: Blanks,
    prior: Prior,
    schedule: Schedule,
    seed: int,
    threads: int,
    report: Report,
    starts: Sequence[Mixture] = (),
) -> Posterior:
    """Run the chains. Unless `sweeps` is set, double the run until they agree, up to a bound."""
    schema, respondents = blanks.schema, Matrix(*blanks.for_fitting())
    ties = [
        NO_SAY if isinstance(c, Curve) else schema.scales[c].tie_variance
        for c in schema.coordinates
    ]
    constants = lay_out(prior, respondents, np.array(ties), schema.followup is not None)
    guard = Guard.of(respondents, np.array([schema.scales[n].margin for n in schema.responses]))
    monitor = Monitor(blanks, respondents, guard, stream(seed, "probe"))
    respondents, layout = arrange(respondents)
    chains = [
        Chain(stream(seed, "fit", number), respondents, layout, constants, schedule.components)
        for number in range(schedule.chains)
    ]
    if chains[0].needs_compiling:
        report("Compiling the sampler, on this first run only", 1, 0)
    chains[0].compile()
    warmup = WARMUP if schedule.warmup is None else schedule.warmup
    sweeps = schedule.sweeps or FIRST_SWEEPS
    firsts = [
        starts[n * len(starts) // len(chains)] if starts else None for n in range(len(chains))
    ]
    jobs = [chain.warm_up(warmup, first) for chain, first in zip(chains, firsts, strict=True)]
    run_jobs(jobs, threads, partial(report, "Warming up", len(chains) * warmup))
    for doubling in range(DOUBLINGS + 1):
        doing = "Sampling longer, until the chains agree" if doubling else "Sampling"
        measured = _keep_draws(chains, monitor, sweeps, threads, partial(report, doing))
        truncation = max(chain.truncation for chain in chains)
        posterior = Posterior(
            draws=tuple(draw for chain in chains for draw in chain.draws),
            guard=guard,
            traces={name: own[..., 0] for name, own in measured.items()},
            impacts=monitor.impacts(measured),
            schedule=Schedule(truncation, len(chains), warmup, sweeps),
        )
        work, growth = sweeps * respondents.lower.size, max(truncation / FIRST_TRUNCATION, 1)
        fussy, spent = not doubling and work < CHEAP, doubling and work * growth > DEAR
        if schedule.sweeps or spent or posterior.laggards(minor=fussy).empty:
            break
        warmup, sweeps = warmup + sweeps, 2 * sweeps
        if not doubling:  # chains that disagree have each found only some of the structure
            looking = partial(report, "Looking for more components", len(chains) * EXPLORING_SWEEPS)
            run_jobs([chain.explore() for chain in chains], threads, looking)
            warmup += EXPLORING_SWEEPS
    return posterior


def _keep_draws(
    chains: list[Chain], monitor: Monitor, sweeps: int, threads: int, report: Callable[..., None]
) -> Measures:
    keep = min(math.ceil(KEPT / len(chains)), sweeps)
    measured: list[Measures] = [{} for _ in chains]
    jobs = [
        itertools.chain(chain.run(sweeps, keep), monitor.measure(chain, into))
        for chain, into in zip(chains, measured, strict=True)
    ]
    run_jobs(jobs, threads, partial(report, len(chains) * sweeps))
    return {name: np.array([own[name] for own in measured]) for name in measured[0]}
