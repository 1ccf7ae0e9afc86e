"""Derived columns under the scenarios from evidence and in fits by group; and large amounts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mnarimpute as mi
from mnarimpute.constraints import linking
from tests.scenarios.tables import business, cells, quick_fit

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")
FEW = {"m": 6, "rng": 1}
FORMULAS = {
    "bmi": "weight / (height / 100) ** 2",
    "obese": "bmi >= 30",
    "band": "cut(bmi, [20, 25, 30])",
    "old": "age >= 50",
}


@cache
def people():
    """Weight rises by 1% with each year of age and by 20% at 50, and the old answer less."""
    rng, n = np.random.default_rng(1), 900
    data = pd.DataFrame({"age": rng.integers(20, 70, n), "height": rng.normal(170, 9, n).round()})
    data["old"] = np.where(data.age >= 50, "old", "young")
    logs = -6.1 + (data.age - 45) / 100 + 0.2 * (data.age >= 50)
    data["weight"] = (data.height**2 * rng.lognormal(logs, 0.1)).round(1)
    data["bmi"] = (data.weight / (data.height / 100) ** 2).round(1)
    data["obese"] = np.where(data.bmi >= 30, "yes", "no")
    data["band"] = 1.0 + np.digitize(data.bmi, [20, 25, 30])
    data.loc[rng.random(n) < data.age / 150, ["weight", "bmi", "obese", "band"]] = np.nan
    return quick_fit(data, columns={n: mi.Column(derived=text) for n, text in FORMULAS.items()})


def checked(scenario):
    imputations = people().impute(scenario, **FEW)
    table = pd.concat(imputations)
    assert_allclose(table.bmi, table.weight / (table.height / 100) ** 2, atol=0.0501)
    assert_array_equal(table.obese == "yes", table.bmi >= 30)
    assert_array_equal(table.band, 1 + np.digitize(table.bmi, [20, 25, 30]))
    assert_array_equal(table.old == "old", table.age >= 50)
    return imputations, table


def test_known_values_of_derived_columns_are_met_through_their_inputs():
    mar = checked(mi.MAR())[1]
    mean, share = mar.bmi.mean() + 0.5, (mar.obese == "yes").mean() + 0.04
    assert checked(mi.Known({mi.Mean("bmi"): mean}))[1].bmi.mean() == pytest.approx(mean, abs=0.02)
    table = checked(mi.Known({mi.Proportion("obese"): {"yes": share}}))[1]
    assert (table.obese == "yes").mean() == pytest.approx(share, abs=0.003)


def test_the_proxy_of_a_derived_number_gives_the_mean_of_its_formula():
    data = people().data
    x = np.column_stack([np.ones(len(data)), data.age, data.height, data.age >= 50])
    seen = data.bmi.notna().to_numpy()
    proxy, y = x @ np.linalg.lstsq(x[seen], data.bmi[seen])[0], data.bmi[seen]
    slope = y.var() / np.cov(y, proxy[seen])[0, 1]  # at φ = 1, that of the proxy on y, inverted
    means = cells(checked(mi.Proxy("bmi", 1))[0], "bmi").mean(axis=1)
    expected = y.mean() + slope * (proxy[~seen].mean() - proxy[seen].mean())
    assert means.mean() == pytest.approx(expected, abs=3 * means.std(ddof=1) / np.sqrt(len(means)))


def test_the_proxy_of_a_derived_flag_moves_its_inputs_and_that_of_bands_is_refused():
    imputations = checked(mi.Proxy("obese", 1))[0]
    assert cells(imputations, "weight").mean() > cells(imputations, "weight", mar=True).mean()
    with pytest.raises(mi.ScenarioError, match="'band' is derived in steps from 'weight'"):
        people().impute(mi.Proxy("band", 1), **FEW)
    assert not mi.sweep(people(), items="band", m=2, rng=1).unreached


@pytest.mark.parametrize("scenario", [mi.Like("old", "old"), mi.Like(among="age >= 50")])
def test_a_supposed_column_takes_its_formula_along(scenario):
    """Were only one of age and its flag supposed, the young would stay some 20% lighter."""
    data, table = people().data, checked(scenario)[1]
    young = data.index[data.bmi.isna() & (data.age < 50)]
    assert table.bmi[young].mean() == pytest.approx(data.bmi[data.age >= 50].mean(), rel=0.04)


@pytest.mark.parametrize("among", ["obese == 'yes'", "bmi > 30", "height > 180"])
def test_a_column_that_a_formula_ties_to_gaps_cannot_be_supposed(among):
    with pytest.raises(mi.ScenarioError, match="a formula ties it to a column with gaps"):
        people().impute(mi.Like(among=among), **FEW)


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        (["no", "yes"], "y >= 11"),
        ([2.0, 1.0], "y >= 11"),
        (["low", "middle", "high"], "cut(y, [9.5, 11])"),
    ],
)
def test_a_group_that_never_shows_a_label_takes_it_from_the_others(labels, text, tmp_path):
    rng, edges = np.random.default_rng(1), [9.5, 11][-len(labels) + 1 :]
    data = pd.DataFrame({"group": np.repeat(list("abc"), 60), "x": rng.normal(size=180)})
    data["y"] = (10.7 + data.x + rng.normal(0, 0.5, 180)).round(2)
    data["flag"] = np.array(labels)[np.digitize(data.y, edges)]
    unshown = (data.group != "c") & ((data.y >= 11) == (data.group == "a"))
    data.loc[unshown, "flag"] = np.nan
    data.loc[::4, ["y", "flag"]] = np.nan
    settings = {"chains": 1, "warmup": 20, "sweeps": 20, "threads": 1, "rng": 1}
    fits = mi.fit_groups(data, "group", columns={"flag": mi.Column(derived=text)}, **settings)
    fits.save(tmp_path / "fit.mnar")
    for own in (fits, mi.load(tmp_path / "fit.mnar")):
        for scenario in (mi.MAR(), mi.Tilt("flag", 1, level=labels[-1])):
            table = pd.concat(own.impute(scenario, **FEW))
            assert table.flag.tolist() == np.array(labels)[np.digitize(table.y, edges)].tolist()
            imputed = table.loc[data.index[data.y.isna()]]
            assert (imputed.groupby("group").flag.nunique() == len(labels)).all()


def test_a_group_looks_up_a_level_that_only_another_shows():
    rng, regions = np.random.default_rng(1), {"p": "N", "q": "N", "r": "S", "s": "E"}
    data = pd.DataFrame({"group": np.repeat(list("ab"), 60), "x": rng.normal(size=120)})
    data["town"] = np.append(rng.choice(list("pqrs"), 60), rng.choice(list("qrs"), 60))
    data["region"] = data.town.map(regions).mask((data.group == "b") & (data.town == "r"))
    data.loc[::4, ["town", "region"]] = np.nan
    settings = {"chains": 1, "warmup": 5, "sweeps": 5, "threads": 1, "rng": 1}
    fits = mi.fit_groups(data, "group", columns={"region": mi.Column(derived="town")}, **settings)
    table = pd.concat(fits.impute(**FEW))
    assert table.region.tolist() == table.town.map(regions).tolist()


@pytest.mark.parametrize(
    ("fit", "scenario"),
    [
        (business, mi.Scale("food", 1.2)),
        (business, mi.Shift("staff", 3, where="total > 150", at_bound="cut")),
        (business, [mi.Shift("share", 5), mi.Scale(["total", "wages"], 0.9)]),
        (people, mi.Scale("bmi", 1.1)),
    ],
)
def test_moving_the_linked_columns_alone_is_as_moving_the_whole_table(fit, scenario, monkeypatch):
    own = fit().impute(scenario, **FEW)
    monkeypatch.setattr(linking, "_closure", lambda *_: set(fit().incomplete.names))
    whole = fit().impute(scenario, **FEW)
    assert_allclose(own.cells, whole.cells, rtol=1e-12)
    assert_array_equal(own.reached, whole.reached)


def test_a_move_reads_no_column_that_nothing_ties_to_it():
    linked = linking.LinkedColumns.of(business().constraints, ["food"]).constraints
    assert set(linked.table.names) == {"food", "fuel", "goods", "services", "total"}
