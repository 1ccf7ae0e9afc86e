"""Completed data in the long forms of mice and Stata, and plain tables of results."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mnarimpute.arrays import Ints
from mnarimpute.errors import DataError, FileError, require_choice
from mnarimpute.table.cells import matches
from mnarimpute.table.files.atomic import Location, atomic_file
from mnarimpute.table.files.stata import stata_names, write_dta

# A spreadsheet may also start a cell at a semicolon, tab or line end inside the quotes.
_FORMULA = r"((?:^|[;\t\r\n])\s*)([-+=@＝＋－＠])"
_NUMBER = r"^[-+]?[\d.]+(?:[eE][-+]?\d+)?$"


def write_completed(
    path: Location,
    original: pd.DataFrame,
    tables: Iterable[pd.DataFrame],
    *,
    layout: str = "mice",
) -> None:
    """Write the table with its gaps and then each completed table, one under the other.

    `layout="mice"` numbers them in `.imp` and the rows in `.id`, for R's `mice::as.mids`;
    `layout="stata"` in `mi_m` and `mi_id`, for `mi import flong`. Each column with imputed cells
    gets a 0/1 column `NAME_imputed`. The suffix gives the format: .csv, .parquet or .dta.
    """
    require_choice("layout", layout, ("mice", "stata"))
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet", ".dta"):
        raise FileError(f"Cannot write {path}: its name must end in .csv, .parquet or .dta.")
    if suffix == ".dta" and layout == "mice":
        raise FileError("Stata does not allow the names .imp and .id. Use layout='stata' for .dta.")

    completed = iter(tables)
    if (first := next(completed, None)) is None:
        raise DataError("There are no completed tables to write.")
    _check_shape(original, first, 1)
    flagged = np.flatnonzero((original.isna().to_numpy() & first.notna().to_numpy()).any(axis=0))
    names = _long_names(original, flagged, layout)
    blocks = _long_form(original, itertools.chain(iter([first]), completed), flagged, names)
    del first
    with atomic_file(path) as draft:
        if suffix == ".dta":  # no library writes it in parts, and Stata must hold it whole too
            given = dict(zip(names[2:], original.columns, strict=False))
            imputed = [names[2 + j] for j in flagged]
            write_dta(draft, pd.concat(blocks, ignore_index=True), given, imputed, original.attrs)
        elif suffix == ".parquet":
            _write_parquet(draft, blocks)
        else:
            # R takes an empty cell among text for a level; Stata takes NA for text.
            _write_csv(draft, blocks, gap="NA" if layout == "mice" else "")


def write_table(path: Location, table: pd.DataFrame, *, index: bool = False) -> None:
    """Write one table as CSV, with its index as the first columns if asked."""
    with atomic_file(path) as draft:
        _write_csv(draft, [table.reset_index(allow_duplicates=True) if index else table], gap="")


def _long_names(original: pd.DataFrame, flagged: Ints, layout: str) -> list[str]:
    """Name the table's number, the row's number, the columns, a named index and the flags."""
    own = [str(name) for name in original.columns]
    index = [str(name) for name in original.index.names if name is not None]
    flags = [f"{own[j]}_imputed" for j in flagged]
    if layout == "stata":
        return stata_names(["mi_m", "mi_id", *own, *index, *flags])
    names = [".imp", ".id"]
    for name in (*own, *index, *flags):
        while name in names:
            name += "_"
        names.append(name)
    return names


def _long_form(
    original: pd.DataFrame, tables: Iterable[pd.DataFrame], flagged: Ints, names: list[str]
) -> Iterator[pd.DataFrame]:
    """Yield the blocks of the long table, holding one completed table at a time."""
    gaps = original.isna().to_numpy()
    rows = np.arange(1, len(original) + 1, dtype=np.int32)
    levels = [k for k, name in enumerate(original.index.names) if name is not None]
    index = [original.index.get_level_values(k).array for k in levels]
    for number, table in enumerate(itertools.chain([original], tables)):
        _check_shape(original, table, number)
        own = [column.array for _, column in table.items()]
        flags = [(gaps[:, j] & ~pd.isna(own[j])).astype(np.int8) for j in flagged]
        columns = [np.full_like(rows, number), rows, *own, *index, *flags]
        yield pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _check_shape(original: pd.DataFrame, table: pd.DataFrame, number: int) -> None:
    if len(table) != len(original) or not table.columns.equals(original.columns):
        raise DataError(f"Completed table {number} lacks the rows and columns of the original.")


def _arrow(column: pd.Series) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text mixed, or other objects
        return pa.array(column.astype("string"), pa.string())


def _write_parquet(path: Path, blocks: Iterator[pd.DataFrame]) -> None:
    tables = (pa.table({str(name): _arrow(block[name]) for name in block}) for block in blocks)
    start = [next(tables), next(tables)]
    schema = start[1].schema  # a completed table knows the type of a column that was all gaps
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while start:
            writer.write_table(start.pop(0).cast(schema))
        for table in tables:
            writer.write_table(table.cast(schema))


def _write_csv(path: Path, blocks: Iterable[pd.DataFrame], gap: str) -> None:
    with path.open("wb") as stream:
        for number, block in enumerate(blocks):
            names = _without_formulas(pa.array(map(str, block.columns), pa.string())).to_pylist()
            table = pa.table([_for_csv(_arrow(column)) for _, column in block.items()], names)
            options = pyarrow.csv.WriteOptions(include_header=number == 0, null_string=gap)
            pyarrow.csv.write_csv(table, stream, options)


def _for_csv(values: Any) -> Any:
    """Return numbers, which Arrow writes exact and bare, or else text, which it quotes."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_floating(values.type):
        # Arrow gives a whole number of eleven digits an exponent, which spoils an identifier.
        whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**53))
        return values.cast(pa.int64()) if pc.all(whole).as_py() else values
    if pa.types.is_integer(values.type):
        return values
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "TRUE", "FALSE")
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast("string"), r"( 00:00:00)?(\.0+)?$", "")
    return _without_formulas(values.cast(pa.string()))


def _without_formulas(text: Any) -> Any:
    """Put an apostrophe before whatever a spreadsheet would run."""
    if not matches(pc.unique(text), _FORMULA).any():
        return text
    guarded = pc.replace_substring_regex(text, _FORMULA, r"\1'\2")
    return pc.if_else(matches(text, _NUMBER), text, guarded)
