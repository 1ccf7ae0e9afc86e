"""The manual's Python blocks and the examples run as written, with shorter chains."""

import re
import runpy
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.mixture import convergence

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These two have tests that also check their story, in sensitivity/test_tutorial.py.
ELSEWHERE = {"tutorial.md", "larger_plants.py"}
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.name not in ELSEWHERE and BLOCK.search(page.read_text("utf-8"))
]
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.name not in ELSEWHERE]

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")


@pytest.fixture(autouse=True)
def _quickly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"WARMUP": 30, "FIRST_SWEEPS": 25, "DOUBLINGS": 0}.items():
        monkeypatch.setattr(convergence, name, value)
    monkeypatch.setattr(mi, "plan_followup", partial(mi.plan_followup, repeats=4))
    monkeypatch.setattr("mnarimpute.views.explorer.explore", lambda fit: None)  # it never returns
    sample = mi.Bayesian.sample
    monkeypatch.setattr(mi.Bayesian, "sample", lambda model, given: sample(model, first(given)))


def first(imputations):
    return replace(imputations, cells=imputations.cells[:1])


def the_readers_own(page):
    """What a page takes the reader to have already."""
    from scipy import stats

    rng, n = np.random.default_rng(1), 600
    x1, x2, noise = rng.normal(size=(3, n))
    last_year = rng.lognormal(8, 0.5, n)
    complete = pd.DataFrame(
        {
            "w": 10.0,
            "stratum": np.arange(n) % 3,
            "psu": np.arange(n) % 30,
            "region": rng.choice(["N", "S"], n),
            "size_class": np.where(last_year > 4000, "large", "small"),
            "visit_cost": rng.uniform(40, 150, n),
            "event": rng.integers(2, size=n),
            "x": rng.uniform(1, 2, n),
            "x1": x1,
            "x2": x2,
            "last_year": last_year,
            "y": 10 + x1 + x2 + noise,
            "revenue": last_year * np.exp(0.2 * noise),
        }
    )
    silent = rng.logistic(size=n) < x1 - 1
    survey = complete.assign(y=complete.y.mask(silent), revenue=complete.revenue.mask(silent))
    names = {"mi": mi, "stats": stats, "survey": survey, "complete": complete}
    names |= {"design": mi.Design(weights="w"), "answers": complete[silent][:10]}
    names["random_followup"] = names["answers"]
    if page == "files.md":
        survey.to_excel("survey.xlsx", sheet_name="2024", index=False)
        names["estimates"] = mi.estimate(complete, mi.Mean("y"))
    if page == "selection.md":
        survey = names["survey"] = survey[["w", "x1", "x2", "y"]].rename(columns={"y": "income"})
    if page == "scenarios.md":
        survey = names["survey"] = survey[["y", "revenue"]]
    if page in ("selection.md", "scenarios.md"):
        names["fit"] = mi.fit(survey, rng=1)
    if page == "scenarios.md":
        items, prior = ["y", "revenue"], mi.Prior.published()
        count = len(mi.fit(survey, items, prior=prior, rng=1).components())
        names |= {"items": items, "estimand": mi.Mean("y"), "pi_star": np.full(count, 1 / count)}
    return names


@contextmanager
def scheduler(needed):
    if not needed:
        yield None
        return
    from distributed import LocalCluster

    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp://", **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page):
    script = Path("page.py")
    script.write_text(code := "\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    with scheduler("scheduler_address" in code) as address:
        runpy.run_path(str(script), the_readers_own(page.name) | {"scheduler_address": address})


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert "MAR" in capsys.readouterr().out


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^::: (\S+)", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE
    )
    errors = {name for name in mi.__all__ if name.endswith(("Error", "Warning"))}
    assert set(mi.__all__) - errors <= {path.rpartition(".")[2] for path in listed}
