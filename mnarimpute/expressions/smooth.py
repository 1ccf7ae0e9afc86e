"""Smooth functions of the terms of a pooled table, with their derivatives."""

import ast
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.errors import SettingError
from mnarimpute.expressions.expression import Expression
from mnarimpute.expressions.operations import FUNCTIONS
from mnarimpute.expressions.parsing import parse
from mnarimpute.phrases import listing

_ROUGH = ast.Compare | ast.FloorDiv | ast.Mod | ast.BitAnd | ast.BitOr | ast.Not | ast.Invert
_STEP = 1e-100


class SmoothFunction(Expression):
    """Such as "mean(y)[g=a] / mean(y)[g=b]". Terms are found by their whole text.

    >>> SmoothFunction("a / b", ["a", "b"]).gradient({"a": 1.0, "b": 2.0}).tolist()
    [0.5, -0.25]
    """

    functions: ClassVar = {name: own for name, own in FUNCTIONS.items() if name != "abs"} | {
        "logit": lambda p: np.log(p / (1 - p)),
        "expit": lambda x: 1 / (1 + np.exp(-x)),
    }

    def __init__(self, text: str, labels: Sequence[str]) -> None:
        self._labels, self._named = labels, [label for label in labels if label in text]
        super().__init__(text, self._named)

    def gradient(self, values: Mapping[Hashable, Any]) -> Floats:
        """The slope on each of `columns`. An imaginary step gives it without rounding error."""
        steps = np.eye(len(self.columns)) * _STEP * 1j
        moved = {name: values[name] + step for name, step in zip(self.columns, steps, strict=True)}
        return np.asarray(self.evaluate(moved).imag / _STEP)

    def refusal(self, reason: str) -> SettingError:
        return SettingError(
            f"{self.text!r:.300} is not a smooth function of terms, such as 'a - b' or "
            f"'log(a / b)': {reason}. The terms are {listing(self._labels, 20)}."
        )

    def _read(self) -> ast.expr:
        tree = parse(self.text, self._named)
        if any(isinstance(node, ast.Subscript) for node in ast.walk(tree)):
            raise self.refusal("it names a term that there is not")
        if any(isinstance(node, _ROUGH) for node in ast.walk(tree)):
            raise self.refusal("it compares or rounds, or names a term that there is not")
        return tree

    def _unknown(self, name: str, known: Iterable[str]) -> None:
        raise self.refusal(f"there is no term {name!r}")
