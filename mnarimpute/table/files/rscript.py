"""The R script that reads a CSV file with what CSV cannot say: types, levels and their order."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnarimpute.numeric import as_numbers
from mnarimpute.table.cells import Cells, as_arrow, as_text, flags, without_formulas
from mnarimpute.table.files.spellings import Spellings

_NUMBER = "-?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?"
_START = r"""# Written by mnarimpute. In R: long <- source("NAME.csv.R", chdir = TRUE)$value
local({
  numbers <- function(text, written = NULL, values = numeric()) {
    at <- match(text, written)
    digits <- sub("^.*?(NUMBER).*$", "\\1", text, perl = TRUE)
    ifelse(is.na(at), suppressWarnings(as.numeric(chartr(",", ".", digits))), values[at])
  }
  words <- function(text, written = NULL, values = character()) {
    ifelse(text %in% written, values[match(text, written)], text)
  }
""".replace("NUMBER", _NUMBER)


def r_script(
    file: str, gap: str, original: pd.DataFrame, first: pd.DataFrame, spellings: Spellings | None
) -> str:
    """Return the script for a long table; `first` is a completed table, whose gaps are filled."""
    steps = [
        f'long <- read.csv({_literal(file)}, colClasses = "character", na.strings = "{gap}",',
        '                 encoding = "UTF-8")',
        "text <- long",
        f'long[] <- lapply(text, type.convert, as.is = TRUE, na.strings = "{gap}")',
    ]
    for j in range(original.shape[1]):
        column = original.iloc[:, j]
        written = spellings and spellings.known(column)
        if call := _reading(f"text[[{j + 3}]]", column, first.iloc[:, j], written):
            steps.append(f"long[[{j + 3}]] <- {call}")
    return _START + "".join(f"  {step}\n" for step in [*steps, "long"]) + "})\n"


def _reading(text: str, column: pd.Series, completed: pd.Series, written: Cells | None) -> str:
    """Return the R call that gives a column its type, or "" if R finds that itself."""
    values, kind = as_arrow(column), pd.api.types.infer_dtype(completed)
    if kind == "categorical":
        levels = as_text(as_arrow(completed.cat.categories.to_series()))
        shown = _vector(without_formulas(levels).to_pylist()), _vector(levels.to_pylist())
        ordered = str(completed.cat.ordered).upper()
        return f"factor({text}, {', '.join(shown)}, ordered = {ordered})"
    if kind == "boolean":
        return f"as.logical(toupper({text}))"
    if column.dtype.kind in "iuf":
        if written is None:
            return ""
        digits = pc.struct_field(pc.extract_regex(written, f"(?P<digits>{_NUMBER})"), 0)
        in_r = pd.to_numeric(pc.replace_substring(digits, ",", ".").to_pandas(), errors="coerce")
        odd = ~np.isclose(in_r.to_numpy(float), as_numbers(column), rtol=1e-12, atol=0)
        return f"numbers({text}{_lookup(written, values, odd)})"
    if kind != "string":
        return text if kind.startswith("date") else ""
    if written is not None:
        pairs = _lookup(written, values, flags(pc.not_equal(written, values.cast(pa.string()))))
        text = f"words({text}{pairs})"
    return f"factor({text})"


def _lookup(written: Cells, values: Any, odd: Any) -> str:
    """Return the arguments that give the value of each spelling that R cannot read."""
    pairs = dict(zip(written.filter(odd).to_pylist(), values.filter(odd).to_pylist(), strict=True))
    pairs.pop(None, None)
    return f", {_vector(pairs)}, {_vector(pairs.values())}" if pairs else ""


def _vector(values: Iterable[Any]) -> str:
    return "c(\n    " + ",\n    ".join(map(_literal, values)) + "\n  )"


def _literal(value: Any) -> str:
    """Return an R constant in ASCII, which every locale reads alike."""
    if not isinstance(value, str):
        return repr(value).replace("inf", "Inf")
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isascii() else f"\\U{ord(c):08x}" for c in quoted)
