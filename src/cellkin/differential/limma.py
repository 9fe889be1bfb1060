"""Linear models of log values, with moderated t statistics (Smyth 2004; Law et al. 2014)."""

from typing import Any

import numpy as np
import pandas as pd

from cellkin._matrix import Block
from cellkin._matrix.columns import Columns
from cellkin._parallel import one_blas_thread
from cellkin.differential.design import Codes, DesignMatrix, Estimates
from cellkin.differential.empirical_bayes import f_tail, moderated
from cellkin.differential.fit import DifferentialFit, Test
from cellkin.differential.multiple_testing import benjamini_hochberg
from cellkin.errors import InputError
from cellkin.normalization.libraries import Floats
from cellkin.normalization.logs import LogValues, log_block


class LinearFit(DifferentialFit):
    """`deviation` is each gene's moderated SD, and `df` its total degrees of freedom.

    With `gains`, from `DesignMatrix.gain_over_reduced`, the test is a moderated F test of them.
    """

    def __init__(
        self,
        levels: pd.Index,
        groups: Codes,
        averages: Floats,
        estimates: Estimates,
        residual_squares: Floats,
        residual_df: Floats,
        trend: bool,
        gains: Floats | None = None,
    ) -> None:
        super().__init__(levels, groups, averages)
        self.estimates = estimates
        if not residual_df.any():
            raise InputError("No gene has two observed values in a group, so none can be tested.")
        variances, self.df = moderated(residual_squares, residual_df, averages if trend else None)
        self.deviation, self._gains = np.sqrt(variances), gains

    def _t(self, a: int, b: int | None) -> tuple[Floats, Floats, Floats]:
        change, variance = self.estimates.contrast(a, b)
        error = self.deviation * np.sqrt(variance)
        return change, error, change / np.where(error > 0, error, np.nan)

    def _test(self, a: int, b: int | None) -> Test:
        change, error, statistic = self._t(a, b)
        if self._gains is None or not len(self._gains):
            pvalues = f_tail(statistic**2, 1, self.df)
        else:
            squares, n_tested = self._gains
            statistic = squares / np.where(
                n_tested * self.deviation > 0, n_tested * self.deviation**2, np.nan
            )
            pvalues = f_tail(statistic, n_tested, self.df)
        return Test(change, error, statistic, pvalues, benjamini_hochberg(pvalues))

    def strengths(self, contrast: tuple[int, int] | None = None) -> Floats:
        return np.nan_to_num([self._t(a, b)[2] for a, b in self._comparisons(contrast)])


def _remainder(squares: Floats, explained: Floats) -> Floats:
    """What is left of a sum of squares, where that is more than rounding."""
    left = squares - explained
    return np.where(left > 1e-13 * squares, left, 0)


def fit_columns(
    levels: pd.Index, groups: Codes, design: DesignMatrix, logs: LogValues, unit: float, trend: bool
) -> LinearFit:
    """The fit to the logs times `unit`, which may have missing values."""

    def task(values: Floats, genes: slice) -> tuple[Floats, ...]:
        if logs.scale is not None:
            values = np.log2(values * logs.scale[:, None] + 1)
        values *= unit
        missing = np.isnan(values)
        weights, observed = None, np.float64(len(values))
        if missing.any():
            values[missing], weights = 0, 1.0 - missing
            observed = weights.sum(0)
        solution = design.solve(values, weights)
        averages = values.sum(0) / np.where(observed, observed, np.nan) + logs.offset
        df = observed - solution.rank
        explained = np.einsum("p,pn,pn->n", design.replicates, solution.fitted, solution.fitted)
        # A constant gene has a variance of exactly zero, whatever the rounding of its mean.
        squares = solution.residual_squares * (solution.residual_squares > 1e-26 * explained)
        gain = design.gain_over_reduced(values, weights, solution)
        return averages, squares, df, gain, solution.effects, solution.own, solution.shared

    averages, squares, df, gains, *parts = Columns(logs.matrix.values).map(task, "Linear models")
    return LinearFit(levels, groups, averages, design.estimates(*parts), squares, df, trend, gains)


def fit_rows(
    levels: pd.Index, groups: Codes, design: DesignMatrix, logs: LogValues, unit: float, trend: bool
) -> LinearFit:
    """`fit_columns` for logs without missing values, in time that follows the non-zeros."""
    from scipy import sparse

    n_samples, n_levels = design.n_samples, design.n_levels
    level, columns = design.level[design.pattern], design.columns[design.pattern]
    members = sparse.csr_array((np.ones(n_samples), level, np.arange(n_samples + 1)))
    sizes = np.bincount(level)[:, None]
    centres = members.T @ columns / sizes
    centred = columns - centres[level]
    # In terms of these, the covariates are orthonormal, and orthogonal to the absorbed levels.
    with one_blas_thread():
        whitening = np.linalg.inv(np.linalg.cholesky(np.einsum("ni,nj->ij", centred, centred)))
    orthonormal = np.einsum("nj,ij->ni", centred, whitening)

    def task(block: Block, rows: slice, scale: Any, members: Block, orthonormal: Floats) -> Floats:
        values = sparse.csr_array(log_block(block, scale))
        values.data *= unit
        squares = np.bincount(values.indices, values.data**2, values.shape[1])
        sums = (members.T.tocsr() @ values).toarray()
        return np.vstack([squares, sums, (values.T @ orthonormal).T])

    by_row = logs.scale, members, orthonormal
    totals = logs.matrix.fold_rows(task, by_row=by_row, label="Linear models")
    squares, sums, slopes = totals[0], totals[1 : 1 + n_levels], totals[1 + n_levels :]
    shared = np.einsum("gj,ij->gi", design.group_columns - centres[design.group_level], whitening)
    effects = (sums / sizes)[design.group_level] + np.einsum("gi,in->gn", shared, slopes)
    own = design.absorbs_groups / sizes[design.group_level]
    residual_squares = _remainder(squares, (sums**2 / sizes).sum(0) + (slopes**2).sum(0))
    df = np.full(len(squares), float(design.residual_df))
    averages = sums.sum(0) / n_samples + logs.offset
    estimates = design.estimates(effects, own, shared[:, :, None])
    return LinearFit(levels, groups, averages, estimates, residual_squares, df, trend)
