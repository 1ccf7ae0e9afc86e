"""Parquet files, with every digit of their identifiers."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from mnarimpute.errors import FileError
from mnarimpute.phrases import listing
from mnarimpute.table.files.missing import codes_by_column, holds_code, note_blanked
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.intake import blanked


def read_parquet(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read the file, with a named index as columns."""
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            stored = file.read()
    except pa.ArrowNotImplementedError as error:
        raise FileError(f"A column's type cannot be read ({error}). Save it as text.") from None
    except (pa.ArrowException, OSError) as error:
        raise FileError(f"It cannot be read as Parquet; it may be cut short. {error}") from None
    names = stored.column_names
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise FileError(f"More than one column is named {listing(twice)}. Rename them.")
    table: pd.DataFrame = stored.to_pandas(date_as_object=False)
    # A named index is an identifier, which the exports must carry.
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    for name in table:
        if str(name) in names and (exact := _exact(stored[str(name)])) is not None:
            table[name] = exact.to_pandas()
    counts = {}
    for name, codes in codes_by_column(table.columns, table.__getitem__, options).items():
        if codes and (coded := holds_code(table[name], codes, options)).any():
            column, counts[name] = table[name], coded.sum()
            long = column.dtype.kind in "iu" and column.abs().max() >= 2**53
            table[name] = blanked(column, coded.to_numpy()) if long else column.mask(coded)
    note_blanked(counts, options)
    return table


def _exact(column: Any) -> Any:
    """Return the numbers that pandas would round: as text if they are too long for a float."""
    kind = column.type
    if pa.types.is_float32(kind):  # 99.9 must not become 99.90000153
        return column.cast("string").cast("float64")
    if not (pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and column.null_count)):
        return None
    text = column.cast("string")
    numbers = text.cast("float64")  # databases export amounts as decimals; text rounds them right
    if pc.any(pc.greater_equal(pc.abs(numbers), 2.0**53)).as_py():
        return pc.replace_substring_regex(text, r"\.0+$", "")
    return numbers if pa.types.is_decimal(kind) else None
