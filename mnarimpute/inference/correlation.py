"""Pearson's correlation as an estimand."""

from dataclasses import dataclass

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.estimands import Estimand, Estimator, Linearised
from mnarimpute.inference.terms import Term


@dataclass(frozen=True)
class Correlation(Estimand):
    """The weighted Pearson correlation, over the rows that have both. Pooled on Fisher's scale."""

    x: str
    y: str

    def estimator(self, domains: Domains) -> Estimator:
        def compute(index: int) -> Linearised:
            x, y = (domains.columns.numbers(name, index) for name in (self.x, self.y))
            split = domains.split(index, np.isnan(x) | np.isnan(y))
            (a, x_varies), (b, y_varies) = _standardised(split, x), _standardised(split, y)
            r = split.sum(split.weigh(a * b)) / split.sizes
            r = np.where(x_varies & y_varies, np.clip(r, -1, 1), np.nan)
            own = split.weigh(a * b - split.per_row(r) * (a**2 + b**2) / 2)
            # A perfect correlation has no variance, and rounding must not give it one.
            imperfect = np.abs(r) < 1 - 1e-14
            scores = split.scores(own * split.per_row(imperfect / split.sizes))
            linear = Linearised(r[:, None], split.df, split, scores, lone=split.lone)
            return linear.replicated(lambda: _in_replicates(split, a, b))

        term = Term.of("correlation", f"{self.x}, {self.y}", [self.x, self.y], scale="fisher")
        return Estimator(domains, [term], compute)


def _standardised(split: DomainRows, values: Floats) -> tuple[Floats, Flags]:
    """The values with mean 0 and variance 1 in each domain, and whether they vary there."""
    mean = split.sum(split.weigh(values)) / split.sizes
    centred = np.where(split.listed, values - split.per_row(mean), 0)
    variance = split.sum(split.weigh(centred**2)) / split.sizes
    varies = variance > (1e-14 * mean) ** 2
    return centred * split.per_row(np.where(varies, variance, np.nan) ** -0.5), varies


def _in_replicates(split: DomainRows, a: Floats, b: Floats) -> Floats:
    sums = (split.replicate_sums(own) for own in (a, b, a * b, a**2, b**2))
    x, y, xy, xx, yy = (own / split.replicate_sizes for own in sums)
    spread = (xx - x**2) * (yy - y**2)
    return np.asarray((xy - x * y) / np.sqrt(np.where(spread > 1e-14, spread, np.nan)))
