"""Fits and pooled tables as they are printed."""

from collections.abc import Sequence

import pandas as pd

from mnarimpute.cli import terminal
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.followup import Plan
from mnarimpute.imputation.findings import known_values, skips, unweighted
from mnarimpute.imputation.fitted import Fit
from mnarimpute.imputation.inspecting import Inspection
from mnarimpute.inference import Design
from mnarimpute.phrases import counted
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.sensitivity import BASELINE, Sweep
from mnarimpute.sensitivity.comparing import untouched
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.views.wording import number

MOST_INSPECTED = 1_000  # columns
_ENDS = ("lowest", "highest")


def with_interval(row: pd.Series) -> str:
    """An estimate and its interval, to the second digit of the standard error."""
    value, lower, upper = (number(row[k], row["std_error"]) for k in ("estimate", "lower", "upper"))
    return f"{value} (no interval)" if lower == "–" != value else f"{value} ({lower} to {upper})"


def with_identifiers(calls: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    """A call list that says whom to call: each row's number from 1, and what is known of it."""
    who = fit.data.drop(columns=fit.items).iloc[calls["position"]].set_axis(calls.index)
    numbers = (calls["position"] + 1).rename(".id")
    table = pd.concat([numbers, calls.drop(columns="position"), who], axis=1)
    table.attrs = fit.data.attrs  # so that identifiers are written as they were read
    return table


def show_fit(fit: Fit) -> None:
    _show_size(fit.incomplete)
    terminal.say(f"Items: {terminal.names(fit.items)}")
    terminal.say(f"Covariates: {terminal.names(fit.covariates)}")
    _show_reading(fit.constraints, fit.design)


def show_inspection(found: Inspection, design: Design | None) -> None:
    for warning in found.warnings:
        terminal.remark("Warning", warning)
    _show_size(found.constraints.table)
    terminal.say()
    doubted = {doubt.column for doubt in found.doubts}
    rows = [
        [
            name,
            row["role"],
            row["kind"],
            f"{row['observed']:,}",
            f"{row['imputed']:,}",
            "; ".join(filter(None, ["IN DOUBT" * (name in doubted), row["notes"]])),
        ]
        for name, row in found.summary().iterrows()
    ]
    headings = ["Column", "Role", "Kind", "Observed", "To impute", "Notes"]
    terminal.table(headings, rows, words=len(headings), most=MOST_INSPECTED)
    terminal.say()
    _show_reading(found.constraints, design)
    if found.doubts:
        terminal.heading(
            f"{counted(len(found.doubts), 'doubt')}; the table above takes the first reading"
        )
    for line in terminal.doubt_lines(found.doubts):
        print(line)  # never wrapped, so that it can be pasted


def _show_size(table: IncompleteTable) -> None:
    terminal.say(
        f"{counted(len(table.data), 'row')}, of which {(~table.answered).sum():,} answered "
        f"nothing; {counted(int(table.gaps.sum()), 'cell')} to impute."
    )


def _show_reading(constraints: Constraints, design: Design | None) -> None:
    if rules := list(dict.fromkeys(r.text + " (found)" * r.found for r in constraints.rules)):
        terminal.say(f"Rules kept: {terminal.names(rules, 5)}")
    table = constraints.table
    for line in filter(None, [*known_values(table), *skips(table), unweighted(table, design)]):
        terminal.say(line)


def show_estimates(pooled: pd.DataFrame) -> None:
    """MAR beside the respondents alone, and then each term under the other scenarios."""
    mar, alone = pooled.xs("MAR"), pooled.xs(BASELINE)["estimate"].to_dict()
    terminal.heading("If the gaps are missing at random (MAR)")
    terminal.table(
        ["Term", "Estimate (95% interval)", "Respondents only"],
        (
            [term, with_interval(row), number(alone[term], row["std_error"])]
            for term, row in mar.iterrows()
        ),
    )
    others = pooled.drop(["MAR", BASELINE], level="scenario").reset_index()
    if len(others):
        terminal.heading("Under the study's scenarios")
        terminal.table(
            ["Scenario", "Term", "Estimate (95% interval)"],
            ([row["scenario"], row["term"], with_interval(row)] for _, row in others.iterrows()),
            words=2,
        )
        _show_caveats(
            pooled,
            [*effects_among(pooled.attrs.get("warnings", [])), *pooled.attrs.get("findings", [])],
        )


def show_tabulation(table: pd.DataFrame) -> None:
    terminal.say()
    terminal.table(
        ["Term", "Estimate (95% interval)", "n", "Imputed", "Flag"],
        (
            [
                term,
                with_interval(row),
                f"{row['n']:,}",
                f"{row['imputed_share']:.0%}".replace("nan%", "–"),
                row["flag"],
            ]
            for term, row in table.iterrows()
        ),
    )


def _show_caveats(table: pd.DataFrame, effects: Sequence[str]) -> None:
    idle = untouched(table)
    for why in dict.fromkeys(idle.values()):
        terminal.say(f"Not tested, as {why}: {terminal.names([t for t in idle if idle[t] == why])}")
    for effect in effects:
        terminal.say(effect)


def show_sweep(sweep: Sweep) -> None:
    errors = sweep.table.xs("MAR")["std_error"].to_dict()
    ranges = sweep.range.drop(list(untouched(sweep.table)), errors="ignore")
    rows = [
        [term, *(f"{number(row[end], errors[term])} ({row[f'{end}_under']})" for end in _ENDS)]
        for term, row in ranges.iterrows()
    ]
    terminal.heading("If they are not: each item's imputations moved down and up")
    terminal.table(["Term", "Lowest estimate", "Highest estimate"], rows)
    shown = {name for end in _ENDS for name in ranges[f"{end}_under"]}
    _show_caveats(sweep.table, [own for own in sweep.effects if own.facts["subject"] in shown])
    if sweep.unreached:
        terminal.say(f"Out of reach of the rules or the data: {terminal.names(sweep.unreached)}")


def show_plan(plan: Plan) -> None:
    terminal.heading("The expected error at each size, under the worst scenario")
    terminal.table(
        ["Worst scenario", "Contact", "Cost", "Error", "Monte Carlo error"],
        (
            [
                row["scenario"],
                f"{size:,}",
                f"{row['cost']:,.10g}",
                *(number(row[key], row["error_mc"]) for key in ("error", "error_mc")),
            ]
            for size, row in plan.worst.iterrows()
        ),
    )
    terminal.say()
    terminal.say(plan.reason)
