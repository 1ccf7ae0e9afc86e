"""Reading a table's codebook together with its rules, since each bears on the other."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from mnarimpute.arrays import Ints
from mnarimpute.constraints.bands import find_classes
from mnarimpute.constraints.clauses import Edit, clause_rules, is_conditional
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.identities import (
    deduced,
    discrepancy,
    with_identities,
    with_slack,
)
from mnarimpute.constraints.products import find_products
from mnarimpute.constraints.rules import Rule, read_rules, require_numbers
from mnarimpute.expressions import Condition
from mnarimpute.numeric import holds_numbers
from mnarimpute.table.codebook.artefacts import computed_doubt
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.clusters import with_clusters
from mnarimpute.table.codebook.conditions import applicable, read_conditions
from mnarimpute.table.codebook.declarations import Declarations, Doubt
from mnarimpute.table.codebook.derivation import Derivation, Numbers, Variables
from mnarimpute.table.codebook.deriving import (
    Derivations,
    LabelledColumn,
    ancestors,
    calibrated,
    in_order,
    is_modelled,
    stated_derivations,
    unbounded,
    with_computed_values,
)
from mnarimpute.table.codebook.limits import is_end, with_limits, with_typical_values
from mnarimpute.table.codebook.reading import codebook_of, read_variables
from mnarimpute.table.codebook.roles import Roles
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import CATEGORICAL_KINDS
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.ranges import Limit


def with_ranges(declared: Declarations, data: pd.DataFrame) -> Declarations:
    """Add the known ranges: those of `between`, and rules against a column that holds a limit."""
    limits = [own for rule in _read(declared, data)[0] if (own := _as_limit(rule, declared, data))]
    return with_limits(declared, data, limits)


def codebook_and_rules(
    data: pd.DataFrame, declared: Declarations, roles: Roles
) -> tuple[Codebook, tuple[Rule, ...]]:
    """The rules are those stated and the identities found, with the rounding that rows show."""
    (rules, edits), derived = _read(declared, data), stated_derivations(declared, data)
    stated = {(limit.rule, limit.column, limit.end) for limit in declared.limits}
    rules = [r for r in rules if stated.isdisjoint((r.text, *p) for p in permutations(r.terms, 2))]
    conditions = read_conditions(roles.applies, data)
    asked = applicable(data, conditions)
    shown = with_computed_values(asked, derived)
    for rule in rules:
        require_numbers(rule, with_typical_values(shown, declared.limits))
    filters = [name for condition in conditions.values() for name in condition.columns]
    read = [name for edit in edits for name in edit.columns] + _in_formulas(derived)
    # A rule, formula or condition can be kept only if its columns' gaps are imputed too.
    gappy = [n for n in _ruled(rules) + filters + read if data[n].hasnans and roles.usable(n)]
    roles = replace(roles, filled_in=gappy)
    variables = read_variables(shown, _ruled(rules), read, declared, roles)
    numbers = {name: variable.numbers(shown[name]) for name, variable in variables.items()}
    steps = {name: variable.support.step for name, variable in variables.items()}
    imputed = roles.imputed(asked)
    if declared.identities:
        searched = {
            name: numbers[name]
            for name, own in variables.items()
            if own.labels is None
            and roles.kinds[name] not in ("constant", "date")
            and name not in (*declared.design, *derived)
        }
        rules = with_identities(rules, searched, steps, imputed)
        usable = {n: numbers[n] for n in roles.modelled if n not in declared.design}
        balanced = _ruled(rule for rule in rules if rule.relation == "=")
        fixed = {*balanced, *(limit.column for limit in declared.limits)}
        derived = _with_found(derived, usable, variables, imputed, fixed)
    rules = [with_slack(rule, numbers, steps) for rule in rules]
    for name in set(_ruled(rules)).intersection(imputed):
        if not declared.column(name).bounds and variables[name].kind in ("continuous", "ordinal"):
            variables[name] = _widened(variables[name], numbers, rules)
    known = {n: own for n, own in declared.columns.items() if isinstance(own, LabelledColumn)}
    variables |= {name: own.variables[name] for name, own in known.items()}
    derived = {
        name: known[name].among(variables)
        if name in known
        else calibrated(name, own, numbers, variables)
        for name, own in derived.items()
    }
    derived = {
        name: own
        for name, own in derived.items()
        if not (own.found and _denies_answers(name, own, numbers, variables, data, conditions))
    }
    observed = {name: variables[name].numbers(asked[name]) for name in _in_formulas(derived)}
    computed = [
        name
        for name in derived
        if name in known or not is_modelled(name, derived, observed, variables)
    ]
    variables |= {n: unbounded(variables[n], derived[n], declared.column(n)) for n in computed}
    # A column whose size is read keeps its numbers, which as a list of codes it would lose.
    sized = [*_in_formulas(derived), *(name for edit in edits for name in edit.quantities)]
    at_risk = (n for n in sized if n in imputed or variables[n].kind in ("binary", "constant"))
    ordered = [name for name in at_risk if variables[name].labels is None]
    codebook = codebook_of(
        asked, variables, _ruled(rules) + ordered, filters, computed, declared, roles
    )
    variables |= codebook.variables
    rules += clause_rules(edits, variables, shown)
    codebook = replace(
        codebook,
        variables={n: variables[n] for n in (*codebook.variables, *read, *_in_formulas(derived))},
        ruled=tuple(dict.fromkeys(_ruled(rules))),
        derived=derived,
        limits=declared.limits,
    )
    return with_clusters(codebook, asked, filters, declared), tuple(rules)


def _read(declared: Declarations, data: pd.DataFrame) -> tuple[list[Rule], list[Edit]]:
    """The linear rules, and the conditional edits."""
    edits = [Edit(text, data.columns) for text in declared.rules]
    linear = (edit.text for edit in edits if not is_conditional(edit))
    return read_rules(linear, data), list(filter(is_conditional, edits))


def _as_limit(rule: Rule, declared: Declarations, data: pd.DataFrame) -> Limit | None:
    """A comparison of two columns, if one of them only holds a limit for the other's gaps."""
    if rule.relation == "=" or rule.constant or sorted(rule.terms.values()) != [-1, 1]:
        return None
    if not all(holds_numbers(data[name]) or not data[name].count() for name in rule.terms):
        return None
    name, end = sorted(
        rule.terms,
        key=lambda n: (n not in (declared.items or ()), data[n].count() > 0, -data[n].nunique()),
    )
    limit = Limit(name, end, rule.terms[name] > 0, rule.relation == "<", rule.text)
    beside_gaps = data[end][data[name].isna()].count()
    free = isinstance(end, str) and end not in (declared.items or ())
    return limit if free and beside_gaps and is_end(limit, data) else None


def _in_formulas(derived: Derivations) -> list[Hashable]:
    return [n for name, own in derived.items() for n in (name, *own.inputs)]


def _with_found(
    stated: Derivations,
    numbers: Numbers,
    variables: Variables,
    imputed: list[Hashable],
    fixed: set[Hashable],
) -> Derivations:
    """Add the formulas in the data that bear on imputed columns. The `fixed` get none."""
    derived = dict(stated)
    numbers = {n: own for n, own in numbers.items() if variables[n].kind != "date"}

    def add(name: Hashable, own: Derivation) -> None:
        sources = {source for n in own.inputs for source in ancestors(n, derived)}
        if name not in (*derived, *fixed, *sources) and not {name, *sources}.isdisjoint(imputed):
            derived[name] = own

    amounts = [n for n in numbers if variables[n].labels is None and n not in stated]
    for name, own in find_products({n: numbers[n] for n in amounts}, variables, fixed):
        add(name, own)
    classes = [n for n in numbers if variables[n].kind in CATEGORICAL_KINDS]
    # Of two columns that fix each other, the one with more gaps follows the other.
    for name in sorted(classes, key=lambda n: np.isnan(numbers[n]).sum())[::-1]:
        sources = numbers if name in imputed else (name, *imputed)
        related = {n: numbers[n] for n in sources if n in numbers}
        for own in sorted(find_classes(name, related, variables), key=lambda own: own.is_bare):
            add(name, own)
    return in_order(derived)


def _denies_answers(
    name: Hashable,
    own: Derivation,
    numbers: Numbers,
    variables: Variables,
    data: pd.DataFrame,
    conditions: Mapping[Hashable, Condition],
) -> bool:
    """Whether a formula would fill a blank filter so that an answered question does not apply."""
    if not (routed := {n: when for n, when in conditions.items() if name in when.columns}):
        return False
    cells = own.cells(own.result(numbers, variables))
    filled = data[rows := np.isnan(numbers[name]) & ~np.isnan(cells)].copy()
    filled[name] = variables[name].values(cells[rows])
    return any(
        (filled[n].notna() & when.known(filled) & ~when.holds(filled)).any()
        for n, when in routed.items()
    )


def _ruled(rules: Iterable[Rule]) -> list[Hashable]:
    return [name for rule in rules for name in rule.terms]


def _widened(variable: Variable, numbers: Numbers, rules: list[Rule]) -> Variable:
    """Let an identity take a gap a little past a bound that was merely inferred.

    A skewed column is an amount, and a negative amount shows an error in the row instead.
    """
    support, seen = variable.support, numbers[variable.name][~np.isnan(numbers[variable.name])]
    values, sd = deduced(variable.name, rules, numbers), seen.std()
    near = values[(values > seen.min() - 2 * sd) & (values < seen.max() + 2 * sd)]
    if variable.kind == "ordinal" or np.mean((seen - seen.mean()) ** 3) > sd**3:
        near = near[near >= 0]
    lower, upper = near.min(initial=support.lower), near.max(initial=support.upper)
    return replace(variable, support=replace(support, lower=float(lower), upper=float(upper)))


def sum_doubts(constraints: Constraints, declared: Declarations) -> Iterator[Doubt]:
    """The totals that equal their known parts wherever a part is blank, as a spreadsheet's do."""
    table = constraints.table
    for rule in (rule for rule in constraints.rules if rule.total is not None):
        blanks = {n: _unexplained(table, n, rule.total, declared) for n in rule.terms}
        parts = [name for name, rows in blanks.items() if name != rule.total and len(rows)]
        if not parts or declared.column(rule.total).vouches_for(0):
            continue
        columns = {name: table.column(name) for name in rule.terms}
        rows = np.unique(np.concatenate([blanks[name] for name in parts]))
        rows = rows[~np.isnan(columns[rule.total][rows])]
        known = {name: np.nan_to_num(own[rows]) for name, own in columns.items()}
        balanced = np.abs(discrepancy(rule, known)) <= rule.slack + 1e-9 * np.abs(known[rule.total])
        zeros = max(0.05, *(np.mean(table.observed(name) == 0) for name in parts))
        if (
            balanced.sum() >= 0.9 * len(rows)
            and zeros ** balanced.sum() < 1e-3
            and balanced.mean() > (1 + zeros) / 2
        ):
            yield computed_doubt(rule.total, parts, int(balanced.sum()), "sum of blanks", declared)


def _unexplained(
    table: IncompleteTable, part: Hashable, total: Hashable, declared: Declarations
) -> Ints:
    """The rows in which a part is blank, unless it is known not to apply.

    A total that took a blank for 0 is small there, so it can look like the part's filter.
    """
    condition, rows = table.conditions.get(part), table.gap_rows(part)
    if condition is None or total not in condition.columns or declared.column(part).applies:
        return rows
    blank = np.flatnonzero(table.data[part].isna())
    # Parts that are blank beside a total of 0 may well have been skipped.
    return np.union1d(rows, blank[table.column(total)[blank] != 0])
