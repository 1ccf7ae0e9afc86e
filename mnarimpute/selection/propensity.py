"""The response propensity under nonignorable nonresponse, identified by an instrument."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mnarimpute.arguments import Names, column_names
from mnarimpute.arrays import Floats
from mnarimpute.display import Shown
from mnarimpute.errors import DataError, SettingError, require_choice, require_type
from mnarimpute.inference import Design, Estimates
from mnarimpute.inference.domains import DomainRows
from mnarimpute.inference.pooling import results_table
from mnarimpute.inference.samples import Samples
from mnarimpute.inference.shares import share_basis
from mnarimpute.inference.tables import Frames
from mnarimpute.notices import notice, warn
from mnarimpute.phrases import listing
from mnarimpute.scenarios import Tilt
from mnarimpute.selection import instruments
from mnarimpute.selection.columns import require_table
from mnarimpute.selection.instruments import LEAST_F, CovariateSplit, PropensityModel
from mnarimpute.selection.moments import sandwich, weighted_mean

_MOST_COVARIATES = 30  # among which to search for an instrument


@dataclass(frozen=True, eq=False, repr=False)
class Propensity(Shown):
    """P(respond | u, y) = 1/(1 + exp(g(u) + γy)), fitted.

    Attributes:
        y: The response's name.
        log: Whether γ multiplies log y.
        instrument: The covariates Z that are left out of the propensity.
        mean: The inverse-propensity-weighted mean of y, as a pooled table.
        coefficients: A pooled table of log odds ratios of nonresponse: those of a linear g, then γ.
        probabilities: Each respondent's fitted chance of responding; blank for the others.
        candidates: Every instrument tried, best first, with the γ and the mean that it gives.
    """

    y: Hashable
    log: bool
    instrument: list[Hashable]
    mean: pd.DataFrame
    coefficients: pd.DataFrame
    probabilities: pd.Series
    candidates: pd.DataFrame

    @property
    def gamma(self) -> float:
        """The log odds ratio of nonresponse per unit of y; 0 is missing at random."""
        return float(self.coefficients["estimate"].iloc[-1])

    @property
    def gamma_std_error(self) -> float:
        """The standard error of `gamma`."""
        return float(self.coefficients["std_error"].iloc[-1])

    def scenario(self) -> Tilt:
        """The scenario that the data propose: a `Tilt` whose γ is drawn from its estimate's law."""
        from scipy.stats import norm

        return Tilt(self.y, norm(self.gamma, self.gamma_std_error), log=self.log)

    @property
    def headline(self) -> str:
        return f"Propensity of {self.y!r} with instrument {self.instrument}"

    def _brief(self) -> pd.DataFrame:
        return pd.concat([self.coefficients, self.mean]).drop(columns=["fmi", "mc_error"])


def fit_propensity(
    data: pd.DataFrame,
    y: Hashable,
    *,
    covariates: Names,
    instrument: Names = None,
    design: Design | None = None,
    log: bool = False,
    g: str = "linear",
    criterion: str = "balance",
    moments: str = "fitted",
    estimator: str = "normalised",
) -> Propensity:
    """Estimate how nonresponse depends on the unseen answer, and the mean that allows for it.

    An instrument predicts y but, given y and the other covariates, not whether y is reported.

    Args:
        data: The table, blank where `y` was not answered.
        y: The response: numbers, or True and False.
        covariates: Columns known for every row, such as `screen(...).selected`.
        instrument: One or more columns; by default they are chosen from the covariates.
        design: The survey's design.
        log: Let the log odds of nonresponse be linear in log y. The mean is still that of y.
        g: "linear", or "free" for the semiparametric form, with g a spline series.
        criterion: How the instrument is chosen: "balance", or "pvc", a reconstruction of the
            criterion that the paper cites.
        moments: "fitted" for h = (1, U, Ŷ), or "linear" for h = (1, U, Z) as published.
        estimator: "normalised", or "equation5" to divide by the sample's size as published.

    >>> rng = np.random.default_rng(1)
    >>> table = pd.DataFrame({"z": rng.normal(size=5000)})
    >>> y = 10 + table.z + rng.normal(size=5000)
    >>> table["y"] = y.mask(rng.logistic(size=5000) < 0.5 * y - 6)
    >>> fitted = fit_propensity(table, "y", covariates=["z"])
    >>> round(fitted.gamma, 1), round(fitted.mean.estimate.item(), 1)
    (0.5, 10.0)
    """
    require_choice("log", log, [False, True])
    require_choice("g", g, ["linear", "free"])
    require_choice("criterion", criterion, ["balance", "pvc"])
    require_choice("moments", moments, ["fitted", "linear"])
    require_choice("estimator", estimator, ["normalised", "equation5"])
    require_type(design, Design | None, "design must be a Design such as Design(weights='w')")
    y, names, named = _read_roles(data, y, covariates, instrument)
    everyone = DomainRows.everyone(Samples(Frames([data]), design)(0))
    if everyone.weights.min() < 0:
        raise DataError("Calibration gives negative weights. Use raking, or give bounds.")
    sample, answers, response = instruments.read_response(data[y], everyone.weights, log)
    read = {name: instruments.read_covariate(data[name], sample) for name in names}
    instruments.require_respondents(y, sample, sum(len(each.labels) for each in read.values()))

    model = PropensityModel(sample, read, g == "free", moments == "fitted", criterion == "pvc")
    splits = [model.fit(named)] if named else instruments.search(model)
    if (best := splits[0].solution) is None:
        raise _no_estimate(y, splits)
    normalised, solutions = estimator == "normalised", [s.solution for s in splits if s.solution]
    gammas = np.array([each.theta[-1] for each in solutions]) / response.scales
    means = np.array([weighted_mean(each, answers, normalised)[0] for each in solutions])
    candidates = _candidates(splits, gammas, means, model.pvc)

    columns = [*(read[name] for name in names if name not in splits[0].instrument), response]
    shown = slice(-1 if model.free else 0, None)  # of a free g there is only γ to report
    labels = ["Intercept", *(label for each in columns for label in each.labels)][shown]
    mapping = instruments.in_user_units(best, columns)[shown]
    given_split, by_response = sandwich(best, mapping, answers, normalised, everyone)

    # Doubt about the instrument is doubt about γ and the mean.
    total, weights = given_split.copy(), candidates["weight"].to_numpy()[: len(solutions)]
    total[-2:] = widened(total[-2], gammas, weights), widened(total[-1], means, weights)
    _warn_of_doubts(candidates, widening=np.sqrt(total[-2] / given_split[-2]))
    fmi = np.ones(total.size)
    fmi[-1] = min((total - given_split + by_response)[-1] / total[-1], 1)
    values = np.append(mapping @ best.theta, means[0])
    estimates = Estimates.of_one([*labels, f"mean({y})"], values, np.diag(total), everyone.df)
    if data[y].dropna().isin([0, 1]).all():
        basis = np.full((values.size, 3), np.nan)
        basis[-1] = share_basis(everyone, everyone.weights, ~sample.answered)[0]
        estimates = replace(estimates, basis=basis)
    table = results_table(estimates, total, estimates.df_complete, 0.95, fmi)
    chances = pd.Series(np.where(sample.answered, 1 / (1 + best.odds), np.nan), data.index, name=y)
    mean, coefficients = table[-1:].copy(), table[:-1].copy()
    return Propensity(y, log, list(splits[0].instrument), mean, coefficients, chances, candidates)


def widened(own: float, estimates: Floats, weights: Floats) -> float:
    """The variance at which the first estimate's 95% interval holds 95% of them all.

    Each estimate stands for a normal law of variance `own`, and counts by its weight. Unlike the
    variance of that mixture, this is not blown up by one wild estimate of little weight.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr, ndtri

    gaps, z = np.abs(estimates - estimates[0]) / np.sqrt(own), ndtri(0.975)
    reach = brentq(lambda r: weights @ (ndtr(r - gaps) - ndtr(-r - gaps)) - 0.95, 0, gaps.max() + 3)
    return float(own * (reach / z) ** 2)


def _read_roles(
    data: pd.DataFrame, y: Hashable, covariates: Names, instrument: Names
) -> tuple[Hashable, list[Hashable], list[Hashable]]:
    """The response, all the covariates, and those of them named as the instrument."""
    require_table(data)
    items = column_names(y, data.columns, "y")
    named = column_names(instrument, data.columns, "instrument")
    names = list(dict.fromkeys(column_names(covariates, data.columns, "covariates") + named))
    if len(items) != 1:
        raise SettingError(f"y takes the name of one column; got {len(items)}.")
    if items[0] in names:
        raise SettingError(f"Column {items[0]!r} is both the response and a covariate.")
    if not names or (instrument is not None and not named):
        raise SettingError(
            f"γ cannot be estimated without an instrument. Name a column that predicts {y!r}, or "
            "assume values of γ with the Tilt scenario."
        )
    if len(names) > _MOST_COVARIATES and not named:
        raise SettingError(
            f"An instrument can be chosen among at most {_MOST_COVARIATES} covariates; got "
            f"{len(names):,}. Cut them down with screen(), or name the instrument."
        )
    return items[0], names, named


def _no_estimate(y: Hashable, splits: list[CovariateSplit]) -> DataError:
    strongest = max(splits, key=lambda split: split.first_stage_f)
    instrument = list(strongest.instrument)
    which = f"instrument {instrument}" if len(splits) == 1 else f"best instrument, {instrument},"
    if strongest.note == "weak":
        return DataError(
            f"The {which} is too weak to estimate γ: its first-stage F for {y!r} is "
            f"{strongest.first_stage_f:.1f}, and {LEAST_F:.0f} is needed. Find a column that "
            f"predicts {y!r} better, or assume values of γ with the Tilt scenario."
        )
    return DataError(
        f"With the {which} the equations for γ have no root within reach of γ = 0: weighting those "
        f"who answered {y!r} does not make them like those who did not. Merge categories with no "
        "respondents, take logs of skewed columns, or assume values of γ with the Tilt scenario."
    )


def _candidates(
    splits: list[CovariateSplit], gammas: Floats, means: Floats, pvc: bool
) -> pd.DataFrame:
    """A row for each split. Those with estimates come first."""
    scores = np.array([split.score for split in splits])
    weight = np.arange(len(splits)) == 0 if pvc else np.exp((scores[0] - scores) / 2)
    table = pd.DataFrame(splits).join(pd.DataFrame({"gamma": gammas, "mean": means}))
    columns = ["instrument", "gamma", "mean", "first_stage_f", "p_balance", "score"]
    return table[columns].assign(weight=weight / weight.sum(), note=table["note"])


def _warn_of_doubts(candidates: pd.DataFrame, widening: float) -> None:
    best = candidates.iloc[0]
    if widening > 2:
        pull = candidates["weight"] * (candidates["gamma"] - best["gamma"]).abs()
        rival = candidates.iloc[int(pull.argmax())]
        # In full, as the two may differ only in their last names.
        one, other = (listing(row["instrument"], _MOST_COVARIATES) for row in (best, rival))
        gammas = {"gamma": best["gamma"], "other": rival["gamma"]}
        warn(notice("rival instruments", best=one, rival=other, **gammas))
    if best["p_balance"] < 1e-4:
        warn(notice("imbalance", instrument=list(best["instrument"])))
