"""Completed data, the formula guard, and output that is whole or absent."""

import csv
import errno
import os
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from mnarimpute.errors import DataError, FileError
from mnarimpute.table.files import atomic_file, atomic_folder, write_completed, write_table

ORIGINAL = pd.DataFrame(
    {"id": ["007", "008"], "net.pay": [-1.5, np.nan], "exports": [None, "no"], "n": [np.nan, 1e12]}
)
COMPLETED = [ORIGINAL.fillna({"net.pay": value, "exports": "no"}) for value in (0.1, 2)]


def test_long_form_for_mice(tmp_path):
    write_completed(tmp_path / "long.csv", ORIGINAL, COMPLETED, layout="mice")
    assert (tmp_path / "long.csv").read_text().splitlines() == [
        '".imp",".id","id","net.pay","exports","n","net.pay_imputed","exports_imputed"',
        '0,1,"007",-1.5,NA,NA,0,0',
        '0,2,"008",NA,"no",1000000000000,0,0',
        '1,1,"007",-1.5,"no",NA,0,1',
        '1,2,"008",0.1,"no",1000000000000,1,0',
        '2,1,"007",-1.5,"no",NA,0,1',
        '2,2,"008",2,"no",1000000000000,1,0',
    ]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".dta"])
def test_long_form_for_stata(tmp_path, suffix):
    path = tmp_path / f"long{suffix}"
    write_completed(path, ORIGINAL, COMPLETED, layout="stata")
    table = {
        ".csv": lambda: pd.read_csv(path, dtype={"id": str}, keep_default_na=False, na_values=""),
        ".parquet": lambda: pd.read_parquet(path),
        ".dta": lambda: pyreadstat.read_dta(path)[0],
    }[suffix]()
    assert table["mi_m"].tolist() == [0, 0, 1, 1, 2, 2]
    assert table["mi_id"].tolist() == [1, 2] * 3
    assert table["id"].tolist() == ["007", "008"] * 3
    np.testing.assert_array_equal(table["net_pay"], [-1.5, np.nan, -1.5, 0.1, -1.5, 2])
    assert table["net_pay_imputed"].tolist() == [0, 0, 0, 1, 0, 1]
    assert table["exports"].isna().tolist() == [True] + [False] * 5


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".dta"])
@pytest.mark.filterwarnings("error")
def test_every_kind_of_column_can_be_written(tmp_path, suffix):
    original = pd.DataFrame(
        {
            "if": pd.array([1, None], "Int64"),
            "long id": [2**60 + 1, 2],
            "flag": pd.array([True, None], "boolean"),
            "size": pd.Categorical([10, None]),
            "día": pd.to_datetime(["2024-01-31 10:00", None], utc=True),
            "mixed": [1, "a"],
            "nothing": [None, None],
            2019: [0.5, 1.5],
        },
        index=pd.Index(["x", "y"], name="firm"),
    )
    path = tmp_path / f"long{suffix}"
    write_completed(path, original, [original.ffill()], layout="stata")
    read = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".dta": pd.read_stata}[suffix]
    last_but_one = read(path).iloc[2]
    assert (last_but_one["vif"], last_but_one["size"], last_but_one["firm"]) == (1, 10, "x")
    assert int(last_but_one["long_id"]) == 2**60 + 1


def test_names_never_clash(tmp_path):
    original = pd.DataFrame({".imp": [5, 6], "x": [1, np.nan], "x_imputed": [7, 8]})
    write_completed(tmp_path / "long.csv", original, [original.fillna(2)], layout="mice")
    row = pd.read_csv(tmp_path / "long.csv").iloc[-1].to_dict()
    assert row == {".imp": 1, ".id": 2, ".imp_": 6, "x": 2, "x_imputed": 8, "x_imputed_": 1}


def test_tables_are_let_go_once_written(tmp_path):
    made = []

    def tables():
        for _ in range(8):
            assert sum(table() is not None for table in made) <= 1
            table = COMPLETED[0].copy()
            made.append(weakref.ref(table))
            yield table

    write_completed(tmp_path / "long.csv", ORIGINAL, tables(), layout="mice")
    assert len(pd.read_csv(tmp_path / "long.csv")) == 18


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("earlier")
    with pytest.raises(DataError, match="table 2"):
        write_completed(path, ORIGINAL, [COMPLETED[0], ORIGINAL[:1]], layout="mice")
    assert contents(tmp_path) == {"long.csv": "earlier"}
    with pytest.raises(FileError, match="must end in"):
        write_completed(tmp_path / "long.xlsx", ORIGINAL, COMPLETED, layout="mice")


def test_text_cannot_become_a_formula(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "a;=A1", "-3", 'a "b"']
    safe = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", " '=A1", "a;'=A1", "-3", 'a "b"']
    table = pd.DataFrame({"=x": cells, "level": pd.Categorical(cells), "y": -2.5}, index=cells)
    write_table(tmp_path / "t.csv", table.rename_axis("term"), index=True)
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header == ["term", "'=x", "level", "y"]
    assert rows == [[cell, cell, cell, "-2.5"] for cell in safe]


def test_a_table_without_rows_keeps_its_names(tmp_path):
    write_table(tmp_path / "t.csv", ORIGINAL[:0])
    assert (tmp_path / "t.csv").read_text() == '"id","net.pay","exports","n"\n'


def contents(folder):
    return {entry.name: entry.is_file() and entry.read_text() for entry in folder.iterdir()}


def run(folder, text, fail=False, **options):
    with atomic_folder(folder, **options) as draft:
        (draft / "a.csv").write_text(text)
        if fail:
            raise OSError(errno.ENOSPC, "No space left on device")
        (draft / "b.csv").write_text(text)


def test_output_has_ordinary_permissions(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "file").touch()
    run(tmp_path / "new" / "out", "1")
    with atomic_file(tmp_path / "file") as draft:
        draft.write_text("1")
    assert (tmp_path / "new/out").stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "plain/file").stat().st_mode


def test_other_files_in_the_folder_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.csv").write_text("mine")
    run(".", "1")
    with pytest.raises(FileError, match=r"already holds 'a.csv', 'b.csv'.*--force"):
        run(".", "2")
    with pytest.raises(FileError, match="No space left"):
        run(".", "3", fail=True, force=True)
    assert contents(tmp_path) == {"mine.csv": "mine", "a.csv": "1", "b.csv": "1"}
    run(".", "4", force=True)
    assert contents(tmp_path) == {"mine.csv": "mine", "a.csv": "4", "b.csv": "4"}


def test_refusals_come_before_the_work(tmp_path):
    run(tmp_path, "1")
    with pytest.raises(FileError, match="already holds"), atomic_folder(tmp_path, names=["a.csv"]):
        pytest.fail("the work began")
    with pytest.raises(FileError, match="is a file"), atomic_folder(tmp_path / "a.csv"):
        pytest.fail("the work began")


def test_the_input_is_never_replaced(tmp_path):
    run(tmp_path, "input")
    os.link(tmp_path / "a.csv", tmp_path / "alias.csv")
    with pytest.raises(FileError, match="is an input"):
        run(tmp_path, "2", force=True, protect=[tmp_path / "alias.csv"])
    with pytest.raises(FileError, match="is an input"):
        atomic_file(tmp_path / "a.csv", protect=[tmp_path / "a.csv"]).__enter__()
    assert set(contents(tmp_path).values()) == {"input"}


@pytest.mark.parametrize("failing", range(4))
def test_a_failure_while_moving_restores_the_earlier_output(tmp_path, monkeypatch, failing):
    run(tmp_path, "1")
    rename, calls = Path.rename, iter(range(100))

    def flaky(source, destination):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(FileError, match="No space left"):
        run(tmp_path, "2", force=True)
    assert contents(tmp_path) == {"a.csv": "1", "b.csv": "1"}
