"""Cells as points, with what is known of the effect of depth on them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from cellkin._experiment.expression import Expression
from cellkin._experiment.features import Features
from cellkin._experiment.spacing import spaced
from cellkin._kernels.rows.features import Reader
from cellkin._parallel import one_blas_thread
from cellkin.reduction.axes import Axes
from cellkin.reduction.batches import unit_rows
from cellkin.reduction.normalized import one_count

# With fewer components, length and the direction of depth are too much to give up.
_LEAST_WIDTH = 10
_DRIFT_CELLS = 5000
_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Cloud:
    """`points` (cells, width). A cell at x would move along [x, 1] @ `drift` with more counts."""

    points: np.ndarray
    drift: np.ndarray | None = None
    lengths: np.ndarray | None = None  # of the rows that `points` are the directions of

    def along(self, cells: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """points[cells] @ direction, without a copy of them all."""
        return np.concatenate([self.points[block] @ direction for block in _blocks(cells)])

    def originals(self, cells: np.ndarray) -> np.ndarray:
        """For each cell, the first that it is a copy of. Copies would vouch for each other.

        On few columns, different cells can coincide, and each stands for itself.
        """
        width = self.points.shape[1]
        if width < _LEAST_WIDTH:
            return cells
        mixture = np.random.default_rng(0).normal(size=width)
        # Unlike BLAS, einsum gives equal rows equal bits, wherever they lie in a block.
        keys = [np.einsum("ij,j->i", self.points[block], mixture) for block in _blocks(cells)]
        _, first, copied = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
        return cells[first[copied]]

    def remoteness(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's squared distance from their mean, at its length, by the columns' spreads."""

        def rows(some: np.ndarray) -> np.ndarray:
            return self.points[some] * (1 if self.lengths is None else self.lengths[some, None])

        some = rows(cells[spaced(len(cells), _BLOCK_ROWS)])
        center, variances = some.mean(axis=0), some.var(axis=0)
        weights = 1 / (variances + variances.mean() + 1e-100)
        return np.concatenate([np.square(rows(part) - center) @ weights for part in _blocks(cells)])

    def drift_at(self, point: np.ndarray) -> np.ndarray:
        """Zero if it is not known."""
        return 0 * point if self.drift is None else point @ self.drift[:-1] + self.drift[-1]

    def mean(self, cells: np.ndarray) -> np.ndarray:
        return np.add.reduce([self.points[part].sum(0) for part in _blocks(cells)]) / len(cells)


def _blocks(cells: np.ndarray) -> list[np.ndarray]:
    return [cells[start : start + _BLOCK_ROWS] for start in range(0, len(cells), _BLOCK_ROWS)]


def cloud_of_cells(
    expression: Expression, roots: Features, axes: Axes, scores: np.ndarray
) -> Cloud:
    """The directions of the scores: their lengths say more of a cell's quality than of its type."""
    assert roots.scale is not None
    count = roots.scale * one_count(expression)
    scores = _dithered(scores, axes, count)
    if scores.shape[1] < _LEAST_WIDTH:
        return Cloud(scores)
    points = unit_rows(scores)
    cells = spaced(len(points), _DRIFT_CELLS)
    some = replace(roots, matrix=roots.matrix.part(cells), scale=roots.scale[cells])
    table = axes.table

    def drifts(reader: Reader, count: np.ndarray) -> np.ndarray:
        values, columns, starts = reader.compressed()
        changes = _change_with_depth(values, count.repeat(np.diff(starts)))
        return sparse.csr_array((changes, columns, starts), (reader.count, reader.width)) @ table

    moves = some.take(axes.genes).stack(drifts, count[cells])
    known = np.column_stack([points[cells], np.ones(len(cells))])
    with one_blas_thread():
        drift = np.linalg.solve(known.T @ known + 1e-3 * np.eye(known.shape[1]), known.T @ moves)
    return Cloud(points, drift, np.einsum("ij,ij->i", points, scores))


def _dithered(scores: np.ndarray, axes: Axes, count: np.ndarray) -> np.ndarray:
    """Counts are whole, so one gene alone shows a gap between none and one. Noise fills it.

    The other genes' noise does that, unless the components hold more than half of the gene, as they
    do for a small panel or very many cells. A gene held whole gets half the step from none to one.
    """
    held = np.square(axes.loadings).sum(axis=1)
    if not (alone := held > 0.5).any():
        return scores
    table = axes.table[alone] * np.sqrt(2 - 1 / held[alone, None]) / 2
    random, dithered = np.random.default_rng(0), scores.copy()
    with one_blas_thread():
        for cells in _blocks(np.arange(len(scores))):
            noise = random.normal(size=(len(cells), len(table))) @ table
            dithered[cells] += noise * np.sqrt(count[cells, None])
    return dithered


def _change_with_depth(roots: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The slope of a root's expectation against log depth, if counts are lost at random.

    Each of its counts may be the one that is lost, and the rest are then scaled up.
    """
    scaled = roots**2
    return scaled / count * (roots - np.sqrt(np.maximum(scaled - count, 0))) - roots / 2
