"""Plots of the rows: patterns of gaps, observed against imputed values, and the components."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations, cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mnarimpute.arguments import Names, column_names
from mnarimpute.arrays import Floats, distinct_rows
from mnarimpute.errors import DataError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.phrases import counted
from mnarimpute.views import binning
from mnarimpute.views.binning import GRID, MIN_ROWS, SHAPE, AxisScale, Points, WeightedRows
from mnarimpute.views.plots import canvas
from mnarimpute.views.plots.canvas import GREY, ORANGE, Plot, finished, first_of, styled
from mnarimpute.views.wording import percent

MOST_PANELS, MOST_PATTERNS, MOST_LEVELS, MOST_ITEMS = 12, 10, 8, 40
MOST_COLUMNS, MOST_COMPONENTS = 6, 10
ENCLOSED, SHADES = np.array([0.95, 0.8, 0.5]), ["#eceff2", "#d9dee4", "#bfc7d0"]
Imputed = Imputations | Mapping[Any, Imputations]

_TURNS = np.arange(200)
# Evenly spread points of a standard bivariate normal, and the circle that holds half of them.
_SPIRAL = np.sqrt(-2 * np.log((_TURNS + 0.5) / 200)) * np.exp(1j * np.pi * (3 - 5**0.5) * _TURNS)
_CIRCLE = np.sqrt(2 * np.log(2)) * np.exp(2j * np.pi * np.linspace(0, 1, 49))


@styled()
def gaps(fit: Fit, *, min_rows: int = MIN_ROWS, width: float | None = None) -> Plot:
    """The commonest patterns of gaps among the items, with the weighted share of each.

    With a `width` in inches, only as many are drawn as fit.
    """
    rows = WeightedRows(fit, min_rows)
    missing = np.column_stack([rows.gaps(name) for name in fit.items])
    examples, pattern = distinct_rows(missing)
    counts, shares = np.bincount(pattern), np.bincount(pattern, rows.weights) / rows.weights.sum()
    names = [canvas.shortened(n, width / 3 if width else 2.4) for n in fit.items[:MOST_ITEMS]]
    margins = max(map(canvas.text_width, names)) + 0.6
    column = canvas.text_width(f"{max(counts.max(), 1000):,}") + 0.1
    most = min(int((width - margins) / column), MOST_PATTERNS) if width else MOST_PATTERNS
    shown = [k for k in np.argsort(-shares) if counts[k] >= min_rows][:most]
    rest, width = np.delete(shares, shown), width or max(margins + 0.62 * len(shown), 4.5)
    figure, (ax,) = canvas.panels([""], 0.21 * len(names), width)
    if shown:
        cells = missing[examples[shown], :MOST_ITEMS].T
        colours = ListedColormap([GREY, ORANGE])
        edges = np.arange(len(shown) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
        ax.pcolormesh(*edges, cells, cmap=colours, clim=(0, 1), ec="white")
        canvas.name_rows(ax, names)
        ax.set_xticks(range(len(shown)), [f"{percent(shares[k])}\n{counts[k]:,}" for k in shown])
        ax.tick_params(axis="x", length=0)
        ax.set_xlabel("Share and number of rows")
        ax.spines["bottom"].set_visible(False)
    else:
        canvas.say(ax, "Too few rows to show")
    others = f"Not shown: {counted(len(rest), 'rarer pattern')}, {percent(rest.sum())} in all."
    keys = {"Answered": Patch(color=GREY), "Missing": Patch(color=ORANGE)}
    keys = keys if shown else {}
    notes = others if len(rest) else "", first_of(MOST_ITEMS, len(fit.items), "items")
    return finished(figure, keys, *notes)


@styled()
def distributions(
    imputations: Imputed,
    items: Names = None,
    *,
    min_rows: int = MIN_ROWS,
    width: float | None = None,
) -> Plot:
    """Each item's observed values against its imputed ones, under one scenario or a dict of them.

    By default the first 12 items are drawn. Every distribution is weighted and sums to 100%.
    `width` is in inches.
    """
    named, rows = _by_name(imputations, min_rows)
    variables = rows.codebook.variables
    names = column_names(items, variables, "the plot") or rows.items[:MOST_PANELS]
    levels = max(len(variables[n].support.atoms) * (not rows.is_numeric(n)) for n in names)
    height = max(1.5 if len(names) > 2 or width else 2.4, 0.3 * min(levels, MOST_LEVELS + 1))
    figure, axes = canvas.panels(names, height, width)
    lines: set[int] = set()
    sparse = False
    for ax, name in zip(axes, names, strict=True):
        observed, drawn = rows.observed(name), [rows.imputed(own, name) for own in named.values()]
        imputed = {  # a scenario that leaves the item alone would only hide the first
            k: own
            for k, own in enumerate(drawn)
            if rows.enough(own) and not (k and np.array_equal(own.values, drawn[0].values, True))
        }
        if rows.drawable(name):
            draw = _histograms if rows.is_numeric(name) else _shares
            lines.update(shown := draw(ax, rows, name, observed, imputed))
            sparse |= 0 not in shown and bool(rows.gaps(name).any())
        else:
            canvas.say(ax, "Too few answers to show")
    styles = {n: canvas.series(k, marked=levels > 0) for k, n in enumerate(named) if k in lines}
    keys: dict[Any, Any] = {"Observed": Patch(color=GREY)} if any(a.axison for a in axes) else {}
    keys |= {name: Line2D([], [], **style) for name, style in styles.items()}
    note = first_of(len(names), len(rows.items), "items") if items is None else ""
    return finished(figure, keys, note, "No line: too few gaps to draw." * sparse)


def _by_name(imputations: Imputed, min_rows: int) -> tuple[dict[Any, Imputations], WeightedRows]:
    named = dict(imputations) if isinstance(imputations, Mapping) else {"Imputed": imputations}
    if not named or not all(isinstance(each, Imputations) for each in named.values()):
        raise SettingError(
            f"Give the result of Fit.impute, or a dict of them by name; got {imputations!r:.80}."
        )
    return named, WeightedRows(next(iter(named.values())), min_rows)


def _histograms(
    ax: Axes, rows: WeightedRows, name: Hashable, observed: Points, imputed: dict[int, Points]
) -> list[int]:
    """Return the lines that could be drawn."""
    samples = [points.values[0] for points in (observed, *imputed.values())]
    scale, rounding = (
        AxisScale.of(samples, rows.min_rows),
        rows.codebook.variables[name].support.step,
    )
    if scale.unit and scale.high - scale.low <= 100 * rounding:  # few values, as of a count
        scale = AxisScale.of(samples, rows.min_rows, linear=True)
    bins = int(np.clip(2.5 * len(observed.weights) ** (1 / 3), 10, 36))
    if not scale.unit:  # whole steps of the answers' rounding, or the bars would form a comb
        step = binning.round_step(max((scale.high - scale.low) / bins / 1.2, rounding))
        first, last = np.floor(scale.low / step + 1e-9), np.ceil(scale.high / step - 1e-9)
        if np.isclose(step, rounding, atol=0):  # a bar for each value, centred on it
            first, last = first - 0.5, last + 0.5
        scale, bins = AxisScale(first * step, last * step, None), round(last - first)
    shares = binning.histogram(observed, scale, bins, rows.min_rows)
    ax.stairs(shares, scale.edges(bins), fill=True, color=GREY)
    lines = {k: binning.histogram(own, scale, bins, rows.min_rows) for k, own in imputed.items()}
    lines = {k: shares for k, shares in lines.items() if shares.any()}
    for k, shares in lines.items():
        ax.stairs(shares, scale.edges(bins), baseline=None, linewidth=1.5, **canvas.series(k))
    canvas.set_scale(ax.xaxis, scale, "")
    canvas.in_percent(ax.yaxis)
    ax.set_ylim(0, max(ax.get_ylim()[1], 0.04))
    return list(lines)


def _shares(
    ax: Axes, rows: WeightedRows, name: Hashable, observed: Points, imputed: dict[int, Points]
) -> list[int]:
    variable = rows.codebook.variables[name]
    atoms = variable.support.atoms
    counts = observed.tally(atoms[:-1].searchsorted(observed.values[0]), len(atoms))[0]
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])
    shown = shown[counts[shown] >= rows.min_rows]
    labels = list(variable.values(atoms[shown]))
    if counts.sum() - counts[shown].sum() >= rows.min_rows:
        labels.append("all others")

    def shares(points: Points) -> Floats:
        own = points.tally(atoms[:-1].searchsorted(points.values[0]), len(atoms))[1][shown]
        return np.append(own, 1 - own.sum())[: len(labels)]

    places = np.arange(len(labels)) + 0.2
    ax.barh(places, shares(observed), min(0.36, 0.1 * len(labels)), color=GREY)
    for k, points in imputed.items():
        style = canvas.series(k, marked=True)
        ax.plot(shares(points), places, style["marker"], color=style["color"], ms=style["ms"])
    for place, level in enumerate(labels):
        text, at = canvas.shortened(level, canvas.inches(ax.xaxis)), ax.get_yaxis_transform()
        ax.text(0.015, place - 0.02, text, size=canvas.SIZE - 1, va="bottom", transform=at)
    ax.set(ylim=(len(labels) - 0.45, -0.55), yticks=[], xlim=(0, 1.08 * ax.get_xlim()[1]))
    canvas.in_percent(ax.xaxis)
    return list(imputed)


@styled()
def components(
    fit: Fit,
    columns: Sequence[Hashable] | None = None,
    *,
    origin: str = "minimum",
    rank_by: Hashable | None = None,
    min_rows: int = MIN_ROWS,
) -> Plot:
    """The ranked components over the respondents, for each pair of up to 6 numeric columns.

    Each ellipse holds about half of its component. By default the columns are the first three
    numeric ones; `origin` and `rank_by` are as in `Fit.components`. Of more than 10 components,
    the first three ranks and the commonest are drawn.
    """
    rows = WeightedRows(fit, min_rows)
    names = _numeric(rows, rows.numeric_columns()[:3] if columns is None else columns)
    if computed := [name for name in names if name in fit.codebook.computed]:
        raise DataError(
            f"Column {computed[0]!r} is derived, so the components know it only through its "
            "inputs. Plot those, or use plots.contours."
        )
    mixture, pairs = fit.ranked(origin, rank_by).mixture, list(combinations(names, 2))
    weights, normal = np.exp(mixture.log_weights), np.array([_SPIRAL.real, _SPIRAL.imag])
    ranks = sorted(rows.common_ranks(weights), key=lambda k: (k > 3, -weights[k - 1]))
    ranks = sorted(ranks[:MOST_COMPONENTS])
    figure, axes = canvas.panels([""] * len(pairs), 2.2 if len(pairs) > 1 else 2.7)
    for ax, pair in zip(axes, pairs, strict=True):
        scales = _shade_respondents(ax, rows, pair, [])
        for rank, colour in zip(ranks if scales else (), cycle(canvas.COLOURS)):
            ellipse = _ellipse(fit.model.scatter(mixture, rank - 1, pair, normal), scales)
            width = 0.6 + 2.5 * weights[rank - 1] ** 0.5
            ax.add_line(Line2D(*ellipse[1:].T, transform=ax.transAxes, color=colour, lw=width))
            ring = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": colour}
            canvas.label_curve(ax, str(rank), ellipse, size=7, bbox=ring)
    line, hidden = Line2D([], [], color=canvas.BLUE), len(weights) - len(ranks)
    note = f"Not shown: {counted(hidden, 'rarer component')}." if hidden else ""
    keys = _keys_drawn(axes, {"Components, by rank": line} if ranks else {})
    return finished(figure, keys, note)


@styled()
def contours(
    imputations: Imputed,
    x: Hashable | None = None,
    y: Hashable | None = None,
    *,
    min_rows: int = MIN_ROWS,
    together: bool = False,
) -> Plot:
    """The imputed rows' density over the respondents', in a panel for each scenario of a dict.

    The contours enclose 50%, 80% and 95% of the weighted rows. `together` draws one panel.
    """
    named, rows = _by_name(imputations, min_rows)
    spare = (name for name in rows.numeric_columns() if name not in (x, y))
    given = [next(spare, None) if name is None else name for name in (x, y)]
    pair, shown = _numeric(rows, [n for n in given if n is not None]), list(named)[:MOST_PANELS]
    imputed = [rows.imputed(named[name], *pair) for name in shown]
    figure, axes = canvas.panels([""] if together else shown, 2.1 if len(shown) > 2 else 2.4)
    keys: dict[Any, Any] = {}
    scales, sparse = [], False
    for k, (name, points) in enumerate(zip(shown, imputed, strict=True)):
        ax = axes[0 if together else k]
        if not (together and k):
            scales = _shade_respondents(ax, rows, pair, list(filter(rows.enough, imputed)))
        style = canvas.series(k) if together else {"color": ORANGE, "linestyle": "-"}
        if scales and rows.enough(points) and _outline(ax, points, scales, min_rows, style):
            keys[name if together else "Imputed rows"] = Line2D([], [], **style)
        else:
            sparse = True
    notes = first_of(len(shown), len(named), "scenarios"), "No line: too few gaps." * sparse
    return finished(figure, _keys_drawn(axes, keys), *notes)


def _outline(
    ax: Axes, points: Points, scales: list[AxisScale], min_rows: int, style: dict[str, Any]
) -> bool:
    *grid, levels = _density_levels(points, scales, min_rows)
    if len(levels):
        widths, dashes = [0.7, 1.1, 1.7][-len(levels) :], [style["linestyle"]]
        ax.contour(*grid, levels, colors=style["color"], linewidths=widths, linestyles=dashes)
    return bool(len(levels))


def _keys_drawn(axes: Sequence[Axes], lines: dict[Any, Any]) -> dict[Any, Any]:
    shaded = any(ax.axison for ax in axes)
    return {"Respondents": Patch(color=SHADES[-1]), **lines} if shaded else {}


def _numeric(rows: WeightedRows, columns: Names) -> list[Hashable]:
    names = column_names(columns, rows.codebook.variables, "the plot")
    if len(names) > MOST_COLUMNS:
        raise SettingError(f"Name at most {MOST_COLUMNS} columns; got {len(names)}.")
    if len(names) < 2 or not all(map(rows.is_numeric, names)):
        raise DataError(
            f"This plot needs two or more numeric columns. The fit has {rows.numeric_columns()}. "
            "plots.distributions draws any single item."
        )
    return names


def _shade_respondents(
    ax: Axes, rows: WeightedRows, pair: Sequence[Hashable], others: list[Points]
) -> list[AxisScale]:
    """Return axes that have room for the others too, or none if there is too little to draw."""
    if not rows.enough(observed := rows.observed(*pair), SHAPE):
        canvas.say(ax, "Too few answers to show")
        return []
    scales = [
        AxisScale.of([c.values[j] for c in (observed, *others)], rows.min_rows) for j in (0, 1)
    ]
    for axis, scale, name in zip((ax.xaxis, ax.yaxis), scales, pair, strict=True):
        canvas.set_scale(axis, scale, name)
    *grid, levels = _density_levels(observed, scales, rows.min_rows)
    if len(levels):
        ax.contourf(*grid, [*levels, grid[-1].max()], colors=SHADES)
    return scales


def _density_levels(points: Points, scales: list[AxisScale], min_rows: int) -> list[Floats]:
    """x, y, the density, and the rising heights whose contours enclose the `ENCLOSED` shares."""
    grid = binning.density(points, scales[0], scales[1], min_rows)
    heights = np.sort(grid, axis=None)[::-1]
    levels = np.unique(heights[heights.cumsum().searchsorted(ENCLOSED * heights.sum())])
    centres = [scale.edges(2 * GRID)[1::2] for scale in scales]
    return [*centres, grid, levels[(levels > 0) & (levels < heights[0])]]


def _ellipse(points: Floats, scales: list[AxisScale]) -> Floats:
    """The points' centre and then their ellipse, as shares of the axes, on which it is round."""
    places = np.array([r.fractions(v) for r, v in zip(scales, points, strict=True)]).clip(-1, 2)
    directions, variances, _ = np.linalg.svd(np.cov(places))
    rim = np.column_stack([_CIRCLE.real, _CIRCLE.imag]) * np.sqrt(variances) @ directions.T
    return np.asarray(places.mean(axis=1) + np.vstack([[0, 0], rim]))
