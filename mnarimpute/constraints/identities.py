"""Finding the accounting identities, such as total = a + b, that a table keeps."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.constraints.rules import Rule, parse_rule
from mnarimpute.expressions import quoted
from mnarimpute.table.codebook.derivation import STORED_DIGITS, Numbers

SAMPLE = 1_000
FEWEST_ROWS = 8
KEPT_SHARE = 0.95  # of the complete rows
COARSE_KEPT_SHARE = 0.995  # for small counts, and for two columns that are merely equal

Steps = Mapping[Hashable, float]  # of the grid that each column is rounded to
Coefficients = dict[Hashable, float]


def with_identities(
    stated: Sequence[Rule], columns: Numbers, steps: Steps, imputed: Collection[Hashable]
) -> list[Rule]:
    """The stated rules, and the identities found that bear on the imputed columns and are new."""
    rules, found = list(stated), find_identities(columns, steps)
    for rule in found:
        kept = [other for other in rules if other.relation == "="]
        if any(name in imputed for name in rule.terms) and _rank([*kept, rule]) > _rank(kept):
            rules.append(rule)
    return rules


def find_identities(columns: Numbers, steps: Steps) -> list[Rule]:
    """Identities with coefficients of ±1 that hold to rounding in nearly every complete row.

    Going from small columns to large, each is regressed on the smaller ones that no identity
    has yet explained. Least absolute deviations let a few bad rows pass.
    """
    stride = len(next(iter(columns.values()), ())) // (20 * SAMPLE) + 1
    sample = {name: values[::stride] for name, values in columns.items()}
    sizes = {name: np.abs(values[~np.isnan(values)]) for name, values in sample.items()}
    names = [name for name in sample if len(sizes[name]) >= FEWEST_ROWS]
    basis: list[Hashable] = []
    rules: list[Rule] = []
    for name in sorted(names, key=lambda name: sizes[name].mean()):
        rule = _propose(name, basis, sample)
        if rule and _is_kept(rule, sample, steps):
            rules.append(_with_rare_parts(rule, basis, columns, steps))
        else:
            basis.append(name)
    for r, rule in enumerate(rules):
        rules[r] = _natural_form(rule, rules[:r] + rules[r + 1 :], sample)
    return rules


def with_slack(rule: Rule, columns: Numbers, steps: Steps) -> Rule:
    """An identity with the greatest miss that rounding accounts for, and its least values."""
    if rule.relation != "=":
        return rule
    misses = np.abs(discrepancy(rule, columns))[within_rounding(rule, columns, steps)]
    sizes = {name: np.abs(columns[name]) for name in rule.terms}
    smallest = {name: float(own[own > 0].min(initial=np.inf)) for name, own in sizes.items()}
    return replace(rule, slack=float(misses.max(initial=0)), smallest=smallest)


def within_rounding(rule: Rule, columns: Numbers, steps: Steps | None) -> Flags:
    """The rows that keep an identity, given half a step for each term, or exactly if None."""
    step = (
        max(steps[name] for name in rule.terms)
        if steps and not _coarse(rule, columns, steps)
        else 0.0
    )
    magnitude = sum(np.abs(value * columns[name]) for name, value in rule.terms.items())
    allowed = step * (len(rule.terms) // 2) * (1 + 1e-9) + STORED_DIGITS * magnitude
    return np.asarray(np.abs(discrepancy(rule, columns)) <= allowed)


def discrepancy(rule: Rule, columns: Numbers) -> Floats:
    """The rule's left side in each row, NaN where a column is blank."""
    return np.asarray(sum(v * columns[name] for name, v in rule.terms.items()) + rule.constant)


def deduced(name: Hashable, rules: Sequence[Rule], columns: Numbers) -> Floats:
    """The values that the identities give a column, in rows where only it is blank."""
    blank, values = np.isnan(columns[name]), [np.empty(0)]
    for rule in (rule for rule in rules if rule.relation == "=" and name in rule.terms):
        rest = {other: columns[other][blank] for other in rule.terms} | {
            name: np.zeros(blank.sum())
        }
        values.append(-discrepancy(rule, rest) / rule.terms[name])
    return (joined := np.concatenate(values))[~np.isnan(joined)]


def _propose(name: Hashable, basis: list[Hashable], columns: Numbers) -> Rule | None:
    """Regress a column on as many of the basis as leave enough rows, and round the slopes."""
    rows, used = ~np.isnan(columns[name]), list[Hashable]()
    for other in sorted(basis, key=lambda other: np.isnan(columns[other][rows]).sum()):
        shared = rows & ~np.isnan(columns[other])
        if shared.sum() >= max(FEWEST_ROWS, len(used) + 6):
            rows, used = shared, [*used, other]
    chosen = np.flatnonzero(rows)[:: rows.sum() // SAMPLE + 1]
    target = columns[name][chosen]
    if not used or not target.any():
        return None
    predictors = np.column_stack([*(columns[other][chosen] for other in used), target * 0 + 1])
    slopes = np.rint(least_deviations(predictors, target)[:-1])
    parts = {other: -float(s) for other, s in zip(used, slopes, strict=True) if abs(s) == 1}
    if not parts:
        return None
    # Shares sum to 1 or 100; no other constant is taken.
    total = np.median(target + sum(value * columns[o][chosen] for o, value in parts.items()))
    shares = min(parts.values()) > 0 and np.isclose(total, [1, 100], rtol=1e-3).any()
    return Rule("", {name: 1.0} | parts, -float(np.rint(total)) if shares else 0.0, "=", found=True)


def least_deviations(predictors: Floats, target: Floats) -> Floats:
    """Iteratively reweighted least squares, with errors relative to each row's size."""
    units = np.abs(predictors).max(axis=0) + 1e-300
    predictors = predictors / units
    size = np.abs(target) + np.abs(target[target != 0]).mean() / 10
    errors = np.ones(len(target))
    for step in range(20):
        weighted = predictors.T / (size**2 * np.maximum(errors, 1e-9)) * size.min() ** 2
        gram = weighted @ predictors
        gram[np.diag_indices_from(gram)] *= 1 + 1e-13
        slopes = np.linalg.solve(gram + 1e-300 * np.eye(len(gram)), weighted @ target)
        errors = np.abs(target - predictors @ slopes) / size
        if step == 3 and np.median(errors) > 0.02:
            break
    return np.asarray(slopes / units)


def _largest_term(rule: Rule, columns: Numbers) -> Floats:
    """NaN in a row that is not complete."""
    return np.asarray(np.abs([columns[name] for name in rule.terms]).max(axis=0))


def _coarse(rule: Rule, columns: Numbers, steps: Steps) -> bool:
    """Among small counts anything is within rounding of anything, so only exact sums count."""
    largest, step = _largest_term(rule, columns), max(steps[name] for name in rule.terms)
    small = largest[largest > 0] < 10 * step * len(rule.terms)
    return len(rule.terms) == 2 or bool(2 * small.sum() > len(small))


def _is_kept(rule: Rule, columns: Numbers, steps: Steps) -> bool:
    """Whether nearly all the complete rows keep it. Rows of zeros are no evidence."""
    rows = _largest_term(rule, columns) > 0
    if rows.sum() < FEWEST_ROWS or within_rounding(rule, columns, None)[rows].mean() < 0.3:
        return False
    bad = np.sum(~within_rounding(rule, columns, steps)[rows])
    if _coarse(rule, columns, steps):  # a few such rows can agree by chance
        distinct = {tuple(row) for row in np.array([columns[n][rows][:200] for n in rule.terms]).T}
        enough = rows.sum() >= 30 or len(distinct) >= FEWEST_ROWS
        return bool(enough and bad <= (1 - COARSE_KEPT_SHARE) * rows.sum())
    return bool(bad <= max((1 - KEPT_SHARE) * rows.sum(), min(rows.sum() // 12, 2)))


def _with_rare_parts(rule: Rule, basis: list[Hashable], columns: Numbers, steps: Steps) -> Rule:
    """Add the parts that are zero in so many rows that the regression passed over them."""
    for name in (name for name in basis if name not in rule.terms):
        bad = ~within_rounding(rule, columns, steps) & ~np.isnan(discrepancy(rule, columns))
        if not bad.any():
            break
        for sign in (-1.0, 1.0) if np.nansum(np.abs(columns[name][bad])) else ():
            longer = replace(rule, terms={**rule.terms, name: sign})
            kept, used = within_rounding(longer, columns, steps), np.abs(columns[name]) > 0
            if (kept & bad).sum() > (used & ~kept).sum():
                rule = longer
                break
    return rule


def _natural_form(rule: Rule, others: list[Rule], columns: Numbers) -> Rule:
    """Write it as people would: a sum of parts, or a signed balance such as profit."""
    forms = [dict(rule.terms)]
    for other in others if not rule.constant else ():
        merged = (_plus(rule, other, sign) for sign in (1, -1) if not other.constant)
        forms += [form for form in merged if max(map(abs, form.values())) == 1]
    terms, total = forms[0], None
    if not rule.constant:
        terms, total = next(
            ((f, t) for f in forms if (t := _lone_term(f)) is not None), (terms, None)
        )
        signed = [n for n in terms if np.sum(columns[n] < 0) > 0.03 * np.sum(~np.isnan(columns[n]))]
        total = signed[0] if len(signed) == 1 else total
    terms = {name: terms[name] * terms.get(total, 1) for name in columns if name in terms}
    if total is None:
        text = f"{_written(terms)} = {0.0 - rule.constant:g}"
    else:
        parts = {name: -value for name, value in terms.items() if name != total}
        text = f"{quoted(total)} = {_written(parts)}"
    # In the order of its text, so that stating the rule gives the same draws as finding it.
    (stated,) = parse_rule(text, terms)
    return replace(rule, text=text, terms={name: terms[name] for name in stated.terms}, total=total)


def _plus(rule: Rule, other: Rule, sign: int) -> Coefficients:
    names = {**rule.terms, **other.terms}
    summed = {name: rule.terms.get(name, 0) + sign * other.terms.get(name, 0) for name in names}
    return {name: value for name, value in summed.items() if value}


def _lone_term(terms: Coefficients) -> Hashable | None:
    """The one column whose sign differs from all the others': their total."""
    for sign in (1, -1):
        if len(alone := [name for name, value in terms.items() if value == sign]) == 1:
            return alone[0]
    return None


def _rank(rules: list[Rule]) -> int:
    names = {name: None for rule in rules for name in rule.terms}
    forms = [[rule.terms.get(name, 0.0) for name in names] for rule in rules]
    return int(np.linalg.matrix_rank(forms)) if rules else 0


def _written(terms: Coefficients) -> str:
    ordered = sorted(terms.items(), key=lambda term: -term[1])
    words = (f"{'+' if value > 0 else '-'} {quoted(name)}" for name, value in ordered)
    return " ".join(words).removeprefix("+ ")
