"""A regression on 100 imputations beside mice, and design-based estimates beside svy.

The design has weights and 20 strata of 10 clusters. svy is timed if it is installed.
"""

import importlib.util
from functools import partial

import numpy as np
import pandas as pd

import mnarimpute as mi
from mnarimpute.inference import analyse
from mnarimpute.inference.tables import Frames
from tests.benchmarks.measuring import Line, in_r, seconds
from tests.benchmarks.sensitivity import MODEL, survey
from tests.benchmarks.surveys import amounts, size

DESIGN = mi.Design(weights="w", strata="h", clusters="c")
JOBS = {
    "Mean": (mi.Mean("y1"), lambda sample: sample.estimation.mean("y1")),
    "Mean in 50 domains": (mi.Mean("y1", by="g"), lambda s: s.estimation.mean("y1", by="g")),
    "Regression": (MODEL, lambda sample: sample.glm.fit(y="y1", x=["x1", "x2"])),
}


def designed(rows, m):
    rng = np.random.default_rng(0)
    fixed = {name: rng.integers(0, top, rows) for name, top in [("h", 20), ("c", 10), ("g", 50)]}
    fixed["w"] = rng.uniform(1, 5, rows)
    parts = (amounts(rows, 3, covariates=2, gaps=0, seed=seed) for seed in range(m))
    return [part.join(pd.DataFrame(fixed)) for part in parts]


def svy_seconds(job, tables):
    import polars
    import svy

    frames, design = [polars.from_pandas(t) for t in tables], {"stratum": "h", "psu": "c"}
    return seconds(lambda _: [job(svy.Sample(f, svy.Design(**design, wgt="w"))) for f in frames], 3)


def own_seconds(estimand, tables):
    frames = Frames(tables)
    return seconds(lambda _: analyse(frames, estimand, DESIGN), 3)


def lines(shrink):
    table = survey(shrink)
    imputations = mi.fit(table, progress=False, rng=1).impute(m=100, rng=1)
    own, peer = seconds(lambda _: imputations.pool(MODEL)), in_r("pooling", table, m=100)
    yield Line(f"Regression on 100 imputations, {size(table)}", own, "s", "mice", peer, 10, 20)
    for rows, m in [(6_609 // shrink, 20), (1_000_000 // shrink, 5)]:
        tables = designed(rows, m)
        for name, (estimand, job) in JOBS.items():
            own = 1000 * own_seconds(estimand, tables) / m
            line = partial(Line, f"{name} with a design, each table of {rows:,} rows", own, "ms")
            if importlib.util.find_spec("svy"):
                yield line("svy", 1000 * svy_seconds(job, tables) / m, 2)
            else:
                yield line()
