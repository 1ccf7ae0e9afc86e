"""The explorer's controls. Each kind of scenario has one entry in `ITEM_CONTROLS`.

The browser sends only numbers. What each means is looked up here, so it can send no code.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.phrases import printable
from mnarimpute.scenarios.kinds import Reweight, Scale, Scenario, Shift, Tilt, as_list
from mnarimpute.scenarios.tilting import heavy_tails
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.sensitivity.shared import Scenarios
from mnarimpute.views.binning import WeightedRows, round_step
from mnarimpute.views.wording import number

WHOM = {"all": "All who have gaps", "unit": "Unit nonrespondents", "item": "Item nonrespondents"}
OUT_OF_STEP = "The page sent a setting that it does not have. Reload the page."
MOST_LEVELS = 30
_STEPS = range(-10, 11)
_RATIOS = [1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10]
_WEIGHTS = [1.25, 1.5, 2, 3, 4, 6, 10, 20, 50, 100]  # a rare component needs a large one to count


class Unit(NamedTuple):
    """What is typed, and its way to a scenario's parameter and back."""

    sign: str
    parameter: Callable[[float], float] = float
    typed: Callable[[float], float] = float
    least: float = -math.inf


class Control(NamedTuple):
    """One number of a scenario, with a slider and a box to type in."""

    label: str
    hint: str
    unit: Unit
    stops: Sequence[float]  # of the slider
    neutral: float  # gives MAR
    make: Callable[[float], Scenario]  # of the parameter
    group: str = ""  # the controls that are on screen together

    def part(self, value: float, whom: str) -> Scenario:
        if value < self.unit.least:
            raise ScenarioError(f"{self.label} must be at least {number(self.unit.least)}.")
        return replace(self.make(self.unit.parameter(value)), rows=whom)


class Settings(NamedTuple):
    """What the page shows: the value of each control that is moved, and whom it applies to."""

    values: dict[int, float]
    whom: str = "all"


class Item(NamedTuple):
    """What the controls of one item depend on."""

    name: Hashable
    numeric: bool
    levels: list[Any]  # of a category
    spread: float
    log: bool  # it is an amount, to be tilted by doublings
    heavy: bool

    @classmethod
    def of(cls, fit: Fit, rows: WeightedRows, name: Hashable) -> "Item":
        variable, observed = rows.codebook.variables[name], rows.observed(name).values.ravel()
        numeric, levels = rows.is_numeric(name), []
        if not numeric:
            atoms = variable.support.atoms
            common = np.argsort([-np.sum(observed == atom) for atom in atoms])[:MOST_LEVELS]
            levels = variable.values(atoms[np.sort(common)]).tolist()
        if variable.kind in ("binary", "nominal"):
            return cls(name, numeric, levels, spread=0, log=False, heavy=False)
        # Half the central range is the SD of a normal column, and a few giants do not inflate it.
        spread = float(np.ptp(np.quantile(observed, [0.16, 0.84])) / 2 or observed.std() or 1)
        heavy = any(heavy_tails(fit.predictive, name))
        amount = heavy or isinstance(next(ladder(rows.incomplete, name)).scenario, Scale)
        log = bool(observed.min() >= 0 and observed.any() and amount)
        return cls(name, numeric, levels, spread, log, heavy)


def _both_ways(ratios: Sequence[float]) -> list[float]:
    return [*(float(f"{1 / ratio:.3g}") for ratio in ratios[::-1]), 1, *ratios]


def _odds(step: float) -> Unit:
    """An odds ratio for this much of the tilted quantity."""
    return Unit("×", lambda odds: math.log(odds) / step, lambda g: math.exp(g * step), 1e-6)


_TIMES = Unit("×", least=0)
_CHANGE = Unit("%", lambda change: (100 + change) / 100, lambda factor: 100 * factor - 100, -100)
_SHARE = Unit("%", lambda share: share / 100, lambda weight: 100 * weight, 0)


def _scale(item: Item) -> Iterator[Control]:
    if item.numeric:
        stops = [5 * k for k in _STEPS]
        yield Control("Scale", "higher or lower", _CHANGE, stops, 0, lambda k: Scale(item.name, k))


def _shift(item: Item) -> Iterator[Control]:
    if item.numeric:
        stops = [float(f"{k * round_step(item.spread / 15):.6g}") for k in _STEPS]
        yield Control("Shift", "in its units", Unit(""), stops, 0, lambda k: Shift(item.name, k))


def _tilt(item: Item) -> Iterator[Control]:
    per, step, ratios = "doubling", math.log(2), [1 + k / 20 for k in range(1, 11)]
    if not item.spread or (item.heavy and not item.log):
        return
    if not item.log:  # an amount spans many doublings, which is why its steps are smaller
        step = round_step(item.spread * (1.5 if item.numeric else 1))
        per, ratios = number(step), _RATIOS
    hint, stops = f"odds of nonresponse per {per}", _both_ways(ratios)
    yield Control("Tilt", hint, _odds(step), stops, 1, lambda k: Tilt(item.name, k, item.log))


def _tilt_levels(item: Item) -> Iterator[Control]:
    def control(level: Any) -> Control:
        label, stops = f"Odds of {printable(level)}", _both_ways(_RATIOS)
        return Control(label, "", _odds(1), stops, 1, lambda k: Tilt(item.name, k, level=level))

    return map(control, item.levels)


def _top_part(item: Item) -> Iterator[Control]:
    def control(top: float) -> Control:
        def make(factor: float) -> Scenario:
            return Reweight(top=top, factor=factor, rank_by=item.name)

        hint = "weight of its highest components"
        return Control(f"Top {top:.0%}", hint, _TIMES, _both_ways(_WEIGHTS), 1, make)

    return map(control, [0.1, 0.25] * item.numeric)


ITEM_CONTROLS: list[Callable[[Item], Iterator[Control]]] = [
    _scale,
    _shift,
    _tilt,
    _tilt_levels,
    _top_part,
]


def _component_controls(rank: int, share: float) -> Iterator[Control]:
    def multiplied(factor: float) -> Scenario:
        return Reweight(multiply={rank: factor})

    def set_to(weight: float) -> Scenario:
        return Reweight(weights={rank: weight})

    yield Control(f"Rank {rank}", "", _TIMES, _both_ways(_WEIGHTS), 1, multiplied, "multiply")
    stops = sorted({*range(0, 101, 2), neutral := float(f"{100 * share:.2g}")})
    yield Control(f"Rank {rank}", "", _SHARE, stops, neutral, set_to, "weights")


def controls_for(fit: Fit, rows: WeightedRows, shares: Floats) -> list[Control]:
    """Each item's, in a group named by its position; then those of components with these shares."""
    items = [Item.of(fit, rows, name) for name in rows.items_with_gaps]
    of_items = [
        control._replace(group=str(place))
        for place, item in enumerate(items)
        for kind in ITEM_CONTROLS
        for control in kind(item)
    ]
    ranks = enumerate(shares, 1) if len(shares) > 1 and np.isfinite(shares).all() else ()
    return of_items + [own for rank, share in ranks for own in _component_controls(rank, share)]


def read_settings(controls: Sequence[Control], message: Any) -> Settings:
    """Check what the browser sent."""
    places = {str(place): place for place in range(len(controls))}
    values, whom = (message.get(k) if isinstance(message, dict) else None for k in Settings._fields)
    if not isinstance(values, dict) or whom not in list(WHOM):
        raise SettingError(OUT_OF_STEP)
    if not all(key in places and is_number(value) for key, value in values.items()):
        raise SettingError(OUT_OF_STEP)
    return Settings({places[key]: value for key, value in values.items()}, whom)


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e100


def scenario_at(controls: Sequence[Control], settings: Settings) -> list[Scenario]:
    """The scenario that the settings stand for. The ranks of one form make one `Reweight`."""
    parts: list[Scenario] = []
    forms: dict[str, Any] = {"multiply": {}, "weights": {}}
    for place, value in sorted(settings.values.items()):
        if value != (control := controls[place]).neutral:
            part = control.part(value, settings.whom)
            if control.group in forms:
                forms[control.group] |= getattr(part, control.group)
            else:
                parts.append(part)
    by_rank = [Reweight(**{form: own}, rows=settings.whom) for form, own in forms.items() if own]
    return [*by_rank, *parts]


def settings_for(controls: Sequence[Control], scenario: Scenarios) -> Settings | None:
    """The settings that give a scenario, if there are any."""
    parts = as_list(scenario)
    values, whom = {}, parts[0].rows
    for part in (single for own in parts for single in _one_rank_each(own)):
        for place, control in enumerate(controls):
            for amount in _numbers_in(part):
                with suppress(ScenarioError, OverflowError):
                    if repr(replace(control.make(amount), rows=whom)) == repr(part):
                        values[place] = float(f"{control.unit.typed(amount):.10g}")
    settings = Settings(values, whom)
    return settings if repr(scenario_at(controls, settings)) == repr(parts) else None


def _one_rank_each(part: Scenario) -> list[Scenario]:
    for form in ("multiply", "weights"):
        if isinstance(part, Reweight) and (by_rank := getattr(part, form)):
            changes: list[Any] = [{form: {rank: value}} for rank, value in by_rank.items()]
            return [replace(part, **change) for change in changes]
    return [part]


def _numbers_in(part: Scenario) -> list[float]:
    stated = (own.values() if isinstance(own, dict) else [own] for own in vars(part).values())
    return [float(value) for own in stated for value in own if isinstance(value, Real)]
