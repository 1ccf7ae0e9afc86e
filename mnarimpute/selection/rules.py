"""From distance correlations to a choice of covariates."""

import numpy as np
from numpy.typing import NDArray

from mnarimpute.arrays import Flags, Floats
from mnarimpute.selection.distance import Association, Response

FALSE_DISCOVERY_RATE = 0.1
_ROLE_LEVEL = 0.01
# The skewness that the longest tail counts for. Bias correction discounts lone extremes, so their
# ordinary skewness would cost far more power than the level needs.
_LONG_TAIL = 3.0


def p_values(found: Association, responses: list[Response]) -> dict[str, Floats]:
    """Test each column against the created response, the answer and the response indicator.

    Each p allows for the number of responses, and is NaN where there is no test. `p_adjusted` is
    the smallest of the three, adjusted by Benjamini and Hochberg's procedure.
    """
    from scipy.stats import false_discovery_control

    # For each response, the rows with its commonest answer, with any answer, and with none.
    counts = [np.bincount(each.codes + 1) for each in responses]
    mode, given, blank = np.array([[c[1:].max(), c[1:].sum(), c[0]] for c in counts]).T[..., None]
    n = given + blank
    skew = np.maximum(_skewness(found.tied), _LONG_TAIL * found.median_skew**2)
    skew /= np.sqrt(np.maximum(found.rows, 1))
    created = _p_value(found.created, skew * _skewness(np.maximum(mode, blank) / n))
    answer = _p_value(found.answer, skew * _skewness(mode / given) * np.sqrt(n / given))
    nonresponse = _p_value(found.nonresponse, skew * _skewness(np.maximum(given, blank) / n))

    # With no blanks the created response is the answer, and with one answer it is the indicator.
    repeats = np.isnan(answer) != np.isnan(nonresponse)
    adjusted = _bonferroni(np.vstack([np.where(repeats, np.nan, created), answer, nonresponse]))
    tested = ~np.isnan(adjusted)
    if tested.any():
        adjusted[tested] = false_discovery_control(adjusted[tested])
    tests = {"p_created": created, "p_answer": answer, "p_nonresponse": nonresponse}
    return {name: _bonferroni(p) for name, p in tests.items()} | {"p_adjusted": adjusted}


def _skewness(tied: Floats) -> Floats:
    """The skewness of a yes/no variable whose commoner value has this share; 0 below a half."""
    share = tied.clip(0.5, 1 - 1e-12)
    return np.asarray((2 * share - 1) / np.sqrt(share * (1 - share)))


def _p_value(statistic: Floats, skew: Floats) -> Floats:
    """P(Z² > statistic + 1), for a standardised gamma variable Z with this skewness.

    With no skew that is the χ²₁ test. A rare trait that meets a rare outcome has a longer tail,
    which χ²₁ would take for a discovery. The cube root is Wilson and Hilferty's, to normality.
    """
    from scipy.special import ndtr

    def normal_score(z: Floats) -> Floats:
        root = np.cbrt(1 + skew * z / 2)
        return np.asarray(3 * z / (root**2 + root + 1) + skew / 6)

    z = np.sqrt(np.maximum(statistic + 1, 0))
    return np.asarray(ndtr(-normal_score(z)) + ndtr(normal_score(-z)))


def _bonferroni(p: Floats) -> Floats:
    """The smallest p along the first axis, times the number of tests there."""
    return np.asarray(np.minimum(np.fmin.reduce(p) * np.isfinite(p).sum(axis=0), 1))


def bears_on(kept: Flags, p_answer: Floats, p_nonresponse: Floats) -> NDArray[np.str_]:
    """What each kept column goes with most, or "both" when the other test is also clear."""
    answer, nonresponse = (np.nan_to_num(p, nan=2.0) for p in (p_answer, p_nonresponse))
    cases = [~kept, np.maximum(answer, nonresponse) <= _ROLE_LEVEL, answer <= nonresponse]
    return np.select(cases, ["neither", "both", "answer"], "nonresponse")


def ratio_rule(squared: Floats, rows: int, d_max: int) -> Flags:
    """Keep the top k ≤ d_max that maximises (ω_k + ω_k+1 + ω_k+2) / (ω_k+1 + ω_k+2 + ω_k+3).

    >>> ratio_rule(np.array([0.01, 0.3, 0.012, 0.2, 0.009, 0.011]), 300, 3).tolist()
    [False, True, False, True, False, False]
    """
    usable = np.flatnonzero(squared > 0)
    order = usable[np.argsort(-squared[usable], kind="stable")]
    keep = np.zeros(squared.size, dtype=bool)
    if order.size:
        # The rule looks three places ahead. Past the last column stand unrelated ones.
        chance = min(3 / rows, squared[order[-1]])
        threes = np.convolve(np.append(squared[order], [chance] * 3), np.ones(3), "valid")
        keep[order[: 1 + (threes[:-1] / threes[1:])[:d_max].argmax()]] = True
    return keep
