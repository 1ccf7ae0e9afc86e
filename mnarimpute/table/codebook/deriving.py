"""Setting formulas against their columns: labels, rounding, order, and the place in the model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from mnarimpute.errors import DataError, RuleError
from mnarimpute.expressions.measures import Measure
from mnarimpute.numeric import as_numbers, converts_to_numbers
from mnarimpute.table.codebook.declarations import Declarations
from mnarimpute.table.codebook.derivation import STORED_DIGITS, Derivation, Numbers, Variables
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.column import NUMERIC_KINDS, Column

Derivations = dict[Hashable, Derivation]
OFTEN = 0.02  # of the rows


@dataclass(frozen=True)
class LabelledColumn(Column):
    """A derived category as a larger table showed it. A few rows may not show every label."""

    derivation: Derivation = field(kw_only=True)
    variables: Variables = field(kw_only=True, hash=False)  # of that table

    def among(self, variables: Variables) -> Derivation:
        """The derivation, for inputs whose levels may be numbered otherwise."""
        own = self.derivation
        source = variables[name := own.inputs[0]]
        if own.levels is None or not own.is_bare or source.labels is None:
            return own
        atoms = source.support.atoms
        places = self.variables[name].numbers(pd.Series(source.values(atoms)))
        pairs = zip(atoms.tolist(), places.tolist(), strict=True)
        return replace(own, levels={k: own.levels[j] for k, j in pairs if j in own.levels})


def stated_derivations(declared: Declarations, data: pd.DataFrame) -> Derivations:
    texts = {name: own.derived for name, own in declared.columns.items() if own.derived}
    if designed := [name for name in texts if name in declared.design]:
        raise DataError(f"Column {designed[0]!r} is part of the design, so it cannot be derived.")
    return in_order(
        {
            n: Derivation(text, tuple(Measure(text, data.columns).columns))
            for n, text in texts.items()
        }
    )


def in_order(derived: Derivations) -> Derivations:
    """Each after those that it is computed from."""
    try:
        order = list(TopologicalSorter({n: d.inputs for n, d in derived.items()}).static_order())
    except CycleError as cycle:
        raise RuleError(
            f"Column {cycle.args[1][0]!r} is derived from itself, directly or through other "
            "columns. Leave derived= out for one of them; it will still agree with the rest."
        ) from None
    return {name: derived[name] for name in order if name in derived}


def ancestors(name: Hashable, derived: Mapping[Hashable, Derivation]) -> list[Hashable]:
    """A column, and all those that it is computed from."""
    inputs = derived[name].inputs if name in derived else ()
    return list(dict.fromkeys([name, *(n for own in inputs for n in ancestors(own, derived))]))


def roots(name: Hashable, derived: Mapping[Hashable, Derivation]) -> list[Hashable]:
    """The columns that a column is computed from in the end; itself, if it is not derived."""
    return [own for own in ancestors(name, derived) if own not in derived]


def with_computed_values(data: pd.DataFrame, derived: Derivations) -> pd.DataFrame:
    """The table with the formula's values in columns that have too few to show what they hold."""
    filled = data.copy(deep=False) if derived else data
    for name, own in derived.items():
        column = data[name]
        lookup = own.is_bare and column.count()  # its one value is a label for its input's levels
        if column.nunique() < 2 and converts_to_numbers(column) and not lookup:
            computed = own.formula.series(filled)
            values = computed.cat.codes.where(computed.notna()) if own.formula.edges else computed
            if not converts_to_numbers(values) or not values.count():
                raise DataError(f"Column {name!r} cannot be computed as {own.text} in any row.")
            if np.any(np.abs(as_numbers(values) - as_numbers(column)) >= 1):  # it has other codes
                continue
            numbers = np.where(column.isna(), as_numbers(values), as_numbers(column))
            numbers[np.isinf(numbers)] = np.nan
            boolean = pd.api.types.infer_dtype(column) == "boolean"
            filled[name] = pd.Series(numbers, data.index).astype("boolean" if boolean else float)
    return filled


def calibrated(
    name: Hashable, own: Derivation, numbers: Numbers, variables: Variables
) -> Derivation:
    """With the labels or the rounding that the column's observed values show."""
    result, variable = own.result(numbers, variables), variables[name]
    both = np.isfinite(result) & ~np.isnan(numbers[name])
    results, cells = result[both], numbers[name][both]
    same = np.abs(results - cells) <= STORED_DIGITS * np.abs(cells)
    flag, source = own.formula.is_logical(lambda name: False), variables[own.inputs[0]]
    lookup = own.is_bare and (source.labels is not None or variable.kind not in NUMERIC_KINDS)
    if not (flag or own.formula.edges or lookup or variable.labels is not None):
        return replace(own, decimals=None if same.all() else variable.support.decimals)
    counts = pd.DataFrame({"result": results, "cell": cells}).value_counts().reset_index()
    levels = dict(counts.drop_duplicates("result")[["result", "cell"]].to_numpy().tolist())
    every = range(len(own.formula.edges) + 1 if own.formula.edges else 2 * flag)
    if variable.labels is None and all(key == value for key, value in levels.items()) and every:
        levels = {float(key): float(key) for key in every}
    unseen = set(result[np.isfinite(result)].tolist()) - set(levels)
    if not levels or (unseen and not lookup):
        raise DataError(
            f"The observed rows do not show which value of {name!r} goes with each result of "
            f"{own.text}. Fill in one row for each result, or leave the column wholly blank."
        )
    return replace(own, levels=levels)


def is_modelled(
    name: Hashable, derived: Derivations, numbers: Numbers, variables: Variables
) -> bool:
    """Whether a derived column tells the model something that its inputs do not.

    Otherwise it would be drawn apart from them, and the other items would follow that draw.
    """
    own = derived[name]
    blank = np.sum([np.isnan(numbers[root]) for root in roots(name, derived)], axis=0)
    known = ~np.isnan(numbers[name])
    if not blank.any():
        return True
    if own.is_lookup:
        result = own.result(numbers, variables)
        return bool(known.all() or np.any(np.isnan(own.cells(result)) & ~np.isnan(result)))
    return own.levels is None and bool(np.mean(known & (blank > 1)) > OFTEN)


def unbounded(variable: Variable, own: Derivation, stated: Column) -> Variable:
    """A formula may give what no observed row has, so only declared bounds hold it."""
    if variable.labels is not None:
        return variable
    support = variable.support
    if own.levels is not None:
        atoms = np.union1d(support.atoms, list(own.levels.values()))
        lower, upper = min(support.lower, atoms[0]), max(support.upper, atoms[-1])
        return replace(
            variable, support=replace(support, lower=lower, upper=upper, least=lower, atoms=atoms)
        )
    lower, upper = stated.limits or (-np.inf, np.inf)
    return replace(variable, support=replace(support, lower=lower, upper=upper, least=lower))
