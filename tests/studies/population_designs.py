"""Populations to sample from: made-up ones of many shapes, and real tables named in a TOML file."""

import io
import subprocess
import tomllib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

UNITS = 100_000


@dataclass(frozen=True)
class Population:
    """`frame` is known for every sampled unit, and the other columns are the items."""

    table: pd.DataFrame
    frame: list[str]
    rows: int = 1000
    missing: float = 0.3  # the share of the answers that is blank
    every: int = 1  # a costly population takes part in one repeat of this many

    @property
    def items(self):
        return [name for name in self.table if name not in self.frame]

    def sample(self, rng):
        """A simple random sample, complete and with gaps that are missing at random.

        Two thirds of the gaps are whole rows, three times as likely at the top of the first
        frame column as at its bottom. The rest are single cells.
        """
        full = self.table.sample(self.rows, replace=True, random_state=rng, ignore_index=True)
        units = 2 / 3 * self.missing
        silent = rng.random(self.rows) < units * (0.5 + full[self.frame[0]].rank(pct=True))
        skipped = rng.random((self.rows, len(self.items))) < (self.missing - units) / (1 - units)
        gaps = skipped | silent.to_numpy()[:, None]
        return full, full[self.frame].join(full[self.items].mask(gaps))


def lognormal(rng, x):
    sales = np.exp(5 + 1.2 * x + rng.normal(0, 0.5, UNITS))
    costs = sales * rng.beta(16, 4, UNITS)
    return {"size": np.exp(3 + x)}, {"sales": sales, "costs": costs}


def heaped(rng, x):
    pay = np.exp(7.5 + 0.4 * x + rng.normal(0, 0.4, UNITS))
    step = rng.choice([1, 100, 500], UNITS, p=[0.2, 0.5, 0.3])
    hours = np.where(rng.random(UNITS) < 0.55, 40, 5 * np.round(rng.normal(7 + x, 1.5)).clip(1))
    return {"grade": x}, {"pay": step * np.round(pay / step).clip(1), "hours": hours}


def scores(rng, x):
    mood = x + rng.normal(size=UNITS)
    return {"age": np.round(45 + 10 * x)}, {
        "wellbeing": np.round(80 + 12 * mood + rng.normal(0, 6, UNITS)).clip(0, 100),
        "agreement": 1 + rng.binomial(4, expit(mood)),
        "share": expit(1.5 * mood + rng.normal(size=UNITS)),
    }


def zeros(rng, x):
    exports = np.exp(4 + 0.7 * x + rng.normal(0, 0.8, UNITS)) * (rng.logistic(size=UNITS) < x - 0.5)
    claims = rng.poisson(rng.gamma(1, np.exp(0.5 * x)))
    paid = rng.gamma(claims, 200)
    return {"size": np.exp(x)}, {"exports": exports, "claims": claims, "paid": paid}


def signed(rng, x):
    sales = np.exp(6 + x)
    profit = sales * (0.04 + 0.06 * rng.standard_t(4, UNITS))
    return {"sales": sales}, {"profit": profit, "stock_change": rng.laplace(0, np.sqrt(sales))}


def nonlinear(rng, x):
    z = rng.uniform(-2, 2, UNITS)
    return {"x": x, "z": z}, {
        "bowl": rng.normal(x**2, 0.5),
        "wave": rng.normal(np.sin(2 * x) + x * z / 2, 0.2 + 0.2 * np.abs(z)),
    }


def many_levels(rng, x, levels=40):
    shares = 1 / np.arange(3, levels + 3)
    industry = rng.choice(levels, UNITS, p=shares / shares.sum())
    effects = rng.normal(0, 0.6, (2, levels))[:, industry]
    wages, energy = np.exp(rng.normal(4 + 0.8 * x + effects, 0.35))
    frame = {"staff": np.exp(2 + x), "industry": pd.Categorical(industry)}
    return frame, {"wages": wages, "energy": energy}


def wide(rng, x, columns=30, known=22):
    factors = np.vstack([x, rng.normal(size=(2, UNITS))])
    values = rng.normal(rng.uniform(0, 0.5, (columns, 3)) @ factors, 0.4)
    values[::2] = np.exp(values[::2])
    named = [(f"v{j + 1}", column) for j, column in enumerate(values)]
    return dict(named[:known]), dict(named[known:])


# The law, the rows in a sample, the share of the answers that is blank, and `every`.
MADE_UP = {
    "lognormal": (lognormal, 500, 0.3, 1),
    "lognormal-few": (lognormal, 100, 0.3, 1),
    "lognormal-many": (lognormal, 20_000, 0.3, 8),
    "heaped": (heaped, 600, 0.3, 1),
    "scores": (scores, 400, 0.4, 1),
    "zeros": (zeros, 800, 0.3, 1),
    "signed": (signed, 600, 0.3, 1),
    "nonlinear-sparse": (nonlinear, 1000, 0.6, 1),
    "many-levels": (many_levels, 1500, 0.3, 2),
    "wide": (wide, 600, 0.2, 4),
}


def made_up(name):
    law, *settings = MADE_UP[name]
    rng = np.random.default_rng(7)
    frame, items = law(rng, rng.normal(size=UNITS))
    table = pd.DataFrame(frame).join(pd.DataFrame(items, dtype=float))
    return Population(table, list(frame), *settings)


def from_r(name):
    """A data set of an R package, named as "package::data", as CSV text."""
    package, data = name.split("::")
    script = f"data({data}, package = '{package}'); library({package}); write.csv({data})"
    return io.BytesIO(
        subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
    )


def real(path):
    """The complete rows of each table that a TOML file names."""

    def population(frame, items, file=None, r=None, categorical=(), exp=False, **settings):
        table = pd.read_csv(path.parent / file if file else from_r(r))[frame + items].dropna()
        table = table.astype({name: "category" if name in categorical else float for name in table})
        if exp:
            table = table.assign(**np.exp(table.select_dtypes("number")))
        return Population(table, frame, **settings)

    return {name: population(**entry) for name, entry in tomllib.loads(path.read_text()).items()}
