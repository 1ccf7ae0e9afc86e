import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute import MnarImputeError, MnarImputeWarning
from mnarimpute.inference import Estimates, Mean, Regression, analyse, combine, estimate, pool
from mnarimpute.inference.joint import joint_test
from mnarimpute.inference.pooling import mechanism_share, pooled_covariance
from mnarimpute.inference.tables import Frames

CASES = json.loads((Path(__file__).parents[1] / "reference" / "pooling_expected.json").read_text())


def bundle(terms, values, covariances, df=np.inf):
    values, k = np.array(values, float), len(terms)
    covariances = np.broadcast_to(covariances, (len(values), k, k))
    variances, mean = covariances.diagonal(axis1=1, axis2=2), covariances.mean(axis=0)
    return Estimates(tuple(terms), values, variances, mean, np.full(k, df, float))


@pytest.fixture
def tables(survey):
    rng = np.random.default_rng(1)
    return Frames([survey.assign(y=survey.y + rng.normal(size=len(survey))) for _ in range(4)])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("rule", ["rubin", "reiter"])
def test_rules_match_mice(case, rule):
    table = pool(case["values"], case["covariances"], rule=rule, df_complete=case["df_complete"])
    for column, expected in case[rule].items():
        assert_allclose(table[column], expected, rtol=1e-8)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("name", "hypothesis"), [("both_zero", ["a", "b"]), ("equal", "a = b")])
def test_joint_tests_match_mitml(case, name, hypothesis):
    for df, expected in [(np.inf, case[name]), (case["df_complete"], case[f"{name}_small"])]:
        if expected:
            estimates = bundle("iabc", case["values"], case["covariances"], df)
            # mitml's constraints agree with exact algebra to about 8 digits.
            assert_allclose(joint_test(estimates, hypothesis), expected, rtol=1e-7)


def test_the_table_has_its_columns():
    table = pool([1, 2, 3], [1, 1, 1])
    assert table.index.name == "term"
    assert " ".join(table) == "estimate std_error df lower upper p_value fmi mc_error"
    assert_allclose(table[["std_error", "df", "mc_error"]], [[(7 / 3) ** 0.5, 6.125, 3**-0.5]])


def test_equal_estimates_keep_finite_degrees_of_freedom():
    row = pool([4, 4, 4], [1, 1, 1], df_complete=20).iloc[0]
    assert_allclose([row.std_error, row.df], [1, 20 * 21 / 23])
    assert_allclose(pool([0.1] * 3, [1] * 3).upper, 0.1 + 1.959963985)


@pytest.mark.parametrize("df_complete", [20, np.inf])
def test_a_census_has_only_imputation_variance(df_complete):
    row = pool([10, 11, 12], [0, 0, 0], df_complete=df_complete).iloc[0]
    assert_allclose([row.std_error**2, row.df, row.fmi], [4 / 3, 2, 1])
    assert_allclose(row.upper, 11 + 4.30265273 * (4 / 3) ** 0.5)


def test_a_near_census_has_a_usable_interval():
    assert pool([10, 11, 12], [1e-6] * 3, df_complete=20).upper.item() < 30


def test_the_nested_rule_by_hand():
    values = np.array([[1.0, 3], [4, 6], [7, 9]])  # B = 9, W = 2
    total = 1 + 4 / 3 * 9 + 2 / 2
    df = 1 / ((12 / total) ** 2 / 2 + (1 / total) ** 2 / 3)
    table = pool(values, np.ones((3, 2)), rule="nested")
    assert_allclose(table[["std_error", "df", "mc_error"]], [[total**0.5, df, 3**0.5]])
    assert_frame_equal(table, pool(values.ravel(), np.ones(6), rule="nested", nests=3))
    assert_allclose(pool(values[..., None], np.ones((3, 2, 1, 1)), rule="nested"), table)
    estimates = bundle("a", values.reshape(6, 1), 1.0)
    assert_allclose(mechanism_share(estimates, 3), 4 / 3 * (9 - 2 / 2) / total)
    assert_allclose(joint_test(estimates, "a", nests=3).p_value, table.p_value)
    assert_allclose(pooled_covariance(estimates, rule="nested", nests=3), total)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-99, 99), st.integers(0, 99)), min_size=2, max_size=8),
    st.sampled_from([1, 30, np.inf]),
)
def test_nests_of_one_are_rubins_rule_and_nothing_is_undefined(pairs, df):
    q, u = np.array(pairs).T
    table = pool(q, u, df_complete=df)
    assert table.notna().all(axis=None)
    assert np.isfinite(table.upper.item())
    assert_frame_equal(table, pool(q, u, df_complete=df, rule="nested", nests=q.size))


def test_the_whole_covariance_matrix_is_pooled():
    values = np.array([[1.0, 2.0], [1.2, 2.1], [0.8, 1.9], [1.1, 2.3]])
    within = np.array([[1, 0.9], [0.9, 1]])
    estimates = bundle(["x1", "x2"], values, within)
    assert_allclose(pooled_covariance(estimates), within + 1.25 * np.cov(values.T))
    difference = pool(values[:, 0] - values[:, 1], [0.2] * 4)
    assert_allclose(joint_test(estimates, "x1 = x2").p_value, difference.p_value)


def test_terms_are_matched_by_name_and_an_absent_one_is_reported():
    values = [pd.Series({"a": 1, "b": 10}), pd.Series({"b": 20, "a": 2}), pd.Series({"a": 3})]
    variances = [{"b": 5, "a": 1}, {"a": 1, "b": 5}, {"a": 1}]
    assert_allclose(pool(values[:2], variances[:2]).std_error ** 2, [1.75, 80])
    for form in (list, pd.DataFrame):
        with pytest.warns(MnarImputeWarning, match=r"'b' \(in 1 of 3 imputations\)"):
            table = pool(form(values), form(variances))
        assert_allclose(table.loc["a"], pool([1, 2, 3], [1, 1, 1]).iloc[0])
        assert table.loc["b"].isna().all()


def test_every_form_of_the_users_function(tables):
    def fit(data):
        return sm.OLS(data.y, data[["x"]].assign(Intercept=1)[["Intercept", "x"]]).fit()

    expected = combine(analyse(tables, Regression("y ~ x")))
    for function in [
        fit,
        lambda data: estimate(data, Regression("y ~ x")),
        lambda data: ((f := fit(data)).params, f.cov_params().iloc[::-1, ::-1], f.df_resid),
        lambda data: ((f := fit(data)).params, f.bse[::-1] ** 2, f.df_resid),
    ]:
        assert_frame_equal(combine(analyse(tables, function)), expected)
    plain = combine(analyse(tables, lambda data: (data.y.mean(), data.y.sem() ** 2)))
    assert_allclose(plain.iloc[:, :2], combine(analyse(tables, Mean("y"))).iloc[:, :2])


def test_statsmodels_results_on_arrays_and_with_several_equations(tables):
    def multinomial(data):
        return sm.MNLogit(data.stratum, sm.add_constant(data.y)).fit(disp=False)

    estimates = analyse(tables, multinomial)
    first = multinomial(tables.table(0))
    place = estimates.terms.index(("3", "y"))
    assert_allclose(estimates.values[0, place], first.params.loc["y", 1])
    assert_allclose(estimates.variances[0, place], first.bse.loc["y", 1] ** 2)
    assert analyse(tables, lambda d: sm.OLS(d.y.to_numpy(), d.x.to_numpy()).fit()).terms == ("x1",)


def test_constraints_can_name_any_term(tables):
    means = analyse(tables, Mean("y", by="region"))
    east, north, west = means.terms
    chained = joint_test(means, f"{east} = {north} = `{west}`")
    assert chained.df1 == 2
    assert_allclose(
        chained, joint_test(means, [f"2 * {east} - {north} * 2", f"-{west} + {east} = 0"])
    )
    assert joint_test(means, f"{east} / 2 = {means.values[:, 0].mean() / 2}").p_value > 0.999


def test_a_joint_test_stays_defined_with_few_degrees_of_freedom():
    case = CASES[1]
    assert (
        1 <= joint_test(bundle("iabc", case["values"], case["covariances"], 6), ["a", "b"]).df2 < 6
    )


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        (["z"], "neither a term.*'Intercept', 'x', 'w'"),
        ("x * w = 0", "neither a term"),
        ("x = x", "neither a term"),
        (["x", "2 * x"], "follows from the others"),
        ("x = mean(y)", "covariance of 'x' and 'mean.y.' is not known"),
        ([], "empty"),
    ],
)
def test_a_bad_hypothesis_is_explained(tables, hypothesis, message):
    with pytest.raises(MnarImputeError, match=message):
        joint_test(analyse(tables, [Regression("y ~ x + w"), Mean("y")]), hypothesis)


@pytest.mark.parametrize(
    ("values", "variances", "options", "message"),
    [
        ([1], [1], {}, "at least 2 imputations"),
        (1, 1, {}, "an entry for each imputation"),
        ([1, 2], [1], {}, "variances for 1"),
        ([1, 2], [1, -1], {}, "cannot be negative"),
        ([1, 2], [1, np.nan], {}, "must be finite"),
        ([1, np.nan], [1, 1], {}, "no estimate"),
        ([[1, [2]], [1, 2]], [[1, 1]] * 2, {}, "must be numbers"),
        (["a", "b"], [1, 1], {}, "must be numbers"),
        ([[1, 2], [3, 4]], [1, 1], {}, "2 × 2 covariance"),
        ([[1, 2], [3]], [[1, 1], [1]], {}, "matched by name"),
        ([{"a": 1}] * 2, [{"b": 1}] * 2, {}, "'a' has an estimate but no variance"),
        ([1, 2], [1, 1], {"rule": "rubens"}, "rule must be one of"),
        ([1, 2], [1, 1], {"rule": "nested"}, "nests="),
        ([1, 2, 3], [1, 1, 1], {"rule": "nested", "nests": 2}, "equal size"),
        ([1, 2], [1, 1], {"nests": 2}, "rule='nested'"),
        ([1, 2], [1, 1], {"level": 95}, "level must"),
        ([1, 2], [1, 1], {"df_complete": 0}, "df_complete must"),
    ],
)
def test_bad_input_is_explained(values, variances, options, message):
    with pytest.raises(MnarImputeError, match=message):
        pool(values, variances, **options)


def test_a_function_must_return_a_variance(tables):
    with pytest.raises(MnarImputeError, match=r"must return \(estimate, variance\)"):
        analyse(tables, lambda data: data.y.mean())


def test_many_estimands_pool_as_each_does_alone_and_keep_their_covariance():
    rng = np.random.default_rng(1)
    shared = pd.DataFrame({"g": np.arange(60) % 3, "w": rng.uniform(1, 3, 60)})
    tables = [shared.join(pd.DataFrame(rng.normal(size=(60, 11))).add_prefix("y")) for _ in "abc"]
    imputations = mi.Imputations.from_tables(tables, design=mi.Design(weights="w"))
    means = [mi.Mean(f"y{j}", by="g" if j % 2 else None) for j in range(11)]
    alone = pd.concat(map(imputations.pool, means))
    assert_frame_equal(imputations.pool(means), alone)
    assert imputations.covariance(means).notna().all(axis=None)
