"""Every function that takes a matrix, on the same real counts in each container.

A peer that takes over 0.1 s is timed once for the dense containers and once for the sparse ones.
"""

from functools import partial
from types import SimpleNamespace

import anndata
import fastcluster
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn import metrics
from sklearn.cluster import BisectingKMeans, KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import NearestNeighbors

import cellkin as ck
from benchmarks import cell_tasks, peers
from benchmarks.measuring import measure, once
from benchmarks.peers import dense, log_counts

CONTAINERS = {
    "float64": lambda cells: cells.X.toarray().astype(np.float64),
    "float32": lambda cells: cells.X.toarray().astype(np.float32),
    "int32": lambda cells: cells.X.toarray(),
    "Fortran order": lambda cells: cells.X.toarray(order="F").astype(np.float64),
    "DataFrame": lambda cells: cells.to_df().astype(np.int64),
    "CSR": lambda cells: sparse.csr_array(cells.X, dtype=np.float64),
    "CSC": lambda cells: sparse.csc_array(cells.X, dtype=np.float32),
    "AnnData": lambda cells: cells,
}
IN_R = ("DESeq2", "edgeR", "kohonen")
# These are given the same values in the same form, whatever the container.
ONE_FORM = (*IN_R, "fastcluster", "SciPy", "cleanlab")
K, STEPS = 10, {"max_iter": 10, "tol": 0}


@pytest.fixture(scope="module")
def given(data_dir, tmp_path_factory):
    """1,500 cells x 3,000 genes of `pbmc3k`, and what was fitted to them."""
    cells = cell_tasks.labelled_cells(data_dir, "pbmc3k")[:1500]
    cells = cells[:, np.sort(np.argsort(-cells.X.getnnz(axis=0))[:3000])].copy()
    X, groups = CONTAINERS["CSR"](cells), cells.obs["label"].to_numpy(str)
    start = X[:K].toarray()
    return SimpleNamespace(
        cells=cells,
        groups=groups,
        start=start,
        tree=ck.linkage(X, "ward"),
        means=peers.group_sums(X, groups).X.toarray().T,
        reference=ck.profile(X, groups).reference,
        classifier=LogisticRegression(max_iter=300).fit(log_counts(X), groups),
        partition=ck.kmeans(X, K, init=start, use_pca=False),
        model=KMeans(K, init=start).fit(X),
        png=tmp_path_factory.mktemp("figures") / "heatmap.png",
    )


def variable_genes(X, count):
    logs = dense(log_counts(X))
    return logs[:, np.argsort(-logs.var(axis=0))[:count]]


def cleanlab(X, groups):
    components = cell_tasks.principal_components(anndata.AnnData(sparse.csr_matrix(X)))
    return cell_tasks.cleanlab_flags(components, pd.factorize(groups)[0])


def fuzzy(X):
    return pytest.importorskip("skfuzzy").cmeans(dense(X).T, K, 1.1, 0, STEPS["max_iter"], seed=0)


def in_r(job):
    return lambda X, given: peers.bioconductor(job, X, given.groups)


# job: (ours, peer's name, peer, goal). Both take the matrix and the fixture `given`.
JOBS = {
    "`pdist`": (
        lambda X, g: ck.pdist(X),
        "scikit-learn", lambda X, g: metrics.pairwise_distances(X), 1,
    ),
    "`cdist` to 10 rows": (
        lambda X, g: ck.cdist(X, g.start),
        "scikit-learn", lambda X, g: metrics.pairwise_distances(X, g.start), 1,
    ),
    "`nearest_neighbors`": (
        lambda X, g: ck.nearest_neighbors(X),
        "scikit-learn", lambda X, g: NearestNeighbors(n_neighbors=15).fit(X).kneighbors(), 2,
    ),
    "`linkage` ward": (
        lambda X, g: ck.linkage(X, "ward"),
        "fastcluster", lambda X, g: fastcluster.linkage(dense(X), "ward"), 2,
    ),
    "`optimal_leaf_ordering`": (
        lambda X, g: ck.optimal_leaf_ordering(g.tree, X),
        "SciPy", lambda X, g: hierarchy.optimal_leaf_ordering(g.tree, dense(X)), 2,
    ),
    "`silhouette_samples` cosine": (
        lambda X, g: ck.silhouette_samples(X, g.groups, "cosine"),
        "scikit-learn", lambda X, g: metrics.silhouette_samples(X, g.groups, metric="cosine"), 2,
    ),
    "`nnls` on the group means": (
        lambda X, g: ck.nnls(g.means, X.X.T if isinstance(X, anndata.AnnData) else X.T),
        "SciPy, in a loop", lambda X, g: peers.nnls_loop(g.means, X), 2,
    ),
    "`filter_genes`": (
        lambda X, g: ck.filter_genes(X),
        "NumPy or SciPy", lambda X, g: (X > 0).sum(axis=0) >= 3, 1,
    ),
    "`size_factors`": (lambda X, g: ck.size_factors(X), "DESeq2", in_r("poscounts"), 2),
    "`tmm_factors`": (lambda X, g: ck.tmm_factors(X), "edgeR", in_r("tmm"), 2),
    "`log_cpm`": (
        lambda X, g: ck.log_cpm(X), "NumPy or SciPy", lambda X, g: dense(log_counts(X)), 2,
    ),
    "`zscore`": (lambda X, g: ck.zscore(X), "NumPy", lambda X, g: peers.zscores(X), 2),
    "`normalize`": (
        lambda X, g: ck.normalize(X), "NumPy", lambda X, g: peers.zscores(log_counts(X)), 2,
    ),
    "`pseudobulk`": (
        lambda X, g: ck.pseudobulk(X, g.groups),
        "a SciPy product", lambda X, g: peers.group_sums(X, g.groups), 1,
    ),
    "`differential_expression`": (
        lambda X, g: ck.differential_expression(X, g.groups, replicate="cells"),
        "scanpy's t-test", lambda X, g: peers.marker_tests(X, g.groups), 2,
    ),
    "`membership`": (
        lambda X, g: ck.membership(X, g.groups),
        "5-fold naive Bayes", lambda X, g: cross_val_predict(MultinomialNB(), X, g.groups), 2,
    ),
    "`profile`": (
        lambda X, g: ck.profile(X, g.groups), "cleanlab", lambda X, g: cleanlab(X, g.groups), 2,
    ),
    "`Reference.score`": (
        lambda X, g: g.reference.score(X),
        "logistic regression", lambda X, g: g.classifier.predict_proba(log_counts(X)), 2,
    ),
    "`Reference.deconvolve`": (
        lambda X, g: g.reference.deconvolve(X),
        "SciPy, in a loop", lambda X, g: peers.nnls_loop(g.means, X), 2,
    ),
    "`kmeans`": (
        lambda X, g: ck.kmeans(X, K, init=g.start, use_pca=False, **STEPS),
        "scikit-learn", lambda X, g: KMeans(K, init=g.start, **STEPS).fit(X), 2,
    ),
    "`KMeansResult.predict`": (
        lambda X, g: g.partition.predict(X),
        "scikit-learn", lambda X, g: g.model.predict(X.astype(np.float64, copy=False)), 2,
    ),
    "`fuzzy_cmeans`": (
        lambda X, g: ck.fuzzy_cmeans(X, K, m=1.1, init=g.start, use_pca=False, **STEPS),
        "scikit-fuzzy", lambda X, g: fuzzy(X), 2,
    ),
    "`som`": (
        lambda X, g: ck.som(X, (3, 3), use_pca=False),
        "kohonen", lambda X, g: peers.kohonen(X, (3, 3), 20), 2,
    ),
    "`sota`": (
        lambda X, g: ck.sota(X, K, use_pca=False),
        "BisectingKMeans", lambda X, g: BisectingKMeans(K, random_state=0).fit(X), 2,
    ),
    "`heatmap` of 100 genes": (
        lambda X, g: ck.heatmap(X, genes=100, method="average").save(g.png),
        "seaborn", lambda X, g: peers.clustermap(variable_genes(X, 100), g.png), 2,
    ),
}  # fmt: skip


@pytest.mark.parametrize("job", JOBS)
def test_containers(race, given, job):
    ours, name, peer, goal = JOBS[job]
    slow = {}
    for container, convert in CONTAINERS.items():
        X = convert(given.cells)
        plain = sparse.csr_array(X.X) if container == "AnnData" else getattr(X, "values", X)
        kind = sparse.issparse(plain) and name not in ONE_FORM
        # R repeats a short call by itself.
        cost = slow.get(kind) or (once if name in IN_R else measure)(partial(peer, plain, given))
        if cost.seconds > 0.1 and container in ("float64", "CSR"):
            slow[kind] = cost
        race(f"{job}, {container}", partial(ours, X, given), {name: cost}, goal)
