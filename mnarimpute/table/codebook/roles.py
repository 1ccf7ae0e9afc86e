"""Which columns are items, which are covariates, and which pass through."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags
from mnarimpute.errors import DataError
from mnarimpute.expressions import Condition
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.numeric import as_numbers, holds_numbers
from mnarimpute.phrases import declaration, option
from mnarimpute.table.codebook.artefacts import counter_doubt, counter_role
from mnarimpute.table.codebook.conditions import condition_quote, read_conditions
from mnarimpute.table.codebook.declarations import Declarations, Doubt
from mnarimpute.table.codebook.deriving import stated_derivations, with_computed_values
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.codebook.limits import ranged_kind, with_typical_values
from mnarimpute.table.codebook.misreading import misread
from mnarimpute.table.codebook.naming import named_like_fieldwork
from mnarimpute.table.codebook.signs import dates_give_response_away, gives_response_away
from mnarimpute.table.codebook.skips import find_skips, main_items
from mnarimpute.table.codebook.variable import MOST_LEVELS
from mnarimpute.table.column import NUMERIC_KINDS, UNUSABLE_KINDS
from mnarimpute.table.dates import as_days
from mnarimpute.table.identifiers import named_like_identifier
from mnarimpute.table.ranges import ranges_of

MOST_COLUMNS = 200  # in the model
MOST_MODEL_CELLS = 250_000_000
ROWS_PER_COVARIATE = 5  # when screening selects more than the model can take

# Given the table, the items and the candidates, the covariates to keep, strongest first.
Screen = Callable[[pd.DataFrame, list[Hashable], list[Hashable]], Sequence[Hashable]]


@dataclass
class Roles:
    """The part that each column plays, with the reasons worth telling."""

    kinds: dict[Hashable, str]
    items: list[Hashable] = field(default_factory=list)
    covariates: list[Hashable] = field(default_factory=list)
    applies: dict[Hashable, str] = field(default_factory=dict)
    remarks: dict[Hashable, str] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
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


def assign_roles(
    data: pd.DataFrame, kinds: dict[Hashable, str], declared: Declarations, screen: Screen
) -> Roles:
    """Follow the declarations, and where they are silent take every column that can safely help."""
    given, roles = data.iloc[: len(data) - declared.added], Roles(kinds)
    roles.remarks |= {end: f"gives the range of {name}" for end, name in declared.ends.items()}
    roles.items = (
        default_items(given, declared, roles) if declared.items is None else declared.items
    )
    _check_named(given, declared, roles)
    _judge_counters(given, declared, roles)
    answers = with_typical_values(data, declared.limits)
    _find_skips(answers.iloc[: len(given)], declared, roles)
    blanks = np.array([data[name].isna() for name in roles.items]).T
    unit = np.all([answers[name].isna() for name in roles.items], axis=0)
    if declared.covariates is None:
        roles.covariates = _default_covariates(data, declared, roles, blanks, unit)
    else:
        roles.covariates = [name for name in declared.covariates if kinds[name] != "constant"]
    needed = (n for n in data if n in declared.needed and n not in (*roles.items, *roles.remarks))
    roles.covariates += [n for n in needed if roles.usable(n) and n not in roles.covariates]
    by_design = _design_predictors(data, declared, roles)
    roles.covariates = [name for name in roles.covariates if name not in by_design]
    _cut_to_size(answers, declared, roles, screen, int(np.sum(~unit)), len(by_design))
    roles.covariates += by_design
    return roles


def read_kinds(data: pd.DataFrame, declared: Declarations) -> dict[Hashable, str]:
    given = data.iloc[: len(data) - declared.added]
    shown = with_computed_values(given, stated_derivations(declared, given))
    kinds = {name: _kind(shown[name], declared) for name in data}
    for name in {limit.column for limit in declared.limits}:
        ends = ranges_of(name, declared.limits, given)
        kinds[name] = declared.column(name).kind or ranged_kind(given[name], kinds[name], *ends)
    return kinds


def _kind(column: pd.Series, declared: Declarations) -> str:
    if column.name in declared.ends:
        return "limit"
    part = declared.design.get(column.name, "other")
    spoken_for = column.name in declared.named or bool(declared.column(column.name).derived)
    inferred = infer_kind(column, named=spoken_for or part not in ("other", "clusters"))
    if inferred in ("empty", "constant"):
        return inferred
    by_design = {"weights": "continuous", "strata": "nominal"}
    return by_design.get(part) or declared.column(column.name).kind or inferred


def default_items(data: pd.DataFrame, declared: Declarations, roles: Roles) -> list[Hashable]:
    """The usable columns with gaps, or all of them when none has any."""
    free = [name for name in data if name not in declared.design and name not in declared.named]
    gappy = [name for name in free if data[name].hasnans]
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
        kind = roles.kinds[name]
        if kind == "empty":
            raise DataError(f"Column {name!r} has no observed values. Leave it out of the model.")
        dated = kind == "date" and name not in roles.items and as_days(data[name]) is not None
        if not roles.usable(name) and kind != "constant" and not dated:
            raise DataError(
                f"Column {name!r} was read as {kind}, which cannot be modelled. Convert it to "
                f"numbers, declare it with {declaration(name, 'kind', 'nominal')}, or leave it out."
            )


def _judge_counters(data: pd.DataFrame, declared: Declarations, roles: Roles) -> None:
    """A running number is no evidence, unless it is a measurement such as time."""
    answers = [
        as_numbers(own)
        if holds_numbers(own)
        else np.where(own.isna(), np.nan, pd.factorize(own)[0])
        for own in map(data.__getitem__, roles.items)
    ]
    taken = {*roles.items, *declared.named, *declared.design}
    for name in (name for name in data if roles.kinds[name] in (*NUMERIC_KINDS, "identifier")):
        spoken_for = name in taken or declared.column(name).kind
        if spoken_for or not holds_numbers(data[name]) or named_like_identifier(name):
            continue
        role = counter_role(as_numbers(data[name]), answers)
        if role == "doubtful" and declared.covariates is None:
            roles.doubts.append(counter_doubt(name))
        elif role in ("sorted", "related") and declared.covariates is None:
            trend = declaration(name, "kind", "continuous")
            roles.set_aside(
                name, "numbers the rows", notice("row order", column=name, declared=trend)
            )
        if role:
            roles.kinds[name] = "continuous" if role == "trend" else "identifier"


def _find_skips(data: pd.DataFrame, declared: Declarations, roles: Roles) -> None:
    """The declared conditions under which questions apply, and those that the gaps show."""
    stated = {name: column.applies for name, column in declared.columns.items() if column.applies}
    roles.applies = {name: text for name, text in stated.items() if text != "always"}
    # A derived column applies wherever its inputs do.
    derived = {
        n: replace(c, applies=c.applies or "always")
        for n, c in declared.columns.items()
        if c.derived
    }
    declared = replace(declared, columns={**declared.columns, **derived})
    gappy = [
        n
        for n in data
        if roles.usable(n) and n not in (*roles.items, *declared.design) and data[n].hasnans
    ]
    others = [name for name in gappy if declared.covariates is None or name in declared.covariates]
    for name, condition, unasked, doubt in find_skips(
        data, roles.items, others, roles.kinds, declared
    ):
        roles.applies[name] = condition
        roles.doubts += [doubt] if doubt else []
        quote = condition_quote(data, condition, Condition(condition, data.columns).columns)
        facts = {"condition": quote, "rows": int((unasked & data[name].isna()).sum())}
        always = declaration(name, "applies", "always")
        roles.warnings += [] if doubt else [notice("skip", column=name, declared=always, **facts)]


def _default_covariates(
    data: pd.DataFrame, declared: Declarations, roles: Roles, blanks: Flags, unit: Flags
) -> list[Hashable]:
    """The other usable columns and dates, less those that would mislead or that say nothing."""
    incomplete = np.any(blanks, axis=1)
    given, size = data.iloc[: len(data) - declared.added], len(data) - declared.added
    conditions = read_conditions(roles.applies, given)
    filters = {name for condition in conditions.values() for name in condition.columns}
    unrouted = [j for j, name in enumerate(roles.items) if name not in conditions]
    by_item = dict(zip((roles.items[j] for j in unrouted), blanks[:size, unrouted].T, strict=True))
    gaps = blanks[:size, unrouted or slice(None)]
    lost = gaps[:, main_items(gaps)].mean(axis=1)
    by_row = [lost == 1, lost > 0.5] if by_item else []
    if declared.limits:  # an answer in a range is no nonresponse, whatever predicts it
        answers = with_typical_values(given, declared.limits)
        by_item = {name: answers[name].isna().to_numpy() for name in by_item}
        by_row = [rows & np.any([*by_item.values()], axis=0) for rows in by_row]
    chosen = []
    for name in (name for name in data if name not in (*roles.items, *declared.design)):
        column, known = given[name], data[name].notna().to_numpy()
        if roles.kinds[name] == "date" and not declared.column(name).kind:
            if (days := as_days(column)) is None:
                roles.set_aside(name, "not read as dates", notice("unread dates", column=name))
            elif dates_give_response_away(days, *by_row, *by_item.values()):
                roles.set_aside(name, "gives response away", notice("response record", column=name))
        elif not roles.usable(name):
            continue
        elif doubt := misread(column, roles.kinds[name], declared.column(name)):
            reading = declaration(name, *doubt.readings[-1][1:])
            roles.set_aside(
                name,
                "looks misread",
                notice(
                    "not a covariate",
                    notice=doubt.notice,
                    declared=Quote(reading, 0, "how to read it"),
                ),
            )
        elif name not in filters and _is_response_record(
            column, roles.kinds[name], by_row, by_item
        ):
            roles.set_aside(name, "gives response away", notice("response record", column=name))
        elif roles.kinds[name] == "nominal" and column.nunique() > MOST_LEVELS:
            roles.set_aside(
                name,
                f"over {MOST_LEVELS:,} levels",
                notice("too many levels", limit=MOST_LEVELS, column=name),
            )
        if not (known & ~unit).any():
            roles.remarks[name] = "set aside: blank for every respondent"
        elif incomplete.any() and not (known & incomplete).any():
            roles.remarks[name] = "set aside: blank wherever an item is"
        chosen.append(name)
    return [name for name in chosen if name not in roles.remarks]


def _is_response_record(
    column: pd.Series, kind: str, by_row: list[Flags], by_item: dict[Hashable, Flags]
) -> bool:
    """Whether the column marks the unit nonrespondents, or is a flag for one item."""
    if any(named_like_fieldwork(column.name, item) for item in by_item):
        return gives_response_away(column, *by_row, *by_item.values(), share=0.25)
    if kind != "binary":
        return gives_response_away(column, *by_row)
    exact = gives_response_away(column, *by_item.values(), share=0.98)
    return exact or gives_response_away(column, *by_row, share=0)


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
        needed = [name for name in pool if name in declared.needed]
        kept = list(dict.fromkeys([*needed, *screen(data, roles.items, pool)]))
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
