"""The values that components are made of, on a scale where noise depends little on the level."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from cellkin._experiment.expression import Expression
from cellkin._experiment.features import Features
from cellkin._experiment.given import as_given, gene_means
from cellkin._kernels.rows.features import Curve
from cellkin.normalization.libraries import refuse_empty
from cellkin.normalization.logs import PRIOR_COUNT

# Every cell is scaled to this total. It sets the unit of the values and nothing else.
CELL_TOTAL = 10_000
_LEAST_STEADY_GENES = 20


@dataclass(frozen=True, eq=False)
class Normalization:
    """How rows are normalised. It treats each row alone, so it serves for new rows too.

    `kind` is "roots" for cells (square roots of counts scaled to `CELL_TOTAL`; logs are undone
    first), "log counts" for bulk counts, and "logs" for logarithms that are used as they are.
    A bulk library's size is its median ratio to the `reference` counts of the `steady` genes.
    `shares` has each gene's mean share of a cell's total.
    """

    kind: str
    log_base: float | None = None
    steady: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    reference: np.ndarray = field(default_factory=lambda: np.empty(0))
    mean_total: float = 1.0
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))

    def _totals(self, expression: Expression, fitted: pd.Index | None) -> np.ndarray:
        """What new cells' totals would be on the `fitted` genes, if they have more or fewer."""
        names = expression.matrix.column_names
        if fitted is None or names is None or fitted.equals(names):
            return amounts(expression)
        if not (shared := fitted.isin(names)).any():  # Then genes go by position.
            return amounts(expression)
        columns = np.flatnonzero(names.isin(fitted))
        return amounts(expression, columns) / self.shares[shared].sum()

    def values(self, expression: Expression, fitted: pd.Index | None = None) -> Features:
        """For new rows, `fitted` names the genes of the matrix that this was fitted on."""
        matrix, rows = expression.matrix, expression.rows
        if self.kind == "logs":
            factor = math.log(expression.log_base or 2, self.log_base or 2)
            return replace(as_given(expression), scale=np.full(matrix.shape[0], factor))
        totals = self._totals(expression, fitted if self.kind == "roots" else None)
        refuse_empty(matrix, (totals == 0) | (rows.nonzero == 0))
        if self.kind == "roots":
            undo_log = math.log(expression.log_base or 1)
            given = as_given(expression, means=partial(_power_means, 0.5))
            return replace(given, scale=CELL_TOTAL / totals, curve=Curve.ROOT, undo_log=undo_log)
        sizes = rows.total / self.mean_total
        if len(self.steady):
            ratios = np.median(Features(matrix, self.steady).dense() / self.reference, axis=1)
            sizes = np.where(ratios > 0, ratios, sizes)
        return Features(matrix, scale=1 / (PRIOR_COUNT * sizes), curve=Curve.LOG1P)


def kind_of(expression: Expression) -> str:
    if expression.data == "cells" and not expression.rows.lowest.any():
        return "roots"
    return "log counts" if expression.log_base is None else "logs"


def fit_normalization(expression: Expression) -> Normalization:
    kind = kind_of(expression)
    if kind != "log counts":
        return Normalization(kind, expression.log_base)
    matrix, totals = expression.matrix, expression.rows.total
    steady = np.flatnonzero(Features(matrix).times_reached(np.ones(len(totals))) == len(totals))
    if len(steady) < _LEAST_STEADY_GENES:
        return Normalization(kind, mean_total=totals.mean())
    reference = np.exp(np.log(Features(matrix, steady).dense()).mean(axis=0))
    return Normalization(kind, None, steady, reference, totals.mean())


def amounts(expression: Expression, columns: np.ndarray | None = None) -> np.ndarray:
    """Each row's total, of these columns or all, with logarithms undone."""
    if expression.log_base is None and columns is None:
        return expression.rows.total
    ones, undo_log = np.ones(expression.matrix.shape[0]), math.log(expression.log_base or 1)
    given = as_given(expression, columns, partial(_power_means, 1))
    return replace(given, scale=ones, undo_log=undo_log).totals()


def _power_means(power: float, expression: Expression) -> np.ndarray:
    """For each gene, the logarithm whose amount, to this power, is the mean of the cells'."""
    unit = math.log(expression.log_base or math.e)
    means = gene_means(expression, lambda logs: np.expm1(logs * unit) ** power)
    return np.log1p(means ** (1 / power)) / unit


def one_count(expression: Expression) -> np.ndarray:
    """The amount that one count is in each cell. Of logs, the least value stands for one."""
    if expression.log_base is None:
        return np.ones(expression.matrix.shape[0])
    return np.expm1(expression.rows.least_positive * math.log(expression.log_base))
