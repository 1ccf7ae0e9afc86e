"""Files as people have them, on one thread, beside mice as it comes; and the size of saved fits."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.benchmarks.imputing import M, by_peer, on_one_thread
from tests.benchmarks.measuring import Line, timed
from tests.benchmarks.startup import python
from tests.benchmarks.surveys import questionnaire, size, with_levels
from tests.studies.real_tables import ITEMS, blanked

MOST_ROWS = 4000


def with_gaps(path, rows):
    """A file with its own gaps or, if it has none, with a quarter of its numbers removed."""
    rng, table = np.random.default_rng(1), pd.read_csv(path)
    table = table.sample(min(rows, len(table)), random_state=rng).sort_index()
    items = ITEMS.get(path.stem, "").split() or list(table.select_dtypes("number"))
    return table if table.isna().any(axis=None) else blanked(table, items, rng)


def real(shrink, paths=()):
    ratios = []
    for path in paths:
        table = with_gaps(path, MOST_ROWS // shrink)
        with warnings.catch_warnings(action="ignore", category=mi.MnarImputeWarning):
            own = on_one_thread(table, 3)
        job = f"Fit and {M} tables, {path.stem}, {size(table)}"
        yield (line := Line(job, own, "s", "mice", by_peer(table, "mice", 4), 2))
        ratios.append(line.ratio)
    if ratios:
        yield Line(
            "Real files: geometric mean", 1, "", "mice", np.exp(np.log(ratios).mean()), 4, 10
        )


def whole_run(shrink):
    """`mnarimpute run` with its scenarios and report, beside mice's imputations alone."""
    for seed in (1, 2):
        table = questionnaire(2200 // shrink, max(36 // shrink, 3), seed=seed)
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(file := Path(folder, "survey.csv"), index=False)
            command = ["run", file, "--out", f"{folder}/out", "--seed=1", "--threads=1"]
            own = timed(python, "-m", "mnarimpute", *command)[0]
            saved = Path(folder, "out", "fit.mnar").stat().st_size / 1e6
        job = f"questionnaire, {size(table)}, table {seed}"
        yield Line(f"`run`, {job}", own, "s", "mice", by_peer(table, "mice", 4), 2, 5)
        yield Line(f"Saved fit, {job}", saved, "MB", most=10)


def saved_levels(shrink):
    table = with_levels(20_000 // shrink, 3, levels := 2000 // shrink)
    with tempfile.TemporaryDirectory() as folder:
        mi.fit(table, progress=False, rng=1).save(file := Path(folder, "fit.mnar"))
        job = f"Saved fit, {size(table)}, {levels:,} levels"
        yield Line(job, file.stat().st_size / 1e6, "MB", most=20)
