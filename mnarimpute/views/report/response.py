"""Who was sampled, and who answered."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Design
from mnarimpute.inference.design import as_names
from mnarimpute.phrases import counted, printable
from mnarimpute.views.binning import WeightedRows
from mnarimpute.views.wording import number

MOST_STRATA = 30


class ResponseRate(NamedTuple):
    answered: int
    missing: int
    rate: float
    weighted_rate: float


def tally(rows: WeightedRows, answered: Flags, missing: Flags) -> ResponseRate:
    asked = answered | missing
    by_weight = float(rows.weights @ answered / (rows.weights @ asked or np.nan))
    return ResponseRate(
        answered.sum(), missing.sum(), answered.sum() / max(asked.sum(), 1), by_weight
    )


def by_item(rows: WeightedRows) -> dict[Hashable, ResponseRate]:
    return {n: tally(rows, ~np.isnan(rows.numbers(n)), rows.gaps(n)) for n in rows.codebook.items}


def by_stratum(
    fit: Fit, rows: WeightedRows, answered: Flags, missing: Flags
) -> dict[str, ResponseRate]:
    """The strata of lowest response. Those left over, and those of few rows, make one line."""
    if not (names := list(as_names(fit.design and fit.design.strata, "strata"))):
        return {}
    strata = (fit.design or Design()).resolve(fit.data).strata
    sizes = np.bincount(strata, answered | missing)
    rates = np.bincount(strata, answered) / np.maximum(sizes, 1)
    listed = [h for h in np.argsort(rates, kind="stable") if sizes[h] >= rows.min_rows]
    listed = listed[:MOST_STRATA]
    groups = {
        ", ".join(map(printable, fit.data[names].iloc[int(np.argmax(strata == h))])): strata == h
        for h in listed
    }
    groups = dict(sorted(groups.items(), key=lambda pair: (len(pair[0]), pair[0])))
    if others := int(np.count_nonzero(sizes)) - len(listed):
        groups[f"{others:,} other{'s' * (others > 1)}"] = ~np.isin(strata, listed)
    return {name: tally(rows, answered & own, missing & own) for name, own in groups.items()}


def design_size(fit: Fit) -> str:
    """The strata, the clusters and the population that the sample stands for."""
    sample = (fit.design or Design()).resolve(fit.data)
    first, parts = sample.stages[0], []
    if len(first.drawn) > 1:
        parts.append(f"{len(first.drawn):,} strata")
    if fit.design and fit.design.clusters is not None:
        parts.append(counted(int(first.drawn.sum()), "cluster"))
    if sample.weighted:
        total = sample.weights.sum()
        parts.append(f"weights that sum to {f'{total:,.0f}' if total > 100 else number(total)}")
    return (
        f"The design has {' and '.join(filter(None, [', '.join(parts[:-1]), *parts[-1:]]))}."
        * bool(parts)
    )
