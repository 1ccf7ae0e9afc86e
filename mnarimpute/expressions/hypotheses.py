"""Linear constraints on the terms of a pooled table, such as "x1 = 2 * x2, x3"."""

import ast
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from mnarimpute.errors import SettingError
from mnarimpute.expressions.expression import Expression
from mnarimpute.expressions.linear import ONE, LinearForm, fraction
from mnarimpute.expressions.parsing import parse
from mnarimpute.phrases import listing


class Hypothesis(Expression):
    """Terms hold brackets, commas and equals signs, so they are found by their whole text."""

    def __init__(self, text: str, labels: Sequence[str]) -> None:
        self._labels, self._named = labels, [label for label in labels if label in text]
        super().__init__(text, self._named)

    def constraints(self) -> Iterator[LinearForm]:
        """The forms that are zero under the hypothesis. A part without `=` is itself one."""
        for part in self._parts:
            differences = [part]
            if isinstance(part, ast.Compare) and all(isinstance(op, ast.Eq) for op in part.ops):
                sides = pairwise([part.left, *part.comparators])
                differences = [ast.BinOp(left, ast.Sub(), right) for left, right in sides]
            for form, denominator in (fraction(self, node) for node in differences):
                if set(denominator) != {ONE} or not all(map(math.isfinite, form.values())):
                    raise self.refusal("it divides by a term, or overflows")
                if not any(value for label, value in form.items() if label is not ONE):
                    raise self.refusal("no term is left in it")
                yield form

    def refusal(self, reason: str) -> SettingError:
        return SettingError(
            f"{self.text!r:.300} is neither a term nor a linear constraint on terms, such as "
            f"'x1 = 2 * x2': {reason}. The terms are {listing(self._labels, 20)}."
        )

    def _read(self) -> ast.expr:
        tree = parse(self.text, self._named)
        self._parts = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        # Checked as one chain, which however long is no deeper than its parts.
        return ast.Compare(ast.Constant(0), [ast.Eq() for _ in self._parts], self._parts)

    def _unknown(self, name: str, known: Iterable[str]) -> None:
        raise self.refusal(f"there is no term {name!r}")
