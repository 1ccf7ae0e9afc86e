"""The scale on which a numeric column is modelled, and how it is chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnarimpute.arrays import Flags, Floats, Ints
from mnarimpute.notices import Quote

SAMPLE = 1500  # rows enough to tell the options apart
CLEAR = 3.5  # standard errors of a correlation
CUBE_ROOT = 1 / 3
FEW_ZEROS = 0.025
TINY = 1e-3  # a unit this far below the least value makes asinh a logarithm to 7 digits


@dataclass(frozen=True, slots=True)
class Transform:
    """t = sinh(power · asinh(d/unit))/power, where d = y − origin.

    It is linear near the origin and like d^power beyond `unit`, on either side. Power 1 leaves
    the column as it is, and power 0 is asinh, a logarithm that allows any sign.
    """

    power: float = 1.0
    unit: float = 1.0
    origin: float = 0.0

    def forward(self, values: Floats) -> Floats:
        scaled = (values - self.origin) / self.unit
        if self.power == 1:
            return scaled
        angle = np.arcsinh(scaled)
        return np.sinh(self.power * angle) / self.power if self.power else angle

    def backward(self, transformed: Floats) -> Floats:
        if self.power == 1:
            return self.origin + self.unit * transformed
        angle = np.arcsinh(self.power * transformed) / self.power if self.power else transformed
        return self.origin + self.unit * np.sinh(np.clip(angle, -300, 300))

    def derivative(self, values: Floats) -> Floats:
        """dt/dy."""
        distance = values - self.origin
        return np.cosh(self.power * np.arcsinh(distance / self.unit)) / np.hypot(
            distance, self.unit
        )

    def describe(self, least: float) -> str | Quote:
        """Its name, for a column whose least value is given."""
        if self.power == 1:
            return "none"
        if self.origin:
            return "cube root from the top"
        if self.power:
            return "sqrt" if self.power == 0.5 else "cube root"
        asinh = Quote(f"asinh(y/{self.unit:.3g})", 1, "asinh")  # the unit may be one row's value
        return "log" if self.unit <= 2 * TINY * least else asinh


def named_transform(name: str, values: Floats) -> Transform:
    """The transform that `Column(transform=)` asks for, on a column's non-blank values."""
    sizes = np.abs(values[values != 0])
    if name == "none" or not len(sizes):
        return Transform(1.0, float(sizes.max(initial=0)) or 1.0)
    if name == "asinh":
        return Transform(0.0, float(np.quantile(sizes, 0.1)))
    return Transform(0.5 * (name == "sqrt"), float(sizes.min() * (TINY if values.all() else 0.5)))


def transform_options(values: Floats, ceiling: float) -> list[Transform]:
    """The transforms worth trying, from the mildest to the strongest.

    A skewed column gets a cube root. Real amounts vary less, in proportion, as they grow, so a
    logarithm fits their small values and then overstates the large ones that make up a total.
    A score that crowds toward its top gets the root of its distance from there.
    """
    plain = named_transform("none", values)
    skewness, kurtosis = _shape(plain.forward(values))
    signed = values.min() < 0
    if len(values) < 8 or (kurtosis < 5 if signed else abs(skewness) < 0.5):
        return [plain]
    if skewness < 0 and not signed:
        return [plain, *_roots(values, ceiling if ceiling < np.inf else float(values.max()))]
    if signed:
        return [plain, *_roots(values, 0.0)]
    pure = [Transform(CUBE_ROOT, TINY * float(values.min()))] if values.all() else []
    # To reach many zeros a component must be wide, and a logarithm magnifies its other tail.
    log = [named_transform("log", values)] if np.mean(values == 0) < FEW_ZEROS else []
    return [plain, *_roots(values, 0.0), *pure, *log]


def censored_options(values: Floats, lowest: float, ceiling: float) -> list[Transform]:
    """Those for a column whose shape the exact values do not show, as ranges hide a tail."""
    positive = values[values > 0]
    if lowest < 0 or ceiling < np.inf or not len(positive):
        return transform_options(values, ceiling)
    log = [named_transform("log", values)] if np.mean(values == 0) < FEW_ZEROS else []
    root = [Transform(CUBE_ROOT, TINY * positive.min())] if values.all() else _roots(values, 0.0)
    return [named_transform("none", values), *root, *log]


def _roots(values: Floats, origin: float) -> list[Transform]:
    units = np.quantile(np.abs(values[values != origin] - origin), [0.5, 0.1])
    return [Transform(CUBE_ROOT, unit, origin) for unit in units.tolist()]


def choose_transforms(
    columns: Floats, options: Sequence[Sequence[Transform]], covariates: int
) -> list[Transform]:
    """Pick, for each column, the option under which it is best predicted from the others.

    Matching transforms keep proportional columns linear, and a logarithm regressed on a root
    explodes. So related columns get logarithms if their skewed responses look lognormal, and else
    roots. The leading `covariates` are not responses, and NaN marks cells to leave out.
    """
    if all(len(own) == 1 for own in options):
        return [own[0] for own in options]
    sample, chosen = columns[:: len(columns) // SAMPLE + 1], [own[0] for own in options]
    strongest = np.column_stack(
        [own[-1].forward(y) for own, y in zip(options, sample.T, strict=True)]
    )
    for group in _related_groups(strongest):
        own = [options[j] for j in group]
        if any(len(each) > 1 for each in own):
            picks = _choose_together(sample[:, group], own, int(np.sum(group < covariates)))
            for j, pick in zip(group, picks, strict=True):
                chosen[j] = pick
    return chosen


def _correlations(columns: Floats) -> Floats:
    """Their sizes, with each blank at its column's mean."""
    seen = ~np.isnan(columns)
    centred = np.where(
        seen, columns - np.nansum(columns, axis=0) / np.maximum(seen.sum(axis=0), 1), 0.0
    )
    centred /= np.sqrt((centred**2).sum(axis=0)) + 1e-300
    return np.asarray(np.abs(centred.T @ centred))


def _related_groups(columns: Floats) -> list[Ints]:
    """Sets of columns that no clear correlation links to any other."""
    seen = 1.0 * ~np.isnan(columns)
    shared = seen.T @ seen
    z = _correlations(columns) * np.sqrt(np.outer(*[shared.diagonal()] * 2) / (shared + 1))
    linked, groups = (z > CLEAR) | np.eye(len(z), dtype=bool), np.arange(len(z))
    for _ in range(len(z)):
        groups = np.where(linked, groups, len(z)).min(axis=1)
    return [np.flatnonzero(groups == own) for own in np.unique(groups)]


def _choose_together(
    sample: Floats, options: Sequence[Sequence[Transform]], covariates: int
) -> list[Transform]:
    skewed = [j for j, own in enumerate(options) if len(own) > 1]
    comparison = _Comparison(sample, options, covariates)
    strongest = [len(own) - 1 for own in options]
    logs = all(options[j][-1].power == 0 for j in skewed)
    passed = [comparison.evenly_normal(j, strongest) for j in skewed if logs and j >= covariates]
    passed += [True for own in options[covariates:] if logs and len(own) == 1 and own[0].power == 0]
    powers = (1, 0) if passed and np.mean(passed) >= 0.75 else (1, CUBE_ROOT)
    allowed = [[k for k, t in enumerate(own) if t.power in powers] or [0] for own in options]

    def climb(picks: list[int]) -> tuple[float, list[int]]:
        for j in 2 * skewed:
            scores = comparison.scores(j, picks, comparison.partners[j])
            picks[j] = max(allowed[j], key=scores.tolist().__getitem__)
        # The two climbs compete on the responses alone; covariates are never imputed.
        earlier = {
            j: [g for g in comparison.partners[j] if g < j] for j in range(covariates, len(picks))
        }
        return sum(comparison.scores(j, picks, own)[picks[j]] for j, own in earlier.items()), picks

    _, picks = max(climb([own[end] for own in allowed]) for end in (0, -1))
    return [own[pick] for own, pick in zip(options, picks, strict=True)]


class _Comparison:
    """A sample of rows under every option, and the regressions that judge the options."""

    def __init__(
        self, sample: Floats, options: Sequence[Sequence[Transform]], covariates: int
    ) -> None:
        self.covariates = covariates
        columns = list(zip(sample.T, options, strict=True))
        self.seen = ~np.isnan(sample)
        self.values = [np.array([t.forward(y) for t in own]) for y, own in columns]
        self.jacobians = [np.log([t.derivative(y) for t in own]) for y, own in columns]
        self.partners = _partners(np.column_stack([own[-1] for own in self.values]), self.seen)

    def scores(self, j: int, picks: list[int], others: list[int]) -> Floats:
        """The log likelihood, with its Jacobian, of column j under each of its options."""
        rows, residuals = self._regress(j, picks, others)
        if rows.sum() < 4:
            return -np.arange(len(residuals), dtype=float)
        # An exact identity among columns must not outvote everything else.
        variances = residuals.var(axis=1) + 1e-6 * self.values[j][:, rows].var(axis=1) + 1e-300
        count = self.seen[:, j].sum()
        fit = count * (self.jacobians[j][:, rows].mean(axis=1) - 0.5 * np.log(variances))
        fit[1:] -= 2 + 0.01 * count  # a transform must earn its place
        return np.asarray(fit)

    def evenly_normal(self, j: int, picks: list[int]) -> bool:
        """Whether its pick fits best, with normal residuals that stay wide as values grow."""
        rows, residuals = self._regress(j, picks, self.partners[j])
        if rows.sum() < 20:
            return False
        errors = residuals[picks[j]]
        (skewness, kurtosis), fitted = _shape(errors), self.values[j][picks[j], rows] - errors
        top = errors[fitted >= np.quantile(fitted, 0.7) - 1e-9]
        chance = math.sqrt(500 / np.clip(len(errors), 250, 500))  # small samples stray further
        # A short upper tail is the dangerous side: the logarithm would then invent a long one.
        normal = -0.22 * chance < skewness < 0.4 * chance and kurtosis < 3 + 0.7 * chance
        normal &= self.scores(j, picks, self.partners[j]).argmax() == picks[j]
        return bool(normal and top.std() > (1 - 0.13 * chance) * errors.std())

    def _regress(self, j: int, picks: list[int], others: list[int]) -> tuple[Flags, Floats]:
        rows = np.asarray(self.seen[:, [j, *others]].all(axis=1))
        terms = [self.values[g][picks[g], rows] for g in others]
        # Curvature is no reason to transform.
        if j >= self.covariates and rows.sum() > 20 * len(others):
            terms += [u * u for g, u in zip(others, terms, strict=True) if g < self.covariates]
        return rows, _residuals(
            self.values[j][:, rows], np.reshape(terms, (len(terms), rows.sum()))
        )


def _shape(values: Floats) -> tuple[float, float]:
    """Skewness and kurtosis."""
    scores = (values - values.mean()) / (values.std() or 1.0)
    squares = scores * scores
    return float(np.mean(squares * scores)), float(np.mean(squares * squares))


def _partners(columns: Floats, seen: np.ndarray) -> list[list[int]]:
    """For each column, its best-correlated others, so long as half of its rows stay complete."""
    counts, partners = seen.sum(axis=0), []
    for j, closeness in enumerate(_correlations(columns)):
        rows, chosen = seen[:, j], list[int]()
        for g in np.argsort(-closeness, kind="stable")[:9]:
            shared = rows & seen[:, g]
            if g != j and shared.sum() >= max(counts[j] / 2, 10 * (len(chosen) + 1)):
                rows = shared
                chosen.append(int(g))
        partners.append(chosen)
    return partners


def _residuals(targets: Floats, predictors: Floats) -> Floats:
    """Of the least-squares regression of each row of `targets` on the rows of `predictors`."""
    if not targets.size:
        return targets
    targets, predictors = (a - a.mean(axis=1, keepdims=True) for a in (targets, predictors))
    predictors /= np.linalg.norm(predictors, axis=1, keepdims=True) + 1e-300
    gram = predictors @ predictors.T + 1e-12 * np.eye(len(predictors))
    return np.asarray(targets - np.linalg.solve(gram, predictors @ targets.T).T @ predictors)
