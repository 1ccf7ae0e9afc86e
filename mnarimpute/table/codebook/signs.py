"""Signs that a covariate is more than a number: a record of who responded, or a set of codes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.table.codebook.kinds import FEW_LEVELS

MARKED_SHARE = 0.8  # of the gaps
MISMARKED_SHARE = 0.02  # of the marked rows, which have an answer all the same
FEW_MODES = 4  # more distinct numbers than this among respondents are a measurement
SAMPLE = 20_000


def gives_response_away(column: pd.Series, *blanks: Flags, share: float = MARKED_SHARE) -> bool:
    """Whether values that respondents lack, such as responded = "no", mark a `share` of gaps."""
    numeric = holds_numbers(column)
    if numeric and column.iloc[:: len(column) // 1000 + 1].nunique() > FEW_LEVELS:
        values = as_numbers(column)  # of a measurement, such as minutes taken, only a 0 can tell
        codes, most_modes = np.select([values > 0, values <= 0], [1, 2]), 1
    else:
        # A blank number is just another unanswered question, so it goes uncounted under code 0.
        codes = pd.factorize(column, use_na_sentinel=numeric)[0] + 1
        most_modes = FEW_MODES if numeric else FEW_LEVELS
    return any(_marks(codes, blank, share, most_modes) for blank in blanks)


def _marks(codes: Ints, blank: Flags, share: float, most_modes: int) -> bool:
    totals = np.bincount(codes)
    gaps = np.bincount(codes[blank], minlength=len(totals))
    totals[0] = gaps[0] = 0
    silent = totals - gaps <= MISMARKED_SHARE * totals
    marked = gaps[silent & (gaps >= 3)].sum()
    by_chance = blank.mean() ** marked
    few = 0 < np.count_nonzero(~silent) <= most_modes
    return bool(few and marked >= share * blank.sum() and by_chance < 0.01)


class LevelEffects(NamedTuple):
    """Shares of the variance of an answer's ranks that a column of whole numbers explains."""

    smooth: float  # by a cubic in its own ranks
    irregular: float  # by its distinct values beyond that, or 0 if chance could do as much


def level_effects(codes: Floats, answers: Iterable[Floats]) -> LevelEffects:
    """The effects on the answer where they are most irregular, as those of codes would be."""
    stride = len(codes) // SAMPLE + 1
    effects = (_lack_of_fit(codes[::stride], answer[::stride]) for answer in answers)
    return max(effects, key=lambda effect: effect.irregular, default=LevelEffects(0, 0))


def _lack_of_fit(codes: Floats, answer: Floats) -> LevelEffects:
    """The F test of a smooth trend against a mean for each level."""
    from scipy.special import fdtrc

    seen = ~np.isnan(answer + codes)
    _, level, counts = np.unique(codes[seen], return_inverse=True, return_counts=True)
    if not 4 <= len(counts) <= seen.sum() / 3:
        return LevelEffects(0, 0)
    _, place, ties = np.unique(answer[seen], return_inverse=True, return_counts=True)
    ranks = _mid_ranks(ties)[place]
    means, position = np.bincount(level, ranks) / counts, _mid_ranks(counts)
    powers = np.vander(position, min(len(counts) - 1, 4))
    root = np.sqrt(counts)
    trend = powers @ np.linalg.lstsq(powers * root[:, None], means * root)[0]
    between, within = counts @ (means - trend) ** 2, np.sum((ranks - means[level]) ** 2)
    between_df, within_df = len(counts) - powers.shape[1], seen.sum() - len(counts)
    noise, total = within / within_df + 1e-12, ranks @ ranks + 1e-12
    real = fdtrc(between_df, within_df, between / between_df / noise) < 1e-4
    return LevelEffects(counts @ trend**2 / total, real * (between - between_df * noise) / total)


def _mid_ranks(counts: Ints) -> Floats:
    """The rank of each distinct value, from −½ to ½."""
    return np.asarray((counts.cumsum() - counts / 2) / counts.sum() - 0.5)


def dates_give_response_away(days: Floats, *blanks: Flags) -> bool:
    """Whether most nonrespondents have a date that no respondent has, such as the closing day."""
    known = ~np.isnan(days)
    for blank in (own for own in blanks if (own & known).sum() >= 3 and (~own & known).any()):
        theirs, seen = days[blank & known], days[~blank & known]
        values, counts = np.unique(theirs, return_counts=True)
        heap = (counts > max(2, 0.2 * len(theirs))) & ~np.isin(values, seen)
        if counts[heap | (values < seen.min()) | (values > seen.max())].sum() > 0.5 * len(theirs):
            return True
    return False
