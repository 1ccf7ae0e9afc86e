"""Columns of text cells, held by Arrow so that millions are searched at once."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnarimpute.arrays import Flags

Cells = Any  # an Arrow array of text, null where the cell is empty; pyarrow ships no types

_PADDING = " \t\r\n\0\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
# A spreadsheet may also start a cell at a semicolon, tab or line end inside the quotes.
_FORMULA = r"((?:^|[;\t\r\n])\s*)([-+=@＝＋－＠])"
# Amounts and telephone numbers, which can name no function and no other cell.
_HARMLESS = r"^[-+][-\d.,'’()/%\p{Sc}\p{Zs}]*(?:\d[eE][-+]?\d+|\d ?\pL+\.?)?$"


def flags(mask: Any) -> Flags:
    """Turn an Arrow mask into a NumPy one, with nulls false."""
    mask = mask.combine_chunks() if isinstance(mask, pa.ChunkedArray) else mask
    mask = pc.and_kleene(mask.is_valid(), mask)  # five times as fast as fill_null and asarray
    bits = np.frombuffer(mask.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, bitorder="little")[mask.offset :][: len(mask)].view(bool)


def matches(cells: Cells, pattern: str) -> Flags:
    """Return which cells contain the regular expression."""
    return flags(pc.match_substring_regex(cells, pattern))


def blanked(cells: Cells, where: Flags) -> Cells:
    """Empty the cells marked in `where`."""
    return pc.if_else(where, None, cells) if where.any() else cells


def is_bare(cells: Cells) -> bool:
    """Whether a chunked column holds only visible ASCII, which its bytes tell at once."""
    # As signed bytes, spaces, controls and all that lies beyond ASCII are 32 or less.
    parts = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in cells.chunks)
    return all(part.min(initial=127) > 32 for part in parts)


def may_be_padded(cells: Cells) -> Flags:
    """Mark the numerals that may not be in their shortest form, which their bytes tell at once."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    _, offsets, content = cells.buffers()
    ends = np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1]
    text = np.frombuffer(content or b"", np.uint8)
    used = text[ends[0] : ends[-1]]
    if not used.size or used.min() < ord("-") or used.max() > ord("9"):
        return np.ones(len(cells), bool)
    outer = np.minimum(text.take(ends[:-1], mode="clip"), text.take(ends[1:] - 1, mode="clip"))
    return np.asarray((outer <= ord("0")) | (np.diff(ends) > 15))


def trimmed(cells: Cells) -> Cells:
    """Strip the padding from cells, and make the empty ones null."""
    cells = cells if is_bare(cells) else pc.utf8_trim(cells, _PADDING)
    return blanked(cells, flags(pc.equal(pc.binary_length(cells), 0)))


def as_arrow(column: pd.Series, *, records: bool = False) -> Any:
    """Return the column in Arrow; as text if only pandas would know its type, as with periods.

    Dicts are text too, unless `records` asks for Arrow's, which all have the same keys.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), as_arrow(column.cat.categories.to_series())
        ordered = bool(column.cat.ordered)
        return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0, ordered=ordered)
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers and text mixed, or objects
        return _printed(column)
    printed = pa.types.is_struct(values.type) and not records
    if printed or isinstance(values.type, pa.BaseExtensionType):
        return _printed(column)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def as_text(values: Any) -> Cells:
    """Spell the values of `as_arrow` as they are written to CSV."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "TRUE", "FALSE")
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast("string"), r"( 00:00:00)?(\.0+)?$", "")
    if pa.types.is_time(values.type):
        return pc.replace_substring_regex(values.cast("string"), r"\.0+$", "")
    if pa.types.is_duration(values.type):
        return _printed(values.to_pandas())
    try:
        return whole_if_possible(values).cast(pa.string())
    except pa.ArrowException:  # lists, records and bytes
        return _printed(pd.Series(values.to_pylist(), dtype=object))


def whole_if_possible(values: Any) -> Any:
    """Arrow gives a whole float of eleven digits an exponent, which spoils an identifier."""
    if not pa.types.is_floating(values.type):
        return values
    values = values.cast(pa.float32()) if pa.types.is_float16(values.type) else values
    whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**53))
    return values.cast(pa.int64()) if pc.all(whole).as_py() else values


def without_formulas(text: Cells) -> Cells:
    """Put an apostrophe before whatever a spreadsheet would run."""
    if not matches(pc.unique(text), _FORMULA).any():
        return text
    guarded = pc.replace_substring_regex(text, _FORMULA, r"\1'\2")
    return pc.if_else(matches(text, _HARMLESS), text, guarded)


def _printed(column: pd.Series) -> Cells:
    return pa.array([str(cell) for cell in column], pa.string(), mask=column.isna().to_numpy())
