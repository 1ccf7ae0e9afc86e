"""Weighted linear, logistic and Poisson fits on plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.errors import DataError

_MOST_STEPS = 60  # a finite maximum takes about 6; a separated fit gains 1 in η at every step


class GlmFit(NamedTuple):
    coefficients: Floats
    inverse_information: Floats  # (X′ W V X)⁻¹
    residuals: Floats  # y − μ
    root: Floats  # root root′ is the inverse information, under positive weights


def fit_glm(
    family: str, x: Floats, y: Floats, weights: Floats, offset: Floats, names: Sequence[str]
) -> GlmFit:
    """Maximise the weighted likelihood; `x` is (p, rows), with `names` for messages."""
    if y.size <= len(x):
        raise DataError(
            f"{y.size:,} row(s) are too few for {len(x):,} coefficient(s). Use a smaller model."
        )
    if weights.min() < 0:  # these have no square root
        start = fit_glm(family, x, y, np.abs(weights), offset, names)
        if (fit := refit_glm(family, x, y, weights, offset, start)) is None:
            raise DataError("The negative weights leave no estimate. Calibrate with bounds.")
        return fit
    if family == "gaussian":
        target = y - offset
        coefficients, root = _least_squares(x, target, weights, names)
        return GlmFit(coefficients, root @ root.T, target - coefficients @ x, root)
    with np.errstate(over="ignore", invalid="ignore"):
        return _newton(family == "binomial", x, y, weights, offset, names)


def refit_glm(
    family: str, x: Floats, y: Floats, weights: Floats, offset: Floats, start: GlmFit
) -> GlmFit | None:
    """Solve the score equations for other weights, of either sign; None if nothing solves them."""
    # In these coordinates the information is close to the identity, so it is safe to invert.
    whitened, coefficients = start.root.T @ x, start.coefficients
    eta = coefficients @ x + offset
    for _ in range(_MOST_STEPS):
        with np.errstate(over="ignore"):
            residuals, variances = moments(family, y, eta)
        information = (whitened * (weights * variances)) @ whitened.T
        if (
            not np.isfinite(information).all()
            or np.abs(np.linalg.eigvalsh(information)).min() < 1e-11
        ):
            return None
        step = np.linalg.solve(information, whitened @ (weights * residuals))
        change = step @ whitened
        if family == "gaussian" or (np.abs(change) < 1e-7 * (1 + np.abs(eta))).all():
            inverse = start.root @ np.linalg.solve(information, start.root.T)
            found = coefficients + start.root @ step
            return GlmFit(found, inverse, residuals - variances * change, start.root)
        length = 1 / max(np.abs(change[weights != 0]).max() / 2, 1)
        coefficients, eta = coefficients + start.root @ step * length, eta + change * length
    return None


def moments(family: str, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """y − μ, and V(μ), which is also the slope of μ on η."""
    if family == "gaussian":
        return y - eta, np.ones(eta.shape)
    return _moments(family == "binomial", y, eta)


def _factorise(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Ints]:
    """R of the QR decomposition of √w [X y], X's part inverted, and the columns that add nothing.

    Unlike X′X, R does not square the condition number. The tolerance is that of R's lm.
    """
    from scipy.linalg.lapack import dgeqrt, dtrtri

    scaled, roots = np.empty((len(x) + 1, y.size)), np.sqrt(weights)
    np.multiply(x, roots, out=scaled[:-1])
    np.multiply(y, roots, out=scaled[-1])
    r: Floats = np.triu(dgeqrt(min(len(scaled), 32), scaled.T, overwrite_a=True)[0][: len(x)])
    free = np.abs(r.diagonal()) > 1e-7 * np.linalg.norm(r[:, :-1], axis=0)
    return r, np.asarray(dtrtri(r[:, :-1])[0]), np.flatnonzero(~free)


def _least_squares(
    x: Floats, y: Floats, weights: Floats, names: Sequence[str]
) -> tuple[Floats, Floats]:
    r, root, dependent = _factorise(x, y, weights)
    if dependent.size:
        last = int(dependent[0])
        before, column = r[:last, :last], r[:last, last]
        parts = np.abs(np.linalg.solve(before, column)) * np.linalg.norm(before, axis=0)
        others = [names[j] for j in np.flatnonzero(parts > 1e-6 * np.linalg.norm(column)).tolist()]
        fact = f"is collinear with {', '.join(others)}" if others else "is zero in every row used"
        raise DataError(
            f"{names[last]} {fact}, so it has no coefficient. Take it out of the model."
        )
    return root @ r[:, -1], root


def _moments(logistic: bool, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """y − μ and V(μ), of a logistic model or else of a Poisson one."""
    if not logistic:
        return y - (mean := np.exp(eta)), mean
    # Both tails are computed, as 1 − μ would round to 0 and pass separation off as convergence.
    yes, no = 1 / (1 + np.exp(-eta)), 1 / (1 + np.exp(eta))
    return y * no - (1 - y) * yes, yes * no


def _newton(
    logistic: bool, x: Floats, y: Floats, weights: Floats, offset: Floats, names: Sequence[str]
) -> GlmFit:
    def likelihood(eta: Floats) -> float:
        return float(weights @ (y * eta - (np.logaddexp(0, eta) if logistic else np.exp(eta))))

    eta = np.log((y + 0.5) / (1.5 - y) if logistic else y + 0.1 * (y.mean() or 1))
    step = _least_squares(x, eta - offset, weights * _moments(logistic, y, eta)[1], names)[0]
    coefficients, eta = step, step @ x + offset
    for _ in range(_MOST_STEPS):
        residuals, variances = _moments(logistic, y, eta)
        _, root, dependent = _factorise(x, residuals, weights * variances)
        if dependent.size:
            break
        step = root @ (root.T @ (x @ (weights * residuals)))
        change = step @ x
        if (np.abs(change) < 1e-8 * (1 + np.abs(eta))).all():
            return GlmFit(coefficients + step, root @ root.T, residuals - variances * change, root)
        # A step of at most 1 in η always gains; a longer one can overshoot.
        while 1 < np.abs(change).max() < np.inf and not likelihood(eta + change) >= likelihood(eta):
            step, change = step / 2, change / 2
        coefficients, eta = coefficients + step, eta + change
    diverging = names[int(np.argmax(np.abs(step) * x.std(axis=1)))]
    raise DataError(
        f"The coefficient of {diverging} has no finite estimate: the model predicts some "
        "responses perfectly (separation). Merge sparse levels or take that term out of the model."
    )
