"""Random numbers that numba's generators do not offer."""

import math

import numpy as np

from mnarimpute.compiled import kernel


@kernel
def normal_quantile(p: float) -> float:
    """Φ⁻¹(p) by Acklam's rational approximation, with a relative error near 1e-9."""
    tail = min(p, 1.0 - p)
    if tail > 0.02425:
        q = p - 0.5
        r = q * q
        top = (-39.69683028665376 * r + 220.9460984245205) * r - 275.9285104469687
        top = ((top * r + 138.3577518672690) * r - 30.66479806614716) * r + 2.506628277459239
        low = (-54.47609879822406 * r + 161.5858368580409) * r - 155.6989798598866
        low = ((low * r + 66.80131188771972) * r - 13.28068155288572) * r + 1.0
        return q * top / low
    q = math.sqrt(-2.0 * math.log(max(tail, 1e-308)))
    top = (-7.784894002430293e-03 * q - 0.3223964580411365) * q - 2.400758277161838
    top = ((top * q - 2.549732539343734) * q + 4.374664141464968) * q + 2.938163982698783
    low = (7.784695709041462e-03 * q + 0.3224671290700398) * q + 2.445134137142996
    low = (low * q + 3.754408661907416) * q + 1.0
    return top / low if p < 0.5 else -top / low


@kernel
def truncated_normal(uniform: float, lower: float, upper: float) -> tuple[float, float]:
    """A quantile of the standard normal within limits, and the probability of those limits."""
    sign = 1.0
    if lower > -upper:  # work in the left tail, where probabilities keep their digits
        lower, upper, uniform, sign = -upper, -lower, 1.0 - uniform, -1.0
    below = 0.5 * math.erfc(-lower / math.sqrt(2.0)) if lower > -38.0 else 0.0
    mass = 0.5 * math.erfc(-upper / math.sqrt(2.0)) - below
    if mass < 1e-290:
        return sign * upper, 1e-290
    return sign * min(max(normal_quantile(below + uniform * mass), lower), upper), mass


@kernel
def draw_log_gamma(rng: np.random.Generator, shape: float) -> float:
    """The log of a Gamma(shape, 1) draw; the draw itself underflows when the shape is small."""
    if shape >= 1.0:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1.0)) - rng.standard_exponential() / shape
