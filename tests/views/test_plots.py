import itertools
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

import mnarimpute as mi
from mnarimpute.followup import Plan
from mnarimpute.views.binning import AxisScale, Points, density, histogram
from tests.views.conftest import DOLLARS, SCRIPT


def plan_for(term, scenarios):
    index = pd.MultiIndex.from_product([scenarios, [0, 10, 20]], names=["scenario", "size"])
    sizes = index.get_level_values("size").to_numpy()
    columns = {"cost": 50 * sizes, "term": term, "error": 30 / (sizes + 10), "error_mc": 0.1}
    return Plan(pd.DataFrame(columns, index), pd.DataFrame(), tolerance=2, budget=800, seed=1)


def every_plot(fit):
    x, y = fit.items[:2]
    scenarios = {"MAR": mi.MAR(), x: mi.Scale(x, 1.2), y: mi.Scale(y, 1.2)}
    imputed = {name: fit.impute(scenario, m=3, rng=1) for name, scenario in scenarios.items()}
    table = mi.compare(fit, scenarios, [mi.Mean(x), mi.Mean(y)], m=3, rng=1)
    search = {"threshold": table["estimate"].iloc[2], "m": 3, "rng": 1}
    point = mi.tipping_point(
        fit, lambda k: mi.Scale(x, k), mi.Mean(x), within=(1, 1.5), points=3, **search
    )
    grid = mi.tipping_grid(
        fit, lambda a, b: mi.Scale(x, a * b), mi.Mean(x), x=[1, 1.3], y=[1, 1.3], **search
    )
    return {
        "gaps": mi.plots.gaps(fit),
        "distributions": mi.plots.distributions(imputed),
        "components": mi.plots.components(fit),
        "contours": mi.plots.contours(imputed),
        "forest": mi.plots.forest(table),
        "forest of one term": mi.plots.forest(table, f"mean({x})"),
        "tipping_curve": mi.plots.tipping_curve(point, y),
        "tipping_map": mi.plots.tipping_map(grid, x, y),
        "traces": mi.plots.traces(fit, [f"mean({x})", f"mean({y})", f"sd({x})"]),
        "screening": mi.plots.screening(
            mi.screen(imputed["MAR"][0].assign(answer=fit.data[x]), "answer")
        ),
        "error_against_cost": mi.plots.error_against_cost(plan_for(x, [x, y])),
    }


def drawn_texts(figure, monkeypatch):
    """The texts that reach the picture, with their boxes."""
    canvas, seen, draw = FigureCanvasAgg(figure), [], Text.draw
    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, to: (seen.append(text), draw(text, to)))
        canvas.draw()
    texts = {id(text): text for text in seen if text.get_visible() and text.get_text()}
    return [(text.get_text(), text.get_window_extent()) for text in texts.values()]


def test_names_are_text_and_settings_are_left_alone(hostile):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(matplotlib.rcParams)
        figures = every_plot(hostile)
        assert dict(matplotlib.rcParams) == before
    assert set(mi.plots.__all__) <= set(figures)
    for name, figure in figures.items():
        assert isinstance(figure, Figure)
        assert figure.canvas.manager is None
        FigureCanvasAgg(figure).draw()  # TeX would refuse $x_$
        picture = ElementTree.fromstring(figure.svg())
        words = "\n".join(picture.itertext())
        assert DOLLARS in words, name
        assert "<script>" in words, name
        assert not [element for element in picture.iter() if "script" in element.tag]


def test_long_names_neither_overlap_nor_leave_the_picture(wide, monkeypatch):
    for name, figure in every_plot(wide).items():
        texts, frame = drawn_texts(figure, monkeypatch), figure.bbox.padded(1)
        assert len(texts) > 5
        for text, box in texts:
            assert frame.contains(*box.min), (name, text)
            assert frame.contains(*box.max), (name, text)
        for (one, a), (other, b) in itertools.combinations(texts, 2):
            assert not a.padded(-1).overlaps(b.padded(-1)), (name, one, other)


def test_pyplot_and_matplotlib_load_only_when_needed():
    code = (
        "import sys, mnarimpute as mi; mi.write_report; assert 'matplotlib' not in sys.modules;"
        "mi.plots; assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_distributions_use_the_weights(weighted):
    numeric, _, categories = mi.plots.distributions(weighted.impute(m=4, rng=1)).axes
    observed, imputed = (patch.get_data() for patch in numeric.patches)
    heavy = 100 * 50 / (100 * 50 + 160)
    # Unweighted, the shares above 13 would be 0.38 and 0.71.
    assert observed.values[observed.edges[1:] > 13].sum() == pytest.approx(heavy, abs=0.01)
    assert imputed.values[imputed.edges[1:] > 13].sum() > 0.93
    assert [bar.get_width() for bar in categories.patches] == pytest.approx([heavy, 1 - heavy])


def test_gaps_use_the_weights(weighted):
    heads = [text.get_text() for text in mi.plots.gaps(weighted).axes[0].get_xticklabels()]
    assert heads == ["51%\n260", "49%\n140"]  # (160 + 5000) and (40 + 5000) of 10,200


def test_contours_use_the_weights_and_the_users_units(weighted):
    (ax,) = mi.plots.contours(weighted.impute(m=4, rng=1), "y", "z").axes
    for contours in ax.collections:
        innermost = contours.get_paths()[-1].vertices
        assert innermost.mean(axis=0) == pytest.approx([20, 20], abs=1)
        assert innermost.min() > 15


def test_an_ellipse_holds_half_of_a_lone_component(quick_fit):
    rng = np.random.default_rng(4)
    group = rng.choice(["a", "b"], 2000)
    values = rng.multivariate_normal([50, -3], [[4, 1.5], [1.5, 1]], 2000)
    values[:, 0] += 3 * (group == "a")  # a level effect, which widens the component
    survey = pd.DataFrame(values, columns=["x", "y"]).assign(group=group)
    (ax,) = mi.plots.components(quick_fit(survey, ["x", "y"], components=1)).axes
    (ellipse,) = ax.lines
    outline = ellipse.get_path().transformed(ellipse.get_transform())
    inside = outline.contains_points(ax.transData.transform(values))
    assert inside.mean() == pytest.approx(0.5, abs=0.06)


def test_forest_draws_the_pooled_intervals(weighted):
    table = mi.compare(
        weighted, {"MAR": mi.MAR(), "up": mi.Shift("y", 2)}, mi.Mean("y"), m=3, rng=1
    )
    (ax,) = mi.plots.forest(table).axes
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])
    assert [text.get_text() for text in ax.get_yticklabels()] == ["MAR", "up", "respondents only"]


def test_the_map_hatches_the_side_that_has_tipped(weighted):
    mar = weighted.impute(m=2, rng=1).pool(mi.Mean("y"))["estimate"].iloc[0]
    for sign in (1, -1):
        steps = {"x": [0, sign], "y": [0, sign], "threshold": mar + 0.6 * sign, "m": 2, "rng": 1}
        grid = mi.tipping_grid(weighted, lambda a, b: mi.Shift("y", a + b), mi.Mean("y"), **steps)
        (area,) = (c for c in mi.plots.tipping_map(grid).axes[0].collections if any(c.hatches))
        assert area.get_paths()[0].contains_point((0.9 * sign, 0.9 * sign))
        assert not area.get_paths()[0].contains_point((0.1 * sign, 0.1 * sign))


def test_error_against_cost_rings_the_recommended_size():
    (ax,) = mi.plots.error_against_cost(plan_for("mean(y)", ["a", "b"])).axes
    assert ax.lines[-1].get_xydata().tolist() == [[500, 1.5]]


numbers = st.lists(st.floats(-1e12, 1e12).map(lambda x: round(x, 6)), min_size=10, max_size=60)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(numbers)
def test_no_bin_stands_for_fewer_than_five_rows(values):
    values = np.array(values)
    scale = AxisScale.of([values[None]], 5)
    assert scale.low < scale.high
    shares = histogram(Points(values[None, None], np.ones(len(values))), scale, 12, 5)
    counts = np.bincount(scale.bins(values, 12), minlength=12)
    assert shares.sum() == pytest.approx(1) or (counts.max() < 5 and not shares.any())
    assert not shares[counts == 0].any()
    runs = (sum(run) for height, run in itertools.groupby(shares) if height)
    assert all(share * len(values) > 5 - 1e-9 for share in runs)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[0.5] * 20 + [3.5] * 10], [2 / 3, 0, 0, 1 / 3, 0, 0]),  # nothing above the largest
        ([[0.5] * 10] * 9 + [[0.5] * 6 + [1.5, 2.5, 4.5, 5.5]], [1, 0, 0, 0, 0, 0]),
        ([[0.5] * 2 + [1.5] * 4 + [5.5] * 6], [0.25, 0.25, 0, 0, 0, 0.5]),
    ],
)
def test_a_histogram_has_mass_only_where_values_are(values, expected):
    points = Points(np.array([values]), np.ones(len(values[0])))
    assert histogram(points, AxisScale(0, 6, None), 6, 5) == pytest.approx(expected)


def test_a_legend_has_only_the_lines_that_are_drawn(hostile):
    scenarios = {"MAR": mi.MAR(), "moves it": mi.Scale(DOLLARS, 2), "other": mi.Scale(SCRIPT, 2)}
    imputed = {name: hostile.impute(own, m=2, rng=1) for name, own in scenarios.items()}
    (legend,) = mi.plots.distributions(imputed, [DOLLARS]).legends
    assert [text.get_text() for text in legend.texts] == ["Observed", "MAR", "moves it"]


@pytest.mark.parametrize("skewed", [False, True])
def test_pictures_do_not_depend_on_the_extremes(skewed):
    values = np.random.default_rng(5).normal(size=(2, 1, 200))
    values = np.exp(2 * values) if skewed else values

    def pictures(giant):
        points = Points(np.append(values, np.full((2, 1, 1), giant), axis=2), np.ones(201))
        across, up = (AxisScale.of([side], 5) for side in points.values)
        return across, histogram(points, across, 15, 5), density(points, across, up, 5)

    near, far = pictures(1e5), pictures(1e9)
    assert near[0] == far[0]
    assert bool(near[0].unit) == skewed
    np.testing.assert_array_equal(near[1], far[1])
    np.testing.assert_array_equal(near[2], far[2])
    assert near[2][-1, -1] < 0.01 * near[2].max()  # the giant leaves no island


def test_wrong_arguments_are_explained(hostile):
    for plot in mi.plots.__all__:
        with pytest.raises(mi.SettingError, match="Give"):
            getattr(mi.plots, plot)("survey.csv")
    with pytest.raises(mi.DataError, match="Did you mean 'kind'"):
        mi.plots.distributions(hostile.impute(m=2, rng=1), "kinds")
    with pytest.raises(mi.DataError, match="two or more numeric"):
        mi.plots.components(hostile, [SCRIPT, "kind"])
