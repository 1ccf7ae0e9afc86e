"""How each feature's CPU time grows when one size of the survey is ten times as large.

The chains have a fixed length, so a ratio shows the work of a sweep and not how well it mixes.
"""

import contextlib
import io
import tempfile
import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import mnarimpute as mi
from mnarimpute.cli import main
from mnarimpute.study import Study
from tests.benchmarks.measuring import Line

# The most that a job may grow. Linear has room for sorting, and for arrays that outgrow the cache.
LINEAR, SQUARE = 15, 100
SAMPLER, M, REPLICATES = {"chains": 1, "warmup": 20, "sweeps": 20}, 10, 40
PANEL = {"weights": "w", "clusters": "cluster"}


@dataclass(frozen=True)
class Survey:
    """Items come in fours: two amounts a and b, a number c, and a five-point scale d."""

    folder: Path
    rows: int = 1000
    items: int = 4
    levels: int = 30
    clusters: int = 50
    domains: int = 5

    @cached_property
    def complete(self):
        rng, n, columns = np.random.default_rng(1), self.rows, {}
        cluster = np.arange(n) * self.clusters // n
        x, level = rng.normal(size=n), rng.integers(self.levels, size=n)
        common = x + rng.normal(0, 0.4, self.clusters)[cluster] + rng.normal(0, 0.4, n)
        common += rng.normal(0, 0.3, self.levels)[level]
        for k in self.fours:
            a, b, c, d = rng.normal(0.7 * common, 0.7, (4, n))
            columns |= {f"a{k}": np.exp(4 + 0.6 * a), f"b{k}": np.exp(3 + 0.6 * b), f"c{k}": c}
            columns[f"d{k}"] = 1.0 + np.digitize(d, [-1.2, -0.4, 0.4, 1.2])
        table = pd.DataFrame(columns).assign(x=x, w=rng.uniform(20, 60, n)).round(3)
        domain, arm = np.arange(n) % self.domains, rng.choice(["control", "treated"], n)
        table = table.assign(domain=[f"g{g}" for g in domain], arm=arm, cluster=cluster)
        wave = table.groupby("cluster").cumcount() + 1
        party = np.array(list("qsrp"))[np.digitize(rng.normal(common), [-1, 0, 1])]
        return table.assign(wave=wave, industry=[f"i{own}" for own in level], party=party)

    @property
    def fours(self):
        return range(self.items // 4)

    @property
    def names(self):
        return [f"{letter}{k}" for k in self.fours for letter in "abcd"]

    @cached_property
    def everything(self):
        """A twentieth of the rows answer nothing, and a tenth of the other answers are blank."""
        rng, table = np.random.default_rng(2), self.complete.copy()
        gappy = [*self.names, "industry", "party"]
        blank = (rng.random((self.rows, 1)) < 0.05) | (rng.random((self.rows, len(gappy))) < 0.1)
        table[gappy] = table[gappy].mask(blank)
        return table

    def table(self, *further):
        return self.everything[[*self.names, "x", "w", "domain", "arm", *further]]

    def fit(self, table=None, design=None, **options):
        table, design = self.table() if table is None else table, design or {"weights": "w"}
        settings = SAMPLER | {"threads": 1, "progress": False, "rng": 1}
        return mi.fit(table, design=mi.Design(**design), **settings, **options)

    @cached_property
    def fitted(self):
        return self.fit()

    @cached_property
    def imputed(self):
        return self.fitted.impute(m=M, rng=1)

    @cached_property
    def ruled(self):
        """A table with a ratio, brackets and a conditional edit for each four items."""
        table, whole, columns, rules = self.table().copy(), self.complete, {}, []
        for k in self.fours:
            low = np.floor(whole[f"c{k}"])
            table[f"low{k}"], table[f"high{k}"] = low, low + 1
            columns[f"r{k}"] = {"derived": f"a{k} / b{k}"}
            columns[f"c{k}"] = {"between": (f"low{k}", f"high{k}")}
            table.loc[(whole[f"d{k}"] >= 4) & (table[f"a{k}"] < 40), f"a{k}"] += 40
            table[f"r{k}"] = (table[f"a{k}"] / table[f"b{k}"]).round(3)
            rules.append(f"if d{k} >= 4 then a{k} >= 40")
        return table, columns, rules

    @cached_property
    def replicated(self):
        factors = np.random.default_rng(3).choice([0.5, 1.5], (self.rows, REPLICATES))
        weights = pd.DataFrame(factors * self.complete[["w"]].to_numpy()).add_prefix("rep")
        return self.complete[["cluster", "wave"]].join(weights)

    def tables(self, **design):
        """The imputations with another design."""
        tables = [own.join(self.replicated) for own in self.imputed]
        tables = (
            tables
            if "replicates" in design
            else [t.drop(columns=t.filter(regex="^rep")) for t in tables]
        )
        return mi.Imputations.from_tables(tables, design=mi.Design(weights="w", **design))

    @cached_property
    def long_file(self):
        tables = [own.assign(**{".imp": t}) for t, own in enumerate(self.imputed, 1)]
        pd.concat(tables).to_csv(file := self.folder / "long.csv", index=False)
        return file

    @property
    def means(self):
        return [mi.Mean(name, by="domain") for name in self.names]

    def truth(self, name):
        """The mean in each domain before any answer was hidden."""
        whole = self.complete
        sums = whole.assign(y=whole[name] * whole["w"]).groupby("domain")[["y", "w"]].sum()
        return (sums["y"] / sums["w"]).to_dict()


# Each job takes a survey, does what is not to be timed, and returns what is.
def inspecting(survey):
    table = survey.table("cluster", "industry")
    return lambda: mi.inspect(table, design=mi.Design(**PANEL))


def fitting(*further, design=None, **options):
    def job(survey):
        table = survey.table(*further)
        return lambda: survey.fit(table, design, **options).impute(m=M, rng=1)

    return job


def with_rules(key):
    def job(survey):
        table, columns, rules = survey.ruled
        unused = {"derived": "^(low|high)", "between": r"^r\d", "rules": r"^(low|high|r\d)"}[key]
        table = table.drop(columns=table.filter(regex=unused))
        stated = {name: mi.Column(**own) for name, own in columns.items() if key in own}
        options = {"columns": stated, "rules": rules if key == "rules" else []}
        return lambda: survey.fit(table, **options).impute(m=M, rng=1)

    return job


def pooling(**design):
    def job(survey):
        imputed = survey.tables(**design)
        return lambda: imputed.pool(survey.means)

    return job


def calibrating(survey):
    totals = (survey.complete.groupby("domain")["w"].sum() * 1.1).to_dict()
    return pooling(totals={"domain": totals})(survey)


def contrasting(survey):
    gaps = {
        f"g{g}": f"mean(a0)[domain=g{g}] - mean(a0)[domain=g0]" for g in range(1, survey.domains)
    }
    imputed = survey.imputed
    return lambda: imputed.pool(mi.Contrast(mi.Mean("a0", by="domain"), gaps))


def tabulating(survey):
    imputed = survey.imputed
    return lambda: mi.tabulate(imputed, survey.means)


def reading(survey):
    file = survey.long_file
    return lambda: mi.read_completed(file, design=mi.Design(weights="w"))


def on_fit(call):
    def job(survey):
        survey.fitted.impute(m=M, rng=1)  # the MAR draws, which all scenarios share
        return lambda: call(survey.fitted, survey)

    return job


def under(scenario):
    return on_fit(lambda fit, survey: fit.impute(scenario(survey), m=M, rng=1))


def known(survey):
    return mi.Known({mi.Mean("a0", by="domain"): survey.truth("a0")})


def matching(survey):
    table, columns, _ = survey.ruled
    stated = {name: mi.Column(**own) for name, own in columns.items()}
    fit, value = survey.fit(table, columns=stated), np.average(survey.complete["c0"]) + 0.02
    return lambda: mi.match(fit, mi.Mean("c0"), value, m=M, rng=1)


def reporting(survey):
    fit, file = survey.fitted, survey.folder / "report.html"
    results = [mi.sweep(fit, survey.means, m=M, rng=1)]
    return lambda: mi.write_report(fit, file, estimand=survey.means, results=results, m=M, rng=1)


def command(*arguments):
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = main([*map(str, arguments), "--force"])
    assert status == 0, said.getvalue()


def files(survey):
    """The survey with its rules, clusters and industries, and a study of all that it can show."""
    table, columns, rules = survey.ruled
    file, study = survey.folder / "survey.csv", survey.folder / "study.toml"
    table.join(survey.everything[["cluster", "wave", "industry"]]).to_csv(file, index=False)
    totals = survey.complete.groupby("arm")["w"].sum().to_dict()
    mean = {"kind": "mean", "y": "a0", "by": "domain"}
    gap = "mean(a0)[domain=g1] - mean(a0)[domain=g0]"
    keys = {
        "seed": 1,
        "m": M,
        "rules": rules,
        "time": "wave",
        "analysis": ["a0 ~ x * arm"],
        "sampler": SAMPLER,
        "design": PANEL | {"replication": "jk1", "totals": {"arm": totals}},
        "columns": columns,
        "estimands": [mean, {"kind": "contrast", "estimand": mean, "expression": gap}],
        "scenarios": {
            "known": {"kind": "known", "estimand": mean, "value": survey.truth("a0")},
            "proxy": {"kind": "proxy", "y": "a0", "phi": 0.5},
            "like": {"kind": "like", "column": "arm", "value": "control"},
            "tilt": {"kind": "tilt", "y": "a0", "gamma": 0.5, "when": "a0 > 60"},
        },
    }
    study.write_text(Study().updated(keys).text())
    return file, "--study", study


def inspect_command(survey):
    given = files(survey)
    return lambda: command("inspect", *given, "--out", survey.folder / "found.toml")


def run_command(survey):
    given = files(survey)
    return lambda: command("run", *given, "--out", survey.folder / "out", "--threads", 1)


def pool_command(survey):
    given = survey.long_file, "--weights", "w", "--by", "domain"
    return lambda: command("pool", *given, "--out", survey.folder / "table.xlsx")


def sizes(linear, square=""):
    return dict.fromkeys(linear.split(), LINEAR) | dict.fromkeys(square.split(), SQUARE)


# The model has a covariance for each pair of items, and `inspect` searches pairs of columns.
# Domains that are solved for or compared together have a covariance for each pair too.
JOBS = {
    "`inspect`": (inspecting, sizes("rows levels clusters", "items")),
    "Fit with clusters": (fitting("cluster", design=PANEL), sizes("rows clusters", "items")),
    "Fit of a panel": (
        fitting("cluster", "wave", design=PANEL, time="wave"),
        sizes("rows clusters", "items"),
    ),
    "Fit with `analysis=`": (
        fitting(analysis="a0 ~ b0 * arm + x * domain"),
        sizes("rows domains", "items"),
    ),
    "Fit with a nominal item": (fitting("party"), sizes("rows", "items")),
    "Fit with gaps in a column of many levels": (
        fitting("industry"),
        sizes("rows levels", "items"),
    ),
    "Fit with derived columns": (with_rules("derived"), sizes("rows", "items")),
    "Fit with ranges": (with_rules("between"), sizes("rows", "items")),
    "Fit with conditional edits": (with_rules("rules"), sizes("rows", "items")),
    "Replicate weights, read": (
        pooling(replicates="rep*", replication="fay"),
        sizes("rows items domains"),
    ),
    "Replicate weights, made": (
        pooling(clusters="cluster", replication="jk1"),
        sizes("rows clusters domains"),
    ),
    "Calibration": (calibrating, sizes("rows items", "domains")),
    "`Contrast`": (contrasting, sizes("rows", "domains")),
    "`tabulate`": (tabulating, sizes("rows items domains")),
    "`read_completed`": (reading, sizes("rows items")),
    "`Known`": (under(known), sizes("rows items", "domains")),
    "`match` with ranges": (matching, sizes("rows", "items")),
    "`Proxy`": (under(lambda _: mi.Proxy("a0", 0.5)), sizes("rows items domains")),
    "`Like`": (under(lambda _: mi.Like("arm", "control")), sizes("rows", "items")),
    "`Tilt(when=)`": (under(lambda _: mi.Tilt("a0", 0.5, when="a0 > 60")), sizes("rows items")),
    "`worst_case`": (
        on_fit(lambda fit, own: mi.worst_case(fit, own.means)),
        sizes("rows items domains"),
    ),
    "`r_indicator`": (on_fit(lambda fit, _: mi.r_indicator(fit)), sizes("rows items domains")),
    "`sweep`": (on_fit(lambda fit, _: mi.sweep(fit, m=M, rng=1)), sizes("rows items")),
    "`write_report`": (reporting, sizes("rows items domains")),
    "`mnarimpute inspect`": (inspect_command, sizes("rows levels clusters", "items")),
    "`mnarimpute run`": (run_command, sizes("rows levels clusters", "items domains")),
    "`mnarimpute pool`": (pool_command, sizes("rows items domains")),
}
# These start from a larger survey, as their fixed costs would hide how they grow.
QUICK = {
    *("Replicate weights, read", "Replicate weights, made", "Calibration", "`Contrast`"),
    *("`tabulate`", "`Proxy`", "`worst_case`", "`r_indicator`"),
}


def cpu_seconds(job, survey, repeats):
    """The least of some runs. A run of over a second is steady enough alone."""
    times = []
    while len(times) < repeats and min(times, default=0) < 1:
        call = job(survey)
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def surveys(folder, **sizes):
    """The usual survey, and one for each size that has ten times as much of it."""
    usual = Survey(Path(tempfile.mkdtemp(dir=folder)), **sizes)
    return usual, {
        size: replace(
            usual, folder=Path(tempfile.mkdtemp(dir=folder)), **{size: 10 * getattr(usual, size)}
        )
        for size in ("rows", "items", "levels", "clusters", "domains")
    }


def lines(shrink):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", mi.MnarImputeWarning)
        small = surveys(folder, rows=1000 // shrink)
        large = surveys(folder, rows=5000 // shrink, domains=20)
        for name, (job, limits) in JOBS.items():
            usual, larger = large if name in QUICK else small
            job(usual)()  # compiles and imports
            base = cpu_seconds(job, usual, 3)
            yield Line(f"{name}, {usual.rows:,} rows", base)
            for size, most in limits.items():
                ratio = cpu_seconds(job, larger[size], 2) / base
                yield Line(f"{name}: ten times the {size}", ratio, "×", most=most)
