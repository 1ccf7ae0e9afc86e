"""Weighted linear, logistic and Poisson fits on plain arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.errors import DataError

_MOST_STEPS = 60  # a finite maximum takes about 6; a separated fit gains 1 in η at every step


class GlmFit(NamedTuple):
    coefficients: Floats
    inverse_information: Floats  # (X′ W V X)⁻¹
    residuals: Floats  # y − μ


class _ExponentialFamily(NamedTuple):
    start: Callable[[Floats], Floats]  # y to a first linear predictor η
    cumulant: Callable[[Floats], Floats]  # b(η), in the log likelihood y η − b(η)
    moments: Callable[[Floats, Floats], tuple[Floats, Floats]]  # y and η to y − μ and V(μ)


def _binomial_moments(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    # Both tails are computed, as 1 − μ would round to 0 and pass separation off as convergence.
    yes, no = 1 / (1 + np.exp(-eta)), 1 / (1 + np.exp(eta))
    return y * no - (1 - y) * yes, yes * no


def _poisson_moments(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(eta)
    return y - mean, mean


_FAMILIES = {
    "binomial": _ExponentialFamily(
        lambda y: np.log((y + 0.5) / (1.5 - y)), lambda eta: np.logaddexp(0, eta), _binomial_moments
    ),
    "poisson": _ExponentialFamily(
        lambda y: np.log(y + 0.1 * (y.mean() or 1)), np.exp, _poisson_moments
    ),
}


def fit_glm(
    family: str, x: Floats, y: Floats, weights: Floats, offset: Floats, names: Sequence[str]
) -> GlmFit:
    """Maximise the weighted likelihood; `x` is (p, rows), with `names` for messages."""
    if y.size <= len(x):
        raise DataError(
            f"{y.size:,} row(s) are too few for {len(x):,} coefficient(s). Use a smaller model."
        )
    if family == "gaussian":
        target = y - offset
        coefficients, inverse = _least_squares(x, target, weights, names)
        return GlmFit(coefficients, inverse, target - coefficients @ x)
    with np.errstate(over="ignore", invalid="ignore"):
        return _newton(_FAMILIES[family], x, y, weights, offset, names)


def _qr_factor(x: Floats, y: Floats, weights: Floats) -> Floats:
    """R of the QR decomposition of √w [X y]; unlike X′X it does not square the condition number."""
    from scipy.linalg.lapack import dgeqrt

    scaled, roots = np.empty((len(x) + 1, y.size)), np.sqrt(weights)
    np.multiply(x, roots, out=scaled[:-1])
    np.multiply(y, roots, out=scaled[-1])
    factored = dgeqrt(min(len(scaled), 32), scaled.T, overwrite_a=True)[0]
    return np.triu(np.asarray(factored[: len(x)], float))


def _first_dependent(r: Floats) -> int | None:
    """The first column that those before it span, to the tolerance of R's lm."""
    lengths = np.sqrt(np.square(r[:, :-1]).sum(axis=0))
    free = np.abs(r.diagonal()) > 1e-7 * lengths
    return None if free.all() else int(free.argmin())


def _root_inverse(r: Floats) -> Floats:
    from scipy.linalg.lapack import dtrtri

    return np.asarray(dtrtri(r[:, :-1])[0])


def _least_squares(
    x: Floats, y: Floats, weights: Floats, names: Sequence[str]
) -> tuple[Floats, Floats]:
    r = _qr_factor(x, y, weights)
    if (last := _first_dependent(r)) is not None:
        before, column = r[:last, :last], r[:last, last]
        parts = np.abs(np.linalg.solve(before, column)) * np.linalg.norm(before, axis=0)
        others = [names[j] for j in np.flatnonzero(parts > 1e-6 * np.linalg.norm(column)).tolist()]
        fact = f"is collinear with {', '.join(others)}" if others else "is zero in every row used"
        raise DataError(
            f"{names[last]} {fact}, so it has no coefficient. Take it out of the model."
        )
    root = _root_inverse(r)
    return root @ r[:, -1], root @ root.T


def _newton(
    family: _ExponentialFamily,
    x: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    names: Sequence[str],
) -> GlmFit:
    def likelihood(eta: Floats) -> float:
        return float(weights @ (y * eta - family.cumulant(eta)))

    eta = family.start(y)
    step = _least_squares(x, eta - offset, weights * family.moments(y, eta)[1], names)[0]
    coefficients, eta = step, step @ x + offset
    for _ in range(_MOST_STEPS):
        residuals, variances = family.moments(y, eta)
        r = _qr_factor(x, residuals, weights * variances)
        if _first_dependent(r) is not None:
            break
        root = _root_inverse(r)
        step = root @ (root.T @ (x @ (weights * residuals)))
        change = step @ x
        if (np.abs(change) < 1e-8 * (1 + np.abs(eta))).all():
            return GlmFit(coefficients + step, root @ root.T, residuals - variances * change)
        # A step of at most 1 in η always gains; a longer one can overshoot.
        while 1 < np.abs(change).max() < np.inf and not likelihood(eta + change) >= likelihood(eta):
            step, change = step / 2, change / 2
        coefficients, eta = coefficients + step, eta + change
    diverging = names[int(np.argmax(np.abs(step) * x.std(axis=1)))]
    raise DataError(
        f"The coefficient of {diverging} has no finite estimate: the model predicts some "
        "responses perfectly (separation). Merge sparse levels or take that term out of the model."
    )
