"""From the roles of a table's columns to its `Codebook`."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mnarimpute.errors import DataError
from mnarimpute.numeric import holds_numbers
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.conditions import Conditions, read_conditions
from mnarimpute.table.codebook.declarations import Declarations
from mnarimpute.table.codebook.limits import ranged_variable
from mnarimpute.table.codebook.misreading import boundless
from mnarimpute.table.codebook.roles import Roles
from mnarimpute.table.codebook.signs import level_effects
from mnarimpute.table.codebook.variable import MOST_LEVELS, Variable
from mnarimpute.table.column import NUMERIC_KINDS, Column
from mnarimpute.table.ranges import ranges_of

SEARCHED_FOR_IDENTITIES = 80  # columns outside the model are searched until there are this many
MOST_LEVELS_IN_ALL = 20_000
LEAST_EFFECT = 0.02  # the share of an answer's variance that earns number codes their own effects

Variables = dict[Hashable, Variable]


def read_variables(
    asked: pd.DataFrame,
    ruled: list[Hashable],
    read: list[Hashable],
    declared: Declarations,
    roles: Roles,
) -> Variables:
    """The modelled and ruled columns, and complete ones that might be part of an identity.

    Formulas and conditional edits `read` further columns, which may be categories.
    """
    kinds = {name: roles.kinds[name] for name in roles.modelled}
    for name in read:
        if not asked[name].count() and not declared.column(name).between:
            raise DataError(f"A formula or rule reads {name!r}, which has no observed values.")
        unusable = "continuous" if holds_numbers(asked[name]) else "nominal"
        kinds[name] = roles.kinds[name] if roles.usable(name) else unusable
    for name in ruled:
        plain = roles.kinds[name] in (*NUMERIC_KINDS, "binary", "ordinal", "constant")
        kinds[name] = roles.kinds[name] if plain or name in roles.items else "continuous"
    for name, kind in roles.kinds.items():
        if len(kinds) >= SEARCHED_FOR_IDENTITIES or not declared.identities:
            break
        outside = name not in kinds and name not in declared.design and kind in NUMERIC_KINDS
        column = asked[name]
        if outside and holds_numbers(column) and not column.hasnans and not boundless(column):
            kinds[name] = kind
    for name in kinds:
        if name in roles.applies and not asked[name].count():
            raise DataError(f"Column {name!r} has no observed value where {roles.applies[name]}.")
    ordered = ((name, kinds[name]) for name in asked if name in kinds)
    return {name: _variable(asked, name, kind, declared) for name, kind in ordered}


def _variable(asked: pd.DataFrame, name: Hashable, kind: str, declared: Declarations) -> Variable:
    if not any(limit.column == name for limit in declared.limits):
        return Variable.of(asked[name], kind, declared.column(name))
    ends = ranges_of(name, declared.limits, asked)
    return ranged_variable(asked[name], kind, declared.column(name), *ends)


def codebook_of(
    asked: pd.DataFrame,
    variables: Variables,
    ruled: list[Hashable],
    filters: list[Hashable],
    computed: list[Hashable],
    declared: Declarations,
    roles: Roles,
) -> Codebook:
    """Sort the modelled columns, but the `computed`, into predictors, responses and nominals."""
    modelled, imputed = (
        [name for name in names if name not in computed]
        for names in (roles.modelled, roles.imputed(asked))
    )
    read, ranged = ruled + filters, [limit.column for limit in declared.limits]
    coded = _number_codes(
        asked, variables, imputed, ruled + computed + ranged, filters, declared, roles
    )
    nominal = [n for n in modelled if _is_nominal(variables[n].kind, n in roles.items, n in read)]
    nominal += [name for name in coded if name in imputed]
    nominals = {
        name: Variable.of(asked[name], "nominal", Column())
        for name in modelled
        if name in nominal + coded
    }
    _require_few_levels(nominals)
    remarks = ["each value also has its own effect", "read as codes"]
    kept = {n: v for n, v in variables.items() if n in modelled + ruled}
    return Codebook(
        items=tuple(roles.items),
        predictors=tuple(name for name in modelled if name not in nominal + imputed),
        responses=tuple(name for name in imputed if name not in nominal),
        nominals=nominals,
        ruled=tuple(dict.fromkeys(ruled)),
        variables=kept | {name: nominals[name] for name in nominal},
        applies=roles.applies,
        design=declared.design,
        kinds=roles.kinds | {name: "nominal" for name in coded if name in imputed},
        remarks=roles.remarks | {name: remarks[name in imputed] for name in coded},
    )


def _is_nominal(kind: str, item: bool, read: bool) -> bool:
    """A constant has one level, and a binary covariate two, unless a rule needs their numbers."""
    return kind == "nominal" or (
        not read and (kind == "constant" or (kind == "binary" and not item))
    )


def _number_codes(
    asked: pd.DataFrame,
    variables: Variables,
    imputed: list[Hashable],
    ruled: list[Hashable],
    filters: list[Hashable],
    declared: Declarations,
    roles: Roles,
) -> list[Hashable]:
    """The columns of whole numbers, such as industry codes, whose values have effects of their own.

    A complete one keeps its trend as well. One with gaps must be one thing or the other, so it
    is nominal only if the irregular effects outweigh the trend.
    """
    coded, ordered = [], [item for item in roles.items if variables[item].kind != "nominal"]
    numbers = {name: variables[name].numbers(asked[name]) for name in roles.modelled}
    found = {n: text for n, text in roles.applies.items() if not declared.column(n).applies}
    conditions = read_conditions(found, asked)
    for name in roles.modelled:
        variable, column = variables[name], declared.column(name)
        spoken_for = column.kind or column.bounds or column.transform
        if spoken_for or name in (*declared.design, *(declared.items or ()), *ruled):
            continue
        if variable.labels is not None or variable.support.decimals != 0:
            continue
        if name in filters:
            scale = variable.kind == "ordinal" and name in roles.items
            coded += [name] if scale and _routes_like_codes(name, asked, conditions) else []
            continue
        answers = (numbers[item] for item in ordered if item != name)
        smooth, irregular = level_effects(numbers[name], answers)
        needed = max(smooth, 0.1) if name in imputed else LEAST_EFFECT
        if irregular > needed and len(pd.unique(numbers[name])) <= MOST_LEVELS:
            coded.append(name)
    return coded


def _routes_like_codes(name: Hashable, asked: pd.DataFrame, conditions: Conditions) -> bool:
    """Whether a middle value of a filter routes unlike both its ends, so that it is no scale."""
    levels = asked[name].dropna().drop_duplicates().sort_values().to_frame()
    alone = (own for own in conditions.values() if list(own.columns) == [name])
    return any(np.diff(own.holds(levels)).sum() > 1 for own in alone)


def _require_few_levels(nominals: Variables) -> None:
    sizes = {name: len(variable.support.atoms) for name, variable in nominals.items()}
    if sum(sizes.values()) > MOST_LEVELS_IN_ALL:
        widest = max(sizes, key=lambda name: sizes[name])
        raise DataError(
            f"The categories have {sum(sizes.values()):,} levels in all, {sizes[widest]:,} of them "
            f"in {widest!r}; the limit is {MOST_LEVELS_IN_ALL:,}. Name fewer `covariates`."
        )
