"""Disclosure control for a report's words. `binning` does the same for its plots."""

from collections.abc import Collection, Hashable, Iterable
from functools import cache
from typing import Any

import pandas as pd

from mnarimpute.inference.terms import Levels, Term
from mnarimpute.notices import UNQUOTED, Notice, Quote


def disclosed(warning: str, min_rows: int, terms: Collection[Hashable]) -> str:
    """A warning without its examples, the values that few rows hold, and any term but these."""

    def shown(name: str, fact: Any) -> Any:
        if name == "terms":
            return [term if term in terms else "…" for term in fact]
        if isinstance(fact, Quote):
            return fact.withheld if name == "example" else fact.shown(min_rows)
        return fact

    if min_rows == 1:
        return warning
    return warning.restated(shown) if isinstance(warning, Notice) else UNQUOTED


def rare_terms(terms: Iterable[Hashable], data: pd.DataFrame, min_rows: int) -> list[Hashable]:
    """The terms of an item, a level or a domain that fewer than `min_rows` rows answered."""

    @cache
    def counts(read: tuple[Hashable, ...], by: tuple[Hashable, ...]) -> dict[Hashable, int]:
        rows = data.reindex(columns=list(dict.fromkeys([*read, *by]))).dropna()
        return rows[list(by)].value_counts().to_dict() if by else {(): len(rows)}

    def answers(read: tuple[Hashable, ...], levels: Levels) -> int:
        where = dict(levels)
        return counts(read, tuple(where)).get(tuple(where.values()), 0)

    def fewest_answers(term: Hashable) -> int:
        if isinstance(term, Term):
            return min(answers(term.columns, term.domain), answers(term.columns, term.levels))
        # The rows behind a bare label are unknown, so one that may name a level counts as none.
        named = tuple(name for name in data if str(name) in str(term))
        return 0 if any(f"{name}=" in str(term) for name in named) else answers(named, ())

    return [term for term in terms if min_rows > 1 and fewest_answers(term) < min_rows]
