"""What the user should be told about how a table was read."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.constraints.identities import within_rounding
from mnarimpute.table.blanks import Blanks
from mnarimpute.table.codebook.skips import sharp_cuts

CUT_SAMPLE = 50_000


def column_summary(blanks: Blanks) -> pd.DataFrame:
    """A row for each column: its role, kind, transform, gaps, and what imputed values keep to."""
    schema = blanks.schema
    imputed = dict(zip(blanks.names, blanks.gaps.sum(axis=0).tolist(), strict=True))
    rows = [
        {
            "role": schema.role(name),
            "kind": kind,
            "transform": _transform(blanks, name),
            "observed": int(blanks.data[name].count()),
            "imputed": imputed.get(name, 0),
            "notes": "; ".join(filter(None, _notes(blanks, name, imputed.get(name, 0)))),
        }
        for name, kind in schema.kinds.items()
    ]
    return pd.DataFrame(rows, pd.Index(list(schema.kinds), name="column", tupleize_cols=False))


def rule_breaks(blanks: Blanks) -> dict[str, Flags]:
    """For each rule and declared bound that some observed rows break, which rows they are."""
    breaks = _broken_rules(blanks) if blanks.schema.rules else {}
    for variable in (variable for variable in blanks.variables if variable.labels is None):
        values, support = blanks.column(variable.name), variable.support
        breaks[support.describe(variable.name)] = (values < support.lower) | (
            values > support.upper
        )
    return {text: rows for text, rows in breaks.items() if rows.any()}


def doubts(blanks: Blanks) -> Iterator[str]:
    """Warnings about broken rules, and about gaps that no respondent is like."""
    yield from broken_rule_warnings(blanks)
    yield from _unanswered_levels(blanks)
    yield from _unasked_ranges(blanks)


def broken_rule_warnings(blanks: Blanks) -> Iterator[str]:
    for text, rows in rule_breaks(blanks).items():
        yield (
            f"The observed values of {rows.sum():,} row(s) break {text}. They are left as they "
            "are, and Fit.violations() lists them."
        )


def _transform(blanks: Blanks, name: Hashable) -> str:
    scale, variable = blanks.schema.scales.get(name), blanks.schema.variables.get(name)
    if not scale or not variable or variable.labels is not None or variable.kind == "binary":
        return ""
    values = blanks.observed(name)
    return scale.transform.describe(values[values > 0].min() if values.max() > 0 else 0)


def _notes(blanks: Blanks, name: Hashable, imputed: int) -> Iterator[str]:
    schema = blanks.schema
    yield schema.remarks.get(name, "")
    if part := schema.design.get(name):
        yield part.replace("other", "not a predictor")
    if imputed and schema.variables[name].labels is None:
        yield schema.variables[name].support.describe(name)
    if schema.kinds[name] == "ordinal" and name in schema.variables:
        labels = schema.variables[name].labels
        yield "" if labels is None else " < ".join(map(str, labels))
    if name in schema.applies:
        yield f"applies where {schema.applies[name]}"
    rules = (rule for rule in schema.rules if name in rule.terms)
    yield from dict.fromkeys(rule.text + " (found)" * rule.found for rule in rules)


def _broken_rules(blanks: Blanks) -> dict[str, Flags]:
    numbers, edits = blanks.numbers(), blanks.edits
    columns = dict(zip(blanks.names, np.nan_to_num(numbers).T, strict=True))
    steps = {variable.name: variable.support.step for variable in blanks.variables}
    broken = edits.broken(numbers)
    broken[blanks.rows] &= ~edits.touching(blanks.gaps)
    breaks: dict[str, Flags] = {}
    for r, rule in enumerate(blanks.schema.rules):
        if rule.relation == "=":
            broken[:, r] &= ~within_rounding(rule, columns, steps)
        broken[blanks.rows, r] |= blanks.implied.impossible[:, r]
        breaks[rule.text] = breaks.get(rule.text, False) | broken[:, r]
    return breaks


def _unanswered_levels(blanks: Blanks) -> Iterator[str]:
    """A warning for each category whose levels without answers hold most of an item's gaps."""
    schema = blanks.schema
    for name in (name for name in schema.imputable_nominals if name not in schema.items):
        variable = schema.nominals[name]
        codes = np.nan_to_num(variable.numbers(blanks.data[name]), nan=-1).astype(int) + 1
        for item in schema.items:
            answers = np.bincount(codes, blanks.data[item].notna())
            own = codes[blanks.rows[blanks.gaps[:, blanks.names.index(item)]]]
            unseen = own[(answers[own] == 0) & (own > 0)]
            if len(unseen) > max(0.4 * len(own), 10 * len(np.unique(unseen))):
                yield (
                    f"{len(unseen):,} gaps in {item!r} are at levels of {name!r} where it is never "
                    f"answered, such as {variable.values(unseen[:1] - 1.0)[0]!r}, so they are "
                    "imputed like a typical level. If it was not asked there, declare that with "
                    "Column(applies=...)."
                )
                break


def _unasked_ranges(blanks: Blanks) -> Iterator[str]:
    """One warning for each predictor, such as age, at some value of which answers stop."""
    schema, sample = blanks.schema, blanks.data.iloc[:: len(blanks.data) // CUT_SAMPLE + 1]
    numeric = (schema.variables[n] for n in schema.predictors if schema.kinds[n] != "binary")
    whole = [v.name for v in numeric if v.labels is None and v.support.decimals == 0]
    items = [name for name in schema.items if name not in schema.applies]
    if not whole or len(items) < 2:
        return
    gaps, told = np.array([sample[name].isna() for name in items]).T, set[int]()
    for name in whole:
        cuts = [(j, text) for j, text in sharp_cuts(sample[name], gaps) if j not in told]
        told |= {j for j, _ in cuts}
        if cuts:
            yield (
                "Some questions have answers only within a range: "
                + ", ".join(f"{items[j]!r} where {text}" for j, text in cuts)
                + ". Outside it they are imputed by extrapolation. If they were not asked there, "
                f"declare that with columns={{{items[cuts[0][0]]!r}: Column(applies="
                f"{cuts[0][1]!r})}}."
            )
