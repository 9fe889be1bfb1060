import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import cellkin as ck

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson", "spearman"])
@pytest.mark.parametrize("seed", range(3))
def test_recovers_planted_clusters(blobs, metric, seed):
    X, truth = blobs(2000, 50, 21, 1.5, seed)
    assert adjusted_rand_score(truth, ck.sota(X, 21, metric=metric).labels) == 1


def test_recovers_rare_clusters_from_sorted_rows():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(6), [3000, 1000, 300, 100, 30, 10])
    X = 2 * rng.normal(size=(6, 30))[truth] + rng.normal(size=(len(truth), 30))
    assert adjusted_rand_score(truth, ck.sota(X, 6).labels) == 1


def test_recovers_a_planted_tree():
    rng = np.random.default_rng(0)
    truth = rng.integers(8, size=800)
    X = (truth[:, None] >> np.arange(3) & 1) * [10, 30, 90] + rng.normal(size=(800, 3))
    result = ck.sota(X, 8)
    assert_allclose(result.linkage[:, 2], [10] * 4 + [30] * 2 + [90], rtol=0.05)
    for level, count in enumerate([8, 4, 2]):
        cut = hierarchy.cut_tree(result.linkage, count)[:, 0]
        assert adjusted_rand_score(truth >> level, cut[result.labels]) == 1


@pytest.mark.parametrize("metric", ["euclidean", "pearson"])
@pytest.mark.parametrize("k", [2, 3, 37, 60])
def test_the_tree_is_valid_and_numbered_in_leaf_order(blobs, metric, k):
    result = ck.sota(blobs(60)[0], k, metric=metric)
    assert hierarchy.is_valid_linkage(result.linkage)
    assert (np.diff(result.linkage[:, 2]) >= 0).all()
    assert_array_equal(hierarchy.leaves_list(result.linkage), np.arange(k))
    assert_array_equal(np.unique(result.labels), np.arange(k))
    assert result.linkage[-1, 3] == k


def test_one_cluster(blobs):
    X, _ = blobs()
    result = ck.sota(X, 1)
    assert result.linkage.shape == (0, 4)
    assert_allclose(result.centers[0], X.mean(axis=0))
