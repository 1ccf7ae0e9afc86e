"""From the library's objects back to the study that repeats them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mnarimpute.ecosystem.groups import JoinedFit
from mnarimpute.errors import SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.inference import Estimand
from mnarimpute.mcmc import Schedule
from mnarimpute.scenarios.evidence import Known
from mnarimpute.scenarios.kinds import Scenario, as_list
from mnarimpute.study.model import Study, fingerprint
from mnarimpute.study.sections import Keys, plain


def study_of(
    fit: Fit,
    scenarios: Mapping[str, Scenario | Sequence[Scenario]] | None = None,
    estimands: Estimand | Sequence[Estimand] = (),
    *,
    m: int = 20,
    rng: int | None = None,
    file: str | Path | None = None,
) -> Study:
    """The study under which `mnarimpute run` gives `compare(fit, scenarios, estimands, m=, rng=)`.

    It states the fit's decisions and seed, so it runs on the survey file or on the saved fit.
    `rng` is the fit's seed by default. `file` is the survey, to be named with its checksum.
    `Study.text()` is the study file.
    """
    if odd := [name for name in fit.data if not isinstance(name, str)]:
        raise SettingError(
            f"A study names columns in text, and the table has a column {odd[0]!r}. "
            "Fit data.rename(columns=str) instead."
        )
    request = {key: value for key, value in fit.arguments.items() if value is not None}
    sampler = {key: request.pop(key) for key in Keys.of(Schedule).types if key in request}
    listed = estimands if isinstance(estimands, Sequence) else [estimands]
    for estimand in listed:
        if not isinstance(estimand, Estimand):
            raise SettingError(f"A study holds no code, so it cannot state {estimand!r:.80}.")
    tables = {
        **{key: request.pop(key) for key in ("nonrespondents", "screen", "rules", "columns")},
        "by": list(fit.groups.by) if isinstance(fit, JoinedFit) else None,
        "input": fingerprint(file) if file else fit.data.attrs.get("input"),
        "file": fit.data.attrs.get("reading"),
        "design": plain(fit.design),
        "prior": plain(fit.prior),
        "sampler": sampler,
        "scenarios": {
            name: [own for part in as_list(scenario) for own in _tables(part)]
            for name, scenario in (scenarios or {}).items()
            if as_list(scenario) or name != "MAR"
        },
        "estimands": listed,
    }
    keys = {"seed": fit.seed, "m": m, "analysis": [], **request} | {
        k: v for k, v in tables.items() if v
    }
    if rng not in (None, fit.seed):
        keys["imputation_seed"] = rng
    if scenarios is not None:
        keys["sweep"] = False
    return Study.of(plain(keys)).decided(fit.decisions(), fit.data)


def _tables(part: Scenario) -> Sequence[Scenario]:
    return part.one_by_one() if isinstance(part, Known) else [part]
