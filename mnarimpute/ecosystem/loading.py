"""Opening a saved fit, of the whole table or by group."""

from pathlib import Path
from typing import Any

from mnarimpute.ecosystem.groups import GroupFits
from mnarimpute.imputation.saving import load_with


def load(path: str | Path) -> Any:
    """Read the `Fit` or `GroupFits` that `save` wrote. One `rng` imputes the same values."""
    return load_with(path, GroupFits.restored)
