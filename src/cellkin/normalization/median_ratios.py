"""DESeq2's size factors: each sample's median ratio to a reference (Anders and Huber 2010)."""

from __future__ import annotations

import numpy as np

from cellkin._arguments import check_choice
from cellkin._docstrings import documented
from cellkin._experiment.expression import as_counts
from cellkin._matrix import Block, Matrix, MatrixLike, column_counts, map_values
from cellkin._parallel import Progress, scheduling
from cellkin.errors import InputError, option
from cellkin.normalization.libraries import (
    Columns,
    Floats,
    each_row,
    geometric_mean,
    refuse_empty,
)

# A median over fewer genes than this, in number and as a share of those seen, is mostly noise.
_FEW_GENES, _FEW_SHARE = 100, 0.01


@documented
def size_factors(
    X: MatrixLike,
    *,
    method: str = "auto",
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> Floats:
    """Estimate each sample's sequencing depth, as DESeq2's size factors.

    Parameters
    ----------
    X
        Counts, with a row for each sample and a column for each gene.
    method
        "ratio" uses the genes that have no zero, and "poscounts" every positive count. "auto" is
        "ratio" unless hardly any gene is free of zeros (fewer than 100, and under 1%), as in cells.

    Returns
    -------
    numpy.ndarray
        A factor for each sample. Dividing its counts by it makes the samples comparable.

    References
    ----------
    Anders and Huber (2010), Genome Biology 11:R106.

    Examples
    --------
    >>> import cellkin as ck
    >>> ck.size_factors([[1, 2, 3], [4, 8, 12]])
    array([0.5, 2. ])
    """
    check_choice("method", method, ("auto", "ratio", "poscounts"))
    with scheduling(n_jobs, progress):
        counts = as_counts(X, "size_factors", take_logs=take_logs, layer=layer, use_raw=use_raw)
        refuse_empty(counts.matrix, counts.rows.total == 0)
        return median_ratios(counts.matrix, method)


def median_ratios(matrix: Matrix, method: str = "auto") -> Floats:
    """`size_factors` of counts without an empty row."""
    log_sums, positives = matrix.fold_rows(_log_sums)
    complete, seen = positives == matrix.shape[0], positives > 0
    if method == "auto":
        few = complete.sum() < min(_FEW_GENES, _FEW_SHARE * seen.sum())
        method = "poscounts" if few else "ratio"
    if method == "ratio" and not complete.any():
        raise InputError(
            "Every gene has a zero, so no ratio is defined.",
            "Use " + option("method", "poscounts") + ".",
        )
    usable = complete if method == "ratio" else seen
    inverse_reference = np.where(usable, np.exp(-log_sums / matrix.shape[0]), 0)

    def median_ratio(row: int, counts: Floats, columns: Columns) -> float:
        ratios = counts * inverse_reference[columns]
        half, odd = divmod(np.count_nonzero(ratios), 2)
        upper = len(ratios) - half - odd  # Zeros, from unusable genes, come first.
        ratios.partition(upper)
        return ratios[upper] if odd else np.sqrt(ratios[:upper].max() * ratios[upper])

    factors = each_row(matrix, median_ratio)
    return factors if method == "ratio" else factors / geometric_mean(factors)


def _log_sums(block: Block, rows: slice) -> Floats:
    """For each gene, the sum of the logs of its positive counts, and their number."""
    # In C order, as NumPy adds up the columns of the other order in another sequence.
    logs = map_values(block, lambda x: np.log(np.add(x, x == 0, dtype=np.float64, order="C")))
    return np.stack([np.asarray(logs.sum(axis=0)).ravel(), column_counts(block, lambda x: x > 0)])
