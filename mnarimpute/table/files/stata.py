"""What Stata asks of names, categories and .dta files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.errors import FileError
from mnarimpute.table.cells import as_arrow, as_text

_LONGEST_NAME = 29  # of Stata's 32, mi's wide style takes some for a prefix such as _5_
_RESERVED = re.compile(
    r"|[_\d].*|str(L|\d+)|byte|double|float|if|in|int|long|using|with"
    # Mata's words, which pandas would rename with a warning.
    r"|aggregate|array|boolean|break|case|catch|class|colvector|complex|const|continue|default"
    r"|delegate|delete|do|else|eltypedef|end|enum|explicit|export|external|for|friend|function"
    r"|global|goto|inline|local|NULL|pragma|protected|quad|rowvector|short|typedef|typename|virtual"
)


def stata_names(names: list[str]) -> list[str]:
    """Return legal and distinct names; of two alike, the earlier keeps its own.

    >>> stata_names(["net.profit", "2019", "id", "id"])
    ['net_profit', 'v2019', 'id', 'id_2']
    """
    taken: dict[str, None] = {}
    for name in names:
        stem = re.sub(r"\W|[\x80-\xbf]", "_", name)
        stem = f"v{stem}" if _RESERVED.fullmatch(stem) else stem
        name, number = stem[:_LONGEST_NAME], 1
        while name in taken:
            number += 1
            name = f"{stem[: _LONGEST_NAME - 1 - len(str(number))]}_{number}"
        taken[name] = None
    return list(taken)


def write_dta(
    path: Path,
    table: pd.DataFrame,
    given: dict[str, Any],
    imputed: list[str],
    attrs: Mapping[Any, Any],
) -> None:
    """Write the long table; `given` maps its names to the user's, which `attrs` labels."""
    columns, value_labels = {}, {}
    for name in map(str, table.columns):
        column, levels = table[name], attrs.get("value_labels", {}).get(given.get(name), {})
        if levels and all(not isinstance(code, str) and code % 1 == 0 for code in levels):
            codes = {label: int(code) for code, label in levels.items()}
            if column.dropna().isin(list(codes)).all():  # back to the codes that the file had
                column = column.astype(object).map(codes)
            if column.dtype.kind in "if":
                value_labels[name] = {code: label for label, code in codes.items()}
        columns[name] = _storable(column, name in imputed)
    labels = {name: str(attrs.get("labels", {}).get(own, own))[:80] for name, own in given.items()}
    settings: dict[str, Any] = {"variable_labels": labels, "value_labels": value_labels}
    try:
        # No version means 118, or 119 for more columns than that holds.
        pd.DataFrame(columns, copy=False).to_stata(
            path, write_index=False, version=None, **settings
        )
    except ValueError as error:
        raise FileError(f"Stata cannot hold this table: {error} Write .csv or .parquet.") from None


def _storable(column: pd.Series, imputed: bool) -> pd.Series:
    """Return a type that Stata has. Imputed text becomes codes, since mi imputes numbers only."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "categorical":
        if column.cat.categories.dtype.kind not in "iuf":
            return pd.Series(column.cat.rename_categories(str))
        return column.astype("float64")  # labelled codes 0, 1, … would replace the numbers
    if kind == "datetime64":
        return pd.Series(pd.DatetimeIndex(column).tz_localize(None))
    if kind in ("integer", "boolean", "floating", "mixed-integer-float", "decimal", "empty"):
        numbers = pd.Series(column.to_numpy("float64", na_value=np.nan))
        if kind == "integer" and (numbers.abs() >= 2**53).any():
            return _as_text(column)
        if kind in ("integer", "boolean") and (numbers.abs() < 2e9).all():
            return pd.to_numeric(numbers, downcast="integer")
        return numbers
    return _as_text(column).mask(column.isna()).astype("category") if imputed else _as_text(column)


def _as_text(column: pd.Series) -> pd.Series:
    return pd.Series(as_text(as_arrow(column)).fill_null("").to_pylist(), dtype=object)
