"""What users run today, where several benchmarks race it. Counts are samples x genes."""

import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from scipy.spatial.distance import squareform

from benchmarks.measuring import in_r

R_SETUP = """
suppressMessages(library({package}))
samples <- read.delim("{folder}/samples.tsv", stringsAsFactors = TRUE)
x <- matrix(readBin("{folder}/values", "{kind}", {size}), ncol = nrow(samples))
formula <- reformulate(names(samples))
m <- model.matrix(formula, samples)
normalized <- function() calcNormFactors(DGEList(x, group = samples[[1]]))
top <- function(fit) topTable(fit, coef = 2, number = Inf, sort.by = "none")
"""
R_JOBS = {
    "size_factors": "estimateSizeFactorsForMatrix(x)",
    "poscounts": "estimateSizeFactorsForMatrix(x, type = 'poscounts')",
    "tmm": "calcNormFactors(x)",
    "tmmwsp": "calcNormFactors(x, method = 'TMMwsp')",
    "filter": "filterByExpr(x, group = samples[[1]])",
    "log_cpm": "cpm(normalized(), log = TRUE)",
    "normalize": "scale(t(cpm(normalized(), log = TRUE, prior.count = 1)))",
    "deseq2": "{d <- DESeq(DESeqDataSetFromMatrix(x, samples, formula), quiet = TRUE)\n"
    "results(d, name = resultsNames(d)[2])}",
    "edger": "exactTest(estimateDisp(normalized(), m))",
    "edger_glm": "glmLRT(glmFit(estimateDisp(normalized(), m), m), coef = 2)",
    "edger_ql": "glmQLFTest(glmQLFit(normalized(), m, legacy = FALSE), coef = 2)",
    "deseq2_interaction": "{d <- DESeqDataSetFromMatrix(x, samples, ~ batch * group)\n"
    "results(DESeq(d, quiet = TRUE))}",
    "deseq2_lrt": "{d <- DESeqDataSetFromMatrix(x, samples, formula)\n"
    "results(DESeq(d, test = 'LRT', reduced = ~batch, quiet = TRUE))}",
    "voom_f": "topTable(eBayes(lmFit(voom(normalized(), m), m)), 3:4, Inf, sort.by = 'none')",
    "vst": "vst(x)",
    "voom": "top(eBayes(lmFit(voom(normalized(), m), m)))",
    "limma_trend": "top(eBayes(lmFit(cpm(normalized(), log = TRUE), m), trend = TRUE))",
    "limma": "top(eBayes(lmFit(x, m)))",
}


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def bioconductor(job, X, samples):
    """The `Cost` of one of `R_JOBS`. `samples` has the groups, then any covariates."""
    package = (
        "DESeq2" if job.startswith(("deseq2", "size_factors", "poscounts", "vst")) else "edgeR"
    )
    kind, dtype = ("double", np.float64) if job == "limma" else ("integer", np.int32)
    values = dense(X).astype(dtype)
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(Path(folder, "values"))
        pd.DataFrame(samples).to_csv(Path(folder, "samples.tsv"), sep="\t", index=False)
        setup = R_SETUP.format(package=package, folder=folder, kind=kind, size=values.size)
        return in_r(f"{setup}cost({R_JOBS[job]})")[0]


def log_counts(X):
    """Log-normalised values by the shortest NumPy or SciPy, which is quicker than scanpy."""
    scale = 1e4 / X.sum(axis=1)[:, None]
    return (
        (sparse.diags_array(scale[:, 0]) @ X).log1p() if sparse.issparse(X) else np.log1p(X * scale)
    )


def zscores(X):
    X = dense(X)
    return (X - X.mean(axis=0)) / (X.std(axis=0, ddof=1) + 1e-300)


def group_sums(X, groups):
    """A product with the groups' indicator, named as `pseudobulk` names its result."""
    codes, levels = pd.factorize(groups)
    members = sparse.csr_array((np.ones(len(codes), X.dtype), (codes, np.arange(len(codes)))))
    return anndata.AnnData(members @ X, pd.DataFrame(index=np.asarray(levels, str)))


def marker_tests(X, groups):
    import scanpy as sc

    logs = log_counts(X)
    logs = anndata.AnnData(sparse.csr_matrix(logs) if sparse.issparse(X) else logs)
    logs.obs["group"] = pd.Categorical(groups)
    sc.tl.rank_genes_groups(logs, "group", method="t-test")


def nnls_loop(A, rows):
    return [optimize.nnls(A, row) for row in dense(rows)]


def blas_linkage(X, method, metric="euclidean"):
    """On wide rows, much quicker than letting fastcluster or SciPy measure them."""
    from sklearn.metrics import pairwise_distances

    distances = squareform(pairwise_distances(dense(X), metric=metric), checks=False)
    return pytest.importorskip("fastcluster").linkage(distances, method, preserve_input=False)


def strip_linkage(X, method, metric="euclidean", height=512):
    """The same with no square: a strip of rows at a time, against the later rows alone."""
    from sklearn.metrics import pairwise_distances

    X, filled = dense(X), 0
    distances = np.empty(len(X) * (len(X) - 1) // 2)
    for first in range(0, len(X), height):
        strip = pairwise_distances(X[first : first + height], X[first:], metric=metric)
        for row, values in enumerate(strip, 1):
            distances[filled : filled + len(values) - row] = values[row:]
            filled += len(values) - row
    return pytest.importorskip("fastcluster").linkage(distances, method, preserve_input=False)


def clustermap(values, path):
    """With its quickest trees: BLAS distances and fastcluster. It keeps its 100 dpi, to our 300."""
    import matplotlib.pyplot as plt
    import seaborn

    scaled = zscores(values)
    samples, genes = (blas_linkage(rows, "average") for rows in (scaled, scaled.T))
    grid = seaborn.clustermap(
        scaled.T, row_linkage=genes, col_linkage=samples, cmap="RdBu_r", center=0
    )
    grid.figure.savefig(path)
    plt.close(grid.figure)


def kohonen(X, shape, epochs):
    """The `Cost` of R's batch map, whose parallel mode is the quicker on large inputs."""
    with tempfile.NamedTemporaryFile() as file:
        dense(X).astype(np.float64).tofile(file.name)
        return in_r(f"""
library(kohonen)
x <- matrix(readBin("{file.name}", "double", {np.prod(X.shape)}), nrow = {X.shape[0]}, byrow = TRUE)
grid <- somgrid({shape[1]}, {shape[0]}, "hexagonal")
cost(som(x, grid, rlen = {epochs}, mode = "{"pbatch" if np.prod(X.shape) > 1e6 else "batch"}"))
""")[0]
