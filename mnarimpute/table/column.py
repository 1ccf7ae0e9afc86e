"""What the user may say about one column."""

import math
import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, cast

from mnarimpute.arguments import several
from mnarimpute.errors import SettingError, require_choice, require_type

NUMERIC_KINDS = ("continuous", "amount", "count", "bounded")
CATEGORICAL_KINDS = ("binary", "ordinal", "nominal")
UNUSABLE_KINDS = ("identifier", "date", "text", "constant", "empty", "limit")
IN_CELLS = "cells"  # as `between`, the column's own text gives the ranges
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
        derived: Its formula, such as ``"weight / (height / 100) ** 2"``, ``"bmi >= 30"`` or
            ``"cut(age, [18, 65])"``; or the category that fixes it, such as ``"town"``.
        between: The range in which each gap is known to lie. Each end is a column, a number or
            None, and a blank end is no limit. "cells" reads text such as <5 or 20-30 as ranges.
    """

    kind: str | None = None
    transform: str | None = None
    bounds: tuple[float | None, float | None] | None = None
    missing: Iterable[Hashable] | Hashable | None = None
    applies: str | None = None
    real: Iterable[Hashable] | Hashable | None = None
    blank_with: Iterable[Hashable] | Hashable | None = None
    level: str | None = None
    derived: str | None = None
    between: tuple[Hashable, Hashable] | str | None = None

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
        require_type(self.derived, str | None, "derived must be a formula in text, such as 'a / b'")
        object.__setattr__(self, "between", _checked_range(self.between))

    def ends(self, name: Hashable) -> tuple[Hashable, ...]:
        """The two ends of `between` for the column of this name."""
        return end_columns(name) if self.between == IN_CELLS else tuple(self.between or ())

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


def end_columns(name: Hashable) -> tuple[str, str]:
    """The columns that keep the ranges which were written in a column's cells."""
    return f"{name}_low", f"{name}_high"


def _checked_range(between: object) -> tuple[Hashable, Hashable] | str | None:
    """An open end becomes infinity, which a study file can state."""
    match between:
        case None:
            return None
        case str() | [str()] if between in (IN_CELLS, [IN_CELLS]):
            return IN_CELLS
        case (str() | numbers.Real() | None as low, str() | numbers.Real() | None as high):
            ends = -math.inf if low is None else low, math.inf if high is None else high
            fixed: list[Any] = [end for end in ends if not isinstance(end, str)]
            ordered = len(fixed) < 2 or fixed[0] < fixed[1]
            if ordered and not any(map(math.isnan, fixed)) and ends != (-math.inf, math.inf):
                return cast(tuple[Hashable, Hashable], ends)
    raise SettingError(
        "between must be (low, high) in that order, each a column's name, a number, or None for "
        f"one open end; or 'cells', if the cells hold ranges such as <5. Got {between!r:.80}."
    )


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
