"""What the user should be told about how a table was read."""

import sys
from collections.abc import Callable, Hashable, Iterator

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.phrases import declaration
from mnarimpute.table.codebook.skips import sharp_cuts
from mnarimpute.table.incomplete import IncompleteTable

CUT_SAMPLE = 50_000


def column_summary(
    constraints: Constraints,
    describe: Callable[[Hashable, Floats], tuple[str | Quote, str]],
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
            if variable.labels is None and variable.kind != "binary":
                transform = scale.shown(min_rows) if isinstance(scale, Quote) else scale
        notes = [codebook.remarks.get(name, remark), *_notes(constraints, name, min_rows)]
        counts = int(table.data[name].count()), len(table.gap_rows(name))
        rows.append((codebook.role(name), kind, transform, *counts, "; ".join(filter(None, notes))))
    index = pd.Index(list(codebook.kinds), name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index, ["role", "kind", "transform", "observed", "imputed", "notes"])


def doubts(constraints: Constraints) -> Iterator[Notice]:
    """Warnings about broken rules, and about gaps that no respondent is like."""
    table = constraints.table
    for text, rows in constraints.violations().items():
        bounds = (v for v in table.variables if v.support.describe(v.name) == text)
        rule = next((_bounds(table, v.name, f"the bounds of {v.name!r}") for v in bounds), text)
        yield notice("broken rule", rows=int(rows.sum()), rule=rule)
    yield from _unanswered_levels(table)
    yield from _unasked_ranges(table)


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
        skipped = int(table.conditions[name].fails(table.data).sum())
        yield "applies where " + Quote(codebook.applies[name], skipped).shown(min_rows)
    rules = (rule for rule in constraints.rules if name in rule.terms)
    yield from dict.fromkeys(rule.text + " (found)" * rule.found for rule in rules)


def _unanswered_levels(table: IncompleteTable) -> Iterator[Notice]:
    """A warning for each category whose levels without answers hold most of an item's gaps."""
    codebook = table.codebook
    for name in (n for n in codebook.nominals if n not in (*codebook.items, *codebook.numeric)):
        variable = codebook.nominals[name]
        codes = np.nan_to_num(variable.numbers(table.data[name]), nan=-1).astype(int) + 1
        for item in codebook.items:
            answers = np.bincount(codes, table.data[item].notna())
            own = codes[table.gap_rows(item)]
            unseen = own[(answers[own] == 0) & (own > 0)]
            if len(unseen) > max(0.4 * len(own), 10 * len(np.unique(unseen))):
                rows = int(np.sum(codes == unseen[0]))
                example = Quote(repr(variable.values(unseen[:1] - 1.0)[0]), rows)
                facts = {"gaps": len(unseen), "item": item, "column": name, "example": example}
                yield notice("unanswered levels", **facts)
                break


def _unasked_ranges(table: IncompleteTable) -> Iterator[Notice]:
    """One warning for each predictor, such as age, at some value of which answers stop."""
    codebook, sample = table.codebook, table.data.iloc[:: len(table.data) // CUT_SAMPLE + 1]
    numeric = (codebook.variables[n] for n in codebook.predictors if codebook.kinds[n] != "binary")
    whole = [v.name for v in numeric if v.labels is None and v.support.decimals == 0]
    items = [name for name in codebook.items if name not in codebook.applies]
    if not whole or len(items) < 2:
        return
    gaps, told = np.array([sample[name].isna() for name in items]).T, set[int]()
    for name in whole:
        cuts = [cut for cut in sharp_cuts(sample[name], gaps) if cut[0] not in told]
        told |= {j for j, *_ in cuts}
        if cuts:
            ranges = ", ".join(f"{items[j]!r} where {text}" for j, text, _ in cuts)
            declared, rows = (
                declaration(items[cuts[0][0]], "applies", cuts[0][1]),
                min(c[2] for c in cuts),
            )
            yield notice(
                "unanswered range",
                ranges=Quote(ranges, rows, f"of {name!r}"),
                declared=Quote(declared, rows, "where they apply"),
            )
