"""The results that a report sets out, computed where the caller did not bring them."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from mnarimpute.errors import MnarImputeWarning, ScenarioError, SettingError, require_choice
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Analysis, Estimand, Mean, Total
from mnarimpute.scenarios.kinds import MAR, Scale, as_list
from mnarimpute.sensitivity import BASELINE, Sweep, TippingGrid, TippingPoint, compare, sweep
from mnarimpute.sensitivity import tipping_point as find_tipping_point
from mnarimpute.sensitivity.comparing import named
from mnarimpute.sensitivity.ladder import ladder
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.streams import Seed
from mnarimpute.views.binning import Rows
from mnarimpute.views.report.discretion import rare_terms

SWEPT_ITEMS = 6
PICTURED_ROWS = 10_000  # imputed rows enough for a smooth plot, over all imputations

Family = Callable[..., Scenarios]
Tipping = TippingPoint | TippingGrid | tuple[TippingPoint | TippingGrid, Family]


class Tip(NamedTuple):
    """A tipping result, the scenarios that it ran through, and whether the user asked for it."""

    result: TippingPoint | TippingGrid
    family: Family | None
    asked: bool = True


@dataclass(frozen=True)
class Evidence:
    trials: SharedDraws
    rows: Rows
    table: pd.DataFrame  # by scenario and term, with "MAR" among them
    scenarios: dict[Hashable, Scenarios]
    headline: Hashable | None  # None when every term is withheld
    withheld: int
    tips: list[Tip]
    pictured: dict[Hashable, Imputations]  # MAR and the headline's lowest and highest
    warnings: list[str]

    def under(self, term: Hashable) -> pd.DataFrame:
        return by_scenario(self.table, term)


def by_scenario(table: pd.DataFrame, term: Hashable) -> pd.DataFrame:
    """One term's rows, for the scenarios that give it."""
    own = table[table.index.get_level_values("term") == term].droplevel("term")
    return own[own.index != BASELINE].dropna(subset="estimate")


def gather(
    fit: Fit,
    scenarios: Mapping[Hashable, Scenarios] | Sequence[Scenarios] | None,
    estimand: Analysis | None,
    results: pd.DataFrame | Sweep | Sequence[pd.DataFrame | Sweep] | None,
    tipping: Sequence[Tipping] | None,
    headline: Hashable | None,
    min_rows: int,
    m: int,
    rng: Seed,
) -> Evidence:
    rows = Rows(fit, min_rows)
    trials = SharedDraws.of(fit, m, fit.seed if rng is None else rng)
    stated = {} if scenarios is None else named(scenarios)
    if as_list(stated.get("MAR", [])):
        raise SettingError("The name 'MAR' is kept for missing at random. Choose another.")
    stated = {"MAR": MAR()} | {name: s for name, s in stated.items() if as_list(s)}
    usual, leading = (
        default_estimands(fit, fit.items, rows.weighted),
        _leading_items(trials.fit, rows),
    )
    estimand = usual if estimand is None else estimand
    tips = [_tip(entry) for entry in _listed(tipping)]
    with recording() as notes:
        if results is None and scenarios is None:
            items = leading[:SWEPT_ITEMS] if estimand == usual else None
            results = sweep(fit, estimand, items=items, m=m, rng=trials.seed)
        elif results is None:
            results = compare(fit, stated, estimand, m=m, rng=trials.seed)
        for result in (parts := _listed(results)):
            if isinstance(result, Sweep):
                stated = stated | result.ladder["scenario"].to_dict()
                notes += result.warnings
            else:
                notes += getattr(result, "attrs", {}).get("warnings", [])
        table = _joined(parts)
        terms = list(table.index.unique("term"))
        require_choice("headline", headline, [None, *terms])
        withheld = rare_terms(terms, rows)
        table = table[~table.index.get_level_values("term").isin(withheld)]
        if headline is None or headline in withheld:
            likely = [f"{kind}({name})" for name in leading for kind in _kinds(rows, name)]
            wished = [tip.result.term for tip in tips] + likely * (estimand == usual)
            headline = _headline(table, wished)
        tips = [tip for tip in tips if not rare_terms([tip.result.term], rows)]
        if tipping is None and headline is not None:
            tips = _leaving_mar(trials, rows, by_scenario(table, headline), headline)
        pictured = _pictured(trials, by_scenario(table, headline)["estimate"], stated)
    notes += [note for tip in tips for note in tip.result.warnings]
    said = list(dict.fromkeys([*fit.warnings, *notes]))
    return Evidence(trials, rows, table, stated, headline, len(withheld), tips, pictured, said)


@contextmanager
def recording() -> Iterator[list[str]]:
    """Keep the package's warnings for the page, in place of giving them."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=MnarImputeWarning) as given:
        yield notes
    notes += [str(one.message) for one in given if issubclass(one.category, MnarImputeWarning)]


def _listed(given: Any) -> list[Any]:
    paired = isinstance(given, tuple) and len(given) == 2 and callable(given[1])
    several = isinstance(given, list | tuple) and not paired
    return [] if given is None else list(given) if several else [given]


def _tip(entry: Tipping) -> Tip:
    result, family = entry if isinstance(entry, tuple) else (entry, None)
    if not isinstance(result, TippingPoint | TippingGrid):
        raise SettingError(
            f"tipping takes results of tipping_point and tipping_grid; got {entry!r:.80}."
        )
    return Tip(result, family)


def _joined(results: list[Any]) -> pd.DataFrame:
    tables = [result.table if isinstance(result, Sweep) else result for result in results]
    if not tables or not all(
        isinstance(table, pd.DataFrame) and list(table.index.names) == ["scenario", "term"]
        for table in tables
    ):
        raise SettingError("results takes what compare or sweep gave, or a list of those.")
    table: pd.DataFrame = pd.concat(tables)
    table = table[~table.index.duplicated()]
    names, terms = (table.index.get_level_values(level) for level in ("scenario", "term"))
    known = terms[(names == "MAR") & table["estimate"].notna()]
    if known.empty:
        raise SettingError("The results need a scenario named 'MAR', which the report opens with.")
    order = (names == BASELINE).argsort(kind="stable")
    return table.iloc[order[terms.isin(known)[order]]]


def _leading_items(fit: Fit, rows: Rows) -> list[Hashable]:
    """The items with gaps, led by any that is the total of others."""
    totals = {rule.total for rule in fit.constraints.rules}
    gappy = [name for name in rows.by_gaps() if rows.gaps(name).any()]
    return sorted(gappy, key=lambda name: name not in totals)


def _kinds(rows: Rows, name: Hashable) -> list[str]:
    """A total suits an amount of money, and not a height."""
    if not rows.is_numeric(name):
        return ["mean"] * (rows.codebook.variables[name].kind == "binary")
    amount = isinstance(next(ladder(rows.incomplete, name)).scenario, Scale)
    return ["total", "mean"] if amount and rows.weighted else ["mean"]


def _headline(table: pd.DataFrame, wished: list[Hashable]) -> Hashable:
    """The first term wished for, or else the first, of those that some scenario moves."""
    estimates = table.drop(BASELINE, level="scenario", errors="ignore")["estimate"]
    moved = (estimates.groupby(level="term", sort=False).nunique() > 1).to_dict()
    order = [term for term in wished if term in moved] + list(moved)
    return next((term for term in order if moved[term]), next(iter(order), None))


def _leaving_mar(trials: SharedDraws, rows: Rows, under: pd.DataFrame, term: Hashable) -> list[Tip]:
    """How far a mean's or total's item must move for the estimate to leave its MAR interval."""
    kinds: dict[str, Callable[[Any], Estimand]] = {"mean": Mean, "total": Total, "sum": Total}
    mar = under.to_dict("index")["MAR"]
    for name in filter(rows.is_numeric, _leading_items(trials.fit, rows)):
        for estimand in (made(name) for kind, made in kinds.items() if term == f"{kind}({name})"):
            steps: list[Any] = [rung.scenario for rung in ladder(rows.incomplete, name)]
            low, high = steps[0], steps[-1]

            def family(k: float, step: Any = high) -> Scenarios:
                return replace(step, **{step.parameter: k})  # type: ignore[no-any-return]

            with suppress(ScenarioError, SettingError):  # out of reach, or an interval without end
                point = find_tipping_point(
                    trials.fit,
                    family,
                    estimand,
                    threshold=mar["upper"],
                    within=(low.amount, 2 * high.amount - low.amount),
                    points=5,
                    m=trials.m,
                    rng=trials.seed,
                )
                return [Tip(point, family, asked=False)]
    return []


def _pictured(
    trials: SharedDraws, estimates: pd.Series, scenarios: dict[Hashable, Scenarios]
) -> dict[Hashable, Imputations]:
    enough = PICTURED_ROWS // max(len(trials.fit.incomplete.rows), 1) + 2
    few, pictured = replace(trials, m=min(trials.m, enough)), {}
    estimates = estimates[estimates.index.isin(list(scenarios))]
    ends = [estimates.idxmin(), estimates.idxmax()] if len(estimates) else []
    for name in dict.fromkeys(["MAR", *ends]):
        with suppress(ScenarioError):  # other draws than the table's may fall short of it
            pictured[name] = few.impute(scenarios[name])
    return pictured
