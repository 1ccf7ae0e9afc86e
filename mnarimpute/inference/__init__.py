"""Survey designs, estimands and combining rules."""

from mnarimpute.inference.analysis import Analysis as Analysis
from mnarimpute.inference.analysis import analyse as analyse
from mnarimpute.inference.analysis import estimate as estimate
from mnarimpute.inference.analysis import estimate_observed as estimate_observed
from mnarimpute.inference.design import Design as Design
from mnarimpute.inference.estimands import Estimand as Estimand
from mnarimpute.inference.estimands import Mean as Mean
from mnarimpute.inference.estimands import Proportion as Proportion
from mnarimpute.inference.estimands import Quantile as Quantile
from mnarimpute.inference.estimands import Ratio as Ratio
from mnarimpute.inference.estimands import Total as Total
from mnarimpute.inference.pooling import combine as combine
from mnarimpute.inference.pooling import pool as pool
from mnarimpute.inference.regression import Regression as Regression
from mnarimpute.inference.results import Estimates as Estimates
