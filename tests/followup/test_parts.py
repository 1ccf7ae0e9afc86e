import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mnarimpute as mi
from mnarimpute.followup.influence import influences
from mnarimpute.followup.measures import propensity_measure, standardised_difference
from mnarimpute.followup.simulation import estimates_of, surplus_variance
from mnarimpute.followup.waves import Strata, draw_answerers


def strata_of(counts):
    return Strata(pd.RangeIndex(len(counts)), np.array(counts), np.arange(sum(counts)))


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 50)), min_size=1, max_size=3), st.data()
)
@settings(derandomize=True, max_examples=50, deadline=None)
def test_no_allocation_has_a_smaller_variance(strata, data):
    counts, shares = np.array(strata).T
    size = data.draw(st.integers(len(counts), counts.sum()))
    chosen = strata_of(counts).allocate(shares, size)
    options = [n for n in itertools.product(*(range(1, c + 1) for c in counts)) if sum(n) == size]
    assert tuple(chosen) in options
    assert sum(shares**2 / chosen) == pytest.approx(min(sum(shares**2 / n) for n in options))


def test_samples_ordered_by_luck_are_still_random_samples():
    rng, strata, draws = np.random.default_rng(1), strata_of([4, 6]), 500
    wave = strata, np.array([1, 3]), np.array([1, 0.5]), 2.0 ** np.arange(10)
    rows = np.concatenate([draw_answerers(rng, *wave, rng.random()) for _ in range(draws)])
    assert np.abs(np.bincount(rows) / draws - 0.25).max() < 4 * (0.25 * 0.75 / draws) ** 0.5
    assert 9 in draw_answerers(rng, *wave, 0.999)


@pytest.mark.parametrize(
    ("estimand", "exact"),
    [
        (mi.Total("y"), True),
        (mi.Mean("y", by="h"), True),
        (mi.Ratio("y", "w"), True),
        (mi.Regression("y ~ x"), True),
        (mi.Regression("x ~ y"), False),
        (mi.Quantile("y", 0.5), False),
    ],
)
def test_the_rows_parts_add_up_to_the_estimate(weighted_fit, estimand, exact):
    sets = [weighted_fit.impute(scenario, rng=1) for scenario in (mi.MAR(), mi.Shift("y", 0.5))]
    estimates = pd.concat(estimates_of(imputations, estimand) for imputations in sets).iloc[:, -1]
    sums = influences(sets, estimand, estimates.name).sum(axis=2).ravel()
    assert np.std(estimates - sums) < (1e-8 if exact else 0.5) * np.std(estimates)


def test_the_parts_of_a_proportion(quick_fit, survey):
    data = survey.assign(y=pd.cut(survey["y"], 3, labels=[*"pqr"]))
    imputations = quick_fit(data, ["y"], covariates=["x"]).impute(rng=1)
    parts = influences([imputations], mi.Proportion("y"), "proportion(y=q)")[0]
    indicators = np.array([table["y"].iloc[240:] == "q" for table in imputations]) / 400
    np.testing.assert_allclose(parts - parts[0], indicators - indicators[0], atol=1e-12)


def test_the_standardised_difference_uses_the_weights():
    truth, imputed = np.array([[0.0, 4], [1, 1]]), np.array([[0.0, 8], [1, 1]])
    assert standardised_difference(truth, imputed, np.array([3.0, 1])) == pytest.approx(3**-0.5 / 2)


def test_the_propensity_measure_matches_statsmodels():
    rng = np.random.default_rng(2)
    truth, weights = rng.standard_normal((2, 200)), rng.uniform(1, 3, 200)
    imputed = truth + (np.arange(200) >= 120) * rng.normal(1, 1, (2, 200))
    ranks = stats.rankdata(np.hstack([truth, imputed]), axis=1).T / 400
    x, both = sm.add_constant(np.hstack([ranks, ranks**2])), np.tile(weights, 2)
    e = sm.GLM(np.repeat([0, 1], 200), x, sm.families.Binomial(), var_weights=both).fit().predict()
    expected = np.average((e - 0.5) ** 2, weights=both)
    assert propensity_measure(truth, imputed, weights) == pytest.approx(expected, rel=1e-4)


def test_the_propensity_measure_bears_separation_and_blanks():
    truth = np.array([[0.0] * 8, [1, np.nan] * 4])
    imputed = np.array([[0.0] * 4 + [1] * 4, [1, np.nan] * 4])
    # A quarter of the rows are surely imputed, and a third of the rest are.
    expected = 0.25 * 0.5**2 + 0.75 * (1 / 6) ** 2
    assert propensity_measure(truth, imputed, np.ones(8)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("m", "copies"), [(16, 1), (16, 4), (320, 1)])
def test_surplus_variance_is_the_noise_beyond_that_of_20_imputations(m, copies):
    # Each of m / copies independent values is repeated, as by a chain that stands still.
    values = np.random.default_rng(m + copies).standard_normal((m // copies, 20_000))
    surplus = surplus_variance(pd.DataFrame(values.repeat(copies, axis=0)))
    expected = copies / m - (m - copies) / (m - 1) / 20
    assert abs(surplus.mean() - expected) < 4 * surplus.sem()
