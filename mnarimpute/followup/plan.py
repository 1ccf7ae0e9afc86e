"""A plan's table, and the stopping rule that reads it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mnarimpute.display import Shown
from mnarimpute.phrases import four_digits


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Shown):
    """What each size of follow-up would cost and gain. `mnarimpute.plan_followup` makes it.

    Attributes:
        table: Indexed by scenario and size: `cost`, the expected number of `answers`, the `term`,
            its root mean square `error` and its `bias`, the `standardised_difference` and the
            `propensity` measure. Each of the last four has a Monte Carlo error, as `error_mc`.
        allocation: How many to contact, a row for each size and a column for each stratum.
    """

    table: pd.DataFrame
    allocation: pd.DataFrame
    tolerance: float
    budget: float | None
    seed: int

    @property
    def worst(self) -> pd.DataFrame:
        """For each size, the scenario with the largest error, and whether that size will do."""
        rows = self.table.reset_index()
        worst = rows.loc[rows.groupby("size")["error"].idxmax()].set_index("size")
        return worst[["cost", "scenario", "term", "error", "error_mc"]].assign(
            suffices=worst["error"] <= self.tolerance,
            affordable=True if self.budget is None else worst["cost"] <= self.budget * (1 + 1e-12),
        )

    @property
    def recommended(self) -> int:
        """The cheapest size that suffices, else the best affordable one. 0 means stop."""
        options = self.worst.query("affordable")
        enough = options[options["suffices"]]
        ranked = enough["cost"] if len(enough) else options["error"]
        return int(ranked.index[int(ranked.argmin())])

    @property
    def reason(self) -> str:
        """The recommendation and its grounds, in words."""
        worst, size = self.worst, self.recommended
        chosen, tolerance = (
            worst.loc[size].to_dict(),
            f"the tolerance of {four_digits(self.tolerance)}",
        )
        advice = (
            f"Follow up {size:,} at a cost of {four_digits(chosen['cost'])}" if size else "Stop"
        )
        error = f"{four_digits(chosen['error'])} in {chosen['term']}, under {chosen['scenario']}"
        if size:
            error += f", down from {four_digits(worst['error'].iloc[0])}"
        if chosen["suffices"]:
            grounds = "it is the cheapest size that keeps" if size else "imputing now already keeps"
            grounds += f" the expected error within {tolerance} under every scenario"
        else:
            which = "no size tried" if worst["affordable"].all() else "no size within the budget"
            grounds = f"{which} meets {tolerance}, and "
            grounds += "this one comes closest" if size else "none improves on imputing now"
        return f"{advice}: {grounds} (at worst {error}).{self._postscript(worst, size)}"

    def _postscript(self, worst: pd.DataFrame, size: int) -> str:
        notes = ""
        enough = worst[worst["suffices"]]
        if len(enough) and size not in enough.index:
            cost = four_digits(enough["cost"].iloc[0])
            notes += f" A follow-up of {enough.index[0]:,} would meet it, at a cost of {cost}."
        relevant = worst["affordable"] & (worst.index <= min(enough.index, default=np.inf))
        close = (worst["error"] - self.tolerance).abs() < worst["error_mc"]
        if len(doubtful := worst.index[close & relevant]):
            notes += (
                f" The error at size {doubtful[0]:,} is within a Monte Carlo error of the "
                "tolerance; more repeats would tell on which side it lies."
            )
        return notes

    @property
    def headline(self) -> str:
        return self.reason

    def _brief(self) -> pd.DataFrame:
        return self.worst[["cost", "scenario", "error", "error_mc"]]
