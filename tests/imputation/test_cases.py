"""Inputs that break other imputation tools."""

import _thread
import threading
import time
import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi


def fit(data, *items, **settings):
    run = {"chains": 1, "warmup": 100, "sweeps": 100, "threads": 1, "rng": 1}
    with warnings.catch_warnings(action="ignore", category=mi.ConvergenceWarning):
        return mi.fit(data, *items, **run | settings)


def draws(fitted, name, scenario=(), m=20):
    gaps = fitted.data[name].isna()
    return np.array([table[name][gaps] for table in fitted.impute(scenario, m=m, rng=2)])


@pytest.fixture
def rng():
    return np.random.default_rng(12)


def test_imputations_follow_a_line_past_the_largest_respondent(rng):
    x = rng.normal(size=200)
    gaps = (x > 1) | (rng.random(200) < 0.05)
    data = pd.DataFrame({"x": x, "y": np.where(gaps, np.nan, rng.normal(x, 0.05))})
    errors = draws(fit(data), "y") - x[gaps]
    assert np.abs(np.median(errors, axis=0)).max() < 0.2
    assert 0.03 < np.median(np.abs(errors)) / 0.6745 < 0.1


def test_the_target_is_filled_where_a_covariate_is_blank_too(rng):
    data = pd.DataFrame(rng.normal(size=(50, 3)), columns=["y", "x", "z"])
    data.loc[7, ["y", "x"]] = np.nan
    assert np.isfinite(draws(fit(data, "y", covariates=["x", "z"]), "y")).all()


def test_blank_rows_are_unit_nonrespondents(rng):
    data = pd.DataFrame(rng.normal(size=(30, 2)), [f"firm {i}" for i in rng.permutation(30)])
    data.iloc[[0, 4, 5, 17, 29]] = np.nan
    fitted = fit(data)
    table = fitted.impute(m=1)[0]
    assert "25 respondents, 5 unit nonrespondents" in repr(fitted)
    assert table.notna().all(axis=None)
    pd.testing.assert_frame_equal(table.mask(data.isna()), data)


@pytest.mark.parametrize("items", [None, ["x", "sales"]])
def test_an_item_with_no_values_is_named(rng, items):
    with pytest.raises(mi.DataError, match="'sales' has no observed values"):
        fit(pd.DataFrame({"x": rng.normal(size=30), "sales": np.nan}), items)


def test_text_is_imputed_as_a_category(rng):
    data = pd.DataFrame({"side": [*"NS" * 15, None], "x": rng.normal(size=31)})
    assert set(draws(fit(data), "side").ravel()) == {"N", "S"}


def test_an_identity_gives_the_gap_exactly(rng):
    truth = pd.DataFrame(rng.normal(10, 3, (40, 2)), columns=["a", "b"]).eval("c = a + b")
    np.testing.assert_allclose(draws(fit(truth.assign(a=truth.a.drop(3))), "a"), truth.a[3])


def test_an_identity_may_settle_every_gap(rng):
    truth = pd.DataFrame(rng.normal(10, 3, (60, 2)), columns=["a", "b"]).eval("c = a + b")
    np.testing.assert_allclose(draws(fit(truth.assign(a=truth.a[20:])), "a")[0], truth.a[:20])


def test_more_columns_than_rows_points_to_screening(rng):
    data = pd.DataFrame(rng.normal(size=(12, 40)))
    data.iloc[:2, 0] = np.nan
    with pytest.warns(mi.DataWarning, match="screening kept"):
        assert np.isfinite(draws(fit(data), 0)).all()
    with pytest.raises(mi.DataError, match="screen=True"):
        fit(data, 0, covariates=range(1, 40))


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(rng.normal(size=(2000, 1)), size=(2000, 49))).add_prefix("v")
    data.iloc[:, :5] = data.iloc[:, :5].mask(rng.random((2000, 5)) < 0.2)
    return data.assign(industry=[f"i{code}" for code in rng.integers(170, size=2000)])


def test_a_wide_table_finishes_and_shows_the_time_left(wide, capsys):
    fitted = fit(wide, warmup=5, sweeps=5, progress=True)
    shown = capsys.readouterr().err
    assert "Sampling" in shown
    assert "0:00" in shown or "--:--" in shown
    assert len(fitted.covariates) == 45
    assert fitted.impute(m=1)[0].notna().all(axis=None)


def test_ctrl_c_stops_a_long_fit_within_a_second(wide):
    fit(wide.iloc[:200], warmup=1, sweeps=1)  # compile first
    pressed = []

    def press():
        while not any(thread.name.startswith("ThreadPool") for thread in threading.enumerate()):
            time.sleep(0.05)
        time.sleep(0.1)
        pressed.append(time.process_time())
        _thread.interrupt_main()

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        fit(wide, warmup=10**5)
    assert time.process_time() - pressed[0] < 1


def test_amounts_keep_their_zeros_and_do_not_pile_up(rng):
    amounts = np.concatenate([np.zeros(10), rng.lognormal(5, 1, 70), np.full(20, np.nan)])
    values = draws(fit(pd.DataFrame({"y": rng.permutation(amounts)})), "y", m=50).ravel()
    assert values.min() == 0
    assert 0.05 < np.mean(values == 0) < 0.22
    assert len(np.unique(values[values > 0])) == np.sum(values > 0)


@pytest.mark.parametrize("columns", [None, {"share": mi.Column(bounds=(0, 100))}])
def test_a_percentage_keeps_its_bounds_under_every_scenario(rng, columns):
    share = np.where(np.arange(300) < 90, np.nan, 100 * rng.beta(1.5, 1, 300))
    fitted = fit(pd.DataFrame({"share": share}), columns=columns)
    moves = [mi.Shift("share", 15), mi.Shift("share", -15), mi.Scale("share", 1.3)]
    for scenario in [mi.MAR(), *moves, mi.Tilt("share", 0.01)]:
        with (
            pytest.warns(mi.ScenarioWarning, match="hold back")
            if scenario in moves
            else nullcontext()
        ):
            values = draws(fitted, "share", scenario, m=4)
        assert 0 <= values.min() < values.max() <= 100


@pytest.mark.parametrize("gaps", [0, 15])
def test_a_question_that_does_not_apply_stays_blank(rng, gaps):
    data = pd.DataFrame({"exports": ["yes", "no"] * 60, "x": rng.normal(size=120)})
    data["export_value"] = np.where(data.exports == "yes", rng.lognormal(data.x), np.nan)
    data.loc[data.index < gaps, "export_value"] = np.nan
    declared = fit(data, columns={"export_value": mi.Column(applies="exports == 'yes'")})
    with pytest.warns(mi.DataWarning, match="not applicable"):
        found = fit(data)
    for fitted in (declared, found):
        assert fitted.impute(m=1)[0].export_value.notna().equals(data.exports == "yes")
        assert fitted.summary().imputed["export_value"] == (gaps + 1) // 2


@pytest.mark.parametrize("rules", [[], ["total = a + b + c"]])
def test_parts_share_what_the_total_leaves(rng, rules):
    data = pd.DataFrame(rng.lognormal(2, 1, (80, 3)), columns=list("abc"))
    data["total"] = data.sum(axis=1)
    data.loc[0] = 7, np.nan, np.nan, 10
    fitted = fit(data, rules=rules)
    b, c = draws(fitted, "b"), draws(fitted, "c")
    assert 0 <= b.min() < b.max() <= 3
    np.testing.assert_allclose(b + c, 3)


def test_the_design_reaches_the_model_and_the_estimates(rng):
    data = pd.DataFrame({"h": np.repeat([1, 2], 100), "w": np.repeat([1.0, 50.0], 100)})
    data["y"] = rng.normal(np.repeat([100, 10], 100))
    data.loc[rng.random(200) < np.repeat([0.1, 0.6], 100), "y"] = np.nan
    for design in (mi.Design(weights="w", strata="h"), mi.Design(weights="w")):
        imputations = fit(data, "y", covariates=[], design=design).impute(rng=1)
        pooled = imputations.pool(mi.Mean("y")).iloc[0]
        assert abs(pooled.estimate - (100 + 50 * 10) / 51) < 4 * pooled.std_error < 2


def test_only_strata_and_weights_of_a_design_are_predictors(rng):
    data = pd.DataFrame({"h": np.repeat([1, 2], 30), "psu": np.arange(60) // 5, "y": np.nan})
    data.loc[data.index % 5 > 0, "y"], data["w"] = rng.normal(size=48), rng.choice([0, 2, 9], 60)
    fitted = fit(data, design=mi.Design(weights="w", strata="h", clusters="psu"))
    assert fitted.covariates == ["h", "w"]
    assert np.abs(draws(fitted, "y")).max() < 5


@pytest.mark.parametrize("code", [-99, 999999])
def test_a_missing_code_is_named_and_can_be_declared(rng, code):
    data = pd.DataFrame({"y": np.where(np.arange(200) % 8, rng.lognormal(7, 1, 200), code)})
    with pytest.raises(mi.DataError, match=rf"Column\(missing=\[{code}\]\)"):
        fit(data)
    table = fit(data, columns={"y": mi.Column(missing=[code])}).impute(m=1)[0]
    assert table.y.between(0, 1e5).all()
    assert fit(data, columns={"y": mi.Column(missing=[])}).impute(m=1)[0].equals(data)


@pytest.mark.parametrize("gaps", [0, 12])
@pytest.mark.parametrize("written", [lambda code: f"i{code}", lambda code: 1000 + 13 * code])
def test_a_many_level_covariate_carries_its_effect(rng, written, gaps):
    codes = rng.integers(80, size=1200)
    effect = rng.normal(0, 3, 80)[codes]
    data = pd.DataFrame({"industry": map(written, codes), "y": rng.normal(effect)})
    data.loc[:299, "y"] = np.nan
    data["industry"] = data.industry.mask(data.index >= 1200 - gaps)
    fitted = fit(data)
    assert np.std(draws(fitted, "y").mean(axis=0) - effect[:300]) < 0.7  # 3 without the levels
    assert set(fitted.impute(m=1)[0].industry) == set(data.industry.dropna())
