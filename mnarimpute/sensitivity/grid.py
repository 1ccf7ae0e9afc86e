"""Tipping over two parameters, such as two items' shifts or two groups'."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pandas as pd

from mnarimpute.display import Shown
from mnarimpute.ecosystem.groups import GroupFits
from mnarimpute.errors import SettingError, require_finite
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis
from mnarimpute.notices import Notice, warn
from mnarimpute.phrases import four_digits
from mnarimpute.sensitivity.paths import ScenarioPath, straightened
from mnarimpute.sensitivity.reach import term_to_follow
from mnarimpute.sensitivity.shared import CRITERIA, Scenarios, SharedDraws, warnings_under
from mnarimpute.sensitivity.tipping import require_criterion
from mnarimpute.streams import Seed

MOST_CELLS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class TippingGrid(Shown):
    """A pooled quantity at each pair of two parameters.

    Attributes:
        table: The pooled columns by `x` and `y`, and whether the pair has `tipped`: whether it
            is on the other side of the threshold from MAR.
        unreached: Why the scenario could not be reached, by pair. Those rows are blank.
    """

    table: pd.DataFrame
    term: Hashable
    on: str
    threshold: float
    unreached: dict[tuple[float, float], str]
    warnings: list[Notice]

    @property
    def values(self) -> pd.DataFrame:
        """The quantity followed, with a row for each y and a column for each x."""
        return self.table[self.on].unstack("x")

    @property
    def frontier(self) -> pd.DataFrame:
        """The points `x`, `y` at which the threshold is crossed, interpolated along each x."""
        target = straightened(self.on, self.threshold)
        points = []
        for x, column in self.values.items():
            gaps = [straightened(self.on, value) - target for value in column]
            for (low, a), (high, b) in pairwise(zip(column.index, gaps, strict=True)):
                if a * b <= 0 and a != b:
                    points.append((x, (low * b - high * a) / (b - a)))
        return pd.DataFrame(points, columns=["x", "y"]).drop_duplicates(ignore_index=True)

    @property
    def headline(self) -> str:
        return (
            f"{CRITERIA[self.on].capitalize()} of {self.term} is across "
            f"{four_digits(self.threshold)} from MAR's "
            f"at {self.table['tipped'].sum()} of {len(self.table)} pairs."
        )

    @property
    def notes(self) -> list[str]:
        count, reasons = len(self.unreached), [*self.unreached.values()][:1]
        return [*(f"{count} are out of reach. {why}" for why in reasons), *self.warnings]

    def _brief(self) -> pd.DataFrame:
        return self.values.rename(index=four_digits, columns=four_digits)


def tipping_grid(
    fit: Fit | GroupFits,
    make_scenario: Callable[[float, float], Scenarios],
    estimand: Analysis,
    *,
    x: Iterable[float],
    y: Iterable[float],
    threshold: float,
    on: str = "estimate",
    term: Hashable | None = None,
    level: float = 0.95,
    m: int = 20,
    rng: Seed = None,
) -> TippingGrid:
    """Pool one term under `make_scenario(a, b)` for each a in `x` and b in `y`, on shared draws."""
    require_criterion(make_scenario, on, threshold)
    xs, ys = _axis("x", x), _axis("y", y)
    if not 0 < len(xs) * len(ys) <= MOST_CELLS:
        raise SettingError(f"x and y must make 1 to {MOST_CELLS:,} pairs, not {len(xs) * len(ys)}.")
    shared = SharedDraws.of(fit, m, rng, groups=True)
    term, under_mar = term_to_follow(shared, estimand, term, level)
    pairs = list(product(xs, ys))
    path = ScenarioPath(shared, lambda pair: make_scenario(*pair), estimand, term, level)
    reached, unreached = path.trace(pairs)
    path.require_moved(on)
    table = pd.DataFrame(
        [path.at(pair).row for pair in reached], pd.MultiIndex.from_tuples(reached)
    ).reindex(pd.MultiIndex.from_tuples(pairs, names=["x", "y"]))
    above = under_mar[on] > threshold
    table["tipped"] = table[on] <= threshold if above else table[on] > threshold
    notes = [n for pair in reached for n in warnings_under(f"At {pair}", path.at(pair).warnings)]
    warn(*notes[:1])
    return TippingGrid(table, term, on, threshold, unreached, notes)


def _axis(name: str, values: Iterable[float]) -> list[float]:
    if not np.iterable(values):
        raise SettingError(f"{name} takes the values to try, such as [0.8, 1, 1.2].")
    return sorted({require_finite(f"Each value of {name}", value) for value in values})
