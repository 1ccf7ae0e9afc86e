"""What the explorer offers for the scenarios that rest on evidence."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.expressions.measures import measure_of
from mnarimpute.expressions.parsing import quoted
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Estimand
from mnarimpute.scenarios import Like
from mnarimpute.scenarios.resembling import supposable
from mnarimpute.views.binning import round_step

FEW_LEVELS, FEWEST_MEMBERS, MOST_GROUPS = 12, 20, 100


def upper_quarter(name: Hashable, values: Floats) -> list[str]:
    """A condition with a round threshold that about a quarter of the values meet, if one can."""
    threshold = float(f"{np.quantile(values, 0.75):.2g}")
    return (
        [f"{quoted(name)} >= {threshold:.15g}"] if values.min() < threshold <= values.max() else []
    )


def conditions_on(name: Hashable, fit: Fit, estimands: Sequence[Estimand]) -> list[str]:
    """The conditions on this item alone whose shares are estimated, such as "bmi >= 30"."""
    columns = list(fit.data.columns)
    measures = (measure_of(y, columns, "y") for own in estimands for y in own.variables(columns))
    logical = (own for own in measures if own and own.is_logical(lambda _: False))
    return list(dict.fromkeys(own.text for own in logical if list(own.columns) == [name]))


def reference_groups(fit: Fit) -> list[Like]:
    """Each common level of a covariate that has few, and the top quarter of any other number."""
    table = fit.incomplete

    def of(name: Hashable) -> Iterator[Like]:
        counts = table.data[name][table.answered & table.in_scope].value_counts(sort=False)
        if len(counts) <= FEW_LEVELS:
            levels: list[Any] = counts.index[counts >= FEWEST_MEMBERS].tolist()
            yield from (Like(name, level) for level in sorted(levels, key=str))
        elif name in fit.codebook.numeric and fit.codebook.variables[name].labels is None:
            yield from (Like(among=own) for own in upper_quarter(name, table.observed(name)))

    names = (n for n in fit.covariates if fit.codebook.design.get(n) != "weights")
    usable = (n for n in names if supposable(n, table) and fit.codebook.kinds[n] != "date")
    return [group for name in usable for group in of(name)][:MOST_GROUPS]


def stops_around(value: float, reach: float) -> tuple[list[float], float]:
    """Round steps over about this much each way, and the value itself, rounded, among them."""
    step = round_step(reach / 10)

    def rounded(own: float, unit: float) -> float:
        return float(f"{round(own / unit) * unit:.12g}")

    centre = rounded(value, 10 ** np.floor(np.log10(step)) / 10)
    return sorted({centre, *(rounded(value + k * step, step) for k in range(-10, 11))}), centre
