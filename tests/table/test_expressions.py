import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.constraints.rules import parse_rule
from mnarimpute.expressions import Condition

NAMES = ["a", "b", "c", "net.profit", "staff costs", 7]


@pytest.mark.parametrize(
    ("text", "terms", "constant", "relation"),
    [
        ("c = a + b", {"c": 1, "a": -1, "b": -1}, 0, "="),
        ("a + b == 100", {"a": 1, "b": 1}, -100, "="),
        ("a ≥ 2 * (b − 1)", {"b": 2, "a": -1}, -2, "<="),
        ("a / 4 < -b", {"a": 0.25, "b": 1}, 0, "<"),
        ("(a + b) / c <= 3", {"a": 1, "b": 1, "c": -3}, 0, "<="),
        ("net.profit > `staff costs` + `7`", {"staff costs": 1, 7: 1, "net.profit": -1}, 0, "<"),
    ],
)
def test_rules_become_linear_forms(text, terms, constant, relation):
    (rule,) = parse_rule(text, NAMES)
    assert (rule.terms, rule.constant, rule.relation) == (terms, constant, relation)


@pytest.mark.parametrize(
    "text",
    [
        *("", "a +", "a + b", "1 < 2", "a != b", "a = a", "a * b < 1", "a ** 2 < 1", "a / 0 < 1"),
        *("a / (b - c) < 1", "a < 'b'", "a < 1e999", "a < b # c", "a < d", "a[0] < 1", "a\0 < 1"),
        *("a < 1 or b < 1", "print(a) < 1", "a.__class__ < 1", "-" * 1500 + "a < 1", None),
    ],
)
def test_what_is_not_a_linear_edit_is_refused(text):
    with pytest.raises(mi.MnarImputeError):
        parse_rule(text, NAMES)


TABLE = pd.DataFrame({"n": [1, 5, None, 9], "s": ["N", "S", "S", None], "f": [True, False] * 2})


@pytest.mark.parametrize("backend", [None, "numpy_nullable", "pyarrow"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 < n <= 9", "FT?T"),
        ("s != 'N'", "FTT?"),
        ("s not in ['N'] & n / 2 > 1", "FT??"),
        ("s = 'S' or n > 6", "FTTT"),
        ("not (s == 'N' and n > 6)", "TTT?"),
        ("n in (1, -2)", "TF?F"),
        ("f", "TFTF"),
        ("f != False", "TFTF"),
    ],
)
def test_conditions_are_undecided_only_where_a_blank_matters(text, expected, backend):
    table = TABLE.convert_dtypes(dtype_backend=backend) if backend else TABLE
    condition = Condition(text, table.columns)
    answers = np.select([condition.holds(table), condition.fails(table)], ["T", "F"], "?")
    assert "".join(answers) == expected


@pytest.mark.parametrize(
    "text",
    ["n", "s > 1", "n == 'S'", "s * 9 == 'N'", "n in 5", "n is 1", "1 < 2", "lambda: n", "-s"],
)
def test_what_is_not_a_condition_is_refused(text):
    with pytest.raises(mi.RuleError, match="Cannot use"):
        Condition(text, TABLE.columns).holds(TABLE)
