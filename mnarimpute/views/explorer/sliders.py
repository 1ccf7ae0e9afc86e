"""The sliders, and the scenario that their positions stand for.

The browser sends positions alone. What each means is looked up here, so it can send no code.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.phrases import printable
from mnarimpute.scenarios.kinds import Reweight, Scale, Scenario, Shift, Tilt
from mnarimpute.scenarios.tilting import heavy_tails
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.views.binning import WeightedRows, round_step
from mnarimpute.views.wording import number, percent

REACH = 10  # positions run from −REACH to REACH, and 0 is MAR
RATIOS = [1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10]
WHOM = {"all": "All who have gaps", "unit": "Unit nonrespondents", "item": "Item nonrespondents"}

_STEPS = range(-REACH, REACH + 1)
_FACTORS = [*(1 / ratio for ratio in RATIOS[::-1]), 1, *RATIOS]
_TIMES = [*(f"÷ {ratio:g}" for ratio in RATIOS[::-1]), "× 1", *(f"× {ratio:g}" for ratio in RATIOS)]


class Slider(NamedTuple):
    label: str
    hint: str
    values: Sequence[float]
    shown: Sequence[str]
    item: Hashable | None = None
    make: Callable[..., Scenario] | None = None  # None for a component, which has its rank
    rank: int = 0


def component_sliders(fit: Fit, rows: WeightedRows) -> Iterator[Slider]:
    table = fit.components()
    j = next((j for j, name in enumerate(fit.items) if rows.is_numeric(name)), 0)
    for rank, (weight, centre) in enumerate(table.iloc[:, [0, 2 + j]].to_numpy(object), 1):
        typical = number(centre) if isinstance(centre, float) else printable(centre)
        hint = f"{percent(weight)} · {typical} {printable(fit.items[j])}"
        yield Slider(f"Rank {rank}", hint, _FACTORS, _TIMES, rank=rank)


def item_sliders(fit: Fit, rows: WeightedRows, item: Hashable) -> Iterator[Slider]:
    """Shift, scale and tilt for a number; for a category, the odds of one level."""
    logs = [math.log(factor) for factor in _FACTORS]
    usual = next(ladder(rows.incomplete, item)).scenario
    if isinstance(usual, Tilt) and usual.level is not None:
        hint = f"odds of {printable(usual.level)}"
        yield Slider("Tilt", hint, logs, _TIMES, item, partial(Tilt, item, level=usual.level))
        return
    observed = rows.observed(item).values.ravel()
    # Half the central range is the SD of a normal column, and a few giants do not inflate it.
    spread = float(np.ptp(np.quantile(observed, [0.16, 0.84])) / 2 or observed.std() or 1)
    if rows.is_numeric(item):
        deltas = [float(f"{k * round_step(spread / REACH / 1.5):.6g}") for k in _STEPS]
        shown = ["+" * (delta > 0) + number(delta) for delta in deltas]
        yield Slider("Shift", "in its own units", deltas, shown, item, partial(Shift, item))
        factors = [(20 + k) / 20 for k in _STEPS]
        shown = [f"{'+' * (k > 0)}{number(5 * k)}%" for k in _STEPS]
        yield Slider("Scale", "in percent", factors, shown, item, partial(Scale, item))
    heavy = any(heavy_tails(fit.predictive, item))
    log = bool(observed.min() >= 0 and observed.any() and (heavy or isinstance(usual, Scale)))
    if log:  # an amount spans many doublings, so the steps are small
        ratios = [1 + abs(k) / 20 for k in _STEPS]
        gammas = [math.copysign(math.log2(r), k) for k, r in zip(_STEPS, ratios, strict=True)]
        shown = [f"{'÷' if k < 0 else '×'} {r:g}" for k, r in zip(_STEPS, ratios, strict=True)]
        hint = "odds of nonresponse per doubling"
        yield Slider("Tilt", hint, gammas, shown, item, partial(Tilt, item, log=True))
    elif not heavy:
        unit = round_step(1.5 * spread if rows.is_numeric(item) else spread)
        hint, gammas = f"odds of nonresponse per {number(unit)}", [value / unit for value in logs]
        yield Slider("Tilt", hint, gammas, _TIMES, item, partial(Tilt, item))


def scenario_at(sliders: Sequence[Slider], positions: Any, whom: Any) -> list[Scenario]:
    """The scenario that the browser's message stands for."""
    if not (isinstance(positions, list | tuple) and len(positions) == len(sliders)):
        raise SettingError("The page and the explorer are out of step. Reload the page.")
    if not all(type(k) is int and k in _STEPS for k in positions) or whom not in list(WHOM):
        raise ScenarioError("The page sent a setting that it does not have. Reload the page.")
    moved = [(s, s.values[k + REACH]) for s, k in zip(sliders, positions, strict=True) if k]
    multiply = {slider.rank: value for slider, value in moved if slider.rank}
    parts = [slider.make(value, rows=whom) for slider, value in moved if slider.make]
    return [Reweight(multiply=multiply, rows=whom), *parts] if multiply else parts
