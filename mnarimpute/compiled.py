"""How hot loops are compiled: on first use, cached on disk, and without the GIL."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning: bounds rely on them.
_ARITHMETIC = {"reassoc", "contract", "arcp", "nsz"}
_SLOW: list[Any] = []


def _compiler(**options: object) -> Callable[[Function], Function]:
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Callable[[Function], Function], jit)


def kernel(function: Function) -> Function:
    """Compile a function of arrays and numbers."""
    return _compiler(cache=True, fastmath=_ARITHMETIC)(function)


def finite_kernel(function: Function) -> Function:
    """Compile a function that never meets an infinity or NaN, so that maxima vectorise too."""
    return _compiler(cache=True, fastmath=True)(function)


def inlined(function: Function) -> Function:
    """Compile a function into its callers, for steps so short that a call would cost more."""
    return _compiler(inline="always", fastmath=_ARITHMETIC)(function)


def slow_kernel(function: Function) -> Function:
    """Compile a function that takes so long to compile that the user is told."""
    _SLOW.append(compiled := kernel(function))
    return compiled


def needs_compiling() -> bool:
    """Whether a slow kernel is neither in memory nor in the cache."""
    return not all(
        own.signatures or any(Path(own.stats.cache_path).glob(f"*.{own.__name__}-*.nbi"))
        for own in _SLOW
    )
