"""What names say about two columns. They count only where the data allow two readings."""

import re
from collections.abc import Hashable, Sequence

_FILLERS = {"any", "did", "does", "has", "have", "is", "own", "owns"}
_FIELDWORK = re.compile(
    r"(non|no|un)?(respon[ds](e|ed|ent|ents|er|ing)?|resp|answer(ed)?|complete?d?|return(ed)?"
    r"|particip\w*|obs(erved)?|miss(ing)?|known|reported|imputed|interview(ed)?|contact(ed|s)?"
    r"|refus\w+|status|outcome|disposition|result|flag|mode|\w*weight|\w*wgt|wt\w*|r|delta|na|nr)"
)
_FIELDWORK_FILLERS = _FILLERS | {
    "final",
    "unit",
    "item",
    "survey",
    "code",
    "ind",
    "indicator",
    "of",
}
_WEIGHT = re.compile(
    r"[pfas]w|pwgtp|\w*(weights?|wgh?t|wts?)|(wt|wgh?t|weight|gewicht|pond|fexp)\w*|\w*gewicht"
    r"|poids|pesos?|waga|vikt|vekt|paino"
)
_BODY = {"birth", "body", "kg", "lb", "lbs", "birthweight", "bodyweight", "bwt", "bmxwt"}


def named_like_weight(name: Hashable) -> bool:
    """Whether it is a name such as "weight", "pw", "finalwt" or "WTMEC2YR", but not "birth_wt"."""
    words = _words(name)
    return words == ["w"] or (any(map(_WEIGHT.fullmatch, words)) and _BODY.isdisjoint(words))


def named_like_fieldwork(name: Hashable, item: Hashable = "") -> bool:
    """Whether it is named like a record of the survey: "status", but not "marital_status"."""
    words = [w for w in _words(name) if w not in _FIELDWORK_FILLERS and not w.isdigit()]
    own = [w for w in _words(item) if not w.isdigit()]
    rest = [word for word in words if not _FIELDWORK.fullmatch(word)]
    return len(rest) < len(words) and rest in ([], own)


def may_be_outcomes(name: Hashable, labels: Sequence[object]) -> bool:
    """Whether a "status" is that of the interview, and not one such as Employed or Retired."""
    words = [word for label in labels for word in _words(label)]
    if not words or {"status", "outcome", "result"}.isdisjoint(_words(name)[:1]):
        return True
    return any(_FIELDWORK.fullmatch(w) or w in ("no", "non", "not", "false", "ok") for w in words)


def names_topic(filter: Hashable, item: Hashable) -> bool:
    """Whether the filter's name is the item's topic, as "exports" is for "export_value"."""
    topic, words = (
        {w.removesuffix("s")[:5] for w in _words(n) if w not in _FILLERS} for n in (filter, item)
    )
    return bool(topic) and topic < words and min(map(len, topic)) >= 3


def _words(name: Hashable) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(name))]
