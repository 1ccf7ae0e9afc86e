"""A study, and the way from it to the library's objects."""

import hashlib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import tomli_w

from mnarimpute.ecosystem.groups import fit_groups
from mnarimpute.errors import (
    FileError,
    MnarImputeError,
    SettingError,
    require_choice,
    require_columns,
)
from mnarimpute.expressions import Condition
from mnarimpute.imputation.fitted import MOST_IMPUTATIONS, Fit
from mnarimpute.imputation.fitting import fit
from mnarimpute.imputation.inspecting import Inspection, inspect
from mnarimpute.inference import Design, Estimand
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture.prior import Prior
from mnarimpute.phrases import level_label, printable
from mnarimpute.scenarios import MAR, Scenario
from mnarimpute.sensitivity import BASELINE
from mnarimpute.sensitivity.sweeping import default_estimands
from mnarimpute.study.checking import checked_keys
from mnarimpute.study.distributions import Finite
from mnarimpute.study.sections import Keys, Section, built, plain
from mnarimpute.table.codebook.declarations import Doubt
from mnarimpute.table.column import IN_CELLS, Column
from mnarimpute.table.files import read_table
from mnarimpute.table.files.reading import is_typed
from mnarimpute.table.identifiers import named_like_identifier

MOST_BYTES = 10**7
_PRIORS = {"default": Prior, "published": Prior.published, "fixed": Prior.fixed_covariance}
_TIPPING_COLUMNS = ["estimate", "lower", "upper", "p_value"]


def _named_prior(name: str = "default", **constants: float) -> Prior:
    require_choice("name", name, _PRIORS)
    return replace(_PRIORS[name](), **constants)


_PRIOR = Keys(_named_prior, {"name": str, **Keys.of(Prior).types})
_READING = Keys.of(read_table).types
_FILE = Keys(dict, {k: _READING[k] for k in _READING if k not in ("path", "covariates")})
_INPUT = Keys(dict, {"name": str, "sha256": str}, required=["name", "sha256"])
_TIPPING_POINT = Keys(
    dict,
    {
        "vary": Scenario,
        "estimand": Estimand,
        "threshold": Finite,
        "within": Annotated[list[Finite], "a list of two numbers", lambda ends: len(ends) == 2],
        "on": Annotated[str, f"one of {_TIPPING_COLUMNS}", lambda on: on in _TIPPING_COLUMNS],
        "term": str,
    },
    required=["vary", "estimand", "threshold", "within"],
)
_Seed = Annotated[int | None, "0 or more", lambda seed: seed >= 0]
_Imputations = Annotated[
    int,
    f"greater than or equal to 2, and at most {MOST_IMPUTATIONS:,}",
    lambda m: 2 <= m <= MOST_IMPUTATIONS,
]


@dataclass(frozen=True)
class Study:
    """All that `mnarimpute run` needs besides the data. None leaves a key to the library.

    A field that is named like an argument of `mnarimpute.fit` is passed to it.
    """

    seed: _Seed = None
    imputation_seed: _Seed = None
    m: _Imputations = 20
    items: list[str] | None = None
    covariates: list[str] | None = None
    nonrespondents: int | None = None
    analysis: list[str] | None = None
    time: str | None = None
    followup: str | None = None
    by: list[str] | None = None
    screen: bool | None = None
    rules: list[str] | None = None
    identities: bool | None = None
    sweep: bool = True
    headline: str | None = None
    input: Annotated[Section | None, _INPUT] = None
    file: Annotated[Section | None, _FILE] = None
    design: Annotated[Section | None, Keys.of(Design)] = None
    columns: dict[str, Annotated[Section, Keys.of(Column)]] | None = None
    prior: Annotated[Section | None, _PRIOR] = None
    sampler: Annotated[Section | None, Keys.of(Schedule)] = None
    scenarios: dict[str, list[Annotated[Section, Scenario]]] = field(default_factory=dict)
    estimands: list[Annotated[Section, Estimand]] = field(default_factory=list)
    tipping_points: list[Annotated[Section, _TIPPING_POINT]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name, parts in self.scenarios.items():
            for part in parts:
                if part.left_out and "top" not in part.arguments:  # top stands without a factor
                    raise SettingError(f"scenarios: {name!r} needs the key {part.left_out!r}.")
            if name == BASELINE or (name == "MAR" and any(part.make is not MAR for part in parts)):
                raise SettingError(
                    f"scenarios: Every run has rows called {name!r}. Choose another name."
                )
        for k, point in enumerate(self.tipping_points, 1):
            if not point.arguments["vary"].left_out:
                raise SettingError(
                    f"tipping_points[{k}]: vary must leave out the number to vary: a shift's "
                    "delta, a scale's factor, a tilt's gamma, a proxy's phi, a known value, or the "
                    "factor of a reweight with top."
                )

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        """Check keys and values as TOML gives them."""
        return cls(**checked_keys(given, Keys.of(cls)))

    def content(self) -> dict[str, Any]:
        """What the study states, as TOML would give it. `m` is always among it."""
        blank = vars(Study()) | {"m": None}
        return {key: plain(value) for key, value in vars(self).items() if value != blank[key]}

    def text(self, doubts: Sequence[Doubt] = ()) -> str:
        """The study as a TOML file, with each reading of a doubt as a line to uncomment."""
        from importlib.metadata import version

        keys = self.content()
        scenarios, columns = keys.pop("scenarios", {}), keys.pop("columns", {})
        blocks = [
            f"# A study for mnarimpute {version('mnarimpute')}. To repeat it:\n"
            "#     mnarimpute run FILE --study THIS_FILE --out FOLDER\n",
            tomli_w.dumps(keys),
        ]
        for name in dict.fromkeys([*(str(doubt.column) for doubt in doubts), *columns]):
            stated = columns.get(name, {})
            comments = (_commented(own, stated) for own in doubts if own.column == name)
            blocks.append(_column_table(name, stated) + "".join(comments))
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

    def decided(self, decisions: Mapping[str, Any], data: pd.DataFrame) -> Self:
        """The study with what `Fit.decisions` or `Inspection.decisions` gave for this table."""
        keys = self.content() | plain(decisions)
        if "covariates" in decisions:  # they are what screening kept
            keys.pop("screen", None)
        # The reader takes the digits of an item for numbers, and spares it no missing code.
        items, found = keys.get("items", []), set(keys.get("items", [])) - set(self.items or ())
        spared = set(filter(named_like_identifier, found))
        if codes := spared.union(name for name in items if _digits_as_text(data[name])):
            keys["file"] = {"items": [n for n in items if n not in codes]} | keys.get("file", {})
        return self.of(keys | {key: keys.get(key) or None for key in ("rules", "columns")})

    def read(self, path: str | Path) -> pd.DataFrame:
        """Read the survey. `attrs` keeps the options and the checksum, for its fit to know."""
        options = self.file.stated() if self.file else {}
        padding: dict[str, Any] = {"blank_rows": "skip"} if self.nonrespondents else {}
        roles: dict[str, Any] = {"items": self.items, "covariates": self.covariates}
        columns = (self.columns or {}).items()
        written = [name for name, own in columns if own.arguments.get("between") == IN_CELLS]
        if written and not is_typed(path):
            options["text"] = list(dict.fromkeys([*options.get("text", ()), *written]))
        table = read_table(path, **roles | padding | options)
        table.attrs["reading"] = {key: options[key] for key in options if key not in roles}
        table.attrs["input"] = fingerprint(path)
        table.attrs["notes"] += tuple(self._next_wave(table.attrs["input"]))
        return table

    def _next_wave(self, given: Mapping[str, str] | None) -> Iterator[str]:
        if self.input and given and self.input.arguments["sha256"] != given["sha256"]:
            stated = self.content() | (self.file.stated() if self.file else {})
            own = [key for key in ("skip_rows", "keep_rows", "nonrespondents") if stated.get(key)]
            yield (
                f"The study was written for {self.input.arguments['name']!r}, and this file has "
                "another checksum. It is read with the same decisions, as a later wave."
                + f" Check that it needs the same {' and '.join(own)}."
                * bool(own)
            )

    def check(self, data: pd.DataFrame) -> None:
        """Raise now for a misspelt column, which would otherwise show only after the fit."""
        entries = [(f"Scenario {n!r}", p) for n, parts in self.scenarios.items() for p in parts]
        entries += [(f"estimands[{k}]", entry) for k, entry in enumerate(self.estimands, 1)]
        for k, point in enumerate(self.tipping_points, 1):
            entries += [(f"tipping_points[{k}]", point.arguments[n]) for n in ("vary", "estimand")]
        for key, entry in entries:
            try:
                _require_its_columns(entry, data)
            except MnarImputeError as error:
                raise type(error)(f"{key}: {error}") from None

    def fit_arguments(self) -> dict[str, Any]:
        """The arguments of `mnarimpute.fit` that the study states."""
        given = vars(self) | (self.sampler.stated() if self.sampler else {}) | {"rng": self.seed}
        taken = signature(fit).parameters
        return {k: built(v) for k, v in given.items() if k in taken and v not in (None, {})}

    def fit(self, data: pd.DataFrame, *, threads: int | None = None) -> Fit:
        """With `by`, each group is fitted apart, and the fits are joined."""
        arguments: dict[str, Any] = self._planned() | self.fit_arguments() | {"threads": threads}
        return (
            fit_groups(data, self.by, **arguments).joined() if self.by else fit(data, **arguments)
        )

    def inspect(self, data: pd.DataFrame) -> Inspection:
        taken = signature(inspect).parameters
        given = self._planned() | self.fit_arguments()
        return inspect(data, **{key: value for key, value in given.items() if key in taken})

    def _planned(self) -> dict[str, Any]:
        """Unless the study states an `analysis`, its estimands are the analysis."""
        tipped = (point.arguments["estimand"] for point in self.tipping_points)
        return {"analysis": [entry.build() for entry in (*self.estimands, *tipped)]}

    def rng(self, fit: Fit) -> int:
        """The seed of the imputations, which is the fit's unless the study has another."""
        return fit.seed if self.imputation_seed is None else self.imputation_seed

    def scenarios_for(self, fit: Fit) -> dict[Any, Scenario | list[Scenario]]:
        """The scenarios by name, with "MAR" first."""
        named: dict[Any, Scenario | list[Scenario]] = {"MAR": MAR()}
        for name, parts in self.scenarios.items():
            made = [_scenario(part, fit.data) for part in parts]
            named[name] = made[0] if len(made) == 1 else made
        return named

    def estimands_for(self, fit: Fit) -> list[Estimand]:
        """Those stated; else each item's mean and, with weights, total, or a category's shares."""
        if self.estimands:
            return [entry.build() for entry in self.estimands]
        weighted = (fit.design or Design()).resolve(fit.data).weighted
        return default_estimands(fit, fit.items, weighted)

    def tipping_points_for(self, fit: Fit) -> list[dict[str, Any]]:
        """For each tipping point, the arguments of `tipping_point` besides `fit`, `m` and `rng`."""
        return [_tipping_arguments(point, fit.data) for point in self.tipping_points]


def fingerprint(path: str | Path) -> dict[str, str] | None:
    """A file's name and checksum, as `[input]` states them. A pipe has none."""
    if not (path := Path(path).expanduser()).is_file():
        return None
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"name": printable(path.name), "sha256": digest}


def _digits_as_text(column: pd.Series) -> bool:
    texts = column.dropna().iloc[:1000]
    return column.dtype != "category" and all(
        isinstance(text, str) and any(map(str.isdigit, text[:2])) for text in texts
    )


def _column_table(name: str, stated: Mapping[str, Any]) -> str:
    lines = (_line(key, value) for key, value in stated.items())
    return tomli_w.dumps({"columns": {name: {}}}) + "".join(f"{line}\n" for line in lines)


def _line(key: str, value: Any) -> str:
    """A key and its value on one line, where tomli_w gives each entry of a list its own."""

    def shown(entry: Any) -> str:
        return tomli_w.dumps({"": plain(entry)}).partition(" = ")[2].rstrip()

    listed = isinstance(value, list)
    return f"{key} = " + (f"[{', '.join(map(shown, value))}]" if listed else shown(value))


def _commented(doubt: Doubt, stated: Mapping[str, Any]) -> str:
    lines = [f"IN DOUBT: {printable(doubt.notice)} Uncomment one line:"]
    for meaning, key, value in doubt.readings:
        instead = f"; delete the other {key}" * (key in stated)
        lines.append(f"{_line(key, value)}  # if {meaning}{instead}")
    return "".join(f"# {line}\n" for line in lines)


def _scenario(section: Section, data: pd.DataFrame, varied: float | None = None) -> Scenario:
    """The scenario, with `varied` for the parameter that it leaves out."""
    changes: dict[str, Any] = {}
    if (by := section.arguments.get("by")) is not None:
        # Keys are always text in TOML, and the groups that they name may be numbers.
        require_columns([by], data.columns, "by")
        groups = {level_label(group): group for group in data[by].dropna().unique().tolist()}
        for key, value in section.stated().items():
            if isinstance(value, dict):
                changes[key] = {groups.get(label, label): each for label, each in value.items()}
    if section.left_out and varied is not None:
        changes[section.left_out] = varied
    scenario: Scenario = section.build(**changes)
    return scenario


def _tipping_arguments(point: Section, data: pd.DataFrame) -> dict[str, Any]:
    arguments = point.stated() | {"within": tuple(point.arguments["within"])}
    del arguments["vary"]
    return arguments | {"make_scenario": partial(_scenario, point.arguments["vary"], data)}


def _require_its_columns(section: Section, data: pd.DataFrame) -> None:
    if isinstance(estimand := section.build(), Estimand):
        estimand.columns(data.columns)
        return
    require_columns(getattr(_scenario(section, data), "columns", ()), data.columns, "y")
    if "estimand" in section.arguments:
        _require_its_columns(section.arguments["estimand"], data)
    if "column" in section.arguments:
        require_columns([section.arguments["column"]], data.columns, "column")
    for key in ("where", "when", "among"):
        if key in section.arguments:
            Condition(section.arguments[key], data.columns)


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
