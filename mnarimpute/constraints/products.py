"""Finding a column that is a multiple, product or ratio of others, as BMI is."""

from collections.abc import Container, Hashable, Iterator

import numpy as np

from mnarimpute.arrays import Floats
from mnarimpute.constraints.identities import KEPT_SHARE, SAMPLE, least_deviations
from mnarimpute.expressions import quoted
from mnarimpute.table.codebook.derivation import Derivation, Numbers, Variables

FEWEST_ROWS = 12
MOST_COLUMNS, MOST_POWER = 4, 3
CHANCE = 1e-12  # that so many rows would agree to their rounding by accident
CLOSE = 0.05  # the typical miss, as a share of the spread of the factor that varies least

Powers = dict[Hashable, int]


def find_products(
    numbers: Numbers, variables: Variables, fixed: Container[Hashable]
) -> Iterator[tuple[Hashable, Derivation]]:
    """Each column's logarithm is regressed on those of the earlier ones that are not derived.

    The `fixed` columns can only be inputs.
    """
    logs = {name: np.log(np.abs(np.where(own == 0, np.nan, own))) for name, own in numbers.items()}
    basis: list[Hashable] = []
    for name in (n for n, own in logs.items() if len(np.unique(own[~np.isnan(own)])) > 2):
        powers = _propose(name, basis, logs)
        basis.append(name)
        if powers and _is_close(powers, logs):
            targets = (target for target in powers if target not in fixed)
            forms = [own for target in targets for own in _form(target, powers, numbers, variables)]
            if forms:
                _, target, derivation = max(reversed(forms), key=lambda form: form[0])
                basis.remove(target)
                yield target, derivation


def _propose(name: Hashable, basis: list[Hashable], logs: Numbers) -> Powers:
    """The powers under which the product of some columns, this one last, may be constant."""
    rows, used = ~np.isnan(logs[name]), list[Hashable]()
    enough = max(FEWEST_ROWS, min(rows.sum() / 10, 200))
    for other in sorted(basis, key=lambda other: np.isnan(logs[other][rows]).sum()):
        if (shared := rows & ~np.isnan(logs[other])).sum() >= max(enough, 2 * len(used) + 6):
            rows, used = shared, [*used, other]
    chosen = np.flatnonzero(rows)[:: rows.sum() // SAMPLE + 1]
    if not used or not np.ptp(target := logs[name][chosen]):
        return {}
    predictors = np.column_stack(
        [*(logs[n][chosen] - logs[n][chosen].mean() for n in used), target * 0 + 1]
    )
    # Away from 0 the rows' errors count about alike, and a poor fit is given up early.
    slopes = least_deviations(predictors, target - target.min() + np.ptp(target))[:-1]
    for own in range(1, MOST_POWER + 1):
        if np.abs(own * slopes - (whole := np.rint(own * slopes))).max() < 0.2 and whole.any():
            powers = {n: -int(p) for n, p in zip(used, whole, strict=True) if p}
            fits = len(powers) < MOST_COLUMNS and np.abs(whole).max() <= MOST_POWER
            return {n: powers[n] for n in basis if n in powers} | {name: own} if fits else {}
    return {}


def _is_close(powers: Powers, logs: Numbers) -> bool:
    terms = np.array([power * logs[name] for name, power in powers.items()])
    terms = terms[:, ~np.isnan(terms).any(axis=0)]
    total = terms.sum(axis=0)
    return bool(np.median(np.abs(total - np.median(total))) <= CLOSE * terms.std(axis=1).min())


def _form(
    target: Hashable, powers: Powers, numbers: Numbers, variables: Variables
) -> Iterator[tuple[tuple[float, ...], Hashable, Derivation]]:
    """The formula for one of the columns if the rows keep it, and how much it looks computed."""
    if abs(powers[target]) != 1:
        return
    factors = {name: -power * powers[target] for name, power in powers.items() if name != target}
    plain = Derivation(_written(1.0, factors), tuple(sorted(factors, key=lambda n: factors[n] < 0)))
    product, y = plain.result(numbers, variables), numbers[target]
    rows = np.isfinite(product) & ~np.isnan(y) & ((product != 0) | (y != 0))
    usable, step = rows & (product != 0), variables[target].support.step
    if len(np.unique(y[usable])) < FEWEST_ROWS:
        return
    of_inputs, product, y = plain.allowance(numbers, variables, 0.0)[rows], product[rows], y[rows]

    def shares(constant: float) -> tuple[float, float]:
        """Of the rows that keep it as the column is rounded or cut short, and to all rounding."""
        miss, room = constant * product - y, step / 2 + 1e-6 * np.abs(y)
        tight = max(np.mean(np.abs(miss - cut) <= room) for cut in (0, step / 2))
        return float(tight), float(np.mean(np.abs(miss) <= step + abs(constant) * of_inputs))

    constant = max(_constants(product, y, step), key=lambda c: np.round(shares(c), 2).tolist())
    (tight, kept), window = shares(constant), 2 * (step + abs(constant) * of_inputs)
    spread = np.median(np.abs(y - np.median(y)))
    distinct = np.unique(y, return_index=True)[1]
    chance = np.log(window / (spread + window) + 1e-300)[distinct]
    copy = len(factors) == 1 and abs(constant) == 1 and 1 in factors.values()
    if kept >= KEPT_SHARE and np.sort(chance)[2:].sum() < np.log(CHANCE) and not copy:
        blank = np.isnan([numbers[name] for name in factors]).any(axis=0)
        alone = float(np.mean(blank & ~np.isnan(numbers[target])))
        derivation = Derivation(_written(constant, factors), plain.inputs, found=True)
        yield (
            (round(tight, 1), variables[target].support.decimals is None, -step, -alone),
            target,
            derivation,
        )


def _constants(product: Floats, y: Floats, step: float) -> list[float]:
    """The factor to ever more digits, also as a divisor, and as if the column were cut short."""
    large = np.abs(product) >= np.median(np.abs(product[product != 0]))
    estimates = [float(np.median((y[large] + own) / product[large])) for own in (0, step / 2)]
    return [
        float(f"{(own or 1.0) ** sign:.{digits}g}") ** sign
        for digits in range(1, 13)
        for own in estimates
        for sign in (1, -1)
    ]


def _written(constant: float, factors: Powers) -> str:
    """
    >>> _written(1e4, {"weight": 1, "height": -2}), _written(1 / 12, {"pay": 1})
    ('10000 * weight / height^2', 'pay / 12')
    """
    above, below = (
        [quoted(n) + f"^{abs(p)}" * (abs(p) > 1) for n, p in factors.items() if p * sign > 0]
        for sign in (1, -1)
    )
    factor, divisor = f"{constant:.12g}", f"{1 / constant:.12g}"
    if above and len(divisor) < len(factor):
        below.append(divisor)
    elif constant != 1 or not above:
        above.insert(0, factor)
    return " / ".join([" * ".join(above), *below])
