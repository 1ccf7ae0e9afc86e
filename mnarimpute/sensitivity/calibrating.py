"""Checking the model on answers that it was not shown."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.display import Shown
from mnarimpute.errors import DataError, SettingError, require_finite
from mnarimpute.imputation.fitted import Fit
from mnarimpute.mcmc import Schedule
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.streams import Seed, stream

SCHEDULE = Schedule(chains=2, sweeps=250)
FALSE_ALARMS = 0.01  # the chance that a sound model is doubted on any item


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Shown):
    """Hidden answers beside their imputations.

    Attributes:
        cells: A row for each hidden cell: its `item`, `row`, `actual` value, mean `imputed` value,
            and `rank` from 0 to 1 among its imputations, which is uniform under a sound model.
            Categories have ranks alone.
    """

    cells: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """By item: how often central intervals held the answer, the means, and a test of ranks."""
        from scipy.stats import ks_1samp, uniform

        off_centre = (self.cells["rank"] - 0.5).abs()
        cells = self.cells.assign(half=off_centre < 0.25, most=off_centre < 0.45)
        return cells.groupby("item", sort=False).agg(
            cells=("rank", "size"),
            cover_50=("half", "mean"),
            cover_90=("most", "mean"),
            actual=("actual", "mean"),
            imputed=("imputed", "mean"),
            p_value=("rank", lambda ranks: ks_1samp(ranks, uniform.cdf).pvalue),
        )

    @property
    def doubtful(self) -> list[Hashable]:
        """The items whose ranks are clearly not uniform."""
        p_values = self.table["p_value"]
        return list(p_values.index[p_values < FALSE_ALARMS / len(p_values)])

    @property
    def headline(self) -> str:
        names = ", ".join(map(str, self.doubtful))
        verdict = f"do not fit their imputations for {names}" if names else "fit their imputations"
        return f"{len(self.cells):,} hidden answers {verdict}."

    @property
    def notes(self) -> list[str]:
        return ["This checks the model of respondents. No data can check MAR itself."]

    def _brief(self) -> pd.DataFrame:
        return self.table


def calibration(fit: Fit, *, share: float = 0.2, m: int = 20, rng: Seed = None) -> Calibration:
    """Hide answers in a `share` of the respondents, fit again without them, and impute them.

    Each of those rows is given the gaps of a random nonrespondent, so the test is like the task.
    """
    seed = SharedDraws.of(fit, m, rng).seed
    if not 0 < require_finite("share", share) <= 0.5:
        raise SettingError(f"share must be above 0 and at most 0.5; got {share!r}.")
    generator = stream(seed, "calibration")
    hidden, data = _hide(fit, share, generator), fit.data.copy()
    for name, mask in hidden.items():
        data[name] = data[name].mask(mask).array
    second = fit.refit(replace(fit.incomplete, data=data, withheld=hidden), SCHEDULE, seed)
    imputations, parts = second.impute(m=m, rng=seed), []
    for name in (name for name in imputations.varying if name in hidden):
        variable, (rows, draws) = fit.codebook.variables[name], imputations.imputed(name)
        kept = hidden[name][rows] & ~np.isnan(draws).all(axis=0)
        rows, draws = rows[kept], draws[:, kept]
        actual = variable.numbers(fit.data[name])[rows]
        cells = {"item": [name] * len(rows), "row": fit.data.index[rows].to_flat_index()}
        numbers = {"actual": actual, "imputed": np.nanmean(draws, axis=0)}
        ranks = _ranks(actual, draws, generator.random(len(rows)))
        part = pd.DataFrame(cells | numbers | {"rank": ranks})
        parts.append(
            part if variable.labels is None else part.assign(actual=np.nan, imputed=np.nan)
        )
    return Calibration(pd.concat(parts, ignore_index=True))


def _hide(fit: Fit, share: float, rng: np.random.Generator) -> dict[Hashable, Flags]:
    """For each item, the rows in which its answer is hidden."""
    table, places = fit.incomplete, [fit.incomplete.names.index(name) for name in fit.items]
    patterns = table.gaps[:, places][table.gaps[:, places].any(axis=1)]
    patterns = patterns if len(patterns) else np.ones((1, len(places)), bool)
    eligible = table.answered
    if fit.codebook.followup is not None:  # nonrespondents are imputed like these rows alone
        eligible = eligible & table.followed_up
    rows = rng.permutation(np.flatnonzero(eligible))[: max(round(share * eligible.sum()), 1)]
    observed = ~np.isnan(table.numbers()[:, places]) & table.data[fit.items].notna().to_numpy()
    hidden = np.zeros_like(observed)
    hidden[rows] = patterns[rng.integers(len(patterns), size=len(rows))] & observed[rows]
    hidden &= (observed & ~hidden).any(axis=0)  # an item needs an answer left to learn from
    if not hidden.any():
        raise DataError("There are too few answers to hide any. Try a larger share=.")
    return {name: rows for name, rows in zip(fit.items, hidden.T, strict=True) if rows.any()}


def _ranks(actual: Floats, draws: Floats, uniforms: Floats) -> Floats:
    """Ties are broken at random, so that ranks are uniform for zeros and categories too."""
    tied = np.isclose(draws, actual, rtol=1e-9, atol=0)
    below, count = ((draws < actual) & ~tied).sum(axis=0), (~np.isnan(draws)).sum(axis=0)
    return np.asarray((below + uniforms * (tied.sum(axis=0) + 1)) / (count + 1))
