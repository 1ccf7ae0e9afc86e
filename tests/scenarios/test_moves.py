import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mnarimpute as mi
from tests.scenarios.tables import business, cells, mixed, normal, quick_fit


def change(imputations, column):
    return cells(imputations, column) - cells(imputations, column, mar=True)


def ratio(imputations, column):
    return cells(imputations, column).sum(1) / cells(imputations, column, mar=True).sum(1)


def impute(fit, scenario):
    return fit.impute(scenario, m=4, rng=1)


def test_a_scaling_multiplies_each_imputed_cell_and_nothing_else():
    imputations = impute(normal(), mi.Scale("y", 1.2))
    assert_allclose(cells(imputations, "y"), 1.2 * cells(impute(normal(), mi.MAR()), "y"))
    assert not change(imputations, "z").any()
    achieved = imputations.achieved()
    assert achieved.touched.to_dict() == {"y": 600, "z": 0}
    assert achieved.ratio["y"] == pytest.approx(1.2)


@pytest.mark.parametrize(
    "names", [["food", "fuel", "services"], ["total", "goods", "food"], ["food", "total"], "total"]
)
def test_several_correlated_items_are_each_scaled_once(names):
    imputations = impute(business(), mi.Scale(names, 1.2, rows="unit"))
    for name in ("food", "fuel", "goods", "services", "total"):
        assert_allclose(
            cells(imputations, name)[:, :50], 1.2 * cells(imputations, name, mar=True)[:, :50]
        )
    assert not change(imputations, "wages").any()


def test_a_list_of_scalings_of_correlated_items_does_not_compound():
    imputations = impute(normal(), [mi.Scale("y", 1.2), mi.Scale("z", 1.2)])
    assert_allclose([ratio(imputations, "y"), ratio(imputations, "z")], 1.2)


def test_a_part_carries_its_totals_and_cannot_move_under_an_observed_one():
    with pytest.warns(mi.ScenarioWarning, match=r"14% .* \+8.571, and not \+10"):  # 10 of 70 rows
        imputations = impute(business(), mi.Shift("food", 10))
    assert_allclose(change(imputations, "food")[:, :60], 10)
    assert_allclose([change(imputations, "goods"), change(imputations, "total")], 10)
    assert not change(imputations, "food")[:, 60:].any()
    assert not change(imputations, "fuel").any()
    assert imputations.achieved().touched["food"] == 60


def test_scaling_a_total_scales_only_its_imputed_parts():
    with pytest.warns(mi.ScenarioWarning, match=r"and not \+50%"):
        imputations = impute(business(), mi.Scale("total", 1.5, rows="item"))
    food = cells(imputations, "food", mar=True)[:, 50:60]
    assert_allclose(change(imputations, "total")[:, 50:], 0.5 * food)


def test_shifting_a_difference_moves_no_part_by_more_than_the_shift():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"sales": rng.normal(100, 5, 200), "costs": rng.normal(99, 5, 200)})
    data["profit"] = data.sales - data.costs
    fit = quick_fit(data, nonrespondents=50, rules=["profit = sales - costs"])
    shifted, scaled = impute(fit, mi.Shift("profit", 2)), impute(fit, mi.Scale("profit", 1.1))
    assert_allclose(change(shifted, "profit"), 2)
    assert_allclose(change(shifted, "sales"), 1, atol=0.3)
    assert_allclose([ratio(scaled, name) for name in data], 1.1)


def test_items_tied_by_a_ratio_edit_can_be_scaled_together_past_it():
    imputations = impute(business(), mi.Scale(["wages", "staff"], 3, rows="unit"))
    for name in ("wages", "staff"):
        assert_allclose(
            change(imputations, name)[:, :50], 2 * cells(imputations, name, mar=True)[:, :50]
        )
    with pytest.raises(mi.ScenarioError, match=r"allow only about \d+% of that change"):
        impute(business(), mi.Scale("wages", 3))


def test_moves_act_in_list_order():
    first, second = mi.Shift("y", 1), mi.Scale("y", 2)
    start = cells(impute(normal(), mi.MAR()), "y")
    assert_allclose(cells(impute(normal(), [first, second]), "y"), 2 * (start + 1))
    assert_allclose(cells(impute(normal(), [second, first]), "y"), 2 * start + 1)


@pytest.mark.parametrize(("name", "delta"), [("percent", 15), ("spend", -0.4), ("income", -9000)])
def test_rows_with_room_make_up_for_those_at_a_bound(name, delta):
    with pytest.warns(mi.ScenarioWarning, match="the others move by up to"):
        imputations = impute(mixed(), mi.Shift(name, delta))
    assert_allclose(change(imputations, name).mean(axis=1), delta)
    assert cells(imputations, name).min() >= (1e-9 if name == "income" else 0)
    assert cells(imputations, "percent").max() <= 100


def test_a_positive_amount_can_be_scaled_to_zero():
    assert not cells(impute(mixed(), mi.Scale("income", 0)), "income").any()


@pytest.mark.filterwarnings("ignore:Bounds or rules hold back .* 'rating'")
@pytest.mark.parametrize("name", ["visits", "rating"])
def test_whole_numbers_stay_whole_and_keep_the_sum_asked_for(name):
    imputations = impute(mixed(), mi.Shift(name, 0.3))
    assert_array_equal(cells(imputations, name) % 1, 0)
    assert_allclose(change(imputations, name).sum(axis=1), 0.3 * 500, atol=1)
    assert imputations[0][name].dtype == "int64"


def test_rounding_favours_no_group_of_rows_and_no_lone_row():
    halves = change(impute(mixed(), mi.Shift("visits", 0.5)), "visits")
    assert halves[:, ::2].mean() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(1000))
    lone = mi.Shift("visits", 0.3, where=np.arange(1500) == 1200)
    moved = change(mixed().impute(lone, m=60, rng=1), "visits").sum(axis=1)
    assert moved.mean() == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / 60))


def test_a_move_never_changes_which_questions_apply():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"hours": rng.gamma(9, 4, 300) * (rng.random(300) < 0.7)})
    data["pay"] = (data.hours * rng.uniform(8, 12, 300)).where(data.hours > 0)
    fit = quick_fit(data, nonrespondents=100, columns={"pay": mi.Column(applies="hours > 0")})
    imputations = impute(fit, [mi.Shift("hours", 3), mi.Scale("pay", 1.2)])
    assert_allclose(change(imputations, "hours").mean(axis=1), 3)
    for table in imputations:
        assert_array_equal(table.pay.notna(), table.hours > 0)


def test_a_category_is_sent_to_tilt():
    with pytest.raises(mi.ScenarioError, match=r"Tilt\('smokes'"):
        impute(mixed(), mi.Shift("smokes", 1))
