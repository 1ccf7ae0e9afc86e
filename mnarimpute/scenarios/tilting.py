"""Exponential tilting: f(y | x, nonrespondent) ∝ exp(γ s(y)) f(y | x, respondent)."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.candidates import Candidates, Draw, Predictive, Proposal
from mnarimpute.errors import ScenarioError
from mnarimpute.expressions import Condition
from mnarimpute.scenarios.kinds import Tilt
from mnarimpute.scenarios.resampling import Weighting
from mnarimpute.scenarios.targets import Target, position
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.incomplete import IncompleteTable

HEAVY = 1.5  # times the longest value that an exponential tail would give


class Tilting:
    """w(y) = exp(γ s(y)), made ready for the imputations of one table."""

    def __init__(self, scenario: Tilt, predictive: Predictive) -> None:
        self.scenario, self.predictive, constraints = scenario, predictive, predictive.constraints
        columns = [position(scenario, name, constraints.table) for name in scenario.columns]
        self.condition = _condition(scenario, constraints.table)
        each = [] if self.condition else columns
        self.statistics = [Statistic.of(scenario, j, predictive) for j in each]
        self.target = Target(scenario, constraints)
        self.open = constraints.free[:, columns].any(axis=1)

    def weightings(self, drawn: Tilt, groups: Ints, draw: Draw) -> Iterator[Weighting]:
        """One for each item, on the rows that lack it."""
        if self.condition and (gammas := np.nan_to_num(drawn.amounts)[groups]).any():
            yield self._on_condition(self.condition, gammas, draw)
        for statistic in self.statistics:
            free = self.predictive.constraints.free[:, statistic.column]
            if (gammas := np.nan_to_num(drawn.amounts)[groups] * free).any():
                yield self._weighting(statistic, gammas, draw)

    def _on_condition(self, condition: Condition, gammas: Floats, draw: Draw) -> Weighting:
        def log_weight(batch: Candidates) -> Floats:
            rows, table = batch.rows.repeat(batch.valid.shape[1]), self.predictive.constraints.table
            holds = table.holds(condition, rows, batch.values.reshape(len(rows), -1))
            return np.asarray(gammas[batch.rows, None] * holds.reshape(batch.valid.shape))

        flat = np.zeros(len(draw.parameters.log_weights))
        return Weighting(gammas != 0, log_weight, np.maximum(gammas, 0), Proposal(flat))

    def _weighting(self, s: "Statistic", gammas: Floats, draw: Draw) -> Weighting:
        if (s.heavy[0] and (gammas < 0).any()) or (s.heavy[1] and (gammas > 0).any()):
            raise ScenarioError(
                f"{self.scenario!r} has no answer: the item's tail is so heavy that exp(gamma · y) "
                "outgrows it, and only the truncation bounds would set the result. Tilt its "
                "logarithm with log=True, or use Scale or Shift."
            )
        slopes, bound = None, np.maximum(gammas, 0)
        if s.level is None:
            name = self.predictive.constraints.table.names[s.column]
            slopes, bound = self.predictive.tilted(draw, name, s, gammas, self.scenario.log)

        def log_weight(batch: Candidates) -> Floats:
            return gammas[batch.rows, None] * s(batch.values[..., s.column])

        flat = np.zeros(len(draw.parameters.log_weights))
        return Weighting(gammas != 0, log_weight, bound, Proposal(flat, slopes))


@dataclass(frozen=True)
class Statistic:
    """s(y) of one column: y itself, log y, or whether y has one value."""

    column: int
    level: float | None = None
    log_floor: float | None = None  # zeros count as the least positive value seen
    heavy: tuple[bool, bool] = (False, False)

    @classmethod
    def of(cls, tilt: Tilt, column: int, predictive: Predictive) -> Self:
        variable = predictive.constraints.table.variables[column]
        if tilt.level is not None or variable.labels is not None:
            return cls(column, level=_level(tilt, variable))
        if not tilt.log:
            return cls(column, heavy=heavy_tails(predictive, variable.name))
        observed = predictive.constraints.table.observed(variable.name)
        if observed.min() < 0 or observed.max() == 0:
            raise ScenarioError(
                f"{variable.name!r} is not positive, so it has no logarithm to tilt on."
            )
        return cls(column, log_floor=observed[observed > 0].min())

    def __call__(self, y: Floats) -> Floats:
        """A cell that does not apply counts as zero."""
        if self.level is not None:
            return np.asarray(y == self.level, float)
        if self.log_floor is None:
            return np.nan_to_num(y)
        return np.log(np.where(y > 0, y, self.log_floor))


def _condition(tilt: Tilt, table: IncompleteTable) -> Condition | None:
    if tilt.when is None:
        return None
    condition = Condition(tilt.when, table.data.columns)
    if unread := [name for name in tilt.columns if name not in condition.columns]:
        raise ScenarioError(
            f"In {tilt!r}, when= must be a condition on {unread[0]!r}. To choose rows, use where=."
        )
    answers = condition.evaluate(table.as_fitted.data)
    if len(seen := np.unique(answers[~np.isnan(answers)])) == 1:
        raise ScenarioError(
            f"{tilt!r} has no odds to change: {'all' if seen[0] else 'none'} of the answers meet "
            "that condition. Check its values and units."
        )
    return condition


def heavy_tails(predictive: Predictive, name: Hashable) -> tuple[bool, bool]:
    """Whether exp(γy) has no normaliser for γ < 0, and for γ > 0."""
    table = predictive.constraints.table
    if table.codebook.variables[name].labels is not None or predictive.has_normal_tails(name):
        return False, False
    support, observed = table.codebook.variables[name].support, table.observed(name)
    down = support.lower == -np.inf and is_heavy(-observed)
    return down, support.upper == np.inf and is_heavy(observed)


def is_heavy(observed: Floats) -> bool:
    """Whether the upper tail is far longer than an exponential one, which exp(γy) can still tilt.

    Among n exponential excesses with median e, the greatest is about e · log₂ n.
    """
    values = observed[observed != 0]
    excess = values[values > (middle := np.median(values))] - middle if len(values) else values
    return len(excess) > 1 and bool(excess.max() > HEAVY * np.median(excess) * np.log2(len(excess)))


def _level(tilt: Tilt, variable: Variable) -> float | None:
    """The number that stands for `level=`; None tilts an ordered column by its steps."""
    known = variable.values(variable.support.atoms).tolist()
    if tilt.level is None and variable.kind != "nominal" and not tilt.log:
        return None
    if tilt.level not in known or tilt.log:
        raise ScenarioError(
            f"Say which value of {variable.name!r} has its odds changed, with level= and without "
            f"log=. It can be one of {known[:12]}."
        )
    return float(variable.support.atoms[known.index(tilt.level)])
