"""Bias and coverage when values are known only to lie under a limit or in a bracket.

python -m tests.studies.ranges --repeats 300
"""

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.studies import harness

EDGES = np.array([0, 20_000, 35_000, 50_000, 75_000, 100_000, np.inf])


def detection_limit(rng, n=500):
    """A lognormal level, of which 40% lie under a limit of 5. Returns the full table too."""
    x = rng.normal(size=n)
    full = pd.DataFrame({"x": x, "level": np.exp(1.863 + 0.6 * x + 0.8 * rng.normal(size=n))})
    return full.assign(level=full.level.mask(full.level < 5)), full


def brackets(rng, n=500):
    """The richer people are, the more often they give only a bracket. The top one is open."""
    x = rng.normal(size=n)
    logs = 10.8 + 0.4 * x + 0.55 * rng.normal(size=n)
    full = pd.DataFrame({"x": x, "income": np.exp(logs).round()})
    place = EDGES.searchsorted(full.income, "right") - 1
    coarse = rng.random(n) < np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.7])[place]
    high = np.where(coarse & (place < 5), EDGES[place + 1], np.nan)
    ends = {"low": np.where(coarse, EDGES[place], np.nan), "high": high}
    return full.assign(income=full.income.mask(coarse), **ends), full


DESIGNS = {
    "Detection limit": (detection_limit, "level", (None, 5), np.exp(1.863 + 0.5), 0.6),
    "Brackets": (brackets, "income", ("low", "high"), np.exp(10.8 + (0.16 + 0.3025) / 2), 0.4),
}


def one_repeat(rng):
    for design, (make, name, between, mean, slope) in DESIGNS.items():
        data, full = make(rng)
        fit = mi.fit(data, columns={name: mi.Column(between=between)}, threads=1, rng=rng)
        imputations = fit.impute(rng=rng)
        for term, estimand, truth in (
            ("Mean", mi.Mean(name), mean),
            ("Slope of the log", mi.Regression(f"log({name}) ~ x"), slope),
        ):
            own = imputations.combined(estimand).iloc[-1]
            before = mi.Imputations.from_tables([full, full]).combined(estimand).iloc[-1]
            yield {
                "Design": design,
                "Estimand": term,
                "error": own.estimate - truth,
                "change": own.estimate - before.estimate,
                "std_error": own.std_error,
                "covered": own.lower <= truth <= own.upper,
                "full": before.lower <= truth <= before.upper,
            }


def main():
    results = harness.run(one_repeat, harness.options(__doc__, 300))
    means = results.groupby(["Design", "Estimand"], sort=False).mean()
    table = {
        "Bias in standard errors": means.error / means.std_error,
        "Change from the full data, in standard errors": means.change / means.std_error,
        "Coverage": means.covered,
        "Coverage with the full data": means.full,
    }
    harness.show("Known ranges", pd.DataFrame(table))


if __name__ == "__main__":
    main()
