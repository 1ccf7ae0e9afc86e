"""What each row of a pooled table estimates, as data beside its label."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any, Self

from mnarimpute.errors import DataError
from mnarimpute.phrases import level_label

MOST_TERMS = 5_000  # their covariance matrix takes 200 MB
Levels = tuple[tuple[Hashable, Hashable], ...]  # columns, each with one of its values


class Term(str):
    """A label such as "mean(income)[region=N]", which keeps what it was made from.

    The rows behind it have a value in all its `columns`, and match its `levels` and `domain`.
    """

    statistic: str  # "mean", "total", "sum", "ratio", "proportion", "quantile" or "coefficient"
    subject: str  # the label's part in round brackets, or a coefficient's name
    columns: tuple[Hashable, ...]  # those that it reads, besides the domain's; the response first
    level: Hashable | None  # of a proportion
    levels: Levels  # those that a proportion or a coefficient stands for
    domain: Levels  # each `by` column with its value
    estimand: Any = None  # the one that made it

    @classmethod
    def of(
        cls,
        statistic: str,
        subject: str,
        columns: Sequence[Hashable],
        level: Hashable | None = None,
        domain: Sequence[tuple[Hashable, Hashable]] = (),
        levels: Sequence[tuple[Hashable, Hashable]] = (),
    ) -> Self:
        label = subject if statistic == "coefficient" else f"{statistic}({subject})"
        term = cls(label + domain_label(domain))
        term.statistic, term.subject, term.columns = statistic, subject, tuple(columns)
        term.level, term.domain = level, tuple(domain)
        term.levels = tuple(levels) if level is None else ((columns[0], level),)
        return term

    def within(self, domain: Sequence[tuple[Hashable, Hashable]], prefix: str = "") -> Self:
        """The same term in a domain, with a prefix that tells its model from others."""
        subject = prefix + self.subject
        term = self.of(self.statistic, subject, self.columns, self.level, domain, self.levels)
        term.estimand = self.estimand
        return term


class TermsByLabel(dict[str, Term]):
    """A pooled table's `attrs["terms"]`."""

    bases: Mapping[Hashable, Sequence[float]] = {}  # the `ShareBasis` of each share

    def __deepcopy__(self, memo: object) -> Self:
        # pandas copies attrs deeply at every step, which for 5,000 terms would take 60 ms.
        return copy(self)


def domain_label(domain: Sequence[tuple[Hashable, Hashable]]) -> str:
    pairs = ", ".join(f"{name}={level_label(level)}" for name, level in domain)
    return pairs and f"[{pairs}]"


def require_few_terms(count: int, what: str) -> None:
    """Refuse, before any work is done, a result too large to have a covariance matrix."""
    if count > MOST_TERMS:
        raise DataError(
            f"{what} gives {count:,} terms or more, and the limit is {MOST_TERMS:,}. "
            "Group the values into fewer classes, or estimate in several calls."
        )
