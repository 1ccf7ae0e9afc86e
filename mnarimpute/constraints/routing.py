"""Questions whose filter has gaps, so that a draw decides whether they apply."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.filtering import fit_filters, has_answer
from mnarimpute.table.incomplete import IncompleteTable

LEAST_BLANK_RATE = 0.05  # so that a row whose filter is all but settled still finds a candidate


@dataclass(frozen=True, eq=False)
class Routing:
    table: IncompleteTable

    def blank_chance(self, rows: Ints, values: Floats) -> Floats:
        """For each candidate, the chance of the row's blanks in questions that it makes applicable.

        A respondent who left a question blank was probably not asked it, so a candidate whose
        imputed filter says otherwise is accepted with this chance.
        """
        chance = np.ones(len(rows))
        for j, rates in self._blank_rates.items():
            chance = np.minimum(chance, np.where(np.isnan(values[:, j]), 1, rates[rows]))
        return chance

    def changes_skips(self, before: Floats, after: Floats) -> Flags:
        """The rows in which a change of values would change which questions apply."""
        table, rows, changed = self.table, np.arange(len(before)), np.zeros(len(before), bool)
        for condition in table.conditions.values():
            changed |= table.holds(condition, rows, before) != table.holds(condition, rows, after)
        return changed

    @cached_property
    def _undecided(self) -> list[Hashable]:
        """The questions whose filter has gaps."""
        table, conditions = self.table, self.table.conditions.items()
        return [n for n, c in conditions if n in table.names and not c.known(table.data).all()]

    @cached_property
    def _blank_rates(self) -> dict[int, Floats]:
        """P(blank | asked) of each question, in the rows that lack both it and its filter.

        Where the filter is blank, P(answer) = P(asked) P(answer | asked), with P(asked) as in the
        other rows. Rows that answer other items are judged apart from those that answer none.
        """
        table, rates = self.table, {}
        for name in self._undecided:
            condition, own = table.conditions[name], np.ones(len(table.data))
            same = [n for n, other in table.conditions.items() if other.text == condition.text]
            others = [item for item in table.codebook.items if item not in same]
            answers, responded = (
                table.data[n].notna().any(axis=1).to_numpy() for n in (same, others)
            )
            known, blank = condition.known(table.data), np.zeros(len(own), bool)
            blank[table.gap_rows(name)] = True
            asked = condition.holds(table.data).sum() / max(known.sum(), 1)
            for group in (responded, ~responded):
                pending = group & ~known & (answers | blank)
                own[pending & ~answers] = 1 - answers[pending].sum() / (asked * pending.sum() + 0.5)
            rates[table.names.index(name)] = np.maximum(own[table.rows], LEAST_BLANK_RATE)
        return rates

    def skip(self, rows: Ints, values: Floats, free: Flags, overruled: Flags) -> Flags:
        """Blank what an imputed filter rules out, and refuse a filter that denies an answer.

        In the `overruled` rows the filter is moved instead, as far as the answers agree on it.
        """
        table, names, valid = self.table, self.table.names, np.ones(len(rows), bool)
        if self._undecided and overruled.any():
            own = rows[overruled]
            values[overruled] = fit_filters(
                table, self._undecided, own, values[overruled], free[overruled]
            )
        for name in self._undecided:
            j, condition = names.index(name), table.conditions[name]
            skipped = ~table.holds(condition, rows, values)
            drawn = [names.index(other) for other in condition.columns if other in names]
            denied = skipped & has_answer(table, name, rows, values)
            valid &= ~(denied & free[:, drawn].any(axis=1)) | overruled
            values[skipped & table.gaps[rows, j], j] = np.nan
        return valid
