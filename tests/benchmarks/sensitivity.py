"""A fit, 11 shifts, m = 20 and a pooled regression on logged amounts, beside mice's mnar.norm.

mice is timed as it comes, with 5 iterations, and with the 1 that is enough for a single item.
"""

import numpy as np

import mnarimpute as mi
from tests.benchmarks.measuring import Line, in_r, seconds
from tests.benchmarks.surveys import amounts, size

DELTAS, MODEL = np.linspace(-1, 1, 11).tolist(), mi.Regression("y1 ~ x1 + x2")
TARGETS = {5: (20, 40), 1: (2, None)}  # the ratios to reach and to aim for, by mice's iterations


def survey(shrink):
    return np.log(amounts(6_609 // shrink, 3, covariates=2))


def grid(table, seed):
    fit = mi.fit(table, progress=False, rng=seed)
    return [fit.impute(mi.Shift("y1", delta), rng=seed).pool(MODEL) for delta in DELTAS]


def lines(shrink):
    table = survey(shrink)
    own, job = seconds(lambda seed: grid(table, seed)), f"Fit, 11 scenarios, pooled, {size(table)}"
    for iterations, targets in TARGETS.items():
        peer = in_r("shifts", table, deltas=DELTAS, iterations=iterations)
        for pooled, theirs in zip(grid(table, 0), peer["estimates"], strict=True):
            assert (abs(pooled.estimate - theirs) < 2 * pooled.std_error).all(), "answers differ"
        yield Line(job, own, "s", f"mice, maxit = {iterations}", peer["seconds"], *targets)
