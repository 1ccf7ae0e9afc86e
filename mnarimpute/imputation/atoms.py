"""Giving each atom its right share of the imputed values.

One latent normal sets both the chance of a zero and the amount, and with many covariates the
components are spent on those. A large table then shows too many or too few zeros. So answers are
hidden the way the gaps lie and imputed again, and each edge of an atom is moved until they match.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.imputation.drawing import Drawer, Nudges
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.guard import Guard
from mnarimpute.mixture.predictive import Candidates, draw_plainly
from mnarimpute.table.blanks import Blanks

FEWEST_RESPONDENTS = 500  # with fewer, chance hides any misfit
TRIALS_PER_ROW, MOST_TRIALS = 6, 60_000  # hidden rows for each incomplete one, and in all
DRAWS = 20  # from fewer, their own noise would pass for misfit
CANDIDATES, STEPS = 3, 4
CLEAR = 2.0  # standard errors by which a share must miss before its column is moved
WINDOW, FARTHEST = 0.25, 0.5  # in conditional SDs: for the density at an edge, and of a move
NO_MEMBERSHIP = np.empty((0, 0))  # draws differ in their components, so theirs cannot be joined


def match_shares(
    blanks: Blanks, draws: Sequence[Mixture], guard: Guard, rng: np.random.Generator
) -> Nudges:
    """The nudges of the columns whose imputed atoms clearly miss their shares."""
    schema, answered = blanks.schema, np.flatnonzero(blanks.answered)
    lumpy = {
        name: j
        for j, name in enumerate(schema.responses)
        if len(schema.scales[name].atoms) and blanks.free[:, j].any()
    }
    if not lumpy or len(answered) < FEWEST_RESPONDENTS or len(draws) < DRAWS:
        return {}
    count = min(TRIALS_PER_ROW * len(blanks.rows), MOST_TRIALS)
    sample = blanks.data.iloc[np.resize(rng.permutation(answered), count)]
    hidden = blanks.gaps[rng.integers(len(blanks.rows), size=count)]
    # The sample's own gaps are imputed too: under MAR, its observed cells alone are not typical.
    whole = Trial(blanks, sample, draws, guard, rng)
    again = Trial(blanks, _without(sample, blanks.names, hidden), draws, guard, rng)
    nudges: dict[Hashable, Floats] = {}
    for _ in range(STEPS):
        truth, imputed = whole.completed(nudges), again.completed(nudges)
        for name, j in lumpy.items():
            cells = hidden[:, j] & ~np.isnan(truth[:, j] + imputed[:, j])
            edges, cuts = schema.scales[name].inner_edges()
            if not (cells.any() and len(edges)):
                continue
            misses, errors = _misses(truth[cells, j], imputed[cells, j], cuts, len(answered))
            if name not in nudges and (np.abs(misses) > CLEAR * errors).any():
                nudges[name] = np.array([edges, np.zeros(len(edges))])
            if name in nudges:
                moves = nudges[name][1] + misses / again.density(j, cells, edges)
                nudges[name][1] = moves.clip(-FARTHEST, FARTHEST)
        if not nudges:
            break
    return nudges


def _without(sample: pd.DataFrame, names: list[Hashable], hidden: np.ndarray) -> pd.DataFrame:
    table = sample.copy(deep=False)
    for j in np.flatnonzero(hidden.any(axis=0)).tolist():
        table[names[j]] = sample[names[j]].mask(hidden[:, j])
    return table


def _misses(truth: Floats, imputed: Floats, cuts: Floats, rows: int) -> tuple[Floats, Floats]:
    """How many too many of the imputed values lie below each cut, as a share, and its error."""
    differences = 1.0 * (imputed[:, None] < cuts) - (truth[:, None] < cuts)
    variances = np.maximum(np.mean(differences**2, axis=0), 10 / len(truth))
    return differences.mean(axis=0), np.sqrt(variances * (0.5 / rows + 1 / len(truth)))


class Trial:
    """Candidates for some respondents' gaps, drawn once and completed under any nudges."""

    def __init__(
        self,
        fitted: Blanks,
        table: pd.DataFrame,
        draws: Sequence[Mixture],
        guard: Guard,
        rng: np.random.Generator,
    ) -> None:
        self.blanks = Blanks(fitted.schema, table, fitted.data, all_answered=True)
        self.drawer, self.numbers = Drawer(self.blanks, guard, {}), self.blanks.numbers()
        self.numbers[self.blanks.rows] = self.blanks.given
        parts = list(zip(*self._draw(draws, rng), strict=True))
        self.rows: Ints = np.concatenate(parts[0])
        self.drawn = Candidates._make([*map(np.concatenate, parts[1:]), NO_MEMBERSHIP])

    def _draw(
        self, draws: Sequence[Mixture], rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Each of some posterior draws takes an equal part of the rows."""
        order = self.drawer.in_order(np.asarray(self.blanks.free.any(axis=1)))
        for t in range(DRAWS):
            mixture, rows = draws[t * len(draws) // DRAWS], order[t::DRAWS].copy()
            key = int(rng.integers(2**62))
            drawn = draw_plainly(key, mixture, self.drawer.incomplete, rows, CANDIDATES)
            yield rows, *drawn[:-1]

    def completed(self, nudges: Nudges) -> Floats:
        """Every row of the table, with NaN in the gaps of those that had no valid candidate."""
        numbers, rounds = self.numbers.copy(), np.zeros_like(self.rows)
        if len(self.rows):
            values, valid = self.drawer.complete(self.rows, rounds, self.drawn, nudges)
            found = np.flatnonzero(valid.any(axis=1))
            numbers[self.blanks.rows[self.rows[found]]] = values[found, valid[found].argmax(axis=1)]
        return numbers

    def density(self, j: int, cells: np.ndarray, edges: Floats) -> Floats:
        """The share of the `cells` that a move of one conditional SD takes over each edge."""
        own = cells[self.blanks.rows[self.rows]]
        u, spread = self.drawn.responses[own, 0, j, None], self.drawn.spread[own, 0, j, None]
        near = np.sum(np.abs(u - edges) < WINDOW * spread, axis=0)
        return np.asarray((near + 5) / (2 * WINDOW * cells.sum()))
