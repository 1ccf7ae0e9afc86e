"""A model as plain values and named arrays, and back again with every shape checked.

The compiled kernels check no index, so arrays that disagreed could crash the process.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.mcmc import Run, Schedule
from mnarimpute.mixture.bounds import TruncationBounds
from mnarimpute.mixture.draws import Mixture
from mnarimpute.mixture.encoding import Encoding
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.monitor import quantity
from mnarimpute.mixture.prior import Prior
from mnarimpute.mixture.quadratics import Quadratic
from mnarimpute.mixture.scale import LatentScale
from mnarimpute.mixture.transforms import Transform
from mnarimpute.table.codebook.book import Codebook


def stored(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The components of all draws are stacked, and "draws/components" says how many each has."""
    encoding, bounds, run, draws = model.encoding, model.bounds, model.run, model.draws
    entry = {
        "prior": asdict(model.prior),
        "schedule": asdict(run.schedule),
        "scales": {name: _scale_entry(scale) for name, scale in encoding.scales.items()},
        "quadratics": {
            n: [q.low, q.high, q.centre, q.spread] for n, q in encoding.quadratics.items()
        },
        "offsets": {name: own.tolist() for name, own in model.offsets.items()},
        "quantities": [[term.statistic, term.columns[0], run.impacts[term]] for term in run.traces],
    }
    return entry, {
        "draws/components": np.array([len(draw.log_weights) for draw in draws]),
        "draws/log_weights": np.concatenate([draw.log_weights for draw in draws]),
        "draws/whitening": np.concatenate([draw.whitening for draw in draws]),
        "draws/log_shares": np.concatenate([draw.log_shares for draw in draws]),
        "draws/effects": np.array([draw.effects for draw in draws]),
        "draws/scalars": np.array([(draw.concentration, draw.log_density) for draw in draws]),
        "bounds/range": np.array([bounds.least, bounds.greatest]),
        "bounds/limits": np.array([bounds.lower, bounds.upper, bounds.margin]),
        "bounds/closeness": bounds.closeness,
        "traces": np.array(list(run.traces.values())),
    }


def restored(entry: Mapping[str, Any], arrays: Mapping[str, Any], codebook: Codebook) -> Model:
    scales = {name: _scale(entry["scales"][name]) for name in codebook.numeric}
    quadratics = {name: Quadratic(*own) for name, own in entry["quadratics"].items()}
    encoding, schedule = Encoding(codebook, scales, quadratics), Schedule(**entry["schedule"])
    counts, responses = arrays["draws/components"], len(codebook.responses)
    columns, levels = encoding.first_response + responses, encoding.level_counts.sum()
    if counts.min() < 1:
        raise ValueError("A draw has no component.")

    def array(name: str, *shape: int) -> Floats:
        return _shaped(arrays[name], *shape)

    def by_draw(name: str, *shape: int) -> list[Floats]:
        return np.split(array(name, counts.sum(), *shape), counts.cumsum()[:-1])

    draws = map(
        Mixture,
        by_draw("draws/log_weights"),
        by_draw("draws/whitening", columns + 1, columns + 1),
        by_draw("draws/log_shares", levels),
        array("draws/effects", len(counts), levels, responses),
        *array("draws/scalars", len(counts), 2).T.tolist(),
    )
    limits = [*array("bounds/range", 2, columns), *array("bounds/limits", 3, responses)]
    bounds = TruncationBounds._make([*limits, array("bounds/closeness", columns, responses)])
    impacts = {quantity(statistic, name): impact for statistic, name, impact in entry["quantities"]}
    traces = array("traces", len(impacts), schedule.chains, len(counts) // schedule.chains)
    run = Run(schedule, dict(zip(impacts, traces, strict=True)), impacts)
    offsets = {name: _shaped(own, 2, len(own[0])) for name, own in entry["offsets"].items()}
    return Model(Prior(**entry["prior"]), encoding, bounds, tuple(draws), run, offsets)


def _scale_entry(scale: LatentScale) -> dict[str, Any]:
    return {
        "transform": [scale.transform.power, scale.transform.unit, scale.transform.origin],
        "spread": scale.spread,
        "atoms": scale.atoms.tolist(),
        "cuts": scale.cuts.tolist(),
        "edges": scale.edges.tolist(),
        "offsets": scale.offsets.tolist(),
        "reach": list(scale.reach),
        "tie_variance": scale.tie_variance,
    }


def _scale(entry: Mapping[str, Any]) -> LatentScale:
    count, (low, high) = len(entry["atoms"]), entry["reach"]
    return LatentScale(
        Transform(*entry["transform"]),
        entry["spread"],
        _shaped(entry["atoms"], count),
        _shaped(entry["cuts"], 2 * count),
        _shaped(entry["edges"], 2 * count),
        _shaped(entry["offsets"], count + 1),
        (low, high),
        entry["tie_variance"],
    )


def _shaped(values: Any, *shape: int) -> Floats:
    if (array := np.ascontiguousarray(values, float)).shape != shape:
        raise ValueError(f"An array has the shape {array.shape}, and should have {shape}.")
    return array
