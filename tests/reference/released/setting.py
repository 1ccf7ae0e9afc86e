"""The data and results that the manual of 0.1.0 speaks of without making them."""

import numpy as np
import pandas as pd
from scipy import stats

import mnarimpute as mi
from mnarimpute.study import study_of


def tables():
    """A complete table, and the same with nonresponse."""
    rng, n = np.random.default_rng(1), 600
    x1, x2, noise = rng.normal(size=(3, n))
    last_year = rng.lognormal(8, 0.5, n)
    complete = pd.DataFrame(
        {
            "w": 10.0,
            "stratum": np.arange(n) % 3,
            "psu": np.arange(n) % 30,
            "region": rng.choice(["N", "S"], n),
            "size_class": np.where(last_year > 4000, "large", "small"),
            "visit_cost": rng.uniform(40, 150, n),
            "event": rng.integers(2, size=n),
            "x": rng.uniform(1, 2, n),
            "x1": x1,
            "x2": x2,
            "last_year": last_year,
            "y": 10 + x1 + x2 + noise,
            "revenue": last_year * np.exp(0.2 * noise),
        }
    )
    silent = rng.logistic(size=n) < x1 - 1
    survey = complete.assign(y=complete.y.mask(silent), revenue=complete.revenue.mask(silent))
    return complete, survey


def the_readers_own(page):
    """The names that a page's blocks take as given. A file goes in the working folder."""
    complete, survey = tables()
    names = {"mi": mi, "stats": stats, "survey": survey, "complete": complete}
    names |= {"design": mi.Design(weights="w"), "answers": complete[survey.y.isna()][:10]}
    names["random_followup"] = names["answers"]
    if page == "files.md":
        survey.to_excel("survey.xlsx", sheet_name="2024", index=False)
        names["estimates"] = mi.estimate(complete, mi.Mean("y"))
    if page == "selection.md":
        survey = names["survey"] = survey[["w", "x1", "x2", "y"]].rename(columns={"y": "income"})
    if page == "scenarios.md":
        survey = names["survey"] = survey[["y", "revenue"]]
    if page in ("selection.md", "scenarios.md"):
        names["fit"] = mi.fit(survey, rng=1)
    if page == "scenarios.md":
        items, prior = ["y", "revenue"], mi.Prior.published()
        count = len(mi.fit(survey, items, prior=prior, rng=1).components())
        names |= {"items": items, "estimand": mi.Mean("y"), "pi_star": np.full(count, 1 / count)}
    return names


def results():
    """A result of each function whose attributes the pages name, by the name of that function."""
    complete, survey = (table[["x1", "x2", "y"]] for table in tables())
    late = survey.y.isna() & (survey.index < 100)
    followed = survey.assign(y=survey.y.mask(late, complete.y), late=late)
    fit, mean, few = mi.fit(survey, rng=1), mi.Mean("y"), {"m": 4, "rng": 2}
    scenarios = {"MAR": mi.MAR()}

    def shift(*deltas):
        return mi.Shift("y", sum(deltas))

    return {
        "fit": fit,
        "Fit.impute": fit.impute(**few),
        "sweep": mi.sweep(fit, mean, **few),
        "tipping_point": mi.tipping_point(fit, shift, mean, threshold=11, within=(0, 9), **few),
        "tipping_grid": mi.tipping_grid(fit, shift, mean, x=[0, 9], y=[0, 9], threshold=11, **few),
        "calibration": mi.calibration(fit, **few),
        "screen": mi.screen(survey, "y"),
        "fit_propensity": mi.fit_propensity(survey, "y", covariates=["x1"], instrument=["x2"]),
        "plan_followup": mi.plan_followup(
            fit, scenarios, mean, sizes=[20], tolerance=1, unit_cost=1, rng=2
        ),
        "followup_contrast": mi.followup_contrast(
            mi.fit(followed, followup="late", rng=1), scenarios, rng=2
        ),
        "study_of": study_of(fit, scenarios, mean, rng=2),
        "plots.gaps": mi.plots.gaps(fit),
    }
