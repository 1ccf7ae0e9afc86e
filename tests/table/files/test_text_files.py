"""A text file as people save it gives the clean file's table, or a message naming the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal, assert_series_equal

from mnarimpute.errors import DataError, FileError, MnarImputeError, SettingError
from mnarimpute.table.codebook.kinds import infer_kind
from mnarimpute.table.files import read_table, reading, write_table

NAN = np.nan
CLEAN = """\
id,firm,exports,sales,profit
007,Müller GmbH,yes,1200.5,-30
008,"Bolt, Nut",no,45000,2500
009,Carr,yes,,
010,Delta,no,900.25,10
011,Echo,yes,7800,
012,Fox,,,
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "009", "010", "011", "012"],
        "firm": ["Müller GmbH", "Bolt, Nut", "Carr", "Delta", "Echo", "Fox"],
        "exports": ["yes", "no", "yes", "no", "yes", NAN],
        "sales": [1200.5, 45000, NAN, 900.25, 7800, NAN],
        "profit": [-30, 2500, NAN, 10, NAN, NAN],
    }
)
HEADER = CLEAN.splitlines(keepends=True)[0]
SEMICOLONS = CLEAN.replace(",", ";").replace("Bolt;", "Bolt,")


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "survey.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return run


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.encode("cp1252"),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "dos end mark": CLEAN + "\x1a",
    "loose accent": CLEAN.replace("ü", "u\u0308"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("45000", "45.000"),
    "thousands spaces": SEMICOLONS.replace("1200.5", "1\u202f200,5").replace(".", ","),
    "thousands commas": CLEAN.replace("2500", '"2,500"'),
    "apostrophes": CLEAN.replace("45000", "45’000"),
    "currency": CLEAN.replace("7800", '"$7,800.00"').replace("-30", "-$30"),
    "percent": CLEAN.replace("-30", "-30%").replace("2500", "2500%").replace(",10\n", ",10%\n"),
    "brackets": CLEAN.replace("-30", "(30)"),
    "true minus": CLEAN.replace("-30", "−30"),
    "trailing minus": CLEAN.replace("-30", "30-"),
    "padding": CLEAN.replace(",", ", ").replace(",  Nut", ", Nut"),
    "gaps spelled": CLEAN.replace("yes,,", "yes,NA,#N/A").replace("Fox,,,", "Fox,NA,.,n/a"),
    "case": CLEAN.replace("Carr,yes", "Carr,YES"),
    "title": "Business survey, 2024\n\n" + CLEAN,
    "padded title": "Business survey,,,,\nExported:,2024-05-01,,,\n,,,,\n" + CLEAN,
    "footnotes": CLEAN + "\nSource: register\nFigures are provisional\n",
    "padded footnote": CLEAN + ",,,,\nAll amounts in euros,,,,\n",
    "repeated names": CLEAN.replace("010,", HEADER + "010,"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "empty lines": CLEAN.replace("010,", "\n  \n010,") + "\n\n",
    "bare separators": CLEAN.replace("010,", ",,,,\n010,") + ",,,,\n",
    "totals": CLEAN + "Total,,,54900.75,2480\n",
}


@pytest.mark.parametrize("name", SAME)
def test_ways_of_saving_give_the_clean_table(read, name):
    assert_frame_equal(read(SAME[name]), EXPECTED)


STOPS = [
    (CLEAN.replace("7800", "approx 5"), r"'approx 5' in column 'sales' on line 6.*--missing"),
    (CLEAN.replace("010,", "\n010,").replace("7800", "<10"), "'<10' in column 'sales' on line 7"),
    (CLEAN.replace("Carr", '"Carr\nLtd"').replace("7800", "-"), "'-' in column 'sales' on line 7"),
    ("a,b\n100,1\n250,2\nTBD,3\n", "'TBD' in column 'a'"),
    ("a;b\n1.234;1\n15;2\n", "'1.234' in column 'a' on line 2.*--decimal"),
    ('a,b\n"1,234",1\n15,2\n', "'1,234'.*--decimal"),
    ("a;b\n1.5;2,5\n3;4\n", "mixes decimal points"),
    ("a,b\n5%,1\n0.25,2\n7%,3\n", "'0.25'.*not in the same unit"),
    ("a,b\n$5,1\n€6,2\n$7,3\n", "'€6'.*not in the same unit"),
    (CLEAN.replace("profit", "sales"), "More than one column is named 'sales'"),
    (CLEAN.replace('"Bolt, Nut"', "Bolt, Nut"), "6 fields on line 3"),
    (CLEAN.replace("Echo", "Echo, Inc"), "6 fields on line 6"),
    (CLEAN[:-8], "line 7.*cut short"),
    ('a,b\n1,"x\n2,y\n3,z\n', "quotation mark on line 2"),
    ('a,b\n1,x\n2,"y', "quotation mark on line 3"),
    ('a,b\n1,"x\n2,"y\n3,z\n', "quotation mark on line 2"),
    ('a,b\r1,"x\r\ry"\r\r2,"z\r3,w\r', "quotation mark on line 6"),
    (CLEAN + "Total,,,99,1\n", "'Total' on line 8.*--keep-rows 8"),
    (CLEAN + ",,,54900.75,2480\n", "line 8 are the sums.*--skip-rows 8"),
    ("g,x\nTotal,10\nN,3\nS,7\n", "totals among the units.*--skip-rows 2"),
    ("g,x\nN,3\nN,4\nN Total,7\nS,1\nS,8\nS Total,9\n", r"skip_rows=\[4, 7\]"),
    ("n,x\nAcme Ltd,1\nBolt Co,2\nThe Long Named Firm,\n", "footnote or a unit"),
    (CLEAN.replace(HEADER, HEADER + ",,,EUR,EUR\n"), "--skip-rows 2"),
    (CLEAN.replace(",profit", ","), "Column 5 has values but no name"),
    ("1,2.5\n3,4.5\n", "no row of names"),
    ("x\n1,5\n2,5\n", "commas are decimal marks"),
    (HEADER, "no rows of data"),
    ("", "empty"),
    (" \n\n", "empty"),
    (b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)), "binary"),
]


@pytest.mark.parametrize(("content", "message"), STOPS)
def test_doubtful_files_stop_with_the_cause(read, content, message):
    with pytest.raises(FileError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("a;b\n1.234;1\n15;2\n", {"decimal": ","}, [1234, 15]),
        ("a;b\n1.234;1\n15;2\n", {"decimal": "."}, [1.234, 15]),
        ("a;b\n1.234;1,5\n15;2\n", {}, [1234, 15]),
        ("a,b\n1.234,1\n15,2\n", {}, [1.234, 15]),
        ("a\n1,5\n2,5\n", {"separator": ";"}, [1.5, 2.5]),
        ("a,b\n<10,1\n-99.0,2\n15,3\n", {"missing": ["<10", -99]}, [NAN, NAN, 15]),
        ("a,b\n1,1\n2,2\n3+,4\n", {"text": "a"}, ["1", "2", "3+"]),
        ("a,b\nkg,kg\n1,1\n2,2\n", {"skip_rows": [2]}, [1, 2]),
        ("w,w\na,b\n1,1\n2,2\n", {"header_row": 2}, [1, 2]),
        ("a,b\nEsso,1\nBP,2\nTotal,9\n", {"keep_rows": [4]}, ["Esso", "BP", "Total"]),
        ("a,b\nEsso,1\nBP,2\nTotal SA,9\n", {}, ["Esso", "BP", "Total SA"]),
        ("a,b\nОмск,1\n".encode("cp1251"), {"encoding": "cp1251"}, ["Омск"]),
        ("a,b\n12345678901234567890,1\n,2\n", {}, ["12345678901234567890", NAN]),
        ("a,b\n1001,1\n100A,2\n1003,4\n", {}, ["1001", "100A", "1003"]),
        ("a,b\n05,1\n12,2\n", {"items": ["a"]}, [5, 12]),
        ("a,b\n1 Yes,1\n2 No,2\n1 Yes,4\n", {}, ["1 Yes", "2 No", "1 Yes"]),
        ("a,b\n0,1\n0,2\n1-5,4\n6+,5\n", {}, ["0", "0", "1-5", "6+"]),
        ("a,b\nDE,1\nNA,\nFR,2\n", {}, ["DE", "NA", "FR"]),
        ('"a","b"\n"DE",1\n"NA",NA\nNA,2\n', {}, ["DE", "NA", NAN]),
        ("a,b\nyes,1\nNA,2\nno,4\n", {}, ["yes", NAN, "no"]),
        ("a,b\nMild,1\nNone,NA\nSevere,2\n", {}, ["Mild", "None", "Severe"]),
        ("a,b\nAA,1\nAa,2\naa,4\nAA,5\n", {}, ["AA", "Aa", "aa", "AA"]),
        ("a,b\nTRUE,1\nfalse,2\n", {}, [True, False]),
        ("a,b\n31.01.2024,1\n", {}, [pd.Timestamp("2024-01-31")]),
        ("a,b\n01/02/2024,1\n", {}, ["01/02/2024"]),
        ("a,b\n2024-01-31T10:00+01:00,1\n", {}, ["2024-01-31T10:00+01:00"]),
        ('a,b\n"x\r\n\r\ny",1\nz,2\n', {}, ["x\r\n\r\ny", "z"]),
        ("b,a\n1,café".encode("cp1252"), {}, ["café"]),
        ("a,2019,2020\nx,1,2\n", {}, ["x"]),
    ],
)
def test_column_is_read_as_meant(read, content, options, values):
    assert_series_equal(read(content, **options)["a"], pd.Series(values, name="a"))


def test_a_last_row_with_only_its_name_is_a_nonrespondent(read):
    table = read("firm,x\nAcme Holding Company,1\nBolt,2\nGull Sea Co,\n")
    assert table["firm"].tolist()[-1] == "Gull Sea Co"


def test_notes_tell_what_was_skipped(read):
    notes = read("Survey\n" + SAME["bare separators"] + "Source: us\n").attrs["notes"]
    assert len(notes) == 3
    assert all(any(fact in note for note in notes) for fact in ("'Survey'", "1 row with", "us'"))
    assert read(CLEAN).attrs["notes"] == ()


@pytest.mark.parametrize(
    "content", ["a,b\n1,2\n,\n5,3\n2,9\n", "a\n1\n\n5\n2\n", 'a\n1\n""\n5\n2\n']
)
def test_blank_rows_among_items_need_the_option(read, content):
    with pytest.raises(FileError, match=r"1 row with no values, from line 3.*--blank-rows keep"):
        read(content)
    np.testing.assert_array_equal(read(content, blank_rows="keep")["a"], [1, NAN, 5, 2])
    assert read(content, blank_rows="skip")["a"].tolist() == [1, 5, 2]


def test_times_of_answering_are_no_identifier(read):
    with pytest.raises(FileError, match="--blank-rows"):
        read("sent,x\n,\n" + "".join(f"2024-01-{day} 10:00,0.5\n" for day in range(10, 20)))


def test_hints_settle_blank_rows(read):
    content = "a,b\n1,2\n,\n5,\n2,9\n"
    assert len(read(content, covariates=["a"])) == len(read(content, items=["b"])) == 3
    for hints in ({}, {"items": ["a", "b"]}):
        with pytest.raises(FileError, match="--blank-rows"):
            read(content, **hints)


def test_a_stray_far_down_a_long_file_is_found(read):
    rows = [f"{k},{k}.5\n" for k in range(5000)]
    rows[4321] = "4321,about 5\n"
    with pytest.raises(FileError, match="on line 4323"):
        read("id,x\n" + "".join(rows))


def test_an_open_quote_in_a_long_file_is_found(read):
    with pytest.raises(FileError, match="quotation mark on line 3"):
        read('a,b\n1,x\n2,"y\n' + f"3,{'z' * 1000}\n" * 20_000)


def test_an_accent_far_down_settles_the_encoding(read):
    table = read(("a,b\n" + "1,Bern\n" * 50_000 + "2,Zürich\n").encode("cp1252"))
    assert table["b"].iloc[-1] == "Zürich"
    assert "cp1252" in table.attrs["notes"][0]


def test_spaces_separate_the_fields_of_a_txt_file(tmp_path):
    (tmp_path / "survey.txt").write_text('firm x\n"Bolt, Nut" 1\nCarr 2\n')
    assert read_table(tmp_path / "survey.txt")["firm"].tolist() == ["Bolt, Nut", "Carr"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_table_can_be_edited(tmp_path, suffix):
    path = tmp_path / f"survey{suffix}"
    table = pd.DataFrame({"x": [1.5, 2.5], "n": [1, 2], "date": [45322, 45323]})
    table["g"] = pd.Categorical(["north", "south"])
    getattr(table, f"to_{suffix[1:]}")(path, index=False)
    table = read_table(path)
    table["x"] = table["x"].astype(float)
    for name in table:
        table.loc[[0], name] = table.loc[1, name]
    assert table.iloc[0].equals(table.iloc[1])


@pytest.mark.parametrize(
    ("name", "values"),
    [("HHID", [7, 3, 9, 4, 12, 5]), ("firm_no", [7, 3, 9, 4, 12, 5]), ("v", range(101, 107))],
)
def test_the_reader_and_the_codebook_see_the_same_identifiers(read, name, values):
    table = read(f"{name},x\n,\n" + "".join(f"{value},0.5\n" for value in values))
    assert len(table) == 6
    assert infer_kind(table[name]) == "identifier"


def test_floats_come_back_exactly(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=3000) * 10.0 ** rng.integers(-200, 200, 3000)})
    write_table(tmp_path / "x.csv", table)
    assert_frame_equal(read_table(tmp_path / "x.csv"), table, check_exact=True)


def test_bad_paths_options_and_sizes(read, tmp_path, monkeypatch):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(FileError, match="Cannot read"):
            read_table(path)
    for options in ({"decimal": ";"}, {"separator": "ab"}, {"header_row": 0}, {"sheet": "a"}):
        with pytest.raises(SettingError):
            read(CLEAN, **options)
    with pytest.raises(DataError, match="Did you mean 'sales'"):
        read(CLEAN, text=["Sales"])
    monkeypatch.setattr(reading, "MAX_BYTES", 10)
    with pytest.raises(FileError, match="limit"):
        read(CLEAN)


PIECES = [*',,,;\t\n\n\n\r"" .-%()', "1", "25", "007", "1.5", "a", "é", "NA", "Total", "e9", "$"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        table = read_table(path)
    except MnarImputeError:
        return
    assert 0 < len(table) < len(text.splitlines())
    assert table.columns.is_unique
