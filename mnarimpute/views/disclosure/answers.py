"""Which answers a term rests on. Of a kind of term that is not listed here, nothing is known."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.expressions.formulas import read_formula
from mnarimpute.inference import Mean, Proportion, Quantile, Ratio, Regression, Total
from mnarimpute.inference.analysis import prepare
from mnarimpute.inference.regression import ModelMatrix
from mnarimpute.inference.terms import Levels, Term
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.baseline import sample_of
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.views.wording import coefficient_name

MARGIN = 0.1  # the p% rule: nobody may learn an answer to within this share of it
LEANING = 1 / 3  # of a coefficient's squared loads, the most that rare levels may carry
_SETTINGS = {"y", "x", "q", "by", "formula", "family"}  # any other may change the rows


class LinearForm(NamedTuple):
    """Σ load · weight · value over some rows' answers to one column."""

    column: Hashable
    rows: Ints
    loads: Floats
    weights: Floats
    values: Floats
    amounts: bool = True  # and not the codes of a category
    rare: Flags | None = None  # of a coefficient: the rows in its model's rare levels

    @property
    def modelled(self) -> bool:
        return self.rare is not None

    @property
    def sizes(self) -> Floats:
        """Each row's part. A weight hides nothing from a reader who knows the design."""
        return np.asarray(np.abs(self.loads * self.values) * self.weights)

    def dominated(self) -> bool:
        """Whether the second largest row, less its own part, is left with about the largest."""
        second, first = np.sort(np.append(self.sizes, 0))[-2:]
        rest = self.sizes.sum() - first - second
        return self.amounts and bool(rest < MARGIN * first)

    def leans_on_few(self) -> bool:
        squares = self.loads**2
        return self.rare is not None and bool(squares[self.rare].sum() > LEANING * squares.sum())


class Basis(NamedTuple):
    """What a term rests on."""

    fewest: int  # answers, in the smallest of the groups that it describes
    forms: list[LinearForm]  # the sums that can be read off it


def leverage_limit(min_rows: int) -> float:
    """A row's leverage in a mean of too few rows."""
    return 1 / (min_rows - 1) - 1e-9


class TrueValues:
    """The cells that are some row's true value: those given, and those that a rule fixes."""

    def __init__(self, shared: SharedDraws, min_rows: int) -> None:
        self.constraints, self.min_rows = shared.fit.constraints, min_rows
        self.imputations = under_mar = shared.impute(MAR())
        self.sample, self.size = sample_of(under_mar), len(under_mar.incomplete.data)
        self.column, self.groups = cache(self._column), cache(self._groups)
        self.coefficients = cache(self._coefficients)

    def behind(self, term: Hashable, estimates: Floats) -> Basis | None:
        """None unless the term's estimand, with every setting that it has, is understood."""
        estimand: Any = getattr(term, "estimand", None)
        if not isinstance(term, Term) or type(estimand) not in _BASES:
            return None
        stated = {name for name, value in vars(estimand).items() if value not in (None, False)}
        read = [*(getattr(estimand, role) for role in stated & {"y", "x"}), *dict(term.domain)]
        if stated - _SETTINGS or not all(name in self.imputations.columns for name in read):
            return None
        return _BASES[type(estimand)](self, term, estimates)

    def rows(self, columns: tuple[Hashable, ...], levels: Levels) -> Ints:
        """Those that have a weight, an answer to all the columns, and these levels."""
        where = dict(levels)
        return self.groups(columns, tuple(where)).get(tuple(where.values()), np.zeros(0, int))

    def sum_of(self, name: Hashable, rows: Ints, amounts: bool = True) -> LinearForm:
        own = self.column(name).iloc[rows]
        values = (own.to_numpy(float) if amounts else own.factorize()[0]).astype(float)
        return LinearForm(
            name, rows, np.ones(len(rows)), self.sample.weights[rows], values, amounts
        )

    def _column(self, name: Hashable) -> pd.Series:
        column = self.imputations.table(0, [name]).iloc[:, 0].reset_index(drop=True)
        table, drawn = self.constraints.table, self.imputations.gaps(name)
        if drawn.any():
            drawn[table.rows] &= self.constraints.free[:, table.names.index(name)]
        return column[~drawn].reindex(column.index)

    def _groups(
        self, columns: tuple[Hashable, ...], by: tuple[Hashable, ...]
    ) -> dict[tuple[Hashable, ...], Ints]:
        given = [self.column(name).notna().to_numpy() for name in (*columns, *by)]
        rows = np.flatnonzero(np.all([self.sample.weights > 0, *given], axis=0))
        if not by:
            return {(): rows}
        keys = [self.column(name).iloc[rows] for name in by]
        grouped = pd.Series(rows, rows).groupby(keys, observed=True, sort=False)
        return {key: own.to_numpy() for key, own in grouped}

    def _coefficients(self, model: Regression) -> dict[tuple[Levels, str], LinearForm]:
        """Each coefficient as least squares gives it, by its domain and name."""
        (estimator,) = prepare(self.imputations, [model], self.sample)
        domains = estimator.domains
        matrix = ModelMatrix(
            read_formula(model.formula, tuple(self.imputations.columns), domains.by), domains
        )
        split, predictors, response, _ = matrix.build(0)
        name, place = matrix.formula.response.columns[0], split.inside.cumsum() - 1
        answered = self.rows(tuple(matrix.formula.response.columns), ())
        amounts, forms = not np.isin(response, (0, 1)).all(), {}
        for domain, members in zip(domains.labels, split.members, strict=True):
            x, weights = predictors[:, place[members]], self.sample.weights[members]
            given, root = np.isin(members, answered), np.sqrt(weights)
            rare = _rare_levels(x[:, given], self.min_rows)
            units = np.abs(x).max(axis=1, keepdims=True, initial=1e-300)
            every = (np.linalg.pinv(x / units * root).T / root)[:, given]
            for term, loads in zip(matrix.names, every, strict=True):
                used = np.abs(loads) > 1e-9 * np.abs(loads).max(initial=0)
                rows = members[given][used]
                parts = loads[used], self.sample.weights[rows], response[place[rows]]
                forms[domain, term.subject] = LinearForm(name, rows, *parts, amounts, rare[used])
        return forms


def _rare_levels(predictors: Floats, min_rows: int) -> Flags:
    """The rows that the yes/no predictors single out. This finds a rare reference level too."""
    indicators = predictors[np.isin(predictors, (0, 1)).all(axis=1)]
    leverage = (np.linalg.pinv(indicators) * indicators.T).sum(axis=1)
    return np.asarray(leverage >= leverage_limit(min_rows))


def _sums(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    rows = answers.rows(term.columns, term.domain)
    return Basis(len(rows), [answers.sum_of(name, rows) for name in term.columns])


def _share(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    rows = answers.rows(term.columns, term.domain)
    having = answers.rows(term.columns, (*term.domain, *term.levels))
    return Basis(len(having), [answers.sum_of(term.columns[0], rows, amounts=False)])


def _quantile(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    """A quantile is some row's value, which must have enough others on each side."""
    form = answers.sum_of(term.columns[0], answers.rows(term.columns, term.domain))
    sides = form.values <= estimates.min(), form.values >= estimates.max()
    varied = len(np.unique(form.values)) > 1
    return Basis(varied * min(int(side.sum()) for side in sides), [])


def _coefficient(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    form = answers.coefficients(term.estimand)[term.domain, coefficient_name(term)]
    return Basis(len(answers.rows(term.columns, (*term.domain, *term.levels))), [form])


_BASES: dict[type, Callable[[TrueValues, Term, Floats], Basis]] = {
    Mean: _sums,
    Total: _sums,
    Ratio: _sums,
    Proportion: _share,
    Quantile: _quantile,
    Regression: _coefficient,
}
