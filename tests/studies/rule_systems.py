"""Random systems of rules, with a known solution or with none.

python -m tests.studies.rule_systems --repeats 2000 --unsolvable 500
"""

import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.studies import harness

ROWS, LEVELS = 24, ["p", "q", "r"]
SHORTEST = {"chains": 1, "warmup": 1, "sweeps": 2, "threads": 1, "identities": False, "rng": 1}
SIGNS = {"<=": lambda a, e: a <= e, "<": lambda a, e: a < 0, "=": lambda a, e: abs(a) <= e}


class Comparison(NamedTuple):
    """Σ coefficient · column against a constant. It is checked here, apart from the package."""

    terms: dict
    sign: str
    constant: float

    def __str__(self):
        left = " + ".join(f"{value} * {name}" for name, value in self.terms.items())
        return f"{left} {self.sign} {self.constant!r}"

    def holds(self, row):
        parts = [value * row[name] for name, value in self.terms.items()]
        return SIGNS[self.sign](sum(parts) - self.constant, 1e-9 * (1 + sum(map(abs, parts))))


class Level(NamedTuple):
    level: str

    def __str__(self):
        return f"kind == {self.level!r}"

    def holds(self, row):
        return row["kind"] == self.level


class Conditional(NamedTuple):
    premise: object
    conclusion: object

    def __str__(self):
        return f"if {self.premise} then {self.conclusion}"

    def holds(self, row):
        return not self.premise.holds(row) or self.conclusion.holds(row)


def comparison(rng, truth, names, sign=None):
    """One that the truth keeps, often with little or no room."""
    chosen = rng.choice(names, rng.integers(1, min(len(names), 4) + 1), replace=False)
    terms = {str(name): int(rng.choice([-3, -2, -1, -1, 1, 1, 2, 3])) for name in chosen}
    sign = sign or str(rng.choice(["<=", "<=", "<", "="]))
    room = 0 if sign == "=" else rng.choice([0.5 * (sign == "<"), 0.5, 3, 30])
    value = sum(value * truth[name] for name, value in terms.items())
    return Comparison(terms, sign, round(float(value + room), 6))


def solvable(rng):
    """A table whose first row has gaps, and rules that its hidden values keep.

    The other rows ignore the rules, and the first may lie far from them, so the model is no help.
    """
    names = [f"v{j}" for j in range(rng.integers(3, 7))]
    data = pd.DataFrame({name: rng.lognormal(3, 0.7, ROWS).round(2) for name in names})
    data["v0"] = data.v0.round().astype("Int64")
    data["kind"] = rng.permutation(LEVELS * (ROWS // 3))
    data.loc[0, names[1:]] = (data.loc[0, names[1:]].astype(float) * rng.choice([1, 1, 50])).round(
        2
    )
    truth, rules = data.iloc[0].to_dict(), []
    for _ in range(rng.integers(2, 8)):
        rule = comparison(rng, truth, names)
        if rng.random() < 0.4:
            other = {name: truth[name] * rng.uniform(0.3, 2) for name in names}
            parts = [comparison(rng, other, names, "<="), Level(str(rng.choice(LEVELS)))]
            premise, conclusion = (parts[k] for k in rng.permutation(2))
            tried = Conditional(premise, conclusion)
            rule = tried if tried.holds(truth) else Conditional(premise, rule)
        rules.append(rule)
    blank = rng.choice(data.columns, rng.integers(2, len(names) + 2), replace=False).tolist()
    data.loc[0, blank] = np.nan
    return data, rules, truth, blank


def unsolvable(rng):
    """The same, with three more rules that no values can keep, given a cell of the first row.

    Two inequalities add up to one that the third denies, but only beyond that row's `size`.
    """
    data, rules, truth, blank = solvable(rng)
    gaps = [name for name in blank if name != "kind"]
    data["size"] = np.append(100.0, rng.uniform(1, 50, ROWS - 1).round(1))
    first, second = (comparison(rng, truth, gaps, "<=") for _ in range(2))
    total = {n: -first.terms.get(n, 0) - second.terms.get(n, 0) for n in first.terms | second.terms}
    terms = {name: value for name, value in total.items() if value} | {"size": 1}
    third = Comparison(
        terms, "<=", 100 - first.constant - second.constant - rng.choice([0.01, 5]).item()
    )
    if rng.random() < 0.4:  # whatever the row's kind is
        return data, [*rules, first, second, *(Conditional(Level(k), third) for k in LEVELS)]
    return data, [*rules, first, second, third]


def fitted(data, rules):
    columns = {name: mi.Column("continuous", missing=[]) for name in data if name != "kind"}
    with warnings.catch_warnings(action="ignore", category=mi.MnarImputeWarning):
        fit = mi.fit(data, rules=[*map(str, rules)], columns=columns, **SHORTEST)
        return fit, fit.impute(m=1, rng=2)[0].iloc[0]


def imputes_validly(rng):
    data, rules, *_ = solvable(rng)
    fit, row = fitted(data, rules)
    return (
        row.notna().all()
        and all(rule.holds(row) for rule in rules)
        and 0 not in fit.violations().index
    )


def is_named(rng):
    """Whether the row is imputed, and listed under a rule on `size`, which any conflict has."""
    data, rules = unsolvable(rng)
    fit, row = fitted(data, rules)
    listed = fit.violations().reindex([0], fill_value=False).iloc[0]
    return row.notna().all() and any("size" in text for text in listed.index[listed])


def main():
    settings = harness.options(__doc__, 2000, unsolvable={"type": int, "default": 500})
    for check, count in ((imputes_validly, settings.repeats), (is_named, settings.unsolvable)):
        start = time.process_time()
        passed = harness.each(
            lambda k, check=check: check(np.random.default_rng([2024, k])), range(count), settings
        )
        failed = [k for k, own in enumerate(passed) if not own]
        print(
            f"{check.__name__}: {count - len(failed)} of {count}; failed: {failed}; "
            f"{time.process_time() - start:.0f} s"
        )


if __name__ == "__main__":
    main()
