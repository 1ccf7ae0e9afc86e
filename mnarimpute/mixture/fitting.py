"""From an incomplete table to a fitted `Model`."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.jobs import Report
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture.convergence import sample
from mnarimpute.mixture.encoding import Encoding
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.offsets import threshold_offsets
from mnarimpute.mixture.prior import Prior
from mnarimpute.streams import stream


def fit_model(
    constraints: Constraints,
    transforms: Mapping[Hashable, str | None],
    prior: Prior,
    schedule: Schedule,
    seed: int,
    threads: int,
    report: Report,
) -> Model:
    """Choose the scales, run the chains, and calibrate unless the published form is asked for."""
    encoding = Encoding.of(constraints.table, transforms)
    model = sample(encoding, constraints, prior, schedule, seed, threads, report)
    if prior.form == "published":
        return model
    offsets = threshold_offsets(model, constraints, stream(seed, "calibration"))
    return replace(model, offsets=offsets)


def refit_model(first: Model, constraints: Constraints, schedule: Schedule, seed: int) -> Model:
    """Fit other answers in one thread, on the first model's scales and from its draws."""
    encoding = replace(first.encoding, codebook=constraints.table.codebook)
    model = sample(encoding, constraints, first.prior, schedule, seed, starts=first.draws)
    return replace(model, offsets=first.offsets)
