"""Sums of the rows of each group."""

import numpy as np

from cellkin._experiment.features import Features
from cellkin._kernels.rows.features import Curve
from cellkin._matrix.matrix import Matrix

# Each block in flight has its own sums, so many groups take several passes of at most this many.
_MOST_SUMS = 1 << 22


def group_sums(
    matrix: Matrix, codes: np.ndarray, n_groups: int, scale: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sums (groups, genes) and total squares (genes,) of x, or of log1p(x * scale[row])."""
    features = Features(matrix, scale=scale, curve=Curve.LOG1P)
    step = max(_MOST_SUMS // matrix.shape[1], 1)
    if n_groups <= step:
        sums, squares = features.group_moments(codes, n_groups)
        return sums, squares.sum(axis=0)
    # In the order of their first rows, a file that is sorted by donor is read only once.
    present, first = np.unique(codes, return_index=True)
    ordered = present[present >= 0][np.argsort(first[present >= 0])]
    sums, total_squares = np.zeros((n_groups, matrix.shape[1])), np.zeros(matrix.shape[1])
    for start in range(0, len(ordered), step):
        groups, places = ordered[start : start + step], np.full(n_groups + 1, -1)
        places[groups] = np.arange(len(groups))
        sums[groups], squares = features.group_moments(places[codes], len(groups))
        total_squares += squares.sum(axis=0)
    return sums, total_squares
