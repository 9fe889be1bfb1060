"""Pairwise distances between rows."""

import numpy as np
from numpy.typing import DTypeLike

from cellkin._matrix import MatrixLike, as_matrix
from cellkin._memory import require_memory
from cellkin._parallel import Progress, scheduling
from cellkin.distance.comparison import Comparison
from cellkin.distance.metrics import Metric, resolve_dtype
from cellkin.distance.small import PLAIN_OPTIONS, small_condensed, small_full, small_pairs
from cellkin.distance.strips import condensed_matrix, full_matrix


def pdist(
    X: MatrixLike,
    metric: Metric = "euclidean",
    *,
    nan_policy: str = "raise",
    dtype: DTypeLike = np.float64,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
    **options: object,
) -> np.ndarray:
    """The distances between all rows of `X` (n x d), in SciPy's condensed form: n (n - 1) / 2.

    `metric` is euclidean, sqeuclidean, manhattan, cosine, pearson, abs_pearson or spearman; any
    other SciPy metric, or a function of two rows, is computed by SciPy, with `options` such as
    `p=3`. `nan_policy="pairwise"` compares two rows on the columns that both have, as
    R's `dist` and `cor` do.

    >>> pdist([[0, 0], [3, 4], [6, 8]])
    array([ 5., 10.,  5.])
    """
    plain = not options and (nan_policy, dtype, layer, use_raw, n_jobs, progress) in PLAIN_OPTIONS
    if plain and (pairs := small_pairs(X, X, metric)):
        return small_condensed(pairs)
    matrix, dtype = as_matrix(X, layer=layer, use_raw=use_raw), resolve_dtype(dtype)
    n = matrix.shape[0]
    _require_result(n * (n - 1) // 2, dtype, "For a tree, linkage(X) needs no distance matrix.")
    with (
        scheduling(n_jobs, progress),
        Comparison(matrix, None, metric, nan_policy, dtype, options) as comparison,
    ):
        return condensed_matrix(comparison.pairs(), dtype)


def cdist(
    XA: MatrixLike,
    XB: MatrixLike,
    metric: Metric = "euclidean",
    *,
    nan_policy: str = "raise",
    dtype: DTypeLike = np.float64,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
    **options: object,
) -> np.ndarray:
    """The distances from each row of `XA` (m x d) to each row of `XB` (n x d), as m x n.

    Columns are matched by position. The options are those of `pdist`.

    >>> cdist([[0, 0]], [[3, 4], [1, 1]], "manhattan")
    array([[7., 2.]])
    """
    plain = not options and (nan_policy, dtype, layer, use_raw, n_jobs, progress) in PLAIN_OPTIONS
    if plain and (pairs := small_pairs(XA, XB, metric)):
        return small_full(pairs)
    left = as_matrix(XA, layer=layer, use_raw=use_raw, name="XA")
    right = as_matrix(XB, layer=layer, use_raw=use_raw, name="XB")
    dtype = resolve_dtype(dtype)
    _require_result(left.shape[0] * right.shape[0], dtype, "Pass XA a part at a time.")
    with (
        scheduling(n_jobs, progress),
        Comparison(left, right, metric, nan_policy, dtype, options) as comparison,
    ):
        return full_matrix(comparison.pairs(), dtype)


def _require_result(size: int, dtype: np.dtype, way_out: str) -> None:
    if dtype == np.float64:
        way_out += " dtype=np.float32 takes half the memory."
    require_memory(size * dtype.itemsize, f"A matrix of {size:,} distances", way_out)
