"""How results print, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from html import escape

import pandas as pd

from mnarimpute.phrases import four_digits

MOST_ROWS = 30
MOST_NOTES = 5


def as_html(
    headline: str, table: pd.DataFrame, notes: Iterable[str] = (), rows: int = MOST_ROWS
) -> str:
    """The classes stop a notebook reading dollar signs as mathematics."""
    first, *rest = (f"<p>{escape(text)}</p>" for text in [headline, *notes])
    parts = [first, table.to_html(float_format=four_digits, max_rows=rows, escape=True), *rest]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Shown(ABC):
    """A result that prints as a sentence, a table and some notes."""

    @property
    @abstractmethod
    def headline(self) -> str:
        """The result in a sentence."""

    @property
    def notes(self) -> list[str]:
        """What else a reader should know."""
        return []

    @abstractmethod
    def _brief(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        table = self._brief().to_string(float_format=four_digits, max_rows=MOST_ROWS)
        return "\n".join([self.headline, table, *self._few_notes()])

    def _repr_html_(self) -> str:
        return as_html(self.headline, self._brief(), self._few_notes())

    def _few_notes(self) -> list[str]:
        more = len(self.notes) - MOST_NOTES
        return self.notes[:MOST_NOTES] + [f"{more} more are in .notes."] * (more > 0)
