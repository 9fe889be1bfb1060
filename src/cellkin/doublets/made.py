"""Made doublets, and the space in which they lie beside the real cells."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cellkin._experiment.features import Features
from cellkin._experiment.rows import RowSummary
from cellkin._kernels.rows.features import Curve
from cellkin._matrix import Matrix
from cellkin._parallel import map_blocks, one_blas_thread
from cellkin.reduction.axes import Axes, principal_axes
from cellkin.reduction.genes import gene_moments, gene_weights, most_variable
from cellkin.reduction.normalized import CELL_TOTAL

_GENES, _COMPONENTS = 500, 30
# As many doublets are made as there are cells, within these limits.
_FEWEST_MADE, _MOST_MADE = 6000, 30_000
_MADE_AT_ONCE = 1000
# How many of its parents' counts a real doublet keeps depends on the protocol, so made ones span
# the whole range: from fewer counts than one cell has, to those of both.
_LEAST_KEPT = 0.3
# The spread of the genes detected, beside the components' 1. It helps where types are alike.
_DETECTED_SPREAD = 0.4


@dataclass(frozen=True, eq=False)
class DoubletSpace:
    """Real `cells` and `made` doublets as points: components, then depth and genes detected.

    `parents` (made, 2) has the rows of each made doublet's cells, the one with more counts first.
    """

    cells: np.ndarray
    made: np.ndarray
    parents: np.ndarray

    @property
    def components(self) -> np.ndarray:
        return self.cells[:, :-2]

    def with_made(self, chosen: np.ndarray) -> "DoubletSpace":
        return DoubletSpace(self.cells, self.made[chosen], self.parents[chosen])


def space_of(matrix: Matrix, totals: np.ndarray, rng: np.random.Generator) -> DoubletSpace | None:
    """For the counts of one batch, no row of which is empty. None if no gene varies."""
    n_cells, depth = len(totals), min(np.median(totals), CELL_TOTAL)

    def logs(counts: Matrix, totals: np.ndarray) -> Features:
        return Features(counts, scale=depth / totals, curve=Curve.LOG1P)

    genes = most_variable(gene_moments(logs(matrix, totals), None), _GENES, above_trend=True)
    if not len(genes):
        return None
    n_made = min(max(n_cells, _FEWEST_MADE), _MOST_MADE)
    rows = np.sort(rng.permutation(n_cells)[:n_made])
    counts = sparse.csr_array(matrix.part(rows, genes).loaded().values, dtype=np.float64)
    counts.eliminate_zeros()  # Stored zeros would use up random numbers.
    parents = _random_pairs(totals[rows], n_made, rng)
    made, made_totals = made_doublets(counts, totals[rows], parents, rng)

    # Axes of the real cells alone would fit their noise, which would then mark them as real.
    both = logs(
        Matrix(sparse.vstack([counts, made[: len(rows)]], format="csr")),
        np.concatenate([totals[rows], made_totals[: len(rows)]]),
    )
    moments, width = gene_moments(both, None), min(_COMPONENTS, len(genes))
    weights = gene_weights(moments.variance)
    axes = principal_axes(both, moments, np.arange(len(genes)), weights, width)
    shrinkage = np.sqrt(_shares_above_noise(axes, len(rows)))

    def measures(values: Features, totals: np.ndarray) -> np.ndarray:
        detected = values.stack(lambda reader: RowSummary(*reader.summaries().T).nonzero)
        return np.column_stack(
            [axes.scores(values) * shrinkage, np.log(totals), np.log1p(detected)]
        )

    cells = measures(logs(matrix, totals).take(genes), totals)
    doublets = measures(logs(Matrix(made), made_totals), made_totals)
    _standardize(cells, doublets, rows)
    return DoubletSpace(cells, doublets, rows[parents])


def _random_pairs(totals: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    one = rng.integers(len(totals), size=count)
    pairs = np.column_stack([one, (one + rng.integers(1, len(totals), count)) % len(totals)])
    return np.where(np.diff(totals[pairs]) > 0, pairs[:, ::-1], pairs)


def made_doublets(
    counts: sparse.csr_array, totals: np.ndarray, parents: np.ndarray, rng: np.random.Generator
) -> tuple[sparse.csr_array, np.ndarray]:
    """Their counts of these genes, and their totals, which include the other genes."""
    seed = int(rng.integers(2**63))

    def make(start: int, stop: int) -> tuple[sparse.csr_array, np.ndarray]:
        return _summed(counts, totals, parents[start:stop], np.random.default_rng([seed, start]))

    made, made_totals = zip(*map_blocks(make, len(parents), _MADE_AT_ONCE), strict=True)
    return sparse.vstack(made, format="csr"), np.concatenate(made_totals)


def _summed(
    counts: sparse.csr_array, totals: np.ndarray, parents: np.ndarray, rng: np.random.Generator
) -> tuple[sparse.csr_array, np.ndarray]:
    kept = rng.uniform(_LEAST_KEPT, 1, len(parents))
    made = counts[parents[:, 0]] + counts[parents[:, 1]]
    others = np.maximum(totals[parents].sum(axis=1) - made.sum(axis=1), 0)
    made.data = _thinned(made.data, kept.repeat(np.diff(made.indptr)), rng)
    made.eliminate_zeros()
    made_totals = made.sum(axis=1) + _thinned(others, kept, rng)
    return made, np.maximum(made_totals, totals.min())


def _thinned(counts: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each count is kept with this probability, and so is the fraction of an estimated count."""
    fractions, whole = np.modf(counts)
    return rng.binomial(whole.astype(np.int64), kept) + fractions * (rng.random(len(kept)) < kept)


def _shares_above_noise(axes: Axes, n_cells: int) -> np.ndarray:
    """Of each variance, the share above the most that noise gives (the Marchenko-Pastur edge)."""
    n_genes, width = axes.loadings.shape
    noise = max(axes.total_variance - axes.variances.sum(), 0) / max(n_genes - width, 1)
    edge = noise * (1 + np.sqrt(n_genes / n_cells)) ** 2
    return np.maximum(1 - edge / (axes.variances + 1e-12), 0.01)


def _standardize(cells: np.ndarray, made: np.ndarray, rows: np.ndarray) -> None:
    """Centre and scale both, in place, by these `rows` of the cells.

    Components keep their relative sizes. Of the genes detected, only the part is left that depth
    and components do not predict.
    """
    center = cells[rows].mean(axis=0)
    cells -= center
    made -= center

    def predictors(points: np.ndarray) -> np.ndarray:
        return np.column_stack([points[:, :-1], points[:, -2] ** 2, np.ones(len(points))])

    with one_blas_thread():
        slopes = np.linalg.lstsq(predictors(cells[rows]), cells[rows, -1], rcond=1e-9)[0]
        for points in (cells, made):
            points[:, -1] -= predictors(points) @ slopes
    variances = cells[rows].var(axis=0)
    variances[:-2] = variances[:-2].mean()
    # Cells that were thinned to one depth differ in it by nothing, and the made ones widely.
    spreads = np.sqrt(np.maximum(variances, 0.01 * made.var(axis=0)) + 1e-12)
    spreads[-1] /= _DETECTED_SPREAD
    cells /= spreads
    made /= spreads
