"""Passes over the columns of a block, a few at a time and dense."""

from collections.abc import Callable, Sequence

import numpy as np

from cellkin._matrix.blocks import Block, is_sparse
from cellkin._matrix.values import dense
from cellkin._parallel import map_blocks

# Smaller strips leave many threads waiting for the GIL; larger ones outgrow the cache.
_VALUES_PER_STRIP = 1 << 17
_WIDEST_VECTOR, _MOST_COLUMNS = 8, 5120


class Columns:
    """The values may be sparse, and are never made dense as a whole."""

    def __init__(self, values: Block) -> None:
        self.values = values.tocsc() if is_sparse(values) else values
        self.n_rows, self.n_columns = values.shape

    def select(self, mask: np.ndarray) -> "Columns":
        if mask.all():
            return self
        values = self.values
        return Columns(values[:, mask] if is_sparse(values) else values.compress(mask, axis=1))

    def totals(self) -> np.ndarray:
        return self.values.sum(0, dtype=np.float64)

    def map(
        self, task: Callable[[np.ndarray, slice], Sequence[np.ndarray]], label: str, passes: int = 1
    ) -> list[np.ndarray]:
        """Run `task(strip, columns)` on C-ordered copies; join its arrays along their last axes.

        A task that makes many `passes` over its strip gets narrower ones, to share among threads.
        """

        def on_strip(start: int, stop: int) -> Sequence[np.ndarray]:
            strip = np.array(dense(self.values[:, start:stop]), np.float64, order="C")
            return task(strip, slice(start, stop))

        most = min(_VALUES_PER_STRIP // self.n_rows, _MOST_COLUMNS) // passes
        width = max(most // _WIDEST_VECTOR, 1) * _WIDEST_VECTOR
        results = map_blocks(on_strip, self.n_columns, width, label=label)
        return [np.concatenate(parts, axis=-1) for parts in zip(*results, strict=True)]
