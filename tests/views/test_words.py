import re
from dataclasses import dataclass
from string import Formatter

import pytest
from scipy import stats

import mnarimpute as mi
from mnarimpute import notices
from mnarimpute.scenarios.kinds import Scenario
from mnarimpute.views.assumptions import scenario_in_words
from mnarimpute.views.messages import error_in_words, warning_in_words

CODE = re.compile(r"\w\((?!s\))|\w=|[{}`]|--\w|\b[A-Z]\w+\.\w")


@pytest.mark.parametrize("kind", notices._SENTENCES)
def test_every_warning_has_words_without_code(kind):
    facts = {name: 2 for _, name, _, _ in Formatter().parse(notices._SENTENCES[kind]) if name}
    facts |= {"column": "f(x)=y", "terms": ["t"], "declared": "Column(kind='x')", "longer": "a=1"}
    facts |= {"scenario": "Reweight(top=0.1)", "condition": "a == 'b'", "quantity": "sd(y)"}
    facts |= {"others": "Others move (at_bound='cut' stops that). "}
    said = warning_in_words(notices.notice(kind, **facts))
    assert ("'f(x)=y'" in said) == ("{column!r}" in notices._SENTENCES[kind])
    assert not CODE.search(said.replace("f(x)=y", "")), said


@dataclass(frozen=True, repr=False)
class Unheard(Scenario):
    y: str
    phi: float


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        (mi.Tilt("y", {1: 0.0, 2: 1.0}, by="g"), "by 1 where g is 1, and 2.72 where g is 2"),
        (mi.Shift("y", stats.norm(10, 1)), "between 8.04 higher and 12 higher"),
        (mi.Reweight(weights=[0.5, 0.25]), "rank 1 has 50%, rank 2 has 25%"),
        (mi.Reweight(multiply={2: stats.uniform(1, 2)}), "rank 2 × between 1.05 and 2.95"),
        (mi.Reweight(top=2), "all like the top 2 components"),
        (mi.Reweight(concentration=20), "as if learnt from 20"),
        (
            mi.Scale("y", 0.5, where="`a b` >= 3"),
            "50% lower than under MAR, where a b is at least 3",
        ),
        (Unheard("pay", 0.5), "Unheard scenario, with y pay, phi 0.5"),
    ],
)
def test_every_scenario_has_words(scenario, expected):
    assert expected in scenario_in_words(scenario)
    assert not CODE.search(scenario_in_words(scenario))


@pytest.mark.parametrize(
    "scenario", [mi.Reweight(weights={1: 1.0}), mi.Shift("y", 1, rows="item"), mi.Scale("kind", 2)]
)
def test_errors_have_words(weighted, scenario):
    with pytest.raises(mi.ScenarioError) as refusal:
        weighted.impute(scenario, m=2, rng=1)
    assert CODE.search(str(refusal.value))
    assert not CODE.search(error_in_words(refusal.value, [scenario]))
