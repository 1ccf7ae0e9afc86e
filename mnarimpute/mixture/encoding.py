"""Rows in the user's units onto the model's scale, and draws back."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, product
from typing import Self

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.inference.relations import Relation
from mnarimpute.mixture.clusters import Clusters
from mnarimpute.mixture.extrapolation import NO_EXTRAPOLATION, Extrapolation
from mnarimpute.mixture.features import Feature, level_features, numeric_features
from mnarimpute.mixture.groupings import clusters_of, has_few_waves
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.quadratics import Quadratic
from mnarimpute.mixture.regression import Regressors, Terms
from mnarimpute.mixture.scaling import Scales, choose_scales, in_scope
from mnarimpute.mixture.splits import Splits
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.deriving import roots
from mnarimpute.table.column import NUMERIC_KINDS
from mnarimpute.table.incomplete import IncompleteTable

FEW_GAPS = 0.03  # a nominal column with fewer keeps its levels, which are the sharper predictors
MOST_SPLIT_LEVELS = 12


@dataclass(frozen=True)
class Encoding:
    """The model's numeric columns are the quadratic terms, the predictors, the responses,
    and then the latents of the `splits`.
    The marker of a follow-up is a last nominal column.
    """

    codebook: Codebook
    scales: Scales  # of the predictors and responses
    quadratics: Mapping[Hashable, Quadratic]
    splits: Mapping[Hashable, Splits]
    features: tuple[Feature, ...]
    terms: Terms
    averaged: tuple[Feature, ...] | None = None  # over each cluster, if clusters have effects
    few_waves: bool = False

    @classmethod
    def of(
        cls, constraints: Constraints, transforms: Mapping[Hashable, str | None], *, shared: bool
    ) -> Self:
        """Choose each column's scale, unless the user has named its transform.

        Without the `shared` regression there are no splits.
        """
        table, scales = constraints.table, choose_scales(constraints, transforms)
        codebook, splits = table.codebook, {}
        for name, variable in codebook.nominals.items():
            size, gaps = len(variable.support.atoms), len(table.gap_rows(name))
            often = gaps >= FEW_GAPS * len(table.data) or name in codebook.cluster_level
            if shared and 2 <= size <= MOST_SPLIT_LEVELS and often and name not in scales:
                splits[name] = Splits.of(
                    in_scope(table, name), size, _other_columns(table, scales, name)
                )
        latents = len(codebook.responses) + sum(len(own.thresholds) for own in splits.values())
        return cls(codebook, scales, {}, splits, (), Terms.none(latents))

    def all_features(self, table: IncompleteTable, rows: Ints) -> tuple[Feature, ...]:
        """Those that terms may be made of, as these rows show them."""
        found = list[Feature]()
        for name in self.codebook.predictors:
            found += numeric_features(name, self._covariate(table, name, "linear")[rows])
        for name in (name for name in self.levelled if name not in self.scales):
            found += level_features(name, self._covariate(table, name, "level")[rows])
        return tuple(found)

    def with_clusters(self, table: IncompleteTable) -> Self:
        """The same with cluster effects, which depend on the means of the features but time's."""
        plain = (own for own in self.features if own.kind != "smooth")
        averaged = tuple(own for own in plain if own.column != self.codebook.time)
        if not self.codebook.clusters:
            return self
        return replace(self, averaged=averaged, few_waves=has_few_waves(table, len(self.latents)))

    def with_terms(self, terms: Terms) -> Self:
        """The same with these terms, and only the features that they use."""
        used = np.union1d(
            terms.factors,
            [0, *range(len(self.features) + 1, len(self.features) + 1 + len(self.latents))],
        )
        features = tuple(self.features[f - 1] for f in used[1 : len(used) - len(self.latents)])
        return replace(
            self, features=features, terms=terms._replace(factors=used.searchsorted(terms.factors))
        )

    @property
    def latents(self) -> list[Hashable]:
        """The column of the table that each response of the model belongs to."""
        split = (name for name, own in self.splits.items() for _ in own.thresholds)
        return [*self.codebook.responses, *split]

    @property
    def levelled(self) -> list[Hashable]:
        """The nominal columns that keep their levels in the model."""
        return [name for name in self.codebook.nominals if name not in self.splits]

    @property
    def level_counts(self) -> Ints:
        sizes = [len(self.codebook.nominals[name].support.atoms) for name in self.levelled]
        return np.array(sizes + [2] * (self.codebook.followup is not None), np.int64)

    @property
    def first_response(self) -> int:
        return len(self.quadratics) + len(self.codebook.predictors)

    def place(self, name: Hashable) -> int:
        """Where a predictor or response is among the numeric columns."""
        return len(self.quadratics) + self.codebook.numeric.index(name)

    def lacks(self, relation: Relation) -> str | None:
        """Why the model cannot keep a relation, as the kind of a notice."""
        return next(filter(None, map(self._lacks, on_inputs(relation, self.codebook))), None)

    def _lacks(self, relation: Relation) -> str | None:
        codebook, columns = self.codebook, {relation.outcome, *relation.columns}
        inside = {*codebook.numeric, *codebook.nominals, *codebook.ruled, codebook.followup}
        inside |= {name for name in columns if codebook.kinds[name] == "constant"}
        if not columns <= inside.union(codebook.clusters if self.averaged is not None else ()):
            return "column outside the model"
        if relation.form == "domain" or len(relation.columns) == 1:
            return None
        owners = [None, *(feature.column for feature in self.features), *self.latents]
        terms = zip(self.terms.factors.tolist(), self.terms.target.tolist(), strict=True)
        if any({owners[a], owners[b], self.latents[g]} == columns for (a, b), g in terms):
            return None
        return "product outside the model" if len(relation.columns) == 2 else "product of three"

    def distance(self, name: Hashable, values: Floats, others: Floats) -> Floats:
        """How far apart pairs of a numeric column's values are, in SDs on the model's scale."""
        (a, b), (c, d) = map(self.scales[name].encode, (values, others))
        return np.asarray(np.maximum(a - d, c - b))

    def respondents(self, constraints: Constraints, rows: Ints) -> Matrix:
        responses = [constraints.known(name)[rows] for name in self.codebook.responses]
        table = constraints.table
        matrix = self._encode(table, rows, responses, NO_EXTRAPOLATION)
        lines = np.flatnonzero(np.isin(rows, table.rows))
        own = table.rows.searchsorted(rows[lines])
        self._limit(matrix, lines, constraints, own, constraints.limited[own], NO_EXTRAPOLATION)
        return matrix

    def reaches(self, constraints: Constraints) -> dict[int, tuple[float, float]]:
        """How far each response with ranges extends, as its stand-ins showed."""
        responses = enumerate(self.codebook.responses)
        return {j: self.scales[n].reach for j, n in responses if constraints.ranged[:, j].any()}

    def incomplete(
        self, constraints: Constraints, far: Extrapolation, *, narrowed: bool = False
    ) -> Matrix:
        """The rows with gaps. A gap is its known range or, if `narrowed`, what the rules allow."""
        table, implied, names = constraints.table, constraints.implied, self.codebook.responses
        given = constraints.given[:, : len(names)] / far.factors
        matrix = self._encode(table, table.rows, list(given.T), far)
        for j, name in enumerate(names):
            if narrowed and not constraints.edits.balanced[j]:
                rows, scale = np.flatnonzero(constraints.free[:, j]), self.scales[name]
                least = np.maximum(implied.lower[rows, j], constraints.least(rows, j))
                limits = np.array([least, implied.upper[rows, j]]) / far.factors[rows, j]
                matrix.lower[rows, self.place(name)] = scale.encode(limits[0])[0]
                matrix.upper[rows, self.place(name)] = scale.encode(limits[1])[1]
        rows = np.arange(len(table.rows))
        self._limit(matrix, rows, constraints, rows, constraints.ranged, far)
        return matrix

    def _limit(
        self,
        matrix: Matrix,
        lines: Ints,
        constraints: Constraints,
        rows: Ints,
        cells: Flags,
        far: Extrapolation,
    ) -> None:
        """Make some cells of these incomplete rows, which are in those lines, intervals."""
        factors = np.broadcast_to(
            far.factors, (len(constraints.free), len(self.codebook.responses))
        )
        for j, name in enumerate(self.codebook.responses):
            if not len(own := rows[cells[:, j]]):
                continue
            support, implied = constraints.edits.supports[j], constraints.implied
            # The model knows of no bound, so an end that lies on one is open.
            low = np.where(implied.lower[own, j] > support.least, implied.lower[own, j], -np.inf)
            high = np.where(implied.upper[own, j] < support.upper, implied.upper[own, j], np.inf)
            place, factor = (lines[cells[:, j]], self.place(name)), factors[own, j]
            interval = self.scales[name].between(low / factor, high / factor, support.step)
            matrix.lower[place], matrix.upper[place] = interval

    def codes(self, name: Hashable, latents: Floats, levels: Ints) -> Ints:
        """A nominal column's levels in some completions, whose own are numbered by column."""
        if name not in self.splits:
            return levels[..., self.levelled.index(name)]
        start, own = self.latents.index(name), self.splits[name]
        return own.decode(latents[..., start : start + len(own.thresholds)])

    def decode(
        self, latents: Floats, levels: Ints, free: Flags, factors: Floats, values: Floats
    ) -> None:
        """Write draws into the `free` cells of `values`, as values that the columns can hold."""
        nominals = self.codebook.nominals
        for j, name in enumerate(self.codebook.imputable):
            if not len(drawn := np.flatnonzero(free[:, j])):
                continue
            if name not in nominals:
                values[drawn, j] = self._on_grid(
                    name, self.scales[name].decode(latents[drawn, j]) * factors[drawn, j]
                )
                continue
            codes = self.codes(name, latents, levels)[drawn].astype(float)
            values[drawn, j] = nominals[name].values(codes) if name in self.scales else codes

    def clusters(self, table: IncompleteTable) -> Clusters:
        if self.averaged is None:
            return Clusters.none(len(table.data))
        tables = [table] if table.fitted is None else [table.as_fitted, table]
        values = [
            self._evaluate(self.averaged, own, slice(None), NO_EXTRAPOLATION) for own in tables
        ]
        return clusters_of(table, np.hstack(values)[1:], self.few_waves)

    def _covariate(
        self,
        table: IncompleteTable,
        name: Hashable,
        kind: str,
        far: Extrapolation = NO_EXTRAPOLATION,
    ) -> Floats:
        """A whole column as its features read it, with NaN for blanks."""
        if kind == "level":
            return self.codebook.nominals[name].numbers(table.asked[name])
        values = far.held(name, table.column(name))
        if self.codebook.design.get(name) == "weights":  # a zero weight stands at the average
            return np.where(values > 0, self.scales[name].encode(values)[0], 0.0)
        return np.where(np.isnan(values), np.nan, self.scales[name].encode(values)[0])

    def _evaluate(
        self,
        features: Sequence[Feature],
        table: IncompleteTable,
        rows: Ints | slice,
        far: Extrapolation,
    ) -> Floats:
        """The constant 1 and the features, a line for each."""
        covariate = cache(partial(self._covariate, table, far=far))
        kinds = ("level" if own.kind == "level" else "linear" for own in features)
        values = (
            own(covariate(own.column, kind)[rows])
            for own, kind in zip(features, kinds, strict=True)
        )
        return np.array([np.ones(len(table.data))[rows], *values])

    def _regressors(self, table: IncompleteTable, rows: Ints, far: Extrapolation) -> Regressors:
        features = self._evaluate(self.features, table, rows, far)
        return Regressors(self.terms, features, self.clusters(table).take(rows))

    def _encode(
        self, table: IncompleteTable, rows: Ints, responses: list[Floats], far: Extrapolation
    ) -> Matrix:
        codebook, sizes, first = self.codebook, self.level_counts, self.first_response
        lower, upper = np.empty((2, len(rows), first + len(self.latents)))
        for name in codebook.predictors:
            lower[:, self.place(name)] = upper[:, self.place(name)] = self._covariate(
                table, name, "linear", far
            )[rows]
        for j, (name, quadratic) in enumerate(self.quadratics.items()):
            lower[:, j] = upper[:, j] = quadratic(
                np.nan_to_num(self._covariate(table, name, "linear", far)[rows], nan=np.inf)
            )
        for j, (name, y) in enumerate(zip(codebook.responses, responses, strict=True), first):
            lower[:, j], upper[:, j] = self.scales[name].encode(y)
        for name, own in self.splits.items():
            start = first + self.latents.index(name)
            cells = np.s_[:, start : start + len(own.thresholds)]
            lower[cells], upper[cells] = own.encode(table.column(name)[rows])
        for j, name in enumerate(self.latents, first):
            if (
                self.averaged is not None and name in codebook.cluster_level
            ):  # one row speaks for its cluster
                mates = table.representatives[name][rows] != rows
                lower[mates, j], upper[mates, j] = -np.inf, np.inf
        codes = [self._covariate(table, name, "level")[rows] for name in self.levelled]
        if codebook.followup is not None:  # nonrespondents are drawn like those won in it
            codes.append((table.followed_up | ~table.answered)[rows].astype(float))
        levels = np.nan_to_num(codes, nan=-1).astype(np.int64).reshape(len(sizes), len(rows))
        return Matrix(
            lower, upper, first, levels.T.copy(), sizes, self._regressors(table, rows, far)
        )

    def _on_grid(self, name: Hashable, values: Floats) -> Floats:
        variable, scale = self.codebook.variables[name], self.scales[name]
        atoms = variable.support.atoms
        if variable.kind in NUMERIC_KINDS or len(scale.atoms):
            return variable.support.reflect(values)
        # An ordinal covariate that had no gaps when it was fitted takes its nearest level.
        return atoms[np.searchsorted(atoms[1:] / 2 + atoms[:-1] / 2, values)]


def on_inputs(relation: Relation, codebook: Codebook) -> list[Relation]:
    """The relation in the model's columns, for which a computed column stands."""
    if not {relation.outcome, *relation.columns}.intersection(computed := codebook.computed):
        return [relation]
    derived = {name: codebook.derived[name] for name in computed}
    factors = [roots(name, derived) for name in relation.columns]
    sets = [*product(*factors), *(pair for own in factors for pair in combinations(own, 2))]
    form = relation.form if set(relation.columns).isdisjoint(computed) else "curved"
    found = (
        Relation(outcome, tuple(dict.fromkeys(n for n in names if n != outcome)), form)
        for outcome in roots(relation.outcome, derived)
        for names in sets
    )
    return list(dict.fromkeys(own for own in found if own.columns))


def _other_columns(table: IncompleteTable, scales: Scales, name: Hashable) -> Floats:
    """The numeric columns, and the levels of the nominal ones that have few, with blanks at 0."""
    found = [np.zeros(len(table.data))]
    for other, scale in scales.items():
        lower, upper = scale.encode(table.column(other))
        found.append(np.clip(0, lower, upper))
    for other, own in table.codebook.nominals.items():
        if other != name and len(own.support.atoms) <= MOST_SPLIT_LEVELS:
            found += list(own.numbers(table.asked[other]) == np.arange(MOST_SPLIT_LEVELS)[:, None])
    return np.nan_to_num(np.column_stack(found), posinf=0, neginf=0)
