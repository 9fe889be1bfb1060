"""edgeR's quasi-likelihood F test, with deviances adjusted for small counts (Chen et al. 2025).

A count's variance is a gene's quasi-dispersion times mean + dispersion * mean^2. The dispersion is
common to all genes, and the quasi-dispersions are moderated as limma moderates variances.
"""

import math

import numpy as np
import pandas as pd
from scipy import special

from cellkin._kernels.glm import count_dispersion, count_rates, quasi_deviance
from cellkin._matrix.columns import Columns
from cellkin.differential.design import Codes, DesignMatrix
from cellkin.differential.edger.dispersions import FIRST_DISPERSION, LEAST_TOTAL, log_abundances
from cellkin.differential.edger.fit import CountFit
from cellkin.differential.empirical_bayes import f_tail, moderated
from cellkin.differential.smoothing import (
    adaptive_span,
    lowess,
    quantile,
    refined,
    rising_order,
    spline_peaks,
)
from cellkin.errors import InputError
from cellkin.normalization.libraries import Floats

_WIDE_GRID, _STEP, _GENES_TO_START = 4.0 ** np.arange(-10, 2), 1.2, 160
_TYPICAL_QUANTILE, _TYPICAL_SPAN = 0.9, 0.5
# The adjustments are computed at these log means, and read from a table this many times as fine.
_LOG_MEANS, _FINER = np.arange(-24, 12.1, 0.4), 32


class QuasiFit(CountFit):
    def __init__(
        self,
        levels: pd.Index,
        groups: Codes,
        design: DesignMatrix,
        counts: Columns,
        libraries: Floats,
    ) -> None:
        super().__init__(levels, groups, design, counts, libraries)
        abundances = log_abundances(counts, libraries, FIRST_DISPERSION)
        dispersion = _dispersion_of_abundant_genes(design, counts, libraries, abundances)
        table, order = _adjustments(dispersion), rising_order(abundances)
        rising = abundances[order]

        def residuals(block: Floats, rates: Floats, typical: float) -> Floats:
            """Counts over the `typical` quasi-dispersion are taken to be negative binomial."""
            place = _LOG_MEANS[0] + math.log(typical), (_LOG_MEANS[1] - _LOG_MEANS[0]) / _FINER
            model = design, block, libraries, rates, dispersion / typical
            return quasi_deviance.adjusted(*model, table, *place)

        def first_round(block: Floats, genes: slice) -> list[Floats]:
            rates = count_rates.fit(design, block, libraries, np.full(block.shape[1], dispersion))
            return [rates, *residuals(block, rates, 1)[1:]]

        def second_round(block: Floats, genes: slice) -> list[Floats]:
            return [*residuals(block, rates[:, genes].copy(), typical)[1:]]

        def full_model(block: Floats, genes: slice) -> list[Floats]:
            dispersions = np.full(block.shape[1], dispersion / typical)
            rates = count_rates.fit(design, block, libraries, dispersions)
            return [self._effects(block, dispersions), *residuals(block, rates, typical)]

        rates, adjusted, df = counts.map(first_round, "Quasi-dispersions")
        typical = _typical_quasi_dispersion(rising, adjusted[order], df[order])
        adjusted, df = counts.map(second_round, "Quasi-dispersions")
        typical = _typical_quasi_dispersion(rising, adjusted[order], df[order])
        effects, plain, adjusted, df = counts.map(full_model, "Models")
        self.dispersions = np.full(self.counts.n_columns, dispersion / typical)
        self._full_model = plain[self.seen], self._estimates(effects.compress(self.seen, axis=1))
        variances, total_df = np.empty((2, len(order)))
        variances[order], total_df[order] = moderated(adjusted[order], df[order], rising, False)
        # A few genes that all fit exactly leave no estimate; the plain model then stands.
        self._variances = np.where(variances > 0, variances, 1)[self.seen]
        self._df = total_df[self.seen]

    def _significance(self, gain: Floats, n_tested: int, genes: slice) -> tuple[Floats, Floats]:
        statistic = gain / n_tested / self._variances[genes]
        return statistic, f_tail(statistic, n_tested, self._df[genes])


def _dispersion_of_abundant_genes(
    design: DesignMatrix, counts: Columns, libraries: Floats, abundances: Floats
) -> float:
    """Their common Cox-Reid estimate. The more data there are, the smaller their share."""
    share = adaptive_span(counts.n_columns * math.sqrt(design.residual_df), 20, 0.02)
    fewer = counts.n_columns - math.ceil(share * counts.n_columns)
    counts = counts.select(abundances >= np.partition(abundances, fewer)[fewer])
    used = counts.totals() >= LEAST_TOTAL
    if not used.any():
        raise InputError(f"No gene has {LEAST_TOTAL} counts in all, so none can be tested.")
    counts = counts.select(used)

    def peak(counts: Columns, grid: np.ndarray) -> float:
        def task(block: Floats, genes: slice) -> list[Floats]:
            rates = count_rates.fit(design, block, libraries, np.full(block.shape[1], grid[0]))
            return [count_dispersion.profile(design, block, libraries, rates, grid)]

        (likelihoods,) = counts.map(task, "Dispersion", passes=len(grid))
        place = spline_peaks(likelihoods.sum(axis=1, keepdims=True))[0]
        return float(grid[0] * (grid[1] / grid[0]) ** place)

    # A few of the genes say where to look for the peak of all. If they mislead, all are asked.
    few = np.arange(counts.n_columns) % math.ceil(counts.n_columns / _GENES_TO_START) == 0
    for guides in (counts.select(few), counts):
        rough = peak(guides, _WIDE_GRID)
        found = peak(counts, rough * _STEP ** np.arange(-2.0, 3))
        if 1 / _STEP < found / rough < _STEP:
            break
    return min(found, _WIDE_GRID[-1])


def _adjustments(dispersion: float) -> Floats:
    """For each mean, the factor and the degrees of freedom that give a count's deviance the mean
    and the variance of a chi-square variable; as the table that the kernel reads."""
    counts, shape = _nodes(dispersion), 1 / dispersion
    # Log-likelihoods, less the terms of the count alone. The rows are the means.
    spreads = np.log1p(np.exp(_LOG_MEANS) * dispersion)[:, None]
    fitted = counts * (_LOG_MEANS[:, None] - spreads) - shape * spreads
    saturated = special.xlogy(counts, counts) - (counts + shape) * np.log1p(counts * dispersion)
    ways = special.gammaln(counts + shape) - special.gammaln(counts + 1)
    chances = fitted + (ways + counts * math.log(dispersion) + np.log(np.gradient(counts)))
    chances -= chances.max(axis=1, keepdims=True)
    chances = np.exp(chances, out=np.zeros_like(chances), where=chances > -200)
    halves, total = saturated - fitted, chances.sum(axis=1)
    mean = np.einsum("mc,mc->m", chances, halves) / total
    variance = np.einsum("mc,mc,mc->m", chances, halves, halves) / total - mean**2
    logs = np.log(np.column_stack([mean / variance, 2 * mean**2 / variance]))
    values = np.exp(refined(logs, _FINER))
    slopes = np.diff(values, axis=0)
    intercepts = values[:-1] - slopes * np.arange(len(slopes))[:, None]
    return np.ascontiguousarray(np.hstack([intercepts, slopes]))


def _nodes(dispersion: float) -> Floats:
    """Counts that lie close beside their standard deviation stand for those in between."""
    highest = math.exp(_LOG_MEANS[-1])
    nodes, count, end = [0.0], 0.0, highest + 30 * math.sqrt(highest + dispersion * highest**2)
    while count < end:
        count += max(min(0.5 * math.sqrt(count + dispersion * count**2), count / 16), 1)
        nodes.append(count)
    return np.array(nodes)


def _typical_quasi_dispersion(abundances: Floats, deviances: Floats, df: Floats) -> float:
    """A high quantile of their trend, which is fitted to fourth roots as voom's is. At least 1."""
    known = df > 1e-6
    if known.sum() < 2:
        return 1.0
    abundances, roots = abundances[known], np.sqrt(np.sqrt(deviances[known] / df[known]))
    trend = np.interp(abundances, *lowess(abundances, roots, _TYPICAL_SPAN))
    return max(quantile(trend, _TYPICAL_QUANTILE), 1) ** 4
