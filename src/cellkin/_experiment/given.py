"""The values of a matrix as passes read them, with missing logarithms filled in."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cellkin._experiment.expression import Expression
from cellkin._experiment.features import Features
from cellkin._matrix import Block, column_counts, map_values, per_column


def as_given(
    expression: Expression,
    genes: np.ndarray | None = None,
    means: Callable[[Expression], np.ndarray] | None = None,
) -> Features:
    """As given; a missing logarithm is its gene's mean, which favours no group.

    A job that transforms the logarithms gives the `means` that stay so under its transform.
    """
    matrix, prepare = expression.matrix, None
    if expression.rows.nonfinite.any():
        prepare = partial(_filled, np.nan_to_num((means or gene_means)(expression)))
    rows = expression.rows
    whole = not (rows.fractional.any() or rows.lowest.any() or rows.nonfinite.any())
    # A table of the small counts serves cells; bulk counts are mostly large.
    counts = whole and rows.highest.max() < 2**31 and rows.total.sum() < 20 * rows.nonzero.sum()
    return Features(matrix, genes, prepare=prepare, counts=bool(counts))


def gene_means(
    expression: Expression, function: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """Each column's mean over its observed values; NaN if it has none. `function(0)` is 0."""

    def task(block: Block, rows: slice) -> np.ndarray:
        values = map_values(block, lambda x: function(np.nan_to_num(x.astype(np.float64))))
        return np.stack([values.sum(axis=0), block.shape[0] - column_counts(block, np.isnan)])

    sums, observed = expression.matrix.fold_rows(task)
    return sums / np.where(observed > 0, observed, np.nan)


def _filled(fill: np.ndarray, block: Block) -> Block:
    return map_values(block, lambda x: np.where(np.isnan(x), per_column(block, fill), x))
