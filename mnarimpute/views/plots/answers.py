"""The pattern of gaps, and observed against imputed values."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mnarimpute.errors import SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.views.binning import MIN_ROWS, SHAPE, Cloud, Rows, histogram
from mnarimpute.views.plots import canvas
from mnarimpute.views.plots.canvas import Plot, styled
from mnarimpute.views.rulers import Ruler, round_step
from mnarimpute.views.wording import counted, percent

MOST_PANELS, MOST_PATTERNS, MOST_LEVELS, MOST_ITEMS = 12, 10, 8, 40
Imputed = Imputations | Mapping[Any, Imputations]


@styled
def gaps(fit: Fit, *, min_rows: int = MIN_ROWS) -> Plot:
    """The commonest patterns of gaps among the items, with the weighted share of each."""
    rows = Rows(fit, min_rows)
    patterns, items = rows.patterns(), fit.items[:MOST_ITEMS]
    shown = patterns[patterns["rows"] >= min_rows].head(MOST_PATTERNS)
    rest = patterns.drop(shown.index)
    notes = [canvas.first_of(len(items), len(fit.items), "items")]
    if len(rest):
        others = f"{counted(len(rest), 'rarer pattern')}, {percent(rest['share'].sum())} in all"
        notes.insert(0, f"Not shown: {others}.")
    names = [canvas.shortened(name, 2.4) for name in items]
    margin = max(*map(canvas.text_width, names), 0.5) + 0.15
    figure, (ax,) = canvas.panels(
        1,
        height=0.21 * len(items),
        width=max(margin + 0.62 * len(shown) + 0.15, 4.5),
        margin=margin,
        pads=(0.05, 0.1, 0.45, 0.1),
        keys=[(Patch(color=canvas.GREY), "Answered"), (Patch(color=canvas.ORANGE), "Missing")],
        note=" ".join(filter(None, notes)),
    )
    if shown.empty:
        canvas.say(ax, "Too few rows to show")
        return figure
    ax.pcolormesh(
        np.arange(len(shown) + 1) - 0.5,
        np.arange(len(items) + 1) - 0.5,
        np.array(list(shown["gaps"])).T[: len(items)],
        cmap=canvas.ramp(canvas.GREY, canvas.ORANGE),
        vmin=0,
        vmax=1,
        edgecolors="white",
    )
    canvas.name_rows(ax, names)
    heads = [
        f"{percent(share)}\n{n:,}" for share, n in zip(shown["share"], shown["rows"], strict=True)
    ]
    ax.set_xticks(range(len(shown)), heads)
    ax.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    ax.spines["bottom"].set_visible(False)
    corner: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "right"}
    ax.annotate("Share\nRows", (0, 1), (-3.5, 5), size=canvas.SIZE - 1, **corner)
    return figure


@styled
def distributions(
    imputations: Imputed,
    items: Sequence[Hashable] | Hashable | None = None,
    *,
    min_rows: int = MIN_ROWS,
) -> Plot:
    """Each item's observed values against its imputed ones, under one scenario or a dict of them.

    By default the first 12 items are drawn. Every distribution is weighted and sums to 100%.
    """
    named = by_name(imputations)
    rows = Rows(next(iter(named.values())), min_rows)
    names = rows.by_gaps()[:MOST_PANELS] if items is None else rows.chosen(items)
    levels = max(
        (len(rows.codebook.variables[n].support.atoms) for n in names if not rows.is_numeric(n)),
        default=0,
    )
    marked = levels > 0
    keys = [
        (Line2D([], [], marker=canvas.marker(k) if marked else "", **canvas.series(k)), name)
        for k, name in enumerate(named)
    ]
    figure, axes = canvas.panels(
        len(names),
        height=max(1.5 if len(names) > 2 else 2.4, 0.3 * min(levels, MOST_LEVELS + 1)),
        pads=(0.5, 0.25, 0.3, 0.5),
        keys=[(Patch(color=canvas.GREY), "Observed"), *keys],
        note="" if items is not None else canvas.first_of(len(names), len(rows.by_gaps()), "items"),
    )
    for ax, name in zip(axes, names, strict=True):
        observed = rows.observed(name)
        clouds = {k: rows.imputed(each, name) for k, each in enumerate(named.values())}
        first = clouds[0].values
        clouds = {  # a scenario that leaves the item alone would only hide the first
            k: cloud
            for k, cloud in clouds.items()
            if rows.enough(cloud) and not (k and np.array_equal(cloud.values, first, True))
        }
        if not rows.enough(observed, SHAPE if rows.is_numeric(name) else 2):
            canvas.say(ax, "Too few answers to show")
        else:
            (_histograms if rows.is_numeric(name) else _shares)(ax, rows, name, observed, clouds)
        canvas.title(ax, name)
    return figure


def by_name(imputations: Imputed) -> dict[Hashable, Imputations]:
    named: dict[Hashable, Imputations]
    named = dict(imputations) if isinstance(imputations, Mapping) else {"Imputed": imputations}
    if not named or not all(isinstance(each, Imputations) for each in named.values()):
        raise SettingError(
            f"Give the result of Fit.impute, or a dict of them by name; got {imputations!r:.80}."
        )
    return named


def _histograms(
    ax: Axes, rows: Rows, name: Hashable, observed: Cloud, imputed: dict[int, Cloud]
) -> None:
    samples = [cloud.values[0] for cloud in (observed, *imputed.values())]
    ruler, rounding = Ruler.of(samples, rows.min_rows), rows.codebook.variables[name].support.step
    if ruler.unit and ruler.high - ruler.low <= 100 * rounding:  # few values, as of a count
        ruler = Ruler.of(samples, rows.min_rows, linear=True)
    bins = int(np.clip(2.5 * len(observed.weights) ** (1 / 3), 10, 36))
    if not ruler.unit:  # whole steps of the answers' rounding, or the bars would form a comb
        step = round_step(max((ruler.high - ruler.low) / bins / 1.2, rounding))
        first, last = np.floor(ruler.low / step + 1e-9), np.ceil(ruler.high / step - 1e-9)
        if np.isclose(step, rounding, atol=0):  # a bar for each value, centred on it
            first, last = first - 0.5, last + 0.5
        ruler, bins = Ruler(first * step, last * step, None), round(last - first)
    edges = ruler.edges(bins)
    ax.stairs(histogram(observed, ruler, bins, rows.min_rows), edges, fill=True, color=canvas.GREY)
    for k, cloud in imputed.items():
        shares = histogram(cloud, ruler, bins, rows.min_rows)
        ax.stairs(shares, edges, baseline=None, linewidth=1.5, **canvas.series(k))
    canvas.mark_ruler(ax.xaxis, ruler, "")
    ax.set_xlabel("log scale" if ruler.unit else "", color=canvas.MUTED, size=canvas.SIZE - 1)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set_ylim(0, max(ax.get_ylim()[1], 0.04))


def _shares(
    ax: Axes, rows: Rows, name: Hashable, observed: Cloud, imputed: dict[int, Cloud]
) -> None:
    variable = rows.codebook.variables[name]
    atoms = variable.support.atoms

    def tally(cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
        return cloud.tally(
            np.searchsorted(atoms, cloud.values[0]).clip(0, len(atoms) - 1), len(atoms)
        )

    counts, shares = tally(observed)
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
    shown = shown[counts[shown] >= rows.min_rows]
    labels = list(variable.values(atoms[shown]))
    if counts.sum() - counts[shown].sum() >= rows.min_rows:
        labels.append("all others")

    def lumped(shares: np.ndarray) -> np.ndarray:
        return np.append(shares[shown], 1 - shares[shown].sum())[: len(labels)]

    places = np.arange(len(labels))
    ax.barh(places + 0.2, lumped(shares), min(0.36, 0.1 * len(labels)), color=canvas.GREY)
    for k, cloud in imputed.items():
        colour = canvas.series(k)["color"]
        ax.plot(
            lumped(tally(cloud)[1]), places + 0.2, canvas.marker(k), color=colour, markersize=4.5
        )
    for place, level in zip(places, labels, strict=True):
        text, at = canvas.shortened(level, canvas.inches(ax.xaxis)), ax.get_yaxis_transform()
        ax.text(0.015, place - 0.02, text, size=canvas.SIZE - 1, va="bottom", transform=at)
    ax.set(ylim=(len(labels) - 0.45, -0.55), yticks=[], xlim=(0, 1.08 * ax.get_xlim()[1]))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
