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
from mnarimpute.table.cells import as_arrow, as_text, flags, whole_if_possible, without_formulas
from mnarimpute.table.files.atomic import Location, atomic_file
from mnarimpute.table.files.rscript import r_script
from mnarimpute.table.files.spellings import Spellings, spellings_of
from mnarimpute.table.files.stata import stata_names, write_dta
from mnarimpute.table.intake import assemble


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

    A CSV file has the cells as `read_table` found them. For mice, `NAME.csv.R` is written beside
    it, a script that reads it into R with its numbers, levels and their order.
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
    spellings = spellings_of(original) if suffix == ".csv" else None
    blocks = _long_form(
        original, itertools.chain(iter([first]), completed), flagged, names, spellings
    )
    # R takes an empty cell among text for a level; Stata takes NA for text.
    for_r = suffix == ".csv" and layout == "mice"
    gap = "NA" if for_r and not _says_na(original) else ""
    script = r_script(Path(path).name, gap, original, first, spellings) if for_r else ""
    del first
    with atomic_file(path) as draft:
        if suffix == ".dta":  # no library writes it in parts, and Stata must hold it whole too
            given = dict(zip(names[2:], original.columns, strict=False))
            imputed = [names[2 + j] for j in flagged]
            write_dta(draft, pd.concat(blocks, ignore_index=True), given, imputed, original.attrs)
        elif suffix == ".parquet":
            _write_parquet(draft, blocks)
        else:
            _write_csv(draft, blocks, gap)
    if script:
        with atomic_file(f"{path}.R") as draft:
            draft.write_text(script, "ascii")


def write_table(path: Location, table: pd.DataFrame, *, index: bool = False) -> None:
    """Write one table as CSV, with its index as the first columns if asked.

    Cells that came from `read_table` are spelled as they were in the file.
    """
    spellings = spellings_of(table)
    whole = table.reset_index(allow_duplicates=True).set_axis(table.index) if index else table
    arrays = (_as_written(column, spellings) for _, column in whole.items())
    with atomic_file(path) as draft:
        _write_csv(draft, [assemble(arrays, whole.index, whole.columns)], gap="")


def _long_names(original: pd.DataFrame, flagged: Ints, layout: str) -> list[str]:
    """Name the table's number, the row's number, the columns, a named index and the flags."""
    own = [str(name) for name in original.columns]
    index = [str(name) for name in original.index.names if name is not None]
    imputed = [f"{own[j]}_imputed" for j in flagged]
    if layout == "stata":
        return stata_names(["mi_m", "mi_id", *own, *index, *imputed])
    names = [".imp", ".id"]
    for name in (*own, *index, *imputed):
        while name in names:
            name += "_"
        names.append(name)
    return names


def _long_form(
    original: pd.DataFrame,
    tables: Iterable[pd.DataFrame],
    flagged: Ints,
    names: list[str],
    spellings: Spellings | None,
) -> Iterator[pd.DataFrame]:
    """Yield the blocks of the long table, holding one completed table at a time."""
    gaps = original.isna().to_numpy()
    rows = np.arange(1, len(original) + 1, dtype=np.int32)
    levels = [k for k, name in enumerate(original.index.names) if name is not None]
    labels = (original.index.get_level_values(k).to_series(original.index) for k in levels)
    index = [_as_written(column, spellings) for column in labels]
    for number, table in enumerate(itertools.chain([original], tables)):
        _check_shape(original, table, number)
        own = [_as_written(column, spellings) for _, column in table.items()]
        imputed = [(gaps[:, j] & ~pd.isna(own[j])).astype(np.int8) for j in flagged]
        columns = [np.full_like(rows, number), rows, *own, *index, *imputed]
        yield pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _check_shape(original: pd.DataFrame, table: pd.DataFrame, number: int) -> None:
    if len(table) != len(original) or not table.columns.equals(original.columns):
        raise DataError(f"Completed table {number} lacks the rows and columns of the original.")


def _write_parquet(path: Path, blocks: Iterator[pd.DataFrame]) -> None:
    tables = (
        pa.table({str(name): as_arrow(block[name], records=True) for name in block})
        for block in blocks
    )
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
            names = without_formulas(pa.array(map(str, block.columns), pa.string())).to_pylist()
            table = pa.table([_for_csv(as_arrow(column)) for _, column in block.items()], names)
            options = pyarrow.csv.WriteOptions(include_header=number == 0, null_string=gap)
            pyarrow.csv.write_csv(table, stream, options)


def _for_csv(values: Any) -> Any:
    """Return numbers, which Arrow writes exact and bare, or else text, which it quotes."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return whole_if_possible(values)
    return without_formulas(as_text(values))


def _as_written(column: pd.Series, spellings: Spellings | None) -> Any:
    text = None if spellings is None else spellings.written(column)
    return column.array if text is None else pd.arrays.ArrowExtensionArray(text)


def _says_na(table: pd.DataFrame) -> bool:
    """Tell whether a cell holds the text NA, which R cannot tell from a gap even in quotes."""
    words = (
        as_text(as_arrow(column)) for _, column in table.select_dtypes(exclude="number").items()
    )
    return any(flags(pc.equal(cells, "NA")).any() for cells in words)
