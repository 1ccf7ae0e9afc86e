"""The mixture's posterior predictive distribution, as `candidates.Predictive` describes it."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial

import numpy as np

from mnarimpute.addressed import waiting_times
from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.candidates import Candidates, Draw, Proposal, Ranked
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.mixture.conditionals import (
    NO_SLOPES,
    Completions,
    IncompleteRows,
    draw_completions,
    draw_plainly,
)
from mnarimpute.mixture.draws import Mixture, memberships
from mnarimpute.mixture.extrapolation import Extrapolation
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.products import allow_for_products
from mnarimpute.table.codebook.deriving import roots

CELLS_AT_ONCE = 100_000
NARROW_FROM = 5  # the round from which a row is drawn within what the rules and wider bounds allow
PILOT_ROWS = 64  # on which a tilt's slope is tried
FARTHEST = 1000  # SDs; an atom at the end of the range has no outer edge


class PosteriorPredictive:
    def __init__(self, model: Model, constraints: Constraints) -> None:
        self.model, self.constraints, self.codebook = model, constraints, model.encoding.codebook
        self._far = Extrapolation.of(constraints.table, model.encoding.scales)
        matrix = model.encoding.incomplete(constraints, self._far)
        self.rows, self._widening = IncompleteRows.of(matrix), model.bounds.widening(matrix)
        self._covariates = np.ascontiguousarray(matrix.lower[:, : matrix.covariates])
        self._order = np.argsort(self.rows.pattern, kind="stable")
        self._slopes: dict[tuple[Hashable, bool], float] = {}

    def ranked(self, origin: str, by: Hashable | None) -> Ranked:
        return self.model.ranked(origin, by)

    def in_order(self, chosen: Flags, most: int | None = None) -> Ints:
        rows = self._order[chosen[self._order]]
        if most is None or len(rows) <= most:
            return rows
        return rows.take(np.linspace(0, len(rows) - 1, most).astype(int))

    def candidates(
        self, draw: Draw, rows: Ints, numbers: Ints, proposal: Proposal | None = None
    ) -> Iterator[Candidates]:
        boost, slopes = proposal or Proposal(np.zeros(len(draw.parameters.log_weights)))
        size = max(CELLS_AT_ONCE // (len(numbers) * len(self.constraints.table.names)), 1)
        for narrowed in (False, True):
            group = rows[(draw.rounds[rows] >= NARROW_FROM) == narrowed]
            for batch in (group[start : start + size] for start in range(0, len(group), size)):
                source = self._narrowed if narrowed else self.rows
                own = NO_SLOPES if narrowed or slopes is None else slopes[batch]
                drawn = draw_completions(
                    draw.key, draw.parameters, source, batch, numbers, boost, own
                )
                if source.regressors.in_products.any():
                    allow_for_products(
                        draw.key, draw.parameters, source, batch, numbers, boost, own, drawn
                    )
                excess, latent = boost[drawn.component], (drawn.responses, drawn.levels)
                if len(own):
                    excess += np.einsum("isj,ij->is", drawn.responses, own)
                values, valid = self._decode(batch, draw.rounds[batch], drawn)
                if self.constraints.table.conditions:
                    chance = self.constraints.routing.blank_chance(
                        batch.repeat(len(numbers)), values.reshape(valid.size, -1)
                    )
                    valid &= np.exp(-waiting_times(draw.key + 3, batch, numbers)) <= chance.reshape(
                        valid.shape
                    )
                yield Candidates(
                    batch, values, valid, drawn.component, excess, latent, drawn.membership
                )

    def membership(self, parameters: Mixture, rows: Ints) -> Floats:
        return draw_plainly(0, parameters, self.rows, rows).membership

    def membership_given(self, parameters: Mixture, rows: Ints, *latent: np.ndarray) -> Floats:
        return memberships(parameters, self.rows.regressors, self._covariates, rows, *latent)

    def has_normal_tails(self, name: Hashable) -> bool:
        scales, inputs = self.model.encoding.scales, roots(name, self.codebook.derived)
        return all(scales[own].transform.power == 1 for own in inputs if own in scales)

    def tilted(
        self, draw: Draw, name: Hashable, s: Callable[[Floats], Floats], gammas: Floats, log: bool
    ) -> tuple[Floats | None, Floats]:
        bound = np.full(len(gammas), np.inf)
        if name in self.codebook.derived:
            return None, bound
        j = self.codebook.responses.index(name)
        # The closed form is for cells that are blank to the model, and not for intervals.
        blank = ~self.constraints.ranged[:, j]
        gammas, most = gammas * blank, self._least_slope(name, log)
        slope, slopes = self._closed_form(draw, j, gammas, most * gammas.any())
        # Otherwise y depends on more than its own u.
        if name not in self.constraints.table.conditions and not self.constraints.edits.balanced[j]:
            u, y = self._grid(j)
            rest = s(y) - slope * u
            rows = (gammas != 0) & ~self._widening.any(axis=1) & (draw.rounds < NARROW_FROM)
            rows &= self._far.factors[:, j] == 1
            bound[rows] = np.outer([rest.min(), rest.max()], gammas[rows]).max(axis=0)
        return slopes, bound

    def _decode(self, rows: Ints, rounds: np.ndarray, drawn: Completions) -> tuple[Floats, Flags]:
        """Completions in the user's units, and which are within the bounds and constraints."""
        constraints, count, flat = self.constraints, drawn.component.shape[1], drawn.component.size
        bounded, each = (rounds < NARROW_FROM)[:, None] & self._free[rows], rows.repeat(count)
        bounds, values, free = self.model.bounds, constraints.given[each], constraints.free[each]
        u, inside = bounds.reflect(
            self._with_offsets(drawn, bounded), drawn.spread, self._widening[rows], bounded
        )
        levels = drawn.levels.reshape(flat, -1) - self.rows.level_edges[:-1]
        self.model.encoding.decode(
            u.reshape(flat, -1), levels, free, self._far.factors[each], values
        )
        sd = partial(self._deviations, values, drawn.spread.reshape(flat, -1))
        valid = constraints.enforce(each, values, rounds.repeat(count), sd)
        return values.reshape(len(rows), count, -1), valid.reshape(-1, count) & inside

    def _with_offsets(self, drawn: Completions, movable: Flags) -> Floats:
        responses = drawn.responses.copy() if self.model.offsets else drawn.responses
        for name, (edges, moves) in self.model.offsets.items():
            j = self.codebook.responses.index(name)
            u, sd = responses[:, :, j], drawn.spread[:, :, j]
            moved = u + np.interp(u, edges, moves) * sd * movable[:, j, None]
            np.copyto(u, moved, where=edges.searchsorted(u) != edges.searchsorted(moved))
        return responses

    @cached_property
    def _free(self) -> Flags:
        """By response of the model. The latents of splits have no bounds."""
        free = self.constraints.free[:, : len(self.codebook.responses)]
        return np.pad(free, ((0, 0), (0, len(self.model.bounds.lower) - free.shape[1])))

    @cached_property
    def _narrowed(self) -> IncompleteRows:
        matrix = self.model.encoding.incomplete(self.constraints, self._far, narrowed=True)
        return IncompleteRows.of(self.model.bounds.confine(matrix, self._free))

    def _deviations(self, values: Floats, spread: Floats, lines: Ints) -> Floats:
        """Each ruled cell's conditional SD in the user's units, by the delta method."""
        edits, sd = self.constraints.edits, np.zeros((len(lines), values.shape[1]))
        for j in np.flatnonzero(edits.ruled[: len(self.codebook.responses)]).tolist():
            scale = self.model.encoding.scales[self.codebook.responses[j]]
            slope = scale.slope(np.nan_to_num(values[lines, j]))
            sd[:, j] = np.maximum(spread[lines, j] * slope, edits.supports[j].step)
        return sd

    def _least_slope(self, name: Hashable, log: bool) -> float:
        """The least ds/du over the bulk of the data, which the closed form can take on."""
        scale = self.model.encoding.scales[name]
        if len(scale.atoms) or self.codebook.variables[name].labels is not None:
            return 0.0
        if (name, log) not in self._slopes:
            bulk = np.quantile(self.constraints.table.observed(name), [0.05, 0.95])
            self._slopes[name, log] = (scale.slope(bulk) / (bulk if log else 1)).min()
        return self._slopes[name, log]

    def _closed_form(
        self, draw: Draw, j: int, gammas: Floats, most: float
    ) -> tuple[float, Floats | None]:
        """As much of a slope as leaves most candidates inside the truncation bounds.

        The closed form knows no bounds, so one rare, wide component can take it over.
        """
        rows, other = self.in_order(gammas != 0, PILOT_ROWS), draw._replace(key=draw.key + 1)
        bounds, flat = self.model.bounds, np.zeros(len(draw.parameters.log_weights))
        for slope in most * np.array([1, 0.5, 0.25]) if most else ():
            slopes = np.outer(gammas * slope, np.arange(len(bounds.lower)) == j)
            numbers = np.arange(PILOT_ROWS // len(rows))
            pilot = self.candidates(other, rows, numbers, Proposal(flat, slopes))
            u = np.concatenate([batch.latent[0][:, :, j] for batch in pilot])
            if np.mean((bounds.lower[j] < u) & (u < bounds.upper[j])) > 0.25:
                return slope, slopes
        return 0.0, None

    def _grid(self, j: int) -> tuple[Floats, Floats]:
        """Values of u between a response's truncation bounds, and the y that each gives."""
        bounds, support = self.model.bounds, self.constraints.edits.supports[j]
        low, high = np.clip([bounds.lower[j], bounds.upper[j]], -FARTHEST, FARTHEST)
        u, scale = (
            np.linspace(low, high, 4001),
            self.model.encoding.scales[self.codebook.responses[j]],
        )
        return u, np.clip(support.reflect(scale.decode(u)), support.least, support.upper)
