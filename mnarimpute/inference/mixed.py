"""The variance components of statsmodels' `MixedLM`, in the units of the response."""

from typing import Any

import numpy as np

from mnarimpute.arrays import Floats

STEP = 1e-6


def is_mixed_model(fitted: Any) -> bool:
    return all(hasattr(fitted, name) for name in ("params_object", "cov_re_unscaled", "k_fe"))


def with_variances(fitted: Any) -> tuple[Floats, Floats]:
    """The parameters and their covariance, with each variance θσ² in place of its ratio θ.

    The fit profiles σ² out. So the delta method takes it as a function of θ, plus an error of its
    own with variance 2σ⁴/df.
    """
    params, scale = np.asarray(fitted.params, float), fitted.scale
    is_ratio = np.arange(params.size) >= fitted.k_fe
    ratios, slopes = params * is_ratio, np.zeros(params.size)
    for j in np.flatnonzero(is_ratio):
        step = STEP * max(abs(params[j]), 1)
        moved = params + step * (np.arange(params.size) == j)
        slopes[j] = (_residual_variance(fitted, moved) - _residual_variance(fitted, params)) / step
    units = np.where(is_ratio, scale, 1)
    jacobian = np.diag(units) + np.outer(ratios, slopes)
    df = fitted.nobs - fitted.k_fe * fitted.reml
    covariance = jacobian @ np.asarray(fitted.cov_params()) @ jacobian.T
    return params * units, covariance + np.outer(ratios, ratios) * 2 * scale**2 / df


def _residual_variance(fitted: Any, params: Floats) -> float:
    own = fitted.params_object.from_packed(params, fitted.k_fe, fitted.k_re, False, True)
    return float(fitted.model.get_scale(own.fe_params, own.cov_re, own.vcomp))
