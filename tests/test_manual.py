"""The manual's Python blocks, study files and examples run as written, with shorter chains."""

import re
import runpy
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest

import mnarimpute as mi
from mnarimpute.study import read_study

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# These two have tests that also check their story, in sensitivity/test_tutorial.py.
ELSEWHERE = {"tutorial.md", "larger_plants.py"}
SHORT_CHAINS = {"chains": 2, "warmup": 30, "sweeps": 25}

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def pages_with(language):
    pages = [page for page in MANUAL if page.name not in ELSEWHERE and blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda p: p.relative_to(ROOT).as_posix())


@contextmanager
def shortened():
    """Cut the long computations short, through public names alone."""
    sample = mi.Bayesian.sample

    def sample_one_table(model, imputations):
        with patch.object(mi.Imputations, "__len__", lambda _: 1):
            return sample(model, imputations)

    with (
        patch.object(mi, "fit", partial(mi.fit, **SHORT_CHAINS)),
        patch.object(mi, "fit_groups", partial(mi.fit_groups, **SHORT_CHAINS)),
        patch.object(mi, "plan_followup", partial(mi.plan_followup, repeats=4)),
        patch.object(mi, "followup_contrast", partial(mi.followup_contrast, m=40)),
        patch.object(mi.Bayesian, "sample", sample_one_table),
        patch("mnarimpute.views.explorer.explore", autospec=True),  # it never returns
    ):
        yield


def local_cluster():
    from distributed import LocalCluster

    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    return LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp://", **options)


def run_blocks(code, given=()):
    """Run a page's blocks as one script in the working folder, with some names `given`."""
    script, names = Path("page.py"), dict(given)
    script.write_text(text := "\n".join(code), "utf-8")
    with shortened(), ExitStack() as stack:
        if "scheduler_address" in text:
            names["scheduler_address"] = stack.enter_context(local_cluster()).scheduler_address
        runpy.run_path(str(script), names)


def check_study(text):
    """Read a study for the demo survey, and check that it can be written back."""
    path = Path("study.toml")
    path.write_text(text, "utf-8")
    study = read_study(path)
    study.check(mi.demo_survey())
    path.write_text(study.text(), "utf-8")
    assert read_study(path) == study


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pages_with("python")
def test_a_page_runs(page):
    run_blocks(blocks(page))


@pages_with("toml")
def test_the_study_on_a_page_is_valid(page):
    check_study("\n".join(blocks(page, "toml")))


@pytest.mark.parametrize(
    "example",
    [path for path in sorted(ROOT.glob("examples/*.py")) if path.name not in ELSEWHERE],
    ids=lambda example: example.name,
)
def test_an_example_runs(example, capsys):
    with shortened():
        runpy.run_path(str(example), run_name="__main__")
    assert "MAR" in capsys.readouterr().out


def test_the_readme_links_to_files_that_exist():
    """MkDocs checks the links of the other pages."""
    targets = re.findall(r"\]\((docs/[^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert [target for target in targets if not (ROOT / target).is_file()] == []


def test_the_reference_has_every_public_name():
    listed = re.findall(
        r"^::: (\S+)", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE
    )
    errors = {name for name in mi.__all__ if name.endswith(("Error", "Warning"))}
    assert set(mi.__all__) - errors <= {path.rpartition(".")[2] for path in listed}
