"""Derived columns and edit rules on two real tables, and the cost of searching for formulas.

python -m tests.studies.known_tables nhanes_2015_design.csv sbs2000.csv
"""

import time
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd

import mnarimpute as mi
from mnarimpute.constraints import finding
from tests.studies import harness

BODY = ["bmxwt", "bmxht", "bmxbmi", "bmxwaist"]
RETAIL_RULES = [
    "turnover + other.rev = total.rev",
    "total.rev - total.costs = profit",
    "staff.costs <= total.costs",
    "other.rev >= 0",
    "staff.costs / staff <= 100",
]


def body_measures(data):
    """The adults of NHANES who were examined."""
    data = data[(data.ridageyr >= 20) & (data.wtmec2yr > 0)]
    design = mi.Design(weights="wtmec2yr", strata="sdmvstra", clusters="sdmvpsu")
    fit = mi.fit(data, BODY, covariates=["ridageyr", "riagendr", "ridreth3"], design=design, rng=1)
    print(len(data), "rows;", fit.summary().notes["bmxbmi"])
    for scenario in (mi.MAR(), mi.Scale("bmxwt", 1.05)):
        imputations = fit.impute(scenario, rng=2)
        drawn = pd.concat(table[data.bmxbmi.isna()] for table in imputations)
        miss = drawn.bmxbmi - drawn.bmxwt / (drawn.bmxht / 100) ** 2
        yield {
            "Scenario": repr(scenario),
            "Imputed values": len(drawn),
            "Largest miss": miss.abs().max(),
            "Obese among them, %": 100 * (drawn.bmxbmi >= 30).mean(),
            "Obese in all, %": 100 * imputations.pool(mi.Mean("bmxbmi >= 30")).estimate.iloc[-1],
        }


def retailers(data):
    """Rows whose imputed cells break a rule, as pandas reckons, and which of them are listed."""
    fit = mi.fit(data, rules=RETAIL_RULES, rng=1)
    tables, listed = fit.impute(rng=2), fit.violations()
    for rule in RETAIL_RULES:
        names = [word for word in rule.split() if word in data]
        text = " ".join(f"`{word}`" if word in data else word for word in rule.split())
        text = "abs({} - {}) < 1e-6".format(*text.split(" = ")) if " = " in text else text
        rows = data[names].isna().any(axis=1)
        broken = {row for own in tables for row in data.index[rows & ~own.eval(text)]}
        yield {
            "Rule": rule,
            "Rows with a gap in it": rows.sum(),
            "Broken": len(broken),
            "Broken and not listed": len(broken - set(listed.index)),
        }


def search_costs(rng):
    """With few gaps, most rows are complete, and the search for products costs the most."""
    for rows, columns, kind in ((2000, 100, "numbers"), (2200, 36, "five-point items")):
        values = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) / 2
        values += rng.normal(size=values.shape)
        values = values if kind == "numbers" else np.clip(values + 3, 1, 5).round()
        data = pd.DataFrame(values).add_prefix("v").mask(rng.random(values.shape) < 0.01)
        with patch.object(finding, "_with_found", wraps=finding._with_found) as search:
            mi.inspect(data)
        start = time.process_time()
        found = finding._with_found(*search.call_args.args)
        seconds = time.process_time() - start
        yield {"Table": f"{rows:,} by {columns} {kind}", "Seconds": seconds, "Found": len(found)}


def main():
    nhanes, sbs = map(pd.read_csv, harness.options(__doc__, 0, tables={"nargs": "+"}).tables)
    with warnings.catch_warnings(action="ignore", category=mi.MnarImputeWarning):
        harness.show("Body mass index", pd.DataFrame(body_measures(nhanes)))
        harness.show("Retailers", pd.DataFrame(retailers(sbs)))
        harness.show("The search", pd.DataFrame(search_costs(np.random.default_rng(1))))


if __name__ == "__main__":
    main()
