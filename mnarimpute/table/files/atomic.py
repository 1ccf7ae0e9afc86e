"""Output that appears whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from mnarimpute.errors import FileError
from mnarimpute.phrases import listing

Location = str | os.PathLike[str]


@contextmanager
def atomic_file(path: Location, *, protect: Iterable[Location] = ()) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds.

    The files in `protect` are never replaced, under whatever name they are reached.
    """
    with _as_file_error(path):
        target = Path(os.path.realpath(Path(path).expanduser()))  # write through a link
        _check_target(target, protect)
        draft = _draft(target.parent)
        try:
            draft.touch(exist_ok=False)
            yield draft
            _flush(draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(
    path: Location,
    *,
    force: bool = False,
    names: Iterable[str] = (),
    protect: Iterable[Location] = (),
) -> Iterator[Path]:
    """Yield an empty folder whose files move into `path` if the block succeeds.

    Other files in `path` are left alone. A file of the same name is replaced only with `force`,
    and a file in `protect` never. `names` lists the files that the block may write: these are
    checked on entry, so that long work inside the block is not done in vain, and the first of
    them arrives last, so that it marks a complete set. While the block runs, another that
    writes to the same folder is refused.
    """
    names, protect = list(names), list(protect)
    with _as_file_error(path), ExitStack() as held:
        target = Path(path).expanduser().resolve()
        if target.exists() and not target.is_dir():
            raise FileError(f"{path} is a file. Name a folder for the output.")
        # The nearest folder that exists is on the same disk, so moving is only renaming.
        nearest, *above = (folder for folder in (target, *target.parents) if folder.exists())
        # A run that began before the folder was made has its lock further up.
        for folder in (nearest, *(own for own in above if _lock(own, target).exists())):
            held.enter_context(_alone(_lock(folder, target), path))
        _check_names(target, names, force, protect)
        draft = _draft(nearest)
        draft.mkdir()
        try:
            yield draft
            written = sorted(entry.name for entry in draft.iterdir())
            _check_names(target, written, force, protect)
            for file in filter(Path.is_file, draft.rglob("*")):
                _flush(file)
            if target.exists():
                _swap(draft, target, list(dict.fromkeys([*names, *written])), force)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _lock(folder: Path, target: Path) -> Path:
    name = hashlib.sha256(bytes(target.relative_to(folder))).hexdigest()[:8]
    return folder / f".mnarimpute-{name}.lock"


@contextmanager
def _alone(file: Path, path: Location) -> Iterator[None]:
    """Hold a lock of the operating system, which a killed process cannot leave held."""
    try:
        lock = filelock.FileLock(file).acquire(timeout=0)
    except filelock.Timeout:
        raise FileError(
            f"Another run is writing to {path}. Wait for it to end, or choose another folder."
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                file.unlink()


def _swap(draft: Path, target: Path, names: list[str], force: bool) -> None:
    """Move all the earlier output aside before any new file arrives, so that runs never mix."""
    earlier = target / f"earlier-output-{secrets.token_hex(4)}"
    old = [name for name in names if force and os.path.lexists(target / name)]
    moves = [(target / name, earlier / name) for name in old]
    moves += [(draft / name, target / name) for name in names[::-1] if (draft / name).exists()]
    earlier.mkdir()
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in moves[::-1]:
            if os.path.lexists(destination) and not os.path.lexists(source):
                destination.rename(source)
        earlier.rmdir()
        raise
    shutil.rmtree(earlier, ignore_errors=True)


def _draft(folder: Path) -> Path:
    # Made by hand, since tempfile would make it private to its owner.
    return folder / f".mnarimpute-{secrets.token_hex(4)}.partial"


def _check_names(folder: Path, names: list[str], force: bool, protect: list[Location]) -> None:
    for name in names:
        _check_target(folder / name, protect)
    if not force and (taken := [name for name in names if os.path.lexists(folder / name)]):
        raise FileError(
            f"{folder} already holds {listing(taken)}. Choose another folder, or replace the "
            "earlier output with force=True (--force)."
        )


def _check_target(target: Path, protect: Iterable[Location]) -> None:
    if target.exists() and not target.is_file():
        raise FileError(f"{target} is a folder or a device, and cannot be replaced by a file.")
    for file in protect:
        with suppress(FileNotFoundError):
            if target.samefile(Path(file).expanduser()):
                raise FileError(
                    f"{target} is an input, and is never written over. Write elsewhere."
                )


def _flush(file: Path) -> None:
    """Reach the disk before the rename does, which is also when a full disk may first show."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


@contextmanager
def _as_file_error(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        shown = Path(path).name if Path(path).parent.suffix == ".partial" else path  # in a draft
        raise FileError(f"Cannot write {shown}: {error.strerror or error}.") from error
