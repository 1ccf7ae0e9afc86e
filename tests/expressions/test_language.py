"""The one language, against a row-by-row twin and in every place that reads it."""

import contextlib
import math
import operator
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mnarimpute as mi
from mnarimpute.constraints.rules import parse_rule
from mnarimpute.expressions import Condition, Expression, quoted
from mnarimpute.expressions.linear import ONE, Hypothesis

SEEDED = settings(derandomize=True, max_examples=300, deadline=None)
NUMERIC = ["a", "net pay", "api.stu", "class", "आयु"]


def made_up(rows, blank_share):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(-3, 4, (rows, 5)), columns=NUMERIC)
    table["s"] = rng.choice(["N", "a = b", "it's #1"], rows)
    return table.mask(rng.random(table.shape) < blank_share)


GAPPY, COMPLETE = made_up(30, 0.15), made_up(200, 0).assign(y=np.sin(np.arange(200)))
ROWS = [{k: None if pd.isna(v) else v for k, v in row.items()} for row in GAPPY.to_dict("records")]


# Each strategy draws a text with its twin: a function of one row, which gives None for a blank.
def applied(template, function, *parts):
    def twin(row):
        values = [part[1](row) for part in parts]
        return None if None in values else function(*values)

    return template.format(*(part[0] for part in parts)), twin


def joined(word, left, right):
    settling = word in ("or", "|")

    def twin(row):
        values = left[1](row), right[1](row)
        return settling if settling in values else None if None in values else not settling

    return f"({left[0]} {word} {right[0]})", twin


def forms(templates, *parts):
    chosen = st.sampled_from(list(templates.items()))
    return st.builds(lambda form, *drawn: applied(*form, *drawn), chosen, *parts)


def columns(*names):
    return st.sampled_from([(quoted(name), operator.itemgetter(name)) for name in names])


CONSTANTS = st.integers(1, 4).map(lambda k: (str(k), lambda row: k))
UNARY = {
    "(-{})": operator.neg,
    "abs({})": abs,
    "np.sqrt(abs({}))": lambda x: math.sqrt(abs(x)),
    "({}^2)": lambda x: x * x,
    "({} // 2)": lambda x: x // 2,
    "({} % 3)": lambda x: x % 3,
    "({} / 4)": lambda x: x / 4,
}
BINARY = {"({} + {})": operator.add, "({} − {})": operator.sub, "({}*{})": operator.mul}
COMPARED = {
    "{} = {}": operator.eq,
    "{}=={}": operator.eq,
    "{} != {}": operator.ne,
    "{} < {}": operator.lt,
    "{} ≥ {}": operator.ge,
    "-1 <= {} - {} <= 1": lambda x, y: -1 <= x - y <= 1,
    "{} * {} not in (0, -2)": lambda x, y: x * y not in (0, -2),
}
MATCHED = {
    "{} = 'a = b'": lambda s: s == "a = b",
    "{} in ['N', 'it\\'s #1']": lambda s: s != "a = b",
}
NUMBERS = st.recursive(
    columns(*NUMERIC),
    lambda inner: forms(UNARY, inner) | forms(BINARY, inner, inner | CONSTANTS),
    max_leaves=5,
)
TRUTHS = st.recursive(
    forms(COMPARED, NUMBERS, NUMBERS | CONSTANTS) | forms(MATCHED, columns("s")),
    lambda inner: (
        st.builds(joined, st.sampled_from(["and", "&", "or", "|"]), inner, inner)
        | forms({"(not {})": operator.not_, "~({})": operator.not_}, inner)
    ),
    max_leaves=4,
)
LINEAR = st.recursive(
    columns(*NUMERIC) | CONSTANTS,
    lambda inner: (
        forms({"({} + {})": operator.add, "({} - {})": operator.sub}, inner, inner)
        | forms({"(2^3 * {})": lambda x: 8 * x, "(-{} / 4)": lambda x: -x / 4}, inner)
    ),
    max_leaves=6,
)


@SEEDED
@given(NUMBERS | TRUTHS | forms({"({}) * {}": operator.mul}, TRUTHS, NUMBERS))
def test_values_match_the_twin(drawn):
    text, twin = drawn
    expected = np.array([twin(row) for row in ROWS], float)
    assert_array_equal(Expression(text, GAPPY.columns).evaluate(GAPPY), expected)


@SEEDED
@given(LINEAR)
def test_rules_and_hypotheses_match_the_twin(drawn):
    text, twin = drawn
    row = dict(zip(NUMERIC, [2, 3, 5, 7, 11], strict=True), y=13)
    (rule,) = parse_rule(f"{text} = y", row)
    (form,) = Hypothesis(f"{text} = y", list(row)).constraints()
    for terms in (form, {**rule.terms, ONE: rule.constant}):
        assert_allclose(sum(c * row.get(name, 1) for name, c in terms.items()), twin(row) - 13)


@SEEDED
@given(st.lists(st.sampled_from([*"as()[]{}`'\\~^&|=<,.:*+-#10 \0", "I(", "C(", " in ", "bs("])))
def test_any_text_is_read_or_explained(pieces):
    text = "".join(pieces)
    for read in (
        lambda: Condition(text, GAPPY.columns).holds(GAPPY),
        lambda: parse_rule(text, GAPPY.columns),
        lambda: list(Hypothesis(text, ["a", "s"]).constraints()),
        lambda: mi.estimate(COMPLETE, mi.Regression(f"y ~ {text}")),
    ):
        with contextlib.suppress(mi.MnarImputeError):
            read()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s = 'N' and -1 < a ≤ 2", lambda t: (t.s == "N") & t.a.between(0, 2)),
        ("s not in ['N'] | not a > 0", lambda t: (t.s != "N") | (t.a <= 0)),
        ("~(`net pay` − api.stu ≥ 1)", lambda t: t["net pay"] <= t["api.stu"]),
        ("(a^2 > 1) & (`class` % 2 == 0)", lambda t: (t.a.abs() > 1) & (t["class"] % 2 == 0)),
        ("np.log1p(abs(a)) > sqrt(+1)", lambda t: t.a.abs() > 1),
        ("((a > 0) | (s == 'N')) == 0", lambda t: (t.a <= 0) & (t.s != "N")),
        ("(a > 0) + (आयु // 2 > 0) == 1", lambda t: (t.a > 0) ^ (t["आयु"] > 1)),
    ],
)
def test_conditions_and_formulas_take_the_same_texts(text, expected):
    flag = expected(COMPLETE)
    condition = pickle.loads(pickle.dumps(Condition(text, COMPLETE.columns)))
    assert_array_equal(condition.holds(COMPLETE), flag)
    for formula in ("y ~ I({})", "I({}) ~ y"):
        assert_array_equal(
            mi.estimate(COMPLETE, mi.Regression(formula.format(text))),
            mi.estimate(COMPLETE.assign(flag=flag), mi.Regression(formula.format("flag"))),
        )


def test_a_label_has_one_spelling():
    for text in ("I(a>0 and `s`='N')", "I((a > 0) & (s == 'N'))"):
        terms = mi.estimate(COMPLETE, mi.Regression(f"y ~ {text}")).index
        assert terms[1] == "I((a > 0) & (s == 'N'))"


@pytest.mark.parametrize("text", ["a = 2 or 1", "not a", "scale(a) > 1", "a in [api.stu]"])
def test_a_condition_that_would_mislead_is_refused(text):
    with pytest.raises(mi.RuleError):
        Condition(text, COMPLETE.columns).holds(COMPLETE)


@pytest.mark.parametrize(
    "text",
    [
        "a + " * 1_000_000 + "a",
        "a + " * 2_000 + "a",
        "a>0|" * 2_000 + "a",
        "-" * 9_000 + "a",
        "(" * 4_000 + "a" + ")" * 4_000,
        "abs(" * 150 + "-" * 150 + "a" + ")" * 150,
        "'\\" * 4_500,
    ],
    ids=lambda text: f"{text[:4]}{len(text)}",
)
def test_a_text_past_the_limits_is_refused_at_once(text):
    mi.Regression("y ~ a")  # imports formulaic
    start = time.process_time()
    for read in (Condition, parse_rule, Hypothesis, lambda t, _: mi.Regression(f"y ~ I({t})")):
        with pytest.raises(mi.MnarImputeError) as error:
            read(text, ["a"])
        assert len(str(error.value)) < 1_000
    assert time.process_time() - start < 2
