import numpy as np
import pytest
from scipy import stats

import mnarimpute as mi

ROWS = np.arange(400)
LATE = (ROWS >= 240) & (ROWS < 280)


@pytest.fixture(scope="module")
def data(full):
    """The nonrespondents are 1.5 higher than their x foretells, and 40 were followed up."""
    return full.assign(y=(full["y"] + 1.5 * (ROWS >= 240)).where(ROWS < 280), late=LATE)


@pytest.fixture(scope="module")
def followed(quick_fit, data):
    return quick_fit(data, ["y"], covariates=["x"], followup="late")


@pytest.fixture(scope="module")
def contrast(followed):
    scenarios = {"<MAR>": mi.MAR(), "true": mi.Shift("y", 1.5), "far": mi.Shift("y", 3)}
    return mi.followup_contrast(followed, scenarios, m=100, rng=1)


def test_the_remaining_nonrespondents_are_drawn_like_the_follow_up(followed, full):
    pooled = followed.impute(rng=1).pool(mi.Mean("y")).iloc[0]
    assert abs(pooled["estimate"] - full["y"].mean() - 0.4 * 1.5) < 4 * 0.4 / 40**0.5


def test_the_difference_is_welchs(contrast, data):
    first, late = data["y"].iloc[:240], data["y"][LATE]
    row = contrast.differences.loc["y"]
    assert row["difference"] == pytest.approx(late.mean() - first.mean())
    welch = stats.ttest_ind(late, first, equal_var=False).statistic
    assert row["difference"] / row["std_error"] == pytest.approx(welch, rel=0.005)
    assert row["standardised"] == pytest.approx(row["difference"] / first.std(ddof=0))


def test_only_the_wrong_scenarios_are_implausible(contrast, data):
    assert contrast.implausible == ["<MAR>", "far"]
    row = contrast.predictions.loc[("<MAR>", "y")]
    assert row["expected"] == pytest.approx(10 + data["x"][LATE].mean(), abs=0.3)
    assert row["upper"] - row["lower"] == pytest.approx(3.92 * (1 / 40 + 1 / 240) ** 0.5, rel=0.4)


def test_a_difference_that_covariates_explain_leaves_mar_plausible(quick_fit, full):
    data = full.assign(
        x=full["x"] + 2 * LATE, y=(full["y"] + 2 * LATE).where(ROWS < 280), late=LATE
    )
    fit = quick_fit(data, ["y"], covariates=["x"], followup="late")
    contrast = mi.followup_contrast(fit, m=100, rng=1)
    assert contrast.differences.loc["y", "standardised"] > 1
    assert contrast.implausible == []


def test_weights_categories_and_unanswered_items(quick_fit, data):
    first = data.iloc[:280]
    high = np.where(first["y"] > 11, "yes", "no")
    table = first.assign(high=high, n=np.arange(280) % 7, y=first["y"].mask(first["late"]))
    design = mi.Design(weights="w")
    fit = quick_fit(table, ["y", "high", "n"], covariates=[], followup="late", design=design)
    contrast = mi.followup_contrast(fit, m=40, rng=1)
    share = np.average(high[240:] == "yes", weights=first["w"].iloc[240:])
    assert contrast.differences.loc["high = yes", "followup"] == pytest.approx(share)
    assert contrast.differences.loc["y"].drop("respondents").isna().all()
    assert contrast.implausible == ["MAR"]


def test_a_lone_unit_gets_the_average_variance_if_the_design_says_so(quick_fit, data):
    table, errors = data.assign(h=np.where(ROWS == 0, 2, ROWS % 2)), []
    for lonely in ("remove", "average"):
        design = mi.Design(strata="h", lonely=lonely)
        fit = quick_fit(table, ["y"], covariates=["x"], followup="late", design=design)
        errors.append(mi.followup_contrast(fit, m=40, rng=1).differences.loc["y", "std_error"])
    assert errors[1] == pytest.approx(errors[0] * (3 / 2) ** 0.5)


def test_names_stay_text_in_a_notebook(contrast):
    assert "<MAR>" in repr(contrast)
    assert "<MAR>" not in contrast._repr_html_()


def test_what_cannot_be_contrasted_is_refused(fit, followed):
    with pytest.raises(mi.SettingError, match="followup="):
        mi.followup_contrast(fit)
    with pytest.raises(mi.SettingError, match="Raise m"):
        mi.followup_contrast(followed, m=10)
