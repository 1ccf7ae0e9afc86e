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
from mnarimpute.mixture.features import Feature
from mnarimpute.mixture.model import Model
from mnarimpute.mixture.monitor import quantity
from mnarimpute.mixture.prior import Prior
from mnarimpute.mixture.quadratics import Quadratic
from mnarimpute.mixture.regression import Terms
from mnarimpute.mixture.scale import LatentScale
from mnarimpute.mixture.splits import Splits
from mnarimpute.mixture.transforms import Transform
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.incomplete import IncompleteTable


def stored(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The components of all draws are stacked, and "draws/components" says how many each has."""
    encoding, bounds, run, draws = model.encoding, model.bounds, model.run, model.draws
    terms = encoding.terms
    entry = {
        "prior": asdict(model.prior),
        "schedule": asdict(run.schedule),
        "scales": {name: _scale_entry(scale) for name, scale in encoding.scales.items()},
        "quadratics": {
            n: [q.low, q.high, q.centre, q.spread] for n, q in encoding.quadratics.items()
        },
        "splits": {
            n: [own.order.tolist(), own.thresholds.tolist()] for n, own in encoding.splits.items()
        },
        "features": [list(own) for own in encoding.features],
        "averaged": None if encoding.averaged is None else [list(own) for own in encoding.averaged],
        "offsets": {name: own.tolist() for name, own in model.offsets.items()},
        "few_waves": encoding.few_waves,
        "quantities": [[term.statistic, term.columns[0], run.impacts[term]] for term in run.traces],
    }
    arrays = {
        "draws/components": np.array([len(draw.log_weights) for draw in draws]),
        "draws/log_weights": np.concatenate([draw.log_weights for draw in draws]),
        "draws/whitening": np.concatenate([draw.whitening for draw in draws]),
        "draws/log_shares": np.concatenate([draw.log_shares for draw in draws]),
        "draws/effects": np.array([draw.effects for draw in draws]),
        "draws/scalars": np.array([(draw.concentration, draw.log_density) for draw in draws]),
        "draws/coefficients": np.array([draw.coefficients for draw in draws]),
        "draws/cluster_effects": np.array([draw.group_effects for draw in draws]),
        "draws/shifts": np.concatenate([draw.shifts for draw in draws]),
        "terms/places": np.column_stack([terms.factors, terms.target, terms.kept]),
        "terms/moments": np.array([terms.centre, terms.spread]),
        "terms/loadings": terms.loadings,
        "bounds/range": np.array([bounds.least, bounds.greatest]),
        "bounds/limits": np.array([bounds.lower, bounds.upper, bounds.margin]),
        "bounds/closeness": bounds.closeness,
        "traces": np.array(list(run.traces.values())),
    }
    return entry, {name: _narrowed(array) for name, array in arrays.items()}


def _narrowed(array: np.ndarray) -> np.ndarray:
    """An array in the shortest floats that hold it exactly."""
    for precision in (np.float16, np.float32) if array.dtype == float else ():
        with np.errstate(over="ignore"):
            if np.array_equal(short := array.astype(precision), array):
                return short
    return array


def restored(entry: Mapping[str, Any], arrays: Mapping[str, Any], table: IncompleteTable) -> Model:
    """A fit from before the shared regression has none of its keys."""
    codebook = table.codebook
    scales = {name: _scale(entry["scales"][name]) for name in codebook.numeric}
    quadratics = {name: Quadratic(*own) for name, own in entry["quadratics"].items()}
    splits = {
        name: _splits(own[0], own[1], codebook, name)
        for name, own in entry.get("splits", {}).items()
    }
    features, schedule = (
        tuple(Feature(*own) for own in entry.get("features", ())),
        Schedule(**entry["schedule"]),
    )
    counts = arrays["draws/components"]
    responses = len(codebook.responses) + sum(len(own.thresholds) for own in splits.values())
    terms = _terms(arrays, len(features) + 1, responses)
    averaged = (
        None if entry.get("averaged") is None else tuple(map(Feature._make, entry["averaged"]))
    )
    encoding = Encoding(
        codebook,
        scales,
        quadratics,
        splits,
        features,
        terms,
        averaged,
        entry.get("few_waves", False),
    )
    absent = {
        "draws/shifts": np.zeros((counts.sum(), responses)),
        "draws/coefficients": np.empty((len(counts), 0)),
        "draws/cluster_effects": np.empty((len(counts), 0, responses)),
    }
    arrays, groups = {**absent, **arrays}, encoding.clusters(table).edges[-1]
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
        array("draws/coefficients", len(counts), len(terms.target)),
        array("draws/cluster_effects", len(counts), groups, responses),
        by_draw("draws/shifts", responses),
    )
    limits = [*array("bounds/range", 2, columns), *array("bounds/limits", 3, responses)]
    bounds = TruncationBounds._make([*limits, array("bounds/closeness", columns, responses)])
    impacts = {quantity(statistic, name): impact for statistic, name, impact in entry["quantities"]}
    traces = array("traces", len(impacts), schedule.chains, len(counts) // schedule.chains)
    run = Run(schedule, dict(zip(impacts, traces, strict=True)), impacts)
    offsets = {name: _shaped(own, 2, len(own[0])) for name, own in entry["offsets"].items()}
    return Model(Prior(**entry["prior"]), encoding, bounds, tuple(draws), run, offsets)


def _splits(order: list[int], thresholds: list[float], codebook: Codebook, name: Any) -> Splits:
    size = len(codebook.nominals[name].support.atoms)
    return Splits(_shaped(order, size).astype(np.int64), _shaped(thresholds, size - 1))


def _terms(arrays: Mapping[str, Any], features: int, responses: int) -> Terms:
    if "terms/places" not in arrays:
        return Terms.none(responses)
    places = _shaped(arrays["terms/places"], len(arrays["terms/places"]), 4).astype(np.int64)
    if (places < 0).any() or (places >= [features + responses] * 2 + [responses, 2]).any():
        raise ValueError("A term names a feature or a response that there is not.")
    centre, spread = _shaped(arrays["terms/moments"], 2, len(places))
    loadings = _shaped(arrays["terms/loadings"], responses, responses)
    return Terms(
        places[:, :2].copy(), places[:, 2].copy(), centre, spread, places[:, 3] > 0, loadings
    )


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
