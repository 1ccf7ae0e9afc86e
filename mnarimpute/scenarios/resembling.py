"""`Like`: drawing nonrespondents as if they had the values that mark a reference group."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.candidates import Candidates, Predictive
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.errors import ScenarioError, require_columns
from mnarimpute.expressions import Condition
from mnarimpute.phrases import level_label, suggestion
from mnarimpute.scenarios.covariates import known_columns, least_squares
from mnarimpute.scenarios.evidence import Like
from mnarimpute.scenarios.targets import Target, require_reached
from mnarimpute.streams import stream
from mnarimpute.table.codebook.deriving import ancestors
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import filled

DONORS = 10  # the nearest members of the group, of which one lends its values


def supposed(
    scenarios: Sequence[Like], constraints: Constraints, seed: int
) -> tuple[IncompleteTable, Flags]:
    """The table as the model is to see it, and the cells that this reaches."""
    table = constraints.table
    data, reached = table.data.copy(), np.zeros_like(constraints.free)
    for scenario in scenarios:
        names, group = _group(scenario, constraints)
        if not (target := Target(scenario, constraints)).fixed:
            raise ScenarioError(f"In {scenario!r}, where= must read columns that have no gaps.")
        own = constraints.free & (target.groups(constraints.given) >= 0)[:, None]
        require_reached(scenario, own, table)
        rows, source = table.rows[own.any(axis=1)], np.arange(len(data))
        lent, following = _relatives(names, table)
        source[rows] = _donors(table, lent, following, group, rows, stream(seed, "donors"))
        for name in lent:
            data[name] = data[name].array.take(source)
        for name in following:
            data[name] = _computed(name, data, rows, table)
        reached |= own
    return table.supposing(data), reached


def supposable(name: Hashable, table: IncompleteTable) -> bool:
    """Whether a row could have another value there, with its rules and skips as they are."""
    filters = (own.columns for own in table.conditions.values())
    tied = {*table.codebook.ruled, table.codebook.followup}.union(*filters)
    return tied.isdisjoint(chain(*_relatives([name], table))) and not _in_open_formula(name, table)


def _relatives(
    names: list[Hashable], table: IncompleteTable
) -> tuple[list[Hashable], list[Hashable]]:
    """The columns with all that they are computed from; and the others that follow from those."""
    derived = table.codebook.derived
    lent = list(dict.fromkeys(own for name in names for own in ancestors(name, derived)))
    others = (name for name in derived if name not in lent)
    return lent, [name for name in others if not set(ancestors(name, derived)).isdisjoint(lent)]


def _in_open_formula(name: Hashable, table: IncompleteTable) -> bool:
    """Whether a formula ties the column to a gap, which must agree with the row's true cells."""
    derived = table.codebook.derived
    formulas = (own for own in chain(*_relatives([name], table)) if own in derived)
    return any(column in table.spans for own in formulas for column in ancestors(own, derived))


def _computed(name: Hashable, data: pd.DataFrame, rows: Ints, table: IncompleteTable) -> Any:
    """A derived column, with its formula's values in some rows."""
    own, variables = table.codebook.derived[name], table.codebook.variables
    inputs = {n: variables[n].numbers(data[n])[rows] for n in own.inputs}
    cells = own.cells(own.result(inputs, variables))
    known = ~np.isnan(cells)
    return filled(data[name], rows[known], variables[name].values(cells[known]), data[name].dtype)


def _group(scenario: Like, constraints: Constraints) -> tuple[list[Hashable], Flags]:
    """The columns that mark the group, and its respondents."""
    table = constraints.table
    if scenario.among is None:
        require_columns(names := [scenario.column], table.data.columns, repr(scenario))
        labels = table.data[scenario.column].astype(object).map(level_label, na_action="ignore")
        group = (labels == level_label(scenario.value)).to_numpy()
        hint = suggestion(level_label(scenario.value), labels[table.answered].dropna().unique())
    else:
        condition = Condition(scenario.among, table.data.columns)
        names, group, hint = list(condition.columns), condition.holds(table.data), "Widen it."
    codebook = table.codebook
    for name in names:
        if _in_open_formula(name, table):
            raise ScenarioError(
                f"{scenario!r} cannot suppose another {name!r}, as a formula ties it to a column "
                "with gaps. Mark the group in a column of its own, or make some answers likelier "
                "with Tilt(when=...)."
            )
        if name not in (*codebook.numeric, *codebook.nominals) or name == codebook.followup:
            raise ScenarioError(
                f"{scenario!r} needs a model that knows how the group differs, and {name!r} is not "
                "among its columns. Name it among the covariates of the fit."
            )
        if not supposable(name, table):
            raise ScenarioError(
                f"{scenario!r} cannot suppose another {name!r}, as a rule or a skip depends on it. "
                "Mark the group in a column of its own."
            )
    group = (
        group & table.answered & table.in_scope & table.data[names].notna().all(axis=1).to_numpy()
    )
    if not names or not group.any():
        raise ScenarioError(f"No respondent is in the group of {scenario!r}. {hint}")
    return names, group


def _donors(
    table: IncompleteTable,
    names: list[Hashable],
    following: list[Hashable],
    group: Flags,
    rows: Ints,
    rng: np.random.Generator,
) -> Ints:
    """A member of the group for each row, by predictive mean matching on the other columns."""
    from scipy.spatial import KDTree

    members = np.flatnonzero(group)
    codes = [pd.factorize(table.data[name].iloc[members], sort=False)[0] for name in names]
    if not np.any(codes):
        return np.full(len(rows), members[0])
    wanted = np.isin(np.arange(len(group)), rows)
    x, ones = known_columns(table, wanted, names + following), np.ones(len(members))
    marks = (table.column(name)[members] for name in names)
    slopes = [least_squares(x[members], y / (y.std() or 1), ones).values for y in marks]
    predicted: Floats = x @ np.transpose(slopes)
    predicted += 1e-6 * rng.standard_normal(predicted.shape)  # so that ties fall at random
    count = min(DONORS, len(members))
    nearest = KDTree(predicted[members]).query(predicted[rows], list(range(1, count + 1)))[1]
    return members[np.asarray(nearest)[np.arange(len(rows)), rng.integers(count, size=len(rows))]]


class Resembling:
    """The `Predictive` of a supposed table, whose candidates keep their rows' true cells.

    So other scenarios in a list choose their rows and domains by what was observed.
    """

    def __init__(self, inner: Predictive, constraints: Constraints) -> None:
        self._inner, self.constraints = inner, constraints

    def candidates(self, *arguments: Any) -> Iterator[Candidates]:
        gaps, given = self.constraints.table.gaps, self.constraints.given
        for batch in self._inner.candidates(*arguments):
            values = np.where(gaps[batch.rows, None], batch.values, given[batch.rows, None])
            yield batch._replace(values=values)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)
