"""A fit in one versioned file: a zip of a JSON tree and the bytes of its arrays, with no pickle."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

from mnarimpute.constraints.rules import Rule
from mnarimpute.errors import FileError
from mnarimpute.imputation.convergence import Posterior
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.saving_values import Decoder, Encoder
from mnarimpute.inference import Design
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.guard import Guard
from mnarimpute.mixture.prior import Prior
from mnarimpute.table.codebook.support import Support
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import Column
from mnarimpute.table.containers import Container
from mnarimpute.table.curves import Curve
from mnarimpute.table.files import atomic_file
from mnarimpute.table.scale import Scale
from mnarimpute.table.schema import Schema
from mnarimpute.table.transforms import Transform

FORMAT = 1  # raise it whenever a field of these classes changes its name or meaning
CLASSES = (
    *(Fit, Design, Prior, Column, Posterior, Schedule, Mixture, Guard),
    *(Schema, Variable, Support, Scale, Curve, Transform, Rule, Container),
)
_HEADER, _TREE, _ARRAYS = "mnarimpute.json", "fit.json", "arrays.bin"


def save(fit: Fit, path: str | Path) -> None:
    """Write the fit, whole or not at all. Only an earlier saved fit is ever replaced."""
    from importlib.metadata import version

    path, encoder = Path(path).expanduser(), Encoder(CLASSES)
    tree = json.dumps(encoder.encode(fit), separators=(",", ":"))
    header = json.dumps({"format": FORMAT, "version": version("mnarimpute")})
    with atomic_file(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        if path.exists() and path.stat().st_size and not is_saved_fit(path):
            raise FileError(f"{path} exists and is not a saved fit. Choose another name.")
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        archive.writestr(zipfile.ZipInfo(_TREE), tree)
        with archive.open(_ARRAYS, "w", force_zip64=True) as stream:
            stream.writelines(encoder.blocks)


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
            header = json.loads(archive.read(_HEADER))
            if header["format"] == FORMAT:
                decoder = Decoder(CLASSES, archive.read(_ARRAYS))
                fit = decoder.decode(json.loads(archive.read(_TREE)))
                if not isinstance(fit, Fit):
                    raise TypeError(type(fit))
                return fit
            age = "a newer" if header["format"] > FORMAT else "an older"
            saver = f"{age} mnarimpute, {header['version']!s:.20}"
        except MemoryError:
            raise
        except Exception as error:  # damage shows as almost any error, in any of the parsers
            raise FileError(
                f"{path} is damaged or cut short. Copy it again, or fit again."
            ) from error
    raise FileError(f"{path} was saved by {saver}. Open it with that version, or fit again.")


def is_saved_fit(path: str | Path) -> bool:
    """Whether a file starts as a saved fit does, whatever its name."""
    file = Path(path).expanduser()
    with suppress(OSError):
        if file.is_file():  # reading from a pipe would use it up
            with file.open("rb") as stream:
                return stream.read(30 + len(_HEADER))[30:] == _HEADER.encode()  # zip's first name
    return False
