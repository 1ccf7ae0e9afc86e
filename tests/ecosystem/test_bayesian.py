import json

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.mcmc import diagnose
from tests.reference import pymc_mixture

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.ConvergenceWarning")
ROWS, M = 60, 4


def normal_mean(table):
    """With a flat prior the posterior is N(ȳ, 1/n)."""
    import pymc as pm

    with pm.Model(coords={"item": ["y"]}) as model:
        mean = pm.Flat("mean", dims="item")
        pm.Normal("y", mean, 1, observed=table[["y"]].to_numpy())
    return model


@pytest.fixture(scope="module")
def fit():
    y = np.random.default_rng(1).normal(size=ROWS)
    return mi.fit(pd.DataFrame({"y": y[:30]}), nonrespondents=30, sweeps=50, rng=1)


@pytest.fixture(scope="module")
def model():
    return mi.Bayesian(normal_mean, draws=400, tune=150, chains=2, rng=1)


@pytest.mark.filterwarnings("error::mnarimpute.ConvergenceWarning")
def test_draws_are_mixed_and_judged_within_each_imputation(fit, model):
    import arviz
    from scipy import stats

    imputations = fit.impute(mi.Shift("y", stats.norm(0, 2)), m=M, rng=2)
    means, mixed = np.array([t.y.mean() for t in imputations]), model.sample(imputations)
    row = mixed.summary().loc["mean[y]"]
    assert row.estimate == pytest.approx(means.mean(), abs=0.02)
    assert row.std_error == pytest.approx(np.sqrt(1 / ROWS + means.var()), rel=0.05)
    assert mixed.diagnostics.index.tolist() == [(t, "mean[y]") for t in range(M)]

    result = mixed.to_arviz()
    assert row.r_hat < 1.05 < float(arviz.summary(result).loc["mean[y]", "r_hat"])
    by_imputation = result.posterior["mean"].mean(["draw", "item"]).groupby("imputation").mean()
    assert np.allclose(by_imputation, means, atol=0.04)


def test_compare_takes_a_model(fit, model):
    table = mi.compare(fit, [mi.Shift("y", 1)], model, m=2, rng=2)
    exact = mi.compare(fit, [mi.Shift("y", 1)], lambda t: (t.y.mean(), 1 / len(t)), m=2, rng=2)
    assert np.allclose(
        table[["estimate", "std_error"]], exact[["estimate", "std_error"]], atol=0.04
    )


def test_short_chains_are_reported(fit):
    short = mi.Bayesian(normal_mean, draws=10, tune=10, chains=2, rng=1)
    with pytest.warns(mi.ConvergenceWarning, match="within an imputation"):
        short.sample(fit.impute(m=1, rng=2))


def test_mistakes_are_named(fit):
    imputations = fit.impute(m=2, rng=2)
    with pytest.raises(mi.SettingError, match="must return its"):
        imputations.pool(mi.Bayesian(lambda table: None))
    with pytest.raises(mi.SettingError, match="one of 'mean'"):
        imputations.pool(mi.Bayesian(normal_mean, "mu"))


def test_arviz_summarises_and_plots_a_fit(fit):
    import arviz
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    result = fit.to_arviz()
    summary, ours = arviz.summary(result, round_to="none"), fit.diagnostics()
    assert np.allclose(summary.loc[ours.index, "r_hat"].astype(float), ours["r_hat"])
    for plot in (arviz.plot_trace, arviz.plot_forest, arviz.plot_rank):
        plot(result)
        assert any(axes.has_data() for axes in pyplot.gcf().axes)
        pyplot.close("all")


def test_our_sampler_agrees_with_pymc_on_the_same_mixture():
    stored = json.loads(pymc_mixture.STORED.read_text())
    table = pd.DataFrame(np.array(stored["table"], float), columns=["a", "b"])
    columns = dict.fromkeys(table, mi.Column("continuous", "none"))
    options = {"columns": columns, "prior": mi.Prior(**pymc_mixture.PRIOR), "components": 2}
    fits = [mi.fit(table, ["a", "b"], **options, sweeps=500, rng=seed) for seed in range(15)]
    draws = [draw for fit in fits for draw in fit.model.draws]
    roots = np.linalg.inv([draw.whitening for draw in draws])
    ours = pymc_mixture.label_free(
        np.exp([draw.log_weights for draw in draws]),
        roots[..., 1:, 0],
        roots[..., 1:, 1:] @ roots[..., 1:, 1:].swapaxes(-1, -2),
        np.array([draw.concentration for draw in draws]),
    )
    ess = diagnose({name: x.reshape(len(fits), -1) for name, x in ours.items()})["ess"]
    for name, theirs in stored["posterior"].items():
        error = theirs["sd"] * np.sqrt(1 / theirs["ess"] + 1 / ess[name])
        assert abs(ours[name].mean() - theirs["mean"]) < 4 * error, name
        assert ours[name].std() == pytest.approx(theirs["sd"], rel=0.12), name
