"""The one place that knows containers: it turns them into a `Matrix`, which yields row blocks."""

from cellkin._matrix.blocks import Block, is_sparse
from cellkin._matrix.containers import as_matrix
from cellkin._matrix.matrix import Matrix, MatrixLike

__all__ = ["Block", "Matrix", "MatrixLike", "as_matrix", "is_sparse"]
