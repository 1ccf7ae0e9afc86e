"""A default fit and 20 completed tables with 30% gaps, beside Amelia and mice on logarithms."""

from functools import partial

import mnarimpute as mi
from mnarimpute.jobs import thread_count
from tests.benchmarks.measuring import Line, in_r, seconds
from tests.benchmarks.surveys import amounts, size

M = 20
# Rows, columns, repeats, how many tables mice makes, and the ratios to reach and to aim for.
SIZES = [(6_609, 3, 5, M, 2, 4), (100_000, 10, 1, 2, 1, 2)]


def complete(table, seed, m=M, threads=None):
    """Fit, and build each completed table in turn. Gives the fit and the last of them."""
    fit = mi.fit(table, threads=threads, progress=False, rng=seed)
    imputations = fit.impute(m=m, rng=seed)
    for index in range(m):
        completed = imputations[index]
    return fit, completed


def warm_up():
    complete(amounts(300, 3), 0)


def lines(shrink):
    cores = thread_count(None)
    for rows, columns, repeats, by_mice, least, aim in SIZES:
        table = amounts(rows // shrink, columns)
        own = seconds(partial(complete, table), repeats, warm_up)
        line = partial(Line, f"Fit and {M} tables, {size(table)}", own, "s")
        peer = partial(in_r, "completing", table, repeats=min(repeats, 3))
        yield line("Amelia", peer(peer="Amelia", m=M), least, aim)
        yield line(f"Amelia on {cores} cores", peer(peer="Amelia", m=M, cores=cores), least, aim)
        name = "mice" if by_mice == M else f"mice, scaled up from m = {by_mice}"
        yield line(name, peer(peer="mice", m=by_mice) * M / by_mice)
