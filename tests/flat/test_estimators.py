"""The estimators in the place of scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance
from scipy.stats import rankdata
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.model_selection import GridSearchCV

import cellkin as ck
from cellkin.sklearn import SOM, SOTA, FuzzyCMeans, HierarchicalClustering, KMeans


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_clusters": 9},
        {"n_clusters": 1, "linkage": "average", "metric": "l2"},
        {"n_clusters": 300, "compute_full_tree": False},
        {"n_clusters": None, "distance_threshold": 14},
        {"n_clusters": 7, "linkage": "complete", "metric": "l1"},
        {"n_clusters": 7, "linkage": "average", "metric": "cosine"},
        {"n_clusters": 7, "linkage": "average", "metric": manhattan_distances},
        {"n_clusters": 7, "linkage": "average", "metric": "mahalanobis"},
    ],
)
def test_trees_have_scikit_learns_attributes(thin, options):
    ours = HierarchicalClustering(compute_distances=True, **options).fit(thin)
    theirs = cluster.AgglomerativeClustering(compute_distances=True, **options).fit(thin)
    for name in ("labels_", "children_", "n_clusters_", "n_leaves_", "n_connected_components_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert_allclose(ours.distances_, theirs.distances_)


def test_every_option_of_agglomerative_clustering_has_its_default():
    ours = HierarchicalClustering().get_params()
    assert cluster.AgglomerativeClustering().get_params().items() <= ours.items()


@pytest.mark.parametrize(
    "metric", ["precomputed", distance.cityblock, lambda *rows: distance.cityblock(*rows)]
)
def test_single_linkage_of_given_distances(thin, metric, tmp_path):
    X, given = thin[:60], metric == "precomputed"
    ours = HierarchicalClustering(
        5, linkage="single", metric=metric, memory=str(tmp_path) if given else None
    )
    theirs = cluster.AgglomerativeClustering(5, linkage="single", metric="l1")
    labels = ours.fit_predict(manhattan_distances(X) if given else X)
    assert adjusted_rand_score(labels, theirs.fit_predict(X)) == 1
    assert any(tmp_path.iterdir()) == given


def test_a_merge_at_the_threshold_is_not_made():
    model = HierarchicalClustering(None, distance_threshold=2, linkage="single")
    assert model.fit([[0], [1], [3]]).n_clusters_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance_threshold": 1}, "Set one of"),
        ({"n_clusters": None, "distance_threshold": np.nan}, "distance_threshold must"),
        ({"linkage": "best"}, "linkage must"),
        ({"metric": "cosine"}, 'linkage="ward" needs Euclidean'),
        ({"connectivity": np.ones((3, 3))}, "connectivity must be None"),
    ],
)
def test_refusals_name_the_estimators_options(options, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalClustering(**options).fit(np.eye(3))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_kmeans_transforms_and_scores_as_scikit_learns(thin, form):
    options = {"init": thin[:5], "n_init": "auto", "tol": 0}
    ours, theirs = (kind(5, **options).fit(form(thin[:200])) for kind in (KMeans, cluster.KMeans))
    new = form(thin[200:])
    assert_allclose(ours.transform(new), theirs.transform(new))
    assert ours.score(new) == pytest.approx(theirs.score(new))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_transform_measures_under_the_metric(thin):
    model = KMeans(4, metric="spearman")
    distances = model.fit_transform(thin)
    expected = distance.cdist(rankdata(thin, axis=1), model.cluster_centers_, "correlation")
    assert_allclose(distances, expected)


@pytest.mark.parametrize("model", [KMeans(4, metric="pearson"), FuzzyCMeans(4), SOM(), SOTA(4)])
def test_the_score_of_the_fitted_rows_is_minus_their_inertia(thin, model):
    assert model.fit(thin).score(thin) == pytest.approx(-model.inertia_)


def test_automatic_starts(thin):
    for init, starts in (("random", 10), ("k-means++", 1)):
        expected = ck.kmeans(thin, 9, init=init, n_init=starts).inertia
        assert KMeans(9, init=init).fit(thin).inertia_ == expected
    assert KMeans(9, init="random").fit(thin).inertia_ < ck.kmeans(thin, 9, init="random").inertia


def test_grid_search(blobs):
    X, _ = blobs(200, 5, 4, 6)
    grid = {"n_clusters": [2, 4], "init": ["k-means++", "random"]}
    search = GridSearchCV(KMeans(), grid, cv=2, error_score="raise").fit(X)
    assert search.best_params_["n_clusters"] == 4
