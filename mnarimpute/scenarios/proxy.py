"""The proxy pattern-mixture model, carried out as a shift, a scaling or a tilt of MAR's draws."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mnarimpute.arrays import Flags, Floats
from mnarimpute.candidates import Draw, Predictive
from mnarimpute.constraints.enforcing import Constraints
from mnarimpute.constraints.linking import LinkedColumns
from mnarimpute.constraints.propagation import imputed_parts
from mnarimpute.errors import ScenarioError
from mnarimpute.inference import Mean, Proportion
from mnarimpute.inference.terms import Term
from mnarimpute.inference.variance import ResolvedDesign
from mnarimpute.notices import Notice, notice
from mnarimpute.phrases import level_label, listing
from mnarimpute.scenarios.covariates import (
    effective_rows,
    known_columns,
    least_squares,
    moments,
    probit,
)
from mnarimpute.scenarios.evidence import Proxy
from mnarimpute.scenarios.findings import compared, finding
from mnarimpute.scenarios.kinds import OnItems, Scale, Shift, Tilt
from mnarimpute.scenarios.targets import position
from mnarimpute.streams import stream
from mnarimpute.table.codebook.book import Codebook
from mnarimpute.table.codebook.deriving import roots
from mnarimpute.table.codebook.variable import Variable
from mnarimpute.table.incomplete import IncompleteTable

STRONG, USELESS = 0.4, 0.1  # correlations of an item with its proxy
FEWEST_ANSWERS = 20
INSIDE = 0.95  # of the way from the MAR mean to a bound, which a draw of the mean may go
PILOT_ROWS, PILOT_DRAWS = 400, 64


def g(phi: Any, r: float) -> Any:
    """How many SDs of the item go with one SD of its proxy: r under MAR, and 1/r at φ = 1."""
    return (phi + (1 - phi) * r) / (phi * r + 1 - phi)


def is_yes_no(variable: Variable) -> bool:
    return variable.kind in ("binary", "nominal") and len(variable.support.atoms) == 2


def has_proxy(name: Hashable, codebook: Codebook) -> bool:
    """A yes/no item has one, and so has a number, unless it is derived in bands and cannot move."""
    variable, formula = codebook.variables[name], codebook.derived.get(name)
    banded = formula is not None and formula.levels is not None
    number = variable.labels is None and variable.kind != "nominal"
    return is_yes_no(variable) or (number and not banded)


def is_amount(table: IncompleteTable, item: Hashable) -> bool:
    """A percentage of a height or a score says little: zero is far away, or means nothing."""
    support, observed = table.codebook.variables[item].support, table.observed(item)
    unbounded = support.lower >= 0 and support.upper == np.inf
    return unbounded and not 0 < observed.std() < observed.mean() / 2


class Pattern(NamedTuple):
    """All that the model needs. A yes/no item's mean and SD are those of its probit's latent."""

    mean: float  # of the respondents
    sd: float
    r: float
    distance: float  # of the nonrespondents' mean proxy from the respondents', in SDs
    spread: float | None  # their variance of it over the respondents'; for yes/no items alone

    def nonrespondents(self, phi: Any) -> Any:
        """Their mean, or their share of "yes"."""
        from scipy.special import ndtr

        slope = g(phi, self.r)
        mean = self.mean + slope * self.sd * self.distance
        if self.spread is None:
            return mean
        return ndtr(mean / np.sqrt(np.maximum(1 + slope**2 * (self.spread - 1), 0.1)))


class ItemProxy:
    """The respondents' prediction of one item from the columns that its nonrespondents have."""

    def __init__(self, constraints: Constraints, name: Hashable, sample: ResolvedDesign) -> None:
        table = constraints.table
        variable, j = table.codebook.variables[name], table.names.index(name)
        self.yes_no, self.sample = is_yes_no(variable), sample
        if not has_proxy(name, table.codebook):
            inputs = roots(name, table.codebook.derived)
            if inputs != [name]:
                raise ScenarioError(
                    f"{name!r} is derived in steps from {listing(inputs)}, so it has no proxy. "
                    "Give Proxy an input that has gaps, or use Tilt or Known."
                )
            raise ScenarioError(
                f"{name!r} is neither a number nor a yes/no item, so it has no proxy. Use Tilt or "
                "Known."
            )
        y, self.missing = table.column(name).copy(), np.zeros(len(table.data), bool)
        y[table.rows], self.missing[table.rows] = constraints.given[:, j], constraints.free[:, j]
        self.answered = ~np.isnan(y) & (sample.weights > 0)
        self.missing &= sample.weights > 0
        if self.answered.sum() < FEWEST_ANSWERS or not self.missing.any():
            raise ScenarioError(
                f"A proxy for {name!r} needs {FEWEST_ANSWERS} answers, and a gap that no rule "
                "fixes."
            )
        y = y[self.answered]
        self.y = np.asarray(y == variable.support.atoms[-1], float) if self.yes_no else y
        self.x = known_columns(table, self.missing, [name])
        regression = probit if self.yes_no else least_squares
        self.slopes = regression(self.x[self.answered], self.y, sample.weights[self.answered])

    @cached_property
    def pattern(self) -> Pattern:
        """With r lowered for what so many columns would explain by chance."""
        own = self._pattern(self.slopes.values, self.sample.weights)
        rows = effective_rows(self.sample.weights[self.answered]).sum()
        if self.yes_no:  # the rarer answer limits what is learnt
            rows *= np.sqrt(4 * self.y.var()) * 2 / np.pi
        unexplained = (1 - own.r**2) * (rows - 1) / max(rows - self.slopes.root.shape[1], 1e-9)
        return own._replace(r=float(np.sqrt(max(1 - unexplained, 0))))

    def drawn(self, rng: np.random.Generator) -> Pattern:
        """By a draw of the slopes, and a Bayesian bootstrap of the first-stage units."""
        first = self.sample.stages[0]
        weights = self.sample.weights * rng.exponential(size=len(first.group))[first.unit]
        own = self._pattern(self.slopes.draw(rng), weights)
        return own._replace(r=max(own.r, USELESS / 2))

    def index(self, phi: float) -> float:
        """The bias of the respondents' mean in SDs: g(φ) (x̄_R − X̄) / s_X (Little et al. 2020)."""
        missing, answered = (self.sample.weights @ own for own in (self.missing, self.answered))
        own = self._pattern(self.slopes.values, self.sample.weights)
        return float(-g(phi, own.r) * own.distance * missing / (missing + answered)) if own.r else 0

    def _pattern(self, slopes: Floats, weights: Floats) -> Pattern:
        from scipy.special import ndtri

        proxy, own = self.x @ slopes, weights[self.answered]
        centre, variance = moments(proxy[self.answered], own)
        mean, y_variance = moments(self.y, own)
        if variance <= 1e-20 * (centre**2 + y_variance) or not y_variance:
            return Pattern(mean, 0, 0, 0, None)
        proxy = (proxy - centre) / np.sqrt(variance)
        distance, spread = moments(proxy[self.missing], weights[self.missing])
        seen = proxy[self.answered]
        if not self.yes_no:
            r = np.average(seen * (self.y - mean), weights=own) / np.sqrt(y_variance)
            return Pattern(mean, np.sqrt(y_variance), float(r), distance, None)
        slope = probit(np.column_stack([np.ones(len(seen)), seen]), self.y, own).values[1]
        return Pattern(float(ndtri(mean)), 1, slope / np.hypot(1, slope), distance, spread)


class ProxyDeparture:
    """One item's `Proxy`. `step` is the scenario that carries it out, bar its amount."""

    def __init__(
        self, scenario: Proxy, name: Hashable, predictive: Predictive, sample: ResolvedDesign
    ) -> None:
        self.scenario, self.name, self.predictive = scenario, name, predictive
        self.constraints = constraints = predictive.constraints
        self.column = position(scenario, name, constraints.table)
        self.proxy = ItemProxy(constraints, name, sample)
        rows = constraints.table.rows
        self.weights = sample.weights[rows] * self.proxy.missing[rows]
        variable = constraints.table.variables[self.column]
        self.support, whom = variable.support, {"rows": scenario.rows, "where": scenario.where}
        kind: Any = Scale if is_amount(constraints.table, name) else Shift
        if self.proxy.yes_no:
            kind, whom["level"] = Tilt, variable.values(variable.support.atoms).tolist()[-1]
        self.step: OnItems = kind(name, self._by_group(repeat(1.0)), by=scenario.by, **whom)
        self.stated, self.changes = replace(scenario, y=name), dict[int, float]()

    def prepare(self, cells: Floats, draw: Draw) -> None:
        """Learn what MAR gives the nonrespondents, from its (m, gaps) imputations."""
        linked = LinkedColumns.of(self.constraints, [self.name])
        edits, free = linked.constraints.edits, linked.constraints.free
        j, imputations = linked.constraints.table.names.index(self.name), map(linked.values, cells)
        pairs = ((own, imputed_parts(edits, np.nan_to_num(own), free)) for own in imputations)
        y, parts = np.array([(own[:, j], part[:, j]) for own, part in pairs]).swapaxes(0, 1)
        weights = self.weights * ~np.isnan(y)  # an imputed filter may rule the question out
        y = np.nan_to_num(y) if not self.proxy.yes_no else y == self.support.atoms[-1]
        self.under_mar = float(np.average(y, weights=weights))
        self.scaled = float(np.average(parts, weights=weights))  # what a `Scale` acts on
        if self.proxy.yes_no:
            self.chances = self._chances(draw)

    def resolved(self, drawn: Proxy, seed: int, t: int) -> OnItems:
        """The step of imputation t, for the `drawn` φ."""
        phis = drawn.amounts[:-1]
        if phis.any() and self.proxy.pattern.r < USELESS:
            raise ScenarioError(
                f"{self.scenario!r} has no answer: the other columns all but fail to predict "
                f"{self.name!r}, so they say nothing of its nonrespondents. Add covariates, or use "
                "Tilt, Scale or Shift."
            )
        changes = np.zeros(len(phis))
        if phis.any():
            own, centre = (
                self.proxy.drawn(stream(seed, f"proxy {self.name}", t)),
                self.proxy.pattern,
            )
            # The mixture's MAR mean is not quite the proxy's. At φ = 1 it plays no part.
            weight = phis * centre.r / (phis * centre.r + 1 - phis)
            changes = own.nonrespondents(phis) - own.nonrespondents(0)
            changes += weight * (centre.nonrespondents(0) - self.under_mar)
        ends = (0, 1) if self.proxy.yes_no else (self.support.lower, self.support.upper)
        changes = changes.clip(*INSIDE * (np.array(ends) - self.under_mar))
        self.changes[t] = float(changes.mean())
        amounts = self._by_group([self._amount(change) for change in changes])
        return replace(self.step, **{self.step.parameter: amounts})

    def out_of_reach(self) -> ScenarioError:
        return ScenarioError(
            f"{self.scenario!r} cannot be reached: bounds and rules keep {self.name!r} from the "
            "mean that the model gives it. Try a smaller phi."
        )

    def warnings(self) -> Iterator[Notice]:
        if any(self.changes.values()) and (r := self.proxy.pattern.r) < STRONG:
            yield notice("weak proxy", column=self.name, r=r, enough=STRONG)

    def findings(self) -> Iterator[Notice]:
        change = float(np.mean([self.changes[t] for t in sorted(self.changes)]))
        own = self.scenario
        if change and own.by is None and own.where is None and own.rows == "all":
            name: Any = self.name
            subject, term = str(name), Term.of("mean", str(name), [name])
            term.estimand = Mean(name)
            if isinstance(self.step, Tilt):
                subject = f"{name} = {level_label(self.step.level)}"
                term = Term.of("proportion", subject, [name], self.step.level)
                term.estimand = Proportion(name)
            sentence = compared(subject, self.under_mar + change, self.under_mar, self.proxy.yes_no)
            rows = min(self.proxy.answered.sum(), self.proxy.missing.sum())
            yield finding(sentence, int(rows), term)

    def _by_group(self, amounts: Any) -> Any:
        if self.scenario.by is None:
            return next(iter(amounts))
        return dict(zip(self.scenario.amount, amounts, strict=False))

    def _amount(self, change: float) -> float:
        if isinstance(self.step, Scale):
            return max(1 + change / self.scaled, 1 - INSIDE) if self.scaled > 0 else 1
        return self._log_odds(change) if self.proxy.yes_no and change else float(change)

    def _log_odds(self, change: float) -> float:
        """The tilt that changes the nonrespondents' share by so much."""
        from scipy.optimize import brentq
        from scipy.special import expit, logit

        chances, weights = self.chances
        target = np.clip(np.average(chances, weights=weights) + change, 0.002, 0.998)

        def miss(gamma: float) -> float:
            return float(np.average(expit(logit(chances) + gamma), weights=weights) - target)

        return float(brentq(miss, -30, 30))

    def _chances(self, draw: Draw) -> tuple[Floats, Floats]:
        """Some nonrespondents' chances of "yes" under MAR, and their weights."""
        rows, parts = self.predictive.in_order(self.weights > 0, PILOT_ROWS), []
        for batch in self.predictive.candidates(draw, rows, np.arange(PILOT_DRAWS)):
            y = batch.values[..., self.column]
            asked: Flags = batch.valid & ~np.isnan(y)
            yes = (asked & (y == self.support.atoms[-1])).sum(axis=1)
            weights = self.weights[batch.rows] * (asked.mean(axis=1) + 1e-9)
            parts.append(((yes + 0.25) / (asked.sum(axis=1) + 0.5), weights))
        chances, weights = map(np.concatenate, zip(*parts, strict=True))
        return chances, weights
