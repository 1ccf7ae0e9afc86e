"""Numbers, terms and scenarios as a reader would say them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real

from mnarimpute.inference.terms import Term
from mnarimpute.phrases import level_label, printable
from mnarimpute.scenarios.kinds import Reweight, Scale, Scenario, Shift, Tilt, as_list
from mnarimpute.sensitivity import TippingGrid, TippingPoint

_SUFFIXES = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]
_WORDS = [(1e12, " trillion"), (1e9, " billion"), (1e6, " million")]


def number(value: float, error: float = 0.0) -> str:
    """A value to the second digit of its standard error, or else to three digits.

    >>> number(14_236_551, 912_000), number(-0.04127, 0.013), number(2.5)
    ('14,240,000', '−0.041', '2.5')
    """
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    size = math.floor(math.log10(abs(value))) if value else 0
    known = 0 < error < math.inf
    decimals = min(1 - math.floor(math.log10(error)), 9 - size) if known else 2 - size
    if value and not -7 < size < 15:
        return f"{value:.{min(max(size + decimals, 1), 9)}e}".replace("-", "−")
    text = f"{round(value, decimals) + 0:,.{max(decimals, 0)}f}"
    return (text.rstrip("0").rstrip(".") if "." in text and not known else text).replace("-", "−")


def is_share(term: object) -> bool:
    return isinstance(term, Term) and term.statistic == "proportion"


def value_of(term: Hashable, *values: float, error: float) -> str:
    """A term's value, or a range, to suit its standard error. A proportion is a percentage.

    >>> value_of(Term.of("proportion", "exports=yes", ["exports"], "yes"), 0.31234, error=0.021)
    '31.2%'
    >>> value_of("total(revenue)", 12_904_000, 15_331_000, error=580_000)
    '12.90 to 15.33 million'
    """
    if is_share(term):
        return " to ".join(number(100 * value, 100 * error) + "%" for value in values)
    size = max((abs(value) for value in values if abs(value) < 1e15), default=0)
    unit, word = next(((u, w) for u, w in _WORDS if size >= u and error >= u / 1000), (1, ""))
    return " to ".join(number(value / unit, error / unit) for value in values) + word


def threshold_of(result: TippingPoint | TippingGrid) -> str:
    """As it was typed, or to suit the standard error if it was computed."""
    threshold = result.threshold
    if result.on == "p_value":
        return number(threshold)
    table = result.table if isinstance(result, TippingGrid) else result.curve
    error = table["std_error"].median()
    if threshold and float(f"{threshold:.6g}") == threshold:
        last_digit = 10.0 ** int(Decimal(f"{threshold:.6g}").normalize().as_tuple().exponent)
        error = 10.1 * last_digit
    return value_of(result.term, threshold, error=error if threshold else 0)


def compact(value: float, size: float | None = None) -> str:
    """A round value for an axis, with the suffix that suits `size`.

    >>> compact(16_500_000), compact(0.30000000000000004), compact(5000, size=20_000)
    ('16.5M', '0.3', '5k')
    """
    size = abs(value) if size is None else size
    unit, suffix = next(((u, s) for u, s in _SUFFIXES if size >= u), (1, ""))
    if not 1e4 <= size < 1e15 or not value:
        unit, suffix = 1, ""
    return f"{value / unit + 0:,.8g}{suffix}".replace("-", "−")


def percent(share: float) -> str:
    """A share, never rounded to none or all unless it is.

    >>> percent(0.242), percent(0.0004), percent(0.9999), percent(0)
    ('24%', '<1%', '>99%', '0%')
    """
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}" if math.isfinite(share) else "–"


def term_in_words(term: Hashable) -> str:
    """A pooled table's term as a phrase.

    >>> term_in_words(Term.of("total", "revenue", ["revenue"], domain=[("region", "N")]))
    'the total of revenue where region=N'
    """
    if not isinstance(term, Term) or term.statistic in ("quantile", "coefficient"):
        return printable(term)
    opening = {"proportion": "share with", "ratio": "ratio"}.get(term.statistic)
    domain = ", ".join(f"{name}={level_label(level)}" for name, level in term.domain)
    where = domain and f" where {domain}"
    return printable(f"the {opening or term.statistic + ' of'} {term.subject}{where}")


def scenario_in_words(scenario: Scenario | Sequence[Scenario]) -> str:
    """What a scenario assumes of nonrespondents.

    >>> scenario_in_words(Scale("revenue", 1.2, rows="unit"))
    'Missing revenue is 20% higher than under MAR, for those who answered nothing.'
    """
    parts = [_assumption(part) + _whom(part) + "." for part in as_list(scenario)]
    return printable(" ".join(parts)) or "Nonrespondents are like respondents who resemble them."


def _assumption(scenario: Scenario) -> str:
    match scenario:
        case Scale(factor=Real() as factor):
            return _moved(scenario, f"{abs(float(factor) - 1) * 100:.4g}%", float(factor) > 1)
        case Shift(delta=Real() as delta):
            size = abs(float(delta))  # one that was typed is exact in a few digits
            shown = f"{size:,.15g}" if float(f"{size:.6g}") == size else number(size)
            return _moved(scenario, shown, float(delta) > 0)
        case Tilt() if isinstance(gamma := scenario.gamma, Real) and abs(float(gamma)) < 50:
            names = " or ".join(map(printable, scenario.columns))
            cause, size = f"Each unit of {names}", 1.0
            if scenario.level is not None:
                cause = f"Having {names} = {printable(scenario.level)}"
            elif scenario.log:
                cause, size = f"Doubling {names}", math.log(2)
            return f"{cause} multiplies the odds of nonresponse by {_ratio(size * float(gamma))}"
        case Reweight(multiply=Mapping() as by_rank) if not scenario.uncertain:
            changes = ", ".join(f"rank {k} × {c:.3g}" for k, c in by_rank.items())
            return f"Nonrespondents fall into the ranked components with other weights: {changes}"
        case Reweight(top=float(share), factor=Real() as factor) if not scenario.uncertain:
            which = "largest" if scenario.origin == "minimum" else "most extreme"
            return f"The {which} {share:.0%} of units weigh {factor:.3g} times as much as under MAR"
    return repr(scenario)


def _ratio(log_ratio: float) -> str:
    """exp of it, with the digits that tell it from 1."""
    ratio = math.exp(log_ratio)
    return f"{float(f'{ratio - 1:.3g}') + 1:,.12g}" if 0.5 < ratio < 2 else number(ratio)


def _moved(scenario: Scale | Shift, amount: str, up: bool) -> str:
    names = ", ".join(map(printable, scenario.columns))
    verb = "is" if len(scenario.columns) == 1 else "are each"
    cut = ", cut at the bounds" * (scenario.at_bound == "cut")
    return f"Missing {names} {verb} {amount} {'higher' if up else 'lower'} than under MAR{cut}"


def _whom(scenario: Scenario) -> str:
    rows = {"unit": ", for those who answered nothing", "item": ", for those who answered in part"}
    where = f", where {scenario.where}" if isinstance(scenario.where, str) else ", in chosen rows"
    return rows.get(scenario.rows, "") + where * (scenario.where is not None)
