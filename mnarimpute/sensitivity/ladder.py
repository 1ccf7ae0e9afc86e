"""A standard ladder of departures from MAR for one column, suited to its kind."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from mnarimpute.scenarios import Scale, Scenario, Shift, Tilt
from mnarimpute.table.column import CATEGORICAL_KINDS
from mnarimpute.table.incomplete import IncompleteTable

RUNGS = {-3: -0.5, -2: -0.25, -1: -0.1, 1: 0.1, 2: 0.25, 3: 0.5}  # in SDs, or shares of an amount
ODDS = {1: 1.25, 2: 2.0, 3: 3.0}


class Rung(NamedTuple):
    name: str
    item: Hashable
    rung: int
    scenario: Scenario


def ladder(table: IncompleteTable, item: Hashable) -> Iterator[Rung]:
    """Three steps down and three up: in percent, in SDs, or in the odds of one level."""
    variable = table.codebook.variables[item]
    observed = table.observed(item)
    support, sd = variable.support, float(observed.std())
    # A percentage of a height or a score says little: zero is far away, or means nothing.
    amount = support.lower >= 0 and support.upper == math.inf and not 0 < sd < observed.mean() / 2
    for rung, size in RUNGS.items():
        scenario: Scenario
        if variable.kind in ("binary", "nominal"):
            commonest = max(support.atoms, key=lambda atom: (observed == atom).sum())
            atom = support.atoms[-1] if variable.kind == "binary" else commonest
            level = variable.values(support.atoms[support.atoms == atom]).tolist()[0]
            odds = ODDS[abs(rung)]
            scenario = Tilt(item, math.copysign(math.log(odds), rung), level=level)
            shown = f"{level:g}" if isinstance(level, float) else level
            name = f"{item} = {shown}: odds {'×' if rung > 0 else '÷'} {odds:g}"
        elif variable.kind in CATEGORICAL_KINDS:  # a tilt of d/SD moves the mean by about d SDs
            scenario, name = Tilt(item, size / (sd or 1)), f"{item} tilted {size:+g} SD"
        elif amount or not sd:
            scenario, name = Scale(item, 1 + size), f"{item} {size:+.0%}"
        else:
            scenario, name = Shift(item, size * sd), f"{item} {size:+g} SD"
        yield Rung(name, item, rung, scenario)
