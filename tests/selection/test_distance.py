"""The O(n log n) statistics equal their definitions and R's energy package."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mnarimpute import MnarImputeError
from mnarimpute.selection import distance_correlation, screen
from mnarimpute.selection.columns import read_columns
from mnarimpute.selection.distance import Association, associate
from mnarimpute.selection.screening import created_response

ENERGY = json.loads((Path(__file__).parents[1] / "reference" / "energy.json").read_text())


def distances(values, nominal=False):
    gaps = np.abs(np.subtract.outer(values, values))
    return 1.0 * (gaps > 0) if nominal else gaps


def double_centred(a):
    return a - a.mean(axis=0) - a.mean(axis=1, keepdims=True) + a.mean()


def u_centred(a):
    n, sums = len(a), a.sum(axis=0)
    centred = a - np.add.outer(sums, sums) / (n - 2) + a.sum() / ((n - 1) * (n - 2))
    return centred * (1 - np.eye(n))


def by_definition(a, b, centre):
    if len(a) < (4 if centre is u_centred else 2):
        return np.nan
    a, b = centre(a), centre(b)
    scale = np.sqrt((a * a).sum() * (b * b).sum())
    return (a * b).sum() / scale if scale > 1e-9 else np.nan


def statistics(x, y, response):
    matrix = read_columns(x.to_frame(), named=True)
    found = associate(matrix.values, matrix.nominal, [created_response(y, response)])
    return Association(*np.array(found)[:, 0, 0])


@pytest.mark.parametrize("case", ENERGY["expected"], ids=lambda c: f"{c['response']}-{c['column']}")
@pytest.mark.filterwarnings("ignore:.*answers of 0")
def test_matches_r_energy(case):
    table = pd.DataFrame(ENERGY["table"])
    found = statistics(table[case["column"]], table["y"], case["response"])
    for test in ("created", "answer", "nonresponse"):
        assert_allclose(getattr(found, test), case[test], atol=1e-9, rtol=0)
    ranking = screen(table, "y", response=case["response"]).ranking
    assert_allclose(ranking.loc[case["column"], "dcor"], case["dcor"], atol=1e-9, rtol=0)


cells = st.one_of(st.integers(-3, 3), st.integers(-40, 40), st.just(np.nan))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(cells, cells), min_size=4, max_size=40), st.booleans(), st.booleans())
def test_equals_the_definition_with_ties_gaps_and_categories(rows, x_nominal, y_nominal):
    x, y = np.array([*rows, (1, 1)], dtype=float).T
    columns = pd.Series(x), pd.Series(y)
    kinds = zip(columns, (x_nominal, y_nominal), strict=True)
    found = statistics(*(c.astype("category") if nominal else c for c, nominal in kinds), "rank")

    filled = ~np.isnan(x)
    created = columns[1].rank().fillna(0).to_numpy()[filled]
    a, b, answered = distances(x[filled], x_nominal), distances(created, y_nominal), created > 0
    among = np.ix_(answered, answered)
    expected = [
        by_definition(a, b, double_centred),
        len(a) * by_definition(a, b, u_centred),
        answered.sum() * by_definition(a[among], b[among], u_centred),
        len(a) * by_definition(a, distances(1.0 * answered), u_centred),
    ]
    assert found.rows == len(a)
    assert_allclose(found[3:], expected, atol=1e-9)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e12, 1), (0, 1e200), (0, -1e-200)])
def test_plain_statistic_equals_the_definition_at_any_scale(shift, scale):
    rng = np.random.default_rng(1)
    x = np.rint(100 * rng.lognormal(size=(700, 2)))
    y = np.rint(x[:, 0] + 300 * rng.normal(size=700))
    expected = [by_definition(distances(c), distances(y), double_centred) ** 0.5 for c in x.T]
    found = distance_correlation(shift + scale * x, shift + scale * y)
    assert_allclose(found, expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("x", "y"), [([1, 2], [1, 2, 3]), ([1, np.nan], [1, 2]), (["a", "b"], [1, 2]), ([], [])]
)
def test_plain_statistic_refuses_bad_arrays(x, y):
    with pytest.raises(MnarImputeError):
        distance_correlation(x, y)


def test_memory_is_linear_in_the_rows():
    def peak(n):
        rng = np.random.default_rng(1)
        table = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
        table["y"] = table["a"].mask(rng.random(n) < 0.3) ** 2
        tracemalloc.start()  # sees numpy's arrays and numba's
        selected = screen(table, "y").selected
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert selected[0] == "a"
        return most

    screen(pd.DataFrame({"x": [1.5, 2, 3, 4], "y": 1}), "y")  # compiles
    assert peak(30_000) < 300 * 30_000  # one n × n matrix would take 240,000 bytes a row
    assert peak(60_000) < 300 * 60_000
