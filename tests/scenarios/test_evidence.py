"""Expected values are by algebra on tables of a known make-up, or from a naive twin."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import mnarimpute as mi
from tests.scenarios.tables import business, cells, mixed, normal, quick_fit

FEW, Y, Z = {"m": 6, "rng": 1}, mi.Mean("y"), mi.Mean("z")
pytestmark = pytest.mark.filterwarnings("ignore:.*thin tail")


def pooled(fit, scenario, estimand, **settings):
    return fit.impute(scenario, **FEW | settings).pool(estimand).iloc[0]


def moved(fit, scenario, column):
    """How far a scenario moves each of a column's gaps, on average."""
    own = fit.impute(scenario, **FEW)
    return (cells(own, column) - cells(own, column, mar=True)).mean(axis=0)


@cache
def trial():
    """y = x + 2 · treated + calls/2 + N(0, 1), whose every third row is blank."""
    rng, n = np.random.default_rng(5), 900
    data = pd.DataFrame({"x": rng.normal(size=n), "arm": np.resize(["control", "treated"], n)})
    data["calls"] = rng.uniform(0, 6, n)
    data["y"] = data.x + 2 * (data.arm == "treated") + data.calls / 2 + rng.normal(size=n)
    data["yes"] = np.where(data.x + rng.normal(size=n) > 0.5, "yes", "no")
    data.loc[::3, "y"] = np.nan
    data.loc[rng.random(n) < expit(data.x - 1), "yes"] = None
    return quick_fit(data, ["y", "yes"])


def test_a_known_mean_is_reported_as_known_and_a_related_item_gains():
    y, z = (pooled(normal(), mi.MAR(), own) for own in (Y, Z))
    known = mi.Known({Y: (value := y.estimate + 0.3)})
    assert pooled(normal(), known, Y)[["estimate", "std_error"]].tolist() == [value, 0]
    # Of the gaps' variance in y, 400 × 1 + 200 × ½, only the 400 rows that lack z move it.
    after = pooled(normal(), known, Z)
    assert after.estimate - z.estimate == pytest.approx(0.3 * 0.8, abs=0.03)
    assert after.std_error < 0.75 * z.std_error  # R² is 2/3


def test_other_estimates_are_the_regression_estimator_on_each_table():
    imputations = normal().impute(mi.Known({Y: 0.2}), **FEW)
    naive = [t.z.mean() - t.z.cov(t.y) / t.y.var() * (t.y.mean() - 0.2) for t in imputations]
    assert imputations.pool(Z).estimate.item() == pytest.approx(np.mean(naive))


def test_an_uncertain_value_is_combined_with_the_survey_by_precision():
    sampling = normal().data.y.std() / np.sqrt(1500)
    row = pooled(normal(), mi.Known({Y: (0.3, 0.05)}), Y, m=40)
    # The gaps can absorb any error of the sample, so the survey adds nothing to what is known.
    assert row.estimate == pytest.approx(0.3, abs=0.1 * sampling)
    assert row.std_error == pytest.approx(0.05, rel=0.05)


@pytest.mark.parametrize(
    "others",
    [[], [mi.Shift("y", 1)], [mi.Tilt("z", -0.5)], [mi.Proxy("y", 1)], [mi.Like("region", "N")]],
    ids=repr,
)
def test_the_cells_returned_meet_the_margins_whatever_else_is_in_the_list(others):
    known = mi.Known({mi.Mean("y", by="region"): {"N": 0.2, "S": -0.1}, mi.Quantile("z", 0.5): 0.1})
    tables = list(normal().impute([known, *others], **FEW))
    means = np.mean([table.groupby("region").y.mean() for table in tables], axis=0)
    assert means == pytest.approx([0.2, -0.1], abs=0.01)  # a fifth of a standard error
    assert np.mean([table.z.median() for table in tables]) == pytest.approx(0.1, abs=0.02)


def test_a_known_share_is_told_in_odds():
    data = mixed().data
    answered, before = (data.smokes == "yes").sum(), cells(mixed().impute(**FEW), "smokes").mean()
    among_gaps = expit(logit(before) - np.log(4))
    share = (answered + 500 * among_gaps) / 1500
    imputations = mixed().impute(mi.Known({mi.Proportion("smokes"): {"yes": share}}), **FEW)
    assert cells(imputations, "smokes").mean() == pytest.approx(among_gaps, abs=0.004)
    assert imputations.findings[0].endswith("about a quarter of the odds.")
    table = imputations.pool(mi.Proportion("smokes"))
    assert table.estimate.tolist() == pytest.approx([1 - share, share])
    assert table.upper.tolist() == pytest.approx(table.lower.tolist())


def test_a_finding_says_what_sampling_error_explains():
    mar = pooled(normal(), mi.MAR(), Y)
    near = normal().impute(mi.Known({Y: mar.estimate + mar.std_error}), m=2, rng=1)
    assert near.findings[0].endswith("That is within sampling error.")
    # Were all 500 gaps a 5, the mean would still be half a standard error short.
    most = (mixed().data.rating.sum() + 500 * 5) / 1500
    far = mixed().impute(mi.Known({mi.Mean("rating"): most + 0.02}), m=2, rng=1)
    assert "the rest is put down to sampling error" in far.findings[0]


def test_a_known_total_keeps_the_rules():
    value = 1.04 * pooled(business(), mi.MAR(), mi.Total("total")).estimate
    for table in business().impute(mi.Known({mi.Total("total"): value}), **FEW):
        assert table.total.sum() == pytest.approx(value, rel=0.003)
        assert np.allclose(table.total, table.food + table.fuel + table.services)
        assert (table.wages / table.staff).between(0.5, 6).all()


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ({mi.Proportion("smokes"): {"yes": 0.4, "no": 0.4}}, "conflict.*= 0.5"),
        ({mi.Mean("rating"): 4.5}, r"nearest is mean\(rating\) = 3\.[56]"),
        ({mi.Proportion("smokes"): {"ye": 0.4}}, "no term 'ye'"),
        ({mi.Proportion("smokes"): 0.4}, "Say which"),
        ({mi.Proportion("smokes"): {"yes": 40}}, "between 0 and 1"),
        ({mi.Quantile("rating", 0.5): 3}, "Give a share"),
        ({mi.Mean("income"): (1, -1)}, "standard error"),
        ({mi.Regression("income ~ spend"): 1}, "must be a Mean"),
    ],
)
def test_values_that_cannot_hold_are_refused_with_a_way_out(margins, message):
    with pytest.raises(mi.ScenarioError, match=message):
        mixed().impute(mi.Known(margins), m=2, rng=1)


def test_the_known_values_of_a_list_are_one_scenario():
    parts = [mi.Known({mi.Proportion("party"): {level: 0.3}}) for level in ("red", "green")]
    assert pooled(mixed(), parts, mi.Proportion("party"), m=2).estimate == pytest.approx(0.4)
    with pytest.raises(mi.ScenarioError, match="known twice"):
        mixed().impute(parts[:1] * 2)


@pytest.mark.parametrize("item", ["y", "yes"])
def test_a_proxy_at_zero_is_mar(item):
    imputations = trial().impute(mi.Proxy(item, 0), **FEW)
    assert np.array_equal(imputations.cells, trial().impute(**FEW).cells)


@cache
def selected():
    """Response depends on y alone, which correlates 0.7 with x; and on a yes/no item's latent."""
    rng, n = np.random.default_rng(6), 3000
    x, u = rng.normal(size=(2, n))
    y, latent = 0.7 * np.array([x, u]) + np.sqrt(0.51) * rng.normal(size=(2, n))
    whole = pd.DataFrame({"x": x, "u": u, "y": y, "yes": 1.0 * (latent > 0)})
    data = whole.assign(y=whole.y.mask(rng.random(n) > expit(0.7 + y)))
    data["yes"] = whole.yes.mask(rng.random(n) > expit(0.7 + latent))
    return whole, quick_fit(data, ["y", "yes"], warmup=40, sweeps=40)


@pytest.mark.parametrize("item", ["y", "yes"])
def test_a_proxy_at_one_recovers_the_mean_where_mar_does_not(item):
    whole, fit = selected()
    mar, row = (pooled(fit, own, mi.Mean(item), m=10) for own in (mi.MAR(), mi.Proxy(item, 1)))
    assert abs(row.estimate - whole[item].mean()) < 2 * row.std_error
    assert mar.estimate - whole[item].mean() > 4 * mar.std_error


def test_the_index_and_the_scenario_follow_the_published_formula():
    whole, fit = selected()
    seen, x = fit.data.y.notna(), np.column_stack([np.ones(len(whole)), whole.x, whole.u])
    proxy, y = x @ np.linalg.lstsq(x[seen], whole.y[seen])[0], whole.y[seen]
    r = np.corrcoef(proxy[seen], y)[0, 1]
    index = np.array([r, 1, 1 / r]) * (proxy[seen].mean() - proxy.mean()) / proxy[seen].std()
    row = mi.proxy_index(fit).loc["y"]
    assert row[["phi=0", "phi=0.5", "phi=1"]].tolist() == pytest.approx(index)
    assert (row.r, row.strong) == (pytest.approx(r, abs=0.001), True)
    half = pooled(fit, mi.Proxy("y", 0.5), Y, m=40)
    assert half.estimate == pytest.approx(y.mean() - index[1] * y.std(), abs=3 * half.mc_error)
    doubted = pooled(fit, mi.Proxy("y", stats.uniform(0, 1)), Y, m=20)
    assert doubted.std_error > 1.5 * half.std_error


def test_a_weak_proxy_is_warned_of_and_a_useless_one_is_refused():
    data = selected()[1].data[:1000]
    weak = quick_fit(data[["y"]].assign(x=data.x + 2.5 * data.u), warmup=10, sweeps=10)
    with pytest.warns(mi.ScenarioWarning, match=r"too weakly.*0\.[12]"):
        weak.impute(mi.Proxy("y", 0.5), **FEW)
    assert len(mi.sweep(weak, m=2, rng=1).ladder) == 6
    with pytest.raises(mi.ScenarioError, match="all but fail to predict"):
        mixed().impute(mi.Proxy("income", 1), **FEW)
    with pytest.raises(mi.ScenarioError, match="neither a number nor a yes/no"):
        mixed().impute(mi.Proxy("party", 1), **FEW)
    with pytest.raises(mi.ScenarioError, match="between 0 and 1"):
        mi.Proxy("y", 2)


def test_the_sweep_has_the_proxy_beside_the_ladder():
    swept = mi.sweep(trial(), Y, **FEW)
    assert list(swept.ladder.index[-2:]) == ["y: proxy φ = 0.5", "y: proxy φ = 1"]
    expected = pooled(trial(), mi.Proxy("y", 1), Y).estimate
    assert swept.table.estimate["y: proxy φ = 1", "mean(y)"] == expected


def test_like_a_control_arm_takes_away_the_effect_and_keeps_the_arm():
    data, like = trial().data, mi.Like("arm", "control")
    change, treated = moved(trial(), like, "y"), data.arm[data.y.isna()] == "treated"
    assert change[treated].mean() == pytest.approx(-2, abs=0.25)  # 3 standard errors of the effect
    assert change[~treated].mean() == pytest.approx(0, abs=0.02)
    assert trial().impute(like, **FEW)[0].arm.equals(data.arm)


def test_like_late_respondents_moves_by_the_slope_times_the_gap_in_calls():
    gap = 5 - trial().data.calls[trial().data.y.isna()].mean()
    assert moved(trial(), mi.Like(among="calls >= 4"), "y").mean() == pytest.approx(
        gap / 2, abs=0.2
    )
    with pytest.raises(mi.ScenarioError, match=r"No respondent.*control"):
        trial().impute(mi.Like("arm", "contrl"))
    with pytest.raises(mi.ScenarioError, match="a column and one value"):
        mi.Like("arm")


def test_a_tilt_on_a_condition_multiplies_its_odds():
    own = mixed().impute(mi.Tilt("percent", np.log(2), when="percent >= 80"), m=20, rng=1)
    before, after = ((cells(own, "percent", mar=mar) >= 80).mean() for mar in (True, False))
    assert logit(after) - logit(before) == pytest.approx(np.log(2), abs=0.06)
    with pytest.raises(mi.ScenarioError, match="none of the answers"):
        mixed().impute(mi.Tilt("percent", 1, when="percent > 100"))
    with pytest.raises(mi.ScenarioError, match="use where="):
        mixed().impute(mi.Tilt("percent", 1, when="spend > 1"))


FAMILIES = {
    "known": (lambda k: mi.Known({Y: k}), (-0.2, 0.4)),
    "proxy": (lambda k: mi.Proxy("y", k), (0, 1)),
    "when": (lambda k: mi.Tilt("y", k, when="y > 1"), (0, 2)),
    "like": (lambda k: [mi.Like(among="x > 1"), mi.Shift("y", k)], (-1, 1)),
}


@pytest.mark.parametrize("kind", FAMILIES)
def test_each_has_a_tipping_point(kind):
    fit, (family, (low, high)) = selected()[1] if kind == "proxy" else normal(), FAMILIES[kind]
    estimand, middle, few = Z if kind == "known" else Y, 0.6 * low + 0.4 * high, {"m": 2, "rng": 1}
    threshold = mi.compare(fit, [family(middle)], estimand, **few).estimate.iloc[0]
    search = {"threshold": threshold, "within": (low, high), "points": 3}
    point = mi.tipping_point(fit, family, estimand, **search, **few)
    assert point.value == pytest.approx(middle, abs=0.03 * (high - low))


def test_a_plan_takes_each_as_the_truth():
    mar = pooled(normal(), mi.MAR(), Y).estimate
    scenarios = {kind: family(high) for kind, (family, (_, high)) in FAMILIES.items()}
    plan = mi.plan_followup(
        normal(), scenarios, Y, sizes=[0], tolerance=0.1, unit_cost=1, repeats=4, rng=1
    )
    for kind, scenario in scenarios.items():
        truth = pooled(normal(), scenario, Y).estimate
        assert plan.table.bias[kind, 0] == pytest.approx(mar - truth, abs=0.04)
