"""Opening a saved fit of any released format."""

import json
import zipfile
from pathlib import Path

from mnarimpute.errors import FileError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.storage.archive import FORMAT, MANIFEST, is_saved_fit, read_archive
from mnarimpute.imputation.storage.contents import parts_of
from mnarimpute.imputation.storage.format1 import migrated

_READERS = {1: migrated, FORMAT: read_archive}


def load(path: str | Path) -> Fit:
    """Read what `Fit.save` wrote. With the same `rng` it imputes the same values."""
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
                return Fit(*parts_of(_READERS[manifest["format"]](archive)))
            saver = f"a newer mnarimpute, {manifest['version']!s:.20}"
        except MemoryError:
            raise
        except Exception as error:  # damage shows as almost any error, in any of the parsers
            raise FileError(
                f"{path} is damaged or cut short. Copy it again, or fit again."
            ) from error
    raise FileError(f"{path} was saved by {saver}. Open it with that version, or fit again.")
