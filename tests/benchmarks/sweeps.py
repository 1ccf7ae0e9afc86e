"""One sweep with 30 components on one thread, beside bayesm's rnmixGibbs.

Effective draws are of the mixture's mean log density at 200 rows, which no relabelling changes,
over the second half of a chain. The priors differ, and short chains give only a rough figure.
Ours is the median of three chains.
"""

import numpy as np
from arviz_stats.base import array_stats

from mnarimpute.mixture.chain import Chain
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Prior, lay_out
from mnarimpute.mixture.sweep import run_sweeps
from tests.benchmarks.measuring import Line, in_r, seconds
from tests.benchmarks.surveys import amounts, size

COMPONENTS, PROBES = 30, 200
# Rows, columns, sweeps, and the ratios to reach for a sweep and for effective draws.
SIZES = [(6_609, 3, 2_000, 14, None), (100_000, 5, 400, 16, 10), (20_000, 20, 400, 8, 5)]


def log_density(state, rows):
    """Up to a constant."""
    whitening = np.tril(state.whitening)[:, 1:]
    scores = whitening @ np.column_stack([np.ones(len(rows)), rows]).T
    heights = state.log_weights + np.log(np.diagonal(whitening, 1, 1, 2)).sum(axis=1)
    return np.logaddexp.reduce(heights[:, None] - (scores**2).sum(axis=1) / 2).mean()


def ours(values, count, seed):
    matrix, layout = arrange(Matrix.of(values))
    chain = Chain(np.random.default_rng(seed), matrix, layout, lay_out(Prior(), matrix), COMPONENTS)
    list(chain.warm_up(count // 2))

    def sweep(count):
        run_sweeps(chain.rng, layout, chain.constants, chain.state, count)
        return chain.state

    trace = [log_density(sweep(1), values[:PROBES]) for _ in range(count // 2)]
    few = count // 20
    return {"trace": trace, "seconds": seconds(lambda _: sweep(few)) / few}


def draws_per_second(run):
    kept = np.array(run["trace"])
    return float(array_stats.ess(kept[None])) / (len(kept) * run["seconds"])


def lines(shrink):
    for rows, columns, count, least, effective in SIZES:
        logs = np.log(amounts(rows // shrink, columns, gaps=0))
        table = (logs - logs.mean()) / logs.std()
        own = [ours(np.ascontiguousarray(table), count, seed) for seed in range(3)]
        peer = in_r("sweeps", table, components=COMPONENTS, count=count, probes=PROBES)
        own_ms, peer_ms = 1000 * np.median([run["seconds"] for run in own]), 1000 * peer["seconds"]
        yield Line(f"One sweep, {size(table)}", own_ms, "ms", "bayesm", peer_ms, least)
        own_rate, peer_rate = np.median([*map(draws_per_second, own)]), draws_per_second(peer)
        yield Line(
            f"Effective draws, {size(table)}", own_rate, "/s", "bayesm", peer_rate, effective
        )
