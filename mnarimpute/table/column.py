"""What the user may say about one column."""

import math
import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from mnarimpute.arguments import several
from mnarimpute.errors import SettingError, require_choice

NUMERIC_KINDS = ("continuous", "amount", "count", "bounded")
CATEGORICAL_KINDS = ("binary", "ordinal", "nominal")
UNUSABLE_KINDS = ("identifier", "date", "text", "constant", "empty")
TRANSFORMS = ("none", "sqrt", "log", "asinh")


@dataclass(frozen=True, slots=True)
class Column:
    """Overrides what would be inferred about a column; whatever is left as None is inferred.

    Attributes:
        kind: "continuous", "amount" (with exact zeros), "count", "bounded", "binary", "ordinal"
            or "nominal"; or "identifier", "date" or "text" to pass the column through.
        transform: "none", "sqrt", "log" or "asinh", the scale on which it is modelled.
        bounds: The least and greatest possible value; either may be None.
        missing: Codes that stand for no answer. An empty list says that every value is real.
        applies: When the question applies, such as ``"exports == 'yes'"``. Elsewhere a blank
            stays blank. "always" turns off the search for a skip pattern.
        real: Values that look like missing codes, but are answers.
        blank_with: Columns that this one was computed from. Wherever one of them is blank, this
            one counts as a gap too, as a sum does that took blanks for zeros.
        level: "cluster" if the column has one value in each of the design's clusters, or "row" if
            it need not.
    """

    kind: str | None = None
    transform: str | None = None
    bounds: tuple[float | None, float | None] | None = None
    missing: Iterable[Hashable] | Hashable | None = None
    applies: str | None = None
    real: Iterable[Hashable] | Hashable | None = None
    blank_with: Iterable[Hashable] | Hashable | None = None
    level: str | None = None

    def __post_init__(self) -> None:
        if self.kind is not None:
            require_choice(
                "kind", self.kind, NUMERIC_KINDS + CATEGORICAL_KINDS + UNUSABLE_KINDS[:3]
            )
        if self.transform is not None:
            require_choice("transform", self.transform, TRANSFORMS)
        require_choice("level", self.level, [None, "cluster", "row"])
        object.__setattr__(self, "bounds", self.limits)
        for key in ("missing", "real", "blank_with"):
            if getattr(self, key) is not None:
                object.__setattr__(self, key, tuple(several(getattr(self, key))))
        if not isinstance(self.applies, str | None):
            raise SettingError(
                f"applies must be a condition in text, such as \"exports == 'yes'\"; "
                f"got {self.applies!r}."
            )

    @property
    def limits(self) -> tuple[float, float] | None:
        """The bounds, with infinity for an open end."""
        return None if self.bounds is None else _checked_bounds(self.bounds)

    @property
    def codes(self) -> tuple[Hashable, ...]:
        """The missing codes."""
        return tuple(several(self.missing))

    def vouches_for(self, value: Hashable) -> bool:
        return self.missing == () or value in several(self.real)


def _checked_bounds(bounds: object) -> tuple[float, float]:
    match bounds:
        case (numbers.Real() | None as lower, numbers.Real() | None as upper):
            least = -math.inf if lower is None else float(lower)
            greatest = math.inf if upper is None else float(upper)
            if least < greatest:
                return least, greatest
    raise SettingError(
        f"bounds must be (lower, upper) in that order, with None for an open end; got {bounds!r}."
    )
