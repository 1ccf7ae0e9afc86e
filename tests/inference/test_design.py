import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mnarimpute import MnarImputeError
from mnarimpute.inference import Design, Mean, Total, analyse, estimate
from mnarimpute.inference.tables import Frames


@pytest.fixture
def three_strata():
    """Strata of 10, 10 and 1 units."""
    return pd.DataFrame(
        {
            "h": ["a"] * 10 + ["b"] * 10 + ["c"],
            "N": [100] * 10 + [50] * 10 + [1],
            "w": [10.0] * 10 + [5.0] * 10 + [1.0],
            "y": [*range(10), *range(0, 30, 3), 1000.0],
        }
    )


def variance_of_total(data, **design):
    return estimate(data, Total("y"), design=Design(strata="h", **design)).std_error.item() ** 2


def test_a_take_all_stratum_has_no_variance(three_strata):
    s2 = three_strata.groupby("h").y.var()
    expected = 100**2 * 0.9 * s2.a / 10 + 50**2 * 0.8 * s2.b / 10
    assert_allclose(variance_of_total(three_strata, population="N"), expected)
    by = estimate(three_strata, Mean("y", by="h"), design=Design(strata="h", population="N"))
    assert by.loc["mean(y)[h=c]", ["lower", "upper"]].tolist() == [1000, 1000]


def test_another_lone_unit_is_an_error_that_lists_the_options(three_strata):
    with pytest.raises(MnarImputeError, match=r"h = c.*population=.*adjust.*average.*remove"):
        Design(weights="w", strata="h").check(three_strata)


def test_the_options_for_a_lone_unit(three_strata):
    totals = three_strata.w * three_strata.y
    others = 10 * totals.groupby(three_strata.h).var().sum()
    expected = {
        "remove": others,
        "average": others * 3 / 2,
        "adjust": others + (1000 - totals.mean()) ** 2,
    }
    for lonely, variance in expected.items():
        assert_allclose(variance_of_total(three_strata, weights="w", lonely=lonely), variance)


def test_a_design_survives_json():
    for design in [Design(), Design("w", "h", ["a", "b"], ["A", "B"], lonely="adjust")]:
        copy = Design(**json.loads(json.dumps(dataclasses.asdict(design))))
        assert {copy} == {design}


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("w", np.nan, "'w' is blank in 1 of 21"),
        ("w", -1, "'w' is negative in 1 row"),
        ("w", np.inf, "'w' is infinite"),
        ("w", "1,5", "'w' must be numeric.*'1,5'"),
        ("h", None, "'h' is blank"),
        ("N", 99, "'N' varies within h = a"),
    ],
)
def test_a_bad_cell_is_named(three_strata, column, value, message):
    three_strata[column] = [value, *three_strata[column][1:]]
    with pytest.raises(MnarImputeError, match=message):
        Design(weights="w", strata="h", population="N").check(three_strata)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strata": "h", "population": "w"}, "below the sample size in h = b: 5 against 10"),
        ({"weights": "W"}, "no column 'W' for the design's weights. Did you mean 'w'"),
        ({"weights": "zero"}, "Every weight"),
        ({"weights": np.ones(21)}, "name of a column"),
        ({"clusters": ["h", "y"], "population": "N"}, "for each stage"),
        ({"strata": "y", "clusters": "y", "lonely": "remove"}, "no variance can be estimated"),
        ({"lonely": "drop"}, "lonely must be one of"),
    ],
)
def test_a_bad_design_is_explained(three_strata, settings, message):
    with pytest.raises(MnarImputeError, match=message):
        Design(**settings).check(three_strata.assign(zero=0))


def test_design_columns_cannot_be_imputed(three_strata):
    tables = Frames([three_strata, three_strata.assign(w=2.0)])
    with pytest.raises(MnarImputeError, match="'w' was imputed"):
        analyse(tables, Mean("y"), Design(strata="w"))
