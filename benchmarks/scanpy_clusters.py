"""scanpy's usual steps from counts to clusters."""

import anndata
import numpy as np
import scanpy as sc
from scipy import sparse


def with_components(counts, logs=False):
    adata = anndata.AnnData(sparse.csr_matrix(counts.X, dtype=np.float32, copy=True), counts.obs)
    if not logs:
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2000, adata.n_vars))
    sc.pp.pca(adata, 50)
    return adata


def with_neighbors(counts, batch=None, logs=False):
    adata = with_components(counts, logs)
    if batch is not None:
        import harmonypy

        scores = harmonypy.run_harmony(adata.obsm["X_pca"], adata.obs, batch, verbose=False).Z_corr
        adata.obsm["X_pca"] = scores if len(scores) == adata.n_obs else scores.T
    sc.pp.neighbors(adata, 15, use_rep="X_pca", transformer=_transformer(adata.n_obs))
    return adata


def leiden(adata, resolution=1.0):
    sc.tl.leiden(adata, resolution=resolution, flavor="igraph", n_iterations=2)
    return adata.obs["leiden"].cat.codes.to_numpy()


def _transformer(n_cells):
    """scanpy's own choice, except that it needs pynndescent's graph as a `csr_matrix`."""
    if n_cells < 8192:
        return None
    from pynndescent import PyNNDescentTransformer

    class AsMatrix(PyNNDescentTransformer):
        def fit_transform(self, X, y=None):
            return sparse.csr_matrix(super().fit_transform(X))

    trees, iterations = min(64, 5 + round(n_cells**0.5 / 20)), max(5, round(np.log2(n_cells)))
    return AsMatrix(n_neighbors=15, n_trees=trees, n_iters=iterations, n_jobs=-1, random_state=0)
