"""How far a scenario must go before a conclusion changes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from mnarimpute.display import Shown
from mnarimpute.ecosystem.groups import GroupFits
from mnarimpute.errors import SettingError, require_choice, require_count, require_finite
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis
from mnarimpute.notices import Notice, warn
from mnarimpute.phrases import four_digits
from mnarimpute.sensitivity.paths import ScenarioPath, roots
from mnarimpute.sensitivity.reach import term_to_follow
from mnarimpute.sensitivity.shared import CRITERIA, Scenarios, SharedDraws
from mnarimpute.streams import Seed


@dataclass(frozen=True, eq=False, repr=False)
class TippingPoint(Shown):
    """Where a pooled quantity crosses a threshold.

    Attributes:
        value: The crossing whose estimate is nearest to MAR's; None when nothing tips.
        mc_error: Its standard error over reruns of the imputation. It falls as 1/√m.
        curve: The term's pooled columns at each value of the parameter.
        crossings: Every crossing that was found.
        unreached: Why the scenario could not be reached, by value of the parameter.
    """

    value: float | None
    mc_error: float | None
    curve: pd.DataFrame
    term: Hashable
    on: str
    threshold: float
    crossings: list[float]
    unreached: dict[float, str]
    warnings: list[Notice]

    @property
    def headline(self) -> str:
        what, ends = f"{CRITERIA[self.on].capitalize()} of {self.term}", self.curve.index
        if self.value is None:
            side = "above" if self.curve[self.on].iloc[0] > self.threshold else "below"
            return (
                f"{what} stays {side} {four_digits(self.threshold)} from {four_digits(ends[0])} to "
                f"{four_digits(ends[-1])}: nothing tips."
            )
        return (
            f"{what} reaches {four_digits(self.threshold)} at {four_digits(self.value)} "
            f"(Monte Carlo error {self.mc_error:.2g})."
        )

    @property
    def notes(self) -> list[str]:
        others = [
            f"It also does so at {four_digits(k)}." for k in self.crossings if k != self.value
        ]
        reasons = [*self.unreached.values()][:1]
        missed = ", ".join(map(four_digits, self.unreached))
        return [*others, *(f"Out of reach: {missed}. {why}" for why in reasons), *self.warnings]

    def _brief(self) -> pd.DataFrame:
        return self.curve[["estimate", "lower", "upper", "p_value"]]


def tipping_point(
    fit: Fit | GroupFits,
    make_scenario: Callable[[float], Scenarios],
    estimand: Analysis,
    *,
    threshold: float,
    within: Sequence[float],
    on: str = "estimate",
    term: Hashable | None = None,
    points: int = 11,
    level: float = 0.95,
    m: int = 20,
    rng: Seed = None,
) -> TippingPoint:
    """Find the k `within` two limits at which `make_scenario(k)` takes a result to `threshold`.

    `on` is "estimate", "lower", "upper" or "p_value", and `term` picks one of several terms.
    The curve is traced at `points` values, and each crossing is then solved on the same draws.
    """
    require_criterion(make_scenario, on, threshold)
    require_count("points", points, 2, 1000)
    ends = [require_finite("Each end of within", k) for k in np.ravel(np.asarray(within, object))]
    if len(ends) != 2 or ends[0] == ends[1]:
        raise SettingError(f"within takes two different numbers, such as (1, 2); got {within!r}.")
    shared = SharedDraws.of(fit, m, rng, groups=True)
    term, under_mar = term_to_follow(shared, estimand, term, level)
    path = ScenarioPath(shared, make_scenario, estimand, term, level)
    grid, unreached = path.trace(np.linspace(min(ends), max(ends), points).tolist())
    path.require_moved(on)
    if on == "p_value":  # the window in which zero is not rejected may be narrower than a step
        grid = sorted({*grid, *roots(partial(path.gap, "estimate", 0.0), grid)})
    gap = partial(path.gap, on, threshold)
    crossings, value, error = roots(gap, grid), None, None
    if crossings:
        start = float(under_mar["estimate"])
        value = min(crossings, key=lambda k: abs(path.gap("estimate", start, k)))
        error = path.mc_error(on, value) / _slope(gap, value, grid)
    reported = grid[::-1] if value is None else [value]
    notes = next((path.at(k).warnings for k in reported if path.at(k).warnings), [])
    warn(*notes)
    curve = pd.DataFrame([path.at(k).row for k in grid], pd.Index(grid, name="value"))
    return TippingPoint(value, error, curve, path.term, on, threshold, crossings, unreached, notes)


def require_criterion(make_scenario: object, on: str, threshold: float) -> None:
    if not callable(make_scenario):
        raise SettingError(
            "make_scenario must be a function that gives a scenario, such as "
            f"lambda k: Scale('y', k); got {make_scenario!r:.80}."
        )
    require_choice("on", on, CRITERIA)
    if not 0 < require_finite("threshold", threshold) < 1 and on == "p_value":
        raise SettingError(f"A p-value's threshold lies between 0 and 1; got {threshold!r}.")


def _slope(gap: Callable[[float], float], root: float, grid: list[float]) -> float:
    """Over half a step of the grid, since reweighted draws change in small jumps."""
    a, b = next((a, b) for a, b in pairwise(grid) if a <= root <= b and gap(a) != gap(b))
    near = max(a, root - (b - a) / 4), min(b, root + (b - a) / 4)
    a, b = near if gap(near[0]) != gap(near[1]) else (a, b)
    return abs(gap(b) - gap(a)) / (b - a)
