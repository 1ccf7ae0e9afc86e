"""The one language of rules, conditions, formulas and hypotheses. It is never run as code."""

from mnarimpute.expressions.conditions import Condition, Expression, quoted

__all__ = ["Condition", "Expression", "quoted"]
