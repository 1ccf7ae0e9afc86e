"""A fitted mixture: what it found, and imputations from it under any scenario."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mnarimpute.candidates import Predictive, Ranked
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.violations import violations
from mnarimpute.display import as_html
from mnarimpute.errors import require_choice, require_count
from mnarimpute.imputation.accepting import Base, at_random, unmet_rows
from mnarimpute.imputation.departures import Departures
from mnarimpute.imputation.findings import column_summary, decisions
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.imputation.storage.archive import write_archive
from mnarimpute.imputation.storage.contents import contents_of
from mnarimpute.inference import Design
from mnarimpute.jobs import thread_count
from mnarimpute.mcmc import Schedule
from mnarimpute.mixture import Model, PosteriorPredictive, refit_model
from mnarimpute.mixture.prior import Prior
from mnarimpute.notices import Notice, warn
from mnarimpute.scenarios.evidence import Like
from mnarimpute.scenarios.kinds import MAR, Scenario, as_list
from mnarimpute.scenarios.resembling import Resembling, supposed
from mnarimpute.streams import Seed, resolve_seed
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.declarations import Declarations
from mnarimpute.table.incomplete import IncompleteTable
from mnarimpute.table.waves import new_rows, novelties

MOST_IMPUTATIONS = 10_000
MOST_CELLS = 1_000_000_000  # over all imputations, at 8 bytes each


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of the mixture for one table. `mnarimpute.fit` makes it."""

    constraints: Constraints  # with the table
    model: Model
    design: Design | None
    seed: int
    warnings: list[Notice]
    threads: int | None
    arguments: Mapping[str, Any]  # the rest of the call to `fit`

    def __repr__(self) -> str:
        table, run = self.incomplete, self.model.run.schedule
        return (
            f"<Fit of {len(self.items)} items: {table.answered.sum():,} respondents, "
            f"{(~table.answered[table.rows]).sum():,} unit nonrespondents, {table.gaps.sum():,} "
            f"gaps; {len(self.model.best.log_weights)} components; {run.chains} chains of "
            f"{run.sweeps:,} sweeps>"
        )

    def _repr_html_(self) -> str:
        return as_html(repr(self)[1:-1], self.summary(), self.warnings, rows=60)

    @property
    def incomplete(self) -> IncompleteTable:
        return self.constraints.table

    @property
    def codebook(self) -> Codebook:
        return self.incomplete.codebook

    @property
    def data(self) -> pd.DataFrame:
        """The table, with declared codes blank and added nonrespondents."""
        return self.incomplete.data

    @property
    def prior(self) -> Prior:
        return self.model.prior

    @property
    def items(self) -> list[Hashable]:
        return list(self.codebook.items)

    @property
    def covariates(self) -> list[Hashable]:
        """The columns besides the items that the model uses, design columns included."""
        used = {*self.codebook.numeric, *self.codebook.nominals} - set(self.items)
        return [name for name in self.data if name in used]

    @cached_property
    def predictive(self) -> Predictive:
        return PosteriorPredictive(self.model, self.constraints)

    def summary(self) -> pd.DataFrame:
        """How each column was read: its role, kind, transform, gaps, bounds and rules."""
        return column_summary(self.constraints, self.arguments["columns"], self.model.describe)

    def decisions(self) -> dict[str, Any]:
        """The arguments of `fit` that read another table, such as the next wave, as this one."""
        return decisions(self.constraints, self.arguments["columns"], self.arguments["covariates"])

    def violations(self) -> pd.DataFrame:
        """The rows whose observed cells break a rule, bound or formula, with a column for each."""
        breaks = pd.DataFrame(violations(self.constraints), index=self.data.index)
        return breaks[breaks.any(axis=1).to_numpy()]

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat` and `ess` of the mean and SD of each column's imputed values.

        `impact` is how far the chains' differences move the completed column, in standard errors.
        """
        return self.model.run.diagnostics.copy()

    def components(
        self, origin: str = "minimum", *, rank_by: Hashable | None = None
    ) -> pd.DataFrame:
        """The reference draw's components, with rank 1 the farthest from the origin.

        The origin is the low corner of the data, so that rank 1 holds the largest units, or the
        "mean", so that it holds the most extreme. `rank_by` ranks along one column alone.
        """
        return self.model.component_table(self.ranked(origin, rank_by))

    def impute(
        self,
        scenario: Scenario | Sequence[Scenario] = MAR(),  # noqa: B008
        *,
        m: int = 20,
        draws: str = "all",
        data: Any = None,
        rng: Seed = None,
    ) -> Imputations:
        """Fill the gaps `m` times under a scenario, or a list of them.

        Each imputation comes from another posterior draw; `draws="best"` takes them all from the
        best-fitting draw, as published. Calls with the same `rng` share their base draws.
        `data` gives new rows to fill instead, such as a late wave; the model is not refitted.
        """
        if data is not None:
            table = new_rows(data, self.incomplete, self.arguments["columns"])
            warn(*novelties(table, self.data, Declarations(columns=self.arguments["columns"])))
            model = self.model.for_codebook(table.codebook)
            new = replace(self, constraints=replace(self.constraints, table=table), model=model)
            return new.impute(scenario, m=m, draws=draws, rng=rng)
        scenarios, seed = as_list(scenario), resolve_seed(rng)
        require_affordable(m, self.incomplete)
        require_choice("draws", draws, ["all", "best"])
        table, encoding, base = self.incomplete, self.model.encoding, self.base(m, seed, draws)
        cells, reached = table.shared_in_clusters(base.cells), np.zeros(base.cells.shape[1], bool)
        drawn: Any = cells, cells, reached, [], encoding.distance, encoding.lacks
        under_mar = Imputations(table, self.design, [], seed, *drawn)
        predictive: Any = self.predictive
        if groups := [own for own in scenarios if isinstance(own, Like)]:
            other, resembling = supposed(groups, self.constraints, seed)
            like = replace(self, constraints=replace(self.constraints, table=other))
            predictive = Resembling(like.predictive, self.constraints)
            base, reached = like.base(m, seed, draws), resembling.T[table.gaps.T]
        departures = Departures(scenarios, predictive, seed, under_mar, self.design)
        cells, moved, notices = departures.apply(base, thread_count(self.threads))
        findings = departures.findings()
        warn(*(notices := [*unmet_rows(base, table), *notices]))
        return replace(
            under_mar,
            scenarios=scenarios,
            cells=table.shared_in_clusters(cells),
            reached=reached | moved,
            warnings=notices,
            findings=findings,
            known=departures.known,
        )

    def save(self, path: str | Path) -> None:
        """Write the fit, its table included, to one file that `mnarimpute.load` reads."""
        write_archive(path, self.contents())

    def contents(self) -> dict[str, Any]:
        # What a saved fit holds.
        settings = self.design, self.seed, self.warnings, self.threads, self.arguments
        return contents_of(self.constraints, self.model, *settings)

    def to_arviz(self) -> Any:
        """The monitored quantities, α, the number of components and the log density, for ArviZ."""
        import arviz

        traces = {str(name): own for name, own in self.model.run.traces.items()}
        traces |= self.model.parameter_traces()
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=traces)
        return arviz.from_dict({"posterior": traces})

    def ranked(self, origin: str = "minimum", by: Hashable | None = None) -> Ranked:
        """The reference draw on the model's scale, with its components in rank order."""
        return self.model.ranked(origin, by)

    def base(self, m: int, seed: int, draws: str = "all") -> Base:
        # The last MAR imputations are remembered, since sensitivity analyses ask for them often.
        if (base := self._remembered.get((m, seed, draws))) is None:
            kept = self.model.draws if draws == "all" else [self.model.best] * len(self.model.draws)
            base = at_random(self.predictive, kept, m, seed, thread_count(self.threads))
            self._remembered.clear()
            self._remembered[m, seed, draws] = base
        return base

    def refit(self, table: IncompleteTable, schedule: Schedule, seed: int) -> Self:
        # Other answers to the same questions, fitted on these scales and from these draws.
        constraints = replace(self.constraints, table=table)
        model = refit_model(self.model, constraints, schedule, seed)
        return replace(self, constraints=constraints, model=model, seed=seed, threads=1)

    @cached_property
    def _remembered(self) -> dict[tuple[int, int, str], Base]:
        return {}


def require_affordable(m: int, table: IncompleteTable) -> None:
    require_count("m", m, 1, min(MOST_IMPUTATIONS, MOST_CELLS // (table.gaps.sum() + 1)))
