import numpy as np
import pytest

import mnarimpute as mi
from tests.scenarios.tables import cells, clusters, mixed, normal

SETTINGS = {"m": 6, "rng": 1}


def shift(k):
    return mi.Shift("y", k)


def tip(**settings):
    return mi.tipping_point(normal(), shift, mi.Mean("y"), **SETTINGS | settings)


def test_a_tipping_point_and_its_error_known_by_algebra():
    fit, threshold = mixed(), 7e7
    sums = cells(fit.impute(**SETTINGS), "income").sum(axis=1)
    factor = (threshold - fit.data.income.sum()) / sums.mean()
    result = mi.tipping_point(
        fit,
        lambda k: mi.Scale("income", k),
        mi.Total("income"),
        threshold=threshold,
        within=(1, 3),
        **SETTINGS,
    )
    assert result.value == pytest.approx(factor, rel=1e-5)
    assert result.mc_error == pytest.approx(factor * sums.std(ddof=1) / np.sqrt(6) / sums.mean())
    assert result.curve.estimate[2.0] == pytest.approx(fit.data.income.sum() + 2 * sums.mean())
    assert f"at {factor:.4g}" in repr(result)


@pytest.mark.parametrize(("on", "threshold"), [("lower", 0.5), ("upper", 0.5), ("p_value", 1e-6)])
def test_the_criterion_is_met_at_the_tipping_point(on, threshold):
    result = tip(on=on, threshold=threshold, within=(0, 3))
    pooled = normal().impute(shift(result.value), **SETTINGS).pool(mi.Mean("y"))
    assert pooled[on].item() == pytest.approx(threshold, rel=1e-3)
    assert result.mc_error > 0


def test_a_p_value_tips_where_the_limits_do_even_between_two_points_of_the_curve():
    window = tip(on="p_value", threshold=0.05, within=(-30, 41))
    limits = [tip(on=on, threshold=0, within=(-3, 3)).value for on in ("upper", "lower")]
    assert window.crossings == pytest.approx(limits, abs=1e-3)
    assert window.value == min(window.crossings, key=abs)


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    results = [
        tip(on="lower", threshold=0.5, within=(1, 2), points=2, rng=seed) for seed in range(20)
    ]
    spread = np.std([result.value for result in results], ddof=1)
    assert np.mean([result.mc_error for result in results]) == pytest.approx(spread, rel=0.5)


def test_nothing_may_tip():
    result = tip(threshold=9, within=(0, 1))
    assert (result.value, result.mc_error, len(result.curve)) == (None, None, 11)
    assert "stays below 9" in repr(result)


@pytest.mark.filterwarnings("ignore:Bounds or rules hold back")
def test_values_out_of_reach_are_named_and_the_rest_is_searched():
    fit = mixed()
    start = fit.impute(**SETTINGS).pool(mi.Mean("percent")).estimate.item()
    result = mi.tipping_point(
        fit,
        lambda k: mi.Shift("percent", k),
        mi.Mean("percent"),
        threshold=start + 4,
        within=(0, 50),
        **SETTINGS,
    )
    assert result.value == pytest.approx(12, rel=1e-4)
    assert 50 in result.unreached
    assert "The mean change is +12." in repr(result)
    assert "Out of reach" in repr(result)


def test_a_reweighting_tips_on_one_term_of_several():
    def top(k):
        return mi.Reweight(top=0.3, factor=k)

    estimands = [mi.Mean("a"), mi.Mean("b")]
    threshold = clusters(0).impute(top(2.5), **SETTINGS).pool(estimands).estimate["mean(a)"]
    settings = {"threshold": threshold, "within": (1, 4), "points": 3, **SETTINGS}
    result = mi.tipping_point(clusters(0), top, estimands, term="mean(a)", **settings)
    assert result.value == pytest.approx(2.5, abs=0.03)
    with pytest.raises(mi.SettingError, match=r"term=.*mean\(b\)"):
        mi.tipping_point(clusters(0), top, estimands, **settings)


def test_the_frontier_of_two_groups_is_the_line_that_algebra_gives():
    def by_region(a, b):
        return mi.Shift("y", {"N": a, "S": b}, by="region")

    start = normal().impute(**SETTINGS).pool(mi.Mean("y")).estimate.item()
    settings = {"x": [0, 1, 2], "y": [0, 1, 2, 3], "threshold": start + 0.5, **SETTINGS}
    grid = mi.tipping_grid(normal(), by_region, mi.Mean("y"), **settings)
    assert grid.frontier.sum(axis=1).tolist() == pytest.approx([2.5] * 3)  # 0.2 (a + b) = 0.5
    assert grid.table.tipped.tolist() == [a + b > 2.5 for a, b in grid.table.index]
    assert grid.values.shape == (4, 3)
    assert "6 of 12" in grid._repr_html_()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"on": "mean"}, "on must be"),
        ({"within": (1, 1)}, "two different"),
        ({"within": 3}, "two different"),
        ({"threshold": np.nan}, "finite"),
        ({"on": "p_value", "threshold": 5}, "between 0 and 1"),
        ({"m": 1}, "m must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(mi.SettingError, match=message):
        tip(**{"threshold": 0, "within": (0, 1)} | settings)


def test_a_scenario_that_fails_everywhere_raises_its_own_error():
    with pytest.raises(mi.ScenarioError, match="nothing in 'x' is imputed"):
        mi.tipping_point(
            normal(), lambda k: mi.Shift("x", k), mi.Mean("y"), threshold=0, within=(0, 1)
        )
