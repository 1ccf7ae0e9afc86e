"""A separate mixture for each group of rows, fitted through joblib."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from mnarimpute.arguments import Names, column_names
from mnarimpute.arrays import Ints
from mnarimpute.ecosystem.joining import (
    GroupModel,
    GroupPredictive,
    Part,
    first_of,
    impute_parts,
    naming,
)
from mnarimpute.errors import (
    ConvergenceWarning,
    DataError,
    DataWarning,
    MnarImputeError,
    MnarImputeWarning,
    SettingError,
)
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.fitting import fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.imputation.storage.archive import Contents, write_archive
from mnarimpute.inference import Design
from mnarimpute.jobs import progress_bar, run_on_backend
from mnarimpute.mcmc import Schedule
from mnarimpute.notices import Notice, Quote, notice, warn
from mnarimpute.scenarios.kinds import MAR, Scenario, as_list
from mnarimpute.streams import Seed, resolve_seed, stream
from mnarimpute.table.codebook.deriving import LabelledColumn
from mnarimpute.table.codebook.replicates import REPLICATE
from mnarimpute.table.column import Column
from mnarimpute.table.containers import unwrap

_READING_ONLY: dict[str, Any] = {"components": 1, "chains": 1, "warmup": 0, "sweeps": 1}


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Mapping[Hashable, Fit]):
    """The `Fit` of each group that has gaps, by its label. `mnarimpute.fit_groups` makes it."""

    _whole: Fit  # for how it read the table; its posterior is never used
    _parts: Mapping[Hashable, Part]
    seed: int
    by: tuple[Hashable, ...]

    @classmethod
    def restored(cls, contents: Contents, fits: list[Fit]) -> Self:
        # From what `save` wrote.
        whole, *each = fits
        groups = _rows_by_group(whole, contents["by"]).items()
        parts = {k: Part(k, rows, own) for (k, rows), own in zip(groups, each, strict=True)}
        return cls(whole, parts, contents["seed"], tuple(contents["by"]))

    def __getitem__(self, label: Hashable) -> Fit:
        return self._parts[label].fit

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __repr__(self) -> str:
        return f"<Fits of {len(self):,} groups: {self._whole.incomplete.gaps.sum():,} gaps>"

    def summary(self) -> pd.DataFrame:
        """A row for each group: its size, components, sweeps, worst R-hat and warnings."""
        rows = [
            {
                "rows": len(own.data),
                "respondents": own.incomplete.answered.sum(),
                "components": len(own.model.best.log_weights),
                "sweeps": own.model.run.schedule.sweeps,
                "r_hat": own.diagnostics()["r_hat"].max(),
                "warnings": " ".join(own.warnings),
            }
            for own in self.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self), name="group", tupleize_cols=False))

    def impute(
        self,
        scenario: Scenario | Sequence[Scenario] = MAR(),  # noqa: B008
        *,
        m: int = 20,
        rng: Seed = None,
    ) -> Imputations:
        """Complete the whole table `m` times, each group from its own fit.

        The groups' draws are independent, but an uncertain scenario takes one value for all.
        """
        parts = list(self._parts.values())
        result = impute_parts(self._whole, parts, as_list(scenario), m, resolve_seed(rng))
        warn(*result.warnings)
        return result

    def save(self, path: str | Path) -> None:
        """Write all the fits, the table included, to one file that `mnarimpute.load` reads."""
        manifest = {"groups": len(self), "by": list(self.by), "seed": self.seed}
        write_archive(path, manifest, [own.contents() for own in (self._whole, *self.values())])

    def joined(self) -> "JoinedFit":
        """The fits as one `Fit` of the whole table, for `sweep`, `write_report` and `study_of`."""
        if not self:
            raise DataError("No group has gaps, so there is nothing to impute.")
        parts, whole = list(self._parts.values()), self._whole
        worst = max(parts, key=lambda part: np.nan_to_num(part.fit.diagnostics()["r_hat"].max()))
        group = Quote(repr(worst.label), len(worst.rows))
        how = notice("fitted by group", count=len(self), by=list(self.by), group=group)
        read = [note for note in whole.warnings if note.category is not ConvergenceWarning]
        schedule = {key: worst.fit.arguments[key] for key in vars(Schedule())}
        settings = whole.design, self.seed, [how, *read, *_last_warnings(parts)], whole.threads
        model: Any = GroupModel(worst.fit.model, whole.model)
        return JoinedFit(
            whole.constraints, model, *settings, {**whole.arguments, **schedule}, self, worst
        )


@dataclass(frozen=True, eq=False, repr=False)
class JoinedFit(Fit):
    """Imputes from every group's fit. Its `model` is that of the group whose chains agree least."""

    groups: GroupFits
    shown: Part

    def __repr__(self) -> str:
        return repr(self.groups)

    @property
    def predictive(self) -> Any:
        return GroupPredictive(self.shown, self.incomplete)

    def impute(
        self,
        scenario: Scenario | Sequence[Scenario] = MAR(),  # noqa: B008
        *,
        m: int = 20,
        draws: str = "all",
        data: Any = None,
        rng: Seed = None,
    ) -> Imputations:
        if draws != "all" or data is not None:
            raise SettingError("Fits by group take neither draws= nor data=.")
        return self.groups.impute(scenario, m=m, rng=rng)

    def save(self, path: str | Path) -> None:
        self.groups.save(path)

    def refit(self, *_: Any, **__: Any) -> NoReturn:
        raise SettingError("A follow-up is planned on one model of the whole table. Use fit.")


def fit_groups(
    data: Any,
    by: Names,
    items: Names = None,
    *,
    threads: int | None = None,
    progress: bool | None = None,
    rng: Seed = None,
    **options: Any,
) -> GroupFits:
    """Fit a mixture to each group, in threads or on the backend that joblib is configured with.

    Roles, kinds, identities and skip patterns are read once, from the whole table.

    Args:
        data: The survey, as for `fit`.
        by: The column or columns that label the groups, known for every row.
        items: As for `fit`.
        threads: How many groups to fit at once; all cores by default.
        progress: As for `fit`.
        rng: A seed or generator. Results do not depend on where the groups are fitted.
        **options: The other arguments of `fit`, except `nonrespondents`.
    """
    seed, keys = resolve_seed(rng), column_names(by, unwrap(data)[0], "by")
    if not keys:
        raise SettingError("by must name the column that labels the groups.")
    if options.get("nonrespondents"):
        raise SettingError("Added nonrespondents would have no group. Give each a row instead.")
    Schedule(**{key: options[key] for key in vars(Schedule()) if key in options})
    whole = _read(data, keys, items, options | {"threads": threads})
    shared, groups = options | _settled(whole, keys), _rows_by_group(whole, keys)
    labelled = shared | {"columns": shared["columns"] | _labelled(whole, shared["columns"])}
    jobs = (
        partial(_fit_group, whole.data.iloc[rows], labelled, stream(seed, f"group {label}"))
        for label, rows in groups.items()
    )
    with progress_bar(progress) as report, _quietly():
        done = run_on_backend(jobs, threads, partial(report, "Fitting groups", len(groups)))
    outcomes: dict[Hashable, Any] = dict(zip(groups, done, strict=True))
    if failed := {k: v for k, v in outcomes.items() if isinstance(v, MnarImputeError)}:
        label, error = next(iter(failed.items()))
        raise type(error)(
            f"{len(failed):,} of {len(groups):,} groups cannot be fitted: {list(failed)[:10]}. "
            f"Merge a small group with a similar one. {naming(label, error)}"
        )
    parts = {}
    for label, own in outcomes.items():
        arguments = own.arguments | {"columns": shared["columns"]}
        parts[label] = Part(
            label, groups[label], replace(own, threads=threads, arguments=arguments)
        )
    for part in parts.values():
        part.require_covers(whole.incomplete)
    warn(*_last_warnings(list(parts.values())))
    return GroupFits(whole, parts, seed, tuple(keys))


def _last_warnings(parts: list[Part]) -> list[Notice]:
    last = [note for part in parts for note in part.framed(part.fit.warnings[-1:])]
    kinds = (DataWarning, ConvergenceWarning)
    return [own for kind in kinds for own in first_of([n for n in last if n.category is kind])]


def _read(data: Any, keys: list[Hashable], items: Names, options: dict[str, Any]) -> Fit:
    """The shortest possible fit of the whole table, which checks it and reads its columns."""
    frame = unwrap(data)[0]
    for key in keys:
        if frame[key].hasnans:
            raise DataError(f"Column {key!r} has blanks. Every row needs a group: give them one.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fit(data, items, **options | _READING_ONLY, progress=False, rng=0)


def _settled(whole: Fit, keys: list[Hashable]) -> dict[str, Any]:
    """The arguments that make each group read its columns as the whole table did."""
    settled, design = whole.decisions(), whole.design
    covariates = [name for name in settled["covariates"] if name not in keys]
    for name in whole.items + covariates:  # a group is too small to raise doubts of its own
        own = settled["columns"].get(name, Column())
        # Codes are blank already.
        settled["columns"][name] = replace(
            own,
            missing=(),
            level="row" if own.level == "row" else None,
            applies=own.applies or "always",
        )
    unused = (name for name, part in whole.codebook.design.items() if part in (REPLICATE, "other"))
    settled["columns"] |= dict.fromkeys(unused, Column(kind="identifier"))
    return settled | {
        "covariates": covariates,
        "screen": False,
        "time": None,  # a group may hold one wave, or one row of each cluster
        # Only these reach the model; variances are worked out on the whole table.
        "design": design
        and Design(
            weights=design.weights, strata=design.strata, clusters=design.clusters, lonely="adjust"
        ),
    }


def _labelled(whole: Fit, columns: Mapping[Hashable, Column]) -> dict[Hashable, Column]:
    """The flags, bands and look-ups that are computed, with the labels of the whole table."""
    codebook = whole.codebook
    return {
        name: LabelledColumn(**asdict(columns[name]), derivation=own, variables=codebook.variables)
        for name, own in codebook.derived.items()
        if name in codebook.computed or (name in whole.incomplete.spans and not own.is_lookup)
        if own.levels is not None
    }


def _rows_by_group(whole: Fit, keys: list[Hashable]) -> dict[Hashable, Ints]:
    """The positions of the rows of each group that has gaps."""
    labels = pd.MultiIndex.from_arrays([whole.data[key] for key in keys])
    if any(whole.data[key].hasnans for key in keys):
        raise DataError(f"A missing code stands in {keys}. Every row needs a group.")
    codes, distinct = labels.factorize()
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    found: list[Any] = distinct.tolist()
    names = found if len(keys) > 1 else [label[0] for label in found]
    return {names[code]: rows[code] for code in np.unique(codes[whole.incomplete.rows])}


def _fit_group(
    table: pd.DataFrame, options: dict[str, Any], rng: np.random.Generator
) -> Fit | MnarImputeError:
    """An error is returned, so that one run names all the groups that need attention."""
    try:
        with _quietly():
            return fit(table, **options, threads=1, progress=False, rng=rng)
    except MnarImputeError as error:
        return error


def _quietly() -> AbstractContextManager[object]:
    return warnings.catch_warnings(action="ignore", category=MnarImputeWarning)
