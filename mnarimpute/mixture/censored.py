"""Columns with values known only to lie in a range, where the exact ones alone would mislead.

Their transform is the one under which a censored regression fits best. That regression also gives
each range a stand-in value, from which the scale and the truncation bounds are taken.
"""

from collections.abc import Sequence

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.mixture.transforms import CUBE_ROOT, SAMPLE, Transform
from mnarimpute.table.censoring import CensoredFit
from mnarimpute.table.codebook.support import Support

MOST_PREDICTORS, ROWS_PER_PREDICTOR = 12, 20
# In log likelihood. What lies in a range hardly tells a root from a logarithm, and a wrong root
# piles values up near zero, so it needs the clearer evidence.
CHARGES = {0: 2, CUBE_ROOT: 4}
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over the unit interval, in any order


def with_stand_ins(
    lower: Floats, upper: Floats, others: Floats, options: Sequence[Transform], support: Support
) -> tuple[Transform, Floats]:
    """The best of the options, and a value for each row. `others` has the possible predictors."""
    wide = lower < upper
    low = np.where(wide, lower - support.step / 2, lower)
    high = np.where(wide, upper + support.step / 2, upper)
    low[wide & (lower <= support.least)] = -np.inf  # the model knows of no bound
    sample, design = slice(None, None, len(low) // SAMPLE + 1), _design(lower, upper, others)

    def fitted(transform: Transform) -> tuple[float, Transform, CensoredFit]:
        first, last = map(transform.forward, (low[sample], high[sample]))
        fit = CensoredFit.of(first, last, design[sample])
        jacobian = np.log(transform.derivative(low[sample][~wide[sample]])).sum()
        return fit.log_likelihood + jacobian - CHARGES.get(transform.power, 0), transform, fit

    _, transform, fit = max(map(fitted, options), key=lambda own: own[0])
    shares, values = np.arange(1, wide.sum() + 1) * GOLDEN % 1, lower.copy()
    least = np.maximum(lower[wide], np.minimum(support.least, upper[wide]))
    first, last = map(transform.forward, (least - support.step / 2, high[wide]))
    drawn = transform.backward(fit.quantiles(first, last, design[wide], shares))
    values[wide] = np.clip(support.round(drawn), least, upper[wide])
    return transform, values


def _design(lower: Floats, upper: Floats, others: Floats) -> Floats:
    """A constant, and the predictors that go most with the order of the values."""
    seen = ~np.isnan(others)
    centred = np.where(
        seen, others - np.nansum(others, axis=0) / np.maximum(seen.sum(axis=0), 1), 0
    )
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    middles = np.clip(lower, -1e150, 1e150) + np.clip(upper, -1e150, 1e150)
    closeness = np.abs(np.sort(middles).searchsorted(middles) @ centred)
    count = min(MOST_PREDICTORS, len(lower) // ROWS_PER_PREDICTOR)
    return np.column_stack([np.ones(len(lower)), centred[:, np.argsort(-closeness)[:count]]])
