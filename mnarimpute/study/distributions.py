"""The distributions that a study may give in place of a number. Each argument is a key."""

import math
from typing import Annotated, Any

from mnarimpute.errors import SettingError

Finite = Annotated[float, "a finite number", math.isfinite]
Positive = Annotated[float, "a finite number above 0", lambda value: 0 < value < math.inf]


def normal(mean: Finite, sd: Positive) -> Any:
    return _scipy("norm", loc=mean, scale=sd)


def lognormal(median: Positive, sd_log: Positive) -> Any:
    return _scipy("lognorm", sd_log, scale=median)


def gamma(shape: Positive, scale: Positive) -> Any:
    return _scipy("gamma", shape, scale=scale)


def uniform(low: Finite, high: Finite) -> Any:
    return _scipy("uniform", loc=low, scale=_width(low, high))


def triangular(low: Finite, mode: Finite, high: Finite) -> Any:
    width = _width(low, high)
    if not low <= mode <= high:
        raise SettingError("mode must lie between low and high.")
    return _scipy("triang", (mode - low) / width, loc=low, scale=width)


def beta(a: Positive, b: Positive, low: Finite = 0.0, high: Finite = 1.0) -> Any:
    return _scipy("beta", a, b, loc=low, scale=_width(low, high))


DISTRIBUTIONS = [normal, lognormal, gamma, uniform, triangular, beta]


def _width(low: float, high: float) -> float:
    if not low < high:
        raise SettingError("low must be less than high.")
    return high - low


def _scipy(name: str, *shapes: float, **place: float) -> Any:
    import scipy.stats

    return getattr(scipy.stats, name)(*shapes, **place)


def distribution_keys(frozen: Any) -> dict[str, Any]:
    """A frozen scipy distribution as a study states it."""
    family = getattr(frozen, "dist", None)
    name = getattr(family, "name", type(frozen).__name__)
    names = [*(getattr(family, "shapes", None) or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, getattr(frozen, "args", ()), strict=False))
    given = {"loc": 0, "scale": 1} | given | getattr(frozen, "kwds", {})
    *shapes, loc, scale = (float(given.get(key, math.nan)) for key in names)
    ends = {"low": loc, "high": loc + scale}
    match name, shapes:
        case "norm", []:
            return {"distribution": "normal", "mean": loc, "sd": scale}
        case "lognorm", [sd_log] if loc == 0:
            return {"distribution": "lognormal", "median": scale, "sd_log": sd_log}
        case "gamma", [shape] if loc == 0:
            return {"distribution": "gamma", "shape": shape, "scale": scale}
        case "uniform", []:
            return {"distribution": "uniform", **ends}
        case "triang", [peak]:
            return {"distribution": "triangular", **ends, "mode": loc + peak * scale}
        case "beta", [a, b]:
            return {"distribution": "beta", "a": a, "b": b, **ends}
    raise SettingError(
        f"A study cannot state this {name} distribution. It has scipy's norm, uniform, triang and "
        "beta, and lognorm and gamma with loc=0."
    )
