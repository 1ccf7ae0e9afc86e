"""Choosing the scale of each numeric column of a table."""

from collections.abc import Hashable, Mapping

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.mixture.censored import with_stand_ins
from mnarimpute.mixture.scale import LatentScale
from mnarimpute.mixture.transforms import (
    Transform,
    censored_options,
    choose_transforms,
    named_transform,
    transform_options,
)
from mnarimpute.table.censoring import typical
from mnarimpute.table.column import NUMERIC_KINDS
from mnarimpute.table.incomplete import IncompleteTable

FEW_RANGES = 0.03  # of a column's known values; fewer leave the choice to the exact ones

Scales = Mapping[Hashable, LatentScale]


def in_scope(table: IncompleteTable, name: Hashable) -> Floats:
    return np.where(table.in_scope, table.column(name), np.nan)


def choose_scales(constraints: Constraints, named: Mapping[Hashable, str | None]) -> Scales:
    table, codebook = constraints.table, constraints.table.codebook
    columns = {name: in_scope(table, name) for name in codebook.numeric}
    observed, atoms, options, exact = {}, {}, [], []
    for name, values in columns.items():
        variable = codebook.variables[name]
        support, numeric = variable.support, variable.kind in NUMERIC_KINDS
        transform = named.get(name) or ("" if numeric else "none")
        if codebook.design.get(name) == "weights":
            transform = "log"
        fixed = None
        if numeric and name in codebook.responses:
            fixed, values = _completed(constraints, name, columns, transform)
        observed[name], early = values[~np.isnan(values)], ~table.followed_up[~np.isnan(values)]
        atoms[name] = support.atoms if name in codebook.responses else np.empty(0)
        options.append(
            [fixed] if fixed else _options(transform, observed[name], support.upper, early)
        )
        # No transform of the other values should have to explain zeros and top codes.
        ends = np.intersect1d(atoms[name], [0, support.lower, support.upper])
        exact.append(np.where(np.isin(values, ends), np.nan, values) if len(ends) else values)
    chosen = choose_transforms(np.array(exact).T, options, len(codebook.predictors))
    return {
        name: LatentScale.of(observed[name], transform, atoms[name])
        for name, transform in zip(observed, chosen, strict=True)
    }


def _options(named: str, observed: Floats, ceiling: float, early: Flags) -> list[Transform]:
    if named:
        return [named_transform(named, observed)]
    options = transform_options(observed, ceiling)
    # A few far rows in a follow-up need a component of their own. A root would only blur them.
    few_late = 0.5 < early.mean() < 1
    plain = few_late and len(transform_options(observed[early], np.inf)) == 1
    return options[:1] if plain else options


def _completed(
    constraints: Constraints, name: Hashable, columns: Mapping[Hashable, Floats], named: str
) -> tuple[Transform | None, Floats]:
    """A column with stand-ins for its ranges, and its transform if there are many of those."""
    table, j = constraints.table, constraints.table.names.index(name)
    ranged = (constraints.ranged | constraints.ranges.ranged)[:, j] & table.in_scope[table.rows]
    if not ranged.any():
        return None, columns[name]
    lower, upper, values = (columns[name].copy() for _ in range(3))
    lower[table.rows[ranged]] = constraints.implied.lower[ranged, j]
    upper[table.rows[ranged]] = constraints.implied.upper[ranged, j]
    known, support = ~np.isnan(lower), table.variables[j].support
    lower, upper = lower[known], upper[known]
    middles = typical(lower, upper)
    options = (
        [named_transform(named, middles)]
        if named
        else censored_options(middles, support.lower, support.upper)
    )
    others = [own[known] for other, own in columns.items() if other != name]
    others += [np.log(np.where(own > 0, own, np.nan)) for own in others if not (own <= 0).any()]
    predictors = np.reshape(others, (len(others), len(lower))).T
    transform, values[known] = with_stand_ins(lower, upper, predictors, options, support)
    return (transform if np.mean(lower < upper) >= FEW_RANGES else None), values
