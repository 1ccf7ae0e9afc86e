"""The package's own GLM and model matrix beside statsmodels and plain formulaic, in CPU time."""

import subprocess
import sys
import time
import timeit
from functools import partial

import numpy as np

from mnarimpute.expressions.formulas import read_formula
from mnarimpute.inference import Design
from mnarimpute.inference.domains import Domains
from mnarimpute.inference.glm import fit_glm
from mnarimpute.inference.regression import ModelMatrix
from mnarimpute.inference.tables import ColumnReader, Frames
from tests.benchmarks.estimates import designed
from tests.benchmarks.measuring import Line


def milliseconds(job):
    return 1000 * min(timeit.repeat(job, timer=time.process_time, number=1, repeat=5))


def import_milliseconds(module):
    code = (
        "import time, pandas; start = time.process_time(); "
        f"import {module}; print(time.process_time() - start)"
    )
    return 1000 * float(subprocess.check_output([sys.executable, "-c", code]))


def statsmodels_fit(family, x, y, weights):
    import statsmodels.api as sm

    if family == "gaussian":
        return sm.WLS(y, x.T, weights).fit().normalized_cov_params
    chosen = getattr(sm.families, family.title())()
    return sm.GLM(y, x.T, chosen, var_weights=weights).fit().normalized_cov_params


def own_matrices(formula, tables):
    columns = ColumnReader(tables)
    domains = Domains(columns, lambda _: Design().resolve(tables.table(0, ["w"])), ())
    matrix = ModelMatrix(read_formula(formula, tuple(tables.columns), ()), domains)
    return [matrix.build(index) for index in range(len(tables))]


def formulaic_matrices(formula, frames):
    """At its fastest: the first table's specification is used again, and arrays come out."""
    from formulaic import model_matrix

    spec = model_matrix(formula, frames[0], output="numpy").model_spec
    return [spec.get_model_matrix(frame) for frame in frames[1:]]


def lines(shrink):
    rows, m, rng = 6_609 // shrink, 20, np.random.default_rng(0)
    x = np.vstack([np.ones(rows), rng.normal(size=(4, rows))])
    y, weights = (x[1] > rng.logistic(size=rows)).astype(float), rng.uniform(1, 5, rows)
    for family in ("gaussian", "binomial", "poisson"):
        own = milliseconds(partial(fit_glm, family, x, y, weights, np.zeros(rows), "abcde"))
        peer = milliseconds(partial(statsmodels_fit, family, x, y, weights))
        yield Line(f"One {family} fit, {rows:,} rows × 5", own, "ms", "statsmodels", peer)
    own = import_milliseconds("mnarimpute.inference.glm, scipy.linalg.lapack")
    peer = import_milliseconds("statsmodels.genmod.generalized_linear_model")
    yield Line("Importing a GLM, after pandas", own, "ms", "statsmodels", peer)

    frames = designed(rows, m)
    for formula in ("y1 ~ x1 + x2", "y1 ~ x1 * C(h) + log(w)"):
        own = milliseconds(partial(own_matrices, formula, Frames(frames))) / m
        peer = milliseconds(partial(formulaic_matrices, formula, frames)) / m
        yield Line(f"Model matrix of {formula}, each of {m} tables", own, "ms", "formulaic", peer)
