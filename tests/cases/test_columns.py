"""Columns as offices keep them: routing, codes, refusals, counters, sums, dates and weights."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

import mnarimpute as mi

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")
SHORT = {"chains": 1, "warmup": 60, "sweeps": 60, "threads": 1, "progress": False, "rng": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitted(data, *items, **settings):
    return mi.fit(data, *items, **SHORT, **settings)


def completed(fit, name, m=10):
    """A column of the table for each imputation."""
    return pd.concat([table[name] for table in fit.impute(m=m, rng=2)], axis=1, keys=range(m))


def doubts(data, *items, **settings):
    with pytest.raises(mi.DoubtError) as refusal:
        fitted(data, *items, **settings)
    assert all(repr(doubt.column) in str(refusal.value) for doubt in refusal.value.doubts)
    return {doubt.column: doubt for doubt in refusal.value.doubts}


def as_advised(data, *items):
    """The fit under the first reading of each doubt."""
    found = mi.inspect(data, *items)
    return fitted(data, *items, columns=found.declared.supposing(found.doubts).columns)


def sales(rng, n=500):
    """Firms, their sales before nonresponse, and who did not answer."""
    staff = rng.lognormal(3, 0.5, n).round(1)
    true = pd.Series((150 * staff * rng.lognormal(0, 0.5, n)).round())
    return pd.DataFrame({"staff": staff, "sales": true.mask(rng.random(n) < 0.3)}), true


@pytest.mark.parametrize("gaps", [0, 0.03])
@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("activity", ["Employed", "Retired", "Unemployed"]),
        ("q7", [1, 2, 2]),
        ("erwerb", ["Ja", "Nein", "Nein"]),
        ("smoking_status", ["Current", "Former", "Never"]),
    ],
)
def test_those_who_were_routed_past_a_question_stay_blank(rng, name, levels, gaps):
    n = 800
    group = rng.choice(3, n, p=[0.24, 0.4, 0.36])
    true = pd.Series(rng.gamma(6, 2.5, n).round()).where(group == 0)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 90, n),
            name: pd.Series(np.array(levels)[group]).mask(rng.random(n) < gaps),
            "income": pd.Series(rng.lognormal(8, 0.5, n).round()).mask(rng.random(n) < 0.1),
            "hours": true.mask(rng.random(n) < 0.1),
        }
    )
    fit = fitted(data)
    hours = completed(fit, "hours")
    assert hours[(group > 0) & data[name].notna()].isna().all(axis=None)
    assert hours[data[name] == levels[0]].notna().all(axis=None)
    assert hours.sum().mean() == pytest.approx(true.sum(), rel=0.05)
    (told,) = (own.facts for own in fit.warnings if own.kind == "skip")
    assert (told["column"], name in str(told["condition"])) == ("hours", True)
    everyone = fitted(data, columns={"hours": mi.Column(applies="always")})
    assert completed(everyone, "hours", 1).notna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "levels"), [("status", ["Employed", "Retired", "Student"]), ("q7", [1, 0, 0])]
)
def test_the_filter_of_a_lone_item_is_not_taken_for_a_record_of_response(rng, name, levels):
    group = rng.integers(3, size=500)
    hours = pd.Series(rng.gamma(6, 2.5, 500).round()).where(group == 0)
    data = pd.DataFrame({name: np.array(levels)[group], "hours": hours, "x": rng.normal(size=500)})
    assert doubts(data)["hours"].readings[0].key == "applies"
    assert mi.inspect(data.rename(columns={name: "responded"})).doubts == []


@pytest.mark.parametrize("levels", [[1, 2], ["a", "b"]])
def test_a_blank_filter_is_imputed_whatever_the_row_has_answered(rng, levels):
    """Row 0 has an answer that the model holds impossible, and row 1 answers on both routes."""
    x = np.r_[3, 0, rng.normal(size=298)]
    data = pd.DataFrame(
        {"x": x, "route": pd.Series(np.array(levels)[1 * (x > 0)]).mask(np.arange(300) < 2)}
    )
    data["a"] = pd.Series(rng.normal(size=300)).where((x <= 0) | (data.index < 2))
    data["b"] = pd.Series(rng.normal(size=300)).where((x >= 0) & (data.index > 0))
    columns = {n: mi.Column(applies=f"route == {v!r}") for n, v in zip("ab", levels, strict=True)}
    for table in fitted(data, columns=columns, components=1).impute(m=3, rng=2):
        assert table["route"][0] == levels[0]
        assert table["route"][1] in levels
        assert_frame_equal(table[["a", "b"]], data[["a", "b"]])


@pytest.mark.parametrize(("codes", "kind"), [([3, 1, 5], "nominal"), ([1, 3, 5], "ordinal")])
def test_a_filter_whose_middle_value_is_asked_is_no_scale(rng, codes, kind):
    data, _ = sales(rng)
    group = pd.Series(rng.choice(codes, len(data)))
    data["q"] = group.mask(rng.random(len(data)) < 0.05)
    data["hours"] = pd.Series(rng.gamma(6, 2.5, len(data))).where(group == codes[0])
    fit = fitted(data)
    table = fit.impute(m=1)[0]
    assert fit.summary()["kind"]["q"] == kind
    assert table["hours"].notna().equals(table["q"] == codes[0])


@pytest.mark.parametrize("levels", [("Owner", "Tenant"), (1, 2), (1, 0)])
def test_a_block_that_all_who_were_asked_answered_is_not_imputed_for_the_rest(rng, levels):
    data, _ = sales(rng)
    asked = rng.random(len(data)) < 0.4
    data["q"] = np.where(asked, *levels)
    data[["a", "b"]] = np.where(asked[:, None], rng.lognormal(5, 1, (len(data), 2)), np.nan)
    assert set(doubts(data)) == {"a", "b"}
    assert (as_advised(data).impute(m=1)[0]["a"].notna() == asked).all()


def boys(rng, n=750):
    """Growth from birth to 21, with puberty recorded for half of those over 8."""
    age = np.sort(np.r_[rng.uniform(0, 2.5, n // 4), rng.uniform(2.5, 21, n - n // 4)]).round(3)
    height = 50 + 135 * (age / 21) ** 0.55 + rng.normal(0, 5, n)
    maturity = expit((age - 13.5 + rng.normal(0, 1, n)) / 1.2)
    seen = (age > 8) & (rng.random(n) < 0.55)
    return pd.DataFrame(
        {
            "age": age,
            "hgt": pd.Series(height.round(1)).mask(rng.random(n) < 0.03),
            "wgt": (18 * (height / 100) ** 2 * rng.lognormal(0, 0.12, n)).round(1),
            "gen": pd.Series(pd.cut(maturity, 5, labels=[f"G{k}" for k in range(1, 6)])).where(
                seen
            ),
            "phb": pd.Series(1 + (5 * maturity).round()).where(seen),
            "tv": pd.Series(
                (2 + 20 * maturity * rng.lognormal(0, 0.25, n)).round().clip(1, 25)
            ).where(seen & (rng.random(n) < 0.92)),
        }
    )


def test_what_is_measured_from_some_age_stays_blank_below_it(rng):
    data = boys(rng)
    tables = pd.concat(list(fitted(data).impute(m=5, rng=2)))
    puberty = tables[["gen", "phb", "tv"]]
    assert puberty[tables["age"] < 7.5].isna().all(axis=None)
    assert puberty[tables["age"] > 9].notna().all(axis=None)
    assert tables["tv"].max() <= 1.2 * data["tv"].max()
    assert (tables["gen"][tables["age"].between(8, 10)] == "G5").mean() < 0.05


ANSWERS = {
    "1 to 4": lambda rng, n: rng.choice([1, 2, 3, 4], n, p=[0.3, 0.45, 0.23, 0.02]),
    "1 to 5": lambda rng, n: rng.choice([1, 2, 3, 4, 5], n, p=[0.2, 0.35, 0.3, 0.13, 0.02]),
    "1 to 7": lambda rng, n: 1 + rng.choice(7, n, p=[0.1, 0.2, 0.3, 0.2, 0.12, 0.06, 0.02]),
    "0 to 10": lambda rng, n: rng.normal(6, 2.5, n).round().clip(0, 10),
    "0 to 30": lambda rng, n: rng.exponential(7, n).round().clip(0, 30),
    "ages": lambda rng, n: rng.integers(18, 91, n),
    "minutes": lambda rng, n: 5 * (rng.lognormal(4, 0.7, n) / 5).round(),
    "income": lambda rng, n: rng.lognormal(10, 0.55, n).round(),
}


@pytest.mark.parametrize("gaps", [0, 0.05])
@pytest.mark.parametrize(
    ("answers", "codes"),
    [
        *((scale, codes) for scale in ("1 to 4", "1 to 5", "1 to 7") for codes in ([9], [8, 9])),
        ("1 to 4", [6]),
        ("0 to 10", [-1]),
        ("0 to 10", [66]),
        ("0 to 30", [77, 88, 99]),
        ("ages", [98, 99]),
        ("minutes", [6666]),
        ("income", [9998, 9999]),
        ("income", [9999995, 9999998, 9999999]),
    ],
)
def test_missing_codes_stop_the_fit_and_real_answers_do_not(rng, answers, codes, gaps):
    n = 600
    clean = pd.Series(ANSWERS[answers](rng, n)).mask(rng.random(n) < gaps)
    data = pd.DataFrame({"x": rng.normal(size=n), "y": clean})
    assert mi.inspect(data).doubts == []
    data["y"] = clean.mask(rng.random(n) < 0.12, rng.choice(codes, n))
    assert doubts(data)["y"].readings[0][1:] == ("missing", codes)
    assert mi.inspect(data, columns={"y": mi.Column(real=codes)}).doubts == []


@pytest.mark.parametrize(("last", "stops"), [([43, 54], True), ([22, 75], True), ([12, 16], False)])
def test_codes_right_after_a_scale_are_told_from_a_top_code(last, stops):
    answers = np.repeat(np.arange(1.0, 10), [75, 131, 196, 142, 90, 46, 23, *last])
    assert bool(mi.inspect(pd.DataFrame({"y": [*answers, np.nan]})).doubts) == stops


def test_a_remote_code_is_doubted_however_many_rows_hold_it(rng):
    minutes = np.where(rng.random(600) < 0.4, 5000, ANSWERS["minutes"](rng, 600))
    assert doubts(pd.DataFrame({"y": [*minutes, np.nan]}))["y"].readings[0].value == [5000]


def test_an_eight_that_fits_the_slope_is_doubted_with_its_nine():
    answers = np.repeat(np.arange(1.0, 10), [6, 20, 70, 140, 190, 170, 120, 35, 45])
    assert doubts(pd.DataFrame({"y": [*answers, np.nan]}))["y"].readings[0].value == [8, 9]


def test_a_code_for_all_columns_spares_identifiers_and_is_counted(tmp_path):
    table = pd.DataFrame({"id": range(1, 21), "age": range(5, 45, 2), "sat": [1, 2, 3, 9] * 5})
    table.to_csv(file := tmp_path / "s.csv", index=False)
    assert mi.read_table(file, missing=["sat=9"]).isna().sum().tolist() == [0, 0, 5]
    read = mi.read_table(file, missing=[9])
    assert read.isna().sum().tolist() == [0, 1, 5]
    assert "1 in 'age', 5 in 'sat'" in read.attrs["notes"][-1]


@pytest.mark.parametrize("name", ["no", "k7"])
@pytest.mark.parametrize("form", ["sorted", "sorted, from 90001", "from 90001", "in place"])
def test_a_running_number_is_no_evidence(rng, name, form):
    data, true = sales(rng)
    blank = data["sales"].isna()
    if form != "in place":
        data = data.loc[(data["sales"] if "sorted" in form else blank).sort_values().index]
    data = data.reset_index(drop=True)
    data[name] = np.arange(1, len(data) + 1)
    if form != "sorted":
        data.loc[data["sales"].isna(), name] = 90_001 + np.arange(blank.sum())
    fit = as_advised(data)
    assert fit.covariates == ["staff"]
    assert completed(fit, "sales").mean(axis=None) == pytest.approx(true.mean(), rel=0.05)


@pytest.mark.parametrize("stored", ["text", "value labels"])
def test_a_refusal_is_never_drawn_as_an_answer(rng, tmp_path, stored):
    labels = {1: "Yes", 2: "No", 7: "Refused", 8: "Don't know"}
    codes = pd.Series(rng.choice(list(labels), 400, p=[0.4, 0.4, 0.1, 0.1]))
    data = pd.DataFrame({"x": rng.normal(size=400), "q": codes.mask(rng.random(400) < 0.2)})
    if stored == "text":
        data["q"] = data["q"].map(labels)
    else:
        pyreadstat.write_sav(data, tmp_path / "s.sav", variable_value_labels={"q": labels})
        data = mi.read_table(tmp_path / "s.sav")
    assert set(doubts(data)["q"].readings[0].value) == {"Refused", "Don't know"}
    assert set(completed(as_advised(data), "q").stack()) == {"Yes", "No"}
    kept = fitted(data, columns={"q": mi.Column(missing=["Refused"])})
    assert set(completed(kept, "q").stack()) == {"Yes", "No", "Don't know"}


@pytest.mark.parametrize("named", [None, ["industry"]])
@pytest.mark.parametrize("digits", [2, 4])
def test_a_list_of_codes_gets_only_codes_that_exist(rng, digits, named):
    codes = rng.choice(np.arange(10 ** (digits - 1), 10**digits), 15, replace=False)
    industry = pd.Series(rng.choice(codes, 600)).mask(rng.random(600) < 0.3)
    data = pd.DataFrame({"x": rng.normal(size=600), "industry": industry})
    assert set(completed(fitted(data, named), "industry").stack()) <= set(codes)


@pytest.mark.parametrize("items", [None, ["sales"]])
@pytest.mark.parametrize("form", ["sum", "product"])
def test_a_formula_that_took_blanks_for_zeros_is_no_evidence(rng, form, items):
    data, true = sales(rng)
    data["other"] = rng.lognormal(6, 0.5, len(data)).round()
    formulas = {"sum": data[["sales", "other"]].sum(axis=1), "product": 0.19 * data["sales"]}
    data["f"] = formulas[form].fillna(0).round()
    assert list(doubts(data, items)) == ["f"]
    mean = completed(as_advised(data, items), "sales").mean(axis=None)
    assert mean == pytest.approx(true.mean(), rel=0.05)


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_a_sum_of_blanks_is_not_taken_for_the_filter_of_its_largest_part(rng, gaps):
    data, true = sales(rng)
    other = pd.Series(rng.lognormal(4, 0.3, len(data)).round())
    data["other"] = other.mask(rng.random(len(data)) < gaps)
    data["f"] = data[["sales", "other"]].sum(axis=1)
    assert "sales" in doubts(data)["f"].readings[0].value
    assert mi.inspect(data).decisions()["columns"]["sales"].applies is None
    total = completed(as_advised(data), "sales").sum().mean()
    assert total == pytest.approx(true.sum(), rel=0.05)


def test_parts_may_be_asked_only_above_some_total(rng):
    data, _ = sales(rng)
    parts = pd.DataFrame(rng.lognormal(7, 0.5, (len(data), 2)).round(), columns=["a", "b"])
    data["f"] = parts.sum(axis=1)
    answered = (data["f"] >= 2000).to_numpy()[:, None] & (rng.random(parts.shape) < 0.9)
    read = mi.inspect(data.join(parts.where(answered)))
    assert read.doubts == []
    assert set(read.constraints.table.conditions) == {"a", "b"}


def hires(rng, n=600):
    """Those who were hired late earn less, and answer less."""
    days = rng.integers(0, 7000, n)
    true = pd.Series((4000 - 0.28 * days + rng.normal(0, 200, n)).round())
    pay = true.mask(rng.random(n) < expit((days - 4500) / 1500))
    return pd.DataFrame(
        {"hired": pd.Timestamp("2004") + pd.to_timedelta(days, "D"), "pay": pay}
    ), true


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y"])
def test_a_date_that_drives_the_answer_is_a_covariate(rng, form):
    data, true = hires(rng)
    data["hired"] = data["hired"].dt.strftime(form) if form else data["hired"]
    assert data["pay"].mean() > 1.05 * true.mean()
    assert completed(fitted(data), "pay").mean(axis=None) == pytest.approx(true.mean(), rel=0.01)


def test_a_date_that_gives_response_away_is_set_aside(rng):
    data, _ = hires(rng)
    data["closed"] = data["hired"].mask(data["pay"].isna(), pd.Timestamp("2024-06-30"))
    fit = fitted(data)
    assert fit.covariates == mi.screen(data, "pay").selected == ["hired"]
    assert [own.facts["column"] for own in fit.warnings if own.kind == "response record"] == [
        "closed"
    ]


def test_rows_of_weight_zero_are_as_if_absent(rng):
    x = rng.normal(size=460)
    y = pd.Series(50 + 5 * x + rng.normal(0, 5, 460)).round(1).mask(rng.random(460) < 0.3)
    data = pd.DataFrame({"x": x, "y": y, "w": rng.choice([10.0, 20.0], 460)})
    data.loc[400:, ["y", "w"]] = data.loc[400:, ["y", "w"]] * [4, 0]
    design = mi.Design(weights="w")
    whole, inside = (fitted(rows, design=design) for rows in (data, data[:400]))
    assert_frame_equal(whole.components(), inside.components())
    means = (fit.impute(m=40, rng=2).pool(mi.Mean("y")).iloc[0] for fit in (whole, inside))
    first, second = means
    assert first["estimate"] == pytest.approx(second["estimate"], abs=4 * second["mc_error"])
    assert first["std_error"] == pytest.approx(second["std_error"], rel=0.1)


def test_final_weights_are_refused(rng):
    data, _ = sales(rng)
    data["w"] = np.where(data["sales"].isna(), 0, 14.0)
    with pytest.raises(mi.DataError, match=r"weight of 0 in 'w'.*base weights"):
        fitted(data, design=mi.Design(weights="w"))
