"""Coverage and error under Known and Proxy, when their assumptions hold.

Unit response depends on two items whose margins are known, and the estimand is a third item's
mean. For Proxy, it depends on the item alone. Give --eia SAMPLE TRUTH or --nsfg FILE for the
results on those tables instead, or --sweep to set a sweep's reused tilts against new draws.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

import mnarimpute as mi
from tests.studies import harness

SIZE, OTHER_SURVEY = 600, 1000
ALLOCATION = {"a": 150, "b": 200, "c": 250}
PARTS = ["res", "com", "ind", "oth", "tot"]


def population(size=200_000):
    rng = np.random.default_rng(7)
    stratum = rng.choice(list(ALLOCATION), size, p=[0.6, 0.3, 0.1])
    level, x = (
        pd.Series(stratum).map({"a": 0, "b": 0.5, "c": 1.2}).to_numpy(),
        rng.normal(size=size),
    )
    income = level + 0.4 * x + rng.normal(size=size)
    voted = (0.3 * x + 0.3 * income + rng.normal(size=size) > 0) * 1.0
    third = 0.2 * x + 0.7 * income + 0.8 * voted + 0.7 * rng.normal(size=size)
    return pd.DataFrame({"h": stratum, "x": x, "income": income, "voted": voted, "third": third})


PEOPLE = population()
ITEMS, TRUTH = ["income", "voted", "third"], PEOPLE.mean(numeric_only=True)


def sampled(rng, stratified):
    if not stratified:
        return PEOPLE.sample(SIZE, random_state=rng).reset_index(drop=True), None
    parts = [
        own.sample(ALLOCATION[h], random_state=rng).assign(w=len(own) / ALLOCATION[h])
        for h, own in PEOPLE.groupby("h")
    ]
    return pd.concat(parts, ignore_index=True), mi.Design(weights="w", strata="h")


def records(fit, scenarios, item, truth, rng, **labels):
    table = mi.compare(fit, scenarios, mi.Mean(item), baseline=False, rng=rng).droplevel("term")
    for name, row in table.iterrows():
        covered, error = row.lower <= truth <= row.upper, row.estimate - truth
        yield labels | {"scenario": name, "covered": covered, "error": error, "se": row.std_error}


def known(rng):
    for stratified in (False, True):
        data, design = sampled(rng, stratified)
        data.loc[rng.random(SIZE) > expit(-0.1 + 0.8 * data.income + data.voted), ITEMS] = np.nan
        fit = mi.fit(data, ITEMS, design=design, threads=1, rng=rng)
        exact = {mi.Mean(name): TRUTH[name] for name in ITEMS[:2]}
        other = PEOPLE.income.sample(OTHER_SURVEY, random_state=rng)
        estimated = exact | {mi.Mean("income"): (other.mean(), other.sem())}
        scenarios = {"MAR": mi.MAR(), "exact": mi.Known(exact), "estimated": mi.Known(estimated)}
        sample = "stratified" if stratified else "simple"
        yield from records(fit, scenarios, "third", TRUTH["third"], rng, case=sample)


def proxy(rng):
    """One fit serves a number and a yes/no item, each with its own covariates and nonresponse."""
    x = rng.normal(size=(4, SIZE))
    number, latent = 0.7 * (x[::2] + x[1::2]) / np.sqrt(2) + np.sqrt(0.51) * rng.normal(
        size=(2, SIZE)
    )
    data = pd.DataFrame(x.T, columns=list("abcd"))
    data["number"] = np.where(rng.random(SIZE) < expit(0.7 + number), number, np.nan)
    data["yes_no"] = np.where(rng.random(SIZE) < expit(0.7 + latent), latent > 0, np.nan)
    fit = mi.fit(data, ["number", "yes_no"], threads=1, rng=rng)
    for item, truth in (("number", 0), ("yes_no", 0.5)):
        scenarios = {"MAR": mi.MAR(), "phi = 1": mi.Proxy(item, 1)}
        yield from records(fit, scenarios, item, truth, rng, case=item)


def summary(results):
    return results.groupby(["case", "scenario"], sort=False).agg(
        coverage=("covered", "mean"),
        bias=("error", "mean"),
        rmse=("error", lambda errors: np.sqrt((errors**2).mean())),
        std_error=("se", "mean"),
    )


def utilities(sample, truth):
    design, totals = mi.Design("w", "h", population="Nh"), [mi.Total(name) for name in PARTS]
    fit = mi.fit(pd.read_csv(sample), [*PARTS, "sales"], design=design, rng=1)
    true = mi.estimate(pd.read_csv(truth), totals, design=design)["estimate"]
    scenarios = {"MAR": mi.MAR(), "Known": mi.Known({totals[-1]: 16_618_059})}
    table = mi.compare(fit, scenarios, totals, baseline=False, rng=1)
    errors = 100 * (table["estimate"].unstack(0, sort=False).div(true, axis=0) - 1)
    errors["covered"] = (table.lower["Known"] <= true) & (true <= table.upper["Known"])
    harness.show("Errors in %, against the complete sample", errors.assign(complete=true / 1e6))
    tables = fit.impute(scenarios["Known"], rng=1)
    print("The tables' mean total:", np.mean([t.w @ t.tot for t in tables]), *tables.findings)
    print(
        "Largest miss of the identity:", max(abs(t[PARTS] @ [1, 1, 1, 1, -1]).max() for t in tables)
    )


def smartphones(path):
    data, items = pd.read_csv(path), ["months_worked", "births"]
    data.loc[data.pop("smartphone") == 0, items] = np.nan
    fit = mi.fit(data, items, chains=1, warmup=1, sweeps=1, rng=1)  # the index needs no posterior
    index = mi.proxy_index(fit).drop(columns="strong")
    harness.show("1000 times the index", index * [1, 1000, 1000, 1000])


def reuse():
    """Eight five-point items on one trait. Each rung is set against `compare` on the same seed."""
    rng, rows = np.random.default_rng(1), {}
    latent = rng.normal(size=(1000, 1)) + rng.normal(rng.normal(0, 0.6, 8), size=(1000, 8))
    whole = pd.DataFrame(1.0 + np.digitize(latent, [-1.6, -0.5, 0.4, 1.5])).add_prefix("q")
    for silent in (0, 0.13):
        data = whole.mask((rng.random((1000, 1)) < silent) | (rng.random(whole.shape) < 0.1))
        fit = mi.fit(data, threads=1, rng=1)
        swept, pairs = mi.sweep(fit, rng=1), []
        for name, rung in swept.ladder[swept.ladder.rung.abs() == 3].iterrows():
            mean, term = mi.Mean(rung["item"]), f"mean({rung['item']})"
            exact = mi.compare(fit, [rung.scenario], mean, baseline=False, rng=1).iloc[0]
            reused, mar = (swept.table.loc[(own, term)] for own in (name, "MAR"))
            change = (reused.estimate - mar.estimate) / (exact.estimate - mar.estimate)
            pairs.append((change, reused.std_error / exact.std_error))
        ratios = pd.DataFrame(pairs, columns=["change", "std_error"])
        rows[f"{data.isna().mean(axis=None):.0%}"] = ratios.agg(["mean", "min", "max"]).T
    harness.show("Reused over new draws", pd.concat(rows, names=["blank", "ratio of"]))


if __name__ == "__main__":
    choices = {"choices": ["known", "proxy"], "nargs": "*", "default": ["known", "proxy"]}
    others = {"eia": {"nargs": 2}, "nsfg": {}, "sweep": {"action": "store_true"}}
    settings = harness.options(__doc__, 300, only=choices, **others)
    if settings.sweep:
        reuse()
    if settings.eia:
        utilities(*settings.eia)
    if settings.nsfg:
        smartphones(settings.nsfg)
    for name in () if any(vars(settings)[key] for key in others) else settings.only:
        harness.show(name, summary(harness.run({"known": known, "proxy": proxy}[name], settings)))
