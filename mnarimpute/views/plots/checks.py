"""The chains' traces, and the ranking from screening."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mnarimpute.errors import require_choice, require_count
from mnarimpute.imputation.fitted import Fit
from mnarimpute.selection.screening import Screening
from mnarimpute.views.plots import canvas
from mnarimpute.views.plots.canvas import Plot, require_kind, styled

MOST_TRACES = 6
_BEARS = {"answer": "the answer", "nonresponse": "nonresponse", "both": "both"}


@styled
def traces(fit: Fit, quantities: Sequence[str] | None = None) -> Plot:
    """Each chain's path for quantities of `Fit.diagnostics`; by default the 6 that mix worst.

    They are on the model's scale, where the chains are compared.
    """
    require_kind(fit, Fit, "mnarimpute.fit")
    paths, run = fit.model.run.traces, fit.model.run.schedule
    names = [quantities] if isinstance(quantities, str) else list(quantities or ())
    note = "" if names else canvas.first_of(MOST_TRACES, len(paths), "quantities, worst first")
    names = names or list(fit.diagnostics().sort_values("ess").index[:MOST_TRACES])
    for name in names:
        require_choice("quantities", name, paths)
    keys = [(Line2D([], [], **canvas.series(k)), f"Chain {k + 1}") for k in range(run.chains)]
    figure, axes = canvas.panels(len(names), height=1.2, keys=keys[:8], note=note)
    for ax, name in zip(axes, names, strict=True):
        for k, path in enumerate(paths[name]):
            sweeps = np.linspace(0, run.sweeps or 0, len(path) + 1)[1:]
            ax.plot(sweeps, path, linewidth=0.8, **canvas.series(k))
        canvas.mark_numbers(ax.yaxis)
        canvas.mark_numbers(ax.xaxis)
        canvas.title(ax, name)
        ax.set_xlabel("sweeps after warm-up", color=canvas.MUTED, size=canvas.SIZE - 1)
    return figure


@styled
def screening(result: Screening, top: int = 20) -> Plot:
    """The `top` covariates by distance correlation, and what each selected one bears on."""
    require_kind(result, Screening, "screen")
    require_count("top", top, 1, 200)
    ranking = result.ranking.head(top)
    names = [canvas.shortened(name, 2.6) for name in ranking.index]
    keys: list[tuple[Artist, object]] = [
        (Patch(color=canvas.BLUE), "Selected"),
        (Patch(color=canvas.GREY), "Left out"),
    ]
    figure, (ax,) = canvas.panels(
        1,
        height=0.21 * len(names),
        width=7,
        pads=(max(map(canvas.text_width, names)) + 0.2, 1.5, 0.05, 0.5),
        keys=keys,
        note=canvas.first_of(top, len(result.ranking), "columns"),
    )
    kept, lengths = ranking.index.isin(result.selected), ranking["dcor"].fillna(0)
    ax.barh(range(len(names)), lengths, 0.7, color=np.where(kept, canvas.BLUE, canvas.GREY))
    for place in np.flatnonzero(kept).tolist():
        if target := _BEARS.get(ranking["bears_on"].iloc[place]):
            text = f" bears on {target}"
            ax.text(lengths.iloc[place], place, text, va="center", size=canvas.SIZE - 1)
    canvas.name_rows(ax, names)
    canvas.mark_numbers(ax.xaxis)
    ax.set_xlabel("Distance correlation")
    return figure
