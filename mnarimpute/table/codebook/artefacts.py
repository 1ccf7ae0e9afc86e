"""Columns that the file made and no respondent did: running numbers, and formulas over blanks."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Flags, Floats
from mnarimpute.notices import notice
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.table.codebook.declarations import Declarations, Doubt, Reading
from mnarimpute.table.codebook.kinds import FEW_LEVELS
from mnarimpute.table.codebook.naming import named_like_fieldwork, names_topic
from mnarimpute.table.column import NUMERIC_KINDS, UNUSABLE_KINDS

FOLLOWS, STRAIGHT = 0.5, 0.98  # R² of an item on a counter that is a measurement, and surely is


def counter_role(x: Floats, items: list[Floats]) -> str | None:
    """What to do with a column of distinct whole numbers, or None if it is an ordinary covariate.

    "unrelated" and "sorted" numbers are set aside, and a "trend" is used. Where the gaps come in
    blocks, a trend along the file would be extrapolated, so the counter is "doubtful".
    """
    if len(x) < 6 or (x % 1 != 0).any() or len(pd.unique(x)) < len(x):
        return None
    steps = np.diff(x[order := np.argsort(x)])
    numbers, in_order = np.mean(steps == 1) >= 0.8, np.mean(np.diff(x) > 0) >= 0.95
    if not numbers:
        beyond = (_share_beyond(x, np.isnan(y)) > 0.8 for y in items)
        return "doubtful" if any(beyond) else None
    if not in_order and len(x) < 20:
        return None
    roles = {_role_for(np.arange(len(x)), y[order], bool(in_order)) for y in items}
    return next((r for r in ("doubtful", "sorted", "trend", "related") if r in roles), "unrelated")


def _role_for(x: np.ndarray, y: Floats, in_order: bool) -> str:
    seen = ~np.isnan(y)
    if seen.sum() < 5 or not np.ptp(y[seen]):
        return "unrelated"
    r2, steps = np.corrcoef(x[seen], y[seen])[0, 1] ** 2, np.diff(y[seen])
    if r2 < FOLLOWS and r2 * seen.sum() < 12:
        return "unrelated"
    is_sorted = seen.sum() >= 20 and ((steps >= 0).all() or (steps <= 0).all())
    if r2 > (0.9999 if is_sorted else STRAIGHT):
        return "trend"
    if is_sorted:
        return "sorted"
    if _in_blocks(~seen):
        return "doubtful" if r2 > FOLLOWS else "sorted"
    return "trend" if r2 > FOLLOWS or not in_order else "related"


def _in_blocks(blank: Flags) -> bool:
    """Whether many of the gaps lie in runs that are too long for chance."""
    ends = np.flatnonzero(np.diff(blank, prepend=False, append=False)).reshape(-1, 2)
    lengths = ends[:, 1] - ends[:, 0]
    long = blank.mean() ** lengths * len(blank) < 1e-3
    return bool(lengths[long].sum() > 0.2 * blank.sum())


def _share_beyond(x: Floats, blank: Flags) -> float:
    """The share of ten or more gaps at which x is outside the respondents' range."""
    if not 10 <= blank.sum() < len(x):
        return 0.0
    return float(np.mean((x[blank] < x[~blank].min()) | (x[blank] > x[~blank].max())))


def counter_doubt(name: Hashable) -> Doubt:
    readings = [
        Reading("it only numbers the rows", "kind", "identifier"),
        Reading("it is a measurement, such as time", "kind", "continuous"),
    ]
    return Doubt(name, notice("counter", column=name), readings)


def zero_doubts(
    data: pd.DataFrame, kinds: Mapping[Hashable, str], declared: Declarations
) -> Iterator[Doubt]:
    """The amounts that are 0 just where some items are blank, as a formula over them would be."""
    gappy = (name for name in data if kinds[name] not in UNUSABLE_KINDS and data[name].hasnans)
    items = [name for name in declared.items or gappy if not declared.column(name).applies]
    blanks = np.array([data[name].isna() for name in items], bool).reshape(-1, len(data)).T
    for name in (
        name for name in data if kinds[name] in NUMERIC_KINDS and name not in declared.design
    ):
        if not holds_numbers(data[name]) or declared.column(name).vouches_for(0):
            continue
        x = as_numbers(data[name])
        zero, known = x == 0, ~np.isnan(x)
        if zero.sum() < 3 or len(pd.unique(x[:2000])) <= FEW_LEVELS or named_like_fieldwork(name):
            continue
        gaps, marked = blanks[known].sum(axis=0), blanks[zero].sum(axis=0)
        inside = np.flatnonzero((marked >= 0.98 * gaps) & (gaps >= 3))
        sources = [items[j] for j in inside if not names_topic(name, items[j])]
        if not sources or blanks[zero][:, inside].any(axis=1).mean() < 0.9:
            continue
        unit = len(items) > 1 and blanks[zero].all()  # may be the length of the interview
        if not unit or any(
            _correlation(data[name][~zero], data[own][~zero]) > 0.3 for own in sources
        ):
            yield computed_doubt(name, sources, int(zero.sum()), "zero where blank", declared)


def computed_doubt(
    name: Hashable, sources: list[Hashable], rows: int, kind: str, declared: Declarations
) -> Doubt:
    real = [*several(declared.column(name).real), 0]
    readings = [
        Reading("it was computed with blanks taken as 0", "blank_with", sources),
        Reading("its values are right, and blanks mean none or not asked", "real", real),
    ]
    return Doubt(name, notice(kind, column=name, sources=sources, rows=rows), readings)


def _correlation(a: pd.Series, b: pd.Series) -> float:
    """The size of the rank correlation, or 0 if there is none."""
    with np.errstate(all="ignore"):
        ranks = pd.DataFrame({"a": as_numbers(a), "b": as_numbers(b)}) if holds_numbers(b) else None
        return (
            0.0
            if ranks is None
            else float(np.nan_to_num(abs(ranks.corr("spearman").to_numpy()[0, 1])))
        )
