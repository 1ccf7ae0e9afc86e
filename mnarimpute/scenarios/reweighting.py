"""From a `Reweight` to a multiplier c_g for each ranked component of the reference draw."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.errors import ScenarioError
from mnarimpute.notices import Notice, notice
from mnarimpute.scenarios.kinds import Reweight

# How far a scenario may overrule what is known of a row, as a factor on its odds of membership.
# Farther out a component is extrapolated, and the posterior draws no longer agree on it.
OVERRULE = 1000
TOLERANCE = 2e-3
BLUNT = 0.2  # the least part of what `top=` favours that should be in the top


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
        yield notice("blunt top", scenario=repr(scenario), rank=rank + 1, weight=weights[rank])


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
            "Fit.components() lists them."
        )
    return np.array([given.get(rank, default) for rank in range(1, count + 1)], float)


def _top_part(top: float, weights: Floats) -> Floats:
    """How much of each component is in the top; the one on the boundary counts in part."""
    if isinstance(top, numbers.Integral):
        return _by_rank(dict.fromkeys(range(1, int(top) + 1), 1.0), len(weights), 0.0)
    return np.asarray(np.clip((top - (np.cumsum(weights) - weights)) / weights, 0, 1))
