"""Reading imputations or plausible values that were made elsewhere."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.errors import SettingError
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Design
from mnarimpute.table.completed import from_long, from_wide
from mnarimpute.table.files import read_table


def read_completed(
    path: str | Path | Sequence[str | Path] | pd.DataFrame,
    *,
    design: Design | None = None,
    imputation: Hashable | None = None,
    id: Hashable | None = None,
    plausible: Mapping[Any, str | Sequence[Hashable]] | None = None,
    **options: Any,
) -> Imputations:
    """Read completed tables, to pool them here.

    Args:
        path: A file or DataFrame that has the tables one under another, or has columns of
            plausible values; or a list of files, with one completed table in each.
        design: The survey design.
        imputation: The column that numbers the tables; 0 is the table with its gaps. The names
            that mice, Stata, SPSS and SAS give it are recognised.
        id: The column that names each row. Without one, the tables must be in the same order.
        plausible: Each new column's plausible values, as in {"maths": "PV*MATH"}.
        **options: Those of `read_table`.
    """
    frames = (
        [path]
        if isinstance(path, pd.DataFrame)
        else [read_table(p, **options) for p in several(path)]
    )
    if not frames or [len(frames) > 1, imputation is not None, bool(plausible)].count(True) > 1:
        raise SettingError("Give one file with imputation= or plausible=, or several with neither.")
    original: pd.DataFrame | None
    if plausible:
        tables, original = from_wide(frames[0], plausible)
    elif frames[1:]:
        numbered = [own.assign(**{".imp": t}) for t, own in enumerate(frames, 1)]
        tables, original = (
            (frames, None) if id is None else from_long(pd.concat(numbered), ".imp", id)
        )
    else:
        tables, original = from_long(frames[0], imputation, id)
    tables[0].attrs = {key: own for key, own in frames[0].attrs.items() if key != "spellings"}
    return Imputations.from_tables(tables, design=design, original=original)
