"""What known ranges mean for the codebook: which columns only hold ends, and what a gap may be."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError, require_columns
from mnarimpute.notices import notice
from mnarimpute.numeric import as_numbers, converts_to_numbers
from mnarimpute.table.censoring import CensoredFit, typical
from mnarimpute.table.codebook.declarations import Declarations, Doubt, Reading
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import NUMERIC_KINDS, Column
from mnarimpute.table.ranges import Limit, decimals_below, ranges_of

MOST_BRACKETS = 30
NEARLY_ALL = 0.9
BELOW_ZERO = 0.05  # the share of the values that a normal curve must put there to raise a doubt


def with_limits(declared: Declarations, data: pd.DataFrame, ruled: list[Limit]) -> Declarations:
    """Add the limits of `between` and those from rules, and the columns that only hold them."""
    limits = [*_declared_limits(declared, data), *ruled]
    ends = {own.end: own.column for own in limits if own.source is not None and is_end(own, data)}
    if both := [name for name in ends if name in (declared.items or ())]:
        raise DataError(
            f"Column {both[0]!r} holds an end of the range of {ends[both[0]]!r}, and a blank in it "
            "means no limit. Leave it out of `items`."
        )
    spared = {*(own.column for own in limits), *declared.design}
    for name in dict.fromkeys(own.column for own in limits):
        others = [n for n in data if n not in {*spared, *ends, *declared.named, *declared.columns}]
        ends |= dict.fromkeys(_restating(data, others, *ranges_of(name, limits, data)), name)
    ends = {end: name for end, name in ends.items() if end not in spared}
    covariates = declared.covariates and [n for n in declared.covariates if n not in ends]
    return replace(declared, limits=tuple(limits), ends=ends, covariates=covariates)


def is_end(limit: Limit, data: pd.DataFrame) -> bool:
    """Whether a column was made to hold the limit, and is no measurement such as an age.

    Beside the exact answers it is blank, or equal to them, or their bracket, or a limit that only
    the gaps keep.
    """
    sign, exact = (1 if limit.upper else -1), data[limit.column].notna().to_numpy()
    values, ends = sign * as_numbers(data[limit.column])[exact], sign * limit.values(data)[exact]
    if not len(values) or np.mean(np.isinf(ends)) >= NEARLY_ALL:
        return True
    if np.mean(values > ends) >= NEARLY_ALL or (values == ends)[np.isfinite(ends)].all():
        return True
    edges = np.unique(np.append(ends, np.inf))
    if len(edges) > MOST_BRACKETS:
        return False
    tightest = (
        edges.take(edges.searchsorted(values, side), mode="clip") for side in ("left", "right")
    )
    bracket = np.mean(np.any([own == ends for own in tightest], axis=0)) >= NEARLY_ALL
    return limit.rule is None or bool(bracket and len(np.unique(values)) > 2 * len(edges))


def with_typical_values(data: pd.DataFrame, limits: Sequence[Limit]) -> pd.DataFrame:
    """The table with a value from its range in each gap that has one, as that was answered."""
    filled = data.copy(deep=False) if limits else data
    for name in {limit.column for limit in limits}:
        values = as_numbers(data[name])
        filled[name] = np.where(np.isnan(values), typical(*ranges_of(name, limits, data)), values)
    return filled


def ranged_kind(column: pd.Series, kind: str, lower: Floats, upper: Floats) -> str:
    """Exact values that stop at a limit look bounded, or few, though the ranges go on past it."""
    values = as_numbers(column.dropna())
    if not len(values):
        return "continuous"
    beyond = (upper <= values.min()) | (lower >= values.max())
    beyond |= (np.isfinite(lower) & (lower < values.min())) | (
        np.isfinite(upper) & (upper > values.max())
    )
    scale = kind in ("bounded", "ordinal", "binary") and not beyond.any()
    return kind if scale or kind in ("amount", "count") else "continuous"


def ranged_variable(
    column: pd.Series, kind: str, stated: Column, lower: Floats, upper: Floats
) -> Variable:
    """The variable, with bounds and a grid that leave room for the values in its ranges."""
    ends = np.unique(np.r_[lower, upper][np.isfinite(np.r_[lower, upper])])
    if not column.count() and len(ends) < 2:
        raise DataError(
            f"Column {column.name!r} has no exact value, and its ranges have fewer than two "
            "different ends, so its spread cannot be known. Leave it out of the model."
        )
    variable = Variable.of(
        column if column.count() else pd.Series(ends, name=column.name), kind, stated
    )
    support, (floor, ceiling) = variable.support, stated.limits or (None, None)
    if kind not in NUMERIC_KINDS or not len(ends):
        return variable
    below, decimals = upper[lower <= 0].min(initial=np.inf), support.decimals
    if kind != "count" and column.dtype.kind == "f":
        decimals = decimals_below(below, decimals) if column.count() else None
    least, bottom, top = support.least, support.lower, support.upper
    if floor == -np.inf or (floor is None and (ends[0] < 0 or below <= 0 < support.least)):
        bottom = least = -np.inf
    elif bottom == 0 < least:
        least = min(least, below / 1000 if decimals is None else 10.0**-decimals)
    if ceiling is None and (ends[-1] > top or lower.max() >= top):
        top = np.inf
    atoms = support.atoms if column.count() else np.empty(0)
    changed = replace(support, lower=bottom, upper=top, least=least, decimals=decimals, atoms=atoms)
    return replace(variable, support=changed)


def sign_doubts(
    data: pd.DataFrame, kinds: Mapping[Hashable, str], declared: Declarations
) -> Iterator[Doubt]:
    """The columns whose exact values are positive, but which seem to go on below zero."""
    for name in dict.fromkeys(limit.column for limit in declared.limits):
        values, stated = as_numbers(data[name]), declared.column(name)
        lower, upper = (
            np.where(np.isnan(values), end, values)
            for end in ranges_of(name, declared.limits, data)
        )
        known = (np.isfinite(lower) | np.isfinite(upper)) & (lower <= upper)
        if stated.bounds or stated.transform or kinds[name] != "continuous":
            continue
        lower, upper = lower[known], upper[known]
        if np.isinf(lower).any() and (upper > 0).all() and _looks_signed(lower, upper):
            readings = [
                Reading("it cannot be negative", "bounds", [0.0, np.inf]),
                Reading("it can, as a logarithm can", "bounds", [-np.inf, np.inf]),
            ]
            yield Doubt(name, notice("sign below limit", column=name), readings)


def _looks_signed(lower: Floats, upper: Floats) -> bool:
    """Whether a normal curve that passes zero fits clearly better than one on the cube roots."""
    from scipy.special import ndtr

    if (lower[np.isfinite(lower)] < 0).any():
        return False
    constant, exact = np.ones((len(lower), 1)), lower[lower == upper]
    plain = CensoredFit.of(lower, upper, constant)
    root = CensoredFit.of(np.cbrt(lower), np.cbrt(upper), constant)
    jacobian = -np.sum(np.log(3 * np.cbrt(exact) ** 2))
    better = plain.log_likelihood > root.log_likelihood + jacobian + 2
    return bool(better and ndtr(-plain.slopes[0] / plain.sd) > BELOW_ZERO)


def _declared_limits(declared: Declarations, data: pd.DataFrame) -> Iterator[Limit]:
    for name, column in ((n, own) for n, own in declared.columns.items() if own.between):
        if not converts_to_numbers(data[name]) or column.kind == "nominal":
            raise DataError(
                f"Column {name!r} has a range, so it must hold numbers. If its cells hold the "
                "ranges, as in <5 or 20-30, declare between='cells'."
            )
        for upper, end in enumerate(column.ends(name)):
            if end is not None and end not in (np.inf, -np.inf):
                if (limit := Limit(name, end, bool(upper))).source is not None:
                    require_columns([end], data.columns.drop([name]), f"between= of {name!r}")
                yield limit


def _restating(
    data: pd.DataFrame, names: list[Hashable], lower: Floats, upper: Floats
) -> Iterator[Hashable]:
    """The columns that only say which range a row has, as a bracket's label or a flag does."""
    ranged = np.isfinite(lower) | np.isfinite(upper)
    for groups in (ranged, pd.MultiIndex.from_arrays([lower, upper]).factorize()[0]):
        count = len(np.unique(groups))
        if count < 2 or len(data) < 10 * count or ranged.sum() < 5:
            continue
        for name in names:
            try:
                codes = pd.factorize(data[name])[0]
            except (TypeError, NotImplementedError):  # lists and the like
                continue
            same = len(np.unique((codes + 1) * count + groups)) == count
            if same and not np.isin(codes[ranged], codes[~ranged]).all() and np.ptp(codes):
                yield name
