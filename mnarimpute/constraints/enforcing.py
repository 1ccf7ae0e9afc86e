"""What one table's rules, bounds and skips leave open, and which candidates keep them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.balancing import reconcile
from mnarimpute.constraints.edits import Edits
from mnarimpute.constraints.filtering import fit_filters, has_answer
from mnarimpute.constraints.identities import within_rounding
from mnarimpute.constraints.implied import Implied, imply
from mnarimpute.constraints.rules import Rule
from mnarimpute.table.incomplete import IncompleteTable

# How many SDs a draw may lie from the identities, by the rounds gone without a valid candidate.
TOLERANCE = np.array([3, 3, 3, 4, 4, 8, 30, np.inf, np.inf])
OVERRULE_FROM = 7  # the round from which an answer overrules the model's draw of its filter
LEAST_BLANK_RATE = 0.05  # so that a row whose filter is all but settled still finds a candidate


@dataclass(frozen=True, eq=False)
class Constraints:
    """The arrays have a line for each incomplete row, and a column for each of `table.names`."""

    table: IncompleteTable
    rules: tuple[Rule, ...]

    @cached_property
    def edits(self) -> Edits:
        return Edits.of(self.rules, self.table.names, [v.support for v in self.table.variables])

    @cached_property
    def implied(self) -> Implied:
        table, numbers = self.table, self.table.numbers(self.table.rows)
        for name, speakers in table.representatives.items():  # a cluster mate's value is the row's
            j = table.names.index(name)
            np.copyto(
                numbers[:, j], table.column(name)[speakers[table.rows]], where=table.gaps[:, j]
            )
        return imply(self.edits, numbers, table.gaps & np.isnan(numbers))

    @cached_property
    def free(self) -> Flags:
        """The gaps that are left to be drawn."""
        return self.implied.lower < self.implied.upper

    @cached_property
    def given(self) -> Floats:
        """The observed cells and the gaps that the rules settle, with NaN elsewhere."""
        numbers = self.table.numbers(self.table.rows)
        return np.where(self.table.gaps & ~self.free, self.implied.lower, numbers)

    def known(self, name: Hashable) -> Floats:
        """A column of the whole table, with the cells that a rule gives away.

        Only a row's one gap among the ruled columns counts. Several gaps are settled only when
        they are all zero, and to show the model those alone would teach it too many zeros.
        """
        column, j = self.table.column(name).copy(), self.table.names.index(name)
        alone = np.sum(self.table.gaps[:, self.edits.ruled], axis=1) == 1
        column[self.table.rows[alone]] = self.given[alone, j]
        return column

    def least(self, rows: Ints, j: int) -> Floats | float:
        """A column that was never zero stays above it, unless a rule leaves no room."""
        support = self.edits.supports[j]
        if not self.edits.ruled[j]:
            return support.least
        return np.where(self.implied.upper[rows, j] >= support.least, support.least, support.lower)

    def enforce(
        self, rows: Ints, values: Floats, rounds: np.ndarray, sd: Callable[[Ints], Floats]
    ) -> Flags:
        """Bring candidates onto the identities and skips, in place, and say which are then valid.

        `rows` may repeat. `sd` gives the uncertainty of each cell in some lines of `values`.
        """
        edits, free, valid = self.edits, self.free[rows], np.ones(len(rows), bool)
        for j in range(len(self.table.codebook.responses)):
            inside = (values[:, j] >= self.least(rows, j)) & (values[:, j] <= edits.upper[j])
            valid &= inside | ~free[:, j]
        valid &= self._skip(rows, values, rounds >= OVERRULE_FROM)
        if not self.rules:
            return valid
        active = self.implied.active[rows]
        if len(tied := np.flatnonzero(valid & active[:, edits.identity].any(axis=1))):
            values[tied], moved = reconcile(edits, values[tied], sd(tied), free[tied], active[tied])
            valid[tied] = moved <= TOLERANCE[rounds[tied]]
        return valid & ~edits.refuse(values, free, active)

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

    def violations(self) -> dict[str, Flags]:
        """For each rule and bound that some observed rows break, which rows they are."""
        breaks = self._broken_rules() if self.rules else {}
        for variable in (variable for variable in self.table.variables if variable.labels is None):
            values, support = self.table.column(variable.name), variable.support
            outside = (values < support.lower) | (values > support.upper)
            breaks[support.describe(variable.name)] = outside
        counted = {text: rows & self.table.in_scope for text, rows in breaks.items()}
        return {text: rows for text, rows in counted.items() if rows.any()}

    def _broken_rules(self) -> dict[str, Flags]:
        table, numbers = self.table, self.table.numbers()
        columns = dict(zip(table.names, np.nan_to_num(numbers).T, strict=True))
        steps = {variable.name: variable.support.step for variable in table.variables}
        broken = self.edits.broken(numbers)
        broken[table.rows] &= ~self.edits.touching(table.gaps)
        breaks: dict[str, Flags] = {}
        for r, rule in enumerate(self.rules):
            if rule.relation == "=":
                broken[:, r] &= ~within_rounding(rule, columns, steps)
            broken[table.rows, r] |= self.implied.impossible[:, r]
            breaks[rule.text] = breaks.get(rule.text, False) | broken[:, r]
        return breaks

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

    def _skip(self, rows: Ints, values: Floats, overruled: Flags) -> Flags:
        """Blank what an imputed filter rules out, and refuse a filter that denies an answer.

        In the `overruled` rows the filter is moved instead, as far as the answers agree on it.
        """
        table, names, valid = self.table, self.table.names, np.ones(len(rows), bool)
        if self._undecided and overruled.any():
            own = rows[overruled]
            values[overruled] = fit_filters(
                table, self._undecided, own, values[overruled], self.free[own]
            )
        for name in self._undecided:
            j, condition = names.index(name), table.conditions[name]
            skipped = ~table.holds(condition, rows, values)
            drawn = [names.index(other) for other in condition.columns if other in names]
            denied = skipped & has_answer(table, name, rows, values)
            valid &= ~(denied & self.free[rows][:, drawn].any(axis=1)) | overruled
            values[skipped & table.gaps[rows, j], j] = np.nan
        return valid
