"""The options that several commands share. Each sets the study's key of the same name."""

import csv
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from mnarimpute.errors import SettingError

Command = TypeVar("Command", bound=Callable[..., None])
FLAG = " "  # as a metavar, it keeps the type's name out of the help


def takes(metavar: str, text: str, *flags: str, panel: str | None = None) -> Any:
    """An option. Naming its flag keeps typer from adding a --no-… beside it."""
    return typer.Option(*flags, metavar=metavar, help=text, rich_help_panel=panel)


_FILE = "The survey (CSV, Excel, Parquet, SPSS, Stata or SAS), or a saved fit."
File = Annotated[Path, typer.Argument(metavar="FILE", help=_FILE, show_default=False)]
Force = Annotated[bool, takes(FLAG, "Replace earlier output.", "--force")]
Threads = Annotated[int | None, takes("N", "By default, every core.")]


class Shared(NamedTuple):
    kind: Any
    metavar: str
    help: str
    key: str | None = None  # in the study, where it is not the option's name


class Group(NamedTuple):
    title: str
    table: str | None  # of the study; None for its top level
    options: Mapping[str, Shared]


NAMES = "A,B"
STUDY = Group(
    "Options",
    None,
    {
        "study": Shared(Path, "STUDY.toml", "A study file. Other options override its keys."),
        "seed": Shared(int, "S", "The same seed gives the same numbers."),
    },
)
IMPUTATIONS = Group("Options", None, {"m": Shared(int, "M", "How many imputations; 20 if unset.")})
MODEL = Group(
    "Model",
    None,
    {
        "items": Shared(list[str], NAMES, "The survey answers; by default the columns with gaps."),
        "covariates": Shared(list[str], NAMES, "Known for everyone; by default the other columns."),
        "nonrespondents": Shared(int, "K", "How many nonrespondents have no row."),
        "rule": Shared(list[str], "RULE", "Such as 'total = a + b'. Repeat for more.", "rules"),
        "analysis": Shared(list[str], "FORMULA", "Terms that the model keeps whole. Repeatable."),
        "time": Shared(str, "COLUMN", "Orders each cluster's rows, in a panel."),
        "followup": Shared(str, "COLUMN", "Marks answers won in a random follow-up."),
        "screen": Shared(bool, FLAG, "Keep only the covariates that screening selects."),
    },
)
GROUPS = Group(
    "Model", None, {"by": Shared(list[str], NAMES, "Fit a separate model in each group.")}
)
SAMPLER = Group(
    "Model", "sampler", {"sweeps": Shared(int, "N", "By default, until the chains agree.")}
)
DESIGN = Group(
    "Survey design",
    "design",
    {
        "weights": Shared(str, "COLUMN", "Sampling weights."),
        "strata": Shared(str, "COLUMN", "Strata."),
        "clusters": Shared(list[str], NAMES, "Sampling units, a column for each stage."),
        "population": Shared(list[str], NAMES, "Population sizes, a column for each stage."),
        "lonely": Shared(str, "HOW", "For a stratum of one unit: adjust, average or remove."),
        "replicates": Shared(list[str], NAMES, "Replicate weights, or a pattern such as 'PWGTP*'."),
        "replication": Shared(str, "KIND", "jk1, jkn, brr, fay, sdr or bootstrap."),
        "rho": Shared(float, "RHO", "Of Fay's method; 0.5 if unset."),
        "scale": Shared(float, "SCALE", "Overrides the replicates' constant."),
        "centre": Shared(str, "ON", "Centre the replicates on the estimate, or on their mean."),
    },
)
READING = Group(
    "Reading the file",
    "file",
    {
        "missing": Shared(
            list[str], "[COLUMN=]CODE", "Stands for no answer, in one column or all. Repeatable."
        ),
        "sheet": Shared(str, "SHEET", "A workbook's sheet, by name or number."),
        "separator": Shared(str, "MARK", "One character, or 'tab'."),
        "decimal": Shared(str, "MARK", "'.' or ','."),
        "encoding": Shared(str, "NAME", "Such as cp1251."),
        "header_row": Shared(int, "ROW", "The row of names, counting from 1."),
        "blank_rows": Shared(str, "HOW", "'keep' them as nonrespondents, or 'skip' them."),
        "skip_rows": Shared(list[int], "ROW", "A row to leave out. Repeatable."),
        "keep_rows": Shared(list[int], "ROW", "A row that is a unit, not a total. Repeatable."),
        "text": Shared(list[str], NAMES, "Columns to keep as written."),
    },
)
DECLARING = Group(
    "Single columns (each option is repeatable)",
    "columns",
    {
        "kind": Shared(list[str], "COLUMN=KIND", "Such as no=identifier or sector=nominal."),
        "real": Shared(list[str], "COLUMN=VALUE", "An answer that only looks like a missing code."),
        "applies": Shared(list[str], "COLUMN=WHEN", "Such as 'hours=age >= 16', or hours=always."),
        "blank_with": Shared(list[str], "COLUMN=PART", "It is a gap wherever that part is blank."),
        "derived": Shared(list[str], "COLUMN=FORMULA", "Such as 'obese=bmi >= 30'."),
        "between": Shared(
            list[str], "COLUMN=LOW,HIGH", "Its gaps' range; or COLUMN=cells, for <5."
        ),
        "bounds": Shared(list[str], "COLUMN=LOW,HIGH", "Its possible values, such as pay=0,inf."),
    },
)
COLUMNS = Group("Options", None, {name: MODEL.options[name] for name in ("items", "covariates")})
FITTING = (MODEL, SAMPLER, DECLARING, DESIGN, READING)


def sharing(*groups: Group) -> Callable[[Command], Command]:
    """Give a command the options of these groups, which arrive in its `**shared`."""

    def extend(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        for group in groups:
            for name, (kind, metavar, text, _) in group.options.items():
                option = takes(metavar, text, _flag(name), panel=group.title)
                annotation = command.__annotations__[name] = Annotated[kind | None, option]
                place = inspect.Parameter.KEYWORD_ONLY
                own.append(inspect.Parameter(name, place, default=None, annotation=annotation))
        command.__signature__ = inspect.Signature(own)
        return command

    return extend


def study_keys(shared: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, as the keys and tables of a study."""
    keys: dict[str, Any] = {}
    for group in (STUDY, IMPUTATIONS, MODEL, GROUPS, SAMPLER, DESIGN, READING):
        for name, option in group.options.items():
            if name != "study" and (value := shared.get(name)) not in (None, []):
                table = keys.setdefault(group.table, {}) if group.table else keys
                table[option.key or name] = split(value) if option.metavar == NAMES else value
    match keys.get("design"):
        case {"replicates": [count]} if count.isdecimal():  # how many to make
            keys["design"]["replicates"] = int(count)
    return keys


def declared(shared: Mapping[str, Any], stated: Mapping[str, Any]) -> dict[str, Any]:
    """The columns that a study has `stated`, with the options for single columns added."""
    columns = {name: dict(keys) for name, keys in stated.items()}
    for key, option in DECLARING.options.items():
        for text in shared.get(key) or ():
            name, sign, value = text.partition("=")
            if not sign:
                raise SettingError(f"{_flag(key)} takes {option.metavar}; got {text!r}.")
            keys = columns.setdefault(name, {})
            if key in ("kind", "applies", "derived") or (key == "between" and "," not in value):
                keys[key] = value
            elif key in ("between", "bounds"):
                keys[key] = _ends(_flag(key), value)
            else:
                entry = _number_or_text(value) if key == "real" else value
                keys[key] = list(dict.fromkeys([*keys.get(key, ()), entry]))
    return columns


def _ends(flag: str, text: str) -> list[float | str]:
    """Two columns or numbers, of which one that is left out is open."""
    ends = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    if len(ends) != 2:
        raise SettingError(f"{flag} takes COLUMN=LOW,HIGH, such as level=,5; got {text!r}.")
    return [
        _number_or_text(end.strip() or open_)
        for end, open_ in zip(ends, ("-inf", "inf"), strict=True)
    ]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _number_or_text(text: str) -> float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text


def split(lists: list[str]) -> list[str]:
    """The names in comma-separated lists. One that holds a comma goes in double quotes.

    >>> split(['a, b', '"c, d"', ''])
    ['a', 'b', 'c, d']
    """
    rows = csv.reader((text.replace("\n", " ") for text in lists), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]
