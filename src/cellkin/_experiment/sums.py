"""Sums of the rows of each group."""

from typing import Any

import numpy as np

from cellkin._experiment.features import Features
from cellkin._kernels.rows.features import Curve, Reader
from cellkin._matrix import dense
from cellkin._matrix.matrix import Matrix

# Each block in flight has its own sums, so with more than this many it keeps them sparse,
# or the groups take turns.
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
    if matrix.is_streamed:  # Taking turns would read a shuffled file many times.
        return _in_one_pass(features, codes, n_groups)
    sums, total_squares = np.empty((n_groups, matrix.shape[1])), np.zeros(matrix.shape[1])
    for start in range(0, n_groups, step):
        count = min(step, n_groups - start)
        places = np.where((start <= codes) & (codes < start + count), codes - start, -1)
        sums[start : start + count], squares = features.group_moments(places, count)
        total_squares += squares.sum(axis=0)
    return sums, total_squares


def _in_one_pass(
    features: Features, codes: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    from scipy import sparse

    def of_block(reader: Reader, codes: np.ndarray) -> tuple[Any, np.ndarray]:
        used = np.flatnonzero(codes >= 0)
        rows = sparse.csr_array(reader.compressed(), (reader.count, reader.width))
        members = sparse.csr_array(
            (np.ones(len(used)), (codes[used], used)), (n_groups, len(codes))
        )
        return members @ rows, (codes >= 0) @ rows.power(2)

    def add(total: tuple[Any, np.ndarray], part: tuple[Any, np.ndarray]) -> tuple[Any, np.ndarray]:
        sums = dense(total[0])
        if sparse.issparse(part[0]):
            new = part[0].tocoo()
            sums.reshape(-1)[np.ravel_multi_index(new.coords, new.shape)] += new.data
        else:
            sums += part[0]
        return sums, total[1] + part[1]

    sums, squares = features.fold(of_block, codes, combine=add, label="Group sums")
    return dense(sums), squares
