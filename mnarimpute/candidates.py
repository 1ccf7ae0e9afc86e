"""All that imputation and scenarios ask of a model: candidates for rows, in the user's units."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.constraints.enforcing import Constraints

# The numbers of the candidates that a row is given in each round, until one serves.
ROUNDS = np.split(np.arange(12288), [1, 3, 8, 24, 64, 192, 768, 3072])
# As a row's round: no candidate served, so one was moved to the nearest valid values, or not quite.
REPAIRED, UNMET = len(ROUNDS), len(ROUNDS) + 1

# Given a numeric column and pairs of its values, how many of the model's SDs apart they are.
Distance = Callable[[Hashable, Floats, Floats], Floats]


class Draw(NamedTuple):
    """What one imputation is made from."""

    parameters: Any  # one posterior draw; only its `log_weights` are read outside the model
    key: int  # fixes every random number
    rounds: np.ndarray  # (incomplete rows,) in which MAR settles each row


class Proposal(NamedTuple):
    """Candidates come from f(y) · exp(log_boost[component] + a slope on the model's own scale)."""

    log_boost: Floats  # (components,)
    slopes: Floats | None = None  # as `Predictive.tilted` gives them


class Candidates(NamedTuple):
    """Several completions of each of some incomplete rows. Arrays start (rows, candidates)."""

    rows: Ints
    values: Floats  # (…, columns) in the user's units
    valid: Flags
    component: Ints
    log_excess: Floats  # how much likelier than under MAR the proposal made each
    latent: tuple[np.ndarray, ...]  # the same rows as the model sees them
    membership: Floats  # (rows, components) the chance with which each component was picked


class Ranked(NamedTuple):
    """The reference draw, on which the analyst sets π*, with its components in rank order."""

    mixture: Any
    norms: Floats
    source: Any  # the draw as it was
    order: Ints  # its component at each rank

    @property
    def weights(self) -> Floats:
        return np.asarray(np.exp(self.mixture.log_weights))


class Predictive(Protocol):
    """A posterior predictive distribution for the incomplete rows of one table."""

    @property
    def constraints(self) -> Constraints: ...

    def ranked(self, origin: str, by: Hashable | None) -> Ranked: ...

    def in_order(self, chosen: Flags, most: int | None = None) -> Ints:
        """The chosen rows, or an even sample of them, in the order that is quickest to draw."""

    def candidates(
        self, draw: Draw, rows: Ints, numbers: Ints, proposal: Proposal | None = None
    ) -> Iterator[Candidates]:
        """The rows' candidates that have these numbers, in batches, from f(y | row) by default."""

    def membership(self, parameters: Any, rows: Ints) -> Floats:
        """P(component | what is known of the row), shape (rows, components)."""

    def membership_given(self, parameters: Any, rows: Ints, *latent: np.ndarray) -> Floats:
        """P(component | candidate), shape (rows, candidates, components)."""

    def has_normal_tails(self, name: Hashable) -> bool:
        """Whether the column's tails are normal in its own units."""

    def tilted(
        self, draw: Draw, name: Hashable, s: Callable[[Floats], Floats], gammas: Floats, log: bool
    ) -> tuple[Floats | None, Floats]:
        """Slopes that take on part of the weight exp(γ s(y)), and a bound on the log of the rest.

        s is the column itself or its `log`. γ and the bound are given for each incomplete row.
        """
