"""The numerical parts, each against SciPy or a plain version."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, optimize, special, stats

from cellkin._kernels.glm import count_dispersion, count_rates, exact_test, local_lines
from cellkin.differential.design import DesignMatrix
from cellkin.differential.empirical_bayes import f_tail
from cellkin.differential.multiple_testing import benjamini_hochberg
from cellkin.differential.smoothing import (
    quantile,
    refined,
    rising_order,
    spline_peaks,
    weighted_lowess,
)

pytestmark = pytest.mark.kernels
seeds = st.integers(0, 10_000)


def random_design(rng, n=24):
    """A design with the groups absorbed or not, and its plain matrix."""
    groups, batch, age = (
        np.arange(n) % 3,
        np.arange(n) * rng.integers(2, 6) // n,
        rng.random((n, 1)),
    )
    matrix = np.hstack([np.eye(3)[groups], np.eye(batch.max() + 1)[batch][:, 1:], age])
    return DesignMatrix([groups, batch, age]), matrix


def adjusted_likelihood(matrix, counts, means, dispersion):
    information = matrix.T * (means / (1 + dispersion * means)) @ matrix
    chances = stats.nbinom.logpmf(counts, 1 / dispersion, 1 / (1 + dispersion * means))
    return chances.sum() - np.linalg.slogdet(information)[1] / 2


@given(seeds)
def test_weighted_least_squares(seed):
    rng = np.random.default_rng(seed)
    design, matrix = random_design(rng)
    values, weights = rng.normal(size=(24, 5)), rng.lognormal(size=(24, 5))
    solution = design.solve(values, weights)
    estimates = design.estimates(solution.effects, solution.own, solution.shared)
    for gene in range(5):
        covariance = np.linalg.inv(matrix.T * weights[:, gene] @ matrix)
        coefficients = covariance @ (matrix.T * weights[:, gene] @ values[:, gene])
        np.testing.assert_allclose(
            solution.fitted[design.pattern, gene], matrix @ coefficients, 0, 1e-9
        )
        leverage = np.diag(matrix @ covariance @ matrix.T)
        np.testing.assert_allclose(solution.leverage[design.pattern, gene], leverage)
        for pair, c in (((2, 0), np.array([-1, 0, 1])), ((1, None), np.array([-0.5, 1, -0.5]))):
            found = [part[gene] for part in estimates.contrast(*pair)]
            np.testing.assert_allclose(
                found, [c @ coefficients[:3], c @ covariance[:3, :3] @ c], 0, 1e-9
            )


@given(seeds, st.sampled_from([1e-4, 0.1, 50.0]), st.sampled_from([0.5, 30, 1e6]), st.booleans())
def test_most_likely_rates_zero_the_score(seed, dispersion, level, one_way):
    rng = np.random.default_rng(seed)
    design, matrix = random_design(rng)
    if one_way:
        design, matrix = DesignMatrix(design.terms[:1]), matrix[:, :3]
    counts = rng.poisson(level * rng.lognormal(0, 2, (24, 9))).astype(float)
    sizes, dispersions = rng.lognormal(size=24), np.full(9, dispersion)
    rates = count_rates.fit(design, counts, sizes, dispersions)
    means = rates[design.pattern] * sizes[:, None]
    scores = (counts - means) / (1 + dispersion * means)
    assert (np.abs(matrix.T @ scores) < 1e-6 * np.abs(scores).sum(0) + 1e-9).all()
    shape = 1 / dispersion
    units = special.rel_entr(counts, means) - special.rel_entr(counts + shape, means + shape)
    deviance = count_rates.deviance(design, counts, sizes, rates, dispersions)
    np.testing.assert_allclose(deviance, 2 * units.sum(0), rtol=1e-6)


@pytest.mark.parametrize("level", [2, 100, 1e5])
def test_dispersions_are_at_the_peak_of_the_adjusted_likelihood(level):
    rng = np.random.default_rng(1)
    design, matrix = random_design(rng)
    counts = rng.poisson(level * rng.gamma(2, 0.5, (24, 6))).astype(float)
    sizes, starts = np.ones(24), np.geomspace(1e-6, 10, 6)
    rates = count_rates.fit(design, counts, sizes, np.full(6, 0.5))
    data = (design, counts, sizes, rates)
    peaks = count_dispersion.maximize(*data, starts, 0.5, 1e-8, 24)
    gains = np.subtract(*(count_dispersion.likelihoods(*data, at, 0.5) for at in (peaks, starts)))
    for gene, means in enumerate(np.maximum(rates[design.pattern], 0.5).T):

        def loss(log, gene=gene, means=means):
            return -adjusted_likelihood(matrix, counts[:, gene], means, np.exp(log))

        best = optimize.minimize_scalar(loss, bounds=(-9, 3), options={"xatol": 1e-7})
        assert peaks[gene] == pytest.approx(np.exp(best.x), rel=1e-4)
        assert gains[gene] == pytest.approx(loss(np.log(starts[gene])) - best.fun, 1e-6, 1e-6)


@given(seeds)
def test_counts_keep_their_quantiles_in_a_library_of_another_size(seed):
    rng = np.random.default_rng(seed)
    rates, dispersions = rng.lognormal(2, 3, 50), np.exp(rng.uniform(-7, 4, 50))
    size = rng.lognormal(0, 1.5)
    counts = rng.poisson(size * rates * rng.lognormal(0, 0.2, 50)).astype(float)
    old, new = (
        stats.gamma(mean / (1 + dispersions * mean), scale=1 + dispersions * mean)
        for mean in (size * rates, rates)
    )
    upper = old.sf(counts) < 0.5
    by_gamma = np.where(upper, new.isf(old.sf(counts)), new.ppf(old.cdf(counts)))
    by_normal = rates + (counts - size * rates) * new.std() / old.std()
    found = exact_test.equalized_sums(counts[None], np.array([size]), 1, rates, dispersions)
    np.testing.assert_allclose(found, (by_gamma + by_normal) / 2, rtol=1e-6, atol=1e-7)


def test_beta_binomial_tails():
    low, high, a, b = np.array(
        [[0, 3, 40, 800], [9, 20, 900, 2000], [2, 0.3, 50, 9], [2, 0.3, 70, 9]]
    )
    chances = stats.betabinom((low + high).astype(int), a, b)
    found = exact_test.relative_tails(low, high, a, b)
    np.testing.assert_allclose(found, chances.cdf(low) / chances.pmf(low))


def test_the_spline_peak_is_exact_for_a_cubic_and_stays_at_an_end():
    x = np.arange(21.0)
    cubic = interpolate.CubicSpline([0, 5, 9, 20], [0, 4, 3, -1])
    values = np.column_stack([cubic(x), -((x - 0.3) ** 2), x, np.zeros(21)])
    np.testing.assert_allclose(spline_peaks(values), [cubic.derivative().roots()[0], 0.3, 20, 0])


def test_a_refined_spline_is_exact_for_cubics():
    def cubics(x):
        return np.column_stack([x**3 - 4 * x, 2 - x**2])

    np.testing.assert_allclose(
        refined(cubics(np.arange(9.0)), 4), cubics(np.arange(32) / 4), atol=1e-10
    )


@pytest.mark.parametrize("n_tested", [1, 2, 7, 200])
@pytest.mark.parametrize("df", [0.5, 4.3, 30, 8000, 1e9])
def test_the_tail_of_f(n_tested, df):
    pytest.importorskip("scipy", "1.17")  # In 1.13 its own tail is off by up to 1e-4.
    statistics = np.r_[np.geomspace(1e-12, 1e12, 99), np.linspace(0, 6, 100), np.nan]
    found = f_tail(statistics, n_tested, np.full(200, float(df)))
    np.testing.assert_allclose(found, stats.f.sf(statistics, n_tested, df), 1e-10, 1e-280)


def test_a_test_without_degrees_of_freedom_has_no_pvalue():
    assert np.isnan(f_tail(np.ones(2), np.array([0, 1]), np.array([5.0, 0]))).all()


def plain_local_line(x, y, weights, centre, radius):
    distances = np.abs(x - centre) / radius
    tricubes = np.where(distances <= 0.001, 1, (1 - distances**3) ** 3) * (distances <= 0.999)
    return np.polyfit(x - centre, y, 1, w=np.sqrt(tricubes * weights))[1]


@given(seeds, st.sampled_from([1, 9]))
def test_local_lines_through_long_runs_of_points(seed, decimals):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.lognormal(0, 0.5, 5000).round(decimals))
    y, weights = np.sin(3 * x) + rng.normal(size=5000), rng.random(5000)
    anchors, radii = np.array([0, 255, 256, 2600, 4999]), rng.uniform(2, 4, 5)
    firsts, ends = x.searchsorted(x[anchors] - radii), x.searchsorted(x[anchors] + radii)
    radii[-1], firsts[-1] = x[-1], 0
    np.testing.assert_allclose(
        local_lines.fit(x, y, weights, anchors, radii, firsts, ends),
        [plain_local_line(x, y, weights, *one) for one in zip(x[anchors], radii, strict=True)],
        atol=1e-10,
    )


@given(seeds, st.sampled_from([0.3, 0.7, 1]))
def test_weighted_lowess_reaches_as_far_as_its_share_of_the_weight(seed, span):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.random((3, 40))
    for corner, height in zip(*weighted_lowess(x, y, weights, span), strict=True):
        nearest = np.argsort(np.abs(x - corner))
        held = np.cumsum(weights[nearest])
        radius = abs(x[nearest[held.searchsorted(span * held[-1])]] - corner)
        assert height == pytest.approx(plain_local_line(x, y, weights, corner, radius), abs=1e-9)


@given(st.lists(st.floats(-1e300, 1e300) | st.floats(1, 1 + 1e-14), max_size=99))
def test_rising_order(values):
    order = rising_order(np.array(values, np.float64))
    assert sorted(order) == list(range(len(values)))
    assert [values[i] for i in order] == sorted(values)


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=30), st.floats(0, 1))
def test_quantiles(values, share):
    assert quantile(np.array(values), share) == pytest.approx(np.quantile(values, share))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_benjamini_hochberg_passes_over_nan(pvalues):
    adjusted = benjamini_hochberg(np.array([np.nan, *pvalues]))
    np.testing.assert_allclose(
        adjusted, [np.nan, *stats.false_discovery_control(pvalues)], atol=1e-300
    )
