"""A wave of follow-up: how it is spread over strata, what it costs, and who answers."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_columns
from mnarimpute.followup.checks import amount, unit_nonrespondents
from mnarimpute.imputation.fitted import Fit

PerStratum = float | Mapping[Hashable, float]
CANDIDATES = 100  # samples that are ranked for each one that is used
MOST_KEYS = 10_000_000  # random numbers to sort for them all


@dataclass(frozen=True)
class Strata:
    """The unit nonrespondents, stratum by stratum."""

    labels: pd.Index
    counts: Ints  # (strata,)
    rows: Ints  # (nonrespondents,) positions in the table

    @classmethod
    def of(cls, fit: Fit, column: Hashable | None) -> Self:
        rows = unit_nonrespondents(fit)
        if column is None:
            return cls(pd.Index(["all"]), np.array([len(rows)]), rows)
        require_columns([column], fit.data.columns, "strata")
        codes, labels = pd.factorize(fit.data[column].iloc[rows], sort=True)
        if (codes < 0).any():
            raise DataError(
                f"{column!r} is blank for {(codes < 0).sum():,} nonrespondent(s), so it cannot "
                "stratify them. Fill it in, or choose a column that is known for everyone."
            )
        if column not in fit.covariates and len(labels) > 1:
            raise SettingError(
                f"The model does not use {column!r}, so a follow-up stratified by it would be "
                "taken for a simple random one. Fit again with it among the covariates."
            )
        order = np.argsort(codes, kind="stable")
        return cls(pd.Index(labels, name=column), np.bincount(codes), rows[order])

    @cached_property
    def codes(self) -> Ints:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def places(self) -> Ints:
        """Each nonrespondent's place within its stratum, from 0."""
        return np.concatenate([np.arange(count) for count in self.counts])

    def each(self, name: str, given: PerStratum, **limits: Any) -> Floats:
        """One number for all strata, or a dict by stratum, as an array."""
        if not isinstance(given, Mapping | pd.Series):
            return np.full(len(self.labels), amount(name, given, **limits))
        if self.labels.name is None:
            raise SettingError(f"To give {name} by stratum, name the column in strata=.")
        if absent := [label for label in self.labels if label not in given]:
            raise SettingError(f"{name} has no entry for {self.labels.name} = {absent[0]!r}.")
        return np.array([amount(f"{name} for {h!r}", given[h], **limits) for h in self.labels])

    def means(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values) / self.counts)

    def centred(self, values: Floats) -> Floats:
        return values - self.means(values)[self.codes]

    def allocate(self, shares: Floats, size: int) -> Ints:
        """Whole numbers that add up to `size` and minimise Σ share²/n, none above its stratum's.

        Going from n to n + 1 gains share²/(n(n + 1)), so the largest gains are taken in turn.
        """
        gains = shares[self.codes] ** 2 / (self.places * (self.places + 1) + 1e-12)
        taken = np.argsort(-gains, kind="stable")[:size]
        return np.bincount(self.codes[taken], minlength=len(self.counts))


def neyman_shares(strata: Strata, residuals: Floats, costs: Floats, rates: Floats) -> Floats:
    """N_h S_h/√(c_h r_h), with S_h the root mean square of (draws, nonrespondents) `residuals`."""
    spread = np.sqrt(strata.means(np.mean(residuals**2, axis=0)))
    return np.asarray(strata.counts * spread / np.sqrt(np.maximum(costs, 1e-12) * rates))


def quantile_edges(repeats: int) -> Floats:
    """A band of quantiles for each repeat, narrow at the ends where errors are large.

    >>> quantile_edges(3).round(2).tolist()
    [0.0, 0.25, 0.75, 1.0]
    """
    return np.asarray((1 - np.cos(np.linspace(0, np.pi, repeats + 1))) / 2)


def draw_answerers(
    rng: np.random.Generator,
    strata: Strata,
    contacted: Ints,
    rates: Floats,
    residuals: Floats,
    quantile: float,
) -> Ints:
    """The rows that answer in a stratified random follow-up.

    Of many such samples, this is the one whose Horvitz–Thompson error in `residuals` stands at the
    given `quantile`. With that drawn uniformly, it is still a random sample.
    """
    slots: Flags = strata.places < contacted[strata.codes]
    codes = strata.codes[slots]
    count = min(CANDIDATES, MOST_KEYS // len(slots))
    picks = np.argsort(strata.codes + rng.random((count, len(slots))))[:, slots]
    answered = rng.random(picks.shape) < rates[codes]
    weights = strata.counts[codes] / (contacted * rates)[codes]
    errors = (strata.centred(residuals)[picks] * answered) @ weights
    chosen = np.argsort(errors, kind="stable")[int(quantile * count)]
    return np.asarray(strata.rows[picks[chosen, answered[chosen]]])
