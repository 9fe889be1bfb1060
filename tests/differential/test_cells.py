"""Cells: sums by donor, and markers."""

import itertools
import tracemalloc

import anndata
import numpy as np
import pytest
from scipy import sparse

import cellkin as ck
from cellkin.differential.methods import METHODS

de = ck.differential_expression
NUMBERS = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]


@pytest.fixture(scope="module")
def cells():
    adata = ck.simulate(240, 300, data="cells", n_groups=3, depth=300)
    adata.obs["donor"] = list("pqrs") * 60
    adata.obs["cycle"] = np.random.default_rng(0).random(240)
    return adata


def test_cells_need_replicates(cells):
    with pytest.raises(ValueError, match=r'replicate=.*replicate="cells"'):
        de(cells, "group")


@pytest.mark.parametrize("covariates", [None, "donor"])
@pytest.mark.parametrize("method", ["auto", "edger", "limma_trend"])
def test_a_column_of_replicates_tests_their_sums_as_bulk(cells, method, covariates):
    table = de(cells, "group", method=method, replicate="donor", covariates=covariates)
    sums = cells.to_df().groupby([cells.obs["group"], cells.obs["donor"]], observed=True).sum()
    sheet = sums.index.to_frame()
    adjusted = None if covariates is None else sheet["donor"]
    min_count = 0 if method in ("auto", "deseq2") else 10
    expected = de(sums, sheet["group"], method=method, covariates=adjusted, min_count=min_count)
    np.testing.assert_allclose(table[NUMBERS], expected[NUMBERS], rtol=1e-9)


def test_errors_about_replicates(cells):
    with pytest.raises(ValueError, match="'cycle' varies among the cells of one donor"):
        de(cells, "group", replicate="donor", covariates="cycle")
    with pytest.raises(ValueError, match=r"have a group but no replicate .first: 'cell"):
        de(cells, "group", replicate=[None, *cells.obs["donor"][1:]])
    with pytest.raises(ValueError, match="needs replicates"):
        de(cells, "group", replicate="group")
    with pytest.raises(ValueError, match="needs counts, but the values are logarithms"):
        de(cells.X.log1p(), cells.obs["group"], replicate=cells.obs["donor"], log_base=np.e)


@pytest.mark.parametrize("covariates", [None, "donor", ["donor", "cycle"]])
def test_limma_trend_on_sparse_cells_is_that_on_their_log_cpm(cells, covariates):
    table = de(cells, "group", method="limma_trend", replicate="cells", covariates=covariates)
    logs = anndata.AnnData(ck.log_cpm(cells), cells.obs)
    options = {
        "method": "limma_trend",
        "covariates": covariates,
        "log_base": 2,
        "replicate": "cells",
    }
    np.testing.assert_allclose(table[NUMBERS], de(logs, "group", **options)[NUMBERS], 1e-6, 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_markers(cells, method):
    table = de(cells, "group", method=method, replicate="cells").loc["group2"]
    best = table["pvalue"].nsmallest(5).index
    assert cells.var["marker"][best].astype(bool).all()


@pytest.mark.parametrize(
    ("method", "covariate"),
    [("limma_trend", False), ("limma_trend", True), ("deseq2", False), ("voom", False)],
)
def test_sparse_counts_are_never_made_dense(method, covariate):
    rng = np.random.default_rng(0)
    n_cells, n_genes = 1500, 2500
    entries = np.repeat(np.arange(n_cells), 20), rng.integers(n_genes, size=20 * n_cells)
    X = sparse.csr_array((np.ones(20 * n_cells), entries))
    options = {"method": method, "covariates": rng.random(n_cells) if covariate else None}
    tracemalloc.start()
    de(X, np.arange(n_cells) % 2, replicate="cells", n_jobs=1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_cells * n_genes / 3


def test_donors_split_at_random_differ_in_next_to_nothing(data_dir):
    adata = anndata.read_h5ad(data_dir / "single_cell/kang_8donors.h5ad")
    donors = adata.obs["donor"]
    first, *others = donors.unique()
    splits = [donors.isin([first, *three]) for three in itertools.combinations(others, 3)]

    def median_found(replicate):
        tables = (de(adata, split, replicate=replicate) for split in splits)
        return np.median([(table["padj"] < 0.05).sum() for table in tables])

    assert median_found("donor") <= 2
    assert median_found("cells") > 200


def test_pairing_by_donor_finds_more_in_the_glioblastoma_set(data_dir):
    adata = anndata.read_h5ad(data_dir / "single_cell/glioblastoma.h5ad")
    paired = de(adata, "condition", replicate="donor", covariates="donor")
    unpaired = de(adata, "condition", replicate="donor")
    assert (paired["padj"] < 0.05).sum() > (unpaired["padj"] < 0.05).sum()
    from_sums = de(ck.pseudobulk(adata, "sample"), "condition", covariates="donor")
    np.testing.assert_allclose(paired[NUMBERS], from_sums[NUMBERS], rtol=1e-5, atol=1e-8)
