"""Running estimands, or the user's function, on completed tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, compress
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.errors import SettingError, require_type
from mnarimpute.inference.design import Design, as_names
from mnarimpute.inference.domains import DomainRows, Domains
from mnarimpute.inference.estimands import Estimand, Estimator, Linearised
from mnarimpute.inference.functions import replicated_result, takes_weights
from mnarimpute.inference.known import KnownValue, given_known
from mnarimpute.inference.pooling import report_absent, unpooled_table
from mnarimpute.inference.regression import Regression
from mnarimpute.inference.results import Estimates, read_result, stack
from mnarimpute.inference.samples import Samples
from mnarimpute.inference.tables import ColumnReader, Frames, Tables
from mnarimpute.inference.terms import Term, require_few_terms
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.notices import notice, warn

Analysis = Estimand | Sequence[Estimand] | Callable[..., Any]
BATCH = 8  # estimands; with fewer, the fixed cost of each covariance matrix would outweigh the gain


def analyse(
    tables: Tables,
    estimand: Analysis,
    design: Design | None = None,
    known: Sequence[KnownValue] = (),
    *,
    jointly: bool = True,
) -> Estimates:
    """Estimate on each completed table in turn. A row with a blank cell is outside the domain.

    Estimands gain from the values that are `known`. The user's function does not.
    Unless `jointly`, covariances between estimands may be left unknown, as they cost the square.
    """
    m = len(tables)
    if estimands := estimands_in(estimand):
        return stack(_results(tables, estimands, Samples(tables, design), known, jointly), m)
    assert callable(estimand)
    if takes_weights(estimand):
        samples = Samples(tables, design, replicated=True)
        results = (replicated_result(estimand, tables.table(t), samples(t)) for t in range(m))
        estimates = stack(results, m)
        warn(*samples.notices)
        return estimates
    return stack((read_result(estimand(tables.table(index))) for index in range(m)), m)


def estimate(
    data: pd.DataFrame, estimand: Analysis, *, design: Design | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Estimate on one complete table. Rows with blanks are left out, with a warning.

    >>> from mnarimpute.inference import Mean
    >>> estimate(pd.DataFrame({"y": [1, 3]}), Mean("y")).loc["mean(y)", "std_error"].item()
    1.0
    """
    table = estimate_observed(data, estimand, design=design, level=level)
    names = dict.fromkeys(name for e in estimands_in(estimand) for name in e.columns(data.columns))
    if blanks := [f"{n!r} in {count:,}" for n in names if (count := data[n].isna().sum())]:
        warn(notice("blank rows", rows=len(data), counts=", ".join(blanks)))
    return table


def estimate_observed(
    data: pd.DataFrame, estimand: Analysis, *, design: Design | None = None, level: float = 0.95
) -> pd.DataFrame:
    """`estimate` for a table known to have blanks: the respondents-only analysis."""
    require_type(data, pd.DataFrame, "data must be a pandas DataFrame")
    estimates = analyse(Frames([data]), estimand, design)
    report_absent(estimates)
    return unpooled_table(estimates, level)


def estimands_in(estimand: Analysis) -> list[Estimand]:
    """The estimands asked for, or none if the analysis is the user's function."""
    if callable(estimand) and not isinstance(estimand, type):
        return []
    listed: list[Any] = list(estimand) if isinstance(estimand, list | tuple) else [estimand]
    if not listed or not all(isinstance(entry, Estimand) for entry in listed):
        raise SettingError(
            "Give an estimand such as Mean('y'), a list of them, or a function of one completed "
            f"table; got {estimand!r:.80}."
        )
    return listed


def prepare(
    tables: Tables,
    estimands: Sequence[Estimand],
    sample: ResolvedDesign | Callable[[int], ResolvedDesign],
) -> list[Estimator]:
    """Make the estimands ready. They share the columns that they read, and their domains.

    `sample` is the design of all the tables, or gives each table's.
    """
    for estimand in estimands:
        estimand.columns(tables.columns)
    reader = cache(partial(ColumnReader, tables))
    samples = sample if callable(sample) else lambda _: sample
    domains = cache(lambda by, where: Domains(reader(where), samples, by))
    estimators = [own.estimator(domains(as_names(own.by, "by"), own.where)) for own in estimands]
    for estimand, estimator in zip(estimands, estimators, strict=True):
        for name in estimator.names:
            name.estimand = estimand
    return estimators


def _results(
    tables: Tables,
    asked: list[Estimand],
    samples: Samples,
    known: Sequence[KnownValue],
    jointly: bool,
) -> Iterator[Estimates]:
    wanted, asked = len(asked), [*asked, *dict.fromkeys(own.term.estimand for own in known)]
    estimators = prepare(tables, asked, samples)
    terms = [own.terms(prefix_of(e, asked)) for e, own in zip(asked, estimators, strict=True)]
    every_term, count = tuple(t for own in terms for t in own), sum(map(len, terms[:wanted]))
    require_few_terms(len(every_term), "The list of estimands")
    known = [own for own in known if own.term in every_term[count:]]
    places = np.array([every_term.index(own.term, count) for own in known])

    doubts: dict[Term, str] = {}
    imputed = any(name in tables.varying for e in asked for name in e.columns(tables.columns))
    for index in range(len(tables)):
        if imputed or samples.vary or index == 0:
            parts = [estimator.compute(index) for estimator in estimators]
            for part, own in zip(parts, terms[:wanted], strict=False):
                for kind, flags in (part.remarks() | part.doubts()).items():
                    doubts |= dict.fromkeys(compress(own, flags), kind)
            covariance = joint_covariance if jointly or known else _batched_covariance
            result = flatten(every_term, parts, covariance(parts, samples(index)))
            del parts  # their scores are as long as the table
            if wanted < len(asked):
                df = DomainRows.everyone(samples(index)).df.item()
                result = given_known(result, count, known, places, df)
        yield result
    warn(*samples.notices)
    for kind in dict.fromkeys(doubts.values()):
        warn(notice(kind, terms=[term for term in doubts if doubts[term] == kind]))


def flatten(terms: Sequence[Term], parts: list[Linearised], covariance: Floats) -> Estimates:
    """One table's results. A variance that is known to be too small is blanked, in place."""
    values = np.concatenate([part.values.ravel() for part in parts])
    df = np.concatenate([part.each_df() for part in parts])
    unknown = np.concatenate([np.any([*part.doubts().values()], axis=0) for part in parts])
    covariance[unknown] = covariance[:, unknown] = np.nan
    basis = [
        np.full((part.values.size, 3), np.nan)
        if part.basis is None
        else part.basis.repeat(part.values.shape[1], axis=0)
        for part in parts
    ]
    return replace(Estimates.of_one(terms, values, covariance, df), basis=np.concatenate(basis))


def prefix_of(model: Estimand, asked: Sequence[Estimand]) -> str:
    """What tells a regression's terms from those of the others in a list."""
    if not isinstance(model, Regression):
        return ""
    models = (e for e in asked if isinstance(e, Regression) and type(e) is type(model))
    alike = [e for e in models if e.exponentiate == model.exponentiate]
    if len(alike) < 2:
        return ""
    return f"{model.formula}{'' if model.family == 'gaussian' else f' ({model.family})'}: "


def _batched_covariance(parts: list[Linearised], sample: ResolvedDesign) -> Floats:
    """That of a few estimands at a time, with NaN between the batches."""
    start, size = 0, sum(part.values.size for part in parts)
    covariance = np.full((size, size), np.nan)
    for first in range(0, len(parts), BATCH):
        block = joint_covariance(parts[first : first + BATCH], sample)
        span = slice(start, start := start + len(block))
        covariance[span, span] = block
    return covariance


def joint_covariance(parts: list[Linearised], sample: ResolvedDesign) -> Floats:
    """The covariance of all terms; that of a model-based fit with any other is not known."""
    if sample.replicates is not None:
        changes = [part.changes for part in parts if part.changes is not None]
        return sample.replicates.covariance(
            np.hstack([own.reshape(len(own), -1) for own in changes])
        )
    ends = list(accumulate((part.values.size for part in parts), initial=0))
    scores = [part.scores for part in parts if part.scores is not None]
    if len(scores) == len(parts):
        covariance = sample.covariance(scores)
    else:
        covariance = np.zeros((ends[-1], ends[-1]))
        if scores:
            designed = np.repeat([part.scores is not None for part in parts], np.diff(ends))
            covariance[np.ix_(designed, designed)] = sample.covariance(scores)
    for part, span in zip(parts, map(slice, ends, ends[1:]), strict=True):
        if part.jacobian is not None:
            for side in (covariance, covariance.T):
                blocks = side[span].reshape(*part.values.shape, -1)
                side[span] = (part.jacobian @ blocks).reshape(-1, ends[-1])
        if part.covariance is not None:
            covariance[span] = covariance[:, span] = np.nan
            apart = np.eye(len(part.values))[:, None, :, None]  # domains share no rows
            own = apart * part.covariance[:, :, None, :]
            covariance[span, span] = own.reshape(part.values.size, -1)
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 0))  # rounding can dip below
    return covariance
