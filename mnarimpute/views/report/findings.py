"""A report's results, and the sentences that state them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.errors import MnarImputeError
from mnarimpute.inference.known import stated_values
from mnarimpute.notices import Notice
from mnarimpute.phrases import counted, printable
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.scenarios.evidence import Known
from mnarimpute.scenarios.kinds import OnItems, Reweight, Scale, Scenario, Shift, as_list, describe
from mnarimpute.sensitivity import BASELINE, TippingGrid, TippingPoint
from mnarimpute.sensitivity.shared import CRITERIA, Scenarios, SharedDraws, terms_in
from mnarimpute.views import wording
from mnarimpute.views.assumptions import scenario_in_words
from mnarimpute.views.binning import WeightedRows
from mnarimpute.views.messages import warning_in_words
from mnarimpute.views.wording import number, percent, term_in_words, value_of

Family = Callable[..., Scenarios]


class Tipping(NamedTuple):
    """A tipping result, the scenarios that it ran through, and whether the user asked for it."""

    result: TippingPoint | TippingGrid
    family: Family | None = None
    asked: bool = True


class Findings(NamedTuple):
    shared: SharedDraws
    rows: WeightedRows
    table: pd.DataFrame  # by scenario and term, with "MAR" among them
    scenarios: dict[Hashable, Scenarios]
    headline: Hashable | None  # None when every term is withheld
    chosen: bool  # by the user, and not for its risk
    withheld: dict[Hashable, str]  # with the reason for each
    unreached: dict[Hashable, str]  # scenarios, likewise
    tips: list[Tipping]
    warnings: list[Notice]

    def name(self, scenario: Hashable) -> str:
        """A scenario that was given no name is known by its words."""
        own = self.scenarios.get(scenario, [])
        unnamed = as_list(own) and str(scenario).startswith(describe(own))
        return scenario_in_words(own).rstrip(".") if unnamed else printable(scenario)

    def told(self, warning: str) -> str:
        """A warning as the page may show it."""
        terms = {term: term for term in terms_in(self.table)}
        names = {str(name): self.name(name) for name in self.scenarios}
        if isinstance(warning, Notice):
            warning = warning.restated(lambda key, f: names.get(f, f) if key == "subject" else f)

        def name(term: Hashable) -> str:
            return term_in_words(terms[term]) if term in terms else "an estimate not shown here"

        return warning_in_words(warning, self.rows.min_rows, name)


class Card(NamedTuple):
    label: str
    figure: str
    sentence: str


def by_scenario(table: pd.DataFrame, term: Hashable) -> pd.DataFrame:
    """One term's rows, for the scenarios that give it."""
    own = table[table.index.get_level_values("term") == term].droplevel("term")
    return own[own.index != BASELINE].dropna(subset="estimate")


def estimate_line(term: Hashable, under: pd.DataFrame, untested: str = "") -> list[str]:
    """MAR's estimate and interval, the range, the imputed share and the missing information."""
    mar, estimates = under.to_dict("index")["MAR"], under["estimate"]
    shown = partial(value_of, term, error=mar["std_error"])
    span = shown(estimates.min(), estimates.max()) if len(under) > 1 else "not varied"
    shares = percent(mar.get("imputed_share", np.nan)), percent(mar["fmi"])
    interval = "–" if np.isnan(mar["lower"]) else shown(mar["lower"], mar["upper"])
    return [shown(mar["estimate"]), interval, untested or span, *shares]


def headline_cards(found: Findings, untested: str = "") -> Iterator[Card]:
    """The MAR estimate, its range over the scenarios, and its first tipping point."""
    term, under = found.headline, by_scenario(found.table, found.headline)
    tips = [tip for tip in found.tips if tip.result.term == term]
    (mar, interval, span, imputed, _), estimates = estimate_line(term, under), under["estimate"]
    bounded = not np.isnan(under["lower"]["MAR"])
    precision = f"a 95% interval of {interval}" if bounded else "too few units for an interval"
    sentence = (
        f"If nonrespondents are like the respondents who resemble them (MAR), "
        f"{term_in_words(term)} is {mar}, with {precision}."
    )
    share = f" Imputed values make up {imputed} of what it rests on." * (imputed != "–")
    yield Card("If missing at random", mar, sentence + share)
    if untested:
        sentence = f"{untested.capitalize()}, so this says nothing of its risk from nonresponse."
        yield Card("Across the scenarios", "Not tested", sentence)
    elif len(under) > 1:
        low, high = estimates.idxmin(), estimates.idxmax()
        shown = partial(value_of, term, error=under["std_error"]["MAR"])
        sentence = (
            f"Over {counted(len(under), 'scenario')} for how nonrespondents may differ, it runs "
            f"from {shown(estimates.min())} ({found.name(low)}) to {shown(estimates.max())} "
            f"({found.name(high)})."
        )
        unmoved = "None of the scenarios tried moves it."
        yield Card("Across the scenarios", span, unmoved if low == high else sentence)
    if tips or (len(under) > 1 and bounded and not untested):
        yield tipping_card(tips[0], found.rows.min_rows) if tips else _first_to_tip(found, under)


def outside_interval(under: pd.DataFrame) -> pd.Series:
    """One term's estimates that lie outside its MAR interval."""
    estimates = under["estimate"]
    lower, upper = float(under["lower"]["MAR"]), float(under["upper"]["MAR"])
    return estimates[(estimates < lower) | (estimates > upper)]


def _first_to_tip(found: Findings, under: pd.DataFrame) -> Card:
    """Where no curve was traced, the scenarios themselves show what it takes."""
    if (outside := outside_interval(under)).empty:
        sentence = "The estimate stays inside its MAR interval under every scenario tried."
        return Card("Tipping point", "Not reached", sentence)
    mildest = found.name((outside - under["estimate"]["MAR"]).abs().idxmin())
    sentence = f"The mildest scenario that takes it out of its MAR interval is “{mildest}”."
    return Card("Tipping point", f"{len(outside)} of {len(under)} scenarios", sentence)


def tipping_card(tip: Tipping, min_rows: int = 1) -> Card:
    """The finding, and what the scenario really did there. A map has that among the warnings."""
    card = _tipping_finding(tip)
    effects = effects_among(tip.result.warnings) if isinstance(tip.result, TippingPoint) else []
    said = (warning_in_words(own, min_rows) for own in effects)
    return card._replace(sentence=" ".join([card.sentence, *said]))


def _tipping_finding(tip: Tipping) -> Card:
    result = tip.result
    subject = term_in_words(result.term)
    quantity = subject if result.on == "estimate" else f"{CRITERIA[result.on]} for {subject}"
    quantity = wording.capitalised(quantity)
    threshold = wording.threshold_of(result) if tip.asked else "the top of its MAR interval"
    if isinstance(result, TippingGrid):
        count = f"{result.table['tipped'].sum():,} of {len(result.table):,}"
        sentence = f"{quantity} is across {threshold} from MAR's in {count} combinations tried."
        return Card("Tipping map", count, sentence)
    first, last = result.curve.index[[0, -1]]
    step, value = 10 ** np.floor(np.log10((last - first) / 50)), result.value
    if value is None:  # speak of the end that comes nearest
        value = result.curve.index[int((result.curve[result.on] - result.threshold).abs().argmin())]
    value = float(f"{np.round(value / step) * step:.12g}")
    cause = f"the scenario's parameter is {number(value, 10 * step)}"
    with suppress(MnarImputeError):  # rounding can take it out of the family's range
        if tip.family:
            assumption = scenario_in_words(tip.family(value)).rstrip(".")
            cause = assumption[0].lower() + assumption[1:]
    if result.value is None:
        side = "above" if result.curve[result.on].iloc[0] > result.threshold else "below"
        sentence = f"{quantity} stays {side} {threshold} even if {cause}."
        return Card("Tipping point", "Not reached", sentence)
    sentence = f"{quantity} reaches {threshold} if {cause}."
    return Card("Tipping point", _setting(tip, value), sentence)


def _setting(tip: Tipping, k: float) -> str:
    """A value of the parameter, as a change where it is one."""
    scenario = _varied(tip, k)
    if isinstance(scenario, Scale) and scenario.factor == k:
        return f"{(k - 1) * 100:+.4g}%".replace("-", "−")
    if isinstance(scenario, Known):
        return f"{k:,.12g}".replace("-", "−")
    shifted = isinstance(scenario, Shift) and scenario.delta == k
    return ("+" if shifted and k > 0 else "") + number(k)


def _varied(tip: Tipping, *values: float, position: int = 0) -> Any:
    """The part of a tipping family that takes one of its parameters as it is, if there is one."""
    try:
        parts = as_list(tip.family(*values)) if tip.family else []
    except MnarImputeError:
        return None
    return next((part for part in parts if values[position] in _amounts(part)), None)


def _amounts(part: Scenario) -> list[Any]:
    if isinstance(part, Known):
        return [value for own in part.margins.values() for _, value, _ in stated_values(own)]
    return [part.amount if isinstance(part, OnItems) else getattr(part, "factor", None)]


def parameter_names(tip: Tipping) -> list[str]:
    """What to write along a tipping plot's axes."""
    if isinstance(tip.result, TippingGrid):  # at a pair whose two values can be told apart
        values = max(tip.result.table.index, key=lambda pair: pair[0] != pair[1])
        fallbacks = ["First parameter", "Second parameter"]
    else:
        values, fallbacks = tip.result.curve.index[:1], ["The scenario's parameter"]
    wordings = {"factor": "Factor on missing", "delta": "Shift in missing", "gamma": "Tilt (γ) on"}
    wordings["phi"] = "φ of the proxy for"
    names = []
    for position, fallback in enumerate(fallbacks):
        part = _varied(tip, *values, position=position)
        if isinstance(part, OnItems):
            fallback = f"{wordings[part.parameter]} {', '.join(map(printable, part.columns))}"
        if isinstance(part, Known):
            fallback = "The known value"
        names.append("Factor on the top components" if isinstance(part, Reweight) else fallback)
    return names
