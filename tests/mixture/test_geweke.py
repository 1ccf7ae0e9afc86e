"""Geweke's (2004) joint-distribution test.

Parameters and data are simulated in two ways: straight from the model, with scipy, and by
alternating a sweep with fresh data. They agree only if every full conditional is right.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from mnarimpute.mixture import sweep
from mnarimpute.mixture.layout import arrange
from mnarimpute.mixture.matrix import Matrix
from mnarimpute.mixture.prior import Prior, lay_out
from mnarimpute.mixture.state import blank_state, with_components

K, ROWS, LEVELS = 4, 8, 3
LIMIT = 4.0  # Monte Carlo standard errors
GAMMAS = {"phi_shape": 3.0, "phi_rate": 1.0, "alpha_shape": 3.0, "alpha_rate": 2.0}
EXTRA_DFS = np.array([3.0, 6.0, 15.0])
PRIORS = {
    "published": Prior(h=1.0, extra_df=4.0, **GAMMAS),
    "fixed": Prior(h=0.5, extra_df=4.0, variance=0.7, **GAMMAS),
    "learned": Prior(**GAMMAS),
    "diagonal, f learned": Prior(h=1.0, **GAMMAS),
}


class Problem:
    """A small table's shape: its gaps, and whether it has a covariate, intervals and levels."""

    def __init__(self, prior, gaps, mixed):
        values = np.zeros((ROWS, 3))
        if gaps:  # two common patterns, whose gaps are integrated out, and two rare ones
            values[:3, 1] = values[3, 2] = values[4, 1:] = np.nan
        matrix = Matrix.of(values, covariates=1)
        if mixed:
            matrix.upper[[0, 5, 6], 2] = np.inf
            levels = np.where(np.arange(ROWS) % 3 == 0, -1, 0)[:, None]
            matrix = matrix._replace(levels=levels, sizes=np.array([LEVELS]))
        self.prior, self.mixed = PRIORS[prior], mixed
        self.matrix, self.layout = arrange(matrix, common=3)
        constants = lay_out(self.prior, self.matrix)
        blocks = len(constants.shape)
        self.constants = constants._replace(
            extra_dfs=constants.extra_dfs if self.prior.extra_df else EXTRA_DFS,
            floor=np.zeros(4),
            shape=np.full((blocks, 4), GAMMAS["phi_shape"]),
            rate=np.tile(np.eye(4), (blocks, 1, 1)),
            level_counts=np.array([2.0, 1.0, 1.0])[: LEVELS * mixed],
            effect_rate=np.ones(1),
        )

    def features(self, alpha, weights, labels, whitening, scale, rows, levels, effects):
        """Bounded or light-tailed functions of everything, so that their means settle."""
        own, y = whitening[labels[0]], np.tanh(rows[:, 1:] / 2)
        noise = np.einsum("ijk,ik->ij", whitening[labels], rows)[:, 1:]
        found = [alpha, weights[0], weights[labels].mean(), len(set(labels)), labels.mean()]
        found += [*np.log(own.diagonal()[1:]), *np.tanh(own[3, :3]) ** 2, *np.log(scale)]
        found += [*(y**2).mean(axis=0), *(y[:, 1] * y[:, 2])[[0, -1]] ** 2, y[0] @ y[1]]
        found += [*(noise**2).mean(axis=0), *(noise**2).sum(axis=1)[[0, -2, -1]]]
        if self.mixed:
            same = (levels[:, None] == levels)[labels[:, None] == labels].mean()
            found += [(levels == 0).mean(), same, *(np.tanh(effects) ** 2).mean(axis=0)]
        return found

    def from_the_model(self, rng):
        alpha = rng.gamma(GAMMAS["alpha_shape"], 1 / GAMMAS["alpha_rate"])
        sticks = np.append(rng.beta(1, alpha, K - 1), 1)
        weights = sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
        labels = rng.choice(K, ROWS, p=weights)
        whitening, scale = self._components(rng)
        noise = np.column_stack([np.ones(ROWS), rng.standard_normal((ROWS, 3))])
        rows = np.linalg.solve(whitening[labels], noise[..., None])[..., 0]
        levels = effects = None
        if self.mixed:
            levels = draw_levels(rng, rng.dirichlet(self.constants.level_counts, K)[labels])
            spread = stats.invwishart.rvs(3, np.diag(rng.gamma(0.5, 1, 2)), random_state=rng)
            effects = rng.standard_normal((LEVELS, 2)) @ np.linalg.cholesky(spread).T
        return self.features(alpha, weights, labels, whitening, scale, rows, levels, effects)

    def _components(self, rng):
        """Each block is a conjugate regression on the coordinates before it."""
        prior, edges = self.prior, self.constants.edges
        whitening, extras = np.tile(np.eye(4), (K, 1, 1)), rng.choice(self.constants.extra_dfs, 2)
        for (start, stop), extra in zip(pairwise(edges), extras, strict=False):
            root = np.diag(np.sqrt(rng.gamma(GAMMAS["phi_shape"], 1, stop)))
            if prior.h:
                root[0, 0] = np.sqrt(prior.h)
            else:
                root += np.tril(rng.normal(0, np.sqrt(0.5), (stop, stop)), -1)
            moments, size = root @ root.T, stop - start
            centre = np.linalg.solve(moments[:start, :start], moments[:start, start:])
            phi = moments[start:, start:] - moments[start:, :start] @ centre
            sigma = stats.invwishart.rvs(extra + size, phi, K, rng).reshape(K, size, size)
            factor = np.linalg.cholesky(prior.variance * np.eye(size) if prior.variance else sigma)
            spread = np.linalg.cholesky(np.linalg.inv(moments[:start, :start]))
            slopes = centre.T + factor @ rng.standard_normal((K, size, start)) @ spread.T
            whitening[:, start:stop, start:stop] = np.linalg.inv(factor)
            whitening[:, start:stop, :start] = -np.linalg.inv(factor) @ slopes
        return whitening, [1.0 if prior.variance else root[-1, -1], extras[0], extra]

    def from_the_sampler(self, rng, run_sweeps, count):
        state = with_components(blank_state(rng, self.matrix, self.constants), K)
        for _ in range(count):
            run_sweeps(rng, self.layout, self.constants, state, 1)
            levels = state.levels[0] if self.mixed else None
            yield self.features(
                state.concentration[0],
                np.exp(state.log_weights),
                state.labels,
                state.whitening,
                [state.prior_root[-1, -1, -1], *state.extra_df[[0, -1]]],
                state.values,
                levels,
                state.effects,
            )
            self._redraw_data(rng, state)

    def _redraw_data(self, rng, state):
        """Redraw what is observed given what is not, so that errors in the gaps persist."""
        own = state.whitening[state.labels, 1:]
        precision, seen = own.transpose(0, 2, 1) @ own, ~self.matrix.blank
        seen &= ~self.matrix.censored | (rng.random() < 0.5)
        for j in (1, 2, 3):
            pull = (precision[:, j] * state.values).sum(axis=1) / precision[:, j, j]
            step = rng.standard_normal(ROWS) / np.sqrt(precision[:, j, j]) - pull
            state.values[:, j] += step * seen[:, j - 1]
        if self.mixed:
            fresh = draw_levels(rng, np.exp(state.log_shares[state.labels]))
            np.copyto(state.levels[0], fresh, where=self.matrix.levels[:, 0] >= 0)
            state.shift[:], rows = state.effects[state.levels[0]], self.layout.censored[:, 0]
            positive = state.values[rows, 3] + state.effects[state.levels[0, rows], 1] > 0
            self.layout.limits[:] = np.where(positive[:, None], [0, np.inf], [-np.inf, 0])


def draw_levels(rng, shares):
    return (shares.cumsum(axis=1)[:, :-1] < rng.random((len(shares), 1))).sum(axis=1)


@cache
def model_features(*shape):
    problem, rng = Problem(*shape), np.random.default_rng(1)
    return np.array([problem.from_the_model(rng) for _ in range(2500)])


def largest_z(shape, run_sweeps=sweep.run_sweeps, sweeps=24_000):
    chain = Problem(*shape).from_the_sampler(np.random.default_rng(2), run_sweeps, sweeps + 200)
    batches = np.array(list(chain))[200:].reshape(30, sweeps // 30, -1).mean(axis=1)
    direct = model_features(*shape)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 30 + direct.var(axis=0) / len(direct))
    return np.abs((batches.mean(axis=0) - direct.mean(axis=0)) / (error + 1e-9)).max()


@pytest.mark.parametrize(
    "shape",
    [
        ("published", False, False),
        ("published", True, False),
        ("fixed", True, False),
        ("diagonal, f learned", False, False),
        ("learned", False, False),
        ("learned", True, True),
    ],
    ids=str,
)
def test_the_sampler_keeps_the_joint_distribution(shape):
    assert largest_z(shape) < LIMIT


def too_many_df(kernel):
    return lambda rng, constants, df, *rest: kernel(rng, constants, df + 1, *rest)


def greater_shape(kernel):
    return lambda rng, given, *rest: kernel(rng, given._replace(shape=given.shape + 2), *rest)


def halved_rate(kernel):
    return lambda rng, shape, rate, *rest: kernel(rng, shape, rate / 2, *rest)


def overconfident(kernel):
    return lambda rng, layout, precision, state: kernel(rng, layout, 2 * precision, state)


def without_weights(kernel):
    def broken(rng, layout, constants, state, *rest):
        kernel(rng, layout, constants, state._replace(log_weights=np.zeros(K)), *rest)

    return broken


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("update_components", too_many_df),
        ("update_prior", greater_shape),
        ("update_weights", halved_rate),
        ("update_labels", without_weights),
        ("update_gaps", overconfident),
    ],
)
def test_a_broken_full_conditional_is_caught(monkeypatch, name, fault):
    monkeypatch.setattr(sweep, name, fault(getattr(sweep, name)))
    assert largest_z(("published", True, False), sweep.run_sweeps.py_func, 3000) > LIMIT
