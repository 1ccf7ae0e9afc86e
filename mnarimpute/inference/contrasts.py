"""Smooth functions of other estimands' terms: differences, ratios and change."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arguments import several
from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_choice
from mnarimpute.expressions import quoted
from mnarimpute.expressions.smooth import SmoothFunction
from mnarimpute.inference.analysis import joint_covariance, prefix_of, prepare
from mnarimpute.inference.design import as_names
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.estimands import Estimand, Estimator, Linearised
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.terms import Term, by_label


class Comparison(NamedTuple):
    """One term of a contrast."""

    function: SmoothFunction
    places: (
        Ints  # of the terms that it reads, among all the inner terms; −1 if the domain lacks one
    )


@dataclass(frozen=True)
class Contrast(Estimand):
    """A smooth function of the terms of an estimand, or of a list of them.

    `expression` is a text such as "mean(y)[g=a] - mean(y)[g=b]", a list of texts, or a dict of
    them by name. With `by`, it is worked out within each domain. `scale="log"` pools a ratio on
    that scale, so that its interval stays above 0 and its p-value is for a ratio of 1.
    """

    estimand: Estimand | Sequence[Estimand]
    expression: str | Sequence[str] | Mapping[str, str] = field(hash=False)
    scale: str = field(default="identity", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("scale", self.scale, ["identity", "log"])
        inner = several(self.estimand)
        if not inner or not all(isinstance(own, Estimand) for own in inner):
            raise SettingError(
                f"Contrast takes an estimand such as Mean('y', by='g'), or a list of them; got "
                f"{self.estimand!r:.80}."
            )
        object.__setattr__(self, "estimand", inner[0] if len(inner) == 1 else tuple(inner))
        if not isinstance(self.expression, str | Mapping):
            object.__setattr__(self, "expression", tuple(several(self.expression)))
        if not self._texts or not all(isinstance(text, str) for text in self._texts.values()):
            raise SettingError("Contrast needs an expression, such as 'mean(a) - mean(b)'.")

    @property
    def classical(self) -> bool:
        return isinstance(self.estimand, Estimand) and self.estimand.classical

    def variables(self, available: Sequence[Hashable]) -> Sequence[Hashable]:
        return [name for own in several(self.estimand) for name in own.columns(available)]

    def usable(self, read: ColumnReader, index: int) -> Flags:
        inner = self.inner(read.tables.columns)
        each = [own.usable(ColumnReader(read.tables, own.where), index) for own in inner]
        return np.asarray(np.any(each, axis=0))

    def inner(self, available: Sequence[Hashable]) -> list[Estimand]:
        """The estimands that it is made of, within its own domains and subpopulation."""

        def both(where: str | None) -> str | None:
            if where is None or self.where is None:
                return where or self.where
            sides = (quoted(own) if own in available else own for own in (self.where, where))
            return " and ".join(f"({side})" for side in sides)

        by = as_names(self.by, "by")
        return [
            replace(own, by=(*by, *as_names(own.by, "by")), where=both(own.where))
            for own in several(self.estimand)
        ]

    def estimator(self, domains: Domains) -> Estimator:
        tables, stated = domains.columns.tables, several(self.estimand)
        # A model's own covariance says nothing of how it varies with another estimand.
        domains = domains if self.classical else domains.designed()
        estimators = prepare(tables, self.inner(tables.columns), domains.samples)
        terms: list[Term] = []
        as_stated: dict[Hashable, dict[Term, int]] = {label: {} for label in domains.labels}
        for own, estimator in zip(stated, estimators, strict=True):
            for term in estimator.terms(prefix_of(own, stated)):
                outer, rest = term.by[: len(domains.by)], term.by[len(domains.by) :]
                as_stated[outer][term.within(rest, where=own.where)] = len(terms)
                terms.append(term)
        known = list(dict.fromkeys(term for own in as_stated.values() for term in own))
        labels = by_label(known)
        functions = [SmoothFunction(text, list(labels)) for text in self._texts.values()]
        comparisons = [
            Comparison(f, np.array([own.get(known[labels[str(n)]], -1) for n in f.columns]))
            for own in as_stated.values()
            for f in functions
        ]

        def compute(index: int) -> Linearised:
            split = domains.split(index, np.zeros(domains.sample.weights.size, bool))
            linear = _compare([own.compute(index) for own in estimators], comparisons, split)
            if self.scale == "log" and (linear.values <= 0).any():
                raise DataError(f"{self.expression!r} is not above 0, so it has no scale='log'.")
            return linear

        names = [Term.of("contrast", n, [t], scale=self.scale) for n, t in self._texts.items()]
        parts = [tuple(terms[j] for j in own.places if j >= 0) for own in comparisons]
        return Estimator(domains, names, compute, parts)

    @property
    def _texts(self) -> Mapping[str, Any]:
        if isinstance(self.expression, Mapping):
            return self.expression
        return {str(text): text for text in several(self.expression)}


def _compare(
    parts: list[Linearised], comparisons: list[Comparison], split: DomainRows
) -> Linearised:
    """The delta method; or, with replicates, the function of each replicate's terms."""
    from scipy import sparse

    shape = split.count, len(comparisons) // split.count
    inner = np.concatenate([*(part.values.ravel() for part in parts), [np.nan]])
    values, slopes = np.full(len(comparisons), np.nan), np.zeros((len(comparisons), inner.size))
    for k, (function, places) in enumerate(comparisons):
        at = dict(zip(function.columns, inner[places], strict=True))
        value, gradient = function.evaluate(at), function.gradient(at)
        if np.isfinite([value, *gradient]).all():
            values[k] = value
            np.add.at(slopes[k], places, gradient)

    def any_of(kind: str) -> Flags:
        flags = np.concatenate([*(part.doubts()[kind] for part in parts), [False]])
        return np.reshape([flags[own.places].any() for own in comparisons], shape)

    degrees = np.concatenate([*(part.each_df() for part in parts), [np.inf]])
    df = np.reshape([degrees[own.places].min() for own in comparisons], shape)
    lone, largest, slopes = any_of("one sampling unit"), any_of("largest value"), slopes[:, :-1]
    linear = Linearised(values.reshape(shape), df, split, None, lone=lone, largest=largest)
    if parts[0].scores is None:
        whole = slopes @ np.nan_to_num(joint_covariance(parts, split.sample)) @ slopes.T
        blocks = whole.reshape(*shape, *shape)
        return linear._replace(covariance=np.einsum("dpdq->dpq", blocks))
    # A row is in one domain alone, so the domains' scores can share an array.
    influence = sparse.vstack([part.influence() for part in parts], "csr")
    scores = slopes.reshape(*shape, -1).sum(axis=0) @ influence

    def in_replicates() -> Floats:
        changes = [p.changes.reshape(len(p.changes), -1) for p in parts if p.changes is not None]
        each = (inner + np.hstack([*changes, np.zeros((len(changes[0]), 1))])).T
        given = (dict(zip(f.columns, each[places], strict=True)) for f, places in comparisons)
        return np.column_stack(
            [c.function.evaluate(at) for c, at in zip(comparisons, given, strict=True)]
        )

    return linear._replace(scores=split.scores(scores)).replicated(in_replicates)
