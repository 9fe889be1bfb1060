"""Which of an AnnData's matrices holds the expression, and the others that an error can offer."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cellkin._experiment.values import spread_rows
from cellkin._matrix import Matrix, MatrixLike, as_matrix
from cellkin.errors import Text, option

_FIRST_ROWS = 32


class Chosen(NamedTuple):
    matrix: Matrix  # not yet read
    from_raw: bool  # by the CELLxGENE schema, without the caller's asking
    others: Callable[..., Iterator[Text]]  # remedies that name them; it takes `only_counts`


def chosen_matrix(
    X: MatrixLike, layer: str | None, use_raw: bool, values_given: bool = False
) -> Chosen:
    """Under the CELLxGENE schema, `raw` holds the same genes' counts whenever X is normalised."""
    matrix, from_raw = as_matrix(X, layer=layer, use_raw=use_raw, stream=True), False
    if layer is None and not use_raw and not values_given and "schema_version" in matrix.uns:
        raw = getattr(X, "raw", None)
        if raw is not None and raw.var_names.equals(X.var_names) and _holds(matrix) != "counts":
            matrix, from_raw = as_matrix(X, use_raw=True, stream=True), True
    return Chosen(matrix, from_raw, partial(_other_matrices, X, layer, use_raw or from_raw))


def _other_matrices(
    X: MatrixLike, layer: str | None, use_raw: bool, only_counts: bool = False
) -> Iterator[Text]:
    """A remedy for each layer or `raw` that holds counts, or else logarithms or the like."""
    if not hasattr(X, "layers"):
        return
    choices: list[dict[str, Any]] = [{"layer": key} for key in X.layers if key not in (None, layer)]
    choices += [{"use_raw": True}] * (X.raw is not None and not use_raw)
    for choice in choices:
        with suppress(ValueError, TypeError, MemoryError):
            held = _holds(as_matrix(X, stream=True, **choice))
            if held == "counts" or (held and not only_counts):
                ((name, value),) = choice.items()
                owner = "Its raw matrix" if name == "use_raw" else f"Its layer {value!r}"
                yield f"{owner} holds {held}: choose it with " + option(name, value) + "."


def _holds(matrix: Matrix) -> str | None:
    rows = spread_rows(matrix, np.arange(min(matrix.shape[0], _FIRST_ROWS)))
    if not rows.min() >= 0:
        return None
    return "unscaled values" if (rows % 1).any() else "counts"
