"""What the user has said about a table, and the doubts that only the user can settle."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from mnarimpute.errors import DoubtError
from mnarimpute.notices import Notice
from mnarimpute.phrases import counted
from mnarimpute.table.column import Column
from mnarimpute.table.ranges import Limit

_UNDECLARED = Column()


class Reading(NamedTuple):
    """One way to read a column, and the setting of `Column` that declares it."""

    meaning: str  # goes on from "If"
    key: str
    value: Any


class Doubt(NamedTuple):
    """Why a column cannot be read with confidence. The likeliest reading comes first."""

    column: Hashable
    notice: Notice
    readings: Sequence[Reading] = ()


@dataclass(frozen=True)
class Declarations:
    """The arguments of `fit` that are about the table. `design` gives each design column's part."""

    items: list[Hashable] | None = None
    covariates: list[Hashable] | None = None
    columns: Mapping[Hashable, Column] = field(default_factory=dict)
    rules: Sequence[str] = ()
    design: Mapping[Hashable, str] = field(default_factory=dict)
    screen: bool = False
    identities: bool = True
    time: Hashable | None = None
    analysed: Collection[Hashable] = ()  # the columns that the planned analysis reads
    added: int = 0  # blank rows at the end of the table
    limits: tuple[Limit, ...] = ()  # from `between` and from rules
    ends: Mapping[Hashable, Hashable] = field(default_factory=dict)  # only state that one's range

    def column(self, name: Hashable) -> Column:
        return self.columns.get(name, _UNDECLARED)

    @cached_property
    def named(self) -> set[Hashable]:
        return {*(self.items or ()), *(self.covariates or ())}

    @cached_property
    def needed(self) -> set[Hashable]:
        """The columns that are in the model whatever covariates are named or screened."""
        return {*self.analysed, *[self.time] * (self.time is not None)} - set(self.design)

    def under(self, name: Hashable, reading: Reading) -> Column:
        """The column's declaration with one more setting."""
        return replace(self.column(name), **{reading.key: reading.value})

    def supposing(self, doubts: Sequence[Doubt]) -> Self:
        """The same with each doubt's likeliest reading, so that later doubts can be found too."""
        supposed = {d.column: self.under(d.column, d.readings[0]) for d in doubts if d.readings}
        return replace(self, columns={**self.columns, **supposed})

    def refusal(self, doubts: Sequence[Doubt]) -> DoubtError:
        """One error for all the doubts, with the line to paste for each reading."""
        lines = [f"The table leaves {counted(len(doubts), 'doubt')} that only you can settle."]
        for name, notice, readings in doubts:
            lines.append(f"\n{notice}")
            for reading in readings:
                pasted = f"columns={{{name!r}: {_typed(self.under(name, reading))}}}"
                lines.append(f"  If {reading.meaning}: {pasted}")
        error = DoubtError("\n".join(lines))
        error.doubts = tuple(doubts)
        return error


def _typed(column: Column) -> str:
    given = {own.name: getattr(column, own.name) for own in fields(column)}
    for key in (key for key in ("bounds", "between") if isinstance(given[key], tuple)):
        given[key] = [None if end in (math.inf, -math.inf) else end for end in given[key]]
    shown = ((k, list(v) if isinstance(v, tuple) else v) for k, v in given.items() if v is not None)
    return f"Column({', '.join(f'{key}={value!r}' for key, value in shown)})"
