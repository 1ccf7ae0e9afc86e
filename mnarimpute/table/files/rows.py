"""Telling the names and the units from titles, footnotes, totals and padding."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnarimpute.arrays import Flags
from mnarimpute.errors import FileError, require_columns
from mnarimpute.phrases import counted, listing, option
from mnarimpute.table.cells import blanked, flags, matches
from mnarimpute.table.files.columns import GAPS, composed, read_columns
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.raw import RawTable
from mnarimpute.table.identifiers import is_identifier, named_like_code
from mnarimpute.table.numerals import parse_numbers

_NOTE = r"(?i)(sources?|notes?|quelle|fuente|bron|n\.?b\.?) ?\d?:|[*†©]|#\s|```|\(?\w\) |\[\w\] "
_SUMMARY = (
    r"(?i)(^|\s)(grand |sub-?)?(total[set]?|totaal|sum|summ?[ae]|somme|gesamt(summe)?|insgesamt"
    r"|average|mean|median|overall|合计|合計|итого)(:|\s|$)"
)
_MOST_TITLES, _MOST_FOOTNOTES, _MOST_SUBTOTALS = 100, 50, 1000


def read_rows(raw: RawTable, options: ReadOptions) -> pd.DataFrame:
    """Return the table that the cells hold, a row for each unit."""
    raw = raw.select(~np.isin(raw.lines, options.skip_rows))
    filled = raw.filled()
    if not filled.any():
        raise FileError("The file holds no values.")
    content = np.asarray(filled.any(axis=0))
    header = _find_header(raw, filled, options)
    if titles := content[:header].sum():
        options.notes.append(
            f"The names are on {raw.place(header)}; skipped {counted(titles, 'row')} above "
            f"them, starting with {listing([next(filter(None, raw.row(content.argmax())))])}."
        )
    body = _below_names(raw, header, options)
    _drop_footnotes(raw, filled, body, options)
    if not (body & content).any():
        raise FileError(f"There are no rows of data below the names on {raw.place(header)}.")
    _check_widths(raw, header, body & content)
    names = _column_names(raw, header, filled & body, options)
    require_columns(options.text, names.values(), "text")
    if len(names) > 1 and raw.separator:
        body &= content | (raw.widths > 1)  # a line of spaces is an empty line

    stored = None if raw.stored is None else raw.stored[:, list(names)]
    raw = replace(raw, columns=[raw.columns[j] for j in names], stored=stored)
    units = np.flatnonzero(body & content)
    table = _read_without_total(list(names.values()), raw.select(body & content), options)
    if len(table) < units.size:
        _drop_foot(units[len(table)], body, content)
    return _settle_blank_rows(table, raw, body, content, options)


def _find_header(raw: RawTable, filled: Flags, options: ReadOptions) -> int:
    """Return the position of the row of names."""
    rows = np.flatnonzero(filled.any(axis=0))
    if options.header_row is not None:
        if not (rows := rows[raw.lines[rows] == options.header_row]).size:
            raise FileError(f"There is nothing at {option('header_row', options.header_row)}.")
        return int(rows[0])
    rows = rows[:_MOST_TITLES]
    head = filled[:, rows]
    # The overflow of a ragged line must not make it the fullest row.
    head[np.bincount(raw.widths[rows], head.sum(axis=0)).argmax() :] = False
    used, counts = np.flatnonzero(head.any(axis=1)), head.sum(axis=0)
    cells = [cell for column in raw.columns for cell in column.take(rows).to_pylist()]
    numbers = parse_numbers(pa.array(cells, "string")).readable().reshape(head.shape)

    # R and pandas leave the first column, of row labels, without a name.
    fullest = int(head[used[1:] if used.size > 1 else used].sum(axis=0).argmax())
    names, place = raw.row(rows[fullest]), raw.place(rows[fullest])
    setting = option("header_row", int(raw.lines[rows[fullest]]))
    if _reads_as_names(names, numbers[:, fullest:], head[:, fullest:]):
        if (rivals := rows[:fullest][counts[:fullest] > max(2, used.size / 2)]).size:
            raise FileError(
                f"The names could be on {raw.place(rivals[-1])} or on {place}. Say which, as in "
                f"{setting}."
            )
        return int(rows[fullest])
    if (wordy := (counts * ~numbers.any(axis=0))[:fullest]).any():
        return int(rows[wordy.argmax()])  # a column has no name, which is reported with the names
    raise FileError(
        f"There is no row of names: {place} holds {listing(filter(None, names))}. Add one or, if "
        f"these are the names, give {setting}."
    )


def _reads_as_names(row: list[str], numbers: Flags, filled: Flags) -> bool:
    """Judge the first of some rows: names are words or years, or have a word above numbers."""
    numerals = [cell for cell, number in zip(row, numbers[:, 0], strict=True) if number]
    if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numerals) and len(numerals) != 1:
        return True
    words = ~np.isin(row, ["", *GAPS]) & ~numbers[:, 0]
    numeric = 2 * numbers[:, 1:].sum(axis=1) > filled[:, 1:].sum(axis=1)
    return bool((words & numeric).any())


def _column_names(
    raw: RawTable, header: int, filled: Flags, options: ReadOptions
) -> dict[int, str]:
    """Name each column that has a name or a value; `filled` covers the rows of units."""
    cells = [re.sub(r"\s*[\r\n]\s*", " ", composed(cell)) for cell in raw.row(header)]
    names = {j: cell for j, cell in enumerate(cells) if cell or filled[j].any()}
    line = int(raw.lines[header])
    for j in [j for j in names if not names[j]]:
        if j != min(names) and options.header_row is None:
            advice = f" If the commas are decimal marks, give {option('separator', ';')}."
            raise FileError(
                f"Column {j + 1} has values but no name on {raw.place(header)}. Name it, or "
                f"confirm the row of names with {option('header_row', line)}."
                f"{advice if raw.separator == ',' else ''}"
            )
        names[j] = f"column_{j + 1}"
        options.notes.append(f"Column {j + 1} has no name and was called {names[j]!r}.")
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise FileError(
            f"More than one column is named {listing(twice)} on {raw.place(header)}. Rename them "
            f"or, if the names are on the next line, give {option('header_row', line + 1)}."
        )
    return names


def _below_names(raw: RawTable, header: int, options: ReadOptions) -> Flags:
    """Mark the rows below the names, except those that repeat them."""
    below = repeats = np.arange(len(raw)) > header
    for column, name in zip(raw.columns, raw.row(header), strict=True):
        if name and repeats.any():
            repeats = repeats & flags(pc.equal(column, name))
    if repeats.any():
        options.notes.append(f"Skipped {counted(repeats.sum(), 'repeat')} of the row of names.")
    return below & ~repeats


def _drop_foot(row: int, body: Flags, content: Flags) -> None:
    """Drop a footnote or total, all that follows it, and the blank row that sets it off."""
    body[row - (not content[row - 1]) :] = False


def _drop_footnotes(raw: RawTable, filled: Flags, body: Flags, options: ReadOptions) -> None:
    """Drop lone remarks at the foot. A nonrespondent's row is a lone cell too, and must stay."""
    counts = filled.sum(axis=0)
    full = np.flatnonzero(body & (counts > 1))
    end = 1 + (full[-1] if full.size else body.argmax())
    foot = end + np.flatnonzero((body & (counts == 1))[end:])[-_MOST_FOOTNOTES:]
    places = filled[:, foot].argmax(axis=0).tolist()
    texts = [raw.columns[j][row].as_py() for j, row in zip(places, foot, strict=True)]
    above = {j: raw.columns[j][:end].filter(body[:end]) for j in set(places)}
    prose = {j: np.nanmax(pc.utf8_length(c)) for j, c in above.items() if matches(c, " ").any()}
    for k, (row, j, text) in enumerate(zip(foot, places, texts, strict=True)):
        marked, rest = re.match(_NOTE, text), texts[k:]
        if raw.lines[row] in options.keep_rows or (not marked and len(text.split()) < 3):
            continue
        if not marked and j in prose and raw.widths[row] == raw.widths[end - 1]:
            if full.size and len(text) > prose[j]:
                raise FileError(
                    f"{listing([text])} on {raw.place(row)} may be a footnote or a unit that gave "
                    f"no answers. {_skip_or_keep(raw, [row])}"
                )
        elif all(re.match(_NOTE, cell) or " " in cell for cell in rest):
            options.notes.append(f"Skipped the notes from {raw.place(row)} on: {listing(rest)}.")
            _drop_foot(row, body, counts > 0)
            return


def _skip_or_keep(raw: RawTable, rows: list[int]) -> str:
    lines = raw.lines[rows].tolist()
    return (
        f"Give {option('skip_rows', lines)} to leave out what is no unit, or "
        f"{option('keep_rows', lines)} to read it as one."
    )


def _check_widths(raw: RawTable, header: int, units: Flags) -> None:
    named = max(j for j, name in enumerate(raw.row(header)) if name) + 1
    expected, usual = raw.widths[header], np.bincount(raw.widths[units]).argmax()
    if usual >= named and expected not in raw.widths[units]:  # they differ by trailing separators
        expected = usual
    for row in np.flatnonzero(units & (raw.widths != expected)):
        cause = "Gaps need their separators too."
        if (width := raw.widths[row]) > expected:
            cause = f"A cell may hold a {raw.separator!r} without quotes around it."
        elif row == len(raw) - 1:
            cause = "The file may have been cut short."
        raise FileError(
            f"Found {counted(width, 'field')} on {raw.place(row)} where {expected} are expected. "
            f"{cause} Correct the line, or leave it out with "
            f"{option('skip_rows', [int(raw.lines[row])])}."
        )


def _read_without_total(names: list[str], units: RawTable, options: ReadOptions) -> pd.DataFrame:
    """Read the rows, less a last one that is both called the total and adds up."""
    row = len(units) - 1
    if row < 2 or units.lines[row] in options.keep_rows:
        return read_columns(names, units, options)
    labels = {
        j: cell
        for j, cell in enumerate(units.row(row))
        if re.search(_SUMMARY, cell) and flags(pc.equal(units.columns[j], cell)).sum() == 1
    }
    # The label may stand in a column of numbers, so the sums are first taken without it.
    last = np.arange(len(units)) == row
    columns = [blanked(c, last) if j in labels else c for j, c in enumerate(units.columns)]
    notes = [] if labels else options.notes
    table = read_columns(names, replace(units, columns=columns), replace(options, notes=notes))
    _refuse_subtotals(table, units, options)
    summed, mostly = _sums(table, row, slice(0, -1))
    named = any(re.fullmatch(_SUMMARY, label) for label in labels.values())
    place, advice = units.place(row), _skip_or_keep(units, [row])
    if (named and summed) or (labels and mostly):
        options.notes.append(f"Skipped {place}, which holds the totals.")
        return _read_without_total(names, units.select(~last), options)
    if named:
        raise FileError(
            f"{listing(labels.values())} on {place} looks like a summary of the rows above, "
            f"though it is not their sum. {advice}"
        )
    if mostly and len(units) > (3 if summed > 1 else 5):
        raise FileError(f"The numbers on {place} are the sums of the rows above. {advice}")
    return read_columns(names, units, options) if labels else table


def _refuse_subtotals(table: pd.DataFrame, units: RawTable, options: ReadOptions) -> None:
    """Stop at rows that are called totals and add up the block above them, or the one below."""
    text = [c for c, dtype in zip(units.columns, table.dtypes, strict=True) if dtype.kind == "O"]
    called = np.any([matches(cells, _SUMMARY) for cells in text], axis=0)
    edges = [-1, *np.flatnonzero(called)[:_MOST_SUBTOTALS].tolist(), len(units)]
    rows = [
        row
        for before, row, after in zip(edges, edges[1:], edges[2:], strict=False)
        if units.lines[row] not in options.keep_rows
        and any(_sums(table, row, slice(a + 1, b))[1] for a, b in ((before, row), (row, after)))
    ]
    if rows and rows[0] < len(units) - 1:
        raise FileError(
            f"There are totals among the units, starting on {units.place(rows[0])}. "
            f"{_skip_or_keep(units, rows)}"
        )


def _sums(table: pd.DataFrame, row: int, block: slice) -> tuple[int, bool]:
    """Count the row's numbers that are sums over the block, and say if half of them are."""
    summed = numbers = 0
    for _, column in table.items():
        if column.dtype.kind in "if" and np.isfinite(total := float(column.iloc[row])) and total:
            parts = column.to_numpy()[block].astype(np.float64, copy=False)
            parts = parts[np.isfinite(parts) & (parts != 0)]
            numbers += 1
            # Cells that were saved as shown, rounded, add up only nearly.
            summed += parts.size > 1 and abs(parts.sum() - total) <= 2e-3 * abs(total)
    return summed, 2 * summed >= numbers > 0


def _settle_blank_rows(
    table: pd.DataFrame, raw: RawTable, body: Flags, content: Flags, options: ReadOptions
) -> pd.DataFrame:
    """Skip rows without content as padding, or put them back as nonrespondents."""
    if not (blank := np.flatnonzero(body & ~content)).size:
        return table
    rows = f"{counted(blank.size, 'row')} with no values, from {raw.place(blank[0])}"
    if options.blank_rows == "keep":
        options.notes.append(f"Kept {rows}, as unit nonrespondents.")
        table = table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean"))
        return table.set_axis(np.flatnonzero(content[body])).reindex(pd.RangeIndex(body.sum()))
    only_line_ends = (raw.widths[blank] == 1).all() and blank[0] > np.flatnonzero(content)[-1]
    if options.blank_rows == "skip" or only_line_ends or _every_unit_is_marked(table, options):
        options.notes.append(f"Skipped {rows}.")
        return table
    raise FileError(
        f"The file has {rows}, and no identifier or covariate to tell padding from "
        f"nonrespondents. Keep such rows as nonrespondents with {option('blank_rows', 'keep')}, "
        f"or drop them with {option('blank_rows', 'skip')}."
    )


def _every_unit_is_marked(table: pd.DataFrame, options: ReadOptions) -> bool:
    """Tell whether a nonrespondent in this file would have something in its row."""
    known = table.notna()
    full = [name for name in table if known[name].all() and name not in options.items]
    covariates = [name for name in options.covariates if name in table]
    if (full and options.items) or (covariates and known[covariates].any(axis=1).all()):
        return True
    gappy = [name for name in table if known[name].any() and not known[name].all()]
    if full and len(gappy) > 1 and not known[gappy].any(axis=1).all():
        return True  # some nonrespondents have rows that show it
    return any(named_like_code(n) or is_identifier(table[n], table[n].nunique()) for n in full)
