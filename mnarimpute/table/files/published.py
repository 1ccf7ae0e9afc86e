"""A table to publish, as CSV or as a formatted workbook."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from mnarimpute.errors import FileError, SettingError
from mnarimpute.phrases import printable
from mnarimpute.table.files.atomic import Location, atomic_file
from mnarimpute.table.files.writing import write_table

_FORMATS = {
    "df": "#,##0.0",
    "p_value": "0.000",
    "fmi": "0%",
    "n": "#,##0",
    "cv": "0.0%",
    "deff": "0.00",
    "imputed_share": "0%",
}
_IN_ITS_UNITS = ("estimate", "std_error", "lower", "upper", "mc_error")
_SHADES = {"unreliable": "FFF2CC", "disclosive": "F8CBAD"}


def write_tabulation(
    path: Location,
    table: pd.DataFrame,
    *,
    title: str = "Estimates",
    force: bool = False,
    protect: Iterable[Location] = (),
) -> None:
    """Write what `tabulate` gave as .csv, or as an .xlsx workbook with a `title` and notes.

    An existing file is replaced only with `force`, and one in `protect` never.
    Text is never written as a formula.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise FileError(f"Cannot write {path}: its name must end in .csv or .xlsx.")
    if not isinstance(table, pd.DataFrame) or "estimate" not in table:
        raise SettingError("Give a table from tabulate, with its column 'estimate'.")
    if Path(path).expanduser().exists() and not force:
        raise FileError(f"{path} exists already. Choose another name, or give force=True.")
    with atomic_file(path, protect=protect) as draft:
        if suffix == ".csv":
            write_table(draft, table)
        else:
            _workbook(table, title).save(draft)


def _workbook(table: pd.DataFrame, title: str) -> Any:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side

    book = Workbook()
    sheet: Any = book.active
    sheet.title, sheet.freeze_panes = "Table", "A3"
    sheet.sheet_view.showGridLines, sheet.page_setup.orientation = False, "landscape"
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    _put(sheet, 1, 1, title).font = Font(bold=True, size=13)
    records: list[Any] = table.to_dict("records")
    fills = {flag: PatternFill("solid", fgColor=shade) for flag, shade in _SHADES.items()}
    for column, name in enumerate(table.columns, 1):
        figures, head = name in (*_FORMATS, *_IN_ITS_UNITS), _put(sheet, 2, column, str(name))
        head.font, head.border = Font(bold=True), Border(bottom=Side("thin"))
        head.alignment = side = Alignment("right") if figures else Alignment("left", indent=1)
        widths = [len(str(name))]
        for row, record in enumerate(records, 3):
            cell, decimals = _put(sheet, row, column, record[name]), _decimals(record)
            cell.alignment = side
            if figures:
                own = f"#,##0.{'0' * decimals}".rstrip(".")
                cell.number_format = _FORMATS.get(name, own)
            if fill := fills.get(record.get("flag")):
                cell.fill = fill
            shown = name in _IN_ITS_UNITS and isinstance(cell.value, float)
            widths.append(
                len(f"{cell.value:,.{decimals}f}")
                if shown
                else 7
                if figures
                else len(str(cell.value))
            )
        sheet.column_dimensions[head.column_letter].width = min(1.2 * max(widths) + 4, 100)
    for row, note in enumerate(table.attrs.get("legend", ()), len(table) + 4):
        _put(sheet, row, 1, note).font = Font(italic=True, size=9)
    return book


def _put(sheet: Any, row: int, column: int, value: Any) -> Any:
    cell = sheet.cell(row, column)
    if pd.isna(value) or value == "":
        return cell
    if (type(value) is int and abs(value) < 1e15) or (
        type(value) is float and math.isfinite(value)
    ):
        cell.value = value
    else:  # a spreadsheet would take "=1+1" for a formula, "#N/A" for an error and "007" for 7
        cell.value = printable(value)
        cell.data_type, cell.number_format, cell.quotePrefix = "s", "@", True
    return cell


def _decimals(record: dict[str, Any]) -> int:
    """To the second digit of the standard error, or else the third of the estimate."""
    for name, digits in (("std_error", 1), ("estimate", 2)):
        if 0 < (size := abs(record.get(name, 0))) < math.inf:
            return min(max(digits - math.floor(math.log10(size)), 0), 12)
    return 0
