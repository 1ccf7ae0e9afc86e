"""Choosing transforms, and the latent scale with its atoms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import mnarimpute as mi
from mnarimpute.mixture.scale import LatentScale
from mnarimpute.mixture.transforms import CUBE_ROOT, Transform

ROWS = 1500


def fitted(**columns):
    data = pd.DataFrame(columns)
    data.loc[::4, "y"] = np.nan
    return mi.fit(data, "y", chains=2, warmup=100, sweeps=200, rng=1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([0, CUBE_ROOT, 0.5, 1]), st.floats(0.01, 100), st.sampled_from([0, 100]))
def test_a_transform_inverts_and_has_its_derivative(power, unit, origin):
    transform, y = Transform(power, unit, origin), np.array([-300.0, -1, 0.5, 7, 5000])
    assert_allclose(transform.backward(transform.forward(y)), y, rtol=1e-7)
    slope = (transform.forward(y + 1e-4) - transform.forward(y - 1e-4)) / 2e-4
    assert_allclose(transform.derivative(y), slope, rtol=1e-4)


def test_an_ordinal_scale_is_cut_at_its_normal_scores():
    scale = LatentScale.of(np.repeat([1.0, 2, 5], [20, 50, 30]), Transform(), np.array([1.0, 2, 5]))
    low, high = stats.norm.ppf([0.2, 0.7])
    assert_allclose(scale.edges, [-np.inf, low, low, high, high, np.inf])
    assert scale.decode(np.array([-9, 0, 0.6])).tolist() == [1, 2, 5]


@pytest.mark.parametrize("zeros", [4, 200])
def test_values_and_atoms_come_back_from_the_latent_scale(zeros):
    y = np.concatenate(
        [np.zeros(zeros), np.full(80, 3.0), stats.gamma.rvs(2, size=400, random_state=1)]
    )
    scale = LatentScale.of(y, Transform(CUBE_ROOT, 0.5), np.array([0.0, 3.0]))
    lower, upper = scale.encode(y)
    assert np.array_equal(lower < upper, np.isin(y, [0, 3]))
    assert np.isinf(lower).any() == (zeros == 200)
    assert_allclose(scale.decode((np.maximum(lower, -9) + upper) / 2), y)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda x, rng: x * rng.lognormal(0, 0.4, ROWS), "log"),
        (lambda x, rng: rng.gamma(x, 1), "cube root"),  # its relative spread falls with size
        (lambda x, rng: x + rng.normal(0, 0.05, ROWS), "none"),
    ],
)
def test_a_pair_of_skewed_columns_gets_the_scale_of_its_relation(answer, expected):
    rng = np.random.default_rng(2)
    x = rng.lognormal(2, 1, ROWS)
    assert set(fitted(x=x, y=answer(x, rng)).summary()["transform"]) == {expected}


def test_a_score_that_crowds_its_ceiling_is_imputed_without_bias():
    rng = np.random.default_rng(3)
    others = {f"x{j}": rng.normal(3 * rng.integers(2, size=4 * ROWS)) for j in range(4)}
    y = 100 * rng.beta(6, 1.3, 4 * ROWS)
    fit = fitted(y=y, **others)
    draws = fit.impute(rng=2).imputed("y")[1]
    assert draws.max() <= 100
    assert abs(draws.mean() - fit.data["y"].mean()) < 4 * stats.sem(draws.mean(axis=1))


def test_rare_zeros_stay_rare():
    rng = np.random.default_rng(4)
    y = rng.gamma(0.7, 50, ROWS) * (np.arange(ROWS) % 99 > 0)
    assert (fitted(y=y, x=rng.normal(size=ROWS)).impute(rng=2).imputed("y")[1] == 0).mean() < 0.025


def test_a_bend_is_followed_with_the_true_residual_spread():
    rng = np.random.default_rng(5)
    x = rng.normal(1, 1.4, (3, 600))
    fit = fitted(y=(x**2).sum(axis=0) + rng.normal(size=600), a=x[0], b=x[1], c=x[2])
    rows, draws = fit.impute(rng=2).imputed("y")
    assert (draws - (x**2).sum(axis=0)[rows]).std() == pytest.approx(1, abs=4 / np.sqrt(2 * 450))
    late = pd.DataFrame({"y": np.nan, "a": [3.0, np.nan], "b": 0.0, "c": 0.0})
    wave = fit.impute(data=late.iloc[:1], rng=3).imputed("y")[1]
    assert wave.mean() == pytest.approx(9, abs=4 / np.sqrt(20))
    assert fit.impute(data=late, rng=3)[0].notna().all(axis=None)


def test_a_straight_relation_gets_no_curve():
    rng = np.random.default_rng(6)
    x = rng.normal(size=ROWS)
    draws = fitted(x=x, y=rng.normal(x)).model.draws
    assert np.abs(np.mean([draw.coefficients for draw in draws], axis=0)).sum() < 2 / np.sqrt(ROWS)


def test_what_spills_over_a_bound_does_not_push_the_mean_away():
    rng = np.random.default_rng(7)
    others = {f"x{j}": rng.normal(3 * rng.integers(2, size=4 * ROWS)) for j in range(4)}
    fit = fitted(y=np.abs(rng.normal(1.5, 1, 4 * ROWS)), **others)
    draws = fit.impute(m=60, rng=2).imputed("y")[1]
    assert draws.min() > 0
    assert abs(draws.mean() - fit.data["y"].mean()) < 2 * draws.mean(axis=1).std()


@pytest.mark.parametrize("heaped", [False, True])
def test_counts_and_heaped_values_keep_their_spread(heaped):
    rng = np.random.default_rng(8)
    others = {f"x{j}": rng.normal(4 * rng.integers(2, size=ROWS)) for j in range(3)}
    y, step = rng.lognormal(3.5, 0.5, ROWS), np.where(rng.random(ROWS) < 0.6, 10, 1)
    fit = fitted(y=np.round(y / step) * step if heaped else rng.poisson(4, ROWS) * 1.0, **others)
    variances = fit.impute(m=40, rng=2).imputed("y")[1].var(axis=1)
    # The observed variance should pass for one of the imputed ones, well inside their spread.
    assert abs(variances.mean() - fit.data["y"].var()) < variances.std()
