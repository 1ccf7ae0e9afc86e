"""What the explorer computes, apart from the page that shows it."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress

import pandas as pd

from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Estimand
from mnarimpute.notices import recording
from mnarimpute.scenarios.kinds import MAR, Reweight, as_list
from mnarimpute.sensitivity.comparing import BASELINE, stacked
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws, estimands_in, terms_in
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.streams import Seed
from mnarimpute.study import study_of
from mnarimpute.views.binning import WeightedRows
from mnarimpute.views.explorer.sliders import component_sliders, item_sliders

CURRENT = "On the sliders"
MOST_KEPT, LONGEST_NAME = 20, 80


class ScenarioResult:
    """One scenario's imputations, and the estimates asked of them so far."""

    def __init__(self, imputations: Imputations) -> None:
        self.imputations, self.warnings = imputations, list(imputations.warnings)
        self._pooled: dict[int, pd.DataFrame] = {}

    def pooled(self, estimand: Estimand) -> pd.DataFrame:
        if id(estimand) not in self._pooled:
            with recording() as notes:
                self._pooled[id(estimand)] = self.imputations.pool(estimand)
            self.warnings += notes
        return self._pooled[id(estimand)]


class ExplorerState:
    """One fit with its sliders, its terms, and its results under MAR and the given scenarios."""

    def __init__(
        self,
        fit: Fit,
        scenarios: Mapping[str, Scenarios],
        estimand: Estimand | Sequence[Estimand] | None,
        m: int,
        rng: Seed,
    ) -> None:
        self.fit, self.rows = fit, WeightedRows(fit)
        self.shared = SharedDraws.of(fit, m, fit.seed if rng is None else rng)
        self.items = self.rows.items_with_gaps
        if not self.items:
            raise SettingError("No item has a gap, so there is no scenario to explore.")
        usual = default_estimands(fit, self.rows.items, self.rows.weighted)
        self.estimands = usual if estimand is None else estimands_in(estimand)
        if not self.estimands:
            raise SettingError("The explorer takes estimands such as Mean('y'), not a function.")
        self.mar = self.impute(MAR())
        self.terms = [(t, own) for own in self.estimands for t in terms_in(self.mar.pooled(own))]
        self.given: dict[str, ScenarioResult] = {}
        for name, scenario in scenarios.items():
            if as_list(scenario):
                self.given[free_name(str(name), self.given)] = self.impute(scenario)
        self.sliders = [*component_sliders(fit, self.rows)]
        self.sliders += [own for item in self.items for own in item_sliders(fit, self.rows, item)]
        with suppress(ScenarioError):  # load the kernels now, so that the first move is quick too
            self.impute(Reweight(multiply={1: 2}))

    def impute(self, scenario: Scenarios) -> ScenarioResult:
        return ScenarioResult(self.shared.impute(scenario))

    def item_of(self, estimand: Estimand) -> int:
        """The position of the item that the plots and sliders turn to."""
        read = estimand.columns(self.fit.data.columns)
        return next((self.items.index(name) for name in read if name in self.items), 0)

    def study(self, results: Mapping[str, ScenarioResult]) -> str:
        scenarios = {name: own.imputations.scenarios for name, own in results.items()}
        m, seed = self.shared.m, self.shared.seed
        return study_of(self.fit, scenarios, self.estimands, m=m, rng=seed).text()

    def why_no_study(self) -> str | None:
        """A study file cannot state all that Python can, such as a function in `where`."""
        try:
            self.study(self.given)
        except SettingError as error:
            return str(error)
        return None


def term_table(
    results: Mapping[str, ScenarioResult], term: Hashable, estimand: Estimand
) -> pd.DataFrame:
    """One term under each scenario, as from `compare`."""
    return stacked({name: own.pooled(estimand).reindex([term]) for name, own in results.items()})


def free_name(wished: str, kept: Mapping[str, ScenarioResult]) -> str:
    """A name that no other scenario has."""
    stem = " ".join(wished.split())[:LONGEST_NAME] or f"Scenario {len(kept) + 1}"
    names = [stem, *(f"{stem} ({k})" for k in range(2, len(kept) + 4))]
    return next(name for name in names if name not in (*kept, "MAR", CURRENT, BASELINE))
