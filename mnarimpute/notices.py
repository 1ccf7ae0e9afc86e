"""Every warning that the package gives: its kind, its facts and its sentence."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from mnarimpute.errors import ConvergenceWarning, DataWarning, MnarImputeWarning, ScenarioWarning
from mnarimpute.phrases import listing

_DATA = {
    "nothing to impute from": "The gaps in {columns} stay blank: no observed values, or only one "
    "distinct value, give nothing to impute from.",
    "suspect code": "Column {column!r} holds {codes} in {rows:,} row(s), which looks like a code "
    "for no answer.",
    "numbers as text": "Column {column!r} holds numbers as text, among them {example}. If they are "
    "quantities, convert it with pandas.to_numeric.",
    "ranges as text": "Column {column!r} holds numbers, and also ranges such as {example}.",
    "sign below limit": "The exact values of {column!r} are positive, but their shape suggests "
    "that those under the limit go on below zero.",
    "skip or gap": "Column {column!r} is answered only where {condition}.",
    "counter": "Column {column!r} looks like a running number, and it sets the nonrespondents "
    "apart from the respondents. As a covariate, it would decide their imputed values.",
    "row order": "Column {column!r} numbers the rows, so it is not a covariate, although the "
    "answers change along it. If it is a measurement such as time, declare {declared}.",
    "zero where blank": "Column {column!r} is 0 in just the {rows:,} row(s) that lack {sources}.",
    "sum of blanks": "In {rows:,} row(s) that lack {sources}, the total {column!r} equals its "
    "other parts, so each of those gaps would be filled with 0.",
    "unread dates": "Column {column!r} holds dates in which day and month could swap, or that "
    "cannot be read, so it is not a covariate. To use it, write the dates as 2024-01-31.",
    "too many levels": "Column {column!r} has over {limit:,} levels, so it is not a covariate. To "
    "use it, group its levels.",
    "too large": "Column {column!r} holds values that are infinite or beyond {limit:g}, which "
    "cannot be modelled. Make those cells blank, or declare them as missing codes.",
    "not a covariate": "{notice} It is not used as a covariate. To use it as it is, declare "
    "{declared}.",
    "skip": "Column {column!r} is answered only where {condition}, so it is taken as not "
    "applicable in {rows:,} other row(s) and stays blank there. To impute it there too, declare "
    "{declared}.",
    "response record": "Column {column!r} tells who responded: its value for most nonrespondents "
    "is never seen with an answer. It is not used as a covariate unless you name it among the "
    "covariates. If it says that a question does not apply, declare where that question `applies`.",
    "too many strata": "There are over {limit:,} strata in {column!r}, too many to be a predictor. "
    "Estimates still use them; give the imputations a coarser grouping as a covariate.",
    "too many covariates": "{offered:,} covariates are too many for {respondents:,} responding "
    "rows, so screening kept {kept:,}. Name the covariates, or give screen=True (--screen).",
    "broken rule": "The observed values of {rows:,} row(s) break {rule}. They are left as they "
    "are, and Fit.violations() (violations.csv) lists them.",
    "conflicting rules": "In {rows:,} row(s), such as row {example}, no values for the gaps can "
    "keep all of {rules}. As many as possible are kept, and Fit.violations() (violations.csv) "
    "lists the rows.",
    "unmet rows": "For {count:,} row(s), no values were found that keep all the formulas, rules "
    "and conditions at once: {rows}. They got the nearest that were found. Check their observed "
    "cells.",
    "unanswered levels": "{gaps:,} gaps in {item!r} are at levels of {column!r} where it is never "
    "answered, such as {example}, so they are imputed like a typical level. If it was not asked "
    "there, declare where it `applies`.",
    "unseen level": "{rows:,} new row(s) have a level of {column!r} that the fit has not seen, "
    "such as {example}. They keep it, and are imputed as if it were not known.",
    "blank rows": "Some of the {rows:,} rows are blank: {counts}. Each estimate leaves out the "
    "rows that it cannot use. If those are nonrespondents, impute them first.",
    "one sampling unit": "The standard error of {terms} is left blank, as it would rest on one "
    "sampling unit. Use larger domains.",
    "largest value": "The standard error of {terms} is left blank, as the quantile is the largest "
    "value in the sample. Use larger domains.",
    "empty replicates": "Some replicates give no estimate of {terms}, and are left out, so the "
    "standard error may be too small. Use larger domains, or merge sparse levels.",
    "no replicates": "The standard error of {terms} is left blank, as most replicates give no "
    "estimate. Use larger domains, or merge sparse levels.",
    "negative weights": "Linear calibration makes {rows:,} weight(s) negative. To keep them "
    "positive, use calibration='raking' or give bounds.",
    "no total": "No total is given for some levels of {column!r}, so calibration leaves their "
    "size free: {example}.",
    "replicate weights": "The {count:,} columns from {column!r} to {last!r} look like replicate "
    "weights, and standard errors would be wrong without them. Declare them in the design with "
    "{declared}, and give their kind in replication= (--replication).",
    "fitted by group": "A separate model was fitted in each of {count:,} groups by {by}. Estimates "
    "are for the whole table. The components and the checks of convergence are those of group "
    "{group}, whose chains agree least.",
    "strata without respondents": "In up to {strata:,} of the strata nobody answered. For "
    "'respondents only', their weight goes to the respondents of the other strata.",
    "no estimate": "There is no estimate of {terms}{where}. The usual cause is a level or domain "
    "with no rows, a blank column or a denominator of zero; merge sparse levels.",
    "left blank": "{notice} Such terms are left blank.",
    "column outside the model": "The imputations did not use all of {columns}, so the relation of "
    "{outcome!r} to them comes out too weak. Give this estimand to `fit` as analysis=.",
    "product outside the model": "The imputation model has no product of {columns}, so their "
    "interaction in {outcome!r} comes out too weak. Give this estimand to `fit` as analysis=.",
    "product of three": "The imputation model has products of two columns at most, so the "
    "interaction of {columns} in {outcome!r} comes out too weak. Fit each level of one of them "
    "on its own, with fit_groups.",
    "influential row": "The imputed {column!r} of row {row} lies beyond all the answers, and alone "
    "moves {term} by {errors:.1f} standard errors. Check that row's other values, or get its "
    "answer.",
    "zero answers": "Column {column!r} has answers of 0, which δ·Y cannot tell from nonresponse. "
    "Use response='rank'.",
    "response flag": "Column {column!r} tells who answered {item!r}, so it was set aside. To "
    "screen it all the same, name it among the covariates.",
    "rival instruments": "The data cannot settle the instrument: [{best}] gives γ = {gamma:.3g} "
    "and [{rival}] gives {other:.3g}. The standard errors allow for that. See .candidates, and "
    "name instrument= if you can.",
    "imbalance": "The weighted respondents do not match the sample on [{instrument}] (p < 0.0001), "
    "so the instrument or the propensity's form is wrong. Try another instrument, log=True or "
    "g='free'.",
    "as saved": "{text}",
}
_CONVERGENCE = {
    "unconverged": "After {sweeps:,} sweeps the chains still disagree on {quantity} (R-hat "
    "{r_hat:.2f}, {ess:.0f} effective draws), so intervals may be off. Try {longer}, or fewer "
    "columns; Fit.diagnostics() and the report have the rest.",
    "unconverged model": "The PyMC model has not converged within an imputation: R-hat up to "
    "{r_hat:.2f}, as few as {ess:.0f} effective draws, and up to {divergences} divergences. Raise "
    "draws=, tune= or target_accept=.",
}
_SCENARIO = {
    "not as typed": "Bounds or rules hold back {held:.0%} of the values of {column!r}{group}. "
    "{others}The mean change is {mean}{typed}.",
    "blunt top": "{scenario} does much less than it says: rank {rank} alone holds {weight:.0%} of "
    "the mass, and weights cannot favour part of a component. Use Tilt, or make more components "
    "with Prior.fixed_covariance().",
    "weak proxy": "The other columns predict {column!r} too weakly for the proxy model to be "
    "trusted: the correlation is {r:.2f}, and it should be {enough} or more. Add covariates that "
    "predict it, or take the scenario from other evidence.",
    "finding": "{sentence}",
    "thin tail": "This scenario leans on a thin tail: {count:.0%} of the imputed values of "
    "{column!r}, and {size:.0%} of their sum, lie where at most {few} answers do, at the {side} "
    "values. The data say little there, so the true change may be larger than shown. Scale and "
    "Shift do not depend on the tail.",
}
_FRAMES = {  # round another notice, whose category they take
    "under": "{subject}: {notice}",
    "in group": "In group {group}: {notice}",
    "and others": "{notice} {count:,} more groups have such warnings.",
}
_SENTENCES = _DATA | _CONVERGENCE | _SCENARIO | _FRAMES
_CATEGORIES = {DataWarning: _DATA, ConvergenceWarning: _CONVERGENCE, ScenarioWarning: _SCENARIO}
UNQUOTED = "There is a warning, left out here as it may quote a value. Fit.warnings has it."


class Quote(NamedTuple):
    """Words that give away what some cells hold, so that a report can leave them out."""

    text: str
    rows: int  # how many hold it
    withheld: str = "…"

    def __str__(self) -> str:
        return self.text

    def shown(self, min_rows: int) -> str:
        return self.text if self.rows >= min_rows or min_rows == 1 else self.withheld


class Notice(str):
    """A warning's sentence, which keeps the kind and the facts that it was made from."""

    kind: str
    facts: Mapping[str, Any]

    @property
    def category(self) -> type[MnarImputeWarning]:
        own = (category for category, kinds in _CATEGORIES.items() if self.kind in kinds)
        return next(own, None) or self.facts["notice"].category

    @property
    def template(self) -> str:
        return _SENTENCES[self.kind]

    def restated(self, change: Callable[[str, Any], Any]) -> "Notice":
        """The same notice with `change(name, fact)` for each fact, in inner notices too."""
        facts = {
            name: fact.restated(change) if isinstance(fact, Notice) else change(name, fact)
            for name, fact in self.facts.items()
        }
        return notice(self.kind, **facts)


def notice(kind: str, **facts: Any) -> Notice:
    """A fact that is a list is shown by its first entries.

    >>> notice("nothing to impute from", columns=["a", "b"])[:32]
    "The gaps in 'a', 'b' stay blank:"
    """
    shown = {name: listing(f) if isinstance(f, list) else f for name, f in facts.items()}
    made = Notice(_SENTENCES[kind].format(**shown))
    made.kind, made.facts = kind, facts
    return made


def warn(*notices: Notice) -> None:
    """Give warnings, as from the line of the user's code that called the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("mnarimpute."):
        frame, level = frame.f_back, level + 1
    for each in notices:
        warnings.warn(each.category(each), stacklevel=level)


@contextmanager
def recording() -> Iterator[list[Notice]]:
    """Keep the package's warnings in a list, in place of giving them."""
    notices: list[Notice] = []
    with warnings.catch_warnings(record=True, action="always", category=MnarImputeWarning) as given:
        yield notices
    notices += [w.message.args[0] for w in given if isinstance(w.message, MnarImputeWarning)]
