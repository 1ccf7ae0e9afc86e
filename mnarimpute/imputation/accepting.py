"""Imputing under MAR: each row takes the first of its candidates that is valid."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.candidates import REPAIRED, ROUNDS, UNMET, Draw, Predictive
from mnarimpute.jobs import run_jobs
from mnarimpute.notices import Notice, Quote, notice
from mnarimpute.phrases import listing
from mnarimpute.streams import stream
from mnarimpute.table.incomplete import IncompleteTable


class Base(NamedTuple):
    """The MAR imputations that all scenarios with one seed start from."""

    draws: list[Draw]
    cells: Floats  # (m, gaps)


def at_random(
    predictive: Predictive, posterior: Sequence[Any], m: int, seed: int, threads: int
) -> Base:
    """One imputation from each of m evenly spaced draws of the `posterior`."""
    rng, gaps = stream(seed, "impute"), predictive.constraints.table.gaps.T
    places = (rng.integers(len(posterior)) + np.arange(m) * len(posterior) // m) % len(posterior)
    keys, cells = rng.integers(2**62, size=m).tolist(), np.empty((m, gaps.sum()))
    draws = [
        Draw(posterior[t], key, np.zeros(gaps.shape[1], np.int8))
        for t, key in zip(places, keys, strict=True)
    ]

    def job(t: int) -> Iterator[int]:
        cells[t] = _first_valid(predictive, draws[t]).T[gaps]
        yield 1

    run_jobs([job(t) for t in range(m)], threads)
    cells.flags.writeable = False
    return Base(draws, cells)


def _first_valid(predictive: Predictive, draw: Draw) -> Floats:
    """The completed rows. The round that settles each is written into `draw.rounds`."""
    constraints = predictive.constraints
    values = constraints.given.copy()
    pending = predictive.in_order(np.asarray(constraints.free.any(axis=1)))
    for number, numbers in enumerate(ROUNDS):
        draw.rounds[pending], failed = number, [pending[:0]]
        for rows, drawn, valid, *_ in predictive.candidates(draw, pending, numbers):
            values[rows] = drawn[np.arange(len(rows)), valid.argmax(axis=1)]
            failed.append(rows[~valid.any(axis=1)])
        if not len(pending := np.concatenate(failed)):
            return values
    for row in pending.tolist():
        draw.rounds[row] = REPAIRED if constraints.repair(row, values[row]) else UNMET
    return values


def unmet_rows(base: Base, table: IncompleteTable) -> Iterator[Notice]:
    """Say so if the cells of some rows keep their rules only as nearly as was found possible."""
    rows = table.rows[np.any([draw.rounds == UNMET for draw in base.draws], axis=0)]
    if len(rows):
        yield notice(
            "unmet rows", count=len(rows), rows=Quote(listing(table.data.index[rows].tolist()), 1)
        )
