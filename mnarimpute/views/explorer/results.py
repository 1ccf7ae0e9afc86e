"""One scenario's results, and what to say of them."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference import Estimand
from mnarimpute.inference.terms import Term
from mnarimpute.notices import Notice, recording
from mnarimpute.phrases import printable
from mnarimpute.scenarios.effects import effects_among
from mnarimpute.sensitivity.reach import enters
from mnarimpute.views.assumptions import scenario_in_words
from mnarimpute.views.messages import warning_in_words
from mnarimpute.views.wording import is_share, number, value_of


class ScenarioResult:
    """One scenario's imputations, and the estimates asked of them so far."""

    def __init__(self, imputations: Imputations) -> None:
        self.imputations, self.identity = imputations, repr(imputations.scenarios)
        self._pooled: dict[int, tuple[pd.DataFrame, list[Notice]]] = {}

    def pooled(self, estimand: Estimand) -> pd.DataFrame:
        if id(estimand) not in self._pooled:
            with recording() as notes:
                table = self.imputations.pool(estimand)
            self._pooled[id(estimand)] = table, notes
        return self._pooled[id(estimand)][0]

    def warnings(self, estimand: Estimand) -> list[str]:
        """Those of the scenario and of this estimand, bar what `words` says."""
        self.pooled(estimand)
        notes = [*self.imputations.warnings, *self._pooled[id(estimand)][1]]
        return [warning_in_words(n) for n in dict.fromkeys(notes) if not effects_among([n])]

    @property
    def words(self) -> str:
        """What it assumes, and what it came to where it was solved for or held back."""
        own = self.imputations
        effects = map(warning_in_words, effects_among([*own.warnings, *own.findings]))
        return " ".join([scenario_in_words(own.scenarios), *effects])

    def achieved(self, item: Hashable) -> Iterator[str]:
        """How all of an item's imputed values moved, those that the scenario left alone too."""
        own = self.imputations
        before, after = (float(np.nanmean(own.imputed(item, mar=mar)[1])) for mar in (True, False))
        if own.scenarios and own.incomplete.codebook.variables[item].labels is None:
            change = f" ({after / before - 1:+z.1%})".replace("-", "−") if before > 0 else ""
            shown = partial(number, error=abs(before) / 10)
            yield (
                f"The imputed values of {printable(item)} average {shown(after)}, against "
                f"{shown(before)} under MAR{change}."
            )
            if still := int(np.sum(~own.reached[own.incomplete.spans[item]])):
                count = len(own.incomplete.gap_rows(item))
                yield (
                    f"{still:,} of the {count:,} are out of the scenario's reach, being in other "
                    "rows or fixed by a rule."
                ) * (still < count)


def term_rows(
    results: Mapping[str, ScenarioResult], term: Hashable, estimand: Estimand
) -> pd.DataFrame:
    """One term's pooled row under each scenario."""
    rows = [own.pooled(estimand).reindex([term]) for own in results.values()]
    return pd.concat(rows).set_axis(list(results))


def comparison(
    mar: ScenarioResult, now: ScenarioResult, term: Hashable, estimand: Estimand
) -> dict[str, Any]:
    before, after = term_rows({"mar": mar, "now": now}, term, estimand).to_dict("records")
    change, error = after["estimate"] - before["estimate"], before["std_error"]
    shown = partial(value_of, term, error=error)
    size = f"{number(100 * change, 100 * error)} points" if is_share(term) else shown(change)
    return {"now": after, "mar": before, "shown": shown, "change": "+" * (change > 0) + size}


def untested(mar: ScenarioResult, term: Hashable) -> list[str]:
    idle = isinstance(term, Term) and not enters(mar.imputations, [term])[0]
    return ["No imputed value enters this estimate, so no slider can move it."] * idle
