"""The two ways to ask for a test, by groups or by a formula, each on any rows and genes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cellkin._experiment.expression import Expression
from cellkin._experiment.labels import Labels, as_labels, row_column, row_table
from cellkin._experiment.quantities import is_quantity
from cellkin._matrix import Matrix
from cellkin.differential.fit import contrast_codes, product_index
from cellkin.differential.formula import FormulaModel
from cellkin.differential.formula_syntax import parse_formula
from cellkin.differential.methods import FOR_CELLS, fit_design, fit_groups
from cellkin.errors import InputError, option, parameter
from cellkin.normalization.aggregation import combinations
from cellkin.normalization.filters import times_reached


@dataclass(frozen=True, eq=False)
class GroupQuestion:
    labels: Labels
    columns: pd.DataFrame  # the covariates
    pair: tuple[int, int] | None

    @classmethod
    def of(cls, matrix: Matrix, groups: Any, covariates: Any, contrast: Any) -> Self:
        labels, columns = as_labels(matrix, groups), row_table(matrix, covariates, "covariates")
        return cls(labels, columns, None if contrast is None else contrast_codes(labels, contrast))

    @property
    def keys(self) -> list[Labels]:
        """What keeps a donor's cells in separate sums."""
        return [self.labels]

    def on_rows(self, rows: np.ndarray) -> Self:
        labels = replace(self.labels, codes=self.labels.codes[rows])
        return replace(self, labels=labels, columns=self.columns.iloc[rows].reset_index(drop=True))

    def pinned(self, matrix: Matrix) -> Self:
        """The question that is asked of these rows, so that fewer rows cannot change it."""
        return self

    def compared_sizes(self) -> pd.Series:
        """How many rows each group has that the table needs."""
        sizes = pd.Series(self.labels.sizes, self.labels.levels)
        return sizes if self.pair is None else sizes.iloc[list(self.pair)]

    def table(self, expression: Expression, method: str, shrink: bool) -> pd.DataFrame:
        fit = fit_groups(
            expression, self.labels, self.columns, method, contrast=self.pair, shrink=shrink
        )
        return fit.table(_gene_names(expression), self.pair)


@dataclass(frozen=True, eq=False)
class FormulaQuestion:
    model: FormulaModel
    columns: pd.DataFrame  # those that it names, as floats or categories
    compared: tuple[tuple[str, object], ...] = ()  # the (column, label) that the contrast needs

    @classmethod
    def of(cls, matrix: Matrix, model: FormulaModel, covariates: Any) -> Self:
        if covariates is not None or matrix.obs is None:
            if matrix.obs is not None and not matrix.obs.columns.empty:
                raise InputError(
                    parameter("formula") + " takes the place of " + parameter("covariates") + ".",
                    "Write them into the formula, joined by +.",
                )
            if covariates is None:
                raise InputError(
                    parameter("formula") + " names sample columns, and the matrix has none.",
                    "Pass them as a table with " + option("covariates") + ", or use an AnnData.",
                )
            matrix = replace(matrix, obs=row_table(matrix, covariates, "covariates"))
        columns = {name: row_column(matrix, name, "formula") for name in model.full.columns}
        return cls(model, model.typed(pd.DataFrame(columns)))

    def _labels(self, name: str) -> Labels:
        column = self.columns[name].cat
        return Labels(column.codes.to_numpy(np.intp), column.categories, name)

    @property
    def keys(self) -> list[Labels]:
        """A missing label is a key like any other here, so that the fit names it."""
        names = [name for name, column in self.columns.items() if not is_quantity(column)]
        return [
            Labels(one.codes + 1, one.levels.map(str).insert(0, "no label"), one.name)
            for one in map(self._labels, names)
        ]

    def on_rows(self, rows: np.ndarray) -> Self:
        return replace(self, columns=self.columns.iloc[rows].reset_index(drop=True))

    def pinned(self, matrix: Matrix) -> Self:
        contrast, compared = self.model.resolved(matrix, self.columns)
        return replace(self, model=replace(self.model, contrast=contrast), compared=compared)

    def compared_sizes(self) -> pd.Series:
        sizes = [(self.columns[name] == level).sum() for name, level in self.compared]
        return pd.Series([*sizes, len(self.columns)], [*(one[1] for one in self.compared), "all"])

    def table(self, expression: Expression, method: str, shrink: bool) -> pd.DataFrame:
        hypothesis = self.model.hypothesis(expression.matrix, self.columns)
        design, levels, unit, names, pair, place = hypothesis
        terms = self.model.full.terms
        is_additive = pair is not None and not design.reduced and all(len(t) == 1 for t in terms)
        if (
            pair
            and is_additive
            and (method == FOR_CELLS or (method == "edger" and len(terms) == 1))
        ):
            # These tests compare groups, and have no design matrix.
            labels, others = self._labels(pair[0]), self.columns.drop(columns=pair[0])
            question = GroupQuestion(labels, others, contrast_codes(labels, pair[1:]))
            table = question.table(expression, method, shrink)
        elif method == FOR_CELLS:
            raise InputError(
                "The test for single cells compares two groups, so it takes no interaction, "
                "tested quantity or " + parameter("reduced") + ".",
                "Name the column of donors with " + option("replicate") + ".",
                "Or fit the formula to the cells' logarithms, with "
                + option("method", "limma_trend")
                + ".",
                parameter="formula",
            )
        else:
            fit = fit_design(expression, levels, np.arange(2), design, method, shrink=shrink)
            table = fit.table(_gene_names(expression))
            if unit != 1:
                table[["log2FoldChange", "lfcSE"]] /= unit
        table.attrs |= {"coefficients": names, "measured_at": place}
        return table


def usual_min_count(method: str) -> float:
    """DESeq2 has a filter of its own. The others take a change of depth for one of rare genes."""
    return 0 if method == "deseq2" else 10


def filtered_table(
    expression: Expression, min_count: float, test: Callable[[Expression], pd.DataFrame]
) -> pd.DataFrame:
    """The `test` of the genes that reach `min_count` in a bulk sample, with NaN for the others."""
    if not min_count or expression.data != "bulk" or expression.log_base is not None:
        return test(expression)
    kept = times_reached(expression.matrix, min_count) > 0
    if not kept.any():
        raise InputError(
            f"No gene reaches {min_count:g} counts in a sample.",
            "Lower " + parameter("min_count") + ".",
        )
    table = test(expression.with_matrix(expression.matrix.part(None, np.flatnonzero(kept))))
    starts = np.arange(0, len(table), kept.sum())  # of the comparisons
    full = table.take((starts[:, None] + np.maximum(kept.cumsum() - 1, 0)).ravel())
    full.loc[np.tile(~kept, len(starts)), "baseMean":"padj"] = np.nan
    index = _gene_names(expression).rename("gene")
    if table.index.nlevels > index.nlevels:
        index = product_index(table.index.get_level_values(0)[starts], index)
    return full.set_axis(index)


def tested_combinations(matrix: Matrix, formula: str) -> np.ndarray | None:
    """The groups that a gene filter should respect: those of the labels in the last term."""
    last = parse_formula(formula, "formula").terms[-1:]
    columns = [row_column(matrix, name, "formula") for term in last for name in term]
    codes = [as_labels(matrix, column.array).codes for column in columns if not is_quantity(column)]
    return combinations(codes)[0] if codes else None


def _gene_names(expression: Expression) -> pd.Index:
    names = expression.matrix.column_names
    return pd.RangeIndex(expression.matrix.shape[1]) if names is None else names
