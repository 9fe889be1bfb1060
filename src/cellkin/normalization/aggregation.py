"""Sums of cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cellkin._docstrings import documented
from cellkin._experiment.choice import chosen_matrix
from cellkin._experiment.expression import as_counts
from cellkin._experiment.features import Features
from cellkin._experiment.rows import RowSummary
from cellkin._experiment.sums import group_sums
from cellkin._matrix import Matrix, MatrixLike
from cellkin._memory import require_memory
from cellkin._parallel import Progress, scheduling
from cellkin.errors import InputError, parameter

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from cellkin._experiment.labels import ColumnsLike


@documented
def pseudobulk(
    X: MatrixLike,
    by: ColumnsLike,
    *,
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> AnnData:
    """Add up the counts of the cells of each donor, type or other group.

    Parameters
    ----------
    X
        Counts, cells x genes. They may be on disk or in Dask.
    by
        The columns to sum by. There is a sum for each combination of their values that occurs.
        Cells with a missing value are left out.

    Returns
    -------
    AnnData
        Sums x genes, marked as bulk data. Its `obs` holds the columns `by`, `n_cells`, and each
        column of the cells' `obs` that is constant within every sum.

    Examples
    --------
    >>> import cellkin as ck
    >>> ck.pseudobulk([[1, 0], [2, 5], [4, 1]], ["a", "b", "a"]).X
    array([[5, 1],
           [2, 5]])
    """
    import anndata
    import pandas as pd

    from cellkin._experiment.labels import as_labels, row_table

    with scheduling(n_jobs, progress):
        chosen = chosen_matrix(X, layer, use_raw)
        matrix = chosen.matrix
        keys = row_table(matrix, by, "by")
        if not len(keys.columns):
            raise InputError(
                parameter("by") + " must name at least one column to add the cells up by."
            )
        labels = [as_labels(matrix, keys[name].array, name) for name in keys]
        codes, first = combinations([one.codes for one in labels])
        if not len(first):
            raise InputError("No cell has a value in every column of " + parameter("by") + ".")
        _require_room(matrix, len(first))
        (sums, _), summaries = Features(matrix).moments_and_summaries(codes, len(first))
        rows = RowSummary(*summaries.T)
        as_counts(chosen, "pseudobulk", take_logs=take_logs, stream=True, summarize=lambda _: rows)

    obs: dict[Any, Any] = {one.name: one.categorical()[first] for one in labels}
    names = pd.Index(["_".join(map(str, key)) for key in zip(*obs.values(), strict=True)])
    obs["n_cells"] = np.bincount(codes[codes >= 0])
    for name, column in () if matrix.obs is None else matrix.obs.items():
        if name not in obs and is_constant_within(column, codes, first):
            obs[name] = column.array[first]
    table = pd.DataFrame(obs, anndata.utils.make_index_unique(names))
    var = pd.DataFrame(index=_gene_names(matrix)) if matrix.var is None else matrix.var.copy()
    values = sums.copy() if rows.fractional.any() else sums.astype(np.int64)
    # Sums of fractional counts are too large to show the size of a read, so that is recorded.
    return anndata.AnnData(
        values, table, var, uns={"cellkin": {"data": "bulk", "values": "counts"}}
    )


def combinations(columns: list[NDArray[np.intp]]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the combinations of codes in sorted order (-1 if any is); also their first rows."""
    rows = np.flatnonzero(np.all([column >= 0 for column in columns], axis=0))
    joint = np.zeros(len(rows), np.intp)
    for column in columns:
        _, first, joint = np.unique(joint * (column.max() + 1) + column[rows], True, True)
    codes = np.full(len(columns[0]), -1)
    codes[rows] = joint
    return codes, rows[first]


def is_constant_within(column: pd.Series, codes: NDArray[np.intp], first: NDArray[np.intp]) -> bool:
    values = column.factorize()[0]
    return bool(((values == values[first][codes]) | (codes < 0)).all())


def summed_rows(matrix: Matrix, codes: NDArray[np.intp], n_sums: int) -> NDArray[np.float64]:
    _require_room(matrix, n_sums)
    return group_sums(matrix, codes, n_sums)[0]


def _require_room(matrix: Matrix, n_sums: int) -> None:
    job = f"Adding the cells up into {n_sums:,} samples"
    require_memory(32 * n_sums * matrix.shape[1], job, "Use a column with fewer distinct values.")


def _gene_names(matrix: Matrix) -> pd.Index:
    import pandas as pd

    names = pd.RangeIndex(matrix.shape[1]) if matrix.column_names is None else matrix.column_names
    return names.astype(str)
