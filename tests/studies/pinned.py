"""A digest of each seeded result, to show that a change to the code moves none of them.

Run: python -m tests.studies.pinned [--repeats 300] [--files A.csv ...] > before.txt

Run it again after the change, on the same machine, and compare the two outputs. It covers the
reference surveys, any files given, and `--repeats` random tables.
"""

import hashlib
from functools import partial

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.reference.surveys import SURVEYS, Survey
from tests.studies.harness import each, options
from tests.studies.random_tables import SHORT, random_call


def digest(compute):
    try:
        result = compute()
    except mi.MnarImputeError as error:
        return type(error).__name__
    tables = list(result) if isinstance(result, mi.Imputations) else [result]
    exact = [
        (t.to_csv(float_format="%.17g"), str(t.dtypes)) if isinstance(t, pd.DataFrame) else t
        for t in tables
    ]
    return hashlib.sha256(repr(exact).encode()).hexdigest()[:12]


def scenarios(y, data):
    from scipy import stats

    sd = float(data[y].std())
    return {
        "MAR": mi.MAR(),
        "scale": mi.Scale(y, 1.2),
        "shift": mi.Shift(y, stats.norm(0.2 * sd, 0.05 * sd), rows="unit"),
        "tilt": mi.Tilt(y, 0.3 / sd),
        "log tilt": mi.Tilt(y, 0.4, log=True, where=np.arange(len(data)) % 2 == 0),
        "top": mi.Reweight(top=0.3, factor=3),
        "weights": mi.Reweight(weights={1: 0.2}),
        "uncertain weights": mi.Reweight(concentration=30),
        "several": [mi.Reweight(multiply={1: 2}), mi.Tilt(y, -0.1 / sd), mi.Scale(y, 0.9)],
    }


def results(survey):
    data, settings, y, estimands = survey
    fit = mi.fit(data, **settings, progress=False, rng=1)
    stated, mean, short = scenarios(y, fit.data), mi.Mean(y), {"m": 4, "rng": 2}
    two = {name: stated[name] for name in ("MAR", "scale")}
    mar = fit.impute(**short).pool(mean).iloc[0]
    raised = mar["estimate"] + mar["std_error"]
    for name in ("summary", "violations", "diagnostics", "components"):
        yield name, getattr(fit, name)
    for name, scenario in stated.items():
        yield f"{name} tables", partial(fit.impute, scenario, **short)
        yield f"{name} pooled", partial(mi.compare, fit, [scenario], estimands, **short)
    yield "best draw", partial(fit.impute, stated["top"], draws="best", **short)
    wave = data[::3].copy()
    wave.loc[wave.index[:5], fit.covariates[-1:]] = None
    yield "new rows", partial(fit.impute, stated["tilt"], data=wave, **short)
    yield "achieved", lambda: fit.impute(stated["several"], **short).achieved()
    yield "sweep", lambda: mi.sweep(fit, items=fit.items[:3], **short).table
    search = {"threshold": raised, "within": (0.8, 2), "points": 3, **short}
    yield "tipping", lambda: mi.tipping_point(fit, partial(mi.Scale, y), mean, **search).curve
    yield "match", lambda: repr(mi.match(fit, mean, raised, **short))
    yield "flags", partial(mi.flags, fit, **short)
    yield "calibration", lambda: mi.calibration(fit, **short).cells
    yield "calls", partial(mi.call_list, fit, two, mean, **short)
    plan = {"sizes": [10], "tolerance": 1, "unit_cost": 1, "repeats": 4, "rng": 2}
    yield "plan", lambda: mi.plan_followup(fit, two, mean, progress=False, **plan).table
    yield "contrast", lambda: mi.followup_contrast(fit, two, m=40, rng=2).predictions
    halves = data.assign(half=np.arange(len(data)) % 2)
    briefly = {**settings, "sweeps": 20, "progress": False, "rng": 1}
    groups = partial(mi.fit_groups, halves, "half", **briefly)
    yield "groups", lambda: groups().impute([stated["tilt"], stated["scale"]], **short)


def from_file(path):
    """A tenth of the rows lose their last three numbers."""
    data = mi.read_table(path).dropna(axis=1, how="all")[:2000].copy()
    items = [name for name in data if data[name].dtype.kind in "if"][-3:]
    data[items] = data[items].astype(float)
    data.loc[data.index[::10], items] = np.nan
    y = max(items, key=lambda name: data[name].nunique())
    return Survey(data, {"sweeps": 40}, y, [mi.Quantile(y, 0.5)])


def survey_lines(name):
    try:
        found = list(results(SURVEYS[name]() if name in SURVEYS else from_file(name)))
    except mi.MnarImputeError as error:
        return [f"{name}: {type(error).__name__}"]
    return [f"{name}, {what}: {digest(compute)}" for what, compute in found]


def random_line(number):
    data, settings = random_call(number)
    fitting = partial(mi.fit, data, **settings, **SHORT, rng=number)
    return f"random table {number}: {digest(lambda: fitting().impute(m=2, rng=1))}"


def main():
    settings = options(__doc__, 300, files={"nargs": "*", "default": []})
    for lines in each(survey_lines, [*SURVEYS, *settings.files], settings):
        print(*lines, sep="\n")
    print(*each(random_line, range(settings.repeats), settings), sep="\n")


if __name__ == "__main__":
    main()
