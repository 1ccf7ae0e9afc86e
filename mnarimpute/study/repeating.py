"""From the library's objects back to the study that repeats them."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from mnarimpute.errors import SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Estimand
from mnarimpute.phrases import level_label
from mnarimpute.scenarios.kinds import Distribution, Scenario, as_list
from mnarimpute.study.distributions import law_of
from mnarimpute.study.model import SamplerSettings, Study


def study_of(
    fit: Fit,
    scenarios: Mapping[str, Scenario | Sequence[Scenario]] | None = None,
    estimands: Estimand | Sequence[Estimand] = (),
    *,
    m: int = 20,
    rng: int | None = None,
) -> Study:
    """The study under which `mnarimpute run` gives `compare(fit, scenarios, estimands, m=, rng=)`.

    It restates the fit's own request and seed, so it runs on the survey file or on the saved fit.
    `rng` is the fit's seed by default. `Study.text()` is the file.
    """
    if odd := [name for name in fit.data if not isinstance(name, str)]:
        raise SettingError(
            f"A study names columns in text, and the table has a column {odd[0]!r}. "
            "Fit data.rename(columns=str) instead."
        )
    request = {key: value for key, value in fit.arguments.items() if value is not None}
    sampler = {key: request.pop(key) for key in SamplerSettings.model_fields if key in request}
    listed = estimands if isinstance(estimands, Sequence) else [estimands]
    tables = {
        **{key: request.pop(key) for key in ("nonrespondents", "screen", "rules", "columns")},
        "file": fit.data.attrs.get("reading"),
        "design": _plain(fit.design),
        "prior": _plain(fit.prior),
        "sampler": sampler,
        "scenarios": {
            name: [_entry(part) for part in as_list(scenario)]
            for name, scenario in (scenarios or {}).items()
            if as_list(scenario) or name != "MAR"
        },
        "estimands": [_entry(estimand) for estimand in listed],
    }
    keys = {"seed": fit.seed, "m": m, **request} | {k: v for k, v in tables.items() if v}
    if rng not in (None, fit.seed):
        keys["imputation_seed"] = rng
    if scenarios is not None:
        keys["sweep"] = False
    return Study.of(_plain(keys))


def _entry(value: Any) -> dict[str, Any]:
    if not isinstance(value, Scenario | Estimand):
        raise SettingError(f"A study holds no code, so it cannot state {value!r:.80}.")
    if not isinstance(getattr(value, "where", None), str | None):
        raise SettingError(
            f"A study cannot state {value!r}. Give where= as text, such as \"region == 'N'\"."
        )
    return {"kind": type(value).__name__.lower(), **_plain(value)}


def _plain(value: Any) -> Any:
    """A value as TOML holds it. Of a dataclass, only the fields that differ from their defaults."""
    if is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in fields(value))
        return {f.name: _plain(v) for f, v in given if f.default is MISSING or v != f.default}
    if isinstance(value, Mapping):
        return {level_label(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, Distribution):
        return law_of(value)
    return value.item() if isinstance(value, np.generic) else value
