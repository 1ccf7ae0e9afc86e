"""How the sample was drawn: the user's description, its checks, and its stages."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import matching
from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import (
    DataError,
    SettingError,
    require_choice,
    require_columns,
    require_count,
    require_finite,
    require_type,
)
from mnarimpute.expressions.measures import columns_of
from mnarimpute.inference.calibration import METHODS
from mnarimpute.inference.design_columns import (
    amounts,
    describe_group,
    first_rows,
    number_within,
    require_known,
    sampling_fraction,
)
from mnarimpute.inference.replicates import Replicates
from mnarimpute.inference.replication import (
    KINDS,
    USUAL_COUNT,
    USUAL_RHO,
    jackknife_rscales,
    made_replicates,
    usual_scale,
)
from mnarimpute.inference.totals import Totals, margins_of, plain_totals
from mnarimpute.inference.variance import ResolvedDesign, Stage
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

    `replicates` names columns of replicate weights, as a list or a pattern such as "PWGTP*", and
    `replication` gives their kind: "jk1", "jkn", "brr", "fay", "sdr" or "bootstrap". `rho`,
    `scale`, `rscales` and `centre` ("estimate" or "mean") override that kind's constants.
    Without such columns, `replication` makes replicates from the strata and clusters; for the
    bootstrap, `replicates` is then their number and `seed` their seed.

    `totals` holds known population totals, as in {"sex": {"f": 510, "m": 490}, "pay": 2e6}.
    The weights are brought to them on each completed table, by "linear", "raking" or "logit"
    `calibration`. `bounds` limits the factor by which a weight may change.

    >>> Design(weights="w", clusters=["district", "school"]).columns
    ('w', 'district', 'school')
    """

    weights: str | None = None
    strata: str | None = None
    clusters: ColumnNames = None
    population: ColumnNames = None
    lonely: str = "error"
    _: KW_ONLY
    replicates: str | int | Sequence[str] | None = None
    replication: str | None = None
    rho: float | None = None
    scale: float | None = None
    rscales: float | Sequence[float] | None = None
    centre: str | None = None
    seed: int = 0
    totals: Totals | None = field(default=None, hash=False)
    calibration: str = "linear"
    bounds: tuple[float, float] | None = None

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
        self._settle_replication()
        self._settle_calibration()

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in vars(self).items() if v != getattr(Design, k, None))
        return f"Design({', '.join(given)})"

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the weights, strata, clusters and population sizes."""
        return tuple(dict.fromkeys(name for role in _ROLES for name in self._names(role)))

    def replicate_columns(self, available: Iterable[Hashable]) -> list[Hashable]:
        """The columns of replicate weights. A pattern's are in the order of their numbers."""
        if not self._has_replicate_columns:
            return []
        known, names = list(available), list[Hashable]()
        free = [name for name in known if name not in self.columns]
        for entry in as_names(self.replicates, "replicates"):
            names += [entry] if entry in known else matching(entry, free, "the design's replicates")
        if len({*names} - {*self.columns}) < max(len(names), 2):
            raise SettingError(
                "replicates must name 2 or more columns, each once, and none that has another "
                f"part in the design; got {names[:5]}."
            )
        return names

    def calibration_columns(self, available: Iterable[Hashable]) -> list[Hashable]:
        """The columns that the known totals are about. They may be imputed."""
        known = list(available)
        variables = (v for margin in margins_of(self.totals or {}, known) for v in margin.variables)
        return list(dict.fromkeys(n for v in variables for n in columns_of(v, known, "totals=")))

    def without_replicates(self) -> "Design":
        """The same weights, for work that needs no variance."""
        cleared: Any = dict.fromkeys(
            ["replicates", "replication", "rho", "scale", "rscales", "centre"]
        )
        return replace(self, **cleared, lonely="remove") if self.replication else self

    def check(self, data: pd.DataFrame) -> None:
        """Raise a `DataError` unless the design can be used with this table."""
        self.resolve(data)
        self.calibration_columns(data.columns)

    def require_columns(self, available: Sequence[Hashable]) -> None:
        """Raise a `DataError` for the first design column that is not available."""
        for role in _ROLES:
            require_columns(self._names(role), available, f"the design's {role}")

    def resolve(self, data: pd.DataFrame, *, replicated: bool = False) -> ResolvedDesign:
        """Work out the weights before calibration, the stages and the replicates for a table.

        With `replicated`, a design that names no replication is given one.
        """
        sample = self._stages(data)
        if self._has_replicate_columns:
            return sample._replace(replicates=self._given_replicates(data, sample.weights))
        if self.replication is None and not replicated:
            return sample
        # Leaving out single rows does not give the variance of a quantile or the like.
        few = self.clusters is not None and sum(s.group.size for s in sample.stages) <= USUAL_COUNT
        kind = self.replication or ("jkn" if few else "bootstrap")
        count = self.replicates if isinstance(self.replicates, int) else USUAL_COUNT
        made = made_replicates(sample, kind, count, self._rho, self.seed)
        return sample._replace(replicates=Replicates(*made, self.centre == "mean", given=False))

    @property
    def _has_replicate_columns(self) -> bool:
        return not isinstance(self.replicates, int | None)

    @property
    def _rho(self) -> float:
        return USUAL_RHO * (self.replication == "fay") if self.rho is None else self.rho

    def _given_replicates(self, data: pd.DataFrame, weights: Floats) -> Replicates:
        names, kind = self.replicate_columns(data.columns), str(self.replication)
        columns = np.empty((len(names), len(data)))
        for place, name in enumerate(names):
            require_known(data, name, "A row that a replicate leaves out has the weight 0.")
            columns[place] = amounts(data[name], signed=True)
        if not 0.5 < (ratio := columns.sum(axis=1).mean() / weights.sum()) < 2:
            raise DataError(
                f"The replicates, {names[0]!r} to {names[-1]!r}, add up to {ratio:.3g} times the "
                "weights. If they are multipliers, multiply each by the weights. Otherwise name "
                "the full-sample weights that go with them."
            )
        matrix, rscales = np.ascontiguousarray(columns.T), np.array(self.rscales or 1.0)
        if kind == "jkn" and self.rscales is None and self.scale is None:
            rscales = jackknife_rscales(columns.T, weights)
        if rscales.size not in (1, len(names)):
            raise SettingError(f"There are {len(names)} replicates but {rscales.size} rscales.")
        factors = np.full(len(names), self.scale or usual_scale(kind, len(names), self._rho))
        on_mean = self.centre == "mean" or (self.centre is None and kind == "bootstrap")
        return Replicates(matrix, factors * rscales, on_mean, given=True)

    def _settle_replication(self) -> None:
        settle, given = partial(object.__setattr__, self), self._has_replicate_columns
        if self.replication is not None or self.replicates is not None:
            require_choice("replication, the kind of the replicates,", self.replication, KINDS)
        require_choice("centre", self.centre, [None, "estimate", "mean"])
        require_count("seed", self.seed, 0, 2**63)
        if given:
            listed = isinstance(self.replicates, Iterable) and not isinstance(self.replicates, str)
            names = as_names([*self.replicates] if listed else self.replicates, "replicates")  # type: ignore[misc]
            settle("replicates", names[0] if len(names) == 1 else names)
        elif self.replicates is not None:
            require_count("replicates, as their number,", self.replicates, 2, 100_000)
        needs = {
            "rho goes with replication='fay'": self.rho is not None and self.replication != "fay",
            "centre goes with replication=": self.centre and not self.replication,
            "scale and rscales go with columns of replicates": not given
            and (self.scale is not None or self.rscales is not None),
            "Columns of replicates need weights=, the full-sample weights": given
            and self.weights is None,
            "replication='sdr' needs its columns in replicates=": self.replication == "sdr"
            and not given,
            "Only the bootstrap takes a number of replicates": isinstance(self.replicates, int)
            and self.replication != "bootstrap",
            "replication='jk1' is for a sample without strata. Use 'jkn'": not given
            and (self.replication == "jk1" and self.strata is not None),
            "Columns of replicates hold any finite-population correction already. Leave out "
            "population=, or put 1 − n/N in rscales=": given and self.population is not None,
        }
        if unmet := [need for need, fails in needs.items() if fails]:
            raise SettingError(f"{unmet[0]}.")
        if self.rho is not None and not 0 <= require_finite("rho", self.rho) < 1:
            raise SettingError(f"rho must be at least 0 and below 1; got {self.rho!r}.")
        if self.scale is not None and require_finite("scale", self.scale) <= 0:
            raise SettingError(f"scale must be above 0; got {self.scale!r}.")
        if self.rscales is not None:
            each = np.ravel(np.asarray(self.rscales, object))
            settle("rscales", rscales := tuple(require_finite("rscales", own) for own in each))
            if min(rscales, default=-1) < 0 or not any(rscales):
                raise SettingError("rscales must be 0 or more, and not all 0.")

    def _settle_calibration(self) -> None:
        require_choice("calibration", self.calibration, METHODS)
        if self.totals is not None:
            object.__setattr__(self, "totals", plain_totals(self.totals) or None)
        if not self.totals and (self.bounds is not None or self.calibration != "linear"):
            raise SettingError("calibration and bounds need totals=, the known totals.")
        if self.bounds is not None:
            try:
                low, high = self.bounds
                ends = (
                    float(-np.inf if low is None else low),
                    float(np.inf if high is None else high),
                )
            except (TypeError, ValueError):
                ends = np.nan, np.nan
            if not ends[0] < 1 < ends[1]:
                raise SettingError(
                    "bounds limit the factor by which a weight changes, so they lie on each side "
                    f"of 1, as (0.5, 2) do; got {self.bounds!r}."
                )
            object.__setattr__(self, "bounds", ends)
        if self.calibration == "logit" and not np.isfinite(self.bounds or np.inf).all():
            raise SettingError("calibration='logit' needs two finite bounds, such as (0.5, 2).")

    def _stages(self, data: pd.DataFrame) -> ResolvedDesign:
        self.require_columns(list(data.columns))
        if len(data) < 2:
            raise DataError(f"A variance needs at least 2 rows; the table has {len(data)}.")
        for name in self.columns:
            require_known(
                data, name, "Every sampled row needs a value there, nonrespondents included."
            )
        strata, clusters, sizes = map(self._names, _ROLES[1:])
        group = np.zeros(len(data), np.int64)
        group = number_within(group, data[strata[0]]) if strata else group
        reached = np.ones(len(data))  # the chance of having been drawn at all the stages so far
        stages, certain = [], np.zeros(len(data), bool)
        # Without a population the first stage is drawn with replacement, and holds all variance.
        for depth in range(max(len(sizes), 1)):
            unit = number_within(group, data[clusters[depth]]) if clusters else slice(None)
            unit_group = group if isinstance(unit, slice) else first_rows(unit, group)
            drawn, fraction = np.bincount(unit_group), np.zeros(group.max() + 1)
            describe = partial(describe_group, data, strata + clusters[:depth], group)
            if sizes:
                fraction = sampling_fraction(data[sizes[depth]], group, drawn, describe)
            scales = self._scales(describe, drawn, first_rows(group, reached) * (1 - fraction))
            stages.append(Stage(unit, unit_group, drawn, *scales))
            reached = reached * fraction[group]
            certain = certain if depth else reached == 1
            group = group if isinstance(unit, slice) else unit
        weights = 1 / reached if sizes else np.ones(len(data))
        if self.weights is not None and not (weights := amounts(data[self.weights])).any():
            raise DataError(
                f"Every weight in {self.weights!r} is zero. Name the column of sampling weights."
            )
        weighted = self.weights is not None or bool(sizes or self.totals)
        simple = not (self.columns or self.totals or self.replication)
        return ResolvedDesign(weights, tuple(stages), certain, weighted, simple, reached)

    def _names(self, role: str) -> tuple[str, ...]:
        return as_names(getattr(self, role), role)

    def _scales(
        self, describe: Callable[[Flags], str], drawn: Ints, correction: Floats
    ) -> tuple[Floats, Floats, Flags]:
        lonely = (drawn == 1) & (correction > 0) & (not self._has_replicate_columns)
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
