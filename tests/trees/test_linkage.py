import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import cellkin as ck
from cellkin._kernels.linkage.methods import METHODS as RULES
from cellkin._parallel import scheduling
from cellkin.cluster.planning import Plan, Problem, plan_tree
from tests.distance.oracle import METRICS, sparse_values, true_cdist, true_pairwise
from tests.trees import shapes
from tests.trees.plans import every_plan, plans_for_distances, tree_by, trees_by_every_route
from tests.trees.replay import CENTERED, assert_same_tree, replay

pytestmark = pytest.mark.kernels
ANY_METRIC = ["single", "complete", "average", "weighted"]
METHODS = [*ANY_METRIC, *CENTERED]
JOBS = [(method, metric) for method in ANY_METRIC for metric in METRICS]
JOBS += [(method, "euclidean") for method in CENTERED]


@pytest.mark.parametrize(("method", "metric"), JOBS)
@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_every_route_merges_closest_pairs(shape, method, metric):
    X = shape(150, np.random.default_rng(0))
    square = true_cdist(X, X, metric)
    for Z in trees_by_every_route(X, square, method, metric):
        replay(Z, square, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [shapes.ties, shapes.duplicates, shapes.hubs, shapes.star])
def test_rounds_merge_closest_pairs(shape, method):
    X = shape(600, np.random.default_rng(1))
    square = squareform(pdist(X))
    for Z in trees_by_every_route(X, square, method, "euclidean"):
        replay(Z, square, method)


@pytest.mark.parametrize(
    ("method", "metric"), [job for job in JOBS if job[1] in ("euclidean", "cosine")]
)
@pytest.mark.parametrize("shape", [shapes.noise, shapes.clustered])
def test_without_ties_the_tree_is_scipys(shape, method, metric):
    X = shape(2500, np.random.default_rng(2))
    expected = hierarchy.linkage(X, method, metric)
    for Z in trees_by_every_route(X, squareform(pdist(X, metric)), method, metric):
        assert_same_tree(Z, expected)


@given(st.integers(2, 40), st.integers(1, 3), st.integers(0, 99), st.sampled_from(METHODS))
def test_small_grids_full_of_ties(n, d, seed, method):
    X = np.random.default_rng(seed).integers(1, 5, size=(n, d))
    for source in (X, sparse.csr_array(X), pdist(X)):
        replay(ck.linkage(source, method), squareform(pdist(X)), method)


@pytest.mark.parametrize("method", METHODS)
def test_every_container(container, method):
    X = sparse_values(40, 9, 0.6)
    assert_same_tree(ck.linkage(container(X), method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
def test_threads_change_nothing(method):
    X = np.random.default_rng(0).integers(4, size=(4000, 7))
    for source in (X, ck.pdist(X)):
        assert_array_equal(
            ck.linkage(source, method, n_jobs=1), ck.linkage(source, method, n_jobs=3)
        )


@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), ("centroid", "euclidean"), ("average", "pearson")]
)
@pytest.mark.parametrize("binary", [False, True])
def test_many_shallow_cells_around_a_hub(method, metric, binary):
    """Enough for the public route to store products; 0 and 1 tie more pairs than a list holds."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(0.1, 0.4, (4200, 1)) * rng.gamma(2, 0.5, 230))
    X = np.minimum(counts, 1.0) if binary else np.log1p(counts) * rng.uniform(1, 2, counts.shape)
    tree = ck.linkage(sparse.csr_array(X), method, metric, n_jobs=1)
    assert_array_equal(ck.linkage(X, method, metric, n_jobs=3), tree)
    if not binary:
        assert_same_tree(tree, hierarchy.linkage(ck.pdist(X, metric), method))
    else:
        few = tree_by(Plan(RULES[method], "stored products"), X[:700], metric)
        replay(few, true_cdist(X[:700], X[:700], metric), method)


@pytest.mark.parametrize("method", ["ward", "centroid"])
@pytest.mark.parametrize("kind", ["plain", "one large column", "rare features"])
def test_stored_products_give_way_to_near_ties(method, kind):
    rng = np.random.default_rng(0)
    X = rng.gamma(2, size=(300, 400)) * (rng.random((300, 400)) < 0.1)
    X[:, 0] = 1e4 * (kind == "one large column")
    if kind == "rare features":  # Their unions tie with every other row.
        X = np.eye(300)
    fallback = Plan(RULES["complete"], "stored rows", rows=300)  # Its tree tells which plan ran.
    for threads in (1, 3):
        with scheduling(threads):
            tree = tree_by(Plan(RULES[method], "stored products", fallback=fallback), X)
        replay(tree, squareform(pdist(X)), method if kind == "plain" else "complete")


@pytest.mark.parametrize("nonzeros", ["nonzeros", "dense_nonzeros"])
@pytest.mark.parametrize("n", [5000, 30_000])
def test_the_fallback_of_stored_products_has_no_sparse_filter(n, nonzeros):
    plan = plan_tree(Problem(RULES["centroid"], "euclidean", n, 300, **{nonzeros: 2 * n}))
    assert plan.fallback.space in ("stored rows", "dense centroids")
    assert plan.fallback.memory <= plan.memory


@pytest.mark.parametrize("space", ["sparse centroids", "stored products"])
@pytest.mark.parametrize(("method", "metric"), [("centroid", "euclidean"), ("average", "pearson")])
def test_short_rows_meet_long_ones(space, method, metric):
    rng = np.random.default_rng(0)
    X = rng.gamma(2, size=(120, 300)) * (rng.random((120, 300)) < rng.choice([0, 0.6], (120, 1)))
    X[np.arange(120), rng.choice([0, 1, 150, 299], 120)] = rng.choice([1, 1e3], 120)
    X[np.arange(120), rng.integers(300, size=120)] += rng.random(120)
    tree = tree_by(Plan(RULES[method], space), X, metric)
    replay(tree, true_cdist(X, X, metric), method)


@pytest.mark.parametrize("method", METHODS)
def test_wide_rows_are_built_ahead_of_need(method):
    X = shapes.hubs(600, np.random.default_rng(1)) + 1  # With no zeros, for the dense kernel.
    for plan in plans_for_distances(method, len(X)):
        replay(tree_by(plan, X), squareform(pdist(X)), method)


@pytest.mark.parametrize(
    ("method", "metric"),
    [job for job in JOBS if job[1] in ("euclidean", "sqeuclidean", "manhattan")],
)
@pytest.mark.parametrize(
    ("scale", "width", "gap"), [(1e-100, 5, 1e9), (1e100, 5, 1e9), (1, 40, 1e3), (1, 40, 1e9)]
)
def test_tight_groups_far_apart(method, metric, scale, width, gap):
    rng = np.random.default_rng(0)
    X = scale * (rng.normal(size=(300, width)) + gap * rng.integers(3, size=(300, 1)))
    X[rng.random(300) < 0.3, 1] = 0  # So that sparse rows differ in their columns.
    condensed = pdist(X, "cityblock" if metric == "manhattan" else metric)
    expected = hierarchy.linkage(condensed, method)
    assert_same_tree(ck.linkage(X, method, metric), expected)
    for plan in every_plan(method, metric, len(X)):
        for source in (X, sparse.csr_array(X)):
            assert_same_tree(tree_by(plan, source, metric), expected)


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("metric", ["cosine", "pearson"])
def test_tight_groups_of_directions(method, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 40))[rng.integers(3, size=300)] + 1e-4 * rng.normal(size=(300, 40))
    unit = X - (metric == "pearson") * X.mean(axis=1, keepdims=True)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    condensed = pdist(unit, "sqeuclidean") / 2  # 1 - r itself would lose half the digits.
    for Z in trees_by_every_route(X, squareform(condensed), method, metric):
        assert_same_tree(Z, hierarchy.linkage(condensed, method))


@pytest.mark.parametrize("method", METHODS)
def test_real_cells(data_dir, method):
    counts = anndata.read_h5ad(data_dir / "single_cell/kang.h5ad").X[:700]
    X = np.log1p(counts / counts.sum(axis=1) * 1e4).toarray()
    expected = hierarchy.linkage(condensed := pdist(X), method)
    for Z in trees_by_every_route(X, squareform(condensed), method, "euclidean"):
        assert_same_tree(Z, expected)


@pytest.mark.parametrize(("method", "metric"), JOBS)
def test_missing_values(method, metric):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((16, 20)) < 0.1, np.nan, rng.normal(size=(16, 20)))
    square = [[true_pairwise(a, b, metric) for a in X] for b in X]
    replay(ck.linkage(X, method, metric, nan_policy="pairwise"), square, method)
    for plan in plans_for_distances(method, len(X)):
        replay(tree_by(plan, X, metric, nan_policy="pairwise"), square, method)


@pytest.mark.parametrize("metric", [*METRICS, "chebyshev"])
@pytest.mark.parametrize("kind", ["dense", "sparse", "missing"])
def test_composite_measures_the_mean_profiles(kind, metric):
    X = sparse_values(300 if kind == "sparse" else 25, 30, 0.2 if kind == "sparse" else 1)
    if kind == "missing" and metric != "chebyshev":
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    profiles = X.copy()

    def distances(i):
        if kind == "missing":
            return np.array([true_pairwise(profiles[i], other, metric) for other in profiles])
        return true_cdist(profiles[[i]], profiles, metric)[0]

    def update(i, j):
        opposed = metric == "abs_pearson" and true_pairwise(*profiles[[i, j]], "pearson") > 1
        profiles[i] = pd.DataFrame([profiles[i], profiles[j] * (-1 if opposed else 1)]).mean()
        return distances(i)

    source = sparse.csr_array(X) if kind == "sparse" else X
    square = true_cdist(X, X, metric) if kind != "missing" else [*map(distances, range(len(X)))]
    trees = [ck.linkage(source, "composite", metric, nan_policy="pairwise")]
    if metric in ("cosine", "pearson") and kind != "missing":  # As with no room for the matrix.
        trees.append(tree_by(Plan(RULES["composite"], f"{kind} profiles"), source, metric))
    for Z in trees:
        profiles[:] = X
        replay(Z, square, "composite", update)


@pytest.mark.parametrize("metric", ["cosine", "pearson"])
@pytest.mark.parametrize("shape", [*shapes.SHAPES, shapes.tight_groups])
def test_composite_on_the_matrix_alone(shape, metric):
    rng = np.random.default_rng(0)
    X = shape(200, rng) * 2.0 ** rng.integers(-3, 4, size=(200, 1))
    profiles = X - (metric == "pearson") * X.mean(axis=1, keepdims=True)

    def distances(i):  # 1 - r itself would lose half the digits.
        unit = profiles / np.linalg.norm(profiles, axis=1, keepdims=True)
        return ((unit - unit[i]) ** 2).sum(axis=1) / 2

    def update(i, j):
        profiles[i] = (profiles[i] + profiles[j]) / 2
        return distances(i)

    Z = tree_by(Plan(RULES["composite"], "directions"), X, metric)
    replay(Z, [*map(distances, range(len(X)))], "composite", update)


def test_a_constant_mean_profile_is_an_error_unless_it_is_the_root():
    assert ck.linkage([[1, 2, 3], [3, 2, 1]], "composite", "pearson")[0, 2] == pytest.approx(2)
    with pytest.raises(ValueError, match="mean profile"):
        ck.linkage(
            [[1, 2], [-1, -2], [9, 9]], "composite", lambda a, b: abs(a - b)[0] if a[0] else np.nan
        )


@pytest.mark.parametrize("method", ANY_METRIC)
def test_other_metrics_are_scipys(method):
    X = sparse_values(300, 5, 1)
    assert_same_tree(
        ck.linkage(X, method, "seuclidean"), hierarchy.linkage(X, method, "seuclidean")
    )


@pytest.mark.parametrize(("method", "metric"), JOBS)
@pytest.mark.parametrize("offset", [0, 1e3])
def test_single_precision(method, metric, offset):
    X = sparse_values(120, 250, 1) + offset * (metric != "cosine")
    square = true_cdist(X, X, metric)
    replay(ck.linkage(X, method, metric, dtype=np.float32), square, method, tolerance=1e-5)
    for Z in trees_by_every_route(X, square, method, metric, dtype=np.float32):
        replay(Z, square, method, tolerance=1e-5)


def test_a_square_matrix_of_distances():
    X = sparse_values(30, 4, 1)
    square = pd.DataFrame(squareform(pdist(X)))
    assert_same_tree(ck.linkage(square, "ward", "precomputed"), hierarchy.linkage(X, "ward"))
    assert_same_tree(
        ck.linkage(1 - np.corrcoef(X), metric="precomputed"),
        hierarchy.linkage(X, "average", "correlation"),
    )
    with pytest.raises(ValueError, match='metric="precomputed"'):
        ck.linkage(square)


def test_a_square_of_correlations_in_single_precision():
    X = 10 * sparse_values(1, 200, 1) + sparse_values(20, 200, 1, seed=1)
    square = 1 - np.corrcoef(X, dtype=np.float32)
    square[3, 3] = 1e-7
    assert ck.linkage(square, metric="precomputed").shape == (19, 4)
    with pytest.raises(ValueError, match='metric="precomputed"'):
        ck.linkage(square)


def test_threads_change_nothing_when_memory_is_short():
    X = np.random.default_rng(0).integers(6, size=(1600, 5))
    one, four = (ck.linkage(X, "complete", "manhattan", max_memory=5e6, n_jobs=n) for n in (1, 4))
    assert_array_equal(one, four)


def test_threads_change_no_bit_of_an_average_in_little_memory():
    condensed = pdist(np.random.default_rng(1).normal(size=(2801, 3)))
    trees = [ck.linkage(condensed, "average", max_memory=4e6, n_jobs=n) for n in (1, 2, 4)]
    assert_array_equal(trees[1:], trees[:1] * 2)


def test_sparse_rows_under_scipys_metrics_are_not_charged_as_dense():
    X = sparse.random_array((2000, 300), density=0.02, format="csr", random_state=0)
    Z = ck.linkage(X, "single", "chebyshev", max_memory=5e6)
    assert_allclose(Z[:, 2], hierarchy.linkage(X.toarray(), "single", "chebyshev")[:, 2])


def test_centroid_heights_can_fall():
    assert_allclose(ck.linkage([[0, 0], [1, 0], [0.5, 0.9]], "centroid")[:, 2], [1, 0.9])


def test_tied_points_give_one_tree():
    X = [[0], [1], [3], [4], [2]]
    Z = ck.linkage(X, "complete")
    replay(Z, squareform(pdist(X)), "complete")
    assert_array_equal(Z, ck.linkage(X, "complete", n_jobs=4))


def test_two_rows():
    assert_array_equal(ck.linkage([[0, 0], [3, 4]]), [[0, 1, 5, 2]])


def test_more_pairs_than_a_32_bit_index_reaches():
    x = np.random.default_rng(0).random(66_000)
    Z = ck.linkage(x[:, None], "single")
    assert_allclose(Z[:, 2], np.sort(np.diff(np.sort(x))), rtol=1e-9)


@pytest.mark.parametrize(
    ("method", "metric", "max_memory"),
    [
        ("average", "euclidean", 8e6),
        ("complete", "manhattan", 8e6),
        ("ward", "euclidean", None),
        ("average", "pearson", None),
        ("single", "manhattan", None),
    ],
)
def test_memory_stays_far_below_the_matrix(method, metric, max_memory):
    X = shapes.noise(4000, np.random.default_rng(0))
    expected = ck.linkage(ck.pdist(X, metric), method)
    tracemalloc.start()
    Z = ck.linkage(X, method, metric, max_memory=max_memory, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    assert_same_tree(Z, expected)


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        ([[1, 2]], {}, ValueError, "at least 2 rows"),
        (np.empty((0, 3)), {}, ValueError, "empty"),
        ([], {}, ValueError, "at least 2 rows"),
        ([1, 2, 3, 4], {}, ValueError, "condensed"),
        ([1, 2, 3, 4, np.nan, 6], {}, ValueError, "rows 1 and 3 is nan"),
        ([1, 2, 1e308], {"method": "ward"}, ValueError, "Multiply"),
        ([[1e308], [-1e308]], {}, ValueError, "Multiply"),
        ([1, 2, 3], {"method": "composite"}, ValueError, "needs the observations"),
        (np.eye(3), {"method": "mean"}, ValueError, "method must be one of"),
        (np.eye(3), {"method": "ward", "metric": "pearson"}, ValueError, 'Use method="average"'),
        (np.eye(3), {"metric": "precomputed"}, ValueError, "row 0 is 1.0 away from itself"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, ValueError, "rows 0 and 1 are 1 apart"),
        ([1, -2, 3], {"method": "ward"}, ValueError, "negative"),
        (np.ones(4950, int), {"max_memory": 3e4}, MemoryError, "condensed copy"),
        (
            1 - np.eye(100, dtype=int),
            {"metric": "precomputed", "max_memory": 3e4},
            MemoryError,
            "copy",
        ),
        ([[0], [1e39]], {"metric": "chebyshev", "dtype": "f4"}, ValueError, "Multiply"),
        ([[0, 1], [2, 1]], {"metric": "seuclidean"}, ValueError, "Column 1 is constant"),
        (np.eye(3), {"metric": "mahalanobis"}, ValueError, "more rows than columns"),
        (np.eye(3), {"max_memory": "8GB"}, ValueError, "max_memory"),
        ([[0, 0], [0, 0], [1, 2]], {"metric": "braycurtis"}, ValueError, "Rows 0 and 1 have no"),
        ([[1, np.nan], [np.nan, 1]], {"nan_policy": "pairwise"}, ValueError, "Rows 0 and 1 share"),
        (np.ones((10**6, 1)), {"max_memory": 2e9}, MemoryError, r"needs 3\d.\d GB.*ward"),
        (np.ones((10**6, 1)), {"optimal_ordering": True}, MemoryError, "16.0 TB"),
    ],
)
def test_bad_input(X, options, error, message):
    with pytest.raises(error, match=message):
        ck.linkage(X, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [2, 3, 31, 32, 33, 34, 65, 130])
def test_small_trees_around_whole_vectors(method, n):
    X = np.random.default_rng(n).normal(size=(n, 17))
    for source in (X, pdist(X)):
        assert_same_tree(ck.linkage(source, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
def test_a_square_of_distances_in_any_layout(method):
    X = shapes.noise(700, np.random.default_rng(0))
    square, expected = squareform(pdist(X)), hierarchy.linkage(X, method)
    blurred = square + 1e-13 * np.random.default_rng(1).random(square.shape)
    strided = np.repeat(square, 2, axis=1)[:, ::2]
    for source in (square, blurred, np.asfortranarray(blurred), strided):
        for plan in plans_for_distances(method, len(X)):
            assert_same_tree(tree_by(plan, source, "precomputed"), expected)


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize("offset", [0, 1e3, 1e9])
def test_the_manhattan_search_misses_no_neighbour(method, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 9)) + offset * rng.integers(-1, 2, size=(2100, 1))
    expected = hierarchy.linkage(X, method, "cityblock")
    for plan in every_plan(method, "manhattan", len(X)):
        if "manhattan" in (plan.space, plan.first_search):
            assert_same_tree(tree_by(plan, X, "manhattan"), expected)


@pytest.mark.parametrize("method", ["average", "complete"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_missing_values_and_scipys_metrics_with_few_stored_rows(method, metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 12))
    if metric != "chebyshev":
        X[rng.random(X.shape) < 0.03] = np.nan
    expected = hierarchy.linkage(ck.pdist(X, metric, nan_policy="pairwise"), method)
    plan = Plan(RULES[method], "stored rows", rows=24)
    assert_same_tree(tree_by(plan, X, metric, nan_policy="pairwise"), expected)
