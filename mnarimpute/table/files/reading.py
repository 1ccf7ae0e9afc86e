"""One call that reads a survey table from any of the formats people have."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mnarimpute.arguments import several
from mnarimpute.errors import FileError, SettingError
from mnarimpute.table.files.atomic import Location
from mnarimpute.table.files.missing import stated_codes
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.rows import read_rows

MAX_BYTES = 4 * 10**9
MAX_WORKBOOK_BYTES = 500 * 10**6  # compressed, and many times larger in memory

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_LABELLED = {".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"}


def read_table(
    path: Location,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    blank_rows: str | None = None,
    skip_rows: Iterable[int] | None = None,
    keep_rows: Iterable[int] | None = None,
    missing: Iterable[str | float] | Mapping[str, Any] | None = None,
    text: Iterable[str] | None = None,
    items: Iterable[str] | None = None,
    covariates: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, Parquet, SPSS, Stata or SAS file, a row per unit.

    No option is needed unless the file is ambiguous, and then a `FileError` names the one that
    settles it. Rows and sheets count from 1, as an editor or spreadsheet shows them.

    Parameters
    ----------
    sheet : the name or position of a workbook's sheet.
    separator, decimal, encoding : how the text is written; "tab" stands for a tab.
    header_row : the row that holds the names.
    blank_rows : "keep" rows with no values as unit nonrespondents, or "skip" them as padding.
    skip_rows, keep_rows : rows to leave out; rows at the foot that are units, not totals or notes.
    missing : more spellings or codes for a gap. A list is for all columns but identifiers;
        `{"sat": [8, 9]}`, or "sat=9" in a list, is for one column.
    text : columns to keep exactly as written.
    items, covariates : as for `fit`. They help to tell padding from nonrespondents.

    Returns
    -------
    The table. `attrs["notes"]` has a sentence for each thing skipped or reinterpreted, and
    `attrs["labels"]` the variable labels of an SPSS, Stata or SAS file. `attrs["spellings"]`
    lets `write_table` and `write_completed` give the cells back as the file had them.
    """
    options = ReadOptions(
        sheet=sheet,
        separator="\t" if separator in ("tab", "\\t") else separator,
        decimal=decimal,
        encoding=encoding,
        header_row=header_row,
        blank_rows=blank_rows,
        skip_rows=several(skip_rows),
        keep_rows=several(keep_rows),
        missing=stated_codes(missing),
        text=several(text),
        items=several(items),
        covariates=several(covariates),
    )
    file = Path(path).expanduser()
    try:
        table = _read(file, options).copy()  # Arrow lends its arrays read-only
    except OSError as error:
        raise FileError(f"Cannot read {file}: {error.strerror or error}.") from None
    except (FileError, pa.ArrowInvalid) as error:
        raise FileError(f"{file.name}: {error}") from None
    table.attrs["notes"] = tuple(options.notes)
    table.attrs.setdefault("labels", {})
    return table


def is_typed(path: Location) -> bool:
    """Whether a file's format says which columns are text."""
    return Path(path).suffix.lower() in _PARQUET | _LABELLED


def _read(path: Path, options: ReadOptions) -> pd.DataFrame:
    suffix = path.suffix.lower()
    size, limit = path.stat().st_size, MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else MAX_BYTES
    if size > limit:
        raise FileError(
            f"The file has {size / 1e6:,.0f} MB, and the limit for its format is "
            f"{limit / 1e6:,.0f} MB. Keep only the columns you need, or save it as Parquet."
        )
    if size == 0 and path.is_file():
        raise FileError("The file is empty.")
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise SettingError(f"sheet is for workbooks, and {path.name} is not one.")

    # Each format's library is imported only when a file needs it.
    if suffix in _WORKBOOKS:
        from mnarimpute.table.files.workbook import read_workbook

        return read_rows(read_workbook(path, options), options)
    if suffix not in _PARQUET | _LABELLED:
        from mnarimpute.table.files.delimited import read_delimited

        return read_rows(read_delimited(path, options), options)
    for name in ("separator", "header_row", "skip_rows", "keep_rows", "text"):
        if getattr(options, name):
            raise SettingError(f"{name} is for text files and workbooks, not for {path.name}.")
    if suffix in _PARQUET:
        from mnarimpute.table.files.parquet import read_parquet

        table = read_parquet(path, options)
    else:
        from mnarimpute.table.files.labelled import read_labelled

        table = read_labelled(path, options)
    if table.empty:
        raise FileError("There are no rows of data.")
    return table
