"""Imputations that were made elsewhere, and tables to publish."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute.table.files import write_completed


def versions(m=3, n=60):
    rng = np.random.default_rng(1)
    gap, other = np.arange(n) % 3 == 0, np.arange(n) % 2 == 0
    base = pd.DataFrame({"no": np.arange(n) + 100, "g": np.where(other, "a", "b"), "w": 2.0})
    return [
        base.assign(
            c=np.where(gap, "uvw"[t], "u"),
            y=np.where(gap, rng.integers(50, size=n) + 100 * t, np.arange(n)),
            asked=np.where(other, np.nan, np.where(gap, t + 0.5, 1.25)),
        )
        for t in range(m)
    ]


TABLES = versions()
ESTIMANDS = [mi.Mean("y", by="g"), mi.Mean("asked"), mi.Proportion("c")]


@pytest.mark.parametrize(
    "dtypes",
    [{}, {"y": "Int16", "c": "category", "asked": "float32"}, {"y": "datetime64[s]", "c": object}],
)
def test_the_tables_come_back_as_they_were(dtypes):
    given = [
        own.astype(
            {k: pd.CategoricalDtype([*"wvu"]) if v == "category" else v for k, v in dtypes.items()}
        ).assign(flag=own["c"] == "v")
        for own in TABLES
    ]
    given = [own.set_axis(own["no"].rename("id")) for own in given]
    imputations = mi.Imputations.from_tables([given[0], given[1].iloc[::-1], given[2]])
    for got, expected in zip(imputations, given, strict=True):
        assert_frame_equal(got, expected)
    assert imputations.gaps("asked").sum() == 10  # and not the cells that are blank in all


def test_each_implicate_may_have_its_own_weights():
    given = [own.assign(w=own["w"] + t) for t, own in enumerate(TABLES)]
    got = mi.Imputations.from_tables(given, design=mi.Design("w")).pool(mi.Total("no"))
    assert got["estimate"].item() == pytest.approx(3 * given[0]["no"].sum())


@pytest.mark.parametrize(
    ("name", "layout"), [("a.csv", "mice"), ("a.parquet", "mice"), ("a.dta", "stata")]
)
def test_what_was_written_is_read(tmp_path, name, layout):
    made = mi.Imputations.from_tables(TABLES)
    write_completed(tmp_path / name, made.original, made, layout=layout)
    again = mi.read_completed(tmp_path / name)
    assert again.columns == made.columns
    assert_frame_equal(again.pool(ESTIMANDS), made.pool(ESTIMANDS))


def test_implicates_plausible_values_and_files_are_read(tmp_path):
    expected = mi.Imputations.from_tables(TABLES).pool(ESTIMANDS[0])
    long = pd.concat(own.assign(k=t) for t, own in enumerate(TABLES)).sample(frac=1, random_state=1)
    wide = TABLES[0][["g"]].assign(**{f"PV{t + 9}Y": own["y"] for t, own in enumerate(TABLES)})
    for t, own in enumerate(TABLES):
        own.to_csv(tmp_path / f"{t}.csv", index=False)
    for read in (
        mi.read_completed(long, imputation="k", id="no"),
        mi.read_completed(wide, plausible={"y": "PV*Y"}),
        mi.read_completed(sorted(tmp_path.iterdir())),
    ):
        assert_allclose(read.pool(ESTIMANDS[0]), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mi.Imputations.from_tables(TABLES[0]), "2 or more"),
        (lambda: mi.Imputations.from_tables([TABLES[0], TABLES[1][1:]]), "Table 2 has 59 rows"),
        (lambda: mi.Imputations.from_tables([TABLES[0], TABLES[1].assign(z=1)]), "column 'z'"),
        (lambda: mi.read_completed(TABLES[0]), "No column numbers the imputations"),
        (lambda: mi.read_completed(TABLES[0], imputation="g", id="no"), "the same rows"),
        (lambda: mi.read_completed(TABLES[0], plausible={"z": "PV*"}), "no column 'PV"),
        (lambda: mi.tabulate(mi.Imputations.from_tables(TABLES), len), "estimands such as"),
    ],
)
def test_faulty_tables_are_explained(call, message):
    with pytest.raises(mi.MnarImputeError, match=message):
        call()


@pytest.fixture(scope="module")
def published():
    sizes = {"sound": 100, "=1+1": 20, "007": 3, "giant": 40, "imputed": 40}
    n = pd.Series(np.repeat(list(sizes), list(sizes.values())))
    y = pd.Series(10.0 + n.index % 3).mask(n.index == 130, 1e5)
    tables = [pd.DataFrame({"n": n, "y": y + t * (n == "imputed")}) for t in (0, 0.1)]
    estimands = [mi.Mean("y", by="n"), mi.Mean("y > 1000", by="n", where="n in ['giant', 'sound']")]
    return mi.tabulate({"MAR": mi.Imputations.from_tables(tables)}, estimands)


def test_cells_are_described_and_flagged(published):
    assert list(published.columns[:4]) == ["scenario", "n_", "measure", "estimate"]
    assert published[["n_", "n", "flag", "reason"]].to_numpy().tolist() == [
        ["007", 3, "disclosive", "under 5 answers; n under 30"],
        ["=1+1", 20, "unreliable", "n under 30"],
        ["giant", 40, "disclosive", "two rows dominate; CV over 30%"],
        ["imputed", 40, "disclosive", "under 5 answers; mostly imputed"],
        ["sound", 100, "", ""],
        ["giant", 40, "disclosive", "under 5 answers"],
        ["sound", 100, "", ""],
    ]
    assert published["imputed_share"].tolist()[:5] == [0, 0, 0, 1, 0]


def test_text_stays_text_in_a_workbook_and_a_csv(published, tmp_path):
    for name in ("t.xlsx", "t.csv"):
        mi.write_tabulation(tmp_path / name, published, title="=A1")
        with pytest.raises(mi.FileError, match="exists already"):
            mi.write_tabulation(tmp_path / name, published)
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    texts = [(sheet[at].value, sheet[at].data_type) for at in ("A1", "B3", "B4")]
    assert texts == [("=A1", "s"), ("007", "s"), ("=1+1", "s")]
    assert sheet["D3"].value == pytest.approx(published["estimate"].iloc[0])
    assert (sheet["L3"].value, sheet["D7"].number_format) == (3, "#,##0.000")
    assert pd.read_csv(tmp_path / "t.csv")["n_"].tolist()[:2] == ["007", "'=1+1"]
