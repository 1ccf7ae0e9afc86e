"""How hot loops are compiled: on first use, cached on disk, and without the GIL."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning: bounds rely on them.
_ARITHMETIC = {"reassoc", "contract", "arcp", "nsz"}
_SLOW: list[Any] = []
# All that a file of kernels may import from outside its own folder.
SHARED = ("addressed", "arrays", "compiled", "jobs")


def _compiler(**options: object) -> Callable[[Function], Function]:
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Callable[[Function], Function], jit)


def _cached(function: Function, **options: object) -> Function:
    # numba watches only the function's own file, but names the cache after the function.
    function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    compiled: Any = _compiler(**options)(function)
    with suppress(RuntimeError, AttributeError):  # no folder can be written, or compiling is off
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def _digest(folder: Path) -> str:
    """Sum up every source that the kernels of a folder may take code, constants or types from."""
    shared = [Path(__file__).with_name(f"{name}.py") for name in SHARED]
    own = [] if folder == Path(__file__).parent else sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in shared + own)).hexdigest()[:10]


def kernel(function: Function) -> Function:
    """Compile a function of arrays and numbers."""
    return _cached(function, fastmath=_ARITHMETIC)


def leaf_kernel(function: Function) -> Function:
    """Compile a function that makes no new array, and so need not count references to any.

    In a loop over rows, that counting can cost several times what the arithmetic does.
    """
    return _cached(function, fastmath=_ARITHMETIC, _nrt=False)


def finite_kernel(function: Function) -> Function:
    """Compile a leaf that never meets an infinity or NaN, so that maxima vectorise too."""
    return _cached(function, fastmath=True, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a function into its callers, for steps so short that a call would cost more."""
    return _compiler(inline="always", fastmath=_ARITHMETIC)(function)


def slow_kernel(function: Function) -> Function:
    """Compile a function that takes so long to compile that the user is told."""
    _SLOW.append(compiled := kernel(function))
    return compiled


def needs_compiling() -> bool:
    """Whether a slow kernel is neither in memory nor in the cache."""
    return not all(own.signatures or _on_disk(own) for own in _SLOW)


def _on_disk(compiled: Any) -> bool:
    folder = compiled.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*.{compiled.py_func.__qualname__}-*.nbi"))
