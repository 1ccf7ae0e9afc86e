"""Columns that look like replicate weights, which must be declared and are never covariates."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError
from mnarimpute.notices import Notice, notice
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.phrases import option
from mnarimpute.table.codebook.declarations import Declarations, Doubt, Reading
from mnarimpute.table.codebook.naming import named_like_weight

REPLICATE = "replicate weight"
LEAST_COLUMNS, ROWS_READ = 4, 2_000
_REPLICATE_NAME = re.compile(r"rep\w{0,7}w|w\w{0,6}rep|brr|jk|jack|fay|boot|bsw|pwgtp|wgtp|fstr")


def settle_replicates(
    data: pd.DataFrame, declared: Declarations
) -> tuple[Declarations, list[Doubt]]:
    """Keep likely replicates out of the model. A kind for the first of them settles the doubt.

    Where some replicates are declared, the others go with another weight, and raise no doubt.
    """
    parts, doubts = dict(declared.design), []
    if named := [name for name in parts if parts[name] == REPLICATE and name in declared.named]:
        raise DataError(
            f"{named[0]!r} is a replicate weight, so it cannot be an item or a covariate."
        )
    weights = [name for name in parts if parts[name] == "weights"]
    for family in replicate_families(data, parts, weights):
        kind = declared.column(family[0]).kind
        if kind not in (None, "identifier") or not declared.named.isdisjoint(family):
            continue
        parts |= dict.fromkeys(family, "other")
        if kind is None and REPLICATE not in declared.design.values():
            readings = [
                Reading("all of them are to be left unused", "kind", "identifier"),
                Reading("they are measurements", "kind", "continuous"),
            ]
            doubts.append(Doubt(family[0], replicates_notice(family), readings))
    return replace(declared, design=parts), doubts


def replicates_notice(family: list[Hashable]) -> Notice:
    declared = option("replicates", "*".join(_stem(family[0])))
    facts = {"column": family[0], "last": family[-1], "count": len(family)}
    return notice("replicate weights", **facts, declared=declared)


def replicate_families(
    data: pd.DataFrame, declared: Collection[Hashable], weights: list[Hashable]
) -> Iterator[list[Hashable]]:
    """Numbered columns with like totals, which scatter about the weights or are named as such."""
    families = defaultdict(list)
    for name in (name for name in data if name not in declared):
        families[_stem(name)].append(name)
    rows = data.iloc[:: max(len(data) // ROWS_READ, 1)]
    for stem, family in families.items():
        named = _REPLICATE_NAME.search("".join(stem).lower()) is not None
        if len(family) < LEAST_COLUMNS or not all(holds_numbers(rows[name]) for name in family):
            continue
        values = np.nan_to_num([as_numbers(rows[name]) for name in family], posinf=0, neginf=0)
        totals = values.sum(axis=1)
        if not totals.std() < 0.3 * totals.mean() or np.mean(values < 0) > 0.02:
            continue
        # Answers on a short scale scatter about a constant weight too.
        numbered = named_like_weight("".join(stem)) or len(np.unique(values)) > 12
        others = (n for n in data if n not in family and named_like_weight(n))
        bases = (as_numbers(rows[n]) for n in [*weights, *others] if holds_numbers(rows[n]))
        if (named and len(family) >= 2 * LEAST_COLUMNS) or (
            (named or numbered) and any(_scatter_about(values, base) for base in bases)
        ):
            yield family


def _scatter_about(values: Floats, base: Floats) -> bool:
    """Whether the values vary, and each row's mean is its weight but for that variation."""
    if not (weighed := base > 0).any():
        return False
    ratios = values[:, weighed] / base[weighed]
    spread = np.sqrt(np.mean(ratios.var(axis=0)))
    return bool(
        spread > 0.05
        and np.sqrt(np.mean((ratios.mean(axis=0) - 1) ** 2))
        < min(1.5 * spread / np.sqrt(len(values)), 0.3)
    )


def _stem(name: Hashable) -> tuple[str, ...]:
    """What stands before and after a name's last number."""
    parts = re.fullmatch(r"(.*?)[0-9]+([^0-9]*)", str(name), re.DOTALL)
    return parts.groups() if parts else (str(name),)
