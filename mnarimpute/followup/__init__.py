"""Stop or continue: what a follow-up would gain, whom to chase, and what one has shown."""

from mnarimpute.followup.calls import call_list
from mnarimpute.followup.contrast import FollowupContrast, followup_contrast
from mnarimpute.followup.plan import Plan
from mnarimpute.followup.planning import plan_followup

__all__ = ["FollowupContrast", "Plan", "call_list", "followup_contrast", "plan_followup"]
