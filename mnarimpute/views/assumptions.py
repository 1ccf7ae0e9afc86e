"""What a scenario assumes, in words. Each kind of scenario has one entry in `ASSUMPTIONS`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from mnarimpute.inference import Proportion, Quantile, Ratio
from mnarimpute.inference.design import as_names
from mnarimpute.inference.known import stated_values
from mnarimpute.inference.terms import Term, heading
from mnarimpute.phrases import printable
from mnarimpute.scenarios.evidence import Known, Like, Proxy
from mnarimpute.scenarios.kinds import (
    Distribution,
    Moving,
    OnItems,
    Reweight,
    Scale,
    Scenario,
    Shift,
    Tilt,
    as_list,
)
from mnarimpute.sensitivity.shared import Scenarios
from mnarimpute.views.wording import condition_in_words, levels_in_words, number, term_in_words

_ROWS = {"unit": ", for those who answered nothing", "item": ", for those who answered in part"}


def scenario_in_words(scenario: Scenarios) -> str:
    """What a scenario assumes of nonrespondents.

    >>> scenario_in_words(Scale("revenue", 1.2, rows="unit"))
    'Missing revenue is 20% higher than under MAR, for those who answered nothing.'
    """
    parts = [f"{ASSUMPTIONS.get(type(p), _settings)(p)}{_whom(p)}." for p in as_list(scenario)]
    return printable(" ".join(parts)) or "Nonrespondents are like respondents who resemble them."


def _whom(scenario: Scenario) -> str:
    where = scenario.where
    limit = f", where {condition_in_words(where)}" if isinstance(where, str) else ", in chosen rows"
    return _ROWS.get(scenario.rows, "") + limit * (where is not None)


def _amount(value: Any, say: Callable[[float], str]) -> str:
    """A number, or the range of a distribution."""
    if not isinstance(value, Distribution):
        return say(float(value))
    low, high = (say(float(f"{value.ppf(q):.3g}")) for q in (0.025, 0.975))
    return f"between {low} and {high} (with 95% probability)"


def _by_group(scenario: OnItems, say: Callable[[float], str], after: str = "") -> str:
    if not isinstance(scenario.amount, Mapping):
        return _amount(scenario.amount, say) + after
    return ", and ".join(
        f"{_amount(value, say)}{after} where {levels_in_words(((scenario.by, group),))}"
        for group, value in scenario.amount.items()
    )


def _moved(scenario: Moving, say: Callable[[float], str]) -> str:
    names = ", ".join(map(printable, scenario.columns))
    verb = "is" if len(scenario.columns) == 1 else "are each"
    cut = ", cut at the bounds" * (scenario.at_bound == "cut")
    return f"Missing {names} {verb} {_by_group(scenario, say, ' than under MAR')}{cut}"


def _percent_change(factor: float) -> str:
    return f"{abs(factor - 1) * 100:.4g}% {'lower' if factor < 1 else 'higher'}"


def _change(delta: float) -> str:
    size = abs(delta)  # one that was typed is exact in a few digits
    shown = f"{size:,.15g}" if float(f"{size:.6g}") == size else number(size)
    return f"{shown} {'lower' if delta < 0 else 'higher'}"


def _ratio(log_ratio: float) -> str:
    """exp of it, with the digits that tell it from 1."""
    ratio = math.exp(min(log_ratio, 700))
    return f"{float(f'{ratio - 1:.3g}') + 1:,.12g}" if 0.5 < ratio < 2 else number(ratio)


def _tilt(scenario: Tilt) -> str:
    names = " or ".join(map(printable, scenario.columns))
    cause, size = f"Each unit of {names}", 1.0
    if scenario.when is not None:
        ratios = _by_group(scenario, _ratio)
        return (
            f"The odds that {condition_in_words(scenario.when)} are {ratios} times those under MAR"
        )
    if scenario.level is not None:
        cause = f"Having {names} = {printable(scenario.level)}"
    elif scenario.log:
        cause, size = f"Doubling {names}", math.log(2)
    ratios = _by_group(scenario, lambda gamma: _ratio(size * gamma))
    return f"{cause} multiplies the odds of nonresponse by {ratios}"


def _reweight(scenario: Reweight) -> str:
    def by_rank(form: Any, sign: str, say: Callable[[float], str]) -> str:
        return ", ".join(f"rank {k} {sign}{_amount(value, say)}" for k, value in form.items())

    words = "Nonrespondents fall into the components as under MAR"
    if scenario.multiply is not None:
        changes = by_rank(scenario.multiply, "× ", number)
        words = f"Nonrespondents fall into the components with other weights: {changes}"
    elif scenario.weights is not None:
        shares = by_rank(scenario.weights, "has ", lambda share: f"{number(100 * share)}%")
        words = f"Nonrespondents fall into the components in set shares: {shares}"
    elif (top := scenario.top) is not None:
        part = f"{number(100 * top)}% of units" if isinstance(top, float) else f"{top} components"
        words = f"Nonrespondents are all like the top {part}"
        if scenario.factor is not None:
            times = _amount(scenario.factor, number)
            words = f"The top {part} weigh {times} times as much as under MAR"
    if scenario.rank_by is not None:
        words += f", ranked by {scenario.rank_by}"
    if scenario.origin == "mean":
        words += ", with the most extreme ranked first"
    if scenario.concentration is not None:
        words += f", as uncertain as if learnt from {number(scenario.concentration)} of them"
    return words


def _known(scenario: Known) -> str:
    known = " and ".join(_margin(*pair) for pair in scenario.margins.items())
    return f"Nonrespondents differ just enough to give {known}"


def _margin(estimand: Any, given: Any) -> str:
    """Values are given for the whole population alone: a domain's could be one unit's."""
    stated, name = list(stated_values(given)), printable(estimand.y)
    what = f"{type(estimand).__name__.lower()} of {name}"
    if isinstance(estimand, Ratio):
        what += f" to {printable(estimand.x)}"
    if isinstance(estimand, Quantile) and isinstance(estimand.q, float):
        what = term_in_words(Term.of("quantile", f"{name}, {estimand.q}", [name])).removeprefix(
            "the "
        )
    if estimand.by or estimand.where or len(stated) > 1:
        by = ", ".join(printable(heading(own)) for own in as_names(estimand.by, "by"))
        where = f" where {condition_in_words(estimand.where)}" if estimand.where else ""
        return f"the known {what.replace('proportion', 'shares', 1)}{by and ' by '}{by}{where}"
    level, value, error = stated[0]
    unit, sign = 1, ""
    if isinstance(estimand, Proportion):
        what, unit, sign = f"share with {name} = {level}", 100, "%"
    doubt = f", with a standard error of {unit * error:,.10g}{sign}" * (error > 0)
    return f"the known {what} ({unit * value:,.10g}{sign}{doubt})"


def _proxy(scenario: Proxy) -> str:
    def say(phi: float) -> str:
        return f"φ = {phi:g}"

    names = ", ".join(map(printable, scenario.columns))
    causes = {0: "its proxy alone", 0.5: "its value and its proxy alike", 1: "its value alone"}
    cause = causes.get(scenario.amount) if isinstance(scenario.amount, int | float) else None
    cause = cause or "its value and its proxy"
    return f"Response to {names} depends on {cause}, at {_by_group(scenario, say)}"


def group_in_words(scenario: Like) -> str:
    group = scenario.among and condition_in_words(scenario.among)
    return group or levels_in_words(((scenario.column, scenario.value),))


def _like(scenario: Like) -> str:
    return f"Nonrespondents answer like similar respondents for whom {group_in_words(scenario)}"


def _settings(scenario: Scenario) -> str:
    """For a kind of scenario that has no entry."""
    stated = {field.name: getattr(scenario, field.name) for field in fields(scenario)}
    shown = [
        f"{name} {_amount(value, number) if isinstance(value, float | Distribution) else value}"
        for name, value in stated.items()
        if value is not None and name not in ("rows", "where")
    ]
    return f"{type(scenario).__name__} scenario, with {', '.join(shown)}"


ASSUMPTIONS: dict[type[Scenario], Callable[[Any], str]] = {
    Scale: lambda scenario: _moved(scenario, _percent_change),
    Shift: lambda scenario: _moved(scenario, _change),
    Tilt: _tilt,
    Reweight: _reweight,
    Known: _known,
    Proxy: _proxy,
    Like: _like,
}
