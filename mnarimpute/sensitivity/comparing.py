"""Several scenarios side by side."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.ecosystem.groups import GroupFits
from mnarimpute.errors import DataError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.inference.terms import TermsByLabel
from mnarimpute.notices import warn
from mnarimpute.scenarios.kinds import MAR, describe
from mnarimpute.sensitivity.baseline import (
    imputed_shares,
    respondents_only,
    strata_without_respondents,
)
from mnarimpute.sensitivity.reach import no_imputed_cell, reached
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, warnings_under
from mnarimpute.streams import Seed

BASELINE = "respondents only"


def compare(
    fit: Fit | GroupFits,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios],
    estimand: Analysis,
    *,
    m: int = 20,
    baseline: bool = True,
    rng: Seed = None,
) -> pd.DataFrame:
    """Pool an estimand under each scenario, on shared draws, in a table by scenario and term.

    `scenarios` is a dict by name, or a list. Beside the pooled columns are `imputed_share`,
    `reached` and, if a scenario is uncertain, `mechanism_share`. The last rows, "respondents only",
    use no imputation: the respondents are weighted up to all rows within each stratum.
    """
    shared = SharedDraws.of(fit, m, rng, groups=True)
    imputed = ((name, shared.impute(own)) for name, own in named(scenarios).items())
    return compare_imputed(shared, imputed, estimand, baseline=baseline)


def compare_imputed(
    shared: SharedDraws,
    imputed: Iterable[tuple[Hashable, Imputations]],
    estimand: Analysis,
    *,
    baseline: bool = True,
) -> pd.DataFrame:
    """`compare`, given each scenario's name and its imputations from the `shared` draws."""
    tables, notes, findings, departs = {}, [], [], False
    under_mar = cache(lambda: scenario_rows(shared.impute(MAR()), estimand))
    for name, imputations in imputed:
        if imputations.scenarios:
            departs = True
            start = None if estimands_in(estimand) else under_mar()
            tables[name] = scenario_rows(imputations, estimand, start)
        else:
            tables[name] = under_mar()
        notes += warnings_under(name, imputations.warnings)
        findings += warnings_under(name, imputations.findings)
        notes += imputations.caveats(estimand, tables[name]) if len(tables) == 1 else []
    idle = not any(own["reached"].any() for own in tables.values())
    if idle and departs and not under_mar()["reached"].any():
        raise no_imputed_cell(under_mar().index)
    notes += strata_without_respondents(imputations, estimand) if baseline else []
    warn(*notes)
    if baseline:
        if BASELINE in tables:
            raise SettingError(f"{BASELINE!r} is the baseline's name. Call the scenario another.")
        tables[BASELINE] = baseline_rows(imputations, estimand, next(iter(tables.values())).index)
    table = stacked(tables)
    table.attrs |= {"seed": shared.seed, "warnings": notes, "findings": findings}
    return table


def named(
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios],
) -> dict[Hashable, Scenarios]:
    """Scenarios by name; those of a list are named as they were typed."""
    if isinstance(scenarios, Mapping):
        result = dict(scenarios)
    else:
        result = {}
        entries: Sequence[Any] = scenarios if isinstance(scenarios, list | tuple) else [scenarios]
        for scenario in entries:
            name = describe(scenario)
            result[f"{name} ({len(result) + 1})" if name in result else name] = scenario
    if not result:
        raise SettingError("Give at least one scenario, such as {'MAR': MAR()}.")
    return result


def scenario_rows(
    imputations: Imputations, estimand: Analysis, under_mar: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The pooled table with its further columns. A function's `reached` needs MAR's table."""
    table = imputations.combined(estimand)
    table["imputed_share"] = imputed_shares(imputations, estimand)
    table["reached"] = reached(imputations, table, table if under_mar is None else under_mar)
    if shares := table.attrs.pop("mechanism_share", None):
        table["mechanism_share"] = list(shares.values())
    return table


def baseline_rows(imputations: Imputations, estimand: Analysis, terms: pd.Index) -> pd.DataFrame:
    """Blank where the respondents alone give no estimate, as when no row is complete."""
    try:
        table = respondents_only(imputations, estimand).reindex(terms)
    except DataError:
        table = pd.DataFrame({"estimate": np.nan}, terms)
    return table.assign(imputed_share=0.0, reached=False)


def untouched(table: pd.DataFrame) -> dict[Hashable, str]:
    """Why no departure in a table by scenario and term can move a term, for each that none can."""
    if "reached" not in table:  # as when read back from a file
        return {}
    flags = table["reached"].ne(False).drop(BASELINE, level="scenario", errors="ignore")
    at_mar = flags.index.isin(["MAR"], "scenario")
    imputed, moved = (set(flags[flags & rows].index.unique("term")) for rows in (at_mar, ~at_mar))
    tried = set(flags[~at_mar].index.unique("term"))
    return {
        term: "no scenario changes its values" if term in imputed else "no imputed value enters it"
        for term in flags.index.unique("term")
        if term not in moved and (term in tried or term not in imputed)
    }


def stacked(tables: Mapping[Hashable, pd.DataFrame]) -> pd.DataFrame:
    """One table indexed by scenario and term, in the order given."""
    table = pd.concat(list(tables.values()))
    names = [name for name, own in tables.items() for _ in own.index]
    levels = [pd.Index(names, tupleize_cols=False), table.index]
    table.index = pd.MultiIndex.from_arrays(levels, names=["scenario", "term"])
    table.attrs = {"terms": all_terms(tables.values())}
    return table


def all_terms(tables: Iterable[pd.DataFrame]) -> TermsByLabel:
    """What `pandas.concat` would drop from `attrs`."""
    return TermsByLabel(pair for own in tables for pair in own.attrs.get("terms", {}).items())
