"""What an estimate owes to imputation: the respondents' own answer, and the imputed share."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataWarning
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Design, Mean, Ratio, Total, estimate_observed
from mnarimpute.inference.analysis import estimands_in, prepare
from mnarimpute.inference.design import as_names
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.numeric import as_numbers


def sample_of(imputations: Imputations) -> ResolvedDesign:
    return (imputations.design or Design()).resolve(imputations.incomplete.data)


def respondents_only(imputations: Imputations, estimand: Analysis) -> pd.DataFrame:
    """The estimates from observed cells alone, with each total grossed up to all rows.

    The user's function is given the rows that have no gap.
    """
    data, design = imputations.incomplete.data, imputations.design
    if not (estimands := estimands_in(estimand)):
        return estimate_observed(data[~_imputed_rows(imputations, imputations.varying)], estimand)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # pooling gave them
        table = estimate_observed(data, estimand, design=design)
        for total in (entry for entry in estimands if isinstance(entry, Total)):
            grossed = data.copy(deep=False)
            grossed[total.y] = _grossed_up(imputations, total)
            own = estimate_observed(grossed, total, design=design)
            table.loc[own.index] = own
    return table


def _grossed_up(imputations: Imputations, total: Total) -> Floats:
    """z = ȳ + (y − ȳ) N/N_r in a respondent and ȳ in the rest, domain by domain.

    Σ w z is the respondents' mean times the size of the domain, and z is its linearisation.
    """
    data, by = imputations.incomplete.data, list(as_names(total.by, "by"))
    y = as_numbers(data[total.y])
    asked = ~np.isnan(imputations.numbers(0, total.y))
    domain = np.zeros(len(y), int)
    if by:
        domain = data.groupby(by, observed=True).ngroup().fillna(-1).to_numpy(int)
    weights, placed = sample_of(imputations).weights * asked, domain >= 0
    answered, domain = ~np.isnan(y), np.maximum(domain, 0)

    def totals(values: Floats | Flags) -> Floats:
        return np.bincount(domain, weights * placed * values)[domain].astype(float)

    with np.errstate(divide="ignore", invalid="ignore"):
        mean = totals(np.nan_to_num(y)) / totals(answered)
        z = mean + np.where(answered, y - mean, 0) * totals(asked) / totals(answered)
    return np.where(asked, z * weights.sum() / (weights @ placed), np.nan)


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
