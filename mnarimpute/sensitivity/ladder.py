"""A standard ladder of departures from MAR for one column, suited to its kind."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from mnarimpute.scenarios import Proxy, Scale, Scenario, Shift, Tilt
from mnarimpute.scenarios.proxy import is_amount
from mnarimpute.table.column import CATEGORICAL_KINDS
from mnarimpute.table.incomplete import IncompleteTable

RUNGS = {-3: -0.5, -2: -0.25, -1: -0.1, 1: 0.1, 2: 0.25, 3: 0.5}  # in SDs, or shares of an amount
PHIS = (0.5, 1.0)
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
    support, sd, amount = variable.support, float(observed.std()), is_amount(table, item)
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


def proxy_rungs(item: Hashable) -> list[Rung]:
    """The departures that the data suggest. They are beside the ladder, so their rung is 0."""
    return [Rung(f"{item}: proxy φ = {phi:g}", item, 0, Proxy(item, phi)) for phi in PHIS]
