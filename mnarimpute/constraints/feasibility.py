"""Which rows' rules have a solution, and values for the rows in which no draw finds it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.balancing import reconcile
from mnarimpute.constraints.edits import Edits, settle
from mnarimpute.constraints.implied import Implied
from mnarimpute.constraints.solving import System
from mnarimpute.errors import RuleError
from mnarimpute.phrases import listing

TRIES = (1, 2, 8, 32)  # at a solution from observed values, before a program is solved
CELLS_AT_ONCE = 1_000_000


def require_consistent(edits: Edits) -> None:
    """Refuse rules that no row at all could keep."""
    limits = np.full(len(edits.supports), np.inf)
    system = System(edits, -limits, limits, edits.clause < 0, edits.clause >= 0, lenient=True)
    if len(edits.texts) > 1 and system.solve() is None:
        texts = listing(dict.fromkeys(edits.texts[system.conflict()].tolist()), 20)
        raise RuleError(f"No row can keep all of the rules {texts}. Correct or drop one of them.")


def decided(edits: Edits, stated: Implied, implied: Implied, seen: Sequence[Floats]) -> Implied:
    """`implied`, with each row's conflicts marked `impossible`, and enough of them set aside.

    `stated` is what the rows were before any narrowing, and `seen` has each column's values.
    """
    for i in _in_doubt(edits, stated, implied, seen).tolist():
        system = replace(_system(edits, stated, i), lenient=True)
        narrowed_too_far, implied.impossible[i] = implied.impossible[i].any(), False
        while system.solve() is None and (conflict := system.conflict()).any():
            implied.impossible[i] |= conflict
            system = system.only(edits.texts != edits.texts[conflict][-1])
        kept = system.required | system.clauses
        implied.clauses[i] &= kept
        # A row keeps the limits that miss a broken rule least, if they keep all its other rules.
        others = replace(system, lower=implied.lower[i], upper=implied.upper[i])
        implied.active[i] &= kept | (edits.clause < 0)
        if (
            (narrowed_too_far and not implied.impossible[i].any())
            or others.solve() is None
            or _system(edits, implied, i).solve() is None
        ):
            implied.lower[i], implied.upper[i] = stated.lower[i], stated.upper[i]
            implied.active[i] = system.required
    return implied


def nearest_valid(edits: Edits, implied: Implied, i: int, drawn: Floats) -> Floats | None:
    """The values for row i that keep its rules and lie nearest to a draw; rounded, if they can."""
    absent, system = np.isnan(drawn), _system(edits, implied, i)
    lower, upper = (np.where(absent, 0.0, end) for end in (system.lower, system.upper))
    lifted = edits.lifted(absent[None])[0]
    lifted |= (edits.clause >= 0) & np.isin(edits.clause, edits.clause[lifted])
    system, free = replace(system.only(~lifted), lower=lower, upper=upper), (lower < upper)[None]
    least = np.clip([support.least for support in edits.supports], lower, upper)
    for own in (replace(system, roomy=True, lower=least), system, replace(system, lenient=True)):
        if (exact := own.solve(np.nan_to_num(drawn))) is not None:
            exact[absent] = np.nan
            tidy = np.array([[s.round(y) for s, y in zip(edits.supports, exact, strict=True)]])
            tidy = np.where(free, tidy, exact)
            settle(edits, tidy, free, own.required[None])
            row = Implied(lower, upper, system.required, system.clauses, lifted)
            return exact if refused(edits, row, tidy, free)[0] else tidy[0]
    return None


def refused(edits: Edits, implied: Implied, values: Floats, free: Flags) -> Flags:
    """The rows that break a rule or a clause, or have a `free` cell outside its limits."""
    error = 1e-11 * np.abs(values)
    outside = free & ((values < implied.lower - error) | (values > implied.upper + error))
    broken = edits.refuse(values, free, implied.active) | outside.any(axis=1)
    if implied.clauses.any():
        broken |= (edits.failing(values) & implied.clauses).any(axis=1)
    return np.asarray(broken)


def _system(edits: Edits, implied: Implied, i: int) -> System:
    return System(edits, implied.lower[i], implied.upper[i], implied.active[i], implied.clauses[i])


def _in_doubt(edits: Edits, stated: Implied, implied: Implied, seen: Sequence[Floats]) -> Ints:
    """The rows for which trying observed values shows no solution. Few need a program."""
    checked = implied._replace(active=implied.active | (stated.active & edits.strict))
    fraction = edits.whole & (stated.lower < stated.upper) & (implied.lower == implied.upper)
    suspect = implied.impossible.any(axis=1) | (
        fraction & (np.rint(implied.lower) != implied.lower)
    ).any(axis=1)
    pending = np.flatnonzero((checked.active | checked.clauses).any(axis=1) & ~suspect)
    alone = (stated.active.sum(axis=1) == 1) & ~stated.clauses.any(axis=1)
    suspect &= ~(alone & implied.impossible.any(axis=1))  # one rule's limits are exact
    rng = np.random.default_rng(0)
    for tries in TRIES:
        size = CELLS_AT_ONCE // (tries * max(edits.coefficients.shape)) + 1
        batches = np.split(pending, range(size, len(pending), size))
        solved = [_try(edits, checked.take(own.repeat(tries)), seen, rng) for own in batches]
        pending = pending[~np.concatenate(solved).reshape(-1, tries).any(axis=1)]
    return np.union1d(pending, np.flatnonzero(suspect))


def _try(edits: Edits, rows: Implied, seen: Sequence[Floats], rng: np.random.Generator) -> Flags:
    donors = np.column_stack([rng.choice(own, len(rows.lower)) for own in seen])
    values, free = np.clip(donors, rows.lower, rows.upper), rows.lower < rows.upper
    if len(tied := np.flatnonzero((rows.active & edits.identity).any(axis=1))):
        sd = np.abs(values[tied]) + 1
        values[tied] = reconcile(edits, values[tied], sd, free[tied], rows.active[tied])[0]
    return ~refused(edits, rows, values, free)
