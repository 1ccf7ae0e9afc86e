"""Common random numbers: all scenarios start from the same draws, so that only they differ."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from mnarimpute.ecosystem.groups import GroupFits
from mnarimpute.errors import ScenarioWarning, SettingError, require_count, require_type
from mnarimpute.imputation.fitted import MOST_IMPUTATIONS, Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference.terms import by_label
from mnarimpute.notices import Notice, notice
from mnarimpute.scenarios import Scenario
from mnarimpute.streams import Seed, resolve_seed

Scenarios = Scenario | Sequence[Scenario]
CRITERIA = {
    "estimate": "the estimate",
    "lower": "the lower limit",
    "upper": "the upper limit",
    "p_value": "the p-value",
}


@dataclass(frozen=True)
class SharedDraws:
    """One fit, one m and one seed."""

    source: Fit | GroupFits
    m: int
    seed: int

    @classmethod
    def of(cls, fit: Fit | GroupFits, m: int, rng: Seed, *, groups: bool = False) -> Self:
        """`groups` says that the caller needs only imputations, which fits by group give too."""
        require_type(fit, Fit | GroupFits if groups else Fit, "Give the result of mnarimpute.fit")
        require_count("m", m, 2, MOST_IMPUTATIONS)
        return cls(fit, m, resolve_seed(rng))

    @property
    def fit(self) -> Fit:
        assert isinstance(self.source, Fit)
        return self.source

    def impute(self, scenario: Scenarios) -> Imputations:
        """Warnings are only kept on the result: most scenarios are steps of a search."""
        with warnings.catch_warnings(action="ignore", category=ScenarioWarning):
            return self.source.impute(scenario, m=self.m, rng=self.seed)


def warnings_under(subject: Hashable, notices: Iterable[Notice]) -> list[Notice]:
    return [notice("under", subject=str(subject), notice=own) for own in notices]


def terms_in(table: pd.DataFrame) -> list[Hashable]:
    """A table's distinct terms: each as its `Term`, or as a bare label if it has none."""
    known = table.attrs.get("terms", {})
    return [known.get(label, label) for label in table.index.unique("term")]


def one_term(pooled: pd.DataFrame, term: Hashable | None) -> Hashable:
    """The term asked for, which may go unsaid when there is only one. A `Term`, if known."""
    terms = list(pooled.index)
    if term is None and len(terms) == 1:
        term = terms[0]
    if term not in terms and (place := by_label(terms_in(pooled)).get(str(term))) is not None:
        term = terms[place]
    if term not in terms:
        raise SettingError(f"Say which term to follow with term=, one of {terms[:20]}.")
    return terms_in(pooled)[terms.index(term)]
