"""The fitted model: its posterior draws, and what they say about components."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from mnarimpute.arrays import Floats
from mnarimpute.candidates import Ranked
from mnarimpute.errors import SettingError, require_choice
from mnarimpute.mcmc import Run
from mnarimpute.mixture.bounds import TruncationBounds
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.encoding import Encoding
from mnarimpute.mixture.prior import Prior
from mnarimpute.notices import Quote
from mnarimpute.table.codebook.book import Codebook


@dataclass(frozen=True, eq=False)
class Model:
    prior: Prior
    encoding: Encoding
    bounds: TruncationBounds
    draws: tuple[Mixture, ...]  # chain after chain
    run: Run
    # Only fits saved in format 1 have these: a column's atoms' edges on the model's scale, and from
    # how many conditional SDs below each a draw is taken across it.
    offsets: Mapping[Hashable, Floats] = field(default_factory=dict)

    @property
    def best(self) -> Mixture:
        """The draw of highest `log_density`."""
        return max(self.draws, key=lambda draw: draw.log_density)

    def parameter_traces(self) -> dict[str, Floats]:
        """α, the number of components and the log density, each of shape (chains, draws)."""
        table = [(d.concentration, len(d.log_weights), d.log_density) for d in self.draws]
        traces = (
            np.reshape(own, (self.run.schedule.chains, -1)) for own in zip(*table, strict=True)
        )
        return dict(zip(["alpha", "components", "log_density"], traces, strict=True))

    def ranked(self, origin: str, by: Hashable | None) -> Ranked:
        """Order the components by ‖μ_k − origin‖ over the items, or by one column's centre.

        Centres are held to the range of the data: on a latent scale they can lie far beyond it.
        """
        require_choice("origin", origin, ["minimum", "mean"])
        best, scales, items = self.best, self.encoding.scales, self.encoding.codebook.items
        if by is not None and by not in list(scales):
            raise SettingError(f"Components can be ranked by one of {list(scales)}; got {by!r}.")
        names = [name for name in scales if name == by or (by is None and name in items)]
        used = [self.encoding.place(name) for name in names]
        # An atom at the end of the range has no outer edge; an SD past its inner edge stands in.
        below, above = np.isinf([scales[name].reach for name in names]).reshape(-1, 2).T
        least, greatest = self.bounds.least[used] - below, self.bounds.greatest[used] + above
        held = np.clip(best.centres()[:, used], least, greatest)
        norms = np.linalg.norm(held - least if origin == "minimum" else held, axis=1)
        order = np.argsort(-norms, kind="stable")
        return Ranked(best.take(order), norms[order], best, order)

    def component_table(self, ranked: Ranked) -> pd.DataFrame:
        """Each component's weight, norm and centre: an item's median, or its commonest level."""
        codebook = self.encoding.codebook
        table: dict[Hashable, object] = {"weight": ranked.weights, "norm": ranked.norms}
        for name in codebook.items:
            values = codebook.variables[name].values(self._centres(ranked.mixture, name))
            table[f"{name} (item)" if name in table else name] = values
        return pd.DataFrame(table, index=pd.RangeIndex(1, len(ranked.norms) + 1, name="rank"))

    def _centres(self, mixture: Mixture, name: Hashable) -> Floats:
        encoding, codebook, centres = self.encoding, self.encoding.codebook, mixture.centres()
        if name in codebook.computed:
            own = codebook.derived[name]
            inputs = {n: self._centres(mixture, n) for n in own.inputs}
            return own.cells(own.result(inputs, codebook.variables))
        support = codebook.variables[name].support
        if name in codebook.numeric:
            numbers = encoding.scales[name].decode(centres[:, encoding.place(name)])
            return np.asarray(np.clip(numbers, support.lower, support.upper))
        if name not in codebook.nominals:  # an input that is outside the model
            return np.full(len(centres), np.nan)
        shares = [mixture.log_shares[:, own].argmax(axis=1) for own in self._levels.values()]
        levels = np.array(shares, int).reshape(len(shares), len(centres)).T
        return encoding.codes(name, centres[:, encoding.first_response :], levels).astype(float)

    def scatter(self, mixture: Mixture, k: int, names: Sequence[Hashable], z: Floats) -> Floats:
        """Standard normal points `z`, a line for each column, as points of component k."""
        root = np.linalg.inv(mixture.whitening[k])[1:, 1:]
        covariance, first = root @ root.T, self.encoding.first_response
        for levels in self._levels.values():  # they shift the responses, which widens a component
            shares, effects = np.exp(mixture.log_shares[k, levels]), mixture.effects[levels]
            centred = effects - shares @ effects
            covariance[first:, first:] += centred.T * shares @ centred
        own = [self.encoding.place(name) for name in names]
        variances, directions = np.linalg.eigh(covariance[np.ix_(own, own)])
        points = mixture.centres()[k, own, None] + directions * np.sqrt(np.abs(variances)) @ z
        scales = self.encoding.scales
        return np.array([scales[name].decode(u) for name, u in zip(names, points, strict=True)])

    def describe(self, name: Hashable, observed: Floats) -> tuple[str | Quote, str]:
        """The name of a numeric column's transform, and a remark on how else it enters."""
        least = observed[observed > 0].min() if observed.max() > 0 else 0
        remark = "also enters as its square" * (name in self.encoding.quadratics)
        return self.encoding.scales[name].transform.describe(least), remark

    def for_codebook(self, codebook: Codebook) -> Self:
        """The same model for new rows, in which the predictors may have become responses.

        The mixture is joint, so they can be drawn as responses that no level affects.
        """
        model = replace(self, encoding=replace(self.encoding, codebook=codebook))
        moved = [name for name in self.encoding.codebook.predictors if name in codebook.responses]
        if not moved:
            return model
        padding, margins = (
            ((0, 0), (len(moved), 0)),
            [self.encoding.scales[n].margin for n in moved],
        )
        draws = tuple(
            draw._replace(
                whitening=_without_floors(draw, self.encoding.first_response),
                effects=np.pad(draw.effects, padding),
                group_effects=np.pad(draw.group_effects, padding),
                shifts=np.pad(draw.shifts, padding),
            )
            for draw in self.draws
        )
        terms, later = (
            self.encoding.terms,
            self.encoding.terms.factors > len(self.encoding.features),
        )
        terms = terms._replace(
            factors=terms.factors + len(moved) * later,
            target=terms.target + len(moved),
            loadings=np.pad(terms.loadings, (len(moved), 0)),
        )
        return replace(
            model,
            encoding=replace(model.encoding, terms=terms),
            draws=draws,
            bounds=self.bounds.with_covariates(np.array(margins)),
        )

    @property
    def _levels(self) -> dict[Hashable, slice]:
        """Where each nominal column's levels lie when all are numbered in one run."""
        edges = np.cumsum([0, *self.encoding.level_counts])
        return dict(zip(self.encoding.levelled, map(slice, edges, edges[1:]), strict=False))


def _without_floors(draw: Mixture, covariates: int) -> Floats:
    """Take off the variance that the floors added to the covariates, whose own is 1."""
    whitening, own = draw.whitening.copy(), slice(1, covariates + 1)
    roots, weights = np.linalg.inv(whitening)[:, own, : covariates + 1], np.exp(draw.log_weights)
    centres, covariances = roots[:, :, 0], roots[:, :, 1:] @ roots[:, :, 1:].transpose(0, 2, 1)
    variances = weights @ (np.einsum("kjj->kj", covariances) + (centres - weights @ centres) ** 2)
    sizes, directions = np.linalg.eigh(covariances - np.diag(np.maximum(variances - 1, 0)))
    narrowed = directions * np.maximum(sizes, 0.01)[:, None] @ directions.transpose(0, 2, 1)
    whitening[:, own, own] = np.linalg.inv(np.linalg.cholesky(narrowed))
    whitening[:, own, 0] = -np.einsum("kab,kb->ka", whitening[:, own, own], centres)
    return np.tril(whitening)
