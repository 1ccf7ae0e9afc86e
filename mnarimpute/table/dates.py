"""Dates as people write them, and as spreadsheets number them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats

_DATE = re.compile(
    r"\s*(\d{4}[-/. ]\d\d?[-/. ]\d\d?|\d\d?[-/. ](\d\d?|[^\W\d]{3,9}\.?)[-/. ]\d\d(\d\d)?"
    r"|[^\W\d]{3,9}\.? \d\d?,? \d{4})([ T]\d\d?:.*)?\s*"
)
_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y"]
_DATE_NAME = r"(?i)^(?!.*to.date)(.*[\W_])?date$"  # but not "sales to date"


def look_like_dates(values: Iterable[object]) -> bool:
    """Whether every value is written as a date, in whatever order of day, month and year."""
    return all(_DATE.fullmatch(str(value)) for value in values)


def parse_dates(text: pd.Series) -> pd.Series:
    """Parse dates, or leave them as text if they have time zones or day and month could swap."""
    if text.str.contains(r":.*[^\d:.]").any():
        return text
    formats = ["ISO8601"] if text.str.match(r"\d{4}").all() else _FORMATS
    readings = [pd.to_datetime(text, format=form, errors="coerce") for form in formats]
    complete = [reading for reading in readings if reading.notna().all()]
    return complete[0] if len(complete) == 1 else text


def serial_dates(name: str, values: Floats) -> np.ndarray | None:
    """The dates that a spreadsheet means by numbers such as 45322, if the name says so."""
    days = values[~np.isnan(values)] if re.search(_DATE_NAME, name) else values[:0]
    if not days.size or not ((days > 20_000) & (days < 60_000)).all():
        return None
    return pd.to_datetime(values, unit="D", origin="1899-12-30").as_unit("us").to_numpy()


def as_days(column: pd.Series) -> Floats | None:
    """Dates as days since 1970, and times or durations in days; None if they cannot be read."""
    codes, distinct = pd.factorize(column)
    values: Any = pd.Series(
        distinct.to_timestamp() if isinstance(distinct, pd.PeriodIndex) else distinct
    )
    held = pd.api.types.infer_dtype(values)
    if held == "string" and (values := parse_dates(values.str.strip())).dtype.kind != "M":
        text, orders = values, []  # day and month could swap, or there are time zones
        for first in (False, True) if not text.str.match(r"\d{4}").all() else (False,):
            orders.append(
                pd.to_datetime(text, format="mixed", dayfirst=first, utc=True, errors="coerce")
            )
        if orders[0].hasnans or not orders[0].equals(orders[-1]):
            return None
        values = orders[0]
    try:
        if held in ("time", "timedelta", "timedelta64") or values.dtype.kind == "m":
            spans = pd.to_timedelta(values.astype(str) if held == "time" else values)
        else:
            spans = pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    except (ValueError, TypeError, OverflowError):
        return None
    return np.append(spans.dt.total_seconds().to_numpy(float) / 86_400, np.nan)[codes]
