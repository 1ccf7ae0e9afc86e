"""Views of an item that the model knows only through its inputs."""

import numpy as np
import pytest

import mnarimpute as mi
from tests.cases.test_known import FORMULAS, blanked, fitted, people

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")


def test_a_report_can_open_with_a_derived_item(tmp_path):
    gaps = dict.fromkeys(["weight", *FORMULAS], range(120))
    fit = fitted(blanked(people(np.random.default_rng(1)), **gaps))
    mi.write_report(fit, file := tmp_path / "report.html", estimand=mi.Mean("bmi"), m=2)
    assert "derived from 10000 * weight / height^2" in file.read_text()
    with pytest.raises(mi.DataError, match="'bmi' is derived"):
        mi.plots.components(fit, ["bmi", "age"])
