"""Plots of a fit and its results. Each is a matplotlib figure that pyplot does not hold."""

from mnarimpute.views.plots.data import components, contours, distributions, gaps
from mnarimpute.views.plots.results import (
    error_against_cost,
    forest,
    screening,
    tipping_curve,
    tipping_map,
    traces,
)

__all__ = [
    "components",
    "contours",
    "distributions",
    "error_against_cost",
    "forest",
    "gaps",
    "screening",
    "tipping_curve",
    "tipping_map",
    "traces",
]
