"""From a table to a `Fit`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from mnarimpute.arguments import Names
from mnarimpute.errors import require_type
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.inspecting import inspect
from mnarimpute.inference import Design
from mnarimpute.inference.relations import Planned
from mnarimpute.jobs import progress_bar, thread_count
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture import fit_model
from mnarimpute.mixture.prior import Prior
from mnarimpute.notices import warn
from mnarimpute.streams import Seed, resolve_seed
from mnarimpute.table.column import Column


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
    analysis: Planned = None,
    time: Hashable | None = None,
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
            columns; identifiers and free text pass through.
        nonrespondents: How many nonrespondents have no row. They are added at the end.
        design: The survey design. Strata and log weight become predictors, and clusters effects.
        columns: What to override about any column, by name.
        rules: Linear and ratio edits that every imputed row keeps, such as "total = a + b".
        identities: Whether to look for identities that the complete rows keep, and keep them too.
        analysis: A formula, an estimand or a list of them. Their terms and domains enter the
            model unshrunk.
        time: The column that orders the rows of each cluster in a panel. Left out, it is found.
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
    read = inspect(
        data,
        items,
        covariates=covariates,
        nonrespondents=nonrespondents,
        design=design,
        columns=columns,
        rules=rules,
        identities=identities,
        analysis=analysis,
        time=time,
        followup=followup,
        screen=screen,
    )
    constraints, declared, notices = read.constraints, read.declared, read.warnings
    if read.doubts:
        raise declared.refusal(read.doubts)
    warn(*notices)

    transforms = {name: column.transform for name, column in declared.columns.items()}
    with progress_bar(progress) as report:
        model = fit_model(
            constraints, transforms, read.named, prior, schedule, seed, workers, report
        )
    warn(*(unconverged := list(model.run.warnings())))
    arguments = vars(schedule) | {
        "items": declared.items,
        "covariates": declared.covariates,
        "nonrespondents": nonrespondents,
        "columns": declared.columns,
        "rules": declared.rules,
        "identities": None if identities else False,
        "time": time,
        "analysis": list(dict.fromkeys(own.formula for own in read.named)),
        "followup": followup,
        "screen": screen,
    }
    return Fit(constraints, model, design, seed, notices + unconverged, threads, arguments)
