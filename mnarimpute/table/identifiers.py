"""Recognising the columns that label units, by their names and their values."""

import re

import numpy as np
import pandas as pd

from mnarimpute.numeric import as_numbers, holds_numbers

_IDENTIFIER = (
    r"(^|[\W_])(id|uid|seqn|identifier)(\d*$|[\W_])|^unnamed|(^|[\W_])(key|serial)$|id(num|no)?$"
    r"|^(row|rownames|obs|case|record|respondent)$"
)
_WORD = r"(paid|caid|[\W_]aid|^aid|bid|[lqcr]u?id|lipid|rapid|umid|[vo]id|resid|kid)$"
_CODE = r"(?i)(^|[\W_])(code|nr|no|number)$|^id[\W_]"


def named_like_identifier(name: object) -> bool:
    """Whether it is a name such as "firm_id" or "HHID", and not a word such as "TAXPAID"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()
    return bool(re.search(_IDENTIFIER, spaced)) and not re.search(_WORD, spaced)


def named_like_code(name: object) -> bool:
    """The same, or a name such as "firm_no", which a count such as "staff_no" may have too."""
    return named_like_identifier(name) or bool(re.search(_CODE, str(name)))


def is_identifier(column: pd.Series, distinct: int) -> bool:
    """Whether a column with this many distinct values tells the rows apart.

    >>> is_identifier(pd.Series(range(1001, 1011)), 10)
    True
    """
    unique = column.count() == distinct > 5
    if not holds_numbers(column):
        return unique and column.dtype.kind not in "mM"  # a time of answering labels no unit
    numbers = as_numbers(column)
    if (numbers > np.floor(numbers)).any():
        return False
    if named_like_identifier(column.name) and distinct > max(2, column.count() / 2):
        return True
    counts_up = (np.diff(numbers[:distinct]) == 1).all()
    return unique and bool(counts_up or (named_like_code(column.name) and not column.hasnans))
