"""What an estimate owes to imputation: the respondents' own answer, and the imputed share."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Design, Estimand, Mean, Ratio, Total, estimate_observed
from mnarimpute.inference.analysis import estimands_in, prepare
from mnarimpute.inference.respondents import ResponseStatus, estimate_respondents
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.notices import Notice, notice


def sample_of(imputations: Imputations) -> ResolvedDesign:
    return (imputations.design or Design()).resolve(imputations.incomplete.data)


def respondents_only(imputations: Imputations, estimand: Analysis) -> pd.DataFrame:
    """The estimates from observed cells alone, weighted up to all rows within each stratum.

    The user's function is given the rows that have no gap.
    """
    data = imputations.incomplete.data
    if not (estimands := estimands_in(estimand)):
        return estimate_observed(data[~_imputed_rows(imputations, imputations.varying)], estimand)
    responses = [_response(imputations, entry) for entry in estimands]
    return pd.concat(estimate_respondents(data, estimands, responses, sample_of(imputations)))


def strata_without_respondents(imputations: Imputations, estimand: Analysis) -> list[Notice]:
    sample, counts = sample_of(imputations), [0]
    for entry in estimands_in(estimand):
        asked, heard = (
            sample.strata[own & (sample.weights > 0)] for own in _response(imputations, entry)
        )
        counts.append(np.setdiff1d(asked, heard).size if heard.size else 0)
    return [notice("strata without respondents", strata=max(counts))] if max(counts) else []


def _response(imputations: Imputations, estimand: Estimand) -> ResponseStatus:
    """Where it is not known whether a question applies, the first imputation decides."""
    names = estimand.columns(imputations.columns)
    eligible = imputations.table(0, names).notna().all(axis=1).to_numpy()
    return ResponseStatus(eligible, eligible & ~_imputed_rows(imputations, names))


def imputed_shares(imputations: Imputations, estimand: Analysis) -> Floats | float:
    """For each term, the share of Σ w|y| that comes from rows with an imputed cell that it reads.

    For estimands other than totals, means and ratios it is those rows' share of the weight.
    """
    asked, shares = estimands_in(estimand), []
    estimators = prepare(imputations, asked, sample_of(imputations))
    for entry, (domains, names, _) in zip(asked, estimators, strict=True):
        imputed = _imputed_rows(imputations, entry.columns(imputations.columns))
        sums, size = np.zeros((2, len(domains.labels))), np.ones(len(imputed))
        for index in range(len(imputations)):
            if isinstance(entry, Total | Mean | Ratio):
                size = abs(domains.columns.numbers(entry.y, index))
            split = domains.split(index, np.isnan(size))
            sizes = split.weigh(size)
            sums += split.sum(sizes * imputed), split.sum(sizes)
        shares.append((sums[0] / np.where(sums[1] > 0, sums[1], np.nan)).repeat(len(names)))
    return np.concatenate(shares) if shares else np.nan


def _imputed_rows(imputations: Imputations, names: list[Hashable]) -> Flags:
    rows = np.zeros(len(imputations.incomplete.data), bool)
    for name in set(names).intersection(imputations.varying):
        rows[imputations.imputed(name)[0]] = True
    return rows
