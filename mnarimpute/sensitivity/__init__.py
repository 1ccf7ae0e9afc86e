"""Many scenarios on one fit, and checks of the model behind them."""

from mnarimpute.sensitivity.calibrating import Calibration, calibration
from mnarimpute.sensitivity.comparing import BASELINE, compare
from mnarimpute.sensitivity.flagging import flags
from mnarimpute.sensitivity.grid import TippingGrid, tipping_grid
from mnarimpute.sensitivity.indicators import proxy_index, r_indicator, worst_case
from mnarimpute.sensitivity.matching import match
from mnarimpute.sensitivity.sweeping import Sweep, sweep
from mnarimpute.sensitivity.tipping import TippingPoint, tipping_point

__all__ = [
    "BASELINE",
    "Calibration",
    "Sweep",
    "TippingGrid",
    "TippingPoint",
    "calibration",
    "compare",
    "flags",
    "match",
    "proxy_index",
    "r_indicator",
    "sweep",
    "tipping_grid",
    "tipping_point",
    "worst_case",
]
