"""Random numbers that numba's generators do not offer.

A call to the C library would keep a loop from compiling to vector instructions. So the truncated
normal is made of polynomials, which are good to about 1e-9.
"""

import math

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.compiled import inlined, leaf_kernel

FARTHEST = 36.0  # SDs; probabilities beyond underflow
LEAST_MASS, LANES = 1e-280, 8


def _scaled_tail(t: float) -> float:
    """Φ(−x) exp(x²/2) / t at t = 4/(4 + x), which is smooth enough for one polynomial."""
    x = 4 / t - 4
    return 0.5 * math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) / t


_FIT = np.polynomial.Chebyshev.interpolate(np.vectorize(_scaled_tail), 14, (4 / (4 + FARTHEST), 1))
_TAIL = _FIT.convert(kind=np.polynomial.Polynomial).coef[::-1].copy()


@inlined
def vector_exp(x: float) -> float:
    """exp(x) for −700 < x ≤ 0, as 2^k times a Taylor series."""
    k = np.int64(x / math.log(2.0) - 0.5)
    rest, series = x - k * math.log(2.0), 1.0
    for power in range(9, 0, -1):
        series = 1.0 + rest * (1.0 / power) * series
    return float(series * np.int64((k + 1023) << 52).view(np.float64))


@inlined
def vector_log(x: float) -> float:
    """log(2^k m) = k log 2 + 2 artanh((m − 1)/(m + 1)), with m near 1."""
    k = (np.float64(x * math.sqrt(2.0)).view(np.int64) >> 52) - 1023
    m = np.int64(np.float64(x).view(np.int64) - (k << 52)).view(np.float64)
    s, series = (m - 1.0) / (m + 1.0), 0.0
    for power in range(11, 0, -2):
        series = 2.0 / power + s * s * series
    return float(k * math.log(2.0) + s * series)


@inlined
def normal_probability(x: float) -> float:
    """Φ(x), which keeps its digits in the left tail."""
    distance = min(abs(x), FARTHEST)
    t, series = 4.0 / (4.0 + distance), 0.0
    for power in range(len(_TAIL)):
        series = _TAIL[power] + t * series
    tail = t * series * vector_exp(-0.5 * distance * distance)
    return tail if x < 0 else 1.0 - tail


@inlined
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
    q = math.sqrt(-2.0 * vector_log(max(tail, 1e-300)))
    top = (-7.784894002430293e-03 * q - 0.3223964580411365) * q - 2.400758277161838
    top = ((top * q - 2.549732539343734) * q + 4.374664141464968) * q + 2.938163982698783
    low = (7.784695709041462e-03 * q + 0.3224671290700398) * q + 2.445134137142996
    low = (low * q + 3.754408661907416) * q + 1.0
    return top / low if p < 0.5 else -top / low


@inlined
def truncated_normal(uniform: float, lower: float, upper: float) -> tuple[float, float]:
    """A quantile of the standard normal within limits, and the log probability of those limits."""
    flip = lower > -upper  # work in the left tail, where probabilities keep their digits
    low, high = (-upper if flip else lower), (-lower if flip else upper)
    below = normal_probability(low)
    mass = normal_probability(high) - below
    z = normal_quantile(below + (1.0 - uniform if flip else uniform) * mass)
    z = min(max(z, low), high) if mass > LEAST_MASS else high
    return -z if flip else z, vector_log(mass) if mass > LEAST_MASS else -0.5 * z * z


@leaf_kernel
def truncate_each(cells: Floats, count: int) -> None:
    """From lines of uniforms, lower and upper limits, write `truncated_normal` over the first two.

    The lines must have room to round `count` up to whole vectors.
    """
    first, second, third = cells[0], cells[1], cells[2]
    for c in range((count + LANES - 1) // LANES * LANES):
        first[c], second[c] = truncated_normal(first[c], second[c], third[c])


@leaf_kernel
def draw_log_gamma(rng: np.random.Generator, shape: float) -> float:
    """The log of a Gamma(shape, 1) draw; the draw itself underflows when the shape is small."""
    if shape >= 1.0:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1.0)) - rng.standard_exponential() / shape
