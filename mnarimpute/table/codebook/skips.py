"""Finding the questions that were not asked of everyone, from the pattern of the gaps."""

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.expressions import quoted
from mnarimpute.notices import Quote
from mnarimpute.numeric import as_numbers, holds_numbers

_NEGATIVES = {"no", "n", "none", "never", "false", "0", "0.0"}
_FILLERS = {"any", "did", "does", "has", "have", "is", "own", "owns"}
_FIELDWORK = re.compile(
    r"resp|answer|complet|return|particip|observ|miss|status|interview|contact|flag|mode\b|"
    r"weight|wgt|^wt"
)
FEWEST_UNASKED = 50


class Filter(NamedTuple):
    """A column whose "no" or 0 might skip other questions."""

    name: Hashable
    condition: str
    binary: bool
    skipped: Flags
    asked: Flags


def named_like_fieldwork(name: Hashable) -> bool:
    """Whether the name is that of a record of the survey, such as "responded" or "status"."""
    return bool(_FIELDWORK.search(str(name).lower()))


def as_filter(column: pd.Series, kind: str) -> Filter | None:
    """The column as a filter, unless it has no such value or is named like a fieldwork record."""
    if kind not in ("binary", "amount", "count") or named_like_fieldwork(column.name):
        return None
    if holds_numbers(column):
        no, skipped = 0, as_numbers(column) == 0
    else:
        codes, labels = pd.factorize(column)
        noes = [k for k, label in enumerate(labels) if str(label).strip().lower() in _NEGATIVES]
        if len(noes) != 1:
            return None
        no, skipped = labels.tolist()[noes[0]], codes == noes[0]
    if skipped.sum() < 3:
        return None
    asked = ~skipped & column.notna().to_numpy()
    return Filter(column.name, f"{quoted(column.name)} != {no!r}", kind == "binary", skipped, asked)


def skip_condition(
    name: Hashable, blank: Flags, others_answered: Floats, filters: Iterable[Filter]
) -> Quote | None:
    """The condition under which an item applies, by the filter that explains most of its gaps.

    `others_answered` is each row's share of the other main items that have answers.
    """
    fitting = (f for f in filters if f.name != name and _skips(f, name, blank, others_answered))
    best = max(fitting, key=lambda f: f.skipped.sum(), default=None)
    return best and Quote(best.condition, int(best.skipped.sum()), f"{quoted(best.name)} != …")


def _skips(filter: Filter, name: Hashable, blank: Flags, others_answered: Floats) -> bool:
    """Unless their names show the link, the filter must be told from a response flag."""
    if not blank[filter.skipped].all() or blank[filter.asked].all():
        return False
    if _names_topic(filter.name, name):
        return True
    responded = (others_answered > 0) | ~blank
    explained = np.count_nonzero(filter.skipped & responded)
    if explained < 5 or blank[responded].mean() ** explained > 1e-6:
        return False
    if others_answered[filter.skipped].mean() <= 0.5:
        return False
    if filter.binary:  # a flag for this item would match its gaps exactly
        return bool(blank[filter.asked & responded].any())
    return bool(explained >= 0.5 * np.count_nonzero(blank & responded))


def _names_topic(filter: Hashable, item: Hashable) -> bool:
    """Whether the filter's name is the item's topic, as "exports" is for "export_value"."""
    topic, words = _stems(filter) - _FILLERS, _stems(item)
    return bool(topic) and topic <= words and min(map(len, topic)) >= 3


def _stems(name: Hashable) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(name))
    return {w if w in _FILLERS else w.removesuffix("s")[:5] for w in map(str.lower, words)}


def sharp_cuts(column: pd.Series, blanks: Flags) -> Iterator[tuple[int, str, int]]:
    """Items that stop being answered at a value of a column of whole numbers, such as an age.

    Yields an item's position in `blanks`, the condition under which it has answers, and how many
    rows are at that limit.
    """
    values, responded = as_numbers(column), ~blanks.all(axis=1)
    for j, blank in enumerate(blanks.T):
        seen = values[~blank]
        ends = ((">=", -1, np.fmin.reduce(seen)), ("<=", 1, np.fmax.reduce(seen)))
        for relation, side, end in ends:
            unasked = np.count_nonzero(responded & (side * values > side * end))
            at_end = ~blank[responded & (values == end)]
            if unasked >= FEWEST_UNASKED and at_end.sum() >= 5 and at_end.mean() >= 0.05:
                yield j, f"{quoted(column.name)} {relation} {end:.15g}", len(at_end)
