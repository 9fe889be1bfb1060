"""Shrunken fold changes, against a search of the posterior and against the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import cellkin as ck
from cellkin._matrix.columns import Columns
from cellkin.differential.deseq2.shrinkage import prior_scale, shrunken
from cellkin.differential.design import DesignMatrix

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(("n_batches", "b"), [(2, 0), (4, 0), (2, None)])
def test_the_mode_is_the_highest_of_the_posterior(n_batches, b):
    rng = np.random.default_rng(n_batches)
    group, batch, sizes = (
        np.arange(12) % 3,
        np.arange(12) * n_batches // 12,
        rng.lognormal(0, 0.3, 12),
    )
    means = np.outer(sizes, np.geomspace(2, 200, 11)) * np.exp(
        np.outer(group == 1, np.linspace(2, -1, 11))
    )
    counts, dispersion, scale = rng.negative_binomial(8, 8 / (8 + means)), 0.125, 0.1
    design = DesignMatrix([group, batch])
    found = shrunken(
        design, Columns(counts), sizes, np.full(11, dispersion), design.loadings(1, b), scale
    )
    # The last coefficient is group 1 less group 0, or less the mean of groups 0 and 2.
    other = (group == 2) - 1.0 * (group == 0) * (b is None)
    X = np.column_stack([np.eye(n_batches)[batch], other, group == 1])

    def cost(beta, y):
        chances = 1 / (1 + dispersion * sizes * np.exp(X @ beta))
        likelihood = stats.nbinom.logpmf(y, 1 / dispersion, chances).sum()
        return -likelihood - stats.cauchy.logpdf(beta[-1], scale=scale)

    for y, mode, deviation in zip(counts.T, *found, strict=True):
        start = [*[np.log(y.mean())] * n_batches, 0]
        searches = (
            optimize.minimize(
                cost, [*start, side[0]], (y,), bounds=[*[(-9, 9)] * len(start), side], tol=1e-13
            )
            for side in ((-0.2, 0.2), (0.2, 5), (-5, -0.2))
        )
        best = min(searches, key=lambda search: search.fun)
        assert mode == pytest.approx(best.x[-1], abs=1e-3)
        gradient = lambda beta, y=y: optimize.approx_fprime(beta, cost, 1e-6, y)  # noqa: E731
        curvature = optimize.approx_fprime(best.x, gradient, 1e-4)
        assert deviation == pytest.approx(np.linalg.inv(curvature)[-1, -1] ** 0.5, rel=0.01)


@pytest.mark.parametrize(("spread", "expected"), [(0.3, 0.3), (5, 1)])
def test_the_prior_is_as_wide_as_the_true_changes_up_to_one(spread, expected):
    rng = np.random.default_rng(0)
    variances = rng.lognormal(-2, 1, 20_000)
    estimates = rng.normal(0, np.sqrt(spread**2 + variances))
    assert prior_scale(estimates, variances) == pytest.approx(expected, rel=0.03)


def test_shrinking_halves_the_error_and_keeps_large_changes_and_the_pvalues():
    rng = np.random.default_rng(0)
    truth, treated = np.where(np.arange(2000) < 200, rng.normal(0, 2, 2000), 0), np.arange(6) >= 3
    means = rng.lognormal(3, 1.5, 2000) * 2 ** np.outer(treated, truth)
    counts = rng.negative_binomial(10, 10 / (10 + means))
    plain, table = (
        ck.differential_expression(counts, treated, shrink=one) for one in (False, True)
    )
    np.testing.assert_array_equal(
        table[["stat", "pvalue", "padj"]], plain[["stat", "pvalue", "padj"]]
    )
    errors = [np.nanmean((one["log2FoldChange"] - truth) ** 2) for one in (table, plain)]
    assert errors[0] < errors[1] / 2
    clear = plain["stat"].abs() > 8
    assert clear.sum() >= 5
    np.testing.assert_allclose(
        table["log2FoldChange"][clear], plain["log2FoldChange"][clear], rtol=0.06
    )
    assert (table["lfcSE"][plain["baseMean"] > 0] > 0).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("spread", "scale"), [(0, 0.001), (0.5, None), (3, 1)])
def test_the_prior_and_its_bounds_are_those_that_pydeseq2s_changes_imply(spread, scale):
    dds, ds = (pytest.importorskip(f"pydeseq2.{name}") for name in ("dds", "ds"))
    rng, treated = np.random.default_rng(0), np.arange(8) // 4
    control = rng.negative_binomial(10, 10 / (10 + np.tile(rng.lognormal(5, 1, 40), (4, 1))))
    counts = np.vstack([control, rng.poisson(control * rng.lognormal(0, spread, 40))])
    samples, options = pd.DataFrame({"g": list("aaaabbbb")}), {"quiet": True, "n_cpus": 1}
    fit = dds.DeseqDataSet(counts=pd.DataFrame(counts), metadata=samples, design="~g", **options)
    fit.deseq2()
    tests = ds.DeseqStats(fit, contrast=["g", "b", "a"], **options)
    tests.summary()
    changes, errors = tests.results_df[["log2FoldChange", "lfcSE"]].to_numpy().T * np.log(2)
    found = prior_scale(changes, errors**2)
    assert found == pytest.approx(scale, rel=1e-4) if scale else 0.1 < found < 0.9

    tests.lfc_shrink("g[T.b]")
    design = DesignMatrix([treated])
    given = fit.obs["size_factors"].to_numpy(), fit.var["dispersions"].to_numpy()
    modes, _ = shrunken(design, Columns(counts), *given, design.loadings(1, 0), found)
    ratios = modes / np.log(2) / tests.results_df["log2FoldChange"]
    # Under the narrowest prior the changes are near 1e-6, and in proportion to its scale squared.
    assert ratios.median() == pytest.approx(1, rel=0.02)
