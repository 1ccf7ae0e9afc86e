"""Numbers as people write them: 1.234,5 and (1,200) and $ 40 and 12 %."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarimpute.arrays import Flags, Floats
from mnarimpute.table.cells import Cells, blanked, flags, matches

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|INR|BRL|MXN|COP|ZAR"
CURRENCY = rf"[A-Z]{{0,2}}[$£¥€₹₩₽₺₪₦₫฿]|{_CODES}|kr\.?|Fr\.|Rs\.?|zł|Kč"
_UNIT = rf" ?(?:%|{CURRENCY}|[kmc]?[gml]|km|ha|min|kWh|°[CF])| \pL?\p{{Ll}}[\pL/23]*\.?"
_PARTS = (
    rf"^(?P<lead>[-+(]? ?)(?P<prefix>(?:(?:{CURRENCY}) ?)?)(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?(?:[eE][-+]?\d+)?)"
    rf"(?P<close>[-)]?)(?P<suffix>(?:{_UNIT})?)(?P<tail>[-)]?)$"
)
_SIGNS = ["", "+", "-", "()"]
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234 and 1,234 alone can be read either way


def _in_any_case(*words: str) -> set[str]:
    return {form for word in words for form in (word, word.lower(), word.upper(), word.title())}


_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#NV"}
SURE_GAPS = _in_any_case("N/A", "n.a.", "NaN", "NaT", "null", "<NA>", "\\N", ".", "..") | _ERRORS
# The rest are gaps among numbers, and may be answers among words. A dash and "none" are not
# here, since they stand for zero as often as for a gap.
GAPS = SURE_GAPS | _in_any_case("NA", "missing", "?") | {"None"}


class Numerals(NamedTuple):
    """A column read under each decimal mark; NaN where a cell is no number under that mark."""

    values: dict[str, Floats]
    units: Cells | None = None  # what stood beside each number, "" for nothing

    def readable(self) -> Flags:
        return ~(np.isnan(self.values["."]) & np.isnan(self.values[","]))

    def are_labels(self, cells: Cells) -> bool:
        """Whether words stand in place of a unit, as in "1 Yes" and "2 No", or in addresses."""
        assert self.units is not None
        units, numbers = (pc.unique(part.filter(self.readable())) for part in (self.units, cells))
        return len(units) > max(1, len(numbers) / 2) and bool(matches(units, r"\pL").all())


def parse_numbers(cells: Cells) -> Numerals:
    """Read signs, groups of thousands, currencies and units, once for each distinct cell.

    >>> parse_numbers(pa.array(["(1,200.50)", "3 kg", "5%", "about 5"])).values["."].tolist()
    [-1200.5, 3.0, 5.0, nan]
    """
    distinct = pc.unique(cells)
    where = np.asarray(pc.index_in(cells, distinct, skip_nulls=False))
    text = pc.replace_substring_regex(pc.utf8_normalize(distinct, "NFKC"), "[−–]", "-")
    found = pc.extract_regex(pc.replace_substring(text, "’", "'"), _PARTS)
    part = dict(zip(re.findall(r"\?P<(\w+)>", _PARTS), found.flatten(), strict=True))

    def joined(*names: str) -> Cells:
        return pc.utf8_trim(pc.binary_join_element_wise(*map(part.get, names), ""), " ")

    signs, units = joined("lead", "sign", "close", "tail"), joined("prefix", "suffix")
    signed = flags(pc.is_in(signs, pa.array(_SIGNS)))
    factor = np.where(matches(signs, "[-(]") | matches(text, "^-"), -1.0, 1.0)
    infinite = matches(text, r"(?i)^[-+]?inf(inity)?$")
    values = {}
    for decimal in ".,":
        digits = blanked(part["digits"], ~(signed & matches(part["digits"], _digits(decimal))))
        digits = pc.replace_substring_regex(digits, rf"[^\d{decimal}eE+-]", "")
        values[decimal] = (factor * np.where(infinite, np.inf, _cast(digits, decimal)))[where]
    return Numerals(values, units.take(where))


def parse_bare_numbers(cells: Cells) -> Numerals | None:
    """A shortcut for `parse_numbers` at the speed of a cast; None if the column needs more."""
    head = cells[:200]
    decimal, other = ",." if flags(pc.match_substring(head, ",")).any() else ".,"
    try:
        _cast(head, decimal)  # a cast that fails is slow, so most failures should be short
        values = _cast(cells, decimal)
    except pa.ArrowInvalid:
        return None
    if decimal == "," and flags(pc.match_substring(cells, ".")).any():
        return None
    marked = flags(pc.match_substring(cells, decimal))
    if not marked.any():
        return Numerals({".": values, ",": values})
    if all(re.match(_AMBIGUOUS, cells[j].as_py()) for j in np.flatnonzero(marked)[:200]):
        return parse_numbers(cells)
    return Numerals({decimal: values, other: np.where(marked, np.nan, values)})


def _digits(decimal: str) -> str:
    group = "[,' ]" if decimal == "." else "[.' ]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # or in lakhs
    return rf"^(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


def _cast(cells: Cells, decimal: str) -> Floats:
    if decimal == ",":
        cells = pc.replace_substring(cells, ",", ".")
    return np.asarray(cells.cast(pa.float64()))
