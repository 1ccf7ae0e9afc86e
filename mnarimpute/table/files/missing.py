"""The codes that the caller declares missing, in one column or in all."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mnarimpute.arguments import several
from mnarimpute.arrays import Floats
from mnarimpute.errors import require_columns
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.phrases import listing, option
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.identifiers import is_identifier, named_like_identifier
from mnarimpute.table.numerals import parse_numbers


def stated_codes(missing: Any) -> list[tuple[str | None, str]]:
    """Return pairs of a column, or None for all, and a code."""
    by_column = missing if isinstance(missing, Mapping) else {None: missing}
    return [(name, str(code).strip()) for name, own in by_column.items() for code in several(own)]


def codes_by_column(
    names: Collection[str], values: Callable[[str], pd.Series], options: ReadOptions
) -> dict[str, list[str]]:
    """Return each column's codes. "sat=9" is for that column, and a bare 9 spares identifiers."""
    codes: dict[str, list[str]] = {name: [] for name in names}
    shared = []
    for name, code in options.missing:
        left, _, right = (part.strip() for part in code.rpartition("="))
        if name is None and (left in names or re.fullmatch(r"[^\W\d].*=\s*-?[\d.,]+", code)):
            name, code = left, right
        if name is None:
            shared.append(code)
        else:
            require_columns([name], names, "missing")
            codes[name].append(code)
    numbers = dict(zip(shared, code_numbers(shared, options), strict=True))
    for name in names if shared else ():
        spared = [] if name in options.items else _labels_of_units(values(name), numbers)
        codes[name] += [code for code in shared if code not in spared]
        if spared := [code for code in spared if code not in codes[name]]:
            options.notes.append(
                f"{name!r} is an identifier, so it keeps its {listing(spared)}. To make that a "
                f"gap too, give {option('missing', [f'{name}={spared[0]}'])}."
            )
    return codes


def code_numbers(codes: list[str], options: ReadOptions) -> Floats:
    """Return the codes as numbers, since -99 is also -99.0; NaN for words."""
    values = parse_numbers(pa.array(codes, pa.string())).values
    stated = values[options.decimal or "."]
    return np.where(np.isnan(stated), values["."], stated)  # messages spell codes with a point


def holds_code(column: pd.Series, codes: list[str], options: ReadOptions) -> pd.Series:
    """Mark the cells of a typed column that hold one of the codes."""
    return column.isin([*codes, *code_numbers(codes, options)]) & column.notna()


def note_blanked(counts: Mapping[str, int], options: ReadOptions) -> None:
    """Tell how many cells of each column the codes took."""
    if each := [f"{count:,} in {name!r}" for name, count in counts.items() if count]:
        options.notes.append(f"Cells with a missing code became blank: {', '.join(each)}.")


def _labels_of_units(column: pd.Series, codes: dict[str, float]) -> list[str]:
    """Return the codes that in this column are the number of a unit or of a group of units."""
    if not holds_numbers(column):
        return []
    values, counts = np.unique(as_numbers(column.dropna()), return_counts=True)
    met = {code: counts[values == number].sum() for code, number in codes.items() if number >= 0}
    if not any(met.values()):
        return []
    shuffled = 5 < counts.sum() == values.size == np.ptp(values) + 1
    if shuffled or is_identifier(column, values.size):
        return [code for code, count in met.items() if 0 < count <= 2 * counts.mean()]
    if not named_like_identifier(column.name):
        return []
    others = values[~np.isin(values, list(codes.values()))]
    return [code for code in met if met[code] and codes[code] <= others.max(initial=0) + 1]
