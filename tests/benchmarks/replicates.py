"""Pooling domain means under replicate weights, beside R's survey with mitools."""

import time

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import mnarimpute as mi
from tests.benchmarks.measuring import Line, apart, in_r, peak_memory

REPLICATES, M, DOMAINS = 80, 20, 50
DESIGN = {"weights": "w", "replicates": "rep*", "replication": "fay"}


def survey(rows):
    """The columns that the tables share, and each table's y, of which 30% is imputed."""
    from scipy.linalg import hadamard

    rng = np.random.default_rng(1)
    weights, stratum = rng.integers(20, 200, rows) * 1.0, rng.integers(1, REPLICATES, rows)
    signs = hadamard(128)[stratum, :REPLICATES] * rng.choice([-1, 1], (rows, 1))
    names = [f"rep{r + 1}" for r in range(REPLICATES)]
    shared = pd.DataFrame(weights[:, None] * (1 + signs / 2), columns=names)
    shared = shared.assign(w=weights, domain=rng.integers(DOMAINS, size=rows))
    draws = rng.lognormal(10, 0.7, (M + 1, rows)).round()
    return shared, np.where(rng.random(rows) < 0.3, draws[1:], draws[0])


def ours(rows):
    """From the completed tables to the pooled table, as R is timed."""
    shared, values = survey(rows)

    def pooled(count, m):
        tables = [shared.iloc[:count].assign(y=y[:count]) for y in values[:m]]
        start = time.perf_counter(), time.process_time()
        imputations = mi.Imputations.from_tables(tables, design=mi.Design(**DESIGN))
        table = imputations.pool(mi.Mean("y", by="domain"))
        return time.perf_counter() - start[0], time.process_time() - start[1], table

    pooled(2_000, 2)  # R's packages are loaded beforehand too
    return *pooled(rows, M), peak_memory()


def lines(shrink):
    rows = 100_000 // shrink
    wall, cpu, table, memory = apart(ours, rows, limit=600)
    shared, values = survey(rows)
    wide = shared.assign(**{f"y_{t}": y for t, y in enumerate(values, 1)})
    theirs = in_r("replicated_means", wide, m=M)
    assert_allclose(table["estimate"], theirs["estimate"], rtol=1e-8)
    assert_allclose(table["std_error"], theirs["std_error"], rtol=1e-6)
    job, peer = (
        f"{DOMAINS} means, {rows:,} rows, {REPLICATES} replicates, m = {M}",
        "survey, mitools",
    )
    yield Line(job, wall, "s", peer, theirs["wall"], least=20)
    yield Line(f"{job}, CPU", cpu, "s", peer, theirs["cpu"], least=20)
    yield Line(f"{job}, memory", memory, "GB", most=1.5)
