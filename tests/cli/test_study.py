import re
import tomllib
import warnings
from datetime import date
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

import mnarimpute as mi
from mnarimpute.inference import Estimand
from mnarimpute.mcmc import Schedule
from mnarimpute.scenarios import Scenario
from mnarimpute.study import Study, read_study, study_of
from mnarimpute.study.sections import KINDS

SCALE = '[scenarios."a b"]\nkind = "scale"\ny = "sales"\n'
TIP = '[[tipping_points]]\nestimand = {kind = "mean", y = "a"}\nthreshold = 1\nwithin = [1, 2]\n'


def parsed(text):
    return Study.of(tomllib.loads(text))


@pytest.fixture(scope="module")
def fit(survey):
    with warnings.catch_warnings(action="ignore", category=mi.ConvergenceWarning):
        return mi.fit(
            mi.read_table(survey),
            "sales",
            covariates=[],
            design=mi.Design(weights="w", strata="band"),
            columns={"sales": mi.Column(bounds=(1, None), missing=[])},
            rules=["sales <= 500 * staff"],
            prior=mi.Prior.published(),
            chains=2,
            warmup=0,
            sweeps=40,
            threads=1,
        )


@pytest.mark.filterwarnings("ignore::mnarimpute.ScenarioWarning")
@pytest.mark.parametrize("source", ["survey", "saved fit"])
def test_a_run_repeats_the_library_exactly(fit, survey, command, tmp_path, source):
    scenarios = {
        "z": mi.Scale("sales", {1: 1.2, 2: stats.norm(1.1, 0.05)}, by="band"),
        'a "b".c': [mi.Reweight(top=0.5, factor=2), mi.Shift("sales", 9, where="staff > 20")],
        "MAR": mi.MAR(),
        "none": [],
        "m": [mi.Reweight(multiply={1: 3}), mi.Tilt("sales", np.float64(0.2), log=True)],
    }
    estimands = [
        mi.Total("sales", by="band"),
        mi.Quantile("sales", 0.5),
        mi.Regression("sales~staff"),
    ]
    (tmp_path / "s.toml").write_text(study_of(fit, scenarios, estimands, m=4, rng=7).text())
    fit.save(tmp_path / "fit")
    file = survey if source == "survey" else tmp_path / "fit"
    assert not command("run", file, "--study", tmp_path / "s.toml", "--out", tmp_path / "o").status

    got = pd.read_csv(tmp_path / "o/estimates.csv", index_col=[0, 1], dtype=str).map(float)
    expected = mi.compare(fit, {"MAR": mi.MAR()} | scenarios, estimands, m=4, rng=7)
    assert_frame_equal(got, expected[got.columns], check_exact=True, check_dtype=False)


@pytest.mark.parametrize(
    "law",
    [
        stats.norm(1, scale=0.1),
        stats.uniform(1, 0.3),
        stats.triang(0.25, 1, 2),
        stats.lognorm(s=0.2, scale=1.1),
        stats.gamma(3, scale=0.4),
        stats.beta(2, 5, 1, 2),
    ],
    ids=lambda law: law.dist.name,
)
def test_a_distribution_comes_back_with_its_quantiles(fit, law):
    study = parsed(study_of(fit, {"s": mi.Scale("sales", law)}).text())
    shares = [0.01, 0.3, 0.9]
    np.testing.assert_allclose(
        study.scenarios_for(fit)["s"].factor.ppf(shares), law.ppf(shares), 1e-14
    )


@pytest.mark.parametrize(
    ("scenario", "estimand", "message"),
    [
        (mi.Scale("sales", stats.cauchy()), (), "cannot state this cauchy"),
        (mi.Scale("sales", 2, where=lambda t: t.w > 2), (), "Give where= as text"),
        (mi.MAR(), len, "holds no code"),
    ],
)
def test_what_a_study_cannot_state_is_refused(fit, scenario, estimand, message):
    with pytest.raises(mi.SettingError, match=message):
        study_of(fit, {"s": scenario}, estimand)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sed = 1", "There is no key 'sed'. Did you mean 'seed'?"),
        ('m = "3"', "m: It must be a whole number; got '3'."),
        ("m = true", "m: It must be a whole number"),
        ("m = 1", "m: It must be greater than or equal to 2"),
        ("items = ['a', 2]", "items[2]: It must be text"),
        ('[design]\nweight = "w"', "design: There is no key 'weight'. Did you mean 'weights'?"),
        ('[columns.a]\nkind = "cnt"', "columns.a: kind must be one of"),
        (
            "[prior]\nalpha_rat = 1",
            "prior: There is no key 'alpha_rat'. Did you mean 'alpha_rate'?",
        ),
        ("[sampler]\nchains = 0", "sampler: chains must be a whole number from 1"),
        (
            '[scenarios.a]\nkind = "scal"',
            "scenarios.a: There is no kind 'scal'. Did you mean 'scale'?",
        ),
        (SCALE, "scenarios: 'a b' needs the key 'factor'."),
        (SCALE + "factor = -1", "scenarios.\"a b\": factor for 'sales' must be a finite number"),
        (
            SCALE + "factor = {distribution = 'norm'}",
            "There is no distribution 'norm'. Did you mean",
        ),
        (SCALE + "factor = {distribution = 'normal', mean = 1, sd = 0}", "factor.sd: It must be"),
        (SCALE + "factor = {distribution = 'uniform', low = 2, high = 1}", "low must be less"),
        (SCALE.replace("a b", "MAR") + "factor = 2", "Every run has rows called 'MAR'"),
        ('[[estimands]]\nkind = "mean"', "estimands[1]: The key 'y' is needed."),
        ('[[estimands]]\ny = "a"', "estimands[1]: It must be a table with the key 'kind'."),
        (TIP + "vary = {kind = 'shift', y = 'a', delta = 1}", "tipping_points[1]: vary must leave"),
    ],
)
def test_an_error_names_the_key(text, message):
    with pytest.raises(mi.SettingError, match=re.escape(message)):
        parsed(text)


@pytest.mark.parametrize(
    "template",
    [
        'rules = ["sales <= {}"]',
        '[columns.sales]\napplies = "{}"',
        SCALE + 'factor = 2\nwhere = "{}"',
        '[[estimands]]\nkind = "regression"\nformula = "sales ~ I({})"',
    ],
)
def test_no_text_is_run_as_code(survey, command, tmp_path, template):
    mark = tmp_path / "mark"
    (tmp_path / "s.toml").write_text(template.format(f"open('{mark.as_posix()}', 'w')"))
    result = command("run", survey, "--study", tmp_path / "s.toml", "--out", tmp_path / "o")
    assert result.status == 1
    assert "fault in mnarimpute" not in result.remarks[-1]
    assert not mark.exists()


def test_a_file_is_read_as_editors_save_it(tmp_path):
    path = tmp_path / "s.toml"
    path.write_bytes("\ufeffitems = 'é'\r\nm = 3\r\n".encode())
    assert (read_study(path).items, read_study(path).m) == (["é"], 3)
    for content, message in [("m = 3".encode("utf-16"), "UTF-8"), (b"m = 3\nitems = a", "line 2")]:
        path.write_bytes(content)
        with pytest.raises(mi.FileError, match=message):
            read_study(path)


def test_every_scenario_and_estimand_has_its_kind():
    public = [own for name in mi.__all__ if isinstance(own := getattr(mi, name), type)]
    for base in (Scenario, Estimand):
        kinds = {signature(make).return_annotation or make for make in KINDS[base][1]}
        assert {own for own in public if issubclass(own, base)} - {base} == kinds


@pytest.mark.parametrize(
    ("path", "make"),
    [
        *((["scenarios", "a"], make) for make in KINDS[Scenario][1]),
        *((["estimands"], make) for make in KINDS[Estimand][1]),
        (["design"], mi.Design),
        (["columns", "a"], mi.Column),
        (["prior"], mi.Prior),
        (["sampler"], Schedule),
    ],
)
def test_every_argument_of_the_library_has_a_key(path, make):
    """A date suits no key, so its error says what does. "A table" alone means that nothing does."""
    needed = {"y": "a", "x": "b", "q": 0.5, "formula": "a ~ b", "at": "b", "expression": "a"}
    needed["estimand"] = {"kind": "mean", "y": "a"}
    tables = {"estimand": needed["estimand"], "totals": {}}  # these take the date as their y
    names = list(signature(make).parameters)
    for name in names:
        wrong = tables[name] | {"y": date(2000, 1, 1)} if name in tables else date(2000, 1, 1)
        keys = {key: needed[key] for key in needed if key in names} | {name: wrong}
        if path[0] in ("scenarios", "estimands"):
            keys["kind"] = make.__name__.lower()
        for step in reversed(path):
            keys = {step: keys}
        with pytest.raises(mi.SettingError, match=rf"\.{name}(\.y)?: It must be (?!a table;)"):
            Study.of(keys)


def test_a_list_of_one_needs_no_brackets_but_weights_by_rank_do():
    assert parsed("items = 'a'\n[file]\nskip_rows = 3").content() == {
        "m": 20,
        "items": ["a"],
        "file": {"skip_rows": [3]},
    }
    with pytest.raises(mi.SettingError, match="multiply: It must be a list or a table; got 2"):
        parsed("[scenarios.a]\nkind = 'reweight'\nmultiply = 2")


def test_top_counts_components_only_as_a_whole_number(fit):
    for top in (1, 1.0):
        study = parsed(parsed(f"[scenarios.a]\nkind = 'reweight'\ntop = {top}").text())
        assert type(study.scenarios_for(fit)["a"].top) is type(top)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.dictionaries(st.text(), st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=3)))
def test_any_scenario_names_come_back_in_their_order(shifts):
    scenarios = {
        name: [{"kind": "shift", "y": name, "by": "g", "delta": {name: delta}} for delta in deltas]
        for name, deltas in shifts.items()
        if name not in ("MAR", "respondents only")
    }
    back = parsed(Study.of({"scenarios": scenarios}).text()).content().get("scenarios", {})
    assert list(back.items()) == list(scenarios.items())


def test_a_study_can_turn_the_search_for_identities_off():
    assert Study.of({"identities": False}).fit_arguments() == {"identities": False}
