"""Reading a table's codebook together with its rules, since each bears on the other."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.identities import (
    Numbers,
    deduced,
    discrepancy,
    with_identities,
    with_slack,
)
from mnarimpute.constraints.rules import Rule, read_rules
from mnarimpute.table.codebook.artefacts import computed_doubt
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.clusters import with_clusters
from mnarimpute.table.codebook.conditions import applicable, read_conditions
from mnarimpute.table.codebook.declarations import Declarations, Doubt
from mnarimpute.table.codebook.reading import codebook_of, read_variables
from mnarimpute.table.codebook.roles import Roles
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.incomplete import IncompleteTable


def codebook_and_rules(
    data: pd.DataFrame, declared: Declarations, roles: Roles
) -> tuple[Codebook, tuple[Rule, ...]]:
    """The rules are those stated and the identities found, with the rounding that rows show."""
    rules, conditions = read_rules(declared.rules, data), read_conditions(roles.applies, data)
    asked = applicable(data, conditions)
    filters = [name for condition in conditions.values() for name in condition.columns]
    # A rule or condition can be kept only if its columns' gaps are imputed too.
    gappy = [n for n in _ruled(rules) + filters if data[n].hasnans and roles.usable(n)]
    roles = replace(roles, filled_in=gappy)
    variables, imputed = read_variables(asked, _ruled(rules), declared, roles), roles.imputed(asked)
    numbers = {name: variable.numbers(asked[name]) for name, variable in variables.items()}
    steps = {name: variable.support.step for name, variable in variables.items()}
    if declared.identities:
        searched = {
            name: numbers[name]
            for name, own in variables.items()
            if own.labels is None
            and roles.kinds[name] not in ("constant", "date")
            and name not in declared.design
        }
        rules = with_identities(rules, searched, steps, imputed)
    rules = [with_slack(rule, numbers, steps) for rule in rules]
    for name in set(_ruled(rules)).intersection(imputed):
        if not declared.column(name).bounds and variables[name].kind in ("continuous", "ordinal"):
            variables[name] = _widened(variables[name], numbers, rules)
    codebook = codebook_of(asked, variables, _ruled(rules), filters, declared, roles)
    return with_clusters(codebook, asked, filters, declared), tuple(rules)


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
