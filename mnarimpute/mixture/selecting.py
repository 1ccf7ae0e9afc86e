"""Choosing the terms that the sampler weighs, by score tests on the pilot run.

There are too many products to offer them all. Those with hardly any evidence would be drawn as 0
nearly always, so leaving them out changes little.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.inference.relations import Relation
from mnarimpute.mixture.features import Feature
from mnarimpute.mixture.pilot import PilotRun
from mnarimpute.mixture.regression import Terms

MOST_TERMS, ROWS_PER_TERM = 160, 5
FEW = 1_000_000  # possible terms times rows; past this, chance finds would be many or very small
LEAST_SQUARE, CLEAR_SQUARE = 3.0, 16.0  # of a term's t statistic: to be weighed, and to be kept
LEAST_OWN = 0.2  # of a term's variance, given the stronger terms
MOST_INFLATION = 10  # of a factor's variance, by the other responses


class Products:
    """Every term that could be chosen, as a pair of factors. Factor 0 is the constant 1."""

    def __init__(
        self, features: Sequence[Feature], values: Floats, latents: Sequence[Hashable], u: Floats
    ) -> None:
        self.factors, self.first = np.column_stack([values.T, u]), len(values)
        self.owners = [None, *(feature.column for feature in features), *latents]
        self.columns = np.array([self.owners.index(owner) for owner in self.owners])
        alone = [f for f, own in enumerate(features, 1) if own.kind == "smooth"]
        paired = np.setdiff1d(np.arange(1, len(self.owners)), alone)
        self.linear = [0, *paired[paired < self.first]]
        a, b = (paired[own] for own in np.triu_indices(len(paired), 1))
        pairs = np.column_stack([a, b])[self.columns[a] != self.columns[b]]
        self.pairs = np.vstack([np.array([[0] * len(alone), alone], np.int64).T, pairs])
        self.centre = self._sums(self.factors, self.factors) / len(u)
        squares = self._sums(self.factors**2, self.factors**2) / len(u)
        self.spread = np.sqrt(np.maximum(squares - self.centre**2, 1e-12))

    def evidence(self, residual: Floats) -> tuple[Floats, Floats]:
        """Each term's squared t statistic, robust to uneven variance, and its n R²."""
        weighted, total = (
            self.factors * (residual - residual.mean())[:, None],
            len(residual) * residual.var(),
        )
        score = self._sums(weighted, self.factors)
        variance = self._sums(weighted**2, self.factors**2) + self.centre**2 * total
        variance -= 2 * self.centre * self._sums(weighted, weighted)
        return score**2 / (variance + 1e-12), (score / self.spread) ** 2 / (total + 1e-12)

    def values(self, terms: Ints, given: Sequence[int]) -> Floats:
        """Some terms, less their regression on the `given` factors."""
        x, values = self.factors[:, given], self.factors[:, self.pairs[terms]].prod(axis=2)
        return np.asarray(values - x @ np.linalg.lstsq(x.T @ x, x.T @ values, 1e-10)[0])

    def apart_from(self, g: int) -> Flags:
        """The terms that vary, and have no factor from the column of response g."""
        others = (self.columns[self.pairs] != self.columns[self.first + g]).all(axis=1)
        return np.asarray(others & (self.spread > 1e-4))

    def named(self, named: Sequence[Relation], g: int) -> Flags:
        """The terms that, with response g, are made of the columns of a named relation."""
        found, target = np.zeros(len(self.pairs), bool), self.owners[self.first + g]
        for outcome, names, form in named:
            if target in (columns := {outcome, *names}):
                left, right = np.array([owner in columns for owner in self.owners])[self.pairs].T
                alone = (self.pairs[:, 0] == 0) & (form != "linear")
                found |= right & (left if len(names) > 1 else alone)
        return found

    def kin(self, terms: Flags) -> Flags:
        """These terms, and the other products of the same two columns."""
        columns = np.sort(self.columns[self.pairs], axis=1) @ [len(self.owners), 1]
        return terms | (np.isin(columns, columns[terms]) & (self.pairs[:, 0] > 0))

    def _sums(self, left: Floats, right: Floats) -> Floats:
        return np.asarray((left.T @ right)[self.pairs[:, 0], self.pairs[:, 1]])


def select_terms(
    pilot: PilotRun,
    features: Sequence[Feature],
    latents: Sequence[Hashable],
    named: Sequence[Relation],
) -> Terms:
    """`latents` has each response's column."""
    products = Products(features, pilot.features, latents, pilot.responses)
    pairs, precision = products.pairs, np.linalg.inv(pilot.covariance)
    order = _order(products, pilot.given_others(), [own.outcome for own in named])
    rank, root = np.argsort(order), np.linalg.cholesky(pilot.covariance[np.ix_(order, order)])
    innovations = pilot.innovations(order)
    # A factor's gaps are drawn one by one, which mixes badly if it is collinear or mostly blank.
    loose = (precision.diagonal() * pilot.covariance.diagonal() < MOST_INFLATION) & (
        pilot.seen > 0.4
    )
    usable = np.append(np.ones(products.first, bool), loose)[pairs].all(axis=1)
    latest = np.append(np.full(products.first, -1), rank)[pairs].max(axis=1)
    scores, kept = np.zeros((len(order), len(pairs))), np.zeros((len(order), len(pairs)), bool)
    for place, g in enumerate(order.tolist()):
        allowed = (latest < place) & products.apart_from(g)
        scores[place] = (allowed & usable) * products.evidence(innovations[place])[0]
        kept[place] = allowed & products.named(named, g)
    room = min(MOST_TERMS, len(pilot.responses) // ROWS_PER_TERM)
    least = np.sort(scores, axis=None)[::-1][room:].max(initial=LEAST_SQUARE)
    possible = scores > 0
    if possible.sum() * len(pilot.responses) > FEW:
        least = max(least, _least_discovery(scores[possible]))
    for place in np.flatnonzero((scores > least).any(axis=1)).tolist():
        own = np.flatnonzero(scores[place] > least)
        given = [*products.linear, *(products.first + order[:place])]
        scores[place, own] = _in_turn(
            products.values(own, given), innovations[place], scores[place, own]
        )
    clear = scores > max(least, CLEAR_SQUARE, 2 * np.log(possible.sum() + 1))
    kept |= np.array([products.kin(own) for own in clear]) & possible
    places, chosen = np.nonzero(kept | (scores > least))
    loadings = np.array(root.T[np.ix_(rank, rank)], float, order="C")
    centre, spread = products.centre[chosen], products.spread[chosen]
    return Terms(pairs[chosen], order[places], centre, spread, kept[places, chosen], loadings)


def _least_discovery(squares: Floats) -> float:
    """The t² above which chance explains at most half the terms (Benjamini & Hochberg 1995)."""
    from scipy.special import chdtri

    limits = chdtri(1, 0.5 * np.arange(1, len(squares) + 1) / len(squares))
    return float(limits[np.sort(squares)[::-1] > limits].min(initial=limits[0]))


def _in_turn(terms: Floats, residual: Floats, squares: Floats) -> Floats:
    """Each term's t² given the stronger ones, or 0 if they nearly make it up.

    Terms that stand in for one another add noise, and their coefficients mix slowly.
    """
    gram, score = terms.T @ terms, terms.T @ residual
    start, found = gram.diagonal() + 1e-9, np.zeros(len(squares))
    robustness = squares * start / (score**2 + 1e-12)
    while (left := gram.diagonal() > LEAST_OWN * start).any():
        now = left * np.minimum(robustness * score**2 / (gram.diagonal() + 1e-9), squares)
        if now[best := now.argmax()] <= LEAST_SQUARE:
            break
        found[best], slopes = now[best], gram[best] / gram[best, best]
        gram, score = gram - np.outer(slopes, gram[best]), score - slopes * score[best]
    return found


def _order(products: Products, given_others: Floats, outcomes: list[Hashable]) -> Ints:
    """Responses that products of the others explain come late, and named outcomes last."""
    strength = []
    for g, residual in enumerate(given_others):
        robust, size = products.evidence(residual)
        counted = (
            (robust > CLEAR_SQUARE)
            & (products.pairs[:, 1] >= products.first)
            & products.apart_from(g)
        )
        strength.append((products.owners[products.first + g] in outcomes, size[counted].sum()))
    return np.array(sorted(range(len(strength)), key=strength.__getitem__))
