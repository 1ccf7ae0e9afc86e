"""Replicates, totals and the new estimands through a fit, its scenarios and the command line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.study import read_study, study_of

pytestmark = pytest.mark.filterwarnings(
    "ignore::mnarimpute.ConvergenceWarning", "ignore:.*lies beyond all the answers"
)
QUICK = {"chains": 2, "warmup": 30, "sweeps": 25, "threads": 1, "rng": 1}
RUN = ["--m", "3", "--threads", "1", "--no-sweep"]
REPLICATED = {"weights": "w", "replicates": "w*", "replication": "fay"}
TOTALS = {"band": {1: 700, 2: 200}, "staff": 22_000}
GAP = mi.Contrast(mi.Mean("sales", by="band"), {"gap": "mean(sales)[band=1] - mean(sales)[band=2]"})
ESTIMANDS = [
    mi.Mean("sales > 1000", by="cut(staff, [20])", where="band == 1"),
    GAP,
    mi.Correlation("staff", "sales"),
    mi.Regression("I(sales > 1000) ~ band", "logistic", exponentiate=True),
    mi.Margins("sales ~ staff + C(band)", at={"band": [1, 2]}),
    mi.Quantile("sales", 0.5),
]
MORE = mi.Scale("sales", 1.2)


@pytest.fixture(scope="module")
def public(firms):
    signs = np.random.default_rng(2).choice([-1, 1], (12, len(firms)))
    return firms.assign(**{f"w{r}": firms["w"] * (1 + own / 2) for r, own in enumerate(signs, 1)})


@pytest.fixture(scope="module")
def fit(public):
    return mi.fit(
        public, design=mi.Design(**REPLICATED, totals=TOTALS, calibration="raking"), **QUICK
    )


def test_replicates_are_never_covariates(fit, public):
    assert fit.covariates == ["band", "w", "staff"]
    with pytest.raises(mi.DataError, match="'w3' is a replicate weight"):
        mi.inspect(public, covariates=["w3"], design=fit.design)


@pytest.mark.parametrize("design", [None, mi.Design(weights="w")])
def test_undeclared_replicates_stop_the_fit(public, design):
    with pytest.raises(mi.DoubtError, match=r"12 columns from 'w1' to 'w12'.*replicates='w\*'"):
        mi.fit(public, design=design)
    with pytest.raises(mi.DataError, match="look like replicate weights"):
        mi.Imputations.from_tables([public, public], design=design)
    unused = mi.inspect(public, design=design, columns={"w1": mi.Column("identifier")})
    assert not unused.doubts
    assert "w7" not in unused.decisions()["covariates"]


def test_faulty_totals_of_an_item_are_refused_before_the_fit(firms):
    totals = {"band": TOTALS["band"], "sales > 1000": {True: 400, False: 400}}
    with pytest.raises(mi.DataError, match="The totals conflict"):
        mi.inspect(firms, design=mi.Design("w", totals=totals))


def test_other_numbered_columns_raise_no_doubt(firms):
    rng, n = np.random.default_rng(1), len(firms)
    body = rng.normal(70, 10, n)
    columns = {f"q{k}": rng.integers(1, 6, n) for k in range(20)}
    columns |= {f"weight{k}": body + rng.normal(0, 1, n) for k in range(10)} | {"weight": body}
    columns |= {f"month{k}": firms["staff"] * rng.lognormal(0, 0.3, n) for k in range(12)}
    assert not mi.inspect(firms.assign(w=3.0, **columns), design=mi.Design(weights="w")).doubts


def test_every_estimand_is_compared_saved_and_repeated(fit, command, tmp_path):
    table = mi.compare(fit, {"MAR": mi.MAR(), "Sales +20%": MORE}, ESTIMANDS, m=3, rng=1)
    assert table[["estimate", "std_error"]].notna().all(axis=None)
    assert table.xs("Sales +20%")["reached"].all()
    assert table.xs("MAR")["imputed_share"].iloc[1:].between(0.05, 0.6).all()
    fit.save(tmp_path / "fit.mnar")
    assert mi.load(tmp_path / "fit.mnar").design == fit.design
    study, out = tmp_path / "s.toml", tmp_path / "out"
    study.write_text(study_of(fit, {"Sales +20%": MORE}, ESTIMANDS, m=3).text())
    assert read_study(study).estimands_for(fit) == ESTIMANDS
    assert command("run", tmp_path / "fit.mnar", "--study", study, "--out", out).status == 0
    assert_allclose(pd.read_csv(out / "estimates.csv")["std_error"], table["std_error"])
    assert_allclose(pd.read_csv(out / "table.csv")["upper"], table["upper"].iloc[:18])

    pooled = tmp_path / "pooled.csv"
    command("pool", out / "completed-Sales-plus-20.csv", "--study", study, "--out", pooled)
    assert_allclose(pd.read_csv(pooled)["upper"], table.xs("Sales +20%")["upper"])
    (out / "completed-mine.csv").write_text("the user's own")
    command("run", tmp_path / "fit.mnar", "--out", out, "--force", "--completed", "none", *RUN)
    assert [path.name for path in out.glob("completed*")] == ["completed-mine.csv"]


def test_a_contrast_has_a_tipping_point(fit):
    shift = lambda delta: mi.Shift("sales", delta, where="band == 1")  # noqa: E731
    target = fit.impute(shift(300), m=3, rng=1).pool(GAP)["estimate"].item()
    point = mi.tipping_point(
        fit, shift, GAP, threshold=target, within=(0, 900), points=3, m=3, rng=1
    )
    assert point.value == pytest.approx(300, abs=1)


def test_a_scenario_reaches_only_its_subpopulation_unless_it_moves_the_weights(fit, firms):
    estimands = [mi.Mean("sales", where="band == 2"), mi.Mean("staff"), GAP]
    first = [mi.Scale("sales", 1.2, where="band == 1")]
    assert mi.compare(fit, first, estimands, m=2, rng=1)["reached"].tolist()[:3] == [
        False,
        False,
        True,
    ]
    on_sales = mi.fit(firms, design=mi.Design("w", totals={"1": 900, "sales": 1.1e6}), **QUICK)
    table = mi.compare(on_sales, [mi.MAR(), MORE], mi.Mean("staff"), m=2, rng=1)
    assert table["reached"].iloc[1]
    assert table["estimate"].iloc[1] < table["estimate"].iloc[0]


@pytest.mark.parametrize("design", [{"weights": "w"}, REPLICATED])
def test_the_respondents_alone_are_calibrated_too(public, design):
    """Their own sample, calibrated, differs only in the count of rows that the variance uses."""
    data, design = (
        public if "replicates" in design else public.iloc[:, :5],
        mi.Design(**design, totals=TOTALS),
    )
    fit = mi.fit(data, design=design, **QUICK)
    got = mi.compare(fit, [mi.MAR()], mi.Total("sales"), m=2).iloc[-1]
    alone = mi.estimate(data.dropna(), mi.Total("sales"), design=design).iloc[0]
    assert got["estimate"] == pytest.approx(alone["estimate"])
    assert got["std_error"] == pytest.approx(alone["std_error"], rel=0.005)
    if design.replicates:
        own = mi.compare(fit, [mi.MAR()], lambda t, w: w @ t["sales"], m=2).iloc[-1]
        assert own["std_error"] == pytest.approx(alone["std_error"])


def test_pool_reads_plausible_values_and_keeps_its_input(public, command, tmp_path):
    wide = public.drop(columns="sales").assign(PV1=public["staff"], PV2=public["staff"] + 2)
    wide.to_csv(file := tmp_path / "pv.csv", index=False)
    options = [
        "--plausible",
        "score=PV*",
        "--weights",
        "w",
        "--replicates",
        "w*",
        "--replication",
        "fay",
    ]
    result = command(
        "pool", file, *options, "--mean", "score", "--by", "band", "--out", tmp_path / "t.xlsx"
    )
    assert "mean(score)[band=2]" in result.out
    got = pd.read_excel(tmp_path / "t.xlsx", header=1, engine="calamine")["estimate"].dropna()
    assert_allclose(got, public.groupby("band")["staff"].mean() + 1)
    assert command("pool", file, *options, "--out", file, "--force").status == 1
    assert "PV1" in pd.read_csv(file)


@pytest.fixture(scope="module")
def by_group(public, tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    public.to_csv(folder / "public.csv", index=False)
    design = [word for key, value in REPLICATED.items() for word in (f"--{key}", value)]
    arguments = ["--out", str(folder / "out"), "--by", "band", "--sweeps", "40", *design, *RUN]
    assert main(["run", str(folder / "public.csv"), *arguments]) == 0
    return folder


def test_fits_by_group_are_reported_saved_and_repeated(by_group, command, tmp_path):
    out, distributed = by_group / "out", pytest.importorskip("distributed")
    assert "fitted in each of 2 groups" in (out / "report.html").read_text("utf-8")
    fits, written = mi.load(out / "fit.mnar"), pd.read_csv(out / "estimates.csv")
    assert list(fits) == [1, 2]
    assert "w3" not in fits[1].covariates
    pooled = fits.impute(m=3, rng=fits.seed).pool(mi.Mean("sales"))
    assert pooled["upper"].item() == pytest.approx(written["upper"][0])
    command("run", out / "fit.mnar", "--out", tmp_path / "saved", *RUN)
    local = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        options = ["--study", out / "study.toml", "--scheduler", cluster.scheduler_address]
        command("run", by_group / "public.csv", *options, "--out", tmp_path / "dask")
        assert cluster.scheduler.n_tasks > 0
    for name in ("saved", "dask"):
        assert pd.read_csv(tmp_path / name / "estimates.csv").equals(written)
    assert "one model of the whole table" in command("explore", out / "fit.mnar").remarks[-1]
