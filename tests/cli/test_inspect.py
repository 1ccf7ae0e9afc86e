"""`inspect`, the advice for doubts, and the study that holds a run's decisions."""

import hashlib
import re
import shlex
import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import mnarimpute as mi
from mnarimpute.study import read_study, study_of

QUICK = ["--m", 2, "--threads", 1, "--sweeps", 10, "--no-sweep"]
pytestmark = pytest.mark.filterwarnings("ignore::mnarimpute.MnarImputeWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def people(seed=1, n=300):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.arange(1, n + 1), "age": rng.integers(5, 80, n)})
    table["a"], table["b"] = rng.lognormal(7, 0.5, (2, n)).round()
    table["total"] = table["a"] + table["b"]
    return table.assign(a=table["a"].mask(rng.random(n) < 0.2)), rng


def doubtful(kind):
    table, rng = people()
    n, some = len(table), rng.random(len(table)) < 0.12
    if kind == "codes":
        table["it's, é"] = np.where(some, rng.choice([8, 9], n), rng.integers(1, 5, n))
    elif kind == "decimal code":
        table["bmi"] = np.where(some, 999.9, rng.normal(25, 3, n).round(1))
    elif kind == "refusals":
        refused = rng.choice(["Refused", "Don't know"], n)
        table["vote"] = np.where(some, refused, rng.choice(["Yes", "No"], n))
        table.loc[:9, "vote"] = None
    elif kind == "sum":
        table["total"] = table[["a", "b"]].sum(axis=1)
    elif kind == "zero":
        table["total"] = (table["a"] * 1.21).round(2).fillna(0)
    elif kind == "counter":
        table = table.drop(columns=["id", "total"])
        table["no"] = rng.choice(80_000, n, replace=False) + 90_000 * table["a"].isna()
    elif kind == "skip":
        table = table[["age", "b"]].assign(b=table["b"].where(table["age"] >= 20))
    elif kind == "too large":
        table["rate"] = np.where(some, np.inf, rng.random(n))
        table.loc[:9, "rate"] = None
    return table


def saved(table, suffix):
    if suffix == "sav":
        labels = dict(enumerate(table["vote"].dropna().unique(), 1))
        coded = table.assign(vote=table["vote"].map({v: k for k, v in labels.items()}))
        pyreadstat.write_sav(coded, "s.sav", variable_value_labels={"vote": labels})
    elif suffix == "parquet":
        table.astype({name: "float32" for name in table if name == "bmi"}).to_parquet("s.parquet")
    else:
        marks = {"sep": ";", "decimal": ","} if suffix == "txt" else {}
        table.to_csv(f"s.{suffix}", index=False, **marks)
    return [f"s.{suffix}", *["--decimal", ","] * (suffix == "txt")]


DOUBTS = [
    *((kind, "csv") for kind in ("codes", "refusals", "sum", "zero", "counter", "skip")),
    *(("decimal code", suffix) for suffix in ("csv", "txt", "parquet")),
    ("refusals", "sav"),
    ("refusals", "parquet"),
    ("too large", "parquet"),
]


@pytest.mark.parametrize(("kind", "suffix"), DOUBTS)
def test_each_printed_reading_settles_its_doubt_as_pasted(command, kind, suffix):
    file = saved(doubtful(kind), suffix)
    stopped = command("run", *file, "--out", "o")
    assert stopped.status == 1
    assert "Column(" not in "".join(stopped.remarks)
    readings = [line.partition(": ")[2] for line in stopped.remarks if line.startswith("  If ")]
    assert readings
    studies = set()
    for pasted in readings:
        result = command("inspect", *file, *shlex.split(pasted), "--force")
        assert (result.status, "DOUBT" in result.out) == (0, False), pasted
        studies.add(read_study("s.study.toml").text())
    assert len(studies) == len(readings)


@pytest.mark.parametrize(("kind", "suffix"), DOUBTS)
def test_each_commented_line_settles_its_doubt(command, tmp_path, kind, suffix):
    file = saved(doubtful(kind), suffix)
    assert "IN DOUBT" in command("inspect", *file).out
    text = (tmp_path / "s.study.toml").read_text("utf-8")
    assert command("run", file[0], "--study", "s.study.toml", "--out", "o").status == 1
    lines = re.findall(r"^# \w+ = .*", text, re.MULTILINE)
    assert lines
    for line in lines:
        (tmp_path / "edited.toml").write_text(text.replace(line, line[2:]), "utf-8")
        study = read_study("edited.toml")
        assert study.inspect(study.read(file[0])).doubts == [], line


def test_a_code_for_one_column_leaves_the_others_whole_and_adds_to_the_study(command, tmp_path):
    table, rng = people()
    table["region"] = rng.integers(1, 10, 300)
    for name in ("sat", "fit"):
        table[name] = np.where(rng.random(300) < 0.12, 9, rng.integers(1, 5, 300))
    table.to_csv("s.csv", index=False)
    assert (
        "  If that means no answer: --missing sat=9"
        in command("run", "s.csv", "--out", "o").remarks
    )
    (tmp_path / "s.toml").write_text('[file]\nmissing = ["fit=9"]')
    result = command(
        "run", "s.csv", "--study", "s.toml", "--missing", "sat=9", "--out", "o", *QUICK
    )
    nines = (table == 9).sum()
    assert f"blank: {nines['sat']} in 'sat', {nines['fit']} in 'fit'." in result.remarks[0]
    data = mi.load("o/fit.mnar").data
    assert nines[["id", "age", "region"]].all()
    assert data[["id", "age", "region"]].equals(table[["id", "age", "region"]])


def test_inspect_replaces_nothing_unasked(command, tmp_path):
    people()[0].to_csv("s.csv", index=False)
    assert "total = a + b (found)" in command("inspect", "s.csv").out
    (study := tmp_path / "s.study.toml").write_text("m = 3")
    again = command("inspect", "s.csv")
    assert (again.status, "identifier" in again.out, "--force" in again.remarks[-1]) == (
        0,
        True,
        True,
    )
    assert "--force" in command("inspect", "s.csv", "--out", study).remarks[0]
    for arguments in (["--out", "s.csv"], ["--study", study]):
        assert "is an input" in command("inspect", "s.csv", *arguments, "--force").remarks[-1]
    assert study.read_text() == "m = 3"


def test_the_study_holds_every_decision_and_repeats_the_run(command, tmp_path):
    table, rng = people()
    table["hours"] = rng.normal(35, 5, 300).round()
    table["hours"] = table["hours"].where((table["age"] >= 20) & (rng.random(300) < 0.9))
    table["area"] = pd.Series(rng.choice(["01", "02", "07"], 300)).mask(rng.random(300) < 0.1)
    table.to_csv("s.csv", index=False)
    first = command("run", "s.csv", "--out", "first", "--screen", *QUICK)
    study = tomllib.loads((tmp_path / "first/study.toml").read_text())
    digest = hashlib.sha256((tmp_path / "s.csv").read_bytes()).hexdigest()
    assert study["input"] == {"name": "s.csv", "sha256": digest}
    assert (study["items"], study["rules"]) == (["a", "hours", "area"], ["total = a + b"])
    assert study["columns"]["hours"]["applies"] == "age >= 20"
    fit = mi.load("first/fit.mnar")
    assert study_of(fit).input == study_of(fit, file="s.csv").input
    assert study_of(fit).columns == read_study("first/study.toml").columns

    for file in ("s.csv", "first/fit.mnar"):
        again = command("run", file, "--study", "first/study.toml", "--out", "again", "--force")
        for name in ("estimates.csv", "completed.csv"):
            assert (tmp_path / "again" / name).read_bytes() == (
                tmp_path / "first" / name
            ).read_bytes()
        assert "checksum" not in "".join(again.remarks)
        for result in (first, again):
            assert "Asked only where age >= 20: 'hours'" in result.out
    assert "age >= 20" in command("inspect", "first/fit.mnar").out


def test_the_next_wave_keeps_an_identity_that_it_would_not_show(command, tmp_path):
    people(1, 80)[0].to_csv("one.csv", index=False)
    second = people(2, 80)[0]
    wrong = second.dropna().index[:5]
    second.loc[wrong, "total"] += 50
    second.to_csv("two.csv", index=False)
    assert not mi.inspect(second).decisions()["rules"]

    command("run", "one.csv", "--out", "one", *QUICK)
    result = command("run", "two.csv", "--study", "one/study.toml", "--out", "two")
    assert "written for 'one.csv'" in result.remarks[0]
    assert pd.read_csv("two/violations.csv")[".id"].tolist() == (wrong + 1).tolist()
    imputed = pd.read_csv("two/completed.csv").query("`.imp` > 0 and a_imputed == 1")
    assert (imputed["a"] + imputed["b"]).tolist() == imputed["total"].tolist()
    assert read_study("two/study.toml").content()["input"]["name"] == "two.csv"


@pytest.mark.parametrize("name", ["weight", "pw", "finalwt", "WTMEC2YR"])
def test_the_terminal_says_that_a_weight_goes_unused(command, firms, name):
    firms.rename(columns={"w": name}).to_csv("s.csv", index=False)
    told = command("run", "s.csv", "--out", "o", *QUICK).out
    assert f"Estimates are unweighted. If '{name}'" in told
    assert f"--weights {name}" in told
    assert "unweighted" not in command("inspect", "s.csv", "--weights", name).out
