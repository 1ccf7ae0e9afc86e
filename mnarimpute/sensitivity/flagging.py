"""Finding the imputations that deserve a person's eye."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.candidates import Distance
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.phrases import four_digits
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.baseline import sample_of
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.streams import Seed
from mnarimpute.table.incomplete import IncompleteTable

DOMINANT = 0.10  # of a total, and at least
TIMES_EVEN = 5  # this many times a row's even share


class Flag(NamedTuple):
    flag: str
    column: Hashable
    row: Hashable
    size: float
    message: str


def flags(source: Fit | Imputations, *, m: int = 20, rng: Seed = None) -> pd.DataFrame:
    """A row for each doubt, the largest of each kind first. A fit is imputed under MAR.

    `flag` is "dominates total", where `size` is one imputed value's share of Σ w|y|; "outside
    range", where it is how far a nonrespondent's covariate lies past the respondents', in SDs on
    the model's scale; or "unseen level", for a category with no respondent.
    """
    if not isinstance(source, Imputations):
        source = SharedDraws.of(source, m, rng).impute(MAR())
    found = [*_dominant(source), *_strangers(source.incomplete, source.distance)]
    table = pd.DataFrame(found, columns=list(Flag._fields)).astype({"size": float})
    table = table.sort_values(["flag", "size"], ascending=[True, False], kind="stable")
    return table.drop_duplicates(["flag", "column", "row"], ignore_index=True)


def _dominant(imputations: Imputations) -> Iterator[Flag]:
    incomplete, weights = imputations.incomplete, sample_of(imputations).weights
    for name in imputations.varying:
        variable, (rows, cells) = incomplete.codebook.variables[name], imputations.imputed(name)
        if variable.labels is not None or variable.kind in ("binary", "ordinal"):
            continue
        sizes = np.abs(np.nan_to_num(cells)).mean(axis=0) * weights[rows]
        total = np.nansum(np.abs(variable.numbers(incomplete.data[name])) * weights) + sizes.sum()
        for i in np.flatnonzero(sizes > total * max(DOMINANT, TIMES_EVEN / len(weights))):
            row, share = incomplete.data.index[rows[i]], sizes[i] / total
            message = (
                f"The value imputed for row {row} makes up {share:.0%} of the total of {name!r}. "
                f"It runs from {four_digits(np.nanmin(cells[:, i]))} to "
                f"{four_digits(np.nanmax(cells[:, i]))} over the imputations."
            )
            yield Flag("dominates total", name, row, share, message)


def _strangers(incomplete: IncompleteTable, distance: Distance) -> Iterator[Flag]:
    """Nonrespondents are set against those who answered the item that they lack."""
    codebook, index = incomplete.codebook, incomplete.data.index
    covariates = [
        name
        for name in codebook.variables
        if codebook.role(name) in ("covariate", "design") and name not in codebook.computed
    ]
    numbers = {name: codebook.variables[name].numbers(incomplete.data[name]) for name in covariates}
    for item in codebook.items:
        lacking = incomplete.gap_rows(item)
        lacking = lacking[incomplete.in_scope[lacking]]
        answered = incomplete.data[item].notna().to_numpy() & incomplete.in_scope
        for name, values in numbers.items():
            seen, rows = values[answered & ~np.isnan(values)], lacking[~np.isnan(values[lacking])]
            if not len(seen) or not len(rows):
                continue
            nearest = np.clip(values[rows], seen.min(), seen.max())
            if name not in codebook.numeric:
                for row in rows[~np.isin(values[rows], seen)]:
                    level = incomplete.data[name].iloc[row]
                    message = (
                        f"Row {index[row]} has {name} = {level}, where no one answered {item!r}."
                    )
                    yield Flag("unseen level", name, index[row], np.nan, message)
                continue
            sizes = distance(name, values[rows], nearest)
            low, high = (_shown(incomplete, name, values, end) for end in (seen.min(), seen.max()))
            for row, size in zip(rows[sizes > 0], sizes[sizes > 0], strict=True):
                message = (
                    f"Row {index[row]} has {name} = {_shown(incomplete, name, values, values[row])}"
                    f"; those who answered {item!r} run from {low} to {high}."
                )
                yield Flag("outside range", name, index[row], size, message)


def _shown(incomplete: IncompleteTable, name: Hashable, values: np.ndarray, value: float) -> str:
    """One of a column's `values`. A date is shown as the table has it, and not in days."""
    if incomplete.codebook.kinds[name] != "date":
        return four_digits(value)
    return str(incomplete.data[name].iloc[int(np.argmax(values == value))]).removesuffix(
        " 00:00:00"
    )
