"""Bias and coverage of the analyses that people publish, where the truth is known.

Run: python -m tests.studies.relations [--repeats 300] [--only NAME ...]

Bias is against the complete sample's estimate, in pooled standard errors. `width` is the pooled
standard error over the complete sample's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import mnarimpute as mi
from tests.studies.harness import options, run, show


class Problem(NamedTuple):
    full: pd.DataFrame
    blank: dict  # for each item, the rows that lack it
    estimand: object
    truth: dict  # by term
    clusters: object = None

    @property
    def given(self):
        return self.full.assign(**{n: self.full[n].mask(rows) for n, rows in self.blank.items()})


def noise(rng, n, count):
    return {f"noise{j}": rng.normal(size=n) for j in range(count)}


def clusters(rng):
    """60 clusters of 20, with an intraclass correlation of 1/3."""
    group, x = np.arange(1200) // 20, rng.normal(size=1200)
    y = 0.3 * x + rng.normal(0, 0.7, 60)[group] + rng.normal(size=1200)
    full = pd.DataFrame({"group": group, "x": x, "y": y})
    return Problem(full, {"y": rng.random(1200) < 0.45}, mi.Mean("y"), {"mean(y)": 0}, "group")


def panel(rng, visits=3):
    """Scores follow an autoregression, and high scorers leave."""
    lags = np.abs(np.subtract.outer(range(visits), range(visits)))
    y = rng.multivariate_normal(np.full(visits, 50), 100 * (0.4 + 0.6 * 0.6**lags), 300)
    leaves = rng.random(y.shape) < expit((y - 50) / 6 - 1.3 - 0.3 * (visits - 3))
    gone = np.pad(leaves[:, :-1].cumsum(axis=1) > 0, ((0, 0), (1, 0)))
    patient, visit = np.divmod(np.arange(y.size), visits)
    full = pd.DataFrame({"patient": patient, "visit": visit + 1, "y": y.ravel()})
    truth = {f"mean(y)[visit={visits}]": 50}
    return Problem(full, {"y": gone.ravel()}, mi.Mean("y", by="visit"), truth, "patient")


def trial(rng):
    """Two arms drift apart over four visits, each patient at a pace of their own."""
    patient, visit = np.divmod(np.arange(1200), 4)
    arm, (start, pace) = patient % 2, rng.normal(size=(2, 300))[:, patient]
    y = 50 + 6 * start + (2.5 * pace + 1.5 * arm) * visit + rng.normal(0, 4, 1200)
    leaves = (rng.random(1200) < expit((y - 50) / 6 - 1.8)).reshape(300, 4)
    gone = np.pad(leaves[:, :-1].cumsum(axis=1) > 0, ((0, 0), (1, 0)))
    full = pd.DataFrame({"patient": patient, "visit": visit, "arm": arm, "y": y})
    truth = {"visit": 0, "arm:visit": 1.5}
    return Problem(full, {"y": gone.ravel()}, mi.Regression("y ~ arm * visit"), truth, "patient")


def households(rng):
    """Rent is the household's, and whole households lack it."""
    home, level = np.arange(600) // 3, rng.normal(size=200)
    rent = np.round(900 + 200 * (0.6 * level + 0.8 * rng.normal(size=200)))[home]
    income = 3000 + 500 * level[home] + 500 * rng.normal(size=600)
    full = pd.DataFrame({"home": home, "income": income, "rent": rent})
    gone = (rng.random(200) < expit((income[::3] - 3000) / 700 - 1.5))[home] | (
        rng.random(600) < 0.1
    )
    blank = {"rent": gone, "income": (rng.random(600) < 0.15) & (np.arange(600) % 3 > 0)}
    return Problem(full, blank, mi.Regression("rent ~ income"), {"income": 0.12}, "home")


def sex_by_age(rng):
    age, male = rng.integers(20, 80, 1000), rng.integers(2, size=1000)
    y = 170 + 0.5 * age + male * (15 - 0.45 * age) + 15 * (rng.gamma(8, size=1000) - 8)
    full = pd.DataFrame({"age": age, "male": male, "y": y, **noise(rng, 1000, 3)})
    blank = {"y": rng.random(1000) < 0.4}
    return Problem(full, blank, mi.Regression("y ~ age * male"), {"age:male": -0.45})


def product(rng, size=0.5, lacking=("y",)):
    x, z, e = rng.normal(size=(3, 800))
    full = pd.DataFrame({"y": 0.5 * x + 0.5 * z + size * x * z + e, "x": x, "z": z})
    blank = {name: rng.random(800) < (0.4 if len(lacking) == 1 else 0.2) for name in lacking}
    full = full.assign(**noise(rng, 800, 4))
    return Problem(full, blank, mi.Regression("y ~ x * z"), {"x": 0.5, "x:z": size})


def arms(rng):
    arm, x = rng.integers(3, size=800), rng.normal(size=800)
    y = np.array([0.0, 0.4, 0.8])[arm] * x + rng.normal(size=800)
    full = pd.DataFrame({"arm": np.array(list("abc"))[arm], "x": x, "y": y, **noise(rng, 800, 4)})
    truth = {"arm[T.b]:x": 0.4, "arm[T.c]:x": 0.8}
    return Problem(full, {"y": rng.random(800) < 0.4}, mi.Regression("y ~ arm * x"), truth)


def nominal(rng, by_number=False):
    """Both the answer and response depend on a region, or on a number."""
    steps = np.linspace(-1.5, 1.5, 6)

    def chances(z):
        return softmax(np.outer(z, [0.9, 0, -0.9, 0.2]), axis=1)

    region = rng.integers(6, size=1000)
    z = rng.normal(size=1000) if by_number else steps[region]
    answer = (chances(z).cumsum(axis=1) < rng.random((1000, 1))).sum(axis=1)
    driver = z if by_number else np.array(list("qwerty"))[region]
    full = pd.DataFrame(
        {"driver": driver, "y": np.array(list("abcd"))[answer], **noise(rng, 1000, 6)}
    )
    shares = chances(np.random.default_rng(0).normal(size=10**6) if by_number else steps).mean(
        axis=0
    )
    truth = {"proportion(y=a)": shares[0], "proportion(y=c)": shares[2]}
    return Problem(full, {"y": rng.random(1000) < expit(z - 0.5)}, mi.Proportion("y"), truth)


def binary_in_clusters(rng):
    group, x = np.arange(1200) // 15, rng.normal(size=1200)
    y = 1.0 * (0.5 * x + rng.normal(0, 0.8, 80)[group] + rng.normal(size=1200) > 0)
    full = pd.DataFrame({"group": group, "x": x, "y": y})
    blank = {"y": rng.random(1200) < expit(x - 0.4)}
    return Problem(full, blank, mi.Mean("y"), {"mean(y)": 0.5}, "group")


def small_group(rng):
    """A tenth of the rows differ, and a third of the labels are missing."""
    small, x = rng.random(1000) < 0.1, rng.normal(size=1000)
    y = 0.5 * x + small * (1 + 0.5 * x) + rng.normal(size=1000)
    label = np.where(small, "small", rng.choice(["large", "other"], 1000))
    full = pd.DataFrame({"label": label, "x": x, "y": y})
    blank = {"label": rng.random(1000) < 0.33, "y": rng.random(1000) < 0.1}
    return Problem(full, blank, mi.Mean("y", by="label"), {"mean(y)[label=small]": 1})


def three_stages(rng):
    row = np.arange(1440)
    stages = {"area": row // 36, "block": row // 12 % 3, "home": row // 3 % 4}
    y = sum(rng.normal(0, 0.5, 1440)[row // size] for size in (36, 12, 3)) + rng.normal(size=1440)
    full = pd.DataFrame({**stages, "x": rng.normal(size=1440), "y": y})
    blank = {"y": (rng.random(1440) < 0.25) | (rng.random(480) < 0.25)[row // 3]}
    return Problem(full, blank, mi.Mean("y"), {"mean(y)": 0}, list(stages))


def far_row(rng, gross_errors=0):
    """Row 0 is a nonrespondent 400 times the usual size. An error is 1,000 times too large."""
    x = 12 * rng.lognormal(0, 0.8, 900)
    y = np.maximum(x - 12, 0) * rng.lognormal(0, 0.3, 900)
    y[rng.random(900) < 0.3] = y[0] = np.nan
    x[0], wrong = 5000, np.flatnonzero(y > 0)[:gross_errors]
    y[wrong[:2]], x[wrong[2:]] = 1000 * y[wrong[:2]], 1000 * x[wrong[2:]]
    return pd.DataFrame({"x": x, "y": y})


DESIGNS = {
    "clusters": clusters,
    "panel": panel,
    "long panel": lambda rng: panel(rng, 6),
    "trial": trial,
    "households": households,
    "sex by age": sex_by_age,
    "product": product,
    "arms": arms,
    "nominal by region": nominal,
    "nominal by number": lambda rng: nominal(rng, by_number=True),
    "two incomplete factors": lambda rng: product(rng, lacking=("x", "z", "y")),
    "binary in clusters": binary_in_clusters,
    "small group": small_group,
    "three stages": three_stages,
    "no interaction": lambda rng: product(rng, 0.0),
}


def records(name, rng, **settings):
    full, _, estimand, truth, stages = problem = DESIGNS[name](rng)
    design = stages and mi.Design(clusters=stages)
    fit = mi.fit(problem.given, design=design, progress=False, rng=rng, **{"threads": 1} | settings)
    pooled, whole = (
        fit.impute(rng=rng).combined(estimand),
        mi.estimate(full, estimand, design=design),
    )
    for term, true in truth.items():
        ours, best = pooled.loc[term], whole.loc[term]
        yield {
            "design": name,
            "term": term,
            "error": ours.estimate - best.estimate,
            "se": ours.std_error,
            "full se": best.std_error,
            "coverage": ours.lower <= true <= ours.upper,
            "with nothing missing": best.lower <= true <= best.upper,
            "warned": bool(fit.warnings),
        }


def main():
    settings = options(__doc__, 300, only={"nargs": "*", "default": list(DESIGNS)})
    found = run(lambda rng: (own for name in settings.only for own in records(name, rng)), settings)
    table = found.groupby(["design", "term"], sort=False).mean()
    table.insert(0, "bias", table.pop("error") / table["se"])
    table.insert(1, "width", table.pop("se") / table.pop("full se"))
    show(f"{settings.repeats} repeats", table)


if __name__ == "__main__":
    main()
