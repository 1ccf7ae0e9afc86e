"""One offline HTML file to hand over."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from mnarimpute.followup import Plan
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import Sweep
from mnarimpute.sensitivity.shared import Scenarios
from mnarimpute.streams import Seed
from mnarimpute.table.files import atomic_file
from mnarimpute.views.binning import MIN_ROWS
from mnarimpute.views.report.evidence import Tipping, gather


def write_report(
    fit: Fit,
    path: str | Path,
    *,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios] | None = None,
    estimand: Analysis | None = None,
    results: pd.DataFrame | Sweep | Sequence[pd.DataFrame | Sweep] | None = None,
    tipping: Sequence[Tipping] | None = None,
    plan: Plan | None = None,
    screening: Screening | None = None,
    headline: Hashable | None = None,
    title: str = "Nonresponse report",
    min_rows: int = MIN_ROWS,
    m: int = 20,
    rng: Seed = None,
) -> None:
    """Write the findings, plots, checks and methods to one file that needs no network.

    Args:
        fit: The fitted survey.
        path: Where to write. The name must end in .html.
        scenarios: As for `compare`; MAR is added. By default the ladder of `sweep`.
        estimand: By default each item's mean and, with weights, total, or its proportions.
        results: What `compare` or `sweep` gave, or a list of both, so as not to compute it again.
            Pass the `scenarios`, `m` and `rng` that made it too, for the words and the plots.
        tipping: Results of `tipping_point` and `tipping_grid`. Pair one with its `make_scenario`,
            and the report says what was varied. By default it finds how far nonrespondents must
            differ to take the headline estimate out of its MAR interval.
        plan: A result of `plan_followup` to include.
        screening: A result of `screen` to include.
        headline: The term that the report opens with.
        title: The report's heading.
        min_rows: Nothing drawn or quoted stands for fewer rows. 1 holds nothing back.
        m: As for `Fit.impute`.
        rng: As for `Fit.impute`, but the seed is the fit's by default.
    """
    from mnarimpute.views.report.page import render, require_html

    require_html(path)
    with atomic_file(path) as draft:
        evidence = gather(fit, scenarios, estimand, results, tipping, headline, min_rows, m, rng)
        draft.write_text(render(evidence, title, plan, screening), encoding="utf-8")
