"""Simulating follow-ups on hypothetical complete samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.followup.measures import Answers, propensity_measure, standardised_difference
from mnarimpute.followup.waves import Strata, draw_answerers, quantile_edges
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, analyse
from mnarimpute.jobs import progress_bar, run_on_backend
from mnarimpute.mcmc import Run, Schedule
from mnarimpute.streams import resolve_seed, stream
from mnarimpute.table.intake import filled

# A refit starts from a draw of the first fit, so one short chain is enough.
SCHEDULE, IMPUTATIONS = Schedule(chains=1, warmup=20, sweeps=32), 16
USUAL_M = 20  # errors are those of an analyst who pools this many imputations


class Repeat(NamedTuple):
    """One hypothetical complete sample."""

    number: int
    truth: pd.DataFrame  # its items
    residuals: Floats  # how much more each nonrespondent adds to the estimate than MAR expects


class FollowupOutcome(NamedTuple):
    """What the analyst would have after one follow-up."""

    estimates: Floats  # (terms,)
    surplus: Floats  # (terms,) their `surplus_variance`
    standardised_difference: float
    propensity: float


@dataclass(frozen=True)
class Simulation:
    """What all the repeats of a plan share."""

    estimand: Analysis
    terms: pd.Index
    answers: Answers
    weights: Floats
    strata: Strata
    contacted: Ints  # (sizes, strata)
    rates: Floats  # (strata,)
    repeats: int
    seed: int

    def run_all(
        self, fit: Fit, repeats: Iterator[Repeat], count: int, progress: bool | None
    ) -> list[list[FollowupOutcome]]:
        jobs = (partial(self.run, self._light(fit, repeat.number), repeat) for repeat in repeats)
        with progress_bar(progress) as report:
            return run_on_backend(
                jobs, fit.threads, partial(report, "Simulating follow-ups", count)
            )

    def run(self, first: Fit, repeat: Repeat) -> list[FollowupOutcome]:
        """Follow up at each size, refit, and impute the rest without knowing the scenario."""
        true, outcomes = self.answers.read(repeat.truth), []
        for contacted in self.contacted:
            rng = stream(self.seed, "follow-up", repeat.number, int(contacted.sum()))
            quantile = rng.uniform(*quantile_edges(self.repeats)[repeat.number :][:2])
            rows = draw_answerers(
                rng, self.strata, contacted, self.rates, repeat.residuals, quantile
            )
            second = reveal(first, repeat.truth, rows, resolve_seed(rng)) if len(rows) else first
            imputations = second.impute(m=IMPUTATIONS if contacted.any() else 1, rng=rng)
            estimates = estimates_of(imputations, self.estimand).reindex(columns=self.terms)
            pair = true, self.answers.read(imputations.table(0, first.items)), self.weights
            distances = standardised_difference(*pair), propensity_measure(*pair)
            surplus = surplus_variance(estimates).to_numpy()
            outcomes.append(FollowupOutcome(estimates.mean().to_numpy(), surplus, *distances))
        return outcomes

    def _light(self, fit: Fit, number: int) -> Fit:
        """The fit with a few of its draws and no traces, so that it is cheap to send."""
        draws = fit.model.draws
        places = (number / self.repeats + np.arange(IMPUTATIONS) / IMPUTATIONS) % 1
        few = tuple(draws[int(place * len(draws))] for place in places)
        model = replace(fit.model, draws=few, run=Run(SCHEDULE, {}, {}))
        return replace(fit, model=model, threads=1)


def estimates_of(imputations: Imputations, estimand: Analysis) -> pd.DataFrame:
    """A row for each completed table and a column for each term."""
    estimates = analyse(imputations, estimand, imputations.design)
    return pd.DataFrame(estimates.values, columns=estimates.index)


def surplus_variance(estimates: pd.DataFrame) -> pd.Series:
    """How much noisier their mean is than that of `USUAL_M` independent imputations.

    Draws of a short chain are correlated, so its noise is taken from the means of its two halves.
    """
    half = len(estimates) // 2
    own = (estimates.iloc[:half].mean() - estimates.iloc[half:].mean()) ** 2 / 4
    return (own - estimates.var() / USUAL_M).fillna(0)


def reveal(first: Fit, truth: pd.DataFrame, rows: Ints, seed: int) -> Fit:
    """Refit with the answers of `rows` taken from `truth`, and marked as a follow-up."""
    data, marker = first.data.copy(deep=False), first.codebook.followup
    for name in first.items:
        column = data[name]
        answers = filled(column, rows, truth[name].array[rows], column.dtype)
        data[name] = pd.Series(answers, data.index, column.dtype)
    if marker is None:  # a name that no column has
        marker = "follow-up" + "'" * max(len(str(name)) for name in data)
    data[marker] = np.isin(np.arange(len(data)), rows) | first.incomplete.followed_up
    codebook = replace(first.codebook, design={**first.codebook.design, marker: "follow-up"})
    return first.refit(replace(first.incomplete, codebook=codebook, data=data), SCHEDULE, seed)
