"""A design's known totals: how they are stated, and the weights that meet them on one table."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_finite, require_type
from mnarimpute.inference.calibration import Bounds, CalibrationError, calibrate
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.variance import Calibrated, ResolvedDesign
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.phrases import level_label, listing, suggestion

EVERYONE = "1"  # the key of the population's size
MOST_TOTALS = 2_000
Totals = Mapping[str, Any]


def plain_totals(given: Any) -> dict[str, Any]:
    """Totals as a study file holds them: levels are text, and crossed columns are nested.

    >>> plain_totals({("sex", "old"): {("f", 1): 20}, "income": 9})
    {'sex:old': {'f': {'1': 20.0}}, 'income': 9.0}
    """
    require_type(given, Mapping, "totals must be like {'sex': {'f': 510, 'm': 490}, 'pay': 2e6}")
    names = (":".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in given)
    return {name: _nested(name, own) for name, own in zip(names, given.values(), strict=True)}


def _nested(name: str, given: Any) -> Any:
    if not isinstance(given, Mapping | pd.Series):
        return require_finite(f"The total of {name!r}", given)
    table: dict[str, Any] = {}
    for key, count in given.items():
        *outer, last = map(level_label, key if isinstance(key, tuple) else (key,))
        inner = table
        for level in outer:
            inner = inner.setdefault(level, {})
        inner[last] = _nested(name, count)
    depths = {len(levels) for levels, _ in _counts(table)}
    if len(depths) != 1 or any(count < 0 for _, count in _counts(table)):
        raise SettingError(f"The totals of {name!r} need a count of 0 or more for each level.")
    return table


def _counts(given: Any, levels: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], float]]:
    if not isinstance(given, Mapping):
        yield levels, given
        return
    for level, inner in given.items():
        yield from _counts(inner, (*levels, level))


class Margin(NamedTuple):
    """The total of a number, or the counts of the levels of one or more crossed variables."""

    name: str
    variables: tuple[Hashable, ...]
    totals: dict[tuple[str, ...], float]  # by levels; a number's only key is ()

    @property
    def labels(self) -> list[str]:
        return [" = ".join(filter(None, [self.name, ":".join(own)])) for own in self.totals]


def margins_of(totals: Totals, available: Iterable[Hashable]) -> list[Margin]:
    known, margins = {str(name): name for name in available}, []
    for name, given in totals.items():
        counts = dict(_counts(given))
        depth = len(next(iter(counts)))
        parts = [part.strip() for part in name.split(":")] if depth > 1 else [name]
        if depth > 1 and len(parts) != depth:
            raise SettingError(f"The totals of {name!r} cross {depth} columns. Name them as 'a:b'.")
        everyone = name == EVERYONE and name not in known
        margins.append(
            Margin(name, () if everyone else tuple(known.get(p, p) for p in parts), counts)
        )
    if sum(len(margin.totals) for margin in margins) > MOST_TOTALS:
        raise SettingError(f"There may be up to {MOST_TOTALS:,} totals. Merge small levels.")
    return margins


def _kinds_of_row(columns: list[np.ndarray]) -> np.ndarray:
    """A number for each distinct row, in the order of their first appearance."""
    table = pd.DataFrame(dict(enumerate(columns)))
    return table.groupby(list(table), sort=False, dropna=False).ngroup().to_numpy()


class Calibrator:
    """Calibrates the weights, and each replicate's, to the margins."""

    def __init__(self, margins: list[Margin], method: str, bounds: Bounds) -> None:
        self.margins, self.method, self.bounds = margins, method, bounds
        self.totals = np.array([total for own in margins for total in own.totals.values()])
        self.notices: dict[str, Notice] = {}

    def apply(self, sample: ResolvedDesign, read: ColumnReader, index: int) -> ResolvedDesign:
        """The sample with calibrated weights, on one completed table."""
        from scipy import sparse

        places, values = zip(
            *(self._read(m, sample, read, index) for m in self.margins), strict=True
        )
        self._require_same_size(places, sample.weights != 0)
        # Rows that are alike get the same factor, so each kind of row is solved for once.
        kind = _kinds_of_row([*places, *values])
        first, rows = np.unique(kind, return_index=True)[1], np.arange(kind.size)
        blocks = [
            sparse.csr_array(
                (own * (place >= 0), (rows, place.clip(0))), (rows.size, len(m.totals))
            )
            for m, place, own in zip(self.margins, places, values, strict=True)
        ]
        matrix = sparse.hstack(blocks, "csr")
        x = matrix[first].toarray()
        summing: Any = sparse.csr_array((np.ones(kind.size), (kind, rows)))
        factors = self._factors(x, summing @ sample.weights, "")[kind]
        if negative := int(np.sum(sample.weights * factors < 0)):
            self.notices["negative"] = notice("negative weights", rows=negative)
        if (replicates := sample.replicates) is not None:
            each = enumerate((summing @ replicates.weights).T, 1)
            own = np.column_stack([self._factors(x, w, f" in replicate {r}") for r, w in each])
            weights = own[kind]
            weights *= replicates.weights
            replicates = replace(replicates, weights=weights, before=replicates.uncalibrated)
        return sample._replace(
            weights=sample.weights * factors,
            replicates=replicates,
            calibrated=Calibrated(matrix, sample.weights, factors),
        )

    def _factors(self, x: Floats, weights: Floats, where: str) -> Floats:
        try:
            return calibrate(x, weights, self.totals, self.method, self.bounds)
        except CalibrationError as error:
            label = [label for margin in self.margins for label in margin.labels][error.total]
            bounded = f" within bounds={self.bounds}" * any(map(math.isfinite, self.bounds))
            raise DataError(
                f"Calibration fails{where}: the total of {label} {error}. It is "
                f"{self.totals[error.total]:,.10g}, and the sample gives "
                f"{weights @ x[:, error.total]:,.6g} before {self.method} calibration{bounded}. "
                f"Check the totals, {'widen the bounds, ' * bool(bounded)}or merge small levels."
            ) from None

    def _read(
        self, margin: Margin, sample: ResolvedDesign, read: ColumnReader, index: int
    ) -> tuple[Ints, Floats]:
        """The total that each row adds to, −1 for none, and what it adds."""
        weighed, ones = sample.weights != 0, np.ones(sample.weights.size)
        for name in margin.variables:
            if blank := int(np.sum(read.blank(name, index) & weighed)):
                raise DataError(
                    f"{name!r} has a known total, but is blank in {blank:,} row(s) with a weight. "
                    "Impute it, or give those rows a value."
                )
        if () in margin.totals:
            values = read.numbers(margin.variables[0], index) if margin.variables else ones
            return np.zeros(ones.size, np.int64), np.nan_to_num(values)
        levels = [[*map(level_label, read.levels(name)), ""] for name in margin.variables]
        codes = [read.codes(name, index) for name in margin.variables]
        cell, distinct = pd.MultiIndex.from_arrays(codes).factorize()
        met = [tuple(own[code] for own, code in zip(levels, key, strict=True)) for key in distinct]
        if absent := [key for key, count in margin.totals.items() if count and key not in met]:
            level = ":".join(absent[0])
            raise DataError(
                f"There is a total for {margin.name} = {level}, but no row has that level. "
                f"{suggestion(level, map(':'.join, met))} Merge a level that was not sampled."
            )
        order = {key: place for place, key in enumerate(margin.totals)}
        place = np.array([order.get(key, -1) for key in met])[cell]
        if unlisted := [":".join(met[own]) for own in np.unique(cell[weighed & (place < 0)])]:
            self.notices[margin.name] = notice(
                "no total", column=margin.name, example=Quote(listing(unlisted), 0)
            )
        return place, ones

    def _require_same_size(self, places: Iterable[Ints], weighed: Any) -> None:
        sizes = {
            margin.name: sum(margin.totals.values())
            for margin, place in zip(self.margins, places, strict=True)
            if (() not in margin.totals or not margin.variables) and (place[weighed] >= 0).all()
        }
        if sizes and max(sizes.values()) - min(sizes.values()) > 1e-10 * max(sizes.values()):
            small, *_, large = sorted(sizes, key=lambda name: sizes[name])
            raise DataError(
                f"The totals conflict: those of {small!r} add up to {sizes[small]:,.12g}, and "
                f"those of {large!r} to {sizes[large]:,.12g}. Each margin must count the same "
                "population."
            )
