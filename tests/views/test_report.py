import re
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mnarimpute as mi
from mnarimpute.notices import Quote, notice, recording
from mnarimpute.views.messages import UNQUOTED
from tests.views.conftest import DOLLARS, SCRIPT, SMALLEST_TEXT, SPILT, words
from tests.views.test_plots import plan_for


def figure_after(phrase, text):
    return float(re.search(rf"{phrase} ([\d,]+\.?\d*)", text)[1].replace(",", ""))


def test_it_opens_offline_with_names_as_text(hostile, report, page, tmp_path):
    report(hostile, title=SCRIPT, scenarios={SCRIPT: mi.Scale(DOLLARS, 2)})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))  # as when a load is blocked
    page.goto(address := (tmp_path / "report.html").as_uri(), wait_until="load")
    assert (requests, errors) == ([address], [])
    assert page.locator("script").count() == 0
    assert page.inner_text("h1") == SCRIPT
    for name in (SCRIPT, DOLLARS):
        assert f"Share with kind = {name}" in page.inner_text("#estimates")
        assert name in page.inner_text("#columns")
        assert name in page.locator("svg text").all_text_contents()


def test_thirty_long_names_fit_the_page(wide, report, page, tmp_path):
    report(wide, scenarios={"up": mi.Shift(wide.items[0], 1e8)})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.eval_on_selector_all("html, .scroll, .card", SPILT) == []
    assert page.locator("#estimates tr").count() == 31
    assert page.locator(".caveat").bounding_box()["y"] < 600


def test_findings_are_weighted_and_agree_with_algebra(weighted, report):
    markup = report(weighted, scenarios={"up": mi.Shift("y", 2), "down": mi.Shift("y", -2)})
    text, missing = words(markup), 5040 / 10_200
    mar = weighted.impute(m=3, rng=weighted.seed).pool(mi.Mean("y")).iloc[0]
    assert figure_after("the mean of y is", text) == pytest.approx(19.8, abs=0.5)  # not 15
    assert figure_after("runs from", text) == pytest.approx(mar.estimate - 2 * missing, abs=0.01)
    tips_at = (mar.upper - mar.estimate) / missing
    assert figure_after("if missing y is", text) == pytest.approx(tips_at, abs=0.06)
    assert "260 of 400 sampled units responded (65%; 51% by weight)" in text
    assert "y 260 140 65% 51%" in words(markup, "response")
    for promised in ("cannot choose between", "The seed was 1", "mnarimpute 0.", "weights: w"):
        assert promised in text


def test_results_brought_along_are_used_as_they_are(weighted, report):
    def shift(k, more=0):
        return mi.Shift("y", k + more)

    table = mi.compare(weighted, {"MAR": mi.MAR(), "up": shift(1)}, mi.Mean("y"), m=3, rng=1)
    table.loc[("up", "mean(y)"), "estimate"] = 77.0
    search = {"threshold": 21, "m": 3, "rng": 1}
    point = mi.tipping_point(weighted, shift, mi.Mean("y"), within=(0, 5), points=3, **search)
    grid = mi.tipping_grid(weighted, shift, mi.Mean("y"), x=[0, 4], y=[0, 1], **search)
    plan = plan_for("mean(y)", ["up"])
    screening = mi.screen(weighted.data, "y", covariates=["h"])
    options = {"tipping": [(point, shift), grid], "plan": plan, "screening": screening}
    text = words(report(weighted, results=table, **options))
    assert figure_after(r"\(MAR\) to", text) == 77
    assert figure_after("reaches 21 if missing y is", text) == pytest.approx(point.value, abs=0.06)
    for expected in (
        "2 of 4 combinations",
        plan.reason.replace("mean(y)", "the mean of y"),
        "Distance correlation",
    ):
        assert expected in text


def test_the_fits_warnings_are_told(hostile, report):
    unseen = notice("unseen level", rows=1, column="kind", example=Quote("'Ann'", 1))
    fit = replace(hostile, warnings=[unseen, "A bare sentence about Bob."])
    text = words(report(fit, scenarios=[mi.MAR()], tipping=[]))
    assert "have a level of 'kind' that the fit has not seen" in text
    assert UNQUOTED in text
    assert "Ann" not in text
    assert "Bob" not in text


def small_tables():
    rng = np.random.default_rng(6)
    x = rng.normal(size=60)
    blank = np.arange(60) % 3 == 0
    return {
        "one category": pd.DataFrame(
            {"y": pd.Series(rng.choice(["a", "b"], 60)).mask(blank), "x": x}
        ),
        "no gaps": pd.DataFrame({"y": x, "z": x + rng.normal(size=60)}),
        "one gap, numbers as names": pd.DataFrame({0: [np.nan, *x[1:]], 1: rng.normal(size=60)}),
        "four answers": pd.DataFrame({"y": [1.5, 2.25, 3.1, 4.7, None, None]}),
        "constant": pd.DataFrame(
            {"y": np.where(blank, np.nan, 7.0), "weight": np.where(blank, np.nan, x)}
        ),
    }


@pytest.mark.parametrize("name", small_tables())
def test_odd_tables_get_a_report(name, quick_fit, report):
    table = small_tables()[name]
    text = words(report(quick_fit(table, list(table)[: 1 + (name == "constant")])))
    assert "cannot choose between" in text
    assert not re.search(r"\b(nan|None|inf)\b", text)
    assert ("so none is shown" in text) == (name == "four answers")


def test_bad_requests_leave_files_alone(hostile, tmp_path):
    (survey := tmp_path / "survey.csv").write_text("kept")
    (earlier := tmp_path / "report.html").write_text("kept")
    with pytest.raises(mi.FileError, match=r"must end in \.html"):
        mi.write_report(hostile, survey)
    for wrong in ({"results": "table"}, {"tipping": [1]}, {"min_rows": 0}):
        with pytest.raises(mi.SettingError, match=next(iter(wrong))):
            mi.write_report(hostile, earlier, **wrong)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept", "kept"]


@pytest.fixture(scope="module")
def trial(quick_fit):
    """`often` is 80% blank and `seldom` 2%. Only the treated leave before `score` is taken."""
    rng, n = np.random.default_rng(9), 300
    table = pd.DataFrame(50 + rng.normal(size=(n, 3)), columns=["seldom", "often", "score"])
    table["arm"], place = np.tile(["control", "treated"], n // 2), np.arange(n)
    table.loc[place < 6, "seldom"] = table.loc[place % 10 < 8, "often"] = np.nan
    table.loc[place % 4 == 1, "score"] = np.nan
    return quick_fit(table.assign(site=["lone", *["main"] * (n - 1)]), covariates=["arm"])


def test_the_page_leads_with_what_is_most_at_risk(trial, report):
    means = [mi.Mean("seldom"), mi.Mean("often")]
    text = words(report(trial, estimand=means))
    assert "What nonresponse means for the mean of often" in text
    assert "Imputed values make up 80%" in text.partition("Contents")[0]
    # The means move by 0.06 and 2.4, against standard errors of about 0.06 and 0.13.
    text = words(report(trial, estimand=means, scenarios=[mi.Shift(["seldom", "often"], 3)]))
    assert "most at risk. 1 of the 2 estimates leaves its 95% interval" in text


def test_a_regression_leads_with_the_effect_that_moves_and_says_what_it_is(trial, report):
    text = words(
        report(trial, estimand=mi.Regression("score ~ arm"), scenarios=[mi.Shift("score", -2)])
    )
    assert "means for the coefficient of arm = treated for score" in text
    assert "linear regression on arm" in text
    assert "Not reached" not in text


def test_warnings_of_results_brought_along_are_told(trial, report):
    estimand = [mi.Mean("score"), mi.Mean("seldom", by="site")]
    with pytest.warns(mi.DataWarning, match="standard error"):
        table = mi.compare(trial, [mi.MAR()], estimand, m=3, rng=1)
    given = [notice("strata without respondents", strata=7)]
    text = words(report(trial, results=table, warnings=given, tipping=[]))
    assert "The standard error of an estimate not shown here is left blank" in text
    assert "In up to 7 of the strata" in text
    assert "no warnings" not in text


def test_the_page_says_where_it_comes_from(weighted, report):
    markup = report(weighted, source="wave 3.csv", scenarios=[mi.Shift("y", 1)], tipping=[])
    assert re.search(rf"wave 3.csv · \d+ \w+ {date.today().year} · seed 1", words(markup))
    assert "2 strata and weights that sum to 10,200" in words(markup)
    assert words(markup, "strata").endswith("0 160 40 80% 80% 1 100 100 50% 50%")
    links = re.findall(r'href="#(\w+)"', re.search("<nav.*</nav>", markup, re.DOTALL)[0])
    assert links == re.findall(r'<h2 id="(\w+)"', markup)


def test_the_page_holds_no_python(trial, report):
    scenarios = [
        mi.Shift("score", {"treated": -2, "control": 1}, by="arm"),
        mi.Scale("score", stats.uniform(1, 0.2), where="arm == 'treated'"),
    ]
    text = words(report(trial, estimand=mi.Mean("score", by="arm"), scenarios=scenarios, m=4))
    assert "2 lower than under MAR where arm is treated, and 1 higher" in text
    assert re.search(r"between .*% higher and .*% higher \(with 95%.*where arm is treated", text)
    assert not re.search(r"\w\(|==|[{\[]|\w=", text)


def test_what_is_not_drawn_has_a_reason(quick_fit, report):
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=["few", "most"])
    table.loc[:1] += 40  # a component of two rows
    table.loc[20:, "few"] = table.loc[50:, "most"] = np.nan
    with recording():
        fit = quick_fit(table)
    text = words(report(fit, scenarios=[mi.MAR()], tipping=[]))
    assert "Too few answers to show" not in text
    assert "Too few answers or gaps to draw: few" in text
    assert re.search(r"Ranks? 1[\d, ]*: left out", text)


def test_it_can_be_read_on_a_phone_and_on_paper(hostile, report, page, tmp_path):
    report(hostile)
    page.goto((tmp_path / "report.html").as_uri())
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate(SMALLEST_TEXT) >= 7.5
    assert page.eval_on_selector_all("html, .scroll, .card", SPILT) == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4, less its margins
    assert page.eval_on_selector_all("html, .scroll, .card", SPILT) == []
    assert page.get_by_text("is 50% lower than under MAR").first.is_visible()
