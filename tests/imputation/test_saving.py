import datetime
import decimal
import errno
import fractions
import io
import json
import os
import uuid
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import mnarimpute as mi
from mnarimpute.imputation.storage.archive import FORMAT
from mnarimpute.imputation.storage.tables import dtype_entry, dtype_of, from_parquet, to_parquet
from mnarimpute.imputation.storage.values import from_json, to_json

FIXTURE = Path(__file__).parents[1] / "reference" / "format1" / "small.mnar"
DAYS = pd.date_range("2024-03-30", periods=3)
ARRAYS = {
    "float32": np.array([0.1, np.nan, -np.inf], "float32"),
    "uint64": np.array([0, 1, 2**64 - 1], "uint64"),
    "bool": np.array([True, False, True]),
    "complex": np.array([1j, 2, 3]),
    "Int64": pd.array([2**63 - 1, None, 0], "Int64"),
    "Float32": pd.array([0.1, None, 3], "Float32"),
    "boolean": pd.array([True, None, False], "boolean"),
    "default text": pd.Series(["007", None, "é"]).array,
    "string[python]": pd.array(["a", None, ""], "string[python]"),
    "string[pyarrow]": pd.array(["a", None, "NA"], "string[pyarrow]"),
    "arrow text": pd.array(["a", None, ""], pd.ArrowDtype(pa.string())),
    "arrow integer": pd.array([1, None, 3], "int16[pyarrow]"),
    "arrow list": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
    "ordered": pd.Categorical(["b", None, "a"], ["c", "b", "a"], ordered=True),
    "binned": pd.cut([1, 5, np.nan], [0, 2, 9]),
    "seconds": DAYS.as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Zurich"),
    "duration": DAYS - DAYS[0],
    "period": DAYS.to_period("M"),
    "interval": pd.interval_range(0, 3, closed="left"),
    "float16": np.array([0.1, np.nan, 3], "float16"),
    "number levels": pd.Categorical([2, None, 1], [3, 2, 1]),
    "zoned levels": pd.Categorical(DAYS.tz_localize("Asia/Tokyo")),
    "offset": DAYS.as_unit("s").tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
    "arrow seconds": pd.array(DAYS, pd.ArrowDtype(pa.timestamp("s"))),
    "arrow levels": pd.array(
        ["a", None, "a"], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
    ),
    "arrow number levels": pd.arrays.ArrowExtensionArray(
        pa.array([4, None, 4]).dictionary_encode()
    ),
    "arrow decimal": pd.array(
        [decimal.Decimal("1.10"), None, 3], pd.ArrowDtype(pa.decimal128(5, 2))
    ),
    "arrow date": pd.array([DAYS[0].date(), None, None], pd.ArrowDtype(pa.date64())),
    "arrow blank": pd.array([None] * 3, pd.ArrowDtype(pa.null())),
    "sparse": pd.arrays.SparseArray([0, 0, 4], fill_value=0),
}
OBJECTS = [
    *(None, np.nan, pd.NA, pd.NaT, True, 1, 1.0, 10**30, "1", "\ud800", b"\0", (1, ("a",)), [1]),
    *({1: "a"}, decimal.Decimal("1.10"), uuid.UUID(int=1), np.float32(0.1), np.int8(3)),
    *(datetime.date(2024, 2, 29), datetime.datetime(1, 1, 1, 1), datetime.time(3, 4, 5, 6)),
    *(datetime.timedelta(-1, 2, 3), DAYS[0], DAYS[0].tz_localize("UTC"), pd.Period("2024Q1")),
    *(DAYS[0].as_unit("s").tz_localize("Europe/Zurich"), pd.Timedelta(1), pd.Interval(0, 1.5)),
    *({"$": [1]}, 1j, fractions.Fraction(1, 3), -np.inf),
]


def round_trip(value):
    if isinstance(value, pd.DataFrame):
        content, description = to_parquet(value)
        return from_parquet(content, round_trip(description))
    return json.loads(json.dumps(to_json(value), allow_nan=False), object_hook=from_json)


def with_table(fit, **changes):
    table = replace(fit.incomplete, **changes)
    return replace(fit, constraints=replace(fit.constraints, table=table))


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, change(old.read(entry)) if entry == name else old.read(entry))
    return target


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    x = rng.normal(size=80)
    table = pd.DataFrame(
        {
            "x": x,
            7: np.where(x > 1, -99, rng.poisson(np.exp(2 + x / 2))),
            "": pd.Series(np.exp(x + rng.normal(size=80))).mask(rng.random(80) < 0.2),
            "a\n`b`": pd.Categorical(rng.choice(["no", "yes", None], 80), ["yes", "no"]),
            1.5: pd.Series(rng.choice(["N", "S", "W", None], 80), dtype=object),
            "when": pd.date_range("2024-01-01", periods=80, tz="UTC"),
        }
    ).set_axis(pd.MultiIndex.from_product([["a", "b"], range(40)], names=["site", None]))
    with warnings.catch_warnings(action="ignore", category=mi.MnarImputeWarning):
        columns = {7: mi.Column(missing=-99)}
        return mi.fit(table, columns=columns, nonrespondents=5, sweeps=10, threads=1, rng=1)


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(tmp_path / "fit.mnar")
    return tmp_path / "fit.mnar"


@pytest.mark.filterwarnings("ignore::mnarimpute.ScenarioWarning")
@pytest.mark.parametrize("scenario", [mi.MAR(), [mi.Reweight(top=0.5, factor=2), mi.Scale("", 2)]])
def test_a_loaded_fit_imputes_the_same(fit, saved, scenario):
    loaded = mi.load(saved)
    pairs = zip(*(f.impute(scenario, m=3, rng=2) for f in (fit, loaded)), strict=True)
    for before, after in pairs:
        assert_frame_equal(before, after, check_exact=True)
    assert_frame_equal(fit.summary(), loaded.summary())
    assert_frame_equal(fit.diagnostics(), loaded.diagnostics())
    assert (loaded.arguments, loaded.warnings) == (fit.arguments, fit.warnings)


def test_saving_a_loaded_fit_gives_the_same_bytes(saved, tmp_path):
    mi.load(saved).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_the_codebook_is_stored_and_not_inferred_again(fit, tmp_path):
    marked = with_table(fit, codebook=replace(fit.codebook, remarks={"x": "kept as it was"}))
    marked.save(tmp_path / "fit")
    assert "kept as it was" in mi.load(tmp_path / "fit").summary().loc["x", "notes"]


@pytest.mark.parametrize("name", ARRAYS)
def test_every_dtype_comes_back_as_a_column_an_index_and_a_dtype(name):
    table = pd.DataFrame({"a": ARRAYS[name]})
    if name not in ("sparse", "arrow list", "float16"):
        table.index = pd.Index(ARRAYS[name], name=("odd", 1))
    assert_frame_equal(round_trip(table), table, check_exact=True, check_index_type=True)
    assert dtype_of(round_trip(dtype_entry(table["a"].dtype))) == table["a"].dtype


def test_objects_keep_their_types():
    table = pd.DataFrame({("a", 1): pd.Series(OBJECTS, dtype=object)}).iloc[::-1]
    table.attrs = {"notes": ("one",)}
    back = round_trip(table)
    assert [(type(v), repr(v)) for v in back["a", 1]] == [(type(v), repr(v)) for v in OBJECTS[::-1]]
    assert_frame_equal(back, table, check_index_type=True)
    assert back.attrs == table.attrs


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.decimals(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner)
            | st.frozensets(st.integers(0, 5))
            | st.dictionaries(st.text(), inner)
        ),
        max_leaves=8,
    )
)
def test_nested_values_come_back_exactly(value):
    assert repr(round_trip(value)) == repr(value)


def test_an_unknown_object_is_refused_and_nothing_is_written(fit, tmp_path):
    with pytest.raises(mi.FileError, match="holds a range"):
        with_table(fit, data=fit.data.assign(when=[range(2)] * 85)).save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_damage_anywhere_is_an_error_or_harmless(saved, tmp_path):
    content, broken = saved.read_bytes(), tmp_path / "broken"
    size, refused = len(content), 0
    for place in [*range(0, 100, 7), *range(100, size, size // 20), *range(size - 200, size, 9)]:
        broken.write_bytes(content[:place])
        with pytest.raises(mi.FileError, match=r"damaged|not a fit"):
            mi.load(broken)
        broken.write_bytes(content[:place] + bytes([content[place] ^ 9]) + content[place + 1 :])
        try:
            mi.load(broken).save(tmp_path / "again")
        except mi.FileError:
            refused += 1
        else:
            assert (tmp_path / "again").read_bytes() == content
    assert refused > 20


def test_foreign_and_absent_files_are_named_as_such(tmp_path):
    pd.DataFrame({"a": [1]}).to_pickle(tmp_path / "pickle")
    np.savez(tmp_path / "arrays.npz", a=[1])
    for name in ("pickle", "arrays.npz"):
        with pytest.raises(mi.FileError, match="not a fit that mnarimpute saved"):
            mi.load(tmp_path / name)
    with pytest.raises(mi.FileError, match="No such file"):
        mi.load(tmp_path / "absent")


def test_a_newer_file_names_its_version(saved, tmp_path):
    header = json.dumps({"format": FORMAT + 1, "version": "9.1"})
    with pytest.raises(mi.FileError, match=r"a newer mnarimpute, 9\.1"):
        mi.load(rewritten(saved, tmp_path / "new", "mnarimpute.json", lambda _: header))


@pytest.mark.parametrize(
    "tree",
    [
        ["own", "Path", ["dict"]],
        ["print", 1],
        ["array", "O", ["tuple", 1], "C", ["bytes", 0, 8]],
        3,
    ],
)
def test_format_1_builds_only_the_listed_values(tmp_path, tree):
    with pytest.raises(mi.FileError, match="damaged"):
        mi.load(rewritten(FIXTURE, tmp_path / "odd", "fit.json", lambda _: json.dumps(tree)))


def test_saving_never_replaces_another_kind_of_file(fit, tmp_path):
    (survey := tmp_path / "survey.csv").write_text("a,b\n")
    with pytest.raises(mi.FileError, match="is not a saved fit"):
        fit.save(survey)
    assert survey.read_text() == "a,b\n"


def test_a_full_disk_leaves_the_earlier_file_whole(fit, saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mi.FileError, match="No space left"):
        replace(fit, seed=2).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_the_stored_file_still_opens_and_imputes():
    fit = mi.load(FIXTURE)
    table = fit.impute(m=2, rng=1)[1]
    assert table.notna().all(axis=None)
    assert table["firm"][7] == "0007"
    assert (table["wages"] > 0).all()
    np.testing.assert_allclose(table["costs"], table["wages"] + table["other"])
    assert_frame_equal(table[13:], fit.data[13:])


@pytest.mark.parametrize("change", [lambda a: a[..., :-1], lambda a: a[1:], lambda a: a[None]])
def test_an_array_of_the_wrong_shape_is_refused(saved, tmp_path, change):
    def changed(content):
        np.save(stream := io.BytesIO(), change(np.load(io.BytesIO(content))))
        return stream.getvalue()

    with zipfile.ZipFile(saved) as archive:
        arrays = {n: archive.read(n) for n in archive.namelist() if n.endswith(".npy")}
    names = [name for name, content in arrays.items() if changed(content) != content]
    assert len(names) >= 10
    for name in names:
        with pytest.raises(mi.FileError, match="damaged"):
            mi.load(rewritten(saved, tmp_path / "odd", name, changed))


def test_other_tools_can_read_the_parts(fit, saved):
    with zipfile.ZipFile(saved) as archive:
        manifest = json.loads(archive.read("mnarimpute.json"), parse_constant=pytest.fail)
        table = pd.read_parquet(io.BytesIO(archive.read("table.parquet")))
    assert (manifest["format"], manifest["seed"]) == (FORMAT, 1)
    np.testing.assert_array_equal(table["0"], fit.data["x"])
