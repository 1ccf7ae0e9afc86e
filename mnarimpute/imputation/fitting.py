"""From a table to a `Fit`."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mnarimpute.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    SettingError,
    require_columns,
)
from mnarimpute.imputation.atoms import match_shares
from mnarimpute.imputation.convergence import Posterior, sample
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Design
from mnarimpute.jobs import progress_bar, thread_count
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture.prior import Prior
from mnarimpute.streams import Seed, resolve_seed, stream
from mnarimpute.table.blanks import Blanks
from mnarimpute.table.codebook.roles import Request, assign_roles
from mnarimpute.table.column import Column
from mnarimpute.table.containers import unwrap
from mnarimpute.table.findings import doubts
from mnarimpute.table.intake import followed_up, listed, take_in
from mnarimpute.table.modelling import infer_schema

Names = Hashable | Iterable[Hashable] | None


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
    if not isinstance(prior, Prior):
        raise SettingError(f"prior must be a Prior, such as Prior.published(); got {prior!r}.")
    frame, container = unwrap(data)
    request = Request(
        items=listed(items, frame, "items"),
        covariates=listed(covariates, frame, "covariates"),
        columns=_declarations(columns, frame),
        rules=_rule_texts(rules),
        screen=screen,
        identities=identities,
        added=nonrespondents,
    )
    table = take_in(frame, request.codes, nonrespondents)
    request = replace(request, design=_design_parts(design, followup, table, nonrespondents))
    roles = assign_roles(table, request, _screened)
    schema = infer_schema(table, request, roles)
    blanks = Blanks(schema, table)
    if followup is not None and not (followed_up(table[followup]) & blanks.answered).any():
        raise DataError(f"No row that {followup!r} marks has an answer. Leave followup= out.")
    notes = [*roles.warnings, *doubts(blanks)]
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)

    with progress_bar(progress) as report:
        posterior = sample(blanks, prior, schedule, seed, workers, report)
    if prior.h is None:  # the published forms are left as published
        nudges = match_shares(blanks, posterior.draws, posterior.guard, stream(seed, "calibration"))
        posterior = replace(posterior, nudges=nudges)
    if disagreement := _disagreement(posterior):
        notes.append(disagreement)
        warnings.warn(disagreement, ConvergenceWarning, stacklevel=2)
    result = Fit(
        data=table,
        dtypes=dict(frame.dtypes),
        schema=schema,
        design=design,
        prior=prior,
        posterior=posterior,
        seed=seed,
        warnings=notes,
        threads=threads,
        arguments=vars(schedule) | _arguments(request, followup),
        container=container,
    )
    result.blanks = blanks
    return result


def refit(
    first: Fit, data: pd.DataFrame, followup: Hashable | None, schedule: Schedule, seed: int
) -> Fit:
    """Fit more answers in one thread, on the first fit's scales and from its draws."""
    marker = {} if followup is None else {followup: "follow-up"}
    schema = replace(first.schema, design={**first.schema.design, **marker})
    blanks = Blanks(schema, data)
    with progress_bar(False) as report:
        starts = first.posterior.draws
        posterior = sample(blanks, first.prior, schedule, seed, 1, report, starts)
    posterior = replace(posterior, nudges=first.posterior.nudges)
    result = replace(first, data=data, schema=schema, posterior=posterior, seed=seed)
    result.blanks, result.threads = blanks, 1
    return result


def _declarations(columns: object, data: pd.DataFrame) -> dict[Hashable, Column]:
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not all(isinstance(c, Column) for c in columns.values()):
        raise SettingError("columns must map names to Column(...), as in {'age': Column('count')}.")
    require_columns(columns, data.columns, "columns=")
    return dict(columns)


def _rule_texts(rules: object) -> list[str]:
    if not isinstance(rules, Iterable | None):
        raise SettingError(f"rules must be a list of texts; got {rules!r}.")
    return [rules] if isinstance(rules, str) else list(() if rules is None else rules)


def _arguments(request: Request, followup: Hashable | None) -> dict[str, Any]:
    """The call to `fit`, as far as it is about the table."""
    return {
        "items": request.items,
        "covariates": request.covariates,
        "nonrespondents": request.added,
        "columns": dict(request.columns),
        "rules": list(request.rules),
        "identities": None if request.identities else False,
        "followup": followup,
        "screen": request.screen,
    }


def _design_parts(
    design: Design | None, followup: Hashable | None, table: pd.DataFrame, added: int
) -> dict[Hashable, str]:
    """The part that each design column plays; only strata and weights are predictors."""
    marks = dict.fromkeys(listed(followup, table, "followup") or (), "follow-up")
    if design is None:
        return marks
    if not isinstance(design, Design):
        raise SettingError(f"design must be a Design such as Design(weights='w'); got {design!r}.")
    if added and design.columns:
        raise SettingError(
            "nonrespondents= cannot go with a design, since the added rows would have no weights. "
            "Give each nonrespondent a row with its design columns and blank answers."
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


def _disagreement(posterior: Posterior) -> str | None:
    worst = posterior.laggards()
    if worst.empty:
        return None
    sweeps = posterior.schedule.sweeps or 0
    return (
        f"After {sweeps:,} sweeps the chains still disagree on {worst.index[0]} (R-hat "
        f"{worst['r_hat'].iloc[0]:.2f}, {worst['ess'].iloc[0]:.0f} effective draws), so intervals "
        f"may be off. Try sweeps={4 * sweeps}, or fewer columns; Fit.diagnostics() has the rest."
    )
