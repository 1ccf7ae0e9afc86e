"""A follow-up that finds a kind of unit which no respondent resembles."""

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi


@pytest.mark.parametrize(("far", "size"), [(2, 20), (12, 80)])
def test_a_few_far_rows_keep_their_place_and_share(far, size):
    rng = np.random.default_rng(1)
    late = rng.normal(8.0 * (np.arange(size) < far))
    y = np.concatenate([rng.normal(size=600), late, np.full(300, np.nan)])
    marks = np.repeat([False, True, False], [600, size, 300])
    fit = mi.fit(pd.DataFrame({"y": y, "late": marks}), ["y"], followup="late", rng=1)
    assert fit.summary().at["y", "transform"] == "none"
    means = fit.impute(m=200, rng=1).imputed("y")[1].mean(axis=1)
    assert abs(means.mean() - late.mean()) < 4 * means.std(ddof=1) / np.sqrt(len(means))
