"""`Reweight`: a multiplier c_g for each ranked component, carried to every posterior draw."""

import numbers
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.candidates import Candidates, Draw, Predictive, Proposal
from mnarimpute.errors import ScenarioError
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.scenarios.kinds import Reweight
from mnarimpute.scenarios.resampling import Resampler, Weighting
from mnarimpute.scenarios.targets import Target

# How far a scenario may overrule what is known of a row, as a factor on its odds of membership.
# Farther out a component is extrapolated, and the posterior draws no longer agree on it.
OVERRULE = 1000
TOLERANCE = 2e-3
BLUNT = 0.2  # the least part of what `top=` favours that should be in the top
RAKED_ROWS = 4000
PILOT_ROWS, PILOT_DRAWS = 256, 2048
AFFORDABLE = 24  # candidates a row, up to which no component is proposed more than another


def multipliers(scenario: Reweight, weights: Floats, membership: Floats, aim: Floats) -> Floats:
    """c by rank, given the respondents' `weights` and each imputed row's MAR `membership`.

    For `weights=`, c is solved for π* times `aim`, which corrects what an earlier try missed.
    """
    if scenario.weights is not None:
        target = target_shares(scenario, membership.mean(axis=0)) * aim
        target /= target.sum()
        result = rake(membership, target, weights)
        if np.abs(shares(membership, result) - target).max() > TOLERANCE:
            raise out_of_reach(scenario, shares(membership, result))
    elif scenario.top is not None:
        inside, factor = _top_part(scenario.top, weights), scenario.factor
        result = inside if factor is None else 1 + (np.asarray(factor) - 1) * inside
    else:
        result = _by_rank(scenario.multiply or {}, len(weights), 1.0)
    if not result.any():
        raise ScenarioError(f"{scenario!r} leaves no component to draw from.")
    kept = result > 0
    if shut_out := (membership @ kept < weights @ kept / OVERRULE).mean():
        raise ScenarioError(
            f"{scenario!r} cannot be reached: for {shut_out:.1%} of the rows, their covariates or "
            "other answers rule out every component that it keeps. Keep the others too, as "
            "Reweight(top=0.1, factor=10) does, or leave those rows out with rows= or where=."
        )
    return result


def shares(membership: Floats, multiplier: Floats) -> Floats:
    """π*_g = the mean over rows of c_g r_g / Σ_h c_h r_h."""
    return np.asarray(
        multiplier * (1 / (membership @ multiplier + 1e-300) @ membership) / len(membership)
    )


def rake(membership: Floats, target: Floats, weights: Floats) -> Floats:
    """The c within reach whose shares are nearest to the target.

    With c = exp(θ), shares − target is the gradient of the convex mean log Σ c r − target · θ.
    """
    start = target / np.maximum(membership.mean(axis=0), weights / OVERRULE)
    if np.abs(shares(membership, start) - target).max() < 1e-9:  # as with no covariates
        return np.asarray(start)
    from scipy.optimize import minimize

    def objective(theta: Floats) -> tuple[float, Floats]:
        multiplier = start * np.exp(theta)
        value = np.log(membership @ multiplier + 1e-300).mean() - target @ theta
        return value, shares(membership, multiplier) - target

    reach = [(-np.log(OVERRULE) / 2, np.log(OVERRULE) / 2)] * len(target)
    best = minimize(objective, 0 * target, jac=True, method="L-BFGS-B", bounds=reach, tol=1e-10)
    return np.asarray(start * np.exp(best.x))


def dirichlet_multipliers(
    concentration: float, centre: Floats, uniforms: Iterator[float]
) -> Floats:
    """G_g/(κπ_g) with G_g ~ Gamma(κπ_g), which turns weights π into a Dirichlet(κπ) draw."""
    from scipy.special import gammaincinv

    shapes = np.maximum(concentration * centre, 1e-9)
    gammas = gammaincinv(shapes, [next(uniforms) for _ in centre])
    return np.asarray(np.maximum(gammas / shapes, 1e-12))


def target_shares(scenario: Reweight, under_mar: Floats) -> Floats:
    """π* for every rank: ranks left out share the rest as they do under MAR."""
    target = _by_rank(scenario.weights, len(under_mar), np.nan)
    rest, given = np.isnan(target), np.nansum(target)
    if given > 1 + 1e-6 if rest.any() else given == 0:
        raise ScenarioError(f"The weights sum to {given:g}. They are shares, so must sum to 1.")
    target[rest] = max(1 - given, 0) * under_mar[rest] / (under_mar[rest].sum() + 1e-300)
    return np.asarray(target / target.sum())


def blunt_top(scenario: Reweight, weights: Floats) -> Iterator[Notice]:
    """A warning if the top is a sliver of one large component, which is favoured as a whole."""
    if scenario.top is None or scenario.factor == 1:
        return
    inside = _top_part(scenario.top, weights)
    if (weights @ inside**2) < BLUNT * (weights @ inside):
        rank = int(np.flatnonzero(inside)[-1])
        typed = repr(scenario)  # its condition may name a level that few rows have
        said = typed if scenario.where is None else Quote(typed, 0, "This scenario")
        yield notice("blunt top", scenario=said, rank=rank + 1, weight=weights[rank])


def out_of_reach(scenario: Reweight, nearest: Floats) -> ScenarioError:
    listed = ", ".join(f"{rank}: {share:.2f}" for rank, share in enumerate(nearest[:12], 1))
    return ScenarioError(
        f"{scenario!r} cannot be reached: covariates, other answers, bounds or rules keep rows out "
        f"of some components. The nearest weights are about {{{listed}}}. Ask for less, or use "
        "multiply=, which changes each row's odds and needs no target."
    )


def _by_rank(form: Any, count: int, default: float) -> Floats:
    given: Mapping[int, float] = form
    if max(given, default=0) > count:
        raise ScenarioError(
            f"There is no rank {max(given)}: the fit has {count} components. "
            "Fit.components() and the report list them."
        )
    return np.array([given.get(rank, default) for rank in range(1, count + 1)], float)


def _top_part(top: float, weights: Floats) -> Floats:
    """How much of each component is in the top; the one on the boundary counts in part."""
    if isinstance(top, numbers.Integral):
        return _by_rank(dict.fromkeys(range(1, int(top) + 1), 1.0), len(weights), 0.0)
    return np.asarray(np.clip((top - (np.cumsum(weights) - weights)) / weights, 0, 1))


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
