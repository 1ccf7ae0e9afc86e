"""Counts, lists, labels and settings as every message spells them."""

import difflib
import json
import shlex
from collections.abc import Callable, Hashable, Iterable
from typing import Any


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(values: Iterable[Any], most: int = 5, show: Callable[[Any], str] = repr) -> str:
    """The first few values, each cut to a length that fits in a sentence.

    >>> listing(["a", 2, "c"], most=2)
    "'a', 2 and 1 more"
    """
    entries = list(values)
    cut = (v[:79] + "…" if isinstance(v, str) and len(v) > 80 else v for v in entries[:most])
    more = f" and {len(entries) - most:,} more" if len(entries) > most else ""
    return ", ".join(map(show, cut)) + more


def suggestion(word: object, choices: Iterable[object]) -> str:
    """Suggest the nearest of the choices, or list them."""
    spellings = {str(choice).lower(): choice for choice in choices}
    if near := difflib.get_close_matches(str(word).lower(), spellings, n=1):
        return f"Did you mean {spellings[near[0]]!r}?"
    return f"Choose from {listing(spellings.values(), 20)}."


def level_label(level: object) -> str:
    """A level as text: a code reads the same stored as 2 or as 2.0."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def printable(name: object) -> str:
    """A name on one line, without control characters."""
    return "".join(c if c.isprintable() else " " for c in level_label(name))


def four_digits(value: float) -> str:
    """Four digits, or all of a large number's whole digits.

    >>> four_digits(16618059.2), four_digits(0.123456)
    ('16,618,059', '0.1235')
    """
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def option(name: str, value: object) -> str:
    """An argument, for both Python and the command line.

    >>> print(option("skip_rows", [7]), "or", option("screen", True))
    skip_rows=[7] (--skip-rows 7) or screen=True (--screen)
    """
    flag, words = f"--{name.replace('_', '-')}", value if isinstance(value, list) else [value]
    typed = (w if w.replace("_", "").isalnum() else f'"{w}"' for w in map(str, words))
    flags = flag if value is True else " ".join(f"{flag} {word}" for word in typed)
    return f"{name}={value!r} ({flags})"


def declaration(column: Hashable, key: str, value: object) -> str:
    """A setting of `Column`, for both Python and the command line.

    >>> print(declaration("age", "missing", [99]))
    columns={'age': Column(missing=[99])} (--missing age=99)
    """
    return f"columns={{{column!r}: Column({key}={value!r})}} ({column_options(column, key, value)})"


def column_options(column: Hashable, key: str, value: Any) -> str:
    """The options that give a column this setting; or its study line, if no option can spell it."""
    entries = value if isinstance(value, list) else [value]
    if key == "bounds":  # its two ends go in one option
        entries = [",".join(map(level_label, entries))]
    words = [f"{column}={entry}" for entry in entries]
    unclear = "=" in str(column) or (key == "missing" and any(w.count("=") > 1 for w in words))
    if unclear or not "".join(words).isprintable():
        name, stated = (
            json.dumps(part, ensure_ascii=False, default=str) for part in (str(column), value)
        )
        return f"in a study file, under [columns.{name}]: {key} = {stated}"
    return " ".join(f"--{key.replace('_', '-')} {shlex.quote(word)}" for word in words)
