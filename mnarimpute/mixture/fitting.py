"""From an incomplete table to a fitted `Model`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mnarimpute.compiled import needs_compiling
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.inference.relations import Relation
from mnarimpute.jobs import Report
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture.convergence import constants_for, sample
from mnarimpute.mixture.encoding import Encoding, on_inputs
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.pilot import pilot_run
from mnarimpute.mixture.prior import Prior
from mnarimpute.mixture.selecting import select_terms
from mnarimpute.streams import stream

PILOT_ROWS, PILOT_WORK = (2_000, 30_000), 2e9


def fit_model(
    constraints: Constraints,
    transforms: Mapping[Hashable, str | None],
    named: Sequence[Relation],
    prior: Prior,
    schedule: Schedule,
    seed: int,
    threads: int,
    report: Report,
) -> Model:
    """Choose the scales and the terms, and run the chains."""
    learned = prior.form == "learned"
    named = [own for relation in named for own in on_inputs(relation, constraints.table.codebook)]
    encoding = Encoding.of(constraints, transforms, shared=learned)
    if needs_compiling():
        report("Compiling the sampler, on this first run only", 1, 0)
    if learned and encoding.latents:
        encoding = _with_terms(encoding, constraints, prior, named, seed)
    return sample(encoding, constraints, prior, schedule, seed, named, threads, report)


def _with_terms(
    encoding: Encoding, constraints: Constraints, prior: Prior, named: Sequence[Relation], seed: int
) -> Encoding:
    """Terms are judged on some rows, and without the cluster effects, which could hide them."""
    table, rows = constraints.table, constraints.fitted_rows
    width = 6 * len(encoding.scales) + len(encoding.latents) + 3 * len(encoding.levelled)
    most = np.clip(PILOT_WORK / (width**2 * len(encoding.latents)), *PILOT_ROWS)
    if len(rows) > most:
        rows = np.sort(stream(seed, "pilot rows").choice(rows, int(most), replace=False))
    encoding = replace(encoding, features=encoding.all_features(table, rows))
    matrix = encoding.respondents(constraints, rows)
    pilot = pilot_run(stream(seed, "pilot"), matrix, constants_for(encoding, matrix, prior, named))
    terms = select_terms(pilot, encoding.features, encoding.latents, named)
    return encoding.with_clusters(table).with_terms(terms)


def refit_model(first: Model, constraints: Constraints, schedule: Schedule, seed: int) -> Model:
    """Fit other answers in one thread, on the first model's scales and from its draws."""
    encoding = replace(first.encoding, codebook=constraints.table.codebook)
    return sample(encoding, constraints, first.prior, schedule, seed, starts=first.draws)
