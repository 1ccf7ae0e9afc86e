import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.table.codebook.codes import suspect_codes
from mnarimpute.table.codebook.kinds import infer_kind, number_as_text, tally

N = 400
rng = np.random.default_rng(5)
AMOUNTS = np.round(rng.lognormal(6, 1, N))
SCALE = rng.integers(1, 6, N)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (rng.normal(size=N), "continuous"),
        (AMOUNTS, "continuous"),
        (AMOUNTS * (rng.random(N) < 0.7), "amount"),
        (rng.poisson(1.5, N), "count"),
        (np.minimum(rng.lognormal(size=N), 3), "bounded"),
        (100 * rng.beta(2, 1, N), "bounded"),
        (rng.integers(0, 2, N), "binary"),
        (rng.random(N) < 0.5, "binary"),
        (SCALE, "ordinal"),
        (rng.integers(0, 11, N), "ordinal"),
        (np.repeat([1, 2, 3, 4, 5], [100, 150, 120, 28, 2]), "ordinal"),
        (pd.Categorical(rng.choice(list("abc"), N), ordered=True), "ordinal"),
        (pd.Categorical(SCALE), "nominal"),
        (rng.choice(list("abc"), N), "nominal"),
        (np.arange(N) + 1, "identifier"),
        ([f"A{i}" for i in range(N)], "identifier"),
        ([f"said something {i}" for i in range(N)], "text"),
        ([[i] for i in range(N)], "text"),
        (pd.date_range("2020", periods=N), "date"),
        (pd.date_range("2020", periods=N).strftime("%d/%m/%Y"), "date"),
        (np.ones(N), "constant"),
        ([None] * N, "empty"),
    ],
)
def test_kind(values, kind):
    assert infer_kind(pd.Series(values, name="v")) == kind


@pytest.mark.parametrize("name", ["id", "firm_id", "HHID", "caseid", "PersonId", "SEQN", "pid"])
def test_identifier_names(name):
    assert infer_kind(pd.Series(AMOUNTS, name=name)) == "identifier"
    assert infer_kind(pd.Series(SCALE, name=name)) == "nominal"


@pytest.mark.parametrize(
    "name", ["TAXPAID", "amount_paid", "MEDICAID", "BID", "key_staff", "LIPID"]
)
def test_words_are_not_identifier_names(name):
    assert infer_kind(pd.Series(AMOUNTS, name=name)) == "continuous"


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AMOUNTS, [-99]),
        (AMOUNTS, [999999]),
        (AMOUNTS, [-1]),
        (AMOUNTS, [-9, -8, -1]),
        (AMOUNTS, [-999, 9999998, 9999999]),
        (AMOUNTS * 500, [999999]),
        (rng.uniform(0, 990_000, N), [999999]),
        (AMOUNTS - 500, [-99]),
        (SCALE, [-9]),
        (SCALE, [-1]),
        (SCALE, [77, 99]),
        (rng.normal(70, 10, N), [999.9]),
    ],
)
def test_missing_codes_are_noticed(values, codes):
    assert suspect_codes(*tally(pd.Series([*values, *codes * 25]))) == codes


ORDINARY = {
    "whole normal": lambda rng, n: np.round(rng.normal(rng.uniform(0, 90), rng.uniform(1, 15), n)),
    "change": lambda rng, n: rng.poisson(3, n) - rng.poisson(1, n),
    "amount": lambda rng, n: np.round(rng.lognormal(rng.uniform(1, 8), 1.2, n)),
    "age": lambda rng, n: rng.integers(18, 100, n),
    "percent": lambda rng, n: np.round(100 * rng.beta(5, 1, n)),
    "price": lambda rng, n: rng.choice([199, 299, 499, 799, 999], n),
    "centred scale": lambda rng, n: rng.choice([-2, -1, 1, 2], n),
    "profit": lambda rng, n: np.round(30 * rng.standard_t(2, n)),
}


@pytest.mark.parametrize("shape", ORDINARY)
def test_ordinary_values_are_not_taken_for_codes(shape):
    rng = np.random.default_rng(1)
    columns = (pd.Series(ORDINARY[shape](rng, n)) for n in [15, 40, 200, 2000] * 50)
    assert not [codes for column in columns if (codes := suspect_codes(*tally(column)))]


def test_a_tail_that_ends_below_100_is_no_percentage():
    rng = np.random.default_rng(2)
    kinds = [infer_kind(pd.Series(rng.normal(76, 8, 150))) for _ in range(200)]
    assert kinds.count("bounded") <= 2


def test_imputed_values_are_ones_that_the_column_could_hold(read):
    rng, n = np.random.default_rng(3), 900
    truth = pd.DataFrame(
        {
            "day": rng.integers(1, 32, n),
            "visits": rng.poisson(2, n),
            "rating": rng.choice([0, 25, 50, 95], n),
            "capped": np.minimum(rng.lognormal(size=n), 3).round(2),
            "loss": -rng.lognormal(size=n),
        }
    )
    table = read(truth.mask(rng.random(truth.shape) < 0.3)).impute(m=1, rng=1)[0]
    assert set(table.day) == set(range(1, 32))
    assert set(table.rating) == {0, 25, 50, 95}
    assert table.visits.isin(range(30)).all()
    assert table.capped.between(0, 3).all()
    assert table.capped.equals(table.capped.round(2))
    assert (table.loss < 0).all()


def test_a_nine_after_a_scale_is_refused(read):
    data = pd.DataFrame({"q": [*SCALE, 9, 9, 9, np.nan]})
    with pytest.raises(mi.DoubtError, match=r"missing=\[9\]"):
        read(data)
    assert read(data, columns={"q": mi.Column(missing=9)}).impute(m=1)[0].q.max() == 5


@pytest.mark.parametrize("written", ["{:.0f}", "{:,.2f}", "${:.0f}", "{:.0f} kg", "CHF {:.0f}"])
def test_amounts_held_as_text_are_refused(read, written):
    data = pd.DataFrame({"pay": [*map(written.format, AMOUNTS), None], "x": np.sqrt(range(N + 1))})
    with pytest.raises(mi.DataError, match="'pay' holds numbers as text"):
        read(data)


def test_numbered_labels_are_not_amounts():
    labels = pd.Series([f"{k} Sector{letter}" for k, letter in enumerate("abcdefghijklmno")])
    assert number_as_text(labels, "nominal") is None


def test_codes_held_as_text_are_a_category(read):
    codes = [*rng.integers(1, 120, N).astype(str), None]
    fit = read(pd.DataFrame({"industry": codes, "x": rng.normal(size=N + 1)}))
    assert fit.summary().kind["industry"] == "nominal"
