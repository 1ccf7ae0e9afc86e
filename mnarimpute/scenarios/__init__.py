"""How nonrespondents differ from respondents."""

from mnarimpute.scenarios.evidence import Known, Like, Proxy
from mnarimpute.scenarios.kinds import MAR, Reweight, Scale, Scenario, Shift, Tilt

__all__ = ["MAR", "Known", "Like", "Proxy", "Reweight", "Scale", "Scenario", "Shift", "Tilt"]
