"""How a table was read: all that is needed to turn its rows into the model's and back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from mnarimpute.constraints.rules import Rule
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.curves import Curve
from mnarimpute.table.intake import Codes
from mnarimpute.table.scale import Scale


@dataclass(frozen=True)
class Schema:
    """The model has three kinds of column, and a covariate of number codes is in two of them."""

    items: tuple[Hashable, ...]
    predictors: tuple[Hashable, ...]  # numeric covariates with no gaps
    responses: tuple[Hashable, ...]  # numeric or ordered columns that may be imputed
    nominals: Mapping[Hashable, Variable]
    variables: Mapping[Hashable, Variable]  # each column that the model or a rule reads
    scales: Mapping[Hashable, Scale]  # of the predictors and responses
    applies: Mapping[Hashable, str]
    rules: tuple[Rule, ...]
    design: Mapping[Hashable, str]
    kinds: Mapping[Hashable, str]  # of every column of the table
    remarks: Mapping[Hashable, str]
    curves: Mapping[Hashable, Curve]  # of the predictors that bend an answer
    codes: Codes = field(default_factory=dict)

    @property
    def coordinates(self) -> list[Hashable | Curve]:
        """The numeric columns of the model: the curves, the predictors, then the responses."""
        return [*self.curves.values(), *self.predictors, *self.responses]

    @property
    def first_response(self) -> int:
        return len(self.curves) + len(self.predictors)

    @property
    def names(self) -> list[Hashable]:
        """The columns of a row of numbers: responses, nominal columns, then what rules read."""
        ruled = (name for rule in self.rules for name in rule.terms)
        return list(dict.fromkeys([*self.responses, *self.imputable_nominals, *ruled]))

    @property
    def imputable_nominals(self) -> list[Hashable]:
        return [name for name in self.nominals if name not in self.scales]

    @property
    def followup(self) -> Hashable | None:
        """The column that marks follow-up answers; the model takes it as a last nominal column."""
        return followup_marker(self.design)

    def role(self, name: Hashable) -> str:
        if name in self.items:
            return "item"
        if name in self.design:
            return "design"
        return "covariate" if name in self.scales or name in self.nominals else "passed through"


def followup_marker(design: Mapping[Hashable, str]) -> Hashable | None:
    return next((name for name, part in design.items() if part == "follow-up"), None)
