"""Replicates that a design makes, the user's function of weights, and calibration's own cases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import mnarimpute as mi
from mnarimpute.inference.calibration import CalibrationError, calibrate
from tests.inference.test_tables_against_r import DATA, KINDS, MARGINS, STAGES

TWO_STAGES = {"strata": "stratum", "clusters": ["psu", "unit"], "population": ["psus", "size"]}
LONELY = {"weights": "w", "strata": "lone", "clusters": "psu"}


def error(data, estimand, **design):
    return mi.estimate(data, estimand, design=mi.Design(**design))["std_error"].to_numpy()


@pytest.mark.parametrize(
    "design",
    [
        TWO_STAGES,
        {"weights": "w0"},
        *(LONELY | {"lonely": how} for how in ("adjust", "average", "remove")),
    ],
)
def test_made_replicates_give_a_total_its_linearised_variance(survey, design):
    expected = error(survey, mi.Total("y"), **design)
    assert_allclose(error(survey, mi.Total("y"), **design, replication="jkn"), expected)
    drawn = error(survey, mi.Total("y"), **design, replication="bootstrap", replicates=5000)
    assert_allclose(drawn, expected, rtol=4 / np.sqrt(2 * 5000))


@pytest.mark.parametrize("kind", ["brr", "fay"])
def test_half_samples_are_balanced(kind):
    design, totals = STAGES | {"weights": "w", "population": "psus"}, mi.Total("y", by="g")
    assert_allclose(error(DATA, totals, **design, replication=kind), error(DATA, totals, **design))


def test_a_function_of_weights_gets_the_estimands_variance():
    def means(table, weights):
        return {name: np.average(table[name], weights=weights) for name in "xy"}

    for design in (KINDS["fay"], STAGES | {"totals": {"h": MARGINS["h"]}, "calibration": "raking"}):
        got = mi.estimate(DATA, means, design=mi.Design(weights="w", **design))
        same = mi.Design(weights="w", **{"replication": "jkn"} | design)
        expected = mi.estimate(DATA, [mi.Mean("x"), mi.Mean("y")], design=same)
        assert_allclose(got, expected)
        assert list(got.index) == ["x", "y"]
    with pytest.raises(mi.SettingError, match="estimates alone"):
        mi.estimate(DATA, lambda table, weights: (1.0, 2.0))


def test_a_median_of_single_rows_is_bootstrapped():
    """The jackknife would give a standard error of 0 here, as the middle values are tied."""
    y = np.sort(np.random.default_rng(1).normal(size=400))
    y[197:203] = y[200]
    median = lambda t, w: np.quantile(t["y"], 0.5, weights=w, method="inverted_cdf")  # noqa: E731
    got = mi.estimate(pd.DataFrame({"y": y}), median)["std_error"].item()
    assert got == pytest.approx(np.sqrt(np.pi / 2 / 400), rel=0.5)


def test_a_domain_has_the_degrees_of_freedom_of_its_own_rows():
    design = mi.Design(weights="w", **KINDS["jkn"])
    assert mi.estimate(DATA, mi.Mean("y", where="stratum <= 3"), design=design)["df"].item() == 3
    with pytest.warns(mi.DataWarning, match="one sampling unit|replicates"):
        lone = mi.estimate(DATA, mi.Mean("y", where="cluster == 3"), design=design)
    assert lone["std_error"].isna().all()


def test_replicates_without_the_domain_are_reported():
    few = mi.Mean("y", where="cluster in [3, 5]")
    with pytest.warns(mi.DataWarning, match="Some replicates give no estimate"):
        assert error(DATA, few, weights="w", **KINDS["brr"]) > 0


def test_negative_replicate_weights_solve_the_normal_equations():
    data = DATA.assign(sdr_1=DATA["sdr_1"].mask(DATA.index < 9, -4))
    x = np.column_stack([np.ones(len(data)), data["x"]])
    solve = lambda table, w: np.linalg.solve(x.T * w.values @ x, x.T @ (w * table["y"]))  # noqa: E731
    design = {"weights": "w", **KINDS["sdr"]}
    assert_allclose(error(data, mi.Regression("y ~ x"), **design), error(data, solve, **design))


def test_negative_calibrated_weights_count_as_they_are():
    design = mi.Design(weights="w", totals={"1": 2500, "x": 4500})
    with pytest.warns(mi.DataWarning, match="negative"):
        got = mi.estimate(DATA, [mi.Mean("x"), mi.Regression("x ~ 1")], design=design)
    assert_allclose(got["estimate"], 4500 / 2500)


@pytest.mark.parametrize("design", [STAGES, KINDS["fay"]])
def test_a_calibrated_total_is_met_and_has_no_variance(design):
    design = mi.Design(weights="w", **design, totals=MARGINS, calibration="raking")
    got = mi.estimate(DATA, [mi.Total("x"), mi.Total("h == 'n'")], design=design)
    assert_allclose(got["estimate"], [7400, 900], rtol=1e-10)
    assert (got["std_error"] == 0).all()


def test_crossed_totals_may_be_a_series_and_a_level_may_be_free():
    counts = DATA.groupby(["g", "event"])["w"].sum() * [1, 2, 3, 4]
    design = mi.Design(weights="w", totals={("g", "event"): counts})
    got = mi.estimate(DATA, mi.Total("unit > 0", by=["g", "event"]), design=design)
    assert_allclose(got["estimate"], counts)
    with pytest.warns(mi.DataWarning, match="leaves their size free: 'w'"):
        error(DATA, mi.Mean("y"), weights="w", totals={"h": {"e": 800, "n": 900}})


@pytest.mark.parametrize("method", ["linear", "raking", "logit"])
def test_calibration_succeeds_just_where_a_linear_programme_does(method):
    rng, outcomes = np.random.default_rng(3), []
    for _ in range(40):
        x = np.column_stack([np.eye(3)[np.arange(40) % 3], rng.lognormal(0, 1, (40, 2)) * [1, 1e6]])
        w = rng.uniform(1, 9, 40)
        totals = w @ x * rng.uniform(0.75, 1.3, 5)
        share = (x.T * w) / totals[:, None]
        feasible = linprog(np.zeros(40), A_eq=share, b_eq=np.ones(5), bounds=(0.7, 1.4)).success
        try:
            g = calibrate(x, w, totals, method, (0.7, 1.4))
            assert_allclose(w * g @ x, totals, rtol=1e-10)
            assert 0.7 <= g.min() <= g.max() <= 1.4
            outcomes.append((True, feasible))
        except CalibrationError:
            outcomes.append((False, feasible))
    assert set(outcomes) == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (
            {"totals": MARGINS | {"g": {"a": 1, "b": 2}}},
            "'g' add up to 3, and those of 'h' to 2,500",
        ),
        ({"totals": {"x": 7000, "2 * x": 7000}}, "conflicts with the others"),
        ({"totals": {"g": {"A": 1, "b": 2}}}, "no row has that level. Did you mean 'a'"),
        ({"totals": MARGINS, "bounds": (0.99, 1.01)}, "cannot be reached.*widen the bounds"),
        ({"totals": {"1": 2500, "x": 1}, "calibration": "raking"}, "cannot be reached"),
        (
            {"totals": {"cluster == 3": 90}, **KINDS["jkn"]},
            "in replicate 1: .*no row with a weight",
        ),
        ({"totals": {"xx": 1}}, "no column 'xx' for totals="),
        ({"totals": {"g": {"a": -1}}}, "count of 0 or more"),
        ({"totals": MARGINS, "calibration": "logit"}, "two finite bounds"),
        ({"totals": MARGINS, "bounds": (10, 50)}, "each side of 1"),
        ({"calibration": "raking"}, "need totals="),
        ({"replicates": "fay_*"}, "replication, the kind"),
        ({"replicates": "rw*", "replication": "brr"}, "no column 'rw\\*'"),
        ({"replicates": ["w", "fay_1"], "replication": "brr"}, "another part"),
        ({"replicates": ["unit", "psu"], "replication": "brr"}, "multipliers"),
        (KINDS["fay"] | {"replication": "jkn", "rho": None}, "needs rscales"),
        (KINDS["brr"] | {"rscales": [1, 2]}, "8 replicates but 2"),
        (KINDS["brr"] | {"rho": 0.5}, "rho goes with"),
        ({"replication": "sdr"}, "needs its columns"),
        ({"replication": "brr", "strata": "stratum"}, "one has 20"),
    ],
)
def test_a_faulty_design_is_explained(design, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        error(DATA, mi.Mean("y"), weights="w", **design)
