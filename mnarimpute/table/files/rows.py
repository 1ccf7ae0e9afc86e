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
from mnarimpute.table.cells import Cells, flags, matches
from mnarimpute.table.files.columns import composed
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.raw import RawTable
from mnarimpute.table.files.spellings import keep_spellings
from mnarimpute.table.files.totals import read_without_totals
from mnarimpute.table.identifiers import is_identifier, named_like_code
from mnarimpute.table.numerals import GAPS, parse_numbers

_NOTE = r"(?i)(sources?|notes?|quelle|fuente|bron|n\.?b\.?) ?\d?:|[*†©]|#\s|```|\(?\w\) |\[\w\] "
_MOST_TITLES, _MOST_FOOTNOTES, _MOST_HEADINGS = 100, 50, 4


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
    _drop_headings(raw, body, content, options)
    units = np.flatnonzero(body & content)
    table = read_without_totals(list(names.values()), raw.select(body & content), options)
    if len(table) < units.size:
        _drop_foot(units[len(table)], body, content)
    decimal = table.attrs.pop("decimal")
    table = _settle_blank_rows(table, raw, body, content, options)
    raw = raw.select(body if len(table) == body.sum() else body & content)
    keep_spellings(table, raw.typed(), decimal)
    return table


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


def _drop_headings(raw: RawTable, body: Flags, content: Flags, options: ReadOptions) -> None:
    """Drop the rows below the names that word the questions, as exports of web surveys have."""
    rows = np.flatnonzero(body & content)[:1000]
    gaps = GAPS | {"", *(code for _, code in options.missing)}
    for k, row in enumerate(rows[: min(_MOST_HEADINGS, rows.size - 1)]):
        cells = {j: cell for j, cell in enumerate(raw.row(row)) if cell not in gaps}
        words = {j: cell for j, cell in cells.items() if re.search(r"[^\W\d]", cell)}
        if len(words) < 0.9 * len(cells) or raw.lines[row] in options.keep_rows:
            return
        below = {j: raw.columns[j].take(rows[k + 1 :]).drop_null() for j in words}
        chances = np.array([_chance_of(words[j], below[j]) for j in words]).reshape(-1, 2)
        telling, wordy = chances[:, 0] < 0.25, chances[:, 1] < 1
        doubted = np.isnan(chances).any(axis=1).mean() > 0.1 if words else True
        if doubted or not (telling.sum() > 1 or (telling & wordy).any()):
            return
        if np.nanprod(chances) > 2e-3:
            return
        if (telling & wordy).sum() < 2 or len(set(cells.values())) < 0.8 * len(raw.columns):
            raise FileError(
                f"{listing(words.values(), 3)} on {raw.place(row)} are unlike the cells below, "
                f"so that row may be part of the heading. {raw.skip_or_keep([row])}"
            )
        options.notes.append(
            f"Skipped {raw.place(row)}, which is part of the heading: {listing(words.values(), 2)}."
        )
        body[row] = False


def _chance_of(word: str, below: Cells) -> tuple[float, float]:
    """Return how likely a unit is to have a word of its own, and so long a one; NaN if shared."""
    words = below.filter(matches(below, r"\pL"))
    counts = Counter(words.to_pylist())
    if counts[word] > 1:
        return np.nan, np.nan
    lone = sum(count == 1 for count in counts.values())
    lengths = np.asarray(pc.utf8_length(below))[_MOST_HEADINGS - 1 :]
    long = len(word) > lengths.max(initial=0) and re.search(r"[\s?？{]", word)
    return (lone + 1) / (len(below) + 1), 0.02 if long and lengths.size else 1.0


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
                    f"no answers. {raw.skip_or_keep([row])}"
                )
        elif all(re.match(_NOTE, cell) or " " in cell for cell in rest):
            options.notes.append(f"Skipped the notes from {raw.place(row)} on: {listing(rest)}.")
            _drop_foot(row, body, counts > 0)
            return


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
