"""From a table to a `Fit`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mnarimpute.arguments import Names, column_names, several
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.finding import codebook_and_rules
from mnarimpute.errors import DataError, SettingError, require_columns, require_type
from mnarimpute.imputation.findings import doubts
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Design
from mnarimpute.jobs import progress_bar, thread_count
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture import fit_model
from mnarimpute.mixture.prior import Prior
from mnarimpute.notices import warn
from mnarimpute.phrases import option
from mnarimpute.streams import Seed, resolve_seed
from mnarimpute.table.codebook.roles import Declarations, assign_roles
from mnarimpute.table.column import Column
from mnarimpute.table.containers import unwrap
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import take_in


def fit(
    data: Any,
    items: Names = None,
    *,
    covariates: Names = None,
    nonrespondents: int = 0,
    design: Design | None = None,
    columns: Mapping[Hashable, Column] | None = None,
    rules: Sequence[str] = (),
    identities: bool = True,
    followup: Hashable | None = None,
    screen: bool = False,
    prior: Prior | None = None,
    components: int | None = None,
    chains: int = 4,
    warmup: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    rng: Seed = None,
) -> Fit:
    """Fit the Dirichlet-process mixture to a table's respondents.

    Args:
        data: The survey, with blanks for missing answers: a pandas or Polars DataFrame, an Arrow
            table or a NumPy array. It is never changed, and imputations come back in its kind.
        items: The survey answers; a row with all of them blank is a unit nonrespondent.
            By default the columns with gaps, or every usable one when none has any.
        covariates: What is known for everyone, a few gaps aside. By default the other usable
            columns; identifiers, dates and free text pass through.
        nonrespondents: How many nonrespondents have no row. They are added at the end.
        design: The survey design. Strata and log weight become predictors.
        columns: What to override about any column, by name.
        rules: Linear and ratio edits that every imputed row keeps, such as "total = a + b".
        identities: Whether to look for identities that the complete rows keep, and keep them too.
        followup: A yes/no column that marks answers won from a random sample of nonrespondents.
            The remaining nonrespondents are imputed like them.
        screen: Whether to keep only the covariates that `mnarimpute.screen` selects.
        prior: `Prior()` by default.
        components: The truncation K. Left unset, it grows whenever it binds.
        chains: How many Markov chains to run.
        warmup: How many sweeps each chain discards first.
        sweeps: How many it runs after that. Left unset, it doubles until the chains agree.
        threads: All cores by default. Results do not depend on it.
        progress: Whether to show a progress bar; by default on a terminal or in a notebook.
        rng: A seed or generator. `Fit.seed` replays the run.
    """
    seed, schedule = resolve_seed(rng), Schedule(components, chains, warmup, sweeps)
    prior, workers = Prior() if prior is None else prior, thread_count(threads)
    require_type(prior, Prior, "prior must be a Prior, such as Prior.published()")
    frame, container = unwrap(data)
    declared = Declarations(
        items=None if items is None else column_names(items, frame, "items"),
        covariates=None if covariates is None else column_names(covariates, frame, "covariates"),
        columns=_declarations(columns, frame),
        rules=_rule_texts(rules),
        screen=screen,
        identities=identities,
        added=nonrespondents,
    )
    taken = take_in(frame, declared.codes, nonrespondents)
    declared = replace(declared, design=_design_parts(design, followup, taken, nonrespondents))
    roles = assign_roles(taken, declared, _screened)
    codebook, kept = codebook_and_rules(taken, declared, roles)
    table = IncompleteTable(codebook, taken, dict(frame.dtypes), container)
    if followup is not None and not (table.followed_up & table.answered).any():
        stated = option("followup", followup)
        raise DataError(f"No row that {followup!r} marks has an answer. Leave {stated} out.")
    constraints = Constraints(table, kept)
    warn(*(notices := [*roles.warnings, *doubts(constraints)]))

    transforms = {name: column.transform for name, column in declared.columns.items()}
    with progress_bar(progress) as report:
        model = fit_model(constraints, transforms, prior, schedule, seed, workers, report)
    warn(*(unconverged := list(model.run.warnings())))
    arguments = vars(schedule) | {
        "items": declared.items,
        "covariates": declared.covariates,
        "nonrespondents": nonrespondents,
        "columns": declared.columns,
        "rules": declared.rules,
        "identities": None if identities else False,
        "followup": followup,
        "screen": screen,
    }
    return Fit(constraints, model, design, seed, notices + unconverged, threads, arguments)


def _declarations(columns: object, data: pd.DataFrame) -> dict[Hashable, Column]:
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not all(isinstance(c, Column) for c in columns.values()):
        raise SettingError("columns must map names to Column(...), as in {'age': Column('count')}.")
    require_columns(columns, data.columns, "columns=")
    return dict(columns)


def _rule_texts(rules: object) -> list[str]:
    require_type(rules, Iterable | None, "rules must be a list of texts")
    return several(rules)


def _design_parts(
    design: Design | None, followup: Hashable | None, table: pd.DataFrame, added: int
) -> dict[Hashable, str]:
    """The part that each design column plays; only strata and weights are predictors."""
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
    parts: dict[Hashable, str] = dict.fromkeys(design.columns, "other")
    predictors = ((design.strata, "strata"), (design.weights, "weights"))
    return parts | {name: part for name, part in predictors if name is not None} | marks


def _screened(
    data: pd.DataFrame, items: list[Hashable], covariates: list[Hashable]
) -> list[Hashable]:
    from mnarimpute.selection import screen

    return list(screen(data, items, covariates=covariates).selected)
