"""Every estimand under every kind of design, against the stored output of R's survey package."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mnarimpute import inference
from mnarimpute.inference import Design, Mean, analyse
from mnarimpute.inference.tables import Frames

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = json.loads((REFERENCE / "survey_cases.json").read_text())
EXPECTED = json.loads((REFERENCE / "survey_expected.json").read_text())

# survey 4.1.1 centres a lone unit's total on zero, not on the grand mean as it documents.
# test_design.py checks those totals by algebra.
NAMES = [name for name in EXPECTED if not name.startswith("lonely adjust, total")]


def make_estimand(label):
    spec = dict(CASES["estimands"][label])
    return getattr(inference, spec.pop("kind"))(**spec)


@pytest.mark.parametrize("name", NAMES)
def test_estimates_match_r(survey, name):
    design, label = name.split(", ")
    expected = EXPECTED[name]
    got = analyse(Frames([survey]), make_estimand(label), Design(**CASES["designs"][design]))
    assert_allclose(got.values[0], expected["estimate"], rtol=1e-8)
    assert_allclose(np.sqrt(got.variances[0]), expected["std_error"], rtol=1e-6)
    assert_allclose(got.df_complete, expected["df"])
    if "covariance" in expected and design != "lonely average":  # R averages that matrix otherwise
        assert_allclose(got.covariance.ravel(), expected["covariance"], rtol=1e-6, atol=1e-20)


@pytest.mark.parametrize("design", CASES["designs"])
def test_a_list_gives_what_its_members_give_alone(survey, design):
    tables, design = Frames([survey]), Design(**CASES["designs"][design])
    labels = ["total by", "mean", "proportion by", "logistic by", "ratio", "quantile"]
    together = analyse(tables, [make_estimand(label) for label in labels], design)
    start = 0
    for label in labels:
        alone = analyse(tables, make_estimand(label), design)
        own = slice(start, start := start + len(alone.terms))
        assert together.terms[own] == alone.terms
        assert_allclose(together.covariance[own, own], alone.covariance, atol=1e-12)


def test_covariance_across_estimands_is_that_of_their_difference(survey):
    design = Design(**CASES["designs"]["two stages"])
    survey["female"] = survey.sex == "f"
    survey["gap"] = survey.y - survey.female
    expected = analyse(Frames([survey]), Mean("gap"), design).variances[0, 0]
    for estimands, contrast in [
        ([Mean("y"), Mean("female")], [1, -1]),
        ([inference.Proportion("sex"), Mean("y")], [-1, 0, 1]),
    ]:
        covariance = analyse(Frames([survey]), estimands, design).covariance
        assert_allclose(contrast @ covariance @ contrast, expected)
