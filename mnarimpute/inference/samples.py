"""The design on each completed table, where calibration or the tables' own weights may differ."""

from collections.abc import Hashable

import pandas as pd

from mnarimpute.errors import DataError, require_type
from mnarimpute.inference.calibration import UNBOUNDED
from mnarimpute.inference.design import Design
from mnarimpute.inference.tables import ColumnReader, Frames, Tables
from mnarimpute.inference.totals import Calibrator, margins_of
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.notices import Notice


class Samples:
    """Called with a table's number, it gives that table's weights. The last are kept."""

    def __init__(self, tables: Tables, design: Design | None, *, replicated: bool = False) -> None:
        """With `replicated`, a design that has no replicates makes some."""
        require_type(design, Design | None, "design must be a Design such as Design(weights='w')")
        self.tables, self.design, self._replicated = tables, design or Design(), replicated
        self.design.require_columns(tables.columns)
        weights = [self.design.weights, *self.design.replicate_columns(tables.columns)]
        self._names: list[Hashable] = list(dict.fromkeys([*self.design.columns, *weights[1:]]))
        if imputed := [n for n in self._names if n in tables.varying and n not in weights]:
            raise DataError(
                f"Design column {imputed[0]!r} was imputed. It must be known for all rows."
            )
        self._reweighted = any(name in tables.varying for name in weights)
        calibrated = self.design.calibration_columns(tables.columns)
        self.vary = self._reweighted or any(name in tables.varying for name in calibrated)
        margins = margins_of(self.design.totals or {}, tables.columns)
        bounds = self.design.bounds or UNBOUNDED
        self._calibrator = Calibrator(margins, self.design.calibration, bounds)
        self._read = ColumnReader(tables)
        self.uncalibrated = self._resolve(0)
        self._last: dict[int, ResolvedDesign] = {}

    def __call__(self, index: int) -> ResolvedDesign:
        if (index := index * self.vary) not in self._last:
            self._last.clear()  # replicates can be large
            base = self._resolve(index) if index and self._reweighted else self.uncalibrated
            self._last[index] = self.calibrate(base, index)
        return self._last[index]

    def calibrate(self, sample: ResolvedDesign, index: int) -> ResolvedDesign:
        """Any weights for these rows, brought to the design's totals on one table."""
        return self._calibrator.apply(sample, self._read, index) if self.design.totals else sample

    @property
    def notices(self) -> list[Notice]:
        return list(self._calibrator.notices.values())

    def _resolve(self, index: int) -> ResolvedDesign:
        table = self.tables.table(index, self._names or self.tables.columns[:1])
        return self.design.resolve(table, replicated=self._replicated)


def check_totals(data: pd.DataFrame, design: Design) -> None:
    """Raise now, and not after a fit, for totals that no imputation could make right."""
    if not design.totals:
        return
    known = data[design.calibration_columns(data.columns)].notna().all(axis=1)
    if known.all():
        Samples(Frames([data]), design)(0)
    elif known.sum() > 1:
        Samples(Frames([data[known]]), Design(totals=design.totals))(0)
