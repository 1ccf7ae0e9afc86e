"""Atoms get their true share of the imputed values, also where one normal does not fit them."""

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.ConvergenceWarning")
N = 4000
RUN = {"chains": 1, "warmup": 150, "sweeps": 80, "rng": 1}


def spending(rng):
    """Whether one buys has nothing to do with how much, which no Tobit can fit."""
    x = rng.normal(size=N)
    return pd.DataFrame({"x": x, "y": rng.gamma(9, np.exp(x / 5)) * (rng.random(N) < 0.6)})


def spending_among_lumpy_covariates(rng):
    """These could draw all the components to themselves."""
    return spending(rng).assign(**{f"c{j}": rng.poisson(rng.gamma(0.5, 4, N)) for j in range(6)})


def top_coded(rng):
    x = rng.normal(size=N)
    return pd.DataFrame({"x": x, "y": np.where(rng.random(N) < 0.3, 40, rng.normal(20 + x, 2))})


def share_z(fit, truth, atom=0.0):
    """The imputed share of an atom less the blanked one, in Monte Carlo standard errors."""
    rows, draws = fit.impute(m=40, rng=2).imputed("y")
    shares = (draws == atom).mean(axis=1)
    return (shares.mean() - np.mean(truth["y"].to_numpy()[rows] == atom)) / shares.std(ddof=1)


@pytest.mark.parametrize(
    ("make", "atom"), [(spending, 0.0), (spending_among_lumpy_covariates, 0.0), (top_coded, 40.0)]
)
def test_an_atom_gets_the_share_that_one_normal_would_miss(make, atom):
    truth = make(rng := np.random.default_rng(1))
    data = truth.assign(y=truth["y"].mask(rng.random(N) < 0.4))
    assert abs(share_z(mi.fit(data, **RUN), truth, atom)) < 3
    assert abs(share_z(mi.fit(data[["x", "y"]], components=1, **RUN), truth, atom)) > 2


def test_the_share_follows_another_item_on_which_the_gaps_depend():
    rng = np.random.default_rng(3)
    z = rng.normal(size=N)
    truth = pd.DataFrame({"z": z, "y": np.maximum(rng.normal(z, 0.6), 0)})
    data = truth.assign(y=truth["y"].mask(rng.logistic(size=N) < 2 * z - 1))
    data.iloc[::3] = np.nan
    fit = mi.fit(data, columns={"y": mi.Column(transform="none")}, **RUN)
    assert abs(share_z(fit, truth)) < 3
