"""What each row of a pooled table estimates, as data beside its label."""

from collections.abc import Hashable, Sequence
from typing import Self

from mnarimpute.phrases import level_label


class Term(str):
    """A label such as "mean(income)[region=N]", which keeps what it was made from."""

    statistic: str  # "mean", "total", "sum", "ratio", "proportion", "quantile" or "coefficient"
    subject: str  # the label's part in round brackets, or a coefficient's name
    columns: tuple[Hashable, ...]  # those that it reads, besides the domain's
    level: Hashable | None  # of a proportion
    domain: tuple[tuple[Hashable, Hashable], ...]  # each `by` column with its value

    @classmethod
    def of(
        cls,
        statistic: str,
        subject: str,
        columns: Sequence[Hashable],
        level: Hashable | None = None,
        domain: Sequence[tuple[Hashable, Hashable]] = (),
    ) -> Self:
        label = subject if statistic == "coefficient" else f"{statistic}({subject})"
        term = cls(f"{label}[{domain_label(domain)}]" if domain else label)
        term.statistic, term.subject, term.columns = statistic, subject, tuple(columns)
        term.level, term.domain = level, tuple(domain)
        return term

    def within(self, domain: Sequence[tuple[Hashable, Hashable]]) -> Self:
        return self.of(self.statistic, self.subject, self.columns, self.level, domain)


def domain_label(domain: Sequence[tuple[Hashable, Hashable]]) -> str:
    return ", ".join(f"{name}={level_label(level)}" for name, level in domain)
