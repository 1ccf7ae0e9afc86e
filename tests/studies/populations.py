"""The defaults on made-up and real populations, beside tuned mice and Amelia on the same samples.

Run: python -m tests.studies.populations [--tables FILE.toml] [--only NAME,NAME] [--peers]
                                         [--repeats 40] [--jobs 1]

Each section of the TOML file is a population: a CSV `file` or a data set in `r`, `frame` columns
known for every unit, and numeric `items`.
It may add `categorical` columns, `exp = true` to undo logarithms, the `rows`
of a sample, the `missing` share, and `every = k` to take part in one repeat of k.

RMSE is that of the pooled mean about the complete sample's, in standard errors of the latter.
The slope is that of the item, on an asinh scale, on the rank of the first frame column.
CRPS scores the imputed cells on an asinh scale, in SDs of the item on that scale. Coverage is of
the population's mean, and "complete" is the coverage with nothing missing. "Best" is the peer
with the least geometric mean over a population's items, picked in hindsight for each measure.
--peers needs R with mice, rpart, Amelia and jsonlite.
"""

import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean, zscore

import mnarimpute as mi
from tests.benchmarks.measuring import in_r
from tests.studies.harness import each, options, show
from tests.studies.population_designs import MADE_UP, made_up, real

M, OURS = 20, "mnarimpute"
SHORTFALL = 0.015  # the most by which coverage may fall below that with nothing missing
MOST, WORST_RMSE = {"RMSE / best": 0.85, "CRPS / best": 0.92}, 1.2


def crps(draws, truth):
    """The unbiased ensemble score E|X − y| − E|X − X′|/2, averaged over the cells."""
    m = len(draws)
    half_spread = (2 * np.arange(m) - m + 1) @ np.sort(draws, axis=0) / (m * (m - 1))
    return (np.abs(draws - truth).mean(axis=0) - half_spread).mean()


def covers(completed, truth):
    n = completed.shape[1]
    means, variances = completed.mean(axis=1), completed.var(axis=1, ddof=1) / n
    pooled = mi.pool(means, variances, df_complete=n - 1).iloc[0]
    return pooled.lower <= truth <= pooled.upper


def score(everyone, full, gaps, draws, x):
    """One item's record, from its population, its complete sample and its (m, gaps) draws."""
    completed = np.tile(full, (len(draws), 1))
    completed[:, gaps] = draws
    unit = np.quantile(np.abs(everyone[everyone != 0]), 0.25)
    drawn, true, spread = (np.arcsinh(values / unit) for values in (draws, full[gaps], everyone))
    return {
        "error": (completed.mean() - full.mean()) * np.sqrt(len(full)) / everyone.std(),
        "slope error": (drawn.mean(axis=0) - true) @ x[gaps] / np.sqrt(len(full)) / spread.std(),
        "CRPS": crps(drawn, true) / spread.std(),
        "coverage": covers(completed, everyone.mean()),
        "complete": covers(np.stack([full, full]), everyone.mean()),
    }


def one_sample(population, rng, peers=False):
    """A record for each method and item."""
    (full, given), items, start = population.sample(rng), population.items, time.process_time()
    fit = mi.fit(given, items, covariates=population.frame, threads=1, progress=False, rng=rng)
    imputations = fit.impute(m=M, rng=rng)
    cost = {"warned": bool(fit.warnings), "CPU s": time.process_time() - start}
    methods = {OURS: {item: imputations.imputed(item)[1] for item in items}}
    ranks = zscore(full[population.frame[0]].rank().to_numpy())
    if peers:
        methods |= in_r("tuned", given, items=items, m=M)
    for method, draws in methods.items():
        for item in items:
            columns = (
                c.to_numpy() for c in (population.table[item], full[item], given[item].isna())
            )
            record = score(*columns, np.array(draws[item], float), ranks)
            yield {"method": method, "item": item} | record | (cost if method == OURS else {})


def simulate(populations, settings):
    def seeded(task):
        name, population, repeat = task
        rng = np.random.default_rng([zlib.crc32(name.encode()), repeat])  # whatever else is run
        records = one_sample(population, rng, settings.peers)
        return [{"population": name, "repeat": repeat} | record for record in records]

    tasks = [(n, p, r) for n, p in populations.items() for r in range(0, settings.repeats, p.every)]
    return pd.DataFrame([record for records in each(seeded, tasks, settings) for record in records])


def by_item(records):
    groups = records.groupby(["method", "population", "item"], sort=False)
    table = groups[["CRPS", "coverage", "complete", "warned", "CPU s"]].mean().astype(float)
    table.insert(0, "slope RMSE", groups["slope error"].agg(lambda own: np.sqrt((own**2).mean())))
    table.insert(0, "RMSE", groups["error"].agg(lambda error: np.sqrt((error**2).mean())))
    table.insert(0, "bias", groups["error"].mean())
    table.insert(0, "repeats", groups.size())
    return table


def over_best(table, measure):
    """Our value for each item, over that of the population's best peer."""
    values = table[measure].unstack("method")
    peers = values.drop(columns=OURS)
    best = peers.groupby("population").transform(gmean).idxmin(axis=1)
    return values[OURS] / [peers.at[item, peer] for item, peer in best.items()]


def main():
    more = {"tables": {"type": Path}, "only": {}, "peers": {"action": "store_true"}}
    settings = options(__doc__, repeats=40, **more)
    populations = real(settings.tables) if settings.tables else {n: made_up(n) for n in MADE_UP}
    if settings.only:
        names = settings.only.split(",")
        assert set(names) <= set(populations), f"choose from {', '.join(populations)}"
        populations = {name: populations[name] for name in names}
    records = simulate(populations, settings)
    table = by_item(records)
    ours = table.loc[OURS].copy()
    for measure in ("RMSE", "slope RMSE", "CRPS") if settings.peers else ():
        ours[f"{measure} / best"] = over_best(table, measure)
    show("Each item under the defaults", ours)

    overall = table.groupby("method", sort=False)[["RMSE", "slope RMSE", "CRPS"]].agg(gmean)
    overall = overall.join(records.groupby("method")[["coverage", "complete"]].mean())
    show("All items: geometric means of RMSE and CRPS, and coverage over all intervals", overall)
    own = records[records["method"] == OURS]
    lost = (own["complete"] * 1.0 - own["coverage"]).groupby([own["population"], own["repeat"]])
    error = np.sqrt(((lost.sum() - lost.size() * lost.obj.mean()) ** 2).sum()) / len(own)
    print(f"\nCoverage lost to the gaps: {lost.obj.mean():.3f}, Monte Carlo error {error:.3f}")
    if settings.peers:
        ratios = ours.filter(like="/ best")
        show(
            "Against the best peer",
            pd.DataFrame([ratios.agg(gmean), ratios.max()]).set_axis(
                pd.Index(["geometric mean", "worst item"], name="items")
            ),
        )
        assert (ratios[list(MOST)].agg(gmean) <= pd.Series(MOST)).all()
        assert ratios["RMSE / best"].max() <= WORST_RMSE
    assert lost.obj.mean() <= SHORTFALL + 2 * error


if __name__ == "__main__":
    main()
