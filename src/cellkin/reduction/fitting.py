"""The steps from expression to components, in order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellkin._arguments import check_choice
from cellkin._experiment.expression import Expression
from cellkin._experiment.features import Features
from cellkin._experiment.labels import ColumnLike, as_labels
from cellkin._matrix.matrix import Matrix
from cellkin.errors import InputError, parameter
from cellkin.normalization.genes import gene_positions
from cellkin.reduction.axes import Axes, principal_axes
from cellkin.reduction.batches import without_batch_effects, without_batch_means
from cellkin.reduction.genes import N_GENES, chosen_genes, gene_moments, gene_weights
from cellkin.reduction.normalized import Normalization, fit_normalization

N_COMPONENTS = 50


class Reduction(NamedTuple):
    normalization: Normalization
    values: Features  # of all genes; it refers to the matrix
    axes: Axes
    scores: np.ndarray


def fit_components(
    expression: Expression,
    n_components: int = N_COMPONENTS,
    genes: str | Iterable[object] = "auto",
    batches: np.ndarray | None = None,
) -> Reduction:
    """There are fewer components than asked for if there are not that many rows or genes."""
    matrix = expression.matrix
    if matrix.shape[0] < 2:
        raise InputError("Components need two rows at least, but the matrix has one.")
    chosen = _given_genes(matrix, genes)
    normalization = fit_normalization(expression)
    values, roots = normalization.values(expression), normalization.kind == "roots"
    moments = gene_moments(values, batches)
    if roots:
        squares = moments.mean**2 + moments.variance * (1 - 1 / matrix.shape[0])
        normalization = replace(normalization, shares=squares / squares.sum())
    if chosen is None:
        chosen = chosen_genes(expression, moments, N_GENES)
    if not moments.variance[chosen].any():
        within = "" if batches is None else " within a batch"
        raise InputError(f"No gene varies{within} once the rows are normalised.")
    weights = gene_weights(moments.variance[chosen]) if roots else np.ones(len(chosen))
    count = min(n_components, len(chosen), matrix.shape[0] - 1)
    axes = principal_axes(values, moments, chosen, weights, count)
    scores = axes.scores(values.take(chosen))
    if batches is not None:
        scores = batch_corrected(scores, batches, expression.data)
    return Reduction(normalization, values, axes, scores)


def batch_corrected(scores: np.ndarray, batches: np.ndarray, data: str) -> np.ndarray:
    return (without_batch_effects if data == "cells" else without_batch_means)(scores, batches)


def batch_codes(matrix: Matrix, batch: ColumnLike) -> np.ndarray | None:
    if batch is None:
        return None
    labels = as_labels(matrix, batch, "batch")
    if (missing := np.flatnonzero(labels.codes < 0)).size:
        raise InputError(
            parameter("batch") + f" is missing for {len(missing):,} of the rows "
            f"(first: {matrix.row_label(missing[0])}).",
            "Give those rows a batch, or leave them out.",
        )
    if len(labels.levels) == matrix.shape[0] > 1:
        raise InputError(
            parameter("batch") + " differs for every row, so nothing would be left to compare.",
            "Give the column that names the runs or samples that rows share.",
        )
    return labels.codes


def _given_genes(matrix: Matrix, genes: str | Iterable[object]) -> np.ndarray | None:
    """Rising positions from a mask, names or positions; None if they are left to us."""
    if isinstance(genes, str):
        check_choice("genes", genes, ("auto", "all"))
        return None if genes == "auto" else np.arange(matrix.shape[1])
    return np.unique(gene_positions(matrix, genes))
