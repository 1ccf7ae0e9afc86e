"""The migration from format 1: a JSON tree of tagged nodes, and the bytes that they point to."""

import json
import zipfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mnarimpute.imputation.storage.archive import Contents
from mnarimpute.imputation.storage.tables import dtype_entry, dtype_of
from mnarimpute.imputation.storage.values import BUILDERS
from mnarimpute.notices import UNQUOTED, Quote, notice
from mnarimpute.table.intake import assemble


def migrated(archive: zipfile.ZipFile) -> Contents:
    """The contents that format 2 would hold."""
    content = archive.read("arrays.bin")
    builders = _BUILDERS | {"bytes": lambda start, end: content[start:end]}

    def built(node: Any) -> Any:
        return builders[node[0]](*map(built, node[1:])) if isinstance(node, list) else node

    fit = built(json.loads(archive.read("fit.json")))
    schema, posterior, guard = fit.schema, fit.posterior, fit.posterior.guard
    monitored = [(kind, name) for name in schema.responses for kind in ("mean", "sd")]
    monitored += [("share", name) for name in schema.nominals]
    labels = {f"{kind}({name})": [kind, name] for kind, name in monitored}
    draws = {key: [vars(draw)[key] for draw in posterior.draws] for key in vars(posterior.draws[0])}
    variables = {
        key: [*map(_variable, vars(schema)[key].values())] for key in ("nominals", "variables")
    }
    return {
        **vars(fit),
        "table": fit.data,
        "dtypes": {name: dtype_entry(dtype) for name, dtype in fit.dtypes.items()},
        "container": [fit.container.kind, fit.container.layout],
        "codebook": vars(schema) | variables,
        "rules": [vars(r) | {"form": [r.terms, r.constant, r.relation]} for r in schema.rules],
        "model": {
            "prior": vars(fit.prior),
            "schedule": vars(posterior.schedule),
            "scales": {
                name: vars(own) | {"transform": [*vars(own.transform).values()]}
                for name, own in schema.scales.items()
            },
            "quadratics": {name: [*vars(own).values()] for name, own in schema.curves.items()},
            "offsets": getattr(posterior, "nudges", {}),
            "quantities": [[*labels[own], posterior.impacts[own]] for own in posterior.traces],
        },
        "arrays": {
            "draws/components": np.array([*map(len, draws["log_weights"])]),
            **{
                f"draws/{key}": np.concatenate(draws[key])
                for key in ("log_weights", "whitening", "log_shares")
            },
            "draws/effects": draws["effects"],
            "draws/scalars": np.transpose([draws["concentration"], draws["log_density"]]),
            "bounds/range": [guard.least, guard.greatest],
            "bounds/limits": [guard.lower, guard.upper, guard.margin],
            "bounds/closeness": guard.closeness,
            "traces": list(posterior.traces.values()),
        },
        "design": fit.design and vars(fit.design),
        "warnings": [notice("as saved", text=Quote(own, 0, UNQUOTED)) for own in fit.warnings],
        "arguments": fit.arguments
        | {"columns": {n: vars(c) for n, c in fit.arguments["columns"].items()}},
    }


def _variable(variable: Any) -> dict[str, Any]:
    own, labels = variable.support, None if variable.labels is None else variable.labels.tolist()
    limits = {"limits": [own.lower, own.upper, own.least], "atoms": own.atoms.tolist()}
    return {**vars(variable), **vars(own), **limits, "labels": labels}


def _table(arrays: list[Any], index: pd.Index, columns: pd.Index, attrs: Any) -> pd.DataFrame:
    table = assemble(arrays, index, columns)
    table.attrs = attrs
    return table


def _index(array: Any, name: Any, step: str | None) -> Any:
    index: Any = pd.Index(array, dtype=array.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=step) if step else index


def _arrow(content: bytes, backed: bool) -> Any:
    table = pa.ipc.open_stream(content).read_all()
    return pd.arrays.ArrowExtensionArray(table[0]) if backed else table.to_pandas()["values"].array


_BUILDERS: dict[str, Callable[..., Any]] = BUILDERS | {
    "own": lambda name, fields: SimpleNamespace(**fields),
    "same": lambda value: value,
    "first": lambda array: array[0],
    "list": lambda *entries: list(entries),
    "dtype": lambda array: array.dtype,
    "objects": lambda shape, *entries: np.fromiter(entries, object, len(entries)).reshape(shape),
    "array": lambda dtype, shape, order, data: (
        np.frombuffer(data, dtype).reshape(shape, order=order).copy()
    ),
    "table": _table,
    "range index": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi-index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": _index,
    "categorical": pd.Categorical.from_codes,
    "text": lambda cells, text, nullable: pd.array(
        cells, dtype_of({"text": text, "nullable": nullable})
    ),
    "sparse": lambda values, fill: pd.arrays.SparseArray(values, fill_value=fill),
    "arrow": _arrow,
}
