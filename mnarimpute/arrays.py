"""Names for the array types in signatures, and numbering the patterns of a table."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Places = NDArray[np.uint64]  # indices that compiled code need not check for negatives


def distinct_rows(flags: Flags) -> tuple[Ints, Ints]:
    """Number the distinct rows of a boolean table: (a row of each kind, the kind of each row)."""
    packed = np.packbits(flags, axis=1)
    padded = np.zeros((len(flags), 8 * (packed.shape[1] // 8 + 1)), np.uint8)
    padded[:, : packed.shape[1]] = packed
    # Sorting machine words is many times faster than sorting rows.
    keys = padded.view(np.uint64 if padded.shape[1] == 8 else f"V{padded.shape[1]}").ravel()
    _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return examples, kinds
