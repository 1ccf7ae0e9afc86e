"""Time every job beside its peers, and print one table.

Run: python -m tests.benchmarks [NAME ...] [--shrink 1] [--files CSV ...]

It needs Linux, R with bayesm, Amelia, mice, jomo, survey, mitools, jsonlite, and the `benchmarks`
dependency group. Times are by the wall clock, with compiled code cached and on all cores unless a
line says not.
A ratio above 1 is a win. The exit status is 1 if a benchmark fails or misses what it must reach.
"""

import argparse
import os
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import pandas as pd

from tests.benchmarks import (
    estimates,
    explorer,
    files,
    followup,
    growth,
    imputing,
    regression,
    replicates,
    scaling,
    screening,
    sensitivity,
    startup,
    sweeps,
)
from tests.studies.harness import markdown

BENCHMARKS = {
    "sweeps": sweeps.lines,
    "imputing": imputing.lines,
    "wide": imputing.many_columns,
    "clusters": imputing.clusters,
    "real": files.real,
    "questionnaire": files.whole_run,
    "saved": files.saved_levels,
    "sensitivity": sensitivity.lines,
    "estimates": estimates.lines,
    "replicates": replicates.lines,
    "regression": regression.lines,
    "screening": screening.lines,
    "million": scaling.million,
    "shapes": scaling.shapes,
    "growth": growth.lines,
    "threads": scaling.threads,
    "startup": startup.lines,
    "first-run": startup.first_run,
    "followup": followup.lines,
    "explorer": explorer.lines,
}
# These would slow imports, or keep OpenBLAS from the kernels that suit the processor.
UNSET = {"PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def figure(value, unit):
    if value is None:
        return ""
    digits = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return digits + unit if unit in ("", "×", "/s") else f"{digits} {unit}"


def row(line):
    bound = "" if line.most is None else f"≤ {figure(line.most, line.unit)}"
    return {
        "Job": line.job,
        "Ours": figure(line.ours, line.unit),
        "Peer": line.peer and f"{line.peer}: {figure(line.theirs, line.unit)}",
        "Ratio": figure(line.ratio, "×"),
        "Must reach": bound or figure(line.least, "×"),
        "Aim for": figure(line.aim, "×"),
        "Met": {True: "yes", False: "NO", None: ""}[line.met],
    }


def rows(name, shrink):
    """A benchmark's rows. One that fails says so in a row, and the others still run."""
    start = time.perf_counter()
    try:
        yield from map(row, BENCHMARKS[name](shrink))
    except Exception as error:
        traceback.print_exc()
        yield {"Job": f"{name}: {type(error).__name__}", "Met": "NO"}
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows by this, to try out")
    parser.add_argument("--files", type=Path, nargs="+", default=[], help="the tables for `real`")
    settings = parser.parse_args()
    BENCHMARKS["real"] = partial(files.real, paths=settings.files)
    if unknown := set(settings.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    wanted = {key: value for key, value in os.environ.items() if key not in UNSET} | ONE_BLAS_THREAD
    if wanted != dict(os.environ):  # libraries read these as they load, so start again
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], wanted)
    names = settings.names or BENCHMARKS
    table = pd.DataFrame([each for name in names for each in rows(name, settings.shrink)])
    print(markdown(table))
    sys.exit(int((table["Met"] == "NO").any()))


if __name__ == "__main__":
    main()
