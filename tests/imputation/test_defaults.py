"""A quick guard on the defaults: tests/studies/populations.py is the full study."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem

import mnarimpute as mi
from tests.studies.population_designs import Population, made_up
from tests.studies.populations import crps, score

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.ConvergenceWarning")


def imputed_samples(population, repeats, m):
    for seed in range(repeats):
        full, given = population.sample(np.random.default_rng(seed))
        fit = mi.fit(given, population.items, covariates=population.frame, threads=1, rng=seed)
        yield full, given, fit.impute(m=m, rng=seed)


@pytest.fixture(scope="module")
def spending():
    """A record for each sample of 300 people. Many imputations are made, to reach the tail."""
    table = mi.demo_survey(complete=True)
    people, records = Population(table, ["age", "sex", "health", "coinsurance"], rows=300), []
    for full, given, imputations in imputed_samples(people, 10, m=100):
        truth, answers = full["spending"].to_numpy(), given["spending"].dropna()
        gaps, draws = given["spending"].isna().to_numpy(), imputations.imputed("spending")[1]
        donors = np.random.default_rng(1).choice(answers, draws.shape)
        own, deck = (
            score(table["spending"].to_numpy(), truth, gaps, d, 0 * truth) for d in (draws, donors)
        )
        records.append(own | {"hot deck": deck["CRPS"], "reach": draws.max() / answers.max()})
    return pd.DataFrame(records)


def test_no_imputed_amount_dwarfs_the_answers(spending):
    assert spending["reach"].max() < 5


def test_the_mean_stays_near_that_of_the_complete_sample(spending):
    # With 30% blank, the respondents' own mean would err by √(0.3/0.7) standard errors. That law
    # sets the Monte Carlo error, so that wild results cannot widen their own limit.
    assert abs(spending["error"].mean()) < 4 * np.sqrt(0.3 / 0.7 / len(spending))


def test_cells_are_no_worse_than_a_hot_deck(spending):
    excess = spending["CRPS"] - spending["hot deck"]
    assert excess.mean() < 3 * sem(excess)


def test_a_small_lognormal_sample_is_imputed_nearly_as_well_as_by_its_true_law():
    ratios, rng = [], np.random.default_rng(1)
    for full, given, imputations in imputed_samples(made_up("lognormal-few"), 36, m=100):
        rows, draws = imputations.imputed("sales")
        silent = given["costs"].isna().to_numpy()[rows]  # so that size is all that is known
        logs, own = np.log(full.iloc[rows[silent]]), np.log(draws[:, silent])
        ideal = rng.normal(5 + 1.2 * (logs["size"] - 3), 0.5, own.shape)
        truth = logs["sales"].to_numpy()
        ratios.append(crps(own, truth) / crps(ideal, truth))
    # Learning a line and a spread from 70 answers must itself cost about 3%.
    assert np.mean(ratios) < 1.03 + 3 * sem(ratios)
