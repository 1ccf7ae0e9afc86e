"""Keeping what few rows hold out of a report's words. `binning` does so for its plots."""

import re
import warnings
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.inference import Total, estimate_observed
from mnarimpute.phrases import level_label
from mnarimpute.views.binning import Rows

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_EXAMPLE = re.compile(rf",? (?:such as|among them) (?:{_QUOTED}|\S+?(?=[.,]?(?:\s|$)))")
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_HELD = re.compile(rf"holds ({_NUMBER})(?: in ([\d,]+) row)?")
_OWN_WORDS = ("always", "nominal", "ordinal", "unit", "item")  # of the advice in warnings


def discreet(warning: str, rows: Rows, terms: Iterable[Hashable]) -> str:
    """A warning without what it quotes, but for columns, these terms and common levels."""
    if rows.min_rows == 1:
        return warning
    held = [v for v, n in _HELD.findall(warning) if int(n.replace(",", "") or 0) < rows.min_rows]
    for name in rows.codebook.numeric:  # a limit that was read off the data may be one row's value
        for value in re.findall(rf"{re.escape(str(name))}`? [<>]=? ({_NUMBER})", warning):
            sharing = np.isclose(rows.numbers(name), float(value), rtol=1e-5, atol=0).sum()
            held += [value] if 0 < sharing < rows.min_rows else []
    for value in held:
        warning = re.sub(rf"(?<![\w.]){re.escape(value)}(?!\w|\.\d)", "…", warning)
    levels = [
        level for name in rows.codebook.variables for level in _levels(rows, name, rare=False)
    ]
    allowed = {repr(name) for name in (*rows.incomplete.data.columns, *terms, *levels, *_OWN_WORDS)}
    return re.sub(
        _QUOTED, lambda found: found[0] if found[0] in allowed else "…", _EXAMPLE.sub("", warning)
    )


def rare_terms(terms: Iterable[Hashable], rows: Rows) -> list[Hashable]:
    """The terms of an item, a level or a domain that fewer than `min_rows` rows answered."""
    data = rows.incomplete.data
    rare_levels = tuple(
        f"proportion({name}={level_label(level)})"
        for name in rows.codebook.variables
        for level in _levels(rows, name, rare=True)
    )

    @cache
    def answers(read: tuple[Any, ...], by: tuple[Any, ...]) -> dict[str, float]:
        """How many rows have all the columns read, by the label of their domain."""
        table = data[list(by)].assign(**{"": data[list(read)].notna().all(axis=1)})
        with warnings.catch_warnings(action="ignore"):
            counts = estimate_observed(table, Total("", by=by))["estimate"]
        return {str(term).removeprefix("sum()"): count for term, count in counts.items()}

    def is_rare(term: str) -> bool:
        by = sorted((at, name) for name in data if (at := _place(term, f"{name}=")) >= 0)
        subject, domain = (term[: by[0][0]], term[by[0][0] :]) if by else (term, "")
        read = [n for n in data if any(f"{a}{n}{b}" in subject for a in "(/" for b in ")/,=")]
        count = answers(tuple(read), tuple(name for _, name in by)).get(domain, 0)
        return term.startswith(rare_levels) or count < rows.min_rows

    return [term for term in terms if rows.min_rows > 1 and is_rare(str(term))]


def _place(term: str, key: str) -> int:
    """Where a term's domain names a column, or −1."""
    return max(term.rfind(f"[{key}"), term.rfind(f", {key}")) if term.endswith("]") else -1


def _levels(rows: Rows, name: Hashable, *, rare: bool) -> list[Hashable]:
    if rows.is_numeric(name):
        return []
    counts = pd.Series(rows.numbers(name)).value_counts()
    chosen = counts.index[(counts < rows.min_rows) == rare].to_numpy()
    return list(rows.codebook.variables[name].values(chosen).tolist())


def column_summary(summary: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """`Fit.summary` without the bounds and units that were taken from single answers."""
    if rows.min_rows == 1:
        return summary
    notes = [
        "; ".join(_shared(note.split("; "), name, rows)) for name, note in summary["notes"].items()
    ]
    return summary.assign(transform=summary["transform"].str.partition("(")[0], notes=notes)


def _shared(notes: list[str], name: object, rows: Rows) -> Iterable[str]:
    variable = rows.codebook.variables.get(name)
    if variable is None or variable.labels is not None:
        return notes
    numbers, support = rows.numbers(name), variable.support
    ends = [bound for bound in (support.lower, support.upper) if bound]
    if any(0 < (numbers == bound).sum() < rows.min_rows for bound in ends):
        return "; ".join(notes).replace(support.describe(name), "bounded").split("; ")
    return notes
