import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from mnarimpute import MnarImputeError, MnarImputeWarning
from mnarimpute.inference import (
    Design,
    Mean,
    Proportion,
    Quantile,
    Ratio,
    Regression,
    Total,
    analyse,
    combine,
    estimate,
    estimate_observed,
)
from mnarimpute.inference.tables import Frames

CLUSTERED = Design(weights="w", strata="stratum", clusters="psu")


def test_without_a_design_the_sample_is_simple_random(survey):
    n, y = len(survey), survey.y
    table = estimate(survey, [Mean("y"), Total("y")])
    assert table.index.tolist() == ["mean(y)", "sum(y)"]
    assert_allclose(table.estimate, [y.mean(), y.sum()])
    assert_allclose(table.std_error**2, [y.var() / n, y.var() * n])
    assert table[["df", "fmi", "mc_error"]].to_numpy().tolist() == [[n - 1, 0, 0]] * 2


def test_terms_say_what_they_are(survey):
    estimands = [Total("y"), Ratio("y", "x"), Quantile("y", 0.5), Proportion("event", by="sex")]
    assert estimate(
        survey.astype({"event": float}), estimands, design=CLUSTERED
    ).index.tolist() == [
        "total(y)",
        "ratio(y/x)",
        "quantile(y, 0.5)",
        *(f"proportion(event={level})[sex={sex}]" for sex in "fm" for level in (0, 1)),
    ]


def test_blanks_are_counted_in_a_warning(survey):
    with pytest.warns(MnarImputeWarning, match=f"'gappy' in {survey.gappy.isna().sum()}"):
        table = estimate(survey, Mean("gappy"))
    assert_allclose(table.estimate, survey.gappy.mean())
    assert_frame_equal(table, estimate_observed(survey, Mean("gappy")))


def test_a_blank_domain_column_puts_the_row_in_no_domain(survey):
    survey["sex"] = survey.sex.where(survey.gappy.notna())
    table = estimate_observed(survey, Total("y", by="sex"))
    assert_allclose(table.estimate, survey.groupby("sex").y.sum())


@pytest.mark.parametrize(
    ("number", "flag", "text"),
    [("Float64", "boolean", "string"), (object, object, object), ("Int64", bool, "category")],
)
def test_storage_types_do_not_matter(survey, number, flag, text):
    survey = survey.assign(gappy=survey.gappy.round(), event=survey.event == 1)
    survey["region"] = survey.region.where(survey.x > 1.5)
    stored = survey.astype({"gappy": number, "event": flag, "region": text})
    estimands = [
        Mean("gappy", by="region"),
        Mean("event"),
        Proportion("event"),
        Regression("gappy ~ event + region"),
    ]
    assert_frame_equal(estimate_observed(stored, estimands), estimate_observed(survey, estimands))


def test_each_imputation_is_analysed_as_if_alone(survey):
    rng = np.random.default_rng(0)
    frames = [
        survey.assign(gappy=rng.permutation(survey.gappy), sex=rng.permutation(survey.sex))
        for _ in range(3)
    ]
    estimands = [
        Mean("y"),
        Mean("gappy"),
        Total("y", by=["region", "sex"]),
        Proportion("sex"),
        Quantile("gappy", 0.5, by="region"),
        Regression("gappy ~ center(x) * sex + region"),
    ]
    together = analyse(Frames(frames), estimands, CLUSTERED)
    alone = [analyse(Frames([frame]), estimands, CLUSTERED) for frame in frames]
    assert_allclose(together.values, [each.values[0] for each in alone])
    assert_allclose(together.variances, [each.variances[0] for each in alone])
    assert_allclose(together.covariance, np.mean([each.covariance for each in alone], axis=0))


def test_a_level_met_in_one_imputation_is_a_term_in_all():
    frames = [pd.DataFrame({"g": list(g), "y": [1.0, 2, 3, 4]}) for g in ("bbbb", "aabb")]
    shares = analyse(Frames(frames), Proportion("g"))
    assert shares.terms == ("proportion(g=a)", "proportion(g=b)")
    assert shares.values.tolist() == [[0, 1], [0.5, 0.5]]
    assert analyse(Frames(frames), Total("y", by="g")).values.tolist() == [[0, 10], [3, 7]]
    with pytest.warns(MnarImputeWarning, match=r"mean\(y\)\[g=a\]' \(in 1 of 2"):
        means = combine(analyse(Frames(frames), Mean("y", by="g")))
    assert_allclose(means.estimate, [np.nan, 3])


def test_many_terms_keep_only_the_mean_covariance(survey):
    rng, m, k = np.random.default_rng(0), 100, len(survey)
    tables = Frames(survey.assign(y=rng.normal(size=k), row=range(k)) for _ in range(m))
    analyse(tables, Total("y", by="sex"))  # imports scipy
    tracemalloc.start()
    estimates = analyse(tables, Total("y", by="row"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * m * k * k / 4
    assert_allclose(estimates.covariance.diagonal(), estimates.variances.mean(axis=0))


def test_a_large_mean_does_not_swamp_the_variance(survey):
    design, estimands = (
        Design(strata="stratum", population="rows"),
        [Total("y"), Mean("y", by="sex")],
    )
    shifted = estimate(survey.assign(y=survey.y + 1e9), estimands, design=design)
    assert_allclose(shifted.std_error, estimate(survey, estimands, design=design).std_error, 1e-6)


def test_a_count_fixed_by_the_design_has_no_variance(survey):
    design = Design(strata="stratum", population="rows")
    assert not estimate(survey.assign(y=1), Total("y", by="stratum"), design=design).std_error.any()


@pytest.mark.filterwarnings("ignore:The standard error")
@settings(derandomize=True, max_examples=40, deadline=None)
@example([(1, 1), (2, 1), (3, 1)], 0.75)
@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 9)), min_size=2, max_size=20),
    st.sampled_from([0.125, 0.5, 0.75]),
)
def test_a_weighted_quantile_is_that_of_the_repeated_rows(rows, q):
    data = pd.DataFrame(rows, columns=["y", "w"])
    table = estimate(data, Quantile("y", q), design=Design(weights="w"))
    assert table.estimate.item() == np.quantile(data.y.repeat(data.w), q, method="inverted_cdf")
    largest = (data.y >= table.estimate.item()).sum() == 1
    assert np.isfinite(table.std_error.item()) != largest


def test_a_heavy_least_value_is_every_low_quantile():
    data = pd.DataFrame({"y": [1, 2, 3, 4], "w": [7, 1, 1, 1]})
    table = estimate(data, Quantile("y", [0.1, 0.5]), design=Design(weights="w"))
    assert table.estimate.tolist() == [1, 1]


def test_a_standard_error_that_cannot_be_estimated_is_reported(survey):
    with pytest.warns(MnarImputeWarning, match=r"lone=5\].*one sampling unit"):
        estimate(survey, Mean("y", by="lone"), design=CLUSTERED)
    with pytest.warns(MnarImputeWarning, match="largest value in the sample"):
        estimate(survey, Quantile("y", 0.999))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mean("Y"), "no column 'Y' for Mean. Did you mean 'y'"),
        (lambda: Mean("y", by="area"), "no column 'area' for by="),
        (lambda: Mean("region"), r"not numeric. Use Proportion\('region'\)"),
        (lambda: Mean(["y", "x"]), "name of a column"),
        (lambda: Mean("endless"), "infinite"),
        (lambda: Mean("blank"), r"no estimate of 'mean\(blank\)'"),
        (lambda: Total("blank"), r"no estimate of 'sum\(blank\)'"),
        (lambda: Quantile("blank", 0.5), "no estimate of"),
        (lambda: Proportion("blank"), "blank in every row"),
        (lambda: Mean("y", by="blank"), "No row"),
        (lambda: Ratio("y", "zero"), "total of 'zero' is zero"),
        (lambda: Quantile("y", 50), "between 0 and 1"),
        (lambda: Proportion("y", by="x"), "limit is 5,000"),
        (lambda: [Mean("y"), Mean("y")], "appears twice"),
        (lambda: "y", "Give an estimand"),
        (lambda: Mean, "Give an estimand"),
        (list, "Give an estimand"),
    ],
)
def test_bad_requests_are_explained(survey, make, message):
    with pytest.raises(MnarImputeError, match=message):
        estimate(survey.assign(blank=np.nan, zero=0, endless=np.inf), make())
