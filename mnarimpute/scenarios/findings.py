"""What a scenario that was solved for turned out to say, in a subject expert's terms."""

import math
from collections.abc import Mapping
from typing import Any

from mnarimpute.inference.terms import Term
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.phrases import four_digits

ENOUGH = 2  # times a report's least number of rows, since a mean is compared with MAR's


def finding(sentence: str, rows: int, term: Term, known: float | None = None) -> Notice:
    """It describes so many `rows`, and tells of a `term`, which may have a `known` value."""
    return notice("finding", sentence=Quote(sentence, rows // ENOUGH, ""), term=term, known=known)


def facts_of(own: Notice) -> Mapping[str, Any]:
    """Those of a finding, also inside a frame such as a scenario's name. Others have none."""
    inner = own.facts.get("notice", own) if isinstance(own, Notice) else None
    return inner.facts if isinstance(inner, Notice) and inner.kind == "finding" else {}


def compared(subject: object, now: float, before: float, share: bool, where: str = "") -> str:
    """The nonrespondents' mean or share, beside that under MAR.

    >>> compared("pay", 55, 50, False)
    "Nonrespondents' pay averages 55, against 50 under MAR (+10.0%)."
    """
    where = where and f" (where {where})"
    if share:
        shares = (
            f"{now:.1%} of nonrespondents{where} have {subject}, against {before:.1%} under MAR"
        )
        if not 0 < min(now, before) <= max(now, before) < 1:
            return f"{shares}."
        odds = odds_in_words(math.log(now / (1 - now) * (1 - before) / before))
        return f"{shares}: {odds} the odds."
    change = f" ({now / before - 1:+z.1%})".replace("-", "−") if min(now, before) > 0 else ""
    return (
        f"Nonrespondents' {subject}{where} averages {four_digits(now)}, against "
        f"{four_digits(before)} under MAR{change}."
    )


def odds_in_words(log_odds: float) -> str:
    """An odds ratio, as a fraction where it is within 5% of a simple one.

    >>> odds_in_words(math.log(0.26)), odds_in_words(math.log(1.5))
    ('about a quarter of', '1.5 times')
    """
    simple = {0.1: "a tenth of", 0.2: "a fifth of", 0.25: "a quarter of", 1 / 3: "a third of"}
    simple |= {0.5: "half", 2: "twice"}
    near = [words for ratio, words in simple.items() if abs(log_odds - math.log(ratio)) < 0.05]
    return f"about {near[0]}" if near else f"{float(f'{math.exp(min(log_odds, 30)):.2g}'):,g} times"
