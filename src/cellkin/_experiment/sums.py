"""Sums of the rows of each group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellkin._experiment.features import Features
from cellkin._kernels.rows.features import Curve, Reader
from cellkin._matrix.matrix import Matrix

# Each block in flight has its own sums, so with more than this many the groups take turns,
# or blocks hand over their values as they are.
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
    def of_block(reader: Reader, codes: np.ndarray) -> _Sums:
        values, columns, starts = reader.compressed()
        places = np.repeat(codes.astype(np.intp) * reader.width, np.diff(starts)) + columns
        if codes.min() < 0:
            values, columns, places = (part[places >= 0] for part in (values, columns, places))
        squares = np.bincount(columns, values**2, reader.width)
        return _Sums(n_groups * reader.width, [(places, values)], squares)

    found = features.fold(of_block, codes, label="Group sums")
    return found.settle().reshape(n_groups, -1), found.squares


@dataclass
class _Sums:
    """Values wait, with their places in the table, until they take half as much memory as it."""

    size: int
    waiting: list[tuple[np.ndarray, np.ndarray]]
    squares: np.ndarray
    table: np.ndarray | None = None

    def settle(self) -> np.ndarray:
        if self.table is None:
            self.table = np.zeros(self.size)
        while self.waiting:
            np.add.at(self.table, *self.waiting.pop(0))
        return self.table

    def __iadd__(self, later: Self) -> Self:
        self.squares, self.waiting = self.squares + later.squares, self.waiting + later.waiting
        if later.table is not None:
            np.add(self.settle(), later.table, out=self.table)
        elif self.table is not None or 4 * sum(len(part) for part, _ in self.waiting) > self.size:
            self.settle()
        return self
