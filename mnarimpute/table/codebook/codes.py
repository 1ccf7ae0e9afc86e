"""Signs that a column is not what it seems: undeclared missing codes, and numbers held as text."""

import re

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.phrases import declaration
from mnarimpute.table.codebook.kinds import FEW_LEVELS, number_as_text, stands_out, tally

LARGEST = 1e100
MOST_CODES = 5  # in one column, such as 996 to 999
_NINES = re.compile(r"9+[6-9]|7{2,}|8{2,}|9{3,}\.9+")


def misread(column: pd.Series, kind: str) -> Notice | None:
    """Say what is wrong if the column holds an undeclared missing code, or numbers as text."""
    if not holds_numbers(column):
        return _numbers_as_text(column, kind)
    values, counts = tally(column)
    if kind in ("nominal", "identifier") or not (codes := suspect_codes(values, counts)):
        return None
    return _describe_codes(column, codes, counts[np.isin(values, codes)])


def boundless(column: pd.Series) -> Notice | None:
    """Say so if a numeric column holds an infinity, or a number too large to square."""
    if not holds_numbers(column) or not (np.abs(as_numbers(column)) > LARGEST).any():
        return None
    return notice("too large", column=column.name, limit=LARGEST)


def stray_level(column: pd.Series) -> Notice | None:
    """Say so if a scale such as 1 to 5 is followed by a 7, 8 or 9, which may mean "don't know"."""
    values, counts = tally(column)
    scale = values < 7
    if not 2 <= scale.sum() < len(values) or not np.isin(values, np.arange(10)).all():
        return None
    ends_early = values[~scale][0] - values[scale][-1] >= 3
    if not ends_early or counts[scale][-1] < max(10, 0.05 * counts.sum()):
        return None
    return _describe_codes(column, values[~scale].tolist(), counts[~scale])


def suspect_codes(values: Floats, counts: Ints) -> list[float]:
    """Which of a column's distinct values, in order, look like codes such as -99 or 999999.

    >>> suspect_codes(np.array([-99, 0, 12.5, 40, 310]), np.array([6, 9, 1, 1, 1]))
    [-99.0]
    """
    if len(values) < 3:
        return []
    found = {
        *_nines_beyond(values, counts),
        *_nines_beyond(values[::-1], counts[::-1]),
        *_small_negatives(values, counts),
        *_heaped_nines(values, counts),
    }
    return sorted(map(float, found))


def _nines_beyond(values: Floats, counts: Ints) -> Floats:
    """Runs of nines at the start of the values, far from all the rest."""
    found = values[:0]
    for k in range(1, min(MOST_CODES, len(values) - 2) + 1):
        if not _NINES.fullmatch(f"{abs(values[k - 1]):.15g}"):
            break
        code, rest = values[k - 1], values[k:]
        step, span = abs(rest[0] - code), abs(rest[-1] - rest[0])
        if counts[:k].max() == 1:
            apart = abs(code) >= 999 and step > 10 * span
        elif abs(code) in (77, 88):
            apart = step > 3 * span
        else:
            apart = step > span * max(0.25, 5 / len(rest))
        if apart or (code < 0 <= rest.min() and counts[:k].max() > 1 and abs(code) > 90):
            found = values[:k]
    return found


def _small_negatives(values: Floats, counts: Ints) -> Floats:
    """Some of -1 to -9, as the only negatives, when they are apart or heaped."""
    k = np.searchsorted(values, 0)
    codes, rest = values[:k], values[k:]
    if not 1 <= k <= MOST_CODES or len(rest) < 2 or not np.isin(codes, np.arange(-9, 0)).all():
        return values[:0]
    if np.array_equal(values, -values[::-1]):  # a scale from -2 to 2
        return values[:0]
    apart = counts[0] >= 3 and np.diff(values[: k + 1]).max() > 1.5 * np.diff(rest[:6]).max()
    heaped = len(rest) > FEW_LEVELS and counts[:k].max() > 3 * counts[values > 0][:5].max()
    return codes if apart or heaped else values[:0]


def _heaped_nines(values: Floats, counts: Ints) -> Floats:
    """Runs of nines in among the other values. 999 and 9999 may be prices, so need more rows."""
    sure = [-(10**digits - 1) for digits in range(2, 10)] + [10**d - 1 for d in range(5, 12)]
    places = np.flatnonzero(np.isin(values, [999, 9999, *sure]))
    heaps = [i for i in places if stands_out(counts, i)]
    others = counts[(values != 0) & ~np.isin(values, values[heaps])].max(initial=0)
    return values[[i for i in heaps if values[i] in sure or counts[i] > 5 * others]]


def _describe_codes(column: pd.Series, codes: list[float], counts: Ints) -> Notice:
    typed = [int(code) if code == int(code) else code for code in codes]
    declared = f"{declaration(column.name, 'missing', typed)} or --missing {typed[0]}"
    return notice(
        "suspect code",
        column=column.name,
        codes=Quote(" or ".join(map(str, typed)), int(counts.min())),
        rows=int(counts.sum()),
        declared=Quote(declared, int(counts.min()), "its missing codes"),
    )


def _numbers_as_text(column: pd.Series, kind: str) -> Notice | None:
    if (example := number_as_text(column, kind)) is None:
        return None
    declared, quote = declaration(column.name, "kind", "nominal"), Quote(repr(example), 1)
    return notice("numbers as text", column=column.name, example=quote, declared=declared)
