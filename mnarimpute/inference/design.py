"""How the sample was drawn: the user's description, its checks, and its stages."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_choice, require_columns
from mnarimpute.inference.tables import one_column
from mnarimpute.inference.variance import ResolvedDesign, Stage
from mnarimpute.numeric import as_numbers, converts_to_numbers
from mnarimpute.phrases import option

ColumnNames = str | Sequence[str] | None


def as_names(names: ColumnNames, role: str) -> tuple[str, ...]:
    """None, one column name or a list of them, as a tuple."""
    if names is None:
        return ()
    listed = names if isinstance(names, list | tuple) else [names]
    return tuple(require_name(name, role) for name in listed)


def require_name(name: object, role: str) -> str:
    """Refuse a column's values, or a list, given in place of its name."""
    if not isinstance(name, str | int | np.integer):
        raise SettingError(f"{role} takes the name of a column; got a {type(name).__name__}.")
    return name  # type: ignore[return-value]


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
            if getattr(self, role) is not None:
                require_name(getattr(self, role), role)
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
        rows = len(data)
        group = np.zeros(rows, np.int64) if self.strata is None else _codes(data, self.strata)
        clusters, sizes = self._names("clusters"), self._names("population")
        reached = np.ones(rows)  # the chance of having been drawn at all the stages so far
        stages, certain = [], np.zeros(rows, bool)
        # Without a population the first stage is drawn with replacement, and holds all variance.
        for depth in range(max(len(sizes), 1)):
            unit = _within(group, _codes(data, clusters[depth])) if clusters else None
            unit_group = group if unit is None else _first(unit, group).astype(np.int64)
            drawn = np.bincount(unit_group)
            describe = partial(_describe, data, self._names("strata") + clusters[:depth], group)
            fraction = np.zeros(drawn.size)
            if sizes:
                fraction = _sampling_fraction(data, sizes[depth], group, drawn, describe)
            scales = self._scales(describe, drawn, _first(group, reached) * (1 - fraction))
            stages.append(Stage(unit, unit_group, drawn, *scales))
            reached = reached * fraction[group]
            certain = certain if depth else reached == 1
            group = group if unit is None else unit
        for name in clusters[len(stages) :]:
            _complete(data, name)
        if self.weights is not None:
            weights = _weights(data, self.weights)
        else:
            weights = 1 / reached if sizes else np.ones(rows)
        weighted = self.weights is not None or bool(sizes)
        return ResolvedDesign(weights, tuple(stages), certain, weighted, simple=not self.columns)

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


_ROLES = ("weights", "strata", "clusters", "population")


def _describe(data: pd.DataFrame, names: Sequence[str], group: Ints, chosen: Flags) -> str:
    """The first chosen stratum, or cluster of the stage above, by the columns that name it."""
    row = int(chosen[group].argmax())
    where = ", ".join(f"{name} = {data[name].iloc[row]}" for name in names)
    others = f" (and {chosen.sum() - 1:,} more)" if chosen.sum() > 1 else ""
    return (where or "the sample") + others


def _first(codes: Ints, values: Floats | Ints) -> Floats:
    """For each code, the value of its first row."""
    result = np.empty(codes.max() + 1)
    result[codes[::-1]] = values[::-1]
    return result


def _within(group: Ints, codes: Ints) -> Ints:
    return np.asarray(pd.factorize(group * (codes.max() + 1) + codes)[0], np.int64)


def _complete(data: pd.DataFrame, name: str) -> pd.Series:
    column = one_column(data, name)
    if blank := int(column.isna().sum()):
        raise DataError(
            f"Design column {name!r} is blank in {blank:,} of {len(column):,} rows. "
            "Every sampled row needs a value there, nonrespondents included."
        )
    return column


def _codes(data: pd.DataFrame, name: str) -> Ints:
    return pd.factorize(_complete(data, name))[0].astype(np.int64)


def _amounts(data: pd.DataFrame, name: str) -> Floats:
    column = _complete(data, name)
    if not converts_to_numbers(column):
        text = column[pd.to_numeric(column.astype(str), errors="coerce").isna()]
        example = str((text if len(text) else column).iloc[0])
        raise DataError(
            f"Design column {name!r} must be numeric, but holds text or categories such as "
            f"{example!r}. Convert it to numbers."
        )
    values = as_numbers(column)
    for fault, rows in (("negative", values < 0), ("infinite", np.isinf(values))):
        if rows.any():
            raise DataError(
                f"Design column {name!r} is {fault} in {rows.sum():,} row(s), first at index "
                f"{column.index[int(rows.argmax())]}. Correct those rows."
            )
    return values


def _weights(data: pd.DataFrame, name: str) -> Floats:
    weights = _amounts(data, name)
    if not weights.any():
        raise DataError(f"Every weight in {name!r} is zero. Name the column of sampling weights.")
    return weights


def _sampling_fraction(
    data: pd.DataFrame, name: str, group: Ints, drawn: Ints, describe: Callable[[Flags], str]
) -> Floats:
    """n_h / N_h of each group."""
    sizes = _amounts(data, name)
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
    return drawn / size
