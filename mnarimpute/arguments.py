"""Arguments that take one value or several, and the names of columns among them."""

import re
from collections.abc import Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import pandas as pd

from mnarimpute.errors import SettingError, require_columns

Names = Hashable | Iterable[Hashable] | None


def several(given: Any) -> list[Any]:
    """None, one value or a collection of them, as a list."""
    if given is None:
        return []
    return list(given) if pd.api.types.is_list_like(given) else [given]


def column_names(names: Names, available: Iterable[Hashable], role: str) -> list[Hashable]:
    """The columns named, without repeats. A tuple is one name if a column is called that."""
    known: dict[Any, Hashable] = {name: name for name in available}
    one = isinstance(names, pd.DataFrame) or any(
        names == n for n in known if type(n) is type(names)
    )
    given = [names] if one and names is not None else several(names)
    if not all(isinstance(name, Hashable) for name in given):
        raise SettingError(f"{role} takes the names of columns; got a {type(names).__name__}.")
    require_columns((name for name in given if name not in known), known, role)
    return list(dict.fromkeys(known[name] for name in given))


def matching(pattern: Hashable, available: Sequence[Hashable], role: str) -> list[Hashable]:
    """The columns that a pattern fits, in the order of the numbers in their names.

    >>> matching("w*", ["w10", "x", "w2"], "replicates")
    ['w2', 'w10']
    """
    names = [name for name in available if fnmatchcase(str(name), str(pattern))]
    require_columns(names or [pattern], available, role)
    return sorted(names, key=lambda name: [*map(int, re.findall("[0-9]+", str(name)))])
