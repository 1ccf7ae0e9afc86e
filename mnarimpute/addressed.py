"""Random numbers fixed by their address, so that scenarios can share their draws."""

import math

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.compiled import kernel


@kernel
def scramble(key: int, position: int) -> int:
    """The SplitMix64 output at a position of the stream that starts at `key`."""
    bits = np.uint64(key) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)))


@kernel
def uniform_at(key: int, position: int) -> float:
    """A uniform on (0, 1) fixed by its address."""
    return ((scramble(key, position) >> 11) + 0.5) * 2.0**-52


@kernel
def waiting_times(key: int, rows: Ints, numbers: Ints) -> Floats:
    """A standard exponential for each row and candidate number, fixed by its address."""
    times = np.empty((rows.size, numbers.size))
    for r in range(rows.size):
        row_key = scramble(scramble(key, -2), rows[r])
        for s in range(numbers.size):
            times[r, s] = -math.log(uniform_at(row_key, numbers[s]))
    return times
