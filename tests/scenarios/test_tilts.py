import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from scipy.stats import norm

import mnarimpute as mi
from tests.scenarios.tables import cells, mixed, normal, quick_fit


def within_error(drawn, expected, error=0.0):
    error = np.hypot(drawn.std() / np.sqrt(drawn.size), error)
    assert abs(drawn.mean() - expected) < 4 * error


def quiet(fit, scenario, **settings):
    with warnings.catch_warnings(action="ignore", category=mi.ScenarioWarning):
        return fit.impute(scenario, rng=1, **settings)


@pytest.mark.parametrize("gamma", [-0.5, 0.5])
def test_a_normal_moves_by_gamma_times_its_conditional_covariance(gamma):
    fit = normal()
    answered = fit.data.dropna()
    residuals = answered[["y", "z"]] - np.outer(
        answered.x, np.polyfit(answered.x, answered[["y", "z"]], 1)[0]
    )
    unit = fit.impute(mi.Tilt("y", gamma, rows="unit"), rng=1)
    moved = [(cells(unit, n) - cells(unit, n, mar=True))[:, :400].mean() for n in "yz"]
    assert moved == pytest.approx(gamma * residuals.cov()["y"].to_numpy(), rel=0.08)
    item = fit.impute(mi.Tilt("y", gamma, rows="item"), rng=1)  # z is known, which halves it
    moved = (cells(item, "y") - cells(item, "y", mar=True))[:, 400:].mean()
    assert moved == pytest.approx(gamma / 2, rel=0.15)


def test_a_log_tilt_multiplies_a_lognormal_by_exp_of_gamma_times_its_variance():
    imputations = mixed().impute(mi.Tilt("income", 0.4, log=True), rng=1)
    moved = np.log(cells(imputations, "income") / cells(imputations, "income", mar=True)).mean()
    assert moved == pytest.approx(0.4 * np.log(mixed().data.income).var(), rel=0.1)


@pytest.mark.parametrize(
    ("scenario", "level"),
    [
        (mi.Tilt("smokes", np.log(2)), 1),
        (mi.Tilt("smokes", np.log(2), level="no"), 0),
        (mi.Tilt("spend", np.log(2), level=0), 0),
        (mi.Tilt("party", -1, level="red"), 2),
        (mi.Tilt("rare", 3.5), 1),
    ],
    ids=repr,
)
def test_the_odds_of_a_level_are_multiplied(scenario, level):
    before = cells(mixed().impute(m=80, draws="best", rng=2), scenario.y) == level
    after = cells(mixed().impute(scenario, m=10, draws="best", rng=1), scenario.y) == level
    error = np.sqrt(sum(1 / (side.size * side.var()) for side in (before, after)))
    assert logit(after.mean()) - logit(before.mean()) == pytest.approx(
        scenario.gamma, abs=4 * error
    )


@pytest.mark.parametrize(
    ("scenario", "statistic"),
    [
        (mi.Tilt("spend", 1.5, log=True), None),
        (mi.Tilt("spend", -2), lambda y: y),
        (mi.Tilt("visits", 0.7), lambda y: y),
        (mi.Tilt("rating", -1.5), lambda y: y),
        (mi.Tilt("percent", 8, log=True), np.log),
        (mi.Tilt("income", -1e-4), lambda y: y),
    ],
    ids=lambda case: repr(case) if isinstance(case, mi.Tilt) else "",
)
def test_strong_and_nonlinear_tilts_equal_reweighted_mar_draws(scenario, statistic):
    fit, name = mixed(), scenario.y
    y = cells(fit.impute(m=80, draws="best", rng=2), name).ravel()
    least = fit.data[name][fit.data[name] > 0].min()
    weights = np.exp(scenario.gamma * (statistic(y) if statistic else np.log(np.maximum(y, least))))
    expected = np.average(y, weights=weights)
    error = np.linalg.norm(weights * (y - expected)) / weights.sum()
    within_error(cells(quiet(fit, scenario, m=2, draws="best"), name), expected, error)


def test_a_rare_wide_component_does_not_derail_a_strong_tilt():
    rng = np.random.default_rng(5)
    y = np.append(rng.normal(size=1000), [-3.5, 3.5])
    fit = quick_fit(pd.DataFrame({"y": y}), nonrespondents=100, sweeps=40)
    guard, means = fit.model.bounds, []
    u = np.linspace(guard.lower[0], guard.upper[0], 2001)
    grid = fit.model.encoding.scales["y"].decode(u)
    for draw in fit.model.draws:
        parts = norm.pdf(u[:, None], draw.centres()[:, 0], 1 / draw.whitening[:, 1, 1])
        means.append(
            np.average(grid, weights=parts @ np.exp(draw.log_weights) * np.exp(2.5 * grid))
        )
    within_error(cells(quiet(fit, mi.Tilt("y", 2.5), m=len(means)), "y"), np.mean(means))


def test_tilts_in_a_list_make_one_joint_weighting():
    both = normal().impute([mi.Tilt("y", 0.2), mi.Tilt("y", 0.3)], m=2, rng=1)
    assert both.cells == pytest.approx(normal().impute(mi.Tilt("y", 0.5), m=2, rng=1).cells)


def test_a_tilt_within_an_imputed_group_leaves_the_groups_as_they_were():
    scenario = mi.Tilt("visits", {"yes": 0.2}, by="smokes")
    imputations = mixed().impute(scenario, m=6, rng=1)
    smokes = cells(imputations, "smokes")
    assert (smokes == cells(imputations, "smokes", mar=True)).all()
    moved = cells(imputations, "visits") - cells(imputations, "visits", mar=True)
    assert not moved[smokes == 0].any()
    before = cells(mixed().impute(m=40, rng=2), "visits").ravel()
    weights = np.exp(0.2 * before)  # visits are drawn apart from smoking
    within_error(moved[smokes == 1], np.average(before, weights=weights) - before.mean(), 0.05)


def test_a_thin_tail_is_warned_of_and_kept_on_the_result():
    with pytest.warns(mi.ScenarioWarning, match="thin tail"):
        imputations = mixed().impute(mi.Tilt("income", 2, log=True), m=2, rng=1)
    assert any("'income'" in note for note in imputations.warnings)


@pytest.mark.parametrize("size", [25, 60, 400])
def test_a_mild_tilt_gives_no_warning_whatever_the_size(size):
    data = pd.DataFrame({"y": np.random.default_rng(size).normal(size=size)})
    assert not quick_fit(data, nonrespondents=size // 2).impute(mi.Tilt("y", 0.3), rng=1).warnings


def test_a_mildly_skewed_amount_takes_a_tilt_on_its_own_scale():
    y = np.random.default_rng(1).gamma(4, size=2000)
    imputations = quick_fit(pd.DataFrame({"y": y}), nonrespondents=500).impute(
        mi.Tilt("y", 0.15), rng=1
    )
    assert imputations.achieved().ratio["y"] == pytest.approx(1 / (1 - 0.15), abs=0.03)


@pytest.mark.parametrize(
    ("fit", "scenario", "message"),
    [
        (mixed, mi.Tilt("income", 1e-5), "log=True"),
        (normal, mi.Tilt("y", 1, log=True), "not positive"),
        (mixed, mi.Tilt("party", 1), "level=.*'green'"),
        (mixed, mi.Tilt("smokes", 1, level="maybe"), "'no', 'yes'"),
        (normal, mi.Tilt("y", 30, where="x < -1"), "cannot be reached.*Scale or Shift"),
    ],
)
def test_a_tilt_with_no_answer_is_refused(fit, scenario, message):
    with pytest.raises(mi.ScenarioError, match=message):
        fit().impute(scenario, m=2, rng=1)
