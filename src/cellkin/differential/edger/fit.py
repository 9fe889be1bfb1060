"""edgeR's exact test (Robinson and Smyth 2008) and likelihood ratio test (McCarthy et al. 2012)."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from cellkin._kernels.glm import count_rates, count_scoring, exact_test
from cellkin._matrix.columns import Columns
from cellkin.differential.design import Codes, DesignMatrix, Estimates
from cellkin.differential.edger.dispersions import tagwise_dispersions, with_prior_count
from cellkin.differential.fit import DifferentialFit, Test, chi_square_tail, spread
from cellkin.differential.multiple_testing import benjamini_hochberg
from cellkin.normalization.libraries import Floats, geometric_mean

_PRIOR_COUNT = 0.125  # keeps fold changes finite; the tests do without it
_BIG_COUNT = 900


class CountFit(DifferentialFit):
    """A negative-binomial model whose `dispersions` a subclass sets, and tests on its deviance."""

    dispersions: Floats

    def __init__(
        self,
        levels: pd.Index,
        groups: Codes,
        design: DesignMatrix,
        counts: Columns,
        libraries: Floats,
    ) -> None:
        self.seen = counts.totals() > 0
        self.design, self.counts, self.libraries = design, counts.select(self.seen), libraries
        shares = geometric_mean(libraries) / libraries / design.n_samples
        (means,) = self.counts.map(lambda block, _: [np.einsum("j,jn->n", shares, block)], "Means")
        super().__init__(levels, groups, spread(means, self.seen, 0))

    @abstractmethod
    def _significance(self, gain: Floats, n_tested: int, genes: slice) -> tuple[Floats, Floats]:
        """The statistics and p-values of a fall in deviance by so many coefficients."""

    def _test(self, a: int, b: int | None) -> Test:
        null = self.design.reduced or self.design.without_contrast(a, b)
        deviances, estimates = self._full_model

        def task(block: Floats, genes: slice) -> tuple[Floats, Floats]:
            gain = self._deviances(null, block, self.dispersions[genes]) - deviances[genes]
            n_tested = null.residual_df - self.design.residual_df
            return self._significance(np.maximum(gain, 0), n_tested, genes)

        statistic, pvalues = self.counts.map(task, "Tests")
        change = estimates.contrast(a, b)[0]
        return self._for_all_genes(change, spread(statistic, self.seen, 0), pvalues)

    def _for_all_genes(self, change: Floats, statistic: Floats, pvalues: Floats) -> Test:
        change, pvalues = spread(change, self.seen, 0), spread(pvalues, self.seen, 1)
        no_error = np.full(len(self.seen), np.nan)
        return Test(change, no_error, statistic, pvalues, benjamini_hochberg(pvalues))

    def _each_against_rest(self) -> list[Test]:
        # Each is a long pass over the counts, so the threads are better spent inside it.
        return [self._test(position, None) for position in range(len(self.groups))]

    def _deviances(self, design: DesignMatrix, block: Floats, dispersions: Floats) -> Floats:
        rates = count_rates.fit(design, block, self.libraries, dispersions)
        return count_rates.deviance(design, block, self.libraries, rates, dispersions)

    def _effects(self, block: Floats, dispersions: Floats) -> Floats:
        """Each group's log2 level, from counts with a prior count added."""
        fit_rates = count_rates.fit if self.design.is_one_way else count_scoring.fit_damped
        padded = with_prior_count(block, self.libraries, _PRIOR_COUNT)
        logs = np.log2(np.maximum(fit_rates(self.design, *padded, dispersions), 1e-300))
        return self.design.of_patterns.solve(logs).effects

    def _estimates(self, effects: Floats) -> Estimates:
        no_variance = np.zeros((self.design.n_groups, 1))
        return self.design.estimates(effects, no_variance, no_variance[:, None])

    @cached_property
    def _full_model(self) -> tuple[Floats, Estimates]:
        """Its deviances and its estimates."""

        def task(block: Floats, genes: slice) -> tuple[Floats, Floats]:
            given = block, self.dispersions[genes]
            return self._deviances(self.design, *given), self._effects(*given)

        deviances, effects = self.counts.map(task, "Models")
        return deviances, self._estimates(effects)


class EdgeFit(CountFit):
    """With `exact`, a pair of groups without covariates gets the exact test."""

    def __init__(
        self,
        levels: pd.Index,
        groups: Codes,
        design: DesignMatrix,
        counts: Columns,
        libraries: Floats,
        exact: bool,
    ) -> None:
        super().__init__(levels, groups, design, counts, libraries)
        self.exact = exact and len(design.terms) == 1
        self.dispersions = tagwise_dispersions(design, self.counts, libraries)

    def _significance(self, gain: Floats, n_tested: int, genes: slice) -> tuple[Floats, Floats]:
        return gain, chi_square_tail(gain, n_tested)

    def _test(self, a: int, b: int | None) -> Test:
        if not self.exact or b is None:
            return super()._test(a, b)
        change, pvalues = self._exact_test(a, b)
        return self._for_all_genes(change, np.full(len(self.seen), np.nan), pvalues)

    def _exact_test(self, a: int, b: int) -> list[Floats]:
        members = [np.flatnonzero(self.design.terms[0] == group) for group in (a, b)]
        rows, (n_a, n_b) = np.concatenate(members), map(len, members)
        libraries, sides = self.libraries[rows], (slice(n_a), slice(n_a, None))
        apart, pooled = (
            DesignMatrix([np.repeat([0, 1], [n_a, n_b])]),
            DesignMatrix([np.zeros_like(rows)]),
        )
        common = geometric_mean(libraries)

        def task(block: Floats, genes: slice) -> list[Floats]:
            block, dispersions = block[rows], self.dispersions[genes]
            padded = with_prior_count(block, libraries, _PRIOR_COUNT)
            rate_a, rate_b = count_rates.fit(apart, *padded, dispersions)
            (rates,) = count_rates.fit(pooled, block, libraries, dispersions)
            sum_a, sum_b = (
                exact_test.equalized_sums(block[side], libraries[side], common, rates, dispersions)
                for side in sides
            )
            return [np.log2(rate_a / rate_b), _double_tail(sum_a, sum_b, n_a, n_b, dispersions)]

        return self.counts.map(task, "Exact tests")


def _double_tail(sum_a: Floats, sum_b: Floats, n_a: int, n_b: int, dispersions: Floats) -> Floats:
    """Twice the chance of so uneven a split of each gene's counts, given their total."""
    whole_a, whole_b = np.maximum(np.rint(sum_a), 0), np.maximum(np.rint(sum_b), 0)
    big = (whole_a > _BIG_COUNT) & (whole_b > _BIG_COUNT)
    sum_a, sum_b = np.where(big, sum_a, whole_a), np.where(big, sum_b, whole_b)
    tails = np.empty(len(big))
    tails[big] = _beta_tail(sum_a[big], sum_b[big], n_a, n_b, dispersions[big])
    tails[~big] = _beta_binomial_tail(sum_a[~big], sum_b[~big], n_a, n_b, dispersions[~big])
    return np.minimum(2 * tails, 1)


def _beta_binomial_tail(a: Floats, b: Floats, n_a: int, n_b: int, dispersions: Floats) -> Floats:
    a_is_low = a * n_b < b * n_a
    low, high = np.where(a_is_low, [a, b], [b, a])
    shape_low, shape_high = np.where(a_is_low, [[n_a], [n_b]], [[n_b], [n_a]]) / dispersions

    def log_ways(count: Floats, shape: Floats) -> Floats:
        return special.gammaln(count + shape) - special.gammaln(shape) - special.gammaln(count + 1)

    chance = log_ways(low, shape_low) + log_ways(high, shape_high)
    chance -= log_ways(low + high, shape_low + shape_high)
    tails = np.exp(chance) * exact_test.relative_tails(low, high, shape_low, shape_high)
    return np.where(a * n_b == b * n_a, 0.5, tails)


def _beta_tail(a: Floats, b: Floats, n_a: int, n_b: int, dispersions: Floats) -> Floats:
    """For large counts, the share of group a is as good as a beta variable."""
    mean = (a + b) / (n_a + n_b)
    shape = mean / (1 + dispersions * mean)
    below = special.betainc(n_a * shape, n_b * shape, (a + 0.5) / (a + b))
    high = below > 0.5
    below[high] = special.betainc(n_b * shape[high], n_a * shape[high], ((b + 0.5) / (a + b))[high])
    return below
