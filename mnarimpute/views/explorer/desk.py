"""What the explorer computes, apart from the page that shows it."""

import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mnarimpute.errors import ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Estimand, Regression
from mnarimpute.inference.analysis import estimands_in
from mnarimpute.scenarios.kinds import MAR, Reweight, as_list
from mnarimpute.sensitivity.comparing import BASELINE, stacked
from mnarimpute.sensitivity.shared import Scenarios, SharedDraws
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.streams import Seed
from mnarimpute.study import study_of
from mnarimpute.table.files import write_completed
from mnarimpute.views.binning import Rows
from mnarimpute.views.explorer.sliders import component_sliders, item_sliders
from mnarimpute.views.plots.pairs import numeric_columns
from mnarimpute.views.report import write_report
from mnarimpute.views.report.evidence import recording

CURRENT = "On the sliders"
MOST_KEPT, LONGEST_NAME = 20, 80


class OfferedTerm(NamedTuple):
    name: Hashable
    estimand: Estimand
    item: Hashable  # the one that the plots and sliders turn to


class Outcome:
    """One scenario's imputations, and the estimates asked of them so far."""

    def __init__(self, imputations: Imputations) -> None:
        self.imputations, self.warnings = imputations, list(imputations.warnings)
        self._pooled: dict[int, pd.DataFrame] = {}

    def pooled(self, estimand: Estimand) -> pd.DataFrame:
        if id(estimand) not in self._pooled:
            with recording() as notes:
                self._pooled[id(estimand)] = self.imputations.pool(estimand)
            self.warnings += notes  # type: ignore[arg-type]
        return self._pooled[id(estimand)]


class Desk:
    """One fit with its sliders, its terms, and its outcomes under MAR and the given scenarios."""

    def __init__(
        self,
        fit: Fit,
        scenarios: Mapping[str, Scenarios],
        estimand: Estimand | Sequence[Estimand] | None,
        m: int,
        rng: Seed,
    ) -> None:
        self.fit, self.rows = fit, Rows(fit)
        self.trials = SharedDraws.of(fit, m, fit.seed if rng is None else rng)
        self.items = [name for name in self.rows.by_gaps() if self.rows.gaps(name).any()]
        if not self.items:
            raise SettingError("No item has a gap, so there is no scenario to explore.")
        usual = default_estimands(fit, self.rows.by_gaps(), self.rows.weighted)
        self.estimands = usual if estimand is None else estimands_in(estimand)
        if not self.estimands:
            raise SettingError("The explorer takes estimands such as Mean('y'), not a function.")
        self.mar = self.outcome(MAR())
        self.terms = [term for own in self.estimands for term in self._terms(own)]
        self.given: dict[str, Outcome] = {}
        for name, scenario in scenarios.items():
            if as_list(scenario):
                self.given[free_name(str(name), self.given)] = self.outcome(scenario)
        self.sliders = [*component_sliders(fit, self.rows)]
        self.sliders += [
            slider for item in self.items for slider in item_sliders(self.fit, self.rows, item)
        ]
        with suppress(ScenarioError):  # load the kernels now, so that the first move is quick too
            self.outcome(Reweight(multiply={1: 2}))

    def outcome(self, scenario: Scenarios) -> Outcome:
        return Outcome(self.trials.impute(scenario))

    def pair(self, item: Hashable) -> list[Hashable]:
        """Two numeric columns to plot, led by the item if it is one; or none."""
        names = sorted(numeric_columns(self.rows), key=lambda name: name != item)
        return names[:2] if len(names) > 1 else []

    def table(self, outcomes: Mapping[str, Outcome], term: OfferedTerm) -> pd.DataFrame:
        """One term under each scenario, as from `compare`."""
        return stacked(
            {n: o.pooled(term.estimand).reindex([term.name]) for n, o in outcomes.items()}
        )

    def study(self, outcomes: Mapping[str, Outcome]) -> bytes:
        scenarios = {name: own.imputations.scenarios for name, own in outcomes.items()}
        m, seed = self.trials.m, self.trials.seed
        return study_of(self.fit, scenarios, self.estimands, m=m, rng=seed).text().encode()

    def why_no_study(self) -> str | None:
        """A study file cannot state all that Python can, such as a function in `where`."""
        try:
            self.study(self.given)
        except SettingError as error:
            return str(error)
        return None

    def report(self, outcomes: Mapping[str, Outcome], term: OfferedTerm) -> bytes:
        scenarios: dict[Hashable, Scenarios] = {
            name: own.imputations.scenarios for name, own in outcomes.items()
        }
        write = partial(
            write_report,
            self.fit,
            scenarios=scenarios if len(scenarios) > 1 else None,
            estimand=[term.estimand, *(own for own in self.estimands if own is not term.estimand)],
            headline=None if isinstance(term.estimand, Regression) else term.name,
            m=self.trials.m,
            rng=self.trials.seed,
        )
        return _written("report.html", write)

    def completed(self, outcome: Outcome) -> bytes:
        tables = outcome.imputations
        return _written(
            "completed.csv", lambda path: write_completed(path, tables.original, tables)
        )

    def _terms(self, estimand: Estimand) -> Iterator[OfferedTerm]:
        read = [name for name in estimand.columns(self.fit.data.columns) if name in self.items]
        for name in self.mar.pooled(estimand).index:
            yield OfferedTerm(name, estimand, (read or self.items)[0])


def free_name(wished: str, kept: Mapping[str, Outcome]) -> str:
    """A name that no other scenario has."""
    stem = " ".join(wished.split())[:LONGEST_NAME] or f"Scenario {len(kept) + 1}"
    names = [stem, *(f"{stem} ({k})" for k in range(2, len(kept) + 4))]
    return next(name for name in names if name not in (*kept, "MAR", CURRENT, BASELINE))


def _written(name: str, write: Callable[[Path], None]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return Path(folder, name).read_bytes()
