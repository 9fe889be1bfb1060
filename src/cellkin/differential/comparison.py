"""The public test of differential expression."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cellkin._arguments import check_integer
from cellkin._docstrings import documented
from cellkin._experiment.expression import Expression, streamed_expression
from cellkin._experiment.labels import ColumnLike, ColumnsLike, as_labels
from cellkin._experiment.quantities import is_quantity
from cellkin._matrix import MatrixLike
from cellkin._parallel import Progress, scheduling
from cellkin.differential.by_type import Question, table_by_type
from cellkin.differential.formula import FormulaModel
from cellkin.differential.methods import resolve_method
from cellkin.differential.questions import (
    FormulaQuestion,
    GroupQuestion,
    filtered_table,
    usual_min_count,
)
from cellkin.differential.replicates import summed
from cellkin.errors import InputError, option, parameter


@documented
def differential_expression(
    X: MatrixLike,
    groups: ColumnLike = None,
    *,
    formula: str | None = None,
    reduced: str | None = None,
    method: str = "auto",
    contrast: tuple[object, ...] | str | None = None,
    covariates: ColumnsLike = None,
    shrink: bool = False,
    replicate: ColumnLike = None,
    by: ColumnLike = None,
    min_cells: int = 10,
    min_count: float | None = None,
    data: str = "auto",
    log_base: float | None = None,
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> pd.DataFrame:
    """Test each gene for a difference between `groups`, or for a term of a `formula`.

    Parameters
    ----------
    X
        Counts or logarithms, samples or cells x genes. Without `by`, every gene is tested, so
        apply `filter_genes` first.
    groups
        Each row's group, such as its condition. Rows without one are left out.
    formula
        In place of `groups` and `covariates`, a design such as "~ batch + genotype * treatment".
        It names columns of `obs` or, if `X` has none, of a table given as `covariates`.
    reduced
        The formula less some terms, which are then tested together, by likelihood ratio or F.
    method
        "deseq2", "edger", "edger_glm", "edger_ql", "voom", "limma_trend", "limma" or
        "quasi_poisson". "auto" is "deseq2" for counts, "limma" for logarithms, and "quasi_poisson"
        with ``replicate="cells"``.
    contrast
        With `groups`, (test, reference). By default the second of two groups is compared with the
        first, and each of more with the rest. With `formula`, (column, test, reference) or the
        name of a coefficient; by default the last coefficient.
    covariates
        Columns to adjust for, such as batch or patient. Floats are quantities, and text is labels.
        For integers the name decides (`patient`, `age`), or else, with a warning, how they repeat.
    shrink
        Report fold changes that are shrunken by a heavy-tailed prior, with their posterior SD as
        `lfcSE`. The p-values stay. For "deseq2".
    replicate
        For cells: the column of donors, whose sums within each group are tested as bulk samples.
        For a paired test, make it a covariate too. Or "cells", to test the cells themselves.
    by
        A column, such as the cell type, within each of whose labels the test is made. A label that
        cannot be tested is left out, and named in a warning and in ``attrs["left_out"]``.
    min_cells
        With `by` and `replicate`, sums of fewer cells are not used.
    min_count
        Of bulk counts or sums of cells, test only the genes that reach this count in a sample; with
        `by`, in a sample of that type. The others get NaN. The default is 0, but 10 for sums of
        cells or with `by`, unless the method is "deseq2", which has a filter of its own.

    Returns
    -------
    pandas.DataFrame
        A row for each gene, in input order: `baseMean`, `log2FoldChange`, `lfcSE`, `stat`,
        `pvalue`, `padj` (NaN where the method has none), `test` and `reference`. The index starts
        with the type if there is a `by`, and then with the group if each is compared with the
        rest. ``attrs["covariates"]`` says how each column was taken. For a formula,
        ``attrs["coefficients"]`` names those, and ``attrs["measured_at"]`` has the label or value
        of each column that interacts with what is tested.

    See Also
    --------
    volcano : Draws this table.
    find_markers : Ranks the genes that mark each type of cell.

    References
    ----------
    DESeq2: Love, Huber and Anders (2014), Genome Biology 15:550. edgeR: Robinson, McCarthy and
    Smyth (2010), Bioinformatics 26:139-140. voom: Law et al. (2014), Genome Biology 15:R29. limma:
    Ritchie et al. (2015), Nucleic Acids Research 43:e47.

    Examples
    --------
    >>> import cellkin as ck
    >>> adata = ck.simulate(12, 500, n_batches=2)
    >>> table = ck.differential_expression(adata, "group", covariates="batch")
    >>> table.shape, table["test"].iloc[0], table["reference"].iloc[0]
    ((500, 8), 'group2', 'group1')
    >>> ck.differential_expression(adata, formula="~ batch * group")["test"].iloc[0]
    'batch[T.batch2]:group[T.group2]'
    """
    model = _formula_model(groups, formula, reduced, contrast)
    check_integer("min_cells", min_cells)
    if not (min_count is None or (isinstance(min_count, Real) and 0 <= min_count < np.inf)):
        raise InputError(
            parameter("min_count") + f" must be a number of at least 0; got {min_count!r}."
        )
    by_cell = isinstance(replicate, str) and replicate == "cells"
    is_summed = replicate is not None and not by_cell
    if replicate is not None and data == "auto":
        data = "cells"
    given = streamed_expression(
        X, data=data, log_base=log_base, take_logs=take_logs, layer=layer, use_raw=use_raw
    )

    def answer(question: Question, expression: Expression) -> pd.DataFrame:
        # Otherwise the caller holds the samples that are tested, and can filter them.
        usual = usual_min_count(method) if by is not None or is_summed else 0
        test = partial(question.table, method=method, shrink=bool(shrink))
        return filtered_table(expression, usual if min_count is None else min_count, test)

    with scheduling(n_jobs, progress), given as expression:
        matrix = expression.matrix
        question: Question
        if model is None:
            question = GroupQuestion.of(matrix, groups, covariates, contrast)
        else:
            question = FormulaQuestion.of(matrix, model, covariates)
        types = None if by is None else as_labels(matrix, by, "by")
        if replicate is None and expression.data == "cells":
            raise InputError(
                "These are cells, and cells of one donor are not independent.",
                "Name the column of donors with " + option("replicate") + ".",
                "To rank markers instead, give " + option("replicate", "cells") + ".",
                parameter="replicate",
            )
        taken_as = {
            name: "quantity" if is_quantity(column) else "labels"
            for name, column in question.columns.items()
        }
        usable, unit = np.ones(matrix.shape[0], bool), "rows"
        if is_summed:
            donors = as_labels(matrix, replicate, "replicate")
            keys = question.keys + ([] if types is None else [types])
            argument = "covariates" if model is None else "formula"
            expression, first, n_cells = summed(
                expression, donors, keys, question.columns, argument
            )
            question = question.on_rows(first)
            types = types and replace(types, codes=types.codes[first])
            usable, unit = n_cells >= min_cells, f"replicates of {min_cells} cells or more"
            if types is None and model is None and not question.keys[0].sizes.all():
                name = question.keys[0].name
                raise InputError(
                    f"Each group of {name} needs cells with counts, but some has none."
                )
        method = resolve_method(expression, method)
        if shrink and method != "deseq2":
            raise InputError(
                parameter("shrink") + f" is for DESeq2's model of counts, not for {method}.",
                "Use " + option("method", "deseq2") + "." if expression.log_base is None else "",
                "Or leave " + parameter("shrink") + " out.",
            )
        if types is None:
            table = answer(question, expression)
        else:
            table = table_by_type(expression, question, types, usable, answer, unit)
    table.attrs |= {"covariates": taken_as, "method": method}
    return table


def _formula_model(groups: Any, formula: Any, reduced: Any, contrast: Any) -> FormulaModel | None:
    if (groups is None) == (formula is None):
        raise InputError(
            "Give either " + parameter("groups") + " or " + parameter("formula") + "."
            if groups is None
            else parameter("formula") + " takes the place of " + parameter("groups") + ": give one."
        )
    if formula is not None:
        return FormulaModel.parse(formula, reduced, contrast)
    if reduced is not None:
        raise InputError(
            parameter("reduced") + " is a formula less some terms, so it needs that formula.",
            "Give the groups and the covariates as " + option("formula", "~ batch + group") + ".",
        )
    return None
