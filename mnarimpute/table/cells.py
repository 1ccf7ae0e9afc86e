"""Columns of text cells, held by Arrow so that millions are searched at once."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from mnarimpute.arrays import Flags

Cells = Any  # an Arrow array of text, null where the cell is empty; pyarrow ships no types

_PADDING = " \t\r\n\0\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"


def flags(mask: Any) -> Flags:
    """Turn an Arrow mask into a NumPy one, with nulls false."""
    return np.asarray(mask.fill_null(False))


def matches(cells: Cells, pattern: str) -> Flags:
    """Return which cells contain the regular expression."""
    return flags(pc.match_substring_regex(cells, pattern))


def blanked(cells: Cells, where: Flags) -> Cells:
    """Empty the cells marked in `where`."""
    return pc.if_else(where, None, cells) if where.any() else cells


def is_bare(cells: Cells) -> bool:
    """Whether a chunked column holds only visible ASCII, which its bytes tell at once."""
    # As signed bytes, spaces, controls and all that lies beyond ASCII are 32 or less.
    parts = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in cells.chunks)
    return all(part.min(initial=127) > 32 for part in parts)


def trimmed(cells: Cells) -> Cells:
    """Strip the padding from cells, and make the empty ones null."""
    cells = cells if is_bare(cells) else pc.utf8_trim(cells, _PADDING)
    return blanked(cells, flags(pc.equal(pc.binary_length(cells), 0)))
