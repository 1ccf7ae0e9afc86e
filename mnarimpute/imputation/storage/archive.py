"""A zip of a manifest, a Parquet table and named arrays, with no pickle."""

import io
import json
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mnarimpute.errors import FileError
from mnarimpute.imputation.storage.tables import from_parquet, to_parquet
from mnarimpute.imputation.storage.values import from_json, to_json
from mnarimpute.table.files import atomic_file
from mnarimpute.table.files.spellings import Spellings, spellings_of

FORMAT = 2  # a key may be added under the same number; changing one needs a migration
MANIFEST, _TABLE, _SPELLINGS = "mnarimpute.json", "table.parquet", "spellings.parquet"

Contents = dict[str, Any]  # the manifest's keys, with a DataFrame in "table" and "arrays" by name


def write_archive(path: str | Path, contents: Contents, groups: Sequence[Contents] = ()) -> None:
    """Write whole or not at all. Only an earlier saved fit is ever replaced.

    With `groups`, the manifest is `contents` alone, and each fit has a numbered folder.
    """
    path = Path(path).expanduser()
    with atomic_file(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        if path.exists() and path.stat().st_size and not is_saved_fit(path):
            raise FileError(f"{path} exists and is not a saved fit. Choose another name.")
        if groups:
            _write_manifest(archive, contents, "")
        for number, own in enumerate(groups or [contents]):
            _write_fit(archive, own, f"{number}/" if groups else "")


def _write_manifest(archive: zipfile.ZipFile, contents: Contents, folder: str) -> None:
    manifest = {"format": FORMAT, "version": version("mnarimpute"), **contents}
    archive.writestr(zipfile.ZipInfo(folder + MANIFEST), json.dumps(to_json(manifest)))


def _write_fit(archive: zipfile.ZipFile, contents: Contents, folder: str) -> None:
    arrays, (table, description) = contents["arrays"], to_parquet(contents["table"])
    _write_manifest(archive, contents | {"table": description, "arrays": list(arrays)}, folder)
    archive.writestr(zipfile.ZipInfo(folder + _TABLE), table)
    if spellings := spellings_of(contents["table"]):
        archive.writestr(
            zipfile.ZipInfo(folder + _SPELLINGS), spellings.to_bytes(contents["table"])
        )
    for name, array in arrays.items():
        with archive.open(f"{folder}{name}.npy", "w", force_zip64=True) as stream:
            np.save(stream, array, allow_pickle=False)


def read_archive(archive: zipfile.ZipFile, folder: str = "") -> Contents:
    def read(name: str) -> bytes:
        return archive.read(folder + name)

    manifest: Contents = json.loads(read(MANIFEST), object_hook=from_json)
    if "groups" in manifest:
        return manifest
    arrays = {name: np.load(io.BytesIO(read(f"{name}.npy"))) for name in manifest["arrays"]}
    table = from_parquet(read(_TABLE), manifest["table"])
    if folder + _SPELLINGS in archive.namelist():
        table.attrs["spellings"] = Spellings.from_bytes(read(_SPELLINGS), table.index)
    return manifest | {"table": table, "arrays": arrays}


def is_saved_fit(path: str | Path) -> bool:
    """Whether a file starts as a saved fit does, whatever its name."""
    file = Path(path).expanduser()
    with suppress(OSError):
        if file.is_file():  # reading from a pipe would use it up
            with file.open("rb") as stream:
                return stream.read(30 + len(MANIFEST))[30:] == MANIFEST.encode()  # zip's first name
    return False
