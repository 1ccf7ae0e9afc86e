"""New rows for an existing fit, the stated limits, and the notebook view."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mnarimpute as mi

EFFECTS = {"N": -3.0, "S": 0.0, "W": 3.0}


def wave(seed, n):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "region": rng.choice(list(EFFECTS), n)})
    data["size"], data["code"] = rng.choice([10, 20, 50], n), rng.integers(100, 120, n)
    data["y"] = rng.normal(2 * data.x + data.region.map(EFFECTS) + 2 * (data.code % 2), 0.3)
    return data.assign(visits=rng.poisson(4, n), note=[f"unit {i}" for i in range(n)])


def fit(data, **settings):
    with warnings.catch_warnings(action="ignore", category=mi.ConvergenceWarning):
        return mi.fit(data, chains=1, warmup=100, sweeps=50, threads=1, rng=1, **settings)


@pytest.fixture(scope="module")
def first():
    data = wave(1, 600)
    data.loc[:99, "y"], data.loc[50:149, "visits"], data.loc[590:, "region"] = np.nan, -9, None
    return data


@pytest.fixture(scope="module")
def fitted(first):
    return fit(first, columns={"visits": mi.Column(missing=-9)})


@pytest.fixture
def late():
    return wave(2, 80).set_axis(range(1000, 1080))


def mean_of(imputations, name):
    return np.mean([table[name] for table in imputations], axis=0)


def test_the_fitted_table_as_new_rows_gives_the_same_imputations(fitted, first):
    again = fitted.impute(m=2, data=first, rng=3)[1]
    pd.testing.assert_frame_equal(again, fitted.impute(m=2, rng=3)[1])


def test_a_late_wave_is_imputed_from_the_fit(fitted, late):
    new = late.assign(y=np.nan, visits=-9, extra=1).drop(columns="note").iloc[:, ::-1]
    imputations = fitted.impute(data=new, rng=1)
    assert np.std(mean_of(imputations, "y") - late.y) < 0.6
    assert imputations[0].dtypes.equals(new.dtypes)
    assert imputations[0].index.equals(new.index)
    assert imputations[0].visits.min() >= 0
    shifted = fitted.impute(mi.Shift("y", 5), data=new, rng=1)
    np.testing.assert_allclose(mean_of(shifted, "y"), mean_of(imputations, "y") + 5)


def test_gaps_in_covariates_that_had_none(fitted, late):
    new = late.assign(x=late.x.iloc[40:], size=late["size"].iloc[:70], code=late.code.iloc[:75])
    imputations = fitted.impute(data=new, rng=1)
    assert np.std((mean_of(imputations, "x") - late.x)[:40]) < 0.4
    assert set(imputations[0]["size"]) == {10, 20, 50}
    assert imputations[0].code.isin(range(100, 120)).all()


def test_a_tilt_applies_to_new_rows_with_no_answers(fitted, late):
    new = late.assign(y=np.nan, x=np.nan)
    mar, tilted = (fitted.impute(s, m=5, data=new, rng=1) for s in ([], mi.Tilt("y", 0.2)))
    assert 0.4 < np.mean(mean_of(tilted, "y") - mean_of(mar, "y")) < 1.3  # γ var(2x) is 0.8


def test_a_level_never_seen_is_kept_and_taken_as_unknown(fitted, late):
    with pytest.warns(mi.DataWarning, match="80 new row.* 'region' .* 'E'"):
        unseen = fitted.impute(m=1, data=late.assign(y=np.nan, region="E"), rng=1)[0]
    assert (unseen.region == "E").all()
    assert unseen.y.notna().all()


@pytest.mark.parametrize("region", [np.nan, None, pd.Categorical([None] * 79 + ["N"])])
def test_labels_are_imputed_into_any_blank_column(fitted, late, region):
    table = fitted.impute(m=1, data=late.assign(region=region), rng=1)[0]
    assert np.mean(table.region.astype(object) == late.region) > 0.8


def test_one_row_no_gaps_and_polars(fitted, late):
    assert fitted.impute(m=1, data=late.iloc[:1].assign(y=None))[0].y.notna().all()
    pd.testing.assert_frame_equal(fitted.impute(m=1, data=late)[0], late)
    table = fitted.impute(m=1, data=pl.from_pandas(late).with_columns(y=None))[0]
    assert (table["y"].dtype, table["y"].null_count()) == (pl.Float64, 0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda late: late.drop(columns="x"), "no column 'x'"),
        (lambda late: late.astype({"x": str}), "'x' holds .* Convert it to match"),
        (lambda late: late.assign(region=1), "'region' holds 1"),
        (lambda late: late.assign(x=np.inf), "'x' holds values that are infinite"),
        (lambda late: late.iloc[:0], "0 rows"),
    ],
)
def test_new_rows_that_do_not_match_are_refused(fitted, late, spoil, message):
    with pytest.raises(mi.DataError, match=message):
        fitted.impute(data=spoil(late))


def test_a_new_missing_code_is_refused(fitted, late):
    with pytest.raises(mi.DataError, match="'y' holds -999"):
        fitted.impute(m=1, data=late.assign(y=late.y.mask(late.x > 0, -999)))


@pytest.mark.parametrize("shape", [(10_000_001, 2), (3, 50_001), (2_000_000, 501)])
def test_a_table_past_the_limits_is_refused_before_it_is_copied(shape):
    huge = np.broadcast_to(1.0, shape)
    tracemalloc.start()
    with pytest.raises(mi.DataError, match="the limits are"):
        mi.fit(huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_the_other_limits(fitted, first):
    rng = np.random.default_rng(1)
    with pytest.raises(mi.SettingError, match="m must be a whole number from 1 to 10,000"):
        fitted.impute(m=10**9)
    with pytest.raises(mi.DataError, match="the limits are"):
        mi.fit(first, nonrespondents=10**7)
    with pytest.raises(mi.DataError, match="can take 200 columns"):
        mi.fit(rng.normal(size=(300, 201)))
    data = pd.DataFrame(
        {"y": rng.normal(size=15_000), "firm": [f"f{i // 2}" for i in range(15_000)]}
    )
    with pytest.raises(mi.DataError, match="7,500 levels; the limit is 5,000"):
        mi.fit(data, "y", covariates="firm")


def test_the_notebook_view_escapes_text(late):
    name = "<script>alert(1)</script>"
    with pytest.warns(mi.DataWarning, match="stay blank"):
        page = fit(late.assign(y=late.y.iloc[9:], **{name: np.nan}))._repr_html_()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 2
    assert "<table" in page
