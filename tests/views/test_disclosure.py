import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.notices import Quote, notice, recording
from mnarimpute.views.messages import warning_in_words
from tests.views.conftest import listed, words

FIRMS, PAGES = 90, 12
SCALED = {"scenarios": {"up": mi.Scale("y", 1.5)}, "tipping": []}


def test_it_holds_nothing_of_single_rows(quick_fit, report):
    rng = np.random.default_rng(1)
    survey = pd.DataFrame(np.exp(rng.normal(5, 1, (200, 2))).round(3), columns=["pay", "rent"])
    survey["job"] = rng.choice(["clerk", "cook"], 200)
    survey.iloc[140:] = None
    survey.loc[0] = [987_000, 654_000, "astronaut"]
    survey["town"] = ["Hamlet", *["City"] * 199]
    survey["name"] = survey.index = [f"Person-{n}" for n in range(200)]
    fit = quick_fit(survey, ["pay", "rent", "job"], covariates=[])
    estimands = [mi.Mean("pay"), mi.Mean("rent", by="town"), mi.Proportion("job")]
    options = {"estimand": estimands, "scenarios": {"up": mi.Scale("pay", 2)}}

    markup = report(fit, **options)
    for secret in ("Person-", "astronaut", "Hamlet", "987,", "654,"):
        assert secret not in markup
    assert "2 estimates withheld" in words(markup)
    assert "mean(rent)[town=City]" in listed(markup)
    section = re.search(r'id="imputed".*id="assumed"', markup, re.DOTALL)[0]
    drawn = words(" ".join(re.findall(r"<svg.*?</svg>", section, re.DOTALL)))
    assert "pay" in drawn
    assert not re.search(r"\b(\d{3}k|\d+M)\b", drawn)  # no axis reaches up to the one giant
    centres = re.findall(r"[\d,]{5,}", words(markup, "components"))
    assert all(int(centre.replace(",", "")) < 50_000 for centre in centres)

    uncontrolled = report(fit, min_rows=1, **options)
    assert "astronaut" in uncontrolled
    assert "Hamlet" in uncontrolled


@pytest.fixture(scope="module")
def sparse(quick_fit):
    """Rare levels in an item, an ordinal scale, a covariate, a filter and a domain."""
    rng = np.random.default_rng(7)
    survey = pd.DataFrame(np.exp(rng.normal(5, 1, (200, 2))).round(3), columns=["pay", "car_cost"])
    survey["job"] = ["astronaut", *rng.choice(["clerk", "cook"], 199)]
    grades = ["low", "high", "Admiral"]
    survey["grade"] = pd.Categorical([grades[2], *rng.choice(grades[:2], 199)], grades, True)
    survey["car"] = ["NEVER"] * 3 + ["yes"] * 197
    survey.loc[:2, "car_cost"] = None
    survey.iloc[140:] = None
    survey["town"] = ["Hamlet", *["City"] * 139, *["Remote"] * 60]
    survey.loc[5, "town"] = "Remote"  # many rows, but one answer
    columns = dict.fromkeys(list(survey)[:5], mi.Column(applies="always"))
    columns["car_cost"] = mi.Column(applies="car != 'NEVER'")
    with recording():
        return quick_fit(survey, list(columns), covariates=[], columns=columns)


def test_rare_levels_stay_out_of_terms_notes_and_warnings(sparse, report):
    estimands = [mi.Mean("pay", by="town"), mi.Regression("pay ~ job")]
    options = {"estimand": estimands, "scenarios": {"up": mi.Scale("pay", 2)}}
    text, everything = (words(report(sparse, min_rows=n, **options)) for n in (5, 1))
    for secret in ("Hamlet", "Remote", "Admiral", "NEVER", "asinh(y"):
        assert secret not in text
    for secret in ("Hamlet", "Remote", "Admiral", "NEVER"):
        assert secret in everything
    assert "job = cook" not in text  # it is compared with the one astronaut
    assert "job = cook" in everything
    for kept in (
        "Mean of pay where town is City",
        "low < high < …",
        "only where car has certain values",
    ):
        assert kept in text


def test_a_coefficient_of_a_rare_level_is_withheld(sparse, report):
    options = {"estimand": mi.Regression("pay ~ town"), "scenarios": [mi.MAR()]}
    assert "Hamlet" in report(sparse, min_rows=1, **options)
    assert "Hamlet" not in report(sparse, **options)


def test_labels_without_terms_fail_safe(sparse, report, tmp_path):
    def analysis(table):
        return mi.estimate(table, [mi.Mean("pay"), mi.Mean("pay", by="town")])

    text = words(report(sparse, estimand=analysis, scenarios=[mi.MAR()]))
    assert "mean(pay)" not in text
    assert "cannot tell which answers" in text

    by_town = mi.Mean("pay", by="town")
    with recording():
        mi.compare(sparse, [mi.MAR()], by_town, m=3, rng=1).to_csv(tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv", index_col=[0, 1])
    assert "town=" not in report(sparse, results=table)
    text = words(report(sparse, results=table, estimand=by_town))
    assert "the mean of pay where town is City" in text
    assert "Hamlet" not in text


def test_compare_and_sweep_keep_their_terms(weighted):
    estimand = mi.Mean("y", by="h")
    compared = mi.compare(weighted, [mi.MAR()], estimand, m=2, rng=1)
    for table in (compared, mi.sweep(weighted, estimand, m=2, rng=1).table):
        assert table.attrs["terms"]["mean(y)[h=1]"].domain == (("h", 1),)


@pytest.mark.parametrize(
    ("kind", "facts", "secret", "kept"),
    [
        ("unseen level", {"rows": 8, "example": Quote("'Ann'", 8)}, "Ann", "level of 'kind'"),
        ("unseen level", {"rows": 1, "example": Quote("4711", 1)}, "4711", "1 new row"),
        ("numbers as text", {"example": Quote("O'Neil", 1)}, "Neil", "numbers as text"),
        ("largest value", {"terms": ["y[town=Hamlet]", "y[town=City]"]}, "Hamlet", "City"),
    ],
)
def test_warnings_lose_the_cells_that_they_quote(kind, facts, secret, kept):
    own = notice(kind, column="kind", **facts)
    for warning in (own, notice("in group", group=Quote(secret, 4), notice=own)):
        said = warning_in_words(warning, 5, lambda term: term * (term == "y[town=City]"))
        assert secret not in said
        assert kept in said
        assert secret in warning_in_words(warning, 1, str)


@pytest.mark.parametrize(
    ("codes", "shown"),
    [([99999] * 2, False), ([99999] * 12, True), ([-99] * 9 + [99999] * 2, False)],
)
def test_warnings_keep_only_the_values_that_many_rows_share(codes, shown):
    with pytest.raises(mi.DoubtError) as refusal:
        mi.fit(pd.DataFrame({"y": [*codes, *np.linspace(1, 40, 99), None]}))
    (warning,) = (doubt.notice for doubt in refusal.value.doubts)
    assert "99999" in warning
    assert ("99999" in warning_in_words(warning, 5)) == shown


def test_a_bound_that_few_rows_lie_on_is_withheld(quick_fit, report):
    table = pd.DataFrame({"y": [77.125, 90, *np.linspace(1, 40, 60), None, None]})
    with recording():
        fit = quick_fit(table, columns={"y": mi.Column(bounds=(0, 77.125))})
    assert "77.125" in fit.warnings[0]
    markup = report(fit, scenarios=[mi.MAR()], tipping=[])
    assert "break the bounds of 'y'" in words(markup)
    assert "77.125" not in words(markup)


@pytest.fixture(scope="module")
def firms(quick_fit):
    """A giant, and groupings with levels of every size from one row up."""
    rng = np.random.default_rng(8)
    table = pd.DataFrame({"y": np.exp(rng.normal(5, 0.6, FIRMS)).round(2)})
    table["x"], table["w"] = rng.uniform(1, 9, FIRMS).round(2), rng.choice([1.0, 2.0], FIRMS)
    table.loc[1, ["y", "w"]], table.loc[0, "w"] = (30_000, 1), 2
    table.loc[table.index % 7 == 6, "y"] = np.nan
    table["first"] = ["A", *"BC" * 44, "C"]  # the lone firm is in the reference level
    table["last"] = ["Z", *"BC" * 44, "C"]
    table["lone"] = [3.5, *[0] * (FIRMS - 1)]
    table["giant"] = [*"G" * 6, *"H" * 14, *"I" * 30, *"J" * 40]
    table["same"] = np.where(table["giant"] == "H", 4.0, table["x"])
    for k in range(30):
        sizes = rng.dirichlet(np.full(rng.integers(2, 8), 0.6))
        table[f"g{k}"] = rng.permutation(
            [*"ab", *rng.choice([*"abcdefg"[: len(sizes)]], FIRMS - 2, p=sizes)]
        )
    with recording():
        return quick_fit(table, ["y"], covariates=[], design=mi.Design(weights="w"))


@pytest.mark.parametrize(
    ("estimand", "shown"),
    [
        (mi.Regression("y ~ first"), []),
        (mi.Regression("log(y) ~ last"), ["Intercept", "last[T.C]"]),
        (mi.Regression("log(y) ~ lone"), ["Intercept"]),
        (mi.Regression("log(y) ~ I(lone > 0)"), ["Intercept"]),
        ([mi.Mean("y", where="lone > 0"), mi.Mean("y", where="x > 5")], ["mean(y)[x > 5]"]),
        ([mi.Total("y"), mi.Total("y", where="lone == 0")], ["total(y)"]),
        ([mi.Total("y * lone"), mi.Mean("x > 5")], ["mean(x > 5)"]),
        (mi.Regression("log(y) ~ last", where="x > 0"), ["Intercept[x > 0]", "last[T.C][x > 0]"]),
        ([mi.Correlation("x", "same"), mi.Correlation("y", "lone")], ["correlation(x, same)"]),
        (
            mi.Contrast(
                mi.Mean("y", by="giant"),
                {"safe": "mean(y)[giant=I] - mean(y)[giant=J]", "not": "2 * mean(y)[giant=G]"},
            ),
            ["safe"],
        ),
        (mi.Quantile("y", [0.5, 0.99]), ["quantile(y, 0.5)"]),
        (mi.Quantile("y", 0.5, by="giant"), [f"quantile(y, 0.5)[giant={g}]" for g in "HIJ"]),
        (mi.Total("y", by="giant"), [f"total(y)[giant={g}]" for g in "HIJ"]),
        ([mi.Total("lone"), mi.Mean("y")], ["mean(y)"]),  # one amount, in a row of weight 2
        (mi.Ratio("y", "x", by="giant"), [f"ratio(y/x)[giant={g}]" for g in "HIJ"]),
        ([mi.Total("y"), mi.Total("y", by="last")], ["total(y)", "total(y)[last=C]"]),
        (
            [mi.Total("y"), mi.Mean("y", by="giant")],
            ["total(y)", "mean(y)[giant=I]", "mean(y)[giant=J]"],
        ),
        (
            [mi.Mean("y"), mi.Mean("same", by="giant")],
            ["mean(y)", *(f"mean(same)[giant={g}]" for g in "GIJ")],
        ),
    ],
    ids=str,
)
def test_a_figure_is_withheld_by_the_rows_that_it_rests_on(firms, report, estimand, shown):
    markup = report(firms, estimand=estimand, **SCALED)
    assert listed(markup) == shown
    assert "withheld" in words(markup)


def test_an_estimand_or_a_setting_that_is_not_known_is_withheld(firms, report):
    @dataclass(frozen=True)
    class Unheard(mi.Mean):
        pass

    narrowed = mi.Total("y")
    object.__setattr__(narrowed, "among", "lone > 0")
    markup = report(firms, estimand=[Unheard("y"), narrowed, mi.Quantile("y", 0.5)], **SCALED)
    assert listed(markup) == ["quantile(y, 0.5)"]
    assert "2 estimates withheld because the report cannot tell" in words(markup)


def test_a_tipping_point_of_a_withheld_term_is_left_out(firms, report):
    search = {"term": "total(y)[first=B]", "threshold": 1, "within": (1, 2), "points": 2, "m": 2}
    with recording():
        point = mi.tipping_point(
            firms, lambda k: mi.Shift("y", k), mi.Total("y", by="first"), **search
        )
    assert "first is B" in report(firms, tipping=[point], scenarios=[mi.MAR()])
    others = [mi.Total("y"), mi.Total("y", by="first")]
    assert "first is B" not in report(firms, tipping=[point], scenarios=[mi.MAR()], estimand=others)


def random_estimands(rng):
    one, other = (f"g{k}" for k in rng.choice(30, 2, replace=False))
    formula = rng.choice([f"y ~ {one}", f"y ~ {other} + x", f"y ~ 0 + {one}"])
    pool = [
        mi.Total("y"),
        mi.Total("y", by=one),
        mi.Mean("y", by=other),
        mi.Mean("y", by=[one, other]),
        mi.Ratio("y", "x", by=one),
        mi.Quantile("y", [0.1, 0.5], by=other),
        mi.Regression(str(formula)),
    ]
    return [pool[k] for k in sorted(rng.choice(len(pool), 4, replace=False))]


def exposed_rows(fit, estimands, labels):
    """What an intruder who knows every covariate and weight gets from the figures so labelled.

    How each figure depends on each answer is found by changing that answer and estimating again.
    """
    table, y = fit.impute(m=1, rng=1)[0], fit.data["y"].dropna()
    linear = [own for own in estimands if not isinstance(own, mi.Quantile)]
    sums = [label for label in labels if not label.startswith("quantile")]

    def figures(data, asked):
        return mi.estimate(data, asked, design=fit.design)["estimate"]

    with recording():
        alone = (table.assign(y=1.0 * (table.index == row)) for row in y.index)
        loads = np.array([figures(own, linear)[sums] for own in alone])  # (rows, figures)
        quantiles = figures(table, estimands)[[label for label in labels if label not in sums]]
    loads /= np.linalg.norm(loads, axis=0)
    solved = np.diag(loads @ np.linalg.pinv(loads, rcond=1e-9)) > 0.95
    parts = np.abs(loads * y.to_numpy()[:, None])
    nearly = (parts > 0.95 * parts.sum(axis=0)).any(axis=1)
    exposed = set(y.index[solved | nearly])
    for label, value in quantiles.items():
        name, level = re.search(r"\[(\w+)=(\w)", label).groups()
        own = y[fit.data[name] == level]
        if len(own) < 5 or value in (own.min(), own.max()):
            exposed |= set(own.index[own == value])
    return exposed


@pytest.mark.parametrize("seed", range(PAGES))
def test_no_row_follows_from_a_page_of_random_estimands(firms, report, seed):
    estimands = random_estimands(np.random.default_rng(seed))
    shown = listed(report(firms, estimand=estimands, **SCALED))
    assert shown
    assert exposed_rows(firms, estimands, shown) == set()


def test_the_intruder_succeeds_where_nothing_is_withheld(firms, report):
    estimands = random_estimands(np.random.default_rng(0))
    assert exposed_rows(
        firms, estimands, listed(report(firms, estimand=estimands, min_rows=1, **SCALED))
    )
