from functools import cache

import fastcluster
import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import cellkin as ck
from benchmarks import inputs
from benchmarks.measuring import measure
from benchmarks.peers import blas_linkage, strip_linkage
from tests.trees import shapes

PEER_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "pearson": "correlation"}
EVERY_DATA = ("noise", "clustered", "cell_components")
SPARSE_CELLS = {"kang_8donors": (12_000, 1300), "pbmc_facs": (30_000, 2000)}
cell_components = cache(inputs.cell_components)


def peers(X, method):
    calls = {
        "fastcluster": lambda: fastcluster.linkage(X, method),
        "SciPy": lambda: hierarchy.linkage(X, method),
    }
    if X.ndim == 2 and method in ("single", "ward", "centroid", "median"):
        calls["fastcluster vector"] = lambda: fastcluster.linkage_vector(X, method)
    return calls


def fastest_peer(X, method, metric="euclidean"):
    """On large inputs only this one runs, as each takes seconds."""
    if method == "single" and X.ndim == 2:
        return {"fastcluster vector": lambda: fastcluster.linkage_vector(X, method)}
    # A virtual machine is slow to supply fresh pages. Our second run is spared that; so is this.
    np.ones(len(X) if X.ndim == 1 else len(X) ** 2 // 2)
    return {"fastcluster": measure(lambda: fastcluster.linkage(X, method, PEER_NAMES[metric]))}


@pytest.mark.parametrize(
    ("method", "metric", "target", "data"),
    [
        (method, metric, target, data)
        # A peer takes ten seconds, so near relatives share out the data.
        for method, metric, target, kinds in [
            ("ward", "euclidean", 12, EVERY_DATA),
            ("average", "pearson", 12, EVERY_DATA),
            ("single", "euclidean", 8, EVERY_DATA),
            ("centroid", "euclidean", 8, ["noise", "cell_components"]),
            ("median", "euclidean", 8, ["clustered"]),
            ("average", "euclidean", 6, EVERY_DATA),
            ("average", "manhattan", 6, ["noise", "cell_components"]),
            ("weighted", "euclidean", 6, ["clustered"]),
            ("weighted", "manhattan", 6, ["noise"]),
            ("complete", "euclidean", 6, ["noise", "cell_components"]),
            ("complete", "manhattan", 6, ["clustered"]),
        ]
        for data in kinds
    ],
)
def test_large(race, request, data, method, metric, target):
    if data == "cell_components":
        X = cell_components(request.getfixturevalue("data_dir"), 20_000, 50)
    else:
        X = getattr(inputs, data)(20_000, 50)
    job = f"`linkage` {method}, {metric}, 20,000 x 50, {data.replace('_', ' ')}"
    race(job, lambda: ck.linkage(X, method, metric), fastest_peer(X, method, metric), target)


@pytest.mark.parametrize("method", ["single", "average", "ward", "centroid"])
def test_condensed(race, method):
    D = ck.pdist(inputs.clustered(20_000, 50))
    job = f"`linkage` {method}, condensed, n = 20,000"
    race(job, lambda: ck.linkage(D, method), fastest_peer(D, method), 4)


@pytest.mark.parametrize("method", ["average", "ward"])
def test_log_counts(race, data_dir, method):
    X = inputs.log_cells(data_dir / "single_cell/pbmc_facs.h5ad", 3000, 2000)
    job = f"`linkage` {method}, log counts of cells, 3,000 x 2,000"
    race(job, lambda: ck.linkage(X, method), fastest_peer(X, method), 10)


@pytest.mark.parametrize(
    ("method", "metric"), [("ward", "euclidean"), ("average", "cosine"), ("centroid", "euclidean")]
)
@pytest.mark.parametrize("name", SPARSE_CELLS)
def test_sparse_cells(race, data_dir, name, method, metric):
    """From the rows, fastcluster would take minutes."""
    X = sparse.csr_array(
        inputs.log_cells(data_dir / f"single_cell/{name}.h5ad", *SPARSE_CELLS[name])
    )
    shape = "{:,} x {:,}".format(*X.shape)
    job = f"`linkage` {method}, {metric}, sparse log counts of `{name}`, {shape}"
    peer = {"BLAS in strips + fastcluster": lambda: strip_linkage(X, method, metric)}
    if X.shape[0] < 20_000:  # At 30,000 rows, OpenBLAS crashed on the whole square.
        peer["scikit-learn + fastcluster"] = lambda: blas_linkage(X, method, metric)
    race(job, lambda: ck.linkage(X, method, metric), peer, 5)


def test_composite(race, data_dir):
    X = sparse.csr_array(inputs.log_cells(data_dir / "single_cell/kang_8donors.h5ad", 10_000, 1000))
    job = "`linkage` composite, pearson, sparse log counts of cells, 10,000 x 1,000"
    profiles = {"The same in 400 MB": lambda: ck.linkage(X, "composite", "pearson", max_memory=4e8)}
    race(job, lambda: ck.linkage(X, "composite", "pearson"), profiles, 5)


@pytest.mark.parametrize(("n", "target"), [(100, 1), (1000, 2)])
@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_small(race, n, method, target):
    X = inputs.noise(n, 50)
    D = ck.pdist(X)
    race(f"`linkage` {method}, {n:,} x 50", lambda: ck.linkage(X, method), peers(X, method), target)
    job = f"`linkage` {method}, condensed, n = {n:,}"
    race(job, lambda: ck.linkage(D, method), peers(D, method), target)


def test_square(race):
    square = squareform(ck.pdist(inputs.noise(5000, 50)))
    race(
        "`linkage` average, precomputed square, n = 5,000",
        lambda: ck.linkage(square, metric="precomputed"),
        {"`squareform` + fastcluster": lambda: fastcluster.average(squareform(square))},
    )


@pytest.mark.parametrize("shape", ["duplicates", "hubs", "star"])
@pytest.mark.parametrize("method", ["average", "ward"])
def test_hard_shapes(race, shape, method):
    X = getattr(shapes, shape)(10_000, np.random.default_rng(0))
    if shape == "star":  # Its 10,000 columns would take the peers minutes.
        X, shape = ck.pdist(X), "star as a condensed matrix"
    job = f"`linkage` {method}, {shape}, n = 10,000"
    race(job, lambda: ck.linkage(X, method), fastest_peer(X, method))


def test_optimal_leaf_ordering(race):
    X = inputs.clustered(2000, 50)
    Z = ck.linkage(X)
    peer = {"SciPy": lambda: hierarchy.optimal_leaf_ordering(Z, X)}
    race("`optimal_leaf_ordering`, n = 2,000", lambda: ck.optimal_leaf_ordering(Z, X), peer, 10)


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        (
            "cut_tree",
            lambda Z: ck.cut_tree(Z, n_clusters=20),
            lambda Z: hierarchy.fcluster(Z, 20, "maxclust"),
        ),
        ("leaf_order", ck.leaf_order, hierarchy.leaves_list),
        ("cophenetic", ck.cophenetic, hierarchy.cophenet),
    ],
)
@pytest.mark.parametrize("n", [100, 10_000])
def test_tree_tools(race, name, ours, theirs, n):
    Z = ck.linkage(inputs.clustered(n, 50), "ward")
    race(f"`{name}`, n = {n:,}", lambda: ours(Z), {"SciPy": lambda: theirs(Z)})
