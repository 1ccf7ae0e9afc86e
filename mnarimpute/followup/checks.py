"""Checks on what the follow-up functions are given."""

import math
from typing import Any

from mnarimpute.arrays import Ints
from mnarimpute.errors import DataError, SettingError, require_finite
from mnarimpute.imputation.fitted import Fit


def amount(name: str, value: Any, *, positive: bool = False, most: float = math.inf) -> float:
    """A finite number from 0, or above 0 if `positive`, up to `most`."""
    number = require_finite(name, value)
    if not 0 <= number <= most or (positive and number == 0):
        ceiling = f" and at most {most:g}" if most < math.inf else ""
        floor = "above 0" if positive else "0 or more"
        raise SettingError(f"{name} must be {floor}{ceiling}; got {value!r}.")
    return number


def unit_nonrespondents(fit: Fit) -> Ints:
    """The positions of the rows that were asked something and answered nothing."""
    rows = fit.incomplete.rows[~fit.incomplete.answered[fit.incomplete.rows]]
    if not len(rows):
        raise DataError(
            "The fit has no unit nonrespondents, so there is nobody to follow up. Give each a row "
            "with blank answers, or give their number with nonrespondents=k (--nonrespondents K)."
        )
    return rows
