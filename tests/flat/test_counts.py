"""Raw counts are clustered on their components; other numbers as they are."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import cellkin as ck
from cellkin._experiment.values import are_expression_counts
from cellkin._matrix import as_matrix
from cellkin.errors import InputWarning
from cellkin.sklearn import KMeans

METHODS = {
    "kmeans": lambda X, **options: ck.kmeans(X, 4, **options),
    "fuzzy": lambda X, **options: ck.fuzzy_cmeans(X, 4, **options),
    "som": lambda X, **options: ck.som(X, (2, 2), **options),
    "sota": lambda X, **options: ck.sota(X, 4, **options),
}


@pytest.fixture(scope="module")
def cells():
    return ck.simulate(400, 1000, data="cells", n_groups=4)


@pytest.mark.parametrize("method", METHODS)
def test_counts_are_clustered_on_their_components(cells, method):
    result = pickle.loads(pickle.dumps(METHODS[method](cells)))
    metric = {"metric": "cosine"} if method in ("kmeans", "sota") else {}
    assert_array_equal(result.centers, METHODS[method](ck.pca(cells).scores, **metric).centers)
    assert adjusted_rand_score(cells.obs["group"], result.labels) > 0.95
    assert_array_equal(result.predict(cells[::7]), result.labels[::7])
    assert list(result.to_frame().index) == list(cells.obs_names)
    assert "400 rows on 50 components" in repr(result)
    assert METHODS[method](cells, use_pca=False).centers.shape == (4, 1000)


def test_score_k_finds_the_number_of_types_in_counts(cells):
    scores = ck.score_k(cells, range(2, 7))
    assert scores["silhouette"].idxmax() == 4
    assert_allclose(scores, ck.score_k(ck.pca(cells).scores, range(2, 7), metric="cosine"))
    assert ck.score_k(cells, [3, 4], method="fuzzy")["silhouette"].idxmax() == 4


def test_bulk_counts_and_logs_on_request():
    bulk = ck.simulate(12, 1000, n_groups=3)
    assert adjusted_rand_score(bulk.obs["group"], ck.kmeans(bulk, 3).labels) == 1
    with pytest.raises(ValueError, match="use_pca must be"):
        ck.kmeans(bulk, 3, use_pca="yes")
    assert ck.kmeans(bulk[:, :50], 3).pca is None
    assert ck.kmeans(bulk[:, :50], 3, use_pca=True).centers.shape == (3, 11)


def test_counts_that_cannot_be_replaced_get_a_warning(cells):
    with pytest.warns(InputWarning, match=r"raw counts.*normalize\(X\)"):
        assert ck.kmeans(cells, 2, init=cells.X[:2]).centers.shape == (2, 1000)
    with pytest.warns(InputWarning, match=r"raw counts.*normalize\(X.T\).T"):
        assert ck.kmeans(ck.simulate(12, 1000).X.T, 2).centers.shape == (2, 12)


def test_other_numbers_and_estimators_are_left_alone(cells):
    rng = np.random.default_rng(0)
    tables = [
        rng.binomial(2, rng.uniform(0.02, 0.5, 500), (300, 500)),  # genotypes
        rng.integers(0, 256, (300, 784)) * (rng.random(784) < 0.5),  # pixels
        np.log1p(cells.X.toarray()),
        ck.normalize(cells),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert all(ck.kmeans(table, 2, max_iter=1).pca is None for table in tables)
        assert KMeans(4).fit(cells.X).cluster_centers_.shape == (4, 1000)


def test_fractional_values_are_counts_here_as_everywhere(cells):
    counts = cells.X.astype(float)
    counts.data *= np.random.default_rng(0).uniform(0.92, 1, counts.nnz)  # less ambient RNA
    assert_array_equal(ck.kmeans(counts, 4).pca.scores, ck.pca(counts).scores)
    per_million = cells.X.multiply(1e6 / cells.X.sum(axis=1))
    assert ck.kmeans(per_million, 4, max_iter=1).pca is None


def test_real_counts_are_recognised(data_dir):
    for name in ("kang", "glioblastoma", "hashing_cell_lines", "cellbench_rnamix", "paul15"):
        cells = ck.read(data_dir / "single_cell" / f"{name}.h5ad")
        assert are_expression_counts(as_matrix(cells)), name
    estimated = ck.read(data_dir / "bulk/vernia/counts.tsv.gz")
    assert are_expression_counts(as_matrix(estimated))
