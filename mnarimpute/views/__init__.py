"""Plots, the report and the explorer. They call the layers below for every statistic."""

import lazy_loader  # type: ignore[import-untyped]

# `mnarimpute.plots` comes this way, and only then is matplotlib imported.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["plots"])
