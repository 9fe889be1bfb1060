"""What the values of a matrix are: counts, normalised, logarithms or scaled.

Counts come in units of one read. Estimated ones (RSEM, Salmon) still show that unit, and
normalisation replaces it by another. The functions here look for it.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from cellkin._experiment.features import Features
from cellkin._experiment.rows import RowSummary, summarize_rows
from cellkin._experiment.spacing import spaced
from cellkin._matrix import Matrix, dense, stored_values

LOG_BASES = (2, math.e, 10)
# No logarithm of an expression level is this large, and nearly every table of counts goes beyond.
LARGEST_LOG = 30
# Patterns that hold for every row or gene are looked for in this many, spread over the matrix.
_ROWS_EXAMINED, _GENES_EXAMINED = 32, 200
_FEWEST_WITNESSES = 20
_TAIL = 10  # the least ratio of the largest count of expression to the median


class ValueKind(NamedTuple):
    """What the values tell of themselves. Logarithms may not tell their base."""

    kind: Literal["counts", "normalized", "logs", "scaled", "unknown"]
    evidence: str = ""  # a clause, to follow a colon
    log_base: float | None = None
    data: str | None = None  # "cells", if the same evidence shows that


def recorded(matrix: Matrix, key: str = "cellkin") -> Mapping[str, Any]:
    record = matrix.uns.get(key)
    return record if isinstance(record, Mapping) else {}


def tell_values(matrix: Matrix, rows: RowSummary) -> ValueKind:
    """Records in `uns` only fill in: they outlive changes to the values that they describe."""
    highest, record = rows.highest.max(), recorded(matrix)
    if rows.lowest.min() < 0:
        sample = matrix.row_label(int(np.argmax(rows.lowest < 0)))
        logs = ValueKind("logs", f"sample {sample} has negative ones", record.get("log_base"))
        return as_scaled(matrix, rows) or logs
    if not rows.fractional.any():
        return ValueKind("counts")
    if highest < LARGEST_LOG:
        if "log1p" in matrix.uns:
            return ValueKind("logs", log_base=recorded(matrix, "log1p").get("base") or math.e)
        if base := record.get("log_base"):
            return ValueKind("logs", log_base=base)
    totals = rows.total[rows.total > 0]
    if rows.fractional.sum() > rows.nonzero.sum() / 2 and _are_equal(totals):
        return ValueKind("normalized", f"every sample adds up to {totals.max():.6g}")
    some = spread_rows(matrix, np.flatnonzero(rows.fractional))
    values = _by_unit(some, highest, _still_as_read(matrix, rows))
    is_whole = (rows.fractional == 0) & (rows.nonzero >= _FEWEST_WITNESSES)
    if values.kind != "counts" and is_whole.mean() > 0.25:  # as in a table of counts and FPKM
        whole, other = (matrix.row_label(int(one.argmax())) for one in (is_whole, rows.fractional))
        return ValueKind(
            "unknown", f"sample {whole} has counts, but {other} has values of another kind"
        )
    return values


def are_expression_counts(matrix: Matrix) -> bool:
    """For a job that takes any numbers: whether a few rows are counts, and of expression.

    Those reach far above their median, unlike pixels, genotypes and ratings.
    """
    some = _some_rows(matrix)
    stored = stored_values(some.values)
    if not (stored.size and stored.min() >= 0 and 0 < (highest := stored.max()) < np.inf):
        return False
    has_tail = 2 * np.count_nonzero(stored > highest / _TAIL) <= np.count_nonzero(stored)
    return bool(has_tail) and tell_values(some, summarize_rows(some)).kind == "counts"


def _still_as_read(matrix: Matrix, rows: RowSummary) -> bool:
    """Whether the format is one of counts, and at most some genes or samples have gone since."""
    record = recorded(matrix)
    if record.get("values") != "counts" or "totals" not in record:
        return record.get("values") == "counts"
    as_read = record["totals"]["total"].reindex(matrix.row_names).to_numpy()
    return bool(((rows.total >= as_read / 2) & (rows.total <= as_read * (1 + 1e-4))).all())


def _by_unit(rows: np.ndarray, highest: float, said_counts: bool) -> ValueKind:
    """From some of the rows that have fractions."""
    if highest >= LARGEST_LOG and _favour_whole_numbers(rows):
        return ValueKind("counts")
    if _are_multiples(rows):
        return ValueKind("normalized", "each sample's are counts times a factor")
    if highest < LARGEST_LOG:
        bases = [base for base in LOG_BASES if _are_multiples(np.expm1(rows * math.log(base)))]
        if len(bases) == 1:
            return ValueKind("logs", log_base=bases[0])
        return ValueKind("unknown", f"they are fractional and none exceeds {highest:.3g}")
    if _fall_short_of_whole_numbers(rows):
        return ValueKind("counts")
    tiny = np.mean(rows[rows > 0] < 0.5)
    if tiny > 0.05 and not said_counts:
        return ValueKind("normalized", f"{tiny:.0%} of those above zero are less than half a read")
    if _start_at_one_read(rows) or (said_counts and tiny <= 0.05):
        return ValueKind("counts")
    return ValueKind(
        "unknown", "they are fractional, and too few are low to show the size of a read"
    )


def spread_rows(matrix: Matrix, among: np.ndarray | None = None) -> np.ndarray:
    """A few of these rows, as an array."""
    return dense(_some_rows(matrix, among).values, np.float64)


def _some_rows(matrix: Matrix, among: np.ndarray | None = None) -> Matrix:
    places = spaced(matrix.shape[0] if among is None else len(among), _ROWS_EXAMINED)
    return matrix.part(places if among is None else among[places]).loaded()


def _are_equal(totals: np.ndarray) -> bool:
    """One sample has none to equal, but a million is telling."""
    totals = totals if len(totals) > 1 else np.append(totals, 1e6)
    return bool(np.ptp(totals) < 1e-3 * totals.max())


def _favour_whole_numbers(rows: np.ndarray) -> bool:
    """Reads that map to one gene leave a whole number. Rounding makes any last digit as likely."""
    excess = []
    for row in rows:
        # A floor or a pseudo-count repeats the lowest value; three digits make large ones whole.
        low = row[(row > max(row[row > 0].min(initial=np.inf), 1)) & (row < 100)]
        tenths = low % 1 * 10
        others = np.count_nonzero((abs(tenths - 3) < 1e-3) | (abs(tenths - 7) < 1e-3))
        excess.append((np.count_nonzero(tenths == 0) - others - 2) / max(len(low), 1))
    return bool(np.median(excess) > 0.03 or np.mean(rows[rows > 0] % 1 == 0) > 0.9)


def _fall_short_of_whole_numbers(rows: np.ndarray) -> bool:
    """Taking out ambient RNA leaves most counts a little below what they were, and none above."""
    excess = []
    for row in rows:
        low = row[(row > 0.5) & (row < 5.5)]
        offsets = low - low.round()
        more_below = -np.sign(offsets[abs(offsets) < 0.1]).sum()
        excess.append((more_below - _FEWEST_WITNESSES) / max(len(low), 1))
    return bool(np.median(excess) > 0.15)


def _are_multiples(rows: np.ndarray) -> bool:
    """Whether in most rows the low values are whole multiples of the lowest, which is one read."""
    low = rows[(rows > 0) & (rows < LARGEST_LOG)]
    steps = (10.0**-n for n in (1, 2, 3) if np.allclose(low, low.round(n), rtol=1e-6, atol=0))
    rounding = next(steps, 0) / 2
    on_grid = witnesses = 0
    for row in rows:
        unit = row[row > 0].min(initial=np.inf)
        reads = row[row > 0] / unit
        # Where rounding could explain any value, a value tells nothing.
        slack = 0.01 + (reads + 1) * rounding / unit
        telling = (reads > 1.001) & (reads < 20) & (slack < 0.25)
        if telling.any() and (abs(reads - reads.round()) < slack)[telling].all():
            on_grid, witnesses = on_grid + 1, witnesses + telling.sum()
    return 2 * on_grid > len(rows) and witnesses >= _FEWEST_WITNESSES


def _start_at_one_read(rows: np.ndarray) -> bool:
    """Whether genes that are sometimes zero go from there to about 1, on either side of it."""
    least = np.where(rows > 0, rows, np.inf).min(axis=0)[(rows == 0).any(axis=0)]
    least = least[np.isfinite(least)]
    below, just_below, just_above = np.histogram(least, [0, 0.5, 1, 1.4])[0]
    near = just_below + just_above
    peaked = near > max(0.4 * len(least), 10 * below, _FEWEST_WITNESSES)
    return bool(peaked and just_below > 0.1 * near and np.median(least[least < 1.4]) > 0.75)


def as_scaled(matrix: Matrix, rows: RowSummary) -> ValueKind | None:
    """For values with negative ones: whether genes were centred and so lost their levels."""
    n_rows, n_genes = matrix.shape
    if "log1p" in matrix.uns and matrix.var is not None and {"mean", "std"} <= set(matrix.var):
        return ValueKind("scaled", "scanpy has scaled them", data="cells")
    if n_rows < 3 or max(-rows.lowest.min(), rows.highest.max()) > 1e6:
        return None
    if abs(rows.total.sum()) > 0.5 * n_rows * n_genes:
        return None
    genes = spaced(n_genes, _GENES_EXAMINED)
    some = spread_rows(matrix.part(columns=genes))
    some = some[:, np.isfinite(some).all(axis=0)]
    some = some[:, np.ptp(some, axis=0) > 0]
    if not some.size:
        return None
    means = some.mean(axis=0)
    centred = np.mean(means**2) < some.var(axis=0).mean() and np.mean(means < 0) > 0.25
    if not centred:
        return None
    # Most cells have no count of a gene, and so lie just below its mean. Log ratios are symmetric.
    if len(some) >= 10 and some.shape[1] >= 10 and np.median((some < means).mean(axis=0)) > 0.7:
        return ValueKind(
            "scaled", "they are centred, with most of each gene's below zero", data="cells"
        )
    sums, squares = Features(matrix, genes).group_moments(np.zeros(n_rows, np.intp), 1)[:, 0]
    varies = (squares > 0) & np.isfinite(squares)
    is_centred = np.median(abs(sums[varies])) < 0.03 * math.sqrt(n_rows)
    if is_centred and 0.95 * (n_rows - 1) < np.median(squares[varies]) < 1.02 * n_rows:
        return ValueKind("scaled", "every gene has a mean of 0 and a standard deviation of 1")
    return None
