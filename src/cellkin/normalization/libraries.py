"""Library sizes, and the counts of one sample at a time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cellkin._matrix import Matrix, stored_row
from cellkin._parallel import map_blocks
from cellkin.errors import InputError

Floats = NDArray[np.float64]
Columns = NDArray[np.integer] | slice

_ROWS_PER_BLOCK = 4


def refuse_empty(matrix: Matrix, empty: NDArray[np.bool_]) -> None:
    if empty.any():
        first, count = matrix.row_label(int(np.argmax(empty))), np.count_nonzero(empty)
        rows = f"Sample {first} has" if count == 1 else f"{count} samples (first: {first}) have"
        raise InputError(f"{rows} no counts, and so no library size.", "Leave out empty samples.")


def row_counts(matrix: Matrix, row: int) -> tuple[Floats, Columns]:
    """The stored values of a row, and the columns that they are in."""
    counts, columns = stored_row(matrix.values, row)
    return np.ascontiguousarray(counts, np.float64), columns


def each_row(matrix: Matrix, measure: Callable[[int, Floats, Columns], float]) -> Floats:
    """`measure(row, counts, columns)` for every row, in parallel."""

    def task(start: int, stop: int) -> list[float]:
        return [measure(row, *row_counts(matrix, row)) for row in range(start, stop)]

    block = _ROWS_PER_BLOCK if matrix.shape[0] > 4 * _ROWS_PER_BLOCK else _ROWS_PER_BLOCK // 2
    return np.concatenate(map_blocks(task, matrix.shape[0], block))


def geometric_mean(values: Floats) -> float:
    return float(np.exp(np.log(values).mean()))
