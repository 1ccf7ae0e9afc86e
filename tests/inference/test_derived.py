"""Expressions, subpopulations, contrasts, correlations, odds ratios and margins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mnarimpute as mi
from mnarimpute.inference.quality import AnswerCounts
from mnarimpute.inference.relations import relations
from tests.inference.test_tables_against_r import DATA, KINDS, STAGES, VERSIONS

PLAIN = list(DATA.columns[:11])
DESIGN = mi.Design(weights="w", **STAGES)
IMPUTED = mi.Imputations.from_tables([own[PLAIN] for own in VERSIONS], design=DESIGN)
GAP = "mean(y)[g=a] - mean(y)[g=b]"


@pytest.mark.parametrize(
    "make",
    [
        lambda y, **k: mi.Total(y, **k),
        lambda y, **k: mi.Ratio(y, "x", **k),
        lambda y, **k: mi.Quantile(y, 0.5, **k),
        lambda y, **k: mi.Correlation(y, "x", **k),
        lambda y, **k: mi.Regression(f"I({y}) ~ x", **k),
    ],
)
def test_an_expression_gives_what_its_column_would(make):
    """`where` and `by` read imputed columns, and the logarithm is undefined outside `where`."""
    columns = [
        own[PLAIN].assign(z=np.log(own["y"].where(own["y"] > 12) - 12), big=own["x"] > 2.7)
        for own in VERSIONS
    ]
    expected = mi.Imputations.from_tables(columns, design=DESIGN).pool(make("z", by="big"))
    assert_allclose(IMPUTED.pool(make("log(y - 12)", by="x > 2.7", where="y > 12")), expected)


def test_the_imputation_model_is_told_of_the_columns_behind_expressions():
    planned = mi.Contrast(mi.Mean("y > 9", by="cut(x, [2])"), "a - b", by="g", where="h != 'e'")
    found = {(own.outcome, own.columns) for own in relations([planned], PLAIN)}
    assert found == {("y", ("g",)), ("y", ("x",)), ("y", ("h",)), ("y", ("g", "x"))}


def test_a_term_says_what_it_rests_on():
    table = IMPUTED.pool(mi.Mean("y >= 16", by="cut(x, [2, 3.5])", where="g == 'a'"))
    assert list(table.index) == [
        f"mean(y >= 16)[x={b}, g == 'a']" for b in ("under 2", "2 to <3.5", "3.5+")
    ]
    term = table.attrs["terms"][table.index[0]]
    assert (term.reads, term.where) == (("y", "x", "g"), "g == 'a'")
    assert term.domain == (("cut(x, [2, 3.5])", "under 2"), ("g == 'a'", True))
    observed = IMPUTED.original
    assert AnswerCounts(observed)(term) == observed.query("x < 2 and g == 'a'")["y"].count()
    crossed = IMPUTED.pool(mi.Mean("y", by=["event", "cut(unit, [5])"])).attrs["terms"].values()
    counts = observed.groupby(["event", observed["unit"] >= 5])["y"].count()
    assert [*map(AnswerCounts(observed), crossed)] == counts.tolist()
    assert table["lower"].min() > 0  # a share's interval


@pytest.mark.parametrize(
    ("estimand", "message"),
    [
        (mi.Mean("log(y - 12)"), "undefined in .* where y ="),
        (mi.Mean("y", where="x"), "not true or false"),
        (mi.Mean("y", where="g"), "not true or false"),
        (mi.Mean("y", where="x < 0"), "No row with a weight meets"),
        (mi.Mean("g == 'A'"), "must be one of 'a', 'b'"),
        (mi.Mean("yy > 1"), "no column 'yy'"),
        (mi.Mean("my y"), "no column 'my y'"),
        (mi.Mean("y", by="cut(x, [3, 2])"), "rising order"),
        (mi.Mean("__import__('os').getpid() + y"), "not allowed"),
        (mi.Contrast(mi.Mean("y", by="g"), "mean(y)[g=a] - mean(y)[g=c]"), "The terms are"),
        (mi.Contrast(mi.Mean("y"), "mean(y) > 1"), "not a smooth function"),
        (mi.Contrast(mi.Mean("y"), "-mean(y)", scale="log"), "not above 0"),
        (mi.Margins("y ~ x", at="x"), "Give the values"),
        (mi.Margins("y ~ x", at="g"), "at= must be one of 'x'"),
        (mi.Margins("y ~ poly(x, 2)", at={"x": [1]}), "Write the term out"),
    ],
)
def test_a_faulty_estimand_is_explained(estimand, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        IMPUTED.pool(estimand)


def test_a_difference_has_the_pooled_covariance_of_its_terms():
    means = mi.Mean("y", by="g", where="x > 2")
    got = IMPUTED.pool(mi.Contrast(means, {"gap": GAP})).loc["gap"]
    assert got["std_error"] ** 2 == pytest.approx(
        [1, -1] @ IMPUTED.covariance(means).values @ [1, -1]
    )
    statistic = IMPUTED.test(means, GAP.replace(" - ", " = "))["statistic"]
    assert statistic == pytest.approx((got["estimate"] / got["std_error"]) ** 2)


@pytest.mark.parametrize("design", [STAGES, KINDS["fay"]])
def test_a_contrast_within_domains_is_that_of_each_domain(design):
    design, means = mi.Design(weights="w", **design), mi.Mean("y", by="g")
    texts = {"gap": GAP, "ratio": GAP.replace("-", "/")}
    got = mi.estimate(DATA, mi.Contrast(means, texts, by="event"), design=design)
    each = [mi.Contrast(means, texts, where=f"event == {k}") for k in (0, 1)]
    assert_allclose(got, mi.estimate(DATA, each, design=design))
    twice = mi.Contrast(mi.Contrast(means, texts, by="event"), "gap[event=1] - gap[event=0]")
    interaction = mi.estimate(DATA, mi.Regression("y ~ g * event"), design=design).iloc[-1, :2]
    assert_allclose(mi.estimate(DATA, twice, design=design).iloc[0, :2].abs(), interaction.abs())


def test_a_contrast_of_one_model_keeps_its_classical_covariance():
    got = mi.estimate(DATA, mi.Contrast(mi.Regression("y ~ 0 + g"), "g[b] - g[a]"))
    expected = stats.ttest_ind(*(DATA["y"][DATA["g"] == level] for level in "ba"))
    assert got["p_value"].item() == pytest.approx(expected.pvalue)


def test_a_correlation_is_pooled_on_fishers_scale():
    each = pd.concat(mi.estimate(own, mi.Correlation("x", "y"), design=DESIGN) for own in VERSIONS)
    r = each["estimate"].to_numpy()
    z = mi.pool(np.arctanh(r), (each["std_error"].to_numpy() / (1 - r**2)) ** 2, df_complete=7)
    got, ends = IMPUTED.pool(mi.Correlation("x", "y")), ["estimate", "lower", "upper"]
    assert_allclose(got[ends], np.tanh(z[ends]))
    assert_allclose(got[["p_value", "fmi"]], z[["p_value", "fmi"]])
    assert_allclose(IMPUTED.covariance(mi.Correlation("x", "y")), got[["std_error"]] ** 2)
    assert_allclose(mi.estimate(DATA, mi.Correlation("x", "2 * x"))[ends], 1)


@pytest.mark.parametrize("design", [{}, {"weights": "w"}, {"weights": "w", "replication": "jk1"}])
def test_odds_ratios_are_the_pooled_coefficients_exponentiated(design):
    tables = mi.Imputations.from_tables(IMPUTED, design=mi.Design(**design))
    model, odds = (
        mi.Regression("event ~ x + g", "logistic", exponentiate=e) for e in (False, True)
    )
    got, logs, ends = tables.pool(odds), tables.pool(model), ["estimate", "lower", "upper"]
    assert list(got.index) == ["odds(Intercept)", "odds_ratio(x)", "odds_ratio(g[T.b])"]
    assert_allclose(got[ends], np.exp(logs[ends]))
    assert_allclose(got["p_value"], logs["p_value"])
    if not design:
        assert_allclose(
            tables.test(odds, list(got.index[1:])), tables.test(model, list(logs.index[1:]))
        )
        assert_allclose(tables.test(odds, "odds_ratio(x) = 2"), tables.test(model, "x = log(2)"))
        with pytest.raises(mi.SettingError, match="as a Contrast"):
            tables.test(odds, "odds_ratio(x) + odds(Intercept) = 2")


@pytest.mark.parametrize("design", [STAGES, KINDS["fay"]])
@pytest.mark.parametrize("term", ["g", "I(g == 'b')"])
def test_the_margins_of_a_saturated_model_are_means(design, term):
    design = mi.Design(weights="w", **design)
    got = mi.estimate(DATA, mi.Margins(f"y ~ {term}", "poisson", at="g", by="event"), design=design)
    expected = mi.estimate(DATA, mi.Mean("y", by=["event", "g"]), design=design)
    assert_allclose(got.iloc[:, :2], expected.iloc[:, :2])


def test_margins_are_linearised_in_the_weights():
    """The expected variance is that of a total of numerical derivatives."""
    data = DATA[PLAIN].iloc[::2].reset_index(drop=True)
    margins = mi.Margins(
        "event ~ log(x) + g", "logistic", at={"x": [2], "g": ["b"]}, where="y > 11"
    )
    margins = [margins, mi.Margins("y ~ x * g", at={"x": [3]})]

    def scaled(cluster, by):
        moved = data.assign(w=data["w"] * np.where(data["cluster"] == cluster, by, 1))
        return mi.estimate(moved, margins, design=DESIGN)["estimate"].to_numpy()

    totals = np.array([(scaled(c, 1 + 1e-5) - scaled(c, 1 - 1e-5)) / 2e-5 for c in range(3, 17)])
    expected = np.sqrt(((totals[::2] - totals[1::2]) ** 2).sum(axis=0))
    assert_allclose(mi.estimate(data, margins, design=DESIGN)["std_error"], expected, rtol=1e-6)
