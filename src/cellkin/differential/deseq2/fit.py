"""DESeq2 with its defaults: shrunken dispersions, and tests on them (Love et al. 2014)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from cellkin._kernels.glm import count_dispersion, count_rates, count_scoring
from cellkin._matrix.columns import Columns
from cellkin.differential.deseq2.outliers import REPLICATES_TO_FLAG, find_outliers
from cellkin.differential.deseq2.prior import LEAST_DISPERSION, DispersionPrior, dispersion_prior
from cellkin.differential.deseq2.shrinkage import prior_scale, shrunken
from cellkin.differential.design import Codes, DesignMatrix
from cellkin.differential.fit import DifferentialFit, Test, chi_square_tail, spread
from cellkin.differential.multiple_testing import filter_independently
from cellkin.normalization.libraries import Floats

_LEAST_MEAN = 0.5
_OUTLYING_SDS = 2
# A likelihood counts as level if a unit step in log dispersion, up or down, gains less than this.
# Both are fitted to R's output.
_LEVEL_UPWARDS, _LEVEL_DOWNWARDS = 0.014, 0.007


class _Genes(NamedTuple):
    """The last axis of every field is the genes."""

    base_mean: Floats
    dispersions: Floats
    gain: Floats  # in twice the log-likelihood, over the reduced design
    flagged: NDArray[np.bool_]
    has_counts: NDArray[np.bool_]  # for each group
    effects: Floats
    own: Floats
    shared: Floats


@dataclass(frozen=True, eq=False)
class CountModel:
    """The steps for a block of counts, (samples, genes)."""

    design: DesignMatrix
    sizes: Floats

    @property
    def limits(self) -> tuple[float, float, float]:
        """The least mean, and the least and the greatest dispersion."""
        return _LEAST_MEAN, LEAST_DISPERSION, max(10, self.design.n_samples)

    def rates(self, counts: Floats, dispersions: Floats) -> Floats:
        rates = count_scoring.fit_floored(self.design, counts, self.sizes, dispersions, _LEAST_MEAN)
        unsettled = np.isnan(rates[0])
        if unsettled.any():
            # A trace of a count keeps the rates finite, about as DESeq2's wide prior does.
            counts = counts.compress(unsettled, axis=1) + 2e-5
            most_likely = count_rates.fit(self.design, counts, self.sizes, dispersions[unsettled])
            rates[:, unsettled] = np.maximum(most_likely, 1e-300)
        return rates

    def first_guess(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean normalised counts, dispersions by moments, and the rates that go with them."""
        design = self.design
        normalized = counts / self.sizes[:, None]
        means = normalized.mean(0)
        linear = design.solve(normalized).fitted
        fitted = np.maximum(linear, 1)[design.pattern]
        within = (((normalized - fitted) ** 2 - fitted) / fitted**2).sum(0) / design.residual_df
        excess = normalized.var(0, ddof=1) - np.mean(1 / self.sizes) * means
        overall = excess / np.maximum(means**2, 1e-300)
        dispersions = np.clip(np.minimum(within, overall), *self.limits[1:])
        return means, dispersions, linear if design.is_one_way else self.rates(counts, dispersions)

    def own_dispersions(self, counts: Floats, guesses: Floats, rates: Floats) -> Floats:
        """Each gene's most likely dispersion, unless it is next to no better than the guess."""
        data = (self.design, counts, self.sizes, rates)
        found = count_dispersion.maximize(*data, guesses, *self.limits)
        before = count_dispersion.likelihoods(*data, guesses, _LEAST_MEAN)
        gains = count_dispersion.likelihoods(*data, found, _LEAST_MEAN) - before
        searched = gains >= 1e-6 * np.abs(before)

        # Towards zero the likelihood levels out. A guess on that plain stands, as it does in R.
        far = searched & ((found > math.e * guesses) | (found < guesses / math.e))
        if far.any():
            counts, rates = counts.compress(far, axis=1), rates.compress(far, axis=1)
            data, up = (self.design, counts, self.sizes, rates), (found > guesses)[far]
            steps = guesses[far] * np.where(up, math.e, 1 / math.e)
            gains = count_dispersion.likelihoods(*data, steps, _LEAST_MEAN) - before[far]
            searched[far] = gains > np.where(up, _LEVEL_UPWARDS, _LEVEL_DOWNWARDS)
        return np.where(searched, found, guesses)

    def first_estimates(self, counts: Floats, _: slice) -> tuple[Floats, Floats]:
        means, guesses, rates = self.first_guess(counts)
        return means, self.own_dispersions(counts, guesses, rates)

    def deviances(self, counts: Floats, dispersions: Floats, rates: Floats) -> Floats:
        return count_rates.deviance(self.design, counts, self.sizes, rates, dispersions)

    def shrunken_dispersions(
        self, counts: Floats, means: Floats, rates: Floats, own: Floats, prior: DispersionPrior
    ) -> Floats:
        expected = prior.trend(np.maximum(means, 1e-8))
        starts = np.clip(expected, *self.limits[1:])
        data = (self.design, counts, self.sizes, rates)
        peaks = count_dispersion.maximize(*data, starts, *self.limits, expected, prior.variance)
        return np.where(own > expected * math.exp(_OUTLYING_SDS * prior.scatter), own, peaks)

    def fit(self, counts: Floats, prior: DispersionPrior, own: Floats | None = None) -> _Genes:
        """Given no `own` dispersions, this is the second fit of genes with outliers replaced."""
        design, first_fit = self.design, own is not None
        base_mean, guesses, rates = self.first_guess(counts)
        own = self.own_dispersions(counts, guesses, rates) if own is None else own
        dispersions = self.shrunken_dispersions(counts, base_mean, rates, own, prior)
        rates = self.rates(counts, dispersions)
        means = rates[design.pattern] * self.sizes[:, None]
        weights = 1 / (1 / np.maximum(means, _LEAST_MEAN) + dispersions)
        solution = design.solve(np.log(rates)[design.pattern], weights)
        has_counts = np.stack([counts[design.groups == k].any(0) for k in range(design.n_groups)])
        flagged, gain = np.zeros(len(own), bool), np.zeros(len(own))
        if design.reduced:
            reduced = CountModel(design.reduced, self.sizes)
            gain += reduced.deviances(counts, dispersions, reduced.rates(counts, dispersions))
            gain -= self.deviances(counts, dispersions, rates)
        estimates = solution.effects, solution.own, solution.shared
        genes = _Genes(base_mean, dispersions, gain, flagged, has_counts, *estimates)
        if first_fit and design.replicates.max() >= REPLICATES_TO_FLAG:
            hat = weights * solution.leverage[design.pattern]
            outliers = find_outliers(design, counts, self.sizes, means, hat)
            if outliers.replaced.any():
                again = self.fit(np.ascontiguousarray(outliers.counts), prior)
                for field, new in zip(genes, again, strict=True):
                    field[..., outliers.replaced] = new
            flagged[:] = outliers.flagged
        return genes


class DeseqFit(DifferentialFit):
    """The test is Wald's, or the likelihood ratio if the design has a `reduced` one."""

    def __init__(
        self,
        levels: pd.Index,
        groups: Codes,
        design: DesignMatrix,
        counts: Columns,
        sizes: Floats,
        shrink: bool = False,
    ) -> None:
        self.seen = counts.totals() > 0
        counts, model = counts.select(self.seen), CountModel(design, sizes)
        self.design, self._to_shrink = design, (counts, sizes) if shrink else None
        means, own = counts.map(model.first_estimates, "Dispersions")
        prior = dispersion_prior(means, own, design.residual_df)
        fitted = counts.map(lambda block, genes: model.fit(block, prior, own[genes]), "Models")
        self.genes = _Genes(*fitted)
        self.estimates = design.estimates(self.genes.effects, self.genes.own, self.genes.shared)
        super().__init__(levels, groups, spread(self.genes.base_mean, self.seen, 0))

    def _test(self, a: int, b: int | None) -> Test:
        change, variance = self.estimates.contrast(a, b)
        if self.design.groups.max() >= 0:  # Else the contrast is a slope or an interaction.
            change *= self.genes.has_counts[slice(None) if b is None else [a, b]].any(0)
        error = np.sqrt(variance)
        if reduced := self.design.reduced:
            statistic, n_tested = self.genes.gain, reduced.residual_df - self.design.residual_df
            pvalues = chi_square_tail(np.maximum(statistic, 0), n_tested)
        else:
            statistic = change / error
            pvalues = special.erfc(np.abs(statistic) / math.sqrt(2))
        error *= self.genes.base_mean > 0  # Replacing its outliers can leave a gene no counts.
        if self._to_shrink:
            prior = self.design.loadings(a, b), prior_scale(change, variance)
            change, error = shrunken(self.design, *self._to_shrink, self.genes.dispersions, *prior)
        pvalues[self.genes.flagged] = np.nan
        change, error, statistic, pvalues = (
            spread(values, self.seen)
            for values in (change / math.log(2), error / math.log(2), statistic, pvalues)
        )
        padj = filter_independently(pvalues, self.base_mean)
        return Test(change, error, statistic, pvalues, padj)
