"""What an estimate owes to imputation: the respondents' own answer, and the imputed share."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Estimand, estimate_observed
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.inference.design import as_names
from mnarimpute.inference.functions import replicated_result, takes_weights
from mnarimpute.inference.pooling import unpooled_table
from mnarimpute.inference.quality import footing
from mnarimpute.inference.respondents import ResponseStatus, adjusted_design, estimate_respondents
from mnarimpute.inference.samples import Samples
from mnarimpute.inference.tables import ColumnReader
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.notices import Notice, notice


def sample_of(imputations: Imputations) -> ResolvedDesign:
    """The weights and stages on the first completed table."""
    design = imputations.design
    return Samples(imputations, design and design.without_replicates())(0)


def respondents_only(imputations: Imputations, estimand: Analysis) -> pd.DataFrame:
    """The estimates from observed cells alone, weighted up to all rows within each stratum.

    They are then calibrated, with the first imputation for any gaps in the calibration columns.
    The user's function is given the rows that have no gap.
    """
    data, estimands = imputations.incomplete.data, estimands_in(estimand)
    complete = ~_imputed_rows(imputations, imputations.varying)
    if callable(estimand) and not takes_weights(estimand):
        return estimate_observed(data[complete], estimand)
    samples = Samples(imputations, imputations.design, replicated=not estimands)
    sample, calibrate = samples.uncalibrated, partial(samples.calibrate, index=0)
    if callable(estimand):
        everyone = ResponseStatus(np.ones(len(data), bool), complete)
        adjusted = adjusted_design(sample, [sample.strata, np.zeros_like(sample.strata)], everyone)[
            0
        ]
        return unpooled_table(replicated_result(estimand, data, calibrate(adjusted), complete))
    responses = [_response(imputations, entry) for entry in estimands]
    return pd.concat(estimate_respondents(data, estimands, responses, sample, calibrate))


def strata_without_respondents(imputations: Imputations, estimand: Analysis) -> list[Notice]:
    sample, counts = sample_of(imputations), [0]
    for entry in estimands_in(estimand):
        asked, heard = (
            sample.strata[own & (sample.weights != 0)] for own in _response(imputations, entry)
        )
        counts.append(np.setdiff1d(asked, heard).size if heard.size else 0)
    return [notice("strata without respondents", strata=max(counts))] if max(counts) else []


def _response(imputations: Imputations, estimand: Estimand) -> ResponseStatus:
    """Where it is not known whether a question applies, the first imputation decides."""
    names = estimand.columns(imputations.columns)
    read = ColumnReader(imputations, estimand.where)
    eligible = estimand.usable(read, 0)
    for name in as_names(estimand.by, "by"):
        eligible = eligible & ~read.blank(name, 0)
    if estimand.where is not None:
        imputed = read.varies(estimand.where)
        eligible = eligible > (read.blank(estimand.where, 0) if imputed else read.outside(0))
    return ResponseStatus(eligible, eligible & ~_imputed_rows(imputations, names))


def imputed_shares(imputations: Imputations, estimand: Analysis) -> Floats | float:
    """For each term, the share of Σ w|y| that comes from rows with an imputed cell that it reads.

    For estimands other than totals, means and ratios it is those rows' share of the weight.
    """
    if not (asked := estimands_in(estimand)):
        return np.nan
    design = imputations.design
    samples = Samples(imputations, design and design.without_replicates())
    return footing(imputations, asked, samples, top=False).imputed_share


def _imputed_rows(imputations: Imputations, names: list[Hashable]) -> Flags:
    rows = np.zeros(len(imputations.incomplete.data), bool)
    for name in set(names).intersection(imputations.varying):
        rows[imputations.imputed(name)[0]] = True
    return rows
