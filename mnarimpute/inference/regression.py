"""Regression coefficients as an estimand, with the same columns in every imputation."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress, product
from math import prod
from typing import Any

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_choice, require_type
from mnarimpute.expressions.formulas import Factor, Formula, choose_coding, read_formula
from mnarimpute.inference.design import as_names
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.estimands import Estimand, Estimator, Linearised
from mnarimpute.inference.glm import GlmFit, fit_glm, refit_glm
from mnarimpute.inference.terms import Levels, Term, domain_label, require_few_terms
from mnarimpute.phrases import level_label

_SYNONYMS = {"linear": "gaussian", "logistic": "binomial"}


@dataclass(frozen=True)
class Regression(Estimand):
    """The coefficients of a linear, logistic or Poisson model.

    With a design the fit is weighted and its covariance is the design-based sandwich; without one
    it is the classical model-based covariance. `exponentiate` gives odds ratios or rate ratios.

    >>> Regression("log(pay) ~ age * C(`job grade`)").columns(["age", "id", "job grade", "pay"])
    ['pay', 'age', 'job grade']
    """

    formula: str
    family: str = "gaussian"
    exponentiate: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("family", self.family, ["gaussian", "binomial", "poisson", *_SYNONYMS])
        object.__setattr__(self, "family", _SYNONYMS.get(self.family, self.family))
        require_type(self.formula, str, "formula must be text such as 'y ~ x'")
        read_formula(self.formula, None, ())
        if self.exponentiate and self.family == "gaussian":
            raise SettingError("exponentiate goes with family='logistic' or 'poisson'.")

    @property
    def classical(self) -> bool:
        return True

    def variables(self, available: Sequence[Hashable]) -> Sequence[Hashable]:
        return read_formula(self.formula, tuple(available), as_names(self.by, "by")).columns

    def estimator(self, domains: Domains) -> Estimator:
        matrix = self._matrix(domains)

        def compute(index: int) -> Linearised:
            linear = self._fit(matrix, *matrix.build(index))
            return _exponentiated(linear) if self.exponentiate else linear

        names = [*map(self._ratio, matrix.names)] if self.exponentiate else matrix.names
        return Estimator(domains, names, compute)

    def _ratio(self, term: Term) -> Term:
        kind = "odds" if self.family == "binomial" else "rate"
        statistic = kind if term == "Intercept" else f"{kind}_ratio"
        return Term.of(statistic, term.subject, term.columns, levels=term.levels, scale="log")

    def _matrix(self, domains: Domains) -> "ModelMatrix":
        formula = read_formula(self.formula, tuple(domains.columns.tables.columns), domains.by)
        matrix = ModelMatrix(formula, domains)
        levels = len(matrix.codes.get(formula.response, ()))
        if levels and (levels, self.family) != (2, "binomial"):
            raise DataError(
                f"The response {formula.response.label} is a category with {levels} levels. Use "
                "family='logistic' with two levels, or with one level against the rest, as in "
                "I(y == 'a') ~ x."
            )
        return matrix

    def _check_response(self, y: Floats, label: str) -> None:
        if self.family == "binomial" and not 0 <= y.min() <= y.max() <= 1:
            raise DataError(
                f"A logistic response must lie from 0 to 1, but {label} runs from {y.min():g} to "
                f"{y.max():g}. Name the event, as in I({label} == {y.max():g}) ~ x."
            )
        if self.family != "gaussian" and not y.any():
            raise DataError(f"The response {label} is 0 in every row, so there is nothing to fit.")
        if self.family == "poisson" and y.min() < 0:
            raise DataError(
                f"A Poisson response cannot be negative, but {label} falls to {y.min():g}. "
                "Correct those rows or use family='gaussian'."
            )

    def _fit(
        self,
        matrix: "ModelMatrix",
        split: DomainRows,
        predictors: Floats,
        y: Floats,
        offset: Floats,
    ) -> Linearised:
        self._check_response(y, matrix.formula.response.label)
        p, simple, df = len(predictors), split.sample.simple, split.df.copy()
        values, inverses = np.full((split.count, p), np.nan), np.zeros((split.count, p, p))
        scores = np.zeros((p, 0 if simple else split.inside.size))
        place = split.inside.cumsum() - 1 if split.count > 1 else None
        replicates = split.sample.replicates
        changes = np.full((replicates.factors.size, *values.shape), np.nan) if replicates else None
        for domain, members in enumerate(split.members):
            if not members.size:
                continue
            rows = slice(None) if members.size == split.inside.size else members
            own = slice(None) if place is None else place[members]
            x, weights = predictors[:, own], split.weights[rows]
            met = ~matrix.indicators  # a level that no row has is left out, and reported as absent
            if not met.all():
                x = x[met := met | x.any(axis=1)]
            names = list(compress(matrix.names, met))
            try:
                fit = fit_glm(self.family, x, y[own], weights, offset[own], names)
            except DataError as error:
                where = domain_label(matrix.domains.labels[domain])
                raise DataError(f"In {self.formula!r}{where}: {error}") from None
            values[domain, met] = fit.coefficients
            inverses[domain][np.outer(met, met)] = fit.inverse_information.ravel()
            df[domain] = max(df[domain] + 1 - len(x), 1)
            if replicates is not None and changes is not None:
                each = self._refits(x, y[own], replicates.weights[rows], offset[own], fit)
                changes[:, domain, met] = np.array(list(each)) - fit.coefficients
            if not simple:
                scores[:, rows] = predictors[:, own] * (weights * fit.residuals)
            elif self.family == "gaussian":
                inverses[domain] *= fit.residuals @ fit.residuals / df[domain]
        if simple:
            return Linearised(values, df, split, None, covariance=inverses)
        totals = split.scores(scores)
        return Linearised(values, df, split, totals, inverses, lone=split.lone, changes=changes)

    def _refits(
        self, x: Floats, y: Floats, replicates: Floats, offset: Floats, start: GlmFit
    ) -> Iterator[Floats]:
        for weights in replicates.T:
            fit = refit_glm(self.family, x, y, np.ascontiguousarray(weights), offset, start)
            yield np.full(len(x), np.nan) if fit is None else fit.coefficients


def _exponentiated(linear: Linearised) -> Linearised:
    """exp(β), whose logarithm keeps exactly the variance of β."""
    values = np.exp(linear.values)
    slopes = np.nan_to_num(values)[:, :, None]
    if linear.covariance is not None:
        return linear._replace(values=values, covariance=linear.covariance * slopes * slopes.mT)
    assert linear.jacobian is not None
    changes = None if linear.changes is None else linear.changes * values
    return linear._replace(values=values, jacobian=linear.jacobian * slopes, changes=changes)


class ModelMatrix:
    """Fixes the levels and the column names once, then builds each imputation's arrays."""

    def __init__(self, formula: Formula, domains: Domains) -> None:
        self.formula, self.domains, self._columns = formula, domains, domains.columns
        self._text = text = {name for name in formula.columns if not self._columns.is_numeric(name)}
        for name, level in (pair for f in formula.factors for pair in f.compared_levels()):
            if name in self._text:
                require_choice("The level in a comparison", level, self._columns.levels(name))
        coded = [f for f in formula.factors if f.categorical or (f.bare and f.columns[0] in text)]
        self.codes = {factor: self._codes_met(factor) for factor in coded}
        predictors = {factor for term in formula.terms for factor in term}.difference(coded)
        self._logical = {f for f in predictors if f.is_logical(self._columns.is_boolean)}
        self._blocks = choose_coding(tuple(formula.terms), frozenset([*coded, *self._logical]))
        self._kept: dict[Factor, tuple[Flags, Floats]] = {}

        labels = [[self._labels(*part) for part in block] for block in self._blocks]
        widths = [prod(map(len, block)) for block in labels]
        require_few_terms(sum(widths), "The formula")
        self.names = [self._term(own[::-1]) for block in labels for own in product(*block[::-1])]
        self.indicators = np.repeat([any(f in coded for f, _ in b) for b in self._blocks], widths)

    def build(
        self, index: int, at: Mapping[Hashable, Any] | None = None
    ) -> tuple[DomainRows, Floats, Floats, Floats]:
        """The domains; and in their rows the (p, rows) predictors, the response and the offset.

        `at` gives some columns one value in every row.
        """
        split = self._split(index)
        values = {
            f: self._evaluate(f, index, split.inside, at)
            if at and not at.keys().isdisjoint(f.columns)
            else self._values(f, index, split.inside)
            for f in self.formula.factors
        }
        response = values[self.formula.response][-1]  # of two levels, the second is the event
        blocks = []
        for block in self._blocks:
            parts = [values[factor][int(reduced) :] for factor, reduced in block]
            blocks.append(reduce(_interaction, parts) if parts else np.ones((1, response.size)))
        offset = sum((values[f][0] for f in self.formula.offsets), np.zeros(response.size))
        predictors = np.concatenate(blocks, out=np.empty((len(self.names), response.size)))
        return split, predictors, response, offset

    def _split(self, index: int) -> DomainRows:
        read, names = self._columns, self.formula.columns
        blanks = [
            read.codes(n, index) < 0 if n in self._text else np.isnan(read.numbers(n, index))
            for n in names
        ]
        if not (split := self.domains.split(index, np.logical_or.reduce(blanks))).inside.any():
            raise DataError(f"No row with a weight has a value for all of {names}.")
        return split

    def _codes_met(self, factor: Factor) -> Ints:
        """The codes that a category takes in the rows used, its reference level first."""
        levels = self._columns.levels(name := factor.columns[0])
        met = np.zeros(len(levels), bool)
        for index in self._columns.distinct(self._columns.varying):
            met[self._columns.codes(name, index)[self._split(index).inside]] = True
            if met.all():
                break
        codes, values = np.flatnonzero(met), list(levels[met])
        if len(values) == 1:
            raise DataError(
                f"{factor.label} is {values[0]!r} in every row used. Take it out of the model."
            )
        reference = values[0] if factor.reference is None else factor.reference
        require_choice(f"The reference level of {name}", reference, values)
        first = values.index(reference)
        return np.append(codes[first], np.delete(codes, first))

    def _labels(self, factor: Factor, reduced: bool) -> list[tuple[str, Levels]]:
        """The name of each of a factor's columns, with the level that it stands for."""
        label, name = factor.label, factor.columns[0]
        if factor in self.codes:
            levels = self._columns.levels(name)[self.codes[factor]][int(reduced) :]
            return [(f"{label}[{'T.' * reduced}{level_label(v)}]", ((name, v),)) for v in levels]
        if factor in self._logical:  # with one column it needs no level in its name
            true = factor.indicated_levels()
            return (
                [(label, true)] if reduced else [(f"{label}[False]", ()), (f"{label}[True]", true)]
            )
        if (width := len(self._values(factor, 0, self._split(0).inside))) > 1:
            return [(f"{label}[{j + 1}]", ()) for j in range(width)]
        return [(label, factor.indicated_levels())]

    def _term(self, parts: tuple[tuple[str, Levels], ...]) -> Term:
        name = ":".join(label for label, _ in parts) or "Intercept"
        levels = [pair for _, own in parts for pair in own]
        return Term.of("coefficient", name, self.formula.columns, levels=levels)

    def _values(self, factor: Factor, index: int, inside: Flags) -> Floats:
        """A factor with no imputed cell is computed again only if the rows have changed."""
        imputed = not self._columns.varying.isdisjoint(factor.columns)
        if imputed or self._kept.get(factor, (None,))[0] is not inside:
            self._kept[factor] = inside, self._evaluate(factor, index, inside)
        return self._kept[factor][1]

    def _evaluate(
        self, factor: Factor, index: int, inside: Flags, at: Mapping[Hashable, Any] | None = None
    ) -> Floats:
        """A row for each column of the factor, with every level if it is a category."""
        read, rows = self._columns, slice(None) if inside.all() else inside
        if factor in self.codes:
            codes = read.codes(factor.columns[0], index)[rows]
            if at:
                name = factor.columns[0]
                codes = np.full_like(codes, list(read.levels(name)).index(at[name]))
            return np.asarray(codes == self.codes[factor][:, None])
        row: dict[Hashable, Any] = {
            n: (read.series if n in self._text else read.numbers)(n, index)[rows]
            for n in factor.columns
        }
        for name in row.keys() & (at or {}).keys():
            own = row[name].copy()
            own[:] = (at or {})[name]
            row[name] = own
        values = np.atleast_2d(factor.evaluate(row))
        if factor in self._logical:
            return np.concatenate([1 - values, values])
        if factor.bare:
            return values
        if (bad := ~(np.abs(values) < 1e150).all(axis=0)).any():  # beyond that, a square overflows
            example = ", ".join(f"{n} = {np.asarray(own)[bad][0]}" for n, own in row.items())
            raise DataError(
                f"{factor.label} is infinite or undefined in {bad.sum():,} row(s), as where "
                f"{example}. Use a transform that suits every value, such as log1p for zeros."
            )
        single = factor.offset or factor is self.formula.response
        if values.ndim > 2 or (single and len(values) > 1):
            raise DataError(f"{factor.label} gives several columns where one is needed.")
        return values


def _interaction(first: Floats, second: Floats) -> Floats:
    return (second[:, None] * first).reshape(-1, first.shape[1])
