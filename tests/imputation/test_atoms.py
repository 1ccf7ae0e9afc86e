"""Atoms get their true share of the imputed values, also where the normals do not fit them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.ConvergenceWarning")
N = 6000
# One component is what a table's covariates may leave to its answers.
RUN = {"components": 1, "chains": 1, "warmup": 60, "sweeps": 40, "rng": 1}


def spending(rng):
    """Whether one buys has nothing to do with how much, which no Tobit can fit."""
    x = rng.normal(size=N)
    return pd.DataFrame({"x": x, "y": rng.gamma(9, np.exp(x / 5)) * (rng.random(N) < 0.6)})


def top_coded(rng):
    x = rng.normal(size=N)
    return pd.DataFrame({"x": x, "y": np.where(rng.random(N) < 0.3, 40, rng.normal(20 + x, 2))})


@cache
def blanked_and_fitted(make):
    rng = np.random.default_rng(1)
    truth = make(rng)
    return truth, mi.fit(truth.assign(y=truth["y"].mask(rng.random(N) < 0.4)), **RUN)


def share_z(fit, truth, atom=0.0):
    """The imputed share of an atom less the blanked one, in Monte Carlo standard errors."""
    rows, draws = fit.impute(m=40, rng=2).imputed("y")
    shares = (draws == atom).mean(axis=1)
    return (shares.mean() - np.mean(truth["y"].to_numpy()[rows] == atom)) / shares.std(ddof=1)


@pytest.mark.parametrize(("make", "atom"), [(spending, 0.0), (top_coded, 40.0)])
def test_an_atom_gets_the_share_that_the_normals_alone_would_miss(make, atom):
    truth, fit = blanked_and_fitted(make)
    assert abs(share_z(fit, truth, atom)) < 3
    unmoved = replace(fit, model=replace(fit.model, offsets={}))
    assert abs(share_z(unmoved, truth, atom)) > 3


def test_only_draws_that_cross_an_edge_move():
    fit = blanked_and_fitted(spending)[1]
    unmoved = replace(fit, model=replace(fit.model, offsets={}))
    now, before = (own.impute(rng=1).imputed("y")[1] for own in (fit, unmoved))
    both = (now > 0) & (before > 0)
    assert np.mean(now[both] == before[both]) > 0.99


def test_a_saved_fit_and_a_late_wave_keep_the_shares(tmp_path):
    truth, fit = blanked_and_fitted(spending)
    fit.save(tmp_path / "fit.mnar")
    wave = mi.load(tmp_path / "fit.mnar").impute(data=truth.assign(y=np.nan), rng=1)
    shares = (wave.imputed("y")[1] == 0).mean(axis=1)
    assert abs(shares.mean() - np.mean(truth["y"] == 0)) < 3 * shares.std(ddof=1)


def test_gaps_that_depend_on_another_item_are_not_taken_for_a_misfit():
    rng = np.random.default_rng(3)
    z = rng.normal(size=N)
    truth = pd.DataFrame({"z": z, "y": np.maximum(rng.normal(z, 0.6), 0)})
    data = truth.assign(y=truth["y"].mask(rng.logistic(size=N) < 2 * z - 1))
    data.iloc[::3] = np.nan
    fit = mi.fit(data, columns={"y": mi.Column(transform="none")}, **RUN)
    assert not fit.model.offsets
    assert abs(share_z(fit, truth)) < 3


def test_the_published_prior_is_left_as_published():
    data = blanked_and_fitted(spending)[1].data
    assert not mi.fit(data, prior=mi.Prior.published(), **RUN).model.offsets
