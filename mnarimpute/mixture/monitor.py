"""The quantities on which chains are compared.

Components have no identity from sweep to sweep, so the quantities are label-free: the mean and SD
of each column's imputed values on its transformed scale, or the share of its commonest level.
"""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.inference.terms import Term
from mnarimpute.mixture.bounds import TruncationBounds
from mnarimpute.mixture.chain import Chain
from mnarimpute.mixture.conditionals import IncompleteRows, draw_plainly
from mnarimpute.mixture.encoding import Encoding
from mnarimpute.mixture.extrapolation import Extrapolation
from mnarimpute.mixture.matrix import Matrix

PROBES = 300  # rows imputed from each kept draw, or a twentieth of the respondents if that is more

Measures = dict[Term, Floats]  # (chains, draws, 3): over all the probes, and each half of them


def quantity(statistic: str, name: Hashable) -> Term:
    return Term.of(statistic, str(name), [name])


class Monitor:
    """Imputes a fixed sample of rows from each draw, and sums up what was imputed."""

    def __init__(
        self,
        encoding: Encoding,
        constraints: Constraints,
        respondents: Matrix,
        bounds: TruncationBounds,
        rng: np.random.Generator,
    ) -> None:
        self.encoding, self.bounds, table = encoding, bounds, constraints.table
        codebook, self.names = encoding.codebook, encoding.codebook.imputable
        gappy = np.flatnonzero(constraints.free.any(axis=1) & table.in_scope[table.rows])
        size = min(max(PROBES, len(respondents.lower) // 20), len(gappy))
        if size < 10:
            probes, self.stands_for = _blanked(respondents, encoding), 1.0
            asked = [name in (*codebook.responses, *codebook.items) for name in self.names]
            blank = np.tile(asked, (len(probes.lower), 1))
        else:  # cells that do not apply are blank to the model too, but are never imputed
            chosen, self.stands_for = rng.choice(gappy, size, replace=False), len(gappy) / size
            probes = encoding.incomplete(constraints, Extrapolation.of(table, encoding.scales))
            probes, blank = probes.take(chosen), constraints.free[chosen]
        self.rows = IncompleteRows.of(probes)
        self.order = np.argsort(self.rows.pattern, kind="stable")
        self.blank, self.respondents = blank[self.order], len(respondents.lower)
        self.tails = dict(zip(codebook.responses, _tail_factors(respondents), strict=False))
        nominal = self.names[len(codebook.responses) :]
        self.commonest = {n: np.bincount(table.observed(n).astype(int)).argmax() for n in nominal}

    def measure(self, chain: Chain, into: Measures) -> Iterator[int]:
        """Write the quantities of a chain's draws `into` a dict, yielding so as to be stoppable."""
        imputed = []
        for draw in chain.draws:
            drawn = draw_plainly(int(chain.rng.integers(2**62)), draw, self.rows, self.order)
            imputed.append((drawn.responses[:, 0], drawn.levels[:, 0]))
            yield 0
        responses, levels = map(np.array, zip(*imputed, strict=True))
        for j, name in enumerate(self.names):
            if not (blank := self.blank[:, j]).any():
                continue
            if name in self.commonest:
                codes = self.encoding.codes(name, responses, levels - self.rows.level_edges[:-1])
                into[quantity("share", name)] = _with_halves(
                    np.mean, codes[:, blank] == self.commonest[name]
                )
                continue
            scale = self.encoding.scales[name]
            u = responses[:, blank, j].clip(self.bounds.lower[j], self.bounds.upper[j])
            values = scale.transform.forward(scale.decode(u)) / scale.spread
            into[quantity("mean", name)] = _with_halves(np.mean, values)
            into[quantity("sd", name)] = _with_halves(np.std, values)

    def impacts(self, measured: Measures) -> dict[Term, float]:
        """How far the chains' differences move each column's completed-data mean or SD.

        It is the SD among chains times the imputed share, in standard errors of that statistic.
        """
        impacts = {}
        for term, measures in measured.items():
            name = term.columns[0]
            imputed = self.blank[:, self.names.index(name)].sum() * self.stands_for
            sd = 0.5 if term.statistic == "share" else _spread(measured, name)
            sd *= self.tails[name] if term.statistic == "sd" else 1
            error = sd * np.sqrt(max(self.respondents, imputed)) / imputed
            impacts[term] = float(self._among_chains(measures) / error)
        return impacts

    def _among_chains(self, measures: Floats) -> float:
        """The SD among half-chains that imputing all the rows, not just the probes, would show.

        What two halves of the probes share is systematic. The rest is particular to a few rows,
        and averages out over the many that they stand for.
        """
        parts = np.array_split(measures, min(2, measures.shape[1]), axis=1)
        means = np.concatenate([part.mean(axis=1) for part in parts])
        whole, first, second = (means - means.mean(axis=0)).T
        variance = np.mean(whole**2)
        shared = np.clip(np.mean(first * second), 0, variance)
        return float(np.sqrt(shared + (variance - shared) / self.stands_for))


def _with_halves(statistic: Callable[..., Floats], values: np.ndarray) -> Floats:
    """Each draw's statistic over all the probes, and over each half of them."""
    halves = (values[:, ::2], values[:, 1::2]) if values.shape[1] > 1 else (values, values)
    return np.column_stack([statistic(own, axis=1) for own in (values, *halves)])


def _tail_factors(respondents: Matrix) -> Floats:
    """√((kurtosis − 1)/4) of each response: its SD's standard error over its mean's."""
    sample = respondents.take(slice(None, None, len(respondents.lower) // 20_000 + 1))
    exact = (sample.lower == sample.upper)[:, sample.covariates :]
    values, counts = np.where(exact, sample.lower[:, sample.covariates :], 0), exact.sum(axis=0)
    squares = ((values - values.sum(axis=0) / np.maximum(counts, 1)) * exact) ** 2
    kurtosis = counts * (squares**2).sum(axis=0) / (squares.sum(axis=0) ** 2 + 1e-300)
    return np.asarray(np.sqrt((np.maximum(kurtosis, 3) - 1) / 4))


def _spread(measured: Measures, name: Hashable) -> float:
    """The SD of a column's imputed values."""
    means, sds = (measured[quantity(kind, name)][..., 0] for kind in ("mean", "sd"))
    return float(np.sqrt(np.mean(sds**2) + means.var())) or 1.0


def _blanked(respondents: Matrix, encoding: Encoding) -> Matrix:
    """Some respondents without their answers, to impute when a table has next to no gaps."""
    probes = respondents.take(np.arange(min(PROBES, len(respondents.lower))))
    probes.lower[:, probes.covariates :], probes.upper[:, probes.covariates :] = -np.inf, np.inf
    probes.levels[:, np.flatnonzero([n in encoding.codebook.items for n in encoding.levelled])] = -1
    return probes
