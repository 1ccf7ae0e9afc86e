"""Small tables with a known make-up, and quick fits of them."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import mnarimpute as mi

CENTRES, SHARES = np.array([[16.0, 16.0], [8.0, 0.0], [0.0, 3.0]]), np.array([0.1, 0.3, 0.6])
RULES = ["total = goods + services", "goods = food + fuel", "0.5 <= wages / staff <= 6"]
BUSINESS = ["food", "fuel", "goods", "services", "total", "wages", "staff", "share"]


def quick_fit(data, *args, **settings):
    with warnings.catch_warnings(action="ignore", category=mi.ConvergenceWarning):
        settings = {"chains": 1, "warmup": 100, "sweeps": 100, "threads": 1, "rng": 1} | settings
        return mi.fit(data, *args, **settings)


def cells(imputations, column, **options):
    return imputations.imputed(column, **options)[1]


@cache
def normal():
    """y = x + N(0, 1), with a second item and a region; 40% are blank."""
    rng, n = np.random.default_rng(1), 1500
    x = rng.normal(size=n)
    y = x + rng.normal(size=n)
    data = pd.DataFrame({"x": x, "y": y, "z": y + rng.normal(size=n)})
    data["region"] = np.resize(["N", "S"], n)
    data.loc[:399, ["y", "z"]] = np.nan
    data.loc[400:599, "y"] = np.nan
    return quick_fit(data, ["y", "z"])


@cache
def clusters(separation):
    """Three clusters far apart in the items, and `separation` SDs apart in a covariate."""
    rng, n = np.random.default_rng(2), 1200
    cluster = rng.choice(3, n, p=SHARES)
    data = pd.DataFrame(CENTRES[cluster] + rng.normal(size=(n, 2)), columns=["a", "b"])
    data["x"] = -separation * cluster + rng.normal(size=n)
    data.loc[:399, ["a", "b"]] = np.nan
    return quick_fit(data, ["a", "b"], covariates=["x"] if separation else [], warmup=300)


@cache
def mixed():
    """One item of each kind, and 500 nonrespondents."""
    rng, n = np.random.default_rng(3), 1000
    data = pd.DataFrame(
        {
            "smokes": rng.choice(["no", "yes"], n, p=[0.7, 0.3]),
            "rare": (rng.random(n) < 0.03) * 1,
            "spend": np.exp(rng.normal(size=n)) * (rng.random(n) < 0.75),
            "income": np.exp(rng.normal(10, 1, n)),
            "rating": rng.integers(1, 6, n),
            "visits": rng.poisson(4, n),
            "party": rng.choice(["<b>", "green", "red"], n),
            "percent": 100 * rng.beta(5, 2, n),
        }
    )
    columns = {"percent": mi.Column(bounds=(0, 100)), "rating": mi.Column("ordinal")}
    columns["visits"] = mi.Column("count")
    return quick_fit(data, nonrespondents=500, columns=columns, chains=2)


@cache
def business():
    """Totals within totals, a ratio edit, a count and a share, with unit and item gaps."""
    rng, n = np.random.default_rng(4), 240
    size = np.exp(rng.normal(4, 0.6, n))
    data = pd.DataFrame({"size": size}, index=[f"firm {i}" for i in range(n)])
    for name in ("food", "fuel", "services"):
        data[name] = size * np.exp(rng.normal(0, 0.3, n))
    data["goods"] = data.food + data.fuel
    data["total"] = data.goods + data.services
    data["staff"] = np.ceil(size * np.exp(rng.normal(-1, 0.2, n)))
    data["wages"] = data.staff * rng.uniform(2, 5.5, n)
    data["share"] = 100 * rng.beta(4, 2, n)
    data.loc[data.index[:50], BUSINESS] = np.nan
    data.loc[data.index[50:60], ["food", "goods", "total", "wages"]] = np.nan
    data.loc[data.index[60:70], ["food", "fuel", "staff"]] = np.nan
    columns = {"share": mi.Column(bounds=(0, 100)), "staff": mi.Column("count")}
    return quick_fit(data, BUSINESS, rules=RULES, columns=columns, warmup=50, sweeps=50)
