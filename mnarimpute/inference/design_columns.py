"""Reading and checking the columns of a design."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError
from mnarimpute.inference.tables import one_column
from mnarimpute.numeric import as_numbers, converts_to_numbers


def describe_group(data: pd.DataFrame, names: Sequence[str], group: Ints, chosen: Flags) -> str:
    """The first chosen stratum, or cluster of the stage above, by the columns that name it."""
    row = int(chosen[group].argmax())
    where = ", ".join(f"{name} = {data[name].iloc[row]}" for name in names)
    others = f" (and {chosen.sum() - 1:,} more)" if chosen.sum() > 1 else ""
    return (where or "the sample") + others


def first_rows(codes: Ints, values: Any) -> Any:
    """For each code, the value of its first row."""
    result = np.empty(codes.max() + 1, values.dtype)
    result[codes[::-1]] = values[::-1]
    return result


def number_within(group: Ints, labels: pd.Series) -> Ints:
    """Number the labels, which may repeat from group to group."""
    codes, distinct = pd.factorize(labels)
    return np.asarray(pd.factorize(group * len(distinct) + codes)[0] if group.any() else codes)


def require_known(data: pd.DataFrame, name: Hashable, advice: str) -> None:
    if blank := int(one_column(data, name).isna().sum()):
        raise DataError(
            f"Design column {name!r} is blank in {blank:,} of {len(data):,} rows. {advice}"
        )


def amounts(column: pd.Series, *, signed: bool = False) -> Floats:
    if not converts_to_numbers(column):
        text = column[pd.to_numeric(column.astype(str), errors="coerce").isna()]
        example = str((text if len(text) else column).iloc[0])
        raise DataError(
            f"Design column {column.name!r} must be numeric, but holds text or categories such "
            f"as {example!r}. Convert it to numbers."
        )
    values = as_numbers(column)
    for fault, rows in (("negative", (values < 0) & (not signed)), ("infinite", np.isinf(values))):
        if rows.any():
            raise DataError(
                f"Design column {column.name!r} is {fault} in {rows.sum():,} row(s), first at "
                f"index {column.index[int(rows.argmax())]}. Correct those rows."
            )
    return values


def sampling_fraction(
    column: pd.Series, group: Ints, drawn: Ints, describe: Callable[[Flags], str]
) -> Floats:
    """n_h / N_h of each group."""
    sizes, name = amounts(column), column.name
    size = first_rows(group, sizes)
    uneven = np.bincount(group, ~np.isclose(sizes, size[group], rtol=1e-9)) > 0
    if uneven.any():
        raise DataError(
            f"Population column {name!r} varies within {describe(uneven)}. It must hold "
            "one size for each stratum; check that the strata are named."
        )
    if (short := size < drawn).any():
        first = group[short[group].argmax()]
        raise DataError(
            f"Population column {name!r} is below the sample size in {describe(short)}: "
            f"{size[first]:g} against {drawn[first]:,} sampled units. It must hold the number of "
            "units in the population, not a sampling fraction."
        )
    return np.asarray(drawn / size)
