"""The error that a plan predicts, beside the error seen when the follow-up is carried out.

Nonrespondents come from the survey's true law, not from the model, and each follow-up gets a
default fit. Plans are made for one survey in 5, since under a strong tilt they vary widely.

Run: python -m tests.studies.followup_plan [--repeats 1000] [--jobs 1]
"""

from argparse import Namespace
from functools import partial

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.studies import followup_designs as designs
from tests.studies.harness import options, run, show

SIZES, SURVEYS_PER_PLAN = [25, 100], 5


def shifted(rng, delta, n=1000):
    x, missing = rng.standard_normal(n), rng.random(n) < 0.4
    return pd.DataFrame({"x": x, "y": rng.normal(x + delta * missing)}), missing, 0.4 * delta


# A survey, the scenario that is true of it, and the follow-up's response rate.
SCENES = {
    "MAR": (partial(shifted, delta=0), mi.MAR(), 1),
    "shift, 60% answer": (partial(shifted, delta=1), mi.Shift("y", 1), 0.6),
    "clusters, tilt": (designs.clusters, mi.Tilt("y", 0.25), 1),
    "skewed, log tilt": (designs.skewed, mi.Tilt("y", 2, log=True), 1),
}


def seen(rng):
    for scene, (survey, _, rate) in SCENES.items():
        full, missing, _ = survey(rng)
        tables = {size: designs.follow_up(rng, full, missing, size, rate) for size in SIZES}
        for size, table in {0: designs.observed(full, missing), **tables}.items():
            error = designs.pooled_mean(rng, table)["estimate"] - full["y"].mean()
            yield {"scene": scene, "size": size, "square": error**2}


def predicted(rng):
    for scene, (survey, scenario, rate) in SCENES.items():
        fit = designs.fitted(rng, designs.observed(*survey(rng)[:2]))
        settings = {"sizes": SIZES, "tolerance": 1, "unit_cost": 1, "response_rate": rate}
        plan = mi.plan_followup(fit, {scene: scenario}, mi.Mean("y"), **settings, rng=rng)
        for (_, size), error in plan.table["error"].items():
            yield {"scene": scene, "size": size, "square": error**2}


def main():
    settings, cell = options(__doc__, 1000), ["scene", "size"]
    fewer = Namespace(repeats=max(settings.repeats // SURVEYS_PER_PLAN, 1), jobs=settings.jobs)
    plans = run(predicted, fewer).set_index(cell)["square"]
    squares = run(seen, settings).groupby(cell, sort=False)["square"]
    sides = {"seen": squares, "predicted": plans.groupby(cell, sort=False)}
    table = pd.DataFrame({name: np.sqrt(own.mean()) for name, own in sides.items()})
    table["ratio"] = table["predicted"] / table["seen"]
    relative = np.hypot(*(own.sem() / (2 * own.mean()) for own in sides.values()))
    table["its MC error"] = table["ratio"] * relative
    close = (np.sqrt(plans) / table["seen"].reindex(plans.index)).between(0.8, 1.2)
    table["plans within 20%"] = close.groupby(cell).mean()
    show("Root mean square error of the mean of y against the complete sample, n = 1,000", table)
    assert table["ratio"].between(0.8, 1.2).all()


if __name__ == "__main__":
    main()
