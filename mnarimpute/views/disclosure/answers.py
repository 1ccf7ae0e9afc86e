"""Which answers a term rests on. Of a kind of term that is not listed here, nothing is known."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.expressions.formulas import read_formula
from mnarimpute.inference import (
    Contrast,
    Correlation,
    Mean,
    Proportion,
    Quantile,
    Ratio,
    Regression,
    Total,
)
from mnarimpute.inference.analysis import prepare
from mnarimpute.inference.regression import ModelMatrix
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Levels, Term
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.baseline import sample_of
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.views.wording import coefficient_name

MARGIN = 0.1  # the p% rule: nobody may learn an answer to within this share of it
LEANING = 1 / 3  # of a coefficient's squared loads, the most that rare levels may carry
_SETTINGS = {
    "y",
    "x",
    "q",
    "by",
    "where",
    "formula",
    "family",
    "exponentiate",
}  # any other may change the rows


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
        self.weights = np.abs(self.sample.weights)  # calibration can make one negative
        self.column, self.groups = cache(self._column), cache(self._groups)
        self.reader = cache(partial(ColumnReader, under_mar))
        self.coefficients = cache(self._coefficients)

    def behind(self, term: Hashable, estimates: Floats) -> Basis | None:
        """None unless the term's estimand, with every setting that it has, is understood."""
        estimand: Any = getattr(term, "estimand", None)
        if not isinstance(term, Term) or type(estimand) not in _BASES:
            return None
        stated = {name for name, value in vars(estimand).items() if value not in (None, False)}
        known = term.parts or stated <= _SETTINGS  # a contrast is judged by its parts
        return _BASES[type(estimand)](self, term, estimates) if known else None

    def rows(self, term: Term, levels: Levels = ()) -> Ints:
        """Those of its domain that have a weight, an answer to all it reads, and these levels."""
        wanted = dict([*term.domain, *levels])
        groups = self.groups(term.columns, tuple(wanted), term.where)
        return groups.get(tuple(wanted.values()), np.zeros(0, int))

    def sums(self, term: Term, amounts: bool = True) -> list[LinearForm]:
        """The sum of an expression counts against each column that it reads."""
        rows, forms = self.rows(term), []
        for name in term.columns:
            own = self.column(name, term.where).iloc[rows]
            values = (own.to_numpy(float) if amounts else own.factorize()[0]).astype(float)
            parts = rows, np.ones(len(rows)), self.weights[rows], values, amounts
            forms += [LinearForm(source, *parts) for source in self.reader(None).sources([name])]
        return forms

    def _column(self, name: Hashable, where: str | None) -> pd.Series:
        read, table = self.reader(where), self.constraints.table
        column, drawn = read.series(name, 0).reset_index(drop=True), np.zeros(self.size, bool)
        for source in set(read.sources([name])).intersection(table.spans):
            drawn[table.rows] |= self.constraints.free[:, table.names.index(source)]
        return column[~drawn].reindex(column.index)

    def _groups(
        self, columns: tuple[Hashable, ...], by: tuple[Hashable, ...], where: str | None
    ) -> dict[tuple[Hashable, ...], Ints]:
        given = [self.column(name, where).notna().to_numpy() for name in (*columns, *by)]
        rows = np.flatnonzero(np.all([self.weights > 0, *given], axis=0))
        if not by:
            return {(): rows}
        keys = [self.column(name, where).iloc[rows] for name in by]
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
        answered = self.groups(tuple(matrix.formula.response.columns), (), None)[()]
        amounts, forms = not np.isin(response, (0, 1)).all(), {}
        for domain, members in zip(domains.labels, split.members, strict=True):
            x, weights = predictors[:, place[members]], self.weights[members]
            given, root = np.isin(members, answered), np.sqrt(weights)
            rare = _rare_levels(x[:, given], self.min_rows)
            units = np.abs(x).max(axis=1, keepdims=True, initial=1e-300)
            every = (np.linalg.pinv(x / units * root).T / root)[:, given]
            for term, loads in zip(matrix.names, every, strict=True):
                used = np.abs(loads) > 1e-9 * np.abs(loads).max(initial=0)
                rows = members[given][used]
                parts = loads[used], self.weights[rows], response[place[rows]]
                forms[domain, term.subject] = LinearForm(name, rows, *parts, amounts, rare[used])
        return forms


def _rare_levels(predictors: Floats, min_rows: int) -> Flags:
    """The rows that the yes/no predictors single out. This finds a rare reference level too."""
    indicators = predictors[np.isin(predictors, (0, 1)).all(axis=1)]
    leverage = (np.linalg.pinv(indicators) * indicators.T).sum(axis=1)
    return np.asarray(leverage >= leverage_limit(min_rows))


def _sums(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    return Basis(len(answers.rows(term)), answers.sums(term))


def _share(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    return Basis(len(answers.rows(term, term.levels)), answers.sums(term, amounts=False))


def _quantile(answers: TrueValues, term: Term, estimates: Floats) -> Basis | None:
    """A quantile is some row's value, which must have enough others on each side."""
    if not len(estimates):
        return None
    values = answers.sums(term)[0].values
    sides = values <= estimates.min(), values >= estimates.max()
    return Basis((len(np.unique(values)) > 1) * min(int(side.sum()) for side in sides), [])


def _coefficient(answers: TrueValues, term: Term, estimates: Floats) -> Basis:
    form = answers.coefficients(term.estimand)[term.by, coefficient_name(term)]
    return Basis(len(answers.rows(term, term.levels)), [form])


def _contrast(answers: TrueValues, term: Term, estimates: Floats) -> Basis | None:
    """It counts as showing all its parts, whose own values are not at hand."""
    bases = [own for part in term.parts if (own := answers.behind(part, np.zeros(0)))]
    if not bases or len(bases) < len(term.parts):
        return None
    return Basis(min(own.fewest for own in bases), [form for own in bases for form in own.forms])


_BASES: dict[type, Callable[[TrueValues, Term, Floats], Basis | None]] = {
    Mean: _sums,
    Total: _sums,
    Ratio: _sums,
    Correlation: _sums,
    Proportion: _share,
    Quantile: _quantile,
    Regression: _coefficient,
    Contrast: _contrast,
}
