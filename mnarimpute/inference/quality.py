"""What each term rests on: its rows, its answers, its imputed share and its design effect."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.inference.analysis import prefix_of, prepare
from mnarimpute.inference.contrasts import Contrast
from mnarimpute.inference.domains import DomainRows
from mnarimpute.inference.estimands import Estimand, Estimator, Linearised, Mean, Ratio, Total
from mnarimpute.inference.tables import ColumnReader, Frames, Tables
from mnarimpute.inference.terms import Levels, Term
from mnarimpute.inference.variance import ResolvedDesign


class Footing(NamedTuple):
    """For each term, on average over the imputations. A contrast has the worst of its parts."""

    rows: Floats
    imputed_share: Floats  # of Σ w|y| for a total, mean or ratio; else of the weight
    top_share: Floats  # of Σ w|y|, held by the two largest rows; 0 for other statistics


def footing(
    tables: Tables,
    estimands: Sequence[Estimand],
    samples: Callable[[int], ResolvedDesign],
    *,
    top: bool = True,
) -> Footing:
    """Without `top`, the `top_share` is not worked out."""
    pairs = zip(estimands, prepare(tables, estimands, samples), strict=True)
    each = [
        (_of_contrast(own, ready, top) if isinstance(own, Contrast) else _of_rows(own, ready, top))
        for own, ready in pairs
    ]
    return Footing(*np.hstack(each))


def _of_rows(estimand: Estimand, estimator: Estimator, top: bool) -> Floats:
    domains, read = estimator.domains, estimator.domains.columns
    imputed = read.imputed_rows(estimand.columns(read.tables.columns))
    amount = estimand.y if isinstance(estimand, Total | Mean | Ratio) else None
    top = top and amount is not None and not read.is_indicator(amount)
    sums, m = np.zeros((4, len(domains.labels))), len(read.tables)
    for index in range(m):
        split = domains.split(index, ~estimand.usable(read, index))
        sizes = np.abs(split.weigh(np.ones(1) if amount is None else read.numbers(amount, index)))
        sums[:3] += split.sum(split.inside * 1.0), split.sum(sizes * imputed), split.sum(sizes)
        if top:
            sums[3] += [np.sort(sizes[rows])[-2:].sum() for rows in split.members]
    shares = sums[[1, 3]] / np.where(sums[2] > 0, sums[2], np.nan)
    return np.vstack([sums[0] / m, shares]).repeat(len(estimator.names), axis=1)


def _of_contrast(contrast: Contrast, estimator: Estimator, top: bool) -> Floats:
    tables, samples = estimator.domains.columns.tables, estimator.domains.samples
    inner = contrast.inner(tables.columns)
    ready = zip(inner, prepare(tables, inner, samples), strict=True)
    terms = [term for own, each in ready for term in each.terms(prefix_of(own, inner))]
    known = pd.DataFrame(footing(tables, inner, samples, top=top)._asdict(), [*map(str, terms)])
    parts = (known.loc[[*map(str, own)]] for own in estimator.parts)
    return np.array([[own["rows"].min(), *own.iloc[:, 1:].max()] for own in parts]).T


def simple_variances(
    tables: Tables, estimands: Sequence[Estimand], samples: Callable[[int], ResolvedDesign]
) -> Floats:
    """Each term's variance, had its domain's rows been a simple random sample with replacement."""

    def designed(index: int) -> ResolvedDesign:
        return samples(index)._replace(simple=False, replicates=None, calibrated=None)

    estimators = prepare(tables, estimands, cache(designed))
    each = [[_simple_variance(own.compute(t)) for own in estimators] for t in range(len(tables))]
    return np.asarray(np.mean([np.concatenate(own) for own in each], axis=0))


def _simple_variance(linear: Linearised) -> Floats:
    """(W Σ w z² − (Σ w z)²)/(n − 1), where the scores are w z."""
    split: DomainRows = linear.split
    scores, p = linear.influence(), linear.values.shape[1]
    squares = (scores * scores) @ (1 / np.where(split.inside, split.weights, np.inf))
    rows, sizes = split.sum(split.inside * 1.0).repeat(p), split.sizes.repeat(p)
    spread = sizes * squares - scores.sum(axis=1) ** 2
    return np.asarray(
        np.where(spread > 1e-13 * sizes * squares, spread, np.nan) / np.maximum(rows - 1, 1)
    )


class AnswerCounts:
    """Counts the observed rows behind terms, in a table whose gaps are blank."""

    def __init__(self, data: pd.DataFrame) -> None:
        self._reader = cache(partial(ColumnReader, Frames([data])))
        self._counts = cache(self._count)

    def __call__(self, term: Term, *, sides: bool = False) -> int:
        """The answers in its domain, or at the levels that it stands for if those are fewer.

        With `sides`, a share or a count of cases rests on its cases, and on the rest, unless
        there are none.
        """
        if term.parts:
            return min(self(part, sides=sides) for part in term.parts)
        everyone, read = self._among(term, term.by), self._reader(term.where, strict=False)
        counted = term.statistic in ("mean", "total", "sum", "ratio") and sides
        if counted and read.is_indicator(term.columns[0]):
            cases = self._among(term, (*term.by, (term.columns[0], 1)))
        elif sides and term.statistic == "proportion":
            cases = self._among(term, (*term.by, *term.levels))
        else:
            return min(
                everyone, self._among(term, (*term.by, *term.levels) if sides else term.levels)
            )
        return min(cases or everyone, everyone - cases or everyone)

    def _among(self, term: Term, levels: Levels) -> int:
        wanted = dict(levels)
        if any(wanted[name] != level for name, level in levels):
            return 0
        return self._counts(term.columns, tuple(wanted), term.where).get(tuple(wanted.values()), 0)

    def _count(
        self, columns: tuple[Hashable, ...], by: tuple[Hashable, ...], where: str | None
    ) -> dict[Hashable, int]:
        read = self._reader(where, strict=False)
        blank: Flags = np.any([read.blank(name, 0) for name in columns], axis=0) | read.outside(0)
        if not by:
            return {(): int(np.sum(~blank))}
        cells = pd.DataFrame({str(j): read.series(name, 0).array for j, name in enumerate(by)})
        return dict(cells[~blank].value_counts().items())
