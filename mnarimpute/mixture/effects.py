"""Full conditionals of the effects that levels and clusters add to the responses."""

import math
from typing import NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.compiled import inlined, kernel, leaf_kernel
from mnarimpute.mixture.components import draw_whitening
from mnarimpute.mixture.state import ChainState
from mnarimpute.mixture.triangular import add_precision, draw_from_precision, factorise

FREE_SD = 2.0  # of an effect that is not shrunk


class Effects(NamedTuple):
    """Those of the nominal columns, or those of the groupings, laid out as `Clusters` says."""

    levels: Ints  # (columns, rows) numbered in one run
    edges: Ints  # (columns + 1,)
    waves: Ints  # (columns,)
    means: Floats  # (levels, covariates) x̄; a nominal column has none
    values: Floats  # (levels, responses)
    scales: Floats  # (columns, most waves × responses) ψ
    rate: Floats  # (columns,) of the hyperprior on ψ; 0 leaves the effects unshrunk
    unseen: Flags  # (levels, responses) whether no row of the level has that response; or empty


class Evidence(NamedTuple):
    """A change δ of each level's effect has the log likelihood score′δ − δ′ weight δ/2."""

    score: Floats  # (levels, responses) Σ Λ r
    weight: Floats  # (levels, responses, responses) Σ Λ


@inlined
def add_rows(
    evidence: Evidence, level: int, precision: Floats, k: int, sums: Floats, i: int
) -> None:
    responses = evidence.score.shape[1]
    first = sums.shape[1] - responses
    for a in range(responses):
        score = 0.0
        for b in range(sums.shape[1]):
            score += precision[k, first + a, b] * sums[i, b]
        evidence.score[level, a] += score
        for b in range(responses):
            evidence.weight[level, a, b] += sums[i, 0] * precision[k, first + a, first + b]


@kernel
def gather(levels: Ints, start: int, stop: int, precision: Floats, state: ChainState) -> Evidence:
    """Where levels are few, it is quicker to sum the rows of each level and component first."""
    count, components, values, labels = stop - start, len(precision), state.values, state.labels
    responses = state.shift.shape[1]
    evidence = Evidence(np.zeros((count, responses)), np.zeros((count, responses, responses)))
    if count * components > labels.size:
        for i in range(labels.size):
            add_rows(evidence, levels[i] - start, precision, labels[i], values, i)
        return evidence
    sums = np.zeros((count * components, values.shape[1]))
    for i in range(labels.size):
        cell = np.uint64((levels[i] - start) * components + labels[i])
        for b in range(values.shape[1]):
            sums[cell, b] += values[i, b]
    for both in range(len(sums)):
        if sums[both, 0] > 0:
            add_rows(evidence, both // components, precision, both % components, sums, both)
    return evidence


@kernel
def draw_effect_precision(
    rng: np.random.Generator, effects: Floats, rate: float, scales: Floats
) -> Floats:
    """Draw T⁻¹ and then its scales ψ, for effects ~ N(0, T), T ~ IW(q + 1, diag ψ).

    With ψ_j ~ Gamma(½, rate) each SD is half-t (Huang & Wand 2013), so it can reach zero.
    """
    size = scales.size
    root, whitening = np.zeros((size, size)), np.zeros((size, size))
    for a in range(size):
        root[a, a] = scales[a]
        for b in range(a + 1):
            for level in range(len(effects)):
                root[a, b] += effects[level, a] * effects[level, b]
    factorise(root, size)
    draw_whitening(rng, root, 1.0 + len(effects), 0, size, whitening)
    precision = np.zeros((size, size))
    add_precision(whitening, 0, size, precision)
    for a in range(size):
        scales[a] = rng.standard_gamma(0.5 * (size + 2)) / (rate + 0.5 * precision[a, a])
    return precision


@leaf_kernel
def rescale(
    rng: np.random.Generator, own: Floats, rate: float, scales: Floats, evidence: Evidence
) -> None:
    """Multiply each coordinate's effects and √ψ by one factor, whose conditional is normal.

    Drawn only in turn, a small T and small effects would hold each other down for ever.
    """
    responses = own.shape[1]
    for j in range(scales.size):
        a, score, weight = j % responses, 0.0, 0.0
        levels = range(j // responses, len(own), scales.size // responses)
        for level in levels:
            score += own[level, a] * evidence.score[level, a]
            weight += own[level, a] ** 2 * evidence.weight[level, a, a]
        total = weight + 2.0 * rate * scales[j]
        factor = (score + weight) / total + rng.standard_normal() / math.sqrt(total)
        scales[j] *= factor**2
        for level in levels:
            for b in range(responses):
                evidence.score[level, b] -= (
                    evidence.weight[level, b, a] * (factor - 1.0) * own[level, a]
                )
            own[level, a] *= factor


@kernel
def redraw_effects(
    rng: np.random.Generator, own: Floats, prior: Floats, evidence: Evidence
) -> None:
    """Draw each line of `own` from a normal with precision T⁻¹ + Σ_{its rows} Λ_{z_i}."""
    size, responses = len(prior), evidence.score.shape[1]
    root, change = np.empty((size, size)), np.empty(size)
    for line in range(len(own)):
        for j in range(size):
            level, a = (line * size + j) // responses, j % responses
            change[j] = evidence.score[level, a]
            for g in range(size):
                root[j, g] = prior[j, g]
                change[j] -= prior[j, g] * own[line, g]
            for b in range(a + 1):
                root[j, j - a + b] += evidence.weight[level, a, b]
        factorise(root, size)
        draw_from_precision(rng, root, change, size)
        for j in range(size):
            own[line, j] += change[j]


@leaf_kernel
def redraw_unseen(rng: np.random.Generator, own: Floats, prior: Floats, unseen: Flags) -> None:
    """An effect that only gaps depend on is drawn from T alone, and those gaps move along."""
    for line in range(len(own)):
        for j in range(len(prior)):
            if unseen[line, j]:
                change = rng.standard_normal() / math.sqrt(prior[j, j])
                for g in range(len(prior)):
                    change -= prior[j, g] * own[line, g] / prior[j, j]
                own[line, j] += change


@kernel
def redraw_slopes(
    rng: np.random.Generator, own: Floats, prior: Floats, means: Floats, slopes: Floats
) -> None:
    """Draw each row of Γ ~ N(0, I) given every cluster's b + Γ′x̄, which so stays as it is."""
    size = len(prior)
    root, change, sums = np.empty((size, size)), np.empty(size), np.empty(size)
    for c in range(len(slopes)):
        squares, sums[:] = 0.0, 0.0
        for line in range(len(own)):
            squares += means[line, c] ** 2
            for j in range(size):
                sums[j] += means[line, c] * own[line, j]
        for j in range(size):
            change[j] = -slopes[c, j]
            for g in range(size):
                root[j, g] = squares * prior[j, g] + (j == g)
                change[j] += prior[j, g] * sums[g]
        factorise(root, size)
        draw_from_precision(rng, root, change, size)
        for j in range(size):
            slopes[c, j] += change[j]
            for line in range(len(own)):
                own[line, j] -= means[line, c] * change[j]


@kernel
def update_effects(
    rng: np.random.Generator, effects: Effects, precision: Floats, state: ChainState
) -> None:
    """For each column or grouping in turn: T, the effects and Γ."""
    values, shift, responses = state.values, state.shift, state.shift.shape[1]
    first, covariates = values.shape[1] - responses, effects.means.shape[1]
    for c in range(len(effects.levels) if responses else 0):
        waves, stop, levels = effects.waves[c], effects.edges[c + 1], effects.levels[c]
        start, size = effects.edges[c] + covariates * waves, waves * responses
        own, evidence = effects.values[start:stop], gather(levels, start, stop, precision, state)
        before, wide, prior = own.copy(), own.reshape(-1, size), np.eye(size) / FREE_SD**2
        if effects.rate[c]:
            rescale(rng, own, effects.rate[c], effects.scales[c, :size], evidence)
            prior = draw_effect_precision(rng, wide, effects.rate[c], effects.scales[c, :size])
        redraw_effects(rng, wide, prior, evidence)
        drawn = own.copy()
        if len(effects.unseen):
            redraw_unseen(rng, wide, prior, effects.unseen[start:stop].reshape(-1, size))
        for i in range(levels.size):
            level = np.uint64(levels[i] - start)
            for a in range(responses):
                values[i, np.uint64(first + a)] -= drawn[level, a] - before[level, a]
                shift[i, a] += own[level, a] - before[level, a]
        if covariates:
            slopes = effects.values[effects.edges[c] : start].reshape(-1, size)
            redraw_slopes(rng, wide, prior, effects.means[start:stop:waves], slopes)
