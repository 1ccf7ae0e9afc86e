"""What each row of a pooled table estimates, as data beside its label."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np

from mnarimpute.errors import DataError, MnarImputeError
from mnarimpute.expressions.measures import Measure
from mnarimpute.phrases import level_label

MOST_TERMS = 5_000  # their covariance matrix takes 200 MB
Levels = tuple[tuple[Hashable, Hashable], ...]  # columns, each with one of its values


class Term(str):
    """A label such as "mean(income)[region=N]", which keeps what it was made from.

    The rows behind it have a value in all its `columns`, and match its `levels` and `domain`.
    Each name in those three is a column or an expression; `reads` has the columns behind them all.
    The rows behind a contrast are those of its `parts`.
    """

    statistic: str  # such as "mean", "total", "sum", "proportion", "coefficient" or "contrast"
    subject: str  # the label's part in round brackets, or a coefficient's or contrast's name
    columns: tuple[Hashable, ...]  # what it is of, besides the domain; the response first
    level: Hashable | None  # of a proportion
    levels: Levels  # those that a proportion or a coefficient stands for
    domain: Levels  # each `by` variable with its value, and then any `where` with True
    estimand: Any = None  # the one that made it
    where: str | None
    reads: tuple[Hashable, ...]
    parts: tuple["Term", ...] = ()  # of a contrast
    scale: str = "identity"  # on which it is pooled; else "log" or "fisher"

    @classmethod
    def of(
        cls,
        statistic: str,
        subject: str,
        columns: Sequence[Hashable],
        level: Hashable | None = None,
        domain: Sequence[tuple[Hashable, Hashable]] = (),
        levels: Sequence[tuple[Hashable, Hashable]] = (),
        *,
        where: str | None = None,
        scale: str = "identity",
    ) -> Self:
        bare = statistic in ("coefficient", "contrast")
        term = cls((subject if bare else f"{statistic}({subject})") + domain_label(domain, where))
        term.statistic, term.subject, term.columns = statistic, subject, tuple(columns)
        term.level, term.where, term.scale = level, where, scale
        term.domain = (*domain, *([] if where is None else [(where, True)]))
        term.levels = tuple(levels) if level is None else ((columns[0], level),)
        term.reads = (*columns, *(name for name, _ in term.domain))
        return term

    @property
    def by(self) -> Levels:
        """The domain without `where`."""
        return self.domain if self.where is None else self.domain[:-1]

    def within(
        self,
        domain: Sequence[tuple[Hashable, Hashable]],
        prefix: str = "",
        where: str | None = None,
    ) -> Self:
        """The same term in a domain, with a prefix that tells its model from others."""
        same = self.statistic, prefix + self.subject, self.columns, self.level
        term = self.of(*same, domain, self.levels, where=where, scale=self.scale)
        term.estimand = self.estimand
        return term


class TermsByLabel(dict[str, Term]):
    """A pooled table's `attrs["terms"]`."""

    bases: Mapping[Hashable, Sequence[float]] = {}  # the `ShareBasis` of each share

    def __deepcopy__(self, memo: object) -> Self:
        # pandas copies attrs deeply at every step, which for 5,000 terms would take 60 ms.
        return copy(self)


def by_label(terms: Sequence[Hashable]) -> dict[str, int]:
    """The place of each term. A label may leave out its `where`, if it is clear without it."""
    short = [
        (str(term.within(term.by)), place)
        for place, term in enumerate(terms)
        if isinstance(term, Term) and term.where
    ]
    counts, whole = Counter(label for label, _ in short), {str(t): j for j, t in enumerate(terms)}
    return whole | {own: place for own, place in short if counts[own] == 1 and own not in whole}


def domain_label(domain: Sequence[tuple[Hashable, Hashable]], where: str | None = None) -> str:
    """The part of a label in square brackets.

    >>> domain_label([("cut(age, [65])", "65+"), ("pay > 0", True)], "sex == 'f'")
    "[age=65+, (pay > 0)=True, sex == 'f']"
    """
    named = ((heading(name), level) for name, level in domain)
    pairs = ", ".join([*(level_pair(*own) for own in named), *([where] if where else [])])
    return pairs and f"[{pairs}]"


def level_pair(name: Hashable, level: Hashable) -> str:
    compares = isinstance(level, bool | np.bool_) and any(sign in str(name) for sign in "<=>")
    return f"({name})={level}" if compares else f"{name}={level_label(level)}"


@lru_cache(maxsize=256, typed=True)
def heading(variable: Hashable) -> Hashable:
    """What a table calls a variable: bands are named after the number that was cut."""
    with suppress(MnarImputeError):
        if isinstance(variable, str) and variable.startswith("cut("):
            return Measure(variable, None).heading
    return variable


def require_few_terms(count: int, what: str) -> None:
    """Refuse, before any work is done, a result too large to have a covariance matrix."""
    if count > MOST_TERMS:
        raise DataError(
            f"{what} gives {count:,} terms or more, and the limit is {MOST_TERMS:,}. "
            "Group the values into fewer classes, or estimate in several calls."
        )
