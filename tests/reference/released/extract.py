"""Write promised.toml: the names, options, keys and examples that the manual of 0.1.0 shows.

That file records a release, so it does not change with the code. To make it again:

    mkdir /tmp/released && git archive 899e2d1 | tar -x -C /tmp/released
    (cd /tmp/released && mkdocs build)
    PYTHONPATH=/tmp/released python tests/reference/released/extract.py

Everything is read from the copy of mnarimpute that is imported, and from the manual beside it.
"""

import inspect
import pkgutil
import re
import warnings
from pathlib import Path

import setting
import tomli_w
import typer

import mnarimpute as mi
from mnarimpute.cli import app
from mnarimpute.study import distributions, entries, model

RELEASE = Path(mi.__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8")
    for page in [RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))]
}
CODE = " ".join(re.findall(r"```.*?```|`[^`\n]+`", "\n".join(PAGES.values()), re.DOTALL))
WORDS = set(re.findall(r"\w+", CODE))
ONLY_IN_THE_PAGES = {
    "table.files": ["read_table", "write_table", "write_completed", "atomic_file", "atomic_folder"],
    "views.explorer": ["explore", "serving"],
    "study": ["study_of", "read_study"],
    "selection": ["distance_correlation"],
}
# Users get these from functions, and the reference does not show how to construct them.
RESULTS = (mi.Fit, mi.Imputations, mi.MixedDraws, mi.GroupFits)


def parameters(thing):
    """The parameters of a function or class, as text without their types or defaults."""
    if not callable(thing) or thing in RESULTS:
        return ""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return ""
    bare = [
        own.replace(annotation=own.empty, default=own.empty if own.default is own.empty else ...)
        for own in inspect.signature(thing).parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "...")


def names():
    """Each path that the reference shows or a page names, with its parameters."""
    built = (RELEASE / "site/reference/index.html").read_text("utf-8")
    paths = re.findall(r'<h\d id="(mnarimpute\.[\w.]+)"', built)
    assert set(re.findall(r"^::: (\S+)", PAGES["reference.md"], re.MULTILINE)) <= set(paths)
    for module, own in ONLY_IN_THE_PAGES.items():
        assert set(own) <= WORDS
        paths += [f"mnarimpute.{module}.{name}" for name in own]
    return {path: parameters(pkgutil.resolve_name(path)) for path in paths}


def attributes():
    """The attributes of each result that the pages name."""
    everywhere = "\n".join(PAGES.values()) + " Fit.seed"  # which is in the docstring of `fit`
    searches = {
        "fit": (everywhere, r"\b[Ff]it\.(\w+)"),
        "Fit.impute": (everywhere, r"\b[Ii]mputations\.(\w+)"),
        "plan_followup": (PAGES["followup.md"], r"(?:plan|\))\.(\w+)"),
        "followup_contrast": (PAGES["followup.md"], r"\n\| `(\w+)` \|"),
        "study_of": (PAGES["study-file.md"], r"(\w+)\("),
        "plots.gaps": (PAGES["report.md"], r"\.(\w+)\("),
    }
    with warnings.catch_warnings(action="ignore"):
        results = setting.results()
    found = {}
    for maker, result in results.items():
        text, pattern = searches.get(maker, (everywhere, r"`\.(\w+)"))
        found[maker] = sorted(set(dir(result)) & set(re.findall(pattern, text)))
    return found


def options():
    """Each command's options that the pages name. One that takes a value ends in "="."""
    named = set(re.findall(r"--[a-z-]+", CODE))
    return {
        name: [
            option + ("" if parameter.is_flag else "=")
            for parameter in command.params
            for option in parameter.opts
            if option in named
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def study_keys():
    sections = [own for module in (model, entries, distributions) for own in vars(module).values()]
    keys = {key for section in sections for key in getattr(section, "model_fields", ())}
    constants = set(inspect.signature(mi.Prior).parameters)  # "any constant of `Prior`"
    return sorted(keys & (WORDS | constants))


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return {name: found for name, text in PAGES.items() if (found := pattern.findall(text))}


if __name__ == "__main__":
    promised = {
        "exports": sorted(mi.__all__),
        "study_keys": study_keys(),
        "names": names(),
        "attributes": attributes(),
        "options": options(),
        "python": blocks("python"),
        "toml": blocks("toml"),
    }
    heading = "# Written by extract.py from release 0.1.0. Do not edit.\n\n"
    text = heading + tomli_w.dumps(promised, multiline_strings=True)
    Path(__file__).with_name("promised.toml").write_text(text, "utf-8")
