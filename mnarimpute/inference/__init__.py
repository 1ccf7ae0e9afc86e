"""Survey designs, estimands and combining rules."""

from mnarimpute.inference.analysis import Analysis, analyse, estimate, estimate_observed
from mnarimpute.inference.design import Design
from mnarimpute.inference.estimands import Estimand, Mean, Proportion, Quantile, Ratio, Total
from mnarimpute.inference.joint import joint_test
from mnarimpute.inference.pooling import combine, mechanism_share, pool, pooled_covariance
from mnarimpute.inference.regression import Regression
from mnarimpute.inference.results import Estimates
from mnarimpute.inference.tables import Frames, Tables
from mnarimpute.inference.terms import Term

__all__ = [
    "Analysis",
    "Design",
    "Estimand",
    "Estimates",
    "Frames",
    "Mean",
    "Proportion",
    "Quantile",
    "Ratio",
    "Regression",
    "Tables",
    "Term",
    "Total",
    "analyse",
    "combine",
    "estimate",
    "estimate_observed",
    "joint_test",
    "mechanism_share",
    "pool",
    "pooled_covariance",
]
