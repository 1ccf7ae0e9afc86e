"""SPSS, Stata and SAS files, with their declared missing codes and value labels."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyreadstat

from mnarimpute.errors import FileError
from mnarimpute.phrases import counted, level_label, listing, option
from mnarimpute.table.files.columns import narrowed
from mnarimpute.table.files.missing import codes_by_column, holds_code
from mnarimpute.table.files.options import ReadOptions

_SPSS_DATE = r"([AEJS]?DATE|DATETIME|YMDHMS)\d"
_SPSS_TIME = r"D?TIME\d"
_SPSS_EPOCH = 12_219_379_200  # seconds from 14 October 1582, when SPSS starts, to 1970


def read_labelled(path: Path, options: ReadOptions) -> pd.DataFrame:
    """Read a file with the function of pyreadstat that its suffix calls for."""
    suffix = path.suffix.lower()[1:]
    reader = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(suffix, suffix))
    settings: dict[str, Any] = {} if suffix == "por" else {"encoding": options.encoding}
    if suffix not in ("por", "xpt"):
        settings["user_missing"] = True  # blanked here, so that the user can be told
    spss = suffix in ("sav", "zsav", "por")  # its dates may hold codes, so they are converted last
    try:
        stored, meta = reader(str(path), disable_datetime_conversion=spss, **settings)
        if times := [name for name in stored if pd.api.types.infer_dtype(stored[name]) == "time"]:
            seconds = reader(str(path), disable_datetime_conversion=True, **settings)[0]
            stored[times] = seconds[times] / (1000 if suffix == "dta" else 1)
        sas = suffix == "sas7bdat"
        value_labels = _catalog(path, meta, options) if sas else meta.variable_value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise FileError(
            f"It cannot be read as a {path.suffix} file ({error}). It may be cut short or of "
            f"another format; if its text is at fault, try {option('encoding', 'latin1')}."
        ) from None

    columns, kept = {}, {}
    for name, codes in codes_by_column(stored.columns, stored.__getitem__, options).items():
        codes += [
            level_label(c)
            for c, text in value_labels.get(name, {}).items()
            if text.strip() in codes
        ]
        column = _without_codes(_widened(stored[name], meta), codes, meta, options)
        form = (spss and meta.original_variable_types.get(name)) or ""
        if re.match(_SPSS_DATE, form):
            column = _durations(column - _SPSS_EPOCH) + pd.Timestamp(0).as_unit("us")
        elif re.match(_SPSS_TIME, form) or name in times:
            column = _times(column)
        elif levels := _levels(column, value_labels.get(name, {}), codes, meta, options):
            kept[name] = levels
            if column.notna().any() and column.dropna().isin(list(levels)).all():
                ordered = meta.variable_measure.get(name) == "ordinal"
                dtype = pd.CategoricalDtype(list(levels.values()), ordered=ordered)
                column = column.map(levels).astype(dtype)
            else:
                _note_lone_labels(column, levels, options)
        columns[name] = column
    table = pd.DataFrame(columns)
    labels = {name: text for name, text in meta.column_names_to_labels.items() if text}
    table.attrs = {"labels": labels, "value_labels": kept}
    return table


def _catalog(path: Path, meta: Any, options: ReadOptions) -> dict[str, dict[Any, str]]:
    """Return the value labels that SAS keeps in a file of their own, if it lies beside the data."""
    for file in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
        if file.is_file():
            formats = pyreadstat.read_sas7bcat(str(file))[1].value_labels
            formats = {_format_name(form): labels for form, labels in formats.items()}
            used = {name: _format_name(form) for name, form in meta.variable_to_label.items()}
            if found := {name: formats[form] for name, form in used.items() if form in formats}:
                options.notes.append(
                    f"Value labels of {listing(found)} were taken from {file.name}."
                )
                return found
    return {}


def _format_name(form: str) -> str:
    """Take the width off a SAS format such as $A6. A name cannot end in a digit."""
    return form.upper().rstrip("0123456789.")


def _widened(column: pd.Series, meta: Any) -> pd.Series:
    """Give Stata's single precision the digits that Stata shows: 99.9, and not 99.90000153."""
    if meta.readstat_variable_types[column.name] != "float":
        return column
    numbers = pd.to_numeric(column, errors="coerce")  # .a to .z are text
    shown = pa.array(numbers.to_numpy("float32")).cast("string").cast("float64").to_numpy()
    return column.mask(numbers % 1 > 0, pd.Series(shown))


def _durations(seconds: pd.Series) -> pd.Series:
    return pd.Series((seconds * 1e6).round().to_numpy("timedelta64[us]"), name=seconds.name)


def _times(seconds: pd.Series) -> pd.Series:
    """Return times of day, or durations if one of them is not within a day."""
    if seconds.dropna().between(0, 86_400, inclusive="left").all():
        return (_durations(seconds) + pd.Timestamp(0)).dt.time.where(seconds.notna(), None)
    return _durations(seconds)


def _levels(
    column: pd.Series, labels: dict[Any, str], codes: list[str], meta: Any, options: ReadOptions
) -> dict[Any, str]:
    """Return the labels of answers, without those of missing codes or of Stata's .a to .z."""
    if not labels:
        return {}
    labelled = pd.Series(list(labels), dtype=object, name=column.name)
    numeric = column.dtype.kind in "if"
    answers = labelled[~_declared(labelled, codes, meta, options)]
    levels = {code: labels[code] for code in answers if isinstance(code, str) != numeric}
    uses = Counter(levels.values())  # two codes with one label are still two levels
    return {
        code: label if label and uses[label] == 1 else f"{label} ({level_label(code)})".strip()
        for code, label in sorted(levels.items())
    }


def _note_lone_labels(column: pd.Series, levels: dict[Any, str], options: ReadOptions) -> None:
    """Point out a label such as "refused" on one value of an amount: it may be a gap."""
    if met := sorted(column[column.isin(list(levels))].unique().tolist()):
        shown = ", ".join(f"{level_label(code)} is {levels[code]!r}" for code in met[:5])
        example = option("missing", [f"{column.name}={level_label(met[-1])}"])
        options.notes.append(
            f"Only some values of {column.name!r} have labels ({shown}), so it keeps its codes. "
            f"If one stands for a gap, declare it, as in {example}."
        )


def _declared(column: pd.Series, codes: list[str], meta: Any, options: ReadOptions) -> pd.Series:
    """Mark the codes that the file, or the caller, declares missing."""
    tags = meta.missing_user_values.get(column.name, [])
    found = column.isin(tags) | holds_code(column, codes, options)
    for span in meta.missing_ranges.get(column.name, []):
        if isinstance(span["lo"], str):
            found |= column == span["lo"]
        else:
            found |= pd.to_numeric(column, errors="coerce").between(span["lo"], span["hi"])
    return found


def _without_codes(
    column: pd.Series, codes: list[str], meta: Any, options: ReadOptions
) -> pd.Series:
    name = column.name
    if (declared := _declared(column, codes, meta, options)).any():
        met = [level_label(code) for code in column[declared].unique()]
        options.notes.append(
            f"In {name!r}, {counted(declared.sum(), 'cell')} with a missing code "
            f"({listing(met)}) became blank."
        )
    column = column.mask(declared)
    if meta.readstat_variable_types[name] == "string":
        return column.mask(column.str.strip() == "") if column.notna().any() else column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("date", "datetime"):
        return pd.Series(column.where(column.notna(), None).to_numpy("datetime64[us]"), name=name)
    if kind in ("floating", "integer", "mixed-integer-float", "empty") or column.isna().all():
        return pd.Series(narrowed(column.to_numpy("float64")), name=name)
    return column
