"""A read-only matrix with its names, and passes over its fixed row blocks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from cellkin._matrix.blocks import Block, row_range, rows_per_block, selected
from cellkin._matrix.streams import Pass, Stream, cut
from cellkin._parallel import Fold, Stack, fold_blocks, map_blocks, stack_blocks

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
MatrixLike: TypeAlias = Any  # ndarray, SciPy sparse, DataFrame, AnnData or Matrix


@dataclass(frozen=True, eq=False)
class Matrix:
    """`values` may be the caller's own memory, in any real dtype and stride: never write to it.

    Or they are a `Stream`, whose tasks may run in another process. Such a task returns all that it
    finds, refers to no Matrix, and gets what it needs of each row through `by_row`.
    """

    values: Block
    row_names: pd.Index | None = None
    column_names: pd.Index | None = None
    obs: pd.DataFrame | None = None
    var: pd.DataFrame | None = None
    uns: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.values, Stream)

    @property
    def is_sparse(self) -> bool:
        if isinstance(self.values, Stream):
            return self.values.source.is_sparse
        return not isinstance(self.values, np.ndarray)

    @property
    def block_rows(self) -> int:
        if isinstance(self.values, Stream):
            return rows_per_block(self.values.source.shape[0], self.values.source.stored)
        return rows_per_block(self.shape[0], self.values.size)

    def loaded(self) -> Matrix:
        """In memory, or a MemoryError."""
        return replace(self, values=self.values.load()) if self.is_streamed else self

    def held(self) -> AbstractContextManager[object]:
        """A context for several passes, in which a cluster may keep the rows in its memory."""
        return self.values.source.held() if self.is_streamed else nullcontext()

    def part(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
        """These positions; the rows rising, if streamed. Each keeps the name it has here."""
        if rows is None and columns is None:
            return self
        changes: dict[str, Any] = {}
        if rows is not None:
            changes |= {"row_names": _names_of(self.row_names, rows), "obs": None}
        if columns is not None and self.column_names is not None:
            changes["column_names"] = self.column_names[columns]
        if columns is not None and self.var is not None:
            changes["var"] = self.var.iloc[columns]
        if self.is_streamed:
            return replace(self, values=self.values.selected(rows, columns), **changes)
        return replace(self, values=selected(self.values, rows, columns), **changes)

    def map_rows(
        self, task: Callable[..., T], *, by_row: Sequence[Any] = (), label: str | None = None
    ) -> list[T]:
        """`task(block, rows, *by_row[rows])` for each row block, in parallel; in row order."""
        if not self.is_streamed:
            return map_blocks(*_on_blocks(task, 1, self.values, 0, by_row), label=label)
        results: list[T] = []
        work = Pass(lambda *piece: map_blocks(*_on_blocks(task, 1, *piece)), results.extend)
        self.values.run(work._replace(label=label), by_row)
        return results

    def stack_rows(
        self,
        task: Callable[..., np.ndarray],
        *,
        by_row: Sequence[Any] = (),
        label: str | None = None,
        least_rows: int = 1,
    ) -> np.ndarray:
        """Like `map_rows` for a task that gives an array with a row for each; as one array."""
        if not self.is_streamed:
            return stack_blocks(*_on_blocks(task, least_rows, self.values, 0, by_row), label=label)
        stack = Stack(self.shape[0])
        work = Pass(lambda *piece: stack_blocks(*_on_blocks(task, least_rows, *piece)), stack.add)
        self.values.run(work._replace(label=label), by_row)
        return stack.result

    def fold_rows(
        self,
        task: Callable[..., T],
        combine: Callable[[T, T], T] = operator.iadd,
        *,
        by_row: Sequence[Any] = (),
        label: str | None = None,
        least_rows: int = 1,
    ) -> T:
        """Like `map_rows`, with the results combined in row order.

        A task whose result is costly to combine asks for longer blocks with `least_rows`.
        """

        def fold(*piece: Any, label: str | None = None) -> T:
            return fold_blocks(*_on_blocks(task, least_rows, *piece), combine, label=label)

        if not self.is_streamed:
            return fold(self.values, 0, by_row, label=label)
        total = Fold(combine)
        self.values.run(Pass(fold, total.add, combine, label), by_row, least_rows)
        return total.result

    def row_label(self, row: int) -> str:
        """The row as an error message names it: its quoted name, else its position."""
        return _label(self.row_names, row)

    def column_label(self, column: int) -> str:
        return _label(self.column_names, column)


def _on_blocks(
    task: Callable[..., T], least_rows: int, values: Block, first: int, by_row: Sequence[Any]
) -> tuple[Callable[[int, int], T], int, int]:
    """The scheduler's task, total and block for rows in memory that begin at row `first`."""

    def on_block(start: int, stop: int) -> T:
        block, rows = row_range(values, start, stop), slice(first + start, first + stop)
        return task(block, rows, *cut(by_row, slice(start, stop))) if by_row else task(block, rows)

    n_rows = values.shape[0]
    return on_block, n_rows, max(rows_per_block(n_rows, values.size), least_rows)


def _names_of(names: pd.Index | None, positions: np.ndarray) -> pd.Index:
    import pandas as pd

    return pd.Index(positions) if names is None else names[positions]


def _label(names: pd.Index | None, position: int) -> str:
    return str(position) if names is None else repr(str(names[position]))
