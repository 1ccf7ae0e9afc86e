"""Pairs of columns: the ranked components over the data, and density contours by scenario."""

from collections.abc import Hashable, Sequence
from itertools import combinations, cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError, SettingError
from mnarimpute.imputation.fitted import Fit
from mnarimpute.views.binning import GRID, MIN_ROWS, SHAPE, Cloud, Rows, density, enclosing
from mnarimpute.views.plots import canvas
from mnarimpute.views.plots.answers import Imputed, by_name
from mnarimpute.views.plots.canvas import Plot, styled
from mnarimpute.views.rulers import Ruler
from mnarimpute.views.wording import counted

ENCLOSED = (0.95, 0.8, 0.5)
SHADES = ["#eceff2", "#d9dee4", "#bfc7d0"]
MOST_COLUMNS, MOST_COMPONENTS, MOST_SCENARIOS = 6, 10, 12


def numeric_columns(rows: Rows) -> list[Hashable]:
    """The columns worth an axis: the items first, and then the covariates."""
    schema = rows.codebook
    names = dict.fromkeys([*rows.by_gaps(), *schema.responses, *schema.predictors])
    return [name for name in names if rows.is_numeric(name) and name not in schema.design]


def common_ranks(fit: Fit, weights: Floats, min_rows: int) -> list[int]:
    """The ranks of the components that may be shown.

    A weight is a draw, not a count of rows, so it must stand for twice `min_rows`.
    """
    least = 0 if min_rows == 1 else 2 * min_rows / fit.incomplete.answered.sum()
    return (np.flatnonzero(weights >= least) + 1).tolist()


@styled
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
    rows = Rows(fit, min_rows)
    names = _axes(rows, numeric_columns(rows)[:3] if columns is None else columns)
    mixture = fit.ranked(origin, rank_by).mixture
    weights = np.exp(mixture.log_weights)
    common = common_ranks(fit, weights, min_rows)
    ranks = sorted(sorted(common, key=lambda k: (k > 3, -weights[k - 1]))[:MOST_COMPONENTS])
    hidden, pairs = len(weights) - len(ranks), list(combinations(names, 2))
    figure, axes = canvas.panels(
        len(pairs),
        height=2.2 if len(pairs) > 1 else 2.7,
        pads=(0.72, 0.2, 0.1, 0.5),
        keys=[
            (Patch(color=SHADES[-1]), "Respondents"),
            (Line2D([], [], color=canvas.BLUE), "Components, by rank"),
        ],
        note=f"Not shown: {counted(hidden, 'rarer component')}." if hidden else "",
    )
    for ax, pair in zip(axes, pairs, strict=True):
        if not (rulers := _backdrop(ax, rows, pair, rows.observed(*pair), [])):
            continue
        taken: list[Floats] = []
        for rank, colour in zip(ranks, cycle(canvas.COLOURS)):
            ellipse = _ellipse(fit.model.scatter(mixture, rank - 1, pair, _spiral()), rulers)
            style = {"color": colour, "linewidth": 0.6 + 2.5 * weights[rank - 1] ** 0.5}
            ax.add_line(Line2D(*ellipse[:, 1:], transform=ax.transAxes, **style))
            _badge(ax, str(rank), colour, ellipse, taken)
    return figure


@styled
def contours(
    imputations: Imputed,
    x: Hashable | None = None,
    y: Hashable | None = None,
    *,
    min_rows: int = MIN_ROWS,
) -> Plot:
    """The imputed rows' density over the respondents', in a panel for each scenario of a dict.

    The contours enclose 50%, 80% and 95% of the weighted rows.
    """
    named = by_name(imputations)
    rows = Rows(next(iter(named.values())), min_rows)
    spare = iter(name for name in numeric_columns(rows) if name not in (x, y))
    given = [next(spare, None) if name is None else name for name in (x, y)]
    pair = _axes(rows, [name for name in given if name is not None])
    shown = list(named)[:MOST_SCENARIOS]
    observed, clouds = rows.observed(*pair), [rows.imputed(named[name], *pair) for name in shown]
    figure, axes = canvas.panels(
        len(shown),
        height=2.1 if len(shown) > 2 else 2.4,
        pads=(0.72, 0.2, 0.3, 0.5),
        keys=[
            (Patch(color=SHADES[-1]), "Respondents"),
            (Line2D([], [], color=canvas.ORANGE), "Imputed rows"),
        ],
        note=canvas.first_of(len(shown), len(named), "scenarios"),
    )
    for ax, name, cloud in zip(axes, shown, clouds, strict=True):
        rulers = _backdrop(ax, rows, pair, observed, [c for c in clouds if rows.enough(c)])
        canvas.title(ax, name)
        if rulers and rows.enough(cloud):
            grid = density(cloud, *rulers, min_rows)
            if len(levels := enclosing(grid, ENCLOSED)):
                widths = [0.7, 1.1, 1.7][-len(levels) :]
                ax.contour(*_mesh(rulers), grid, levels, colors=canvas.ORANGE, linewidths=widths)
    return figure


def _axes(rows: Rows, columns: Sequence[Hashable]) -> list[Hashable]:
    names = list(dict.fromkeys(rows.chosen(columns)))
    if len(names) > MOST_COLUMNS:
        raise SettingError(f"Name at most {MOST_COLUMNS} columns; got {len(names)}.")
    if len(names) < 2 or not all(map(rows.is_numeric, names)):
        raise DataError(
            f"This plot needs two or more numeric columns, and the fit has {numeric_columns(rows)}."
            " plots.distributions draws any single item."
        )
    return names


def _backdrop(
    ax: Axes, rows: Rows, pair: Sequence[Hashable], observed: Cloud, others: list[Cloud]
) -> tuple[Ruler, Ruler] | None:
    """Shade the respondents, on axes that have room for the others too."""
    if not rows.enough(observed, SHAPE):
        canvas.say(ax, "Too few answers to show")
        return None
    across, up = (
        Ruler.of([cloud.values[j] for cloud in (observed, *others)], rows.min_rows) for j in (0, 1)
    )
    canvas.mark_ruler(ax.yaxis, up, pair[1])
    canvas.mark_ruler(ax.xaxis, across, pair[0])
    grid = density(observed, across, up, rows.min_rows)
    if len(levels := enclosing(grid, ENCLOSED)):
        ax.contourf(*_mesh((across, up)), grid, [*levels, grid.max()], colors=SHADES)
    return across, up


def _mesh(rulers: tuple[Ruler, Ruler]) -> list[Floats]:
    return [ruler.edges(2 * GRID)[1::2] for ruler in rulers]


def _spiral() -> Floats:
    """Evenly spread points of a standard bivariate normal: shape (2, points)."""
    turns = np.arange(200)
    return _radius((turns + 0.5) / len(turns)) * _circle(turns * np.pi * (3 - np.sqrt(5)))


def _ellipse(points: Floats, rulers: tuple[Ruler, Ruler]) -> Floats:
    """The points' centre and then their ellipse, as shares of the axes, on which it is round."""
    places = np.array([r.fractions(v) for r, v in zip(rulers, points, strict=True)]).clip(-1, 2)
    rim = _radius(np.array(0.5)) * _circle(np.linspace(0, 2 * np.pi, 49))
    return np.asarray(
        places.mean(axis=1, keepdims=True) + _root(np.cov(places)) @ np.pad(rim, ((0, 0), (1, 0)))
    )


def _radius(share: Floats) -> Floats:
    """Of the circle that holds this share of a standard bivariate normal."""
    return np.asarray(np.sqrt(-2 * np.log1p(-share)))


def _circle(angles: Floats) -> Floats:
    return np.array([np.cos(angles), np.sin(angles)])


def _root(covariance: Floats) -> Floats:
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions * np.sqrt(np.abs(variances)))


def _badge(ax: Axes, text: str, colour: str, ellipse: Floats, taken: list[Floats]) -> None:
    """Number an ellipse at its centre or, if another number is there, on its rim."""
    sizes = np.array([canvas.inches(ax.xaxis), canvas.inches(ax.yaxis)])
    places = ellipse.T * sizes
    if not ((places > -0.01) & (places < sizes + 0.01)).all(axis=1).any():
        return
    places = places.clip(0.1, sizes - 0.1)
    clear = np.array([np.hypot(*(places - other).T) for other in taken]).reshape(-1, len(places))
    best = places[np.minimum(clear.min(axis=0, initial=1), 0.22).argmax()]
    taken.append(best)
    ring = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": colour}
    x, y = best / sizes
    ax.text(x, y, text, ha="center", va="center", size=7, bbox=ring, transform=ax.transAxes)
