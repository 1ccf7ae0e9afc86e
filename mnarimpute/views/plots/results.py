"""Plots of results: estimates by scenario, tipping points, plans, traces and screening."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path

from mnarimpute.arguments import several
from mnarimpute.errors import SettingError, require_choice, require_count, require_type
from mnarimpute.followup import Plan
from mnarimpute.imputation.fitted import Fit
from mnarimpute.selection.screening import Screening
from mnarimpute.sensitivity import BASELINE, Sweep, TippingGrid, TippingPoint
from mnarimpute.sensitivity.shared import CRITERIA, terms_in
from mnarimpute.sensitivity.sweeping import table_of
from mnarimpute.views.plots import canvas
from mnarimpute.views.plots.canvas import BLUE, INK, MUTED, ORANGE, Plot, finished, first_of, styled
from mnarimpute.views.wording import (
    is_share,
    number,
    quantity_in_words,
    term_as_heading,
    term_in_words,
    threshold_of,
    value_of,
)

MOST_PANELS, MOST_SCENARIOS, MOST_LINES, MOST_CHAINS = 6, 40, 12, 8
BAND, TIPPED = "#cfe4f2", "#f8dcc6"
_BEARS = {"answer": "the answer", "nonresponse": "nonresponse", "both": "both"}


@styled()
def forest(
    results: pd.DataFrame | Sweep,
    terms: Sequence[Hashable] | Hashable | None = None,
    *,
    width: float = canvas.WIDTH,
) -> Plot:
    """Each scenario's estimate and interval, from `compare` or `sweep`, with a panel for each term.

    By default the first 6 terms are drawn. `width` is in inches.
    """
    every = terms_in(table := table_of(results))
    shown = every[:MOST_PANELS] if terms is None else terms if isinstance(terms, list) else [terms]
    for term in shown:
        require_choice("term", term, every)
    shown = [every[every.index(term)] for term in shown]
    blocks = [table[table.index.isin([term], "term")].dropna(subset="estimate") for term in shown]
    longest, columns, right = max(map(len, blocks)), min(len(shown), 2), 0.25
    height = 0.22 * max(min(longest, MOST_SCENARIOS), 2)
    figure, axes = canvas.panels(shown, height, width, columns)
    for ax, term, whole in zip(axes, shown, blocks, strict=True):
        if (block := whole.droplevel("term").head(MOST_SCENARIOS)).empty:
            canvas.say(ax, "No estimate")
            continue
        x, y = block["estimate"].to_numpy(), np.arange(len(block))
        mar, bare = block.index == "MAR", block.index == BASELINE
        for estimate in x[mar]:
            ax.axvline(estimate, color=canvas.GREY, linewidth=1, zorder=0)
        colours = np.select([mar, bare], [INK, MUTED], BLUE).tolist()
        ax.hlines(y, block["lower"], block["upper"], colors=colours, linewidth=1.6)
        ax.plot(x[~mar & ~bare], y[~mar & ~bare], "o", ms=5.5, color=BLUE)
        ax.plot(x[mar], y[mar], "D", ms=5.5, color=INK)
        ax.plot(x[bare], y[bare], "o", ms=5.5, color=MUTED, markerfacecolor="white")
        canvas.name_rows(ax, [canvas.shortened(n, 0.36 * width / columns) for n in block.index])
        if is_share(term):
            canvas.in_percent(ax.xaxis)
        if columns == 1:
            values = [value_of(term, estimate, error=block["std_error"].median()) for estimate in x]
            right, at = max(map(canvas.text_width, values)) + 0.3, ("figure fraction", "data")
            for place, text in enumerate(values):
                ax.annotate(text, (1 - 0.1 / width, place), xycoords=at, ha="right", va="center")
    note = first_of(len(shown), len(every), "terms") if terms is None else ""
    return finished(figure, {}, note, first_of(MOST_SCENARIOS, longest, "scenarios"), right=right)


@styled()
def tipping_curve(
    point: TippingPoint, parameter: str = "The scenario's parameter", *, width: float = 7
) -> Plot:
    """The estimate and its interval, or the p-value, as a scenario's parameter changes."""
    require_type(point, TippingPoint, "Give the result of tipping_point")
    curve, x, tested = point.curve, point.curve.index.to_numpy(), point.on == "p_value"
    title = f"p-value of {term_in_words(point.term)}" if tested else term_as_heading(point.term)
    figure, (ax,) = canvas.panels([title], 2.1, width)
    keys: dict[str, Any] = {}
    if tested:
        (keys["p-value"],) = ax.plot(x, curve["p_value"], color=BLUE)
    else:
        (keys["Estimate"],) = ax.plot(x, curve["estimate"], color=BLUE)
        keys["Interval"] = ax.fill_between(x, curve["lower"], curve["upper"], color=BAND, lw=0)
        if is_share(point.term):
            canvas.in_percent(ax.yaxis)
    keys[f"Threshold, {threshold_of(point)}"] = ax.axhline(point.threshold, c=INK, ls="--", lw=1)
    if point.value is not None:
        (marks,) = ax.plot(point.crossings, [point.threshold] * len(point.crossings), "o", c=ORANGE)
        keys[f"Tips at {number(point.value, np.ptp(x) / 5)}"] = marks
        ax.axvline(point.value, color=ORANGE, linewidth=0.8, linestyle=":")
    ax.margins(x=0)
    canvas.label(ax.xaxis, parameter)
    return finished(figure, keys)


@styled()
def tipping_map(
    grid: TippingGrid, x: str = "First parameter", y: str = "Second parameter", *, width: float = 6
) -> Plot:
    """The quantity followed at each pair of two parameters, hatched where it has tipped."""
    require_type(grid, TippingGrid, "Give the result of tipping_grid")
    if min((values := grid.values).shape) < 2:
        raise SettingError("A map needs two or more values each way. tipping_curve draws one.")
    figure, (ax,) = canvas.panels(
        [f"{CRITERIA[grid.on].capitalize()} of {term_in_words(grid.term)}"], 0.57 * width, width
    )
    mesh = values.columns, values.index, np.ma.masked_invalid(values.to_numpy(float))
    known = grid.table.dropna(subset=grid.on)
    tips_above = ((known[grid.on] > grid.threshold) == known["tipped"]).all()
    reach = (2 * (known[grid.on] - grid.threshold).abs().max() or 1) * (1 if tips_above else -1)
    for end, colour, hatch in (-reach, BAND, ""), (reach, TIPPED, "//"):
        ends = sorted([grid.threshold, grid.threshold + end])
        ax.contourf(*mesh, ends, colors=colour, hatches=[hatch]).set(ec="#eab48a", linewidth=0)
    if known[grid.on].nunique() > 1:
        lines = ax.contour(*mesh, 6, colors=MUTED, linewidths=0.6, linestyles="solid")
        texts = canvas.Compact().format_ticks(list(lines.levels))
        for text, pieces in zip(texts, lines.allsegs, strict=True):  # `clabel` spills over edges
            points = [Path(own).interpolated(10).vertices for own in pieces if len(own) > 1]
            places = ax.transLimits.transform(np.vstack([np.empty((0, 2)), *points]))
            central = places[np.hypot(*(places - 0.5).T).argsort()]
            canvas.label_curve(ax, text, central, size=8, bbox={"color": "white", "pad": 1.5})
    if known["tipped"].nunique() > 1:
        ax.contour(*mesh, [grid.threshold], colors=INK, linewidths=1.8, linestyles="solid")
    canvas.label(ax.xaxis, x)
    canvas.label(ax.yaxis, y)
    keys = {
        "As under MAR": Patch(color=BAND),
        "Tipped": Patch(facecolor=TIPPED, edgecolor=ORANGE, linewidth=0, hatch="//"),
        f"Threshold, {threshold_of(grid)}": Line2D([], [], color=INK),
    }
    drawn = not known["tipped"].all(), known["tipped"].any(), known["tipped"].nunique() > 1
    keys = dict(compress(keys.items(), drawn))
    return finished(figure, keys, "Blank areas are out of reach." if grid.unreached else "")


@styled()
def error_against_cost(plan: Plan, *, width: float = 7) -> Plot:
    """The error expected under each scenario for each follow-up, with Monte Carlo error bars."""
    require_type(plan, Plan, "Give the result of plan_followup")
    every, terms = plan.table.index.unique("scenario"), plan.table["term"].unique()
    subject = term_in_words(terms[0]) if len(terms) == 1 else "the worst term"
    figure, (ax,) = canvas.panels([f"Expected error in {subject}"], 2.6, width)
    keys: dict[Hashable, Any] = {}
    for k, name in enumerate(every[:MOST_LINES]):
        own, style = plan.table.xs(name, level="scenario"), canvas.series(k, marked=True)
        keys[name] = ax.errorbar(
            own["cost"], own["error"], own["error_mc"], elinewidth=0.8, **style
        )
    ax.set(ylim=(0, max(ax.get_ylim()[1], 1.1 * plan.tolerance)), xlabel="Cost of the follow-up")
    within = ax.axhspan(0, plan.tolerance, color=canvas.PALE, zorder=0)
    keys[f"Within tolerance, {number(plan.tolerance)}"] = within
    if plan.budget is not None:
        keys[f"Budget, {number(plan.budget)}"] = ax.axvline(plan.budget, color=INK, lw=1, ls="--")
    size, worst = plan.recommended, plan.worst
    (ring,) = ax.plot(worst["cost"][size], worst["error"][size], "o", ms=13, mfc="none", color=INK)
    ring.set_clip_on(False)
    keys[f"Follow up {size:,}" if size else "Stop"] = ring
    return finished(figure, keys, first_of(MOST_LINES, len(every), "scenarios"))


@styled()
def traces(fit: Fit, quantities: Sequence[str] | None = None) -> Plot:
    """Each chain's path for quantities of `Fit.diagnostics`; by default the 6 that mix worst.

    They are on the model's scale, where the chains are compared.
    """
    require_type(fit, Fit, "Give the result of mnarimpute.fit")
    paths, run = fit.model.run.traces, fit.model.run.schedule
    names = several(quantities) or list(fit.diagnostics().sort_values("ess").index[:MOST_PANELS])
    titles = list(map(quantity_in_words, names))
    figure, axes = canvas.panels(titles, 1.2)
    for ax, name in zip(axes, names, strict=True):
        require_choice("quantities", name, paths)
        for k, path in enumerate(paths[name]):
            sweeps = np.linspace(0, run.sweeps or 0, len(path) + 1)[1:]
            ax.plot(sweeps, path, linewidth=0.8, **canvas.series(k))
        ax.set_xlabel("sweeps after warm-up", color=MUTED, size=canvas.SIZE - 1)
    keys = {f"Chain {k}": line for k, line in enumerate(axes[0].lines[:MOST_CHAINS], 1)}
    note = first_of(MOST_PANELS, len(paths), "quantities, worst first")
    return finished(figure, keys, "" if several(quantities) else note)


@styled()
def screening(result: Screening, top: int = 20, *, width: float = 7) -> Plot:
    """The `top` covariates by distance correlation, and what each selected one bears on."""
    require_type(result, Screening, "Give the result of screen")
    require_count("top", top, 1, 200)
    ranking = result.ranking.head(top)
    figure, (ax,) = canvas.panels([""], 0.21 * len(ranking), width)
    kept, lengths = ranking.index.isin(result.selected), ranking["dcor"].fillna(0)
    bars = ax.barh(range(len(kept)), lengths, 0.7, color=np.where(kept, BLUE, canvas.GREY))
    targets = ranking["bears_on"].map(_BEARS).where(kept).fillna("")
    ax.bar_label(bars, [target and f"bears on {target}" for target in targets], size=8, padding=3)
    canvas.name_rows(ax, [canvas.shortened(name, 0.37 * width - 0.4) for name in ranking.index])
    ax.set_xlabel("Distance correlation")
    keys = {"Selected": Patch(color=BLUE), "Left out": Patch(color=canvas.GREY)}
    return finished(figure, keys, first_of(top, len(result.ranking), "columns"), right=1.5)
