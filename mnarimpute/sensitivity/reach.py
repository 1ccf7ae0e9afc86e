"""Whether imputed cells enter a term. If none does, its standing still is not robustness."""

from collections.abc import Hashable, Iterable
from functools import cache

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.errors import ScenarioError
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis
from mnarimpute.inference.terms import Term
from mnarimpute.phrases import listing
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.shared import SharedDraws, one_term, terms_in

Names = tuple[Hashable, ...]


class OutOfPlayError(ScenarioError):
    """A sensitivity analysis was asked of terms that its scenarios cannot move."""


def cells_in_play(imputations: Imputations) -> Flags:
    """Under MAR, all the gaps. Under another scenario, those whose value it changed."""
    now, before = imputations.cells, imputations.under_mar
    if not imputations.scenarios:
        return np.ones(now.shape[1], bool)
    return np.asarray(((now != before) & ~(np.isnan(now) & np.isnan(before))).any(axis=0))


def enters(imputations: Imputations, terms: Iterable[Term]) -> list[bool]:
    """Whether each term reads a cell in play, in a row with a weight that can be in its domain."""
    table, cells = imputations.incomplete, cells_in_play(imputations)

    @cache
    def places(columns: Names, by: Names) -> dict[Names, set[Names]]:
        """The domains of those rows, by the `by` columns that are known in them."""
        rows, usable = np.zeros(len(table.data), bool), table.in_scope.copy()
        for name in (*columns, *by):
            usable &= table.data[name].notna().to_numpy() | imputations.gaps(name)
            if name in table.spans:
                rows[table.gap_rows(name)[cells[table.spans[name]]]] = True
        if not by:
            return {(): {()}} if (rows & usable).any() else {}
        found: dict[Names, set[Names]] = {}
        for row in table.data.loc[rows & usable, list(by)].drop_duplicates().to_numpy(object):
            known = {n: value for n, value in zip(by, row, strict=True) if not pd.isna(value)}
            found.setdefault(tuple(known), set()).add(tuple(known.values()))
        return found

    def entered(term: Term) -> bool:
        domain = dict(term.domain)
        own = places(term.columns, tuple(domain))
        return any(tuple(domain[name] for name in names) in own[names] for names in own)

    return [entered(term) for term in terms]


def reached(imputations: Imputations, pooled: pd.DataFrame, under_mar: pd.DataFrame) -> Flags:
    """`enters` for each row of a pooled table.

    What the user's function reads is not known. Its term counts as reached under MAR if it differs
    between imputations, and under a scenario if it differs from MAR.
    """
    if pooled.attrs["terms"]:
        terms = [term for term in terms_in(pooled) if isinstance(term, Term)]
        return np.array(enters(imputations, terms))
    if not imputations.scenarios:
        return (pooled["mc_error"] > 0).to_numpy()
    shown = ["estimate", "std_error"]
    return (pooled[shown] != under_mar[shown].reindex(pooled.index)).any(axis=1).to_numpy()


def term_to_follow(
    shared: SharedDraws, estimand: Analysis, term: Hashable | None, level: float = 0.95
) -> tuple[Hashable, pd.Series]:
    """The one term of a search, and its pooled row under MAR. Imputed cells must enter it."""
    imputations = shared.impute(MAR())
    pooled = imputations.pool(estimand, level=level)
    term = one_term(pooled, term)
    if isinstance(term, Term) and not enters(imputations, [term])[0]:
        raise no_imputed_cell([term])
    return term, pooled.iloc[list(pooled.index).index(term)]


def no_imputed_cell(terms: Iterable[Hashable]) -> OutOfPlayError:
    return OutOfPlayError(
        f"No imputed value enters {listing(map(str, terms))}, so no scenario can move it. That "
        "does not show that it is safe from nonresponse. Choose an estimand and a domain that have "
        "gaps. If nonrespondents have weight 0, give their base weights; if they are not in the "
        "table, add them."
    )


def no_changed_cell(terms: Iterable[Hashable]) -> OutOfPlayError:
    return OutOfPlayError(
        f"The scenarios change no value that enters {listing(map(str, terms))}, so they cannot "
        "move it. Name a column that it reads, in rows of its domain. Shift and Scale change only "
        "their own column and its totals; Tilt changes the whole row."
    )
