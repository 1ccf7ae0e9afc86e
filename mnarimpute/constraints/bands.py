"""Finding a category that another column fixes: a flag, a band, or a town's region."""

from collections.abc import Hashable, Iterator
from itertools import pairwise

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.expressions import quoted
from mnarimpute.table.codebook.derivation import Derivation, Numbers, Variables
from mnarimpute.table.column import CATEGORICAL_KINDS

# Two answers that are merely close can agree in a few dozen rows, and twins in a few more.
FEWEST_ROWS, FEWEST_FOR_TWINS = 60, 200
CHANCE = 1e-12
STRAYS = 0.002  # the share of the rows that may be in the wrong band
MOST_BANDS, NEIGHBOURS = 25, 6
FIRST_LOOK = 300  # rows


def find_classes(target: Hashable, numbers: Numbers, variables: Variables) -> Iterator[Derivation]:
    """Each way in which one other column fixes a category."""
    y = numbers[target]
    for name, x in numbers.items():
        if name == target or len(rows := np.flatnonzero(~np.isnan(x + y))) < FEWEST_ROWS:
            continue
        first = rows[:: len(rows) // FIRST_LOOK + 1]
        if variables[name].kind in CATEGORICAL_KINDS:
            if _is_function(x[first], y[first]) and _is_lookup(x[rows], y[rows]):
                yield Derivation(quoted(name), (name,), found=True)
            continue
        changes = np.count_nonzero(np.diff(y[first][np.argsort(x[first])]))
        step = variables[name].support.step
        if changes < MOST_BANDS + 5 and (gaps := _gaps_between_bands(x[rows], y[rows], step)):
            falling = np.median(x[rows][y[rows] == y[rows].max()]) <= gaps[0][0]
            yield Derivation(_written(name, gaps, falling=bool(falling)), (name,), found=True)


def _is_function(x: Floats, y: Floats) -> bool:
    return len(np.unique(x + 1j * y)) == len(np.unique(x))


def _is_lookup(x: Floats, y: Floats) -> bool:
    levels, counts = len(np.unique(x)), np.unique(y, return_counts=True)[1]
    repeats, alike = len(x) - levels, np.sum((counts / len(y)) ** 2)
    enough = repeats >= (FEWEST_ROWS if levels > len(counts) else FEWEST_FOR_TWINS)
    return bool(enough and alike**repeats < CHANCE and _is_function(x, y))


def _gaps_between_bands(x: Floats, y: Floats, step: float) -> list[tuple[float, float]]:
    """The values on either side of each edge, if the levels of y are bands of x."""
    from scipy.special import gammaln

    levels, counts = np.unique(y, return_counts=True)
    chance = gammaln(len(levels) + 1) + gammaln(counts + 1).sum() - gammaln(len(y) + 1)
    values = np.unique(x)
    if not 2 <= len(levels) <= min(MOST_BANDS, len(values) / 2) or chance > np.log(CHANCE):
        return []
    bands = sorted((np.sort(x[y == level]) for level in levels), key=np.median)
    places = [
        int(np.argmin(above.searchsorted(values, "right") - below.searchsorted(values, "right")))
        for below, above in pairwise(bands)
    ]
    if (np.diff([*places, len(values) - 1]) <= 0).any():
        return []
    strays = sum(np.sum(values[places].searchsorted(own) != k) for k, own in enumerate(bands))
    # Groups that lie apart were not cut from one scale. Zero stands apart from any amount.
    steps = np.diff(values)
    near = (
        np.delete(steps[max(k - NEIGHBOURS, 0) : k + NEIGHBOURS + 1], min(k, NEIGHBOURS))
        for k in places
    )
    joined = all(
        values[k] == 0 or steps[k] <= 8 * max(own.mean(), step)
        for k, own in zip(places, near, strict=True)
    )
    return (
        [(values[k], values[k + 1]) for k in places] if joined and strays <= STRAYS * len(x) else []
    )


def _written(name: Hashable, gaps: list[tuple[float, float]], *, falling: bool = False) -> str:
    """A flag is `falling` if its "yes" lies below the edge.

    >>> _written("bmi", [(29.9, 30.2)]), _written("age", [(17, 18), (64, 66)])
    ('bmi >= 30', 'cut(age, [18, 65])')
    >>> _written("grams", [(2495, 2523)], falling=True)
    'grams < 2500'
    """
    if len(gaps) == 1:
        edge = _roundest(*gaps[0], closed=True)
        signs = ("<", "<=") if falling else (">=", ">")
        return f"{quoted(name)} {signs[bool(edge == gaps[0][0])]} {edge:.15g}"
    edges = ", ".join(f"{_roundest(*gap, closed=False):.15g}" for gap in gaps)
    return f"cut({quoted(name)}, [{edges}])"


def _roundest(low: float, high: float, *, closed: bool) -> float:
    """The number with the fewest digits above `low` and up to `high`; `low` too if `closed`."""
    for decimals in range(-15, 16):
        for unit in (10, 5):
            size = unit * 10.0 ** -(decimals + 1)
            for edge in (high, low / 2 + high / 2, low):
                edge = round(round(edge / size) * size, decimals + 1) + 0.0
                if low < edge <= high or (closed and edge == low):
                    return float(edge)
    return high
