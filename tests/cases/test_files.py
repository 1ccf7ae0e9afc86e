"""Files that are easily misread, and output that must give them back."""

import csv
import datetime
import struct
import subprocess
import sys
import uuid
import warnings
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import mnarimpute as mi
from mnarimpute.table.files import atomic_folder, read_table, write_completed, write_table

N = 60
rng = np.random.default_rng(5)
X = rng.normal(50, 10, N).round(1)
Y = (X + rng.normal(0, 3, N)).round(1)
GAPS = np.arange(N) % 6 == 1


def quick_fit(data, *items, **settings):
    with warnings.catch_warnings(action="ignore", category=mi.ConvergenceWarning):
        return mi.fit(data, *items, chains=1, warmup=10, sweeps=10, threads=1, rng=1, **settings)


def cycle(*cells):
    return [cells[k % len(cells)] for k in range(N)]


def with_gaps(cells):
    return ["" if gap else cell for cell, gap in zip(cells, GAPS, strict=True)]


def saved(path, rows, separator=","):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, delimiter=separator).writerows(rows)
    return path


def survey(folder, columns, separator=","):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return saved(folder / "survey.csv", rows, separator)


def text_of(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


SPELLED = {
    "activity": cycle("10.10", "10.1", "20.5"),
    "phone": [f"+4477009001{k:02}" for k in range(N)],
    "mobile": [f"+44 7700 9001{k:02}" for k in range(N)],
    "well": cycle("10E1", "10E2", "11E1", "1001"),
    "panel": cycle("TRUE", "false", "True", "FALSE", "true"),
    "day": cycle("31.01.2024", "1.2.2024"),
    "town": cycle("Ayr", "Ayr", "AYR", "Ely", "Ely", "ely", "Ely"),
    "fee": cycle("$1,200.50", "-$30", "(45)", "$7"),
    "change": cycle("+1.5", "-0.50", ".25", "1e3", "0.000000125", "12345678901.5", "3."),
    "x": [f"{x:.3f}" for x in X],
    "y": with_gaps(f"{y:.2f}" for y in Y),
}


def test_every_observed_cell_comes_back_as_it_was_written(tmp_path):
    table = read_table(survey(tmp_path, SPELLED))
    assert_array_equal(table["x"], X)
    assert table["fee"][:4].tolist() == [1200.5, -30, -45, 7]
    quick_fit(table, "y", covariates=["x"]).save(tmp_path / "fit.mnar")
    fit = mi.load(tmp_path / "fit.mnar")
    imputations = fit.impute(m=2, rng=1)
    write_completed(tmp_path / "long.csv", fit.data, imputations)
    write_table(tmp_path / "one.csv", imputations[1])
    expected = pd.DataFrame(SPELLED)
    for written in (text_of(tmp_path / "long.csv")[-N:], text_of(tmp_path / "one.csv")):
        for name in expected:
            seen = (expected[name] != "").to_numpy()
            assert written[name][seen].tolist() == expected[name][seen].tolist()
        assert_array_equal(written["y"].astype(float), imputations[1]["y"])


def test_the_command_writes_cells_as_they_were(tmp_path):
    options = ["--items", "y", "--covariates", "x", "--no-sweep", "--sweeps", "10"]
    command = ["-m", "mnarimpute", "run", survey(tmp_path, SPELLED), "--out", tmp_path / "out"]
    subprocess.run([sys.executable, *command, *options], check=True)
    written = text_of(tmp_path / "out/completed.csv")[-N:]
    for name in SPELLED.keys() - {"y"}:
        assert written[name].tolist() == SPELLED[name]


@pytest.mark.parametrize("form", ["{}", "{} kg", "€ {}", "{}%", "-{}%", "-${}"])
def test_imputed_numbers_take_the_decimal_mark_and_unit_of_the_others(tmp_path, form):
    cells = with_gaps(form.format(f"{y:.2f}".replace(".", ",")) for y in Y)
    table = read_table(survey(tmp_path, {"x": np.round(X).astype(int), "y": cells}, ";"))
    completed = quick_fit(table).impute(m=1)[0]
    write_table(tmp_path / "one.csv", completed)
    assert text_of(tmp_path / "one.csv")["y"][~GAPS].tolist() == [cell for cell in cells if cell]
    assert_array_equal(read_table(tmp_path / "one.csv")["y"], completed["y"])


def test_spellings_follow_the_rows_and_never_hide_a_change(tmp_path):
    table = read_table(survey(tmp_path, SPELLED))
    some = table.sort_values("x")[:20]
    write_table(tmp_path / "t.csv", some)
    assert text_of(tmp_path / "t.csv")["panel"].tolist() == [
        SPELLED["panel"][k] for k in some.index
    ]
    write_table(tmp_path / "t.csv", some.reset_index(drop=True).assign(fee=2.5))
    written = text_of(tmp_path / "t.csv")
    assert written["x"].tolist() == [SPELLED["x"][k] for k in some.index]
    assert set(written["fee"]) == {"2.5"}
    table.to_parquet(tmp_path / "t.parquet")  # pandas saves attrs as JSON


@pytest.mark.parametrize("cell", ["7.50", "07.5", "7.", "+7", "7e0", "-0.50", "0.0000001", "7.0"])
def test_one_odd_spelling_far_down_is_kept(tmp_path, cell):
    cells = [f"{k}.25" for k in range(3000)] + [cell]
    write_table(tmp_path / "t.csv", read_table(survey(tmp_path, {"k": range(3001), "x": cells})))
    assert text_of(tmp_path / "t.csv")["x"].tolist() == cells


def test_only_the_spellings_that_are_needed_are_kept(tmp_path):
    assert "spellings" not in read_table(survey(tmp_path, {"k": range(N), "x": X + 0.03125})).attrs
    table = read_table(survey(tmp_path, SPELLED))
    quick_fit(table[["x", "y"]][:40]).save(tmp_path / "fit.mnar")
    kept = mi.load(tmp_path / "fit.mnar").data.attrs["spellings"].cells
    assert (kept.column_names, len(kept)) == (["x", "y"], 40)
    quick_fit(table[["x", "y"]].set_axis(["a", "b"], axis=1)).save(tmp_path / "fit.mnar")
    fit = mi.load(tmp_path / "fit.mnar")
    write_completed(tmp_path / "long.csv", fit.data, fit.impute(m=1))
    assert text_of(tmp_path / "long.csv")["a"].tolist()[:2] == [f"{x:g}" for x in X[:2]]


@pytest.mark.parametrize(
    "codes",
    [
        cycle("10.10", "10.1", "11.05"),
        [f"{home}.{person}" for home in (1, 2, 3) for person in range(1, 21)],
        SPELLED["phone"],
        SPELLED["well"],
    ],
)
def test_codes_that_look_like_numbers_stay_apart(tmp_path, codes):
    assert read_table(survey(tmp_path, {"code": codes, "x": X}))["code"].tolist() == codes


@pytest.mark.parametrize(("pair", "value"), [(("50.5", "50.50"), 50.5), (("5", "5.0"), 5)])
def test_an_amount_typed_in_two_ways_is_a_number(tmp_path, pair, value):
    cells = [*map(str, X[:-2]), *pair]
    table = read_table(survey(tmp_path, {"x": cells, "y": Y}))
    assert_array_equal(table["x"], [*X[:-2], value, value])
    assert f"{pair[0]!r}, {pair[1]!r}, which were read as one number" in table.attrs["notes"][0]


def test_an_item_that_may_hold_codes_stops_the_reading(tmp_path):
    path = survey(tmp_path, {"a": cycle("10.10", "10.1"), "x": X})
    with pytest.raises(mi.FileError, match=r"'10.10', '10.1'.*--text a.*--decimal"):
        read_table(path, items=["a"])
    assert set(read_table(path, items=["a"], decimal=".")["a"]) == {10.1}


W = rng.integers(2, 30, N)
NAMES = ["firm", "region", "w", "x", "y"]
UNITS = [
    [f"F{k}", "NS"[k % 2], int(W[k]), float(X[k]), None if GAPS[k] else float(Y[k])]
    for k in range(N)
]
SUMS = [int(W.sum()), X.sum(), Y[~GAPS].sum()]
WEIGHTED = [int(W.sum()), round(W @ X), round(W[~GAPS] @ Y[~GAPS])]
MEANS = ["Moyenne", None, W.mean(), X.mean(), Y[~GAPS].mean()]
SUMMARIES = {
    "sums first": ([["All", None, *SUMS]], []),
    "sums first, in another language": ([["Yhteensä", "N", *SUMS]], []),
    "weighted last": ([], [["Hochgerechnet", None, *WEIGHTED]]),
    "weighted first": ([[None, None, None, *WEIGHTED[1:]]], []),
    "weighted by no column": ([], [["Population", None, None, 7.3 * SUMS[1], 7.9 * SUMS[2]]]),
    "both last": ([], [["Échantillon", None, *SUMS], ["Pondéré", None, *WEIGHTED]]),
    "above the means": ([], [["Ensemble", None, *SUMS], MEANS]),
    "at both ends": ([["Alle", None, *SUMS]], [["Alle", None, *WEIGHTED]]),
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("name", SUMMARIES)
def test_rows_of_totals_stop_the_reading_with_advice_that_works(tmp_path, name, suffix):
    top, foot = SUMMARIES[name]
    path = saved(tmp_path / f"survey{suffix}", [NAMES, *top, *UNITS, *foot])
    lines = [2] * len(top) + [2 + len(top) + N + k for k in range(len(foot))]
    with pytest.raises(mi.FileError, match=rf"skip_rows=\[({lines[0]}|{lines[-1]})\b"):
        read_table(path)
    assert_array_equal(read_table(path, skip_rows=lines)["x"], X)
    assert len(read_table(path, keep_rows=lines)) == N + len(lines)


@pytest.mark.parametrize("last", [["Big", "N", 1, 900.5, 870.0], ["F99", "N", 3, 99999, 99999]])
def test_a_large_unit_is_no_total(tmp_path, last):
    assert len(read_table(saved(tmp_path / "survey.csv", [NAMES, *UNITS, last]))) == N + 1


WORDING = ["Response ID", "Wie alt sind Sie?", "您住在哪里？", "Do you smoke?"]
IMPORT_IDS = [f'{{"ImportId":"QID{k}"}}' for k in range(4)]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("headings", [[WORDING], [WORDING, IMPORT_IDS]])
@pytest.mark.parametrize("ages", [list(range(20, 80)), cycle("18-29", "30-49", "50 or more")])
def test_question_wording_below_the_names_is_skipped(tmp_path, suffix, headings, ages):
    columns = [f"R_{k}x" for k in range(N)], ages, cycle("North", "South"), cycle("Yes", "No", "No")
    rows = [["id", "Q1", "Q2", "Q3"], *headings, *zip(*columns, strict=True)]
    table = read_table(saved(tmp_path / f"survey{suffix}", rows))
    assert table["Q1"].tolist() == ages
    assert sum("part of the heading" in note for note in table.attrs["notes"]) == len(headings)


def test_a_doubtful_second_row_stops_the_reading(tmp_path):
    rows = [
        ["Q1", "Q2"],
        ["", "Do you smoke?"],
        *zip(cycle("a", "b"), cycle("Yes", "No"), strict=True),
    ]
    with pytest.raises(mi.FileError, match=r"part of the heading.*--skip-rows 2"):
        read_table(saved(tmp_path / "survey.csv", rows))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".sav"])
def test_missing_codes_for_one_column_or_for_all_but_identifiers(tmp_path, suffix):
    table = pd.DataFrame({"nr": rng.permutation(N), "sat": cycle(1, 2, 9), "age": cycle(9, 40)})
    path = tmp_path / f"survey{suffix}"
    writers = {".sav": pyreadstat.write_sav, ".parquet": pd.DataFrame.to_parquet}
    writers.get(suffix, lambda table, path: table.to_csv(path, index=False))(table, path)
    for missing in ({"sat": [9]}, {"sat": 9}, ["sat=9"]):
        assert read_table(path, missing=missing).isna().sum().tolist() == [0, 20, 0]
    everywhere = read_table(path, missing=[9])
    assert everywhere.isna().sum().tolist() == [0, 20, 30]
    notes = " ".join(everywhere.attrs["notes"])
    assert all(fact in notes for fact in ("'nr' is an identifier", "20 ", "30 "))
    for missing in ({"satt": [9]}, ["satt=9"]):
        with pytest.raises(mi.DataError, match="Did you mean 'sat'"):
            read_table(path, missing=missing)


@pytest.mark.parametrize("source", ["dta", "parquet", "memory"])
def test_single_precision_keeps_its_codes_and_its_rounding(tmp_path, source):
    table = pd.DataFrame({"x": X, "y": np.where(GAPS, 99.9, Y).astype("float32")})
    table.to_stata(tmp_path / "t.dta", write_index=False)
    table.to_parquet(tmp_path / "t.parquet")
    if source == "memory":
        fit = quick_fit(table, columns={"y": mi.Column(missing=[99.9])})
    else:
        fit = quick_fit(read_table(tmp_path / f"t.{source}", missing=[99.9]))
        assert_array_equal(fit.data["y"], np.where(GAPS, np.nan, Y))
    assert_array_equal(fit.data["y"].isna(), GAPS)
    tenths = 10 * fit.impute(m=1)[0]["y"].to_numpy(float)
    np.testing.assert_allclose(tenths, np.round(tenths), atol=1e-3)


def test_spss_open_ranges_coded_dates_and_long_times(tmp_path):
    day = (datetime.date(2024, 1, 31) - datetime.date(1582, 10, 14)).days * 86_400.0
    table = {"x": [-9.0, -1, 3], "day": [day, 0, 1e15], "spent": [108_000.0, 60, np.nan]}
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(
        pd.DataFrame(table | {"start": [3600.0, -1, 60]}),
        path,
        missing_ranges={"x": [{"lo": -12345, "hi": -1}], "day": [0, 1e15], "start": [-1]},
        variable_format={"day": "DATE11", "spent": "TIME8", "start": "TIME8"},
    )
    lowest = struct.pack("<d", -sys.float_info.max)  # LO, as SPSS has written it since version 21
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", -12345), lowest))
    read = read_table(path)
    assert_array_equal(read["x"], [np.nan, np.nan, 3])
    assert read["day"].tolist() == [pd.Timestamp("2024-01-31"), pd.NaT, pd.NaT]
    assert read["spent"].tolist() == [pd.Timedelta(hours=30), pd.Timedelta(minutes=1), pd.NaT]
    assert read["start"].dropna().tolist() == [datetime.time(1), datetime.time(0, 1)]


def test_a_sas_format_with_a_width_keeps_its_labels(tmp_path, monkeypatch):
    """No library writes these files, so pyreadstat's answers stand in for them."""
    pyreadstat.write_xport(pd.DataFrame({"sex": ["1", "2"], "n": [1.0, 2]}), tmp_path / "t.xpt")
    table, meta = pyreadstat.read_xport(tmp_path / "t.xpt")
    meta.variable_to_label = {"sex": "$A6.", "n": "BEST12."}
    catalog = SimpleNamespace(value_labels={"$A": {"1": "Male", "2": "Female"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda *_, **__: (table, meta))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, catalog))
    for name in ("t.sas7bdat", "formats.sas7bcat"):
        (tmp_path / name).write_text("-")
    assert read_table(tmp_path / "t.sas7bdat")["sex"].tolist() == ["Male", "Female"]
    catalog.value_labels = {}
    assert read_table(tmp_path / "t.sas7bdat").attrs["notes"] == ()


def test_long_identifiers_in_parquet_are_exact(tmp_path):
    ids, path = [2**60 + 1, 2**60 + 2, None], tmp_path / "t.parquet"
    decimals = [number and Decimal(number) for number in ids]
    for write in (
        pd.DataFrame({"id": pd.array(ids, "Int64")}).to_parquet,
        pd.DataFrame({"x": 1}, pd.Index(ids, "Int64", name="id")).to_parquet,
        lambda to: pyarrow.parquet.write_table(
            pa.table({"id": pa.array(decimals, pa.decimal128(38))}), to
        ),
        pl.DataFrame({"id": pl.Series(decimals, dtype=pl.Decimal(38, 4))}).write_parquet,
    ):
        write(path)
        assert read_table(path)["id"].dropna().tolist() == [str(number) for number in ids[:2]]


@pytest.mark.parametrize("first", [2**100, 2**126 + 2**125])
def test_polars_integers_of_128_bits(tmp_path, first):
    ids = pl.Series([first + k for k in range(N)], dtype=pl.Int128)
    y = pl.Series(
        [None if gap else int(y) for y, gap in zip(Y, GAPS, strict=True)], dtype=pl.Int128
    )
    frame = pl.DataFrame({"id": ids, "x": X, "y": y})
    quick_fit(frame).save(tmp_path / "fit.mnar")
    table = mi.load(tmp_path / "fit.mnar").impute(m=1)[0]
    assert (table.schema, table["y"].null_count()) == (frame.schema, 0)
    assert table["id"].to_list() == ids.to_list()


def test_arrow_string_views():
    words = pa.array(np.where(X > 50, "high", "low"), mask=GAPS).cast(pa.string_view())
    data = pa.table({"word": words, "x": X})
    table = quick_fit(data).impute(m=1)[0]
    assert table.schema == data.schema
    assert set(table["word"].to_pylist()) == {"high", "low"}


KEY = uuid.UUID(int=1)
SEEN = [
    (pd.cut([1, 7], [0, 5, 10]), "(0, 5]"),
    (pd.interval_range(0, 2), "(0, 1]"),
    (pd.period_range("2020Q1", periods=2, freq="Q"), "2020Q1"),
    (pd.Categorical(pd.period_range("2020-01", periods=2, freq="M")), "2020-01"),
    (pd.to_timedelta(["30h", None]), "1 days 06:00:00"),
    ([KEY, None], str(KEY)),
    ([[1, 2], None], "[1, 2]"),
    (pd.array([[1, 2], None], pd.ArrowDtype(pa.list_(pa.int64()))), "[1, 2]"),
    ([{"a": 1}, {"a": None}], "{'a': 1}"),
    ([datetime.time(9, 30), None], "09:30:00"),
    ([b"\xff", b"a"], r"b'\xff'"),
    ([1j, 2j], "1j"),
]


@pytest.mark.parametrize(("cells", "seen"), SEEN, ids=[seen for _, seen in SEEN])
def test_any_column_is_written_as_the_user_sees_it(tmp_path, cells, seen):
    original = pd.DataFrame({"a": cells, "y": [1, np.nan]})
    for name in ("long.csv", "long.parquet", "long.dta"):
        layout = "stata" if name.endswith("dta") else "mice"
        write_completed(tmp_path / name, original, [original.fillna({"y": 2})], layout=layout)
    write_table(tmp_path / "one.csv", original)
    assert text_of(tmp_path / "one.csv")["a"][0] == text_of(tmp_path / "long.csv")["a"][0] == seen
    assert pd.read_stata(tmp_path / "long.dta")["a"][0] == seen
    stored = pyarrow.parquet.read_table(tmp_path / "long.parquet")["a"][0].as_py()
    assert stored in (seen, original["a"][0])


def test_r_is_told_the_order_of_levels_and_that_na_is_a_country(tmp_path):
    sizes = pd.Categorical(["small", None, "très grand"], ["small", "très grand", "=x"], True)
    original = pd.DataFrame({"country": ["NA", "ZA", None], "size": sizes})
    write_completed(tmp_path / "long.csv", original, [original.ffill()])
    assert (tmp_path / "long.csv").read_text("utf-8").splitlines()[1:4] == [
        '0,1,"NA","small",0,0',
        '0,2,"ZA",,0,0',
        '0,3,,"très grand",0,0',
    ]
    script = " ".join((tmp_path / "long.csv.R").read_text().split())
    assert 'read.csv("long.csv", colClasses = "character", na.strings = ""' in script
    assert r'c( "small", "tr\U000000e8s grand", "=x" ), ordered = TRUE)' in script


def test_a_second_run_into_the_same_folder_is_refused(tmp_path):
    out = tmp_path / "new" / "out"
    for _ in ("absent", "present"):
        with atomic_folder(out, force=True) as draft:
            (draft / "a.csv").write_text("first")
            for _ in ("as it was", "made meanwhile"):
                with pytest.raises(mi.FileError, match="Another run"):
                    atomic_folder(out, force=True).__enter__()
                out.mkdir(parents=True, exist_ok=True)
            with atomic_folder(tmp_path / "other", force=True):
                pass
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.csv"]
