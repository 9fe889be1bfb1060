import pickle

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from threadpoolctl import threadpool_limits

import cellkin as ck
from cellkin._kernels.rows.cross_products import cross_products
from cellkin.errors import InputError


@pytest.fixture(scope="module")
def cells():
    return ck.simulate(600, 400, data="cells", n_groups=4)


@pytest.fixture(scope="module")
def bulk():
    return ck.simulate(12, 3000, n_groups=3, n_batches=2)


def weighted_roots(counts, genes):
    roots = np.sqrt(counts / counts.sum(axis=1, keepdims=True) * 1e4)[:, genes]
    variances = roots.var(axis=0, ddof=1)
    return roots / np.sqrt(variances + 0.3 * variances.mean())


def assert_components_of(values, found):
    oracle = PCA(found.scores.shape[1], svd_solver="full").fit(values)
    assert_allclose(found.loadings.T, oracle.components_, atol=1e-8)
    assert_allclose(found.scores, oracle.transform(values), atol=1e-7)
    assert_allclose(found.variance_ratio, oracle.explained_variance_ratio_, rtol=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(1, 1), (255, 33), (256, 64), (700, 131)])
@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_cross_products_equal_numpys(shape, density):
    rows = sparse.random_array(shape, density=density, format="csr", random_state=0)
    arrays = rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int64)
    expected = (rows.T @ rows).toarray()
    assert_allclose(np.tril(cross_products(*arrays, shape[1])), np.tril(expected), rtol=1e-12)


@pytest.mark.parametrize(("n_cells", "count"), [(600, 10), (600, 50), (150, 10), (40, 39)])
def test_cells_have_scikit_learns_components(cells, n_cells, count):
    counts = cells.X.toarray()[:: 600 // n_cells]
    found = ck.pca(counts, count, data="cells")
    assert_components_of(weighted_roots(counts, found.loadings.index), found)


def test_every_container_gives_the_same(cells, container):
    found = ck.pca(container(cells.X.toarray()), 5, data="cells")
    assert_allclose(found.scores, ck.pca(cells, 5).scores, atol=1e-9)


def test_disk_and_dask_give_the_same(cells, tmp_path, monkeypatch):
    monkeypatch.setattr("cellkin._matrix.disk.PIECE_VALUES", 10_000)
    monkeypatch.setattr("cellkin._matrix.disk.MOST_PIECE_VALUES", 20_000)
    expected = ck.find_clusters(cells)
    cells.copy().write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    monkeypatch.setattr("cellkin._matrix.streams.Stream.load", None)
    for X in backed, da.from_array(cells.X, chunks=(170, -1), asarray=False):
        found = ck.find_clusters(X, data="cells")
        assert_allclose(found.pca.scores, expected.pca.scores, atol=1e-8)
        assert_array_equal(found.labels, expected.labels)
    backed.file.close()


def test_logs_of_cells_give_what_their_counts_give(cells):
    counts = cells.X.toarray()
    logs = sparse.csr_array(np.log1p(counts / counts.sum(axis=1, keepdims=True) * 3000))
    found, expected = ck.find_clusters(logs, log_base=np.e, data="cells"), ck.find_clusters(cells)
    assert_allclose(found.pca.scores, expected.pca.scores, atol=1e-8)
    assert_allclose(found.table["evidence"], expected.table["evidence"], rtol=1e-6)


def logs_of(cells):
    counts = cells.X.toarray()
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_a_missing_log_of_a_cell_is_its_genes_mean_root(cells, hold):
    logs = logs_of(cells)
    logs[3, 4] = logs[::100, 9] = np.nan
    amounts = pd.DataFrame(np.expm1(logs))
    totals = amounts.fillna(amounts.mean()).sum(axis=1).to_numpy()
    roots = np.sqrt(amounts).fillna(np.sqrt(amounts).mean()) * np.sqrt(1e4 / totals)[:, None]
    found = ck.pca(hold(logs), 5, log_base=np.e)
    roots = roots[found.loadings.index]
    assert_components_of((roots / np.sqrt(roots.var() + 0.3 * roots.var().mean())).values, found)
    assert_allclose(found.transform(logs[1:3], log_base=np.e), found.scores[1:3], atol=1e-9)
    logs[7] = np.nan
    with pytest.raises(InputError, match="7 has no counts"):
        ck.pca(hold(logs), log_base=np.e)


@pytest.mark.filterwarnings("ignore:The clusters have no markers")
def test_cells_do_not_cluster_by_the_genes_that_they_lack():
    cells = ck.simulate(1200, 600, data="cells", n_groups=4, depth=8000)
    logs = logs_of(cells)
    logs[::2, :240] = np.nan
    options = {"log_base": np.e, "data": "cells"}
    assert not ck.variable_genes(logs, **options)[:240].any()
    assert adjusted_rand_score(cells.obs["group"], ck.find_clusters(logs, **options).labels) > 0.99


def test_bulk_counts_are_scaled_by_median_ratios(bulk):
    steady = bulk.X[:, bulk.X.all(axis=0)]
    sizes = np.median(steady / np.exp(np.log(steady).mean(axis=0)), axis=1)
    logs = np.log1p(bulk.X / (2 * sizes[:, None]))
    genes = np.sort(np.argsort(-logs.var(axis=0))[:2000])
    assert_array_equal(np.flatnonzero(ck.variable_genes(bulk)), genes)
    found = ck.pca(bulk)
    assert found.scores.shape == (12, 11)
    assert_components_of(logs[:, genes], found)


@pytest.mark.parametrize("shape", [(15, 60), (60, 15)])
def test_bulk_logs_are_used_as_they_are_with_gaps_at_the_mean(shape):
    logs = np.random.default_rng(0).normal(size=shape)
    logs[3, 4] = np.nan
    found = ck.pca(logs, 4, log_base=2)
    assert_components_of(np.where(np.isnan(logs), np.nanmean(logs, axis=0), logs), found)


@pytest.mark.parametrize("name", ["cells", "bulk"])
def test_one_new_row_with_its_genes_reordered_gets_its_score(name, request):
    adata = request.getfixturevalue(name)
    found = pickle.loads(pickle.dumps(ck.pca(adata, 5)))
    assert_allclose(found.transform(adata[7, ::-1].copy()), found.scores[[7]], atol=1e-9)
    with pytest.raises(InputError, match="lacks"):
        found.transform(adata[:, :100].copy())
    with pytest.raises(InputError, match="has 100 genes"):
        found.transform(adata.X[:, :100])


def test_new_cells_with_fewer_or_more_genes_keep_their_places(cells):
    found = ck.pca(cells, 2, genes=np.arange(200))
    errors = found.transform(cells[:, :200]) - found.scores
    assert errors.std() < 0.15 * found.scores.std()
    found = ck.pca(cells[:, :200], 2)
    assert_allclose(found.transform(cells), found.scores, atol=1e-9)


def test_variable_genes_lie_furthest_above_the_running_median():
    counts = ck.simulate(300, 1000, data="cells", n_groups=4, depth=20_000).X.toarray()
    roots = pd.DataFrame(np.sqrt(counts / counts.sum(axis=1, keepdims=True)))
    variances = roots.var()[roots.mean().sort_values().index]
    padded = pd.Series(np.pad(variances, 100, "edge"))
    excess = variances - padded.rolling(201).median().dropna().to_numpy()
    mask = ck.variable_genes(counts, 80, data="cells")
    assert set(np.flatnonzero(mask)) == set(excess.nlargest(80).index)


def test_genes_may_be_a_mask_names_or_positions(cells):
    mask = ck.variable_genes(cells, 40)
    reordered = pd.Series(mask, cells.var_names)[::-1]
    for genes in mask, reordered, cells.var_names[mask], np.flatnonzero(mask):
        assert ck.pca(cells, 3, genes=genes).loadings.index.equals(cells.var_names[mask])


def test_a_gene_that_differs_only_by_batch_is_not_variable(cells):
    counts, batch = cells.X.toarray(), np.arange(600) % 2
    counts[:, 0] = 4 * batch
    assert ck.variable_genes(counts, 20, data="cells")[0]
    assert not ck.variable_genes(counts, 20, batch=batch, data="cells")[0]


def test_bulk_batches_are_removed(bulk):
    before, after = (ck.pca(bulk, batch=batch).scores for batch in (None, "batch"))
    assert silhouette_score(before, bulk.obs["batch"]) > 0.05
    assert silhouette_score(after, bulk.obs["batch"]) < 0


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr("cellkin.reduction.axes._ROWS_PER_BLOCK", 1)
    monkeypatch.setattr("cellkin._matrix.blocks.BLOCK_VALUES", 50_000)
    adata, found = ck.simulate(2500, 600, data="cells", n_groups=3, n_batches=2), []
    for threads in 1, 3:
        with threadpool_limits(threads):
            found.append(ck.find_clusters(adata, batch="batch", n_jobs=threads))
    assert_array_equal(found[0].pca.scores, found[1].pca.scores)
    pd.testing.assert_frame_equal(found[0].table, found[1].table, check_exact=True)


def test_the_plot_shows_each_sample_in_its_groups_colour(bulk):
    found = ck.pca(bulk)
    axes = found.plot(color="group", components=(1, 3)).axes[0]
    points = axes.collections[0]
    assert_array_equal(np.sort(points.get_offsets(), 0), np.sort(found.scores[:, [0, 2]], 0))
    assert len(np.unique(points.get_facecolors(), axis=0)) == 3
    assert axes.get_ylabel() == f"PC3 ({found.variance_ratio[2]:.1%} of variance)"
    assert found.plot(color=np.linspace(0, 1, 12)).to_bytes(dpi=30).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": ["gene001", "XIST"]}, "first: 'XIST'"),
        ({"genes": [True, False]}, "mask of 2"),
        ({"genes": []}, "selects no gene"),
        ({"batch": [None] + ["a"] * 599}, "first: 'cell001'"),
        ({"batch": np.arange(600)}, "every row"),
        ({"n_components": 0}, "n_components"),
    ],
)
def test_bad_options_are_named(cells, options, message):
    with pytest.raises(ValueError, match=message):
        ck.pca(cells, **options)


def test_rows_without_counts_or_differences_are_refused():
    counts = np.tile(np.arange(30), (5, 1))
    with pytest.raises(InputError, match="No gene varies"):
        ck.pca(counts, data="cells")
    counts[2] = 0
    with pytest.raises(ValueError, match="2 has no counts"):
        ck.pca(counts, data="cells")
