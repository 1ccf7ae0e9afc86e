"""What a real follow-up shows: how it differs from the respondents, and what it rules out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.display import Shown
from mnarimpute.errors import DataError, SettingError
from mnarimpute.followup.checks import amount
from mnarimpute.followup.measures import Answers, moments
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Design
from mnarimpute.inference.domains import DomainRows
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.mcmc import Schedule
from mnarimpute.scenarios import MAR
from mnarimpute.sensitivity.comparing import named, stacked
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws
from mnarimpute.streams import Seed
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.intake import blankable


@dataclass(frozen=True, eq=False, repr=False)
class FollowupContrast(Shown):
    """A follow-up beside the first respondents. `mnarimpute.followup_contrast` makes it.

    Attributes:
        differences: For each item or level: the mean of the `respondents` and the `followup`, the
            `difference`, its `std_error`, and the same in respondents' SDs, `standardised`.
        predictions: By scenario and term: the follow-up's mean as `observed`, and as `expected`
            from the respondents under that scenario, with its `lower` and `upper` limits.
        p_values: For each scenario, the chance of missing some term as badly as it does.
    """

    differences: pd.DataFrame
    predictions: pd.DataFrame
    p_values: pd.Series
    size: int
    level: float
    seed: int

    @property
    def implausible(self) -> list[Hashable]:
        """The scenarios that the follow-up contradicts."""
        return list(self.p_values.index[self.p_values < 1 - self.level])

    @property
    def headline(self) -> str:
        gaps = self.differences["standardised"].fillna(0)
        largest = int(gaps.abs().argmax())
        verdict = ", ".join(map(repr, self.implausible)) or "no scenario"
        return (
            f"The follow-up of {self.size:,} differs most from the respondents in "
            f"{gaps.index[largest]}, by {gaps.iloc[largest]:+.2f} SDs. "
            f"It makes {verdict} implausible."
        )

    @property
    def notes(self) -> list[str]:
        return ["; ".join(f"{name}: p = {p:.3f}" for name, p in self.p_values.items())]

    def _brief(self) -> pd.DataFrame:
        return self.differences


def followup_contrast(
    fit: Fit,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios] = (MAR(),),
    *,
    m: int = 400,
    level: float = 0.95,
    rng: Seed = None,
) -> FollowupContrast:
    """Compare a fit's follow-up with its first respondents, and test scenarios against it.

    The follow-up's answers are hidden, the model is refitted, and they are imputed `m` times under
    each scenario. A scenario is implausible if the real answers' means lie outside those draws.
    """
    shared, scenarios = SharedDraws.of(fit, m, rng), named(scenarios)
    if (m + 1) * (1 - amount("level", level, positive=True, most=0.999)) <= 1:
        raise SettingError(f"With m={m} nothing could be implausible at level={level}. Raise m.")
    late, answers = _won(fit), Answers(fit)
    given, sample = answers.read(fit.data), (fit.design or Design()).resolve(fit.data)
    weights = sample.weights[late]
    observed = moments(given[:, late], weights)[0]
    terms = pd.Index(answers.labels, name="term", tupleize_cols=False)

    shared, predictions, p_values = replace(shared, source=_before(fit, late, shared.seed)), {}, []
    for name, scenario in scenarios.items():
        imputations = shared.impute(scenario)
        drawn = np.array([answers.read(imputations.table(t, fit.items))[:, late] for t in range(m)])
        drawn[:, np.isnan(given[:, late])] = np.nan  # only the cells that were answered count
        means = pd.DataFrame(moments(drawn, weights)[0], columns=terms)
        limits = means.quantile([(1 - level) / 2, (1 + level) / 2]).set_axis(["lower", "upper"]).T
        predictions[name] = pd.DataFrame({"observed": observed, "expected": means.mean(), **limits})
        p_values.append(largest_miss_p_value(means, observed))
    tested = pd.Series(p_values, pd.Index(list(scenarios), name="scenario", tupleize_cols=False))
    differences = _differences(given, late, sample).set_axis(terms)
    return FollowupContrast(
        differences, stacked(predictions), tested, int(late.sum()), level, shared.seed
    )


def largest_miss_p_value(drawn: pd.DataFrame, observed: Floats) -> float:
    """The share of rows, the observed one among them, whose largest |z| is at least its own.

    >>> largest_miss_p_value(pd.DataFrame({"a": [-1.0, 0.0, 1.0]}), np.array([9.0]))
    0.25
    """
    rows = pd.DataFrame(np.vstack([observed, drawn]))
    misses = ((rows - rows.mean()).abs() / rows.std()).fillna(0).max(axis=1)
    return float((misses >= misses.iloc[0] * (1 - 1e-9)).mean())


def _won(fit: Fit) -> Flags:
    """The rows that answered in the follow-up."""
    if (marker := fit.codebook.followup) is None:
        raise SettingError("The fit has no follow-up. Name its column with fit(..., followup=).")
    late = fit.incomplete.followed_up & fit.incomplete.answered
    if (late == fit.incomplete.answered).all():
        raise DataError(f"{marker!r} marks every row with an answer, so none is left to compare.")
    return late


def _before(fit: Fit, late: Flags, seed: int) -> Fit:
    """The fit as it stood before the follow-up."""
    data = fit.data.copy(deep=False)
    for name in fit.items:
        data[name] = blankable(data[name]).mask(late)
    codebook = replace(fit.codebook, design={**fit.codebook.design, fit.codebook.followup: "other"})
    run = fit.model.run.schedule
    schedule = Schedule(fit.arguments.get("components"), run.chains, run.warmup, run.sweeps)
    table = IncompleteTable(
        codebook, data, dict(data.dtypes), withheld=dict.fromkeys(fit.items, late)
    )
    return fit.refit(table, schedule, seed)


def _differences(given: Floats, late: Flags, sample: ResolvedDesign) -> pd.DataFrame:
    """The two groups' means, and the design-based standard error of their difference."""
    (first, spread), (second, _) = (moments(given, sample.weights * g) for g in (~late, late))
    scores = _scores(given, sample.weights * late) - _scores(given, sample.weights * ~late)
    table = pd.DataFrame({"respondents": first, "followup": second, "difference": second - first})
    return table.assign(
        std_error=np.sqrt(DomainRows.everyone(sample).variances(scores)),
        standardised=(second - first) / np.where(spread > 0, spread, np.nan),
    )


def _scores(given: Floats, weights: Floats) -> Floats:
    """w (y − ȳ)/Σw, times √(n/(n − 1)) since a follow-up may be small; NaN if n is under 2."""
    known = np.where(np.isnan(given), 0, weights)
    n = np.count_nonzero(known, axis=1, keepdims=True)
    scale = np.sqrt(n / np.where(n > 1, n - 1, np.nan)) / known.sum(axis=1, keepdims=True)
    return np.asarray(np.nan_to_num(given - moments(given, weights)[0][:, None]) * known * scale)
