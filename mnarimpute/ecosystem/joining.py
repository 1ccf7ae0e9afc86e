"""The imputations of separately fitted groups, joined into those of the whole table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.candidates import Draw
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.errors import DataError, ScenarioError, SettingError
from mnarimpute.imputation.accepting import Base
from mnarimpute.imputation.departures import Departures
from mnarimpute.imputation.fitted import Fit, require_affordable
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.jobs import thread_count
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.scenarios.evidence import Known, Like, Proxy
from mnarimpute.scenarios.kinds import MAR, Reweight, Scenario, Tilt
from mnarimpute.scenarios.proxy import is_yes_no
from mnarimpute.scenarios.targets import Target, position, require_reached
from mnarimpute.streams import resolve_seed, stream
from mnarimpute.table.incomplete import IncompleteTable


def naming(label: Hashable, message: object) -> str:
    return f"In group {label!r}: {message}"


@dataclass(frozen=True, eq=False)
class Part:
    """One group's fit, and the positions of its rows in the whole table."""

    label: Hashable
    rows: Ints
    fit: Fit

    def framed(self, notices: list[Notice]) -> list[Notice]:
        group = Quote(repr(self.label), len(self.rows))
        return [notice("in group", group=group, notice=own) for own in notices]

    def require_covers(self, whole: IncompleteTable) -> None:
        """Refuse to leave a gap blank, as a covariate that is constant in the group would be."""
        for name in (name for name in whole.spans if name not in self.fit.incomplete.spans):
            if np.isin(whole.gap_rows(name), self.rows).any():
                advice = "Make it an item, or merge the group with a similar one."
                raise DataError(naming(self.label, f"{name!r} cannot be imputed. {advice}"))

    def place(self, cells: Floats, whole: IncompleteTable, into: Floats) -> None:
        """Copy the group's cells among the whole table's, whose labels are numbered anew."""
        for name, span in self.fit.incomplete.spans.items():
            values = self.fit.codebook.variables[name].values(cells[:, span].ravel())
            numbers = whole.codebook.variables[name].numbers(pd.Series(values))
            into[:, self.cells_of(name, whole)] = numbers.reshape(len(cells), -1)

    def cells_of(self, name: Hashable, whole: IncompleteTable) -> Ints:
        """Where the group's gaps in a column are among the whole table's cells."""
        rows = self.rows[self.fit.incomplete.gap_rows(name)]
        return np.searchsorted(whole.gap_rows(name), rows) + int(whole.spans[name].start)


class GroupModel:
    """One group's model, which also describes the columns that are constant in that group."""

    def __init__(self, own: Any, whole: Any) -> None:
        self._own, self._whole = own, whole

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    def describe(self, *arguments: Any) -> Any:
        try:
            return self._own.describe(*arguments)
        except KeyError:
            return self._whole.describe(*arguments)


class GroupPredictive:
    """Describes one group's rows, which it numbers among the whole table's incomplete rows."""

    def __init__(self, part: Part, whole: IncompleteTable) -> None:
        self._own = part.fit.predictive
        self._places = np.searchsorted(whole.rows, part.rows[part.fit.incomplete.rows])

    def in_order(self, chosen: Flags, most: int) -> Ints:
        return self._places[self._own.in_order(chosen[self._places], most)]

    def membership(self, mixture: Any, rows: Ints) -> Floats:
        return self._own.membership(mixture, np.searchsorted(self._places, rows))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise SettingError("This needs one model of the whole table. Use fit, without groups.")


def first_of(notices: list[Notice]) -> list[Notice]:
    """One warning for all the groups."""
    more = len(notices) - 1
    return [notice("and others", notice=notices[0], count=more)] if more > 0 else notices


def impute_parts(
    whole: Fit, parts: Sequence[Part], scenarios: list[Scenario], m: int, seed: int
) -> Imputations:
    """Each group draws under the weightings; shifts and scalings then act on the whole table."""
    table, threads = whole.incomplete, thread_count(whole.threads)
    require_affordable(m, table)
    for scenario in scenarios:
        _require_separable(scenario, table)
    weightings = [
        (_with_plain_mask(s, whole.constraints), _rows_touched(s, whole.constraints))
        for s in scenarios
        if isinstance(s, Tilt | Reweight)
    ]
    uncertain = [scenario for scenario, _ in weightings if scenario.uncertain]
    if uncertain[1:] or any(getattr(scenario, "by", None) is not None for scenario in uncertain):
        raise ScenarioError("Fits by group take one uncertain Tilt or Reweight, without by=.")
    under_mar, cells = np.full((2, m, table.gaps.sum()), np.nan)
    reached, notices = np.zeros(cells.shape[1], bool), []
    mechanism = resolve_seed(stream(seed, "weightings"))
    for part in parts:
        chosen = [_for_group(s, part) for s, rows in weightings if rows[part.rows].any()]
        base = part.fit.base(m, resolve_seed(stream(seed, f"group {part.label}")))
        try:
            departures = Departures(chosen, part.fit.predictive, mechanism)
            drawn, touched, own = departures.apply(base, threads)
        except ScenarioError as error:
            raise ScenarioError(naming(part.label, error)) from None
        part.place(part.fit.incomplete.shared_in_clusters(base.cells), table, under_mar)
        part.place(part.fit.incomplete.shared_in_clusters(drawn), table, cells)
        for name, span in part.fit.incomplete.spans.items():
            reached[part.cells_of(name, table)] = touched[span]
        notices += part.framed(own)
    moves = [s for s in scenarios if not isinstance(s, Tilt | Reweight)]
    keys = stream(seed, "moves").integers(2**62, size=m).tolist()
    start = Base([Draw(None, key, np.empty(0)) for key in keys], cells)
    made: Any = cells, under_mar, reached, [], whole.model.encoding.distance
    weighted = Imputations(table, whole.design, scenarios, seed, *made)
    departures = Departures(moves, whole.predictive, seed, weighted, whole.design)
    cells, moved, effects = departures.apply(start, threads)
    said: Any = {"warnings": first_of(notices) + effects, "findings": departures.findings()}
    return replace(weighted, cells=cells, reached=reached | moved, **said)


def _require_separable(scenario: Scenario, table: IncompleteTable) -> None:
    names = scenario.columns if isinstance(scenario, Proxy) else []
    variables = (table.variables[position(scenario, name, table)] for name in names)
    if isinstance(scenario, Known | Like) or any(map(is_yes_no, variables)):
        raise ScenarioError(
            f"{scenario!r} needs one model of the whole table. Fit it without groups."
        )


def _rows_touched(scenario: Tilt | Reweight, constraints: Constraints) -> Flags:
    """The table's rows that a weighting may act on. A group with none of them is left at MAR."""
    table, free, target = constraints.table, constraints.free, Target(scenario, constraints)
    if isinstance(scenario, Tilt):
        free = free[:, [position(scenario, name, table) for name in scenario.columns]]
    rows = np.asarray(free.any(axis=1))
    if target.fixed:
        rows &= target.groups(constraints.given) >= 0
    require_reached(scenario, constraints.free & rows[:, None], table)
    return np.isin(np.arange(len(table.data)), table.rows[rows])


def _with_plain_mask(scenario: Tilt | Reweight, constraints: Constraints) -> Tilt | Reweight:
    """A function or a Series in `where=` speaks of the whole table, so it is evaluated there."""
    if isinstance(scenario.where, str | None):
        return scenario
    mask = np.zeros(len(constraints.table.data), bool)
    mask[constraints.table.rows] = (
        Target(MAR(where=scenario.where), constraints).groups(constraints.given) >= 0
    )
    return replace(scenario, where=pd.Series(mask))


def _for_group(scenario: Tilt | Reweight, part: Part) -> Scenario:
    """The scenario cut down to the group's rows, and to the levels of `by=` that it has."""
    if isinstance(scenario.where, pd.Series):
        scenario = replace(scenario, where=scenario.where.iloc[part.rows].tolist())
    if isinstance(scenario, Tilt) and scenario.by is not None:
        present = part.fit.data[scenario.by].dropna().unique().tolist()
        return replace(scenario, gamma={k: v for k, v in scenario.amount.items() if k in present})
    return scenario
