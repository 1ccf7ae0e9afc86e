"""Normal regression on values that are known only to lie in intervals."""

from typing import NamedTuple, Self

import numpy as np

from mnarimpute.arrays import Floats

MOST_STEPS, CLOSE = 200, 1e-3
FARTHEST = 1e3  # SDs; it stands for an open end


class CensoredFit(NamedTuple):
    """The maximum-likelihood fit, by EM."""

    slopes: Floats
    sd: float
    log_likelihood: float

    @classmethod
    def of(cls, lower: Floats, upper: Floats, design: Floats) -> Self:
        """A value is exact where its limits are equal. `design` includes a constant."""
        inverse, wide, y = np.linalg.pinv(design), lower < upper, typical(lower, upper)
        floor = 1e-3 * (float(y.std()) or 1.0)
        sd, variance, last = 1e3 * floor, np.zeros(len(y)), -np.inf
        for _ in range(MOST_STEPS):
            mean = design @ (slopes := inverse @ y)
            sd = max(float(np.sqrt(np.mean((y - mean) ** 2 + variance))), floor)
            a, b = _scores(lower[wide], upper[wide], mean[wide], sd)
            mass = _log_mass(a, b)
            total = float(mass.sum() + np.sum(_log_density((y - mean)[~wide] / sd) - np.log(sd)))
            if total - last < CLOSE:
                break
            at_a, at_b = (np.exp(_log_density(end) - mass) for end in (a, b))
            shift, last = np.clip(at_a - at_b, a, b), total
            y[wide] = mean[wide] + sd * shift
            variance[wide] = sd**2 * np.clip(1 + a * at_a - b * at_b - shift**2, 0, 1)
        return cls(slopes, sd, total)

    def quantiles(self, lower: Floats, upper: Floats, design: Floats, shares: Floats) -> Floats:
        """For each row, the value below which that share of its interval's probability lies."""
        from scipy.special import log_ndtr, ndtri_exp

        mean = design @ self.slopes
        a, b = _scores(lower, upper, mean, self.sd)
        sign = np.where(a + b > 0, -1.0, 1.0)  # the lower tail keeps its digits
        below = np.log(np.where(sign < 0, 1 - shares, shares)) + _log_mass(a, b)
        z = ndtri_exp(np.logaddexp(log_ndtr(np.minimum(sign * a, sign * b)), below))
        return np.asarray(np.clip(mean + self.sd * sign * z, lower, upper))


def typical(lower: Floats, upper: Floats) -> Floats:
    """The middle of each interval, or its one finite end; NaN if it has none."""
    low, high = np.where(np.isinf(lower), upper, lower), np.where(np.isinf(upper), lower, upper)
    return np.where(np.isinf(low), np.nan, low) / 2 + high / 2


def _scores(lower: Floats, upper: Floats, mean: Floats, sd: float) -> tuple[Floats, Floats]:
    a, b = (np.clip((end - mean) / sd, -FARTHEST, FARTHEST) for end in (lower, upper))
    return a, np.maximum(b, a + 1e-6)


def _log_density(z: Floats) -> Floats:
    return np.asarray(-0.5 * (z**2 + np.log(2 * np.pi)))


def _log_mass(a: Floats, b: Floats) -> Floats:
    """log(Φ(b) − Φ(a)), worked out in the lower tail."""
    from scipy.special import log_ndtr

    low, high = log_ndtr(np.minimum(a, -b)), log_ndtr(np.minimum(b, -a))
    return np.asarray(high + np.log(-np.expm1(low - high)))
