"""Tilts that reuse the MAR imputations, against algebra and against tilts with new draws."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import mnarimpute as mi
from mnarimpute.mixture import PosteriorPredictive
from mnarimpute.sensitivity.reusing import _nearest, _winners, tilted_by_reuse
from tests.scenarios.tables import quick_fit


@cache
def questionnaire():
    rng, n = np.random.default_rng(1), 800
    latent = rng.normal(size=(n, 1)) + rng.normal(size=(n, 4))
    data = pd.DataFrame(1.0 + np.digitize(latent, [-1.6, -0.5, 0.4, 1.5])).add_prefix("q")
    data = data.mask((rng.random((n, 1)) < 0.12) | (rng.random(data.shape) < 0.1))
    return quick_fit(data, columns=dict.fromkeys(data, mi.Column("ordinal")), warmup=40, sweeps=40)


def test_odds_are_multiplied_and_the_variance_between_imputations_is_kept():
    rng, m, gaps = np.random.default_rng(1), 40, 3000
    chances = expit(rng.normal(-1.5, 0.25, (m, 1)))  # most of that variance is of the parameters
    yes = 1.0 * (rng.random((m, gaps)) < chances)
    sources = _winners(np.log(3) * yes, _nearest(yes), 1)
    shares, exact = yes[sources, np.arange(gaps)].mean(axis=1), expit(logit(chances) + np.log(3))
    assert shares.mean() == pytest.approx(exact.mean(), abs=0.005)
    assert shares.std() == pytest.approx(exact.std(), rel=0.2)


def test_whole_rows_move_as_they_do_with_new_draws():
    fit, tilt = questionnaire(), mi.Tilt("q0", 0.4)
    under_mar, exact = (fit.impute(own, m=20, rng=1) for own in (mi.MAR(), tilt))
    reused = tilted_by_reuse(under_mar, fit.predictive, tilt)
    changes = [own.achieved().change for own in (exact, reused)]
    assert changes[0].min() > 0.1
    assert changes[1].tolist() == pytest.approx(changes[0].tolist(), abs=0.06)  # 3 MC errors


def test_what_the_imputations_cannot_settle_is_left_to_new_draws():
    fit = questionnaire()
    under_mar = fit.impute(m=20, rng=1)
    for other in (mi.Tilt("q0", 3.0), mi.Tilt("q0", 0.1, rows="unit"), mi.Shift("q0", 0.1)):
        assert tilted_by_reuse(under_mar, fit.predictive, other) is None
    half_blank = fit.impute(
        m=20, data=fit.data.mask(np.indices(fit.data.shape).sum(axis=0) % 2 == 0), rng=1
    )
    assert tilted_by_reuse(half_blank, fit.predictive, mi.Tilt("q0", 0.1)) is None


def test_a_sweep_of_many_categories_draws_no_new_candidates():
    fit = questionnaire()
    fit.impute(m=20, rng=1)
    with patch.object(PosteriorPredictive, "candidates", side_effect=AssertionError):
        swept = mi.sweep(fit, m=20, rng=1)
    assert (swept.table.xs("mean(q2)", level="term").estimate.iloc[1:-1].diff()[1:] > 0).all()
    assert swept.table.reached.drop("respondents only", level="scenario").all()
