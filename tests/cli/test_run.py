import errno
import os
import signal
import subprocess
import sys
import time
import tomllib

import numpy as np
import pandas as pd
import pytest

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.study import Study

DESIGN = ["--weights", "w", "--strata", "band"]
QUICK = ["--m", "3", "--threads", "1"]
POOLED = ["estimate", "std_error", "df", "lower", "upper", "p_value", "fmi", "mc_error"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def first(survey, tmp_path_factory):
    """A run with no seed, and with its report."""
    out = tmp_path_factory.mktemp("run") / "out"
    assert main(["run", str(survey), "--out", str(out), *DESIGN, *QUICK]) == 0
    return out


@pytest.fixture
def unfittable(monkeypatch):
    monkeypatch.setattr(Study, "fit", lambda *_, **__: pytest.fail("The fit was started."))


def test_a_run_writes_its_files(first):
    names = {"estimates.csv", "report.html", "completed.csv", "fit.mnar", "study.toml"}
    assert set(contents(first)) == names | {"completed.csv.R", "table.csv", "table.xlsx"}
    assert "sales" in (first / "report.html").read_text(encoding="utf-8")
    estimates = pd.read_csv(first / "estimates.csv")
    assert list(estimates) == ["scenario", "term", *POOLED]
    assert estimates.query("scenario == 'MAR'")["term"].tolist() == ["mean(sales)", "total(sales)"]
    assert estimates["scenario"].nunique() == 10  # MAR, six rungs, two proxies and the baseline


def test_the_estimates_are_those_of_the_completed_data(first, firms):
    long = pd.read_csv(first / "completed.csv", dtype={"firm": str})
    assert long["firm"].tolist() == firms["firm"].tolist() * 4
    totals = (long["w"] * long["sales"]).groupby(long[".imp"]).sum()
    estimates = pd.read_csv(first / "estimates.csv", index_col=[0, 1])["estimate"]
    assert estimates["MAR", "total(sales)"] == pytest.approx(totals[1:].mean(), rel=1e-12)


def test_the_written_study_repeats_the_run(first, survey, command, tmp_path):
    result = command("run", survey, "--study", first / "study.toml", "--out", tmp_path)
    for name in ("estimates.csv", "completed.csv", "study.toml"):
        assert (tmp_path / name).read_bytes() == (first / name).read_bytes()
    assert "total(sales)" in result.out
    assert "\x1b" not in result.out + "".join(result.remarks)


def test_a_saved_fit_takes_new_scenarios_and_a_tipping_point(first, command, tmp_path, unfittable):
    fit = mi.load(first / "fit.mnar")
    mar = fit.impute(m=3, rng=5).pool(mi.Mean("sales"))["estimate"].item()
    blank_share = np.average(fit.data["sales"].isna(), weights=fit.data["w"])
    (study := tmp_path / "s.toml").write_text(
        '[scenarios.more]\nkind = "shift"\ny = "sales"\ndelta = 100\n'
        '[[tipping_points]]\nvary = {kind = "shift", y = "sales"}\nwithin = [0, 1000]\n'
        f'estimand = {{kind = "mean", y = "sales"}}\nthreshold = {mar + 400 * blank_share}\n'
    )
    out, options = tmp_path / "out", ["--seed", 5, "--no-sweep", *QUICK]
    command("run", first / "fit.mnar", "--study", study, "--out", out, *options)
    assert pd.read_csv(out / "tipping_points.csv")["value"].item() == pytest.approx(400, abs=1)
    plain, more = (pd.read_csv(out / name) for name in ("completed.csv", "completed-more.csv"))
    assert (more["sales"] - plain["sales"]).dropna().eq(100 * plain["sales_imputed"]).sum() > 500
    written = tomllib.loads((out / "study.toml").read_text())
    assert (written["seed"], written["imputation_seed"]) == (fit.seed, 5)

    command("run", first / "fit.mnar", "--out", out, "--force", "--completed", "dta", *options)
    assert {name for name in contents(out) if "completed" in name or "tip" in name} == {
        "completed.dta"
    }


def test_a_saved_fit_refuses_settings_that_it_was_not_fitted_with(first, command, tmp_path):
    result = command("run", first / "fit.mnar", "--out", tmp_path, "--weights", "staff")
    assert result.status == 1
    assert "fitted with another setting of design" in result.remarks[0]


def test_options_reach_the_reader_and_the_model(firms, command, tmp_path):
    name = "[red]a, b[/] :smile:"
    odd = firms.fillna(-99).rename(columns={"sales": name})
    odd.to_csv(file := tmp_path / "odd.csv", sep=";", decimal=",", index=False)
    options = ["--out", tmp_path / "o", "--items", f'"{name}"', "--covariates", "staff", *QUICK]
    assert f"--missing '{name}=-99'" in command("run", file, *options).remarks[-2]

    result = command("run", file, *options, "--missing", -99, "--rule", f"`{name}` <= 60 * staff")
    assert f"mean({name})" in result.out
    imputed = pd.read_csv(tmp_path / "o/completed.csv", decimal=",").query("`.imp` > 0")
    imputed = imputed[imputed[f"{name}_imputed"] == 1]
    assert len(imputed) == 3 * firms["sales"].isna().sum()
    assert (imputed[name] <= 60 * imputed["staff"]).all()
    breaking = np.flatnonzero(firms["sales"] > 60 * firms["staff"]) + 1
    assert pd.read_csv(tmp_path / "o/violations.csv")[".id"].tolist() == breaking.tolist()


def test_earlier_output_is_refused_before_the_fit(first, survey, command, unfittable):
    before, result = contents(first), command("run", survey, "--out", first)
    assert result.status == 1
    assert "--force" in result.remarks[0]
    assert contents(first) == before


@pytest.mark.parametrize("name", ["completed.csv", "estimates.csv"])
def test_the_input_is_never_replaced(survey, command, tmp_path, name, unfittable):
    (tmp_path / name).write_bytes(survey.read_bytes())
    result = command("run", tmp_path / name, "--out", tmp_path, "--force")
    assert "is an input" in result.remarks[0]
    assert contents(tmp_path) == {name: survey.read_bytes()}


def test_a_misspelt_column_is_refused_before_the_fit(survey, command, tmp_path, unfittable):
    (tmp_path / "s.toml").write_text('[scenarios.up]\nkind = "scale"\ny = "sale"\nfactor = 2')
    result = command("run", survey, "--study", tmp_path / "s.toml", "--out", tmp_path / "o")
    assert result.remarks == [
        "Error: Scenario 'up': There is no column 'sale' for y. Did you mean 'sales'?"
    ]
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(
    ("failure", "status", "word"),
    [(OSError(errno.ENOSPC, "No space left"), 1, "No space"), (KeyboardInterrupt(), 130, "Stop")],
)
def test_a_failure_while_writing_leaves_earlier_output_whole(
    first, survey, command, monkeypatch, failure, status, word
):
    def fail(*_):
        raise failure

    before = contents(first)
    monkeypatch.setattr(Study, "text", fail)  # the last file to be written
    result = command("run", survey, "--out", first, "--force", "--no-sweep", *QUICK)
    assert result.status == status
    assert word in result.remarks[-1]
    assert contents(first) == before


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_kill_leaves_earlier_output_whole(survey, tmp_path, name):
    (tmp_path / "estimates.csv").write_text("earlier")
    arguments = ["run", survey, "--out", tmp_path, "--force", "--sweeps", "10000000", *QUICK]
    with subprocess.Popen([sys.executable, "-m", "mnarimpute", *arguments]) as process:
        while process.poll() is None and not list(tmp_path.glob(".*.partial")):
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
    left = [path.name for path in tmp_path.iterdir()]
    assert process.returncode == (130 if name == "SIGTERM" else -9)
    assert [file for file in left if name == "SIGTERM" or file[0] != "."] == ["estimates.csv"]
    assert (tmp_path / "estimates.csv").read_text() == "earlier"


def test_the_report_gets_the_lead_the_file_and_the_warnings(command, survey, tmp_path, monkeypatch):
    monkeypatch.setattr("mnarimpute.cli.analysis.write_report", mi.write_report)
    (study := tmp_path / "study.toml").write_text(
        """
        headline = "mean(staff)"
        sweep = false
        scenarios.up = {kind = "scale", y = "sales", factor = 2}
        estimands = [
            {kind = "mean", y = "sales"},
            {kind = "mean", y = "staff"},
            {kind = "quantile", y = "sales", q = 0.9999},
        ]
        """
    )
    done = command("run", survey, "--study", study, "--out", tmp_path / "out", *DESIGN, *QUICK)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "means for the mean of staff" in page
    assert "firms.csv" in page
    for text in (page, " ".join(done.remarks)):
        assert "as the quantile is the largest" in text
    assert "Only report.html is checked for disclosure" in done.out
