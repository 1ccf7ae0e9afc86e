"""Keeping HiGHS's debugging line off standard output.

It prints one when amounts are so large that float error exceeds its tolerance. It does so from C++,
whatever its options say, so only the file descriptor can catch it.
"""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

_DEBUGGING = re.compile(rb"HighsMipSolverData::.*\n")
_STDOUT, _IN_USE = 1, threading.Lock()


@contextmanager
def without_debugging() -> Iterator[None]:
    """Hold standard output back meanwhile, and then pass on all that is not the solver's."""
    with _IN_USE, ExitStack() as stack:
        with suppress(OSError):  # there may be no standard output, or nowhere to hold it
            real = stack.enter_context(os.fdopen(os.dup(_STDOUT), "wb"))
            held = stack.enter_context(tempfile.TemporaryFile())
            stack.callback(_release, held, real)
            os.dup2(held.fileno(), _STDOUT)
        yield


def _release(held: IO[bytes], real: IO[bytes]) -> None:
    os.dup2(real.fileno(), _STDOUT)
    held.seek(0)
    real.write(_DEBUGGING.sub(b"", held.read()))
