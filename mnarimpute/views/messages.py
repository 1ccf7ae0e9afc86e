"""Warnings and errors for a page's reader: without code, and without what few rows hold."""

import re
from collections.abc import Callable, Hashable, Iterable
from string import Formatter
from typing import Any

from mnarimpute.notices import Notice, Quote
from mnarimpute.phrases import listing, printable
from mnarimpute.scenarios.kinds import Scenario
from mnarimpute.views.wording import condition_in_words, percent, quantity_in_words, term_in_words

UNQUOTED = "There is a warning, left out here as it may quote a value. The analyst can look it up."
# A call, a setting, an attribute, a flag, or a fact that is one of those.
_CODE = re.compile(
    r"\w\((?!s\))|\w=|`|\s\.\w|\w\.[a-z]+_|--\w|\{(declared|longer)\}|\b(Tilt|Shift)\b"
)
_ASIDE = re.compile(r" \([^()]*=[^()]*\)")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z{])")
_PLAINER = {"unconverged": "More sweeps of the sampler would help."}


class _Reader(Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return f"'{printable(value)}'" if conversion else value


def warning_in_words(
    warning: str, min_rows: int = 1, name: Callable[[Hashable], str] = term_in_words
) -> str:
    """A warning without its advice on code, its examples, and the values that few rows hold.

    `name` gives the words for each term.
    """
    if not isinstance(warning, Notice) or warning.kind == "as saved":
        return str(warning) if min_rows == 1 else UNQUOTED

    def said(key: str, fact: Any) -> Any:
        if isinstance(fact, Notice):
            return warning_in_words(fact, min_rows, name)
        if isinstance(fact, Quote):
            fact = fact.withheld if key == "example" and min_rows > 1 else fact.shown(min_rows)
        match key:
            case "terms":
                return listing(dict.fromkeys(map(name, fact)), show=str)
            case "scenario":
                return "This scenario"
            case "quantity":
                return quantity_in_words(fact)
            case "condition":
                return condition_in_words(fact)
            case "others":
                return _ASIDE.sub("", fact)
        return listing(fact) if isinstance(fact, list) else fact

    first, *rest = _SENTENCE_END.split(warning.template)
    kept = [first, *(own for own in rest if not _CODE.search(own)), _PLAINER.get(warning.kind, "")]
    facts = {key: said(key, fact) for key, fact in warning.facts.items()}
    return _Reader().format(" ".join(kept).strip(), **facts)


def error_in_words(error: object, parts: Iterable[Scenario] = ()) -> str:
    """What went wrong with the scenario of these `parts`, without the advice on code."""
    text = str(error)
    for part in parts:
        text = text.replace(repr(part), "This scenario")
    text = re.sub(r"(This scenario and )+This", "This", text)
    text = re.sub(r"(?<=[{ ])(\d+): (\d\.\d\d)\b", _share_of_rank, text)
    text = re.sub(r"\{(rank .*?)\}", r"\1", text)
    first, *rest = _SENTENCE_END.split(text)
    return " ".join([first, *(own for own in rest if not _CODE.search(own))])


def _share_of_rank(found: re.Match[str]) -> str:
    return f"rank {found[1]} at {percent(float(found[2]))}"
