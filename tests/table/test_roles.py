import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi

N = 300


@pytest.fixture
def rng():
    return np.random.default_rng(8)


@pytest.fixture
def survey(rng):
    """Two items with 60 unit nonrespondents, and 30 more gaps in `y`."""
    x = rng.normal(size=N)
    data = pd.DataFrame({"x": x, "y": x + rng.normal(size=N), "z": rng.lognormal(x)})
    data.loc[:59, ["y", "z"]] = data.loc[60:89, "y"] = np.nan
    return data


def test_default_roles(read, survey, rng):
    data = survey.assign(
        id=rng.permutation(N) + 500,
        row=range(N),
        day=rng.permutation(pd.date_range("2020", periods=N)),
        remark=[f"said {i} things" if i % 2 else None for i in range(N)],
        wave=1,
        region=rng.choice(list("NSEW"), N),
    )
    fit = read(data)
    assert (fit.items, fit.covariates) == (["y", "z"], ["x", "day", "region"])
    passed = ["id", "row", "day", "remark", "wave"]
    pd.testing.assert_frame_equal(fit.impute(m=1)[0][passed], data[passed])


def test_a_counter_that_the_item_follows_is_used(read, rng):
    y = (np.arange(100) + rng.normal(size=100)).tolist()
    assert read(pd.DataFrame({"t": range(110), "y": y + [np.nan] * 10})).covariates == ["t"]


FLAGS = {
    "responded": lambda unit, rng: np.where(unit, "no", "yes"),
    "r": lambda unit, rng: 1 - unit,
    "ok": lambda unit, rng: ~unit,
    "mode": lambda unit, rng: np.where(unit, "none", rng.choice(["web", "phone"], N)),
    "channel": lambda unit, rng: np.where(unit, None, rng.choice(["web", "phone"], N)),
    "outcome": lambda unit, rng: rng.integers(1, 3, N) + 2 * unit,
    "minutes": lambda unit, rng: rng.lognormal(3, size=N) * ~unit,
    "miskeyed": lambda unit, rng: unit | (np.arange(N) == N - 1),
}


@pytest.mark.parametrize("name", FLAGS)
def test_a_record_of_response_is_set_aside(read, survey, rng, name):
    data = survey.assign(**{name: FLAGS[name](survey.z.isna().to_numpy(), rng)})
    with pytest.warns(mi.DataWarning, match=f"'{name}' tells who responded"):
        fit = read(data, ["y", "z"])
    assert fit.covariates == ["x"]
    assert fit.impute(m=1)[0][["y", "z"]].notna().all(axis=None)


@pytest.mark.parametrize("name", ["y_known", "has", "y_status"])
def test_a_flag_for_one_item_is_set_aside(read, survey, name):
    with pytest.warns(mi.DataWarning, match="tells who responded"):
        fit = read(survey.assign(**{name: survey.y.notna().astype(int)}))
    assert fit.impute(m=1)[0].y.notna().all()


def test_a_flag_is_set_aside_when_the_only_item_has_other_gaps_too(read, survey):
    with pytest.warns(mi.DataWarning, match="'r' tells who responded"):
        read(survey[["x", "y"]].assign(r=survey.z.notna()))


@pytest.mark.parametrize("gaps", [4, 30])
def test_a_gappy_covariate_does_not_make_a_flag_look_like_a_filter(read, survey, gaps):
    with pytest.warns(mi.DataWarning, match="'r' tells who responded"):
        fit = read(survey.assign(r=survey.z.notna(), x=survey.x.iloc[:-gaps]))
    assert fit.impute(m=1)[0].notna().all(axis=None)


def test_a_grouping_that_routes_one_item_stays_a_covariate(read, survey):
    sex = np.where(survey.index % 2, "f", "m")
    with pytest.warns(mi.DataWarning, match="only where sex != 'm'"):
        assert "sex" in read(survey.assign(sex=sex, y=survey.y.where(sex == "f"))).covariates


def test_a_named_covariate_is_never_dropped(read, survey):
    data = survey.assign(r=survey.z.isna().astype(int), id=np.arange(N) * 7)
    with pytest.warns(mi.DataWarning, match="never answered"):
        assert read(data, covariates=["r", "id"]).covariates == ["r", "id"]


def test_strong_predictors_of_response_are_kept(read, rng):
    size = rng.integers(1, 11, N)
    data = pd.DataFrame({"size": size, "y": np.where(size < 9, size + rng.normal(size=N), np.nan)})
    assert read(data).covariates == ["size"]


def test_ordinary_tables_give_no_warning(read, rng):
    for n in [25, 60, 200, 1000] * 5:
        data = pd.DataFrame(
            {
                "age": rng.integers(18, 90, n),
                "smoker": rng.choice(["yes", "no"], n, p=[0.9, 0.1]),
                "region": rng.choice(list("abcdef"), n),
                "children": rng.poisson(1, n),
                "income": np.round(rng.lognormal(9, 1, n)) * (rng.random(n) < 0.9),
                "rating": rng.integers(1, 6, n),
            }
        )
        gaps = (rng.random((n, 3)) < 0.2) | (rng.random((n, 1)) < data[["age"]].to_numpy() / 300)
        data[["children", "income", "rating"]] = data.iloc[:, 3:].mask(gaps)
        fit = read(data, sweeps=1, warmup=0)
        assert fit.covariates == ["age", "smoker", "region"]
        assert not fit.constraints.rules


def test_an_unnamed_covariate_with_a_missing_code_is_set_aside(read, survey):
    data = survey.assign(pay=np.where(np.arange(N) % 9, np.arange(N) * 3.5, -99))
    with pytest.warns(mi.DataWarning, match="-99"):
        assert read(data, ["y", "z"]).covariates == ["x"]
    with pytest.raises(mi.DoubtError, match="-99"):  # it may be an item
        read(data)


def test_screening_keeps_the_covariates_that_matter(read, survey, rng):
    data = survey.join(pd.DataFrame(rng.normal(size=(N, 30))).add_prefix("noise"))
    fit = read(data, screen=True)
    assert "x" in fit.covariates
    assert len(fit.covariates) <= 3
    assert (fit.summary().notes == "screened out").sum() == 31 - len(fit.covariates)


def test_too_many_default_covariates_are_screened(read, survey, rng):
    data = survey.join(pd.DataFrame(rng.normal(size=(N, 250))).add_prefix("noise"))
    with pytest.warns(mi.DataWarning, match="screening kept"):
        assert "x" in read(data).covariates


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"items": ["Y"]}, "Did you mean 'y'"),
        ({"items": []}, "items is empty"),
        ({"items": "y", "covariates": "y"}, "as an item and as a covariate"),
        ({"columns": {"y": "count"}}, "columns must map"),
        ({"columns": {"y": mi.Column("count")}}, "cannot be a count"),
        ({"columns": {"y": mi.Column("binary")}}, "not binary"),
        ({"columns": {"y": mi.Column(applies="y > 0")}}, "depends on that column itself"),
        ({"columns": {"y": mi.Column(applies="x > 99")}}, "no observed value where"),
        ({"nonrespondents": -1}, "nonrespondents must be"),
        ({"nonrespondents": 3, "design": mi.Design(weights="x")}, "would have no weights"),
        ({"rules": 5}, "rules must be a list"),
    ],
)
def test_refusals(read, survey, settings, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        read(survey, **settings)
