import copy
import io
import pickle

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from mnarimpute import Design, Mean, Proportion, Quantile, Ratio, Regression, Total, estimate
from mnarimpute.inference import analyse, combine
from mnarimpute.inference.tables import Frames
from mnarimpute.inference.terms import Term
from mnarimpute.notices import recording


def pooled(survey, estimand):
    return combine(analyse(Frames([survey, survey.assign(y=survey.y + 1)]), estimand))


def facts(term):
    return term.statistic, term.columns, term.levels, term.domain


@pytest.mark.parametrize(
    ("estimand", "label", "expected"),
    [
        (Total("y"), "sum(y)", ("sum", ("y",), (), ())),
        (Ratio("y", "x"), "ratio(y/x)", ("ratio", ("y", "x"), (), ())),
        (Quantile("y", 0.5), "quantile(y, 0.5)", ("quantile", ("y",), (), ())),
        (
            Proportion("event"),
            "proportion(event=0)",
            ("proportion", ("event",), (("event", 0),), ()),
        ),
        (
            Mean("y", by=["sex", "stratum"]),
            "mean(y)[sex=f, stratum=2]",
            ("mean", ("y",), (), (("sex", "f"), ("stratum", 2))),
        ),
        (Regression("y ~ log(x)"), "Intercept", ("coefficient", ("y", "x"), (), ())),
        (
            Regression("y ~ sex * C(event)"),
            "sex[T.m]:C(event)[T.1]",
            ("coefficient", ("y", "sex", "event"), (("sex", "m"), ("event", 1)), ()),
        ),
        (
            Regression("y ~ I(sex = 'm')"),
            "I(sex == 'm')",
            ("coefficient", ("y", "sex"), (("sex", "m"),), ()),
        ),
        (
            [Regression("y ~ x"), Regression("y ~ region", by="sex")],
            "y ~ region: region[T.west][sex=m]",
            ("coefficient", ("y", "region"), (("region", "west"),), (("sex", "m"),)),
        ),
    ],
)
def test_each_row_of_a_pooled_table_has_its_term(survey, estimand, label, expected):
    table = pooled(survey, estimand)
    assert list(table.attrs["terms"]) == list(table.attrs["terms"].values()) == list(table.index)
    assert {type(entry) for entry in table.index} == {str}
    assert facts(table.attrs["terms"][label]) == expected


def test_the_users_function_has_plain_labels(survey):
    assert pooled(survey, lambda table: estimate(table, Mean("y"))).attrs["terms"] == {}


def test_terms_go_with_the_table(survey):
    table = pooled(survey, Mean("y", by="stratum"))
    expected = [facts(term) for term in table.attrs["terms"].values()]
    for other in copy.deepcopy(table), pickle.loads(pickle.dumps(table)), pd.concat([table] * 2):
        assert [facts(term) for term in other.attrs["terms"].values()] == expected
    assert_frame_equal(pd.read_parquet(io.BytesIO(table.to_parquet())), table)
    assert list(pd.read_json(io.StringIO(table.to_json())).index) == list(table.index)


def test_warnings_carry_their_terms(survey):
    estimands = [Mean("y", by="lone"), Quantile("y", [0.999, 0.5]), Mean("blank")]
    with recording() as notices:
        estimate(survey.assign(blank=None), estimands, design=Design("w", "stratum", "psu"))
    kinds = {notice.kind: notice.facts for notice in notices}
    assert set(kinds) == {"one sampling unit", "largest value", "left blank", "blank rows"}
    assert kinds["largest value"]["terms"] == ["quantile(y, 0.999)"]
    assert (("lone", 5),) in [term.domain for term in kinds["one sampling unit"]["terms"]]
    assert isinstance(kinds["left blank"]["notice"].facts["terms"][0], Term)
