"""Rows far larger than the respondents, where a trend on the model's scale could go anywhere.

Such a row is imputed as if it were the size of the largest respondents, and its amounts are then
multiplied up: at most in proportion to its size, and only if the large respondents show a trend.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.mixture.scale import LatentScale
from mnarimpute.table.incomplete import IncompleteTable

EDGE_ROWS = 5  # the edge is this far down the respondents, so that no single row sets it
FAR, APART = 2.0, 5.0  # times the largest respondent; times the next, for a likely gross error
TOP_SHARE, TREND_ROWS = 0.3, (15, 500)  # of the respondents, from whom the trend is taken
TIGHT = 0.8  # the squared rank correlation from which it counts in full


class Extrapolation(NamedTuple):
    limits: Mapping[Hashable, tuple[float, float]]  # where a predictor is far, and its edge
    factors: Floats  # (incomplete rows, responses)

    @classmethod
    def of(cls, table: IncompleteTable, scales: Mapping[Hashable, LatentScale]) -> Self:
        """On untransformed scales a trend is a straight line, which is followed as it is."""
        codebook, limits, fitted = table.codebook, {}, table.as_fitted
        factors = np.ones((len(table.rows), len(codebook.responses)))
        amounts = {j: n for j, n in enumerate(codebook.responses) if _is_amount(table, n)}
        for name in (n for n in codebook.predictors if _is_amount(table, n)):
            x, seen = table.column(name)[table.rows], fitted.column(name)[fitted.in_scope]
            curved = any(scales[own].transform.power != 1 for own in (name, *amounts.values()))
            limit, edge = _limits(seen[fitted.answered[fitted.in_scope]])
            if curved and (far := x > limit).any():
                limits[name] = limit, edge
                for j, response in amounts.items():
                    power = elasticity(seen, fitted.column(response)[fitted.in_scope])
                    factors[far, j] = np.maximum(factors[far, j], (x[far] / edge) ** power)
        return cls(limits, factors)

    def held(self, name: Hashable, x: Floats) -> Floats:
        limit, edge = self.limits.get(name, (np.inf, np.inf))
        return np.where(x > limit, edge, x)


def _limits(seen: Floats) -> tuple[float, float]:
    top = np.sort(seen)[-EDGE_ROWS:]
    if len(seen) < TREND_ROWS[0] / TOP_SHARE or seen.min() < 0 or top[0] == 0:
        return np.inf, np.inf
    trusted = np.append(np.flatnonzero(top[1:] > APART * top[:-1]), -1)[0]
    return FAR * float(top[trusted]), float(top[0])


def elasticity(x: Floats, y: Floats) -> float:
    """d log|y| / d log x among the largest x, held from 0 to 1, by Theil and Sen's robust slope.

    A loose relation counts for less, as the largest units on one measure are seldom as extreme on
    another.
    """
    from scipy.stats import spearmanr, theilslopes

    usable = (x > 0) & (np.abs(y) > 0)
    logs = np.log(np.abs([x[usable], y[usable]]))
    top = np.argsort(logs[0], kind="stable")[-int(np.clip(TOP_SHARE * usable.sum(), *TREND_ROWS)) :]
    if len(top) < TREND_ROWS[0] or not np.ptp(logs[:, top], axis=1).all():
        return 0.0
    slope, closeness = theilslopes(logs[1, top], logs[0, top])[0], spearmanr(logs[0], logs[1])[0]
    return float(np.clip(slope, 0, 1) * min(closeness**2 / TIGHT, 1))


def _is_amount(table: IncompleteTable, name: Hashable) -> bool:
    variable = table.codebook.variables[name]
    unbounded = (
        variable.kind in ("continuous", "amount", "count") and variable.support.upper == np.inf
    )
    return unbounded and name not in table.codebook.design


NO_EXTRAPOLATION = Extrapolation({}, np.ones((1, 1)))
