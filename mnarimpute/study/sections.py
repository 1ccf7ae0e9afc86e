"""The tables of a study file, whose keys are the arguments of the library's classes."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Any, Self

import numpy as np

from mnarimpute.errors import SettingError
from mnarimpute.inference import (
    Contrast,
    Correlation,
    Estimand,
    Margins,
    Mean,
    Proportion,
    Quantile,
    Ratio,
    Regression,
    Total,
)
from mnarimpute.inference.known import stated_values
from mnarimpute.phrases import level_label
from mnarimpute.scenarios import MAR, Known, Like, Proxy, Reweight, Scale, Scenario, Shift, Tilt
from mnarimpute.scenarios.kinds import Distribution
from mnarimpute.study.distributions import DISTRIBUTIONS, distribution_keys

_Value = float | list[float]  # alone, or with its standard error


def known(
    estimand: Estimand,
    value: _Value | Mapping[str, _Value | Mapping[str, _Value]],
    rows: str = "all",
    where: str | None = None,
) -> Known:
    """A table states one known estimand. Those of a scenario's tables are solved jointly."""
    return Known({estimand: value}, rows=rows, where=where)


# For each type, the key that picks one of its classes by its name in lower case.
KINDS: dict[type, tuple[str, list[Any]]] = {
    Scenario: ("kind", [MAR, Shift, Scale, Tilt, Reweight, known, Proxy, Like]),
    Estimand: (
        "kind",
        [Mean, Total, Proportion, Ratio, Quantile, Regression, Margins, Correlation, Contrast],
    ),
    Distribution: ("distribution", DISTRIBUTIONS),
}

# A key has the type of its argument, with `Hashable` read as a column's name. These differ.
_Cell = str | bool | int | float
_Counts = Mapping[str, float | Mapping[str, float | Mapping[str, float | Mapping[str, float]]]]
_KEY_TYPES = {
    "totals": Mapping[str, float | _Counts],
    "where": str,
    "top": int | float,
    "level": _Cell,
    "value": _Cell,
    "missing": list[_Cell],
    "real": list[_Cell],
    "blank_with": list[str],
    "between": str | list[str | int | float],
}


@dataclass(frozen=True, eq=False)
class Keys:
    """The keys that a table may have, with their types, and what is made from them."""

    make: Callable[..., Any]
    types: Mapping[str, Any]
    required: Collection[str] = ()

    @classmethod
    def of(cls, make: Callable[..., Any]) -> Self:
        """The arguments of a class or function."""
        arguments = inspect.signature(make, eval_str=True).parameters.values()
        differing = {} if make is known else _KEY_TYPES
        types = {each.name: differing.get(each.name, each.annotation) for each in arguments}
        required = [each.name for each in arguments if each.default is each.empty]
        return cls(make, types, [name for name in required if name not in _stand_in(make)])


@dataclass(frozen=True)
class Section:
    """A table that has been checked. A key that is left out keeps the library's default."""

    make: Callable[..., Any]
    arguments: Mapping[str, Any]
    kind: Mapping[str, str]  # the key that picked `make`, if one did, and its value

    @property
    def left_out(self) -> str | None:
        """The parameter that a scenario lacks, for a tipping point to vary."""
        parameters = ["factor"] if "top" in self.arguments else _stand_in(self.make)
        return next((name for name in parameters if name not in self.arguments), None)

    def stated(self) -> dict[str, Any]:
        """The arguments that were given, with the library's objects in place of inner tables."""
        return {key: built(value) for key, value in self.arguments.items()}

    def build(self, **changes: Any) -> Any:
        return self.make(**_stand_in(self.make) | self.stated() | changes)


def _stand_in(make: Any) -> dict[str, float]:
    """A value for a scenario's parameter, so that the rest can be checked where it is left out."""
    parameter = "value" if make is known else getattr(make, "parameter", None)
    return {parameter: 1.0} if parameter else {}


def built(value: Any) -> Any:
    """A value with each table in it replaced by the library's object."""
    if isinstance(value, dict):
        return {key: built(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [built(entry) for entry in value]
    return value.build() if isinstance(value, Section) else value


def _plain_values(given: Any) -> Any:
    """Known values by their keys, in which crossed levels are joined."""
    values = {key: [v, error] if error else v for key, v, error in stated_values(given)}
    return values.get("", values)


def plain(value: Any) -> Any:
    """A value as TOML holds it. Of a dataclass, only the fields that differ from their defaults."""
    if isinstance(value, Section):
        return plain({**value.kind, **value.arguments})
    if is_dataclass(value):
        if not isinstance(getattr(value, "where", None), str | None):
            raise SettingError(
                f"A study cannot state {value!r}. Give where= as text, such as \"region == 'N'\"."
            )
        given = ((field, getattr(value, field.name)) for field in fields(value))
        keys = {f.name: plain(v) for f, v in given if f.default is MISSING or v != f.default}
        if isinstance(value, Known):
            ((estimand, stated),) = value.margins.items()
            del keys["margins"]
            keys = {"estimand": plain(estimand), "value": _plain_values(stated), **keys}
        has_kind = isinstance(value, Scenario | Estimand)
        return {"kind": type(value).__name__.lower(), **keys} if has_kind else keys
    if isinstance(value, Mapping):
        return {level_label(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, Distribution):
        return distribution_keys(value)
    return value.item() if isinstance(value, np.generic) else value
