"""How the sample was drawn: the user's description, its checks, and its stages."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_choice, require_columns, require_type
from mnarimpute.inference.tables import one_column
from mnarimpute.inference.variance import ResolvedDesign, Stage
from mnarimpute.numeric import as_numbers, converts_to_numbers
from mnarimpute.phrases import option

ColumnNames = str | Sequence[str] | None
NAME = str | int | np.integer
_ROLES = ("weights", "strata", "clusters", "population")


def as_names(names: Any, role: str) -> tuple[str, ...]:
    """None, one column name or a list of them, as a tuple."""
    listed = () if names is None else names if isinstance(names, list | tuple) else (names,)
    for name in listed:
        require_type(name, NAME, f"{role} takes the name of a column")
    return tuple(listed)


@dataclass(frozen=True)
class Design:
    """The columns that describe a survey's design.

    `clusters` names the sampling units, a column for each stage; their numbers may repeat across
    strata. `population` holds, for each stage, the number of units that there were to draw from.
    It gives the finite-population correction and, unless `weights` is named, the weights.
    `lonely` says what to do with a stratum of one unit that is not take-all: "error", "adjust"
    (centre it on the grand mean), "average" (give it the others' mean variance) or "remove".

    >>> Design(weights="w", clusters=["district", "school"]).columns
    ('w', 'district', 'school')
    """

    weights: str | None = None
    strata: str | None = None
    clusters: ColumnNames = None
    population: ColumnNames = None
    lonely: str = "error"

    def __post_init__(self) -> None:
        require_choice("lonely", self.lonely, ["error", "adjust", "average", "remove"])
        for role in ("weights", "strata"):
            require_type(getattr(self, role), NAME | None, f"{role} takes the name of a column")
        for role in ("clusters", "population"):
            names = self._names(role)
            object.__setattr__(self, role, names[0] if len(names) == 1 else names or None)
        stages, sizes = max(len(self._names("clusters")), 1), len(self._names("population"))
        if sizes not in (0, stages):
            raise SettingError(
                f"The design has {stages} stage(s) of clusters but {sizes} population column(s). "
                "Name one cluster column and one population column for each stage."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the columns that the design uses."""
        return tuple(dict.fromkeys(name for role in _ROLES for name in self._names(role)))

    def check(self, data: pd.DataFrame) -> None:
        """Raise a `DataError` unless the design can be used with this table."""
        self.resolve(data)

    def require_columns(self, available: Sequence[Hashable]) -> None:
        """Raise a `DataError` for the first design column that is not available."""
        for role in _ROLES:
            require_columns(self._names(role), available, f"the design's {role}")

    def resolve(self, data: pd.DataFrame) -> ResolvedDesign:
        """Work out the weights and the stages of sampling for the rows of a table."""
        self.require_columns(list(data.columns))
        if len(data) < 2:
            raise DataError(f"A variance needs at least 2 rows; the table has {len(data)}.")
        for name in self.columns:
            if blank := int(one_column(data, name).isna().sum()):
                raise DataError(
                    f"Design column {name!r} is blank in {blank:,} of {len(data):,} rows. "
                    "Every sampled row needs a value there, nonrespondents included."
                )
        strata, clusters, sizes = map(self._names, _ROLES[1:])
        group = np.zeros(len(data), np.int64)
        group = _within(group, data[strata[0]]) if strata else group
        reached = np.ones(len(data))  # the chance of having been drawn at all the stages so far
        stages, certain = [], np.zeros(len(data), bool)
        # Without a population the first stage is drawn with replacement, and holds all variance.
        for depth in range(max(len(sizes), 1)):
            unit = _within(group, data[clusters[depth]]) if clusters else slice(None)
            unit_group = group if isinstance(unit, slice) else _first(unit, group)
            drawn, fraction = np.bincount(unit_group), np.zeros(group.max() + 1)
            describe = partial(_describe, data, strata + clusters[:depth], group)
            if sizes:
                fraction = _sampling_fraction(data[sizes[depth]], group, drawn, describe)
            scales = self._scales(describe, drawn, _first(group, reached) * (1 - fraction))
            stages.append(Stage(unit, unit_group, drawn, *scales))
            reached = reached * fraction[group]
            certain = certain if depth else reached == 1
            group = group if isinstance(unit, slice) else unit
        weights = 1 / reached if sizes else np.ones(len(data))
        if self.weights is not None and not (weights := _amounts(data[self.weights])).any():
            raise DataError(
                f"Every weight in {self.weights!r} is zero. Name the column of sampling weights."
            )
        weighted = self.weights is not None or bool(sizes)
        return ResolvedDesign(weights, tuple(stages), certain, weighted, not self.columns, reached)

    def _names(self, role: str) -> tuple[str, ...]:
        return as_names(getattr(self, role), role)

    def _scales(
        self, describe: Callable[[Flags], str], drawn: Ints, correction: Floats
    ) -> tuple[Floats, Floats, Flags]:
        lonely = (drawn == 1) & (correction > 0)
        if lonely.all():
            raise DataError(
                f"There is only one sampling unit in {describe(lonely)}, so no variance "
                "can be estimated. Check the strata and clusters, or merge strata in pairs."
            )
        if lonely.any() and self.lonely == "error":
            raise DataError(
                f"There is only one sampling unit in {describe(lonely)}, so its variance "
                "cannot be estimated. If the unit was taken with certainty, give population= with "
                "a size of 1 there. Otherwise merge it with a similar stratum, or choose "
                f"{option('lonely', 'adjust')} to centre it on the grand mean, which is "
                "conservative, 'average' to give it the others' mean variance or 'remove' for none."
            )
        scale = np.where(drawn > 1, correction * drawn / np.maximum(drawn - 1, 1), 0)
        centred = correction * lonely * (self.lonely == "adjust")
        return scale, centred, lonely & (self.lonely == "average")


def _describe(data: pd.DataFrame, names: Sequence[str], group: Ints, chosen: Flags) -> str:
    """The first chosen stratum, or cluster of the stage above, by the columns that name it."""
    row = int(chosen[group].argmax())
    where = ", ".join(f"{name} = {data[name].iloc[row]}" for name in names)
    others = f" (and {chosen.sum() - 1:,} more)" if chosen.sum() > 1 else ""
    return (where or "the sample") + others


def _first(codes: Ints, values: Any) -> Any:
    """For each code, the value of its first row."""
    result = np.empty(codes.max() + 1, values.dtype)
    result[codes[::-1]] = values[::-1]
    return result


def _within(group: Ints, labels: pd.Series) -> Ints:
    """Number the labels, which may repeat from group to group."""
    codes, distinct = pd.factorize(labels)
    return np.asarray(pd.factorize(group * len(distinct) + codes)[0] if group.any() else codes)


def _amounts(column: pd.Series) -> Floats:
    if not converts_to_numbers(column):
        text = column[pd.to_numeric(column.astype(str), errors="coerce").isna()]
        example = str((text if len(text) else column).iloc[0])
        raise DataError(
            f"Design column {column.name!r} must be numeric, but holds text or categories such "
            f"as {example!r}. Convert it to numbers."
        )
    values = as_numbers(column)
    for fault, rows in (("negative", values < 0), ("infinite", np.isinf(values))):
        if rows.any():
            raise DataError(
                f"Design column {column.name!r} is {fault} in {rows.sum():,} row(s), first at "
                f"index {column.index[int(rows.argmax())]}. Correct those rows."
            )
    return values


def _sampling_fraction(
    column: pd.Series, group: Ints, drawn: Ints, describe: Callable[[Flags], str]
) -> Floats:
    """n_h / N_h of each group."""
    sizes, name = _amounts(column), column.name
    size = _first(group, sizes)
    uneven = np.bincount(group, ~np.isclose(sizes, size[group], rtol=1e-9)) > 0
    if uneven.any():
        raise DataError(
            f"Population column {name!r} varies within {describe(uneven)}. It must hold "
            "one size for each stratum; check that the strata are named."
        )
    if (short := size < drawn).any():
        first = group[short[group].argmax()]
        raise DataError(
            f"Population column {name!r} is below the sample size in {describe(short)}: "
            f"{size[first]:g} against {drawn[first]:,} sampled units. It must hold the number of "
            "units in the population, not a sampling fraction."
        )
    return np.asarray(drawn / size)
