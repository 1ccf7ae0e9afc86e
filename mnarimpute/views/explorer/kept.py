"""The scenarios that the user has kept. They last as long as the server, in every tab."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from mnarimpute.errors import SettingError
from mnarimpute.phrases import printable
from mnarimpute.sensitivity import BASELINE
from mnarimpute.views.explorer.controls import Settings
from mnarimpute.views.explorer.results import ScenarioResult

CURRENT = "On the sliders"
MOST_KEPT, LONGEST_NAME = 20, 80


class Kept(NamedTuple):
    name: str
    result: ScenarioResult
    settings: Settings | None  # None if the controls cannot state it


class KeptScenarios:
    """Each has a key that is never used again, so a repeated request cannot reach another."""

    def __init__(self) -> None:
        self.entries: dict[str, Kept] = {}
        self.removed: tuple[str, Kept] | None = None
        self._keys: Iterator[str] = map(str, count(1))

    @property
    def results(self) -> dict[str, ScenarioResult]:
        return {entry.name: entry.result for entry in self.entries.values()}

    def name_of(self, result: ScenarioResult) -> str | None:
        """The name under which this scenario is kept, if it is."""
        same = (e.name for e in self.entries.values() if e.result.identity == result.identity)
        return next(same, None)

    def add(self, wished: str, result: ScenarioResult, settings: Settings | None) -> str:
        key = next(self._keys)
        self.entries[key] = Kept(self._free(wished, key), result, settings)
        return self.entries[key].name

    def keep(self, wished: str, result: ScenarioResult, settings: Settings) -> str:
        """Each of these methods returns what to tell the user."""
        if not result.imputations.scenarios:
            raise SettingError("Move a slider first: MAR is always kept.")
        if name := self.name_of(result):
            return f"Kept as “{name}”."
        self._require_room()
        return f"Kept as “{self.add(wished, result, settings)}”."

    def rename(self, key: Any, wished: str) -> str:
        entry = self.entry(key)
        self.entries[key] = entry._replace(name=self._free(wished, key))
        return f"Renamed to “{self.entries[key].name}”."

    def remove(self, key: Any) -> str:
        self.removed = key, self.entry(key)
        return f"Removed “{self.entries.pop(key).name}”."

    def undo(self) -> str:
        if self.removed is None:
            raise SettingError("There is nothing to put back.")
        self._require_room()
        (key, entry), self.removed = self.removed, None
        self.entries[key] = entry._replace(name=self._free(entry.name, key))
        self.entries = dict(sorted(self.entries.items(), key=lambda pair: int(pair[0])))
        return f"Put back “{self.entries[key].name}”."

    def entry(self, key: Any) -> Kept:
        if key not in list(self.entries):
            raise SettingError("That scenario has been removed.")
        return self.entries[key]

    def _require_room(self) -> None:
        if len(self.entries) >= MOST_KEPT:
            raise SettingError(f"Not kept: {MOST_KEPT} scenarios is the limit. Remove one first.")

    def _free(self, wished: str, key: str) -> str:
        """A name that no other scenario has."""
        stem = " ".join(printable(wished).split())[:LONGEST_NAME] or f"Scenario {key}"
        taken = {"MAR", CURRENT, BASELINE, *(e.name for k, e in self.entries.items() if k != key)}
        names = (f"{stem} ({k})" if k > 1 else stem for k in count(1))
        return next(name for name in names if name not in taken)
