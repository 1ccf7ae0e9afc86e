"""Every name, option, study key and example that the manual of 0.1.0 shows still works."""

import ast
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest

import mnarimpute as mi
from mnarimpute.cli import main
from tests.reference.released import setting
from tests.test_manual import MANUAL, blocks, check_study, run_blocks, shortened

FOLDER = Path(__file__).parent / "reference" / "released"
PROMISED = tomllib.loads((FOLDER / "promised.toml").read_text("utf-8"))

pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def without_comments(code):
    return ast.dump(ast.parse("\n".join(code)))


def pages_since_changed():
    """The released pages, less those whose code the present manual has, and so runs already."""
    present = {without_comments(blocks(page)) for page in MANUAL}
    return [p for p, code in PROMISED["python"].items() if without_comments(code) not in present]


def require_same_calls(thing, parameters):
    """Raise unless `thing` takes every call that a function with these parameters took."""
    released = inspect.signature(eval(f"lambda {parameters}: None")).parameters.values()
    signature = inspect.signature(thing)
    named = [own for own in released if own.kind in (own.POSITIONAL_OR_KEYWORD, own.KEYWORD_ONLY)]
    ordered = [own.name for own in named if own.kind == own.POSITIONAL_OR_KEYWORD]
    assert {own.name for own in named} <= set(signature.parameters)
    assert list(signature.bind_partial(*ordered).arguments) == ordered
    signature.bind(**{own.name: None for own in named if own.default is own.empty})
    if any(own.kind == own.VAR_KEYWORD for own in released):
        signature.bind_partial(any_other_keyword=None)


@pytest.mark.parametrize(
    "changed",
    [
        lambda a, c=1, *, d=1: None,
        lambda b, a=1, *, d=1: None,
        lambda a, *, b=1, d=1: None,
        lambda a, b, *, d=1: None,
        lambda a, b=1, *, d=1, e: None,
        lambda a, b=1, **others: None,
    ],
    ids=["renamed", "reordered", "keyword only", "default lost", "newly required", "dropped"],
)
def test_a_changed_signature_is_noticed(changed):
    require_same_calls(lambda a, b=2, new=3, *, d=4: None, "a, b=..., *, d=...")
    with pytest.raises((AssertionError, TypeError)):
        require_same_calls(changed, "a, b=..., *, d=...")


def test_the_package_exports_the_same_names():
    assert set(PROMISED["exports"]) <= set(mi.__all__)
    assert all(hasattr(mi, name) for name in PROMISED["exports"])


@pytest.mark.parametrize(("path", "parameters"), PROMISED["names"].items(), ids=PROMISED["names"])
def test_an_import_path_resolves_with_its_parameters(path, parameters):
    thing = pkgutil.resolve_name(path)
    if parameters:
        require_same_calls(thing, parameters)


def test_results_have_their_attributes():
    with shortened():
        results = setting.results()
    promised = [(maker, name) for maker, names in PROMISED["attributes"].items() for name in names]
    assert [(maker, name) for maker, name in promised if not hasattr(results[maker], name)] == []


@pytest.mark.parametrize("command", PROMISED["options"])
def test_a_command_takes_its_options(command):
    # The options are parsed before --help acts, and their values are not yet looked at.
    options = [own.replace("=", "=1") for own in PROMISED["options"][command]]
    assert main([command, *options, "--help"]) == 0
    assert main([command, *options, "--unheard-of", "--help"]) == 2


@pytest.mark.parametrize("prior", ["default", "published", "fixed"])
def test_every_study_key_is_accepted(prior):
    text = (FOLDER / "every_key.toml").read_text("utf-8")
    used = {key for pair in re.findall(r"(\w+) =|^\[+(\w+)", text, re.MULTILINE) for key in pair}
    assert set(PROMISED["study_keys"]) <= used
    check_study(text.replace('name = "fixed"', f'name = "{prior}"'))


@pytest.mark.parametrize("page", PROMISED["toml"])
def test_a_released_study_is_valid(page):
    check_study("\n".join(PROMISED["toml"][page]))


@pytest.mark.parametrize("page", pages_since_changed())
def test_a_released_page_runs(page):
    with shortened():
        given = setting.the_readers_own(page)
    run_blocks(PROMISED["python"][page], given)
