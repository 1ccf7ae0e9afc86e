"""Numbers that stand for no answer, such as -99, or 8 and 9 after a scale from 1 to 5.

The functions take a column's distinct `values` in order, and their `counts`.
"""

import math
import re

import numpy as np

from mnarimpute.arrays import Floats, Ints

MOST_CODES = 6  # at one end of a column, such as 994 to 999
NEIGHBOURS = 10  # distinct values on each side of a heap
RARE = math.log(100)  # a pattern is no accident if its log odds against are over this

_NINES = re.compile(r"9*[7-9]|9+[4-9]|9{3,}\d|9{2,}\.9*[6-9]")
_REPEATED = re.compile(r"(66|77|88|(\d)\2{2,})(\.[6-8]+)?")


def suspect_codes(values: Floats, counts: Ints) -> list[float]:
    """The values that are heaped, and lie apart from the column's own distribution.

    >>> suspect_codes(np.array([1.0, 2, 3, 4, 8, 9]), np.array([30, 50, 20, 2, 6, 7]))
    [8.0, 9.0]
    >>> suspect_codes(np.array([81.0, 83, 84, 90, 98, 99]), np.array([5, 1, 1, 3, 15, 16]))
    [98.0, 99.0]
    """
    if len(values) < 3:
        return []
    coded = np.isin(values, _heaped_nines(values, counts))
    coded |= np.isin(values, _negatives(values, counts))
    for side in (1, -1):
        rest, tallies = values[~coded][::side], counts[~coded][::side]
        coded |= np.isin(values, _apart_at_the_end(rest, tallies))
    coded |= np.isin(values, _after_a_scale(values[~coded], counts[~coded]))
    return [float(value) for value in values[coded]]


def _is_conventional(value: float) -> bool:
    """Whether it is written as codes are: 9, 98, 9997, 77, 6666 or 999.9, of either sign."""
    digits = f"{abs(value):.15g}"
    return bool(_NINES.fullmatch(digits) or _REPEATED.fullmatch(digits))


def _apart_at_the_end(values: Floats, counts: Ints) -> Floats:
    """The most of the last values that stand together beyond a gap."""
    for k in range(min(MOST_CODES, len(values) - 2), 0, -1):
        if _stand_apart(values[:-k], counts[:-k], values[-k:], counts[-k:]):
            return values[-k:]
    return values[:0]


def _stand_apart(body: Floats, body_counts: Ints, codes: Floats, counts: Ints) -> bool:
    """The gap is measured in the widest of the body's last steps, which grow along a tail."""
    gap, span, rows = abs(codes[0] - body[-1]), abs(body[-1] - body[0]), counts.sum()
    steps, last = gap / np.abs(np.diff(body[-6:])).max(), body_counts[-6:]
    if all(map(_is_conventional, codes)) and not 0 < codes[0] < min(body[-1], 10):
        nines = all(abs(code) > 90 and _NINES.fullmatch(f"{abs(code):.15g}") for code in codes)
        far = gap > 3 * span and (rows > 2 or nines) and len(body) > len(codes)
        # A scale that ends while still common has no stragglers. A thinning tail would spread
        # its rows over the gap, and not put them all on one value.
        abrupt = steps >= 3 and last[-1] >= max(10, last[-2] / 4) and abs(codes).max() < 100
        heaped = counts.mean() >= 3 and (counts.max() >= 2 * np.median(last) or gap > span / 10)
        unlikely = steps >= 2 and (counts - 1).sum() * math.log(steps) > RARE + (rows < 5)
        # A top code is one value, so several heaps need hardly any gap.
        several = len(codes) > 1 and steps > 1 and counts.min() >= max(6, 3 * last.max())
        return bool(far or abrupt or several or (heaped and unlikely and gap > span / 20))
    round_ = not (codes % 10).any()
    heaped = max(5, 0.01 * body_counts.sum()) <= counts.min()
    remote = len(body) > 12 and gap > 3 * span  # so far off that any share of rows may be codes
    if (
        not (heaped and (remote or rows <= body_counts.sum() / 3))
        or len(codes) > 1 + round_
        or (codes % 1).any()
        or not 4 <= len(body) <= (np.inf if round_ else 12)
    ):
        return False
    if codes[-1] == 0:
        return len(codes) == 1 and steps > 3 and _cannot_be_zero(body, body_counts, rows)
    if min(body[-6:].min(), codes[0]) > 0:  # round amounts thin out in proportion
        ratios = np.abs(np.diff(np.log([*body[-6:], codes[0]])))
        steps = min(steps, 2 * ratios[-1] / ratios[:-1].max())
    return bool(steps > 4 and gap > span * (0.5 if round_ else 3))


def _cannot_be_zero(body: Floats, counts: Ints, zeros: int) -> bool:
    """Zeros are real, unless they are few in a measure such as a height."""
    mean = np.average(body, weights=counts)
    variance = np.average((body - mean) ** 2, weights=counts)
    return bool(len(body) > 12 and zeros < 0.15 * counts.sum() and mean**2 > 16 * variance)


def _after_a_scale(values: Floats, counts: Ints) -> Floats:
    """A heap past an empty level, or an 8 or a 9 with more rows than a top code could have."""
    if 4 <= len(values) <= 8 and values[0] == 1 and (np.diff(values[:-1]) == 1).all():
        heaped = max(10, 2 * counts[-2]) <= counts[-1] <= counts.sum() / 4
        if heaped and values[-1] > values[-2] + 1 and values[-1] % 1 == 0:
            return values[-1:]
    if not (6 <= len(values) <= 10 and values[-1] in (8, 9) and (np.diff(values) == 1).all()):
        return values[:0]
    for k in (2, 1) if values[-1] == 9 else (1,):
        body, last, before = counts[:-k], counts[-k - 1], counts[-k - 2]
        peak, root = body.argmax(), np.sqrt(body)
        one_peak = (np.diff(root[: peak + 1]) > -1).all() and (np.diff(root[peak:]) < 1).all()
        tail = last * last / (before - last) if last < 0.7 * before else np.inf
        heaped = np.sqrt(counts[-k:].sum()) > np.sqrt(tail) + np.sqrt(last) + 1
        heaped &= counts[-k:].min() > last
        if one_peak and (heaped or (k == 2 and values[0] == 1 and _rises_again(counts))):
            return values[-k:]
    return (
        values[-2:]
        if values[-1] == 9 and values[0] >= 1 and _hides_an_eight(counts)
        else values[:0]
    )


def _hides_an_eight(counts: Ints) -> bool:
    """Whether 9 has far more rows than the fall from 7 to 8 leaves, though 8 fits that fall."""
    seven, eight, nine = counts[-3:]
    falls = counts[-4] > seven > 2 * eight and nine > eight >= nine / 2
    return bool(falls and np.sqrt(nine) > eight / np.sqrt(seven - eight) + 2.5)


def _rises_again(counts: Ints) -> bool:
    """Whether both last values break a steady decline. A top code would be the last alone."""
    ratio = counts[-4:-2].sum() / counts[-5:-3].sum()
    expected = ratio * (counts[-3] + ratio * counts[-4]) / 2
    if ratio > 0.65 or np.sqrt(counts[-2]) < np.sqrt(expected) + 1:
        return False
    return bool(np.sqrt(counts[-2:].sum()) > np.sqrt(expected / (1 - ratio)) + 2.5)


def _negatives(values: Floats, counts: Ints) -> Floats:
    """A few whole negative numbers in a column that has no others, unless they are its tail."""
    k = int(np.searchsorted(values, 0))
    codes, rest = values[:k], values[k:]
    if not 1 <= k <= MOST_CODES or len(rest) < 2 or (codes % 1).any() or counts[:k].max() < 3:
        return values[:0]
    if not all(code > -10 or code % 10 == 0 or _is_conventional(code) for code in codes):
        return values[:0]
    apart = np.diff(values[: k + 1]).max() > 1.5 * np.diff(rest[:6]).max()
    if rest[-1] <= -2 * codes[0] and (not apart or np.array_equal(values, -values[::-1])):
        return values[:0]  # a scale such as -2 to 2
    roots = np.sqrt(counts[: k + 2])
    tapers = (np.diff(roots) > -0.7).all() and roots[0] < 0.85 * roots[-2:].max()
    if len(rest) > 12:  # a long range may just start below 0
        tapers |= (
            roots.max() < 1.5 * np.sqrt(counts[k + 1 : k + 4].mean())
            and counts[:k].max() <= counts[k : k + 3].max()
        )
    heaped = counts[0] >= (3 if apart else 8) or codes[-1] < -5 - 3 * np.diff(rest[:6]).max()
    return codes if heaped and (apart or not tapers) else values[:0]


def _heaped_nines(values: Floats, counts: Ints) -> Floats:
    """Conventional codes that tower over their neighbours, wherever they lie.

    Large answers heap on round numbers, so those do not count against a code. Prices in 99 do.
    """
    sizes, round_ = np.abs(values), values % 5 == 0
    two_digits = np.isin(sizes, [77, 88, 98, 99]) & (values[-1] != 100)
    possible = (counts >= 4) & ((sizes > 100) | two_digits)
    heaps = np.flatnonzero(possible & (~round_ | (sizes > 9000) & (values % 10 != 0)))
    heaps = np.array([i for i in heaps if _is_conventional(values[i])], int)
    usual = np.where(round_ & (sizes > 500), 1, counts)
    usual[heaps], found = 0, []
    for i in heaps:
        nearby = usual[max(i - NEIGHBOURS, 0) : i + NEIGHBOURS + 1].max()
        sure = sizes[i] > 900 and counts[i] >= 4 * nearby
        if nearby and (sure or np.sqrt(counts[i]) > np.sqrt(2 * nearby) + 2):
            found.append(values[i])
    # Among real values, a lone 998 or 77 is more often a heap than a code.
    return np.array(
        found if any(abs(v) > 1000 or abs(v) % 100 >= 99 or v < 0 for v in found) else []
    )
