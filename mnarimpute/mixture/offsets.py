"""Threshold offsets, which give each atom its right share of the imputed values.

One latent normal sets both the chance of a zero and the amount, and with many covariates the
components are spent on those. A large table then shows too many or too few zeros. So answers are
hidden the way the gaps lie and imputed again, and each edge of an atom is moved until they match.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.mixture.conditionals import Completions, draw_plainly
from mnarimpute.mixture.model import Model, ThresholdOffsets
from mnarimpute.mixture.predictive import PosteriorPredictive

FEWEST_RESPONDENTS = 500  # with fewer, chance hides any misfit
HIDDEN_PER_ROW, MOST_HIDDEN = 6, 60_000  # hidden rows for each incomplete one, and in all
DRAWS = 20  # from fewer, their own noise would pass for misfit
CANDIDATES, STEPS = 3, 4
CLEAR = 2.0  # standard errors by which a share must miss before its column is moved
WINDOW, FARTHEST = 0.25, 0.5  # in conditional SDs: for the density at an edge, and of a move
NO_MEMBERSHIP = np.empty((0, 0))  # draws differ in their components, so theirs cannot be joined


def threshold_offsets(
    model: Model, constraints: Constraints, rng: np.random.Generator
) -> ThresholdOffsets:
    """The offsets of the columns whose imputed atoms clearly miss their shares."""
    table, scales = constraints.table, model.encoding.scales
    answered = np.flatnonzero(table.answered & table.in_scope)
    lumpy = {
        name: j
        for j, name in enumerate(table.codebook.responses)
        if len(scales[name].atoms) and constraints.free[:, j].any()
    }
    if not lumpy or len(answered) < FEWEST_RESPONDENTS or len(model.draws) < DRAWS:
        return {}
    count = min(HIDDEN_PER_ROW * len(table.rows), MOST_HIDDEN)
    sample = table.data.iloc[np.resize(rng.permutation(answered), count)]
    hidden, masked = table.gaps[rng.integers(len(table.rows), size=count)], sample.copy(deep=False)
    for j in np.flatnonzero(hidden.any(axis=0)).tolist():
        masked[table.names[j]] = sample[table.names[j]].mask(hidden[:, j])
    # The sample's own gaps are imputed too: under MAR, its observed cells alone are not typical.
    whole, again = (
        HoldOut(model, replace(constraints, table=replace(table, data=own, hidden=True)), rng)
        for own in (sample, masked)
    )
    offsets: dict[Hashable, Floats] = {}
    for _ in range(STEPS):
        truth, imputed = whole.completed(offsets), again.completed(offsets)
        for name, j in lumpy.items():
            cells = hidden[:, j] & ~np.isnan(truth[:, j] + imputed[:, j])
            edges, cuts = scales[name].inner_edges()
            if not (cells.any() and len(edges)):
                continue
            misses, errors = _misses(truth[cells, j], imputed[cells, j], cuts, len(answered))
            if name not in offsets and (np.abs(misses) > CLEAR * errors).any():
                offsets[name] = np.array([edges, np.zeros(len(edges))])
            if name in offsets:
                moves = offsets[name][1] + misses / again.density(j, cells, edges)
                offsets[name][1] = moves.clip(-FARTHEST, FARTHEST)
        if not offsets:
            break
    return offsets


def _misses(truth: Floats, imputed: Floats, cuts: Floats, rows: int) -> tuple[Floats, Floats]:
    """How many too many of the imputed values lie below each cut, as a share, and its error."""
    differences = 1.0 * (imputed[:, None] < cuts) - (truth[:, None] < cuts)
    variances = np.maximum(np.mean(differences**2, axis=0), 10 / len(truth))
    return differences.mean(axis=0), np.sqrt(variances * (0.5 / rows + 1 / len(truth)))


class HoldOut:
    """Candidates for some respondents' gaps, drawn once and completed under any offsets."""

    def __init__(self, model: Model, constraints: Constraints, rng: np.random.Generator) -> None:
        self.table, self.predictive = constraints.table, PosteriorPredictive(model, constraints)
        self.numbers = self.table.numbers()
        self.numbers[self.table.rows] = constraints.given
        order, parts = self.predictive.in_order(np.asarray(constraints.free.any(axis=1))), []
        for t in range(DRAWS):  # each posterior draw takes an equal part of the rows
            mixture, rows = model.draws[t * len(model.draws) // DRAWS], order[t::DRAWS].copy()
            key = int(rng.integers(2**62))
            parts.append(
                (rows, *draw_plainly(key, mixture, self.predictive.rows, rows, CANDIDATES))
            )
        *joined, _ = zip(*parts, strict=True)
        self.rows: Ints = np.concatenate(joined[0])
        self.drawn = Completions._make([*map(np.concatenate, joined[1:]), NO_MEMBERSHIP])

    def completed(self, offsets: ThresholdOffsets) -> Floats:
        """Every row of the table, with NaN in the gaps of those that had no valid candidate."""
        numbers, rounds = self.numbers.copy(), np.zeros_like(self.rows)
        if len(self.rows):
            values, valid = self.predictive.decode(self.rows, rounds, self.drawn, offsets)
            found = np.flatnonzero(valid.any(axis=1))
            numbers[self.table.rows[self.rows[found]]] = values[found, valid[found].argmax(axis=1)]
        return numbers

    def density(self, j: int, cells: np.ndarray, edges: Floats) -> Floats:
        """The share of the `cells` that a move of one conditional SD takes over each edge."""
        own = cells[self.table.rows[self.rows]]
        u, spread = self.drawn.responses[own, 0, j, None], self.drawn.spread[own, 0, j, None]
        near = np.sum(np.abs(u - edges) < WINDOW * spread, axis=0)
        return np.asarray((near + 5) / (2 * WINDOW * cells.sum()))
