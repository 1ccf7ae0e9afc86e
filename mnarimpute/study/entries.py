"""Scenarios, estimands and tipping points, each under the names of the library's arguments."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import Discriminator, Field, FiniteFloat, Tag, model_validator

from mnarimpute import inference, scenarios
from mnarimpute.errors import require_columns
from mnarimpute.expressions import Condition
from mnarimpute.phrases import level_label
from mnarimpute.study.distributions import Law
from mnarimpute.study.sections import Cell, OneOrMore, Section, Texts


def _form(value: Any) -> str:
    if isinstance(value, dict) and not isinstance(value.get("distribution"), str):
        return "(table)"
    if isinstance(value, list):
        return "(list)"
    return "(law)" if isinstance(value, dict | Section) else "(number)"


def _choice(forms: dict[str, str]) -> Discriminator:
    """Pick one member of a union by the value's form, so that an error speaks of that alone."""
    return Discriminator(lambda value: forms.get(_form(value), _form(value)))


_Number = Annotated[float, Tag("(number)")]
_Law = Annotated[Law, Tag("(law)")]
Parameter = Annotated[_Number | _Law, _choice({"(table)": "(law)", "(list)": "(number)"})]
_Table = Annotated[dict[str, Parameter], Tag("(table)")]
Amount = Annotated[_Number | _Law | _Table, _choice({"(list)": "(number)"})]
ByRank = Annotated[
    Annotated[list[Parameter], Tag("(list)")] | _Table,
    _choice({"(number)": "(table)", "(law)": "(table)"}),
]


class Entry(Section):
    """The arguments of one of the library's classes, which checks them as the file is read."""

    makes: ClassVar[Any]
    kind: str

    @model_validator(mode="after")
    def _builds(self) -> Self:
        self.build()
        return self

    def build(self) -> Any:
        return self.makes(**self.stated("kind"))

    def check(self, data: pd.DataFrame) -> None:
        """Raise unless the table has the columns that the entry names."""
        self.build().columns(data.columns)


class Departure(Entry):
    """A scenario. Its `parameter` is left out where a tipping point varies it."""

    parameter: ClassVar[str | None] = None
    stand_in: ClassVar[float | None] = 1.0  # for a parameter left out, while the rest is checked
    rows: str = "all"
    where: str | None = None

    @property
    def open(self) -> bool:
        return self.parameter is not None and getattr(self, self.parameter) is None

    def build(self, data: pd.DataFrame | None = None, value: float | None = None) -> Any:
        """The scenario, with `value` for a parameter left out, and the groups that `data` has."""
        given = {key: _unwrapped(entry) for key, entry in self.stated("kind").items()}
        if self.parameter and self.open:
            given[self.parameter] = self.stand_in if value is None else value
        return self.makes(**self._adapted(given, data))

    def check(self, data: pd.DataFrame) -> None:
        require_columns(getattr(self.build(data), "columns", ()), data.columns, "y")
        if self.where is not None:
            Condition(self.where, data.columns)

    def _adapted(self, given: dict[str, Any], data: pd.DataFrame | None) -> dict[str, Any]:
        return given


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unwrapped(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_unwrapped(entry) for entry in value]
    return value.frozen() if hasattr(value, "frozen") else value


class MAR(Departure):
    makes = scenarios.MAR
    kind: Literal["mar"]


class OnItems(Departure):
    y: str | list[str]
    by: str | None = None

    def _adapted(self, given: dict[str, Any], data: pd.DataFrame | None) -> dict[str, Any]:
        """Keys are always text in TOML, and the groups that they name may be numbers."""
        if data is None or self.by is None:
            return given
        require_columns([self.by], data.columns, "by")
        groups = {level_label(group): group for group in data[self.by].dropna().unique().tolist()}
        amounts = given[name := self.makes.parameter]
        return given | {name: {groups.get(key, key): amount for key, amount in amounts.items()}}


class Shift(OnItems):
    makes, parameter = scenarios.Shift, "delta"
    kind: Literal["shift"]
    delta: Amount | None = None


class Scale(OnItems):
    makes, parameter = scenarios.Scale, "factor"
    kind: Literal["scale"]
    factor: Amount | None = None


class Tilt(OnItems):
    makes, parameter = scenarios.Tilt, "gamma"
    kind: Literal["tilt"]
    gamma: Amount | None = None
    log: bool = False
    level: Cell | None = None


class Reweight(Departure):
    makes, parameter, stand_in = scenarios.Reweight, "factor", None
    kind: Literal["reweight"]
    weights: ByRank | None = None
    multiply: ByRank | None = None
    top: float | int | None = None
    factor: Parameter | None = None
    concentration: float | None = None
    origin: str = "minimum"
    rank_by: str | None = None

    @property
    def open(self) -> bool:
        return self.top is not None and self.factor is None

    def _adapted(self, given: dict[str, Any], data: pd.DataFrame | None) -> dict[str, Any]:
        return given | {
            name: {int(rank) if rank.isdecimal() else rank: entry for rank, entry in form.items()}
            for name, form in given.items()
            if isinstance(form, dict)
        }


AnyDeparture = Annotated[MAR | Shift | Scale | Tilt | Reweight, Field(discriminator="kind")]


class Quantity(Entry):
    by: Texts | None = None


class Mean(Quantity):
    makes = inference.Mean
    kind: Literal["mean"]
    y: str


class Total(Quantity):
    makes = inference.Total
    kind: Literal["total"]
    y: str


class Proportion(Quantity):
    makes = inference.Proportion
    kind: Literal["proportion"]
    y: str


class Ratio(Quantity):
    makes = inference.Ratio
    kind: Literal["ratio"]
    y: str
    x: str


class Quantile(Quantity):
    makes = inference.Quantile
    kind: Literal["quantile"]
    y: str
    q: Annotated[list[float], OneOrMore]


class Regression(Quantity):
    makes = inference.Regression
    kind: Literal["regression"]
    formula: str
    family: str = "gaussian"


AnyQuantity = Annotated[
    Mean | Total | Proportion | Ratio | Quantile | Regression, Field(discriminator="kind")
]


class TippingPoint(Section):
    vary: AnyDeparture
    estimand: AnyQuantity
    threshold: FiniteFloat
    within: Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]
    on: Literal["estimate", "lower", "upper", "p_value"] = "estimate"
    term: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.vary.open:
            raise ValueError(
                "vary must leave out the number to vary: a shift's delta, a scale's factor, a "
                "tilt's gamma, or the factor of a reweight with top."
            )
        return self
