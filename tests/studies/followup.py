"""Coverage and error of the mean after a follow-up, beside MAR and the two-phase estimator.

Run: python -m tests.studies.followup [--repeats 500] [--jobs 1]
"""

import numpy as np
import pandas as pd
from scipy import stats

import mnarimpute as mi
from tests.studies import followup_designs as designs
from tests.studies.harness import options, run, show

# A survey, and the share of its nonrespondents that is followed up.
SCENES = {
    "normal": (designs.normal, 0.2),
    "clusters": (designs.clusters, 0.2),
    "unseen kind": (designs.unseen_kind, 0.2),
    "covariates": (designs.covariates, 0.2),
    "skewed, covariate": (designs.skewed, 0.2),
    "wider, covariate": (designs.wider, 0.2),
    "yes/no, covariate": (designs.yes_no, 0.2),
    "normal, 3%": (designs.normal, 0.03),
    "covariates, 3%": (designs.covariates, 0.03),
    "unseen kind, 5%": (designs.unseen_kind, 0.05),
    "lognormal": (designs.lognormal, 0.2),
    "zeros": (designs.zeros, 0.2),
}
WITH_COVARIATES = ["covariates", "skewed, covariate", "wider, covariate"]


def two_phase(table):
    """Hansen and Hurwitz's estimator, with a t interval."""
    late = table["y"][table["late"]]
    first = table["y"][~table["late"]].dropna()
    share = 1 - len(first) / len(table)
    mean = (1 - share) * first.mean() + share * late.mean()
    between = share * (1 - share) * (first.mean() - late.mean()) ** 2
    variance = ((1 - share) * first.var() + between) / len(table) + (share * late.sem()) ** 2
    reach = stats.t.ppf(0.975, len(late) - 1) * np.sqrt(variance)
    return pd.Series({"estimate": mean, "lower": mean - reach, "upper": mean + reach})


def one_repeat(rng):
    for scene, (survey, share) in SCENES.items():
        full, missing, truth = survey(rng)
        table = designs.follow_up(rng, full, missing, round(share * missing.sum()))
        fit = designs.fitted(rng, table)
        many = fit.impute(m=200, rng=fit.seed).pool(mi.Mean("y")).iloc[0]
        results = {
            "follow-up": fit.impute(rng=rng).pool(mi.Mean("y")).iloc[0],
            "MAR": designs.pooled_mean(rng, table.drop(columns="late")),
            "two-phase": two_phase(table),
        }
        record = {"scene": scene, "m = 200 RMSE": (many["estimate"] - truth) ** 2}
        for method, row in results.items():
            record[f"{method} coverage"] = row["lower"] <= truth <= row["upper"]
            record[f"{method} RMSE"] = (row["estimate"] - truth) ** 2
        yield record | {"excess": record["follow-up RMSE"] - record["two-phase RMSE"]}


def main():
    scenes = run(one_repeat, options(__doc__, 500)).groupby("scene", sort=False)
    table = scenes.mean().drop(columns="excess")
    table[table.filter(like="RMSE").columns] **= 0.5
    table["ratio"] = table["follow-up RMSE"] / table["two-phase RMSE"]
    table["its MC error"] = scenes["excess"].sem() / (2 * table["two-phase RMSE"] ** 2)
    table["ratio, m = 200"] = table.pop("m = 200 RMSE") / table["two-phase RMSE"]
    show("The mean of y, n = 1,000; the ratio is of the RMSE to the two-phase estimator's", table)
    judged = table.loc[[scene for scene, (_, share) in SCENES.items() if share == 0.2]]
    assert (judged["follow-up coverage"] >= 0.93).all()
    assert (judged["MAR coverage"] < 0.8).all()
    assert (judged["ratio"] <= 1 + 2 * judged["its MC error"]).all()
    assert (judged.loc[WITH_COVARIATES, "ratio"] < 1).all()


if __name__ == "__main__":
    main()
