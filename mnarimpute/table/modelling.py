"""Working out a table's `Schema`: each column's place in the model, its scale, and its rules."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.identities import deduced, with_identities, with_slack
from mnarimpute.constraints.rules import Rule, read_rules
from mnarimpute.errors import DataError
from mnarimpute.numeric import holds_numbers
from mnarimpute.table.codebook.codes import boundless
from mnarimpute.table.codebook.roles import Request, Roles
from mnarimpute.table.codebook.signs import level_effects
from mnarimpute.table.codebook.variable import MOST_LEVELS, Variable
from mnarimpute.table.column import NUMERIC_KINDS
from mnarimpute.table.conditions import applicable, read_conditions
from mnarimpute.table.curves import Curve, find_curves
from mnarimpute.table.intake import followed_up
from mnarimpute.table.scale import Scale
from mnarimpute.table.schema import Schema, followup_marker
from mnarimpute.table.transforms import Transform, candidates, choose_transforms, named_transform

SEARCHED_FOR_IDENTITIES = 80  # columns outside the model are searched until there are this many
MOST_LEVELS_IN_ALL = 20_000
LEAST_EFFECT = 0.02  # the share of an answer's variance that earns number codes their own effects

Variables = dict[Hashable, Variable]
Numbers = Mapping[Hashable, Floats]


def infer_schema(data: pd.DataFrame, request: Request, roles: Roles) -> Schema:
    """Read the modelled columns, find the rules among them, and lay them out for the model."""
    stated, conditions = read_rules(request.rules, data), read_conditions(roles.applies, data)
    asked = applicable(data, conditions)
    filters = [name for condition in conditions.values() for name in condition.columns]
    # A rule or condition can be kept only if its columns' gaps are imputed too.
    gappy = [n for n in _ruled(stated) + filters if data[n].hasnans and roles.usable(n)]
    modelled = list(dict.fromkeys(roles.items + roles.covariates + gappy))
    variables = _variables(asked, modelled, stated, request, roles)
    numbers = {name: variable.numbers(asked[name]) for name, variable in variables.items()}
    imputed = [name for name in modelled if name in roles.items or asked[name].hasnans]
    rules = _rules(stated, variables, numbers, imputed, request)
    variables = {n: v for n, v in variables.items() if n in modelled + _ruled(rules)}
    variables |= _widened(variables, numbers, rules, imputed, request)

    read = _ruled(rules) + filters
    coded, remarks = _number_codes(variables, numbers, modelled, imputed, read, request, roles)
    nominal = [n for n in modelled if _is_nominal(variables[n].kind, n in roles.items, n in read)]
    nominal += [name for name in coded if name in imputed]
    nominals = {
        name: Variable.of(
            asked[name], "nominal", replace(request.declared(name), transform=None, bounds=None)
        )
        for name in dict.fromkeys(nominal + coded)
    }
    _require_few_levels(nominals)
    predictors = [name for name in modelled if name not in nominal + imputed]
    responses = [name for name in imputed if name not in nominal]
    marker = followup_marker(request.design)
    early = np.ones(len(data), bool) if marker is None else ~followed_up(data[marker])
    scales = _scales(predictors, responses, variables, numbers, early, request)
    curves = _curves(predictors, roles.items, scales, numbers, request)
    remarks = dict.fromkeys(curves, "also enters as its square") | remarks
    return Schema(
        items=tuple(roles.items),
        predictors=tuple(predictors),
        responses=tuple(responses),
        nominals=nominals,
        variables=variables | {name: nominals[name] for name in nominal},
        scales=scales,
        curves=curves,
        applies=roles.applies,
        rules=tuple(rules),
        design=request.design,
        kinds=roles.kinds | {name: "nominal" for name in coded if name in imputed},
        remarks=roles.remarks | remarks,
        codes=request.codes,
    )


def _ruled(rules: Iterable[Rule]) -> list[Hashable]:
    return [name for rule in rules for name in rule.terms]


def _is_nominal(kind: str, item: bool, read: bool) -> bool:
    """A constant has one level, and a binary covariate two, unless a rule needs their numbers."""
    return kind == "nominal" or (
        not read and (kind == "constant" or (kind == "binary" and not item))
    )


def _variables(
    asked: pd.DataFrame,
    modelled: list[Hashable],
    stated: list[Rule],
    request: Request,
    roles: Roles,
) -> Variables:
    """The modelled and ruled columns, and complete ones that might be part of an identity."""
    kinds = {name: roles.kinds[name] for name in modelled}
    for name in _ruled(stated):
        plain = roles.kinds[name] in (*NUMERIC_KINDS, "binary", "ordinal", "constant")
        kinds[name] = roles.kinds[name] if plain or name in roles.items else "continuous"
    for name, kind in roles.kinds.items():
        if len(kinds) >= SEARCHED_FOR_IDENTITIES or not request.identities:
            break
        outside = name not in kinds and name not in request.design and kind in NUMERIC_KINDS
        column = asked[name]
        if outside and holds_numbers(column) and not column.hasnans and not boundless(column):
            kinds[name] = kind
    for name in kinds:
        if name in roles.applies and not asked[name].count():
            raise DataError(f"Column {name!r} has no observed value where {roles.applies[name]}.")
    ordered = ((name, kinds[name]) for name in asked if name in kinds)
    return {n: Variable.of(asked[n], kind, request.declared(n)) for n, kind in ordered}


def _rules(
    stated: list[Rule],
    variables: Variables,
    numbers: Numbers,
    imputed: list[Hashable],
    request: Request,
) -> list[Rule]:
    """The stated rules and the identities found, each with the rounding seen in observed rows."""
    steps = {name: variable.support.step for name, variable in variables.items()}
    searched = {
        name: numbers[name]
        for name, variable in variables.items()
        if variable.labels is None and variable.kind != "constant" and name not in request.design
    }
    rules = with_identities(stated, searched, steps, imputed) if request.identities else stated
    return [with_slack(rule, numbers, steps) for rule in rules]


def _widened(
    variables: Variables,
    numbers: Numbers,
    rules: list[Rule],
    imputed: list[Hashable],
    request: Request,
) -> Variables:
    """Let an identity take a gap a little past a bound that was merely inferred.

    A skewed column is an amount, and a negative amount shows an error in the row instead.
    """
    widened = {}
    for name in set(_ruled(rules)).intersection(imputed):
        variable, seen = variables[name], numbers[name][~np.isnan(numbers[name])]
        if request.declared(name).bounds or variable.kind not in ("continuous", "ordinal"):
            continue
        values, sd = deduced(name, rules, numbers), seen.std()
        near = values[(values > seen.min() - 2 * sd) & (values < seen.max() + 2 * sd)]
        if variable.kind == "ordinal" or np.mean((seen - seen.mean()) ** 3) > sd**3:
            near = near[near >= 0]
        support = variable.support
        lower, upper = near.min(initial=support.lower), near.max(initial=support.upper)
        support = replace(support, lower=float(lower), upper=float(upper))
        widened[name] = replace(variable, support=support)
    return widened


def _number_codes(
    variables: Variables,
    numbers: Numbers,
    modelled: list[Hashable],
    imputed: list[Hashable],
    read: list[Hashable],
    request: Request,
    roles: Roles,
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """The columns of whole numbers, such as industry codes, whose values have effects of their own.

    A complete one keeps its trend as well. One with gaps must be one thing or the other, so it
    is nominal only if the irregular effects outweigh the trend.
    """
    coded, ordered = [], [item for item in roles.items if variables[item].kind != "nominal"]
    for name in modelled:
        variable, declared = variables[name], request.declared(name)
        spoken_for = declared.kind or declared.bounds or declared.transform
        if spoken_for or name in (*request.design, *(request.items or ()), *read):
            continue
        if variable.labels is not None or variable.support.decimals != 0:
            continue
        answers = (numbers[item] for item in ordered if item != name)
        smooth, irregular = level_effects(numbers[name], answers)
        needed = max(smooth, 0.1) if name in imputed else LEAST_EFFECT
        if irregular > needed and len(pd.unique(numbers[name])) <= MOST_LEVELS:
            coded.append(name)
    remarks = ["each value also has its own effect", "read as codes"]
    return coded, {name: remarks[name in imputed] for name in coded}


def _require_few_levels(nominals: Variables) -> None:
    sizes = {name: len(variable.support.atoms) for name, variable in nominals.items()}
    if sum(sizes.values()) > MOST_LEVELS_IN_ALL:
        widest = max(sizes, key=lambda name: sizes[name])
        raise DataError(
            f"The categories have {sum(sizes.values()):,} levels in all, {sizes[widest]:,} of them "
            f"in {widest!r}; the limit is {MOST_LEVELS_IN_ALL:,}. Name fewer `covariates`."
        )


def _scales(
    predictors: list[Hashable],
    responses: list[Hashable],
    variables: Variables,
    numbers: Numbers,
    early: Flags,
    request: Request,
) -> dict[Hashable, Scale]:
    observed, atoms, options, exact = {}, {}, [], []
    for name in predictors + responses:
        values, support = numbers[name], variables[name].support
        if request.design.get(name) == "weights":  # a zero weight says nothing about the unit
            values = np.where(values > 0, values, np.nan)
        observed[name] = values[~np.isnan(values)]
        atoms[name] = support.atoms if name in responses else np.empty(0)
        options.append(_options(variables[name], observed[name], early[~np.isnan(values)], request))
        # No transform of the other values should have to explain zeros and top codes.
        ends = np.intersect1d(atoms[name], [0, support.lower, support.upper])
        exact.append(np.where(np.isin(values, ends), np.nan, values) if len(ends) else values)
    transforms = choose_transforms(np.array(exact).T, options, len(predictors)) if exact else []
    return {
        name: Scale.of(observed[name], transform, atoms[name])
        for name, transform in zip(observed, transforms, strict=True)
    }


def _curves(
    predictors: list[Hashable],
    items: list[Hashable],
    scales: Mapping[Hashable, Scale],
    numbers: Numbers,
    request: Request,
) -> dict[Hashable, Curve]:
    bendable = [name for name in predictors if name not in request.design]
    answers = [name for name in items if name in scales]
    # On a log scale, an error in a curve's reach would be magnified beyond all sense.
    if not bendable or not answers or any(scales[name].transform.power == 0 for name in answers):
        return {}
    covariates = {name: scales[name].encode(numbers[name])[0] for name in bendable}
    return find_curves(covariates, np.array([scales[n].middles(numbers[n]) for n in answers]))


def _options(
    variable: Variable, observed: Floats, early: Flags, request: Request
) -> list[Transform]:
    declared = request.declared(variable.name).transform
    if request.design.get(variable.name) == "weights":
        return [named_transform("log", observed)]
    if declared or variable.kind not in NUMERIC_KINDS:
        return [named_transform(declared or "none", observed)]
    options = candidates(observed, variable.support.upper)
    # A few far rows in a follow-up need a component of their own. A root would only blur them.
    few_late = 0.5 < early.mean() < 1
    return options[:1] if few_late and len(candidates(observed[early], np.inf)) == 1 else options
