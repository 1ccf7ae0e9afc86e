"""Pooled estimates laid out to publish, with what a reader needs to judge each of them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.errors import SettingError, require_count, require_finite, require_type
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.inference.quality import AnswerCounts, footing, simple_variances
from mnarimpute.inference.samples import Samples
from mnarimpute.inference.terms import Term, heading
from mnarimpute.notices import warn

MOST_IMPUTED, MOST_TOP_SHARE, WIDEST_SHARE = 0.5, 0.85, 0.3
_AMOUNTS = ("mean", "total", "sum", "ratio", "quantile")  # those that a CV is judged for
_FURTHER = ["n", "cv", "deff", "imputed_share", "flag", "reason"]


def tabulate(
    imputations: Imputations | Mapping[Hashable, Imputations],
    estimand: Analysis,
    *,
    level: float = 0.95,
    min_n: int = 30,
    max_cv: float = 0.3,
    min_rows: int = 5,
) -> pd.DataFrame:
    """A table to publish: the domains, the `measure`, the pooled columns and their quality.

    After the pooled columns come `n`, `cv`, `deff`, `imputed_share`, a `flag` that is "",
    "unreliable" or "disclosive", and its `reason`. `write_tabulation` writes it.

    Args:
        imputations: Completed tables; or a dict of them, whose keys fill a column `scenario`.
        estimand: An estimand or a list of them.
        level: Of the intervals.
        min_n: A cell with fewer rows is unreliable.
        max_cv: So is an amount with a larger coefficient of variation.
        min_rows: A cell that rests on fewer answers is disclosive. 1 turns those flags off.
    """
    require_count("min_n", min_n, 0, 10**9)
    require_count("min_rows", min_rows, 1, 10**9)
    require_finite("max_cv", max_cv)
    several = isinstance(imputations, Mapping)
    named: Mapping[Hashable, Any] = (
        imputations if isinstance(imputations, Mapping) else {"": imputations}
    )
    if not (named and estimands_in(estimand)):
        raise SettingError("tabulate takes imputations, and estimands such as Mean('y', by='g').")
    rows, labels = [], []
    for scenario, own in named.items():
        require_type(own, Imputations, "tabulate takes the result of Fit.impute, or a dict of them")
        terms, table = _figures(own, estimand, level)
        answers = AnswerCounts(own.incomplete.data)
        records: list[Any] = table.to_dict("records")
        for term, row in zip(terms, records, strict=True):
            exposed = _disclosure(term, row, answers, min_rows) if min_rows > 1 else []
            doubts = _unreliability(term, row, min_n, max_cv)
            flag = "disclosive" if exposed else "unreliable" if doubts else ""
            rows.append(row | {"flag": flag, "reason": "; ".join(exposed + doubts)})
            labels.append((scenario, term))
    figures = pd.DataFrame(rows)[[*table.columns[:8], *_FURTHER]]
    result = pd.concat([_stub(labels, several, [*figures]), figures], axis=1)
    result.index = pd.Index([str(term) for _, term in labels], name="term")
    result.attrs["legend"] = _legend(level, min_n, max_cv, min_rows)
    return result


def _figures(
    imputations: Imputations, estimand: Analysis, level: float
) -> tuple[list[Term], pd.DataFrame]:
    asked, design = estimands_in(estimand), imputations.design
    estimates = imputations.estimates(estimand, jointly=False)
    table = imputations.combine_estimates(estimates, level=level)
    warn(*imputations.caveats(estimand, table))
    samples = Samples(imputations, design and design.without_replicates())
    own = footing(imputations, asked, samples)
    size = table["estimate"].abs()
    terms = [term for term in estimates.terms if isinstance(term, Term)]
    return terms, table.assign(
        n=np.rint(own.rows).astype(int),
        cv=table["std_error"] / size.where(size > 0),
        deff=estimates.variances.mean(axis=0) / simple_variances(imputations, asked, samples),
        imputed_share=own.imputed_share,
        top_share=own.top_share,
        is_share=table.index.isin(table.attrs["terms"].bases),
    )


def _stub(labels: list[tuple[Hashable, Term]], scenarios: bool, taken: list[Any]) -> pd.DataFrame:
    """The columns that say what each row is. A domain variable that a row lacks is blank."""
    terms = [term for _, term in labels]
    columns: dict[Hashable, Any] = {"scenario": [own for own, _ in labels]} if scenarios else {}
    for variable in dict.fromkeys(name for term in terms for name, _ in term.by):
        name = heading(variable)
        while name in (*columns, *taken, "measure"):
            name = f"{name}_"
        levels = pd.Series([dict(term.by).get(variable) for term in terms], dtype=object)
        columns[name] = levels if levels.hasnans else levels.infer_objects()
    return pd.DataFrame(columns | {"measure": [str(t.within((), where=t.where)) for t in terms]})


def _unreliability(term: Term, row: Mapping[str, Any], min_n: int, max_cv: float) -> list[str]:
    amount = term.statistic in _AMOUNTS and not row["is_share"]
    reasons = {
        "no standard error": np.isnan(row["std_error"]),
        f"n under {min_n}": row["n"] < min_n,
        f"CV over {max_cv:.0%}": amount and row["cv"] > max_cv,
        f"interval wider than {WIDEST_SHARE}": row["is_share"]
        and row["upper"] - row["lower"] > WIDEST_SHARE,
        "mostly imputed": row["imputed_share"] > MOST_IMPUTED,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _disclosure(
    term: Term, row: Mapping[str, Any], answers: AnswerCounts, min_rows: int
) -> list[str]:
    reasons = {
        f"under {min_rows} answers": row["n"] > 0 and answers(term, sides=True) < min_rows,
        "two rows dominate": row["top_share"] > MOST_TOP_SHARE,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _legend(level: float, min_n: int, max_cv: float, min_rows: int) -> list[str]:
    return [
        f"lower, upper: the {100 * level:g}% interval. fmi: the fraction of missing information. "
        "mc_error: the Monte Carlo error. n: rows in the sample.",
        "cv: standard error over estimate. deff: the design's variance over that of a simple "
        "random sample. imputed_share: the part that comes from imputed rows.",
        f"unreliable: n under {min_n}, an amount with a CV over {max_cv:.0%}, a share with an "
        f"interval wider than {WIDEST_SHARE}, over {MOST_IMPUTED:.0%} imputed, or no standard "
        "error.",
        f"disclosive: under {min_rows} answers in the cell or on one side of a share, or two rows "
        f"hold over {MOST_TOP_SHARE:.0%} of an amount. Flagged figures are not suppressed.",
    ][: 3 + (min_rows > 1)]
