"""Replicates, calibration, subpopulations and contrasts, against R's survey and mitools."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mnarimpute as mi
from mnarimpute.inference import analyse

REFERENCE = Path(__file__).parents[1] / "reference"
EXPECTED = json.loads((REFERENCE / "tables_expected.json").read_text())
DATA = pd.read_csv(REFERENCE / "tables_data.csv")

STAGES = {"strata": "stratum", "clusters": "cluster"}
MARGINS = {"g": {"a": 1200, "b": 1300}, "h": {"e": 800, "n": 900, "w": 800}, "x": 7400}
CELLS = {"a": {"e": 400, "n": 420, "w": 380}, "b": {"e": 400, "n": 480, "w": 420}}
KINDS = {
    kind: {"replicates": f"{kind}_*", "replication": kind} | ({"rho": 0.3} if kind == "fay" else {})
    for kind in ("jk1", "jkn", "brr", "fay", "sdr", "bootstrap")
}
DESIGNS = KINDS | {
    "stages": STAGES,
    "overridden": KINDS["sdr"] | {"scale": 0.3, "rscales": np.arange(1, 17) / 8, "centre": "mean"},
    "made jkn": STAGES | {"population": "psus", "replication": "jkn"},
    "linear": STAGES | {"population": "psus", "totals": MARGINS},
    "raking": STAGES | {"totals": MARGINS, "calibration": "raking"},
    "logit": STAGES | {"totals": MARGINS, "calibration": "logit", "bounds": (0.5, 1.6)},
    "truncated": STAGES | {"totals": MARGINS, "bounds": (0.82, 1.4)},
    "poststratified": STAGES | {"totals": {"g:h": CELLS}},
    "fay linear": KINDS["fay"] | {"totals": MARGINS},
    "jkn raking": KINDS["jkn"] | {"totals": MARGINS, "calibration": "raking"},
    "sdr logit": KINDS["sdr"] | {"totals": MARGINS, "calibration": "logit", "bounds": (0.2, 3)},
}
ESTIMANDS = {
    "mean": mi.Mean("y"),
    "total by": mi.Total("y", by="g"),
    "ratio": mi.Ratio("y", "x"),
    "proportion": mi.Proportion("event"),
    "share by band where": mi.Mean("y >= 16", by="cut(x, [2.8])", where="h != 'e'"),
    "quantile": mi.Quantile("y", 0.5),
    "linear": mi.Regression("y ~ x + g"),
    "logistic where": mi.Regression("event ~ x + g", "logistic", where="y > 11"),
    "difference": mi.Contrast(mi.Mean("y", by="g"), "mean(y)[g=a] - mean(y)[g=b]"),
    "log ratio": mi.Contrast(mi.Mean("y", by="g"), "log(mean(y)[g=a] / mean(y)[g=b])"),
    "correlation": mi.Correlation("x", "y"),
    "margins": mi.Margins("event ~ x * g", "logistic", at="g"),
}
VERSIONS = [DATA.assign(**{name: DATA[f"{name}{t}"] for name in "yxh"}) for t in (1, 2, 3)]


def case(name):
    design, estimand = name.split(", ")
    return mi.Design(weights="w", **DESIGNS[design]), ESTIMANDS[estimand]


@pytest.mark.parametrize("name", EXPECTED["single"])
def test_one_table_matches_survey(name):
    (design, estimand), expected = case(name), EXPECTED["single"][name]
    got = mi.estimate(DATA, estimand, design=design)
    assert_allclose(got["estimate"], expected["estimate"], rtol=1e-8)
    assert_allclose(got["std_error"], expected["std_error"], rtol=1e-6)
    if name.endswith("mean"):
        assert got["df"].tolist() == expected["df"]


@pytest.fixture(scope="module")
def imputations():
    return mi.Imputations.from_tables(VERSIONS, design=case("fay, mean")[0])


@pytest.mark.parametrize("name", EXPECTED["pooled"])
def test_pooling_matches_mitools(name, imputations):
    """x and h differ between the tables, so each is calibrated again."""
    (design, estimand), expected = case(name), EXPECTED["pooled"][name]
    estimates = analyse(imputations, estimand, design)
    got = mi.pool(estimates.values, estimates.variances)  # mitools' df are for a large sample
    assert_allclose(got["estimate"], expected["estimate"], rtol=1e-8)
    assert_allclose(got["std_error"], expected["std_error"], rtol=1e-6)
    assert_allclose(got["df"], expected["df"], rtol=1e-5)


def test_design_effects_match_survey():
    def table(design, estimand):
        same = mi.Imputations.from_tables(
            [DATA[[*DATA][:10]].join(DATA.filter(like="fay_"))] * 2,
            design=case(f"{design}, mean")[0],
        )
        return mi.tabulate(same, estimand)

    with pytest.warns(mi.DataWarning, match="look like replicate weights"):
        means = table("stages", mi.Mean("y", by="g"))
    assert_allclose(means["deff"], EXPECTED["deff"]["mean"], rtol=1e-8)
    assert_allclose(means["cv"], EXPECTED["deff"]["cv"], rtol=1e-8)
    assert_allclose(table("fay", mi.Total("y"))["deff"], EXPECTED["deff"]["total"], rtol=1e-8)
