"""The scenarios, as frozen statements of how nonrespondents differ."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import ScenarioError, require_choice


@runtime_checkable
class Distribution(Protocol):
    """A frozen scipy distribution."""

    def ppf(self, q: Any) -> Any: ...


Parameter = float | Distribution
Where = str | Callable[[pd.DataFrame], Any] | Sequence[bool] | pd.Series | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Scenario:
    """`rows` is "all", "unit" or "item" nonrespondents. `where` limits them further: a condition
    in text such as ``"region == 'N'"``, a boolean for each row, or a function that gives one.
    """

    rows: str = "all"
    where: Where = None

    def __post_init__(self) -> None:
        require_choice("rows", self.rows, ["all", "unit", "item"])

    def __repr__(self) -> str:
        shown = [
            typed(value) if field.default is MISSING else f"{field.name}={typed(value)}"
            for field in sorted(fields(self), key=lambda field: field.kw_only is True)
            if (value := getattr(self, field.name)) is not field.default
            and not (isinstance(value, str) and value == field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def uncertain(self) -> bool:
        """Whether any parameter is drawn afresh for each nest of imputations."""
        values = (getattr(self, field.name) for field in fields(self) if field.name != "where")
        # Every imputation asks, and isinstance is slow on a protocol.
        return any(hasattr(entry, "ppf") for value in values for entry in _entries(value))

    def drawn(self, uniforms: Iterator[float]) -> Self:
        """The same scenario with each distribution replaced by one of its quantiles."""
        if not self.uncertain:
            return self

        def fixed(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: fixed(entry) for key, entry in value.items()}
            return float(value.ppf(next(uniforms))) if isinstance(value, Distribution) else value

        names = [field.name for field in fields(self) if field.name != "where"]
        try:
            return replace(self, **{name: fixed(getattr(self, name)) for name in names})
        except ScenarioError as error:
            raise ScenarioError(
                f"A draw for {self!r} is impossible: {error} Use a distribution that keeps to the "
                "range, such as a lognormal or a uniform."
            ) from None


@dataclass(frozen=True, kw_only=True, repr=False)
class MAR(Scenario):
    """Missing at random: given what is known of them, nonrespondents are like respondents."""


@dataclass(frozen=True, repr=False)
class OnItems(Scenario):
    """A scenario about one item or a list of them, with one amount or one for each group."""

    y: Hashable | list[Hashable]
    _: KW_ONLY
    by: Hashable | None = None
    parameter: ClassVar[str]
    least: ClassVar[float] = -math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.amount, Mapping) != (self.by is not None):
            raise ScenarioError(
                f"To vary {self.parameter} by group, give a dict from group to {self.parameter} "
                "and name the grouping column in by=."
            )
        if not self.columns or not all(isinstance(name, Hashable) for name in self.columns):
            raise ScenarioError(f"Name a column, or give a list of names; got {self.y!r:.80}.")
        for value in _entries(self.amount):
            _require_number(f"{self.parameter} for {self.y!r}", value, self.least)

    @property
    def amount(self) -> Any:
        return getattr(self, self.parameter)

    @property
    def amounts(self) -> Floats:
        """Each group's amount, once drawn, and last a NaN for the rows in no group."""
        return np.array([*_entries(self.amount), np.nan], float)

    @property
    def columns(self) -> list[Hashable]:
        names = list(self.y) if isinstance(self.y, list | tuple | pd.Index) else [self.y]
        return [name for j, name in enumerate(names) if name not in names[:j]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Moving(OnItems):
    """A value stops at a bound or a rule. With `at_bound="compensate"` the others then move
    further, so that the mean change is as typed; with "cut" they move as typed.
    """

    at_bound: str = "compensate"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("at_bound", self.at_bound, ["compensate", "cut"])


@dataclass(frozen=True, repr=False)
class Shift(Moving):
    """Nonrespondents' `y` is `delta` higher than under MAR, in its own units."""

    delta: Parameter | Mapping[Hashable, Parameter]
    parameter = "delta"


@dataclass(frozen=True, repr=False)
class Scale(Moving):
    """Nonrespondents' `y` is `factor` times what it is under MAR."""

    factor: Parameter | Mapping[Hashable, Parameter]
    parameter = "factor"
    least = 0.0


@dataclass(frozen=True, repr=False)
class Tilt(OnItems):
    """Each unit of `y` multiplies the odds of nonresponse by exp(`gamma`).

    With `log=True` the unit is of log y. With `level=` the odds are multiplied where y has that
    value, such as "yes" or 0, and with `when=` where a condition such as "y >= 240" holds. The
    whole row moves along with y.
    """

    gamma: Parameter | Mapping[Hashable, Parameter]
    log: bool = False
    _: KW_ONLY
    level: Hashable | None = None
    when: str | None = None
    parameter = "gamma"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.when, str | None):
            raise ScenarioError(
                f"when takes a condition such as 'y >= 240'; got {self.when!r:.80}."
            )
        if self.when is not None and (self.log or self.level is not None):
            raise ScenarioError("when= names what is tilted, so it takes neither log= nor level=.")


@dataclass(frozen=True, kw_only=True, repr=False)
class Reweight(Scenario):
    """Nonrespondents fall into the ranked components with other weights π* (Paiva & Reiter).

    Attributes:
        weights: π* itself, as a dict by rank or a list from rank 1. Ranks left out share the rest.
        multiply: What to multiply the MAR weights by, as a dict by rank or a list.
        top: The highest-ranked components, as a share of the mass such as 0.1, or a whole number
            of them. Their weights are multiplied by `factor`; with none, only they are drawn from.
        concentration: Draw π* from a Dirichlet around the above, or around MAR, for each nest.
        origin, rank_by: How the components are ranked, as in `Fit.components`.
    """

    weights: Mapping[int, Parameter] | Sequence[Parameter] | None = None
    multiply: Mapping[int, Parameter] | Sequence[Parameter] | None = None
    top: float | None = None
    factor: Parameter | None = None
    concentration: float | None = None
    origin: str = "minimum"
    rank_by: Hashable | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("origin", self.origin, ["minimum", "mean"])
        given = sum(form is not None for form in (self.weights, self.multiply, self.top))
        if given > 1 or (given == 0 and self.concentration is None):
            raise ScenarioError("Reweight takes one of weights=, multiply= and top=.")
        if self.factor is not None and self.top is None:
            raise ScenarioError("factor= goes with top=. For single ranks use multiply={1: 3}.")
        for name in ("weights", "multiply"):
            if (form := getattr(self, name)) is not None:
                object.__setattr__(self, name, _by_rank(name, form))
        for name in ("top", "factor", "concentration"):
            if (value := getattr(self, name)) is not None:
                _require_number(name, value, 0 if name == "factor" else 1e-9)
        if isinstance(self.top, Distribution) or isinstance(self.concentration, Distribution):
            raise ScenarioError("top= and concentration= take numbers; factor= may be uncertain.")
        if self.top is not None and self.top > 1 and not isinstance(self.top, numbers.Integral):
            raise ScenarioError(f"top is a share up to 1.0 or a whole number; got {self.top!r}.")

    @property
    def uncertain(self) -> bool:
        return self.concentration is not None or super().uncertain


def as_list(scenario: Scenario | Sequence[Scenario]) -> list[Scenario]:
    """The departures from MAR in a scenario or a list of them."""
    if isinstance(scenario, list | tuple):
        return [entry for part in scenario for entry in as_list(part)]
    if not isinstance(scenario, Scenario):
        raise ScenarioError(
            f"Give a scenario such as MAR() or Scale('y', 1.2), or a list; got {scenario!r:.80}."
        )
    return [] if isinstance(scenario, MAR) else [scenario]


def describe(scenario: Scenario | Sequence[Scenario]) -> str:
    """A scenario or a list of them as it was typed."""
    return " and ".join(map(repr, as_list(scenario))) or "MAR"


def _entries(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, Mapping) else [value]


def _by_rank(name: str, form: Any) -> dict[int, Parameter]:
    if not pd.api.types.is_list_like(form):
        raise ScenarioError(f"{name} takes a dict by rank such as {{1: 0.5}}, or a list.")
    by_rank = dict(form.items() if hasattr(form, "items") else enumerate(form, 1))
    for rank, value in by_rank.items():
        if not isinstance(rank, numbers.Integral) or int(rank) < 1:
            raise ScenarioError(f"Ranks are whole numbers from 1; {name} has {rank!r}.")
        _require_number(f"{name} for rank {rank}", value, 0)
    return by_rank


def _require_number(name: str, value: Any, least: float) -> None:
    if isinstance(value, Distribution):
        if callable(value):
            raise ScenarioError(f"{name} needs the distribution's parameters, as in norm(1, 0.1).")
        return
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or value < least:
        bound = "" if least == -math.inf else " above 0" if least else ", 0 or more"
        raise ScenarioError(f"{name} must be a finite number{bound}; got {value!r}.")


def typed(value: Any) -> str:
    """A setting as it was typed, cut short."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {typed(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, Distribution) and hasattr(value, "dist"):
        frozen: Any = value
        settings = [
            *map(typed, frozen.args),
            *(f"{k}={typed(v)}" for k, v in frozen.kwds.items()),
        ]
        return f"{frozen.dist.name}({', '.join(settings)})"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, list | tuple) and len(value) > 12:
        return "…"
    if isinstance(value, tuple) and len(value) == 2:
        return f"({', '.join(map(typed, value))})"
    if isinstance(value, pd.Series) and value.dtype != bool and len(value) <= 12:
        return typed(value.to_dict())
    return repr(value) if isinstance(value, Hashable | list) and not callable(value) else "…"
