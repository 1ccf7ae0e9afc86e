"""Reading a table as `fit` would, without fitting it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mnarimpute.arguments import Names, column_names, several
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.feasibility import require_consistent
from mnarimpute.constraints.finding import codebook_and_rules, sum_doubts, with_ranges
from mnarimpute.display import Shown
from mnarimpute.errors import DataError, SettingError, require_columns, require_type
from mnarimpute.imputation.findings import cautions, column_summary, decisions
from mnarimpute.inference import Design
from mnarimpute.inference.relations import Planned, Relation, planned_estimands, relations
from mnarimpute.inference.samples import check_totals
from mnarimpute.notices import Notice
from mnarimpute.phrases import counted, option
from mnarimpute.table.codebook.artefacts import zero_doubts
from mnarimpute.table.codebook.declarations import Declarations, Doubt
from mnarimpute.table.codebook.limits import sign_doubts
from mnarimpute.table.codebook.misreading import cell_doubts
from mnarimpute.table.codebook.replicates import REPLICATE, settle_replicates
from mnarimpute.table.codebook.roles import assign_roles, read_kinds
from mnarimpute.table.column import Column
from mnarimpute.table.containers import unwrap
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import dtypes_to_restore, has_weight, take_in
from mnarimpute.table.waves import codebook_for


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Shown):
    """How a table is read. A column in doubt is shown under its likeliest reading.

    Attributes:
        doubts: What `fit` would stop for: each has a `column`, a `notice` and its `readings`.
        warnings: What `fit` would warn of.
    """

    constraints: Constraints
    declared: Declarations
    doubts: list[Doubt]
    warnings: list[Notice]
    named: Sequence[Relation] = ()

    def summary(self) -> pd.DataFrame:
        """As `Fit.summary`, without the transforms."""
        table = column_summary(self.constraints, self.declared.columns)
        return table.drop(columns="transform")

    def decisions(self) -> dict[str, Any]:
        """The arguments of `fit` that read another table in the same way. Doubts stay open."""
        declared, open_ = self.declared, [doubt.column for doubt in self.doubts]
        return decisions(self.constraints, declared.columns, declared.covariates, open_)

    @property
    def headline(self) -> str:
        table, doubts = self.constraints.table, counted(len(self.doubts), "doubt")
        return (
            f"{counted(len(table.data), 'row')}, {counted(int(table.gaps.sum()), 'gap')}, {doubts}."
        )

    @property
    def notes(self) -> list[str]:
        return [str(self.declared.refusal(self.doubts))] * bool(self.doubts) + [*self.warnings]

    def _brief(self) -> pd.DataFrame:
        return self.summary()


def inspect(
    data: Any,
    items: Names = None,
    *,
    covariates: Names = None,
    nonrespondents: int = 0,
    design: Design | None = None,
    columns: Mapping[Hashable, Column] | None = None,
    rules: Sequence[str] = (),
    identities: bool = True,
    analysis: Planned = None,
    time: Hashable | None = None,
    followup: Hashable | None = None,
    screen: bool = False,
) -> Inspection:
    """Show how `fit`, given the same arguments, would read each column, and what is in doubt."""
    frame, container = unwrap(data)
    require_type(rules, Iterable | None, "rules must be a list of texts")
    named = relations(planned_estimands(analysis), frame.columns)
    declared = Declarations(
        items=None if items is None else column_names(items, frame, "items"),
        covariates=None if covariates is None else column_names(covariates, frame, "covariates"),
        columns=_columns(columns, frame),
        rules=several(rules),
        screen=screen,
        identities=identities,
        time=None if time is None else column_names([time], frame, "time")[0],
        analysed={name for own in named for name in (own.outcome, *own.columns)},
        added=nonrespondents,
    )
    taken = take_in(frame, declared.columns, nonrespondents)
    declared = replace(declared, design=_design_parts(design, followup, taken, nonrespondents))
    declared, doubts = settle_replicates(taken, declared)
    scope, supposed = has_weight(taken, declared.design), with_ranges(declared, taken)
    sample = taken if scope.all() else taken[scope]
    kinds = read_kinds(sample, supposed)
    try:
        # Each is judged with the earlier ones settled.
        for find in (cell_doubts, zero_doubts, sign_doubts):
            if found := list(find(sample.iloc[: len(sample) - nonrespondents], kinds, supposed)):
                doubts, supposed = doubts + found, supposed.supposing(found)
                taken = take_in(frame, supposed.columns, nonrespondents)
                supposed = with_ranges(supposed, taken)
                kinds = read_kinds(sample := taken[scope], supposed)
        roles = assign_roles(sample, kinds, supposed, _screened)
        doubts += roles.doubts
        codebook, kept = codebook_and_rules(sample, supposed, roles)
    except DataError:
        if not doubts:
            raise
        raise declared.refusal(doubts) from None
    codebook = codebook if scope.all() else codebook_for(taken, codebook)
    table = IncompleteTable(codebook, taken, dtypes_to_restore(frame, taken), container)
    _require_base_weights(table)
    if followup is not None and not (table.followed_up & table.answered).any():
        raise DataError(
            f"No row that {followup!r} marks has an answer. Leave {option('followup', followup)} "
            "out."
        )
    constraints = Constraints(table, kept)
    require_consistent(constraints.edits)
    doubts += sum_doubts(constraints, supposed)
    warnings = [*roles.warnings, *cautions(constraints, declared.columns)]
    return Inspection(constraints, declared, doubts, warnings, named)


def _require_base_weights(table: IncompleteTable) -> None:
    """With final weights, no imputed value of a nonrespondent could reach an estimate."""
    if table.in_scope.all():
        return
    unit, reached = table.in_scope[~table.answered], table.in_scope[table.rows]
    if (len(unit) >= 3 and not unit.any()) or (len(reached) and not reached.any()):
        name = next(n for n, part in table.codebook.design.items() if part == "weights")
        raise DataError(
            f"Every nonrespondent has a weight of 0 in {name!r}, so no imputation could "
            "change an estimate. Give the base weights, from before any adjustment for "
            "nonresponse. If those rows are out of scope, drop them."
        )


def _columns(columns: object, data: pd.DataFrame) -> dict[Hashable, Column]:
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not all(isinstance(c, Column) for c in columns.values()):
        raise SettingError("columns must map names to Column(...), as in {'age': Column('count')}.")
    require_columns(columns, data.columns, "columns=")
    return dict(columns)


def _design_parts(
    design: Design | None, followup: Hashable | None, table: pd.DataFrame, added: int
) -> dict[Hashable, str]:
    """The part that each design column plays."""
    marks = dict.fromkeys(column_names(followup, table, "followup"), "follow-up")
    if design is None:
        return marks
    require_type(design, Design, "design must be a Design such as Design(weights='w')")
    if added and design.columns:
        raise SettingError(
            f"{option('nonrespondents', added)} cannot go with a design, since the added rows "
            "would have no weights. Give each a row with its design columns and blank answers."
        )
    design.check(table)
    marks |= dict.fromkeys(design.replicate_columns(table.columns), REPLICATE)
    check_totals(table, design)
    parts: dict[Hashable, str] = dict.fromkeys(several(design.clusters), "clusters")
    parts |= {name: "other" for name in design.columns if name not in parts}
    predictors = ((design.strata, "strata"), (design.weights, "weights"))
    return parts | {name: part for name, part in predictors if name is not None} | marks


def _screened(
    data: pd.DataFrame, items: list[Hashable], covariates: list[Hashable]
) -> list[Hashable]:
    from mnarimpute.selection import screen

    return list(screen(data, items, covariates=covariates).selected)
