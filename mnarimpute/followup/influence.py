"""What each incomplete row adds to an estimate, in each of its imputations."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Design
from mnarimpute.inference.analysis import estimands_in, prepare
from mnarimpute.inference.estimands import Linearised
from mnarimpute.inference.tables import Frames
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.sensitivity.baseline import sample_of


def influences(
    sets: Sequence[Imputations], estimand: Analysis, term: Hashable, step: int = 1
) -> Floats | None:
    """Each row's part in a term, shape (sets, every `step`-th imputation, incomplete rows).

    To first order, a table's estimate is a constant plus the sum of its parts. The answer is None
    for the user's function, which has no linearisation.
    """
    first, draws = sets[0], range(0, len(sets[0]), step)
    shape = len(sets), len(draws), len(first.incomplete.rows)
    for entry in estimands_in(estimand):
        table, sample = _stacked(sets, draws, entry.columns(first.columns))
        (estimator,) = prepare(Frames([table]), [entry], sample)
        if term in (terms := estimator.terms()):
            parts = _parts(estimator.compute(0), terms.index(term))
            return parts[: np.prod(shape)].reshape(shape) * len(sets) * len(draws)
    return None


def _stacked(
    sets: Sequence[Imputations], draws: range, names: list[Hashable]
) -> tuple[pd.DataFrame, ResolvedDesign]:
    """All versions of the incomplete rows, sharing their weights, above the complete rows.

    Taken as one table, they are all linearised at the same estimate.
    """
    sample, rows = sample_of(sets[0]), sets[0].incomplete.rows
    complete = np.setdiff1d(np.arange(len(sample.weights)), rows)
    versions = [imputations.table(t, names).iloc[rows] for imputations in sets for t in draws]
    table = pd.concat([*versions, sets[0].table(0, names).iloc[complete]], ignore_index=True)
    shared = np.tile(sample.weights[rows] / len(versions), len(versions))
    weights = np.concatenate([shared, sample.weights[complete]])
    plain = Design().resolve(table)
    return table, plain._replace(weights=weights, weighted=sample.weighted, simple=False)


def _parts(linear: Linearised, place: int) -> Floats:
    """Each row's scores times the slopes of one term on the totals."""
    return np.asarray(linear.influence().tocsr()[[place]].toarray()[0])
