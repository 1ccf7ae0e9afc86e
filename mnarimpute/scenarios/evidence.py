"""The scenarios that rest on evidence: known values, a proxy, or a reference group."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from mnarimpute.errors import ScenarioError
from mnarimpute.inference import Estimand, Mean, Proportion, Quantile, Ratio, Total
from mnarimpute.inference.known import stated_values
from mnarimpute.scenarios.kinds import OnItems, Parameter, Scenario, typed

MARGINS = (Mean, Total, Proportion, Quantile, Ratio)


@dataclass(frozen=True, repr=False)
class Known(Scenario):
    """The least departure from MAR that agrees with values known from outside the survey.

    `margins` maps a `Mean`, `Total`, `Proportion`, `Quantile` or `Ratio` to its value, or to a
    pair of its value and standard error. One with several terms takes a dict of those by level.

    >>> Known({Total("pay"): (16.6e6, 2e5), Proportion("voted"): {"yes": 0.6}})
    Known({Total('pay'): (1.66e+07, 200000), Proportion('voted'): {'yes': 0.6}})
    """

    margins: Mapping[Estimand, Any] = field(hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.margins, Mapping) or not self.margins:
            raise ScenarioError("Known takes a dict such as {Mean('income'): 10}.")
        for estimand, given in self.margins.items():
            if not isinstance(estimand, MARGINS):
                raise ScenarioError(
                    "What is known must be a Mean, Total, Proportion, Quantile or Ratio; got "
                    f"{estimand!r:.80}."
                )
            for _, value, _ in stated_values(given):
                if isinstance(estimand, Proportion) and not 0 <= value <= 1:
                    raise ScenarioError(f"A known share lies between 0 and 1; got {value:g}.")

    def __repr__(self) -> str:
        pairs = ", ".join(f"{_called(own)}: {typed(v)}" for own, v in self.margins.items())
        whom = repr(Scenario(rows=self.rows, where=self.where)).removeprefix("Scenario(")[:-1]
        return f"Known({{{pairs}}}{whom and ', '}{whom})"

    @property
    def uncertain(self) -> bool:
        return False  # a standard error enters each table's variance, and needs no nests

    def one_by_one(self) -> list["Known"]:
        return [replace(self, margins={own: value}) for own, value in self.margins.items()]


def _called(estimand: Estimand) -> str:
    stated = {key: value for key, value in vars(estimand).items() if value is not None}
    named = [f"{key}={stated.pop(key)!r}" for key in ("by", "where") if key in stated]
    return f"{type(estimand).__name__}({', '.join([*map(repr, stated.values()), *named])})"


def all_known(scenarios: Sequence[Scenario]) -> Known | None:
    """The `Known`s of a list as one, since they are solved jointly."""
    if not (parts := [own for own in scenarios if isinstance(own, Known)]):
        return None
    margins: dict[Estimand, Any] = {}
    for estimand, value in (pair for own in parts for pair in own.margins.items()):
        earlier = margins.get(estimand, {})
        by_level = isinstance(earlier, Mapping) and isinstance(value, Mapping)
        if estimand in margins and not (by_level and earlier.keys().isdisjoint(value)):
            raise ScenarioError(f"{_called(estimand)} is known twice. Give each value once.")
        margins[estimand] = {**earlier, **value} if by_level else value
    if len({(own.rows, repr(own.where)) for own in parts}) > 1:
        raise ScenarioError("Known values are solved jointly, so give all one rows= and where=.")
    return replace(parts[0], margins=margins)


@dataclass(frozen=True, repr=False)
class Proxy(OnItems):
    """The proxy pattern-mixture model (Andridge and Little 2011), for a number or a yes/no item.

    The proxy is the prediction of `y` from the other columns. With `phi=0` response depends on the
    proxy alone, which is MAR. With `phi=1` it depends on `y` alone.
    """

    phi: Parameter | Mapping[Hashable, Parameter]
    parameter = "phi"
    least = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for value in self.phi.values() if isinstance(self.phi, Mapping) else [self.phi]:
            if not hasattr(value, "ppf") and value > 1:
                raise ScenarioError(f"phi lies between 0 and 1; got {value!r}.")


@dataclass(frozen=True, repr=False)
class Like(Scenario):
    """Nonrespondents resemble a group of respondents, given their other covariates.

    The group is those whose `column` has a `value`, or those `among` whom a condition holds.
    """

    column: Hashable | None = None
    value: Hashable | None = None
    _: KW_ONLY
    among: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [own is not None for own in (self.column, self.value, self.among)]
        plain = isinstance(self.column, Hashable) and isinstance(self.value, Hashable)
        if given not in ([True, True, False], [False, False, True]) or not plain:
            raise ScenarioError(
                "Like takes a column and one value, as in Like('arm', 'control'), or a condition, "
                "as in Like(among='calls >= 4')."
            )
        if not isinstance(self.among, str | None) or hasattr(self.value, "ppf"):
            raise ScenarioError("Like takes a fixed value, or a condition in text.")

    def __repr__(self) -> str:
        return super().__repr__().replace("(column=", "(", 1).replace(", value=", ", ", 1)
