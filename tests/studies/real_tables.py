"""Real tables under the default settings: are the imputed values plausible, and the rules kept?

Run: python -m tests.studies.real_tables FOLDER_OR_CSV... [--rows 3000] [--plots FOLDER]

Answers are blanked at random, whole rows and single cells, on top of a table's own gaps, so that
imputations can be set against the truth. `coverage` is how often the truth lies within the range
of the m draws, which should be (m − 1)/(m + 1) or more. `zeros z` is the difference between
the imputed and the true share of zeros, in standard errors. `reach` is the largest imputed
value over the largest true one.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.studies.harness import options

M = 20
UNIT_SHARE, CELL_SHARE = 0.1, 0.15
# The answers of the public tables that have no gaps to show them, or whose gaps lie elsewhere.
ITEMS = {
    "casc_cps_income": "PTOTVAL PEARNVAL POTHVAL INTVAL FEDTAX TAXINC",
    "colombia_food_panel": "RGO L K RI",
    "eia_survey_truth": "res com ind oth sales tot",
    "eia_utilities": "RESREVENUE COMREVENUE INDREVENUE OTHREVENUE TOTREVENUE",
    "eyedata_wide": "trim32",
    "mu284": "P85 RMT85 CS82 SS82 ME84 REV84",
    "randhie": "outpdol drugdol suppdol inpdol meddol mdvis ghindx",
    "swiss_municipalities": "Alp Airind Surfacescult P00BMTOT P00BWTOT POPTOT",
    "tarragona": "SALES LABOR.COSTS DEPRECIATION TREASURY OPERATING.PROFIT NET.PROFIT",
    "teachmi": "popteach ssteach",
}
IDENTITIES = {"casc_cps_income": "PTOTVAL", "eia_utilities": "TOTREVENUE", "randhie": "meddol"}


def blanked(truth, items, rng):
    lost = rng.random((len(truth), len(items))) < CELL_SHARE
    lost |= rng.random((len(truth), 1)) < UNIT_SHARE
    return truth.assign(**{name: truth[name].mask(lost[:, j]) for j, name in enumerate(items)})


def judge_item(truth, imputations, name):
    rows, draws = imputations.imputed(name)
    true = truth[name].to_numpy(float)[rows]
    known = ~np.isnan(true) & ~np.isnan(draws).any(axis=0)
    true, draws = true[known], draws[:, known]
    if not known.any():
        return {}
    zeros = (draws == 0).mean(axis=1)
    # The truth is one more draw, so it differs from the mean of m by √(1 + 1/m) of their SD.
    error = max(zeros.std(ddof=1), 1 / len(true)) * np.sqrt(1 + 1 / M)
    return {
        "cells": len(true),
        "coverage": np.mean(
            np.isclose(true, true.clip(draws.min(axis=0), draws.max(axis=0)), 1e-3)
        ),
        "true zeros": np.mean(true == 0),
        "imputed zeros": zeros.mean(),
        "zeros z": (zeros.mean() - np.mean(true == 0)) / error,
        "reach": np.abs(draws).max() / truth[name].abs().max(),
        "mean ratio": draws.mean() / true.mean() if true.mean() else np.nan,
    }


def worst_miss(fit, imputations, rule):
    """The most by which an imputed row misses an identity, unless its observed cells force that."""
    gappy = fit.data[list(rule.terms)].isna().any(axis=1)
    rows = gappy & ~fit.data.index.isin(fit.violations().index)
    sides = (sum(a * t[name] for name, a in rule.terms.items()) for t in imputations)
    return max((side[rows] + rule.constant).abs().max() for side in sides)


def plot(label, truth, imputations, items, folder):
    """For each item, the distributions of observed, imputed and blanked values, and a scatter."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(2.3 * len(items), 5), 4.4), layout="constrained")
    figure.suptitle(f"{label}: observed (grey), imputed (red), blanked truth (blue)", fontsize=9)
    for name, (top, bottom) in zip(
        items, figure.subplots(2, len(items), squeeze=False).T, strict=True
    ):
        rows, draws = imputations.imputed(name)
        observed, true = imputations.original[name].dropna(), truth[name].to_numpy(float)[rows]
        unit = observed.abs()[observed != 0].quantile(0.1) if observed.skew() > 2 else None
        scale = (lambda y, unit=unit: np.arcsinh(y / unit)) if unit else np.asarray
        for values, colour in ((observed, "grey"), (draws.ravel(), "red"), (true, "blue")):
            if len(values := np.asarray(values)[~np.isnan(values)]):
                top.ecdf(scale(values), color=colour, linewidth=1)
        top.set_title(f"{name}{', asinh' if unit else ''}", fontsize=9)
        bottom.plot(scale(true), scale(draws[0]), ".", color="red", markersize=2)
        bottom.set_xlabel("truth")
    figure.axes[len(items)].set_ylabel("one imputation")
    figure.savefig(folder / f"{label}.png", dpi=70)


def study(path, settings):
    rng, truth = np.random.default_rng(settings.seed), pd.read_csv(path)
    if len(truth) > settings.rows:
        truth = truth.sample(settings.rows, random_state=rng).sort_index()
    gappy = [name for name in truth if 0 < truth[name].count() < len(truth)]
    items = ITEMS.get(path.stem, "").split() or gappy or list(truth.select_dtypes("number"))
    data, start = blanked(truth, items, rng), time.process_time()
    with warnings.catch_warnings(action="ignore", category=mi.MnarImputeWarning):
        fit = mi.fit(data, sweeps=settings.sweeps, threads=settings.jobs, progress=False, rng=1)
    imputations = fit.impute(m=M, rng=2)
    print(f"\n{path.stem}, {time.process_time() - start:.1f} s of CPU: {fit}")
    print(*(f"  warning: {note}\n" for note in fit.warnings), sep="", end="")
    numeric = [n for n in items if n in imputations.varying and truth[n].dtype.kind in "if"]
    table = pd.DataFrame({name: judge_item(truth, imputations, name) for name in numeric}).T
    print(table.to_string(float_format="{:.2f}".format))
    if settings.plots:
        plot(path.stem, truth, imputations, numeric[:8], settings.plots)
    for rule in fit.constraints.rules:
        miss = worst_miss(fit, imputations, rule)
        print(f"  {rule.text}: imputed rows miss by {miss:.2g}, observed by {rule.slack:.2g}")
        if miss > rule.slack + 1e-6:
            yield f"{path.stem}: imputed rows break {rule.text}"
    if total := IDENTITIES.get(path.stem):
        if total not in [rule.total for rule in fit.constraints.rules]:
            yield f"{path.stem}: the identity for {total} was not found"
        if table["zeros z"].abs().max() > 3.5:
            yield f"{path.stem}: the share of zeros is off"
    if table["reach"].max() > 30:
        yield f"{path.stem}: {table['reach'].idxmax()} has absurd values"
    nominal, cells = (M - 1) / (M + 1), table["cells"].max()  # a row's cells are not independent
    if table["coverage"].mean() < nominal - 3 * np.sqrt(nominal * (1 - nominal) / cells):
        yield f"{path.stem}: the draws do not cover the truth"


def main():
    settings = options(
        __doc__,
        repeats=None,
        paths={"type": Path, "nargs": "+"},
        rows={"type": int, "default": 10**9, "help": "sample larger tables down to this"},
        sweeps={"type": int},
        plots={"type": Path},
        seed={"type": int, "default": 2024},
    )
    if settings.plots:
        settings.plots.mkdir(parents=True, exist_ok=True)
    files = [f for p in settings.paths for f in (sorted(p.glob("*.csv")) if p.is_dir() else [p])]
    failures = [failure for path in files for failure in study(path, settings)]
    assert not failures, "\n".join(failures)


if __name__ == "__main__":
    main()
