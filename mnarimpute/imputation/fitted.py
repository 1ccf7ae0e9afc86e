"""A fitted mixture: what it found, and imputations from it under any scenario."""

import html
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataWarning, ScenarioWarning, require_choice, require_count
from mnarimpute.imputation.convergence import Posterior
from mnarimpute.imputation.departures import Base, Departures, nest_count
from mnarimpute.imputation.drawing import Drawer
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.imputation.reference import Ranked, component_table, rank
from mnarimpute.imputation.tails import thin_tails
from mnarimpute.inference import Design
from mnarimpute.jobs import run_jobs, thread_count
from mnarimpute.mixture.prior import Prior
from mnarimpute.scenarios.kinds import MAR, Reweight, Scenario, Tilt, as_list
from mnarimpute.streams import Seed, resolve_seed, stream
from mnarimpute.table.blanks import Blanks
from mnarimpute.table.containers import Container, unwrap
from mnarimpute.table.findings import column_summary, rule_breaks
from mnarimpute.table.intake import blankable
from mnarimpute.table.schema import Schema
from mnarimpute.table.waves import novelties, take_in_wave, wave_schema

MOST_IMPUTATIONS = 10_000
MOST_CELLS = 1_000_000_000  # over all imputations, at 8 bytes each


@dataclass(eq=False, repr=False)
class Fit:
    """The posterior of the mixture for one table. `mnarimpute.fit` makes it."""

    data: pd.DataFrame  # with declared codes blank and added nonrespondents
    dtypes: Mapping[Hashable, Any]  # as the user gave them
    schema: Schema
    design: Design | None
    prior: Prior
    posterior: Posterior
    seed: int
    warnings: list[str]
    threads: int | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)  # the rest of the call to `fit`
    container: Container = field(default_factory=Container)
    _base: Base | None = field(default=None, init=False)

    def __repr__(self) -> str:
        blanks, run = self.blanks, self.posterior.schedule
        units = np.count_nonzero(~blanks.answered[blanks.rows])
        return (
            f"<Fit of {len(self.schema.items)} items: {blanks.answered.sum():,} respondents, "
            f"{units:,} unit nonrespondents, {blanks.gaps.sum():,} gaps; "
            f"{len(self.posterior.best.log_weights)} components; {run.chains} chains of "
            f"{run.sweeps:,} sweeps>"
        )

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.warnings)
        return (  # the classes stop a notebook reading dollar signs as mathematics
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(repr(self)[1:-1])}</p>'
            f"{self.summary().to_html(escape=True, max_rows=60)}<ul>{notes}</ul></div>"
        )

    @property
    def items(self) -> list[Hashable]:
        return list(self.schema.items)

    @property
    def covariates(self) -> list[Hashable]:
        """The columns besides the items that the model uses, design columns included."""
        used = {*self.schema.scales, *self.schema.nominals} - set(self.schema.items)
        return [name for name in self.data if name in used]

    def summary(self) -> pd.DataFrame:
        """How each column was read: its role, kind, transform, gaps, bounds and rules."""
        return column_summary(self.blanks)

    def violations(self) -> pd.DataFrame:
        """The observed rows that break a rule or a bound, with a column for each that is broken."""
        breaks = pd.DataFrame(rule_breaks(self.blanks), index=self.data.index)
        return breaks[breaks.any(axis=1).to_numpy()]

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat` and `ess` of the mean and SD of each column's imputed values.

        `impact` is how far the chains' differences move the completed column, in standard errors.
        """
        return self.posterior.diagnostics.copy()

    def components(
        self, origin: str = "minimum", *, rank_by: Hashable | None = None
    ) -> pd.DataFrame:
        """The reference draw's components, with rank 1 the farthest from the origin.

        The origin is the low corner of the data, so that rank 1 holds the largest units, or the
        "mean", so that it holds the most extreme. `rank_by` ranks along one column alone.
        """
        return component_table(self.ranked(origin, rank_by), self.schema)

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
            return self._for_rows(data).impute(scenario, m=m, draws=draws, rng=rng)
        scenarios, seed = as_list(scenario), resolve_seed(rng)
        self.require_affordable(m)
        require_choice("draws", draws, ["all", "best"])
        departures = Departures(scenarios, self.drawer, self.ranked)
        base = self.at_random(seed, m, draws)
        cells, reached = departures.apply(base, thread_count(self.threads))
        result = self.assembled(scenarios, seed, cells, base.cells, reached)
        if any(isinstance(scenario, Reweight | Tilt) for scenario in scenarios):
            result.warnings.extend([*departures.warnings(), *thin_tails(result)])
        for note in result.warnings:
            warnings.warn(note, ScenarioWarning, stacklevel=2)
        return result

    def save(self, path: str | Path) -> None:
        """Write the fit, its table included, to one file that `mnarimpute.load` reads."""
        from mnarimpute.imputation.saving import save

        save(self, path)

    def to_arviz(self) -> Any:
        """The monitored quantities, α, the number of components and the log density, for ArviZ."""
        import arviz

        chains, draws = self.posterior.schedule.chains, self.posterior.draws
        extra: dict[str, list[float]] = {
            "alpha": [draw.concentration for draw in draws],
            "components": [len(draw.log_weights) for draw in draws],
            "log_density": [draw.log_density for draw in draws],
        }
        traces = {**self.posterior.traces} | {
            k: np.reshape(v, (chains, -1)) for k, v in extra.items()
        }
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(posterior=traces)
        return arviz.from_dict({"posterior": traces})

    def ranked(self, origin: str = "minimum", by: Hashable | None = None) -> Ranked:
        """The reference draw on the model's scale, with its components in rank order."""
        return rank(self.posterior.best, self.schema, self.posterior.guard, origin, by)

    @cached_property
    def blanks(self) -> Blanks:
        return Blanks(self.schema, self.data)

    @cached_property
    def drawer(self) -> Drawer:
        return Drawer(self.blanks, self.posterior.guard, self.posterior.nudges)

    def require_affordable(self, m: int) -> None:
        require_count("m", m, 1, min(MOST_IMPUTATIONS, MOST_CELLS // (self.blanks.gaps.sum() + 1)))

    def assembled(
        self, scenarios: list[Scenario], seed: int, cells: Floats, under_mar: Floats, reached: Flags
    ) -> Imputations:
        """The imputations that have the given cells, shape (m, gaps), in this table's gaps."""
        return Imputations(
            blanks=self.blanks,
            dtypes=self.dtypes,
            design=self.design,
            scenarios=scenarios,
            seed=seed,
            nests=nest_count(scenarios, len(cells)),
            cells=cells,
            under_mar=under_mar,
            reached=reached,
            container=self.container,
        )

    def at_random(self, seed: int, m: int, draws: str) -> Base:
        """The MAR draws. The last are remembered, since sensitivity analyses ask for them often."""
        if (base := self._base) and base.settings == (seed, m, draws):
            return base
        kept, rng = self.posterior.draws, stream(seed, "impute")
        places = (rng.integers(len(kept)) + np.arange(m) * len(kept) // m) % len(kept)
        mixtures = [kept[t] for t in places] if draws == "all" else [self.posterior.best] * m
        drawer, gaps = self.drawer, self.blanks.gaps.T
        base = Base(
            (seed, m, draws),
            mixtures,
            rng.integers(2**62, size=m).tolist(),
            np.empty((m, gaps.sum())),
            np.empty((m, gaps.shape[1]), np.int8),
        )

        def job(t: int) -> Iterator[int]:
            values, base.rounds[t] = drawer.at_random(base.mixtures[t], base.keys[t])
            base.cells[t] = values.T[gaps]
            yield 1

        run_jobs([job(t) for t in range(m)], thread_count(self.threads))
        base.cells.flags.writeable = False
        self._base = base
        return base

    def _for_rows(self, data: Any) -> "Fit":
        """The same posterior with other rows to impute."""
        frame, container = unwrap(data)
        table = take_in_wave(frame, self.schema, self.data)
        schema = wave_schema(table, self.schema)
        for note in novelties(table, schema, self.data):
            warnings.warn(note, DataWarning, stacklevel=3)
        moved = [schema.scales[n].margin for n in self.schema.predictors if n in schema.responses]
        posterior = _with_more_responses(self.posterior, moved) if moved else self.posterior
        # A dtype is restored only if making codes blank was all that changed it.
        dtypes = {
            name: frame[name].dtype if blankable(frame[name]).dtype == dtype else dtype
            for name, dtype in table.dtypes.items()
        }
        wave = replace(
            self, data=table, dtypes=dtypes, schema=schema, posterior=posterior, container=container
        )
        wave.blanks = Blanks(schema, table, fitted=self.data)
        return wave


def _with_more_responses(posterior: Posterior, margins: list[float]) -> Posterior:
    """The mixture is joint, so its predictors can be drawn as responses that no level affects."""
    padding = ((0, 0), (len(margins), 0))
    draws = tuple(draw._replace(effects=np.pad(draw.effects, padding)) for draw in posterior.draws)
    return replace(posterior, draws=draws, guard=posterior.guard.with_covariates(np.array(margins)))
