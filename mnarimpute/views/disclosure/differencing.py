"""What follows from several figures together, as when all domains but one are taken off a total.

Each figure is a linear form in one column's answers, so a reader can compute any form in their
span. A row's leverage in that span says how closely it is pinned: it is 1/n in a mean of n rows.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats, Ints
from mnarimpute.views.disclosure.answers import MARGIN, LinearForm, leverage_limit

PINNED = 0.9  # the limit for a regression, where an outlying covariate gives leverage too


class Released:
    """The span of the figures shown of one column, which must keep clear of its `secrets`."""

    def __init__(self, size: int, secrets: Sequence[LinearForm], min_rows: int) -> None:
        self.secrets = [form for form in secrets if len(form.rows)]
        self.limit = leverage_limit(min_rows)
        self.leverage, self.explained = np.zeros(size), np.zeros(len(self.secrets))
        # Rows that every figure treats alike form a cell, and share a column of the basis.
        self.cell: Ints = np.zeros(size, np.int64)
        self.basis = np.zeros((0, 1))
        self.weighted = np.zeros(size)  # w |y|
        self.giants = [
            (form.rows[form.sizes.argmax()], form.sizes.max())
            for form in self.secrets
            if form.amounts and not form.modelled
        ]

    def admit(self, form: LinearForm) -> bool:
        """Add a figure to those shown, unless a row or a secret would then follow."""
        loads = np.zeros(len(self.cell))
        loads[form.rows] = form.loads / np.linalg.norm(form.loads)
        for _ in range(2):  # Gram–Schmidt, twice over for accuracy
            loads -= (self.basis @ np.bincount(self.cell, loads) @ self.basis)[self.cell]
        if (length := np.linalg.norm(loads)) < 1e-7:
            return True
        direction = loads / length
        leverage = self.leverage + direction**2
        explained = self.explained + [_squared_cosine(own, direction) for own in self.secrets]
        limits = np.full(len(loads), PINNED if form.modelled else self.limit)
        if form.rare is not None:
            limits[form.rows[form.rare]] = self.limit
        if (leverage >= limits).any() or (explained > 1 - 1e-6).any():
            return False
        cell, pairs = pd.factorize(self.cell + 1j * direction)
        basis = np.vstack([self.basis[:, pairs.real.astype(int)], pairs.imag])
        if not form.modelled:
            self.weighted[form.rows] = form.weights * np.abs(form.values)
            if self._isolates_a_giant(basis, cell):
                return False
        self.leverage, self.explained, self.cell, self.basis = leverage, explained, cell, basis
        return True

    def _isolates_a_giant(self, basis: Floats, cell: Ints) -> bool:
        """Whether the largest row of a secret makes up nearly all of the form nearest to it."""
        totals = np.bincount(cell, self.weighted)
        for row, size in self.giants:
            loads = np.abs(basis[:, cell[row]] @ basis)
            own = loads[cell[row]]
            if own > 1e-12 and self.weighted[row] and loads @ totals < (1 + MARGIN) * own * size:
                return True
        return False


def _squared_cosine(form: LinearForm, direction: Floats) -> float:
    return float((form.loads @ direction[form.rows]) ** 2 / (form.loads @ form.loads))
