"""Drawing each row from w(y) f(y), by importance resampling of its candidates.

Candidate s arrives at a Poisson time T_s, and the least T_s/w(y_s) wins. Equal weights give the
MAR winner, so scenarios share their draws. Given a bound on w, a row's draw is exact as soon as
no later arrival could win. Otherwise candidates are added until they hardly change the result.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mnarimpute.addressed import waiting_times
from mnarimpute.arrays import Flags, Floats
from mnarimpute.candidates import ROUNDS, Candidates, Draw, Predictive, Proposal
from mnarimpute.errors import ScenarioError

LEAST_CANDIDATES = 64  # for each row that no bound settles, and
LEAST_EVIDENCE = 8192  # over all such rows, before resampling may stop
STEADY = 1 / 400  # the share of winners that a round may still change
UNSETTLED = 0.02  # at the end of the budget, more than this is a failure
BUDGET = 768  # candidates for each row on average, though a few rows may have many more


class Weighting(NamedTuple):
    """A weight w(y) on some rows, and the part of it that is built into their candidates."""

    rows: Flags
    log_weight: Callable[[Candidates], Floats]
    log_bound: Floats  # (incomplete rows,) on what is left of log w; infinite where unknown
    proposal: Proposal


def product(weightings: Sequence[Weighting], rows: Flags) -> Weighting:
    boosts, given = zip(*(own.proposal for own in weightings), strict=True)
    slopes = [own for own in given if own is not None]
    return Weighting(
        rows,
        lambda batch: np.add.reduce([own.log_weight(batch) for own in weightings]),
        np.add.reduce([own.log_bound for own in weightings]),
        Proposal(np.add.reduce(boosts), np.add.reduce(slopes) if slopes else None),
    )


class Resampler:
    """The winners so far in one imputation, whose MAR `values` they replace."""

    def __init__(self, predictive: Predictive, draw: Draw, values: Floats) -> None:
        self.predictive, self.draw, self.values = predictive, draw, values
        self.latent: list[np.ndarray] = []  # the winners as the model sees them
        self._best = np.full(len(values), np.inf)  # the least log(T/w)
        self._clock = np.zeros(len(values))

    def run(self, weighting: Weighting, name: str) -> None:
        pending = self.predictive.in_order(weighting.rows)
        count, changed = len(pending), 0
        for numbers in ROUNDS:
            if len(pending) * len(numbers) > BUDGET * max(count, 1000):
                break
            batches = self.predictive.candidates(self.draw, pending, numbers, weighting.proposal)
            changed = sum(self._enter(batch, numbers, weighting) for batch in batches)
            tried = numbers[-1] + 1
            steady = changed <= STEADY * len(pending) and np.isfinite(self._best[pending]).all()
            if steady and tried >= max(LEAST_CANDIDATES, LEAST_EVIDENCE / len(pending)):
                return
            waits = waiting_times(self.draw.key, pending, numbers[-1:] + 1)[:, 0]
            hope = np.log(self._clock[pending] + waits) - weighting.log_bound[pending]
            if not len(pending := pending[hope < self._best[pending]]):
                return
        lost = weighting.rows & np.isinf(self._best)
        stuck = int(lost.sum())
        if 0 < stuck <= UNSETTLED * count + 2 < count and weighting.proposal.slopes is not None:
            # The closed form threw a wide component's candidates out of bounds: do without it.
            self._clock[lost], unbounded = 0.0, np.full(len(lost), np.inf)
            plain = Proposal(weighting.proposal.log_boost)
            self.run(Weighting(lost, weighting.log_weight, unbounded, plain), name)
            stuck = 0
        unsettled = max(stuck, min(changed, len(pending)))
        if stuck or unsettled > UNSETTLED * count + 1:
            raise ScenarioError(
                f"{name} cannot be reached: in {unsettled:,} of {count:,} rows it asks for values "
                "that the observed range, the row's known cells or the rules all but exclude. "
                "Weights and tilts can only favour values like those seen: ask for less, or use "
                "Scale or Shift. For a tiny component, try top=0.05 or draws='best'."
            )

    def _enter(self, batch: Candidates, numbers: np.ndarray, weighting: Weighting) -> int:
        """Let a batch of candidates compete, and count the rows that have a new winner."""
        rows = batch.rows
        times = self._clock[rows, None] + waiting_times(self.draw.key, rows, numbers).cumsum(axis=1)
        scores = np.log(times) - weighting.log_weight(batch) + batch.log_excess
        scores[~batch.valid] = np.inf
        first = scores.argmin(axis=1)
        better = np.flatnonzero(scores[np.arange(len(rows)), first] < self._best[rows])
        won, winners = rows[better], (better, first[better])
        self._clock[rows], self._best[won] = times[:, -1], scores[winners]
        self.values[won] = batch.values[winners]
        self.latent = self.latent or [
            np.zeros((len(self.values), 1, own.shape[2]), own.dtype) for own in batch.latent
        ]
        for kept, own in zip(self.latent, batch.latent, strict=True):
            kept[won, 0] = own[winners]
        return len(won)
