"""Surveys with nonignorable nonresponse, for the follow-up studies.

Each gives the complete sample, who did not respond, and the population's mean of y.
"""

import numpy as np
import pandas as pd

import mnarimpute as mi


def refusals(rng, log_odds):
    return rng.logistic(size=len(log_odds)) < np.asarray(log_odds)


def clusters(rng, n=1000):
    shares, centres = np.array([0.5, 0.3, 0.2]), np.array([[0, 0], [4, 2], [9, 7]])
    values = centres[rng.choice(3, n, p=shares)] + rng.standard_normal((n, 2))
    full = pd.DataFrame(values, columns=["y", "z"])
    return full, refusals(rng, -1.2 + 0.25 * full["y"]), shares @ centres[:, 0]


def normal(rng, n=1000):
    y = rng.standard_normal(n)
    return pd.DataFrame({"y": y}), refusals(rng, -0.5 + y), 0.0


def covariates(rng, n=1000):
    x = rng.standard_normal((2, n))
    y = rng.normal(x.sum(axis=0))
    full = pd.DataFrame({"x1": x[0], "x2": x[1], "y": y})
    return full, refusals(rng, -0.5 + y - 0.5 * x[0]), 0.0


def skewed(rng, n=1000):
    size = rng.normal(0, 0.8, n)
    log_y = rng.normal(size, 0.5)
    full = pd.DataFrame({"x": np.exp(size), "y": np.exp(log_y)})
    return full, refusals(rng, -0.5 + 2 * log_y - 1.5 * size), np.exp((0.8**2 + 0.5**2) / 2)


def unseen_kind(rng, n=1000):
    """One unit in 16 lies far from the rest, and never responds."""
    far = rng.random(n) < 1 / 16
    y = rng.normal(8.0 * far)
    return pd.DataFrame({"y": y}), far | refusals(rng, np.full(n, -0.6)), 0.5


def wider(rng, n=1000):
    """Units at both ends refuse, those at the top more so."""
    x = rng.standard_normal(n)
    y = rng.normal(x)
    noise = y - x
    return pd.DataFrame({"x": x, "y": y}), refusals(rng, -1.2 + 0.8 * noise * (noise + 1)), 0.0


def yes_no(rng, n=1000):
    x = rng.standard_normal(n)
    y = (rng.normal(x) > 0).astype(float)
    return pd.DataFrame({"x": x, "y": y}), refusals(rng, -1.2 + 1.5 * y), 0.5


def lognormal(rng, n=1000):
    z = rng.standard_normal(n)
    return pd.DataFrame({"y": np.exp(z)}), refusals(rng, -0.5 + 0.7 * z), np.exp(0.5)


def zeros(rng, n=1000):
    """Three units in five have none, and the rest a skewed amount in tens."""
    y = 10.0 * rng.geometric(1 / 16, n) * (rng.random(n) < 0.4)
    return pd.DataFrame({"y": y}), refusals(rng, -0.8 + 0.15 * np.cbrt(y)), 64.0


def observed(full, blank):
    """The table with the answers of the `blank` rows taken out."""
    return full.assign(**{name: full[name].mask(blank) for name in items(full)})


def items(table):
    return [name for name in table if name in ("y", "z")]


def follow_up(rng, full, missing, size, rate=1.0):
    """The table after a random follow-up, with the rows that it won marked in `late`."""
    contacted = rng.choice(np.flatnonzero(missing), size, replace=False)
    late = np.isin(np.arange(len(full)), contacted[rng.random(size) < rate])
    return observed(full, missing & ~late).assign(late=late)


def fitted(rng, table):
    """The default fit, with the follow-up if the table marks one."""
    marker = "late" if "late" in table else None
    return mi.fit(table, items(table), followup=marker, threads=1, rng=rng)


def pooled_mean(rng, table):
    return fitted(rng, table).impute(rng=rng).pool(mi.Mean("y")).iloc[0]
