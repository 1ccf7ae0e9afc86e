"""Running the chains until they agree on what they impute."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.inference.relations import Relation
from mnarimpute.jobs import Report, run_jobs
from mnarimpute.mcmc import Run, Schedule
from mnarimpute.mixture.bounds import TruncationBounds
from mnarimpute.mixture.chain import EXPLORING_SWEEPS, FIRST_TRUNCATION, Chain
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.encoding import Encoding
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.monitor import Measures, Monitor
from mnarimpute.mixture.prior import Constants, Prior, lay_out
from mnarimpute.mixture.quadratics import QUADRATIC_FLOOR
from mnarimpute.streams import stream

WARMUP, FIRST_SWEEPS, DOUBLINGS = 100, 100, 5
KEPT = 200  # draws, over all chains
DEAR = 200_000_000  # sweeps times cells, at K = 16; a run past this is not doubled again


def constants_for(
    encoding: Encoding, matrix: Matrix, prior: Prior, named: Sequence[Relation]
) -> Constants:
    followup, ties = encoding.codebook.followup is not None, np.zeros(matrix.lower.shape[1])
    own = [QUADRATIC_FLOOR] * len(encoding.quadratics) + [
        s.tie_variance for s in encoding.scales.values()
    ]
    ties[: len(own)] = own
    unshrunk = [any(name in own.columns for own in named) for name in encoding.levelled]
    return lay_out(prior, matrix, ties, followup, np.array(unshrunk + [False] * followup, bool))


def sample(
    encoding: Encoding,
    constraints: Constraints,
    prior: Prior,
    schedule: Schedule,
    seed: int,
    named: Sequence[Relation] = (),
    threads: int = 1,
    report: Report = lambda doing, total, done: None,
    starts: Sequence[Mixture] = (),
) -> Model:
    """Run the chains. Unless `sweeps` is set, double the run until they agree, up to a bound."""
    table, scales = constraints.table, encoding.scales
    respondents = encoding.respondents(constraints, constraints.fitted_rows)
    constants, margins = (
        constants_for(encoding, respondents, prior, named),
        np.zeros(len(encoding.latents)),
    )
    margins[: len(table.codebook.responses)] = [scales[n].margin for n in table.codebook.responses]
    bounds = TruncationBounds.of(respondents, margins).reaching(encoding.reaches(constraints))
    monitor = Monitor(encoding, constraints, respondents, bounds, stream(seed, "probe"))
    respondents, layout = arrange(respondents)
    chains = [
        Chain(stream(seed, "fit", number), respondents, layout, constants, schedule.components)
        for number in range(schedule.chains)
    ]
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
        traces = {name: own[..., 0] for name, own in measured.items()}
        ran = Schedule(truncation, len(chains), warmup, sweeps)
        run = Run(ran, traces, monitor.impacts(measured))
        draws = tuple(draw for chain in chains for draw in chain.draws)
        work, growth = sweeps * respondents.lower.size, max(truncation / FIRST_TRUNCATION, 1)
        spent = doubling > 1 and work * growth > DEAR
        if schedule.sweeps or spent or run.unconverged().empty:
            break
        warmup, sweeps = warmup + sweeps, 2 * sweeps
        if doubling == 1:  # chains that still disagree have each found only some of the structure
            looking = partial(report, "Looking for more components", len(chains) * EXPLORING_SWEEPS)
            run_jobs([chain.explore() for chain in chains], threads, looking)
            warmup += EXPLORING_SWEEPS
    return Model(prior, encoding, bounds, draws, run)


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
