"""Passes over the genes of a matrix, a few dense columns at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellkin._matrix import Block
from cellkin._parallel import map_blocks
from cellkin.normalization.libraries import Floats

# Smaller blocks leave many threads waiting for the GIL; larger ones outgrow the cache.
_VALUES_PER_BLOCK = 1 << 17
_WIDEST_VECTOR, _MOST_GENES = 8, 5120


class Columns:
    """The values, (samples, genes), may be sparse, and are never made dense as a whole."""

    def __init__(self, values: Block) -> None:
        self.dense = isinstance(values, np.ndarray)
        self.values = values if self.dense else values.tocsc()
        self.n_samples, self.n_genes = values.shape

    def select(self, genes: NDArray[np.bool_]) -> "Columns":
        if genes.all():
            return self
        return Columns(self.values.compress(genes, axis=1) if self.dense else self.values[:, genes])

    def totals(self) -> Floats:
        return self.values.sum(0, dtype=np.float64)

    def map(
        self, task: Callable[[Floats, slice], Sequence[NDArray[Any]]], label: str
    ) -> list[NDArray[Any]]:
        """Run `task(block, genes)` on C-ordered copies; join its arrays along their last axes."""

        def on_block(start: int, stop: int) -> Sequence[NDArray[Any]]:
            part = self.values[:, start:stop]
            block = np.array(part if self.dense else part.toarray(), np.float64, order="C")
            return task(block, slice(start, stop))

        vectors = max(_VALUES_PER_BLOCK // self.n_samples // _WIDEST_VECTOR, 1)
        width = min(vectors * _WIDEST_VECTOR, _MOST_GENES)
        results = map_blocks(on_block, self.n_genes, width, label=label)
        return [np.concatenate(parts, axis=-1) for parts in zip(*results, strict=True)]


def spread(values: NDArray[Any], genes: NDArray[np.bool_], others: float = np.nan) -> Floats:
    """Put the values of some genes in their places among all."""
    result = np.full(len(genes), others, np.float64)
    result[genes] = values
    return result
