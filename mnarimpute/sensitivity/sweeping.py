"""A sensitivity analysis for users with no scenario in mind."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import pandas as pd

from mnarimpute.arguments import column_names
from mnarimpute.display import Shown
from mnarimpute.errors import DataError, ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Analysis, Estimand, Mean, Proportion, Regression, Total
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.notices import Notice
from mnarimpute.scenarios import MAR, Tilt
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.sensitivity.baseline import sample_of, strata_without_respondents
from mnarimpute.sensitivity.comparing import (
    BASELINE,
    all_terms,
    baseline_rows,
    scenario_rows,
    stacked,
    untouched,
)
from mnarimpute.sensitivity.indicators import strong_proxies
from mnarimpute.sensitivity.ladder import Rung, ladder, proxy_rungs
from mnarimpute.sensitivity.reach import no_changed_cell, no_imputed_cell
from mnarimpute.sensitivity.reusing import tilted_by_reuse
from mnarimpute.sensitivity.shared import SharedDraws, warnings_under
from mnarimpute.streams import Seed
from mnarimpute.table.incomplete import IncompleteTable

FEW_TILTED = 3  # items; with more, the tilts reuse the MAR imputations


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Shown):
    """Estimates along a ladder of departures from MAR, one item at a time.

    Attributes:
        table: As from `compare`: "MAR", each rung with the terms that read its item, and
            "respondents only".
        ladder: By scenario name, its `item`, its `rung` from −3 to 3, and the `scenario` itself.
            The rung of a `Proxy` is 0.
        unreached: Why a rung is out of reach, by its name.
        effects: What the rungs did, where their names do not say it.
    """

    table: pd.DataFrame
    ladder: pd.DataFrame
    unreached: dict[str, str]
    warnings: list[Notice]
    effects: list[Notice]

    @property
    def range(self) -> pd.DataFrame:
        """For each term: MAR's estimate, the lowest and highest, and the union of the intervals."""
        table = self.table.drop(BASELINE, level="scenario").dropna(subset="estimate").reset_index()
        terms = table.groupby("term", sort=False)
        estimates = terms["estimate"]
        return pd.DataFrame(
            {
                "mar": estimates.first(),
                "lowest": estimates.min(),
                "highest": estimates.max(),
                "lower": terms["lower"].min(),
                "upper": terms["upper"].max(),
                "lowest_under": estimates.idxmin().map(table["scenario"]),
                "highest_under": estimates.idxmax().map(table["scenario"]),
            }
        )

    @property
    def headline(self) -> str:
        return f"Estimates over {len(self.ladder) - len(self.unreached)} departures from MAR."

    @property
    def notes(self) -> list[str]:
        missed = [f"Out of reach (.unreached says why): {', '.join(self.unreached)}."]
        idle = [f"{term} is not tested: {why}." for term, why in untouched(self.table).items()]
        return missed * bool(self.unreached) + idle + self.warnings + self.effects

    def _brief(self) -> pd.DataFrame:
        return self.range


def sweep(
    fit: Fit,
    estimand: Analysis | None = None,
    *,
    items: Hashable | Iterable[Hashable] | None = None,
    m: int = 20,
    rng: Seed = None,
) -> Sweep:
    """Move each item's imputations three steps down and three up, and pool at each step.

    An item that the other columns predict well is also taken through `Proxy` at φ = 0.5 and 1.
    The default estimands are each item's mean, with its total if there are weights, or its
    proportions. The default `items` are the imputed columns that the estimand reads.
    """
    shared = SharedDraws.of(fit, m, rng)
    under_mar, chosen = shared.impute(MAR()), column_names(items, fit.data, "items")
    if strangers := [name for name in chosen if name not in fit.codebook.variables]:
        raise SettingError(f"{strangers[0]!r} is not imputed. The items are {fit.items}.")
    asked = estimand is not None
    if estimand is None:
        estimand = default_estimands(fit, chosen or fit.items, sample_of(under_mar).weighted)
    tables: dict[Hashable, pd.DataFrame] = {"MAR": scenario_rows(under_mar, estimand)}
    if items is None:
        read = {
            name for entry in estimands_in(estimand) for name in entry.columns(fit.data.columns)
        }
        read = read and read | {*_calibrated(fit)}
        chosen = [name for name in under_mar.varying if name in (read or fit.items)]
    strong = strong_proxies(fit, sample_of(under_mar), chosen)
    rungs = [
        r for n in chosen for r in (*ladder(fit.incomplete, n), *proxy_rungs(n) * (n in strong))
    ]
    unreached, notes, readings = {}, [], _readings(estimand, chosen, fit)
    reuse = len({rung.item for rung in rungs if isinstance(rung.scenario, Tilt)}) > FEW_TILTED
    for name, item, _, scenario in rungs:
        own, columns = readings[item]
        try:
            reused = reuse and tilted_by_reuse(under_mar, fit.predictive, scenario, columns)
            imputations = reused or shared.impute(scenario)
            tables[name] = scenario_rows(imputations, own, tables["MAR"])
            notes += warnings_under(name, [*imputations.warnings, *imputations.findings])
        except (ScenarioError, DataError) as error:  # a rung can empty a level or a denominator
            unreached[name] = str(error)
    terms, (entered, *moved) = tables["MAR"].index, (t["reached"].any() for t in tables.values())
    if asked and not any(moved) and (moved or not entered):
        raise no_changed_cell(terms) if entered else no_imputed_cell(terms)
    tables[BASELINE] = baseline_rows(under_mar, estimand, terms)
    effects = effects_among(notes)
    notes = [note for note in notes if note not in effects]
    notes += under_mar.caveats(estimand, tables["MAR"])
    notes += strata_without_respondents(under_mar, estimand)
    steps = pd.DataFrame(rungs, columns=list(Rung._fields)).set_index("name")
    return Sweep(stacked(tables), steps, unreached, notes, effects)


def table_of(result: pd.DataFrame | Sweep) -> pd.DataFrame:
    table = result.table if isinstance(result, Sweep) else result
    if not isinstance(table, pd.DataFrame) or list(table.index.names) != ["scenario", "term"]:
        raise SettingError(f"Give results of compare or sweep; got a {type(result).__name__}.")
    return table


def joined(results: Iterable[pd.DataFrame | Sweep]) -> pd.DataFrame:
    """Several results as one table, without repeats, and with the respondents alone last."""
    table = pd.concat(tables := [table_of(result) for result in results])
    table = table[~table.index.duplicated()]
    table = table.iloc[table.index.isin([BASELINE], "scenario").argsort(kind="stable")]
    table.attrs = {"terms": all_terms(tables)}
    return table


def default_estimands(
    fit: Fit | IncompleteTable, items: list[Hashable], weighted: bool
) -> list[Estimand]:
    """The mean of each numeric item, its total if `weighted`, and each category's proportions."""
    numeric = [Mean, Total] if weighted else [Mean]
    return [
        kind(name)  # type: ignore[arg-type]
        for name in items
        for kind in (numeric if fit.codebook.variables[name].labels is None else [Proportion])
    ]


def _calibrated(fit: Fit) -> list[Hashable]:
    return fit.design.calibration_columns(fit.data.columns) if fit.design else []


def _readings(
    estimand: Analysis, items: list[Hashable], fit: Fit
) -> dict[Hashable, tuple[Analysis, set[Hashable] | None]]:
    """For each item, the estimands that read it, if any, and their columns, if those are known.

    Regressions stay together and keep their names. A calibration column changes every weight.
    """
    entries, calibrated = estimands_in(estimand), _calibrated(fit)
    reads = [(entry, entry.columns(fit.data.columns)) for entry in entries]

    def reading(item: Hashable) -> tuple[Analysis, set[Hashable] | None]:
        models = any(isinstance(e, Regression) and item in names for e, names in reads)
        own = [(e, n) for e, n in reads if item in n or (models and isinstance(e, Regression))]
        if not own or item in calibrated:
            return estimand, None
        return [entry for entry, _ in own], set(calibrated).union(*(names for _, names in own))

    return {item: reading(item) for item in items}
