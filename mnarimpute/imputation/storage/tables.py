"""A table as Parquet, with a description that restores its labels and pandas dtypes exactly."""

import io
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mnarimpute.imputation.storage.values import from_json, to_json, unsavable
from mnarimpute.table.intake import assemble


def to_parquet(table: pd.DataFrame) -> tuple[bytes, dict[str, Any]]:
    """The columns are numbered, and followed by the levels of the index."""
    levels = [] if isinstance(table.index, pd.RangeIndex) else _levels(table.index)
    columns: list[Any] = [*(column for _, column in table.items()), *levels]
    stored = {
        str(j): _stored(pd.Series(own.array, dtype=own.dtype)) for j, own in enumerate(columns)
    }
    description = {
        "dtypes": [dtype_entry(own.dtype) for own in columns],
        "index": _index_entry(table.index),
        "columns": _labels_entry(table.columns),
        "attrs": table.attrs,
    }
    return pd.DataFrame(stored, copy=False).to_parquet(index=False), description


def from_parquet(content: bytes, description: dict[str, Any]) -> pd.DataFrame:
    from pyarrow.parquet import read_table

    stored, columns = read_table(io.BytesIO(content)), _labels(description["columns"])
    arrays = [
        _restored(own, dtype_of(entry))
        for own, entry in zip(stored, description["dtypes"], strict=True)
    ]
    table = assemble(
        arrays[: len(columns)], _index(arrays[len(columns) :], description["index"]), columns
    )
    table.attrs = description["attrs"]
    return table


def dtype_entry(dtype: Any) -> dict[str, Any]:
    match dtype:
        case np.dtype():
            return {"numpy": dtype.str}
        case pd.CategoricalDtype():
            return {"categories": _labels_entry(dtype.categories), "ordered": dtype.ordered}
        case pd.StringDtype():
            return {"text": dtype.storage, "nullable": dtype.na_value is pd.NA}
        case pd.SparseDtype():
            return {"sparse": np.dtype(dtype.subtype).str, "fill": dtype.fill_value}
    try:
        schema = pa.Schema.from_pandas(pd.DataFrame({"a": pd.Series([], dtype=dtype)}), False)
    except (pa.ArrowException, TypeError):
        raise unsavable(dtype) from None
    return {"arrow": schema.serialize().to_pybytes(), "backed": isinstance(dtype, pd.ArrowDtype)}


def dtype_of(entry: dict[str, Any]) -> Any:
    if "numpy" in entry:
        return np.dtype(entry["numpy"])
    if "categories" in entry:
        return pd.CategoricalDtype(_labels(entry["categories"]), entry["ordered"])
    if "sparse" in entry:
        return pd.SparseDtype(entry["sparse"], entry["fill"])
    if "arrow" in entry:
        schema = pa.ipc.read_schema(pa.py_buffer(entry["arrow"]))
        return (
            pd.ArrowDtype(schema[0].type)
            if entry["backed"]
            else schema.empty_table().to_pandas()["a"].dtype
        )
    storage = entry["text"].removesuffix("_numpy")
    if entry["nullable"]:
        return pd.StringDtype(storage)
    # pandas 2.2 has its own name for the default text dtype of pandas 3.
    older = pd.__version__.startswith("2.2.")
    return (
        pd.api.types.pandas_dtype("string[pyarrow_numpy]")
        if older
        else pd.StringDtype(storage, np.nan)
    )


def _is_cell_by_cell(dtype: Any) -> bool:
    """Whether Parquet has no such type, so that each cell is JSON text."""
    return isinstance(dtype, np.dtype) and (dtype.kind not in "biufmM" or dtype.itemsize > 8)


def _stored(column: Any) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes
    column = column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column
    cells = _is_cell_by_cell(column.dtype)
    return pd.Series([json.dumps(to_json(v)) for v in column.to_numpy()]) if cells else column


def _restored(stored: Any, dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(stored.to_numpy().copy(), dtype=dtype)
    if isinstance(dtype, pd.SparseDtype):
        return pd.arrays.SparseArray(_restored(stored, dtype.subtype), dtype=dtype)
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        stored = stored.dictionary_encode()  # Parquet gives only those of text back encoded
    if _is_cell_by_cell(dtype):
        cells = json.loads(f"[{','.join(stored.to_pylist())}]", object_hook=from_json)
        return np.fromiter(cells, dtype, len(stored))
    return (
        stored.to_numpy().astype(dtype)
        if isinstance(dtype, np.dtype)
        else dtype.__from_arrow__(stored)
    )


def _levels(index: pd.Index) -> list[pd.Index]:
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _index_entry(index: pd.Index) -> dict[str, Any]:
    step = getattr(index, "freq", None) if not isinstance(index, pd.PeriodIndex) else None
    named = step is not None and step == pd.tseries.frequencies.to_offset(step.freqstr)
    return {
        "names": list(index.names),
        "range": [index.start, index.stop, index.step]
        if isinstance(index, pd.RangeIndex)
        else None,
        "multi": isinstance(index, pd.MultiIndex),
        "frequency": step.freqstr if step and named else None,
    }


def _index(arrays: list[Any], entry: dict[str, Any]) -> Any:
    if entry["range"]:
        return pd.RangeIndex(*entry["range"]).rename(entry["names"][0])
    levels: list[Any] = [
        pd.Index(own, dtype=own.dtype, name=name, tupleize_cols=False)
        for own, name in zip(arrays, entry["names"], strict=True)
    ]
    index: Any = pd.MultiIndex.from_arrays(levels) if entry["multi"] else levels[0]
    return type(index)(index, freq=entry["frequency"]) if entry["frequency"] else index


def _labels_entry(labels: pd.Index) -> dict[str, Any]:
    levels = [[own.tolist(), dtype_entry(own.dtype)] for own in _levels(labels)]
    return _index_entry(labels) | {"levels": levels}


def _labels(entry: dict[str, Any]) -> Any:
    return _index([pd.Series(own, dtype=dtype_of(dtype)) for own, dtype in entry["levels"]], entry)
