"""Which genes vary more than their level explains, and how much each weighs."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from cellkin._experiment.expression import Expression
from cellkin._experiment.features import Features
from cellkin._matrix import column_counts
from cellkin.reduction.normalized import kind_of

N_GENES = 2000
_TREND_GENES = 201
# Genes are scaled as if this share of the mean variance were added to their own. Without it, a
# gene seen in three cells would weigh as much as any other.
_ADDED_VARIANCE = 0.3
# A gene may be missing in this share of the cells: doing without it would cost the others more.
_FEW_GAPS = 0.1


class GeneMoments(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray  # 0 for a gene that differs by rounding only
    within: np.ndarray  # the variance about each batch's own mean


def gene_moments(values: Features, batches: np.ndarray | None) -> GeneMoments:
    n_rows = values.matrix.shape[0]
    codes = np.zeros(n_rows, np.intp) if batches is None else batches
    sizes = np.bincount(codes)
    sums, squares = values.group_moments(codes, len(sizes))
    mean, square = sums.sum(axis=0) / n_rows, squares.sum(axis=0) / n_rows

    def beyond_rounding(variance: np.ndarray) -> np.ndarray:
        return np.where(variance > 1e-12 * square, variance, 0) * n_rows / max(n_rows - 1, 1)

    within = square - (sums**2 / sizes[:, None]).sum(axis=0) / n_rows
    return GeneMoments(mean, beyond_rounding(square - mean**2), beyond_rounding(within))


def chosen_genes(expression: Expression, moments: GeneMoments, n_genes: int) -> np.ndarray:
    """The positions of those that components are made of, unless the caller names them."""
    if expression.data == "cells" and expression.rows.nonfinite.any():
        # Cells that lack the same genes, as after a join of two studies, would cluster by that.
        gaps = expression.matrix.fold_rows(lambda block, _: column_counts(block, np.isnan))
        patchy = gaps > 2 * np.quantile(gaps, 0.25) + _FEW_GAPS * expression.matrix.shape[0]
        moments = moments._replace(within=np.where(patchy, 0, moments.within))
    return most_variable(moments, n_genes, above_trend=kind_of(expression) == "roots")


def most_variable(moments: GeneMoments, n_genes: int, above_trend: bool) -> np.ndarray:
    """Their positions, rising. The trend is the running median of variance against mean."""
    varying = np.flatnonzero(moments.within > 0)
    if len(varying) <= n_genes:
        return varying
    varying = varying[np.argsort(_rounded(moments.mean[varying]), kind="stable")]
    excess = moments.within[varying]
    if above_trend:
        window = min(_TREND_GENES, len(varying) // 4 * 2 + 1)
        excess = excess - median_filter(excess, window, mode="nearest")
    return np.sort(varying[np.argsort(-_rounded(excess), kind="stable")[:n_genes]])


def gene_weights(variances: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(variances + _ADDED_VARIANCE * variances.mean())


def _rounded(values: np.ndarray) -> np.ndarray:
    """Genes seen in the same single cell tie, and the order of a sum should not rank them."""
    return np.round(values / (np.abs(values).max() or 1), 9)
