import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.notices import UNQUOTED, Quote, notice, recording
from mnarimpute.views.report.disclosure import disclosed
from tests.views.conftest import DOLLARS, SCRIPT
from tests.views.test_plots import plan_for


@pytest.fixture
def report(tmp_path):
    def write(fit, **options):
        mi.write_report(fit, tmp_path / "report.html", **{"m": 3} | options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def words(markup, within=None):
    if within:
        markup = re.search(rf'<table id="{within}">.*?</table>', markup, re.DOTALL)[0]
    markup = re.sub(r"<style.*?</style>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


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
        assert f"proportion(kind={name})" in page.inner_text("#estimates")
        assert name in page.inner_text("#columns")
        assert name in page.locator("svg text").all_text_contents()


def test_thirty_long_names_fit_the_page(wide, report, page, tmp_path):
    report(wide, scenarios={"up": mi.Shift(wide.items[0], 1e8)})
    page.goto((tmp_path / "report.html").as_uri())
    spilt = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML)"
    assert page.eval_on_selector_all("html, .scroll, .card", spilt) == []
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
    for expected in ("2 of 4 combinations", plan.reason, "Distance correlation"):
        assert expected in text


def test_it_holds_nothing_of_single_rows(quick_fit, report):
    rng = np.random.default_rng(1)
    survey = pd.DataFrame(np.exp(rng.normal(5, 1, (200, 2))).round(3), columns=["pay", "rent"])
    survey["job"] = rng.choice(["clerk", "cook"], 200)
    survey.iloc[140:] = None
    survey.loc[0] = [987_000, 654_000, "astronaut"]
    survey["town"] = ["Hamlet", *["City"] * 199]
    survey["name"] = survey.index = [f"Person-{n}" for n in range(200)]
    fit = quick_fit(survey, ["pay", "rent", "job"], covariates=[])
    estimands = [mi.Mean("pay"), mi.Mean("rent", by="town"), mi.Proportion("job")]
    options = {"estimand": estimands, "scenarios": {"up": mi.Scale("pay", 2)}}

    markup = report(fit, **options)
    for secret in ("Person-", "astronaut", "Hamlet", "987,", "654,"):
        assert secret not in markup
    assert "2 terms withheld" in words(markup)
    assert "mean(rent)[town=City]" in markup
    drawn = words(" ".join(re.findall(r"<svg.*?</svg>", markup, re.DOTALL)[3:6]))
    assert "pay" in drawn
    assert not re.search(r"\b(\d{3}k|\d+M)\b", drawn)  # no axis reaches up to the one giant
    centres = re.findall(r"[\d,]{5,}", words(markup, "components"))
    assert all(int(centre.replace(",", "")) < 50_000 for centre in centres)

    uncontrolled = report(fit, min_rows=1, **options)
    assert "astronaut" in uncontrolled
    assert "Hamlet" in uncontrolled


@pytest.fixture(scope="module")
def sparse(quick_fit):
    """Rare levels in an item, an ordinal scale, a covariate, a filter and a domain."""
    rng = np.random.default_rng(7)
    survey = pd.DataFrame(np.exp(rng.normal(5, 1, (200, 2))).round(3), columns=["pay", "car_cost"])
    survey["job"] = ["astronaut", *rng.choice(["clerk", "cook"], 199)]
    grades = ["low", "high", "Admiral"]
    survey["grade"] = pd.Categorical([grades[2], *rng.choice(grades[:2], 199)], grades, True)
    survey["car"] = ["NEVER"] * 3 + ["yes"] * 197
    survey.loc[:2, "car_cost"] = None
    survey.iloc[140:] = None
    survey["town"] = ["Hamlet", *["City"] * 139, *["Remote"] * 60]
    survey.loc[5, "town"] = "Remote"  # many rows, but one answer
    columns = dict.fromkeys(list(survey)[:5], mi.Column(applies="always"))
    columns["car_cost"] = mi.Column(applies="car != 'NEVER'")
    with recording():
        return quick_fit(survey, list(columns), covariates=[], columns=columns)


def test_rare_levels_stay_out_of_terms_notes_and_warnings(sparse, report):
    estimands = [mi.Mean("pay", by="town"), mi.Regression("pay ~ job")]
    options = {"estimand": estimands, "scenarios": {"up": mi.Scale("pay", 2)}}
    text, everything = (words(report(sparse, min_rows=n, **options)) for n in (5, 1))
    for secret in ("Hamlet", "Remote", "Admiral", "NEVER", "asinh(y"):
        assert secret not in text
    for secret in ("Hamlet", "Remote", "Admiral", "NEVER"):
        assert secret in everything
    for kept in (
        "mean(pay)[town=City]",
        "job[T.cook]",
        "low < high < …",
        "only where 'car' has certain values",
    ):
        assert kept in text


def test_a_coefficient_of_a_rare_level_is_withheld(sparse, report):
    options = {"estimand": mi.Regression("pay ~ town"), "scenarios": [mi.MAR()]}
    assert "Hamlet" in report(sparse, min_rows=1, **options)
    assert "Hamlet" not in report(sparse, **options)


def test_labels_without_terms_fail_safe(sparse, report, tmp_path):
    def analysis(table):
        return mi.estimate(table, [mi.Mean("pay"), mi.Mean("pay", by="town")])

    text = words(report(sparse, estimand=analysis, scenarios=[mi.MAR()]))
    assert "town=" not in text
    assert "mean(pay)" in text

    by_town = mi.Mean("pay", by="town")
    with recording():
        mi.compare(sparse, [mi.MAR()], by_town, m=3, rng=1).to_csv(tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv", index_col=[0, 1])
    assert "town=" not in report(sparse, results=table)
    text = words(report(sparse, results=table, estimand=by_town))
    assert "the mean of pay where town=City" in text
    assert "Hamlet" not in text


def test_compare_and_sweep_keep_their_terms(weighted):
    estimand = mi.Mean("y", by="h")
    compared = mi.compare(weighted, [mi.MAR()], estimand, m=2, rng=1)
    for table in (compared, mi.sweep(weighted, estimand, m=2, rng=1).table):
        assert table.attrs["terms"]["mean(y)[h=1]"].domain == (("h", 1),)


@pytest.mark.parametrize(
    ("kind", "facts", "secret", "kept"),
    [
        ("unseen level", {"rows": 8, "example": Quote("'Ann'", 8)}, "Ann", "level of 'kind'"),
        ("unseen level", {"rows": 1, "example": Quote("4711", 1)}, "4711", "1 new row"),
        ("numbers as text", {"example": Quote("O'Neil", 1)}, "Neil", "convert"),
        ("largest value", {"terms": ["y[town=Hamlet]", "y[town=City]"]}, "Hamlet", "City"),
    ],
)
def test_warnings_lose_the_cells_that_they_quote(kind, facts, secret, kept):
    own = notice(kind, column="kind", **facts)
    for warning in (own, notice("in group", group=Quote(secret, 4), notice=own)):
        said = disclosed(warning, 5, ["y[town=City]"])
        assert secret not in said
        assert kept in said
        assert secret in disclosed(warning, 1, [])


@pytest.mark.parametrize(
    ("codes", "shown"),
    [([99999] * 2, False), ([99999] * 12, True), ([-99] * 9 + [99999] * 2, False)],
)
def test_warnings_keep_only_the_values_that_many_rows_share(codes, shown):
    with pytest.raises(mi.DoubtError) as refusal:
        mi.fit(pd.DataFrame({"y": [*codes, *np.linspace(1, 40, 99), None]}))
    (warning,) = (doubt.notice for doubt in refusal.value.doubts)
    assert "99999" in warning
    assert ("99999" in disclosed(warning, 5, [])) == shown


def test_a_bound_that_few_rows_lie_on_is_withheld(quick_fit, report):
    table = pd.DataFrame({"y": [77.125, 90, *np.linspace(1, 40, 60), None, None]})
    with recording():
        fit = quick_fit(table, columns={"y": mi.Column(bounds=(0, 77.125))})
    assert "77.125" in fit.warnings[0]
    markup = report(fit, scenarios=[mi.MAR()], tipping=[])
    assert "break the bounds of 'y'" in words(markup)
    assert "77.125" not in words(markup)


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
