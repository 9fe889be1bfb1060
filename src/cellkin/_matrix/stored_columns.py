"""Some columns of a matrix on disk, in a form that an AnnData can hold."""

from typing import Any

import numpy as np
from anndata.abc import CSRDataset

from cellkin._matrix.containers import as_matrix


@CSRDataset.register  # A subclass would have to be writable, and to have a group of its own.
class StoredColumns:
    """The `columns` of `stored`, which may be dense too. `as_matrix` streams them."""

    format = "csr"

    def __init__(self, stored: Any, columns: np.ndarray) -> None:
        self.stored, self.columns = stored, columns
        self.shape, self.dtype = (stored.shape[0], len(columns)), stored.dtype

    def __getitem__(self, index: Any) -> Any:
        rows, columns, *_ = (
            (*index, slice(None)) if isinstance(index, tuple) else (index, slice(None))
        )
        rows = np.arange(self.shape[0])[rows].ravel()
        rising, order = np.unique(rows, return_inverse=True)
        whole = as_matrix(self.stored, stream=True)
        values = whole.part(rising, self.columns[columns].ravel()).loaded().values
        return values if np.array_equal(rising, rows) else values[order]

    def to_memory(self) -> Any:
        return self[:]
