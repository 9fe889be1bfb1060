"""The trimmed mean of M-values (Robinson and Oshlack 2010), and its variant for many zeros."""

from __future__ import annotations

import numpy as np

from cellkin._arguments import check_choice
from cellkin._docstrings import documented
from cellkin._experiment.expression import as_counts
from cellkin._kernels.glm import trimmed_mean
from cellkin._matrix import Matrix, MatrixLike, stored_row
from cellkin._parallel import Progress, map_blocks, scheduling
from cellkin.normalization.filters import times_reached
from cellkin.normalization.libraries import (
    Columns,
    Floats,
    each_row,
    geometric_mean,
    refuse_empty,
    row_counts,
)

_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05
_SAME_PROPORTIONS = 1e-6
_QUARTILES_PER_BLOCK = 16
_MOST_LOG2_BETWEEN_FACTORS = 40


@documented
def tmm_factors(
    X: MatrixLike,
    *,
    method: str = "tmm",
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> Floats:
    """Estimate edgeR's normalisation factors, by the trimmed mean of M-values (TMM).

    Parameters
    ----------
    X
        Counts, with a row for each sample and a column for each gene.
    method
        "tmm", or "tmmwsp" for counts with many zeros: it also uses the genes that are zero in one
        of the two samples compared.

    Returns
    -------
    numpy.ndarray
        A factor for each sample. Its effective library size is its total count times the factor.

    References
    ----------
    Robinson and Oshlack (2010), Genome Biology 11:R25.

    Examples
    --------
    >>> import cellkin as ck
    >>> ck.tmm_factors([[1, 2, 3], [4, 8, 12]])
    array([1., 1.])
    """
    check_choice("method", method, ("tmm", "tmmwsp"))
    with scheduling(n_jobs, progress):
        counts = as_counts(X, "tmm_factors", take_logs=take_logs, layer=layer, use_raw=use_raw)
        refuse_empty(counts.matrix, counts.rows.total == 0)
        return trimmed_means(counts.matrix, counts.rows.total, method)


def trimmed_means(matrix: Matrix, totals: Floats, method: str = "tmm") -> Floats:
    """`tmm_factors` of counts whose rows add up to the positive `totals`."""
    if matrix.values.dtype.kind == "f":
        # The last bit of a total decides which ratios tie, so fractions are added up as R does.
        totals = each_row(matrix, lambda _, counts, __: counts.cumsum(dtype=np.longdouble)[-1])
        totals = totals.astype(np.float64)
    chosen = _typical_row(matrix, totals) if method == "tmm" else _richest_row(matrix)
    reference = _dense_row(matrix, *row_counts(matrix, chosen))

    def log_factor(row: int, counts: Floats, columns: Columns) -> float:
        if method == "tmm":
            return trimmed_mean.log2_factor(
                counts,
                reference[columns],
                totals[row],
                totals[chosen],
                _RATIO_TRIM,
                _ABUNDANCE_TRIM,
            )
        pairs = _pair_singletons(_dense_row(matrix, counts, columns), reference)
        return _trimmed_mean_of_pairs(*pairs, totals[row], totals[chosen])

    logs = each_row(matrix, log_factor)
    if np.ptp(logs) > _MOST_LOG2_BETWEEN_FACTORS:
        low, high = (matrix.row_label(int(row)) for row in (logs.argmin(), logs.argmax()))
        raise ValueError(
            f"The values cannot be counts: most genes differ over a trillion times between samples "
            f"{low} and {high}. Set values that are nearly zero to 0."
        )
    factors = np.exp2(logs)
    return factors / geometric_mean(factors)


def _dense_row(matrix: Matrix, counts: Floats, columns: Columns) -> Floats:
    row = np.zeros(matrix.shape[1])
    row[columns] = counts
    return row


def _typical_row(matrix: Matrix, totals: Floats) -> int:
    """The row whose upper quartile, over the genes seen anywhere, is closest to the mean one."""
    n_seen = np.count_nonzero(times_reached(matrix))
    depth, fraction = divmod(0.25 * (n_seen - 1), 1)

    def upper_quartile(row: int) -> float:
        # A sparse row's quartile may lie among the zeros that it does not store.
        counts = stored_row(matrix.values, row)[0]
        counts = np.concatenate([counts, np.zeros(2, counts.dtype)])
        rank = max(len(counts) - 2 - int(depth), 0)
        counts.partition(rank)
        return fraction * float(counts[rank]) + (1 - fraction) * float(counts[rank + 1 :].min())

    def task(start: int, stop: int) -> list[float]:
        return [upper_quartile(row) for row in range(start, stop)]

    quartiles = np.concatenate(map_blocks(task, len(totals), _QUARTILES_PER_BLOCK)) / totals
    if np.median(quartiles) == 0:
        return _richest_row(matrix)
    return int(np.argmin(np.abs(quartiles - quartiles.mean())))


def _richest_row(matrix: Matrix) -> int:
    return int(np.argmax(each_row(matrix, lambda row, counts, columns: np.sqrt(counts).sum())))


def _pair_singletons(counts: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """The genes that both rows have, then those that only one has, matched in order of size."""
    both = (counts > 0) & (reference > 0)
    own, other = (-np.sort(-row[(row > 0) & ~both]) for row in (counts, reference))
    pairs = min(len(own), len(other))
    return np.append(counts[both], own[:pairs]), np.append(reference[both], other[:pairs])


def _trimmed_mean_of_pairs(
    counts: Floats, reference: Floats, total: float, reference_total: float
) -> float:
    shares, reference_shares = counts / total, reference / reference_total
    ratios = np.log2(shares / reference_shares)
    if np.abs(ratios).max(initial=0) < _SAME_PROPORTIONS:
        return 0
    shrunk = ((counts + 0.5) / (total + 0.5)) / ((reference + 0.5) / (reference_total + 0.5))
    kept = _untrimmed(ratios, _RATIO_TRIM, shrunk)
    kept &= _untrimmed(np.log2(shares * reference_shares), _ABUNDANCE_TRIM)
    variances = (1 - shares) / counts + (1 - reference_shares) / reference
    weights = kept / (variances + 1e-6)
    return (ratios * weights).sum() / weights.sum()


def _untrimmed(values: Floats, trim: float, tie_breaks: Floats | None = None) -> np.ndarray:
    """A mask without this share of either end. Only the ties at the two cuts need an order."""
    ordered, cut = np.sort(values), int(len(values) * trim)
    bounds = ordered[cut], ordered[-1 - cut]
    kept = (values > bounds[0]) & (values < bounds[1])
    for bound in bounds:
        tied = np.flatnonzero(values == bound)
        if tie_breaks is not None:
            tied = tied[np.argsort(tie_breaks[tied], kind="stable")]
        first = int(ordered.searchsorted(bound))
        kept[tied[max(cut - first, 0) : len(values) - cut - first]] = True
    return kept
