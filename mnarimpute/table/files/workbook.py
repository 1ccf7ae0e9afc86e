"""From a sheet of an Excel or OpenDocument workbook to its cells."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from mnarimpute.errors import FileError
from mnarimpute.phrases import listing, option
from mnarimpute.table.cells import trimmed
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.raw import RawTable


def read_workbook(path: Path, options: ReadOptions) -> RawTable:
    """Return the cells of the sheet asked for, or of the only one that holds a table."""
    merges = path.suffix.lower() != ".ods"  # for which the library cannot list them
    try:
        with path.open("rb") as stream:  # told by content, as suffixes are often wrong
            book = calamine.CalamineWorkbook.from_filelike(stream)
        if options.sheet is not None:
            return _cells(book, _named_sheet(book.sheet_names, options.sheet), merges)
        sheets = {
            sheet.name: _cells(book, sheet.name, merges)
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        }
    except calamine.CalamineError as error:
        raise FileError(
            f"It cannot be read as a workbook ({error}). It may be cut short, locked with a "
            "password or of another format; open it and save it again."
        ) from None
    used = [name for name, raw in sheets.items() if len(raw)]
    tables = [name for name in used if _holds_table(sheets[name])] or used
    if not tables:
        raise FileError("The workbook is empty.")
    if len(tables) > 1:
        raise FileError(
            f"The workbook has tables on the sheets {listing(tables, 20)}. "
            f"Choose one, as in {option('sheet', tables[0])}."
        )
    if len(used) > 1:
        options.notes.append(f"Read the sheet {tables[0]!r}, the only one with a table of numbers.")
    return sheets[tables[0]]


def _named_sheet(names: list[str], sheet: str | int) -> str:
    by_position = {str(position): name for position, name in enumerate(names, start=1)}
    if name := (sheet if sheet in names else by_position.get(str(sheet))):
        return str(name)
    raise FileError(
        f"There is no sheet {sheet!r}. Choose from {listing(names, 20)}, or count them from 1."
    )


def _holds_table(raw: RawTable) -> bool:
    """Tell data from a page of notes, which is a column of prose or a few labelled facts."""
    assert raw.stored is not None
    return bool((raw.filled().sum(axis=0) > 1).sum() > 2 or raw.stored.sum() > 2)


def _cells(book: calamine.CalamineWorkbook, name: str, merges: bool) -> RawTable:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    top, left = sheet.start or (0, 0)
    # A stratum merged down over its units is stored once, and the rest must not become gaps.
    for (first, column), (last, _) in sheet.merged_cell_ranges if merges else ():
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    columns = [
        trimmed(pa.chunked_array([list(map(_text, column))], pa.string()))
        for column in zip(*rows, strict=True)
    ]
    stored = np.array([[type(cell) in (int, float) for cell in row] for row in rows], dtype=bool)
    lines = top + 1 + np.arange(len(rows))
    return RawTable(columns, lines, np.full_like(lines, len(columns)), stored)


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)
