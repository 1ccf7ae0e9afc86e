"""Fits that were saved earlier still open. The write.py beside each format's files made them."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute.study import read_study
from mnarimpute.table.containers import unwrap
from mnarimpute.table.intake import take_in
from tests.reference.surveys import SURVEYS

FOLDER = Path(__file__).parents[1] / "reference" / "format1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture(scope="module", params=SURVEYS)
def name(request):
    return request.param


@pytest.fixture(scope="module", params=["format1", "format2", "saved again"])
def fit(request, name, tmp_path_factory):
    if request.param != "saved again":
        return mi.load(FOLDER.with_name(request.param) / f"{name}.mnar")
    mi.load(FOLDER / f"{name}.mnar").save(path := tmp_path_factory.mktemp("again") / "fit.mnar")
    return mi.load(path)


def test_it_has_its_table_and_settings(fit, name):
    data, settings, _, _ = SURVEYS[name]()
    table = take_in(unwrap(data)[0], settings.get("columns", {}), settings.get("nonrespondents", 0))
    assert_frame_equal(fit.data, table)
    held = {**fit.arguments, "design": fit.design, "prior": fit.prior}
    assert {key: held[key] for key in settings} == settings
    assert (fit.seed, held["chains"], held["sweeps"]) == (1, 2, 10)
    for row, (*facts, notes) in zip(
        fit.summary().to_numpy().tolist(), EXPECTED[name]["summary"], strict=True
    ):
        assert row[:-1] == facts
        assert row[-1].startswith(notes)
    assert fit.warnings == EXPECTED[name]["warnings"]


def test_it_has_its_components_and_draws(fit, name):
    expected = EXPECTED[name]
    np.testing.assert_allclose(fit.components()["weight"], expected["weights"])
    np.testing.assert_allclose(fit.components()["norm"], expected["norms"])
    np.testing.assert_allclose(fit.model.parameter_traces()["alpha"].ravel(), expected["alpha"])
    assert fit.diagnostics()["r_hat"].to_dict() == pytest.approx(expected["r_hat"], nan_ok=True)


@pytest.mark.filterwarnings("ignore::mnarimpute.DataWarning")
def test_its_estimates_stay_within_half_a_standard_error(fit, name):
    _, _, amount, estimands = SURVEYS[name]()
    scenarios = {"MAR": mi.MAR(), "more": mi.Scale(amount, 1.2)}
    limited = name in ("firms", "clinic")  # by a rule on wages, and by the top of a scale
    with pytest.warns(mi.ScenarioWarning, match="hold back") if limited else nullcontext():
        pooled = mi.compare(fit, scenarios, estimands, m=100, baseline=False, rng=2)
    misses = np.abs(pooled["estimate"] - EXPECTED[name]["estimate"])
    assert (misses <= 0.5 * np.array(EXPECTED[name]["std_error"])).all()


@pytest.mark.filterwarnings("ignore:The imputation model has no product")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_its_study_file_states_the_same_call(path):
    _, _, amount, estimands = SURVEYS[path.stem]()
    scenarios = {"MAR": mi.MAR(), "more": mi.Scale(amount, 1.2)}
    fit, study = mi.load(path.with_suffix(".mnar")), read_study(path)
    held = {**fit.arguments, "design": fit.design, "prior": fit.prior, "rng": fit.seed}
    stated = study.fit_arguments()
    assert {"rng", "chains", "sweeps"} <= set(stated)
    assert stated == {key: held[key] for key in stated}
    assert study.scenarios_for(fit) == scenarios
    imputations = fit.impute(m=2, rng=1)
    assert_frame_equal(imputations.pool(study.estimands_for(fit)), imputations.pool(estimands))
