"""Who is in each component: its answers, and the rows with gaps that are likely to be in it."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.imputation.fitted import Fit
from mnarimpute.phrases import printable
from mnarimpute.scenarios.kinds import Reweight, Scenario
from mnarimpute.scenarios.reweighting import RAKED_ROWS, multipliers, shares
from mnarimpute.scenarios.targets import Target
from mnarimpute.views.binning import WeightedRows
from mnarimpute.views.wording import exact_percent, number

MOST_COVARIATES, MOST_TRAITS = 30, 2
DISTINCT = 0.15  # the least difference in a share, or in a mean percentile, that is worth a word
LITTLE = 0.25  # of the change in a share that rows of which nothing is known would see
RARE = 0.03
_QUARTILES = np.array([[-0.6745, 0, 0.6745]])


class Component(NamedTuple):
    rank: int
    weight: float  # in the model
    share: float  # of the rows with gaps, under MAR
    typical: str  # in one item
    traits: str


class Components:
    """The reference draw's components, as they bear on the rows whose items are imputed."""

    def __init__(self, fit: Fit, rows: WeightedRows) -> None:
        self.fit, self.rows, self.ranked = fit, rows, fit.ranked()
        items = [fit.incomplete.names.index(name) for name in fit.items]
        drawn = np.asarray(fit.constraints.free[:, items].any(axis=1))
        self.sample = fit.predictive.in_order(drawn, RAKED_ROWS)
        self.membership = np.zeros((0, len(self.ranked.weights)))
        if len(self.sample):
            self.membership = fit.predictive.membership(self.ranked.mixture, self.sample)

    def described(self, item: Hashable) -> list[Component]:
        """Those that are common enough to show."""
        weights, among_gaps, table = self.ranked.weights, self.shares(), self.fit.components()
        centres = table.iloc[:, 2 + self.fit.items.index(item)].tolist()
        return [
            Component(k + 1, weights[k], among_gaps[k], self._typical(k, item, centres[k]), traits)
            for k, traits in enumerate(self._traits)
            if k + 1 in self.rows.common_ranks(weights)
        ]

    def shares(self, parts: Sequence[Scenario] = (), whom: str = "all") -> Floats:
        """Each one's share of these rows with gaps, once the `Reweight`s among the parts apply."""
        chosen = Target(Scenario(rows=whom), self.fit.constraints)
        membership = self.membership[chosen.groups(self.fit.constraints.given)[self.sample] >= 0]
        factors = np.ones(membership.shape[1])
        if not len(membership):
            return factors * np.nan
        for part in (part for part in parts if isinstance(part, Reweight)):
            own = self.fit.ranked(part.origin, part.rank_by)
            places = np.argsort(self.ranked.order)[own.order]
            ones = np.ones(len(places))
            factors[places] *= multipliers(part, own.weights, membership[:, places], ones)
        return shares(membership, factors)

    def shifts(self, parts: Sequence[Scenario]) -> Iterator[str]:
        """What became of the components that a scenario names, and why if that is little."""
        forms: list[Any] = [part.multiply or {} for part in parts if isinstance(part, Reweight)]
        for rank, factor in (pair for form in forms for pair in form.items()):
            before, after = (self.shares(own, parts[0].rows)[rank - 1] for own in ([], parts))
            span = f"from {exact_percent(before)} to {exact_percent(after)}"
            yield f"Rank {rank} goes {span} of the rows with gaps."
            free = factor * before / (factor * before + 1 - before + 1e-300)
            if abs(after - before) < LITTLE * abs(free - before):
                yield "That is little: what is known of each row all but settles its component."
            elif max(before, after) < RARE:
                yield "It is too rare to matter much: weight the top part, or set its share."

    def _typical(self, k: int, item: Hashable, centre: Hashable) -> str:
        if not self.rows.is_numeric(item):
            common = (self.fit.data[item] == centre).sum() >= self.rows.min_rows
            return printable(centre) if common else "a rare answer"
        if item in self.rows.codebook.computed:  # the model has no spread for it
            return number(cast(float, centre))
        support = self.rows.codebook.variables[item].support
        points = self.fit.model.scatter(self.ranked.mixture, k, [item], _QUARTILES)[0]
        points = np.sort(points).clip(support.lower, support.upper)
        low, middle, high = map(number, points.round() if support.step >= 1 else points)
        return middle if low == high else f"{middle} ({low} to {high})"

    @cached_property
    def _traits(self) -> list[str]:
        """For each component, the covariates that most set its rows apart."""
        sizes = self.membership.sum(axis=0)
        described = sizes >= max(2 * self.rows.min_rows, 3)
        found: list[list[tuple[float, str]]] = [[] for _ in sizes]
        names = [n for n in self.fit.covariates if self.rows.codebook.design.get(n) != "weights"]
        for name in names[:MOST_COVARIATES] if described.any() else ():
            contrasts = list(self._contrasts(name, self.membership / (sizes + 1e-300)))
            for own, *options in zip(found, *contrasts, strict=True):
                own += sorted(options)[-1:]
        return [
            "; ".join(words for size, words in sorted(own)[::-1][:MOST_TRAITS] if size > DISTINCT)
            * bool(enough)
            for own, enough in zip(found, described, strict=True)
        ]

    def _contrasts(self, name: Hashable, within: Floats) -> Iterator[list[tuple[float, str]]]:
        """Ways to describe a covariate, each with its strength and its words in every component."""
        places, label = self.fit.incomplete.rows[self.sample], printable(name)
        column = self.fit.data[name].iloc[places]
        if self.rows.is_numeric(name):
            percentiles = pd.Series(self.rows.numbers(name)[places]).rank(pct=True).fillna(0.5)
            gaps = (percentiles - percentiles.mean()).to_numpy() @ within
            yield [(abs(gap), f"{'higher' if gap > 0 else 'lower'} {label}") for gap in gaps]
            return
        for level, count in column.value_counts().head(MOST_COVARIATES).items():
            if count >= self.rows.min_rows:
                has = column.isin([level]).to_numpy()
                words = f"often {label} = {printable(level)}"
                yield [(share - has.mean(), words) for share in has @ within]
