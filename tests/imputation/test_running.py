"""How the sampler is run: seeds, threads, run length, truncation, interruption and the bounds."""

import _thread
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute import mcmc
from mnarimpute.jobs import run_jobs
from mnarimpute.mixture import convergence
from mnarimpute.mixture.bounds import TruncationBounds
from mnarimpute.mixture.chain import EXPLORING_SWEEPS, FIRST_TRUNCATION, SPARE, Chain
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import lay_out
from tests.studies import toy_clusters


def amounts(rows=400, seed=0, noise=0.4):
    rng = np.random.default_rng(seed)
    frame = rng.lognormal(3, 1, rows)
    data = pd.DataFrame({"frame": frame, "y": frame * rng.lognormal(0, noise, rows)})
    return data.assign(y=data["y"].mask(rng.random(rows) < 0.3))


def test_one_seed_gives_one_result_whatever_the_threads():
    first, second = (mi.fit(amounts(), threads=threads, rng=5) for threads in (1, 3))
    assert_frame_equal(first.impute(rng=1)[7], second.impute(rng=1)[7], check_exact=True)
    assert not first.impute(rng=1)[7].equals(first.impute(rng=2)[7])


def test_an_unseeded_fit_can_be_replayed():
    first = mi.fit(amounts())
    assert_frame_equal(first.components(), mi.fit(amounts(), rng=first.seed).components())


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_data_converges_without_a_warning(seed):
    fit = mi.fit(amounts(seed=seed), rng=seed)
    assert not fit.warnings
    assert fit.diagnostics()["r_hat"].max() <= 1.05
    assert fit.diagnostics()["ess"].min() >= 80


def test_a_run_that_is_set_too_short_is_exact_and_warns():
    with pytest.warns(mi.ConvergenceWarning, match=r"After 10 sweeps.*\(y\)"):
        fit = mi.fit(amounts(), sweeps=10, components=7, rng=1)
    assert (fit.model.run.schedule.sweeps, fit.model.run.schedule.components) == (10, 7)


@pytest.mark.parametrize(("gap", "doublings", "warns"), [(1.0, 5, True), (0.003, 0, False)])
def test_chains_that_differ_run_on_and_warn_if_it_matters(
    monkeypatch, recwarn, gap, doublings, warns
):
    keep_draws = convergence._keep_draws

    def stuck(*arguments):
        traces = keep_draws(*arguments)
        traces["mean(y)"] = gap * (traces["mean(y)"] + np.arange(4)[:, None, None])
        return traces

    monkeypatch.setattr(convergence, "_keep_draws", stuck)
    fit = mi.fit(amounts(100), rng=1)
    assert fit.model.run.schedule.sweeps == 100 * 2**doublings
    assert any(w.category is mi.ConvergenceWarning for w in recwarn) == warns


@pytest.mark.parametrize(("components", "sweeps"), [(8, 1600), (16, 1600), (64, 400)])
def test_many_components_use_up_the_budget_for_doubling_sooner(monkeypatch, components, sweeps):
    data = amounts(100)
    monkeypatch.setattr(convergence, "DEAR", 1500 * data.dropna().size)
    monkeypatch.setattr(mcmc, "R_HAT", 0)
    monkeypatch.setattr(mcmc, "IMPACT", -1)
    with pytest.warns(mi.ConvergenceWarning):
        fit = mi.fit(data, components=components, rng=1)
    assert fit.model.run.schedule.sweeps == sweeps


def test_the_truncation_grows_to_hold_many_clusters():
    rng = np.random.default_rng(1)
    centres = 10 * np.array(list(np.ndindex(5, 5)))
    data = pd.DataFrame(centres.repeat(40, axis=0) + rng.normal(size=(1000, 2)), columns=["a", "b"])
    fit = mi.fit(data, nonrespondents=100, prior=mi.Prior.fixed_covariance(0.02), rng=1)
    assert len(fit.components()) > FIRST_TRUNCATION
    assert fit.model.run.schedule.components >= len(fit.components()) + SPARE


def test_exploring_finds_tight_groups_that_sweeps_do_not():
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(25, 3))
    values = np.vstack([rng.normal(centres.repeat(20, axis=0), 0.01), rng.normal(size=(500, 3))])
    matrix, layout = arrange(Matrix.of(values))

    def groups_found(explore):
        chain = Chain(np.random.default_rng(2), matrix, layout, lay_out(mi.Prior(), matrix), None)
        list(chain.warm_up(50))
        list(chain.explore() if explore else chain.run(EXPLORING_SWEEPS, 0))
        list(chain.run(1, 1))
        distances = np.linalg.norm(chain.draws[0].centres()[:, None] - centres, axis=2)
        return np.sum(distances.min(axis=0) < 0.02)

    assert groups_found(explore=True) >= 15 > groups_found(explore=False)


def test_the_reference_draw_of_three_clear_clusters_has_three_components():
    surveys = (toy_clusters.survey(np.random.default_rng(seed), 1000)[1] for seed in range(5))
    assert np.median([len(mi.fit(survey, rng=1).components()) for survey in surveys]) == 3


def test_a_draw_just_past_a_bound_is_reflected_and_a_far_one_refused():
    bounds = TruncationBounds.of(Matrix.of(np.array([[-1.0], [1.0]])), margin=np.array([1.0]))
    draws = np.tile([0.5, 2.2, -2.1, 3.0], (3, 1))[..., None]
    extra, bounded = np.array([[0.0], [2], [0]]), np.array([[True], [True], [False]])
    reflected, inside = bounds.reflect(draws, np.full(draws.shape, 0.3), extra, bounded)
    assert reflected[0, :3, 0] == pytest.approx([0.5, 1.8, -1.9])
    assert inside.tolist() == [[True, True, True, False], [True] * 4, [True] * 4]
    assert np.array_equal(reflected[1:], draws[1:])


def test_components_are_ranked_from_the_chosen_origin():
    rng = np.random.default_rng(2)
    centres = np.repeat([[-20.0, -20], [0, 0], [10, 10]], [100, 500, 400], axis=0)
    fit = mi.fit(pd.DataFrame(rng.normal(centres), columns=["a", "b"]), nonrespondents=50, rng=1)
    for origin, order in (("minimum", [10, 0, -20]), ("mean", [-20, 10, 0])):
        table = fit.components(origin)
        assert table["norm"].is_monotonic_decreasing
        assert table.index[0] == 1
        assert table.query("weight > 0.05")["a"].round(-1).unique().tolist() == order


def test_no_draw_lies_far_beyond_the_observed_range():
    data = amounts(60, noise=1.5)
    draws = np.log(mi.fit(data, rng=1).impute(m=500, rng=2).imputed("y")[1])
    logs = np.log(data["y"].dropna())
    assert logs.max() < draws.max() < logs.max() + logs.std()
    assert len(np.unique(draws)) == draws.size  # redrawn, so nothing piles up at the limit


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_the_bounds_follow_a_giant_frame_value(noise):
    data = amounts(noise=noise)
    data.loc[0] = 30 * data["frame"].max(), np.nan
    draws = mi.fit(data, rng=1).impute(m=50, rng=2).imputed("y")[1][:, 0]
    assert abs(np.log(np.median(draws) / data.loc[0, "frame"])) < 2 * noise


def test_an_interrupt_stops_every_job():
    def endless():
        while True:
            time.sleep(0.01)
            yield 1

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        run_jobs([endless() for _ in range(4)], 2, lambda done: _thread.interrupt_main())
    assert threading.active_count() == before


def test_progress_shows_when_asked_and_not_in_a_pipe(capsys):
    mi.fit(amounts(), rng=1)
    assert capsys.readouterr().err == ""
    mi.fit(amounts(), progress=True, rng=1)
    assert "Sampling" in capsys.readouterr().err
