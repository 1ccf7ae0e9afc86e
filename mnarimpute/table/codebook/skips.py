"""Finding the questions that were not asked of everyone, from the pattern of the gaps.

Rows that answer other items but almost never this one, in some levels or range of a filter, were
routed past it. A record of who responded marks rows in the same way, and must be told apart.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Flags
from mnarimpute.expressions import Condition
from mnarimpute.notices import notice
from mnarimpute.table.codebook.conditions import Conditions, read_conditions
from mnarimpute.table.codebook.declarations import Declarations, Doubt, Reading
from mnarimpute.table.codebook.filters import MOST_LEVELS, STRAYS, Filter, Silence
from mnarimpute.table.codebook.kinds import FEW_LEVELS
from mnarimpute.table.codebook.naming import may_be_outcomes, named_like_fieldwork, names_topic
from mnarimpute.table.codebook.refusals import is_refusal
from mnarimpute.table.column import CATEGORICAL_KINDS, NUMERIC_KINDS

SAMPLE = 20_000  # rows on which filters are shortlisted
EXACT = 0.02  # a filter matches some gaps exactly if it misses under this share of them


class Skip(NamedTuple):
    item: Hashable
    condition: str
    unasked: Flags
    doubt: Doubt | None  # if the data cannot tell it from nonresponse


class Others(NamedTuple):
    """What each row has of the other columns with gaps."""

    responded: Flags  # whether it has any
    main_share: np.ndarray  # of the items that have more than a few gaps
    main_count: int


def main_items(blanks: Flags) -> Flags:
    """All but the items with only a few gaps, which may be covariates that nonrespondents have."""
    shares = blanks.mean(axis=0)
    return np.asarray(shares >= min(0.05, 0.2 * shares.max()))


def find_skips(
    data: pd.DataFrame,
    items: list[Hashable],
    gappy: list[Hashable],
    kinds: Mapping[Hashable, str],
    declared: Declarations,
) -> Iterator[Skip]:
    """The skip of each item, and of each `gappy` covariate, for which none is declared."""
    usable = [
        name
        for name in data
        if kinds[name] in NUMERIC_KINDS + CATEGORICAL_KINDS
        and declared.design.get(name, "strata") == "strata"
    ]
    answers = np.array([data[name].notna() for name in items + gappy]).T
    main = np.append(main_items(~answers[:, : len(items)]), np.zeros(len(gappy), bool))
    counts, main_counts = answers.sum(axis=1), answers[:, main].sum(axis=1)
    stated = {name: own.applies for name, own in declared.columns.items() if own.applies}
    texts = {name: text for name, text in stated.items() if text != "always"}
    conditions = dict(read_conditions(texts, data))
    shortlist = _shortlist(data, usable, answers)
    filters = {name: Filter.of(data[name]) for own in shortlist for name in own}
    unasked = {name: own.fails(data) for name, own in conditions.items()}
    for j in np.argsort(-answers.sum(axis=0), kind="stable"):  # a filter comes before its items
        item, answered, count = (items + gappy)[j], answers[:, j], int(main.sum() - main[j])
        if item in stated or answered.all():
            continue
        share = (main_counts - answered * main[j]) / max(count, 1)
        allowed = [
            own
            for own in map(filters.__getitem__, shortlist[j])
            if not _depends(own.name, item, conditions)
            and np.mean(own.codes[answered] < 0) < 0.5
            and np.sum(answered & unasked.get(own.name, False)) <= STRAYS * answered.sum()
        ]
        others = Others(counts - answered > 0, share, count)
        if found := _skip(item, data, answered, others, allowed, declared):
            conditions[item], unasked[item] = (
                Condition(found.condition, data.columns),
                found.unasked,
            )
            yield found


def _shortlist(data: pd.DataFrame, names: list[Hashable], answered: Flags) -> list[list[Hashable]]:
    """For each item, the columns that are worth trying as its filter."""
    rows, shortlist = (
        slice(None, None, len(data) // SAMPLE + 1),
        [list[Hashable]() for _ in answered.T],
    )
    for name in names:
        own = Filter.of(data[name].iloc[rows])
        if 1 < len(own.levels) <= (np.inf if own.numeric else MOST_LEVELS):
            for j in np.flatnonzero(own.may_silence(answered[rows])):
                shortlist[j].append(name)
    return shortlist


def _depends(name: Hashable, item: Hashable, conditions: Conditions) -> bool:
    reads = conditions[name].columns if name in conditions else ()
    return name == item or any(_depends(other, item, conditions) for other in reads)


def _skip(
    item: Hashable,
    data: pd.DataFrame,
    answered: Flags,
    others: Others,
    filters: list[Filter],
    declared: Declarations,
) -> Skip | None:
    """Take the filter that explains most of the gaps, then search the rows that it leaves."""
    parts, unasked, unsure = list[str](), np.zeros(len(data), bool), False
    while True:
        verdicts = [
            (own, sure)
            for filter in filters
            for own, sure in _verdict(filter, item, answered, ~unasked, others, declared)
            if not _is_property_of(filter, data[item])
        ]
        if not verdicts:
            break
        explained = np.array([np.sum(own.rows & ~unasked & ~answered) for own, _ in verdicts])
        near = (verdicts[k] for k in np.flatnonzero(explained >= 0.98 * explained.max()))
        best, sure = min(near, key=lambda own: (not own[1], len(own[0].filter.levels)))
        parts, unasked, unsure = [*parts, best.condition], unasked | best.rows, unsure or not sure
    if not parts:
        return None
    condition = " and ".join(parts)
    told = notice("skip or gap", column=item, condition=condition)
    readings = [
        Reading("it was asked only there", "applies", condition),
        Reading("the other rows did not respond, and are to be imputed", "applies", "always"),
    ]
    return Skip(item, condition, unasked, Doubt(item, told, readings) if unsure else None)


def _verdict(
    filter: Filter,
    item: Hashable,
    answered: Flags,
    open_: Flags,
    others: Others,
    declared: Declarations,
) -> Iterator[tuple[Silence, bool]]:
    """The filter's silence unless it is nonresponse, and whether it is surely a skip."""
    labels = [] if filter.numeric else filter.levels.tolist()
    fieldwork = named_like_fieldwork(filter.name, item) and may_be_outcomes(filter.name, labels)
    linked = names_topic(filter.name, item) and not fieldwork
    silence = filter.silence(answered, open_ & others.responded, linked=linked)
    witnessed = silence is not None  # by the other answers of its rows
    if not witnessed and filter.name not in declared.design:
        silence = filter.silence(answered, open_, linked=linked)
    if silence is None:
        return
    silent, gaps = silence.rows & open_, open_ & ~answered
    exact = _covers(silent, gaps)
    complete = bool((filter.codes[: len(answered) - declared.added] >= 0).all())
    flag_like = len(filter.levels) == 2 and set(filter.levels.tolist()) == {0, 1}
    answers_main = others.main_share[silent].mean() > 0.5
    zeros = filter.levels[silence.levels].tolist() == [0]
    if linked or (zeros and exact and 0 in several(declared.column(filter.name).real)):
        yield silence, True
    elif fieldwork and (exact or not answers_main):
        return
    elif not witnessed:
        if _may_be_routed(silence, gaps & ~others.responded, others, flag_like):
            yield silence, False
    elif not (complete and exact and _marks_nonrespondents(silent, open_ & ~others.responded)):
        yield silence, not (complete and flag_like and (exact or not answers_main))
    elif np.mean(others.main_share[silent] > 0) > 0.5:  # a block of questions looks like this too
        yield silence, False


def _may_be_routed(silence: Silence, unit: Flags, others: Others, flag_like: bool) -> bool:
    """Rows that answered nothing are unit nonrespondents, unless a filter is as likely."""
    filter, levels, exact = (
        silence.filter,
        silence.filter.levels[silence.levels],
        _covers(silence.rows, unit),
    )
    if silence.rows.mean() < 0.1 or silence.rows[unit].mean() < (
        0.8 if others.main_count > 1 else 0.5
    ):
        return False  # a group in which nobody responded
    if filter.numeric and len(filter.levels) > 5:
        if levels.tolist() == [0]:
            return not (exact and others.main_count)  # such as the length of the interview
        # A lower age limit is common. Without answers at large values, a trend is followed.
        return bool(
            silence.levels[0] and not (filter.levels % 1).any() and filter.levels[-1] <= 120
        )
    # Beside a single item, a flag of 0 and 1 is as likely to be its filter.
    return not (exact and ((flag_like and others.main_count) or any(map(is_refusal, levels))))


def _covers(silent: Flags, gaps: Flags) -> bool:
    return bool(np.sum(gaps & ~silent) <= EXACT * gaps.sum() and np.sum(gaps & ~silent) <= 2)


def _marks_nonrespondents(silent: Flags, unit: Flags) -> bool:
    """Whether the rows with no other answer are nearly all silent, as under a response flag."""
    return bool(silent.mean() ** np.sum(unit & silent) < 1e-3 and silent[unit].mean() > 0.9)


def _is_property_of(filter: Filter, item: pd.Series) -> bool:
    """Whether the item has one value in each of many groups, as a household's rent has."""
    if len(filter.levels) <= FEW_LEVELS or len(filter.levels) > MOST_LEVELS:
        return False
    return bool(item.groupby(filter.codes).nunique().max() == 1)
