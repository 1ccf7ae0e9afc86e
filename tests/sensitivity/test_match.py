import numpy as np
import pytest

import mnarimpute as mi
from tests.scenarios.tables import clusters, mixed, normal

SETTINGS = {"m": 6, "rng": 1}


def matched(fit, estimand, value, **settings):
    scenario = mi.match(fit, estimand, value, **SETTINGS | settings)
    pooled = fit.impute(scenario, **SETTINGS).pool(estimand).iloc[0]
    assert pooled.estimate == pytest.approx(value, abs=0.1 * pooled.std_error)
    return scenario


@pytest.mark.parametrize("gain", [1.0, -0.5])
def test_weights_are_the_exponential_tilt_of_the_components(gain):
    fit = clusters(0)
    scenario = matched(fit, mi.Mean("a"), fit.data.a.mean() + gain, using="weights")
    table = fit.components().assign(star=list(scenario.weights.values())).query("weight > 0.05")
    slopes = np.diff(np.log(table.star / table.weight)) / np.diff(table.a)
    assert slopes == pytest.approx(slopes[0], rel=0.15)
    assert np.sign(slopes[0]) == np.sign(gain)


def test_weights_match_a_total_with_a_covariate():
    fit = clusters(1)
    total = 1200 * (fit.data.a.mean() + 0.5)
    assert isinstance(matched(fit, mi.Total("a"), total, using="weights"), mi.Reweight)


def test_by_default_the_value_is_known_and_may_be_of_a_yes_no_item():
    assert matched(mixed(), mi.Mean("rare"), 0.05) == mi.Known({mi.Mean("rare"): 0.05})


def test_a_tilt_serves_where_one_component_leaves_nothing_to_reweight():
    fit = normal()
    start = fit.impute(**SETTINGS).pool(mi.Mean("y")).estimate.item()
    scenario = matched(fit, mi.Mean("y"), start + 0.2, using="tilt")
    assert scenario.gamma == pytest.approx(0.2 / (400 / 1500 + 0.5 * 200 / 1500), rel=0.15)


def test_a_heavy_amount_is_tilted_on_its_logarithm():
    assert matched(mixed(), mi.Mean("income"), 1.1 * mixed().data.income.mean(), using="tilt").log


def test_a_value_out_of_reach_is_refused_with_the_nearest():
    with pytest.raises(mi.ScenarioError, match=r"nearest is 3\.\d+.*Scale or a Shift"):
        mi.match(mixed(), mi.Mean("rating"), 4.5, m=2, rng=1, using="tilt")
    with pytest.raises(mi.SettingError, match="Mean or a Total"):
        mi.match(mixed(), mi.Quantile("income", 0.5), 1, using="tilt")
