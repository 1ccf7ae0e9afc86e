"""A table's gaps: which cells they are, how the model sees their rows, and how draws fill them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.balancing import reconcile
from mnarimpute.constraints.edits import Edits
from mnarimpute.constraints.implied import imply
from mnarimpute.expressions import Condition
from mnarimpute.table.conditions import applicable, read_conditions
from mnarimpute.table.encoding import Encoded, decode, encode
from mnarimpute.table.intake import assemble, followed_up
from mnarimpute.table.schema import Schema


class Blanks:
    """The rows of a table that have gaps, as numbers in the user's units.

    The columns are `schema.names`. A row here is a position in `rows`, not in the table.

    Attributes:
        fitted: The table that the model was fitted to, which is `data` unless that is a late wave.
        answered: (table rows,) whether any item has a value.
        rows: The positions in the table of the rows with gaps.
        gaps: The blank cells that apply, or may.
        implied: The range that the bounds and rules leave to each cell.
        free: The gaps that are left to be drawn.
        given: The observed cells and the gaps that the rules settle, with NaN elsewhere.
    """

    def __init__(
        self,
        schema: Schema,
        data: pd.DataFrame,
        fitted: pd.DataFrame | None = None,
        *,
        all_answered: bool = False,
    ) -> None:
        """With `all_answered`, rows with no answer are respondents whose answers were hidden."""
        self.schema, self.data, self.names = schema, data, schema.names
        self.fitted = data if fitted is None else fitted
        self.conditions = read_conditions(schema.applies, data)
        self.variables = [schema.variables[name] for name in self.names]
        self.edits = Edits.of(schema.rules, self.names, [v.support for v in self.variables])
        self._asked = applicable(data, self.conditions)
        self._undecided = [n for n, c in self.conditions.items() if not c.known(data).all()]
        answers = [self._asked[name].notna() for name in schema.items]
        self.answered: Flags = np.any(answers, axis=0) | all_answered
        gaps = self._find_gaps()
        self.rows = np.flatnonzero(gaps.any(axis=0))
        self.gaps: Flags = np.ascontiguousarray(gaps[:, self.rows].T)
        numbers = self.numbers(self.rows)
        self.implied = imply(self.edits, numbers, self.gaps)
        self.free: Flags = self.implied.lower < self.implied.upper
        self.given = np.where(self.gaps & ~self.free, self.implied.lower, numbers)

    def column(self, name: Hashable) -> Floats:
        """A column of the table, with NaN for gaps and for cells that do not apply."""
        return self.schema.variables[name].numbers(self._asked[name])

    def numbers(self, positions: Ints | slice = slice(None)) -> Floats:
        """Rows of the table, as `column` gives their cells."""
        return np.column_stack([self.column(name)[positions] for name in self.names])

    def observed(self, name: Hashable) -> Floats:
        """The values of a column that the model was fitted to."""
        return self.schema.variables[name].numbers(self.fitted[name].dropna())

    def for_fitting(self) -> Encoded:
        """The respondents, with the cells that a rule gives away.

        Only a row's one gap among the ruled columns counts. Several gaps are settled only when
        they are all zero, and to show the model those alone would teach it too many zeros.
        """
        positions = np.flatnonzero(self.answered)
        responses = [self.column(name)[positions] for name in self.schema.responses]
        alone = np.sum(self.gaps[:, self.edits.ruled], axis=1) == 1
        settled = np.flatnonzero(alone & self.answered[self.rows])
        places = np.searchsorted(positions, self.rows[settled])
        for j, response in enumerate(responses):
            response[places] = self.given[settled, j]
        return self._encode(positions, responses)

    def for_imputing(self, *, narrowed: bool = False) -> Encoded:
        """The incomplete rows. If `narrowed`, a gap is the interval that the rules allow."""
        encoded = self._encode(self.rows, list(self.given.T[: len(self.schema.responses)]))
        for j, name in enumerate(self.schema.responses):
            if narrowed and not self.edits.coefficients[self.edits.identity, j].any():
                rows, scale = np.flatnonzero(self.free[:, j]), self.schema.scales[name]
                least = np.maximum(self.implied.lower[rows, j], self._least(rows, j))
                cells = rows, encoded.covariates + j
                encoded.lower[cells] = scale.encode(least)[0]
                encoded.upper[cells] = scale.encode(self.implied.upper[rows, j])[1]
        return encoded

    def complete(
        self, rows: Ints, responses: Floats, spread: Floats, levels: Ints, stretch: Floats
    ) -> tuple[Floats, Flags]:
        """Turn draws on the model's scale into rows of numbers, and say which keep every rule.

        `rows` may repeat. A draw is refused if it lies over `stretch` SDs from the identities.
        """
        values, free, valid = self.given[rows], self.free[rows], np.ones(len(rows), bool)
        decode(self.schema, responses, levels, free, values)
        for j in range(len(self.schema.responses)):
            inside = (values[:, j] >= self._least(rows, j)) & (values[:, j] <= self.edits.upper[j])
            valid &= inside | ~free[:, j]
        valid &= self._skip(rows, values)
        if not self.schema.rules:
            return values, valid
        active = self.implied.active[rows]
        tied = np.flatnonzero(valid & active[:, self.edits.identity].any(axis=1))
        if len(tied):
            sd = self._deviations(values[tied], spread[tied])
            values[tied], distance = reconcile(
                self.edits, values[tied], sd, free[tied], active[tied]
            )
            valid[tied] = distance <= stretch[tied]
        outside = free & ((values < self.edits.lower) | (values > self.edits.upper))
        valid &= ~(self.edits.broken(values) & active).any(axis=1) & ~outside.any(axis=1)
        return values, valid

    def completed(self, columns: list[Hashable], rows: Ints, values: Floats) -> pd.DataFrame:
        """Some columns of completed rows, with the user's labels."""
        arrays = (self._completed(name, rows, values) for name in columns)
        return assemble(arrays, pd.RangeIndex(len(rows)), pd.Index(columns, tupleize_cols=False))

    def holds(self, condition: Condition, rows: Ints, values: Floats) -> Flags:
        """Evaluate a condition on completed rows."""
        return condition.holds(self.completed(condition.columns, rows, values))

    def whole_dtype(self, j: int) -> bool:
        """Whether the column's dtype can hold only whole numbers."""
        return pd.api.types.is_integer_dtype(self.data[self.names[j]].dtype)

    def _find_gaps(self) -> Flags:
        """(columns, table rows). A blank whose filter is a gap too may turn out to apply."""
        nowhere = np.zeros(len(self.data), bool)
        imputable = [*self.schema.responses, *self.schema.imputable_nominals]
        gaps = {name: self.data[name].isna().to_numpy() for name in imputable}
        for name, condition in self.conditions.items():
            if name in gaps:
                pending = np.any([gaps.get(other, nowhere) for other in condition.columns], axis=0)
                may_apply = condition.holds(self.data) | (pending & ~condition.fails(self.data))
                gaps[name] = gaps[name] & may_apply
        return np.array([gaps.get(name, nowhere) for name in self.names])

    def _encode(self, positions: Ints, responses: list[Floats]) -> Encoded:
        schema, late = self.schema, ~self.answered
        numbers = {name: self.column(name)[positions] for name in schema.predictors}
        numbers |= dict(zip(schema.responses, responses, strict=True))
        codes = [v.numbers(self._asked[name])[positions] for name, v in schema.nominals.items()]
        if schema.followup is not None and schema.followup in self.data:
            late = late | followed_up(self.data[schema.followup])
        return encode(schema, numbers, codes, late[positions])

    def _least(self, rows: Ints, j: int) -> Floats | float:
        """A column that was never zero stays above it, unless a rule leaves no room."""
        support = self.variables[j].support
        if not self.edits.ruled[j]:
            return support.least
        return np.where(self.implied.upper[rows, j] >= support.least, support.least, support.lower)

    def _completed(self, name: Hashable, rows: Ints, values: Floats) -> object:
        given = self.data[name].array.take(self.rows[rows])
        if name not in self.names or not self.gaps[:, (j := self.names.index(name))].any():
            return given
        drawn = self.variables[j].values(values[:, j])
        if self.variables[j].labels is None or isinstance(drawn, pd.Categorical):
            return drawn
        return np.where(self.gaps[rows, j], np.asarray(drawn), np.asarray(given, object))

    def _skip(self, rows: Ints, values: Floats) -> Flags:
        """Blank what an imputed filter rules out, and refuse a filter that denies an answer."""
        valid = np.ones(len(rows), bool)
        for name in (name for name in self._undecided if name in self.names):
            j, condition = self.names.index(name), self.conditions[name]
            skipped = ~self.holds(condition, rows, values)
            answered = ~self.gaps[rows, j] & ~np.isnan(values[:, j])
            if self.variables[j].labels is None:  # an amount of 0 goes with a "no"
                answered &= values[:, j] != 0
            drawn = [self.names.index(other) for other in condition.columns if other in self.names]
            valid &= ~(skipped & answered & self.free[rows][:, drawn].any(axis=1))
            values[skipped & self.gaps[rows, j], j] = np.nan
        return valid

    def _deviations(self, values: Floats, spread: Floats) -> Floats:
        """Each ruled cell's conditional SD in the user's units, by the delta method."""
        sd = np.zeros(values.shape)
        for j in np.flatnonzero(self.edits.ruled[: spread.shape[1]]):
            slope = self.schema.scales[self.names[j]].slope(np.nan_to_num(values[:, j]))
            sd[:, j] = np.maximum(spread[:, j] * slope, self.variables[j].support.step)
        return sd
