"""The least departure from MAR that agrees with a known mean or total.

Among all distributions with a given mean, the nearest in Kullback–Leibler divergence is an
exponential tilt. Over components that is π*_g ∝ π_g exp(λ m_g), with m_g the component's mean.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.candidates import Draw
from mnarimpute.errors import ScenarioError, SettingError, require_choice, require_finite
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Estimand, Mean, Total
from mnarimpute.notices import warn
from mnarimpute.phrases import four_digits
from mnarimpute.scenarios import Known, Reweight, Scenario, Tilt
from mnarimpute.scenarios.reweighting import shares
from mnarimpute.scenarios.targets import position
from mnarimpute.scenarios.tilting import heavy_tails
from mnarimpute.sensitivity.paths import ScenarioPath, roots
from mnarimpute.sensitivity.reach import term_to_follow
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.streams import Seed

STRENGTHS = [0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0]  # the search, in log odds per SD
PILOT_ROWS, PILOT_DRAWS = 1000, 64

ScenarioFamily = Callable[[float], Scenario]


def match(
    fit: Fit,
    estimand: Estimand,
    value: Any,
    *,
    using: str = "auto",
    m: int = 20,
    rng: Seed = None,
) -> Scenario:
    """The scenario nearest to MAR under which an estimand comes to a known `value`.

    It is `Known({estimand: value})`, checked to be within reach. For a `Mean` or `Total` of all
    rows, `using="weights"` gives a `Reweight` with weights π* instead, and `"tilt"` a `Tilt`.
    Those match on the draws of this `m` and `rng`, and do not treat the value as known.
    """
    require_choice("using", using, ["auto", "weights", "tilt"])
    shared = SharedDraws.of(fit, m, rng)
    if using == "auto":
        warn(*shared.impute(known := Known({estimand: value})).warnings)
        return known
    value = require_finite("value", value)
    if not isinstance(estimand, Mean | Total) or estimand.by or estimand.where:
        raise SettingError(
            f"using={using!r} takes a Mean or a Total of all rows; got {estimand!r:.80}. Leave it "
            "out."
        )
    term, _ = term_to_follow(shared, estimand, None)
    column = position(Tilt(estimand.y, 0.0), estimand.y, fit.incomplete)
    family, reached = (_weights if using == "weights" else _tilt)(fit, column), list[float]()
    path = ScenarioPath(shared, family, estimand, term, 0.95)
    if (strength := _solve(path, value, reached)) is None:
        limit = min(reached, key=lambda estimate: abs(estimate - value), default=np.nan)
        raise ScenarioError(
            f"{term} cannot be brought to {four_digits(value)} by favouring values like those "
            f"seen: the nearest is {four_digits(limit)}. Leave out using=, or solve for a Scale or "
            "a Shift with tipping_point."
        )
    warn(*path.at(strength).warnings)
    return family(strength)


def _solve(path: ScenarioPath, value: float, reached: list[float]) -> float | None:
    """Double the strength until the value is passed, noting the estimates `reached` on the way."""
    gap = partial(path.gap, "estimate", value)
    try:
        sign, last = -np.sign(gap(0.0)), 0.0
        for strength in (float(sign * size) for size in STRENGTHS):
            reached.append(gap(strength) + value)
            if sign * gap(strength) >= 0:
                return next(iter(roots(gap, sorted([last, strength]))), strength)
            last = strength
    except ScenarioError:
        pass
    return None


def _tilt(fit: Fit, column: int) -> ScenarioFamily:
    """On y, or on log y if the tail is too heavy for that."""
    variable = fit.incomplete.variables[column]
    observed = fit.incomplete.observed(variable.name)
    log = any(heavy_tails(fit.predictive, variable.name)) and bool(observed.min() >= 0)
    sd = float(np.std(np.log(observed[observed > 0]) if log else observed)) or 1.0
    return lambda strength: Tilt(variable.name, strength / sd, log=log)


def _weights(fit: Fit, column: int) -> ScenarioFamily:
    membership, means = _component_means(fit, column)
    under_mar = membership.mean(axis=0)
    means = means - under_mar @ means
    scores = means / (np.sqrt(under_mar @ means**2) or 1.0)

    def family(strength: float) -> Scenario:
        multiplier = np.exp(np.maximum(strength * scores - (strength * scores).max(), -30))
        return Reweight(weights=shares(membership, multiplier).tolist())

    return family


def _component_means(fit: Fit, column: int) -> tuple[Floats, Floats]:
    """Some rows' memberships, and m_g: the effect on y of moving a row into component g.

    It is a regression within rows, so what the covariates explain is not put down to components.
    """
    predictive, reference, table = fit.predictive, fit.ranked().mixture, fit.incomplete
    rows = predictive.in_order(fit.constraints.free[:, column], PILOT_ROWS)
    membership, count = predictive.membership(reference, rows), len(reference.log_weights)
    draw = Draw(reference, 0, np.zeros(len(table.rows), np.int8))
    batches = list(predictive.candidates(draw, rows, np.arange(PILOT_DRAWS)))
    component = np.concatenate([batch.component for batch in batches])
    y = np.concatenate([batch.values[:, :, column] for batch in batches])
    observed = table.observed(table.names[column])
    y = np.clip(np.nan_to_num(y), observed.min(), observed.max())
    y -= y.mean(axis=1, keepdims=True)
    information = np.diag(membership.sum(axis=0) + 1 / PILOT_DRAWS) - membership.T @ membership
    pull = np.bincount(component.ravel(), y.ravel(), count) / PILOT_DRAWS
    return membership, np.linalg.solve(information, pull)
