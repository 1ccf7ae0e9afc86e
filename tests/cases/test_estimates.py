"""Weights, intervals and scenarios on inputs that give a wrong number if taken naively.

tests/reference/estimates.R made the values from R.
"""

import json
import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.sensitivity import BASELINE
from tests.scenarios.tables import cells, quick_fit

REFERENCE = Path(__file__).parents[1] / "reference"
R = json.loads((REFERENCE / "estimates_expected.json").read_text())
DESIGNS = {
    "weights": mi.Design(weights="w"),
    "strata": mi.Design(strata="stratum", population="rows"),
    "clusters": mi.Design(weights="w", strata="stratum", clusters="psu"),
}
FEW = {"m": 3, "rng": 1}
SHORT = {"warmup": 20, "sweeps": 20}
ENDS = ["lower", "upper"]


def survey():
    data = pd.read_csv(REFERENCE / "survey_data.csv")
    return data.assign(female=data.sex == "f", rare=1 * (data.y > data.y.quantile(0.95)))


def assert_as_in_r(table, expected):
    for column, values in expected.items():
        assert_allclose(table[column], values, rtol=1e-7)


@cache
def clinic():
    """Site a has no gaps, and site c has them only in rows of weight 0. No one at b is `ill`."""
    rng, n = np.random.default_rng(1), 180
    data = pd.DataFrame({"site": np.repeat(["a", "b", "c"], 60), "age": rng.normal(50, 9, n)})
    data["w"] = np.where(np.arange(n) < 170, 2.0, 0.0)
    data["level"], data["other"] = rng.gamma(2, 150, n), rng.normal(size=n)
    data["ill"] = np.isin(np.arange(n), [3, 9, 130]) * 1.0
    data.loc[[*range(60, 90), *range(170, 180)], ["level", "other", "ill"]] = np.nan
    return quick_fit(data, ["level", "other", "ill"], design=mi.Design(weights="w"), **SHORT)


def shift(k):
    return mi.Shift("level", k)


def text_of(path):
    return " ".join(re.sub(r"<svg.*?</svg>|<[^>]+>", " ", path.read_text(), flags=re.S).split())


@pytest.mark.parametrize(
    ("estimand", "term"),
    [
        (mi.Mean("age"), None),
        (mi.Mean("level", by="site"), "mean(level)[site=a]"),
        (mi.Total("level", by=["site", "ill"]), "total(level)[site=c, ill=0]"),
        (lambda table: (table.age.mean(), 1.0), None),
    ],
    ids=["complete column", "domain without gaps", "gaps of weight 0", "function"],
)
def test_a_search_stops_if_no_imputed_value_enters_its_term(estimand, term):
    given = {"threshold": 1, "term": term, **FEW}
    with pytest.raises(mi.ScenarioError, match="No imputed value enters"):
        mi.tipping_point(clinic(), shift, estimand, within=(0, 9), points=2, **given)
    with pytest.raises(mi.ScenarioError, match="No imputed value enters"):
        mi.tipping_grid(clinic(), lambda a, b: shift(a + b), estimand, x=[0, 1], y=[1], **given)


def test_comparisons_stop_if_no_imputed_value_enters_any_term():
    age = mi.Mean("age")
    for call in (
        lambda: mi.compare(clinic(), [mi.MAR(), shift(1)], age, **FEW),
        lambda: mi.sweep(clinic(), age, **FEW),
        lambda: mi.match(clinic(), age, 51, using="tilt", **FEW),
    ):
        with pytest.raises(mi.ScenarioError, match="No imputed value enters 'mean"):
            call()
    with pytest.raises(mi.ScenarioError, match="where nothing is imputed"):
        mi.match(clinic(), age, 51, **FEW)
    row = mi.compare(clinic(), [mi.MAR()], age, **FEW).iloc[0]
    assert (row.reached, row.fmi) == (False, 0)


def test_a_search_stops_if_its_scenario_changes_nothing_that_the_term_reads():
    def elsewhere(k):
        return mi.Shift("level", {"b": 0, "c": k}, by="site")

    for family, item in (shift, "other"), (elsewhere, "level"):
        with pytest.raises(mi.ScenarioError, match="change no value that enters"):
            mi.tipping_point(clinic(), family, mi.Mean(item), threshold=1, within=(0, 9), **FEW)
    with pytest.raises(mi.ScenarioError, match="change no value that enters"):
        mi.sweep(clinic(), mi.Mean("level"), items="other", **FEW)


def test_an_imputed_domain_reaches_a_complete_column():
    table = mi.compare(clinic(), [mi.MAR()], mi.Mean("age", by="ill"), **FEW)
    assert table.reached["MAR"].all()


def test_the_report_does_not_call_an_untouched_term_robust(tmp_path):
    estimands = [mi.Mean("level", by="site"), mi.Mean("other")]
    given = {"scenarios": [shift(5)], "headline": "mean(level)[site=a]", **FEW}
    mi.write_report(clinic(), tmp_path / "r.html", estimand=estimands, **given)
    text = text_of(tmp_path / "r.html")
    assert "Not tested No imputed value enters it" in text
    assert text.count("no imputed value enters it") == 2
    assert text.count("no scenario changes its values") == 1
    assert not re.search("Not reached|None of the scenarios", text)


@pytest.mark.parametrize("kind", [int, float, bool])
@pytest.mark.parametrize(("cases", "n", "ends"), [(2, 150, (0.002, 0.047)), (0, 50, (0, 0.071))])
def test_a_rare_share_has_an_interval_within_0_and_1(kind, cases, n, ends):
    data = pd.DataFrame({"y": (np.arange(n) < cases).astype(kind), "all": 1})
    for estimand in mi.Mean("y"), mi.Ratio("y", "all"):
        (row,) = mi.estimate(data, estimand).itertuples()
        assert_allclose([row.lower, row.upper], ends, atol=6e-4)
        assert (row.p_value, row.fmi) == (cases == 0, 0)
    others = mi.estimate(data, mi.Proportion("y")).iloc[0]
    assert_allclose([1 - others.upper, 1 - others.lower], ends, atol=6e-4)


@pytest.mark.parametrize("name", DESIGNS)
def test_intervals_for_shares_are_those_of_svyciprop(name):
    def ends(estimand, term, level=0.95):
        return mi.estimate(survey(), estimand, design=DESIGNS[name], level=level).loc[term, ENDS]

    expected = R["shares"][name]
    assert_allclose(ends(mi.Mean("rare"), "mean(rare)"), expected["all"])
    assert_allclose(ends(mi.Proportion("rare"), "proportion(rare=1)", 0.9), expected["at_90"])
    assert_allclose(ends(mi.Mean("rare", by="sex"), "mean(rare)[sex=f]"), expected["women"])


@pytest.mark.parametrize("cases", [0, 3])
def test_a_share_in_a_census_has_no_width(cases):
    data = pd.DataFrame({"y": np.arange(20) < cases, "N": 20})
    row = mi.estimate(data, mi.Mean("y"), design=mi.Design(population="N")).iloc[0]
    assert row.lower == row.upper == cases / 20


def test_imputed_zeros_do_not_narrow_the_interval_of_an_empty_share():
    none = mi.Tilt("ill", -30)
    with warnings.catch_warnings(action="ignore", category=mi.ScenarioWarning):
        table = mi.compare(clinic(), {"none": none}, mi.Mean("ill", by="site"), **FEW)
    rows = table.xs("mean(ill)[site=b]", level="term")
    assert_allclose(rows[ENDS], [[0, stats.beta.ppf(0.975, 1, 30)]] * 2, atol=1e-3)
    assert rows.fmi["none"] == pytest.approx(0.5)


@pytest.mark.filterwarnings("ignore:This scenario leans on a thin tail")  # three are ill
def test_a_pooled_share_uses_its_effective_size_in_tables_and_searches():
    imputations, share = clinic().impute(mi.Tilt("ill", 1), **FEW), mi.Mean("ill")
    row = imputations.pool(share).iloc[0]
    p, t = row.estimate, stats.t.ppf(0.975, [169, row.df])
    n = p * (1 - p) / row.std_error**2 * (t[0] / t[1]) ** 2
    expected = stats.beta.ppf([0.025, 0.975], [n * p, n * p + 1], [n - n * p + 1, n - n * p])
    assert_allclose(row[ENDS], expected)
    own = imputations.pool(lambda table: mi.estimate(table, share, design=clinic().design))
    assert_allclose(own[ENDS].iloc[0], expected)
    given = {"threshold": 0.9, "within": (1, 3), "points": 2, **FEW}
    with warnings.catch_warnings(action="ignore", category=mi.ScenarioWarning):
        point = mi.tipping_point(clinic(), lambda k: mi.Tilt("ill", k), share, **given)
    assert_allclose(point.curve.loc[1, ENDS], expected)


def test_a_share_from_the_propensity_has_an_interval_within_0_and_1():
    rng = np.random.default_rng(1)
    z = rng.normal(size=300)
    data = pd.DataFrame({"z": z, "y": np.where(rng.random(300) < 0.7, z > 1.8, np.nan)})
    row = mi.fit_propensity(data, "y", covariates=["z"], instrument=["z"]).mean.iloc[0]
    assert 0 < row.estimate - row.lower < row.upper - row.estimate


def test_a_standard_error_that_the_sample_cannot_show_is_blank():
    with pytest.warns(mi.DataWarning, match="left blank"):
        table = mi.estimate(survey(), mi.Mean("y", by="lone"), design=DESIGNS["clusters"])
    assert table.estimate.notna().all()
    assert table.index[table[["std_error", *ENDS, "p_value"]].isna().all(axis=1)].tolist() == [
        "mean(y)[lone=5]"
    ]


def test_respondents_alone_are_weighted_up_within_strata_as_in_r():
    data = survey()[["gappy", "x", "sex", "stratum", "rows"]]
    fit = quick_fit(data, "gappy", design=DESIGNS["strata"], **SHORT)
    estimands = {
        "total": mi.Total("gappy"),
        "mean": mi.Mean("gappy"),
        "total_by": mi.Total("gappy", by="sex"),
        "mean_by": mi.Mean("gappy", by="sex"),
        "ratio": mi.Ratio("gappy", "x"),
        "model": mi.Regression("gappy ~ x"),
    }
    for name, estimand in estimands.items():
        table = mi.compare(fit, [mi.MAR()], estimand, **FEW).loc[BASELINE]
        assert_as_in_r(table, R["respondents"][name])


def test_a_stratum_without_respondents_gets_the_mean_of_the_others():
    y = [9, 11, 8, 12, np.nan, np.nan] * 2 + [98, 102, 97, 103] + [np.nan] * 4
    data = pd.DataFrame({"y": y, "h": np.repeat(["a", "b", "c"], [12, 4, 4]), "w": 5.0})
    with warnings.catch_warnings(action="ignore", category=mi.DataWarning):
        fit = quick_fit(data, "y", design=mi.Design(weights="w", strata="h"), **SHORT)
    estimands = [mi.Total("y"), mi.Mean("y"), mi.Total("y", by="h")]
    with pytest.warns(mi.DataWarning, match="1 of the strata nobody answered"):
        table = mi.compare(fit, [mi.MAR()], estimands, **FEW).loc[BASELINE]
    assert_allclose(table.estimate, [3250, 32.5, 600, 2000, np.nan])


def test_a_shift_that_meets_a_bound_says_what_it_did():
    scenario = mi.Shift("level", {"b": -200}, by="site")
    with pytest.warns(mi.ScenarioWarning, match="where site = b") as said:
        imputations = clinic().impute(scenario, **FEW)
    moved = (cells(imputations, "level") - cells(imputations, "level", mar=True))[:, :30]
    assert f"hold back {np.mean(moved > -199.99):.0%}" in str(said[0].message)
    assert f"by up to {moved.min(axis=1).mean():.4g} " in str(said[0].message)
    assert_allclose(imputations.achieved().loc["level", ["touched", "change"]], [30, -200])


def test_a_shift_can_be_cut_at_the_bound():
    with pytest.warns(mi.ScenarioWarning, match="and not -200"):
        imputations = clinic().impute(mi.Shift("level", -200, at_bound="cut"), **FEW)
    start, after = cells(imputations, "level", mar=True), cells(imputations, "level")
    floor = np.minimum(start, clinic().codebook.variables["level"].support.least)
    assert_allclose(after, np.maximum(start - 200, floor))


def test_the_terminal_and_the_report_say_what_was_done_and_what_was_not_tested(tmp_path, capsys):
    clinic().data.drop(columns=["other", "ill"]).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(
        """
        items = ["level"]
        m = 3
        seed = 1
        sampler = {chains = 1, warmup = 20, sweeps = 20}
        design = {weights = "w"}
        estimands = [{kind = "mean", y = "level"}, {kind = "mean", y = "age"}]
        scenarios.lower = {kind = "shift", y = "level", delta = -150}
        scenarios.plain = {kind = "shift", y = "level", delta = -150, at_bound = "cut"}
        """
    )
    data, study, out = (str(tmp_path / name) for name in ("data.csv", "study.toml", "out"))
    assert main(["run", data, "--study", study, "--out", out]) == 0
    printed, page = " ".join(capsys.readouterr().out.split()), text_of(Path(out, "report.html"))
    assert printed.count("Not tested, as no imputed value enters it: mean(age)") == 2
    for text in printed, page:
        assert "the others move by up to" in text
        assert "and not -150" in text


@pytest.mark.parametrize(("name", "stratum"), [("other", 2), ("lone", 5)])
def test_a_stratum_of_weight_0_counts_in_the_average_variance(name, stratum):
    data, expected = survey(), R["weightless"][name]
    data.loc[data.lone == stratum, "w"] = 0
    design = mi.Design(weights="w", strata="lone", clusters="psu", lonely="average")
    assert_as_in_r(mi.estimate(data, mi.Total("y"), design=design), expected["total"])
    assert_as_in_r(mi.estimate(data, mi.Mean("y", by="sex"), design=design), expected["by"])


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
@pytest.mark.parametrize("formula", R["logical"])
def test_true_and_false_are_coded_as_in_r(formula, dtype):
    table = mi.estimate(survey().astype({"female": dtype}), mi.Regression(formula))
    assert_allclose(table.estimate, R["logical"][formula])


def test_a_boolean_term_names_its_level_only_if_it_has_both():
    def terms(formula):
        return mi.estimate(survey(), mi.Regression(formula)).index.tolist()

    assert terms("y ~ x * female") == ["Intercept", "x", "female", "x:female"]
    assert terms("y ~ 0 + female") == ["female[False]", "female[True]"]


def test_a_mixed_model_gives_the_variance_of_the_analysis_of_variance():
    from statsmodels.formula.api import mixedlm

    rng, groups, size = np.random.default_rng(1), 30, 4
    y = 20 * rng.normal(size=(groups, 1)) + 10 * rng.normal(size=(groups, size))
    data = pd.DataFrame({"y": y.ravel(), "g": np.arange(groups).repeat(size)})
    row = mi.estimate(data, lambda t: mixedlm("y ~ 1", t, groups="g").fit()).loc["g Var"]
    between, within = size * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    variance = 2 * (between**2 / (groups - 1) + within**2 / (y.size - groups)) / size**2
    assert_allclose(row.estimate, (between - within) / size, rtol=1e-3)
    assert_allclose(row.std_error, np.sqrt(variance), rtol=1e-2)
