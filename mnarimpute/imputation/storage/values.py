"""Names, labels and cells as JSON, and back again with their types.

What JSON lacks is written as {"$": [tag, *parts]}. The tags are a fixed table, so a file can name
nothing else to build.
"""

import datetime
import decimal
import fractions
import math
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mnarimpute.errors import FileError
from mnarimpute.notices import Notice, Quote, notice

_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    **{kind: kind for kind in (float, complex, decimal.Decimal, fractions.Fraction, uuid.UUID)},
    **{kind: kind.fromisoformat for kind in (datetime.date, datetime.time, datetime.datetime)},
}
BUILDERS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: parse for kind, parse in _FROM_TEXT.items()},
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "bytes": bytes.fromhex,
    "numpy": lambda dtype, content: np.frombuffer(content, dtype)[0],
    "timestamp": lambda utc, zone: pd.DatetimeIndex([utc], tz="UTC").tz_convert(zone)[0],
    "ndarray": lambda dtype, entries: np.array(entries, dtype),
    "duration": pd.Timedelta,
    "period": lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    "interval": pd.Interval,
    "timedelta": datetime.timedelta,
    "tuple": lambda *entries: entries,
    "set": lambda *entries: set(entries),
    "frozenset": lambda *entries: frozenset(entries),
    "dict": lambda *parts: dict(zip(parts[::2], parts[1::2], strict=True)),
    "notice": lambda kind, facts: notice(kind, **facts),
    "quote": Quote,
}


def to_json(value: Any) -> Any:
    """A value in the types that JSON has."""
    if type(value) in (str, int, bool, type(None)) or (
        type(value) is float and math.isfinite(value)
    ):
        return value
    if isinstance(value, list):
        return [*map(to_json, value)]
    if isinstance(value, Mapping) and all(type(key) is str and key != "$" for key in value):
        return {key: to_json(entry) for key, entry in value.items()}
    if isinstance(value, str) and not isinstance(value, Notice):
        return str(value)
    return {"$": [*map(to_json, _taken_apart(value))]}


def from_json(entry: dict[str, Any]) -> Any:
    """The `object_hook` that undoes `to_json`."""
    return BUILDERS[entry["$"][0]](*entry["$"][1:]) if "$" in entry else entry


def unsavable(value: Any) -> FileError:
    return FileError(
        f"The fit holds a {type(value).__name__}, {value!r:.60}, which cannot be saved. Convert "
        "such cells to text or numbers, or drop their column, and fit again."
    )


def _taken_apart(value: Any) -> tuple[Any, ...]:
    """The tag of a value's builder, and what that builder takes."""
    if value is pd.NA or value is pd.NaT:
        return ("NA" if value is pd.NA else "NaT",)
    if type(value) in _FROM_TEXT:
        return type(value).__name__, str(value)
    match value:
        case Notice():
            return "notice", value.kind, value.facts
        case Quote():
            return "quote", *value
        case bytes():
            return "bytes", value.hex()
        case np.generic():
            return "numpy", value.dtype.str, value.tobytes()
        case pd.Timestamp():
            return "timestamp", value.to_datetime64(), value.tz and pa.array([value]).type.tz
        case pd.Timedelta():
            return "duration", value.to_timedelta64()
        case pd.Period():
            return "period", value.ordinal, value.freqstr
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
        case datetime.timedelta():
            return "timedelta", value.days, value.seconds, value.microseconds
        case tuple() | set() | frozenset():
            return next(k for k in (tuple, set, frozenset) if isinstance(value, k)).__name__, *value
        case Mapping():
            return "dict", *(part for pair in value.items() for part in pair)
        case np.ndarray():  # as Arrow gives the cells of a list column
            return "ndarray", value.dtype.str, value.tolist()
    raise unsavable(value)
