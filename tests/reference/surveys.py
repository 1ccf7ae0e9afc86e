"""Simulated surveys that between them use every part of a fit: a table and its settings each."""

import datetime
import decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

import mnarimpute as mi


class Survey(NamedTuple):
    data: pd.DataFrame
    settings: dict
    amount: object  # a numeric item for scenarios to move
    estimands: list


def blanked(table, rng, items, unit, item=0.05):
    """Rows in `unit` answer nothing, and each other answer is lost with the chance `item`."""
    return table.assign(**{n: table[n].mask(unit | (rng.random(len(table)) < item)) for n in items})


def firms():
    """Skewed amounts with a total, a ratio edit, a missing code and a stratified design."""
    rng, n = np.random.default_rng(1), 240
    staff = np.ceil(rng.lognormal(2.5, 1, n))
    wages, other = (np.round(staff * rng.lognormal(mean, 0.3, n)) for mean in (3, 2))
    other *= rng.random(n) < 0.7
    table = pd.DataFrame(
        {
            "firm": [f"{number:04}" for number in range(n)],
            "region": pd.Categorical(rng.choice(["north", "south", "west"], n)),
            "w": rng.uniform(1, 9, n).round(2),
            "staff": staff.astype(int),
            "wages": wages,
            "other": other,
            "costs": wages + other,
        }
    )
    table = blanked(table, rng, ["wages", "other", "costs"], rng.random(n) < 0.25)
    table.loc[10:12, "wages"] = -99
    settings = {
        "design": mi.Design(weights="w", strata="region"),
        "columns": {"wages": mi.Column(missing=-99)},
        "rules": ["wages / staff <= 45"],
    }
    estimands = [mi.Total("costs"), mi.Ratio("wages", "staff"), mi.Mean("other", by="region")]
    return Survey(table, settings, "wages", estimands)


def households():
    """Categories of every kind, a skip with gaps in its filter, and clusters."""
    rng, n = np.random.default_rng(2), 300
    age, z = rng.integers(18, 90, n), rng.normal(size=n)
    works = z + rng.normal(size=n) > (age - 60) / 20
    health = np.digitize(z - age / 40 + rng.normal(size=n), [-2, -0.5])
    table = pd.DataFrame(
        {
            "village": np.arange(n) % 30,
            "age": age,
            "sex": rng.choice(["f", "m"], n),
            "works": pd.Series(np.where(works, "yes", "no"), dtype=object),
            "hours": pd.array(np.where(works, rng.normal(35 + 4 * z, 6).round(), np.nan), "Int64"),
            "health": pd.Categorical.from_codes(health, ["poor", "fair", "good"], ordered=True),
            "tenure": rng.choice(["own", "rent", "other"], n, p=[0.5, 0.4, 0.1]),
            "children": rng.poisson(np.exp(0.3 * z)).astype(float),
            "income": np.round(rng.lognormal(10 + 0.4 * z, 0.4), -2),
        }
    )
    items = ["works", "hours", "health", "tenure", "children", "income"]
    settings = {
        "design": mi.Design(clusters="village"),
        "columns": {"hours": mi.Column(applies="works == 'yes'")},
    }
    estimands = [
        *(mi.Mean("hours"), mi.Proportion("health"), mi.Quantile("income", 0.5)),
        mi.Regression("log(income) ~ age + sex * works"),
    ]
    return Survey(blanked(table, rng, items, rng.random(n) < 0.2), settings, "income", estimands)


def clinic():
    """Enough rows for threshold offsets: many zeros, a top code, a curve and number codes."""
    rng, n = np.random.default_rng(3), 2500
    x, site = rng.normal(size=n).round(2), rng.integers(101, 109, n)
    risk = x**2 + np.array([0, 2, -1, 1, -2, 0, 2, -1])[site - 101]
    table = pd.DataFrame(
        {
            "x": x,
            "site": site,
            "score": np.minimum(risk + rng.normal(size=n), 3).round(1),
            "cost": (rng.gamma(20, 5, n) * (rng.random(n) < 0.6)).round(),
        }
    )
    table = blanked(table, rng, ["score", "cost"], rng.logistic(size=n) < x - 1)
    estimands = [mi.Mean("cost"), mi.Regression("score ~ poly(x, 2)")]
    return Survey(table, {"components": 2}, "score", estimands)


def published():
    """Three clusters under the published prior, with nonrespondents who have no row."""
    rng, n = np.random.default_rng(4), 200
    values = rng.normal(size=(n, 2)) + np.array([[0, 0], [5, 4], [9, 10]])[rng.integers(3, size=n)]
    settings = {"prior": mi.Prior.published(), "nonrespondents": 80, "components": 12}
    return Survey(pd.DataFrame(values, columns=["a", "b"]), settings, "a", [mi.Mean("a")])


def followed_up():
    """A random follow-up, a declared transform and bounds, and a row that breaks them."""
    rng, n = np.random.default_rng(5), 250
    frame, late = rng.lognormal(5, 0.7, n).round(), rng.random(n) < 0.4
    table = pd.DataFrame(
        {
            "frame": frame,
            "sales": frame * rng.lognormal(0.4 * late, 0.2),
            "share": rng.beta(2, 2, n).round(3),
            "exports": pd.array(rng.random(n) < 0.4, "boolean"),
            "won": late & (rng.random(n) < 0.4),
        }
    )
    table = blanked(table, rng, ["sales", "share", "exports"], late & ~table["won"], 0.02)
    table.loc[int(table["share"].idxmax()), "share"] = 1.2
    columns = {"sales": mi.Column(transform="log"), "share": mi.Column(bounds=(0, 1))}
    estimands = [mi.Mean("sales"), mi.Regression("exports ~ share", "logistic")]
    return Survey(table, {"followup": "won", "columns": columns}, "sales", estimands)


def unusual():
    """Names that are not text, a two-level index, and cells that are passed through."""
    rng, n = np.random.default_rng(6), 90
    x = rng.normal(size=n)
    table = pd.DataFrame(
        {
            ("x", 1): x.astype("float32"),
            7: np.where(x > 1, -99, rng.poisson(np.exp(2 + x / 2))),
            "a\n`b`": pd.Categorical(rng.choice(["no", "yes", None], n), ["yes", "no"]),
            1.5: pd.Series([["N", 2, (3, 4), None][k] for k in rng.integers(4, size=n)]),
            "when": pd.date_range("2024-01-01", periods=n, tz="Europe/Zurich"),
            "born": [datetime.date(1950 + k % 50, 1, 1 + k % 28) for k in range(n)],
            "fee": [decimal.Decimal(int(k)) / 100 for k in rng.integers(10**4, size=n)],
            "quarter": pd.period_range("2000Q1", periods=n, freq="Q"),
            "note": [f"remark number {k}" for k in range(n)],
        }
    ).set_axis(pd.MultiIndex.from_product([["a", "b"], range(n // 2)], names=["site", None]))
    table.attrs = {"labels": {7: "Visits"}, "notes": ("Skipped 1 row.",)}
    settings = {"columns": {7: mi.Column(missing=-99)}, "prior": mi.Prior.fixed_covariance()}
    return Survey(table, settings, 7, [mi.Mean(7), mi.Proportion("a\n`b`")])


SURVEYS = {
    make.__name__: make for make in (firms, households, clinic, published, followed_up, unusual)
}
