"""The look that all plots share: colours, panels, and labels that fit.

Margins are set in inches from measured text. A layout engine would more than double the time
that a figure takes, which the report and the explorer cannot spare.
"""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Formatter, MaxNLocator, NullLocator

from mnarimpute.arrays import Floats
from mnarimpute.phrases import printable
from mnarimpute.views.binning import AxisScale
from mnarimpute.views.wording import compact

# Okabe and Ito's palette for colour-blind readers. Dashes and markers say the same again.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
COLOURS = [BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1))]
MARKERS = "oDs^vP"
INK, MUTED, GREY, PALE = "#1f2933", "#616e7c", "#c3cad2", "#edf0f3"
NARROW = 4.2  # inches of a figure that can be read on a phone
SIZE, WIDTH, LINE = 9, 9.0, 0.2  # points of text; inches of a full figure and of a line of text

_STYLE: Any = {
    "font.size": SIZE,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,  # a column may be called $x_$
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": SIZE,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mnarimpute",
}


class Plot(Figure):
    """A figure that pyplot does not know of, and that a notebook shows all the same."""

    def svg(self) -> str:
        """An <svg> element, with its text as text."""
        page = io.StringIO()
        with styled():
            nothing = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            self.canvas.print_figure(page, format="svg", metadata=nothing)
        return "<svg" + page.getvalue().partition("<svg")[2]

    _repr_svg_ = svg


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the package's style, and leave the user's settings as they were."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


def series(number: int, *, marked: bool = False) -> dict[str, Any]:
    """The colour, dashes and marker of the nth line."""
    style = {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}
    return style | {"marker": MARKERS[number % len(MARKERS)], "ms": 4.5} if marked else style


def panels(
    titles: Sequence[object], height: float, width: float | None = None, columns: int = 3
) -> tuple[Plot, list[Axes]]:
    """A grid of axes, each `height` inches tall, to draw on and then pass to `finished`."""
    columns = 2 if len(titles) == 4 and columns == 3 else max(min(len(titles), columns), 1)
    width, rows = width or (WIDTH if columns > 1 else WIDTH / 2), math.ceil(len(titles) / columns)
    figure = Plot(figsize=(width, rows * height))
    figure.subplots_adjust(0, 0, 1 - 0.9 * columns / width, 1, 0, 0)  # about their final size
    for place, title in enumerate(titles, 1):
        ax = figure.add_subplot(rows, columns, place, title=printable(title))
        ax.tick_params(color=MUTED, labelcolor=INK, labelsize=SIZE - 1, length=3)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set(major_locator=RoundTicks(steps=[1, 2, 5, 10]), major_formatter=Compact())
    return figure, figure.axes


def finished(figure: Plot, keys: Mapping[Any, Any], *notes: str, right: float = 0.25) -> Plot:
    """Put a legend of `keys` above and the notes below, and make room for every label."""
    (width, height), axes = figure.get_size_inches(), figure.axes
    lines = [shortened(note, width) for note in notes if note]
    labels = [shortened(key, min(3.4, width - 0.8)) for key in keys]
    sizes, head, foot = [text_width(label) + 0.55 for label in labels], 0.0, LINE * len(lines)
    if keys:
        across = len(keys) if sum(sizes) < width - 0.1 else max(int(width / max(sizes)), 1)
        head = math.ceil(len(keys) / across) * LINE + 0.1
        figure.legend(keys.values(), labels, loc="upper left", ncols=across, columnspacing=1.4)
    below = [tick.get_text().splitlines() for ax in axes for tick in ax.get_xticklabels()]
    beside = [text_width(tick.get_text()) for ax in axes for tick in ax.get_yticklabels()]
    overhang = max((text_width(line) / 2 for tick in below for line in tick), default=0)
    left = max(overhang, max(beside, default=0) + 0.22 + LINE * any(map(Axes.get_ylabel, axes)))
    right = max(overhang, right)
    top = 0.35 if any(ax.get_title("left") for ax in axes) else 0.1
    bottom = 0.15 + 0.15 * max(map(len, below), default=1) + LINE * any(map(Axes.get_xlabel, axes))
    rows, columns = axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
    total, inside = head + height + rows * (top + bottom) + foot, width / columns - left - right
    figure.set_figheight(total)
    edges = left / width, (foot + bottom) / total, 1 - right / width, 1 - (head + top) / total
    figure.subplots_adjust(*edges, (left + right) / inside, (top + bottom) * rows / height)
    for ax in axes:  # in a PNG, hinting makes text up to 5% wider than measured
        ax.set_title(shortened(ax.get_title("left"), 0.95 * inside, bold=True))
    figure.text(0.1 / width, 0.06 / total, "\n".join(lines), size=SIZE - 1, color=MUTED)
    return figure


def inches(axis: Axis) -> float:
    """The length of an axis."""
    box = axis.axes.bbox
    return float(box.width if axis is axis.axes.xaxis else box.height) / axis.axes.figure.dpi


@lru_cache(4096)
def text_width(text: str, bold: bool = False) -> float:
    font = FontProperties(size=SIZE, weight="bold" if bold else "normal")
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) / 72


def shortened(name: object, room: float, bold: bool = False) -> str:
    """The name, with its middle left out if it is wider than `room` inches."""
    whole = printable(name)
    text, kept = whole, len(whole)
    while kept > 2 and (kept > 200 or text_width(text, bold) > room):
        kept = 200 if kept > 200 else min(int(kept * room / text_width(text, bold)), kept - 1)
        text = f"{whole[: kept - kept // 3]}…{whole[len(whole) - kept // 3 :]}"
    return text


def label(axis: Axis, name: object, suffix: str = "") -> None:
    axis.set_label_text(shortened(name, inches(axis) - text_width(suffix)) + suffix)


def label_curve(ax: Axes, text: str, places: Floats, **style: Any) -> None:
    """Write at the first place that is clear of other labels. Places are shares of the axes."""
    size = np.array([text_width(text) + 0.15, 0.22]) / [inches(ax.xaxis), inches(ax.yaxis)]
    places = places[(np.abs(places - 0.5) < 0.51).all(axis=1)].clip(size / 2, 1 - size / 2)
    taken = np.reshape([other.get_position() for other in ax.texts], (-1, 1, 2))
    room = (np.abs(places - taken) / size).max(axis=2).min(axis=0, initial=1)
    if len(places):
        x, y = places[room.argmax()]
        ax.text(x, y, text, ha="center", va="center", transform=ax.transAxes, **style)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Give the vertical axis a row for each name, from the top down."""
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_yticks(range(len(names)), names)
    ax.tick_params(axis="y", length=0, labelsize=SIZE)
    ax.spines["left"].set_visible(False)


def say(ax: Axes, message: str) -> None:
    """Put a few words in place of a picture."""
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", va="center", color=MUTED, transform=ax.transAxes)


class Compact(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return compact(x)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        size = max(map(abs, values), default=0)
        return [compact(value if abs(value) > 1e-12 * size else 0, size) for value in values]


class RoundTicks(MaxNLocator):
    """As many round values as there is room for. matplotlib takes no account of their length."""

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        self.set_params(nbins=7)
        widest = max(map(text_width, axis.get_major_formatter().format_ticks(super().__call__())))
        bins = int(inches(axis) / (widest + 0.12 if axis is axis.axes.xaxis else 0.3))
        self.set_params(nbins=min(max(bins, 2), 7))
        return super().__call__()


def in_percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, _: compact(round(100 * share, 8)) + "%")


def set_scale(axis: Axis, scale: AxisScale, name: object) -> None:
    """Scale, limit and label an axis. Its coordinates stay in the user's units."""
    ax, across = axis.axes, axis is axis.axes.xaxis
    if scale.unit:
        (ax.set_xscale if across else ax.set_yscale)("asinh", linear_width=scale.unit)
        ticks = scale.ticks(int(inches(axis) / (0.38 if across else 0.25)))
        axis.set_ticks(ticks, [compact(tick) for tick in ticks])
        axis.set_minor_locator(NullLocator())
    (ax.set_xlim if across else ax.set_ylim)(scale.low, scale.high)
    label(axis, name, " (log scale)" if scale.unit else "")


def first_of(shown: int, count: int, things: str) -> str:
    return f"The first {shown} of {count:,} {things}." if count > shown else ""
