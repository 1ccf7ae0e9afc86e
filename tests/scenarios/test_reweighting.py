import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mnarimpute as mi
from mnarimpute.scenarios.reweighting import rake, shares
from tests.scenarios.tables import cells, clusters, quick_fit


def cluster_of(values):
    return 2 - np.digitize(values, [4, 12])


def found(imputations):
    """The share of each true cluster in each imputation, read off the imputed values."""
    own = cluster_of(cells(imputations, "a"))
    return np.stack([(own == k).mean(axis=1) for k in range(3)], axis=1)


def by_rank(fit, target):
    """The clusters' shares, split among the components that make each up."""
    table = fit.components()
    own = cluster_of(table.a)
    return list(np.array(target)[own] * table.weight / table.weight.groupby(own).transform("sum"))


def close(imputations, target):
    assert found(imputations).mean(axis=0) == pytest.approx(target, abs=4 * 0.5 / np.sqrt(8000))


@pytest.mark.parametrize("draws", ["all", "best"])
@pytest.mark.parametrize(
    ("separation", "target"),
    [(0, (0.5, 0.3, 0.2)), (0, (0.9, 0.1, 0)), (1, (0.5, 0.3, 0.2)), (2, (0.2, 0.4, 0.4))],
)
def test_weights_are_achieved_with_and_without_covariates(separation, target, draws):
    fit = clusters(separation)
    close(fit.impute(mi.Reweight(weights=by_rank(fit, target)), draws=draws, rng=1), target)


def test_weights_vary_no_more_than_a_multinomial_without_covariates():
    imputations = clusters(0).impute(
        mi.Reweight(weights=by_rank(clusters(0), (0.5, 0.3, 0.2))), rng=1
    )
    assert found(imputations)[:, 0].std(ddof=1) < 1.6 * 0.5 / np.sqrt(400)


def test_ranks_left_out_share_the_rest_as_under_mar():
    fit = clusters(0)
    table = fit.components()
    rank = int(table.weight.idxmax())
    target = table.weight * 0.8 / (1 - table.weight[rank])
    target[rank] = 0.2
    expected = target.groupby(cluster_of(table.a)).sum().to_numpy()
    close(fit.impute(mi.Reweight(weights={rank: 0.2}), rng=1), expected)


def test_multipliers_change_the_odds_of_their_clusters():
    fit = clusters(0)
    factors = np.array([4, 1, 0.5])
    expected = found(fit.impute(m=100, rng=1)).mean(axis=0) * factors
    scenario = mi.Reweight(multiply=list(factors[cluster_of(fit.components().a)]))
    close(fit.impute(scenario, rng=1), expected / expected.sum())


def test_the_top_is_a_share_of_the_mass_or_a_number_of_components():
    fit = clusters(0)
    close(fit.impute(mi.Reweight(top=0.03), rng=1), (1, 0, 0))
    count = int((fit.components().a > 4).sum())
    assert found(fit.impute(mi.Reweight(top=count, rank_by="a"), rng=1))[:, 2].mean() < 0.01
    inside = fit.components(rank_by="a").weight[:count].sum()
    tripled = (
        found(fit.impute(mi.Reweight(top=count, factor=3, rank_by="a"), rng=1))[:, :2]
        .sum(axis=1)
        .mean()
    )
    assert tripled == pytest.approx(3 * inside / (1 + 2 * inside), abs=0.05)


def test_a_top_that_is_a_sliver_of_one_component_is_warned_of():
    data = pd.DataFrame({"y": np.random.default_rng(1).normal(size=100)})
    fit = quick_fit(data, nonrespondents=20, components=1)
    with pytest.warns(mi.ScenarioWarning, match="much less than it says"):
        fit.impute(mi.Reweight(top=0.1, factor=5), m=2, rng=1)


@pytest.mark.filterwarnings("ignore:This scenario leans on a thin tail")
def test_the_best_draw_gives_the_published_mixture_even_where_components_overlap():
    data = np.random.default_rng(1).gamma(4, size=600)
    columns = {"y": mi.Column("continuous", transform="none")}
    fit = quick_fit(pd.DataFrame({"y": data}), nonrespondents=300, columns=columns)
    mixture, scale = fit.ranked().mixture, fit.model.encoding.scales["y"]
    target = np.exp(mixture.log_weights / 2) / np.exp(mixture.log_weights / 2).sum()
    rng = np.random.default_rng(2)
    k = rng.choice(len(target), 50_000, p=target)
    u = rng.normal(mixture.centres()[k, 0], 1 / mixture.whitening[k, 1, 1])
    published = scale.decode(u[u < fit.model.bounds.upper[0]])
    multiply = list(target / np.exp(mixture.log_weights))
    drawn = cells(fit.impute(mi.Reweight(multiply=multiply), m=10, draws="best", rng=1), "y")
    assert stats.ks_2samp(drawn.ravel(), published[published > 0]).pvalue > 0.001


def test_random_weights_are_dirichlet_and_shared_within_a_nest():
    fit, target = clusters(0), (0.3, 0.3, 0.4)
    scenario = mi.Reweight(weights=by_rank(fit, target), concentration=10)
    nests = found(fit.impute(scenario, m=80, rng=1))[:, 0].reshape(40, 2)
    assert nests.mean() == pytest.approx(0.3, abs=0.06)
    assert nests.mean(axis=1).std() == pytest.approx(np.sqrt(0.21 / 11), rel=0.35)
    assert np.abs(nests[:, 0] - nests[:, 1]).max() < 0.13


def test_weights_that_covariates_rule_out_are_refused_with_some_that_can_be_reached():
    fit = clusters(5)
    with pytest.raises(mi.ScenarioError, match="nearest weights") as refusal:
        fit.impute(mi.Reweight(weights=by_rank(fit, (0.6, 0.2, 0.2))), rng=1)
    nearest = re.findall(r"\d+: (\d\.\d+)", str(refusal.value).split("nearest")[1])
    top = sum(float(w) for w, a in zip(nearest, fit.components().a, strict=False) if a > 12)
    assert 0.05 < top < 0.4
    with pytest.raises(mi.ScenarioError, match=r"rule out every component.*factor=10"):
        fit.impute(mi.Reweight(top=0.05), rng=1)


def test_raking_finds_the_multipliers_that_made_the_shares():
    membership = np.random.default_rng(1).dirichlet([0.1, 0.3, 0.5], 500)
    multiplier = np.array([12.0, 1.0, 0.5])
    solved = rake(membership, shares(membership, multiplier), membership.mean(axis=0))
    assert solved / solved[1] == pytest.approx(multiplier, rel=1e-3)


def test_a_reweighting_and_a_tilt_make_one_joint_weighting():
    fit = clusters(0)
    scenarios = [mi.Reweight(weights=by_rank(fit, (0.2, 0.3, 0.5))), mi.Tilt("a", 0.05)]
    expected = np.array([0.2, 0.3, 0.5]) * np.exp(0.05 * np.array([16, 8, 0]))
    close(fit.impute(scenarios, rng=1), expected / expected.sum())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"multiply": {99: 2}}, "no rank 99"),
        ({"weights": {1: 1.5}}, "sum to 1"),
        ({"top": 1, "rank_by": "region"}, "ranked by one of"),
    ],
)
def test_a_reweighting_that_does_not_fit_the_components_is_refused(settings, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        clusters(0).impute(mi.Reweight(**settings), m=2, rng=1)
