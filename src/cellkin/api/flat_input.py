"""What a flat method clusters: the rows as given or, if they are raw counts, their components."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from cellkin._experiment.values import are_expression_counts
from cellkin._matrix import Matrix
from cellkin.errors import InputError, InputWarning, option, parameter, python_only

if TYPE_CHECKING:
    from cellkin.api.components import Components

_FEWEST_GENES = 200
_AS_GIVEN = "To cluster the values as they are, give " + option("use_pca", False) + "."


def rows_to_cluster(
    matrix: Matrix, use_pca: bool | str, has_centers: bool = False
) -> tuple[Matrix, Components | None]:
    """`has_centers` says that the caller gave starting centers, which have the matrix's columns."""
    if not isinstance(use_pca, bool | np.bool_) and use_pca != "auto":
        raise InputError(parameter("use_pca") + f' must be True, False or "auto"; got {use_pca!r}.')
    may_be_expression = max(matrix.shape) >= _FEWEST_GENES and min(matrix.shape) >= 3
    are_counts = use_pca == "auto" and may_be_expression and are_expression_counts(matrix)
    if are_counts and (has_centers or matrix.shape[1] < _FEWEST_GENES):
        # Few columns may be a panel of genes, or the samples over which genes are clustered.
        problem = "The values look like raw counts, whose distances mostly tell of depth and level."
        way_out = python_only("Cluster normalize(X) or, if the rows are genes, normalize(X.T).T.")
        warnings.warn(InputWarning(problem, way_out, _AS_GIVEN), stacklevel=3)
        return matrix, None
    if not (are_counts if use_pca == "auto" else use_pca):
        return matrix, None
    components = _components(matrix, False if are_counts else None)
    return Matrix(components.scores, matrix.row_names, components.to_frame().columns), components


def metric_for(metric: str, components: Components | None) -> str:
    """Cosine ignores the length of a cell's scores, which tells more of quality than of type."""
    if metric != "auto":
        return metric
    return "cosine" if components is not None and components.data == "cells" else "euclidean"


def _components(matrix: Matrix, take_logs: bool | None) -> Components:
    from cellkin.api.components import pca

    try:
        return pca(matrix, take_logs=take_logs)
    except InputError as error:
        if error.parameter == "data":  # Scaling by depth suits both cells and bulk samples.
            return pca(matrix, take_logs=take_logs, data="cells")
        way_out = python_only("Or cluster the scores of pca, which has more options.")
        raise InputError(error.problem, _AS_GIVEN, way_out, parameter=error.parameter) from None
