import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import mnarimpute as mi
from tests.scenarios.tables import mixed, quick_fit

SHORT = {"warmup": 2, "sweeps": 2}


def test_bounds_put_every_gap_at_each_end():
    data, asked = mixed().data, [mi.Mean("percent"), mi.Mean("spend"), mi.Mean("income > 2e4")]
    bounds = mi.worst_case(mixed(), [*asked, mi.Proportion("smokes")]).to_numpy()
    percent, rich, smokers = data.percent.sum(), (data.income > 2e4).sum(), data.smokes == "yes"
    assert bounds[0] == pytest.approx(np.array([percent, percent + 500 * 100]) / 1500)
    assert bounds[1] == pytest.approx([data.spend.sum() / 1500, np.inf])
    assert bounds[2] == pytest.approx(np.array([rich, rich + 500]) / 1500)
    assert bounds[4] == pytest.approx((smokers.sum() + np.array([0, 500])) / 1500)
    with pytest.raises(mi.SettingError, match="Mean and Proportion"):
        mi.worst_case(mixed(), mi.Total("spend"))


def test_bounds_use_the_weights_and_let_a_gap_join_the_domain():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.integers(2, size=80), "g": rng.choice(["a", "b"], 80)})
    data = data.mask(rng.random(data.shape) < 0.2).assign(w=rng.uniform(1, 9, 80))
    fit = quick_fit(data, ["y", "g"], design=mi.Design("w"), **SHORT)
    settled = data.dropna().query("g == 'a'")
    open_ = data.w[(data.g != "b") & data.isna().any(axis=1)].sum()
    expected = (settled.w @ settled.y + np.array([0, open_])) / (settled.w.sum() + open_)
    assert mi.worst_case(fit, mi.Mean("y", by="g")).iloc[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("slope", [0, 0.6])
def test_the_r_indicator_is_one_less_twice_the_sd_of_the_true_chances(slope):
    rng, n = np.random.default_rng(2), 4000
    data = pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("x")
    chances = ndtr(0.4 + slope * data.x0)
    data["y"] = np.where(rng.random(n) < chances, rng.normal(size=n), np.nan)
    found = mi.r_indicator(quick_fit(data, "y", **SHORT))
    assert found.r_indicator == pytest.approx(1 - 2 * chances.std(), abs=0.04)  # 3 standard errors
    assert found.greatest_bias == pytest.approx(chances.std() / chances.mean(), abs=0.03)


def test_a_negative_zero_is_in_the_domain_of_zero():
    data = pd.DataFrame({"g": pd.array([0.0, -0.0, -0.0, -0.0, 1.0] * 10, "double[pyarrow]")})
    data["y"] = [1.0, np.nan, 1.0, 0.0, 0.0] * 10
    fit = quick_fit(data, **SHORT)
    assert mi.worst_case(fit, mi.Mean("y", by="g")).iloc[0].tolist() == [0.5, 0.75]
