"""What `screen` keeps, what it reports and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from mnarimpute import MnarImputeError, MnarImputeWarning
from mnarimpute.selection import distance_correlation, screen
from mnarimpute.selection.screening import ratio_rule
from tests.studies import screening_designs as designs
from tests.studies.screening_designs import ACTIVE

N = 400


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def table(rng):
    x = rng.normal(size=(6, N))
    return designs.survey(rng, x, rng.normal(x[0] ** 2 + x[2]), -1.5 + x[1] + x[2])


@pytest.mark.parametrize("case", designs.PAPER_CASES)
@pytest.mark.parametrize("response", ["rank", "identity"])
def test_ratio_rule_finds_the_papers_covariates(rng, case, response):
    table = designs.paper_survey(rng, case, p=200)
    assert sorted(screen(table, "Y", response=response, rule="ratio").selected) == ACTIVE


@pytest.mark.parametrize("p", [3, 4, 5])
def test_ratio_rule_works_with_few_columns(rng, p):
    assert sorted(screen(designs.paper_survey(rng, "i", p=p), "Y", rule="ratio").selected) == ACTIVE


def test_ratio_rule_is_the_published_formula(rng):
    for _ in range(50):
        squared = rng.beta(0.3, 3, size=30)
        w = np.sort(squared)[::-1]
        d = 1 + np.argmax([w[k : k + 3].sum() / w[k + 1 : k + 4].sum() for k in range(12)])
        assert (ratio_rule(squared, 500, 12) == (squared >= w[d - 1])).all()


def test_d_max_caps_the_ratio_rule(rng):
    assert len(screen(designs.paper_survey(rng, "i"), "Y", rule="ratio", d_max=2).selected) <= 2


def test_mostly_blank_column_does_not_win_the_ratio_rule(rng):
    table = designs.paper_survey(rng, "i", p=20)
    table.loc[5:, "X10"] = np.nan
    assert sorted(screen(table, "Y", rule="ratio").selected) == ACTIVE


def test_ranking_says_what_each_column_bears_on(table):
    before = table.copy()
    result = screen(table, "Y")
    roles = {"X1": "answer", "X2": "nonresponse", "X3": "both"}
    assert result.ranking["bears_on"].to_dict() == roles | {f"X{j}": "neither" for j in (4, 5, 6)}
    assert result.selected == result.ranking.index[result.ranking["selected"]].tolist()
    assert_frame_equal(table, before)


def test_adjusted_p_is_benjamini_hochberg_on_three_times_the_smallest(table):
    ranking = screen(table, "Y").ranking
    smallest = ranking[["p_created", "p_answer", "p_nonresponse"]].min(axis=1)
    expected = stats.false_discovery_control((3 * smallest).clip(upper=1))
    assert_allclose(ranking["p_adjusted"], expected)


def test_a_complete_response_is_one_chi_square_test():
    x = np.arange(20.0) + 0.5
    row = screen(pd.DataFrame({"x": x, "y": x}), "y").ranking.loc["x"]
    assert_allclose(row["p_adjusted"], stats.chi2.sf(20 + 1, 1))  # the correlation is 1


@pytest.mark.parametrize("shape", [np.sign, lambda z: z > 2.3, lambda z: np.exp(2 * z)])
def test_seldom_picks_anything_when_nothing_is_active(rng, shape):
    runs, picked = 100, 0
    for _ in range(runs):
        x = shape(rng.normal(size=(100, N)))
        picked += bool(screen(designs.survey(rng, x, rng.normal(size=N), -3.0), "Y").selected)
    assert picked / runs < 0.1 + 2 * np.sqrt(0.1 * 0.9 / runs)


def test_exp_does_not_overflow(table):
    expected = distance_correlation(table[["X1"]], np.exp(table["Y"]).fillna(0))
    ranking = screen(table.assign(Y=table["Y"] + 5000), "Y", response="exp").ranking
    assert_allclose(ranking.loc["X1", "dcor"], expected, atol=1e-9)


def test_identity_warns_that_zero_answers_look_blank(table):
    with pytest.warns(MnarImputeWarning, match="answers of 0"):
        screen(table.assign(Y=table["Y"].clip(lower=0)), "Y", response="identity")


@pytest.mark.parametrize("rule", ["tests", "ratio"])
def test_several_responses_keep_what_bears_on_any(rng, rule):
    table = pd.DataFrame(rng.normal(size=(N, 20))).add_prefix("x")
    table["amount"] = (table["x0"] + rng.normal(size=N)).mask(rng.random(N) < 0.2)
    table["colour"] = pd.cut(table["x1"], [-9, -0.5, 0.5, 9], labels=["red", "blue", "tan"])
    table["colour"] = table["colour"].astype(object).mask(rng.random(N) < 0.2)
    ranking = screen(table, ["amount", "colour"], rule=rule).ranking
    assert ranking["response"][ranking["selected"]].to_dict() == {"x0": "amount", "x1": "colour"}


@pytest.mark.parametrize(
    ("offset", "dtype"),
    [(2**62, "int64"), (-(2**62), "Int64"), (2**64 - 999, "uint64"), (10**30, object)],
)
def test_huge_whole_numbers_screen_like_small_ones(table, offset, dtype):
    def huge(column):
        exact = [None if np.isnan(value) else offset + int(value) for value in column]
        return pd.Series(exact, dtype=object if column.hasnans else dtype)

    small = (10 * table[["X1", "X2", "Y"]]).round()
    large = pd.DataFrame({name: huge(column) for name, column in small.items()})
    assert_frame_equal(screen(large, "Y").ranking, screen(small, "Y").ranking)


def test_storage_type_does_not_matter(table):
    table = table.round(2).assign(X4=1.0 * (table["X3"] > 0), X5=table["X1"].round().clip(-1, 1))
    table.loc[:9, ["X1", "X4"]] = np.nan
    stored = table.astype({"X1": "Float64", "X2": object, "X4": "boolean", "Y": "Float64"})
    stored["X5"] = pd.Categorical(table["X5"], ordered=True)
    stored.index = stored.index.map("row {}".format)
    assert_frame_equal(screen(stored, "Y").ranking, screen(table, "Y").ranking)


def test_unusable_columns_are_listed_with_the_reason(table):
    notes = {"id": "identifier", "when": "date", "one": "constant", "none": "empty", "memo": "text"}
    table = table.assign(
        id=np.arange(N) + 1000,
        when=np.resize(["01/02/2020", "03/04/2020"], N),  # day and month could swap
        one=1,
        none=np.nan,
        memo=[f"called {i} times" for i in range(N)],
    )
    ranking = screen(table, "Y").ranking
    assert ranking["note"][ranking["note"] != ""].to_dict() == notes
    assert ranking.loc["one", "dcor"] == 0
    assert sorted(ranking.index[ranking["selected"]]) == ACTIVE


@pytest.mark.parametrize("values", [(0, 1), ("web", "refused")])
def test_response_flag_is_set_aside_unless_named(table, values):
    table["flag"] = np.where(table["Y"].notna(), *values)
    with pytest.warns(MnarImputeWarning, match="'flag' tells who answered"):
        assert sorted(screen(table, "Y").selected) == ACTIVE
    assert screen(table, "Y", covariates=["flag", "X4"]).selected == ["flag"]


def test_threads_do_not_change_the_result(rng):
    table = designs.paper_survey(rng, "ii", p=400)
    one, three = (screen(table, "Y", threads=threads).ranking for threads in (1, 3))
    assert_frame_equal(one, three, check_exact=True)


@pytest.mark.parametrize("rule", ["tests", "ratio"])
def test_nothing_usable_selects_nothing(table, rule):
    assert screen(table[["Y"]].assign(one=1, none=np.nan), "Y", rule=rule).selected == []


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t, {"y": "y"}, "Did you mean 'Y'"),
        (lambda t: t, {"covariates": ["X1", "Y"]}, "both a response and a covariate"),
        (lambda t: t, {"covariates": [["X1"]]}, "names of columns"),
        (lambda t: t, {"rule": "best"}, "rule must be one of"),
        (lambda t: t, {"response": "log"}, "response must be one of"),
        (lambda t: t, {"threads": 0}, "threads must be"),
        (lambda t: t, {"d_max": 3}, "goes with rule='ratio'"),
        (lambda t: t.to_numpy(), {}, "must be a pandas DataFrame"),
        (lambda t: t[["Y"]], {}, "at least one other column"),
        (lambda t: t[:3], {}, "at least 4 rows"),
        (lambda t: t.assign(Y=np.nan), {}, "'Y' has no observed values"),
        (lambda t: t.assign(X2=np.inf), {}, "'X2' has infinite"),
        (
            lambda t: t.assign(X2=np.resize(["1/2/20", "3/4/20"], N)),
            {"covariates": "X2"},
            "'X2' holds dates",
        ),
        (lambda t: t.assign(X2=[[1]] * N), {"covariates": "X2"}, "'X2' holds neither"),
        (lambda t: t.rename(columns={"X2": "X1"}), {}, "Several columns are named 'X1'"),
    ],
)
def test_bad_input_is_named(table, change, arguments, message):
    with pytest.raises(MnarImputeError, match=message):
        screen(change(table), **{"y": "Y", **arguments})
