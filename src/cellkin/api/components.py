"""Variable genes and principal components, from counts or logs."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellkin._arguments import check_integer
from cellkin._docstrings import documented
from cellkin._experiment.expression import Expression, streamed_expression
from cellkin._experiment.labels import ColumnLike, row_column
from cellkin._matrix import Matrix, MatrixLike
from cellkin._parallel import Progress, scheduling
from cellkin.cluster.flat.columns import with_columns_of
from cellkin.errors import InputError, option
from cellkin.reduction.axes import Axes
from cellkin.reduction.fitting import N_COMPONENTS, Reduction, batch_codes, fit_components
from cellkin.reduction.genes import N_GENES, chosen_genes, gene_moments
from cellkin.reduction.normalized import Normalization, fit_normalization, kind_of

if TYPE_CHECKING:
    from cellkin.plot.canvas import Canvas


@documented
def variable_genes(
    X: MatrixLike,
    n_genes: int = N_GENES,
    *,
    batch: ColumnLike = None,
    data: str = "auto",
    log_base: float | None = None,
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> np.ndarray:
    """Mark the genes that vary most, as `pca` chooses them.

    For cells, these lie furthest above the running median of variance against mean, on the square
    roots of depth-scaled counts. For bulk samples, they have the largest variance of their logs.

    Parameters
    ----------
    X
        Counts or logarithms, with a row for each sample or cell and a column for each gene. They
        may be on disk or in Dask.
    n_genes
        How many to mark. Fewer are marked if fewer vary.
    batch
        Each row's run, donor or study. Only the variance within batches then counts.

    Returns
    -------
    numpy.ndarray
        A boolean mask with a value for each gene, for use as ``adata[:, mask]``.

    Examples
    --------
    >>> import cellkin as ck
    >>> int(ck.variable_genes(ck.simulate(300, 1000, data="cells"), 100).sum())
    100
    """
    n_genes = check_integer("n_genes", n_genes)
    given = streamed_expression(
        X, data=data, log_base=log_base, take_logs=take_logs, layer=layer, use_raw=use_raw
    )
    with scheduling(n_jobs, progress), given as expression:
        batches = batch_codes(expression.matrix, batch)
        moments = gene_moments(fit_normalization(expression).values(expression), batches)
        mask = np.zeros(len(moments.mean), bool)
        mask[chosen_genes(expression, moments, n_genes)] = True
    return mask


@documented
def pca(
    X: MatrixLike,
    n_components: int = N_COMPONENTS,
    *,
    genes: str | Iterable[object] = "auto",
    batch: ColumnLike = None,
    data: str = "auto",
    log_base: float | None = None,
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> Components:
    """Normalise counts or logs, and find their exact principal components.

    Cells are scaled to 10,000 counts, their square roots are taken, and each gene is divided by
    sqrt(its variance + 0.3 of the genes' mean variance). Bulk counts become log(1 + x / 2s) for a
    median-ratio size factor s; bulk logs are used as they are.

    Parameters
    ----------
    X
        Counts or logarithms, with a row for each sample or cell and a column for each gene. They
        may be on disk or in Dask.
    n_components
        How many to find. There are at most as many as genes, and one fewer than rows.
    genes
        "auto" for the 2,000 of `variable_genes`, "all", or a mask, names or positions.
    batch
        Each row's run, donor or study. The batches' differences are removed from the scores: type
        by type for cells, and as each batch's mean for bulk samples.

    Returns
    -------
    Components
        With the `scores` (rows x components), the `loadings`, `transform` for new rows, and `plot`.

    References
    ----------
    Korsunsky et al. (2019), Nature Methods 16:1289-1296, for the correction of batches of cells.

    Examples
    --------
    >>> import cellkin as ck
    >>> ck.pca(ck.simulate(12, 2000), 3).scores.shape
    (12, 3)
    """
    n_components = check_integer("n_components", n_components)
    given = streamed_expression(
        X, data=data, log_base=log_base, take_logs=take_logs, layer=layer, use_raw=use_raw
    )
    with scheduling(n_jobs, progress), given as expression:
        batches = batch_codes(expression.matrix, batch)
        return as_components(expression, fit_components(expression, n_components, genes, batches))


def as_components(expression: Expression, reduction: Reduction) -> Components:
    matrix = expression.matrix
    obs = None if matrix.obs is None else matrix.obs.copy()
    rows = Matrix(np.empty((matrix.shape[0], 0)), matrix.row_names, obs=obs)
    columns = Matrix(np.empty((0, matrix.shape[1])), column_names=matrix.column_names)
    return Components(
        reduction.scores, expression.data, reduction.axes, reduction.normalization, rows, columns
    )


@dataclass(frozen=True, eq=False, repr=False)
class Components:
    """The principal components of samples or cells, as `pca` returns them.

    Attributes
    ----------
    scores
        An array, rows x components. If batches were given, their differences are removed.
    data
        What a row is: "bulk" or "cells".

    Examples
    --------
    >>> import cellkin as ck
    >>> samples = ck.simulate(12, 500)
    >>> components = ck.pca(samples, 3)
    >>> components.loadings.shape[1], components.transform(samples[:2]).shape
    (3, (2, 3))
    >>> components.plot(color="group").save("components.png")
    """

    scores: np.ndarray
    data: str
    _axes: Axes
    _normalization: Normalization
    _rows: Matrix  # names and annotations, without values
    _columns: Matrix

    @property
    def loadings(self) -> pd.DataFrame:
        """The weight of each gene used, as a table of genes x components.

        Each column has length 1, and its largest weight is positive.
        """
        names, genes = self._columns.column_names, self._axes.genes
        index = genes if names is None else names[genes]
        return pd.DataFrame(self._axes.loadings, index, self._names, copy=True)

    @property
    def variance_ratio(self) -> np.ndarray:
        """Each component's share of the variance of the genes used, before batches are removed."""
        return self._axes.variances / self._axes.total_variance

    @property
    def _names(self) -> list[str]:
        return [f"PC{number + 1}" for number in range(self.scores.shape[1])]

    def __repr__(self) -> str:
        rows = "cells" if self.data == "cells" else "samples"
        return (
            f"{self.scores.shape[1]} components of {len(self.scores):,} {rows}, with "
            f"{self.variance_ratio.sum():.0%} of the variance of {len(self._axes.genes):,} genes"
        )

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self))}</p>"

    def to_frame(self) -> pd.DataFrame:
        """The scores as a DataFrame, with the rows' names."""
        return pd.DataFrame(self.scores, self._rows.row_names, self._names, copy=True)

    @documented
    def transform(
        self,
        X: MatrixLike,
        *,
        log_base: float | None = None,
        take_logs: bool | None = None,
        layer: str | None = None,
        use_raw: bool = False,
        n_jobs: int | None = None,
        progress: Progress = False,
    ) -> np.ndarray:
        """Place new samples or cells on these components.

        They are normalised as the fitted ones were. No batch effect is removed.

        Parameters
        ----------
        X
            Rows with the fitted matrix's genes, which are matched by name if both have names.

        Returns
        -------
        numpy.ndarray
            The scores, rows x components.
        """
        given = streamed_expression(
            X, data=self.data, log_base=log_base, take_logs=take_logs, layer=layer, use_raw=use_raw
        )
        with scheduling(n_jobs, progress), given as expression:
            if kind_of(expression) != self._normalization.kind:
                raise InputError(
                    f"The components are of {_KINDS[self._normalization.kind]}, but these are "
                    f"{_KINDS[kind_of(expression)]}.",
                    "Give values of the same kind, with " + option("log_base") + " for logs.",
                )
            genes, steady = self._axes.genes, self._normalization.steady
            found = self._positions(expression.matrix, np.concatenate([genes, steady]))
            normalization = replace(self._normalization, steady=found[len(genes) :])
            values = normalization.values(expression, self._columns.column_names)
            return self._axes.scores(values.take(found[: len(genes)]))

    def _positions(self, matrix: Matrix, genes: np.ndarray) -> np.ndarray:
        fitted, names = self._columns.column_names, matrix.column_names
        if fitted is not None and names is not None and not fitted.equals(names):
            distinct, repeats = np.unique(genes, return_inverse=True)
            numbers = Matrix(np.arange(matrix.shape[1])[None], column_names=names)
            found = with_columns_of(self._columns.part(columns=distinct), numbers, "X")
            if found.column_names is not None and found.column_names.equals(fitted[distinct]):
                return found.values[0, repeats]
        if matrix.shape[1] != self._columns.shape[1]:
            raise InputError(
                f"The matrix has {matrix.shape[1]:,} genes, but the fitted one had "
                f"{self._columns.shape[1]:,}.",
                "Give the same genes in the same order, or name them in both.",
            )
        return genes

    @documented
    def plot(self, color: ColumnLike = None, *, components: tuple[int, int] = (1, 2)) -> Canvas:
        """Draw a point for each row, on two components.

        Parameters
        ----------
        color
            Labels or a quantity to colour the points by.
        components
            The components on the x and y axes, counted from 1.

        Returns
        -------
        matplotlib.figure.Figure
            Its ``save(path)`` writes a PNG, SVG or PDF file.
        """
        from cellkin.plot.components import plot_components

        width = self.scores.shape[1]
        if np.shape(components) != (2,) or width < 2:
            raise InputError(
                "A plot needs two components, as in " + option("components", (1, 2)) + f"; "
                f"got {components!r}, and there are {width}."
            )
        shown = [check_integer("components", number, 1, width) - 1 for number in components]
        # Of the scores as drawn, which have less than `variance_ratio` once batches are removed.
        shares = {one: self.scores[:, one].var(ddof=1) / self._axes.total_variance for one in shown}
        titles = [f"PC{one + 1} ({shares[one]:.1%} of variance)" for one in shown]
        column = None if color is None else row_column(self._rows, color, "color")
        return plot_components(self.scores[:, shown], titles, column)


_KINDS = {
    "roots": "cells' counts or their log(1 + x)",
    "log counts": "bulk counts",
    "logs": "logarithms that are used as they are",
}
