"""The findings in plain sentences, and the tables behind them."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.errors import MnarImputeError
from mnarimpute.scenarios.kinds import OnItems, Reweight, Scale, Shift, as_list
from mnarimpute.sensitivity import TippingGrid, flags
from mnarimpute.sensitivity.shared import CRITERIA
from mnarimpute.views.report.evidence import Evidence, Tip
from mnarimpute.views.wording import (
    counted,
    number,
    percent,
    plain,
    scenario_in_words,
    term_in_words,
    threshold_of,
    value_of,
)

_FLAGS = {
    "dominates total": "A single imputed value makes up over a tenth of the total of {}.",
    "outside range": "Some nonrespondents lie beyond every respondent in {}, so their values are "
    "extrapolated.",
    "unseen level": "Some nonrespondents have a level of {} at which no one answered.",
}


class Finding(NamedTuple):
    label: str
    figure: str
    sentence: str


class Estimate(NamedTuple):
    """A line of the table of estimates."""

    term: str
    mar: str
    interval: str
    span: str
    imputed: str
    missing_information: str


def findings(evidence: Evidence) -> list[Finding]:
    """The MAR estimate, its range over the scenarios, and the first tipping point."""
    if evidence.headline is None:
        return []
    term, under = evidence.headline, evidence.under(evidence.headline)
    line, subject = estimate_line(term, under), term_in_words(term)
    found = [
        Finding(
            "If missing at random",
            line.mar,
            f"If nonrespondents are like the respondents who resemble them (MAR), {subject} is "
            f"{line.mar}, with a 95% interval of {line.interval}.",
        )
    ]
    if len(under) > 1:
        low, high = under["estimate"].idxmin(), under["estimate"].idxmax()
        error = under.to_dict("index")["MAR"]["std_error"]
        ends = under["estimate"].min(), under["estimate"].max()
        lowest, highest = (value_of(term, end, error=error) for end in ends)
        sentence = (
            f"Over {counted(len(under), 'scenario')} for how nonrespondents may differ, it runs "
            f"from {lowest} ({plain(low)}) to {highest} ({plain(high)})."
        )
        if low == high:
            sentence = "None of the scenarios tried moves it."
        found.append(Finding("Across the scenarios", line.span, sentence))
    if evidence.tips:
        return [*found, tipping_finding(evidence.tips[0])]
    return [*found, _first_to_tip(under)] if len(under) > 1 else found


def _first_to_tip(under: pd.DataFrame) -> Finding:
    """Where no curve was traced, the scenarios themselves show what it takes."""
    mar, estimates = under.to_dict("index")["MAR"], under["estimate"]
    outside = estimates[(estimates < mar["lower"]) | (estimates > mar["upper"])]
    if outside.empty:
        sentence = "The estimate stays inside its MAR interval under every scenario tried."
        return Finding("Tipping point", "Not reached", sentence)
    mildest = plain((outside - mar["estimate"]).abs().idxmin())
    sentence = f"The mildest scenario that takes it out of its MAR interval is “{mildest}”."
    return Finding("Tipping point", f"{len(outside)} of {len(under)} scenarios", sentence)


def estimate_line(term: Hashable, under: pd.DataFrame) -> Estimate:
    mar = under.to_dict("index")["MAR"]

    shown = partial(value_of, term, error=mar["std_error"])
    return Estimate(
        plain(term),
        shown(mar["estimate"]),
        shown(mar["lower"], mar["upper"]),
        shown(under["estimate"].min(), under["estimate"].max()) if len(under) > 1 else "not varied",
        percent(mar.get("imputed_share", np.nan)),
        percent(mar["fmi"]),
    )


def tipping_finding(tip: Tip) -> Finding:
    result = tip.result
    subject = term_in_words(result.term)
    quantity = subject if result.on == "estimate" else f"{CRITERIA[result.on]} for {subject}"
    quantity = quantity[0].upper() + quantity[1:]
    threshold = threshold_of(result)
    if not tip.asked:
        threshold = "the top of its MAR interval"
    if isinstance(result, TippingGrid):
        count = f"{result.table['tipped'].sum():,} of {len(result.table):,}"
        sentence = f"{quantity} is across {threshold} from MAR's in {count} combinations tried."
        return Finding("Tipping map", count, sentence)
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
        return Finding("Tipping point", "Not reached", sentence)
    sentence = f"{quantity} reaches {threshold} if {cause}."
    return Finding("Tipping point", _setting(tip, value), sentence)


def _setting(tip: Tip, k: float) -> str:
    """A value of the parameter, as a change where it is one."""
    scenario = _varied(tip, k)
    if isinstance(scenario, Scale) and scenario.factor == k:
        return f"{(k - 1) * 100:+.4g}%".replace("-", "−")
    shifted = isinstance(scenario, Shift) and scenario.delta == k
    return ("+" if shifted and k > 0 else "") + number(k)


def _varied(tip: Tip, *values: float, position: int = 0) -> Any:
    """The part of a tipping family that takes one of its parameters as it is, if there is one."""
    try:
        parts = as_list(tip.family(*values)) if tip.family else []
    except MnarImputeError:
        return None
    amounts = [
        part.amount if isinstance(part, OnItems) else getattr(part, "factor", None)
        for part in parts
    ]
    return next((p for p, a in zip(parts, amounts, strict=True) if a == values[position]), None)


def parameter_names(tip: Tip) -> list[str]:
    """What to write along a tipping plot's axes."""
    values: tuple[float, ...]
    if isinstance(tip.result, TippingGrid):
        values = next(
            (x, y) for x, y in tip.result.table.index if x != y or len(tip.result.table) < 2
        )
        fallbacks = ["First parameter", "Second parameter"]
    else:
        values, fallbacks = (tip.result.curve.index[0],), ["The scenario's parameter"]
    wordings = {"factor": "Factor on missing", "delta": "Shift in missing", "gamma": "Tilt (γ) on"}
    names = []
    for position, fallback in enumerate(fallbacks):
        part = _varied(tip, *values, position=position)
        if isinstance(part, OnItems):
            fallback = f"{wordings[part.parameter]} {', '.join(map(plain, part.columns))}"
        names.append("Factor on the top components" if isinstance(part, Reweight) else fallback)
    return names


def cautions(evidence: Evidence) -> Iterator[str]:
    """The flags on single imputations, told by column so that no row is named."""
    found = flags(evidence.pictured["MAR"])
    for flag, columns in found.groupby("flag")["column"]:
        if wording := _FLAGS.get(str(flag)):
            yield (
                wording.format(", ".join(map(repr, columns.unique()))) + " flags() lists the rows."
            )
