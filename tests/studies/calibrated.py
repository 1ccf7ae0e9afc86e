"""Coverage under unequal weights, nonresponse at random and raking, in samples of US counties.

Run: python -m tests.studies.calibrated agpop.csv [--repeats 300]

The file is `agpop` of R's SDAResources. Counties are drawn with chances that rise with their number
of farms in 1987. Of the sample, 30% do not report their farms of 1992, more often the large ones
and those in the South. The weights are raked to the regions and to classes of acreage.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import mnarimpute as mi
from tests.studies.harness import options, run, show

ROWS, MISSING, M, LEAST = 300, 0.3, 20, 0.93
ESTIMANDS = [
    mi.Total("farms92"),
    mi.Contrast(
        mi.Mean("farms92", by="region"),
        {"North Central less South": "mean(farms92)[region=NC] - mean(farms92)[region=S]"},
    ),
]


def counties(path):
    table = pd.read_csv(path).query("acres82 > 0 and farms87 > 0").reset_index(drop=True)
    acreage = pd.qcut(table["acres82"], 3, ["small", "middling", "large"]).astype(str)
    return table[["region", "farms87", "farms92"]].assign(acreage=acreage)


def main():
    settings = options(__doc__, 300, file={"nargs": "+"})
    population = counties(settings.file[0])
    size = np.sqrt(population["farms87"] + 50)
    chances, means = size / size.sum(), population.groupby("region")["farms92"].mean()
    truth = [population["farms92"].sum(), means["NC"] - means["S"]]
    totals = {name: population[name].value_counts() for name in ("region", "acreage")}
    raked = {"weights": "w", "totals": totals, "calibration": "raking"}
    designs = {
        "linearised": mi.Design(**raked),
        "bootstrap": mi.Design(**raked, replication="bootstrap", replicates=80),
    }

    def one_repeat(rng):
        drawn = rng.choice(len(population), ROWS, p=chances)  # with replacement
        full = population.assign(w=1 / (ROWS * chances)).iloc[drawn].reset_index(drop=True)
        score = 0.8 * np.log(full["farms87"]) + 0.7 * (full["region"] == "S")
        level = brentq(lambda a: expit(score + a).mean() - MISSING, -30, 30)
        sample = full.assign(farms92=full["farms92"].mask(rng.random(ROWS) < expit(score + level)))
        fit = mi.fit(sample, design=designs["linearised"], threads=1, rng=rng)
        imputations = fit.impute(m=M, rng=rng)
        again = mi.Imputations.from_tables(imputations, design=designs["bootstrap"])
        tables = {
            "imputed, linearised": imputations.pool(ESTIMANDS),
            "imputed, 80 bootstrap replicates": again.pool(ESTIMANDS),
            "nothing missing": mi.estimate(full, ESTIMANDS, design=designs["linearised"]),
        }
        for method, table in tables.items():
            for (term, row), true in zip(table.iterrows(), truth, strict=True):
                covered = row["lower"] <= true <= row["upper"]
                error = row["estimate"] - true
                yield {
                    "term": term,
                    "method": method,
                    "covered": covered,
                    "error": error,
                    "se": row["std_error"],
                }

    groups = run(one_repeat, settings).groupby(["term", "method"], sort=False)
    spread = groups["error"].std()
    table = pd.DataFrame(
        {
            "coverage": groups["covered"].mean(),
            "bias / SD": groups["error"].mean() / spread,
            "SE / SD": groups["se"].mean() / spread,
        }
    )
    mc_error = np.sqrt(0.95 * 0.05 / settings.repeats)
    show(f"Monte Carlo error of coverage {mc_error:.3f}; {time.process_time():.0f} s of CPU", table)
    sys.exit(int(table["coverage"].min() < LEAST - 2 * mc_error))


if __name__ == "__main__":
    main()
