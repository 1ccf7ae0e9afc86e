"""Disclosure control for a report's estimates. `binning` does the same for its plots."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from mnarimpute.arrays import Floats
from mnarimpute.sensitivity.shared import SharedDraws
from mnarimpute.views.disclosure.answers import LinearForm, TrueValues
from mnarimpute.views.disclosure.differencing import Released

UNKNOWN, FEW, DOMINATED, UNIFORM, DERIVED = "unknown", "few", "dominated", "uniform", "derived"
UNLISTED = "unlisted"


def withheld(
    estimates: Mapping[Hashable, Floats], shared: SharedDraws, min_rows: int, most: int
) -> dict[Hashable, str]:
    """Why each term cannot be shown, given its estimates. At most the first `most` safe ones are.

    A term is withheld for what it tells by itself, or for what it tells beside the others.
    """
    if min_rows == 1:
        return dict.fromkeys(list(estimates)[most:], UNLISTED)
    answers, reasons = TrueValues(shared, min_rows), dict[Hashable, str]()
    safe: dict[Hashable, list[LinearForm]] = {}
    secrets: dict[Hashable, list[LinearForm]] = defaultdict(list)
    for term, values in estimates.items():
        if (basis := answers.behind(term, values)) is None:
            reasons[term] = UNKNOWN
            continue
        for form in basis.forms:
            if reason := _exposure(form, min_rows):
                reasons.setdefault(term, reason)
                secrets[form.column].append(form)
        if basis.fewest < min_rows:
            reasons[term] = FEW
        if term not in reasons and len(safe) < most:
            safe[term] = basis.forms
        elif term not in reasons:
            reasons[term] = UNLISTED
    columns = {form.column for forms in safe.values() for form in forms}
    released = {name: Released(answers.size, secrets[name], min_rows) for name in columns}
    # Sums over large groups come first, so that what is given up is the least.
    for term in sorted(safe, key=lambda t: [(f.modelled, -len(f.rows)) for f in safe[t]]):
        if not all(released[form.column].admit(form) for form in safe[term]):
            reasons[term] = DERIVED
    return reasons


def _exposure(form: LinearForm, min_rows: int) -> str | None:
    if len(form.rows) < min_rows or form.leans_on_few():
        return FEW
    if form.values.min() == form.values.max():
        return UNIFORM
    return DOMINATED if form.dominated() else None
