"""What the explorer computes, apart from the page that shows it."""

import tempfile
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mnarimpute.errors import MnarImputeError, ScenarioError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Estimand
from mnarimpute.inference.analysis import estimands_in, prefix_of
from mnarimpute.inference.terms import Term
from mnarimpute.notices import recording
from mnarimpute.scenarios.kinds import MAR, Reweight, Scenario, as_list
from mnarimpute.sensitivity import tipping_point
from mnarimpute.sensitivity.reach import OutOfPlayError
from mnarimpute.sensitivity.shared import CRITERIA, Scenarios, SharedDraws, terms_in
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.streams import Seed
from mnarimpute.study import study_of
from mnarimpute.table.files import write_completed
from mnarimpute.views.assumptions import scenario_in_words
from mnarimpute.views.binning import WeightedRows
from mnarimpute.views.components import Components
from mnarimpute.views.explorer.controls import (
    OUT_OF_STEP,
    Item,
    Settings,
    controls_for,
    is_number,
    read_settings,
    scenario_at,
    settings_for,
)
from mnarimpute.views.explorer.kept import CURRENT, KeptScenarios
from mnarimpute.views.explorer.results import ScenarioResult, term_rows
from mnarimpute.views.messages import error_in_words
from mnarimpute.views.report import write_report
from mnarimpute.views.report.lead import is_intercept, items_by_risk
from mnarimpute.views.wording import capitalised, is_share, number, value_of

Entry = TypeVar("Entry")
BEYOND = 3  # how many times a slider's reach a search goes


class ExplorerState:
    """One fit with its controls, its terms, and its results under MAR and the kept scenarios.

    Every request states all the settings that it is about, so none can see stale ones.
    """

    def __init__(
        self,
        fit: Fit,
        scenarios: Mapping[str, Scenarios],
        estimand: Estimand | Sequence[Estimand] | None,
        m: int,
        rng: Seed,
    ) -> None:
        self.fit, self.rows = fit, WeightedRows(fit, min_rows=1)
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
        self.components = Components(fit, self.rows)
        items = [Item.of(fit, self.mar.imputations, self.estimands, name) for name in self.items]
        self.controls = controls_for(fit, items, self.components.shares())
        self.kept = KeptScenarios()
        for name, scenario in scenarios.items():
            if as_list(scenario):
                own = settings_for(self.controls, scenario)
                self.kept.add(str(name), self.impute(scenario), own)
        with suppress(ScenarioError):  # load the kernels now, so that the first move is quick too
            self.impute(Reweight(multiply={1: 2}))

    def impute(self, scenario: Scenarios) -> ScenarioResult:
        return ScenarioResult(self.shared.impute(scenario))

    def result(self, message: Any) -> ScenarioResult:
        """Under the settings that the page sent. An error is in words."""
        parts = scenario_at(self.controls, read_settings(self.controls, message))
        try:
            return self.impute(parts) if parts else self.mar
        except MnarImputeError as error:
            raise ScenarioError(error_in_words(error, parts)) from None

    def item_of(self, estimand: Estimand) -> int:
        """The position of the item that the plots and sliders turn to."""
        read = estimand.columns(self.fit.data.columns)
        return next((self.items.index(name) for name in read if name in self.items), 0)

    def first_term(self) -> int:
        """The position of a term of the item most at risk."""
        order = [self.items.index(name) for name in items_by_risk(self.shared, self.rows)]
        keys = [(is_intercept(term), order.index(self.item_of(own))) for term, own in self.terms]
        return keys.index(min(keys))

    def act(self, request: Any) -> dict[str, Any]:
        """Do what a button asks. The reply has a message, and may have new settings."""
        try:
            match request:
                case {"do": "keep", "name": str(name), "settings": sent}:
                    settings = read_settings(self.controls, sent)
                    return {"message": self.kept.keep(name, self.result(sent), settings)}
                case {"do": "rename", "key": key, "name": str(name)}:
                    return {"message": self.kept.rename(key, name)}
                case {"do": "remove", "key": key}:
                    return {"message": self.kept.remove(key)}
                case {"do": "undo"}:
                    return {"message": self.kept.undo()}
                case {"do": "restore", "key": key} if (own := self.kept.entry(key)).settings:
                    message = f"“{own.name}” is on the sliders."
                    return {"message": message, "settings": own.settings._asdict()}
                case {"do": "solve", "threshold": goal, "on": str(on)} if is_number(goal):
                    return self._solve(request, goal, on)
            raise SettingError(OUT_OF_STEP)
        except MnarImputeError as error:
            return {"message": error_in_words(error), "failed": True}

    def _solve(self, request: Mapping[str, Any], goal: float, on: str) -> dict[str, Any]:
        """Find the value of one control that takes the term to a threshold; the others stay."""
        settings = read_settings(self.controls, request.get("settings"))
        term, estimand = chosen(self.terms, request.get("term"))
        place = chosen(range(len(self.controls)), request.get("control"))
        control, goal, tried = self.controls[place], goal / (100 if is_share(term) else 1), []
        unit, (first, *_, last) = control.unit, control.stops

        def at(value: float) -> Settings:
            return settings._replace(values=settings.values | {place: value})

        def family(parameter: float) -> list[Scenario]:
            tried.extend(parts := scenario_at(self.controls, at(unit.typed(parameter))))
            return parts

        if control.group.isdecimal() and unit.sign != "×":
            ends = control.neutral + BEYOND * (np.array([first, last]) - control.neutral)
            first, last = ends.clip(unit.least, unit.most).tolist()
        search: dict[str, Any] = {"threshold": goal, "on": on, "term": term, "m": self.shared.m}
        search |= {"within": (unit.parameter(first), unit.parameter(last)), "points": 7}
        try:
            with recording():
                point = tipping_point(self.fit, family, estimand, rng=self.shared.seed, **search)
        except OutOfPlayError:
            raise ScenarioError(f"{control.label} does not move this estimate.") from None
        except MnarImputeError as error:
            raise ScenarioError(error_in_words(error, tried)) from None
        noise = term_rows({"MAR": self.mar}, term, estimand)["std_error"].iloc[0]
        what, target = capitalised(CRITERIA[on]), value_of(term, goal, error=noise)
        if point.value is None:
            low, high = (number(unit.typed(k)) + unit.sign for k in point.curve.index[[0, -1]])
            reach = value_of(term, point.curve[on].min(), point.curve[on].max(), error=noise)
            raise ScenarioError(
                f"{what} does not reach {target}. With {control.label} from {low} to {high}, "
                f"it runs from {reach}."
            )
        found = at(float(f"{unit.typed(point.value):.4g}"))
        words = scenario_in_words(scenario_at(self.controls, found))
        return {"message": f"{what} reaches {target} here. {words}", "settings": found._asdict()}

    def download(self, kind: str, request: Any) -> tuple[str, bytes]:
        """The name and the contents of a file, for the settings in the request."""
        if not isinstance(request, dict):
            raise SettingError(OUT_OF_STEP)
        now, results = self.result(request.get("settings")), self.kept.results
        if now is not self.mar and not self.kept.name_of(now):
            results[CURRENT] = now
        if kind == "study":
            return "study.toml", self.study({"MAR": self.mar} | results).encode()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "completed-MAR.csv" if now is self.mar else "completed.csv")
            if kind == "report":
                path = Path(folder, "report.html")
                self._report(path, results, *chosen(self.terms, request.get("term")))
            else:
                write_completed(path, now.imputations.original, now.imputations)
            return path.name, path.read_bytes()

    def _report(
        self, path: Path, results: Mapping[str, ScenarioResult], term: Hashable, estimand: Estimand
    ) -> None:
        assert isinstance(term, Term)
        write_report(
            self.fit,
            path,
            scenarios={name: own.imputations.scenarios for name, own in results.items()} or None,
            estimand=self.estimands,
            headline=prefix_of(estimand, self.estimands) + term,
            m=self.shared.m,
            rng=self.shared.seed,
        )

    def study(self, results: Mapping[str, ScenarioResult]) -> str:
        scenarios = {name: own.imputations.scenarios for name, own in results.items()}
        m, seed = self.shared.m, self.shared.seed
        return study_of(self.fit, scenarios, self.estimands, m=m, rng=seed).text()


def chosen(entries: Sequence[Entry], position: Any) -> Entry:
    """The entry at a position that the page sent."""
    if position not in [str(place) for place in range(len(entries))]:
        raise SettingError(OUT_OF_STEP)
    return entries[int(position)]
