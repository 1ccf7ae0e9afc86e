"""From a CSV, TSV or TXT file to its cells."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mnarimpute.arrays import Ints
from mnarimpute.errors import FileError
from mnarimpute.phrases import option
from mnarimpute.table.cells import is_bare, trimmed
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.raw import RawTable

# A table of numbers has too few letters to tell code pages apart, so others have to be named.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]


def read_delimited(path: Path, options: ReadOptions) -> RawTable:
    """Return every line that is not empty; in a file of one column, those too."""
    data, separator = _utf8(path, options), options.separator
    if declared := re.match(rb'"?sep=([\t -~])"?[,;\t]*(?=[\r\n])', data, re.IGNORECASE):
        data, separator = data[declared.end() :], separator or declared[1].decode()
    if not re.search(rb"\S", data):
        raise FileError("The file is empty.")
    sample = _sample(data)
    separator = separator or _separator(sample, path)
    if b" " in data and separator != " " and f'{separator} "'.encode() in data:
        quoted = rb'(?:^|(?<=%b)) *("[^"]*(?:""[^"]*)*")' % re.escape(separator.encode())
        data = re.sub(quoted, rb"\1", data, flags=re.MULTILINE)  # Arrow wants the quote first

    # A quote that is still open at the end shows itself by swallowing this extra empty line.
    data += b"\n" if data.endswith(b"\n") else b"\n\n"
    empty = np.fromiter(map(len, data.splitlines()), int) == 0
    width = 1 + median_high(line.count(separator) for line in sample)
    columns, widths = _parse(data, separator, width)
    first = np.arange(empty.size) if widths.size == empty.size else _first_lines(data, columns)
    raw = RawTable([trimmed(column) for column in columns], first + 1, widths, separator=separator)
    return raw.select((first < first[-1]) & (~empty[first] | (width == 1)))


def _utf8(path: Path, options: ReadOptions) -> bytes:
    data = path.read_bytes().removesuffix(b"\x1a")  # the end-of-file mark of DOS
    encoding = (
        options.encoding
        or chardet.detect(
            data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding=None
        )["encoding"]
    )
    advice = f"Name its encoding, as in {option('encoding', 'cp1251')}, or save it as UTF-8."
    if encoding is None:
        raise FileError(f"The file is binary, or text in an unusual encoding. {advice}")
    if encoding == "ascii" and data.isascii():
        return data  # a large file is not copied
    if encoding == "Windows-1252" and not options.encoding:
        options.notes.append(
            "The file is not Unicode and was read as Western European (cp1252). If letters "
            f"look wrong, name the encoding, as in {option('encoding', 'cp1250')}."
        )
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise FileError(f"It cannot be read as {encoding}: {error}. {advice}") from None


def _sample(data: bytes) -> list[str]:
    """Return the first lines, with a letter for each quoted cell, which may hold anything."""
    start = data.lstrip(b"\r\n")[: 2**20].decode(errors="ignore").replace("\0", " ")
    masked = re.sub(r'(?<![^\s,;|])("[^"]*")+', "x", start)
    return [line[0] for line in islice(re.finditer(r"[^\r\n]+", masked), 60)]


def _separator(sample: list[str], path: Path) -> str:
    spaced = path.suffix.lower() != ".csv" and all(" " in line for line in sample)
    candidates = ",;\t| " if spaced else ",;\t|"
    text = "\n".join(sample)
    text = text[:4000] + text[4000:].partition("\n")[0]  # the search is slow, so a few whole lines
    dialect = clevercsv.Detector().detect(text, delimiters=candidates)
    if dialect is None:
        raise FileError(
            f"It is unclear what separates the fields. Say so, as in {option('separator', ';')}."
        )
    return str(dialect.delimiter or ",")


def _parse(data: bytes, separator: str, width: int) -> tuple[list[Any], Ints]:
    """Return the columns, padded to the widest record, and the number of fields in each record.

    Arrow reads records of one `width` at a time, so titles and ragged lines are read in turn.
    """
    others: dict[int, dict[int, str]] = defaultdict(dict)
    # R quotes the text "NA" and leaves a gap bare, which tells Namibia from a nonresponse.
    tell_na = b"N" in data and b'"NA"' in data  # one byte is found far sooner than four

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def read(text: bytes, count: int) -> Any:
        names = [str(number) for number in range(count)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            # Arrow numbers records only in one thread, and an open quote must fit in a block.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["NA" if tell_na else ""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not tell_na,
                check_utf8=False,
            ),
        )
        return pa.table([c.fill_null("<NA>") for c in table.columns], names) if tell_na else table

    tables = [read(data, width)]
    widths = np.full(len(tables[0]) + sum(map(len, others.values())), width)
    for count, records in others.items():
        tables.append(read(("\n".join(records.values()) + "\n").encode(), count))
        widths[list(records)] = count
    table = pa.concat_tables(tables, promote_options="default")
    if others:
        places = np.concatenate([np.flatnonzero(widths == count) for count in (width, *others)])
        table = table.take(np.argsort(places, kind="stable"))
    return table.columns, widths


def _first_lines(data: bytes, columns: list[Any]) -> Ints:
    """Return where each record starts when quoted cells span lines, and refuse a stray quote."""
    columns = [cells for cells in columns if not is_bare(cells)]
    breaks = [pc.count_substring_regex(cells, r"\r\n?|\n").fill_null(0) for cells in columns]
    spans = 1 + np.sum(breaks, axis=0)
    first, lines = np.cumsum(spans) - spans, data.splitlines(keepends=True)
    for j, row in sorted(np.argwhere(breaks).tolist(), key=lambda cell: cell[1]):
        quoted = b'"%b"' % columns[j][row].as_py().replace('"', '""').encode()
        if quoted not in b"".join(lines[first[row] : first[row] + spans[row]]):
            raise FileError(
                f"A quotation mark on line {first[row] + 1} is never closed, so it swallows what "
                "follows. Remove it, or get the file again if it was cut short."
            )
    return np.asarray(first)
