"""Telling what kind of thing a column holds.

The functions on numbers take a column's distinct `values` in order, and their `counts`.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from mnarimpute.arrays import Floats, Ints
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.table.dates import look_like_dates
from mnarimpute.table.identifiers import is_identifier, named_like_identifier
from mnarimpute.table.numerals import parse_numbers

FEW_LEVELS = 12  # up to this many distinct numbers, often repeated, are an ordinal scale
MOST_CODES = 100  # in a list such as of industries
_DATES = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}


def infer_kind(column: pd.Series, *, named: bool = False) -> str:
    """One of the kinds in `mnarimpute.table.column`.

    A column that the user `named` for the model is never taken for a numeric identifier, and its
    text is a category if any of it repeats.

    >>> infer_kind(pd.Series([0, 0, 0, 12.5, 310.2, 47.1, 8.3]))
    'amount'
    """
    if not holds_numbers(column):
        return _label_kind(column.dropna(), named)
    values, counts = tally(column)
    if len(values) < 2:
        return "constant" if len(values) else "empty"
    repeated = 2 < len(values) <= counts.sum() / 2
    if repeated and _whole(values) and named_like_identifier(column.name):
        return "nominal"
    if not named and is_identifier(column, len(values)):
        return "identifier"
    if column.hasnans and is_code_list(values, counts):
        return "ordinal"
    return _number_kind(values, counts)


def tally(column: pd.Series) -> tuple[Floats, Ints]:
    """A numeric column's distinct values in order, and how often each occurs."""
    numbers = as_numbers(column)
    return np.unique(numbers[~np.isnan(numbers)], return_counts=True)


def is_code_list(values: Floats, counts: Ints) -> bool:
    """Whether the values repeat, with holes between them where a quantity would have rows.

    Round amounts do that too, but they thin out into a tail of single values.
    """
    if not 2 < len(values) <= MOST_CODES:
        return False
    repeated = np.delete(counts, counts.argmax())  # zeros aside
    if np.sum(repeated == 1) > 0.1 * repeated.sum():
        return False
    if counts[values % 5 == 0].sum() > counts.sum() / 2 and counts[-3:].max() <= 2:
        return False
    step = next((10.0**-d for d in range(3) if np.allclose(values.round(d), values, 0, 1e-9)), 0)
    beside = np.minimum(counts[1:], counts[:-1])[np.diff(values) > 1.5 * step]
    return bool(np.maximum(beside - 2, 0).sum() >= 10)


def piled_up(counts: Ints) -> bool:
    """Whether the last value is far commoner than those before it: a top code."""
    return bool(counts[-1] >= 3) and _towers(counts[-1], counts[-6:-1], counts.sum())


def stands_out(counts: Ints, index: int | np.integer) -> bool:
    """Whether one value is far commoner than its neighbours: a heap."""
    neighbours = np.concatenate([counts[max(index - 2, 0) : index], counts[index + 1 : index + 3]])
    return _towers(counts[index], neighbours, counts.sum())


def ends_abruptly(values: Floats, counts: Ints) -> bool:
    """Whether consecutive whole numbers stop while still common, as days stop at 31."""
    consecutive = len(values) > 4 and np.all(np.abs(np.diff(values[-4:])) == 1)
    return bool(consecutive and counts[-1] >= max(10, 0.4 * counts[-4:-1].mean()))


def natural_ceiling(values: Floats, counts: Ints) -> float:
    """1 or 100 when the values crowd up to it as shares and percentages do, else infinity.

    They crowd if, thinning out as they do below the ceiling, several more would lie above it.
    """
    for ceiling in (1.0, 100.0):
        if values[0] >= 0 and values[-1] <= ceiling:
            last, both = (counts[values > share * ceiling].sum() for share in (0.9, 0.8))
            if last**2 / max(both - last, last, 1) >= 5 and values[-1] > 0.97 * ceiling:
                return ceiling
    return np.inf


def _towers(count: int, neighbours: Ints, rows: int) -> bool:
    return len(neighbours) > 0 and bool(count >= 3 * neighbours.mean() + 0.002 * rows)


def _label_kind(observed: pd.Series, named: bool) -> str:
    if observed.empty:
        return "empty"
    if observed.dtype.kind in "mM" or pd.api.types.infer_dtype(observed) in _DATES:
        return "date"
    try:
        distinct = observed.unique()
    except (TypeError, NotImplementedError):  # lists and the like
        return "text"
    if len(distinct) == 1:
        return "constant"
    declared = isinstance(observed.dtype, pd.CategoricalDtype)
    if not declared and look_like_dates(distinct[:50]):
        return "date"
    if len(distinct) == 2:
        return "binary"
    if declared and observed.cat.ordered:
        return "ordinal"
    if is_identifier(observed, len(distinct)):
        worded = np.mean([" " in str(value).strip() for value in distinct[:200]]) > 0.7
        return "text" if worded else "identifier"
    sparse = len(distinct) > max(len(observed) / 2, 20)
    return "text" if sparse and not named and not declared else "nominal"


def _number_kind(values: Floats, counts: Ints) -> str:
    rows = counts.sum()
    if len(values) == 2 and (rows > 5 or values.tolist() == [0, 1]):
        return "binary"
    capped = piled_up(counts) or ends_abruptly(values, counts)
    if len(values) <= FEW_LEVELS and rows >= 4 * len(values) and not _peters_out(values, counts):
        return "ordinal"
    if _countable(values, counts) and not capped:
        return "count"
    floored = piled_up(counts[::-1]) or ends_abruptly(values[::-1], counts[::-1])
    if capped or (floored and values[0] != 0) or natural_ceiling(values, counts) < np.inf:
        return "bounded"
    zeros = values[0] == 0 or any(stands_out(counts, i) for i in np.flatnonzero(values == 0))
    return "amount" if zeros else "continuous"


def _countable(values: Floats, counts: Ints) -> bool:
    """Small whole numbers that start at 0 or 1 and repeat."""
    if values[0] not in (0, 1) or values[1] > 2 or counts[:5].max() == 1:
        return False
    return _whole(values) and bool(counts[values <= 20].sum() >= counts.sum() / 2)


def _peters_out(values: Floats, counts: Ints) -> bool:
    """Whether a few levels end in the thin tail of a count. Scales run from 1 to 7 at most."""
    thin = counts[-1] <= max(1, 0.01 * counts.sum()) and counts[-2] <= 0.1 * counts.sum()
    return bool(thin and _countable(values, counts) and (values[0] == 0 or values[-1] > 7))


def _whole(values: Floats) -> bool:
    return bool(np.all(values == np.rint(values)))


def number_as_text(column: pd.Series, kind: str) -> str | None:
    """A cell that shows the column to be numbers held as text, if it is.

    Digits alone may be codes, unless they have gaps and vary as amounts do.
    """
    if kind not in ("text", "identifier", "nominal") or column.dtype == "category":
        return None
    distinct = pd.Series(list({str(v): None for v in column.iloc[:2000].dropna()}), dtype=object)
    if len(distinct) <= FEW_LEVELS or named_like_identifier(column.name):
        return None
    cells = pa.array([text.strip().encode(errors="replace") for text in distinct], pa.string())
    numerals = parse_numbers(cells)
    numeric = numerals.readable()
    numbers, strays = distinct[numeric], distinct[~numeric]
    if numeric.mean() < 0.8 or numerals.are_labels(cells):
        return None
    if numbers.str.match(r"0\d").any() or strays.str.contains(r"\d").any():
        return None
    varied = numbers.str.len().nunique() > 1
    if kind == "nominal":
        amounts = varied and (len(strays) > 0 or not numbers.str.isdigit().all())
    else:
        amounts = not numbers.str.isdigit().all() or len(strays) > 0 or (varied and column.hasnans)
    return str([*strays, *numbers][0]) if amounts else None
