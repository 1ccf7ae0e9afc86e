"""Predicted margins: a regression's mean prediction, had every row the same value of a column."""

import ast
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from mnarimpute.arguments import several
from mnarimpute.arrays import Floats
from mnarimpute.errors import SettingError, require_choice, require_finite
from mnarimpute.expressions.operations import SHAPES
from mnarimpute.inference.design import as_names
from mnarimpute.inference.domains import Domains
from mnarimpute.inference.estimands import Estimator, Linearised
from mnarimpute.inference.glm import moments
from mnarimpute.inference.regression import ModelMatrix, Regression
from mnarimpute.inference.terms import Term, level_pair, require_few_terms

Value = str | bool | int | float


@dataclass(frozen=True)
class Margins(Regression):
    """The weighted mean of a regression's predictions, with some columns set in every row.

    `at` names columns, whose levels are each taken in turn, or gives their values, as in
    {"age": [30, 60], "sex": ["f", "m"]}. The other columns keep their own values.
    """

    at: str | Sequence[str] | Mapping[str, Sequence[Value]] = field(kw_only=True, hash=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.at, Mapping):
            object.__setattr__(self, "at", {name: several(own) for name, own in self.at.items()})
        elif not isinstance(self.at, str):
            object.__setattr__(self, "at", as_names(self.at, "at"))
        if not self.at or self.exponentiate:
            raise SettingError("Margins needs at=, the columns to set, and takes no exponentiate.")

    @property
    def classical(self) -> bool:
        return False

    def estimator(self, domains: Domains) -> Estimator:
        matrix = self._matrix(domains.designed())
        names = list(self.at) if isinstance(self.at, Mapping) else as_names(self.at, "at")
        grid = product(*(self._values(name, matrix) for name in names))
        settings: list[dict[Hashable, Any]] = [dict(zip(names, own, strict=True)) for own in grid]
        require_few_terms(len(settings), "at=")
        terms = [self._term(setting, matrix) for setting in settings]
        return Estimator(domains, terms, lambda index: self._margins(matrix, settings, index))

    def _term(self, setting: dict[Hashable, Any], matrix: ModelMatrix) -> Term:
        pairs = ", ".join(level_pair(*pair) for pair in setting.items())
        subject = f"{matrix.formula.response.label}, {pairs}"
        levels = [pair for pair in setting.items() if self._is_category(pair[0], matrix)]
        return Term.of("margin", subject, matrix.formula.columns, levels=levels)

    def _is_category(self, name: Hashable, matrix: ModelMatrix) -> bool:
        read, coded = matrix.domains.columns, (factor.columns[0] for factor in matrix.codes)
        return name in coded or not read.is_numeric(name) or read.is_indicator(name)

    def _values(self, name: Hashable, matrix: ModelMatrix) -> list[Any]:
        factors = matrix.formula.factors[1:]
        predictors = dict.fromkeys(column for factor in factors for column in factor.columns)
        require_choice("A column in at=", name, predictors)
        for factor in (factor for factor in factors if name in factor.columns):
            if any(getattr(node, "id", None) in SHAPES for node in _called(factor.tree)):
                raise SettingError(
                    f"{factor.label} depends on all the rows, so {name!r} cannot be set in it. "
                    f"Write the term out, as in {name} + I({name}^2)."
                )
        given = self.at[name] if isinstance(self.at, Mapping) else None  # type: ignore[index]
        if not self._is_category(name, matrix):
            if not given:
                raise SettingError(f"Give the values of {name!r}, as in at={{{name!r}: [20, 40]}}.")
            return [require_finite(f"A value of {name!r} in at=", own) for own in given]
        levels = matrix.domains.columns.levels(name)
        coded = [codes for factor, codes in matrix.codes.items() if factor.columns[0] == name]
        met = list(levels[np.sort(coded[0])] if coded else levels)
        for level in given or ():
            require_choice(f"A level of {name!r} in at=", level, met)
        return [met[met.index(level)] for level in given] if given else met

    def _margins(
        self, matrix: ModelMatrix, settings: list[dict[Hashable, Any]], index: int
    ) -> Linearised:
        split, *arrays = matrix.build(index)
        model, shape = self._fit(matrix, split, *arrays), (split.count, len(settings))
        assert model.scores is not None
        assert model.jacobian is not None
        values, scores = np.full(shape, np.nan), np.zeros((len(settings), split.inside.size))
        replicates, place = split.sample.replicates, split.inside.cumsum() - 1
        each = np.full((replicates.factors.size if replicates else 0, *shape), np.nan)
        for j, setting in enumerate(settings):
            _, predictors, _, offsets = matrix.build(index, setting)
            for d, rows in enumerate(split.members):
                x, offset, met = (
                    predictors[:, place[rows]],
                    offsets[place[rows]],
                    ~np.isnan(model.values[d]),
                )
                if not rows.size or x[~met].any():  # the domain lacks this level
                    continue
                beta, shares = np.nan_to_num(model.values[d]), split.weights[rows] / split.sizes[d]
                predicted, slopes = self._predict(beta @ x + offset)
                values[d, j] = shares @ predicted
                by_model = x @ (shares * slopes) @ model.jacobian[d] @ model.scores.values[:, rows]
                scores[j, rows] = shares * (predicted - values[d, j]) + by_model
                if replicates is not None and model.changes is not None:
                    betas, weights = (
                        beta + np.where(met, model.changes[:, d], 0),
                        replicates.weights[rows].T,
                    )
                    sizes = np.where(np.isnan(betas).any(axis=1), np.nan, weights.sum(axis=1))
                    predicted = self._predict(np.nan_to_num(betas) @ x + offset)[0]
                    each[:, d, j] = (weights * predicted).sum(axis=1) / sizes
        linear = Linearised(values, model.df, split, split.scores(scores), lone=split.lone)
        return linear.replicated(lambda: each)

    def _predict(self, eta: Floats) -> tuple[Floats, Floats]:
        """μ, and its slope on η."""
        residuals, slopes = moments(self.family, np.zeros(eta.shape), eta)
        return -residuals, slopes


def _called(tree: ast.expr) -> list[ast.expr]:
    return [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
