"""From counts to clusters, markers, doublets and labels: in each container, on few cells and many.

A peer is timed once, on the CSR matrix that it is quickest on, plus the time to make that matrix.
"""

from functools import partial
from types import SimpleNamespace

import anndata
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import cellkin as ck
from benchmarks import cell_tasks, peers
from benchmarks.doublet_quality import scrublet
from benchmarks.measuring import measure
from benchmarks.scanpy_clusters import leiden, with_components, with_neighbors
from benchmarks.test_containers import CONTAINERS

N_GENES = 8000


@pytest.fixture(scope="module", params=[500, 3700, 20_000])
def given(request, data_dir, tmp_path_factory):
    """Cells of `pbmc_facs`, or more simulated ones, on their commonest genes; and their fits."""
    cells = cell_tasks.labelled_cells(data_dir, "pbmc_facs")
    if request.param > cells.n_obs:
        cells = ck.simulate(request.param, N_GENES, data="cells", n_groups=10)
        cells.obs["label"] = cells.obs["group"]
    cells = cells[np.random.default_rng(0).permutation(cells.n_obs)[: request.param]]
    cells = cells[:, np.sort(np.argsort(-cells.X.getnnz(axis=0))[:N_GENES])].copy()
    cells.write_h5ad(path := tmp_path_factory.mktemp("cells") / "cells.h5ad")
    X, groups = CONTAINERS["CSR"](cells), cells.obs["label"].to_numpy(str)
    return SimpleNamespace(
        cells=cells,
        path=path,
        seconds={},
        groups=groups,
        components=ck.pca(X),
        reference=ck.profile(X, groups).reference,
        classifier=LogisticRegression(tol=0.1).fit(peers.log_counts(X), groups),
    )


def as_csr(X):
    return sparse.csr_matrix(
        X.X[:] if isinstance(X, anndata.AnnData) and X.isbacked else getattr(X, "X", X)
    )


def variable_genes(cells):
    sc.pp.highly_variable_genes(cell_tasks.log_normalized(cells), n_top_genes=2000)


def projected(counts, loadings):
    return peers.log_counts(counts)[:, loadings.index] @ loadings.to_numpy()


# job: (ours, peer's name, peer). Ours takes the matrix and `given`, and the peer only `given`.
JOBS = {
    "`variable_genes`": (
        lambda X, g: ck.variable_genes(X), "scanpy †", lambda g: variable_genes(g.cells),
    ),
    "`pca`": (lambda X, g: ck.pca(X), "scanpy †", lambda g: with_components(g.cells)),
    "`Components.transform`": (
        lambda X, g: g.components.transform(X),
        "SciPy", lambda g: projected(sparse.csr_array(g.cells.X), g.components.loadings),
    ),
    "`find_clusters`": (
        lambda X, g: ck.find_clusters(X),
        "scanpy with Leiden †", lambda g: leiden(with_neighbors(g.cells)),
    ),
    "`find_markers`": (
        lambda X, g: ck.find_markers(X, g.groups),
        "scanpy's t-test †", lambda g: peers.marker_tests(sparse.csr_array(g.cells.X), g.groups),
    ),
    "`find_doublets`": (
        lambda X, g: ck.find_doublets(X, g.groups), "Scrublet †", lambda g: scrublet(g.cells.X),
    ),
    "`Reference.label`": (
        lambda X, g: g.reference.label(X),
        "logistic regression †",
        lambda g: g.classifier.predict(peers.log_counts(sparse.csr_array(g.cells.X))),
    ),
}  # fmt: skip


@pytest.mark.parametrize("container", [*CONTAINERS, "backed AnnData"])
@pytest.mark.parametrize("job", JOBS)
def test_containers(race, given, job, container):
    ours, name, peer = JOBS[job]
    if job not in given.seconds:
        if given.cells.n_obs < 10_000:
            peer(given)  # Some compile on first use.
        given.seconds[job] = measure(partial(peer, given)).seconds
    backed = container not in CONTAINERS
    X = anndata.read_h5ad(given.path, backed="r") if backed else CONTAINERS[container](given.cells)
    cost = {name: given.seconds[job] + measure(partial(as_csr, X)).seconds}
    race(f"{job}, {given.cells.n_obs:,} cells, {container}", partial(ours, X, given), cost)
