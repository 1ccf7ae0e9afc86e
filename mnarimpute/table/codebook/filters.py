"""The levels or the range of one column in which an item is almost never answered."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Ints
from mnarimpute.expressions import quoted
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.table.codebook.kinds import FEW_LEVELS, is_code_list

MOST_LEVELS = 100  # of a filter that is searched level by level
STRAYS = 0.03  # the share of unasked rows that may have an answer all the same
CHANCE = 1e-6  # of so few answers, had the question been asked as it was next door
FEWEST_ROWS, FEWEST_IN_RANGE = 5, 20
EDGE, SHARP = 10, 0.4  # so many answers inside a limit must come at this share of the usual rate
_NEGATIVES = {"no", "n", "none", "never", "false", "0"}


class Silence(NamedTuple):
    """Where an item has no answers, and the condition that holds everywhere else."""

    filter: "Filter"
    levels: Flags  # by level of the filter
    condition: str

    @property
    def rows(self) -> Flags:
        return np.asarray(np.append(self.levels, False)[self.filter.codes])


class Filter(NamedTuple):
    """A column as numbered levels, in the order of its values if they are numbers."""

    name: Hashable
    codes: Ints  # -1 where blank
    levels: Any  # an array of the distinct values
    numeric: bool

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        numeric = holds_numbers(column)
        codes, levels = pd.factorize(as_numbers(column) if numeric else column, sort=numeric)
        return cls(column.name, codes, np.asarray(levels), numeric)

    @property
    def is_measure(self) -> bool:
        return self.numeric and len(self.levels) > FEW_LEVELS

    def may_silence(self, answered: Flags) -> Flags:
        """A quick test of all items at once, for a level or an end with hardly any answers."""
        order = np.argsort(self.codes)[np.count_nonzero(self.codes < 0) :]
        starts = np.flatnonzero(np.diff(self.codes[order], prepend=-1))
        if len(self.levels) > MOST_LEVELS:  # its first rows and its last
            order, starts = (
                order[np.r_[:FEWEST_IN_RANGE, -FEWEST_IN_RANGE:0]],
                np.array([0, FEWEST_IN_RANGE]),
            )
            return np.asarray(
                (np.add.reduceat(answered[order], starts, dtype=int) <= 2).any(axis=0)
            )
        answers = np.add.reduceat(answered[order], starts, dtype=int)
        return np.asarray(
            (answers <= 2 * STRAYS * np.diff(starts, append=len(order))[:, None]).any(axis=0)
        )

    def silence(self, answered: Flags, among: Flags, *, linked: bool = False) -> Silence | None:
        """Judged `among` some rows. If the names are `linked`, a few rows at "no" or 0 suffice."""
        known, size = among & (self.codes >= 0), len(self.levels)
        rows, answers = (
            np.bincount(self.codes[own], minlength=size) for own in (known, known & answered)
        )
        if not answers.any():
            return None
        found = [self._end(rows, answers, side) for side in (1, -1) if self.is_measure]
        if not any(found) and self._has_levels(rows):
            found = [self._some_levels(rows, answers)]
        if not any(found) and (linked or self.is_measure):
            negative = (
                self.levels == 0
                if self.numeric
                else np.array([str(v).strip().lower() in _NEGATIVES for v in self.levels])
            )
            n, a = rows[negative].sum(), answers[negative].sum()
            if (linked and n >= 3 and not a) or _too_few(a, n, answers.sum() - a, rows.sum() - n):
                found = [self._without(negative, rows)]
        large = (own for own in found if own and rows[own.levels].sum() >= 0.01 * rows.sum())
        return max(large, key=lambda own: rows[own.levels].sum(), default=None)

    def _has_levels(self, rows: Ints) -> bool:
        """Whether its values are labels or codes, so that any set of them may be skipped."""
        if self.is_measure:
            return is_code_list(self.levels[rows > 0], rows[rows > 0])
        return not self.numeric or np.array_equal(self.levels, self.levels.round(2))

    def _some_levels(self, rows: Ints, answers: Ints) -> Silence | None:
        silent = (answers <= STRAYS * rows) & (rows > 0)
        if silent.all() or rows[silent].sum() < FEWEST_ROWS * max(silent.sum() / 2, 1):
            return None
        # The level with the least response sets the standard, so that a steep trend is no skip.
        asked = np.flatnonzero(~silent & (rows >= min(10, rows[~silent].max())))
        k = asked[(answers[asked] / rows[asked]).argmin()]
        chance = CHANCE / 2.0 ** min(silent.sum(), len(rows) - silent.sum(), 10)
        enough = _too_few(answers[silent].sum(), rows[silent].sum(), answers[k], rows[k], chance)
        if len(rows) > FEW_LEVELS:  # among many levels, some have no answers by chance
            n, gaps = rows[silent].sum(), rows.sum() - answers.sum()
            enough &= n > gaps / 5 and _too_few(
                answers[silent].sum(), n, answers.sum(), rows.sum(), chance
            )
        return self._without(silent, rows) if enough else None

    def _end(self, rows: Ints, answers: Ints, side: int) -> Silence | None:
        """The likeliest step up from no answers, going in from one end, if it is a sharp one."""
        n, a = rows[::side].cumsum(), answers[::side].cumsum()
        rate = (a[-1] - a + 0.5) / (n[-1] - n + 1)
        likelihood = (
            a * np.log(0.002)
            + (a[-1] - a) * np.log(rate)
            + (n[-1] - n - a[-1] + a) * np.log1p(-rate)
        )
        cut = int(likelihood.argmax())
        edge = min(int(np.searchsorted(a, a[cut] + EDGE)), len(a) - 1)
        near_answers, near_rows = a[edge] - a[cut], n[edge] - n[cut]
        sharp = near_answers >= SHARP * rate[cut] * near_rows
        if (
            n[cut] < max(FEWEST_IN_RANGE, 0.03 * n[-1])
            or not sharp
            or not _too_few(a[cut], n[cut], near_answers, near_rows)
        ):
            return None
        silent = (np.arange(len(rows)) <= cut)[::side]
        if np.count_nonzero(rows[silent]) == 1:
            return self._without(silent & (rows > 0), rows)
        outside, inside = self.levels[silent][::side][-1], self.levels[~silent][::side][0]
        limit = side * _roundest(side * outside, side * inside)
        return Silence(
            self, silent, f"{quoted(self.name)} {'>=' if side > 0 else '<='} {_literal(limit)}"
        )

    def _without(self, silent: Flags, rows: Ints) -> Silence:
        """Named by the asked levels if they are fewer, and no level is of unknown standing."""
        asked = (~silent).sum() < silent.sum() and rows.all()
        named = [_literal(level) for level in self.levels[silent != asked]]
        relation = [["!=", "not in"], ["==", "in"]][bool(asked)][len(named) > 1]
        values = f"[{', '.join(named)}]" if len(named) > 1 else named[0]
        return Silence(self, silent, f"{quoted(self.name)} {relation} {values}")


def _too_few(answers: int, rows: int, usual: int, usual_rows: int, chance: float = CHANCE) -> bool:
    """Whether these rows have far fewer answers than `usual` ones do, beyond chance."""
    from scipy.special import bdtr

    rate = usual / (usual_rows + 1)
    few = rows >= FEWEST_ROWS and answers <= min(STRAYS, rate / 10) * rows
    return bool(few and bdtr(answers, rows, rate) < chance)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest decimals that is above `low`, and at most `high`."""
    rounded = (math.floor(round(high * 10**d, 6)) / 10**d for d in range(12))
    return next((value for value in rounded if low < value <= high), high)


def _literal(level: Any) -> str:
    value = level.item() if isinstance(level, np.generic) else level
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
