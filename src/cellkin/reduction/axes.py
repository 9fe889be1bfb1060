"""The exact principal axes of normalised rows, and the scores of rows on them."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from cellkin._experiment.features import Features
from cellkin._kernels.rows.cross_products import cross_products
from cellkin._kernels.rows.features import Reader
from cellkin._memory import require_memory
from cellkin._parallel import interruptibly, one_blas_thread, thread_count
from cellkin.errors import option
from cellkin.reduction.genes import GeneMoments

# A block's products take genes x genes values, whose sum should cost little beside making them.
_ROWS_PER_BLOCK = 8192
# Lanczos iterations beat a whole decomposition when they seek less than this share of the axes.
_LANCZOS_SHARE = 0.1
# SciPy's decomposition is the quicker, but holds the GIL, and so keeps Ctrl-C waiting.
_MOST_FOR_SCIPY = 1200


@dataclass(frozen=True, eq=False)
class Axes:
    """scores = ((values[:, genes] - means) * weights) @ loadings."""

    genes: np.ndarray
    means: np.ndarray
    weights: np.ndarray
    loadings: np.ndarray
    variances: np.ndarray
    total_variance: float

    @property
    def table(self) -> np.ndarray:
        return self.loadings * self.weights[:, None]

    def scores(self, chosen: Features) -> np.ndarray:
        """`chosen` has the values of `genes` alone."""
        table, codes = self.table, np.zeros(chosen.matrix.shape[0], np.int8)
        origin = np.einsum("g,gc->c", self.means, table)
        return chosen.stack_products(
            table, np.zeros(len(table)), lambda products, *_: products - origin, codes
        )


def principal_axes(
    values: Features, moments: GeneMoments, genes: np.ndarray, weights: np.ndarray, count: int
) -> Axes:
    """The `count` leading ones. Each points so that its largest loading is positive."""
    n_rows, means = values.matrix.shape[0], moments.mean[genes]
    # With fewer rows than genes, the rows themselves are smaller than the genes' covariance.
    by_rows = n_rows <= len(genes)
    copies = 3 if by_rows else 3 + 2 * min(thread_count(), n_rows // _ROWS_PER_BLOCK)
    size = min(n_rows, len(genes))
    # NumPy's decomposition takes four more squares, beside the products and any centred rows.
    decomposing = 5 * size + by_rows * len(genes) if size > _MOST_FOR_SCIPY else 0
    require_memory(
        8 * size * max(copies * len(genes), decomposing),
        f"Finding the components of {len(genes):,} genes",
        "Choose fewer with " + option("genes") + ".",
    )
    with one_blas_thread():
        if by_rows:
            centered = (values.take(genes).dense() - means) * weights
            products = interruptibly(centered.size * n_rows / 2, np.matmul, centered, centered.T)
            squares, mixtures = _leading(products, count)
            # Unlike dividing by their lengths, this gives unit axes beyond the rank too.
            loadings = interruptibly(
                (n_rows + 2 * count) * len(genes) * count,
                lambda: np.linalg.qr(centered.T @ mixtures)[0],
            )
        else:
            # A gene's mean squared over its mean square is about the share of rows that have it.
            fullness = means**2 / (means**2 + moments.variance[genes] + 1e-300)
            order = np.argsort(-fullness, kind="stable")
            scatter = _scatter(values.take(genes[order]), means[order], weights[order])
            squares, loadings = _leading(scatter, count)
            loadings = loadings[np.argsort(order)]
    largest = np.abs(loadings).round(9).argmax(axis=0)
    loadings = loadings * np.sign(loadings[largest, np.arange(count)])
    total = float((moments.variance[genes] * weights**2).sum())
    return Axes(genes, means, weights, loadings, np.maximum(squares, 0) / (n_rows - 1), total)


def _scatter(values: Features, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The lower triangle of the products of centred, weighted columns."""
    scatter = values.fold(
        _products,
        label="Covariance",
        least_rows=_ROWS_PER_BLOCK,
    )
    scatter = scatter - np.outer(values.matrix.shape[0] * means, means)
    scatter *= weights
    scatter *= weights[:, None]
    return scatter


def _products(reader: Reader) -> np.ndarray:
    return cross_products(*reader.compressed(), reader.width)


def _leading(lower: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, falling, and their vectors."""
    size = len(lower)
    if count < _LANCZOS_SHARE * size:
        product = LinearOperator(
            lower.shape, lambda vector: linalg.blas.dsymv(1, lower.T, vector), dtype=np.float64
        )
        start = np.random.default_rng(0).normal(size=size)
        try:
            found, vectors = eigsh(product, count, which="LA", v0=start, tol=1e-12)
            # Past the rank, ARPACK restarts from random vectors that differ between calls.
            if found[0] > 1e-9 * found[-1]:
                return found[::-1], vectors[:, ::-1]
        except ArpackError:
            pass
    if size <= _MOST_FOR_SCIPY:
        found, vectors = linalg.eigh(lower, subset_by_index=(size - count, size - 1))
    else:
        found, vectors = interruptibly(2 * size**3, np.linalg.eigh, lower)
    return found[::-1][:count], vectors[:, ::-1][:, :count]
