"""Fold changes shrunken by a heavy-tailed prior, as by apeglm (Zhu, Ibrahim and Love 2019)."""

import numpy as np

from cellkin._kernels.glm import count_rates, count_shrinkage
from cellkin._matrix.columns import Columns
from cellkin.differential.design import DesignMatrix
from cellkin.normalization.libraries import Floats

_NARROWEST, _WIDEST = 1e-3, 1.0  # the prior's scale, in natural logs


def shrunken(
    design: DesignMatrix,
    counts: Columns,
    sizes: Floats,
    dispersions: Floats,
    loadings: Floats,
    scale: float,
) -> tuple[Floats, Floats]:
    """Each gene's posterior mode of the contrast with these `loadings`, and its posterior SD."""

    def task(block: Floats, genes: slice) -> list[Floats]:
        starts = count_rates.fit(design, block + 0.01, sizes, dispersions[genes])
        return [
            *count_shrinkage.modes(
                design, block, sizes, starts, dispersions[genes], loadings, scale
            )
        ]

    modes, variances = counts.map(task, "Shrinking")
    return modes, np.sqrt(np.where(variances > 0, variances, np.nan))


def prior_scale(estimates: Floats, variances: Floats) -> float:
    """The spread of the true contrasts: that of the estimates, less their errors.

    Each gene counts by the information that it has on the spread.
    """
    known = np.isfinite(estimates + variances)
    excess, variances = estimates[known] ** 2 - variances[known], variances[known]
    low, high = _NARROWEST, _WIDEST
    for _ in range(24):
        middle = (low * high) ** 0.5
        spreads = middle**2 + variances
        is_low = np.sum((excess - middle**2) / (spreads * spreads)) > 0
        low, high = (middle, high) if is_low else (low, middle)
    return (low * high) ** 0.5
