"""Opening a saved fit of any released format."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mnarimpute.errors import FileError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.storage.archive import (
    FORMAT,
    MANIFEST,
    Contents,
    is_saved_fit,
    read_archive,
)
from mnarimpute.imputation.storage.contents import parts_of
from mnarimpute.imputation.storage.format1 import migrated

_READERS = {1: migrated, FORMAT: read_archive}


def load(path: str | Path) -> Fit:
    """Read what `Fit.save` wrote. With the same `rng` it imputes the same values."""
    if isinstance(found := load_with(path, lambda contents, fits: None), Fit):
        return found
    raise FileError(f"{path} holds fits by group. Open it with mnarimpute.load.")


def load_with(path: str | Path, grouped: Callable[[Contents, list[Fit]], Any]) -> Any:
    """A `Fit`; or what `grouped` makes of a manifest and its fits, the whole table's first."""
    path = Path(path).expanduser()
    try:
        stream = path.open("rb")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from None
    with stream:
        if not is_saved_fit(path):
            raise FileError(f"{path} is not a fit that mnarimpute saved.")
        try:
            archive = zipfile.ZipFile(stream)
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] <= FORMAT:
                contents = _READERS[manifest["format"]](archive)
                if "groups" not in contents:
                    return Fit(*parts_of(contents))
                each = (read_archive(archive, f"{k}/") for k in range(contents["groups"] + 1))
                return grouped(contents, [Fit(*parts_of(own)) for own in each])
            saver = f"a newer mnarimpute, {manifest['version']!s:.20}"
        except MemoryError:
            raise
        except Exception as error:  # damage shows as almost any error, in any of the parsers
            raise FileError(
                f"{path} is damaged or cut short. Copy it again, or fit again."
            ) from error
    raise FileError(f"{path} was saved by {saver}. Open it with that version, or fit again.")
