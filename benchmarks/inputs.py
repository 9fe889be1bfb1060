"""Inputs that several benchmarks share."""

import anndata
import numpy as np
from scipy import sparse

import cellkin as ck


def noise(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def clustered(n, d):
    rng = np.random.default_rng(1)
    return 2 * rng.normal(size=(20, d))[rng.integers(20, size=n)] + noise(n, d)


def simulated_atlas():
    return ck.simulate(100_000, 20_000, data="cells", n_groups=20, mislabeled=0.05)


def log_cells(path, n, n_genes):
    """Log counts of n cells on the most variable genes.

    Beyond the real cells, each is the sum of two of one type with half of its counts kept.
    """
    rng, adata = np.random.default_rng(2), anndata.read_h5ad(path)
    counts, types = (
        sparse.csr_array(adata.X),
        adata.obs["label"].astype("category").cat.codes.values,
    )
    logs = _logs(counts[:n])
    variances = logs.power(2).mean(axis=0) - logs.mean(axis=0) ** 2
    counts, totals = counts[:, np.sort(np.argsort(-variances)[:n_genes])], counts.sum(axis=1)
    # One column stands for the other genes, which would take many times the memory.
    counts = sparse.hstack([counts, (totals - counts.sum(axis=1))[:, None]], format="csr")
    if n > len(types):
        first, second = rng.integers(len(types), size=(2, n - len(types)))
        for label in np.unique(types):
            chosen = types[first] == label
            second[chosen] = rng.choice(np.flatnonzero(types == label), chosen.sum())
        extra = counts[first] + counts[second]
        extra.data = rng.binomial(extra.data, 0.5)
        counts = sparse.vstack([counts, extra], format="csr")
    return _logs(counts[:n])[:, :-1].toarray()


def _logs(counts):
    return (counts * (1e4 / counts.sum(axis=1))[:, None]).tocsr().log1p()


def cell_components(data_dir, n, d):
    logs = log_cells(data_dir / "single_cell/kang_8donors.h5ad", n, 1000)
    logs -= logs.mean(axis=0)
    return logs @ np.linalg.eigh(logs.T @ logs)[1][:, -d:]
