"""The six kinds of replication: their constants, and replicates made from strata and clusters."""

from collections.abc import Iterator

import numpy as np

from mnarimpute.arrays import Floats, Ints
from mnarimpute.errors import DataError
from mnarimpute.inference.variance import ResolvedDesign, Stage
from mnarimpute.streams import stream

KINDS = ("jk1", "jkn", "brr", "fay", "sdr", "bootstrap")
USUAL_RHO, USUAL_COUNT = 0.5, 500
MOST_WEIGHTS = 250_000_000  # rows × replicates, at 8 bytes each

Block = tuple[Floats, Floats]  # (units, R) multipliers of the weights, and (R,) variance factors


def usual_scale(kind: str, count: int, rho: float) -> float:
    """The constant before the sum of squares, for `count` replicates read from a file."""
    return {
        "jk1": (count - 1) / count,
        "jkn": 1.0,
        "brr": 1 / count,
        "fay": 1 / (count * (1 - rho) ** 2),
        "sdr": 4 / count,
        "bootstrap": 1 / (count - 1),
    }[kind]


def jackknife_rscales(replicates: Floats, weights: Floats) -> Floats:
    """(n_h − 1)/n_h of each replicate, read from how it raises the rest of its stratum."""
    weighed, rscales = weights > 0, []
    for column in replicates.T:
        ratios = column[weighed] / weights[weighed]
        raised = ratios[(ratios != 0) & (np.abs(ratios - 1) > 1e-4)]
        if not raised.size or raised.min() < 1 or np.ptp(raised) > 1e-3 * (raised.max() - 1):
            raise DataError(
                "replication='jkn' needs rscales=, since these weights do not show the size of "
                "each replicate's stratum. Give (n − 1)/n for a stratum of n units, as the "
                "survey's documentation lists it; for paired jackknife weights (JK2), give 1."
            )
        rscales.append(1 / raised.mean())
    return np.array(rscales)


def made_replicates(
    sample: ResolvedDesign, kind: str, count: int, rho: float, seed: int
) -> tuple[Floats, Floats]:
    """Weights and variance factors that give a total the variance of its linearisation.

    Each stage of sampling has its own replicates, so that their variances add up.
    """
    rows, weights, factors = sample.weights.size, [], []
    for depth, stage in enumerate(sample.stages):
        varies = stage.scale[stage.group] > 0
        size = {"bootstrap": count, "brr": stage.drawn.size, "fay": stage.drawn.size}
        _require_room(rows, size.get(kind, int(varies.sum())) + int(np.sum(stage.lonely_scale > 0)))
        blocks = list(_lonely(stage))
        if varies.any() and kind == "bootstrap":
            blocks.append(_bootstrap(stage, count, stream(seed, "bootstrap", depth)))
        elif varies.any():
            blocks.append(_jackknife(stage) if "jk" in kind else _half_samples(stage, rho))
        for multipliers, own in blocks:
            weights.append(multipliers[stage.unit] * sample.weights[:, None])
            factors.append(own * stage.inflation)
    if not weights:  # a census
        return sample.weights[:, None].repeat(2, axis=1), np.ones(2)
    return (np.hstack(weights) if weights[1:] else weights[0]), np.concatenate(factors)


def _require_room(rows: int, count: int) -> None:
    if rows * count > MOST_WEIGHTS:
        raise DataError(
            f"{count:,} replicates of {rows:,} rows are too many to hold. Use "
            f"replication='bootstrap' with replicates={max(MOST_WEIGHTS // rows // 2, 2)} or fewer."
        )


def _jackknife(stage: Stage) -> Block:
    """Each unit is left out in turn, and the rest of its group make up for it."""
    left_out = np.flatnonzero(stage.scale[stage.group] > 0)
    group = stage.group[left_out]
    rise = stage.drawn[group] / (stage.drawn[group] - 1)
    multipliers = np.where(stage.group[:, None] == group, rise, 1.0)
    multipliers[left_out, np.arange(left_out.size)] = 0
    return multipliers, stage.scale[group] / rise**2


def _bootstrap(stage: Stage, count: int, rng: np.random.Generator) -> Block:
    """Rao and Wu's: n − 1 of a group's n units are drawn, and shrunk for a finite population."""
    multipliers = np.ones((stage.group.size, count))
    for group, units in enumerate(_units_by_group(stage)):
        if (n := units.size) > 1:
            drawn = rng.multinomial(n - 1, np.full(n, 1 / n), count).T
            shrinkage = np.sqrt(stage.scale[group] * (n - 1) / n)
            multipliers[units] += shrinkage * (drawn * (n / (n - 1)) - 1)
    return multipliers, np.full(count, 1 / count)


def _half_samples(stage: Stage, rho: float) -> Block:
    """A column of a Hadamard matrix says which of a group's two units each replicate favours."""
    from scipy.linalg import hadamard

    groups = np.flatnonzero(stage.scale > 0)
    if (sizes := stage.drawn[groups]).max() > 2:
        raise DataError(
            f"Half-samples need 2 sampling units in each stratum, and one has {sizes.max():,}. "
            "Use replication='jkn' or 'bootstrap'."
        )
    count, members = 2 ** groups.size.bit_length(), _units_by_group(stage)
    multipliers = np.ones((stage.group.size, count))
    for group, signs in zip(groups, hadamard(count)[1:], strict=False):
        change = (1 - rho) * np.sqrt(stage.scale[group] / 2) * signs
        multipliers[members[group]] += [change, -change]
    return multipliers, np.full(count, usual_scale("fay", count, rho))


def _lonely(stage: Stage) -> Iterator[Block]:
    """A lone unit is set against the mean of all units."""
    if (units := np.flatnonzero(stage.lonely_scale[stage.group] > 0)).size:
        others = np.arange(stage.group.size)[:, None] != units
        yield others + 1 / stage.group.size, stage.lonely_scale[stage.group[units]]


def _units_by_group(stage: Stage) -> list[Ints]:
    return np.split(np.argsort(stage.group, kind="stable"), stage.drawn.cumsum()[:-1])
