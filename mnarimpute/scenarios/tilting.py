"""Exponential tilting: f(y | x, nonrespondent) ∝ exp(γ s(y)) f(y | x, respondent)."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.candidates import Candidates, Draw, Predictive, Proposal
from mnarimpute.errors import ScenarioError
from mnarimpute.scenarios.kinds import Tilt
from mnarimpute.scenarios.resampling import Weighting
from mnarimpute.scenarios.targets import Target, position
from mnarimpute.table.codebook.variable import Variable

HEAVY = 1.5  # times the longest value that an exponential tail would give


class Tilting:
    """w(y) = exp(γ s(y)), made ready for the imputations of one table."""

    def __init__(self, scenario: Tilt, predictive: Predictive) -> None:
        self.scenario, self.predictive, constraints = scenario, predictive, predictive.constraints
        columns = [position(scenario, name, constraints.table) for name in scenario.columns]
        self.statistics = [Statistic.of(scenario, j, predictive) for j in columns]
        self.target = Target(scenario, constraints)
        self.open = constraints.free[:, columns].any(axis=1)

    def weightings(self, drawn: Tilt, groups: Ints, draw: Draw) -> Iterator[Weighting]:
        """One for each item, on the rows that lack it."""
        for statistic in self.statistics:
            free = self.predictive.constraints.free[:, statistic.column]
            if (gammas := np.nan_to_num(drawn.amounts)[groups] * free).any():
                yield self._weighting(statistic, gammas, draw)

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


def heavy_tails(predictive: Predictive, name: Hashable) -> tuple[bool, bool]:
    """Whether exp(γy) has no normaliser for γ < 0, and for γ > 0."""
    table = predictive.constraints.table
    if table.codebook.variables[name].labels is not None or predictive.has_normal_tails(name):
        return False, False
    support, observed = table.codebook.variables[name].support, table.observed(name)
    down = support.lower == -np.inf and _is_heavy(-observed)
    return down, support.upper == np.inf and _is_heavy(observed)


def _is_heavy(observed: Floats) -> bool:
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
