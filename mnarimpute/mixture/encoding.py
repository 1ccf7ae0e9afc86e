"""Rows in the user's units onto the model's scale, and draws back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.quadratics import Quadratic, find_quadratics
from mnarimpute.mixture.scale import LatentScale
from mnarimpute.mixture.transforms import (
    Transform,
    choose_transforms,
    named_transform,
    transform_options,
)
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.column import NUMERIC_KINDS
from mnarimpute.table.incomplete import IncompleteTable

Scales = Mapping[Hashable, LatentScale]


@dataclass(frozen=True)
class Encoding:
    """The model's numeric columns are the quadratic terms, the predictors, then the responses.

    The marker of a follow-up is a last nominal column.
    """

    codebook: Codebook
    scales: Scales  # of the predictors and responses
    quadratics: Mapping[Hashable, Quadratic]

    @classmethod
    def of(cls, table: IncompleteTable, transforms: Mapping[Hashable, str | None]) -> Self:
        """Choose each column's scale, unless the user has named its transform."""
        scales = _choose_scales(table, transforms)
        return cls(table.codebook, scales, _choose_quadratics(table, scales))

    @property
    def first_response(self) -> int:
        return len(self.quadratics) + len(self.codebook.predictors)

    @property
    def level_counts(self) -> Ints:
        sizes = [len(variable.support.atoms) for variable in self.codebook.nominals.values()]
        return np.array(sizes + [2] * (self.codebook.followup is not None), np.int64)

    def place(self, name: Hashable) -> int:
        """Where a predictor or response is among the numeric columns."""
        return len(self.quadratics) + self.codebook.numeric.index(name)

    def distance(self, name: Hashable, values: Floats, others: Floats) -> Floats:
        """How far apart pairs of a numeric column's values are, in SDs on the model's scale."""
        (a, b), (c, d) = map(self.scales[name].encode, (values, others))
        return np.asarray(np.maximum(a - d, c - b))

    def respondents(self, constraints: Constraints) -> Matrix:
        rows = np.flatnonzero(constraints.table.answered & constraints.table.in_scope)
        responses = [constraints.known(name)[rows] for name in self.codebook.responses]
        return self._encode(constraints.table, rows, responses)

    def incomplete(self, constraints: Constraints, *, narrowed: bool = False) -> Matrix:
        """The rows with gaps. If `narrowed`, a gap is the interval that the rules allow."""
        table, implied, names = constraints.table, constraints.implied, self.codebook.responses
        matrix = self._encode(table, table.rows, list(constraints.given.T[: len(names)]))
        for j, name in enumerate(names):
            if narrowed and not constraints.edits.balanced[j]:
                rows, scale = np.flatnonzero(constraints.free[:, j]), self.scales[name]
                least = np.maximum(implied.lower[rows, j], constraints.least(rows, j))
                matrix.lower[rows, self.place(name)] = scale.encode(least)[0]
                matrix.upper[rows, self.place(name)] = scale.encode(implied.upper[rows, j])[1]
        return matrix

    def decode(self, responses: Floats, levels: Ints, free: Flags, values: Floats) -> None:
        """Write draws into the `free` cells of `values`, as values that the columns can hold."""
        nominals = self.codebook.nominals
        for j, name in enumerate(self.codebook.imputable):
            drawn = np.flatnonzero(free[:, j])
            if not len(drawn):
                continue
            if name not in nominals:
                values[drawn, j] = self._on_grid(name, responses[drawn, j])
                continue
            codes = levels[drawn, list(nominals).index(name)].astype(float)
            values[drawn, j] = nominals[name].values(codes) if name in self.scales else codes

    def _on_grid(self, name: Hashable, draws: Floats) -> Floats:
        variable, scale = self.codebook.variables[name], self.scales[name]
        values, atoms = scale.decode(draws), variable.support.atoms
        if variable.kind in NUMERIC_KINDS or len(scale.atoms):
            return variable.support.reflect(values)
        # An ordinal covariate that had no gaps when it was fitted takes its nearest level.
        return atoms[np.searchsorted(atoms[1:] / 2 + atoms[:-1] / 2, values)]

    def _encode(self, table: IncompleteTable, rows: Ints, responses: list[Floats]) -> Matrix:
        codebook, sizes = self.codebook, self.level_counts
        columns = [table.column(name)[rows] for name in codebook.predictors] + responses
        lower, upper = np.empty((2, len(rows), len(self.quadratics) + len(columns)))
        for j, (name, y) in enumerate(
            zip(codebook.numeric, columns, strict=True), len(self.quadratics)
        ):
            lower[:, j], upper[:, j] = self.scales[name].encode(y)
            if codebook.design.get(name) == "weights":  # a zero weight stands at the average
                lower[y <= 0, j] = upper[y <= 0, j] = 0.0
        for j, (name, quadratic) in enumerate(self.quadratics.items()):
            lower[:, j] = upper[:, j] = quadratic(lower[:, self.place(name)])
        codes = [v.numbers(table.asked[name])[rows] for name, v in codebook.nominals.items()]
        if codebook.followup is not None:  # nonrespondents are drawn like those won in it
            codes.append((table.followed_up | ~table.answered)[rows].astype(float))
        levels = np.nan_to_num(codes, nan=-1).astype(np.int64).reshape(len(sizes), len(rows))
        return Matrix(lower, upper, self.first_response, levels.T.copy(), sizes)


def _in_scope(table: IncompleteTable, name: Hashable) -> Floats:
    return np.where(table.in_scope, table.column(name), np.nan)


def _choose_scales(table: IncompleteTable, named: Mapping[Hashable, str | None]) -> Scales:
    codebook, observed, atoms, options, exact = table.codebook, {}, {}, [], []
    for name in codebook.numeric:
        values, support = _in_scope(table, name), codebook.variables[name].support
        transform = named.get(name) or (
            "" if codebook.variables[name].kind in NUMERIC_KINDS else "none"
        )
        if codebook.design.get(name) == "weights":
            transform = "log"
        observed[name], early = values[~np.isnan(values)], ~table.followed_up[~np.isnan(values)]
        atoms[name] = support.atoms if name in codebook.responses else np.empty(0)
        options.append(_options(transform, observed[name], support.upper, early))
        # No transform of the other values should have to explain zeros and top codes.
        ends = np.intersect1d(atoms[name], [0, support.lower, support.upper])
        exact.append(np.where(np.isin(values, ends), np.nan, values) if len(ends) else values)
    chosen = choose_transforms(np.array(exact).T, options, len(codebook.predictors))
    return {
        name: LatentScale.of(observed[name], transform, atoms[name])
        for name, transform in zip(observed, chosen, strict=True)
    }


def _options(named: str, observed: Floats, ceiling: float, early: Flags) -> list[Transform]:
    if named:
        return [named_transform(named, observed)]
    options = transform_options(observed, ceiling)
    # A few far rows in a follow-up need a component of their own. A root would only blur them.
    few_late = 0.5 < early.mean() < 1
    plain = few_late and len(transform_options(observed[early], np.inf)) == 1
    return options[:1] if plain else options


def _choose_quadratics(table: IncompleteTable, scales: Scales) -> dict[Hashable, Quadratic]:
    offered = [name for name in table.codebook.predictors if name not in table.codebook.design]
    answers = [name for name in table.codebook.items if name in scales]
    # On a log scale, an error in a term's reach would be magnified beyond all sense.
    if not offered or not answers or any(scales[name].transform.power == 0 for name in answers):
        return {}
    covariates = {name: scales[name].encode(_in_scope(table, name))[0] for name in offered}
    middles = np.array([scales[name].middles(_in_scope(table, name)) for name in answers])
    return find_quadratics(covariates, middles)
