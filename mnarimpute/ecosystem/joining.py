"""The imputations of separately fitted groups, joined into those of the whole table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, ScenarioError
from mnarimpute.imputation.departures import Base, Departures
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.imputation.tails import thin_tails
from mnarimpute.jobs import thread_count
from mnarimpute.scenarios.kinds import MAR, Reweight, Scenario, Tilt
from mnarimpute.scenarios.targets import Target, imputed_columns, position, require_reached
from mnarimpute.streams import resolve_seed, stream
from mnarimpute.table.blanks import Blanks


def naming(label: Hashable, message: object) -> str:
    return f"In group {label!r}: {message}"


@dataclass(frozen=True, eq=False)
class Part:
    """One group's fit, and the positions of its rows in the whole table."""

    label: Hashable
    rows: Ints
    fit: Fit

    def require_covers(self, whole: Fit) -> None:
        """Refuse to leave a gap blank, as a covariate that is constant in the group would be."""
        gaps = whole.blanks.gaps[np.isin(whole.blanks.rows, self.rows)]
        imputed = imputed_columns(self.fit.blanks)
        for j, name in enumerate(whole.blanks.names):
            if gaps[:, j].any() and name not in imputed:
                advice = "Make it an item, or merge the group with a similar one."
                raise DataError(naming(self.label, f"{name!r} cannot be imputed. {advice}"))

    def place(self, cells: Floats, whole: Blanks, into: Floats) -> None:
        """Copy the group's cells among the whole table's, whose labels are numbered anew."""
        own = self.fit.blanks
        for j, name in enumerate(own.names):
            if own.gaps[:, j].any():
                values = own.variables[j].values(cells[:, _span(own, j)].ravel())
                numbers = whole.schema.variables[name].numbers(pd.Series(values))
                into[:, self.cells_of(j, whole)] = numbers.reshape(len(cells), -1)

    def cells_of(self, j: int, whole: Blanks) -> Ints:
        """Where the gaps of the group's column j are among the whole table's cells."""
        own = self.fit.blanks
        k, rows = whole.names.index(own.names[j]), self.rows[own.rows[own.gaps[:, j]]]
        return np.searchsorted(whole.rows[whole.gaps[:, k]], rows) + int(_span(whole, k).start)


def impute_parts(
    whole: Fit, parts: Sequence[Part], scenarios: list[Scenario], m: int, seed: int
) -> Imputations:
    """Each group draws under the weightings; shifts and scalings then act on the whole table."""
    blanks, threads = whole.blanks, thread_count(whole.threads)
    whole.require_affordable(m)
    weightings = [
        (_with_plain_mask(s, blanks), _rows_touched(s, blanks))
        for s in scenarios
        if isinstance(s, Tilt | Reweight)
    ]
    uncertain = [scenario for scenario, _ in weightings if scenario.uncertain]
    if uncertain[1:] or any(getattr(scenario, "by", None) is not None for scenario in uncertain):
        raise ScenarioError("Fits by group take one uncertain Tilt or Reweight, without by=.")
    under_mar, cells = np.full((2, m, blanks.gaps.sum()), np.nan)
    reached, notes = np.zeros(cells.shape[1], bool), []
    mechanism = (resolve_seed(stream(seed, "weightings")), m, "all")
    for part in parts:
        own, fit = part.fit.blanks, part.fit
        chosen = [_for_group(s, part) for s, rows in weightings if rows[part.rows].any()]
        base = fit.at_random(resolve_seed(stream(seed, f"group {part.label}")), m, "all")
        try:
            departures = Departures(chosen, fit.drawer, fit.ranked)
            drawn, touched = departures.apply(base._replace(settings=mechanism), threads)
        except ScenarioError as error:
            raise ScenarioError(naming(part.label, error)) from None
        part.place(base.cells, blanks, under_mar)
        part.place(drawn, blanks, cells)
        if chosen:
            for j in np.flatnonzero(own.gaps.any(axis=0)).tolist():
                reached[part.cells_of(j, blanks)] = touched[_span(own, j)]
            alone = fit.assembled(chosen, seed, drawn, base.cells, touched)
            notes += [naming(part.label, n) for n in (*departures.warnings(), *thin_tails(alone))]
    if notes[1:]:
        notes = [f"{notes[0]} The groups have {len(notes) - 1:,} more such warnings."]
    moves = [s for s in scenarios if not isinstance(s, Tilt | Reweight)]
    keys = stream(seed, "moves").integers(2**62, size=m).tolist()
    start = Base((seed, m, "all"), [whole.posterior.best] * m, keys, cells, np.zeros((m, 0)))
    cells, moved = Departures(moves, whole.drawer, whole.ranked).apply(start, threads)
    result = whole.assembled(scenarios, seed, cells, under_mar, reached | moved)
    result.warnings.extend(notes)
    return result


def _span(blanks: Blanks, j: int) -> slice:
    """Cells are kept column by column."""
    start = int(blanks.gaps[:, :j].sum())
    return slice(start, start + int(blanks.gaps[:, j].sum()))


def _rows_touched(scenario: Tilt | Reweight, blanks: Blanks) -> Flags:
    """The table's rows that a weighting may act on. A group with none of them is left at MAR."""
    free, target = blanks.free, Target(scenario, blanks)
    if isinstance(scenario, Tilt):
        free = free[:, [position(scenario, name, blanks) for name in scenario.columns]]
    rows = np.asarray(free.any(axis=1))
    if target.fixed:
        rows &= target.groups(blanks.given) >= 0
    require_reached(scenario, blanks.free & rows[:, None], blanks)
    touched = np.zeros(len(blanks.data), bool)
    touched[blanks.rows[rows]] = True
    return touched


def _with_plain_mask(scenario: Tilt | Reweight, blanks: Blanks) -> Tilt | Reweight:
    """A function or a Series in `where=` speaks of the whole table, so it is evaluated there."""
    if isinstance(scenario.where, str | None):
        return scenario
    mask = np.zeros(len(blanks.data), bool)
    mask[blanks.rows] = Target(MAR(where=scenario.where), blanks).groups(blanks.given) >= 0
    return replace(scenario, where=pd.Series(mask))


def _for_group(scenario: Tilt | Reweight, part: Part) -> Scenario:
    """The scenario cut down to the group's rows, and to the levels of `by=` that it has."""
    if isinstance(scenario.where, pd.Series):
        scenario = replace(scenario, where=scenario.where.iloc[part.rows].tolist())
    if isinstance(scenario, Tilt) and scenario.by is not None:
        present = part.fit.data[scenario.by].dropna().unique().tolist()
        return replace(scenario, gamma={k: v for k, v in scenario.amount.items() if k in present})
    return scenario
