"""Rows in memory, dense or sparse: checking them, cutting them and joining them."""

import copy
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from cellkin._kernels.rows import sparse_format
from cellkin._parallel import map_blocks
from cellkin.errors import InputError, InputTypeError, Text, parameter

Block: TypeAlias = Any  # 2-D ndarray, or canonical csr_array with int32 or int64 indices

BLOCK_VALUES = 1 << 19
REAL_KINDS = "biuf"
# Sorting by marks reads a word for every 64 columns of each row.
_MOST_COLUMNS_PER_VALUE = 512


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def is_sparse(value: object) -> bool:
    return not isinstance(value, np.ndarray) and any(
        is_instance(value, "scipy.sparse", name) for name in ("sparray", "spmatrix")
    )


def rows_per_block(n_rows: int, stored: int) -> int:
    return max(1, BLOCK_VALUES * n_rows // max(stored, 1))


def called(name: str) -> str | Text:
    """An argument in the midst of a message. `X` may be a file that was given to a command."""
    return "the matrix" if name == "X" else parameter(name)


def check_form(values: Any, name: str) -> None:
    """Refuse whatever has a dtype and a shape but is no matrix of numbers."""
    if values.dtype.kind not in REAL_KINDS:
        fault = f" must be real numbers, but their dtype is {values.dtype}."
        raise InputTypeError("The values of " + called(name) + fault)
    if len(values.shape) != 2 or 0 in values.shape:
        fault = "is empty" if len(values.shape) == 2 else "must have rows and columns"
        raise InputError(f"The shape is {values.shape}: " + called(name) + f" {fault}.")


def as_block(values: Any, name: str) -> Block:
    """Without a copy if it is an array or well-formed CSR."""
    if is_sparse(values):
        check_form(values, name)
        return _canonical_csr(values, name)
    if type(values) is not np.ndarray and is_instance(values, "numpy.ma", "MaskedArray"):
        values = values.astype(np.float64).filled(np.nan)
    values = np.asarray(values)
    check_form(values, name)
    return values


def malformed(name: str, fault: object) -> InputError:
    return InputError("The values of " + called(name) + f" are a malformed sparse matrix: {fault}.")


def _canonical_csr(values: Any, name: str) -> Block:
    """CSR with sorted, distinct indices, all in range: kernels trust them."""
    from scipy import sparse

    if values.format in ("csr", "csc"):
        by_row = values.format == "csr"
        shape = values.shape if by_row else values.shape[::-1]
        rows = compressed_rows(values.data, values.indices, values.indptr, shape, name)
        return rows if by_row else rows.T.tocsr()
    # SciPy converts these two without looking at them.
    if values.format == "bsr":
        grid = values.shape[0] // values.blocksize[0], values.shape[1] // values.blocksize[1]
        compressed_rows(np.ones(len(values.data), bool), values.indices, values.indptr, grid, name)
    if values.format == "lil" and list(map(len, values.rows)) != list(map(len, values.data)):
        raise malformed(name, "each row must list as many columns as values")
    try:
        entries = values.tocoo()
        values = sparse.coo_array((entries.data, entries.coords), shape=entries.shape)
    except (ValueError, OverflowError) as error:
        raise malformed(name, error) from None
    # Duplicate entries could overflow a small integer type as they are added.
    return values.astype(np.float64).tocsr()


def compressed_rows(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int], name: str
) -> Block:
    """The block that these arrays describe, in their own memory if they are in order."""
    from scipy import sparse

    try:
        rows = sparse.csr_array((data, indices, indptr), shape=shape)
    except ValueError as error:
        raise malformed(name, error) from None
    indices, indptr = (np.require(part, None, ["C", "A"]) for part in (rows.indices, rows.indptr))
    step = rows_per_block(shape[0], len(indices))

    def examine(start: int, stop: int) -> int:
        return sparse_format.examine(indptr[start : stop + 1], indices, shape[1])

    state = max(map_blocks(examine, shape[0], 4 * step))
    if state == sparse_format.POINTERS_DISORDERED:
        raise malformed(name, "indptr must never fall")
    if state == sparse_format.INDEX_OUTSIDE:
        raise malformed(name, f"indices must be from 0 to {shape[1] - 1}")
    rows.indices, rows.indptr = indices, indptr
    if state == sparse_format.UNSORTED and not _sort(rows, step):
        rows = rows.astype(np.float64)  # a copy, and as wide as the sums of duplicates need
        rows.sum_duplicates()
    rows.has_canonical_format = True
    return rows


def _sort(rows: Block, step: int) -> bool:
    """Give the block sorted copies of its arrays, unless it has duplicates or is very sparse."""
    (n_rows, n_columns), indptr = rows.shape, rows.indptr
    if n_columns * max(n_rows, 64) > _MOST_COLUMNS_PER_VALUE * rows.nnz:
        return False
    data, indices = np.empty_like(rows.data), np.empty_like(rows.indices)

    def sort(start: int, stop: int) -> bool:
        order = sparse_format.sorting_order(indptr[start : stop + 1], rows.indices, n_columns)
        if order is not None:
            for given, ordered in ((rows.data, data), (rows.indices, indices)):
                given.take(order, out=ordered[indptr[start] : indptr[stop]], mode="clip")
        return order is not None

    if distinct := all(map_blocks(sort, n_rows, step)):
        rows.data, rows.indices = data, indices
    return distinct


def row_range(values: Block, start: int, stop: int) -> Block:
    """Rows [start, stop), sharing memory with the values."""
    if isinstance(values, np.ndarray):
        return values[start:stop]
    first, last = values.indptr[start], values.indptr[stop]
    # SciPy's constructor would copy these views, as they are small parts of large arrays.
    rows = copy.copy(_empty(values.__class__, stop - start, values.shape[1]))
    rows.data, rows.indices = values.data[first:last], values.indices[first:last]
    rows.indptr = values.indptr[start : stop + 1] - first
    rows.has_canonical_format = True
    return rows


@lru_cache(maxsize=8)
def _empty(kind: Any, n_rows: int, n_columns: int) -> Block:
    """Copying this is ten times as quick as making one, which counts with the GIL held."""
    return kind((n_rows, n_columns))


def selected(values: Block, rows: np.ndarray | None, columns: np.ndarray | None) -> Block:
    """These positions, or all for None."""
    if isinstance(values, np.ndarray) and not (rows is None and columns is None):
        return _dense_part(values, rows, columns)
    values = values if rows is None else values[rows]
    return values if columns is None else _canonical_csr(values[:, columns], "X")


def _dense_part(
    values: np.ndarray, rows: np.ndarray | None, columns: np.ndarray | None
) -> np.ndarray:
    """In C order. The values are read in the order of their memory, a block at a time."""
    shape = [
        n if at is None else len(at) for n, at in zip(values.shape, (rows, columns), strict=True)
    ]
    part = target = np.empty(shape, values.dtype)
    if abs(values.strides[0]) < abs(values.strides[1]):
        values, target, rows, columns = values.T, part.T, columns, rows

    def fill(start: int, stop: int) -> None:
        block = values[start:stop] if rows is None else values[rows[start:stop]]
        target[start:stop] = block if columns is None else block.take(columns, axis=1)

    map_blocks(fill, len(target), rows_per_block(len(values), values.size))
    return part


def joined(blocks: Sequence[Block], axis: int = 0) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks, axis)
    from scipy import sparse

    return (sparse.hstack if axis else sparse.vstack)(blocks, format="csr")
