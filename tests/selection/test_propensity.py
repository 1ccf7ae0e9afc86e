"""The propensity, its instrument and the weighted mean, against algebra and known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from mnarimpute import MnarImputeError, MnarImputeWarning
from mnarimpute.inference import Design
from mnarimpute.selection import fit_propensity
from mnarimpute.selection.propensity import widened
from tests.studies import screening_designs as designs
from tests.studies.propensity import curved_survey
from tests.studies.screening_designs import ACTIVE, LINEAR_GAMMA

NAMED = {"covariates": ["X1"], "instrument": ["X2", "X3"]}


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def table(rng):
    return designs.linear_survey(rng, 600)


def results(fitted):
    return pd.concat([fitted.coefficients, fitted.mean])


def assert_near(row, truth):
    assert abs(row["estimate"] - truth) < 3.5 * row["std_error"]


def test_two_by_two_table_has_its_algebraic_answer():
    # With odds of 1/4 at "no" and 1 at "yes", each group's nonrespondents are matched exactly.
    counts = {("a", False): 80, ("a", True): 10, ("a", None): 30}
    counts |= {("b", False): 20, ("b", True): 50, ("b", None): 55}
    table = pd.DataFrame([row for row, k in counts.items() for _ in range(k)], columns=["z", "y"])
    fitted = fit_propensity(table, "y", covariates="z")
    assert_allclose(fitted.coefficients["estimate"], np.log([1 / 4, 4]), atol=1e-6)
    assert_allclose(fitted.mean.loc["mean(y)", "estimate"], 120 / 245, atol=1e-7)
    assert_allclose(fitted.probabilities[[0, 80, 90]], [0.8, 0.5, np.nan], atol=1e-6)


@pytest.mark.parametrize("estimator", ["normalised", "equation5"])
@pytest.mark.parametrize("moments", ["fitted", "linear"])
def test_matches_a_naive_gmm_and_sandwich(table, rng, moments, estimator):
    n, answered, y = len(table), table["Y"].notna().to_numpy(), table["Y"].fillna(0).to_numpy()
    x, w = np.column_stack([np.ones(n), table[ACTIVE]]), rng.uniform(1, 4, n)
    quadratic, root = np.column_stack([x, x[:, 1:] ** 2]), np.sqrt(w * answered)
    predicted = quadratic @ np.linalg.lstsq(root[:, None] * quadratic, root * y)[0]
    h = np.column_stack([x[:, :2], predicted]) if moments == "fitted" else x

    def rows(theta):
        inverse = answered * (1 + np.exp(theta[0] + theta[1] * x[:, 1] + theta[2] * y))
        mean = inverse * y - theta[3] * (inverse if estimator == "normalised" else 1)
        return w[:, None] * np.column_stack([(inverse - 1)[:, None] * h, mean])

    def step(spread):
        scale = np.eye(h.shape[1] + 1)
        scale[:-1, :-1] = np.linalg.inv(np.linalg.cholesky(spread))
        found = optimize.least_squares(
            lambda theta: scale @ rows(theta).sum(axis=0), np.zeros(4), "3-point", ftol=1e-14
        )
        return found.x, rows(found.x) @ (np.linalg.pinv(found.jac) @ scale).T

    first = rows(step((h.T * w) @ h)[0])[:, :-1]
    theta, influence = step(first.T @ first)
    settings = {"design": Design(weights="w"), "moments": moments, "estimator": estimator}
    found = results(fit_propensity(table.assign(w=w), "Y", **NAMED, **settings))
    assert found.index.tolist() == ["Intercept", "X1", "Y", "mean(Y)"]
    assert_allclose(found["estimate"], theta, atol=1e-4)
    assert_allclose(found["std_error"], np.sqrt(n * influence.var(axis=0, ddof=1)), rtol=1e-3)


@pytest.mark.parametrize("case", designs.PAPER_CASES)
def test_recovers_the_papers_instrument_and_truth(rng, case):
    fitted = fit_propensity(designs.paper_survey(rng, case, 3000), "Y", covariates=ACTIVE)
    assert fitted.instrument == designs.BEST_INSTRUMENT[case]
    assert len(fitted.candidates) == 7
    assert_near(fitted.coefficients.loc["Y"], designs.PAPER_GAMMA)
    assert_near(fitted.coefficients.loc["Intercept"], designs.PAPER_CASES[case][0])
    assert_near(fitted.mean.loc["mean(Y)"], designs.PAPER_MEAN)


def test_pvc_is_the_gap_between_cdfs_plus_its_penalty(rng):
    table = designs.paper_survey(rng, "ii")
    fitted = fit_propensity(table, "Y", covariates=ACTIVE, criterion="pvc")
    x, inverse = table[ACTIVE].to_numpy(), (1 / fitted.probabilities).fillna(0)
    gap = np.mean([abs(((x <= point).all(axis=1) * (inverse - 1)).mean()) for point in x])
    penalty = 0.1 * np.sqrt(np.log(np.log(500)) / 500) * np.log(len(fitted.coefficients))
    assert_allclose(fitted.candidates["score"][0], gap + penalty)
    assert "X2" not in fitted.instrument


def test_ten_covariates_are_searched_stepwise(rng):
    table = designs.linear_survey(rng, 2000, p=10, inside=2)
    fitted = fit_propensity(table, "Y", covariates=table.columns[:10])
    assert fitted.instrument == list(table.columns[2:10])
    assert len(fitted.candidates) < 60  # of 1,023


def test_an_unsettled_instrument_widens_the_interval(rng):
    table = designs.linear_survey(rng, 3000, p=2)  # either covariate fits as the instrument
    with pytest.warns(MnarImputeWarning, match="cannot settle the instrument"):
        fitted = fit_propensity(table, "Y", covariates=["X1", "X2"])
    row = fitted.coefficients.loc["Y"]
    assert fitted.candidates["gamma"][:2].between(row["lower"], row["upper"]).all()


def test_widening_follows_the_weight_of_a_rival():
    z = stats.norm.ppf
    for weight, reach in [(0, z(0.975)), (0.01, z(0.5 + 0.475 / 0.99)), (0.5, 100 + z(0.9))]:
        variance = widened(4.0, np.array([7.0, 207.0]), np.array([1 - weight, weight]))
        assert_allclose(z(0.975) * np.sqrt(variance), 2 * reach)


def test_an_invalid_instrument_is_called_out(rng):
    with pytest.warns(MnarImputeWarning, match="do not match the sample"):
        fit_propensity(designs.linear_survey(rng, 3000), "Y", covariates=[], instrument=ACTIVE)


def test_free_g_removes_the_bias_of_a_linear_one(rng):
    table = curved_survey(rng, 60_000)
    with pytest.warns(MnarImputeWarning, match="g='free'"):
        linear = fit_propensity(table, "Y", covariates="X1", instrument="X2")
    free = fit_propensity(table, "Y", covariates="X1", instrument="X2", g="free")
    assert abs(linear.gamma - LINEAR_GAMMA) > 3.5 * linear.gamma_std_error
    assert_near(free.coefficients.loc["Y"], LINEAR_GAMMA)
    assert_near(free.mean.loc["mean(Y)"], 0)


@pytest.mark.parametrize("moments", ["fitted", "linear"])
def test_categories_enter_the_propensity_even_if_all_of_one_answer(rng, moments):
    region, z = rng.integers(4, size=4000), rng.normal(size=(2, 4000))
    y = rng.normal(z.sum(axis=0) + region)
    table = designs.survey(rng, z, y, LINEAR_GAMMA * y + np.array([-1, -2.5, -99, -99])[region])
    table["region"] = np.array(list("abcd"))[region]
    fitted = fit_propensity(table, "Y", covariates=["region", "X1", "X2"], moments=moments)
    assert_near(fitted.coefficients.loc["region[b]"], -1.5)
    assert_near(fitted.coefficients.loc["Y"], LINEAR_GAMMA)


def test_units_do_not_matter(table):
    plain = fit_propensity(table, "Y", **NAMED)
    moved = fit_propensity(1e9 + 1e4 * table, "Y", **NAMED)
    assert_allclose(1e4 * moved.gamma, plain.gamma, rtol=1e-6)
    columns = ["estimate", "lower", "upper"]
    assert_allclose((moved.mean[columns] - 1e9) / 1e4, plain.mean[columns], atol=1e-6)


def test_log_tilts_the_logarithm_and_averages_the_amount(table):
    plain = fit_propensity(table, "Y", **NAMED)
    logged = fit_propensity(table.assign(Y=np.exp(table["Y"])), "Y", **NAMED, log=True)
    assert_allclose(logged.coefficients.loc["log(Y)"], plain.coefficients.loc["Y"], rtol=1e-5)
    expected = (np.exp(table["Y"]) / plain.probabilities).sum() / len(table)
    assert_allclose(logged.mean["estimate"], expected)


def test_weights_act_as_copies_and_clusters_as_one_row(table, rng):
    table["w"] = rng.integers(1, 4, len(table))
    copies = table.loc[table.index.repeat(table["w"])].reset_index(names="unit")
    weighted = fit_propensity(table, "Y", **NAMED, design=Design(weights="w"))
    clustered = fit_propensity(copies, "Y", **NAMED, design=Design(clusters="unit"))
    columns = ["estimate", "std_error", "df"]
    assert_allclose(results(weighted)[columns], results(clustered)[columns], rtol=1e-5)


def test_rows_of_zero_weight_play_no_part(table):
    table["w"] = 1.0 * (table.index >= 100)
    weighted = fit_propensity(table, "Y", **NAMED, design=Design(weights="w"))
    expected = results(fit_propensity(table[100:], "Y", **NAMED))["estimate"]
    assert_allclose(results(weighted)["estimate"], expected, atol=1e-6)


def test_a_census_keeps_the_variance_due_to_response(rng):
    x, runs = rng.normal(size=(1, 1000)), 150
    y = rng.normal(x[0])
    errors = []
    for _ in range(runs):
        table = designs.survey(rng, x, y, -1 + LINEAR_GAMMA * y).assign(size=1000)
        row = fit_propensity(table, "Y", covariates="X1", design=Design(population="size")).mean
        errors.append((row["estimate"].item() - y.mean()) / row["std_error"].item())
    assert abs(np.std(errors) - 1) < 3.5 / np.sqrt(2 * runs)
    assert_allclose(row["fmi"], 1)


def test_scenario_is_a_tilt_with_gammas_uncertainty(table):
    fitted = fit_propensity(table.assign(Y=np.exp(table["Y"])), "Y", **NAMED, log=True)
    tilt = fitted.scenario()
    assert (tilt.y, tilt.log) == ("Y", True)
    assert_allclose([tilt.gamma.mean(), tilt.gamma.std()], [fitted.gamma, fitted.gamma_std_error])


@pytest.mark.parametrize("instrument", [None, "noise"])
def test_a_weak_instrument_is_refused(table, rng, instrument):
    table["noise"] = rng.normal(size=len(table))
    with pytest.raises(MnarImputeError, match=r"\['noise'\].* too weak"):
        fit_propensity(table, "Y", covariates=["noise"], instrument=instrument)


@pytest.mark.parametrize("moments", ["fitted", "linear"])
def test_no_root_is_refused(rng, moments):
    z = rng.normal(size=500)
    table = pd.DataFrame({"z": z, "y": np.where(z < 0.5, rng.normal(z), np.nan)})
    with pytest.raises(MnarImputeError, match="no root"):
        fit_propensity(table, "y", covariates="z", moments=moments)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t, {"covariates": []}, "without an instrument"),
        (lambda t: t, {"covariates": ["Y"]}, "both the response and a covariate"),
        (lambda t: t, {"instrument": "Z"}, "no column 'Z' for instrument"),
        (lambda t: t, {"y": ["Y", "X1"]}, "one column"),
        (lambda t: t, {"design": "w"}, "must be a Design"),
        (lambda t: t, {"g": "kernel"}, "g must be one of"),
        (lambda t: t, {"log": True}, "needs positive answers"),
        (lambda t: t[:12], {}, "respondents allow at most"),
        (lambda t: t.dropna(), {}, "no nonresponse to model"),
        (lambda t: t.assign(Y=np.nan), {}, "two different answers"),
        (lambda t: t.assign(Y=t["Y"] * 0), {}, "two different answers"),
        (lambda t: t.assign(Y=t["X1"].gt(0).map({True: "y", False: "n"})), {}, "not numeric"),
        (lambda t: t.assign(X1=t["X1"].shift(2)), {}, "'X1' is blank in 2 row"),
        (lambda t: t.assign(X1=3), {}, "'X1' is constant"),
        (lambda t: t.assign(X1=t["Y"].isna()), {}, "'X1' tells who answered"),
        (lambda t: t.assign(X1=t["X1"].astype(str)), {}, "With 'X1' the propensity has 600"),
        (lambda t: t.reindex(columns=["Y", *range(31)]), {"covariates": range(31)}, "screen"),
    ],
)
def test_bad_input_is_named(table, change, arguments, message):
    with pytest.raises(MnarImputeError, match=message):
        fit_propensity(change(table), **{"y": "Y", "covariates": ACTIVE, **arguments})
