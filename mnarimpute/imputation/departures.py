"""Turning MAR imputations into those of a list of scenarios."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints, distinct_rows
from mnarimpute.candidates import REPAIRED, Candidates, Draw, Predictive
from mnarimpute.errors import ScenarioError
from mnarimpute.imputation.accepting import Base
from mnarimpute.inference import Design
from mnarimpute.inference.known import KnownValue
from mnarimpute.inference.samples import Samples
from mnarimpute.inference.tables import Tables
from mnarimpute.jobs import run_jobs
from mnarimpute.notices import Notice
from mnarimpute.scenarios.effects import Effects, not_as_typed
from mnarimpute.scenarios.evidence import Proxy, all_known
from mnarimpute.scenarios.kinds import Reweight, Scale, Scenario, Shift, Tilt, describe
from mnarimpute.scenarios.margins import MarginSet
from mnarimpute.scenarios.moves import Move
from mnarimpute.scenarios.proxy import ProxyDeparture
from mnarimpute.scenarios.resampling import Resampler, Weighting, product
from mnarimpute.scenarios.reweighting import Reweighting, blunt_top, out_of_reach
from mnarimpute.scenarios.solving import Solver
from mnarimpute.scenarios.tails import thin_tails
from mnarimpute.scenarios.targets import Target, require_reached
from mnarimpute.scenarios.tilting import Tilting
from mnarimpute.streams import stream

WORTH_THREADS = 100_000  # cells; on fewer, shifts and scalings would only queue for the GIL
TRIES = 6  # at meeting π*
SLACK = 0.003  # by which a share may miss it, beyond three Monte Carlo standard errors


def nest_count(scenarios: list[Scenario], m: int) -> int | None:
    """How many mechanisms to draw: one for each pair of imputations, if they can be paired."""
    if not any(scenario.uncertain for scenario in scenarios):
        return None
    return m // 2 if m % 2 == 0 and m >= 4 else m


def nest_uniforms(seed: int, nest: int, nests: int) -> Iterator[float]:
    """One nest's uniforms from a Latin hypercube, so that few nests span each distribution."""
    rng = stream(seed, "mechanism")
    while True:
        yield float((rng.permutation(nests)[nest] + rng.random(nests)[nest]) / nests)


class Tally(NamedTuple):
    """How near one imputation came to the π* of a `Reweight`."""

    rows: int
    intended: Floats
    achieved: Floats


class Departures:
    """Weightings come first and jointly; then shifts and scalings, in their order.

    Known values are solved for around both, so that they hold in the cells returned.
    """

    def __init__(
        self,
        scenarios: list[Scenario],
        predictive: Predictive,
        seed: int,
        under_mar: Tables | None = None,
        design: Design | None = None,
    ) -> None:
        """The `seed` fixes uncertain parameters. `Known` and `Proxy` need the last two."""
        self.scenarios, self.predictive, self.seed = scenarios, predictive, seed
        self.constraints, self.table = predictive.constraints, predictive.constraints.table
        self.weightings: list[Tilting | Reweighting] = []
        self.moves: list[Move] = []
        self.proxies: dict[Any, ProxyDeparture] = {}  # by the step that carries each out
        for scenario in scenarios:
            if isinstance(scenario, Proxy):
                assert under_mar is not None
                sample = Samples(under_mar, design and design.without_replicates())(0)
                for own in (
                    ProxyDeparture(scenario, n, predictive, sample) for n in scenario.columns
                ):
                    self.proxies[self._add(own.step)] = own
            elif isinstance(scenario, Tilt | Reweight | Shift | Scale):
                self._add(scenario)
        self.solver = None
        if known := all_known(scenarios):
            assert under_mar is not None
            margins = MarginSet(known, under_mar, design)
            self.solver = Solver(margins, predictive, seed, len(under_mar))
        self.steps: list[Tilting | Reweighting | Move] = [*self.weightings, *self.moves]
        reaching: list[Any] = [*self.steps, *filter(None, [self.solver])]
        self._reached = {step: np.zeros_like(self.table.gaps) for step in reaching}
        self._effects: dict[Move, dict[int, Effects]] = {move: {} for move in self.moves}

    def _add(self, scenario: Scenario) -> Tilting | Reweighting | Move:
        if isinstance(scenario, Shift | Scale):
            self.moves.append(Move(scenario, self.constraints))
            return self.moves[-1]
        kind: Any = Tilting if isinstance(scenario, Tilt) else Reweighting
        self.weightings.append(kind(scenario, self.predictive))
        return self.weightings[-1]

    @property
    def known(self) -> list[KnownValue]:
        return self.solver.margins.known if self.solver else []

    def findings(self) -> list[Notice]:
        """What the scenarios that were solved for came to, once they have been applied."""
        solved: list[ProxyDeparture | Solver] = [
            *self.proxies.values(),
            *filter(None, [self.solver]),
        ]
        return [found for own in solved for found in own.findings()]

    def apply(self, base: Base, threads: int) -> tuple[Floats, Flags, list[Notice]]:
        """The cells of every imputation, which of the gaps the scenarios reached, and warnings.

        Carrying π* to a draw is exact only without covariates. So what the imputations achieve is
        measured, and if they miss π* they are drawn again with the aim corrected.
        """
        if not self._reached:
            return base.cells, np.zeros(base.cells.shape[1], bool), []
        cells = np.empty_like(base.cells)
        for proxy in self.proxies.values():
            proxy.prepare(base.cells, base.draws[0])
        size = sum(move.constraints.free.size for move in self.moves)
        if not (self.weightings or self.solver) and size < WORTH_THREADS:
            threads = 1
        for tries_left in reversed(range(TRIES)):
            tallies: list[dict[Reweighting, Tally]] = [{} for _ in cells]
            run_jobs([self._job(base, t, cells[t], tallies[t]) for t in range(len(cells))], threads)
            if not (missed := dict(_misses(tallies))):
                break
            for step, tally in missed.items():
                if not tries_left:
                    raise out_of_reach(step.scenario, tally.achieved)
                step.correct((tally.intended + SLACK / 10) / (tally.achieved + SLACK / 10))
        for own, reached in self._reached.items():
            require_reached(self._stated(own), reached, self.table)
        gaps = np.any(list(self._reached.values()), axis=0).T[self.table.gaps.T]
        return cells, gaps, list(self._warnings(cells, base.cells))

    def _warnings(self, cells: Floats, under_mar: Floats) -> Iterator[Notice]:
        for step in self.weightings:
            if isinstance(step, Reweighting):
                yield from blunt_top(step.scenario, step.reference.weights)
        if self.weightings or self.solver:
            yield from thin_tails(self.table, cells, under_mar)
        for move, effects in self._effects.items():
            if move not in self.proxies:
                yield from not_as_typed(move.scenario, [effects[t] for t in range(len(cells))])
        for proxy in self.proxies.values():
            yield from proxy.warnings()

    def _stated(self, step: Any) -> Any:
        return self.proxies[step].stated if step in self.proxies else step.scenario

    def _job(
        self, base: Base, t: int, cells: Floats, tallies: dict[Reweighting, Tally]
    ) -> Iterator[int]:
        """Fill `cells` with imputation t."""
        m, gaps = len(base.draws), self.table.gaps.T
        nests = nest_count(self.scenarios, m) or 1
        uniforms = nest_uniforms(self.seed, t * nests // m, nests)
        drawn: dict[Any, Any] = {}
        phis: dict[int, Proxy] = {}  # the items of one `Proxy` share its draw
        for step in self.steps:
            if (proxy := self.proxies.get(step)) is None:
                drawn[step] = step.scenario.drawn(uniforms)
                continue
            if id(proxy.scenario) not in phis:
                phis[id(proxy.scenario)] = proxy.scenario.drawn(uniforms)
            drawn[step] = proxy.resolved(phis[id(proxy.scenario)], self.seed, t)
        draw, cells[:], parts = base.draws[t], base.cells[t], list[Weighting]()

        def finish(own: Floats) -> Floats:
            moved = self._moved(drawn, own.T[gaps], draw.key, t)
            return self.constraints.values(self.table.shared_in_clusters(moved[None])[0])

        if self.weightings or self.solver:
            values = self.constraints.values(cells)
            tallies |= self._weigh(drawn, draw, values, uniforms, parts)
            if self.solver:
                rows = self.solver.apply(t, draw, values, parts, finish)[:, None]
                np.copyto(self._reached[self.solver], True, where=self.constraints.free & rows)
                tallies.clear()  # a joint weighting is meant to move π* on
            cells[:] = values.T[gaps]
        self._moved(drawn, cells, draw.key, t)
        yield 1

    def _moved(self, drawn: dict[Any, Any], cells: Floats, key: int, t: int) -> Floats:
        """The cells, after the shifts and scalings have acted on them in place."""
        for move in self.moves:
            try:
                self._effects[move][t] = move.apply(drawn[move], cells, key, self._reached[move])
            except ScenarioError:
                if move not in self.proxies:
                    raise
                raise self.proxies[move].out_of_reach() from None
        return cells

    def _weigh(
        self,
        drawn: dict[Any, Any],
        draw: Draw,
        values: Floats,
        uniforms: Iterator[float],
        parts: list[Weighting],
    ) -> dict[Reweighting, Tally]:
        """Replace MAR values with draws under all the weightings, which are added to `parts`."""
        targeted = []
        for step in self.weightings:
            groups = np.where(step.open & (draw.rounds < REPAIRED), step.target.groups(values), -1)
            if not (rows := groups >= 0).any():
                continue
            np.copyto(self._reached[step], True, where=self.constraints.free & rows[:, None])
            if isinstance(step, Tilting):
                own = list(step.weightings(drawn[step], groups, draw))
            elif (solved := step.solve(drawn[step], rows, uniforms)).neutral:
                continue
            else:
                weighting, multiplier = step.carry(solved, rows, draw)
                own = [weighting]
                if solved.intended is not None:
                    targeted.append((step, rows, solved.intended, multiplier))
            parts += own if step.target.fixed else [_confined(w, step.target, groups) for w in own]
        if not parts:
            return {}
        if not all(step.target.fixed for step in self.weightings):
            # The MAR draw chose the row's group, so it cannot also run as a fair candidate.
            draw = draw._replace(key=draw.key + 2)
        resampler = Resampler(self.predictive, draw, values)
        applies = np.column_stack([part.rows for part in parts])
        examples, kinds = distinct_rows(applies)
        for kind, example in enumerate(examples):
            if joined := [part for part in parts if part.rows[example]]:
                resampler.run(product(joined, kinds == kind), describe(self.scenarios))
        return {
            step: Tally(int(rows.sum()), intended, step.achieved(resampler, rows, multiplier))
            for step, rows, intended, multiplier in targeted
            if applies[rows].sum(axis=1).max() == 1  # a joint weighting is meant to move π* on
        }


def _confined(weighting: Weighting, target: Target, groups: Ints) -> Weighting:
    """A row chosen by an imputed cell is drawn again within its group, which keeps its size."""

    def log_weight(batch: Candidates) -> Floats:
        rows = batch.rows.repeat(batch.valid.shape[1])
        stays = target.groups_of(rows, batch.values.reshape(len(rows), -1)) == groups[rows]
        return np.where(stays.reshape(batch.valid.shape), weighting.log_weight(batch), -np.inf)

    return weighting._replace(log_weight=log_weight)


def _misses(tallies: list[dict[Reweighting, Tally]]) -> Iterator[tuple[Reweighting, Tally]]:
    """The scenarios whose shares, over all imputations, are farther from π* than chance allows."""
    for step in dict.fromkeys(step for own in tallies for step in own):
        rows, *sides = zip(*(own[step] for own in tallies if step in own), strict=True)
        intended, achieved = (np.average(side, axis=0, weights=rows) for side in sides)
        error = np.sqrt(np.maximum(intended * (1 - intended), 1 / sum(rows)) / sum(rows))
        if (np.abs(achieved - intended) > 3 * error + SLACK).any():
            yield step, Tally(sum(rows), intended, achieved)
