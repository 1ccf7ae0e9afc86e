import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from formulaic import model_matrix
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from mnarimpute import MnarImputeError, MnarImputeWarning
from mnarimpute.inference import Regression, analyse, combine, estimate, estimate_observed
from mnarimpute.inference.tables import Frames


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ x",
        "np.log(y) ~ center(x) * sex + C(stratum)",
        "y ~ 0 + region + sex",
        "y ~ region:sex",
        "y ~ x:region - 1",
        "y ~ region / x",
        "y ~ (x + sex + region)**2",
        "y ~ poly(x, 3) + scale(w)",
        "y ~ bs(x, df=5) + I((w - 3) / 2 ** 2)",
        "y ~ C(region, Treatment('north'))",
    ],
)
def test_linear_regression_is_classical_least_squares(survey, formula):
    fitted = sm.OLS(*model_matrix(formula, survey)).fit()
    table = estimate(survey, Regression(formula))
    assert table.index.tolist() == fitted.params.index.tolist()
    assert_allclose(table[["estimate", "std_error"]].T, [fitted.params, fitted.bse], rtol=1e-8)
    assert_allclose(table[["lower", "upper"]], fitted.conf_int(), rtol=1e-7)


@pytest.mark.parametrize(
    ("y", "family", "model"), [("event", "logistic", sm.Logit), ("count", "poisson", sm.Poisson)]
)
def test_other_families_have_the_model_covariance_in_each_domain(survey, y, family, model):
    got = analyse(Frames([survey]), Regression(f"{y} ~ x", family, by="sex"))
    for own, (_, rows) in zip([slice(2), slice(2, 4)], survey.groupby("sex"), strict=True):
        fitted = model(*model_matrix(f"{y} ~ x", rows)).fit(disp=False)
        assert_allclose(got.values[0, own], fitted.params, rtol=1e-7)
        assert_allclose(got.covariance[own, own], fitted.cov_params(), rtol=1e-6)
    assert not got.covariance[:2, 2:].any()


def test_skewed_counts_reach_the_maximum():
    rng = np.random.default_rng(3)
    for _ in range(20):
        x = rng.lognormal(0, 2, 60)
        y = rng.poisson(rng.lognormal(0, 3, 60))
        b = estimate(pd.DataFrame({"x": x, "y": y}), Regression("y ~ x", "poisson")).estimate
        mean = np.exp(b.Intercept + b.x * x)
        assert_allclose([mean.sum(), mean @ x], [y.sum(), y @ x], rtol=1e-8)


def test_an_ill_scaled_model_keeps_its_precision(survey):
    survey["year"] = 2000 + survey.x
    near, far = (estimate(survey, Regression(f"y ~ {x} + I({x}^2)")) for x in ("x", "year"))
    assert_allclose(far.iloc[2], near.iloc[2], rtol=1e-7)


def test_any_column_name_can_be_used(survey):
    odd = survey.rename(
        columns={"y": "net pay (€)", "x": "x.1", "w": "a.b", "sex": "class", "count": "log"}
    )
    formula = "log(`net pay (€)`) ~ sqrt(`x.1`) + log(a.b) + C(`class`) + log(log + 1)"
    plain = estimate(survey, Regression("log(y) ~ sqrt(x) + log(w) + sex + log(count + 1)"))
    table = estimate(odd, Regression(formula))
    assert table.index[1:4].tolist() == ["sqrt(`x.1`)", "log(a.b)", "C(`class`)[T.m]"]
    assert_allclose(table, plain)
    assert_allclose(
        estimate(odd[["net pay (€)", "x.1", "class"]], Regression("`net pay (€)` ~ .")),
        estimate(survey, Regression("y ~ x + sex")),
    )


def test_an_event_can_be_a_level_or_a_comparison(survey):
    tables = [
        estimate(survey.assign(male=survey.sex == "m"), Regression(f"{y} ~ x", "logistic"))
        for y in ("male", "sex", "I(sex == 'm')")
    ]
    assert_frame_equal(tables[0], tables[1])
    assert_frame_equal(tables[0], tables[2])


def test_a_level_to_which_the_question_does_not_apply_is_no_reference(survey):
    survey["y"] = survey.y.where(survey.region != "east")
    model = Regression("y ~ region")
    assert_frame_equal(estimate_observed(survey, model), estimate(survey.dropna(subset="y"), model))


def test_a_level_absent_from_an_imputation_is_reported(survey):
    tables = Frames([survey, survey.replace({"region": {"west": "east"}})])
    with pytest.warns(MnarImputeWarning, match=r"region\[T.west\]' \(in 1 of 2"):
        table = combine(analyse(tables, Regression("y ~ region")))
    assert table.estimate.isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ print(x)",
        "y ~ {len(x)}",
        "y ~ I(x.sum())",
        "y ~ np.cumsum(x)",
        "y ~ I(x[0])",
        "y ~ I([v for v in x])",
        "y ~ I((lambda: x)())",
        "y ~ poly(x, len(x))",
        "y ~ log(x, out=x)",
        "y ~ I('a' * x)",
        "print(y) ~ x",
    ],
)
def test_a_formula_is_not_code(formula, capsys):
    with pytest.raises(MnarImputeError, match="not allowed"):
        Regression(formula)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x + I(2 * x + 1)", "linear", r"I\(2 \* x \+ 1\) is collinear with Intercept, x"),
        ("y ~ I(0 * x)", "linear", "is zero in every row"),
        ("y ~ log(count)", "linear", r"log\(count\) is infinite .* count = 0"),
        ("y ~ I(x * 9**9**9)", "linear", "infinite"),
        ("y ~ log(region)", "linear", "'region' is not numeric"),
        ("y ~ I(sex == 'M')", "linear", "must be one of 'f', 'm'"),
        ("y ~ C(sex, Treatment('x'))", "linear", "reference level of sex"),
        ("y ~ X", "linear", "no column 'X' for the formula. Did you mean 'x'"),
        ("y ~ I(x.T)", "linear", "no column 'x.T'"),
        ("y ~ C(y)", "linear", "too few"),
        ("y ~ poly(x, 10000)", "linear", "from 1 to 20"),
        ("y ~ (x + w + sex)**99", "linear", "more than 2,000 terms"),
        ("y ~ " + "*".join(f"x{j}" for j in range(40)), "linear", "more than 2,000 terms"),
        ("y ~ x +", "linear", "cannot be read"),
        ("y ~ (x", "linear", "cannot be read"),
        ("y ~ [x)", "linear", "cannot be read"),
        ("y ~ (x - x) / w", "linear", "cannot be read"),
        ("y ~ x | sex", "linear", "cannot be read"),
        ("y ~ x**w", "linear", "cannot be read"),
        ("y ~ x + y", "linear", "also a predictor"),
        ("y ~ exp(99 * x)", "linear", "infinite"),
        ("y ~ 0", "linear", "no coefficient"),
        ("x + w", "linear", "needs a response"),
        ("y + x ~ w", "linear", "one response"),
        ("region ~ x", "logistic", "3 levels"),
        ("stratum ~ x", "logistic", "runs from 1 to 4"),
        ("I(-x) ~ w", "poisson", "cannot be negative"),
        ("I(x > 3) ~ x + w", "logistic", "of x has no finite estimate.*separation"),
        ("I(event * (sex == 'f')) ~ x + sex", "logistic", r"sex\[T.m\].*separation"),
        ("I(event * (sex == 'm')) ~ x + sex", "logistic", r"sex\[T.m\].*separation"),
        ("I(count * (sex == 'm')) ~ x + sex", "poisson", r"sex\[T.m\].*separation"),
        ("I(0 * event) ~ x", "logistic", "is 0 in every row"),
        ("y ~ x", "probit", "family must be one of"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_explained(survey, formula, family, message):
    with pytest.raises(MnarImputeError, match=message):
        estimate(survey, Regression(formula, family))


@pytest.mark.parametrize("dtype", [float, "string", "category"])
def test_a_blank_predictor_is_named(survey, dtype):
    with pytest.raises(MnarImputeError, match=r"No row .* 'blank'"):
        estimate(survey.assign(blank=pd.Series(dtype=dtype)), Regression("y ~ blank"))


def test_a_domain_that_cannot_be_fitted_is_named(survey):
    with pytest.raises(MnarImputeError, match=r"\[stratum=1\]: psus is collinear with Intercept"):
        estimate(survey, Regression("y ~ psus", by="stratum"))
