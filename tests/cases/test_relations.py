"""Clusters, panels, interactions, categories and far rows, through the public calls."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mnarimpute as mi
from mnarimpute.study import study_of
from tests.studies import relations

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.ConvergenceWarning")
RUN = {"chains": 1, "warmup": 100, "sweeps": 100, "threads": 1}


def fitted(design, seed=0, **settings):
    problem = relations.DESIGNS[design](np.random.default_rng(seed))
    stages = problem.clusters and mi.Design(clusters=problem.clusters)
    return problem, mi.fit(problem.given, design=stages, rng=seed, **RUN | settings)


def repeated(design, count=8):
    rngs = map(np.random.default_rng, range(count))
    return pd.DataFrame([own for rng in rngs for own in relations.records(design, rng, **RUN)])


@pytest.mark.parametrize(
    "design",
    [
        "panel",
        "trial",
        "product",
        "arms",
        "nominal by region",
        "nominal by number",
        "two incomplete factors",
    ],
)
def test_a_relation_comes_out_as_in_the_complete_sample(design):
    for _, own in repeated(design).groupby("term"):
        assert abs(own["error"].mean()) < 0.25 * own["se"].mean() + 3 * stats.sem(own["error"])


def test_the_default_warm_up_is_enough_for_a_panel():
    model, shifts = mi.Regression("y ~ arm * visit"), []
    for seed in range(6):
        runs = {"chains": 4, "warmup": None, "sweeps": 50}, {"warmup": 600, "sweeps": 200}
        short, long = (
            fitted("trial", seed, **run)[1].impute(m=50, rng=1).combined(model) for run in runs
        )
        shifts.append(((short.estimate - long.estimate) / long.std_error)["visit"])
    assert abs(np.mean(shifts)) < 3 * stats.sem(shifts)


def test_an_interaction_of_sex_and_age_is_that_of_the_complete_cases():
    rng, model = np.random.default_rng(0), mi.Regression("y ~ age * male")
    age, male = rng.integers(20, 80, 3000), rng.integers(2, size=3000)
    y = 170 + 0.5 * age + male * (15 - 0.6 * age) + 15 * (rng.gamma(8, size=3000) - 8)
    data = pd.DataFrame(
        {"age": age, "male": male, "y": np.where(rng.random(3000) < 0.4, np.nan, y)}
    )
    ours = mi.fit(data, rng=0, **RUN).impute(m=100, rng=1).pool(model).iloc[-1]
    expected = mi.estimate(data.dropna(), model).estimate.iloc[-1]
    assert ours.estimate == pytest.approx(expected, abs=0.25 * ours.std_error + 3 * ours.mc_error)


def test_a_clustered_mean_is_no_surer_than_with_nothing_missing():
    found = repeated("clusters", 5)
    assert 1 < found["se"].mean() / found["full se"].mean() < 1.12


@pytest.mark.parametrize("design", ["panel", "long panel"])
def test_a_long_panel_gives_the_wide_table_s_maximum_likelihood_mean(design):
    problem, fit = fitted(design, chains=2, sweeps=600)
    assert fit.codebook.time == "visit"
    wide = problem.given.pivot(index="patient", columns="visit", values="y").to_numpy(copy=True)
    for j in range(1, wide.shape[1]):  # nobody comes back, so each visit is a regression
        x, seen = np.column_stack([np.ones(300), wide[:, :j]]), ~np.isnan(wide[:, j])
        wide[~seen, j] = x[~seen] @ np.linalg.lstsq(x[seen], wide[seen, j])[0]
    ours = fit.impute(m=200, rng=1).pool(problem.estimand).iloc[-1]
    assert ours.estimate == pytest.approx(wide[:, -1].mean(), abs=0.4 * ours.std_error)


@pytest.mark.parametrize(
    "scenario",
    [
        mi.MAR(),
        mi.Tilt("rent", 0.002),
        mi.Scale("rent", 1.1),
        mi.Shift("income", 50),
        mi.Reweight(top=0.9, factor=2),
    ],
    ids=repr,
)
def test_a_household_has_one_rent_and_one_landlord(scenario):
    problem, rng = relations.households(np.random.default_rng(0)), np.random.default_rng(1)
    landlord = pd.Series(rng.choice(["council", "private", "family"], 200).repeat(3))
    data = problem.given.assign(landlord=landlord.mask(problem.given["rent"].isna()))
    fit = mi.fit(data, design=mi.Design(clusters="home"), rng=0, **RUN)
    with warnings.catch_warnings(action="ignore", category=mi.ScenarioWarning):
        tables = fit.impute(scenario, m=3, rng=1)
    for table in tables:
        assert (table.groupby("home")[["rent", "landlord"]].nunique(dropna=False) == 1).all(
            axis=None
        )
        assert table.notna().all(axis=None)


def test_a_firm_s_blank_year_stays_near_its_other_year():
    """Sizes fall into classes, which the components must not take over from the firms' effects."""
    rng = np.random.default_rng(0)
    size = rng.choice([3, 7, 13], 600, p=[0.1, 0.8, 0.1]) + rng.normal(0, 0.6, 600)
    output = np.exp(size.repeat(2) + 0.08 * rng.standard_t(4, 1200))
    gone = (np.arange(1200) % 2 == 1) & (rng.random(1200) < 0.3)
    data = pd.DataFrame({"firm": np.arange(1200) // 2, "year": np.arange(1200) % 2})
    data["output"], logged = np.where(gone, np.nan, output), {"output": mi.Column(transform="log")}
    fit = mi.fit(data, design=mi.Design(clusters="firm"), columns=logged, rng=0, **RUN)
    errors = np.log(fit.impute(rng=1).imputed("output")[1] / output[gone])
    assert errors.std() < 1.3 * np.sqrt(4 * 2) * 0.08  # four terms, each with the t's variance


def test_a_level_that_the_data_contradict_is_refused():
    with pytest.raises(mi.DataError, match=r"'income'.*several"):
        fitted("households", columns={"income": mi.Column(level="cluster")})
    with pytest.raises(mi.SettingError, match="need clusters"):
        fitted("product", time="x")


@pytest.mark.parametrize(
    "design", ["households", "long panel", "two incomplete factors", "small group"]
)
def test_a_saved_fit_repeats_its_imputations_and_fills_new_rows(design, tmp_path):
    problem, fit = fitted(design, sweeps=20, warmup=20)
    fit.save(tmp_path / "fit.mnar")
    again = mi.load(tmp_path / "fit.mnar")
    assert np.array_equal(*(own.impute(m=3, rng=1).cells for own in (fit, again)))
    assert again.impute(data=problem.given.iloc[:60], m=1, rng=1)[0].notna().all(axis=None)


def test_fits_by_group_keep_the_clusters():
    data = relations.households(np.random.default_rng(0)).given
    data["area"] = np.where(data["home"] < 100, "north", "south")
    fits = mi.fit_groups(data, "area", design=mi.Design(clusters="home"), rng=0, **RUN)
    assert (fits.impute(m=1, rng=1)[0].groupby("home")["rent"].nunique() == 1).all()


def test_a_named_weak_product_is_not_shrunk():
    """With gaps in y alone, the right answer is that of the complete cases."""
    ratios = []
    for seed in range(6):
        data = relations.product(np.random.default_rng(seed), 0.04).given
        model = mi.Regression("y ~ x * z")
        fit = mi.fit(data, analysis="y ~ x * z", rng=seed, **RUN)
        ours, best = fit.impute(m=100, rng=1).pool(model), mi.estimate(data.dropna(), model)
        assert ours.estimate["x:z"] == pytest.approx(
            best.estimate["x:z"], abs=0.35 * best.std_error["x:z"]
        )
        ratios.append(ours.std_error["x:z"] / best.std_error["x:z"])
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)


def test_the_analysis_brings_its_columns_into_the_model_and_into_the_study():
    _, fit = fitted("arms", covariates=["x"], analysis=mi.Mean("y", by="arm"))
    assert fit.covariates == ["arm", "x"]
    again = study_of(fit).fit(fit.data)
    assert np.array_equal(*(own.impute(m=2, rng=1).cells for own in (fit, again)))
    with pytest.raises(mi.DataError, match="arms"):
        fitted("arms", analysis="y ~ arms")
    with pytest.raises(mi.SettingError, match="analysis must be"):
        fitted("arms", analysis=len)


@pytest.mark.parametrize(
    ("estimand", "said"),
    [
        (mi.Regression("y ~ x + noise1"), "did not use all of 'noise1'"),
        (mi.Regression("y ~ x * noise0"), "no product of 'x', 'noise0'"),
        (mi.Regression("y ~ x:z:noise0"), "two columns at most"),
    ],
)
def test_pooling_names_a_term_that_the_imputations_cannot_carry(estimand, said):
    _, fit = fitted("product", covariates=["x", "z", "noise0"], sweeps=20)
    fit.impute(rng=1).pool(mi.Regression("y ~ x * z"))  # a warning would be an error
    with pytest.warns(mi.DataWarning, match=said):
        fit.impute(rng=1).pool(estimand)
    with pytest.warns(mi.DataWarning, match=said) as given:
        mi.compare(fit, [mi.MAR(), mi.Shift("y", 1)], estimand, rng=1)
    assert len(given) == 1


@pytest.mark.parametrize("gross_errors", [0, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_far_row_follows_the_trend_at_most_in_proportion_and_is_named(seed, gross_errors):
    data = relations.far_row(np.random.default_rng(seed), gross_errors)
    imputations = mi.fit(data, rng=seed, **RUN).impute(m=40, rng=1)
    assert 5000 / 3 < np.median(imputations.imputed("y")[1][:, 0]) < 5000 * 1.3
    if not gross_errors:
        with pytest.warns(mi.DataWarning, match="row 0 .* moves 'mean|row 0 .* moves mean"):
            imputations.pool(mi.Mean("y"))
        imputations.pool(mi.Quantile("y", 0.7))


def test_a_far_row_without_a_trend_stays_among_the_answers():
    rng = np.random.default_rng(0)
    data = relations.far_row(rng)
    data["y"] = pd.Series(rng.lognormal(size=len(data))).mask(data["y"].isna())
    assert np.median(mi.fit(data, rng=0, **RUN).impute(rng=1).imputed("y")[1][:, 0]) < 5


@pytest.mark.parametrize("seed", range(5))
def test_an_unrelated_column_changes_no_other_s_transform(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=600)
    data = pd.DataFrame({"x": x, "y": x * rng.lognormal(0, 0.5, 600)}).round(3)
    others = data.assign(
        a=rng.gamma(0.6, size=600), b=rng.gamma(1, size=600) * (rng.random(600) < 0.5)
    )
    others.iloc[::4, 1:] = data.iloc[::4, 1] = np.nan
    short = {"chains": 1, "warmup": 0, "sweeps": 1, "rng": 0}
    alone, among = (mi.fit(own, **short).summary()["transform"] for own in (data, others))
    assert alone.tolist() == among.tolist()[:2] == ["log", "log"]
