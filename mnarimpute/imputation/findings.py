"""What the user should be told about how a table was read."""

import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.violations import conflicts, violations
from mnarimpute.inference import Design
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.numeric import holds_numbers
from mnarimpute.phrases import counted, listing, option
from mnarimpute.table.codebook.conditions import condition_quote
from mnarimpute.table.codebook.naming import named_like_weight
from mnarimpute.table.column import Column
from mnarimpute.table.incomplete import IncompleteTable


def column_summary(
    constraints: Constraints,
    columns: Mapping[Hashable, Column],
    describe: Callable[[Hashable, Floats], tuple[str | Quote, str]] = lambda name, seen: ("", ""),
    min_rows: int = 1,
) -> pd.DataFrame:
    """A row for each column: its role, kind, transform, gaps, and what imputed values keep to.

    Values that fewer than `min_rows` rows hold are left out.
    """
    table, codebook, rows = constraints.table, constraints.table.codebook, []
    for name, kind in codebook.kinds.items():
        transform, remark = "", ""
        if name in codebook.numeric:
            scale, remark = describe(name, table.observed(name))
            variable = codebook.variables[name]
            if variable.labels is None and variable.kind not in ("binary", "date"):
                transform = scale.shown(min_rows) if isinstance(scale, Quote) else scale
        notes = [codebook.remarks.get(name, remark), *_notes(constraints, name, min_rows)]
        if name in columns and columns[name].codes:
            notes.append(f"missing codes {listing(columns[name].codes)}")
        counts = int(table.data[name].count()), len(table.gap_rows(name))
        rows.append((codebook.role(name), kind, transform, *counts, "; ".join(filter(None, notes))))
    index = pd.Index(list(codebook.kinds), name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index, ["role", "kind", "transform", "observed", "imputed", "notes"])


def cautions(constraints: Constraints, columns: Mapping[Hashable, Column]) -> Iterator[Notice]:
    """Warnings about broken rules, and about gaps that no respondent is like."""
    table = constraints.table
    for texts, places in conflicts(constraints).items():
        example = Quote(str(table.data.index[places[0]]), 1)
        yield notice("conflicting rules", rows=len(places), example=example, rules=list(texts))
    for text, rows in violations(constraints).items():
        bounds = (v for v in table.variables if v.support.describe(v.name) == text)
        rule = next((_bounds(table, v.name, f"the bounds of {v.name!r}") for v in bounds), text)
        yield notice("broken rule", rows=int(rows.sum()), rule=rule)
    yield from _unanswered_levels(table, columns)


def decisions(
    constraints: Constraints,
    columns: Mapping[Hashable, Column],
    named: Sequence[Hashable] | None,
    open_: Collection[Hashable] = (),
) -> dict[str, Any]:
    """The arguments of `fit` that repeat how a table was read, but for the columns left `open_`.

    `named` has the covariates that the user named, whose order is that of the model.
    """
    codebook, settled = constraints.table.codebook, dict(columns)
    used = [n for n in codebook.kinds if codebook.role(n) in ("item", "covariate")]
    for name in (n for n in dict.fromkeys([*used, *codebook.applies]) if n not in open_):
        stated, kind = columns.get(name, Column()), codebook.kinds[name]
        both = name in codebook.nominals and name in codebook.numeric  # number codes with a trend
        inferred = None if both or kind in ("constant", "date") else kind
        condition = constraints.table.conditions.get(name)
        sure = condition is not None and not set(condition.columns).intersection(open_)
        applies = codebook.applies[name] if sure else stated.applies
        level = "cluster" if name in codebook.cluster_level else stated.level
        settled[name] = replace(stated, kind=stated.kind or inferred, applies=applies, level=level)
        if (own := codebook.derived.get(name)) and not set(own.inputs).intersection(open_):
            settled[name] = replace(settled[name], derived=own.text)
    settled = {n: settled[n] for n in codebook.kinds if settled.get(n, Column()) != Column()}
    limits = (limit.rule for limit in codebook.limits if limit.rule)
    rules = list(dict.fromkeys([*(rule.text for rule in constraints.rules), *limits]))
    if open_:  # a doubt may yet change a role or an identity
        return {"columns": settled, "rules": rules}
    # A column that was set aside is in the model only because a rule or a condition reads it.
    filters = (own.columns for own in constraints.table.conditions.values())
    inputs = (own.inputs for own in codebook.derived.values())
    aside = set(codebook.ruled).union(*filters, *inputs).intersection(codebook.remarks)
    chosen = set(used).difference(codebook.items, aside)
    return {
        "items": list(codebook.items),
        "covariates": [name for name in (used if named is None else named) if name in chosen],
        "columns": settled,
        "rules": rules,
        "identities": False,
    } | ({} if codebook.time is None else {"time": codebook.time})


def skips(table: IncompleteTable, min_rows: int = 1) -> list[str]:
    """A sentence for each condition under which some questions were asked."""
    groups: dict[str, list[Hashable]] = {}
    for name, text in table.codebook.applies.items():
        groups.setdefault(text, []).append(name)
    sentences = []
    for text, names in groups.items():
        condition = table.conditions[names[0]]
        where = condition_quote(table.data, text, condition.columns).shown(min_rows)
        blank = int(table.data.loc[condition.fails(table.data), names].isna().to_numpy().sum())
        sentences.append(
            f"Asked only where {where}: {listing(names)} ({counted(blank, 'cell')} left blank)."
        )
    return sentences


def known_values(table: IncompleteTable, min_rows: int = 1) -> list[str]:
    """A sentence for each derived column, and for each whose gaps have ranges."""
    derived = (
        f"{name!r} is {_derivation(table, name, min_rows)}." for name in table.codebook.derived
    )
    return [*derived, *(f"In {name!r}, {_range(table, name)}." for name in table.ranges)]


def _derivation(table: IncompleteTable, name: Hashable, min_rows: int) -> str:
    """An edge that was found lies at the value of some row."""
    own = table.codebook.derived[name]
    withheld = own.found and own.levels is not None and min_rows > 1
    return f"derived from {own.inputs[0] if withheld else own.text}" + " (found)" * own.found


def _range(table: IncompleteTable, name: Hashable) -> str:
    texts = dict.fromkeys(own.text for own in table.codebook.limits if own.column == name)
    return f"gaps are known to keep {' and '.join(texts)}"


def unweighted(table: IncompleteTable, design: Design | None) -> str | None:
    """Say so if estimates are unweighted, and name the columns that look like weights."""
    if design and design.resolve(table.data).weighted:
        return None
    free = (n for n in table.data if n not in (*table.codebook.design, *table.codebook.applies))
    names = [
        name
        for name in filter(named_like_weight, free)
        if holds_numbers(own := table.data[name]) and own.count() and own.dropna().min() >= 0
    ]
    if not names:
        return "Estimates are unweighted: no weights were given."
    return (
        f"Estimates are unweighted. If {' or '.join(map(repr, names[:3]))} holds sampling "
        f"weights, give {option('weights', names[0])} in the design."
    )


def _bounds(table: IncompleteTable, name: Hashable, withheld: str) -> Quote:
    """A bound that some rows lie on may have been read off them."""
    support, observed = table.codebook.variables[name].support, table.observed(name)
    held = (int(np.sum(observed == end)) for end in (support.lower, support.upper) if end)
    return Quote(support.describe(name), min(filter(None, held), default=sys.maxsize), withheld)


def _notes(constraints: Constraints, name: Hashable, min_rows: int) -> Iterator[str]:
    table, codebook = constraints.table, constraints.table.codebook
    if part := codebook.design.get(name):
        yield "not a predictor" if part == "other" else part
    if variable := codebook.variables.get(name):
        if variable.labels is None and name in table.spans:
            yield _bounds(table, name, "bounded").shown(min_rows)
        if variable.labels is not None and codebook.kinds[name] == "ordinal":
            held = table.data[name].value_counts().to_dict()
            levels = (Quote(str(level), held.get(level, 0)) for level in variable.labels)
            yield " < ".join(level.shown(min_rows) for level in levels)
    if name in codebook.applies:
        quote = condition_quote(table.data, codebook.applies[name], table.conditions[name].columns)
        yield f"applies where {quote.shown(min_rows)}"
    if name in codebook.derived:
        yield _derivation(table, name, min_rows)
    if name in table.ranges:
        yield _range(table, name)
    rules = (rule for rule in constraints.rules if name in rule.terms)
    yield from dict.fromkeys(rule.text + " (found)" * rule.found for rule in rules)


def _unanswered_levels(
    table: IncompleteTable, columns: Mapping[Hashable, Column]
) -> Iterator[Notice]:
    """A warning for each category whose levels without answers hold most of an item's gaps."""
    codebook = table.codebook
    for name in (n for n in codebook.nominals if n not in (*codebook.items, *codebook.numeric)):
        variable = codebook.nominals[name]
        codes = np.nan_to_num(variable.numbers(table.data[name]), nan=-1).astype(int) + 1
        for item in (n for n in codebook.items if not columns.get(n, Column()).applies):
            answers = np.bincount(codes, table.data[item].notna())
            own = codes[table.gap_rows(item)]
            unseen = own[(answers[own] == 0) & (own > 0)]
            if len(unseen) > max(0.4 * len(own), 10 * len(np.unique(unseen))):
                rows = int(np.sum(codes == unseen[0]))
                example = Quote(repr(variable.values(unseen[:1] - 1.0)[0]), rows)
                facts = {"gaps": len(unseen), "item": item, "column": name, "example": example}
                yield notice("unanswered levels", **facts)
                break
