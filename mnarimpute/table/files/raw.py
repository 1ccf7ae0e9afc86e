"""Cells as they stand in a text file or worksheet, before anything is a name or a number."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mnarimpute.arrays import Flags, Ints
from mnarimpute.phrases import option
from mnarimpute.table.cells import Cells, blanked, flags


@dataclass(frozen=True, slots=True)
class RawTable:
    """Rows of text cells that remember where they came from."""

    columns: list[Cells]
    lines: Ints  # (n_rows,) the line or worksheet row, from 1, as the user's editor shows it
    widths: Ints  # (n_rows,) how many fields the row had
    stored: Flags | None = None  # (n_rows, n_columns) cells that a worksheet holds as numbers
    separator: str | None = None

    def __len__(self) -> int:
        return self.lines.size

    def row(self, index: int | np.integer) -> list[str]:
        """Return the cells of a row, with "" for an empty one."""
        return [column[int(index)].as_py() or "" for column in self.columns]

    def place(self, index: int | np.integer) -> str:
        """Name a row as the user knows it."""
        return f"{'line' if self.stored is None else 'row'} {self.lines[index]}"

    def skip_or_keep(self, rows: list[int]) -> str:
        """Advise on rows that may or may not be units."""
        lines = self.lines[rows].tolist()
        return (
            f"Give {option('skip_rows', lines)} to leave out what is no unit, or "
            f"{option('keep_rows', lines)} to read it as one."
        )

    def typed(self) -> list[Cells]:
        """Return the columns without a worksheet's stored numbers, which have no spelling."""
        if self.stored is None:
            return self.columns
        return [blanked(cells, self.stored[:, j]) for j, cells in enumerate(self.columns)]

    def filled(self) -> Flags:
        """Return which cells hold anything, with shape (n_columns, n_rows)."""
        return np.array([flags(column.is_valid()) for column in self.columns])

    def select(self, keep: Flags) -> Self:
        """Return the rows marked in `keep`; one unbroken run is not copied."""
        rows = np.flatnonzero(keep)
        if rows.size and rows[-1] - rows[0] + 1 == rows.size:
            columns = [column[rows[0] : rows[-1] + 1] for column in self.columns]
        else:
            columns = [column.take(rows) for column in self.columns]
        stored = None if self.stored is None else self.stored[rows]
        return replace(
            self, columns=columns, lines=self.lines[rows], widths=self.widths[rows], stored=stored
        )
