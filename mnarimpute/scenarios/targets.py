"""Which rows and cells a scenario is about."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.errors import ScenarioError, require_columns
from mnarimpute.expressions import Condition
from mnarimpute.scenarios.kinds import OnItems, Scenario
from mnarimpute.table.incomplete import IncompleteTable


class Target:
    """Sorts the incomplete rows into a scenario's groups by `rows=`, `where=` and `by=`.

    Groups are numbered in the order of the scenario's amounts; −1 is a row that it leaves alone.
    """

    def __init__(self, scenario: Scenario, constraints: Constraints) -> None:
        self._table = table = constraints.table
        answered, where = table.answered[table.rows], scenario.where
        kinds = {"all": np.ones_like(answered), "unit": ~answered, "item": answered}
        self._chosen, self._condition, self._by = kinds[scenario.rows], None, None
        reads: list[Hashable] = []
        if isinstance(where, str):
            self._condition = Condition(where, table.data.columns)
            reads += self._condition.columns
        elif where is not None:
            self._chosen = self._chosen & _mask(where, table.data)[table.rows]
        if isinstance(scenario, OnItems) and scenario.by is not None:
            self._by, self._numbers = scenario.by, _group_numbers(scenario, table.data)
            reads.append(scenario.by)
        self.fixed = not set(reads).intersection(table.spans)
        self._known: Ints | None = None
        self._known = self.groups(constraints.given) if self.fixed else None

    def groups(self, values: Floats) -> Ints:
        """The group of every incomplete row, which may depend on its imputed `values`."""
        if self._known is None:
            return self.groups_of(np.arange(len(values)), values)
        return self._known

    def groups_of(self, rows: Ints, values: Floats) -> Ints:
        chosen, groups = self._chosen[rows], np.zeros(len(rows), np.int64)
        if self._condition is not None:
            chosen = chosen & self._table.holds(self._condition, rows, values)
        if self._by is not None:
            codes, labels = pd.factorize(self._table.completed([self._by], rows, values)[self._by])
            groups = np.array([*(self._numbers.get(label, -1) for label in labels), -1])[codes]
        return np.where(chosen, groups, -1)


def position(scenario: Scenario, name: Hashable, table: IncompleteTable) -> int:
    """Where a scenario's column is in a row of numbers."""
    require_columns([name], table.data.columns, repr(scenario))
    if name not in table.spans:
        raise ScenarioError(
            f"{scenario!r} touches no cell, as nothing in {name!r} is imputed. "
            f"The imputed columns are {list(table.spans)}."
        )
    return table.names.index(name)


def require_reached(scenario: Scenario, reached: Flags, table: IncompleteTable) -> None:
    """Refuse a scenario that reached no cell, or none of a column that it names."""
    names = scenario.columns if isinstance(scenario, OnItems) else []
    idle = [name for name in names if not reached[:, table.names.index(name)].any()]
    if idle or not reached.any():
        answered, of = table.answered[table.rows], f" of {idle[0]!r}" if idle else ""
        raise ScenarioError(
            f"{scenario!r} touches no cell{of}. There are {(~answered).sum():,} unit and "
            f"{answered.sum():,} item nonrespondents; check rows= and where=. A cell that an "
            "identity fixes, given an observed total, cannot move. Nor can a derived column whose "
            "inputs are known, or the inputs of a known one."
        )


def _mask(where: object, data: pd.DataFrame) -> Flags:
    mask = where(data.copy()) if callable(where) else where
    if isinstance(mask, pd.Series) and not mask.index.equals(data.index):
        alignable = mask.index.is_unique and data.index.isin(mask.index).all()
        mask = mask.reindex(data.index) if alignable else []
    entries = np.asarray(mask, object)
    flags = pd.Series(entries if entries.ndim == 1 else [])
    if len(flags) != len(data) or not flags.dropna().isin([True, False]).all():
        raise ScenarioError(
            f"where= must give True or False for each of the table's {len(data):,} rows, "
            "under its index. A condition in text, such as \"region == 'N'\", does that."
        )
    return np.asarray(flags.isin([True]))


def _group_numbers(scenario: OnItems, data: pd.DataFrame) -> dict[Hashable, int]:
    require_columns([scenario.by], data.columns, "by=")
    known = data[scenario.by].dropna().unique().tolist()
    if strangers := [group for group in scenario.amount if group not in known]:
        raise ScenarioError(
            f"Column {scenario.by!r} has no group {strangers[0]!r}. It has {known[:12]}."
        )
    return {group: number for number, group in enumerate(scenario.amount)}
