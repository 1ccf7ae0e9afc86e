"""From columns of cells to numbers, codes, dates and words, with their gaps."""

import re
import unicodedata
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import FileError
from mnarimpute.phrases import declaration, listing, option
from mnarimpute.table.cells import Cells, blanked, flags, matches
from mnarimpute.table.column import IN_CELLS
from mnarimpute.table.dates import look_like_dates, parse_dates, serial_dates
from mnarimpute.table.files.missing import code_numbers, codes_by_column, note_blanked
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.raw import RawTable
from mnarimpute.table.numerals import (
    CURRENCY,
    GAPS,
    SURE_GAPS,
    Numerals,
    parse_bare_numbers,
    parse_numbers,
)
from mnarimpute.table.ranges import read_written

_SHORT_ANSWERS = {"y", "n", "no", "si", "sí", "ja", "m", "f"}


class _NumberColumn(NamedTuple):
    name: str
    cells: Cells
    numerals: Numerals
    gaps: set[str]  # the spellings of a gap that were met

    def show(self, raw: RawTable, rows: Flags) -> str:
        row = int(rows.argmax())
        return f"{listing([self.cells[row].as_py()])} in column {self.name!r} on {raw.place(row)}"


def read_columns(names: list[str], raw: RawTable, options: ReadOptions) -> pd.DataFrame:
    """Return the typed table for rows that are all units, with `attrs["decimal"]`."""
    numbers, words, given = [], {}, dict(zip(names, raw.columns, strict=True))
    codes = codes_by_column(names, lambda name: _whole_numbers(name, given[name]), options)
    counts = {}
    for j, name in enumerate(names):
        cells, _ = _without(given[name], set(codes[name]))
        counts[name] = cells.null_count - given[name].null_count
        stored = None if raw.stored is None else raw.stored[:, j]
        if name not in options.text and (found := _numbers(name, cells, stored, options)):
            numbers.append(found)
        else:
            words[name] = cells
    decimal = options.decimal or _decimal_mark(numbers, raw)
    table: dict[str, Any] = {}
    for column in numbers:
        values, name = _values(column, decimal, raw, options), column.name
        if codes[name]:
            coded = np.isin(values, code_numbers(codes[name], options))
            values, counts[name] = np.where(coded, np.nan, values), counts[name] + coded.sum()
        table[name] = _numbers_or_dates(name, values, options)
    note_blanked(counts, options)
    gaps = {spelling for column in numbers for spelling in column.gaps}
    met = set(gaps)
    for name, cells in words.items():
        if name not in options.text:
            cells, spellings = _without(cells, _gaps_among_words(name, cells, gaps, options))
            met |= spellings
        table[name] = _words(name, cells, options)
    if met:
        options.notes.append(f"Cells that say {listing(sorted(met), 10)} were read as blank.")
    frame = pd.DataFrame({name: table[name] for name in names}, copy=False)
    frame.attrs["decimal"] = decimal
    return frame


def narrowed(values: Floats) -> np.ndarray:
    """Return whole numbers without gaps as integers, however the file stored them."""
    whole = (values == np.rint(values)).all() and (np.abs(values) <= 2**53).all()
    return values.astype(np.int64) if whole else values


def composed(text: str) -> str:
    """Spell accents and spaces in one way, so that text which looks equal is equal."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _whole_numbers(name: str, cells: Cells) -> pd.Series:
    """Return the column as numbers if it has only digits, as numbered units do."""
    digits = pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))).as_py()
    return pd.Series(np.asarray(cells.cast("float64")) if digits else None, name=name)


def _without(cells: Cells, spellings: set[str]) -> tuple[Cells, set[str]]:
    """Empty the cells with these spellings, and say which of them occurred."""
    if not spellings:
        return cells, set()
    found = flags(pc.is_in(cells, pa.array(list(spellings))))
    return blanked(cells, found), set(pc.unique(cells.filter(found)).to_pylist())


def _numbers(
    name: str, cells: Cells, stored: Flags | None, options: ReadOptions
) -> _NumberColumn | None:
    """Read a column as numbers, strays and all; None if it holds words or codes."""
    numerals, gaps = parse_bare_numbers(cells), set[str]()
    if numerals is None or numerals.readable().sum() < len(cells) - cells.null_count:
        cells, gaps = _without(cells, GAPS)
        numerals = parse_bare_numbers(cells) or _mostly_numbers(cells)
    if numerals is None:
        return None
    if stored is not None:
        numerals.values[","] = np.where(stored, numerals.values["."], numerals.values[","])
    if _is_code(name, cells, numerals.values["."], options):
        return None
    if _is_numbering(name, cells, numerals, options):
        return None
    return _NumberColumn(name, cells, numerals, gaps)


def _mostly_numbers(cells: Cells) -> Numerals | None:
    """Read numbers with strays, but not text that has digits in it."""
    if not matches(cells, r"^\PL*\pN|^\pL{1,3}[ .$]*\pN").any():
        return None
    numerals = parse_numbers(cells)
    readable = numerals.readable()
    numbers, words = cells.filter(readable), cells.filter(~readable).drop_null()
    if len(words) and matches(words, r"^[0-9A-Z]*\d[0-9A-Z]*$").all():
        lengths = pc.min_max(pc.binary_length(cells)).as_py()
        if lengths["min"] == lengths["max"] > 3 and not matches(words, r"^\d+[KM]$").any():
            return None  # codes of a fixed width, some with a letter
    most = len(pc.unique(numbers)) >= len(pc.unique(words)) or len(numbers) >= 4 * len(words)
    return numerals if most and not numerals.are_labels(cells) else None


def _is_code(name: str, cells: Cells, values: Floats, options: ReadOptions) -> bool:
    """Tell whether digits would be lost in a number: leading zeros, or more than a float holds."""
    lengths = pc.min_max(pc.binary_length(cells)).as_py()
    long = (lengths["min"] or 0) >= 16 or (np.abs(values) >= 2**53).any()
    if long and pc.all(pc.utf8_is_digit(cells)).as_py():
        return True
    if name not in options.items and _only_like_numbers(cells[:1000].drop_null()):
        options.notes.append(f"Column {name!r} holds codes, so it was kept as text.")
        return True
    starts = flags(pc.starts_with(cells, "0")) & ~(np.abs(values) < 1)
    if name in options.items or not matches(cells.filter(starts), r"^0\d").any():
        return False
    if lengths["min"] == lengths["max"]:
        return True
    if matches(cells, r"^-|[.,]").any():
        return False
    options.notes.append(f"Column {name!r} has leading zeros, so it was kept as text.")
    return True


def _only_like_numbers(cells: Cells) -> bool:
    """Tell telephone numbers from signed amounts, and codes such as 10E1 from powers of ten."""
    if len(cells) and matches(cells, r"^\+\d[\d ]{7,}$").all():
        return True
    lettered, one_width = (
        matches(cells, r"^\d\d+E\d+$"),
        len(pc.unique(pc.binary_length(cells))) == 1,
    )
    return bool(lettered.any() and (one_width or lettered.mean() > 0.5))


def _is_numbering(name: str, cells: Cells, numerals: Numerals, options: ReadOptions) -> bool:
    """Tell whether 10.1 and 10.10 both occur as codes, and not as one amount typed in two ways."""
    values = numerals.values["."]
    pointed = np.isnan(numerals.values[","])
    whole = values == np.floor(values)
    doubted = (values > np.floor(values)) | (pointed & whole & (whole & ~pointed).any())
    if not doubted.any() or not (padded := doubted & flags(pc.ends_with(cells, "0"))).any():
        return False
    twins = np.isin(values, values[padded])
    spelled = pd.Series(cells.filter(twins).to_pandas().array, values[twins]).drop_duplicates()
    if not (clashes := spelled[spelled.index.duplicated(keep=False)]).size:
        return False
    pair = f"Column {name!r} has both {listing(clashes[clashes.index == clashes.index[0]], 2)}"
    codes = (clashes.index.to_numpy() % 1).any() and _spelled_as_codes(cells, values)
    as_text = option("text", [name])
    if codes and name not in options.items:
        options.notes.append(
            f"{pair}, so it was kept as text. Name it among the items if it holds numbers."
        )
        return True
    if codes and not options.decimal:
        raise FileError(
            f"{pair}. If these are two codes, give {as_text}; if they are one number, give "
            f"{option('decimal', '.')}."
        )
    options.notes.append(f"{pair}, which were read as one number; {as_text} keeps them apart.")
    return False


def _spelled_as_codes(cells: Cells, values: Floats) -> bool:
    """Numbering counts from 1 after the point. Amounts have 3.0 and 3.05 too, or lie close."""
    distinct, levels = pc.unique(cells.drop_null()), np.unique(values[np.isfinite(values)])
    sparse = levels.size < np.ptp(levels) / np.diff(levels).min(initial=1) / 2
    numbered = sparse and matches(distinct, r"^\d+\.[1-9]\d*$").all()
    few = levels.size <= min(20, len(cells) / 2) and not matches(distinct, r"\.0+$|[^\d.]").any()
    return bool(numbered or few or matches(distinct, r"^0\d").any())


def _decimal_mark(columns: list[_NumberColumn], raw: RawTable) -> str:
    """Settle the decimal mark for the whole file from the cells that allow only one."""
    examples: dict[str, str] = {}
    for column in columns:
        for mark, other in (".,", ",."):
            rows = np.isnan(column.numerals.values[other]) & column.numerals.readable()
            if mark not in examples and rows.any():
                examples[mark] = column.show(raw, rows)
    if len(examples) == 2:
        raise FileError(
            f"The file mixes decimal points ({examples['.']}) with decimal commas "
            f"({examples[',']}). Correct the cells or, if a column holds codes, name it with "
            f"{option('text', ['NAME'])}."
        )
    if examples:
        return next(iter(examples))
    for column in columns:
        rows = np.not_equal(*column.numerals.values.values()) & column.numerals.readable()
        if rows.any() and raw.separator == "," and len(raw.columns) > 1:
            rows &= matches(column.cells, ",")
        if rows.any():
            raise FileError(
                f"The mark in {column.show(raw, rows)} may separate decimals or thousands, and "
                f"nothing else in the file tells. Give the decimal mark: {option('decimal', '.')} "
                f"or {option('decimal', ',')}."
            )
    return "."


def _values(column: _NumberColumn, decimal: str, raw: RawTable, options: ReadOptions) -> Floats:
    values, name = column.numerals.values[decimal], column.name
    if (strays := np.isnan(values) & flags(column.cells.is_valid())).any():
        row = int(strays.argmax())
        others = f" (nor are {strays.sum() - 1:,} more cells)" if strays.sum() > 1 else ""
        line = int(raw.lines[row])
        heading = (
            f" If that row is part of the heading, give {option('skip_rows', [line])} or, if it "
            f"holds the names, {option('header_row', line)}."
        )
        if np.isfinite(values[:row]).any():
            total = f" If that row is a total, give {option('skip_rows', [line])}."
            heading = "" if np.isfinite(values[row:]).any() else total
        if not np.isnan(read_written([column.cells[row].as_py()], decimal)).all():
            heading = (
                " If it is a range, keep the column as text and declare "
                f"{declaration(name, 'between', IN_CELLS)}."
            )
        raise FileError(
            f"{column.show(raw, strays)} is not a number{others}, though others there "
            f"are. Correct it, declare it a gap with "
            f"{option('missing', [column.cells[row].as_py()])}, or keep the column as text with "
            f"{option('text', [name])}.{heading}"
        )
    if column.numerals.units is not None:
        _check_units(column, column.numerals.units, raw, options)
    return values


def _numbers_or_dates(name: str, values: Floats, options: ReadOptions) -> np.ndarray:
    if (dates := serial_dates(name, values)) is None:
        return narrowed(values)
    options.notes.append(f"The numbers in {name!r} were read as a spreadsheet's dates.")
    return dates


def _check_units(column: _NumberColumn, units: Cells, raw: RawTable, options: ReadOptions) -> None:
    """Let one unit be dropped from a column; only a currency may be left off some cells."""
    nonzero = column.numerals.values["."] != 0
    found = [unit for unit, _ in _tally(units.filter(nonzero)).most_common()]
    if any(re.fullmatch(CURRENCY, unit) for unit in found):
        found = [unit for unit in found if unit]
    if len(found) > 1:
        usual, odd = (column.show(raw, nonzero & flags(pc.equal(units, u))) for u in found[:2])
        raise FileError(
            f"{odd} is not in the same unit as {usual}. Correct the cells, or keep the column as "
            f"text with {option('text', [column.name])}."
        )
    if any(found):
        options.notes.append(f"The unit {found[0]!r} was taken off the numbers in {column.name!r}.")


def _tally(cells: Cells) -> Counter[str]:
    values, counts = pc.value_counts(cells.drop_null()).flatten()
    return Counter(dict(zip(values.to_pylist(), counts.to_pylist(), strict=True)))


def _gaps_among_words(name: str, cells: Cells, gaps: set[str], options: ReadOptions) -> set[str]:
    """Add to the `gaps` that the file's numbers use: NA too, unless among codes such as DE."""
    gaps = gaps | SURE_GAPS
    if "NA" in gaps or not flags(pc.equal(cells, "NA")).any():
        return gaps
    others = _tally(cells).keys() - gaps - {"NA"}
    answers = others <= {"YES", "NO", "TRUE", "FALSE", "DK"} or all(len(x) == 1 for x in others)
    if answers or not all(re.fullmatch("[A-Z]{1,5}", level) for level in others):
        return gaps | {"NA"}
    options.notes.append(
        f"In {name!r}, 'NA' was kept as a code like the others; "
        f"{option('missing', ['NA'])} makes it a gap."
    )
    return gaps


def _words(name: str, cells: Cells, options: ReadOptions) -> pd.Series:
    """Read a column of text by reading each distinct cell once."""
    distinct, counts = pc.value_counts(cells.drop_null()).flatten()
    levels = distinct.to_pylist()
    if name not in options.text:
        levels = _read_levels(name, levels, counts.to_numpy().tolist(), options)
    positions = pc.index_in(cells, distinct).fill_null(-1).to_numpy()
    column = pd.Series(pd.Series(levels).array.take(positions, allow_fill=True))
    return column.astype(bool) if column.dtype == "boolean" and not column.hasnans else column


def _read_levels(name: str, levels: list[str], counts: list[int], options: ReadOptions) -> Any:
    levels = [level if level.isascii() else composed(level) for level in levels]
    if all(level.lower() in ("true", "false") for level in levels):
        return pd.array([level.lower() == "true" for level in levels], dtype="boolean")
    if look_like_dates(levels):
        return parse_dates(pd.Series(levels))
    repeated = 3 * len(levels) <= 2 * sum(counts) or len(levels) <= 4  # not names or identifiers
    if not repeated or not (usual := _usual_spellings(levels, counts)):
        return levels
    options.notes.append(
        f"In {name!r}, {listing(usual)} counted as {listing(usual.values())}; "
        f"{option('text', [name])} keeps them apart."
    )
    return [usual.get(level, level) for level in levels]


def _usual_spellings(levels: list[str], counts: list[int]) -> dict[str, str]:
    """Map "north" and "North." to "North", or to whichever of them is the most frequent."""

    def style(level: str) -> tuple[bool, ...]:
        return level.isupper(), level.islower(), level.endswith("."), level.isascii()

    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for level, count in zip(levels, counts, strict=True):
        key = unicodedata.normalize("NFKC", level).casefold().replace("’", "'").removesuffix(".")
        # In short codes, such as the genotypes AA and Aa, the case is the meaning.
        if key in _SHORT_ANSWERS or (len(key) > 2 and not re.search(r"\d", key)):
            spellings[key][level] += count
    styles = Counter(map(style, set(levels)))  # breaks ties in favour of how the others look
    usual: dict[str, str] = {}
    for rivals in spellings.values():
        best = max(rivals, key=lambda level: (rivals[level], styles[style(level)]))
        usual |= {level: best for level in rivals if level != best}
    return usual
