"""The one language of rules, conditions, formulas and hypotheses. It is never run as code."""

from mnarimpute.expressions.expression import Condition, Expression
from mnarimpute.expressions.parsing import quoted

__all__ = ["Condition", "Expression", "quoted"]
