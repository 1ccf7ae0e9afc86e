"""What the data say of nonresponse without any scenario, as far as a report may show it."""

from collections.abc import Hashable
from itertools import islice

import numpy as np

from mnarimpute.inference.quality import AnswerCounts
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Term
from mnarimpute.phrases import printable
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.indicators import bounds_of, limits_of, r_indicator_of
from mnarimpute.sensitivity.shared import terms_in
from mnarimpute.views.report.findings import Findings
from mnarimpute.views.wording import value_of

MOST_BOUNDS = 12
FEWEST_ROWS = 20  # on each side of response, for an R-indicator


def worst_cases(found: Findings) -> dict[Term, tuple[str, str]]:
    """The MAR estimate and the bounds of some shares and bounded means, the headline first.

    Bounds give away the respondents' sum and the column's limits. The terms of the table have
    passed disclosure control as such sums, so what is left to check is the counts and the limits.
    """
    fit, least, under_mar = found.shared.fit, found.rows.min_rows, found.shared.impute(MAR())
    read, answers, mar = ColumnReader(under_mar), AnswerCounts(fit.data), found.table.xs("MAR")

    def showable(term: Term) -> bool:
        if term.statistic not in ("mean", "proportion") or not any(map(read.varies, term.reads)):
            return False
        if not np.isfinite(ends := limits_of(fit, read, term)).all():
            return False
        seen = np.zeros(0) if ends == (0, 1) else fit.incomplete.observed(term.columns[0])
        rare = any(0 < np.equal(seen, end).sum() < least for end in ends if end)
        return not rare and answers(term, sides=True) >= least

    every = sorted(terms_in(found.table), key=lambda term: term != found.headline)
    terms = list(islice((t for t in every if isinstance(t, Term) and showable(t)), MOST_BOUNDS))
    bounds = bounds_of(fit, under_mar, terms).to_numpy().tolist() if terms else []
    return {
        term: (
            value_of(term, mar["estimate"][term], error=mar["std_error"][term]),
            value_of(term, *ends, error=mar["std_error"][term]),
        )
        for term, ends in zip(terms, bounds, strict=True)
        if ends[0] < ends[1]
    }


def representativeness(found: Findings, focus: Hashable) -> str:
    """The R-indicator of unit response, or else of the response to one item."""
    fit, rows = found.shared.fit, found.rows
    answered, given = fit.incomplete.answered, ~np.isnan(rows.numbers(focus))
    for item, sides in ((None, (answered, ~answered)), (focus, (given, rows.gaps(focus)))):
        fewest = min((side & fit.incomplete.in_scope).sum() for side in sides)
        if fit.covariates and fewest >= max(FEWEST_ROWS, rows.min_rows):
            own = r_indicator_of(found.shared.impute(MAR()), item)
            return (
                "The R-indicator of response to "
                f"{'the survey' if item is None else printable(item)} is {own['r_indicator']:.2f}. "
                "It is 1 when the covariates make no difference to the chance of responding. The "
                "differences found can bias a mean of respondents by up to "
                f"{own['greatest_bias']:.2f} standard deviations, which imputation under MAR "
                "corrects. It says nothing of differences that the covariates do not show."
            )
    return ""
