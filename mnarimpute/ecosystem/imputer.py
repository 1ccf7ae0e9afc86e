"""The mixture as a scikit-learn transformer."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mnarimpute.errors import require_type
from mnarimpute.imputation.fitting import fit
from mnarimpute.imputation.imputations import Imputations
from mnarimpute.table.column import Column
from mnarimpute.table.containers import unwrap

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data
except ImportError:
    raise ImportError("Imputer needs scikit-learn: pip install 'mnarimpute[sklearn]'") from None

AVERAGED = 50  # draws, whose noise adds 2% to the squared error of a cell


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill the gaps in any column, at random given the rest, from a mixture fitted once.

    A table, which may hold categories, comes back as a table, and an array as an array of floats.
    One completed table serves prediction; standard errors need `Fit.impute` and pooling.
    The arguments that are not listed here are those of `mnarimpute.fit`.

    Args:
        sample_posterior: Fill each gap with one draw. By default it gets the mean of many
            draws, or their commonest label.
        columns: What to override about any column, by name, or by position in an array.
        random_state: Seeds the fit and the draws, so a fitted imputer always gives the same result.

    Attributes:
        fit_ (Fit): The fitted mixture.
    """

    def __init__(
        self,
        *,
        sample_posterior: bool = False,
        columns: Any = None,
        rules: Any = (),
        prior: Any = None,
        components: int | None = None,
        chains: int = 4,
        warmup: int | None = None,
        sweeps: int | None = None,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.sample_posterior, self.random_state = sample_posterior, random_state
        self.columns, self.rules, self.prior, self.components = columns, rules, prior, components
        self.chains, self.warmup, self.sweeps, self.threads = chains, warmup, sweeps, threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to all columns of `X`. `y` is never used, so it cannot leak."""
        table, options = self._checked(X, reset=True), self.get_params(deep=False)
        del options["sample_posterior"]
        seed = int(check_random_state(options.pop("random_state")).randint(2**31 - 1))
        names, stated = list(unwrap(table)[0]), options.pop("columns") or {}
        require_type(stated, dict, "columns must be a dict of Column(...) by name or position")
        # The next step of a pipeline can take no blank, and only NaN marks a gap here.
        columns = dict.fromkeys(names, Column(missing=[], applies="always")) | stated
        self.fit_ = fit(table, names, columns=columns, progress=False, rng=seed, **options)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its gaps filled."""
        check_is_fitted(self)
        table, m = self._checked(X, reset=False), 1 if self.sample_posterior else AVERAGED
        return _averaged(self.fit_.impute(m=m, data=table, rng=self.fit_.seed))[0]

    def _checked(self, X: Any, *, reset: bool) -> Any:
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
        array = validate_data(self, X, reset=reset, dtype=float, **checks)
        named = not reset and hasattr(self, "feature_names_in_")
        return pd.DataFrame(array, columns=self.fit_.data.columns) if named else array


def _averaged(imputations: Imputations) -> Imputations:
    """One imputation: the mean of each number, and the commonest of each label."""
    table, cells = imputations.incomplete, imputations.cells
    labelled = np.repeat([v.labels is not None for v in table.variables], table.gaps.sum(axis=0))
    typical = cells.mean(axis=0)
    if labelled.any():
        from scipy.stats import mode

        typical[labelled] = mode(cells[:, labelled], axis=0).mode
    return replace(imputations, cells=typical[None])
