"""What the clusters show of the other columns: a panel's time, and a cluster's own traits."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Ints
from mnarimpute.errors import DataError, SettingError
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.declarations import Declarations

CHANCE = 1e-4  # that a column's values would agree within clusters by accident


def nested_codes(columns: Iterable[pd.Series]) -> list[Ints]:
    """Number the groups of each column within those before it, in the order that they appear."""
    found: list[Ints] = []
    for column in columns:
        codes = pd.factorize(column)[0]
        codes[codes < 0] = codes.max() + 1 + np.arange(np.sum(codes < 0))  # a blank stands alone
        found.append(pd.factorize(found[-1] * (codes.max() + 1) + codes)[0] if found else codes)
    return found


def with_clusters(
    codebook: Codebook, data: pd.DataFrame, filters: Sequence[Hashable], declared: Declarations
) -> Codebook:
    """Add the stages, the time and the cluster-level columns. Rules and filters hold row by row."""
    parts = [
        name
        for part in ("strata", "clusters")
        for name, own in declared.design.items()
        if own == part
    ]
    stages = dict(zip(parts, nested_codes(data[name] for name in parts), strict=True))
    stages = {
        n: own
        for n, own in stages.items()
        if declared.design[n] == "clusters" and own.max() + 1 < len(data)
    }
    stated = [name for name, column in declared.columns.items() if column.level == "cluster"]
    if not stages:
        if stated or declared.time is not None:
            raise SettingError(
                "time= and Column(level='cluster') need clusters of several rows. Name them with "
                "Design(clusters=...)."
            )
        return codebook
    levels, codes = {}, list(stages.values())
    for name in (name for name in codebook.imputable if data[name].hasnans):
        stated_level = declared.column(name).level
        if stated_level == "row" or (name in (*codebook.ruled, *filters) and not stated_level):
            continue
        chances = [_agreement(data[name], own) for own in codes]
        if found := [
            s
            for s, chance in enumerate(chances)
            if chance < CHANCE or (stated_level and s + 1 == len(codes) and chance <= 1)
        ]:
            levels[name] = found[0]
        elif stated_level:
            raise DataError(
                f"Column {name!r} is declared to have one value in each cluster, but some cluster "
                "has several. Correct those rows, or leave out level='cluster'."
            )
    time = _time(data, codebook, codes[-1]) if declared.time is None else declared.time
    if time is not None and data[time].hasnans:
        raise DataError(f"Column {time!r} orders the waves, so it must be known in every row.")
    remarks = {name: f"one value in each {list(stages)[s]}" for name, s in levels.items()}
    remarks |= {} if time is None else {time: "orders the waves"}
    return replace(
        codebook,
        clusters=tuple(stages),
        time=time,
        cluster_level=levels,
        remarks={**remarks, **codebook.remarks},
    )


def _agreement(column: pd.Series, clusters: Ints) -> float:
    """The chance that unrelated rows would agree as cluster mates do; infinite if they do not."""
    codes = pd.factorize(column)[0]
    codes, clusters = codes[codes >= 0], clusters[codes >= 0]
    distinct = len(np.unique(clusters))
    if len(np.unique(clusters * (codes.max() + 1) + codes)) > distinct:
        return np.inf
    alike = np.sum((np.bincount(codes) / len(codes)) ** 2)
    return float(alike ** (len(codes) - distinct))


def _time(data: pd.DataFrame, codebook: Codebook, units: Ints) -> Hashable | None:
    """The complete covariate with the fewest values that never repeats within a unit."""
    longest, found = np.bincount(units).max(), {}
    for name in (
        n for n in codebook.variables if codebook.role(n) == "covariate" and not data[n].hasnans
    ):
        codes, waves = pd.factorize(data[name])
        if longest <= len(waves) <= 2 * longest and len(
            np.unique(units * len(waves) + codes)
        ) == len(data):
            found[name] = len(waves)
    return min(found, key=found.__getitem__, default=None)
