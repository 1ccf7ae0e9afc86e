"""Calibration of weights to known totals, on plain arrays (Deville and Särndal 1992)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError

METHODS = ("linear", "raking", "logit")
Bounds = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)
_MOST_STEPS, _TOLERANCE = 200, 1e-12


class CalibrationError(DataError):
    """No weights give the totals. `total` is the place of the one that is missed by most."""

    def __init__(self, message: str, total: int = 0) -> None:
        super().__init__(message)
        self.total = total


def calibrate(
    x: Floats, weights: Floats, totals: Floats, method: str = "linear", bounds: Bounds = UNBOUNDED
) -> Floats:
    """The factors g = F(x λ), within `bounds`, for which Σ w g x equals the totals.

    `x` is (rows, k). Its columns may depend on one another, if the totals do so too.

    >>> calibrate(np.eye(2), np.array([2.0, 5.0]), np.array([4.0, 5.0]), "raking").round(9)
    array([2., 1.])
    """
    basis, targets = _orthonormal(x, weights, totals)
    link, eta = _link(method, *bounds), np.zeros(len(x))
    tolerance = _TOLERANCE * max(np.linalg.norm(targets), np.sqrt(np.abs(weights).sum()))

    def gap(eta: Floats) -> Floats:
        return np.asarray(targets - (weights * link(eta)[0]) @ basis)

    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(_MOST_STEPS):
            if np.linalg.norm(left := gap(eta)) <= tolerance:
                return link(eta)[0]
            # Rows held at a bound have no slope, and a floor keeps the step finite.
            slopes = weights * np.maximum(link(eta)[1], 1e-9)
            step: Any = np.linalg.lstsq((basis.T * slopes) @ basis, left)[0]
            eta = eta + basis @ step * _step_length(gap, eta, basis @ step, step, left)
        missed = np.abs(totals - (weights * link(eta)[0]) @ x) / (np.abs(weights) @ np.abs(x) + 1)
    raise CalibrationError("cannot be reached", int(missed.argmax()))


def _step_length(
    gap: Callable[[Floats], Floats], eta: Floats, change: Floats, step: Floats, left: Floats
) -> float:
    """Halve Newton's step until it does not pass the minimum of the convex dual by much."""
    lengths = (0.5**halvings for halvings in range(60))
    return next((t for t in lengths if step @ gap(eta + t * change) >= -0.1 * abs(step @ left)), 0)


def _orthonormal(x: Floats, weights: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Independent columns that span those of `x`, with their totals."""
    gram = (x.T * np.abs(weights)) @ x
    norms = np.sqrt(gram.diagonal())
    if (empty := (norms == 0) & (totals != 0)).any():
        raise CalibrationError("has no row with a weight", int(empty.argmax()))
    norms = np.where(norms > 0, norms, 1)
    sizes, directions = np.linalg.eigh(gram / np.outer(norms, norms))
    free, scaled = sizes > 1e-12 * sizes[-1], totals / norms
    conflict = np.abs(directions[:, ~free] @ (scaled @ directions[:, ~free]))
    if conflict.max() > 1e-9 * np.linalg.norm(scaled):
        raise CalibrationError("conflicts with the others", int(conflict.argmax()))
    rotation = directions[:, free] / np.sqrt(sizes[free]) / norms[:, None]
    return x @ rotation, totals @ rotation


def _link(method: str, low: float, high: float) -> Callable[[Floats], tuple[Floats, Floats]]:
    """F and its slope. F(0) and F′(0) are 1."""

    def truncated(eta: Floats) -> tuple[Floats, Floats]:
        free = np.exp(eta) if method == "raking" else 1 + eta
        factors = np.clip(free, low, high)
        return factors, (factors == free) * (factors if method == "raking" else 1.0)

    def logit(eta: Floats) -> tuple[Floats, Floats]:
        rate = (high - low) / ((high - 1) * (1 - low))
        share = 1 / (1 + (high - 1) / (1 - low) * np.exp(-rate * eta))
        return low + (high - low) * share, (high - low) * rate * share * (1 - share)

    return logit if method == "logit" else truncated
