"""One Markov chain: its start, its truncation and the draws it keeps."""

from collections.abc import Iterator

import numpy as np

from mnarimpute.mcmc import MOST_COMPONENTS
from mnarimpute.mixture.draws import Mixture, snapshot
from mnarimpute.mixture.labels import update_labels
from mnarimpute.mixture.layout import Layout
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.merging import merge_duplicates
from mnarimpute.mixture.prior import Constants
from mnarimpute.mixture.state import blank_state, scatter_labels, split_off, with_components
from mnarimpute.mixture.sweep import run_sweeps

FIRST_TRUNCATION = 16
SPARE = 3  # the truncation binds when fewer components than this stand empty
SETTLING_SWEEPS, MERGING_SWEEPS = 20, 20
EXPLORING_SWEEPS = 150
SPLITS, SPLIT_SWEEPS, SPLIT_ROUNDS = 6, 5, 18  # new components, and sweeps, in each round
SPLIT_ROWS, MOST_SPLIT = 25, 40  # rows in a new component; occupied ones at which splitting ends
CELLS_PER_CALL = 200_000  # compiled code cannot be interrupted, so each call is kept short


class Chain:
    """A blocked Gibbs chain. With `components=None` its truncation K grows whenever it binds."""

    def __init__(
        self,
        rng: np.random.Generator,
        matrix: Matrix,
        layout: Layout,
        constants: Constants,
        components: int | None,
    ) -> None:
        self.rng, self.layout, self.constants, self.components = rng, layout, constants, components
        self.state = blank_state(rng, matrix, constants)
        self.draws: list[Mixture] = []

    @property
    def truncation(self) -> int:
        return len(self.state.log_weights)

    @property
    def affordable(self) -> int:
        """How many components would each have about a row for every parameter."""
        rows, size = self.state.values.shape
        return int(rows // max(20, size**2 // 2))

    def compile(self) -> None:
        """Compile or load the sweep now, in the calling thread, where Ctrl-C can reach it."""
        run_sweeps(self.rng, self.layout, self.constants, self.state, 0)

    def warm_up(self, sweeps: int, start: Mixture | None = None) -> Iterator[int]:
        """Let one normal settle the gaps, split the rows into clusters, and sweep.

        The clusters are random, or those of an earlier draw on the same scales.
        """
        for _ in self.sweep(SETTLING_SWEEPS):
            yield 0
        if start is None:
            truncation = self.components or FIRST_TRUNCATION
            self.state = with_components(self.state, truncation)
            clusters = min(truncation * 5 // 8, self.affordable)
            scatter_labels(self.rng, self.state, max(clusters, 1))
        else:
            count = len(start.log_weights)
            self.state = with_components(self.state, max(count + 2 * SPARE, self.components or 0))
            self.state.whitening[:count], self.state.log_weights[:] = start.whitening, -np.inf
            self.state.log_weights[:count] = start.log_weights
            old = np.arange(self.truncation)
            update_labels(self.rng, self.layout, self.constants, self.state, old < count, old)
        for done in range(0, sweeps, MERGING_SWEEPS):
            if done and start is None and self.constants.learned:
                merge_duplicates(self.rng, self.constants, self.state)
            yield from self.run(min(MERGING_SWEEPS, sweeps - done), 0)
        self._tighten_truncation()

    def explore(self) -> Iterator[int]:
        """Offer the rows many small new components, of which sweeps keep those that fit.

        A component drawn from the prior almost never lands on a tight group of rows, so a chain
        finds few that it did not start with. This is warm-up: it does not keep the posterior.
        """
        for _ in range(SPLIT_ROUNDS):
            occupied = np.flatnonzero(np.bincount(self.state.labels))
            count = min(SPLITS, max(min(MOST_SPLIT, self.affordable) - len(occupied), 0))
            if self.components is None:
                needed = max(len(occupied) + count, self.truncation)
                self.state = with_components(self.state, needed)
            for empty in np.setdiff1d(np.arange(self.truncation), occupied)[:count].tolist():
                split_off(self.rng, self.state, empty, SPLIT_ROWS)
            yield from self.sweep(SPLIT_SWEEPS)
        yield from self.run(EXPLORING_SWEEPS - SPLIT_ROUNDS * SPLIT_SWEEPS, 0)
        self._tighten_truncation()

    def run(self, sweeps: int, keep: int) -> Iterator[int]:
        """Sweep on, and replace the kept draws with `keep` new ones at even steps.

        Yields the number of sweeps just done, so that the caller can show progress or stop.
        """
        self.draws = []
        for step in np.diff(np.linspace(0, sweeps, (keep or sweeps // 20 + 1) + 1).astype(int)):
            yield from self.sweep(int(step))
            if keep:
                self.draws.append(snapshot(self.constants, self.state))
            self._loosen_truncation()

    def sweep(self, sweeps: int) -> Iterator[int]:
        stride = max(1, CELLS_PER_CALL // self.state.values.size)
        for done in range(0, sweeps, stride):
            count = min(stride, sweeps - done)
            run_sweeps(self.rng, self.layout, self.constants, self.state, count)
            yield count

    def _tighten_truncation(self) -> None:
        """Give back what the disorder of a warm-up took."""
        if self.components is None:
            needed = max(int(self.state.labels.max()) + 1 + 2 * SPARE, FIRST_TRUNCATION)
            self.state = with_components(self.state, min(needed, self.truncation))

    def _loosen_truncation(self) -> None:
        empty = self.truncation - np.count_nonzero(self.state.moments[:, 0, 0])
        if self.components is None and empty < SPARE and self.truncation < MOST_COMPONENTS:
            self.state = with_components(
                self.state, min(self.truncation + 2 * SPARE, MOST_COMPONENTS)
            )
