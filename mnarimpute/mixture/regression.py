"""The regression that all components share: u = r + Σ_t γ_t φ_t L_t + cluster effects.

r is what the components model. A term φ_t is a product of two factors, each a feature of the
covariates or a response. It moves its target response, and through the loadings L_t the later
ones, as a residual of that response would. A factor always comes before its target, so the
Jacobian is 1, and each response's full conditional is still normal.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.compiled import inlined, kernel, leaf_kernel
from mnarimpute.mixture.clusters import Clusters, cluster_effect

# A coefficient is 0, small or large a priori, in residual SDs for each SD of its term.
SLAB_SDS, SLAB_CHANCES = np.array([0.0, 0.15, 0.7]), np.array([0.55, 0.39, 0.06])


class Terms(NamedTuple):
    """In the order of their targets. Factors are numbered over the features, then the responses."""

    factors: Ints  # (terms, 2); feature 0 is the constant 1
    target: Ints  # (terms,)
    centre: Floats  # (terms,) φ = (product − centre)/spread
    spread: Floats
    kept: Flags  # (terms,) whether it is never shrunk
    loadings: Floats  # (responses, responses) a row for each target

    @classmethod
    def none(cls, responses: int) -> Self:
        numbers, places = np.empty(0), np.empty((0, 2), np.int64)
        return cls(places, places[:, 0].copy(), numbers, numbers, numbers > 0, np.eye(responses))


class Regressors(NamedTuple):
    """What the shared regression reads of some rows."""

    terms: Terms
    features: Floats  # (features, rows)
    clusters: Clusters

    @classmethod
    def none(cls, rows: int, responses: int) -> Self:
        return cls(Terms.none(responses), np.ones((1, rows)), Clusters.none(rows))

    @property
    def in_products(self) -> Flags:
        """The responses that are a factor of some term."""
        responses = np.arange(len(self.terms.loadings)) + len(self.features)
        return np.isin(responses, self.terms.factors)

    def take(self, rows: Ints | Flags | slice) -> Self:
        return self._replace(
            features=self.features[:, rows].copy(), clusters=self.clusters.take(rows)
        )


class Links(NamedTuple):
    """The terms in which each response is a factor, ready for drawing that response."""

    starts: Ints  # (responses + 1,)
    other: Ints  # (links,) the term's other factor
    target: Ints
    slope: Floats  # γ/spread
    pulls: Floats  # (K, responses, coordinates) L Λ_k
    cross: Floats  # (K, responses, responses) L Λ_k L′


@kernel
def link(regressors: Regressors, coefficients: Floats, precision: Floats, used: Flags) -> Links:
    terms, size, features = regressors.terms, precision.shape[1], len(regressors.features)
    responses, most = len(terms.loadings), 2 * coefficients.size
    count, first = len(precision) if most else 0, size - responses
    links = Links(
        np.zeros(responses + 1, np.int64),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(most),
        np.zeros((count, responses, size)),
        np.zeros((count, responses, responses)),
    )
    for a in range(responses):
        at = links.starts[a]
        for t in range(coefficients.size):
            for side in range(2):
                if terms.factors[t, side] == features + a and coefficients[t] != 0.0:
                    links.other[at], links.target[at] = terms.factors[t, 1 - side], terms.target[t]
                    links.slope[at] = coefficients[t] / terms.spread[t]
                    at += 1
        links.starts[a + 1] = at
    for k in range(count):
        for g in range(responses if used[k] else 0):
            for a in range(responses):
                for b in range(size):
                    links.pulls[k, g, b] += terms.loadings[g, a] * precision[k, first + a, b]
            for h in range(responses):
                for a in range(responses):
                    links.cross[k, g, h] += links.pulls[k, g, first + a] * terms.loadings[h, a]
    return links


@inlined
def term_value(terms: Terms, t: int, features: Floats, row: int, u: Floats) -> float:
    product = 1.0
    for side in range(2):
        f = terms.factors[t, side]
        product *= features[f, row] if f < len(features) else u[f - len(features)]
    return float((product - terms.centre[t]) / terms.spread[t])


@leaf_kernel
def shared_part(
    regressors: Regressors, coefficients: Floats, effects: Floats, row: int, u: Floats, out: Floats
) -> None:
    """Write what the terms and the cluster `effects` add to the responses `u` of one row."""
    terms = regressors.terms
    cluster_effect(regressors.clusters, effects, row, out)
    for t in range(coefficients.size):
        if coefficients[t] != 0.0:
            part = coefficients[t] * term_value(terms, t, regressors.features, row, u)
            for a in range(out.size):
                out[a] += part * terms.loadings[terms.target[t], a]


@leaf_kernel
def draw_coefficient(rng: np.random.Generator, score: float, weight: float, kept: bool) -> float:
    """γ given a likelihood exp(score · γ − weight · γ²/2), under the spike and slabs."""
    best, variance = -np.inf, 0.0
    for s in range(2 if kept else 0, 3):
        own = 1.0 / (weight + 1.0 / SLAB_SDS[s] ** 2) if s else 0.0
        odds = 0.5 * (own * score**2 - math.log1p(weight * SLAB_SDS[s] ** 2))
        odds += math.log(SLAB_CHANCES[s] / rng.standard_exponential())  # Gumbel
        if odds > best:
            best, variance = odds, own
    return variance * score + math.sqrt(variance) * rng.standard_normal()


@kernel
def update_coefficients(
    rng: np.random.Generator,
    regressors: Regressors,
    links: Links,
    labels: Ints,
    values: Floats,
    shift: Floats,
    coefficients: Floats,
) -> None:
    """Draw each γ_t in turn, with score Σ_i φ_ti L_t Λ r_i and weight Σ_i φ_ti² L_t Λ L_t′."""
    terms, features, (rows, responses) = regressors.terms, regressors.features, shift.shape
    first, t = values.shape[1] - responses, 0
    u, pull, weight, change = (
        np.empty((responses, rows)),
        np.empty(rows),
        np.empty(rows),
        np.empty(rows),
    )
    for i in range(rows):
        for a in range(responses):
            u[a, i] = values[i, first + a] + shift[i, a]
    while t < coefficients.size:
        g = terms.target[t]
        for i in range(rows):
            k, total = np.uint64(labels[i]), 0.0
            for b in range(values.shape[1]):
                total += links.pulls[k, g, b] * values[i, b]
            pull[i], weight[i], change[i] = total, links.cross[k, g, g], 0.0
        while t < coefficients.size and terms.target[t] == g:
            f, h = terms.factors[t, 0] - len(features), terms.factors[t, 1] - len(features)
            left = features[terms.factors[t, 0]] if f < 0 else u[f]
            right = features[terms.factors[t, 1]] if h < 0 else u[h]
            centre, spread, score, squares = terms.centre[t], terms.spread[t], 0.0, 0.0
            for i in range(rows):
                term = left[i] * right[i] - centre
                score += term * pull[i]
                squares += term * term * weight[i]
            squares, old = squares / spread**2, coefficients[t]
            coefficients[t] = draw_coefficient(
                rng, score / spread + old * squares, squares, terms.kept[t]
            )
            step = (coefficients[t] - old) / spread
            for i in range(rows if step != 0.0 else 0):
                moved = step * (left[i] * right[i] - centre)
                change[i] += moved
                pull[i] -= moved * weight[i]
            t += 1
        for i in range(rows):
            for a in range(responses):
                values[i, first + a] -= change[i] * terms.loadings[g, a]
                shift[i, a] += change[i] * terms.loadings[g, a]
