"""Checking values from TOML against type hints, with errors that name the key.

Two hints are the study's own. `Annotated[Section, keys]` is a table with those `Keys`, or one of
the `KINDS`. `Annotated[float, "a number above 0", test]` is a value that must pass the test.
"""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from mnarimpute.errors import MnarImputeError, SettingError
from mnarimpute.phrases import suggestion
from mnarimpute.study.sections import KINDS, Keys, Section

_TOML_TYPES = {Hashable: str, Iterable: list, Sequence: list, tuple: list, Mapping: dict}
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list",
    dict: "a table",
}


def checked_keys(given: Any, keys: Keys, path: str = "") -> dict[str, Any]:
    """A table's values, in the order of `keys`. None counts as left out."""
    if not isinstance(given, dict):
        raise _must_be("a table", given, path)
    for key in given:
        if key not in keys.types:
            raise _error(path, f"There is no key {key!r}. {suggestion(key, keys.types)}")
    for key in keys.required:
        if given.get(key) is None:
            raise _error(path, f"The key {key!r} is needed.")
    stated = [key for key in keys.types if given.get(key) is not None]
    return {key: _checked(given[key], keys.types[key], _dotted(path, key)) for key in stated}


def _checked(value: Any, hint: Any, path: str) -> Any:
    match get_args(hint) if get_origin(hint) is Annotated else None:
        case _, Keys() as keys:
            return _section(value, keys, {}, path)
        case _, base:
            return _section_by_kind(value, base, path)
        case inner, wanted, test:
            if not test(result := _checked(value, inner, path)):
                raise _must_be(wanted, value, path)
            return result
    return _one_of(value, _options(hint), path)


def _options(hint: Any) -> dict[Any, tuple[Any, ...]]:
    """The types that a hint allows, as TOML has them, each with the hints for its entries."""
    parts = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    origins = {get_origin(part) or part: get_args(part) for part in parts}
    return {_TOML_TYPES.get(origin, origin): inner for origin, inner in origins.items()}


def _one_of(value: Any, options: dict[Any, tuple[Any, ...]], path: str) -> Any:
    given = next((own for own in (*_WORDS, tuple) if isinstance(value, own)), None)
    for base, (key, _) in KINDS.items():
        # Where a table by group is allowed too, only the key tells the two apart.
        wanted = given is dict and base in options
        if wanted and (dict not in options or isinstance(value.get(key), str)):
            return _section_by_kind(value, base, path)
    if given is dict and dict in options:
        return _by_name(value, *options[dict], path=path)
    if given in (list, tuple) and list in options:
        return [_checked(v, options[list][0], f"{path}[{k}]") for k, v in enumerate(value, 1)]
    if given in options:
        return value
    if given is int and float in options and value.bit_length() < 1024:  # or it would overflow
        return float(value)
    if list in options and dict not in options:  # a list of one needs no brackets
        return [_checked(value, options[list][0], path)]
    named = options.keys() - ({int} if float in options else set())
    words = [_WORDS[own] for own in _WORDS if own in named] or ["a table"]
    raise _must_be(" or ".join(words), value, path)


def _by_name(table: dict[Any, Any], key_hint: Any, hint: Any, *, path: str) -> dict[Any, Any]:
    """A table whose keys the user chooses. They are always text in TOML, though ranks are not."""
    checked = {}
    for key, value in table.items():
        name = _checked(key, str, path)
        is_rank = key_hint is int and name.isdecimal()
        checked[int(name) if is_rank else name] = _checked(value, hint, _dotted(path, name))
    return checked


def _section_by_kind(given: Any, base: type, path: str) -> Section:
    key, makers = KINDS[base]
    if not isinstance(given, dict) or key not in given:
        raise _error(path, f"It must be a table with the key {key!r}.")
    kinds, rest = {make.__name__.lower(): make for make in makers}, dict(given)
    if (kind := str(rest.pop(key))) not in kinds:
        raise _error(path, f"There is no {key} {kind!r}. {suggestion(kind, kinds)}")
    return _section(rest, Keys.of(kinds[kind]), {key: kind}, path)


def _section(given: Any, keys: Keys, kind: dict[str, str], path: str) -> Section:
    section = Section(keys.make, checked_keys(given, keys, path), kind)
    try:
        section.build()  # the library checks the values
    except MnarImputeError as error:
        raise _error(path, str(error)) from None
    return section


def _dotted(path: str, key: str) -> str:
    key = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
    return f"{path}.{key}" if path else key


def _must_be(wanted: str, value: Any, path: str) -> SettingError:
    return _error(path, f"It must be {wanted}; got {value!r:.60}.")


def _error(path: str, problem: str) -> SettingError:
    return SettingError(f"{path}: {problem}" if path else problem)
