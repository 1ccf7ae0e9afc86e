"""Whom to chase first."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.errors import DataError, SettingError, require_choice, require_columns
from mnarimpute.followup.checks import amount, unit_nonrespondents
from mnarimpute.followup.influence import influences
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis
from mnarimpute.notices import warn
from mnarimpute.sensitivity.comparing import named
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, one_term, warnings_under
from mnarimpute.streams import Seed

MOST_VERSIONS = 20_000_000  # imputed rows held at once, over all scenarios


def call_list(
    fit: Fit,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios],
    estimand: Analysis,
    *,
    unit_cost: float | Hashable = 1,
    rows: str = "unit",
    term: Hashable | None = None,
    m: int = 200,
    rng: Seed = None,
) -> pd.DataFrame:
    """Rank nonrespondents by how much their answer would settle an estimate, per unit of cost.

    The table has the data's index, best first: `rank`, the row's `position` in the data, the `gain`
    in variance over imputations and scenarios, the `cost`, `gain_per_cost`, and the `uncertainty`,
    an SD, that is left once this row and those above it have answered.

    `unit_cost` is a number or the name of a column. `rows` is "unit" nonrespondents, "item"
    nonrespondents or "all". These units are no random sample: do not mark them in `followup=`.
    """
    shared, scenarios = SharedDraws.of(fit, m, rng), named(scenarios)
    incomplete, chosen = fit.incomplete.rows, _candidates(fit, rows)
    costs = _costs(fit, unit_cost, chosen)
    if m * len(scenarios) * len(incomplete) > MOST_VERSIONS:
        raise SettingError(
            f"{len(incomplete):,} incomplete rows under {len(scenarios)} scenario(s) allow at most "
            f"m={MOST_VERSIONS // (len(scenarios) * len(incomplete))}. Lower m, or drop scenarios."
        )
    sets = [shared.impute(scenario) for scenario in scenarios.values()]
    for name, own in zip(scenarios, sets, strict=True):
        warn(*warnings_under(name, own.warnings))
    term = one_term(sets[0].combined(estimand), term)
    if (parts := influences(sets, estimand, term)) is None:
        raise SettingError("A call list needs one estimand, such as Total('y'), not a function.")

    places = incomplete.searchsorted(chosen)
    gain = gains(parts)[places]
    order = np.argsort(-gain / costs, kind="stable")
    parts = parts.reshape(-1, len(incomplete))
    unknown = parts.sum(axis=1, keepdims=True)
    left = (unknown - parts[:, places[order]].cumsum(axis=1)).std(axis=0)
    columns = {"position": chosen, "gain": gain, "cost": costs, "gain_per_cost": gain / costs}
    table = pd.DataFrame(columns, fit.data.index[chosen]).iloc[order].assign(uncertainty=left)
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    table.attrs = {"term": term, "uncertainty": float(unknown.std()), "seed": shared.seed}
    return table


def gains(parts: Floats) -> Floats:
    """The variance that knowing a row removes, for `parts` of shape (scenarios, m, rows).

    It is the row's own variance within scenarios, plus the fall from D² to (D − d)², where d is
    how far a scenario moves the row and D how far it moves all rows.
    """
    own = parts.mean(axis=1) - parts.mean(axis=(0, 1))
    whole = own.sum(axis=1, keepdims=True)
    return np.asarray(np.mean(parts.var(axis=1) + own * (2 * whole - own), axis=0))


def _candidates(fit: Fit, rows: str) -> Ints:
    require_choice("rows", rows, ["unit", "item", "all"])
    if rows == "unit":
        return unit_nonrespondents(fit)
    incomplete = fit.incomplete.rows
    chosen = incomplete[fit.incomplete.answered[incomplete] | (rows == "all")]
    if not len(chosen):
        raise DataError("No respondent has a gap, so there is no item nonrespondent to call.")
    return chosen


def _costs(fit: Fit, unit_cost: float | Hashable, rows: Ints) -> Floats:
    if not isinstance(unit_cost, str):
        return np.full(len(rows), amount("unit_cost", unit_cost, positive=True))
    require_columns([unit_cost], fit.data.columns, "unit_cost")
    costs = pd.to_numeric(fit.data[unit_cost].iloc[rows], errors="coerce")
    values = costs.to_numpy(float, na_value=np.nan)
    if (unusable := ~(np.isfinite(values) & (values > 0))).any():
        raise DataError(
            f"{unit_cost!r} must give each nonrespondent a cost above 0, but does not for "
            f"{unusable.sum():,}, first at index {costs.index[int(unusable.argmax())]}."
        )
    return values
