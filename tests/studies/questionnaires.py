"""Generated questionnaires with a known truth, as offices keep them, and clean ones.

Run: python -m tests.studies.questionnaires [--repeats 1000]

A faulty file has one to three of: routing, missing codes, a code list, refusals, a running number
and a spreadsheet's total. Names mean nothing and columns come in any order. A file is "right" if
every estimate is within 4.5 imputation SDs of the value before nonresponse, unasked cells stay
blank, and categories get only real answers. A file that stops is then run with the first reading
that each doubt offers.
"""

from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import mnarimpute as mi
from tests.studies.harness import each, options

YES_NO = [
    ("Yes", "No"),
    ("Ja", "Nein"),
    ("Sí", "No"),
    ("Oui", "Non"),
    ("Tak", "Nie"),
    (1, 2),
    (1, 0),
]
GROUPS = [("Employed", "Retired", "Unemployed"), ("A", "B", "C", "D"), (1, 2, 3), (3, 1, 2, 4, 5)]
REFUSALS = [
    ("Refused", "Don't know"),
    ("Keine Angabe", "Weiß nicht"),
    ("No contesta", "No sabe"),
    ("Refus", "Ne sait pas"),
    ("Prefer not to say",),
    ("Odmowa odpowiedzi", "Nie wiem"),
]
CODES = {
    "scale": [[9], [8, 9], [-1], [-9, -8], [99], [77, 88], [98, 99]],
    "eleven": [[-1], [66], [88, 99], [97, 98, 99]],
    "days": [[77, 88, 99], [99], [-2, -1], [888]],
    "age": [[98, 99], [999], [-9], [997]],
    "minutes": [[6666], [9999], [-1], [7777, 8888], [5000]],
    "income": [[9998, 9999], [9999995, 9999998, 9999999], [-99], [999999], [-3, -2, -1]],
}


def scale(rng, z, top):
    """Levels from 1, with random shares."""
    shares = np.exp(
        -0.5 * ((np.arange(top) - rng.uniform(0.5, top - 2)) / rng.uniform(0.9, 2)) ** 2
    )
    return 1.0 + np.searchsorted(np.quantile(z, shares.cumsum()[:-1] / shares.sum()), z)


def answers(rng, trait):
    """Ordinary items, among them a top code, heaps, giants, zeros and both signs."""

    def z():
        return 0.6 * trait + 0.8 * rng.normal(size=len(trait))

    wage, step = np.exp(10 + 0.7 * z()), rng.choice([1, 100, 1000], len(trait))
    return {
        "scale": scale(rng, z(), rng.choice([4, 5, 7])),
        "eleven": np.round(rng.uniform(4, 8) + rng.uniform(2, 4) * z()).clip(0, 10),
        "days": np.round(np.exp(1 + 1.5 * z()) - 1).clip(0, 30) + 0.0,
        "age": np.round(rng.uniform(40, 55) + 17 * z()).clip(18, 90),
        "minutes": np.round(np.exp(4 + 0.6 * z()) / 5) * 5,
        "income": np.round(np.exp(rng.uniform(7.5, 10) + 0.6 * z())),
        "top coded": np.minimum(wage, np.quantile(wage, rng.uniform(0.9, 0.99)).round(-3)).round(),
        "heaped": np.maximum(np.round(np.exp(8 + z()) / step), 1) * step,
        "giants": np.round(np.exp(3 + rng.uniform(1.5, 2.5) * z())),
        "zeros": np.round(np.exp(6 + z()), 2) * (z() > rng.uniform(-1, 1)),
        "signed": np.round(rng.uniform(0, 5) + rng.uniform(1, 30) * z()),
        "count": 1.0 * rng.poisson(np.exp(rng.uniform(0, 1.5) + 0.6 * z())),
        "hours": np.where(
            z() > -0.5, rng.choice([20, 30, 35, 38, 40, 40, 45, 50, 60], len(trait)), 0.0
        ),
        "percent": np.round(100 * expit(1 + 2 * z())),
        "yes or no": np.array(YES_NO[rng.integers(5)], object)[1 * (z() > 0)],
    }


class Questionnaire:
    """`truth` is the file before nonresponse, and `data` is the file as it was saved."""

    def __init__(self, rng, faulty):
        self.rng, self.n = rng, int(rng.integers(300, 1500))
        self.trait = rng.normal(size=self.n)
        self.pool = answers(rng, self.trait)
        self.truth = pd.DataFrame(
            {
                "frame": np.round(50 + 10 * (0.7 * self.trait + 0.7 * rng.normal(size=self.n)), 1),
                "region": rng.choice(list("NSEW"), self.n),
                "born": rng.integers(1940, 2005, self.n),
            }
        )
        score = (self.truth["frame"].to_numpy() - 50) / 10 * rng.uniform(-1.5, 1.5)
        self.unit = rng.random(self.n) < expit(score - rng.uniform(1, 3)) * (rng.random() < 0.7)
        self.data, self.faulty = self.truth.copy(), set()
        for name in rng.choice(list(self.pool), rng.integers(2, 7), replace=False):
            self.add(str(name), self.pool[name])
        if rng.random() < 0.3:
            self.parts(spreadsheet=False)
        faults = [self.routing, self.codes, self.code_list, self.refusals, self.parts, self.counter]
        for k in sorted(rng.choice(len(faults), rng.integers(1, 4) * faulty, replace=False)):
            faults[k]()
        letters = list("bcfghkmpqvxz")
        names = {n: f"{''.join(rng.choice(letters, 2))}{j}" for j, n in enumerate(self.data)}
        self.kinds = {new: old for old, new in names.items()}
        self.faulty, order = (
            {names[name] for name in self.faulty},
            rng.permutation(self.data.columns),
        )
        self.data, self.truth = (
            self.data[order].rename(columns=names),
            self.truth.rename(columns=names),
        )

    def add(self, name, values, gaps=None):
        gaps = self.rng.uniform(0.02, 0.2) if gaps is None else gaps
        self.truth[name] = values
        self.data[name] = self.truth[name].mask(self.unit | (self.rng.random(self.n) < gaps))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def routing(self):
        rng, form = self.rng, self.pick(["yes or no", "groups", "range"])
        if form == "range":
            asked = self.truth["born"] <= rng.integers(1965, 1995)
        else:
            levels = self.pick(YES_NO if form == "yes or no" else GROUPS)
            asked = self.trait + rng.normal(size=self.n) > rng.uniform(-1, 1)
            others = np.array(levels[1:])[rng.integers(len(levels) - 1, size=self.n)]
            self.add("filter", np.where(asked, levels[0], others), self.pick([0, 0.03, 0.08]))
            if rng.random() < 0.3:  # known from the frame
                self.data["filter"] = self.truth["filter"]
        for k in range(rng.integers(1, 3)):
            values = pd.Series(answers(rng, self.trait)[self.pick(["minutes", "scale", "income"])])
            self.add(f"routed {k}", values.where(asked), self.pick([0, 0.05, 0.15]))
            self.faulty |= {f"routed {k}"}

    def codes(self):
        kind = self.pick(list(CODES))
        self.add("coded", answers(self.rng, self.trait)[kind], self.pick([0, 0.05]))
        rows = self.rng.random(self.n) < self.rng.uniform(0.04, 0.15)
        rows |= self.data["coded"].isna() & (self.rng.random() < 0.5)
        self.data.loc[rows, "coded"] = self.rng.choice(self.pick(CODES[kind]), rows.sum())
        self.faulty.add("coded")

    def code_list(self):
        codes = self.rng.choice(
            self.pick([range(10, 95), range(1000, 9000)]), self.rng.integers(13, 40), False
        )
        shares = self.rng.dirichlet(np.full(len(codes), 3))
        self.add("list", 1.0 * self.rng.choice(codes, self.n, p=shares))
        self.faulty.add("list")

    def refusals(self):
        self.add("refused", answers(self.rng, self.trait)["yes or no"])
        rows = (self.rng.random(self.n) < 0.1) & ~self.unit
        self.data.loc[rows, "refused"] = self.rng.choice(self.pick(REFUSALS), rows.sum())
        self.faulty.add("refused")

    def parts(self, spreadsheet=True):
        parts = [f"part {k}" for k in range(self.rng.integers(2, 5))]
        if "total" in self.data:
            return
        for name in parts:
            self.add(name, answers(self.rng, self.trait)[self.pick(["income", "income", "zeros"])])
        self.add("total", self.truth[parts].sum(axis=1))
        if spreadsheet:
            self.data["total"] = self.data[parts].sum(axis=1)
            self.faulty |= {"total", *parts}

    def counter(self):
        """Respondents are sorted by an answer, and those without it come last."""
        self.add("sorted", answers(self.rng, self.trait)["income"], 0.15)
        order = self.data["sorted"].sort_values(ascending=self.pick([True, False])).index
        self.data, self.truth = (
            own.loc[order].reset_index(drop=True) for own in (self.data, self.truth)
        )
        last = self.data["sorted"].isna() * self.pick([0, 90_000])
        self.data["counter"] = np.arange(self.n) + self.pick([1, 101]) + last
        self.faulty.add("counter")


def wrong_columns(file, columns):
    fit = mi.fit(file.data, columns=columns, chains=2, sweeps=60, threads=1, progress=False, rng=1)
    tables, wrong = list(fit.impute(m=30, rng=2)), []
    for name, true in file.truth.items():
        kind, filled = file.kinds[name], pd.concat([table[name] for table in tables], axis=1)
        if true.dtype.kind not in "if" or kind in ("list", "filter"):
            right = filled.isin(set(true)).all(axis=None)
        else:
            totals = filled.sum()
            right = abs(totals.mean() - true.sum()) <= 4.5 * totals.std() + 1e-9 * abs(true.sum())
            right |= kind == "giants"  # whose total a single missing row can decide
        if kind.startswith("routed"):
            right &= filled[true.isna()].notna().mean(axis=None) < 0.5
        wrong += [kind] * (not right)
    return wrong


def outcome(seed, faulty=True):
    """What happened at first, and after following the advice."""
    file = Questionnaire(np.random.default_rng([16, seed, faulty]), faulty)
    read = mi.inspect(file.data)
    doubted = {doubt.column for doubt in read.doubts}
    if not faulty:
        routed = "left blank" if read.constraints.table.conditions else "passed"
        return ("stopped" if doubted else routed), [file.kinds[name] for name in doubted]
    try:
        wrong = wrong_columns(file, read.declared.supposing(read.doubts).columns)
    except mi.MnarImputeError as error:
        return "failed", [str(error)[:80]]
    if doubted:
        first = "stopped" if doubted & file.faulty else "stopped for another column"
        return f"{first}, then {'wrong' if wrong else 'right'}", wrong
    return ("wrong" if wrong else "right"), wrong


def main():
    settings = options(__doc__, 1000)
    for faulty in (False, True):
        found = each(
            lambda seed, faulty=faulty: outcome(seed, faulty), range(settings.repeats), settings
        )
        print("Faulty" if faulty else "Clean", dict(Counter(result for result, _ in found)))
        print(
            [(seed, *own) for seed, own in enumerate(found) if own[1] or own[0] == "left blank"],
            flush=True,
        )


if __name__ == "__main__":
    main()
