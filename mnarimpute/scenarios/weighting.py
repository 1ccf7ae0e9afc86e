"""A `Reweight` as weights on the rows of one posterior draw."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.candidates import Candidates, Draw, Predictive, Proposal
from mnarimpute.scenarios.kinds import Reweight
from mnarimpute.scenarios.resampling import Resampler, Weighting
from mnarimpute.scenarios.reweighting import (
    dirichlet_multipliers,
    multipliers,
    shares,
    target_shares,
)
from mnarimpute.scenarios.targets import Target

RAKED_ROWS = 4000
PILOT_ROWS, PILOT_DRAWS = 256, 2048
AFFORDABLE = 24  # candidates a row, up to which no component is proposed more than another


class Solved(NamedTuple):
    """A `Reweight` on the reference draw."""

    sample: Ints  # of the rows that it weights
    membership: Floats  # (sample, ranks) under MAR
    multiplier: Floats  # c, by rank, with a greatest value of 1
    intended: Floats | None  # π*, if the scenario states it

    @property
    def neutral(self) -> bool:
        return self.intended is None and bool((self.multiplier == 1).all())


class Reweighting:
    """w(y) = Σ_g c_g r_g(y), with r the reference draw's membership probabilities.

    Ranks do not match from draw to draw, so π* is carried by region, with no labels involved.
    """

    def __init__(self, scenario: Reweight, predictive: Predictive) -> None:
        self.scenario, self.predictive, constraints = scenario, predictive, predictive.constraints
        self.reference = predictive.ranked(scenario.origin, scenario.rank_by)
        items = [constraints.table.names.index(name) for name in constraints.table.codebook.items]
        self.target = Target(scenario, constraints)
        self.open = constraints.free[:, items].any(axis=1)
        self.aim = np.ones(len(self.reference.norms))
        self._regions = partial(predictive.membership_given, self.reference.mixture)
        self._solved: Solved | None = None

    def solve(self, drawn: Reweight, rows: Flags, uniforms: Iterator[float]) -> Solved:
        """Find c, once for all imputations unless the rows or the parameters vary."""
        if self._solved is not None:
            return self._solved
        mixture, sample = self.reference.mixture, self.predictive.in_order(rows, RAKED_ROWS)
        membership = self.predictive.membership(mixture, sample)
        multiplier = multipliers(drawn, self.reference.weights, membership, self.aim)
        intended = None if drawn.weights is None else target_shares(drawn, membership.mean(axis=0))
        if drawn.concentration is not None:
            centre = shares(membership, multiplier) if intended is None else intended
            factors = dirichlet_multipliers(drawn.concentration, centre, uniforms)
            multiplier = multiplier * factors
            if intended is not None:
                intended = shares(membership, multiplier) / self.aim
                intended /= intended.sum()
        solved = Solved(sample, membership, multiplier / multiplier.max(), intended)
        self._solved = solved if self.target.fixed and not self.scenario.uncertain else None
        return solved

    def correct(self, factors: Floats) -> None:
        """Aim higher or lower at each rank from now on."""
        self.aim, self._solved = self.aim * factors, None

    def carry(self, solved: Solved, rows: Flags, draw: Draw) -> tuple[Weighting, Floats]:
        """The weighting of one posterior draw, and its multipliers."""
        multiplier, boost = solved.multiplier, np.zeros(len(draw.parameters.log_weights))
        if (
            draw.parameters is self.reference.source
        ):  # here w(y) f(y) is the mixture with weights cπ
            boost[self.reference.order] = np.log(multiplier + 1e-300)
            bound = np.zeros(len(rows))
            return Weighting(rows, lambda b: boost[b.component], bound, Proposal(boost)), multiplier
        pilot = None
        if self.scenario.weights is not None:
            pilot = self._pilot(solved, draw)
            multiplier = _rescaled(solved, pilot)
        if (cheapness := AFFORDABLE * solved.membership.mean(axis=0) @ multiplier) < 1:
            # Proposing each component by the root mean square of its weights evens them out best.
            pilot = pilot or self._pilot(solved, draw)
            roots = np.sqrt(pilot.average((pilot.regions @ multiplier)[:, None] ** 2, 1.0))[:, 0]
            boost = np.log(np.maximum(roots / (roots.max() + 1e-300), cheapness**2) + 1e-300)

        def log_weight(batch: Candidates) -> Floats:
            regions = self._regions(batch.rows, *batch.latent)
            return np.asarray(np.log(np.einsum("isg,g->is", regions, multiplier) + 1e-300))

        bound = np.full(len(rows), -boost.min())
        return Weighting(rows, log_weight, bound, Proposal(boost)), multiplier

    def achieved(self, resampler: Resampler, rows: Flags, multiplier: Floats) -> Floats:
        """The winners' average membership."""
        own = np.flatnonzero(rows)
        regions = self._regions(own, *(latent[own] for latent in resampler.latent))
        return shares(regions[:, 0], multiplier)

    def _pilot(self, solved: Solved, draw: Draw) -> "Pilot":
        """Draw from all components alike, so that the rare ones are seen too."""
        own = self.predictive.membership(draw.parameters, solved.sample)
        own *= 1 / (solved.membership @ solved.multiplier + 1e-300)[:, None]
        place = np.full(len(draw.rounds), -1)
        place[solved.sample] = np.arange(len(solved.sample))
        rows = self.predictive.in_order(place >= 0, PILOT_ROWS)
        numbers, parts = np.arange(PILOT_DRAWS // len(rows)), []
        other, even = draw._replace(key=draw.key + 1), Proposal(-draw.parameters.log_weights)
        for batch in self.predictive.candidates(other, rows, numbers, even):
            regions = self._regions(batch.rows, *batch.latent)
            importance = own[place[batch.rows]] / (batch.membership + 1e-300)
            picked = np.take_along_axis(importance, batch.component, axis=1)
            regions = (regions * batch.valid[:, :, None]).reshape(batch.valid.size, -1)
            parts.append((batch.component.ravel(), picked.ravel(), regions))
        return Pilot(own.sum(axis=0), *map(np.concatenate, zip(*parts, strict=True)))


class Pilot(NamedTuple):
    """How one draw's components overlap the reference's. A row counts as 1/Σ c r, as in raking."""

    masses: Floats  # (K,) of this draw's components
    component: Ints  # (candidates,)
    importance: Floats  # (candidates,)
    regions: Floats  # (candidates, ranks) r_g(y), or zeros for a candidate that is not valid

    def average(self, values: Floats, unseen: float) -> Floats:
        """The mean of each column within each component."""
        within = (self.component == np.arange(len(self.masses))[:, None]) * self.importance
        sums = within.sum(axis=1, keepdims=True)
        return np.where(sums > 0, within @ values / (sums + 1e-300), unseen)


def _rescaled(solved: Solved, pilot: Pilot) -> Floats:
    """c_g = π*_g / ∫ f_t r_g: allow for this draw giving a region more mass than the reference."""
    expected = 1 / (solved.membership @ solved.multiplier + 1e-300) @ solved.membership
    found = pilot.masses @ pilot.average(pilot.regions, 0.0)
    found *= expected.sum() / (found.sum() + 1e-300)
    multiplier = solved.multiplier * expected / (0.99 * found + 0.01 * expected + 1e-300)
    return np.asarray(multiplier / multiplier.max())
