"""Everything the package raises or warns with, under one root each."""

import math
import numbers
from collections.abc import Iterable
from types import UnionType
from typing import Any

from mnarimpute.phrases import suggestion


class MnarImputeError(Exception):
    """The root of every error that the package raises on purpose."""


class DataError(MnarImputeError, ValueError):
    """The table cannot be modelled or analysed as given."""


class DoubtError(DataError):
    """Some columns can be read in two ways that give different answers. `doubts` lists them."""

    doubts: tuple[Any, ...] = ()


class FileError(MnarImputeError, ValueError):
    """A file cannot be read or written as asked."""


class SettingError(MnarImputeError, ValueError):
    """An argument has a value that cannot be used."""


class RuleError(MnarImputeError, ValueError):
    """An edit rule cannot be read or cannot be kept."""


class ScenarioError(MnarImputeError, ValueError):
    """A scenario is malformed, touches no cell or cannot be reached."""


class MnarImputeWarning(UserWarning):
    """The root of every warning that the package gives."""


class DataWarning(MnarImputeWarning):
    """Something in the table deserves a look."""


class ConvergenceWarning(MnarImputeWarning):
    """The chains still disagree at the end of the run."""


class ScenarioWarning(MnarImputeWarning):
    """A scenario rests on few observed rows."""


def require_columns(names: Iterable[object], available: Iterable[object], role: str) -> None:
    """Raise a `DataError` that suggests the nearest column for the first name that is absent."""
    known = list(available)
    for name in names:
        if name not in known:
            raise DataError(f"There is no column {name!r} for {role}. {suggestion(name, known)}")


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Raise a `SettingError` that lists the choices unless `value` is one of them."""
    allowed = list(choices)
    if value not in allowed:
        raise SettingError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")


def require_count(name: str, value: object, least: int, most: int) -> None:
    """Raise a `SettingError` unless `value` is a whole number from `least` to `most`."""
    index = getattr(value, "__index__", None)
    if index is None or isinstance(value, bool) or not least <= index() <= most:
        raise SettingError(
            f"{name} must be a whole number from {least:,} to {most:,}; got {value!r}."
        )


def require_finite(name: str, value: object) -> float:
    """Return `value` as a float, or raise a `SettingError` if it is not a finite number."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise SettingError(f"{name} must be a finite number; got {value!r}.")
    return float(value)


def require_type(given: object, kind: type | UnionType, wanted: str) -> None:
    """Raise a `SettingError` that says what is `wanted` unless `given` is of that kind."""
    if not isinstance(given, kind):
        raise SettingError(f"{wanted}; got a {type(given).__name__}.")
