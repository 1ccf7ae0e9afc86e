"""Regression coefficients as an estimand."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError, SettingError, require_choice
from mnarimpute.expressions.formulas import Formula, read_formula
from mnarimpute.inference.columns import ColumnReader
from mnarimpute.inference.design import as_names
from mnarimpute.inference.domains import Domains
from mnarimpute.inference.estimands import Estimand, Estimator, Linearised
from mnarimpute.inference.glm import fit_glm
from mnarimpute.inference.model_matrix import ModelData, ModelMatrix
from mnarimpute.inference.terms import Levels, domain_label

_SYNONYMS = {"linear": "gaussian", "logistic": "binomial"}


@dataclass(frozen=True)
class Regression(Estimand):
    """The coefficients of a linear, logistic or Poisson model.

    With a design the fit is weighted and its covariance is the design-based sandwich; without one
    it is the classical model-based covariance.

    >>> Regression("log(pay) ~ age * C(`job grade`)").columns(["age", "id", "job grade", "pay"])
    ['pay', 'age', 'job grade']
    """

    formula: str
    family: str = "gaussian"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("family", self.family, ["gaussian", "binomial", "poisson", *_SYNONYMS])
        object.__setattr__(self, "family", _SYNONYMS.get(self.family, self.family))
        if not isinstance(self.formula, str):
            raise SettingError(f"formula must be text such as 'y ~ x'; got {self.formula!r}.")
        read_formula(self.formula, None, ())

    def _variables(self, available: Sequence[Hashable]) -> Sequence[Hashable]:
        return self._read(available).columns

    def _read(self, available: Sequence[Hashable]) -> Formula:
        return read_formula(self.formula, tuple(available), as_names(self.by, "by"))

    def estimator(self, columns: ColumnReader, domains: Domains) -> Estimator:
        formula = self._read(columns.names)
        matrix = ModelMatrix(formula, columns, domains)
        levels, label = matrix.response_levels, formula.response.label
        if levels and (levels, self.family) != (2, "binomial"):
            raise DataError(
                f"The response {label} is a category with {levels} levels. Use family='logistic' "
                "with two levels, or with one level against the rest, as in I(y == 'a') ~ x."
            )

        def compute(index: int) -> Linearised:
            data = matrix.build(index)
            self._check_response(data.response, label)
            return self._fit(data, matrix, domains.labels)

        return Estimator(matrix.names, compute)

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

    def _fit(self, data: ModelData, matrix: ModelMatrix, labels: Sequence[Levels]) -> Linearised:
        split, p = data.split, len(matrix.names)
        simple, df = split.sample.simple, split.df.copy()
        values, inverses = np.full((split.count, p), np.nan), np.zeros((split.count, p, p))
        scores = np.zeros((p, 0 if simple else split.inside.size))
        place = split.inside.cumsum() - 1 if split.count > 1 else None
        for domain, members in enumerate(split.members):
            if not members.size:
                continue
            rows = slice(None) if members.size == split.inside.size else members
            own = slice(None) if place is None else place[members]
            x, weights = data.predictors[:, own], split.weights[rows]
            met = ~matrix.indicators  # a level that no row has is left out, and reported as absent
            if not met.all():
                met = met | x.any(axis=1)
                x = x[met]
            names = list(compress(matrix.names, met))
            try:
                fit = fit_glm(self.family, x, data.response[own], weights, data.offset[own], names)
            except DataError as error:
                where = f"[{domain_label(labels[domain])}]" if labels[domain] else ""
                raise DataError(f"In {self.formula!r}{where}: {error}") from None
            values[domain, met] = fit.coefficients
            inverses[domain][np.outer(met, met)] = fit.inverse_information.ravel()
            df[domain] = max(df[domain] + 1 - len(x), 1)
            if not simple:
                scores[:, rows] = data.predictors[:, own] * (weights * fit.residuals)
            elif self.family == "gaussian":
                inverses[domain] *= fit.residuals @ fit.residuals / df[domain]
        if simple:
            return Linearised(values, df, None, covariance=inverses)
        return Linearised(values, df, split.scores(scores), inverses, lone=split.lone)
