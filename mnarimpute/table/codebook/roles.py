"""Which columns are items, which are covariates, and which pass through."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.errors import DataError
from mnarimpute.notices import Notice, notice
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.phrases import declaration, option
from mnarimpute.table.codebook.codes import boundless, misread, stray_level
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.codebook.signs import gives_response_away
from mnarimpute.table.codebook.skips import as_filter, named_like_fieldwork, skip_condition
from mnarimpute.table.codebook.variable import MOST_LEVELS
from mnarimpute.table.column import UNUSABLE_KINDS, Column
from mnarimpute.table.identifiers import named_like_identifier
from mnarimpute.table.intake import Codes

MOST_COLUMNS = 200  # in the model
MOST_MODEL_CELLS = 250_000_000
ROWS_PER_COVARIATE = 5  # when screening selects more than the model can take

# Given the table, the items and the candidates, the covariates to keep, strongest first.
Screen = Callable[[pd.DataFrame, list[Hashable], list[Hashable]], Sequence[Hashable]]
_UNDECLARED = Column()


@dataclass(frozen=True)
class Declarations:
    """What the user said about the columns. `design` gives each design column's part."""

    items: list[Hashable] | None = None
    covariates: list[Hashable] | None = None
    columns: Mapping[Hashable, Column] = field(default_factory=dict)
    rules: Sequence[str] = ()
    design: Mapping[Hashable, str] = field(default_factory=dict)
    screen: bool = False
    identities: bool = True
    added: int = 0  # blank rows at the end of the table

    @property
    def codes(self) -> Codes:
        return {name: column.codes for name, column in self.columns.items() if column.codes}

    def column(self, name: Hashable) -> Column:
        return self.columns.get(name, _UNDECLARED)

    @cached_property
    def named(self) -> set[Hashable]:
        return {*(self.items or ()), *(self.covariates or ())}


@dataclass
class Roles:
    """The part that each column plays, with the reasons worth telling."""

    kinds: dict[Hashable, str]
    items: list[Hashable] = field(default_factory=list)
    covariates: list[Hashable] = field(default_factory=list)
    applies: dict[Hashable, str] = field(default_factory=dict)
    remarks: dict[Hashable, str] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    filled_in: list[Hashable] = field(
        default_factory=list
    )  # because a rule or condition reads them

    @property
    def modelled(self) -> list[Hashable]:
        return list(dict.fromkeys(self.items + self.covariates + self.filled_in))

    def imputed(self, asked: pd.DataFrame) -> list[Hashable]:
        return [name for name in self.modelled if name in self.items or asked[name].hasnans]

    def usable(self, name: Hashable) -> bool:
        return self.kinds[name] not in UNUSABLE_KINDS

    def set_aside(self, name: Hashable, reason: str, warning: Notice | None = None) -> None:
        self.remarks[name] = f"set aside: {reason}"
        self.warnings += [warning] if warning else []


def assign_roles(data: pd.DataFrame, declared: Declarations, screen: Screen | None) -> Roles:
    """Follow the declarations, and where it is silent take every column that can safely help.

    Without a `screen`, the covariates are not cut down to what the model can take.
    """
    given = data.iloc[: len(data) - declared.added]
    roles = Roles({name: _kind(given[name], declared) for name in data})
    roles.items = (
        _default_items(given, declared, roles) if declared.items is None else declared.items
    )
    _check_named(given, declared, roles)
    blanks = np.array([data[name].isna() for name in roles.items]).T
    others = [name for name in data if name not in roles.items and name not in declared.design]
    _find_skips(data, declared, roles, others, blanks)
    if declared.covariates is None:
        roles.covariates = _default_covariates(data, declared, roles, others, blanks)
    else:
        roles.covariates = [name for name in declared.covariates if roles.usable(name)]
    by_design = _design_predictors(data, declared, roles)
    roles.covariates = [name for name in roles.covariates if name not in by_design]
    if screen:
        _cut_to_size(
            data, declared, roles, screen, int(np.sum(~blanks.all(axis=1))), len(by_design)
        )
    roles.covariates += by_design
    return roles


def _kind(column: pd.Series, declared: Declarations) -> str:
    part = declared.design.get(column.name, "other")
    inferred = infer_kind(column, named=column.name in declared.named or part != "other")
    if inferred in ("empty", "constant"):
        return inferred
    by_design = {"weights": "continuous", "strata": "nominal"}
    return by_design.get(part) or declared.column(column.name).kind or inferred


def _default_items(data: pd.DataFrame, declared: Declarations, roles: Roles) -> list[Hashable]:
    """The usable columns with gaps, or all of them when none has any."""
    free = [name for name in data if name not in declared.design and name not in declared.named]
    gappy = [name for name in free if data[name].hasnans]
    for name in gappy:  # it would be an item but for how it is written
        if not roles.usable(name) and (fault := _fault(data[name], roles, declared)):
            raise DataError(fault)
    items = [name for name in gappy if roles.usable(name)]
    unfilled = [name for name in gappy if roles.kinds[name] in ("empty", "constant")]
    if unfilled and not items and not declared.added:
        return unfilled
    if unfilled:
        roles.warnings.append(notice("nothing to impute from", columns=unfilled))
    if items := items or [name for name in free if roles.usable(name)]:
        return items
    read = ", ".join(f"{name!r} ({roles.kinds[name]})" for name in free[:10])
    raise DataError(
        f"No column can be imputed: {read or 'all have other roles'}. Name the `items`, or "
        f"correct a kind, as with {declaration('NAME', 'kind', 'nominal')}."
    )


def _check_named(data: pd.DataFrame, declared: Declarations, roles: Roles) -> None:
    """Refuse an item or a named covariate that cannot be modelled as it stands."""
    if not roles.items:
        raise DataError("items is empty. Name the survey answers, or leave it out.")
    if len(roles.items) > MOST_COLUMNS:
        raise DataError(
            f"There are {len(roles.items):,} items, and the model can take {MOST_COLUMNS} columns "
            f"in all. Name fewer `items`; {option('screen', True)} then chooses covariates among "
            "the rest."
        )
    if both := [name for name in roles.items if name in (declared.covariates or ())]:
        raise DataError(f"Column {both[0]!r} is named as an item and as a covariate. Choose one.")
    if both := [name for name in roles.items if name in declared.design]:
        raise DataError(f"Column {both[0]!r} is part of the design, so it cannot be an item.")
    for name in roles.items + (declared.covariates or []):
        kind, stated = roles.kinds[name], declared.column(name)
        if kind == "empty":
            raise DataError(f"Column {name!r} has no observed values. Leave it out of the model.")
        if fault := _fault(data[name], roles, declared):
            raise DataError(fault)
        if not roles.usable(name) and kind != "constant":
            raise DataError(
                f"Column {name!r} was read as {kind}, which cannot be modelled. Convert it to "
                f"numbers, declare it with {declaration(name, 'kind', 'nominal')}, or leave it out."
            )
        unvouched = name in roles.items and stated.missing is None and kind == "ordinal"
        if unvouched and holds_numbers(data[name]) and (doubt := stray_level(data[name])):
            roles.warnings.append(notice("kept as a level", notice=doubt))


def _fault(column: pd.Series, roles: Roles, declared: Declarations) -> Notice | None:
    stated, kind = declared.column(column.name), roles.kinds[column.name]
    if kind == "empty" or stated.kind in ("nominal", *UNUSABLE_KINDS):
        return None
    vouched = stated.missing is not None and holds_numbers(column)
    return boundless(column) or (None if vouched else misread(column, kind))


def _main_items(blanks: Flags) -> Flags:
    """All but the items with only a few gaps, which may be covariates that nonrespondents have."""
    shares = blanks.mean(axis=0)
    return np.asarray(shares >= min(0.05, 0.2 * shares.max()))


def _find_skips(
    data: pd.DataFrame, declared: Declarations, roles: Roles, others: list[Hashable], blanks: Flags
) -> None:
    """The declared conditions under which questions apply, and those that the gaps show."""
    stated = {name: column.applies for name, column in declared.columns.items() if column.applies}
    roles.applies = {name: text for name, text in stated.items() if text != "always"}
    filters = [f for n in roles.items + others if (f := as_filter(data[n], roles.kinds[n]))]
    main = _main_items(blanks)
    answers = np.sum(~blanks[:, main], axis=1)
    for name, blank, counted in zip(roles.items, blanks.T, main, strict=True):
        if name in stated or not filters:
            continue
        others_answered = (answers - (~blank & counted)) / max(main.sum() - counted, 1)
        if condition := skip_condition(name, blank, others_answered, filters):
            roles.applies[name] = condition.text
            always = declaration(name, "applies", "always")
            roles.warnings.append(notice("skip", column=name, condition=condition, declared=always))


def _default_covariates(
    data: pd.DataFrame, declared: Declarations, roles: Roles, others: list[Hashable], blanks: Flags
) -> list[Hashable]:
    """The other usable columns, less those that would mislead or that say nothing."""
    unit, incomplete = np.all(blanks, axis=1), np.any(blanks, axis=1)
    given = blanks[: len(data) - declared.added]  # added rows are blank in every column
    lost = given[:, _main_items(given)].mean(axis=1)
    by_item = [b for n, b in zip(roles.items, given.T, strict=True) if n not in roles.applies]
    by_row = [lost == 1, lost > 0.5] if by_item else []
    for name in others:
        column, known = data[name], data[name].notna().to_numpy()
        if roles.kinds[name] == "identifier" and _is_trend(data, name, declared, roles):
            roles.kinds[name] = "continuous"
        if not roles.usable(name):
            continue
        if fault := _fault(column, roles, declared):
            roles.set_aside(name, "looks misread", notice("not a covariate", notice=fault))
        elif not (known & ~unit).any():
            roles.set_aside(name, "blank for every respondent")
        elif _is_response_record(column.iloc[: len(given)], roles.kinds[name], by_row, by_item):
            roles.set_aside(name, "gives response away", notice("response record", column=name))
        elif incomplete.any() and not (known & incomplete).any():
            roles.set_aside(name, "blank wherever an item is")
        elif roles.kinds[name] == "nominal" and column.nunique() > MOST_LEVELS:
            roles.set_aside(name, f"over {MOST_LEVELS:,} levels")
    return [name for name in others if roles.usable(name) and name not in roles.remarks]


def _is_response_record(
    column: pd.Series, kind: str, by_row: list[Flags], by_item: list[Flags]
) -> bool:
    """Whether the column marks the unit nonrespondents, or is a flag for one item.

    A grouping such as sex or school type can mark most of one item's gaps too, by routing, and
    is still of use for the other items.
    """
    if named_like_fieldwork(column.name):
        return gives_response_away(column, *by_row, *by_item, share=0.25)
    if kind != "binary":
        return gives_response_away(column, *by_row)
    exact = gives_response_away(column, *by_item, share=0.98)
    return exact or gives_response_away(column, *by_row, share=0)


def _is_trend(data: pd.DataFrame, name: Hashable, declared: Declarations, roles: Roles) -> bool:
    """Whether a column that numbers the rows is a measurement after all: an item follows it."""
    if declared.column(name).kind or named_like_identifier(name) or not holds_numbers(data[name]):
        return False
    counter = as_numbers(data[name])
    for item in (as_numbers(data[n]) for n in roles.items if holds_numbers(data[n])):
        seen = ~np.isnan(item + counter)
        varies = seen.sum() >= 5 and item[seen].std() > 0
        if varies and np.corrcoef(item[seen], counter[seen])[0, 1] ** 2 > 0.5:
            return True
    return False


def _design_predictors(data: pd.DataFrame, declared: Declarations, roles: Roles) -> list[Hashable]:
    """Strata and weights, when they vary."""
    names = [n for n, part in declared.design.items() if part in ("strata", "weights")]
    for name in names:
        if roles.kinds[name] == "nominal" and data[name].nunique() > MOST_LEVELS:
            warning = notice("too many strata", limit=MOST_LEVELS, column=name)
            roles.set_aside(name, f"over {MOST_LEVELS:,} levels", warning)
    return [name for name in names if roles.usable(name) and name not in roles.remarks]


def _cut_to_size(
    data: pd.DataFrame,
    declared: Declarations,
    roles: Roles,
    screen: Screen,
    respondents: int,
    by_design: int,
) -> None:
    """Screen the covariates if asked to, or if the default ones are too many; refuse the rest."""
    limit = min(MOST_COLUMNS, respondents - 1, MOST_MODEL_CELLS // len(data))
    pool, room = roles.covariates, limit - len(roles.items) - by_design
    forced = declared.covariates is None and 0 <= room < len(pool) and not declared.screen
    if pool and room >= 0 and (declared.screen or forced):
        kept = list(screen(data, roles.items, pool))
        if len(kept) > room:
            kept = kept[: min(room, respondents // ROWS_PER_COVARIATE)]
        roles.remarks |= {name: "screened out" for name in pool if name not in kept}
        if forced:
            counts = {"offered": len(pool), "respondents": respondents, "kept": len(kept)}
            roles.warnings.append(notice("too many covariates", **counts))
        pool = [name for name in pool if name in kept]
    if len(pool) > room:
        raise DataError(
            f"There are {len(roles.items):,} items and {len(pool) + by_design:,} covariates, "
            f"and with {respondents:,} responding rows of {len(data):,} the model can take "
            f"{max(limit, 0):,} columns in all. Name fewer `items` or `covariates`, or let "
            f"screening choose the covariates with {option('screen', True)}."
        )
    roles.covariates = pool
