"""What a `Shift` or a `Scale` really did, where bounds and rules kept it from doing as typed."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.phrases import four_digits, level_label
from mnarimpute.scenarios.kinds import Moving, Scale

NEGLIGIBLE = 0.005  # of the typed change
_EFFECTS = ("not as typed", "finding")


class Effect(NamedTuple):
    """The move of one column in one group. Changes are multiples of the typed change."""

    cells: float
    held: float  # the share of the cells that moved less than typed
    furthest: float
    mean: float


Effects = dict[tuple[Hashable, int], Effect]  # by column and group


def effect_of(typed: Floats, made: Floats) -> Effect:
    multiples = made / typed
    mean = np.average(multiples, weights=abs(typed))
    return Effect(typed.size, float(np.mean(multiples < 1 - 1e-6)), multiples.max(), float(mean))


def not_as_typed(scenario: Moving, imputations: Sequence[Effects]) -> Iterator[Notice]:
    """A notice for each column and group that, over all imputations, did not move as typed."""
    for column, group in dict.fromkeys(key for own in imputations for key in own):
        effects = [own[column, group] for own in imputations if (column, group) in own]
        effect = Effect(*np.mean(effects, axis=0))
        compensated, missed = effect.furthest > 1 + NEGLIGIBLE, abs(effect.mean - 1) > NEGLIGIBLE
        if not (compensated or missed):
            continue
        furthest, mean, typed = (_change(scenario, group, k) for k in (*effect[2:], 1))
        label = "" if scenario.by is None else level_label(list(scenario.amount)[group])
        others = f"To make up, the others move by up to {furthest} (at_bound='cut' stops that). "
        yield notice(
            "not as typed",
            column=column,
            held=max(effect.held, 0.01),
            group=label and Quote(f" where {scenario.by} = {label}", round(effect.cells), ""),
            others=others if compensated else "",
            mean=mean if missed else typed,
            typed=f", and not {typed}" if missed else "",
        )


def _change(scenario: Moving, group: int, multiple: float) -> str:
    amount = list(scenario.amount.values())[group] if scenario.by is not None else scenario.amount
    if not isinstance(amount, Real):
        return "the amount drawn" if multiple == 1 else f"{multiple:.0%} of the amount drawn"
    if isinstance(scenario, Scale):
        return f"{100 * multiple * (float(amount) - 1) + 0:+.3g}%"
    return "+" * (float(amount) > 0) + four_digits(multiple * float(amount) + 0)


def effects_among(notices: Iterable[Notice]) -> list[Notice]:
    """Those that say what a scenario did, also inside a frame such as a scenario's name."""
    return [
        own
        for own in notices
        if isinstance(own, Notice) and own.facts.get("notice", own).kind in _EFFECTS
    ]
