"""Results on standard output; notes, warnings and progress on standard error.

Users' text is never read as markup, and its control characters never reach the terminal.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import typer
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mnarimpute.phrases import column_options, listing, printable

MOST_ROWS = 40
_COLOURS = {"Error": "red", "Warning": "yellow"}


def say(text: str = "") -> None:
    """Print a paragraph, wrapped on a terminal and on one line in a pipe."""
    _console().print(printable(text), soft_wrap=not sys.stdout.isatty())


def heading(text: str) -> None:
    say()
    _console().print(printable(text), style="bold")


def remark(kind: str, message: str) -> None:
    """One line on standard error."""
    label = typer.style(kind, fg=_COLOURS.get(kind), bold=True) if sys.stderr.isatty() else kind
    sys.stderr.write(f"{label}: {printable(message)}\n")


def doubt_lines(doubts: Iterable[Any]) -> Iterator[str]:
    """Each doubt, with the options to add for each of its readings."""
    for column, notice, readings in doubts:
        yield from ("", printable(notice))
        for meaning, key, value in readings:
            yield printable(f"  If {meaning}: {column_options(column, key, value)}")


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    words: int = 1,
    most: int = MOST_ROWS,
) -> None:
    """Print the first rows. The first `words` columns hold text, and the others numbers."""
    grid, rows = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False), list(rows)
    for place, name in enumerate(columns):
        grid.add_column(name, justify="left" if place < words else "right", overflow="fold")
    for row in rows[:most]:
        grid.add_row(*map(printable, row))
    _console().print(grid)
    if len(rows) > most:
        say(f"… and {len(rows) - most:,} more rows.")


def working(doing: str) -> AbstractContextManager[object]:
    """A spinner, on a terminal only."""
    spinner = Console(stderr=True).status(Text(printable(doing)))
    return spinner if sys.stderr.isatty() else nullcontext()


def names(columns: Iterable[object], most: int = 12) -> str:
    return listing(columns, most, str) or "none"


def _console() -> Console:
    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, emoji=False, highlight=False, width=width)
