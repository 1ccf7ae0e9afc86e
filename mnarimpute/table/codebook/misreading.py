"""Doubts about what a column's cells hold: missing codes, refusals, and numbers held as text."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.table.codebook.codes import suspect_codes
from mnarimpute.table.codebook.declarations import Declarations, Doubt, Reading
from mnarimpute.table.codebook.kinds import number_as_text, tally
from mnarimpute.table.codebook.refusals import is_dont_know, is_refusal, shared_labels
from mnarimpute.table.column import CATEGORICAL_KINDS, IN_CELLS, UNUSABLE_KINDS, Column
from mnarimpute.table.identifiers import named_like_identifier
from mnarimpute.table.ranges import range_among_numbers

LARGEST = 1e100
MOST_LABELS = 200  # that are searched for refusals
_HIDE_GAPS = ("suspect code", "ranges as text")


def cell_doubts(
    data: pd.DataFrame, kinds: dict[Hashable, str], declared: Declarations
) -> Iterator[Doubt]:
    """Those about the columns that are named, or that would be items if their codes were blank."""
    names = [
        name
        for name in data
        if name in declared.named or (declared.items is None and name not in declared.design)
    ]
    for name in names:
        doubt = misread(data[name], kinds[name], declared.column(name))
        # A complete column that cannot be numbers at all is no item, and is merely set aside.
        if doubt and (
            name in declared.named or data[name].hasnans or doubt.notice.kind in _HIDE_GAPS
        ):
            yield doubt
    # A complete covariate is never drawn, so a refusal in it is a level like any other.
    covariates, possible = declared.covariates, set(names).difference(declared.covariates or ())
    gappy = {n for n in (data if covariates is None else covariates) if data[n].hasnans}
    drawn = (n for n in data if n in possible or n in gappy)
    labelled = (n for n in drawn if kinds[n] in CATEGORICAL_KINDS and not holds_numbers(data[n]))
    tallies = {name: data[name].value_counts(sort=False) for name in labelled}
    tallies = {name: own[own > 0] for name, own in tallies.items() if len(own) <= MOST_LABELS}
    shared = shared_labels({name: own / own.sum() for name, own in tallies.items()})
    for name, counts in tallies.items():
        yield from _refusals(data, counts, name, shared, declared)


def misread(column: pd.Series, kind: str, stated: Column) -> Doubt | None:
    """What is wrong if the column holds an undeclared missing code, or numbers as text."""
    name = column.name
    if kind in ("empty", "limit") or stated.kind in ("nominal", *UNUSABLE_KINDS):
        return None
    if not holds_numbers(column):
        if kind in ("text", "identifier", "nominal") and (cell := _written_range(column)):
            readings = [
                Reading("those are ranges in which the values lie", "between", IN_CELLS),
                Reading("it is not needed", "kind", "text"),
                Reading("they are codes", "kind", "nominal"),
            ]
            told = notice("ranges as text", column=name, example=Quote(repr(cell), 1))
            return Doubt(name, told, readings)
        if (example := number_as_text(column, kind)) is None:
            return None
        told = notice("numbers as text", column=name, example=Quote(repr(example), 1))
        return Doubt(
            name,
            told,
            [
                Reading("it is not needed", "kind", "text"),
                Reading("they are codes", "kind", "nominal"),
            ],
        )
    if fault := boundless(column):
        return Doubt(name, fault, [Reading("it is not needed", "kind", "text")])
    values, counts = tally(column)
    suspects = [] if kind in ("nominal", "identifier") else suspect_codes(values, counts)
    codes = [int(c) if c.is_integer() else c for c in suspects if not stated.vouches_for(c)]
    return _code_doubt(name, codes, counts[np.isin(values, codes)], stated) if codes else None


def boundless(column: pd.Series) -> Notice | None:
    """Say so if a numeric column holds an infinity, or a number too large to square."""
    if holds_numbers(column) and (np.abs(as_numbers(column)) > LARGEST).any():
        return notice("too large", column=column.name, limit=LARGEST)
    return None


def _written_range(column: pd.Series) -> str | None:
    texts = list({str(cell): None for cell in column.iloc[:: len(column) // 2000 + 1].dropna()})
    return (
        None
        if named_like_identifier(column.name)
        else range_among_numbers(texts, column.attrs.get("decimal", "."))
    )


def _refusals(
    data: pd.DataFrame,
    counts: pd.Series,
    name: Hashable,
    shared: set[Hashable],
    declared: Declarations,
) -> Iterator[Doubt]:
    """A "don't know" can be an answer, so it is one once the column's codes have been declared."""
    stated, drawn = declared.column(name), data[name].hasnans or name in (declared.items or ())
    unsure = drawn and stated.missing is None
    codes = [
        label
        for label in counts.index.tolist()
        if is_refusal(label) or (unsure and (is_dont_know(label) or label in shared))
    ]
    codes = [label for label in codes if not stated.vouches_for(label)]
    marked = data[name].isin(codes).to_numpy()
    if not codes or len(codes) > len(counts) - 2:
        return
    # In a complete column that marks the rows with gaps, a refusal is an outcome of the fieldwork.
    if (
        drawn
        or data[marked].isna().any(axis=1).mean() < 0.9
        or data[~marked].isna().any(axis=1).mean() > 0.8
    ):
        yield _code_doubt(name, codes, counts[counts.index.isin(codes)], stated)


def _code_doubt(name: Hashable, codes: list[Any], counts: Any, stated: Column) -> Doubt:
    quote = Quote(" or ".join(map(repr, codes)), int(counts.min()))
    readings = [
        Reading("that means no answer", "missing", [*stated.codes, *codes]),
        Reading("that is a real answer", "real", [*several(stated.real), *codes]),
    ]
    return Doubt(
        name, notice("suspect code", column=name, codes=quote, rows=int(counts.sum())), readings
    )
