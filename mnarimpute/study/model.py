"""A study, and the way from it to the library's objects."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import tomli_w
from pydantic import Field, create_model, field_validator, model_validator

from mnarimpute.errors import FileError, MnarImputeError, SettingError, require_choice
from mnarimpute.imputation.fitted import MOST_IMPUTATIONS, Fit
from mnarimpute.imputation.fitting import fit
from mnarimpute.inference import Design, Estimand
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture.prior import Prior
from mnarimpute.scenarios import MAR, Scenario
from mnarimpute.sensitivity import BASELINE
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.study.entries import AnyDeparture, AnyQuantity, Entry, OnItems, TippingPoint
from mnarimpute.study.sections import Cell, OneOrMore, Section, Texts
from mnarimpute.table.column import Column
from mnarimpute.table.files import read_table

MOST_BYTES = 10**7
_PRIORS = {"default": Prior, "published": Prior.published, "fixed": Prior.fixed_covariance}

Rows = Annotated[list[int], OneOrMore]
Codes = Annotated[list[Cell], OneOrMore]
Seed = Annotated[int, Field(ge=0)]


class FileOptions(Section):
    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    blank_rows: str | None = None
    skip_rows: Rows | None = None
    keep_rows: Rows | None = None
    missing: Codes | None = None
    text: Texts | None = None


class Settings(Section):
    """The arguments of a class of settings, which checks them as the file is read."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self

    def build(self) -> Any:
        raise NotImplementedError


class DesignSettings(Settings):
    weights: str | None = None
    strata: str | None = None
    clusters: Texts | None = None
    population: Texts | None = None
    lonely: str = "error"

    def build(self) -> Design:
        return Design(**self.stated())


class ColumnSettings(Settings):
    kind: str | None = None
    transform: str | None = None
    bounds: list[float] | None = None
    missing: Codes | None = None
    applies: str | None = None

    def build(self) -> Column:
        return Column(**self.stated())


class SamplerSettings(Settings):
    components: int | None = None
    chains: int | None = None
    warmup: int | None = None
    sweeps: int | None = None

    def build(self) -> Schedule:
        return Schedule(**self.stated())


class NamedPrior(Settings):
    name: str = "default"

    def build(self) -> Prior:
        require_choice("name", self.name, _PRIORS)
        return replace(_PRIORS[self.name](), **self.stated("name"))


_constants: dict[str, Any] = {field.name: (float | None, None) for field in fields(Prior)}
PriorSettings: Any = create_model("PriorSettings", __base__=NamedPrior, **_constants)


class Study(Section):
    """All that `mnarimpute run` needs besides the data."""

    seed: Seed | None = None
    imputation_seed: Seed | None = None
    m: Annotated[int, Field(ge=2, le=MOST_IMPUTATIONS)] = 20
    items: Texts | None = None
    covariates: Texts | None = None
    nonrespondents: int = 0
    followup: str | None = None
    screen: bool = False
    rules: Texts | None = None
    identities: bool = True
    sweep: bool = True
    file: FileOptions | None = None
    design: DesignSettings | None = None
    columns: dict[str, ColumnSettings] = Field(default_factory=dict)
    prior: PriorSettings | None = None
    sampler: SamplerSettings | None = None
    scenarios: dict[str, Annotated[list[AnyDeparture], OneOrMore]] = Field(default_factory=dict)
    estimands: Annotated[list[AnyQuantity], OneOrMore] = Field(default_factory=list)
    tipping_points: Annotated[list[TippingPoint], OneOrMore] = Field(default_factory=list)

    @field_validator("scenarios")
    @classmethod
    def _check_scenarios(cls, scenarios: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for name, parts in scenarios.items():
            for part in parts:
                if isinstance(part, OnItems) and part.open:
                    raise ValueError(f"{name!r} needs the key {part.parameter!r}.")
                if name == BASELINE or (name == "MAR" and part.kind != "mar"):
                    raise ValueError(f"Every run has rows called {name!r}. Choose another name.")
        return scenarios

    def content(self) -> dict[str, Any]:
        """What the study states, as TOML would give it."""
        return self.model_dump(exclude_unset=True, exclude_none=True)

    def text(self) -> str:
        """The study as a TOML file."""
        from importlib.metadata import version

        keys = self.content()
        scenarios = keys.pop("scenarios", {})
        blocks = [
            f"# A study for mnarimpute {version('mnarimpute')}. To repeat it:\n"
            "#     mnarimpute run FILE --study THIS_FILE --out FOLDER\n",
            tomli_w.dumps(keys),
        ]
        for name, parts in scenarios.items():  # one by one, or the short ones would be put first
            for part in parts or [{"kind": "mar"}]:
                heading, rest = tomli_w.dumps({"scenarios": {name: part}}).split("\n", 1)
                blocks.append(f"[{heading}]\n{rest}" if parts[1:] else f"{heading}\n{rest}")
        return "\n".join(blocks)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """The study with some keys changed; a table among them changes only the keys it has."""
        keys = self.content()
        for key, value in changes.items():
            keys[key] = keys.get(key, {}) | value if isinstance(value, dict) else value
        return self.of(keys)

    def read(self, path: str | Path) -> pd.DataFrame:
        """Read the survey. `attrs["reading"]` keeps the options, so that its fit knows them."""
        options = self.file.stated() if self.file else {}
        padding: dict[str, Any] = {"blank_rows": "skip"} if self.nonrespondents else {}
        table = read_table(path, items=self.items, covariates=self.covariates, **padding | options)
        table.attrs["reading"] = options
        return table

    def check(self, data: pd.DataFrame) -> None:
        """Raise now for a misspelt column, which would otherwise show only after the fit."""
        entries: list[tuple[str, Entry]] = [
            *((f"Scenario {n!r}", part) for n, parts in self.scenarios.items() for part in parts),
            *((f"estimands[{k}]", entry) for k, entry in enumerate(self.estimands, 1)),
        ]
        for k, point in enumerate(self.tipping_points, 1):
            entries += [(f"tipping_points[{k}]", entry) for entry in (point.vary, point.estimand)]
        for key, entry in entries:
            try:
                entry.check(data)
            except MnarImputeError as error:
                raise type(error)(f"{key}: {error}") from None

    def fit_arguments(self) -> dict[str, Any]:
        """The arguments of `mnarimpute.fit` that the study states."""
        plain = ("items", "covariates", "nonrespondents", "followup", "screen", "rules")
        stated = self.stated()
        arguments = {key: stated[key] for key in (*plain, "identities") if key in stated}
        arguments |= self.sampler.stated() if self.sampler else {}
        built = {
            "design": self.design and self.design.build(),
            "prior": self.prior and self.prior.build(),
            "columns": {name: column.build() for name, column in self.columns.items()} or None,
            "rng": self.seed,
        }
        return arguments | {key: value for key, value in built.items() if value is not None}

    def fit(self, data: pd.DataFrame, *, threads: int | None = None) -> Fit:
        return fit(data, **self.fit_arguments(), threads=threads)

    def rng(self, fit: Fit) -> int:
        """The seed of the imputations, which is the fit's unless the study has another."""
        return fit.seed if self.imputation_seed is None else self.imputation_seed

    def scenarios_for(self, fit: Fit) -> dict[Any, Scenario | list[Scenario]]:
        """The scenarios by name, with "MAR" first."""
        named: dict[Any, Scenario | list[Scenario]] = {"MAR": MAR()}
        for name, parts in self.scenarios.items():
            built = [part.build(fit.data) for part in parts]
            named[name] = built[0] if len(built) == 1 else built
        return named

    def estimands_for(self, fit: Fit) -> list[Estimand]:
        """Those stated; else each item's mean and, with weights, total, or a category's shares."""
        if self.estimands:
            return [entry.build() for entry in self.estimands]
        weighted = (fit.design or Design()).resolve(fit.data).weighted
        return default_estimands(fit, fit.items, weighted)

    def tipping_points_for(self, fit: Fit) -> list[dict[str, Any]]:
        """For each tipping point, the arguments of `tipping_point` besides `fit`, `m` and `rng`."""
        return [
            point.stated("vary")
            | {
                "make_scenario": partial(point.vary.build, fit.data),
                "estimand": point.estimand.build(),
                "within": tuple(point.within),
            }
            for point in self.tipping_points
        ]


def read_study(path: str | Path) -> Study:
    """Read and check a study file. An error names the file and the key."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as stream:
            content = stream.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise FileError(f"{path} is over {MOST_BYTES // 10**6} MB, so it is no study file.")
        return Study.of(tomllib.loads(content.decode("utf-8-sig")))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise FileError(f"{path} is not text in UTF-8, which a study file must be.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FileError(f"{path} is not valid TOML: {error}.") from None
    except SettingError as error:
        raise SettingError(f"{path.name}: {error}") from None
