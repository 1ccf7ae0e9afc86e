"""How a file spelled the cells that were read as numbers, dates or levels.

A table holds values, and `attrs["spellings"]` the text of the columns that would otherwise be
written differently. A spelling is used only for the value that it was read as, so no change to
the table can make it write another value.
"""

import io
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from mnarimpute.table.cells import Cells, as_arrow, as_text, blanked, flags, may_be_padded
from mnarimpute.table.numerals import parse_numbers


class Spellings(str):
    """Text that names the columns, since pandas saves `attrs` as JSON, and carries their cells."""

    cells: Any  # an Arrow table with a "value" and a "text" in each cell
    rows: pd.Index
    decimal: str

    @classmethod
    def of(cls, columns: Mapping[str, Any], index: pd.Index, decimal: str) -> Self:
        made = cls(", ".join(columns))
        made.cells, made.rows, made.decimal = pa.table(dict(columns)), index, decimal
        return made

    @classmethod
    def from_bytes(cls, content: bytes, index: pd.Index) -> Self:
        cells = pyarrow.parquet.read_table(io.BytesIO(content))
        columns = dict(zip(cells.column_names, cells.columns, strict=True))
        return cls.of(columns, index, cells.schema.metadata[b"decimal"].decode())

    def __deepcopy__(self, memo: object) -> Self:
        return self  # pandas copies attrs deeply at every step

    def to_bytes(self, table: pd.DataFrame) -> bytes:
        """Save what `table` holds, and nothing of the rows and columns that were dropped."""
        columns = {
            str(name): _paired(_comparable(column), text)
            for name, column in table.items()
            if (text := self.known(column)) is not None
        }
        stream = io.BytesIO()
        pyarrow.parquet.write_table(pa.table(columns, metadata={"decimal": self.decimal}), stream)
        return stream.getvalue()

    def known(self, column: pd.Series) -> Cells | None:
        """Spell each cell as in its own row, or else as the first of its value; null if new."""
        if column.name not in self.cells.column_names:
            return None
        (read, text), values = self.cells[column.name].flatten(), _comparable(column)
        if read.type != values.type:
            return None
        rows = np.arange(len(column))
        if not self.rows.equals(column.index):
            unique = self.rows.is_unique and column.index.nlevels == 1
            rows = self.rows.get_indexer(column.index) if unique else np.full(len(column), -1)
        at = pa.array(rows, mask=rows < 0)
        then = read.take(at)
        same, filled = flags(pc.equal(then, values)), flags(values.is_valid())
        if (filled & ~same).any():
            at = pc.if_else(same, at, pc.index_in(values, read, skip_nulls=True).cast("int64"))
        lost = flags(at.is_null())[filled & flags(then.is_valid())]
        converted = 2 * lost.sum() > lost.size  # to another unit, say
        return None if converted else blanked(text.take(at), ~filled)

    def written(self, column: pd.Series) -> Cells | None:
        """The same, with new numbers in the decimal mark and the unit of the others."""
        if (text := self.known(column)) is None:
            return None
        new = flags(text.is_null()) & column.notna().to_numpy()
        if not new.any():
            return text
        plain = as_text(as_arrow(column))
        if column.dtype.kind in "iuf":
            before, after = self._unit(str(column.name))
            plain = pc.replace_substring(plain, ".", self.decimal)
            plain = pc.binary_join_element_wise(before, plain, after, "")
        return pc.coalesce(text, plain)

    def _unit(self, name: str) -> tuple[str, str]:
        """Return what stands before and after the numbers of the column."""
        read, text = self.cells[name].flatten()
        for cell in text.filter(flags(pc.not_equal(read, 0))).drop_null()[:1].to_pylist():
            units = parse_numbers(pa.array([cell])).units
            unit = re.escape((units and units[0].as_py()) or "")
            if unit and (found := re.search(rf"({unit}\s?)\D?\d|(\s?{unit})", cell)):
                return found[1] or "", found[2] or ""
        return "", ""


def spellings_of(table: pd.DataFrame) -> Spellings | None:
    """Return those that `read_table` left on the table."""
    found = table.attrs.get("spellings")
    return found if isinstance(found, Spellings) and found else None


def keep_spellings(table: pd.DataFrame, texts: Iterable[Cells], decimal: str) -> None:
    """Leave on the table the `texts` of those columns that would be written in another way."""
    columns = {}
    for (name, column), text in zip(table.items(), texts, strict=True):
        if _respelled(column, text):
            columns[str(name)] = _paired(_comparable(column.copy()), text)
    if columns:
        table.attrs["spellings"] = Spellings.of(columns, table.index, decimal)


def _respelled(column: pd.Series, text: Cells) -> bool:
    def differs(rows: Any) -> bool:
        written = as_text(as_arrow(column.iloc[rows]))
        return bool(pc.any(pc.not_equal(written, text.take(rows))).as_py())

    rows = flags(text.is_valid())
    if column.dtype.kind in "if" and np.fmax.reduce(np.abs(column.to_numpy())) < 1e9:
        rows = rows & may_be_padded(text)  # larger numbers may be written with an exponent
    doubted = np.flatnonzero(rows)
    return differs(doubted[:1000]) or differs(doubted)


def _paired(values: Any, text: Cells) -> Any:
    return pc.make_struct(values, text, field_names=["value", "text"])


def _comparable(column: pd.Series) -> Any:
    """Return the values in one type for each kind, whichever of its dtypes the column has now."""
    values = as_arrow(column)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.cast(pa.float64(), safe=False)
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us"), safe=False)
    return values.cast(pa.string()) if pa.types.is_large_string(values.type) else values
