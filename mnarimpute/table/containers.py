"""Arrays, Polars frames and Arrow tables: pandas on the way in, and the same kind coming out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.errors import SettingError
from mnarimpute.table.intake import assemble

_POLARS_TYPE = b"mnarimpute.polars"


@dataclass(frozen=True)
class Container:
    """The kind of table that the user gave."""

    kind: str = "pandas"  # or "series", "vector", "matrix", "records", "polars" or "arrow"
    layout: str = ""  # the Arrow schema in hexadecimal, which keeps dtypes that pandas lacks

    def wrap(self, table: pd.DataFrame) -> Any:
        """A completed table as this kind."""
        match self.kind:
            case "series":
                return table.iloc[:, 0]
            case "vector" | "matrix":
                array = table.to_numpy(copy=True)
                return array[:, 0] if self.kind == "vector" else array
            case "records":
                return table.to_records(index=False).view(np.ndarray)
            case "arrow":
                return _to_arrow(table, self.layout)
            case "polars":
                return _to_polars(_to_arrow(table, self.layout))
        return table


def unwrap(data: Any) -> tuple[pd.DataFrame, Container]:
    """The data as a DataFrame, which may share memory with them, and what they came in."""
    if isinstance(data, pd.DataFrame):
        return data, Container()
    if isinstance(data, pd.Series):
        return data.to_frame(), Container("series")
    if isinstance(data, np.ndarray) and data.ndim in ((1,) if data.dtype.names else (1, 2)):
        kind = "records" if data.dtype.names else "vector" if data.ndim == 1 else "matrix"
        return pd.DataFrame(data, copy=False), Container(kind)
    library, name = type(data).__module__.partition(".")[0], type(data).__name__
    if (library, name) == ("polars", "DataFrame"):
        return _from_arrow(_from_polars(data), "polars")
    if (library, name) == ("pyarrow", "Table"):
        return _from_arrow(data, "arrow")
    got = f"an array of shape {data.shape}" if isinstance(data, np.ndarray) else f"a {name}"
    raise SettingError(
        "data must be a pandas or Polars DataFrame, an Arrow table or a NumPy array of rows by "
        f"columns; got {got}. Read a file with read_table, and collect a lazy frame first."
    )


def _from_polars(frame: Any) -> Any:
    """Arrow has no integers of 128 bits, so they travel marked, as decimals or else as text."""
    import polars

    wide = {name: str(kind) for name, kind in frame.schema.items() if str(kind).endswith("Int128")}
    for name in wide:
        digits = frame[name].cast(polars.String)
        fits = (digits.str.len_bytes().max() or 0) <= 38
        frame = frame.with_columns(digits.cast(polars.Decimal(38, 0)) if fits else digits)
    table = frame.to_arrow()
    for name, kind in wide.items():
        j = table.column_names.index(name)
        table = table.set_column(j, table.field(j).with_metadata({_POLARS_TYPE: kind}), table[j])
    return table


def _to_polars(table: Any) -> Any:
    import polars

    marks = {field.name: (field.metadata or {}).get(_POLARS_TYPE) for field in table.schema}
    wide = {name: getattr(polars, mark.decode()) for name, mark in marks.items() if mark}
    return polars.DataFrame(table).cast(wide)


def _from_arrow(table: Any, kind: str) -> tuple[pd.DataFrame, Container]:
    """Arrow-backed columns, but categoricals for dictionaries. Polars calls every enum ordered."""
    import pyarrow as pa

    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(held := column.type):
            signed = pa.dictionary(pa.int32(), held.value_type, held.ordered and kind != "polars")
            columns.append(column.cast(signed).to_pandas().array)
        else:
            whole = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
            column = column.cast(whole[held]) if held in whole else column  # pandas lacks views
            columns.append(pd.arrays.ArrowExtensionArray(column))
    frame = assemble(columns, pd.RangeIndex(len(table)), pd.Index(table.column_names))
    return frame, Container(kind, table.schema.remove_metadata().serialize().to_pybytes().hex())


def _to_arrow(table: pd.DataFrame, layout: str) -> Any:
    import pyarrow as pa

    fields, arrays = [], []
    given = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(layout)))
    for field, (_, column) in zip(given, table.items(), strict=True):
        array = pa.array(column)
        view = field.type in (pa.string_view(), pa.binary_view())
        if view or (pa.types.is_dictionary(field.type) and pa.types.is_dictionary(array.type)):
            array = array.cast(field.type)
        fields.append(field.with_type(array.type))  # its metadata mark the enums of Polars
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))
