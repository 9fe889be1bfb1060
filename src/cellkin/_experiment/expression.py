"""A matrix with the one decision on what its values and its rows are."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from cellkin._arguments import check_choice
from cellkin._experiment.choice import Chosen, chosen_matrix
from cellkin._experiment.rows import RowSummary, bulk_or_cells, summarize_rows
from cellkin._experiment.values import (
    LARGEST_LOG,
    LOG_BASES,
    ValueKind,
    as_scaled,
    recorded,
    tell_values,
)
from cellkin._matrix import Matrix, MatrixLike
from cellkin._matrix.finite import first_nonfinite
from cellkin._matrix.mapping import mapped
from cellkin.errors import InputError, InputTypeError, InputWarning, Text, option, parameter

# Lower ones stand for minus infinity, as np.nan_to_num leaves it, and would overflow sums.
_LOWEST_LOG = -1e30
_IF_LOGS = "If they are logarithms, give their base with " + option("log_base", *LOG_BASES) + "."
_IF_NORMALIZED = (
    "If they are TPM, FPKM or intensities, say so with " + option("take_logs", True) + "."
)
_IF_COUNTS = "If they are counts, say so with " + option("take_logs", False) + "."
_FOR_MINUS_INFINITY = (
    "If it is the logarithm of zero, give the values before the logarithm with "
    + option("take_logs", True)
    + ".",
    "If it is missing, mark it as NaN.",
)


@dataclass(frozen=True, eq=False)
class Expression:
    """A matrix known to hold counts (`log_base` is None) or logarithms.

    `kind` says what the caller's values were. Normalised ones are here as log2(x + 1), and scaled
    ones, for the few jobs that take them, pass as logarithms to base 2.
    """

    matrix: Matrix
    log_base: float | None
    rows: RowSummary
    requested_data: str = "auto"
    kind: str = "counts"
    from_raw: bool = False  # by the file's schema, without the caller's asking
    counts_elsewhere: Callable[[], Iterable[str | Text]] = tuple  # remedies that name a layer

    @cached_property
    def data(self) -> str:
        """Either "bulk" or "cells". Resolved on first use, as only then is doubt an error."""
        for stated in (self.requested_data, recorded(self.matrix).get("data")):
            if stated in ("bulk", "cells"):
                return str(stated)
        return bulk_or_cells(self.rows, self.matrix.shape[1], self.log_base is None)

    @property
    def values_in_words(self) -> str:
        base = "e" if self.log_base == math.e else f"{self.log_base or 0:g}"
        words = {
            "counts": "counts",
            "normalized": "normalised values, used as log2(x + 1)",
            "logs": f"logarithms to base {base}",
            "scaled": "scaled values",
        }
        return words[self.kind] + " (the file's raw matrix)" * self.from_raw

    def part(self, rows: np.ndarray | None, columns: np.ndarray | None) -> "Expression":
        """The summaries of the rows stay those of all the columns."""
        summary = self.rows if rows is None else RowSummary(*(one[rows] for one in self.rows))
        matrix = self.matrix.part(rows, columns)
        return replace(self, matrix=matrix, rows=summary, requested_data=self.data)

    def with_matrix(self, matrix: Matrix) -> "Expression":
        """Other values of the same kind and rows, such as some of the genes."""
        return replace(self, matrix=matrix, rows=summarize_rows(matrix), requested_data=self.data)

    def loaded(self) -> "Expression":
        return replace(self, matrix=self.matrix.loaded()) if self.matrix.is_streamed else self


def as_expression(X: MatrixLike, *, stream: bool = False, **options: Any) -> Expression:
    """`streamed_expression` for a job that needs the values in memory."""
    with streamed_expression(X, stream=stream, **options) as expression:
        return expression


@contextmanager
def streamed_expression(
    X: MatrixLike,
    *,
    data: str = "auto",
    log_base: float | None = None,
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    allow_nonfinite: bool = False,
    allow_scaled: bool = False,
    stream: bool = True,
    warn: bool = True,
    any_units: bool = False,
    summarize: Callable[[Matrix], RowSummary] = summarize_rows,
) -> Iterator[Expression]:
    """Decide what `X` holds, leaving it on disk or on a cluster. An `Expression` passes through.

    Logs may be NaN; counts may be non-finite only if allowed. A job that makes a pass of its own
    gives the matrix that it has `Chosen`, and can `summarize` the rows in that pass. One that takes
    `any_units` is neither warned of normalised values, nor stopped by large ones that may be either
    those or counts.
    """
    if isinstance(X, Expression):
        yield X
        return
    check_choice("data", data, ("auto", "bulk", "cells"))
    _check_claims(log_base, take_logs)
    if not isinstance(X, Chosen):
        X = chosen_matrix(X, layer, use_raw, log_base is not None or bool(take_logs))
    matrix, from_raw, remedies = X
    matrix = matrix if stream else matrix.loaded()
    with matrix.held():
        rows = summarize(matrix)
        values = _decided(matrix, rows, log_base, take_logs)
        if values.kind == "scaled" and allow_scaled:
            values = values._replace(log_base=log_base or 2)
        if values.kind == "unknown" and any_units and rows.highest.max() >= LARGEST_LOG:
            values = values._replace(kind="normalized")
        _refuse_unusable(values, remedies)
        if values.kind == "normalized":
            matrix = mapped(matrix, _log2_1p)
            rows, values = summarize_rows(matrix), values._replace(log_base=2)
        base = None if values.log_base is None else _checked_base(values.log_base)
        if base is None:
            _check_counts(matrix, rows, allow_nonfinite)
        else:
            _check_logs(matrix, rows, base)
        if values.kind == "normalized" and not take_logs and warn and not any_units:
            warnings.warn(
                InputWarning(
                    f"The values are normalised, not counts: {values.evidence}. "
                    "They are used as log2(x + 1).",
                    "To confirm that, give " + option("take_logs", True) + ".",
                    _IF_COUNTS,
                ),
                stacklevel=4,
            )
        data = values.data if data == "auto" and values.data else data
        yield Expression(matrix, base, rows, data, values.kind, from_raw, partial(remedies, True))


def as_counts(X: MatrixLike, job: str | Text, **options: Any) -> Expression:
    """`as_expression` for a `job` that makes no sense on other values."""
    expression = as_expression(X, warn=False, **options)
    if expression.log_base is not None:
        found = "normalised" if expression.kind == "normalized" else expression.values_in_words
        raise InputError(
            job + f" needs counts, but the values are {found}.",
            *([*expression.counts_elsewhere()] or ["Use the counts that they were made from."]),
            _IF_COUNTS if expression.kind == "normalized" else "",
        )
    return expression


def _log2_1p(values: np.ndarray) -> np.ndarray:
    shifted = np.add(values, 1, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return np.where(shifted == -np.inf, shifted, np.log2(shifted))


def _check_claims(log_base: object, take_logs: object) -> None:
    if take_logs is not None and not isinstance(take_logs, bool | np.bool_):
        raise InputTypeError(parameter("take_logs") + f" must be a bool; got {take_logs!r}.")
    if log_base is not None:
        _checked_base(log_base)
        if take_logs:
            raise InputError(
                parameter("log_base") + " says that the values are logarithms already.",
                "Give either that or " + option("take_logs", True) + ".",
            )


def _checked_base(base: object) -> float:
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise InputError(
            parameter("log_base") + f" cannot be {base!r}.",
            "Give " + option("log_base", *LOG_BASES) + ", or leave it out for counts.",
        )
    return float(base)


def _decided(
    matrix: Matrix, rows: RowSummary, log_base: float | None, take_logs: bool | None
) -> ValueKind:
    """The caller's word stands, unless negative values belie it."""
    negative = rows.lowest.min() < 0
    if log_base is not None:
        return (as_scaled(matrix, rows) if negative else None) or ValueKind(
            "logs", log_base=log_base
        )
    if take_logs is None:
        return tell_values(matrix, rows)
    if negative:
        raise InputError(
            f"Sample {matrix.row_label(int(np.argmax(rows.lowest < 0)))} has negative values, "
            "so these are neither counts nor TPM or the like.",
            _IF_LOGS,
            parameter="take_logs",
        )
    return ValueKind("normalized" if take_logs else "counts")


def _refuse_unusable(values: ValueKind, remedies: Callable[[], Iterable[str | Text]]) -> None:
    if values.kind == "unknown":
        problem = f"Cannot tell what the values are: {values.evidence}."
        raise InputError(
            problem, *remedies(), _IF_LOGS, _IF_NORMALIZED, _IF_COUNTS, parameter="take_logs"
        )
    if values.kind == "logs" and values.log_base is None:
        problem = f"The values cannot be counts: {values.evidence}."
        raise InputError(problem, *remedies(), _IF_LOGS, parameter="log_base")
    if values.kind == "scaled" and values.log_base is None:
        raise InputError(
            f"The values are scaled, so the levels of expression are lost: {values.evidence}.",
            *([*remedies()] or ["Use the counts or logarithms from before the scaling."]),
            parameter="X",
        )


def _check_logs(matrix: Matrix, rows: RowSummary, base: float) -> None:
    if rows.highest.max() * math.log2(base) > 2 * LARGEST_LOG:
        raise InputError(
            f"Values reach {rows.highest.max():g}, too high for logarithms to base {base:.3g}.",
            "Leave " + parameter("log_base") + " out.",
            parameter="log_base",
        )
    if rows.lowest.min() < _LOWEST_LOG:
        row = int(rows.lowest.argmin())
        raise InputError(
            f"Sample {matrix.row_label(row)} has the value {rows.lowest[row]:.3g}, which is too "
            "low for a logarithm.",
            *_FOR_MINUS_INFINITY,
        )
    if rows.nonfinite.any():
        _refuse_nonfinite(matrix, True, *_FOR_MINUS_INFINITY)


def _check_counts(matrix: Matrix, rows: RowSummary, allow_nonfinite: bool) -> None:
    # Beyond these, a sum of counts overflows an integer, or a ratio of libraries a float.
    totals = rows.total
    absurd = (totals > 2.0**62 / len(totals)) | ((totals > 0) & (totals < 1e-20))
    if absurd.any():
        row = int(absurd.argmax())
        raise InputError(
            f"The values cannot be counts: those of sample {matrix.row_label(row)} add up to "
            f"{totals[row]:.3g}.",
            "Give the counts as they were measured, unscaled.",
        )
    if rows.nonfinite.any() and not allow_nonfinite:
        _refuse_nonfinite(
            matrix, False, "Counts must be finite: fill it in or drop that gene.", _IF_LOGS
        )


def _refuse_nonfinite(matrix: Matrix, nan_is_missing: bool, *remedies: str | Text) -> None:
    if found := first_nonfinite(matrix, nan_is_missing):
        row, column, value = found
        place = f"sample {matrix.row_label(row)}, gene {matrix.column_label(column)}"
        raise InputError(f"The value is {value} for {place}.", *remedies, parameter="X")
