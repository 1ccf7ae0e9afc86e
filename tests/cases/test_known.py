"""Values that are partly known: derived columns, brackets, limits and conditional edits."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.table.censoring import CensoredFit
from mnarimpute.table.files import read_table
from tests.studies import rule_systems
from tests.studies.ranges import brackets, detection_limit

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")
SHORT = {"chains": 1, "warmup": 60, "sweeps": 60, "threads": 1, "progress": False, "rng": 1}
FORMULAS = {
    "bmi": "weight / (height / 100) ** 2",
    "obese": "bmi >= 30",
    "pounds": "weight * 2.20462",
}
DERIVED = {name: mi.Column(derived=text) for name, text in FORMULAS.items()}
UNDER_5 = {"level": mi.Column(between=(None, 5))}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitted(data, *items, **settings):
    return mi.fit(data, *items, **SHORT | settings)


def stacked(fit, scenario=(), m=5):
    return pd.concat(fit.impute(scenario or mi.MAR(), m=m, rng=2))


def people(rng, n=400):
    age, height = rng.uniform(20, 70, n).round(), rng.normal(170, 9, n).round(1)
    weight = (height**2 / 1e4 * rng.lognormal(3.1 + age / 250, 0.16)).round(1)
    full = pd.DataFrame({"age": age, "height": height, "weight": weight})
    full["bmi"] = weight / (height / 100) ** 2
    return full.assign(obese=np.where(full.bmi >= 30, "yes", "no"), pounds=weight * 2.20462)


def blanked(full, **rows):
    return full.assign(
        **{name: full[name].mask(full.index.isin(own)) for name, own in rows.items()}
    )


def assert_follows_formulas(table):
    np.testing.assert_allclose(table.bmi, table.weight / (table.height / 100) ** 2, rtol=1e-9)
    np.testing.assert_allclose(table.pounds, table.weight * 2.20462, rtol=1e-9)
    assert ((table.obese == "yes") == (table.bmi >= 30)).all()


@pytest.mark.parametrize("columns", [DERIVED, {}], ids=["declared", "found"])
def test_derived_columns_are_exact_under_every_scenario(rng, columns):
    data = blanked(people(rng), **dict.fromkeys(["weight", *FORMULAS], range(120)))
    fit = fitted(data, columns=columns)
    mar = stacked(fit)
    assert_follows_formulas(mar)
    for scenario in (
        mi.Shift("weight", 4),
        mi.Tilt("weight", 0.03),
        mi.Tilt("bmi", 1, log=True),
        mi.Tilt("obese", 1, level="yes"),
    ):
        assert_follows_formulas(table := stacked(fit, scenario))
        assert table.bmi.mean() > mar.bmi.mean()
    for names in ("weight", "bmi", "pounds", ["weight", "bmi"]):
        assert_follows_formulas(table := stacked(fit, mi.Scale(names, 1.2)))
        np.testing.assert_allclose(table.bmi.loc[0], 1.2 * mar.bmi.loc[0])
    assert not fit.impute(mi.Shift("bmi", 2), m=2).warnings
    with pytest.raises(mi.ScenarioError, match="Tilt"):
        fit.impute(mi.Shift("obese", 1))


def test_inputs_agree_with_an_observed_derived_value(rng):
    full = people(rng, 600)
    gaps = {"weight": range(240), "pounds": range(60, 240), "height": range(120, 180)}
    data = blanked(full, **gaps, bmi=[*range(60), *range(180, 240)])
    fit = fitted(data, columns=DERIVED)
    assert_follows_formulas(table := stacked(fit))
    np.testing.assert_allclose(fit.impute(m=1)[0].weight[:120], full.weight[:120])
    heights = table.height[table.index.isin(range(120, 180))]
    assert abs(heights.mean() - 170) < 3
    assert 7 < heights.std() < 11
    assert_follows_formulas(stacked(fit, mi.Scale("weight", 1.05, at_bound="cut")))
    assert fit.violations().empty


def test_a_rounded_column_keeps_its_rounding_and_a_wrong_row_is_listed(rng):
    full = people(rng).drop(columns="pounds").round(1).drop(columns="obese")
    full.loc[399, "bmi"] = 12.0
    fit = fitted(blanked(full, weight=range(80), bmi=range(40, 120)))
    assert fit.decisions()["columns"]["bmi"].derived == "10000 * weight / height^2"
    table = stacked(fit).drop(399)
    assert (table.bmi - 1e4 * table.weight / table.height**2).abs().max() <= 0.05 + 1e-9
    assert table.bmi.equals(table.bmi.round(1))
    assert fit.violations().index.tolist() == [399]


def test_bands_and_regions_are_found_and_kept(rng):
    town, pay = rng.integers(20, size=400), rng.lognormal(3, 0.5, 400).round(1)
    labels = ["low", "middle", "high"]
    full = pd.DataFrame(
        {"town": [f"town {k}" for k in town], "region": [f"r{k % 3}" for k in town]}
    )
    full = full.assign(pay=pay, band=pd.cut(pay, [0, 15, 30, 999], right=False, labels=labels))
    data = blanked(
        full, town=range(80), region=range(40, 120), pay=range(200, 300), band=range(250, 320)
    )
    fit = fitted(data)
    assert "derived from cut(pay, [15, 30]) (found)" in fit.summary().notes["band"]
    table = stacked(fit)
    assert (table.town.str[5:].astype(int) % 3 == table.region.str[1].astype(int)).all()
    assert (pd.cut(table.pay, [0, 15, 30, np.inf], right=False, labels=labels) == table.band).all()
    assert_frame_equal(stacked(fitted(data, **fit.decisions())), table)


def test_found_formulas_read_as_their_author_wrote_them(rng):
    full = people(rng)[["height", "weight", "bmi"]]
    full = full.assign(bmi=np.floor(100 * full.bmi) / 100, short=full.height < 165)
    notes = mi.inspect(blanked(full, weight=range(9), height=range(9))).summary().notes
    assert "from 10000 * weight / height^2 (found)" in notes["bmi"]  # it was cut short
    assert "from height < 165 (found)" in notes["short"]


def test_a_multiple_of_a_column_with_ranges_follows_it(rng):
    data = brackets(rng, 300)[0].eval("income = income / 100")
    data = data.assign(low=data.low / 100, high=data.high / 100, yearly=(52 * data.income).round())
    table = stacked(fitted(data, columns={"income": mi.Column(between=("low", "high"))}))
    assert (table.yearly - 52 * table.income).abs().max() <= 0.5 + 1e-9


@pytest.mark.parametrize("by", [None, "region", "band"])
def test_complete_flags_in_any_codes_hold_their_inputs_also_in_groups(rng, by):
    town, pay = rng.integers(12, size=400), rng.lognormal(3, 0.5, 400).round(1)
    full = pd.DataFrame({"town": town, "region": 7 + town % 2, "pay": pay, "band": 2 - (pay < 20)})
    data = blanked(full, town=range(80), pay=range(40, 140))
    options = {"columns": {"town": mi.Column("nominal")}, **SHORT}
    fit = mi.fit_groups(data, by, **options) if by else mi.fit(data, **options)
    assert by or fit.violations().empty
    table = stacked(fit)
    assert (table.region == 7 + table.town % 2).all()
    assert (table.band == 2 - (table.pay < 20)).all()


def test_nothing_is_found_by_chance_in_small_tables():
    for seed in range(24):
        rng = np.random.default_rng(seed)
        n = rng.integers(8, 90)
        a, b = rng.lognormal(2, 0.5, (2, n))
        noisy = rng.lognormal(0, 0.1, (3, n))
        data = pd.DataFrame({"a": a, "b": b, "c": a * b * noisy[0], "d": 2 * a * noisy[1]}).round(
            seed % 3
        )
        data["flag"], data["kind"] = a * noisy[2] ** 2 > 7, rng.choice([*"pqrstu"], n)
        data.loc[:1, ["a", "b"]] = np.nan
        assert not mi.inspect(data).constraints.table.codebook.derived, seed


def test_an_empty_column_is_computed_and_a_derived_one_stands_for_its_inputs(rng):
    x, z = rng.normal(size=(2, 800))
    full = pd.DataFrame({"x": x, "z": z, "xz": np.nan, "y": x * z + rng.normal(size=800) / 2})
    data = blanked(full, x=range(200), y=range(200, 500))
    fit = fitted(data, columns={"xz": mi.Column(derived="x * z")}, analysis="y ~ xz")
    imputations = fit.impute(m=10, rng=2)
    np.testing.assert_allclose(imputations[0].xz, imputations[0].x * z)
    slope = imputations.pool(estimand := mi.Regression("y ~ xz"))
    assert abs(slope.estimate.iloc[1] - 1) < 3 * slope.std_error.iloc[1]
    assert {own.kind for own in imputations.caveats(estimand, slope)} <= {"influential row"}


def test_censored_regression_matches_scipy(rng):
    y = rng.normal(3, 2, 200)
    lower, upper = np.where(y < 2, -np.inf, y), np.where(y < 2, 2, y)
    mean, sd = stats.norm.fit(stats.CensoredData(y[y >= 2], left=upper[y < 2]))
    fit = CensoredFit.of(lower, upper, np.ones((200, 1)))
    np.testing.assert_allclose([fit.slopes[0], fit.sd], [mean, sd], atol=0.02)
    ends, shares = np.array([[-np.inf, 1, 20], [2, 4, np.inf]]), np.array([0.2, 0.5, 0.9])
    expected = stats.truncnorm(*(ends - fit.slopes) / fit.sd, fit.slopes, fit.sd).ppf(shares)
    np.testing.assert_allclose(fit.quantiles(*ends, np.ones((3, 1)), shares), expected)


@pytest.mark.parametrize("how", ["between", "rule", "constant rule", "conditional", "cells"])
def test_levels_under_a_detection_limit(rng, how):
    data, full = detection_limit(rng)
    below = data.level.isna()
    stated = {
        "between": (data.assign(flag=below), {"columns": UNDER_5}),
        "rule": (data.assign(limit=np.where(below, 5, np.nan)), {"rules": ["level <= limit"]}),
        "constant rule": (data.assign(limit=5), {"rules": ["level < limit"]}),
        "conditional": (data.assign(flag=below), {"rules": ["if flag then level < 5"]}),
        "cells": (
            data.assign(level=data.level.astype(object).mask(below, "<5")),
            {"columns": {"level": mi.Column(between="cells")}},
        ),
    }
    fit = fitted(stated[how][0], **stated[how][1], warmup=300, sweeps=300)
    table = stacked(fit, m=10)
    drawn = table.level[table.index.isin(data.index[below])]
    assert drawn.between(0, 5, inclusive="neither").all()
    assert drawn.mean() == pytest.approx(full.level[below].mean(), abs=0.25)
    slopes = [np.polyfit(own.x, np.log(own.level), 1)[0] for own in (table, full)]
    assert slopes[0] == pytest.approx(slopes[1], abs=0.06)
    assert fit.covariates == ["x"]
    assert fit.violations().empty


@pytest.mark.parametrize(
    "stated",
    [
        {"columns": {"income": mi.Column(between=("low", "high"))}},
        {"rules": ["low <= income <= high"]},
    ],
)
def test_incomes_stay_in_their_brackets_and_the_top_one_is_open(rng, stated):
    data, full = brackets(rng, 1500)
    fit = fitted(data, **stated)
    assert (fit.items, fit.covariates) == (["income"], ["x"])
    assert fit.incomplete.answered.all()
    for scenario in (mi.Scale("income", 1.1), mi.Tilt("income", 1, log=True), ()):
        table = stacked(fit, scenario, m=10)
        assert not ((table.income < table.low) | (table.income > table.high)).any()
        assert table.high.isna().sum() == 10 * data.high.isna().sum()
    top = table.income[table.low == 100_000]
    assert top.mean() == pytest.approx(full.income[full.income >= 100_000].mean(), rel=0.08)
    assert_frame_equal(stacked(fitted(data, **fit.decisions()), m=10), table)


def test_brackets_alone_give_an_interval_regression(rng):
    full = brackets(rng, 1000)[1]
    edges = np.array([0, 20_000, 35_000, 50_000, 75_000, 100_000, np.nan])
    place = edges[:-1].searchsorted(full.income, "right") - 1
    data = full.assign(income=np.nan, low=edges[place], high=edges[place + 1], label=place)
    table = stacked(fitted(data, columns={"income": mi.Column(between=("low", "high"))}), m=10)
    assert np.polyfit(table.x, np.log(table.income), 1)[0] == pytest.approx(0.4, abs=0.06)
    assert table.income.mean() == pytest.approx(full.income.mean(), rel=0.06)


def test_a_measurement_that_limits_another_stays_a_covariate(rng):
    age = rng.uniform(25, 80, 300).round()
    data = pd.DataFrame({"age": age, "worked": ((age - 18) * rng.random(300)).round(1)})
    data = blanked(data, worked=range(60))
    for stated in (
        {"rules": ["worked <= age"]},
        {"columns": {"worked": mi.Column(between=(None, "age"))}},
    ):
        assert mi.inspect(data, **stated).summary().role["age"] == "covariate"


def test_values_that_seem_to_go_on_below_zero_raise_a_doubt(rng):
    y = rng.normal(0.6, 1, 1000)
    data = pd.DataFrame({"x": rng.normal(size=1000), "level": np.where(y < 0.2, np.nan, y)})
    with pytest.raises(mi.DoubtError, match="below zero"):
        fitted(data, columns={"level": mi.Column(between=(None, 0.2))})
    fit = fitted(data, columns={"level": mi.Column(between=(None, 0.2), bounds=(None, None))})
    assert stacked(fit).level.mean() == pytest.approx(y.mean(), abs=0.06)


def test_hidden_answers_are_not_taken_for_censored_ones(rng):
    checked = mi.calibration(fitted(detection_limit(rng)[0], columns=UNDER_5), m=5, rng=1)
    assert (checked.cells.imputed > 5).mean() > 0.5


def test_ranges_in_a_file_are_read_as_the_error_suggests(rng, tmp_path):
    data = detection_limit(rng, 150)[0].round(2)
    data["level"] = data.level.astype(object).fillna("<5")
    data.loc[:2, "level"] = ["10-20", "30+", "NA"]
    data["double"] = (2.5 * data.x).mask(data.index < 9)
    data.to_csv(file := tmp_path / "levels.csv", index=False)
    with pytest.raises(mi.FileError, match="--between level=cells"):
        read_table(file)
    with pytest.raises(mi.DoubtError, match="between='cells'"):
        fitted(read_table(file, text=["level"]))
    options = ["--between=level=cells", "--derived=double=2.5 * x", "--sweeps=20", "--m=2"]
    assert not main(["run", str(file), *options, "--out", str(tmp_path / "out")])
    assert 'between = "cells"' in (tmp_path / "out" / "study.toml").read_text()
    assert "derived from 2.5 * x" in (tmp_path / "out" / "report.html").read_text()
    table = mi.load(tmp_path / "out" / "fit.mnar").impute(m=1)[0]
    assert 10 <= table.level[0] <= 20
    assert table.level[1] >= 30
    assert (table.level[data.level == "<5"] < 5).all()


def firms(rng, n=300):
    staff = rng.poisson(3, n) * (rng.random(n) < 0.8)
    wages = np.where(staff > 0, 200 + rng.gamma(staff + 0.1, 60), 0).round()
    form = np.where(staff > 4, rng.choice(["ltd", "plc"], n), rng.choice(["ltd", "sole"], n))
    listed = np.where(form == "plc", rng.choice(["yes", "no"], n), "no")
    full = pd.DataFrame({"staff": staff, "wages": wages, "form": form, "listed": listed})
    return full.mask(rng.random(full.shape) < 0.25)


def test_conditional_edits_hold_on_numbers_and_categories(rng, tmp_path):
    rules = [
        "if staff > 0 then wages >= 200",
        "if staff == 0 then wages == 0",
        "if form == 'sole' then staff <= 4",
        "not (listed == 'yes' and form in ['sole', 'ltd'])",
    ]
    fit = fitted(firms(rng), rules=rules, identities=False)
    for scenario in (
        (),
        mi.Scale("wages", 0.9),
        mi.Shift("staff", 0.5),
        mi.Tilt("listed", 1, level="yes"),
    ):
        table = stacked(fit, scenario)
        assert table.notna().all(axis=None)
        assert np.where(table.staff > 0, table.wages >= 200, table.wages == 0).all()
        assert (table.staff[table.form == "sole"] <= 4).all()
        assert (table.form[table.listed == "yes"] == "plc").all()
    assert fit.violations().empty
    fit.save(tmp_path / "fit.mnar")
    assert_frame_equal(stacked(mi.load(tmp_path / "fit.mnar")), stacked(fit))


def test_saved_fits_and_new_rows_keep_formulas_and_ranges(rng, tmp_path):
    data = blanked(people(rng), **dict.fromkeys(["weight", *FORMULAS], range(120)))
    data["top"] = np.where(data.index < 20, 60.0, np.nan)
    fit = fitted(data, columns={"weight": mi.Column(between=(None, "top"))})
    fit.save(tmp_path / "fit.mnar")
    assert_frame_equal(stacked(loaded := mi.load(tmp_path / "fit.mnar")), stacked(fit))
    assert_follows_formulas(new := loaded.impute(data=data[10:40], m=1)[0])
    assert (new.weight[:10] <= 60).all()


def test_rows_with_far_solutions_are_imputed_and_one_with_none_is_listed(rng):
    revenue, other = rng.lognormal(6, 0.5, 60).round(), rng.poisson(8, 60)
    costs = (0.9 * revenue).round()
    data = pd.DataFrame({"staff": (revenue / 60).round() + 1, "turnover": revenue, "other": other})
    data = data.assign(revenue=revenue + other, wages=(costs / 4).round(), costs=costs)
    data = data.assign(profit=data.revenue - costs).astype(float)
    data.loc[0] = 75, np.nan, np.nan, 1130, np.nan, 18915, 20045
    data.loc[1] = 3, 80000, np.nan, np.nan, 40000, np.nan, np.nan
    data.loc[2] = 9, 500, 5, 505, 400, np.nan, 300
    rules = [
        "turnover + other = revenue",
        "revenue - costs = profit",
        "wages <= costs",
        "other >= 0",
        "wages / staff <= 100",
    ]
    with pytest.warns(
        mi.DataWarning, match=r"row 2, no values.*'revenue - costs = profit', 'wages <="
    ):
        fit = fitted(data, rules=rules, columns={name: mi.Column(missing=[]) for name in data})
    assert fit.violations().loc[2, rules[1:3]].all()
    for scenario in ((), mi.Tilt("turnover", 0.5, log=True)):
        table = stacked(fit, scenario, m=2)
        assert table.notna().all(axis=None)
        np.testing.assert_allclose(table.turnover + table.other, table.revenue)
        np.testing.assert_allclose(table.eval("revenue - costs - profit").drop(0), 0, atol=1e-6)
        assert (table.wages <= table.costs).drop(2).all()


# The last has one solution, at a whole number whose limits are fractions.
@pytest.mark.parametrize("seed", [*range(6), [2024, 1411]], ids=str)
def test_random_rule_systems(seed):
    assert rule_systems.imputes_validly(np.random.default_rng(seed))
    assert rule_systems.is_named(np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"rules": ["if staff > 0 wages > 1"]}, "needs a `then`"),
        ({"rules": ["if form == 'Ltd' then staff > 0"]}, "Did you mean 'ltd'"),
        ({"rules": ["if wages == 'many' then staff > 0"]}, "numbers with text"),
        ({"rules": ["if form == listed then wages > 0"]}, "one category"),
        ({"columns": {"wages": mi.Column(derived="wages * 2")}}, "from itself"),
        ({"columns": {"wages": mi.Column(derived="staf * 2")}}, "Did you mean 'staff'"),
        ({"columns": {"wages": mi.Column(between=("floor", None))}}, "no column 'floor'"),
        ({"columns": {"wages": mi.Column(between=("form", None))}}, "must hold numbers"),
        ({"columns": {"form": mi.Column(between=(1, 2))}}, "must hold numbers"),
        ({"columns": {"form": mi.Column(between="cells")}}, "neither a number nor a range"),
    ],
)
def test_bad_declarations_are_explained(rng, stated, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        mi.inspect(firms(rng), **stated)


@pytest.mark.parametrize("between", [(5, 1), (None, None), "low", (1, 2, 3), (np.nan, 1)])
def test_a_range_needs_two_ends_in_order(between):
    with pytest.raises(mi.SettingError, match="between must be"):
        mi.Column(between=between)
