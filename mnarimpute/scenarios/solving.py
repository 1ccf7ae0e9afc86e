"""`Known`: one tilt for each known value, solved jointly in each imputation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mnarimpute.addressed import waiting_times
from mnarimpute.arrays import Flags, Floats, Ints, distinct_rows
from mnarimpute.candidates import REPAIRED, Draw, Predictive
from mnarimpute.errors import ScenarioError
from mnarimpute.notices import Notice
from mnarimpute.phrases import four_digits
from mnarimpute.scenarios.findings import finding
from mnarimpute.scenarios.margins import Cells, MarginSet, read_cells
from mnarimpute.scenarios.resampling import Weighting, product
from mnarimpute.scenarios.targets import Target
from mnarimpute.streams import stream

CANDIDATES, FEWEST, MOST = 12_000, 48, 2048  # at first over all rows; and the limits for each
MOST_CELLS = 30_000_000
STRAINED = 6  # effective candidates for each row, under which there must be more
PRIOR_SD = 4.0  # of a tilt, per SD of what it tilts within a row
NEAR = 0.1  # a change of tilt, in the same units, that hardly changes its slopes
CLOSE, CORRECTIONS = 0.05, 10  # in standard errors; tries at getting so close
SHORT, OUT_OF_REACH = 0.25, 3.0  # misses in standard errors, which are stated, and refused


def normal_scores(seed: int, m: int, count: int) -> Floats:
    """(m, count) standard normals in opposite pairs, so that few imputations centre on zero."""
    half = stream(seed, "known values").standard_normal((m // 2, count))
    if len(half) > count:
        half = np.linalg.qr(half)[0]
    half /= np.sqrt(2 * (half**2).sum(axis=0) / max(m - 1, 1)) + 1e-300
    return np.vstack([np.hstack([half, -half]).reshape(-1, count), np.zeros((m % 2, count))])


@dataclass(eq=False)
class Pool:
    """Candidates for the rows that are tilted. Arrays start (rows, candidates)."""

    values: Floats
    log_weight: Floats  # of the other weightings; −∞ for a candidate that is not valid
    log_time: Floats  # of its arrival, as in `resampling`
    statistics: Floats  # (…, terms) s(y), in SDs within a row
    parts: Floats  # (…, terms) w u, in the term's units
    _slopes: tuple[Floats, Floats] | None = None  # the last, with the tilts that they are of

    def chances(self, tilts: Floats) -> Floats:
        from scipy.special import softmax

        return np.asarray(softmax(self._tilted(tilts), axis=1))

    def winners(self, tilts: Floats) -> tuple[Ints, Ints]:
        """Each row, and its candidate."""
        best = (self.log_time - self._tilted(tilts)).argmin(axis=1)
        return np.arange(len(best)), best

    def hold(self, rows: Flags, winners: Ints) -> None:
        """Leave these rows only their winners."""
        self.log_weight[rows] = np.where(
            np.arange(self.log_weight.shape[1]) == winners[rows, None], 0, -np.inf
        )
        if rows.any():
            self._slopes = None

    def expected(self, tilts: Floats) -> Floats:
        """Σ parts."""
        return np.asarray(self.chances(tilts).ravel() @ self.parts.reshape(-1, len(tilts)))

    def slopes(self, tilts: Floats) -> Floats:
        """The derivatives of `expected`: the sum over rows of Cov(parts, statistics).

        They cost the square of the terms, and only guide the search, so those of near tilts serve.
        """
        if self._slopes is None or np.linalg.norm(tilts - self._slopes[0]) > NEAR:
            chances, flat = self.chances(tilts)[:, None], (-1, len(tilts))
            weighted = self.parts * chances.swapaxes(1, 2)
            joint = weighted.reshape(flat).T @ self.statistics.reshape(flat)
            apart = (chances @ self.parts)[:, 0].T @ (chances @ self.statistics)[:, 0]
            self._slopes = tilts.copy(), joint - apart
        return self._slopes[1]

    def solve(self, aim: Floats, errors: Floats, start: Floats) -> Floats:
        """The tilts under which Σ parts is expected to be `aim`, each to within its error.

        Their weak prior picks the least of them, and keeps them finite where few rows are imputed.
        """
        from scipy.optimize import least_squares

        def residuals(tilts: Floats) -> Floats:
            return np.append((self.expected(tilts) - aim) / errors, tilts / PRIOR_SD)

        def jacobian(tilts: Floats) -> Floats:
            return np.vstack([self.slopes(tilts) / errors[:, None], np.eye(len(aim)) / PRIOR_SD])

        return np.asarray(least_squares(residuals, start, jacobian, ftol=1e-3, xtol=1e-3).x)

    def _tilted(self, tilts: Floats) -> Floats:
        scores = self.statistics.reshape(-1, len(tilts)) @ tilts
        return np.asarray(self.log_weight + scores.reshape(self.log_weight.shape))


class Outcome(NamedTuple):
    """Of one imputation, for each term."""

    missed: Floats  # in standard errors
    short: Floats  # the same on average over the candidates, so without the luck of the draw
    achieved: Floats
    before: Floats  # (terms, 3) the tilted rows' Σ w y, Σ w x and number, under MAR
    after: Floats


class Solver:
    """Tilts the rows by exp(Σ γ s(y)), until the completed table gives the drawn targets."""

    def __init__(self, margins: MarginSet, predictive: Predictive, seed: int, m: int) -> None:
        self.scenario, self.margins, self.predictive = margins.scenario, margins, predictive
        constraints, self.table = predictive.constraints, predictive.constraints.table
        self.target = Target(self.scenario, constraints)
        columns = [j for j, name in enumerate(self.table.names) if name in margins.columns]
        self.open = constraints.free[:, columns].any(axis=1)
        self.weights = margins.weights[self.table.rows]
        self.targets = margins.targets(normal_scores(seed, m, len(margins.terms)))
        self.complete = np.setdiff1d(np.arange(len(self.table.data)), self.table.rows)
        frame = self.table.data[margins.columns].iloc[self.complete]
        self.fixed = list(read_cells(margins.terms, frame)) if len(frame) else []
        self.outcomes: dict[int, Outcome] = {}

    def apply(
        self,
        t: int,
        draw: Draw,
        values: Floats,
        others: Sequence[Weighting],
        finish: Callable[[Floats], Floats],
    ) -> Flags:
        """Draw the rows of imputation t again, in place, and say which.

        `others` weight the rows too. `finish` gives the values as they will be returned.
        """
        groups = np.where(self.open & (draw.rounds < REPAIRED), self.target.groups(values), -1)
        if not (chosen := groups >= 0).any():
            return chosen
        rows, theta = np.flatnonzero(chosen), self.targets[t]
        affordable = MOST_CELLS // (len(rows) * (values.shape[1] + 2 * len(theta)))
        most = int(np.clip(affordable, FEWEST // 4, MOST))
        size = min(max(CANDIDATES // len(rows), FEWEST), most)
        tilts, now = np.zeros(len(theta)), self._gap(self._cells(finish(values)), theta)
        while True:
            pool = self._pool(draw, chosen, groups, values, others, size, theta)
            errors = self._errors(pool)
            aim = self._sum(rows, values[rows], theta) - now
            tilts = pool.solve(aim, errors, tilts)
            effective = 1 / (pool.chances(tilts) ** 2).sum(axis=1).mean()
            if effective >= STRAINED or 2 * size > most:
                break
            size = min(4 * size, most)
        best, won, gap, step = None, pool.winners(tilts), 0 * now, 1.0
        for _ in range(CORRECTIONS):
            earlier, won = won, pool.winners(tilts)
            values[rows] = pool.values[won]
            after = self._cells(finish(values))
            last, gap = gap, self._gap(after, theta)
            if best is None or np.linalg.norm(gap / errors) < best[0]:
                best = np.linalg.norm(gap / errors), values[rows], after, gap
            # What the prior or the candidates hold back is not made up for by aiming further.
            short = pool.expected(tilts) - aim
            if (abs(gap - short) < CLOSE * errors).all():
                break
            # A row whose change is as large as the whole miss could swing to and fro for ever.
            jumps = np.linalg.norm((pool.parts[won] - pool.parts[earlier]) / errors, axis=1)
            pool.hold(jumps > max(np.linalg.norm(gap / errors), 1), won[1])
            step *= 0.5 if last / errors @ (gap / errors) < 0 else 1.0
            aim = pool.expected(tilts) - step * gap
            tilts = pool.solve(aim, errors, tilts)
        assert best is not None
        _, values[rows], after, gap = best
        under_mar = self.margins.under_mar.table(t, self.margins.columns).iloc[self.table.rows]
        before = list(read_cells(self.margins.terms, under_mar))
        sums = (self._sums(own, chosen) for own in (before, after))
        whole = zip(self.margins.margins, self._whole(after), strict=True)
        achieved = np.array([margin.value(cells, self._all_weights) for margin, cells in whole])
        self.outcomes[t] = Outcome(gap / errors, short / errors, achieved, *sums)
        return chosen

    def findings(self) -> Iterator[Notice]:
        """What was found of each term. A value that the tables fall far short of is an error."""
        if not self.outcomes:
            return
        each = [self.outcomes[t] for t in sorted(self.outcomes)]
        mean = Outcome(*(np.mean(own, axis=0) for own in zip(*each, strict=True)))
        if (far := np.minimum(abs(mean.missed), abs(mean.short)) > OUT_OF_REACH).any():
            listed = zip(self.margins.terms, mean.achieved, far, strict=True)
            nearest = ", ".join(f"{t} = {four_digits(v)}" for t, v, wrong in listed if wrong)
            raise ScenarioError(
                f"{self.scenario!r} cannot be reached by favouring values like those seen: the "
                f"nearest is {nearest}. Check that the known values agree with each other, and are "
                "of this population and in these units. Otherwise add a Scale or a Shift to the "
                "list."
            )
        for j, margin in enumerate(self.margins.margins):
            if (before := mean.before[j])[1] and (after := mean.after[j])[1]:
                sentence = margin.compared(after[0] / after[1], before[0] / before[1])
                sentence += " That is within sampling error." * bool(self.margins.expected[j])
                if abs(mean.missed[j]) > SHORT:
                    sentence += (
                        f" The completed tables give {four_digits(mean.achieved[j])} for the "
                        "known value, and the rest is put down to sampling error."
                    )
                yield finding(sentence, int(min(before[2], after[2])), *margin.known[:2])

    def _pool(
        self,
        draw: Draw,
        chosen: Flags,
        groups: Ints,
        values: Floats,
        others: Sequence[Weighting],
        size: int,
        theta: Floats,
    ) -> Pool:
        rows, numbers = np.flatnonzero(chosen), np.arange(size)
        drawn = np.empty((len(rows), size, values.shape[1]))
        log_weight = np.empty((len(rows), size))
        examples, kinds = distinct_rows(np.column_stack([chosen, *(w.rows for w in others)]))
        for kind, example in enumerate(examples):
            own, joined = chosen & (kinds == kind), [w for w in others if w.rows[example]]
            other = product(joined, own) if joined else None
            ordered = self.predictive.in_order(own)
            for batch in self.predictive.candidates(
                draw, ordered, numbers, other and other.proposal
            ):
                weight = other.log_weight(batch) - batch.log_excess if other else 0
                place = rows.searchsorted(batch.rows)
                drawn[place], log_weight[place] = (
                    batch.values,
                    np.where(batch.valid, weight, -np.inf),
                )
        each, flat = rows.repeat(size), drawn.reshape(-1, values.shape[1])
        if not self.target.fixed:
            left = self.target.groups_of(each, flat) != groups[each]
            log_weight[left.reshape(len(rows), size)] = -np.inf
        invalid = np.isinf(log_weight)
        drawn[invalid] = values[each[invalid.ravel()]]  # so that all can be read
        log_weight[invalid.all(axis=1), 0] = 0
        cells = list(zip(self.margins.margins, self._cells(flat, each), theta, strict=True))
        shape = len(rows), size, len(theta)
        statistics = np.column_stack([m.statistic(own) for m, own, _ in cells]).reshape(shape)
        parts = np.column_stack([m.parts(own, value) for m, own, value in cells]).reshape(shape)
        variances = statistics.var(axis=1)
        units = np.sqrt(variances.sum(axis=0) / np.maximum((variances > 1e-20).sum(axis=0), 1))
        units[units < 1e-10] = np.inf
        log_time = np.log(waiting_times(draw.key, rows, numbers).cumsum(axis=1))
        parts *= self.weights[rows, None, None] * self.margins.slopes
        return Pool(drawn, log_weight, log_time, statistics / units, parts)

    def _errors(self, pool: Pool) -> Floats:
        """How closely each term must be met. In a census, it is a tenth of the draws' SD."""
        variances = (self.margins.sampling + self.margins.outside).diagonal()
        least = np.maximum(
            0.01 * pool.parts.var(axis=1).sum(axis=0), (1e-9 * self.margins.values) ** 2
        )
        return np.asarray(np.sqrt(np.maximum(variances, least) + 1e-200))

    def _cells(self, values: Floats, rows: Ints | None = None) -> list[Cells]:
        rows = np.arange(len(values)) if rows is None else rows
        frame = self.table.completed(self.margins.columns, rows, values)
        return list(read_cells(self.margins.terms, frame))

    def _sum(self, rows: Ints, values: Floats, theta: Floats) -> Floats:
        """Σ w u over some incomplete rows, in the terms' units."""
        each = zip(self.margins.margins, self._cells(values, rows), theta, strict=True)
        sums = [self.weights[rows] @ margin.parts(cells, value) for margin, cells, value in each]
        return np.asarray(sums * self.margins.slopes)

    @property
    def _all_weights(self) -> Floats:
        return np.append(self.weights, self.margins.weights[self.complete])

    def _whole(self, incomplete: list[Cells]) -> list[Cells]:
        pairs = zip(incomplete, self.fixed, strict=False)
        return [Cells._make(map(np.append, own, rest)) for own, rest in pairs] or incomplete

    def _gap(self, incomplete: list[Cells], theta: Floats) -> Floats:
        """By how much the table's terms exceed θ."""
        each = zip(self.margins.margins, self._whole(incomplete), theta, strict=True)
        weights = self._all_weights
        sums = [weights @ m.parts(cells, value) - value * m.adds_up for m, cells, value in each]
        return np.asarray(sums * self.margins.slopes)

    def _sums(self, incomplete: list[Cells], chosen: Flags) -> Floats:
        sums = []
        for margin, cells in zip(self.margins.margins, incomplete, strict=True):
            term = margin.known.term
            columns = [j for j, name in enumerate(self.table.names) if name in term.reads]
            own = chosen & cells.inside & self.predictive.constraints.free[:, columns].any(axis=1)
            y = cells.y if term.statistic != "quantile" else cells.y < margin.known.value
            sums.append([self.weights * own @ y, self.weights * own @ cells.x, own.sum()])
        return np.array(sums)
