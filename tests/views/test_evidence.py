"""The scenarios that rest on evidence, in the study file, the report and the explorer."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import stats

import mnarimpute as mi
from mnarimpute.study import read_study, study_of
from mnarimpute.views.explorer.app import on_loopback
from mnarimpute.views.explorer.controls import Settings, scenario_at, settings_for
from mnarimpute.views.explorer.state import ExplorerState
from tests.views.conftest import listed, words
from tests.views.test_explorer import move, settled, shown

BY_ARM = mi.Mean("y", by="arm")
SCENARIOS = {
    "register": mi.Known({mi.Mean("y"): (51.5, 0.2), mi.Proportion("voted"): {"yes": 0.4}}),
    "by arm": mi.Known({BY_ARM: {"control": 49, "treated": (53, 0.5)}}, rows="unit"),
    "proxy": mi.Proxy("y", stats.uniform(0, 1)),
    "control": mi.Like("arm", "control"),
    "late": mi.Like(among="x >= 1"),
    "high": mi.Tilt("y", np.log(2), when="y >= 55"),
}


@pytest.fixture(scope="module")
def fit(quick_fit):
    rng, n = np.random.default_rng(1), 300
    data = pd.DataFrame({"x": rng.normal(size=n), "arm": np.resize(["control", "treated"], n)})
    data["y"] = 50 + 4 * data.x + 3 * (data.arm == "treated") + 3 * rng.normal(size=n)
    data["voted"] = rng.choice(["no", "yes"], n)
    data.loc[rng.random(n) < 0.3 + 0.15 * np.sign(data.x), ["y", "voted"]] = None
    return quick_fit(data, ["y", "voted"])


def test_a_study_file_repeats_each(fit, tmp_path):
    (path := tmp_path / "study.toml").write_text(study_of(fit, SCENARIOS, BY_ARM).text(), "utf-8")
    (study := read_study(path)).check(fit.data)
    for name, scenario in SCENARIOS.items():
        read, typed = (
            fit.impute(s, m=2, rng=1) for s in (study.scenarios_for(fit)[name], scenario)
        )
        assert np.array_equal(read.cells, typed.cells)


@pytest.mark.parametrize(
    ("vary", "expected"),
    [
        ('kind = "known", estimand = {kind = "mean", y = "y"}', mi.Known({mi.Mean("y"): 0.5})),
        ('kind = "proxy", y = "y"', mi.Proxy("y", 0.5)),
        ('kind = "tilt", y = "y", when = "y > 1"', mi.Tilt("y", 0.5, when="y > 1")),
    ],
)
def test_a_study_can_vary_each_number(fit, tmp_path, vary, expected):
    text = f"[[tipping_points]]\nvary = {{{vary}}}\nthreshold = 1\nwithin = [0, 1]\n"
    (path := tmp_path / "study.toml").write_text(text + 'estimand = {kind = "mean", y = "y"}')
    assert read_study(path).tipping_points_for(fit)[0]["make_scenario"](0.5) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('kind = "known"\nestimand = {kind = "mean", y = "y"}', "needs the key 'value'"),
        ('kind = "known"\nestimand = {kind = "mean", y = "why"}\nvalue = 1', "'why'"),
        ('kind = "like"\ncolumn = "leg"\nvalue = 1', "'leg'"),
        ('kind = "like"\namong = "calls > 3"', "calls"),
    ],
)
def test_a_faulty_study_is_refused_before_the_fit(fit, tmp_path, keys, message):
    (path := tmp_path / "study.toml").write_text(f"[scenarios.s]\n{keys}")
    with pytest.raises(mi.MnarImputeError, match=message):
        read_study(path).check(fit.data)


def test_the_report_says_what_each_assumes_and_found(fit, report):
    markup = report(fit, scenarios=SCENARIOS, tipping=[], m=4)
    for sentence in [
        "the known mean of y (51.5, with a standard error of 0.2) and the known share with voted",
        "of nonrespondents have voted = yes, against",
        "give the known mean of y by arm, for those who answered nothing.",
        "Nonrespondents' y (where arm = treated) averages",
        "between φ = 0.025 and φ = 0.975",
        "like similar respondents for whom arm is control.",
        "The odds that y is at least 55 are 2 times those under MAR.",
    ]:
        assert sentence in words(markup, "scenarios")
    yes, gaps = (fit.data.voted == "yes").mean(), fit.data.voted.isna().mean()
    assert f"{yes:.1%} to {yes + gaps:.1%}" in words(markup, "bounds")
    assert f"the survey is {mi.r_indicator(fit).r_indicator:.2f}." in words(markup)


def test_the_report_withholds_what_the_new_figures_would_give_away(quick_fit, report):
    rng, n = np.random.default_rng(2), 200
    data = pd.DataFrame({"y": rng.normal(100, 10, n), "g": np.resize(["a", "b", "c"], n)})
    data["grade"] = [5, *rng.integers(1, 5, n - 1)]
    data["ill"] = [1, 1, 1] + [0] * (n - 3)
    data.loc[120:, ["y", "grade", "ill"]] = np.nan
    data.loc[[5, *range(170, n)], "g"] = "lone"  # one answer, and many gaps
    fit = quick_fit(data, ["y", "grade", "ill"], columns={"grade": mi.Column("ordinal")})
    totals = mi.Total("y", by="g")
    asked = {"estimand": [totals, mi.Mean("grade"), mi.Mean("ill")], "tipping": []}
    up = {"up": mi.Shift("y", 1)}
    markup = report(fit, scenarios=up, **asked)
    assert len(listed(markup)) == 5
    assert 'id="bounds"' not in markup  # they would give the one top grade, and the three cases
    assert "Mean of grade" in words(report(fit, scenarios=up, min_rows=1, **asked), "bounds")

    # The known total, less those of the three large groups, would be that of the last.
    markup = report(fit, scenarios={"register": mi.Known({mi.Total("y"): 20_100})}, **asked)
    assert len(listed(markup)) == 4
    markup = report(fit, scenarios={"one": mi.Known({totals: {"lone": 3123}})}, **asked)
    assert "3,123" not in markup
    assert "averages" not in markup


def test_each_has_a_control_that_can_be_restored_and_solved_for(fit):
    estimands = [mi.Mean("y"), mi.Mean("y >= 55")]
    state = ExplorerState(fit, {}, estimands, 2, None)
    for scenario in [
        mi.Known({mi.Mean("y"): 52.0}),
        mi.Known({mi.Proportion("voted"): {"yes": 0.4}}),
        mi.Proxy("y", 0.5),
        mi.Like("arm", "control"),
        mi.Tilt("y", np.log(2), when="y >= 55"),
    ]:
        assert scenario_at(state.controls, settings_for(state.controls, scenario)) == [scenario]
    (place,) = settings_for(state.controls, mi.Proxy("y", 0.5)).values
    goal = state.impute(mi.Proxy("y", 0.6)).pooled(estimands[0]).estimate.item()
    request = {"do": "solve", "on": "estimate", "term": "0", "control": str(place)}
    reply = state.act(request | {"threshold": goal, "settings": Settings({})._asdict()})
    assert reply["settings"]["values"] == {place: pytest.approx(0.6)}


def test_the_page_takes_a_known_value_and_a_reference_group(fit, page):
    with on_loopback(ExplorerState(fit, {}, mi.Mean("y"), 4, None), 0) as address:
        page.goto(address)
        under_mar = shown(page)
        assert move(page, "Known mean", 52, "Nonrespondents' y averages") == [52, 52, 52]
        page.click("#reset")
        page.select_option("#like", label="Those for whom arm is control")
        expect(page.locator("#words")).to_contain_text("for whom arm is control")
        treated = (fit.data.y.isna() & (fit.data.arm == "treated")).mean()
        assert shown(page)[0] - under_mar[0] == pytest.approx(-3 * treated, rel=0.4)
        page.reload()
        expect(settled(page).locator("#like")).not_to_have_value("")
        page.click("#reset")
        expect(page.locator("#like")).to_have_value("")
