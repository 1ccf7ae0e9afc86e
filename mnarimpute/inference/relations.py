"""Which columns an analysis relates to one another, for the imputation model to keep."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mnarimpute.errors import SettingError
from mnarimpute.expressions.formulas import read_formula
from mnarimpute.expressions.parsing import quoted
from mnarimpute.inference.design import as_names
from mnarimpute.inference.estimands import Estimand
from mnarimpute.inference.regression import Regression

Planned = str | Estimand | Sequence[str | Estimand] | None


class Relation(NamedTuple):
    """An outcome's dependence on one column, or on the product of several."""

    outcome: Hashable
    columns: tuple[Hashable, ...]
    form: str  # "linear", "curved" for a function of the columns, or "domain" for their classes

    @property
    def formula(self) -> str:
        """One that names the same terms to the imputation model."""
        wrap = "{}" if self.form == "linear" else "C({})"
        return f"{quoted(self.outcome)} ~ {':'.join(wrap.format(quoted(n)) for n in self.columns)}"


def planned_estimands(analysis: Planned) -> list[Estimand]:
    """`fit`'s analysis as a list, in which a formula stands for its regression."""
    listed: list[Any] = list(analysis) if isinstance(analysis, list | tuple) else [analysis]
    if analysis is None:
        return []
    if not all(isinstance(entry, str | Estimand) for entry in listed):
        raise SettingError(
            "analysis must be a formula such as 'y ~ x * z', an estimand such as "
            f"Mean('y', by='g'), or a list of them; got {analysis!r:.80}."
        )
    return [Regression(entry) if isinstance(entry, str) else entry for entry in listed]


def relations(estimands: Iterable[Estimand], available: Iterable[Hashable]) -> list[Relation]:
    """
    >>> [own.columns for own in relations([Regression("y ~ a * b")], "yab")]
    [('a',), ('b',), ('a', 'b')]
    """
    known = tuple(available)
    found = (own for estimand in estimands for own in _of_one(estimand, known))
    return list(dict.fromkeys(own for own in found if own.columns))


def _of_one(estimand: Estimand, known: tuple[Hashable, ...]) -> Iterator[Relation]:
    by, (outcome, *others) = as_names(estimand.by, "by"), estimand.columns(known)
    if not isinstance(estimand, Regression):
        others = [name for name in others if name not in by]
        yield from (Relation(outcome, (name,), "linear") for name in others)
        for name in (outcome, *others):
            yield from (Relation(name, (own,), "domain") for own in by if own != name)
            yield Relation(name, tuple(own for own in by if own != name), "domain")
        return
    formula = read_formula(estimand.formula, known, by)
    for outcome in formula.response.columns:
        for term in formula.terms:
            names = [name for factor in term for name in factor.columns]
            form = "linear" if all(f.bare and not f.categorical for f in term) else "curved"
            for columns, own in ((names, form), *(([*names, name], "domain") for name in by)):
                yield Relation(
                    outcome, tuple(dict.fromkeys(n for n in columns if n != outcome)), own
                )
