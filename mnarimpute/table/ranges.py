"""Gaps that are known to lie in a range: brackets, detection limits and top codes."""

import numbers
import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError
from mnarimpute.numeric import as_numbers, converts_to_numbers, decimals_of
from mnarimpute.phrases import declaration, level_label
from mnarimpute.table.column import end_columns
from mnarimpute.table.numerals import GAPS, parse_numbers

STEPS_BELOW_LIMIT = 50
_FORMS = [
    r"(?:(?P<closed><=|≤|up to|at most)|<|under|below|less than) *(?P<high>.+)",
    r"(?:(?P<closed>>=|≥|at least)|>|over|above|more than) *(?P<low>.+)",
    r"(?P<low>.+?) *(?P<closed>\+|or more|and over)",
    r"(?P<high>.+?) *(?P<closed>or less)",
    r"(?P<low>.*?\d.*?) *(?P<closed>[-–—]| to ) *(?P<high>.+)",
]


class Limit(NamedTuple):
    """One end of the range in which a column's gaps lie."""

    column: Hashable
    end: Hashable  # a number, or the name of a column
    upper: bool
    strict: bool = False
    rule: str | None = None  # the rule that stated it, if one did

    @property
    def source(self) -> Hashable | None:
        """The column that holds the end, unless it is a number."""
        return None if isinstance(self.end, numbers.Real) else self.end

    @property
    def text(self) -> str:
        ends = (self.column, level_label(self.end))[:: 1 if self.upper else -1]
        return self.rule or f"{ends[0]} ≤ {ends[1]}"

    def values(self, data: pd.DataFrame) -> Floats:
        """The end in each row, and infinity where it is blank."""
        if isinstance(self.end, numbers.Real):
            return np.full(len(data), float(self.end))
        if not converts_to_numbers(data[self.end]):
            raise DataError(
                f"Column {self.end!r} limits {self.column!r}, so it must hold numbers or blanks."
            )
        values = as_numbers(data[self.end])
        return np.where(np.isnan(values), np.inf if self.upper else -np.inf, values)


def ranges_of(
    name: Hashable, limits: Iterable[Limit], data: pd.DataFrame, step: float = 0.0
) -> tuple[Floats, Floats]:
    """The lower and upper end for each of a column's gaps. They are infinite in the other rows."""
    ends, gaps = np.full((2, len(data)), -np.inf), data[name].isna().to_numpy()
    for limit in (limit for limit in limits if limit.column == name):
        end = limit.values(data) * (-1 if limit.upper else 1)
        if limit.strict:
            end = end + np.maximum(step / 100, 1e-12 * np.abs(np.nan_to_num(end)) + 1e-100)
        np.maximum(ends[int(limit.upper)], end, out=ends[int(limit.upper)], where=gaps)
    return ends[0], -ends[1]


def decimals_below(limit: float, decimals: int | None) -> int | None:
    """A grid fine enough to tell the values under a limit apart. Whole numbers mostly stay so."""
    if decimals is None or not 0 < limit < np.inf or (decimals == 0 and limit > 2):
        return decimals
    return max(decimals, int(np.ceil(np.log10(STEPS_BELOW_LIMIT / limit))))


class Written(NamedTuple):
    """Cells of text as numbers or ranges. Each array is NaN where a cell does not have that."""

    exact: Floats
    low: Floats
    high: Floats


def read_written(texts: list[str], decimal: str = ".") -> Written:
    """
    >>> [own.tolist() for own in read_written(["7", "<5", "20,000-30,000", "90+"])]
    [[7.0, nan, nan, nan], [nan, nan, 20000.0, 90.0], [nan, 4.0, 30000.0, nan]]
    """

    def read(cells: list[str | None]) -> Floats:
        cleaned = [cell and cell.encode(errors="replace") for cell in cells]
        return parse_numbers(pa.array(cleaned, pa.string())).values[decimal]

    exact = read([*texts])
    forms = [
        _form(text) if np.isnan(value) else {} for text, value in zip(texts, exact, strict=True)
    ]
    low, high = (read([form.get(key) for form in forms]) for key in ("low", "high"))
    unread = np.sum(
        [[k in form for form in forms] for k in ("low", "high")] & np.isnan([low, high]), 0
    )
    low[unread > 0] = high[unread > 0] = np.nan
    grid = decimals_of(np.unique(np.r_[exact, low, high][~np.isnan(np.r_[exact, low, high])]))
    for k in (k for k, form in enumerate(forms) if form and not form["closed"] and not unread[k]):
        if (decimals := decimals_below(high[k], grid)) is not None:  # the end itself is excluded
            low[k], high[k] = np.round([low[k] + 0.1**decimals, high[k] - 0.1**decimals], decimals)
    return Written(exact, low, high)


def with_written_ranges(table: pd.DataFrame, name: Hashable) -> None:
    """Turn a column of numbers and ranges into numbers, and add a column for each end."""
    taken = [own for own in end_columns(name) if own in table]
    if len(taken) == 2 and converts_to_numbers(table[name]):  # it has been done
        return
    if taken:
        raise DataError(
            f"The ranges in {name!r} go into a new column {taken[0]!r}. Rename that one."
        )
    codes, distinct = pd.factorize(table[name])
    mark = table.attrs.get("decimal", ".")
    texts = [
        cell.strip() if isinstance(cell, str) else str(cell).replace(".", mark) for cell in distinct
    ]
    written = read_written(texts, mark)
    for k in np.flatnonzero(np.isnan(written).all(axis=0)).tolist():
        if texts[k] and texts[k] not in GAPS:
            raise DataError(
                f"Column {name!r} holds {texts[k]!r:.80}, which is neither a number nor a range "
                "such as <5, 20-30 or 90+. Correct it, or declare it a gap with "
                f"{declaration(name, 'missing', [distinct[k]])}."
            )
    for own, values in zip((name, *end_columns(name)), written, strict=True):
        table[own] = np.append(values, np.nan)[codes]


def range_among_numbers(texts: list[str], decimal: str = ".") -> str | None:
    """A cell that is a range, if most of these distinct cells are plain numbers."""
    if not any(re.search(r"\d", text) and _form(text.strip()) for text in texts):
        return None
    written = read_written([text.strip() for text in texts], decimal)
    ranges, plain = ~np.isnan(written[1:]).all(axis=0), np.sum(~np.isnan(written.exact))
    mixed = ranges.any() and plain >= 5 and plain + ranges.sum() >= 0.8 * len(texts)
    return texts[int(ranges.argmax())] if mixed else None


def _form(text: str) -> dict[str, str]:
    found = (re.fullmatch(form, text[:100], re.IGNORECASE) for form in _FORMS)
    return next((match.groupdict() for match in found if match), {})
