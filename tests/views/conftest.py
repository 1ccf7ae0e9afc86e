import html
import os
import re
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import mnarimpute as mi

SCRIPT, DOLLARS = "<script>window.hit=1</script>", "$x_$"
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")].map((text) => {
  const { a, b } = text.getScreenCTM();
  return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
}))"""
SPILT = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML)"


@pytest.fixture
def report(tmp_path):
    def write(fit, **options):
        mi.write_report(fit, tmp_path / "report.html", **{"m": 3} | options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def words(markup, within=None):
    if within:
        markup = re.search(rf'<table id="{within}".*?>.*?</table>', markup, re.DOTALL)[0]
    markup = re.sub(r"<style.*?</style>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def listed(markup):
    """The labels of the terms that a report shows."""
    return list(map(html.unescape, re.findall(r'data-term="(.*?)"', markup)))


@pytest.fixture(scope="session")
def quick_fit():
    def fit(data, *arguments, **options):
        settings = {"chains": 2, "warmup": 30, "sweeps": 20, "threads": 1, "rng": 1}
        with warnings.catch_warnings(action="ignore", category=mi.ConvergenceWarning):
            return mi.fit(data, *arguments, **settings | options)

    return fit


@pytest.fixture(scope="session")
def hostile_survey():
    """Markup and TeX as the names of columns and of levels."""
    rng = np.random.default_rng(1)
    size = rng.normal(size=300) + 3 * (rng.random(300) < 0.3)
    survey = pd.DataFrame(
        {
            DOLLARS: np.exp(5 + size).round(2),
            SCRIPT: np.exp(4 + size + rng.normal(0, 0.4, 300)).round(2),
            "kind": rng.choice([SCRIPT, DOLLARS, "plain"], 300),
        }
    )
    survey.loc[rng.random(300) < 0.3] = None
    return survey.assign(region=rng.choice(["north", "south"], 300))


@pytest.fixture(scope="session")
def hostile(hostile_survey, quick_fit):
    return quick_fit(hostile_survey)


@pytest.fixture(scope="session")
def weighted(quick_fit):
    """Two strata of 200 rows, with weights 1 and 50 and means 10 and 20; a fifth and half blank."""
    rng = np.random.default_rng(2)
    stratum = np.repeat([0, 1], 200)
    y, z = 10 + 10 * stratum + rng.normal(size=(2, 400))
    blank = np.arange(400) % 10 < np.where(stratum, 5, 2)
    survey = pd.DataFrame({"y": y, "z": z, "kind": np.where(stratum, "heavy", "light")})
    survey.loc[blank] = None
    survey = survey.assign(h=stratum, w=1 + 49 * stratum)
    return quick_fit(survey, design=mi.Design(weights="w", strata="h"))


@pytest.fixture(scope="session")
def wide(quick_fit):
    """30 items with long names, on scales from millionths to billions."""
    rng = np.random.default_rng(3)
    values = rng.normal(size=(150, 1)) + rng.normal(size=(150, 30))
    names = [
        f"Q{j} HOW MUCH DID THE WHOLE HOUSEHOLD SPEND LAST YEAR ON ITEM {j}" for j in range(30)
    ]
    survey = pd.DataFrame(1 + values * 10.0 ** np.resize([9, -5, 0, 4], 30), columns=names)
    survey.loc[rng.random(150) < 0.3] = None
    return quick_fit(survey, components=4, warmup=10, sweeps=10)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and "CI" not in os.environ:
        pytest.skip("chromium is not on the PATH")
    assert chromium, "CI must install chromium"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        yield context.new_page()
