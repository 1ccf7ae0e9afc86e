"""Estimates under scenarios: the forest plot, tipping points, and error against cost."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.contour import ContourSet
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from mnarimpute.errors import SettingError, require_choice
from mnarimpute.followup import Plan
from mnarimpute.sensitivity import BASELINE, Sweep, TippingGrid, TippingPoint
from mnarimpute.sensitivity.shared import CRITERIA
from mnarimpute.views.plots import canvas
from mnarimpute.views.plots.canvas import BLUE, INK, MUTED, ORANGE, Plot, require_kind, styled
from mnarimpute.views.wording import number, threshold_of, value_of

MOST_TERMS, MOST_SCENARIOS, MOST_LINES = 6, 40, 12
BAND, TIPPED = "#cfe4f2", "#f8dcc6"


@styled
def forest(
    results: pd.DataFrame | Sweep,
    terms: Sequence[Hashable] | Hashable | None = None,
    *,
    width: float = canvas.WIDTH,
) -> Plot:
    """Each scenario's estimate and interval, from `compare` or `sweep`, with a panel for each term.

    By default the first 6 terms are drawn. `width` is in inches.
    """
    table = results.table if isinstance(results, Sweep) else results
    if not isinstance(table, pd.DataFrame) or list(table.index.names) != ["scenario", "term"]:
        raise SettingError(f"Give the result of compare or sweep; got a {type(results).__name__}.")
    every = list(table.index.unique("term"))
    shown = every[:MOST_TERMS] if terms is None else terms if isinstance(terms, list) else [terms]
    for term in shown:
        require_choice("term", term, every)
    blocks = [
        pd.DataFrame(table.xs(term, level="term")).dropna(subset="estimate") for term in shown
    ]
    longest = max(map(len, blocks))
    blocks = [block.head(MOST_SCENARIOS) for block in blocks]
    columns = 1 if len(shown) == 1 else 2
    names = [[canvas.shortened(n, 0.36 * width / columns) for n in b.index] for b in blocks]
    figures = [
        value_of(shown[0], x, error=blocks[0]["std_error"].median()) for x in blocks[0]["estimate"]
    ]
    left = max((canvas.text_width(name) for own in names for name in own), default=0) + 0.2
    right = max(map(canvas.text_width, figures), default=0) + 0.3 if columns == 1 else 0.3
    notes = [
        canvas.first_of(len(shown), len(every), "terms") if terms is None else "",
        canvas.first_of(MOST_SCENARIOS, longest, "scenarios"),
    ]
    figure, axes = canvas.panels(
        len(shown),
        height=0.22 * max(min(longest, MOST_SCENARIOS), 2),
        width=width,
        columns=columns,
        pads=(left, right, 0.3, 0.32),
        note=" ".join(filter(None, notes)),
    )
    for ax, term, block, own in zip(axes, shown, blocks, names, strict=True):
        canvas.title(ax, term)
        _intervals(ax, term, block, own)
    for place, text in enumerate(figures if columns == 1 else ()):
        x = 1 + (right - 0.1) / canvas.inches(axes[0].xaxis)
        axes[0].text(
            x, place, text, ha="right", va="center", transform=axes[0].get_yaxis_transform()
        )
    return figure


def _intervals(ax: Axes, term: Hashable, block: pd.DataFrame, names: list[str]) -> None:
    if block.empty:
        return canvas.say(ax, "No estimate")
    places, mar, bare = np.arange(len(block)), block.index == "MAR", block.index == BASELINE
    for estimate in block["estimate"][mar]:
        ax.axvline(estimate, color=canvas.GREY, linewidth=1, zorder=0)
    colours = np.select([mar, bare], [INK, MUTED], BLUE).tolist()
    ax.hlines(places, block["lower"], block["upper"], colors=colours, linewidth=1.6)
    marks: list[tuple[Any, dict[str, Any]]] = [
        (~mar & ~bare, {"marker": "o", "color": BLUE}),
        (mar, {"marker": "D", "color": INK}),
        (bare, {"marker": "o", "color": MUTED, "markerfacecolor": "white"}),
    ]
    for chosen, style in marks:
        ax.add_line(Line2D(block["estimate"][chosen], places[chosen], ls="", ms=5.5, **style))
    canvas.name_rows(ax, names)
    canvas.mark_term(ax.xaxis, term)
    return None


@styled
def tipping_curve(point: TippingPoint, parameter: str = "The scenario's parameter") -> Plot:
    """The estimate and its interval, or the p-value, as a scenario's parameter changes."""
    require_kind(point, TippingPoint, "tipping_point")
    curve, tested = point.curve, point.on == "p_value"
    keys: list[tuple[Artist, object]] = [
        (Line2D([], [], color=BLUE), "p-value" if tested else "Estimate"),
        *([] if tested else [(Patch(color=BAND), "Interval")]),
        (Line2D([], [], color=INK, linestyle="--", lw=1), f"Threshold, {threshold_of(point)}"),
    ]
    if point.value is not None:
        digits = np.ptp(curve.index.to_numpy()) / 5
        mark = Line2D([], [], color=ORANGE, marker="o", linestyle="")
        keys.append((mark, f"Tips at {number(point.value, digits)}"))
    figure, (ax,) = canvas.panels(1, height=2.1, width=7, pads=(0.8, 0.3, 0.3, 0.5), keys=keys)
    if not tested:
        ax.fill_between(curve.index, curve["lower"], curve["upper"], color=BAND, linewidth=0)
    ax.plot(curve.index, curve["p_value" if tested else "estimate"], color=BLUE)
    ax.axhline(point.threshold, color=INK, linestyle="--", linewidth=1)
    ax.plot(point.crossings, [point.threshold] * len(point.crossings), "o", color=ORANGE)
    if point.value is not None:
        ax.axvline(point.value, color=ORANGE, linewidth=0.8, linestyle=":")
    ax.margins(x=0)
    _finish(ax, f"p-value of {point.term}" if tested else point.term, parameter)
    return figure


@styled
def tipping_map(grid: TippingGrid, x: str = "First parameter", y: str = "Second parameter") -> Plot:
    """The quantity followed at each pair of two parameters, hatched where it has tipped."""
    require_kind(grid, TippingGrid, "tipping_grid")
    values = grid.values
    if min(values.shape) < 2:
        raise SettingError("A map needs two or more values each way. tipping_curve draws one.")
    hatched: Any = {"facecolor": TIPPED, "edgecolor": ORANGE, "linewidth": 0, "hatch": "//"}
    keys: list[tuple[Artist, object]] = [
        (Patch(color=BAND), "As under MAR"),
        (Patch(**hatched), "Tipped"),
        (Line2D([], [], color=INK), f"Threshold, {threshold_of(grid)}"),
    ]
    note = "Blank areas are out of reach." if grid.unreached else ""
    figure, (ax,) = canvas.panels(
        1, height=3.4, width=6, pads=(0.85, 0.3, 0.3, 0.5), keys=keys, note=note
    )
    mesh = values.columns, values.index, np.ma.masked_invalid(values.to_numpy(float))
    known = grid.table.dropna(subset=grid.on)
    tips_above = bool(((known[grid.on] > grid.threshold) == known["tipped"]).all())
    reach = 2 * (known[grid.on] - grid.threshold).abs().max() or 1
    for above in (False, True):
        ends, tipped = (
            sorted([grid.threshold, grid.threshold + reach * (2 * above - 1)]),
            above == tips_above,
        )
        area = ax.contourf(*mesh, ends, colors=TIPPED if tipped else BAND, hatches=["//" * tipped])
        area.set(edgecolor="#eab48a", linewidth=0)
    if known[grid.on].nunique() > 1:
        _label_lines(ax, ax.contour(*mesh, 6, colors=MUTED, linewidths=0.6, linestyles="solid"))
    if known["tipped"].nunique() > 1:
        ax.contour(*mesh, [grid.threshold], colors=INK, linewidths=1.8, linestyles="solid")
    _finish(ax, f"{CRITERIA[grid.on].capitalize()} of {grid.term}", x, y)
    return figure


def _label_lines(ax: Axes, lines: ContourSet) -> None:
    """Label each contour near the middle of the map. `clabel` lets labels spill over its edge."""
    to_axes, taken = ax.transLimits, np.empty((0, 2))
    texts = canvas.Compact().format_ticks(list(lines.levels))
    for text, segments in zip(texts, lines.allsegs, strict=True):
        pieces = [Path(points).interpolated(10).vertices for points in segments if len(points) > 1]
        places = to_axes.transform(np.vstack([np.empty((0, 2)), *pieces]))
        clear = (np.abs(places[:, None] - taken) > [0.16, 0.07]).any(axis=2).all(axis=1)
        places = places[clear & (np.abs(places - 0.5) < [0.41, 0.45]).all(axis=1)]
        if len(places):
            x, y = places[np.hypot(*(places - 0.5).T).argmin()]
            taken, box = np.vstack([taken, [x, y]]), {"fc": "white", "ec": "none", "pad": 1.5}
            ax.text(x, y, text, ha="center", va="center", size=8, bbox=box, transform=ax.transAxes)


@styled
def error_against_cost(plan: Plan) -> Plot:
    """The error expected under each scenario for each follow-up, with Monte Carlo error bars."""
    require_kind(plan, Plan, "plan_followup")
    every = list(plan.table.index.unique("scenario"))
    worst, size = plan.worst, plan.recommended
    keys: list[tuple[Artist, object]] = [
        (Line2D([], [], marker=canvas.marker(k), ms=4, **canvas.series(k)), name)
        for k, name in enumerate(every[:MOST_LINES])
    ]
    keys.append((Patch(color=canvas.PALE), f"Within tolerance, {number(plan.tolerance)}"))
    if plan.budget is not None:
        keys.append((Line2D([], [], color=INK, lw=1, ls="--"), f"Budget, {number(plan.budget)}"))
    ring: Any = {"marker": "o", "ms": 13, "mfc": "none", "color": INK, "ls": "", "clip_on": False}
    keys.append((Line2D([], [], **ring), f"Follow up {size:,}" if size else "Stop"))
    note = canvas.first_of(MOST_LINES, len(every), "scenarios")
    figure, (ax,) = canvas.panels(
        1, height=2.6, width=7, pads=(0.8, 0.3, 0.3, 0.5), keys=keys, note=note
    )
    for k, name in enumerate(every[:MOST_LINES]):
        own = plan.table.xs(name, level="scenario")
        style = {"marker": canvas.marker(k), "ms": 4, "elinewidth": 0.8, **canvas.series(k)}
        ax.errorbar(own["cost"], own["error"], own["error_mc"], **style)
    ax.set_ylim(0, max(ax.get_ylim()[1], 1.1 * plan.tolerance))
    ax.axhspan(0, plan.tolerance, color=canvas.PALE, zorder=0)
    if plan.budget is not None:
        ax.axvline(plan.budget, color=INK, linewidth=1, linestyle="--")
    ax.plot(worst["cost"][size], worst["error"][size], **ring)
    terms = plan.table["term"].unique()
    subject = terms[0] if len(terms) == 1 else "the worst term"
    _finish(ax, f"Expected error in {subject}", "Cost of the follow-up")
    return figure


def _finish(ax: Axes, heading: object, across: str, up: str = "") -> None:
    canvas.mark_term(ax.yaxis, heading)
    canvas.mark_numbers(ax.xaxis)
    canvas.label(ax.yaxis, up)
    canvas.label(ax.xaxis, across)
    canvas.title(ax, heading)
