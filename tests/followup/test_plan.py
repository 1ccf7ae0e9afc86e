import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute.followup import Plan, simulation

SCENARIOS = {"MAR": mi.MAR(), "<up>": mi.Shift("y", 2)}
SMALL = {"sizes": [40], "tolerance": 0.1, "unit_cost": 10, "repeats": 4, "rng": 1}


def small_plan(fit, scenarios=SCENARIOS, estimand=mi.Mean("y"), **changes):  # noqa: B008
    return mi.plan_followup(fit, scenarios, estimand, **SMALL | changes)


@pytest.fixture(scope="module")
def plan(fit):
    return small_plan(fit, sizes=[160, 15, 80], fixed_cost=100, tolerance=0.06, repeats=16)


def test_errors_match_two_phase_algebra(plan):
    # With a residual SD of 1, imputing 160 of 400 from n answers errs by 0.4 √(1/n − 1/160).
    table = plan.table
    assert table.loc[("<up>", 0), "bias"] == pytest.approx(-0.4 * 2)
    assert table.loc[("MAR", 0), "error"] == pytest.approx(0.4 * (1 / 160 + 1 / 240) ** 0.5, 0.3)
    for size in (15, 80):
        row = table.loc[("<up>", size)]
        assert 0 < row["error_mc"] < 0.3 * row["error"]
        assert abs(row["error"] - 0.4 * (1 / size - 1 / 160) ** 0.5) < 4 * row["error_mc"]


def test_a_refit_that_mixes_slowly_does_not_add_to_the_error(fit, monkeypatch):
    plain = small_plan(fit, [mi.MAR()], repeats=24).table.iloc[1]
    estimates_of = simulation.estimates_of

    def stuck(imputations, estimand):
        """Each half of the chain is off by a draw of its own, as large as the true error."""
        estimates = estimates_of(imputations, estimand)
        drift = np.random.default_rng(imputations.seed).normal(0, 2**0.5 * plain["error"], 2)
        return estimates + drift.repeat(8)[: len(estimates), None]

    monkeypatch.setattr(simulation, "estimates_of", stuck)
    slow = small_plan(fit, [mi.MAR()], repeats=200).table.iloc[1]
    assert abs(slow["error"] - plain["error"]) < 3 * np.hypot(slow["error_mc"], plain["error_mc"])


def test_answers_beyond_the_respondents_range_do_not_bias_the_plan(fit):
    row = small_plan(fit, [mi.Shift("y", 10)]).table.iloc[1]
    assert row["error"] < 3 * 0.4 * (1 / 40 - 1 / 160) ** 0.5


def test_distances_fall_to_nothing_when_all_answer(plan):
    shifted = plan.table.loc["<up>", ["error", "standardised_difference", "propensity"]]
    assert (shifted.loc[0] > 3 * shifted.loc[80]).all()
    np.testing.assert_allclose(shifted.loc[160], 0, atol=1e-9)


def test_the_smallest_size_that_suffices_is_recommended(plan):
    assert plan.table.loc["MAR", "cost"].to_dict() == {0: 0, 15: 250, 80: 900, 160: 1700}
    assert plan.recommended == 80
    assert plan.reason.startswith("Follow up 80 at a cost of 900")


def test_it_says_stop_when_the_scenarios_are_within_the_tolerance(fit):
    plan = small_plan(fit, {"MAR": mi.MAR(), "up": mi.Shift("y", 0.2)}, tolerance=0.15)
    assert plan.recommended == 0
    assert plan.reason.startswith("Stop")


def test_a_size_over_budget_is_named_but_not_recommended(fit):
    plan = small_plan(fit, sizes=[15, 160], tolerance=0.001, budget=1599)
    assert plan.recommended == 15
    assert "160 would meet it, at a cost of 1,600" in plan.reason


@given(st.lists(st.integers(0, 9), min_size=8, max_size=8), st.integers(0, 9), st.integers(0, 40))
@settings(derandomize=True, max_examples=40, deadline=None)
def test_the_stopping_rule(errors, tolerance, budget):
    sizes = [0, 10, 20, 30]
    index = pd.MultiIndex.from_product([["a", "b"], sizes], names=["scenario", "size"])
    table = pd.DataFrame({"cost": sizes * 2, "term": "t", "error": errors, "error_mc": 0.1}, index)
    plan = Plan(table, pd.DataFrame(), tolerance, budget, 0)
    worst = {n: max(errors[k], errors[k + 4]) for k, n in enumerate(sizes) if n <= budget}
    enough = [n for n in worst if worst[n] <= tolerance]
    assert plan.recommended == (enough[0] if enough else min(worst, key=worst.get))
    assert plan.reason.startswith("Follow up" if plan.recommended else "Stop")


def test_contacts_are_paid_for_whether_or_not_they_answer(fit):
    row = small_plan(
        fit, [mi.Shift("y", 2)], sizes=[160], response_rate=0.25, repeats=12
    ).table.iloc[1]
    assert (row["cost"], row["answers"]) == (1600, 40)
    assert abs(row["error"] - 0.4 * (1 / 40 - 1 / 160) ** 0.5) < 4 * row["error_mc"]


def test_a_follow_up_that_nobody_answers_leaves_the_bias(fit):
    table = small_plan(fit, [mi.Shift("y", 2)], sizes=[1], response_rate=1e-9).table
    assert table["bias"].iloc[1] == pytest.approx(-0.8, abs=0.15)


@pytest.mark.parametrize(
    ("allocation", "costs", "expected"),
    [
        ("proportional", {"a": 1, "b": 1}, 30),
        ({"a": 3, "b": 1}, {"a": 1, "b": 1}, 45),
        ("optimal", {"a": 1, "b": 1}, 10),  # in proportion to the weights, 1 to 5
        ("optimal", {"a": 1, "b": 25}, 30),  # and to 1/√cost
    ],
)
def test_allocation_over_strata(weighted_fit, allocation, costs, expected):
    settings = {"strata": "h", "allocation": allocation, "unit_cost": costs, "sizes": [60]}
    plan = small_plan(weighted_fit, [mi.MAR()], mi.Total("y"), **settings)
    a, b = plan.allocation.loc[60]
    assert a + b == 60
    assert a == pytest.approx(expected, abs=3 * (allocation == "optimal"))
    assert plan.table["cost"].iloc[1] == a * costs["a"] + b * costs["b"]


def test_the_worst_term_counts_unless_one_is_named(fit):
    scenario, estimand = [mi.Shift("y", 3, where="h == 'b'")], mi.Mean("y", by="h")
    assert small_plan(fit, scenario, estimand).worst.loc[0, "term"] == "mean(y)[h=b]"
    assert small_plan(fit, scenario, estimand, term="mean(y)[h=a]").worst.loc[0, "error"] < 0.15


def test_a_function_serves_as_the_estimand(fit):
    plan = small_plan(fit, estimand=lambda table: (table["y"].mean(), 1.0))
    assert plan.table.loc[("<up>", 0), "bias"] == pytest.approx(-0.8)


def test_a_second_wave_keeps_the_first_and_all_dtypes(quick_fit, full):
    rows = np.arange(400)
    answers = {"n": full["y"].round().astype("Int64"), "c": pd.cut(full["y"], 3, labels=[*"pqr"])}
    truth = pd.DataFrame(answers | {"t": np.where(full["y"] > 10, "yes", "no")})
    data = truth[rows < 300].reindex(truth.index).assign(late=np.where(rows // 20 == 14, "yes", ""))
    first = quick_fit(data, list(truth), followup="late")
    second = simulation.reveal(first, truth, rows[-10:], 1)
    assert second.data["late"].sum() == 30
    assert_frame_equal(second.data[list(truth)].dropna(), truth[(rows < 300) | (rows >= 390)])
    assert_frame_equal(first.data, data)
    assert small_plan(first, [mi.MAR()], mi.Proportion("c"), sizes=[100]).worst["error"][100] < 1e-9


def test_results_do_not_depend_on_the_backend(fit):
    distributed = pytest.importorskip("distributed")
    expected = small_plan(fit).table
    with joblib.parallel_config(n_jobs=3):
        assert_frame_equal(small_plan(fit).table, expected, check_exact=True)
    cluster = {"processes": False, "n_workers": 1, "dashboard_address": None}
    cluster |= {"protocol": "tcp://", "host": "127.0.0.1"}  # so that tasks are serialised
    with distributed.Client(**cluster) as client, joblib.parallel_config(backend="dask"):
        assert_frame_equal(small_plan(fit).table, expected, check_exact=True)
        assert client.cluster.scheduler.n_tasks > 0


def test_a_task_is_small_and_survives_pickling(fit, monkeypatch):
    run, sizes = simulation.Simulation.run, []

    def sent(*task):
        sizes.append(len(packed := pickle.dumps(task)))
        return run(*pickle.loads(packed))

    expected = small_plan(fit).table
    monkeypatch.setattr(simulation.Simulation, "run", sent)
    assert_frame_equal(small_plan(fit).table, expected, check_exact=True)
    assert max(sizes) < 4 * len(pickle.dumps(fit.data))


def test_names_stay_text_in_a_notebook(plan):
    assert "<up>" in repr(plan)
    assert "<up>" not in plan._repr_html_()
    assert "&lt;up&gt;" in plan._repr_html_()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sizes": [161]}, "160 unit nonrespondents"),
        ({"sizes": [0.2]}, "whole number"),
        ({"sizes": 40}, "such as"),
        ({"tolerance": -1}, "tolerance"),
        ({"budget": np.nan}, "budget"),
        ({"unit_cost": "10"}, "unit_cost"),
        ({"unit_cost": {"a": 1}}, "strata="),
        ({"response_rate": 60}, "at most 1"),
        ({"strata": "h"}, "among the covariates"),
        ({"strata": "H"}, "Did you mean"),
        ({"allocation": "optimal"}, "strata="),
        ({"term": "y"}, r"mean\(y\)"),
        ({"repeats": 1}, "repeats"),
        ({"scenarios": {}}, "at least one"),
    ],
)
def test_bad_settings_are_refused(fit, changes, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        small_plan(fit, **changes)


def test_a_table_with_nobody_to_follow_up_is_refused(quick_fit, full):
    with pytest.raises(mi.DataError, match="nonrespondents=k"):
        small_plan(quick_fit(full, ["y"], covariates=["x"]))
