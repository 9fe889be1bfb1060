"""Gene filters, z-scores, the heat-map recipe and sums of cells."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import cellkin as ck

COUNTS = ck.simulate(8, 300).X
CPM = COUNTS / COUNTS.sum(1, keepdims=True) * 1e6


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, COUNTS.max(0) >= 10),
        ({"min_count": 0}, np.ones(300, bool)),
        ({"rule": "max", "min_count": 50, "min_samples": 4}, (COUNTS >= 50).sum(0) >= 4),
        ({"rule": "mean"}, COUNTS.mean(0) >= 10),
        ({"rule": "cpm", "min_cpm": 100}, CPM.max(0) >= 100),
        ({"rule": "cpm", "min_cpm": 100, "groups": list("aaabbbbb")}, (CPM >= 100).sum(0) >= 3),
        ({"data": "cells"}, (COUNTS > 0).sum(0) >= 3),
        ({"rule": "cells", "min_samples": 8}, COUNTS.all(0)),
    ],
)
def test_filter_rules(container, options, expected):
    np.testing.assert_array_equal(ck.filter_genes(container(COUNTS), **options), expected)


def test_filters_of_logs(container):
    logs = np.array([[0, 2, -1, np.nan, np.nan], [0, 2, 0, 3, np.nan], [0, 2, 0, np.nan, np.nan]])
    assert ck.filter_genes(container(logs), log_base=2).tolist() == [0, 0, 1, 0, 0]
    assert ck.filter_genes(container(logs), log_base=2, data="cells").tolist() == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "median"}, "rule must be one of"),
        ({"min_cpm": 2}, 'min_cpm has no effect.*"cpm"'),
        ({"min_count": -1}, "min_count must be"),
        ({"min_samples": 0}, "min_samples must be"),
        ({"X": np.log1p(COUNTS), "log_base": 2, "rule": "max"}, "needs counts"),
    ],
)
def test_bad_options_of_filters(options, message):
    with pytest.raises(ValueError, match=message):
        ck.filter_genes(**{"X": COUNTS, **options})


def test_zscore(container):
    values = np.random.default_rng(0).normal(size=(7, 6)) * [1, 1, 1, 1, 1e300, 1e-300]
    values[:, 0], values[2, 1], values[:, 2] = 0.1, np.nan, values[:, 2] + 1e8
    X = container(values)
    result = ck.zscore(X)
    assert isinstance(result, pd.DataFrame) == isinstance(X, pd.DataFrame | anndata.AnnData)
    expected = stats.zscore(values[:, 1:] / [1, 1, 1, 1e300, 1e-300], ddof=1, nan_policy="omit")
    np.testing.assert_allclose(result, np.column_stack([np.zeros(7), expected]), atol=1e-7)
    with pytest.raises(ValueError, match="infinite in row 1, column 0"):
        ck.zscore([[1, 2], [np.inf, 3]])


def test_normalize_drops_unusable_genes_before_it_takes_library_sizes(container):
    good = COUNTS[:, COUNTS.any(0)]
    bad = np.full((8, 3), 5000.0)
    bad[:, 0], bad[1, 1], bad[2, 2] = 0, np.nan, np.inf
    expected = stats.zscore(ck.log_cpm(good, prior_count=1), ddof=1)
    np.testing.assert_allclose(ck.normalize(container(np.hstack([bad, good]))), expected, atol=1e-9)


def test_normalize_gives_zeros_for_genes_that_only_follow_the_depth():
    np.testing.assert_array_equal(ck.normalize(np.outer([1, 3, 7, 11], [5, 20, 333])), 0)


def test_normalize_of_named_or_most_variable_genes(container):
    whole = ck.normalize(pd.DataFrame(COUNTS + (COUNTS.sum(0) == 0)))
    X = container(COUNTS + (COUNTS.sum(0) == 0))
    np.testing.assert_allclose(ck.normalize(X, genes=[40, 3]), whole[[40, 3]], atol=1e-12)
    variances = np.var(np.asarray(ck.log_cpm(X, prior_count=1)), axis=0)
    most_variable = np.sort(np.argsort(variances)[-10:])
    np.testing.assert_allclose(ck.normalize(X, genes=10), whole[most_variable], atol=1e-12)


def test_normalize_keeps_logs_with_missing_values():
    logs = pd.DataFrame({"a": [1, np.nan, 3.5], "gone": np.nan, "b": [-1, 0, 1.0]})
    expected = pd.DataFrame({"a": [-(0.5**0.5), np.nan, 0.5**0.5], "b": [-1, 0, 1.0]})
    pd.testing.assert_frame_equal(ck.normalize(logs, log_base=2), expected)
    assert list(ck.normalize(logs, log_base=2, genes=1)) == ["a"]
    with pytest.raises(ValueError, match="'gone' has values that are not finite"):
        ck.normalize(logs, log_base=2, genes=["gone"])


def test_pseudobulk_sums_without_overflow(container):
    counts = np.minimum(COUNTS, 255).astype(np.uint8)
    sums = ck.pseudobulk(container(counts), ["b", "a", "b", None, "a", "b", "a", "a"])
    assert list(sums.obs_names) == ["a", "b"]
    assert sums.obs["n_cells"].tolist() == [4, 3]
    np.testing.assert_array_equal(sums.X, [counts[[1, 4, 6, 7]].sum(0), counts[[0, 2, 5]].sum(0)])


def test_pseudobulk_keeps_what_describes_the_sums(tmp_path):
    obs = {"donor": list("ppppqqqq"), "type": list("xxyyxxxx"), "sex": list("ffffmmmm")}
    cells = anndata.AnnData(
        sparse.csr_matrix(COUNTS), obs | {"depth": range(8)}, {"id": range(300)}
    )
    sums = ck.pseudobulk(cells, ["donor", "type"])
    assert list(sums.obs_names) == ["p_x", "p_y", "q_x"]
    assert list(sums.obs) == ["donor", "type", "n_cells", "sex"]
    assert sums.obs["sex"].tolist() == ["f", "f", "m"]
    assert sums.var.equals(cells.var)
    assert sums.uns["cellkin"]["data"] == "bulk"
    sums.write_h5ad(tmp_path / "sums.h5ad")


def test_sums_of_fractional_counts_stay_counts():
    cells = np.random.default_rng(0).gamma(2, 5, (200, 50))
    sums = ck.pseudobulk(cells, np.arange(200) % 4, take_logs=False)
    np.testing.assert_array_equal(ck.size_factors(sums), ck.size_factors(sums.X, take_logs=False))
    with pytest.raises(ValueError, match="Cannot tell what the values are"):
        ck.size_factors(sums.X)


def test_pseudobulk_names_stay_distinct():
    sums = ck.pseudobulk([[1], [2]], {"one": ["a_b", "a"], "two": ["c", "b_c"]})
    assert sums.obs_names.is_unique
    assert sums.X.ravel().tolist() == [2, 1]


def test_a_mask_with_gene_names_is_matched_by_them():
    values = pd.DataFrame([[1, 2, 3], [2, 5, 4]], columns=list("xyz"))
    assert list(ck.zscore(values, genes=pd.Series([True, False, False], list("zyx")))) == ["z"]


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(2, 1), (9, 7), (30, 129), (17, 9000)])
def test_zscores_of_every_strip_agree_with_numpy(container, shape):
    rng = np.random.default_rng(0)
    values = rng.normal(5, size=shape)
    values[2:][rng.random(values[2:].shape) < 0.1] = np.nan
    expected = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0, ddof=1)
    sizes = 10.0 ** rng.integers(-300, 300, shape[1])
    np.testing.assert_allclose(ck.zscore(container(values * sizes)), expected, atol=1e-12)


@pytest.mark.kernels
def test_genes_may_come_in_any_order_and_twice(container):
    counts, genes = np.random.default_rng(0).poisson(3.0, (20, 40)), [30, 2, 30, 7]
    for function in (ck.log_cpm, ck.zscore):
        chosen = function(container(counts), genes=genes)
        np.testing.assert_allclose(chosen, function(counts)[:, genes], atol=1e-12)
