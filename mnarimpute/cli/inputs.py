"""From a command's file and options to its study, its table and its fit."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mnarimpute.cli import terminal
from mnarimpute.cli.options import declared, study_keys
from mnarimpute.compiled import needs_compiling
from mnarimpute.ecosystem.groups import GroupFits, JoinedFit
from mnarimpute.ecosystem.loading import load
from mnarimpute.errors import SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.inspecting import Inspection
from mnarimpute.imputation.storage.archive import is_saved_fit
from mnarimpute.jobs import thread_count
from mnarimpute.study import Study, read_study, study_of
from mnarimpute.table.codebook.declarations import Declarations


class Inputs:
    """A survey file or a saved fit, with the study that the options and `--study` state."""

    def __init__(self, file: Path, shared: Mapping[str, Any]) -> None:
        stated, keys = shared.get("study"), study_keys(shared)
        self.file, self.paths = file, [file, stated] if stated else [file]
        self.saved = is_saved_fit(file) or file.suffix == ".mnar"
        if self.saved and "seed" in keys:  # the fit has its own already
            keys["imputation_seed"] = keys.pop("seed")
        study = read_study(stated) if stated else Study()
        # These add to the study, so that settling one doubt never reopens another.
        if columns := declared(shared, study.content().get("columns", {})):
            keys["columns"] = columns
        if codes := shared.get("missing"):
            earlier = study.content().get("file", {}).get("missing", [])
            keys["file"]["missing"] = list(dict.fromkeys([*earlier, *codes]))
        self.study = study.updated(keys)

    def table(self) -> pd.DataFrame:
        if self.saved:
            return self._opened().data
        with terminal.working(f"Reading {self.file.name}"):
            table = self.study.read(self.file)
        for note in table.attrs["notes"]:
            terminal.remark("Note", note)
        return table

    def fit(self, threads: int | None) -> Fit:
        """Fit or load. The study then states all that is needed to repeat the fit."""
        if self.saved:
            fit = self._loaded()
            for note in fit.warnings:
                terminal.remark("Warning", note)
            announce_compiling()
            return replace(fit, threads=thread_count(threads))
        self.study.check(table := self.table())
        announce_compiling()
        fit = self.study.fit(table, threads=threads)
        self._record(fit.decisions(), table, seed=fit.seed)
        return fit

    def single_fit(self, threads: int | None) -> Fit:
        """For work that needs one model of the whole table."""
        if self.study.by or isinstance(fit := self.fit(threads), JoinedFit):
            raise SettingError(
                "This command needs one model of the whole table. Fit it without by."
            )
        return fit

    def inspect(self) -> Inspection:
        """Read the table, without fitting it. The study then states what was decided."""
        if self.saved:
            fit = self._loaded()
            columns = Declarations(columns=fit.arguments["columns"])
            return Inspection(fit.constraints, columns, [], fit.warnings)
        self.study.check(table := self.table())
        with terminal.working("Inspecting the columns"):
            found = self.study.inspect(table)
        self._record(found.decisions(), table)
        return found

    def _opened(self) -> Fit:
        found: Fit | GroupFits = load(self.file)
        return found.joined() if isinstance(found, GroupFits) else found

    def _loaded(self) -> Fit:
        fit = self._opened()
        _require_agreement(self.study, fit, self.file)
        self.study = study_of(fit).updated(self.study.content())
        self._record(fit.decisions(), fit.data)
        self.study.check(fit.data)
        return fit

    def _record(self, decisions: Mapping[str, Any], table: pd.DataFrame, **keys: Any) -> None:
        keys["input"] = table.attrs.get("input")
        self.study = self.study.decided(decisions, table).updated(keys)


def announce_compiling() -> None:
    if needs_compiling():
        terminal.remark("Note", "The first run compiles the sampler, so it takes longer.")


def _require_agreement(study: Study, fit: Fit, file: Path) -> None:
    """A saved fit is not fitted again, so a setting that differs from its own would be lost."""
    reading = study.file.stated() if study.file else {}
    stated = study.fit_arguments() | {key: reading[key] for key in reading if key != "items"}
    used = {**fit.arguments, "design": fit.design, "prior": fit.prior, "rng": fit.seed}
    used |= fit.data.attrs.get("reading", {})
    if study.by:
        stated["by"], used["by"] = (
            study.by,
            list(fit.groups.by) if isinstance(fit, JoinedFit) else [],
        )
    decided = used | fit.decisions()
    if other := [k for k, value in stated.items() if value not in (used.get(k), decided.get(k))]:
        key = "seed" if other[0] == "rng" else other[0]
        raise SettingError(
            f"{file.name} was fitted with another setting of {key}. "
            "Leave that out, or give the survey file to fit it again."
        )
