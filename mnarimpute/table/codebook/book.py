"""How a table was read: the part that each column plays, and how its cells become numbers."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from mnarimpute.table.codebook.derivation import Derivation
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.ranges import Limit


@dataclass(frozen=True)
class Codebook:
    """A covariate of number codes is both a predictor and a nominal column."""

    items: tuple[Hashable, ...]
    predictors: tuple[Hashable, ...]  # numeric covariates with no gaps
    responses: tuple[Hashable, ...]  # numeric or ordered columns that may be imputed
    nominals: Mapping[Hashable, Variable]
    ruled: tuple[Hashable, ...]  # the columns that rules read
    variables: Mapping[Hashable, Variable]  # each column that the model or a rule reads
    applies: Mapping[Hashable, str]
    design: Mapping[Hashable, str]  # the part that each design column plays
    kinds: Mapping[Hashable, str]  # of every column of the table
    remarks: Mapping[Hashable, str]
    clusters: tuple[Hashable, ...] = ()  # the design's stages, if some cluster has several rows
    time: Hashable | None = None  # orders the rows of each smallest cluster
    cluster_level: Mapping[Hashable, int] = field(default_factory=dict)  # the stage of each
    derived: Mapping[Hashable, Derivation] = field(default_factory=dict)  # inputs come first
    limits: tuple[Limit, ...] = ()  # of the ranges in which gaps are known to lie

    @property
    def numeric(self) -> tuple[Hashable, ...]:
        return self.predictors + self.responses

    @property
    def imputable(self) -> list[Hashable]:
        return [*self.responses, *(name for name in self.nominals if name not in self.numeric)]

    @property
    def computed(self) -> list[Hashable]:
        """The derived columns that the model knows only through their inputs."""
        return [n for n in self.derived if n not in self.numeric and n not in self.nominals]

    @property
    def followup(self) -> Hashable | None:
        """The column that marks the answers won in a follow-up."""
        return next((name for name, part in self.design.items() if part == "follow-up"), None)

    def role(self, name: Hashable) -> str:
        if name in self.items:
            return "item"
        if name in self.design:
            return "design"
        used = name in self.numeric or name in self.nominals or name in self.derived
        return "covariate" if used else "passed through"
