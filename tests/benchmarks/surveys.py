"""The tables that the benchmarks share."""

import numpy as np
import pandas as pd

SHARES, SIZES = [0.45, 0.3, 0.15, 0.07, 0.03], np.array([0, 1.2, 2.2, 3.5, 5])


def amounts(rows, columns, *, covariates=1, gaps=0.3, seed=1):
    """Skewed, correlated amounts x1… and y1… from five kinds of firm.

    A share `gaps` of the y cells is blank: about half as whole rows, more often of large firms,
    and the rest one by one.
    """
    rng = np.random.default_rng(seed)
    centres = 5 + SIZES[:, None] + rng.normal(0, 0.5, (len(SHARES), columns))
    spreads = rng.uniform(0.2, 0.5, centres.shape)
    kinds = rng.choice(len(SHARES), rows, p=SHARES)
    cells = np.exp(rng.normal(centres[kinds] + rng.normal(0, 0.5, (rows, 1)), spreads[kinds]))
    size = pd.Series(cells[:, 0]).rank(pct=True).to_numpy()
    silent = rng.random(rows) < gaps / 2 * (0.5 + size)
    skipped = rng.random((rows, columns - covariates)) < gaps / (2 - gaps)
    cells[:, covariates:][silent[:, None] | skipped] = np.nan
    counts = {"x": covariates, "y": columns - covariates}
    return pd.DataFrame(cells, columns=[f"{c}{j + 1}" for c, n in counts.items() for j in range(n)])


def size(table):
    return "{:,} × {:,}".format(*table.shape)


def questionnaire(rows, items, *, seed=1):
    """Five-point items on five traits, age and sex. A tenth of the rows and answers are blank."""
    rng = np.random.default_rng(seed)
    age, female = rng.integers(18, 90, rows), rng.integers(2, size=rows)
    traits = rng.normal(size=(rows, 5)) + np.outer(
        (age - 50) / 40 + 0.3 * female, rng.normal(size=5)
    )
    latent = traits[:, np.arange(items) % 5] * rng.uniform(0.5, 1.2, items) + rng.normal(
        size=(rows, items)
    )
    cells = 1.0 + np.digitize(latent + rng.normal(0, 0.6, items), [-1.6, -0.5, 0.4, 1.5])
    cells[(rng.random((rows, 1)) < 0.1) | (rng.random(cells.shape) < 0.1)] = np.nan
    return pd.DataFrame(cells).add_prefix("q").assign(age=age, female=female)


def clustered(rows, clusters, *, seed=1):
    """Two numbers, an amount, a scale, a yes/no and a nominal item, with a fifth of each blank."""
    rng = np.random.default_rng(seed)
    cluster, x = np.arange(rows) * clusters // rows, rng.normal(size=rows)
    u = rng.normal(0, 0.5, (clusters, 6))[cluster] + rng.normal(size=(rows, 6))
    u += 0.5 * (x + rng.normal(size=rows))[:, None]
    items = pd.DataFrame({"a": u[:, 0], "b": u[:, 1], "amount": np.exp(u[:, 2])})
    items["scale"], items["yes"] = np.digitize(u[:, 3], [-1.5, -0.5, 0.5, 1.5]), 1.0 * (u[:, 4] > 0)
    items["kind"] = np.array(list("pqr"))[np.digitize(u[:, 5], [-0.5, 0.7])]
    return items.mask(rng.random(items.shape) < 0.2).assign(x=x, cluster=cluster)


def wide(rows, columns, *, seed=1):
    """Numbers on ten factors, with a tenth of the cells blank."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(rng.normal(size=(rows, 10)) @ rng.normal(0, 0.4, (10, columns)))
    return pd.DataFrame(cells).mask(rng.random(cells.shape) < 0.1).add_prefix("v")


def with_levels(rows, columns, levels):
    """Amounts that differ by industry."""
    rng, table = np.random.default_rng(1), amounts(rows, columns)
    industry = rng.integers(levels, size=rows)
    table = table.mul(rng.lognormal(0, 0.3, levels)[industry], axis=0)
    return table.assign(industry=pd.Categorical(industry))
