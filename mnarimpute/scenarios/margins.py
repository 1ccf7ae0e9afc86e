"""Known values as sums over rows, so that any completion of a row can be scored."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from mnarimpute.arrays import Flags, Floats
from mnarimpute.errors import DataWarning, ScenarioError
from mnarimpute.inference import Design, analyse
from mnarimpute.inference.known import KnownValue, inverse_of, known_values, quantile_share
from mnarimpute.inference.samples import Samples
from mnarimpute.inference.tables import ColumnReader, Frames, Tables
from mnarimpute.inference.terms import Term
from mnarimpute.phrases import four_digits, level_label
from mnarimpute.scenarios.evidence import Known
from mnarimpute.scenarios.findings import compared
from mnarimpute.scenarios.tilting import is_heavy

MOST_MARGINS = 100
MOST_TIED = 0.05  # of the weight, at a known quantile
ROUNDING = 0.25  # standard errors, by which known values may disagree with each other


class Cells(NamedTuple):
    """What one term reads in some rows. All are zero outside its domain."""

    inside: Flags
    y: Floats  # for a share, whether the row has the level
    x: Floats  # the denominator: 1, or a ratio's column


def read_cells(terms: Sequence[Term], frame: pd.DataFrame) -> Iterator[Cells]:
    reader = cache(partial(ColumnReader, Frames([frame]), strict=False))
    for term in terms:
        read = reader(term.where)
        inside = np.ones(len(frame), bool) > read.outside(0)
        for name, level in term.by:
            inside &= read.has(name, level, 0)
        if term.statistic == "proportion":
            inside &= read.codes(term.columns[0], 0) >= 0
            y, x = read.has(term.columns[0], term.level, 0) * 1.0, np.ones(len(frame))
        else:
            y, x, *_ = *(read.numbers(name, 0) for name in term.columns), np.ones(len(frame))
            inside &= ~np.isnan(y + x)
        yield Cells(inside, np.where(inside, y, 0), np.where(inside, x, 0))


class KnownMargin(NamedTuple):
    """One known term. It has the value θ where Σ w u(θ) is 0, or for a total where that is θ."""

    known: KnownValue
    centre: float  # of the answers
    unit: float  # of a logarithm, where the tail is too heavy for a plain tilt; otherwise 0
    signed: bool
    indicator: bool  # the column holds only 0 and 1

    @classmethod
    def of(cls, known: KnownValue, cells: Cells) -> "KnownMargin":
        y = cells.y[cells.inside]
        heavy = known.term.statistic not in ("proportion", "quantile") and (
            is_heavy(y) or (y.min() < 0 and is_heavy(-y))
        )
        unit = (np.median(abs(y[y != 0])) if y.min() < 0 else y[y > 0].min()) if heavy else 0
        indicator = len(known.term.columns) == 1 and bool(np.isin(y, (0, 1)).all())
        margin = cls(known, 0, float(unit), bool(y.min() < 0), indicator)
        return margin._replace(centre=float(margin.statistic(cells)[cells.inside].mean()))

    @property
    def adds_up(self) -> bool:
        return self.known.term.statistic in ("total", "sum")

    def parts(self, cells: Cells, theta: float) -> Floats:
        """u(θ) of each row."""
        if self.known.term.statistic == "quantile":
            return (self._below(cells, theta) - quantile_share(self.known.term)) * cells.x
        return cells.y if self.adds_up else cells.y - theta * cells.x

    def statistic(self, cells: Cells) -> Floats:
        """s(y), on which the row is tilted."""
        y = cells.y
        if self.known.term.statistic == "quantile":
            y = self._below(cells, self.known.value)
        elif self.unit:
            y = np.arcsinh(y / self.unit) if self.signed else np.log(np.maximum(y / self.unit, 1))
        # A total grows when a row joins its domain, and a mean only if the row is above average.
        return np.asarray((y - self.centre * (not self.adds_up)) * cells.inside)

    def value(self, cells: Cells, weights: Floats) -> float:
        """The term on one whole table."""
        if self.known.term.statistic == "quantile":
            share, own = quantile_share(self.known.term), (weights * cells.inside).clip(0)
            return float(np.quantile(cells.y, share, weights=own, method="inverted_cdf"))
        return float(weights @ cells.y / (1 if self.adds_up else weights @ cells.x))

    def compared(self, now: float, before: float) -> str:
        """The nonrespondents' mean or share, beside that under MAR."""
        term = self.known.term
        name, share = term.columns[0], self.indicator or term.statistic == "quantile"
        subject = " per ".join(map(str, term.columns))
        if term.statistic == "proportion":
            subject = f"{name} = {level_label(term.level)}"
        elif term.statistic == "quantile":
            subject = f"{name} below the known {100 * quantile_share(term):g}% quantile"
        elif share and not set("<=>").intersection(subject):
            subject += " = 1"
        levels = (str(n) if n == term.where else f"{n} = {level_label(v)}" for n, v in term.domain)
        return compared(subject, now, before, share, " and ".join(levels))

    @staticmethod
    def _below(cells: Cells, theta: float) -> Floats:
        return np.asarray((np.sign(theta - cells.y) + 1) / 2)


class MarginSet:
    """The known terms of a scenario, with what the design and the MAR tables say of them."""

    def __init__(self, scenario: Known, under_mar: Tables, design: Design | None) -> None:
        self.scenario, self.under_mar, asked = scenario, under_mar, list(scenario.margins)
        read = [own.columns(under_mar.columns) for own in asked]
        for names in read:
            if not set(names).intersection(under_mar.varying):
                raise ScenarioError(
                    f"{scenario!r} touches no cell of {names}, where nothing is imputed. Calibrate "
                    "the weights to such a value, with Design(totals=...)."
                )
        self.columns = list(dict.fromkeys(name for own in read for name in own))
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # pooling gives them
            estimates = analyse(under_mar, asked, design)
        terms = [term for term in estimates.terms if isinstance(term, Term)]
        self.known = [
            entry
            for own, given in scenario.margins.items()
            for entry in known_values(own, [t for t in terms if t.estimand is own], given)
        ]
        self.terms = [entry.term for entry in self.known]
        if len(set(self.terms)) < len(self.terms) or len(self.terms) > MOST_MARGINS:
            raise ScenarioError(f"Known takes up to {MOST_MARGINS} terms, and each only once.")
        places = [terms.index(term) for term in self.terms]
        # Without weights, a sum is of the rows given, and has no sampling error.
        sampled = np.array([term.statistic != "sum" for term in self.terms])
        self.sampling = np.nan_to_num(estimates.covariance[np.ix_(places, places)])
        self._require_uncalibrated(design, under_mar)
        self.values = np.array([entry.value for entry in self.known])
        self.outside = np.diag([entry.error**2 for entry in self.known])
        under = estimates.values[:, places]
        spread = self.sampling + self.outside + np.cov(np.nan_to_num(under).T, ddof=0)
        start = np.nanmean(under, axis=0)
        self._require_agreement(start, spread)
        self.expected = (self.values - start) ** 2 < 1.96**2 * spread.diagonal()  # under MAR
        self.sampling *= np.outer(sampled, sampled)
        self.weights = Samples(under_mar, design and design.without_replicates())(0).weights
        cells = list(read_cells(self.terms, under_mar.table(0, self.columns)))
        for term, own in zip(self.terms, cells, strict=True):
            if not (own.inside & (self.weights != 0)).any():
                raise ScenarioError(
                    f"Too few rows are in the domain of {term}. Merge small levels."
                )
        self.margins = list(map(KnownMargin.of, self.known, cells))
        self.slopes = np.array(list(map(self._slope, self.margins, cells)))

    def targets(self, scores: Floats) -> Floats:
        """What a complete sample might give, from (m, terms) standard normal `scores`."""
        covariance = self.sampling + self.outside
        sd = np.sqrt(covariance.diagonal())
        sizes, directions = np.linalg.eigh(covariance / (np.outer(sd, sd) + 1e-300))
        root = (directions * np.sqrt(sizes.clip(0))) @ directions.T
        return np.asarray(self.values + scores @ root * sd)

    def _slope(self, margin: KnownMargin, cells: Cells) -> float:
        """How much the term grows with Σ w u."""
        term, value = margin.known.term, margin.known.value
        if term.statistic != "quantile":
            return 1.0 if margin.adds_up else float(1 / (self.weights @ cells.x))
        weights = (self.weights * cells.inside).clip(0)
        if weights @ (cells.y == value) > MOST_TIED * weights.sum():
            raise ScenarioError(
                f"Many rows have {term.columns[0]!r} = {value:g}, so that quantile does not settle "
                f'the distribution. Give a share, as in Mean("{term.columns[0]} <= {value:g}").'
            )
        shares = np.clip(quantile_share(term) + np.array([-0.1, 0.1]), 0, 1)
        ends = np.quantile(cells.y, shares, weights=weights, method="inverted_cdf")
        return float(-(np.ptp(ends) or 1) / np.ptp(shares) / weights.sum())

    def _require_uncalibrated(self, design: Design | None, tables: Tables) -> None:
        calibrated = design.calibration_columns(tables.columns) if design else []
        for term, variance in zip(self.terms, self.sampling.diagonal(), strict=True):
            if variance == 0 and set(term.reads) <= set(calibrated):
                raise ScenarioError(
                    f"The design's totals already fix {term}, so no imputation can change it. "
                    "Leave it out of totals=, for it to say how nonrespondents differ."
                )

    def _require_agreement(self, start: Floats, covariance: Floats) -> None:
        """Shares and parts add up in every table, so their known values must too."""
        possible = start + covariance @ inverse_of(covariance) @ (self.values - start)
        sd = np.sqrt(covariance.diagonal())
        if (off := (abs(possible - self.values) > ROUNDING * sd) & (sd > 0)).any():
            listed = zip(self.terms, possible, off, strict=True)
            nearest = ", ".join(f"{t} = {four_digits(v)}" for t, v, wrong in listed if wrong)
            raise ScenarioError(
                f"The values of {self.scenario!r} conflict, as shares or parts that do not add up "
                f"do. The nearest that agree are {nearest}. Correct them, or leave one out."
            )
