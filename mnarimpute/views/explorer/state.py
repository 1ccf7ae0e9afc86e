"""What the explorer computes, apart from the page that shows it.

The browser sends slider positions alone. What each means is looked up here, so it can send no code.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Estimand
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.notices import recording
from mnarimpute.phrases import printable
from mnarimpute.scenarios.kinds import MAR, Reweight, Scale, Scenario, Shift, Tilt, as_list
from mnarimpute.scenarios.tilting import heavy_tails
from mnarimpute.sensitivity.comparing import BASELINE, stacked
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, terms_in
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.streams import Seed
from mnarimpute.study import study_of
from mnarimpute.views.binning import WeightedRows, round_step
from mnarimpute.views.wording import number, percent

CURRENT = "On the sliders"
MOST_KEPT, LONGEST_NAME = 20, 80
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


class ScenarioResult:
    """One scenario's imputations, and the estimates asked of them so far."""

    def __init__(self, imputations: Imputations) -> None:
        self.imputations, self.warnings = imputations, list(imputations.warnings)
        self._pooled: dict[int, pd.DataFrame] = {}

    def pooled(self, estimand: Estimand) -> pd.DataFrame:
        if id(estimand) not in self._pooled:
            with recording() as notes:
                self._pooled[id(estimand)] = self.imputations.pool(estimand)
            self.warnings += notes
        return self._pooled[id(estimand)]


class ExplorerState:
    """One fit with its sliders, its terms, and its results under MAR and the given scenarios."""

    def __init__(
        self,
        fit: Fit,
        scenarios: Mapping[str, Scenarios],
        estimand: Estimand | Sequence[Estimand] | None,
        m: int,
        rng: Seed,
    ) -> None:
        self.fit, self.rows = fit, WeightedRows(fit)
        self.shared = SharedDraws.of(fit, m, fit.seed if rng is None else rng)
        self.items = self.rows.items_with_gaps
        if not self.items:
            raise SettingError("No item has a gap, so there is no scenario to explore.")
        usual = default_estimands(fit, self.rows.items, self.rows.weighted)
        self.estimands = usual if estimand is None else estimands_in(estimand)
        if not self.estimands:
            raise SettingError("The explorer takes estimands such as Mean('y'), not a function.")
        self.mar = self.impute(MAR())
        self.terms = [(t, own) for own in self.estimands for t in terms_in(self.mar.pooled(own))]
        self.given: dict[str, ScenarioResult] = {}
        for name, scenario in scenarios.items():
            if as_list(scenario):
                self.given[free_name(str(name), self.given)] = self.impute(scenario)
        self.sliders = [*component_sliders(fit, self.rows)]
        self.sliders += [own for item in self.items for own in item_sliders(fit, self.rows, item)]
        with suppress(ScenarioError):  # load the kernels now, so that the first move is quick too
            self.impute(Reweight(multiply={1: 2}))

    def impute(self, scenario: Scenarios) -> ScenarioResult:
        return ScenarioResult(self.shared.impute(scenario))

    def item_of(self, estimand: Estimand) -> int:
        """The position of the item that the plots and sliders turn to."""
        read = estimand.columns(self.fit.data.columns)
        return next((self.items.index(name) for name in read if name in self.items), 0)

    def study(self, results: Mapping[str, ScenarioResult]) -> str:
        scenarios = {name: own.imputations.scenarios for name, own in results.items()}
        m, seed = self.shared.m, self.shared.seed
        return study_of(self.fit, scenarios, self.estimands, m=m, rng=seed).text()

    def why_no_study(self) -> str | None:
        """A study file cannot state all that Python can, such as a function in `where`."""
        try:
            self.study(self.given)
        except SettingError as error:
            return str(error)
        return None


def term_table(
    results: Mapping[str, ScenarioResult], term: Hashable, estimand: Estimand
) -> pd.DataFrame:
    """One term under each scenario, as from `compare`."""
    return stacked({name: own.pooled(estimand).reindex([term]) for name, own in results.items()})


def free_name(wished: str, kept: Mapping[str, ScenarioResult]) -> str:
    """A name that no other scenario has."""
    stem = " ".join(wished.split())[:LONGEST_NAME] or f"Scenario {len(kept) + 1}"
    names = [stem, *(f"{stem} ({k})" for k in range(2, len(kept) + 4))]
    return next(name for name in names if name not in (*kept, "MAR", CURRENT, BASELINE))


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
