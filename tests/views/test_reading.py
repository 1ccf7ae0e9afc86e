"""Every view takes a fit with skips, dates and rows of weight 0, and says how it was read."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute.views.explorer import serving

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")
SHORT = {"chains": 2, "warmup": 20, "sweeps": 20, "threads": 1, "progress": False, "rng": 1}
DESIGN = mi.Design(weights="finalwt")


@pytest.fixture(scope="module")
def staff():
    rng, n = np.random.default_rng(1), 300
    days = rng.integers(0, 7000, n)
    table = pd.DataFrame(
        {
            "hired": pd.Timestamp("2004") + pd.to_timedelta(days, "D"),
            "site": rng.choice(["N", "S"], n),
            "finalwt": rng.choice([0, 10.0, 30.0], n, p=[0.1, 0.45, 0.45]),
            "shifts": rng.choice(["yes", "no"], n),
            "pay": (4000 - 0.28 * days + rng.normal(0, 200, n)).round(),
            "nights": rng.gamma(4, 10, n).round(),
        }
    )
    table["nights"] = table["nights"].where(table["shifts"] == "yes")
    table.loc[(rng.random(n) < days / 14_000) | (days > 6900), ["pay", "nights"]] = np.nan
    table.loc[:4, "hired"] = pd.NaT
    return table


@pytest.fixture(scope="module")
def fit(staff):
    return mi.fit(staff, design=DESIGN, **SHORT)


def first_screen(fit, path):
    mi.write_report(fit, path, scenarios=[mi.Scale("pay", 1.1)], tipping=[], m=3)
    return path.read_text("utf-8").partition('id="findings"')[0].replace("&#39;", "'")


def test_the_report_opens_with_skips_and_an_unused_weight(staff, fit, tmp_path):
    unweighted = first_screen(mi.fit(staff, **SHORT), tmp_path / "r.html")
    assert "Estimates are unweighted. If 'finalwt'" in unweighted
    weighted = first_screen(fit, tmp_path / "r.html")
    assert "unweighted" not in weighted
    assert f"nights ({(staff['shifts'] == 'no').sum()} cells left blank)" in weighted


def test_the_explorer_opens(fit, page):
    with serving(fit, m=3) as address:
        page.goto(address)
        page.wait_for_selector("#pictures svg")
        assert np.isfinite(float(page.get_attribute("#value", "data-value")))


def test_a_date_comes_back_as_it_was_also_in_new_rows_and_from_a_saved_fit(staff, fit, tmp_path):
    assert "hired" in fit.covariates
    table = fit.impute(m=1, rng=2)[0]
    assert table["hired"].equals(staff["hired"])
    fit.save(tmp_path / "fit.mnar")
    assert_frame_equal(mi.load(tmp_path / "fit.mnar").impute(m=1, rng=2)[0], table)
    late = staff[:3].assign(hired=["2005-01-01", "2022-01-01", None], pay=np.nan, finalwt=10.0)
    pay = np.mean([own["pay"] for own in fit.impute(m=20, data=late, rng=2)], axis=0)
    assert pay[:2] == pytest.approx([3900, 2160], abs=300)


def test_a_flag_gives_a_date_as_a_date(staff, fit):
    flag = mi.flags(fit, m=2, rng=1).query("column == 'hired'").iloc[0]
    assert f"hired = {staff['hired'][flag['row']].date()};" in flag["message"]


def test_groups_screening_and_plans_take_a_date(staff, fit):
    groups = mi.fit_groups(staff, "site", design=DESIGN, **SHORT)
    assert all("hired" in own.covariates for own in groups.values())
    assert groups.impute(m=1, rng=1)[0]["pay"].notna().all()
    for screen in (mi.screen, partial(mi.screen, covariates=["hired", "site"])):
        assert "hired" in screen(staff, "pay").selected
    settings = {"sizes": [10], "tolerance": 50, "unit_cost": 1, "repeats": 4, "rng": 1}
    plan = mi.plan_followup(fit, [mi.Scale("pay", 1.1)], mi.Mean("pay"), **settings)
    assert np.isfinite(plan.table["error"]).all()
    calls = mi.call_list(fit, [mi.Scale("pay", 1.1)], mi.Mean("pay"), rng=1)
    assert staff["finalwt"].iloc[calls["position"].iloc[:20]].all()
