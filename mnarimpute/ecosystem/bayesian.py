"""The user's own PyMC model, sampled on each completed table."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mnarimpute.arguments import several
from mnarimpute.arrays import Floats
from mnarimpute.errors import SettingError, require_choice, require_type
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.inference.pooling import require_level
from mnarimpute.inference.terms import require_few_terms
from mnarimpute.mcmc import ESS, R_HAT, diagnose
from mnarimpute.notices import notice, warn
from mnarimpute.streams import Seed, resolve_seed, stream

_Chains = dict[str, Any]  # of one table: the xarray Datasets "posterior" and "sample_stats"


def _traces(run: _Chains) -> dict[str, Floats]:
    """(chains, draws) of each term, named as ArviZ names it."""
    traces: dict[str, Floats] = {}
    for name, variable in run["posterior"].items():
        require_few_terms(len(traces) + variable[0, 0].size, "The model")
        places = product(*(map(str, variable[dim].to_numpy()) for dim in variable.dims[2:]))
        terms = (f"{name}[{', '.join(place)}]" if place else name for place in places)
        values = variable.to_numpy().astype(float).reshape(*variable.shape[:2], -1)
        traces |= zip(terms, np.moveaxis(values, 2, 0), strict=True)
    return traces


def _draws(run: _Chains) -> pd.DataFrame:
    return pd.DataFrame({term: trace.ravel() for term, trace in _traces(run).items()})


def _diagnostics(run: _Chains) -> pd.DataFrame:
    divergences = int(np.sum(run["sample_stats"].get("diverging", 0)))
    return diagnose(_traces(run)).rename_axis("term").assign(divergences=divergences)


class MixedDraws:
    """The posterior given the observed data: equally many draws from each imputation.

    Attributes:
        diagnostics: `r_hat`, `ess` and `divergences`, by imputation and term.
    """

    def __init__(self, runs: Sequence[_Chains]) -> None:
        self._runs = runs
        tables = dict(enumerate(map(_diagnostics, runs)))
        if any(not table.index.equals(tables[0].index) for table in tables.values()):
            raise SettingError(
                "The model's terms differ between imputations, so their draws cannot be mixed. "
                "Fix its coordinates beforehand, or choose other `names`."
            )
        self.diagnostics = pd.concat(tables, names=["imputation"])

    def __repr__(self) -> str:
        return f"Draws mixed over {len(self._runs)} imputations\n{self.summary()}"

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's mean, SD and equal-tailed interval, and its worst `r_hat` and `ess`."""
        require_level(level)
        draws = pd.concat(map(_draws, self._runs))
        within = self.diagnostics.groupby("term", sort=False)
        columns = {
            "estimate": draws.mean(),
            "std_error": draws.std(),
            "lower": draws.quantile((1 - level) / 2),
            "upper": draws.quantile((1 + level) / 2),
            "r_hat": within["r_hat"].max(),
            "ess": within["ess"].min(),
        }
        return pd.DataFrame(columns).rename_axis("term")

    def to_arviz(self) -> Any:
        """All chains in one ArviZ result, in which the coordinate `imputation` labels each chain.

        Imputations are meant to differ, so an R-hat over all these chains says nothing about
        convergence. `diagnostics` does.
        """
        import arviz
        import xarray

        groups = {}
        for group in ("posterior", "sample_stats"):
            joined = xarray.concat([run[group] for run in self._runs], "chain")
            chains = np.arange(joined.sizes["chain"])
            imputation = ("chain", chains * len(self._runs) // len(chains))
            groups[group] = joined.assign_coords(chain=chains, imputation=imputation)
        if arviz.__version__.startswith("0."):
            return arviz.InferenceData(**groups)
        return xarray.DataTree.from_dict(groups)


class Bayesian:
    """A PyMC model as the analysis of a completed table.

    `Imputations.pool`, `compare` and `tipping_point` take it as an estimand, and combine its
    posterior means and covariances. `sample` mixes the draws themselves.

    Args:
        build: A function of one completed pandas table that returns a `pymc.Model`.
        names: The variables to keep; by default the model's free ones.
        rng: A seed or generator. Each table gets a stream of its own from it.
        **options: Passed to `pymc.sample`, such as `draws`, `tune` and `target_accept`.
    """

    def __init__(
        self,
        build: Callable[[pd.DataFrame], Any],
        names: str | Sequence[str] | None = None,
        *,
        rng: Seed = None,
        **options: Any,
    ) -> None:
        if not callable(build):
            raise SettingError("Give a function that builds a pymc.Model from one completed table.")
        if "random_seed" in options:
            raise SettingError("Give rng= in place of random_seed=, so that imputations differ.")
        self.build, self.seed, self.options = build, resolve_seed(rng), options
        self.names = several(names)

    def __call__(self, table: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
        """The posterior mean and covariance on one table."""
        _warn_unless_converged(_diagnostics(run := self._run(table)))
        draws = _draws(run)
        return draws.mean(), draws.cov()

    def sample(self, imputations: Imputations) -> MixedDraws:
        """Sample on every completed table: one after another, or on joblib's configured backend."""
        from joblib import Parallel, delayed

        require_type(imputations, Imputations, "Give the result of impute")
        tables = map(imputations.table, range(len(imputations)))
        mixed = MixedDraws(Parallel()(map(delayed(self._run), tables)))
        _warn_unless_converged(mixed.diagnostics)
        return mixed

    def _run(self, table: pd.DataFrame) -> _Chains:
        import pymc

        # Seeded by content, so that equal tables give equal draws wherever they are sampled.
        rng = stream(self.seed, table.to_csv())
        model = self.build(table)
        require_type(model, pymc.Model, "The function must return its pymc.Model")
        names = self.names or [variable.name for variable in model.free_RVs]
        for name in names:
            require_choice("names", name, (variable.name for variable in model.unobserved_RVs))
        quiet = {"progressbar": False, "compute_convergence_checks": False, "cores": 1}
        result = pymc.sample(
            model=model, random_seed=int(rng.integers(2**31)), **quiet | self.options
        )
        groups = (result["posterior"], result["sample_stats"])  # nodes of a tree in ArviZ 1
        posterior, stats = (getattr(group, "dataset", group) for group in groups)
        return {"posterior": posterior[names], "sample_stats": stats}


def _warn_unless_converged(diagnostics: pd.DataFrame) -> None:
    r_hat, ess, divergences = (diagnostics[key] for key in ("r_hat", "ess", "divergences"))
    if not ((r_hat <= R_HAT) & (ess >= ESS) & (divergences == 0)).all():
        worst = {"r_hat": r_hat.max(), "ess": ess.min(), "divergences": divergences.max()}
        warn(notice("unconverged model", **worst))
