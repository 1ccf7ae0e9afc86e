"""Hostile random tables: each must end in valid imputations or in an error that we raise.

Run: python -m tests.studies.random_tables [--repeats 5000] [--first 0] [--jobs 1]

Table number k is `random_call(k)`, so a failure is replayed with `--first k --repeats 1`.
"""

import re
import time
import traceback
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import mnarimpute as mi
from tests.studies.harness import each, options

SHORT = {"chains": 1, "warmup": 8, "sweeps": 8, "threads": 1, "progress": False}
SLOWEST = 30  # seconds of CPU; anything longer counts as a hang


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_numbers(rng, latent):
    n, size = len(latent), 10.0 ** pick(rng, [0, 0, 2, rng.integers(-12, 16)])
    z = pick(rng, [0, 0.6, 0.999]) * latent + pick(rng, [0.01, 0.8, 0.8]) * rng.normal(size=n)
    shapes = [
        lambda: size * z,
        lambda: size * (1 + 1e-9 * z),
        lambda: size * np.exp(pick(rng, [1, 4]) * z),
        lambda: -size * np.exp(z),
        lambda: size * np.exp(z) * (rng.random(n) < pick(rng, [0.1, 0.7])),
        lambda: size * np.round(z),
        lambda: size * rng.standard_cauchy(n),
        lambda: np.round(size * np.exp(z)),
        lambda: np.clip(np.round(50 + 60 * z, 1), 0, 100),
        lambda: rng.poisson(np.exp(z)).astype(float),
        lambda: (z > 0).astype(float),
        lambda: np.full(n, size),
        lambda: np.where(np.arange(n) == 0, 1e15, 1e-12 * z),
        lambda: np.arange(n, dtype=float),
    ]
    values = pick(rng, shapes)()
    if rng.random() < 0.03:
        values[rng.random(n) < 0.1] = pick(rng, [np.inf, -np.inf, -99, 999999, 1e300])
    return pd.Series(values)


def random_labels(rng, latent):
    n = len(latent)
    codes = np.digitize(latent + rng.normal(size=n), np.linspace(-2, 2, pick(rng, [1, 2, 5, 60])))
    words = pd.Series([f"level {code}" for code in codes])
    shapes = [
        lambda: words,
        lambda: words.astype(object),
        lambda: words.astype(pick(rng, ["category", "string", "string[pyarrow]"])),
        lambda: pd.Series(pd.Categorical(codes, ordered=True)),
        lambda: pd.Series(codes > 0).astype(pick(rng, [object, "boolean", "bool[pyarrow]"])),
        lambda: pd.Series(np.where(codes > 0, "yes", "no")),
        lambda: pd.Series([pick(rng, [1, "a", 2.5, (1, 2)]) for _ in range(n)], dtype=object),
        lambda: pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(codes, "D")),
        lambda: pd.Series([f"unit {i}" for i in range(n)]),
        lambda: pd.Series([[i] for i in range(n)]),
    ]
    return pick(rng, shapes)()


def random_dtype(rng, column):
    if column.dtype != float or not np.abs(column.dropna()).lt(1e18).all():
        return column
    whole = ["Int64", "int64[pyarrow]"] * bool((column.dropna() % 1 == 0).all())
    others = ["float32", "Float64", "double[pyarrow]", object, *whole]
    return column.astype(pick(rng, others)) if rng.random() < 0.3 else column


def random_call(number):
    """A table, and the arguments to fit it with."""
    rng = np.random.default_rng([9, number])
    n = pick(rng, [1, 2, 3, 5, 8, 12, 20, 30, 30, 60, 60, 100, 150, 300])
    latent = rng.normal(size=n)
    makers = [random_numbers] * 3 + [random_labels]
    columns = {f"v{j}": pick(rng, makers)(rng, latent) for j in range(rng.integers(1, 7))}
    numeric, settings = [name for name in columns if columns[name].dtype == float], {}
    if len(numeric) >= 2 and rng.random() < 0.4:
        a, b = numeric[:2]
        with np.errstate(invalid="ignore"):
            columns["t"] = columns[a] + pick(rng, [1, 1, -1]) * columns[b]
        rules = [f"t = {a} + {b}", f"{a} <= t", f"0.1 <= {a} / {b} <= 10", f"{a} < 3"]
        settings["rules"] = [rule for rule in rules if rng.random() < 0.2]
    silent, share = rng.random(n) < pick(rng, [0, 0.2]), pick(rng, [0.05, 0.2, 0.2, 0.5, 0.95])
    for name, column in columns.items():
        gaps = (silent | (rng.random(n) < share)) & (rng.random() < 0.7)
        columns[name] = random_dtype(rng, column.mask(gaps))
    data = pd.DataFrame(columns)
    names = list(data)
    declarations = [
        mi.Column(pick(rng, ["continuous", "amount", "count", "bounded", "ordinal", "nominal"])),
        mi.Column(transform=pick(rng, ["none", "sqrt", "log", "asinh"])),
        mi.Column(bounds=pick(rng, [(0, 1), (-1, None), (None, 100)])),
        mi.Column(missing=[0, "level 1"]),
        mi.Column(applies=f"{pick(rng, names)} {pick(rng, ['> 0', '!= 0', '== 1'])}"),
    ]
    extras = {
        "items": names[: rng.integers(1, len(names) + 1)],
        "nonrespondents": int(rng.integers(1, 20)),
        "columns": {pick(rng, names): pick(rng, declarations)},
        "screen": True,
    }
    settings |= {key: value for key, value in extras.items() if rng.random() < 0.15}
    if rng.random() < 0.1:
        data = data.assign(w=rng.choice([0, 1, 1, 50.0], n), h=rng.integers(2, size=n))
        settings["design"] = mi.Design(weights="w", strata="h")
    elif not settings and rng.random() < 0.3:
        data.columns = pick(rng, [range(len(names)), [(n, 1) for n in names], ["a"] * len(names)])
    data.index = pick(rng, [data.index, rng.integers(3, size=n), [f"r{i % 7}" for i in range(n)]])
    return data, settings


def check_valid(data, fit, table):
    """Observed cells are untouched, and each gap that applies has a value that it could hold."""
    assert table.columns.equals(data.columns)
    assert table.index[: len(data)].tolist() == data.index.tolist()
    for j, name in enumerate(data):
        before, after = fit.data.iloc[:, j], table.iloc[:, j]
        seen = before.notna().to_numpy()
        assert after[seen].tolist() == data.iloc[seen[: len(data)], j].tolist(), name
        assert after.dtype == data.dtypes.iloc[j] or len(table) > len(data), name
        if name not in fit.items:
            continue
        assert name in fit.codebook.applies or after.notna().all(), name
        fresh, variable = after[~seen].dropna(), fit.codebook.variables[name]
        if variable.labels is not None:
            assert set(fresh) <= set(before[seen]), name
        else:
            numbers, support = fresh.astype(float), variable.support
            slack = 1e-6 * numbers.abs()  # single precision rounds
            assert np.isfinite(numbers).all(), name
            assert (
                (numbers >= support.lower - slack) & (numbers <= support.upper + slack)
            ).all(), name
    forced = fit.violations()
    for rule in fit.constraints.rules if not fit.codebook.applies else ():
        terms = np.array([a * table[name].astype(float) for name, a in rule.terms.items()])
        miss = terms.sum(axis=0) + rule.constant
        miss = np.abs(miss) if rule.relation == "=" else miss
        gappy = np.any([fit.data[name].isna() for name in rule.terms], axis=0)
        broken = miss > rule.slack + 1e-6 * np.abs(terms).sum(axis=0)
        assert (broken & gappy).sum() <= len(forced), rule.text


def outcome(number):
    """The word "imputed", or the start of the refusal. Anything else is raised."""
    data, settings = random_call(number)
    untouched = data.copy()
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", mi.MnarImputeWarning)
        try:
            fit = mi.fit(data, **settings, **SHORT, rng=number)
            check_valid(data, fit, fit.impute(m=2, rng=1)[1])
            fit.summary(), fit.components()
        except mi.MnarImputeError as error:
            if re.search(r"\bnp\.\w", str(error)):
                raise AssertionError("A value is shown as NumPy's repr.") from error
            return re.sub(r"'[^']*'|\[.*\]|\([^)]*\)|-?\d[\d.,e+-]*", "…", str(error))[:40]
    assert data.equals(untouched)
    return "imputed"


def tried(number):
    start = time.process_time()
    try:
        result = outcome(number)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)
        last = [f for f in place if "site-packages" not in f.filename][-1]
        return f"FAILED {last.filename.rpartition('/')[2]}:{last.lineno} {error!r:.100}"
    return result if time.process_time() - start < SLOWEST else "FAILED too slow"


def main():
    settings = options(__doc__, 5000, first={"type": int, "default": 0})
    numbers = range(settings.first, settings.first + settings.repeats)
    pair = pd.DataFrame({"y": [1.5, 2.5, 4.0, np.nan]})
    with warnings.catch_warnings(action="ignore"):
        mi.fit(pair, **SHORT).impute(m=1)  # so that compiling is not timed
    results = each(tried, numbers, settings)
    for result, count in Counter(results).most_common():
        print(f"{count:5}  {result}  (first: {numbers[results.index(result)]})")
    assert not any(result.startswith("FAILED") for result in results)


if __name__ == "__main__":
    main()
