"""Telling rows of sums from the units that they add up."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import FileError
from mnarimpute.phrases import listing
from mnarimpute.table.cells import blanked, flags, matches
from mnarimpute.table.files.columns import read_columns
from mnarimpute.table.files.options import ReadOptions
from mnarimpute.table.files.raw import RawTable

_SUMMARY = (
    r"(?i)(^|\s)(grand |sub-?)?(total[set]?|totaal|sum|summ?[ae]|somme|gesamt(summe)?|insgesamt"
    r"|average|mean|median|overall|合计|合計|итого)(:|\s|$)"
)
_MOST_SUBTOTALS, _MOST_OUTER = 1000, 6
_ROUNDING = 2e-3  # cells that were saved as shown add up only nearly


def read_without_totals(names: list[str], units: RawTable, options: ReadOptions) -> pd.DataFrame:
    """Read the rows, less a last one that is both called the total and adds up."""
    row = len(units) - 1
    if row < 2 or units.lines[row] in options.keep_rows:
        return read_columns(names, units, options)
    labels = {
        j: cell
        for j, cell in enumerate(units.row(row))
        if re.search(_SUMMARY, cell) and flags(pc.equal(units.columns[j], cell)).sum() == 1
    }
    # The label may stand in a column of numbers, so the sums are first taken without it.
    last = np.arange(len(units)) == row
    columns = [blanked(c, last) if j in labels else c for j, c in enumerate(units.columns)]
    notes = [] if labels else options.notes
    table = read_columns(names, replace(units, columns=columns), replace(options, notes=notes))
    _refuse_subtotals(table, units, options)
    summed, mostly = _sums(table, row, slice(0, -1))
    named = any(re.fullmatch(_SUMMARY, label) for label in labels.values())
    place, advice = units.place(row), units.skip_or_keep([row])
    if (named and summed) or (labels and mostly):
        options.notes.append(f"Skipped {place}, which holds the totals.")
        return read_without_totals(names, units.select(~last), options)
    if named:
        raise FileError(
            f"{listing(labels.values())} on {place} looks like a summary of the rows above, "
            f"though it is not their sum. {advice}"
        )
    if mostly and len(units) > (3 if summed > 1 else 5):
        raise FileError(f"The numbers on {place} are the sums of the rows above. {advice}")
    _refuse_outer_totals(table, units, options)
    return read_columns(names, units, options) if labels else table


def _refuse_subtotals(table: pd.DataFrame, units: RawTable, options: ReadOptions) -> None:
    """Stop at rows that are called totals and add up the block above them, or the one below."""
    text = [c for c, dtype in zip(units.columns, table.dtypes, strict=True) if dtype.kind == "O"]
    called = np.any([matches(cells, _SUMMARY) for cells in text], axis=0)
    edges = [-1, *np.flatnonzero(called)[:_MOST_SUBTOTALS].tolist(), len(units)]
    rows = [
        row
        for before, row, after in zip(edges, edges[1:], edges[2:], strict=False)
        if units.lines[row] not in options.keep_rows
        and any(_sums(table, row, slice(a + 1, b))[1] for a, b in ((before, row), (row, after)))
    ]
    if rows and rows[0] < len(units) - 1:
        raise FileError(
            f"There are totals among the units, starting on {units.place(rows[0])}. "
            f"{units.skip_or_keep(rows)}"
        )


def _sums(table: pd.DataFrame, row: int, block: slice) -> tuple[int, bool]:
    """Count the row's numbers that are sums over the block, and say if half of them are."""
    summed = numbers = 0
    for _, column in table.items():
        if column.dtype.kind in "if" and np.isfinite(total := float(column.iloc[row])) and total:
            parts = column.to_numpy()[block].astype(np.float64, copy=False)
            parts = parts[np.isfinite(parts) & (parts != 0)]
            numbers += 1
            summed += parts.size > 1 and abs(parts.sum() - total) <= _ROUNDING * abs(total)
    return summed, 2 * summed >= numbers > 0


def _refuse_outer_totals(table: pd.DataFrame, units: RawTable, options: ReadOptions) -> None:
    """Stop at sums, plain or weighted, among the first and last rows, whatever they are called."""
    size = len(table)
    depth = max(1, min(_MOST_OUTER, (size - 8) // 2))
    columns = [c.to_numpy(float) for _, c in table.items() if c.dtype.kind in "if"]
    if size < 6 or not columns:
        return
    largest = np.array([np.fmax.reduce(np.abs(c[depth:-depth])) for c in columns])
    large = {}
    for row in (*range(depth), *range(size - depth, size)):
        cells = np.array([column[row] for column in columns])
        if _mostly(np.abs(cells) > largest, cells) and units.lines[row] not in options.keep_rows:
            large[row] = cells
    if not large:
        return
    values = np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)
    inner = values[depth:-depth]
    weights = np.column_stack([np.ones(size), values[:, (inner >= 0).all(axis=0)][:, :200]])
    core = weights[depth:-depth].T @ inner
    # Other rows of the summary, such as means, may stand between a total and the units.
    for top, foot in sorted(itertools.product(range(depth + 1), repeat=2), key=sum):
        rest = np.r_[top:depth, size - depth : size - foot]
        sums = core + weights[rest].T @ values[rest]
        for row, cells in large.items():
            equal = (np.abs(sums - cells) <= _ROUNDING * np.abs(cells)) & (np.abs(cells) > largest)
            if not top <= row < size - foot and any(_mostly(own, cells) for own in equal):
                outer = range(top) if row < top else range(size - foot, size)
                raise FileError(
                    f"The numbers on {units.place(row)} are the sums, plain or weighted, of the "
                    f"other rows. {units.skip_or_keep(list(outer))}"
                )
    for row, cells in large.items():  # weighted by something that the file does not hold
        beyond = np.abs(cells) > np.abs(values.sum(axis=0) - values[list(large)].sum(axis=0))
        varied = np.unique(cells[beyond]).size  # one value throughout is a code for a gap
        lacks = (table.iloc[row].isna() & table.iloc[depth:-depth].notna().all()).any()
        if _mostly(beyond, cells) and size > 20 and varied > (0 if lacks else 1):
            raise FileError(
                f"The numbers on {units.place(row)} exceed those of all other rows together, as "
                f"weighted totals do. {units.skip_or_keep([row])}"
            )


def _mostly(marked: Flags, cells: Floats) -> bool:
    """Tell whether half of a row's numbers are marked."""
    numbers = np.isfinite(cells) & (cells != 0)
    return bool(2 * marked[numbers].sum() >= numbers.sum() > 0)
