"""What a tree is built from: observations, or distances given as a vector or a square."""

import numpy as np

from cellkin._matrix import Matrix, MatrixLike, as_matrix, is_sparse
from cellkin.distance.precomputed import Distances, from_square, from_vector, looks_like_distances


def read_source(
    X: MatrixLike, metric: object, layer: str | None, use_raw: bool, max_memory: float | None = None
) -> Matrix | Distances:
    if isinstance(X, (list, tuple)):
        X = np.asarray(X)
    if getattr(X, "ndim", 2) == 1 and layer is None and not use_raw:
        if type(X) is np.ndarray:
            return from_vector(X, max_memory)
        if not is_sparse(X):
            vector = np.ma.filled(X, np.nan) if hasattr(X, "mask") else np.asarray(X)
            return from_vector(vector, max_memory)
    matrix = as_matrix(X, layer=layer, use_raw=use_raw)
    if matrix.shape[0] < 2:
        raise ValueError("A tree needs at least 2 rows, but X has 1. To cluster columns, pass X.T.")
    if metric == "precomputed":
        return from_square(matrix, max_memory)
    if looks_like_distances(matrix):
        raise ValueError(
            'X looks like a square matrix of distances. Pass metric="precomputed" to use it as '
            "such, or linkage(pdist(X)) if its rows really are observations."
        )
    return matrix
