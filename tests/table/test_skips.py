import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi

N = 300


@pytest.fixture
def firms():
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"sells_abroad": rng.choice(["yes", "no"], N), "x": rng.normal(size=N)})
    data["value"] = np.exp(data.x + rng.normal(size=N)).where(data.sells_abroad == "yes")
    data["staff"] = rng.lognormal(3, size=N)
    return data.assign(
        **{name: data[name].mask(rng.random(N) < 0.2) for name in ("value", "staff")}
    )


def test_a_filter_is_found_from_the_gaps(read, firms):
    with pytest.warns(mi.DataWarning, match="only where sells_abroad != 'no'"):
        table = read(firms).impute(m=1)[0]
    assert table.value.notna().equals(firms.sells_abroad == "yes")


def test_a_found_filter_can_be_overruled(read, firms):
    fit = read(firms, columns={"value": mi.Column(applies="always")})
    assert fit.impute(m=1)[0].value.notna().all()


def test_the_filter_that_explains_most_is_chosen(read, firms):
    inpatients = firms.x.abs() * (firms.sells_abroad == "yes")
    beds = (1 + firms.x**2) * ((inpatients > 0) | (firms.x > 0.5))
    data = firms.drop(columns="sells_abroad").assign(beds=beds, inpatients=inpatients)
    with pytest.warns(mi.DataWarning, match="only where inpatients != 0"):
        read(data)


def test_an_imputed_filter_decides_what_applies(read, firms):
    data = firms.assign(sells_abroad=firms.sells_abroad.mask(np.arange(N) < 80))
    data["part"] = (data.value / 2).where(data.value > 1).mask(np.arange(N) % 5 == 0) + data.x**2
    columns = {
        "part": mi.Column(applies="value > 1"),
        "value": mi.Column(applies="sells_abroad == 'yes'"),
    }
    for table in read(data, columns=columns).impute(m=3):
        assert table.sells_abroad.notna().all()
        assert table.value.notna().equals(table.sells_abroad == "yes")
        assert table.part.notna().equals(table.value > 1)


def test_values_where_a_question_does_not_apply_stay_out_of_the_fit(read, firms):
    data = firms.assign(value=firms.value.mask(firms.sells_abroad == "no", 0))
    table = read(data, columns={"value": mi.Column(applies="sells_abroad = 'yes'")}).impute(m=1)[0]
    assert (table.value > 0).equals(firms.sells_abroad == "yes")


def test_a_part_that_does_not_apply_adds_nothing_to_its_total(read, firms):
    data = firms.assign(total=firms.staff.fillna(20) + firms.value.fillna(0))
    data.loc[data.value.isna() & (data.sells_abroad == "yes"), "total"] = np.nan
    columns = {"value": mi.Column(applies="sells_abroad == 'yes'")}
    table = read(data, columns=columns, rules="total = staff + value").impute(m=1)[0]
    np.testing.assert_allclose(table.total, table.staff + table.value.fillna(0))


def test_a_question_asked_only_of_adults_stays_blank_for_children(read):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(800, 2)), columns=["pay", "height"])
    data["age"] = rng.integers(0, 60, 800)
    data.loc[data.age < 18, "pay"] = data.loc[:20, "height"] = np.nan
    with pytest.warns(mi.DataWarning, match="only where age >= 18"):
        table = read(data).impute(m=1)[0]
    assert table.pay.notna().equals(data.age >= 18)
