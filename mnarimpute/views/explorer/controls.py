"""The explorer's controls. Each kind of scenario has one entry in `ITEM_CONTROLS`.

The browser sends only numbers. What each means is looked up here, so it can send no code.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import starmap
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Estimand, Mean, Proportion, Total
from mnarimpute.inference.terms import Term
from mnarimpute.notices import recording
from mnarimpute.phrases import level_label, printable
from mnarimpute.scenarios.evidence import Known, Like, Proxy
from mnarimpute.scenarios.kinds import Reweight, Scale, Scenario, Shift, Tilt, as_list
from mnarimpute.scenarios.proxy import STRONG, USELESS
from mnarimpute.scenarios.tilting import heavy_tails
from mnarimpute.sensitivity.baseline import sample_of
from mnarimpute.sensitivity.indicators import proxies
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.sensitivity.shared import Scenarios, terms_in
from mnarimpute.views.assumptions import group_in_words
from mnarimpute.views.binning import WeightedRows, round_step
from mnarimpute.views.explorer.evidence import (
    conditions_on,
    reference_groups,
    stops_around,
    upper_quarter,
)
from mnarimpute.views.wording import condition_in_words, number

WHOM = {"all": "All who have gaps", "unit": "Unit nonrespondents", "item": "Item nonrespondents"}
OUT_OF_STEP = "The page sent a setting that it does not have. Reload the page."
MOST_LEVELS, MOST_KNOWN_LEVELS = 30, 8
_STEPS = range(-10, 11)
_RATIOS = [1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10]
_WEIGHTS = [1.25, 1.5, 2, 3, 4, 6, 10, 20, 50, 100]  # a rare component needs a large one to count


class Unit(NamedTuple):
    """What is typed, and its way to a scenario's parameter and back."""

    sign: str
    parameter: Callable[[float], float] = float
    typed: Callable[[float], float] = float
    least: float = -math.inf
    most: float = math.inf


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
        if value > self.unit.most:
            raise ScenarioError(f"{self.label} must be at most {number(self.unit.most)}.")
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
    conditions: list[str]  # whose odds can be tilted
    proxy: float  # its correlation with its proxy; 0 if it has none
    under_mar: Imputations

    @classmethod
    def of(
        cls, fit: Fit, under_mar: Imputations, estimands: Sequence[Estimand], name: Hashable
    ) -> "Item":
        rows = WeightedRows(fit, min_rows=1)
        variable, observed = rows.codebook.variables[name], rows.observed(name).values.ravel()
        conditions = conditions_on(name, fit, estimands)
        proxy = sum(own.pattern.r for _, own in proxies(fit, sample_of(under_mar), [name]))
        numeric, levels = rows.is_numeric(name), []
        if not numeric:
            atoms = variable.support.atoms
            common = np.argsort([-np.sum(observed == atom) for atom in atoms])[:MOST_LEVELS]
            levels = variable.values(atoms[np.sort(common)]).tolist()
        if variable.kind in ("binary", "nominal"):
            return cls(name, numeric, levels, 0, False, False, conditions, proxy, under_mar)
        # Half the central range is the SD of a normal column, and a few giants do not inflate it.
        spread = float(np.ptp(np.quantile(observed, [0.16, 0.84])) / 2 or observed.std() or 1)
        heavy = any(heavy_tails(fit.predictive, name))
        amount = heavy or isinstance(next(ladder(rows.incomplete, name)).scenario, Scale)
        log = bool(observed.min() >= 0 and observed.any() and amount)
        conditions = conditions or upper_quarter(name, observed) * numeric
        return cls(name, numeric, levels, spread, log, heavy, conditions, proxy, under_mar)


def _both_ways(ratios: Sequence[float]) -> list[float]:
    return [*(float(f"{1 / ratio:.3g}") for ratio in ratios[::-1]), 1, *ratios]


def _odds(step: float) -> Unit:
    """An odds ratio for this much of the tilted quantity."""
    return Unit("×", lambda odds: math.log(odds) / step, lambda g: math.exp(g * step), 1e-6)


_TIMES = Unit("×", least=0)
_CHANGE = Unit("%", lambda change: (100 + change) / 100, lambda factor: 100 * factor - 100, -100)
_SHARE = Unit("%", lambda share: share / 100, lambda weight: 100 * weight, 0, 100)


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


def _odds_of(label: str, item: Item, **which: Any) -> Control:
    """A tilt of the odds of one level or condition."""
    return Control(label, "", _odds(1), _both_ways(_RATIOS), 1, partial(Tilt, item.name, **which))


def _tilt_levels(item: Item) -> Iterator[Control]:
    return (_odds_of(f"Odds of {printable(own)}", item, level=own) for own in item.levels)


def _top_part(item: Item) -> Iterator[Control]:
    def control(top: float) -> Control:
        def make(factor: float) -> Scenario:
            return Reweight(top=top, factor=factor, rank_by=item.name)

        hint = "weight of its highest components"
        return Control(f"Top {top:.0%}", hint, _TIMES, _both_ways(_WEIGHTS), 1, make)

    return map(control, [0.1, 0.25] * item.numeric)


def _tilt_conditions(item: Item) -> Iterator[Control]:
    for when in item.conditions:
        yield _odds_of(f"Odds that {condition_in_words(when)}", item, when=when)


def _proxy(item: Item) -> Iterator[Control]:
    if item.proxy >= USELESS:
        hint = (
            f"at 1, response depends on the answer alone{' (weak proxy)' * (item.proxy < STRONG)}"
        )
        unit, stops = Unit("", least=0, most=1), [k / 10 for k in range(11)]
        yield Control("Proxy φ", hint, unit, stops, 0, lambda phi: Proxy(item.name, phi))


def _known(item: Item) -> Iterator[Control]:
    """Each starts at its estimate under MAR, and reaches as far as a large departure would."""
    name: Any = item.name
    table, hint = item.under_mar.incomplete, "from a register or a census"
    imputed = item.under_mar.gaps(name).mean()

    def under_mar(estimand: Estimand) -> pd.DataFrame:
        with recording():
            return item.under_mar.combined(estimand)

    def amount(label: str, estimand: Estimand, value: float, reach: float) -> Control:
        stops, start = stops_around(value, reach)
        return Control(label, hint, Unit(""), stops, start, lambda k: Known({estimand: k}))

    def share(level: Any, value: float) -> Control:
        def make(k: float) -> Scenario:
            return Known({Proportion(name): {level_label(level): k}})

        stops, start = stops_around(100 * value, 100 * imputed * value * (1 - value))
        stops = [stop for stop in stops if 0 <= stop <= 100]
        return Control(f"Known share of {printable(level)}", hint, _SHARE, stops, start, make)

    if item.spread and table.codebook.variables[name].labels is None:
        mean = under_mar(Mean(name))["estimate"].item()
        reach = imputed * (abs(mean) if item.log and mean else item.spread) / 2
        yield amount("Known mean", Mean(name), mean, reach)
        if item.log and mean and sample_of(item.under_mar).weighted:
            total = under_mar(Total(name))["estimate"].item()
            yield amount("Known total", Total(name), total, reach * abs(total / mean))
    elif 1 < len(item.levels) <= MOST_KNOWN_LEVELS:
        shares = under_mar(Proportion(name))
        pairs = zip(terms_in(shares), shares["estimate"], strict=True)
        found = [(term.level, p) for term, p in pairs if isinstance(term, Term) and 0 < p < 1]
        yield from starmap(share, found[len(found) == 2 :])


ITEM_CONTROLS: list[Callable[[Item], Iterator[Control]]] = [
    _scale,
    _shift,
    _tilt,
    _tilt_levels,
    _tilt_conditions,
    _top_part,
    _known,
    _proxy,
]


def _component_controls(rank: int, share: float) -> Iterator[Control]:
    def multiplied(factor: float) -> Scenario:
        return Reweight(multiply={rank: factor})

    def set_to(weight: float) -> Scenario:
        return Reweight(weights={rank: weight})

    yield Control(f"Rank {rank}", "", _TIMES, _both_ways(_WEIGHTS), 1, multiplied, "multiply")
    stops = sorted({*range(0, 101, 2), neutral := float(f"{100 * share:.2g}")})
    yield Control(f"Rank {rank}", "", _SHARE, stops, neutral, set_to, "weights")


def _group_control(group: Like) -> Control:
    """A switch, which the page shows as one entry of a menu."""
    switch = Unit("", least=1, most=1)
    return Control(group_in_words(group), "", switch, [0, 1], 0, lambda _: group, "like")


def controls_for(fit: Fit, items: Sequence[Item], shares: Floats) -> list[Control]:
    """Each item's, in a group named by its position; those of reference groups; and those of
    components with these shares.
    """
    of_items = [
        control._replace(group=str(place))
        for place, item in enumerate(items)
        for kind in ITEM_CONTROLS
        for control in kind(item)
    ]
    ranks = enumerate(shares, 1) if len(shares) > 1 and np.isfinite(shares).all() else ()
    of_ranks = (own for rank, share in ranks for own in _component_controls(rank, share))
    return [*of_items, *map(_group_control, reference_groups(fit)), *of_ranks]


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


def _numbers_in(stated: Any) -> list[float]:
    """The parameters that a scenario could have been made from."""
    if isinstance(stated, Like):
        return [1.0]
    if isinstance(stated, Scenario | dict):
        entries = (stated if isinstance(stated, dict) else vars(stated)).values()
        return [value for own in entries for value in _numbers_in(own)]
    return [float(stated)] if isinstance(stated, Real) else []
