"""Whether imputed cells enter a term. If none does, its standing still is not robustness."""

from collections.abc import Hashable, Iterable
from functools import cache, partial

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.errors import ScenarioError
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Design
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Term
from mnarimpute.phrases import listing
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.shared import SharedDraws, one_term, terms_in

Names = tuple[Hashable, ...]


class OutOfPlayError(ScenarioError):
    """A sensitivity analysis was asked of terms that its scenarios cannot move."""


def gaps_in_play(imputations: Imputations, name: Hashable) -> Flags:
    """Under MAR, all a column's gaps. Under another scenario, those whose value it changed."""
    now, before = (imputations.imputed(name, mar=mar)[1] for mar in (False, True))
    if not imputations.scenarios:
        return np.ones(now.shape[1], bool)
    return np.asarray(((now != before) & ~(np.isnan(now) & np.isnan(before))).any(axis=0))


def enters(imputations: Imputations, terms: Iterable[Term]) -> list[bool]:
    """Whether each term reads a cell in play, in a row with a weight that can be in its domain."""
    table, changed = imputations.incomplete, cache(partial(gaps_in_play, imputations))
    reader = cache(partial(ColumnReader, imputations))

    def in_play(names: Iterable[Hashable]) -> Flags:
        rows = np.zeros(len(table.data), bool)
        for name in (name for name in names if name in table.spans):
            rows[table.gap_rows(name)[changed(name)]] = True
        return rows & table.in_scope

    # Through calibration or a known value, such a cell changes every estimate.
    calibrated = (imputations.design or Design()).calibration_columns(imputations.columns)
    if imputations.known or in_play(calibrated).any():
        return [True for _ in terms]

    @cache
    def places(columns: Names, by: Names, where: str | None) -> dict[Names, set[Names]]:
        """The domains of those rows, by the `by` columns that are known in them."""
        read, names = reader(where), (*columns, *by, *([where] if where else []))
        rows, cells = in_play(read.sources(names)), {}
        for place, name in enumerate(names):
            open_ = np.any([imputations.gaps(own) for own in read.sources([name])], axis=0)
            if name == where:
                rows &= open_ | ~np.asarray(read.outside(0))
            elif where and read.varies(where) and read.measure(name) is not None:
                open_ = open_ | read.imputed_rows([])
            rows &= open_ | ~read.blank(name, 0)
            if len(columns) <= place < len(columns) + len(by):
                cells[place] = read.series(name, 0).astype(object).mask(open_).array
        if not by:
            return {(): {()}} if rows.any() else {}
        found: dict[Names, set[Names]] = {}
        for row in pd.DataFrame(cells)[rows].drop_duplicates().to_numpy(object):
            known = {n: value for n, value in zip(by, row, strict=True) if not pd.isna(value)}
            found.setdefault(tuple(known), set()).add(tuple(known.values()))
        return found

    def entered(term: Term) -> bool:
        if term.parts:
            return any(map(entered, term.parts))
        domain = dict(term.by)
        own = places(term.columns, tuple(domain), term.where)
        return any(tuple(domain[name] for name in names) in own[names] for names in own)

    return [entered(term) for term in terms]


def reached(imputations: Imputations, pooled: pd.DataFrame, under_mar: pd.DataFrame) -> Flags:
    """`enters` for each row of a pooled table.

    What the user's function reads is not known. Its term counts as reached under MAR if it differs
    between imputations, and under a scenario if it differs from MAR.
    """
    if len(pooled.attrs["terms"]) == len(pooled):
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
