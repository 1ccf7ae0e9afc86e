"""A default fit and 20 completed tables, beside Amelia, mice and jomo. One thread, unless said."""

from functools import partial

import numpy as np

import mnarimpute as mi
from mnarimpute.jobs import thread_count
from tests.benchmarks.measuring import Line, in_r, seconds, timed
from tests.benchmarks.surveys import amounts, clustered, size, wide

M = 20
# Rows, columns, seeds, how many tables a peer makes, and the ratios to reach and aim for.
SIZES = [(7_000, 3, [11, 12, 13], M, 4, 8), (90_000, 10, [11, 12], 4, 3, 6)]


def complete(table, seed, m=M, threads=None, **settings):
    """Fit, and build each completed table in turn. Gives the fit and the last of them."""
    fit = mi.fit(table, threads=threads, progress=False, rng=seed, **settings)
    imputations = fit.impute(m=m, rng=seed)
    for index in range(m):
        completed = imputations[index]
    return fit, completed


def warm_up():
    complete(amounts(300, 3), 0)


def on_one_thread(table, repeats=1, **settings):
    return seconds(partial(complete, table, threads=1, **settings), repeats, warm_up)


def by_peer(table, peer, m, **settings):
    """A peer's time grows in proportion to m, so it is scaled up from fewer tables."""
    return in_r("completing", table, peer=peer, m=m, **settings) * M / m


def lines(shrink):
    """The peers are given logarithms, as an expert would give them."""
    cores = thread_count(None)
    for rows, columns, seeds, m, least, aim in SIZES:
        for seed in seeds:
            table = amounts(rows // shrink, columns, seed=seed)
            job, own = (
                f"Fit and {M} tables, {size(table)}, table {seed}",
                on_one_thread(table, 3 if m == M else 1),
            )
            yield Line(job, own, "s", "Amelia", by_peer(np.log(table), "Amelia", m), least, aim)
        yield Line(job, own, "s", "mice", by_peer(np.log(table), "mice", m // 4))
        theirs = by_peer(np.log(table), "Amelia", m, cores=cores)
        yield Line(f"{job}, {cores} cores", timed(complete, table, 1)[0], "s", "Amelia", theirs, 2)


def many_columns(shrink):
    table = wide(2000 // shrink, max(100 // shrink, 5))
    job, own = f"Fit and {M} tables, {size(table)}", on_one_thread(table)
    yield Line(job, own, most=30)
    yield Line(job, own, "s", "Amelia", by_peer(table, "Amelia", 2), 2)
    yield Line(job, own, "s", "mice", by_peer(table, "mice", 1, maxit=1) * 5, 2)


def clusters(shrink):
    table = clustered(20_000 // shrink, 1000 // shrink)
    taken = on_one_thread(table, design=mi.Design(clusters="cluster"))
    iterations = 1000 + 100 * (M - 1)  # its default burn-in, and a tenth of its default spacing
    theirs = (
        in_r("jomo_iteration", table.astype({"scale": "category", "yes": "category"})) * iterations
    )
    yield Line(f"Fit and {M} tables, {size(table)}, clustered", taken, "s", "jomo", theirs, 10, 20)
