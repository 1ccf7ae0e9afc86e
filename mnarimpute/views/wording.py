"""Numbers, terms and conditions as a reader would say them."""

import math
import re
from collections.abc import Callable, Hashable
from decimal import Decimal

from mnarimpute.inference import Regression
from mnarimpute.inference.terms import Levels, Term, heading
from mnarimpute.phrases import level_label, printable
from mnarimpute.sensitivity import TippingGrid, TippingPoint

_SUFFIXES = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")]
_WORDS = [(1e12, " trillion"), (1e9, " billion"), (1e6, " million")]
_SIGNS = {"==": "is", "!=": "is not", ">=": "is at least", "<=": "is at most"}
_SIGNS |= {">": "is above", "<": "is below", "&": "and", "|": "or"}
_FAMILIES = {
    "gaussian": ("linear", ""),
    "binomial": ("logistic", ", and are in log odds"),
    "poisson": ("Poisson", ", and are in log rates"),
}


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


def exact_percent(share: float) -> str:
    """A share with the digits that show a small change.

    >>> exact_percent(0.3561), exact_percent(0.00478)
    ('35.6%', '0.48%')
    """
    return "<0.01%" if 0 < share < 5e-5 else f"{number(round(100 * share, 2))}%"


def levels_in_words(levels: Levels) -> str:
    return " and ".join(
        condition_in_words(str(name))
        if level is True and re.search("[<=>]", str(name))
        else f"{heading(name)} is {level_label(level)}"
        for name, level in levels
    )


def term_in_words(term: Hashable) -> str:
    """A pooled table's term as a phrase. A kind of term that has no words keeps its label.

    >>> term_in_words(Term.of("total", "revenue", ["revenue"], domain=[("region", "N")]))
    'the total of revenue where region is N'
    """
    if not isinstance(term, Term) or term.statistic not in _STATISTICS:
        return printable(term)
    where = f" where {levels_in_words(term.domain)}" if term.domain else ""
    return printable(f"the {_STATISTICS[term.statistic](term)}{where}")


def term_as_heading(term: Hashable) -> str:
    words = term_in_words(term)
    return capitalised(words.removeprefix("the ")) if words != printable(term) else words


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def coefficient_name(term: Term) -> str:
    """Without the prefix that tells its model from others."""
    formula = re.escape(getattr(term.estimand, "formula", ""))
    return re.sub(rf"^{formula}( \(\w+\))?: ", "", term.subject)


def quantity_in_words(quantity: str) -> str:
    """One that the sampler monitors.

    >>> quantity_in_words("sd(pay)")
    'pay (imputed SD)'
    """
    found = re.fullmatch(r"(mean|sd)\((.*)\)", quantity)
    return f"{found[2]} (imputed {found[1].replace('sd', 'SD')})" if found else quantity


def model_in_words(term: Hashable) -> str:
    """The regression that a coefficient belongs to; nothing for another term."""
    if not isinstance(term, Term) or type(model := term.estimand) is not Regression:
        return ""
    response, _, predictors = (_bare(side).strip() for side in model.formula.partition("~"))
    family, scale = _FAMILIES[model.family]
    scale *= term.statistic == "coefficient"
    return printable(
        f"Coefficients for {response} come from a {family} regression on {predictors}{scale}. "
        "That of a level compares it with the reference level."
    )


def condition_in_words(text: str) -> str:
    """A condition of the expression language, with its signs spelt out.

    >>> condition_in_words("`job grade` != 'A' and age >= 20")
    'job grade is not A and age is at least 20'
    """

    def spelt(found: re.Match[str]) -> str:
        return f" {_SIGNS[found[3]]} " if found[3] else found[2] or ""

    return re.sub(r"""(['"`])(.*?)\1|\s*([<>=!]=|[<>&|])\s*""", spelt, text)


def _bare(formula: str) -> str:
    """Part of a formula, without the calls that only say how to code a column."""
    return re.sub(r"\b[CI]\(([^(),]*)(,([^()]|\([^()]*\))*)?\)", r"\1", formula).replace("`", "")


def _coefficient(term: Term) -> str:
    name = re.sub(r"\[(?:T\.)?(.*?)\](?=:|$)", r" = \1", _bare(coefficient_name(term)))
    response = _bare(getattr(term.estimand, "formula", "").partition("~")[0]).strip()
    model = f" (model {term.subject.removesuffix(': ' + coefficient_name(term))})"
    told_apart = _bare(model) * (coefficient_name(term) != term.subject)
    what = "intercept" if name == "Intercept" else f"coefficient of {name.replace('==', '=')}"
    return f"{what} for {response or term.columns[0]}{told_apart}"


def _quantile(term: Term) -> str:
    name, _, share = term.subject.rpartition(", ")
    return f"median of {name}" if share == "0.5" else f"{100 * float(share):g}% quantile of {name}"


_STATISTICS: dict[str, Callable[[Term], str]] = {
    "mean": lambda term: f"mean of {term.subject}",
    "total": lambda term: f"total of {term.subject}",
    "sum": lambda term: f"sum of {term.subject}",
    "ratio": lambda term: f"ratio of {' to '.join(map(str, term.columns))}",
    "proportion": lambda term: f"share with {term.columns[0]} = {level_label(term.level)}",
    "correlation": lambda term: f"correlation of {' with '.join(map(str, term.columns))}",
    "odds_ratio": lambda term: _coefficient(term).replace("coefficient", "odds ratio", 1),
    "rate_ratio": lambda term: _coefficient(term).replace("coefficient", "rate ratio", 1),
    "quantile": _quantile,
    "coefficient": _coefficient,
}
